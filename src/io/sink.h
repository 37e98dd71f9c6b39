/* The interface of a sink, which is where results go. Each sink runs on a thread of its own and
 * gets its frames in order. */
#pragma once

#include "io/source.h"

#include <stdatomic.h>

/* Every sink's options start with these. */
typedef struct {
    enum { GP_SINK_BLOCKS, GP_SINK_DROPS } when_full;
    size_t queue_bytes;
} GpSinkLimits;

extern const char *const gp_sink_policies[];

// clang-format off
#define GP_SINK_QUEUE_OPTIONS                                                                      \
    {GP_OPTION(GpSinkLimits, when_full, CHOICE), .fallback = "block", .choices = gp_sink_policies,  \
     .help = "With a full queue, hold up the pipeline, or drop the new result and count it."},     \
    {GP_OPTION(GpSinkLimits, queue_bytes, BYTES), .fallback = "256M",                               \
     .help = "The room for results that wait for this sink."}
// clang-format on

/* Lets a stop interrupt a sink that waits for a consumer. The sink sets `is_waiting` while it is
 * blocked, and gives up once `is_requested` is set. */
typedef struct {
    atomic_bool is_waiting, is_requested;
} GpCancel;

/* Where a sink would like its results. */
typedef struct {
    GpShareGroup group; /* unless GP_PRIVATE, a result in this group's buffers needs no copy */
    bool is_on_device;  /* the sink takes them in device memory too */
} GpSharing;

typedef struct GpSinkType GpSinkType;

/* The first member of every sink's struct. */
typedef struct {
    const GpSinkType *type;
    GpCancel *cancel; /* set before the first write */
    GpWarner warner;  /* likewise */
    GpSharing sharing;
} GpSink;

struct GpSinkType {
    GpComponent component;
    /* Optional. Checks the options before any frame is processed. `layout` is the result's, or NULL
     * while that is unknown. */
    bool (*check)(const void *options, const GpLayout *layout, GError **error);
    /* Optional. Further checks for when the source can deliver a frame more than once. */
    bool (*check_repeatable)(const void *options, GError **error);
    /* Optional. Returns a warning about the options as text to free, or NULL. It is called with the
     * options of each sink of this type as `other`, its own included. */
    char *(*warning)(const void *options, const void *other);
    /* Describes where the results go, as text to free. */
    char *(*destination)(const void *options);
    /* Optional. The path that `frame` would be written to, as text to free, or NULL. */
    char *(*path)(const void *options, const GpFrame *frame);
    /* Optional. Adds to `recipe` the options that change what a file holds. */
    uint64_t (*digest)(const void *options, uint64_t recipe);
    GpSink *(*open)(const void *options, const GpIoSetup *setup, GError **error);
    /* Writes a result. `frame` is valid only during the call. A sink that finishes later takes a
     * reference to `ticket`, and to the frame's buffer if it needs the data. */
    bool (*write)(GpSink *sink, const GpFrame *frame, GpTicket *ticket, GError **error);
    /* Optional. Like `write`, but called from another thread. Returns false, having written
     * nothing, if it would have to wait. */
    bool (*try_write)(GpSink *sink, const GpFrame *frame, GpTicket *ticket);
    /* Optional. The frame at `place` has no result, and it is its input's last or has been flushed.
     * `is_final` is false if a stage still holds frames that may give one for that input. */
    void (*skip_frame)(GpSink *sink, GpInputPlace place, bool is_final);
    void (*end_series)(GpSink *sink); /* optional */
    void (*on_idle)(GpSink *sink);    /* optional: called when nothing more is waiting for it */
    /* Optional. Called after a strip's last block. `is_whole` is false if any block failed. It is
     * also called, with false, after a watched input in which a frame has failed. */
    void (*end_strip)(GpSink *sink, bool is_whole);
    /* Optional. On a reload, passes unfinished work to `successor`, which has the same type and
     * destination. */
    void (*hand_over)(GpSink *sink, GpSink *successor);
    /* Finishes pending writes and frees the sink. It does not end the series. */
    void (*close)(GpSink *sink);
};

extern const GpSinkType gp_file_sink, gp_nats_sink, gp_zmq_sink;
extern const GpComponent *const gp_sink_registry[];
