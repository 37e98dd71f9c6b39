/* A frame on the host: an array and what travels with it. */
#pragma once

#include "core/keeper.h"
#include "core/layout.h"

#include <jansson.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

typedef struct {
    GpLayout layout;
    void *data;
    uint64_t seq;
    int64_t time_ns;
    json_t *meta;     /* an object or NULL; never changed once another thread can see it */
    char *input;      /* the file that it came from, or NULL */
    GpKeeper *keeper; /* of `data`, or NULL if that is borrowed */
    bool ends_input;  /* it is that file's last, and the next file may be long in coming */
} GpFrame;

void gp_frame_clear(GpFrame *frame);

/* A frame without data that shares nothing with `frame`, so that another thread can have it. */
GpFrame gp_frame_describe(const GpFrame *frame);

/* Gives the frame data of its own: a copy of `values`, unless that is NULL. */
bool gp_frame_allocate(GpFrame *frame, const void *values, GError **error);

/* About how much memory the frame takes, with its meta. */
size_t gp_frame_weight(const GpFrame *frame);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpFrame, gp_frame_clear)

/* meta.gpipe.KEY, borrowed, or NULL. */
json_t *gp_frame_tag(const GpFrame *frame, const char *key);

/* Sets meta.gpipe.KEY, taking `value`. Objects that other frames share are left as they are. */
void gp_frame_set_tag(GpFrame *frame, const char *key, json_t *value);
