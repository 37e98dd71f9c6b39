/* A frame on the host: an array and what travels with it. */
#pragma once

#include "core/layout.h"

#include <jansson.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

typedef struct {
    GpLayout layout;
    void *data; /* borrowed */
    uint64_t seq;
    int64_t time_ns;
    json_t *meta; /* an object or NULL; never changed once another thread can see it */
    char *input;  /* the file that it came from, or NULL */
} GpFrame;

void gp_frame_clear(GpFrame *frame);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpFrame, gp_frame_clear)

/* meta.gpipe.KEY, borrowed, or NULL. */
json_t *gp_frame_tag(const GpFrame *frame, const char *key);

/* Sets meta.gpipe.KEY, taking `value`. Objects that other frames share are left as they are. */
void gp_frame_set_tag(GpFrame *frame, const char *key, json_t *value);
