/* Where results go. Each sink has a thread of its own and gets its frames in order. */
#pragma once

#include "core/ticket.h"
#include "io/source.h"

typedef struct GpSinkType GpSinkType;

/* Sinks extend this. */
typedef struct {
    const GpSinkType *type;
} GpSink;

struct GpSinkType {
    GpComponent component;
    /* Optional. Finds mistakes before a frame is spent; `layout` is NULL while it is unknown. */
    bool (*check)(const void *options, const GpLayout *layout, GError **error);
    /* Where the results go, for people to read. */
    const char *(*destination)(const void *options);
    /* Optional. The file that a frame goes to, or NULL. */
    char *(*path)(const void *options, const GpFrame *frame);
    GpSink *(*open)(const void *options, const GpIoContext *context, GError **error);
    /* The frame is borrowed. A sink that is not done with it on return keeps the ticket. */
    bool (*write)(GpSink *sink, const GpFrame *frame, GpTicket *ticket, GError **error);
    /* Optional. Settles every ticket that the sink holds. */
    void (*end_series)(GpSink *sink);
    void (*close)(GpSink *sink);
};

extern const GpSinkType gp_file_sink;
extern const GpComponent *const gp_sink_registry[];
