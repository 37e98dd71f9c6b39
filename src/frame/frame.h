/* A frame is one array on its way through a pipeline, with its number, time and meta. */
#pragma once

#include "frame/buffer.h"
#include "frame/layout.h"
#include "util/list.h"

#include <jansson.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Where a frame lies in a strip, which is an image that arrives or leaves in parts along y. A block
 * is a part that gpipe has cut for the stages, with rows of overlap at its ends. */
typedef struct {
    bool is_part;
    int64_t row;    /* the strip's number for the frame's row 0; -1 if a sender's is invalid */
    int64_t origin; /* of a block: the number of the strip's first row */
    size_t before, after; /* of a block: the rows at each end that are only overlap */
} GpStripPart;

/* The rows [first, end) of a strip. */
typedef struct {
    int64_t first, end;
} GpRowSpan;

/* What a stage has measured in a frame's data during an analysis pass. */
typedef struct {
    int64_t stage; /* its index in the pipeline */
    double values[2];
} GpMeasurement;

typedef struct {
    GpLayout layout;
    GpBufferRef buffer; /* empty in a frame that only describes an array */
    bool is_packed;     /* within a source: the buffer holds a GpPacked, and not the values */
    uint64_t seq;
    int64_t time_ns;
    /* An object or NULL. Frames and threads share it, so it is replaced and never edited. */
    json_t *meta;
    char *input;     /* the file that the frame came from, or NULL */
    bool ends_input; /* it is that file's last frame, and the next file may be long in coming */
    size_t index_in_input;
    GpStripPart strip;
    /* Lists, as in util/list.h. */
    GArray *measurements; /* GpMeasurement */
    GArray *gaps;         /* GpRowSpan: a block's rows that never arrived and hold zeros */
} GpFrame;

void gp_frame_clear(GpFrame *frame);

/* A copy of `frame` that shares its meta and takes a reference to its data. */
GpFrame gp_frame_ref(const GpFrame *frame);

/* A copy of `frame` without data, measurements or gaps, whose meta the caller may edit. */
GpFrame gp_frame_describe(const GpFrame *frame);

/* Gives the frame data of its own: a copy of `values`, unless that is NULL. */
bool gp_frame_allocate(GpFrame *frame, const void *values, GError **error);

enum { GP_FRAME_OVERHEAD_BYTES = 512 };

/* About how many bytes the frame takes with its meta, for queues that are bounded in bytes. */
size_t gp_frame_weight(const GpFrame *frame);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpFrame, gp_frame_clear)

/* meta.gpipe, borrowed, or NULL. */
static inline json_t *gp_frame_tags(const GpFrame *frame) {
    return frame->meta ? json_object_get(frame->meta, "gpipe") : NULL;
}

/* meta.gpipe.KEY, borrowed, or NULL. */
json_t *gp_frame_tag(const GpFrame *frame, const char *key);

/* Sets meta.gpipe.KEY, taking `value`. Objects that other frames share are left as they are. */
void gp_frame_set_tag(GpFrame *frame, const char *key, json_t *value);
