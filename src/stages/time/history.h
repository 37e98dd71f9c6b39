/* What the stages that work along time share: a ring of earlier frames on the device, a value for
 * the frames that do not exist, and a check that the frames' values mean the same. */
#pragma once

#include "kernels/memory.h"
#include "stages/stage.h"

/* What gives the stored values of the latest frame their meaning. It starts zeroed. */
typedef struct {
    GArray *scales, *offsets; /* of its bands, or NULL */
    double nodata;
} GpValueMeaning;

/* Takes on the meaning of the stage's input. If that is a change and `has_frames`, it warns that
 * the stage mixes frames which differ in it. */
void gp_value_meaning_update(GpValueMeaning *meaning, const GpStage *stage, bool has_frames);
void gp_value_meaning_clear(GpValueMeaning *meaning);

/* The latest frames of one layout, oldest first, as part of a stage's state. It starts zeroed. */
typedef struct {
    GpLayout layout;
    GpValueMeaning meaning;
    GpAllocation memory;
    size_t capacity, first, count; /* in frames */
} GpFrameRing;

/* For `fit_state`: readies the ring for the stage's input. One with frames of another layout is
 * emptied, with a warning. */
bool gp_frame_ring_fit(GpFrameRing *ring, const GpStage *stage, size_t capacity, GError **error);

/* Copies a frame into a ring that has room. */
bool gp_frame_ring_push(GpFrameRing *ring, const void *frame, GpStream *stream, GError **error);

/* Moves the frames to the start if the next would wrap around, so that they stay in one piece. They
 * must then fill at most half of the ring. */
bool gp_frame_ring_rewind(GpFrameRing *ring, GpStream *stream, GError **error);

/* Copies the oldest `count` frames, which are in one piece, to the start of the stage's result. */
bool gp_frame_ring_read(const GpFrameRing *ring, size_t count, const GpWork *work, GError **error);

/* Makes them the whole result, without a copy where the executor allows that. Push nothing more for
 * this frame. */
bool gp_frame_ring_give(const GpFrameRing *ring, size_t count, const GpWork *work, GError **error);

/* Forgets the oldest `count` frames. */
void gp_frame_ring_pop(GpFrameRing *ring, size_t count);

void gp_frame_ring_clear(GpFrameRing *ring, GpDevice *device);

/* What stands for a frame that does not exist, as part of a stage's `self`. */
typedef struct {
    double value;        /* the option; NaN for the input's nodata, or else NaN itself */
    const void *pattern; /* on the device: a run of such elements */
} GpFill;

/* For the stage's callbacks: `shape`, `prepare` and `enqueue`. The input must be able to mark a
 * missing value unless `value` is given; see GpStageTraits.marks_missing. */
bool gp_fill_check(const GpFill *fill, const GpStage *stage, GError **error);
bool gp_fill_prepare(GpFill *fill, const GpStage *stage, GpStageResources *resources,
                     GError **error);
bool gp_fill_enqueue(const GpFill *fill, void *to, size_t bytes, GpStream *stream, GError **error);
