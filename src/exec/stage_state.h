/* What an ordered stage, such as `average`, carries from frame to frame. It outlives plans, and
 * belongs to the executor's thread.
 *
 * Such a stage may hold frames back for a later result, and a flush makes it give that result
 * without a new frame. A stage that reads the result beside other values then lacks those, so it
 * has state too: a copy of the inputs that came with the last frame that was held. */
#pragma once

#include "frame/ticket.h"
#include "kernels/memory.h"
#include "pipeline/pipeline.h"

typedef struct {
    GpAllocation memory;
    GpLayout layout; /* of rank 0 unless `memory` holds an input that has yet to be used */
} GpWaitingInput;

typedef struct {
    const GpStageType *type;   /* NULL until the stage has had a frame */
    void *state;               /* the stage's own, for GpWork.state */
    const GpStage *fitted_for; /* only to compare, since it may have been freed */
    GpEvent *done;             /* recorded after the stage's work on the latest frame */
    GPtrArray *held;           /* the tickets of the frames that have yet to go into a result */
    GpFrame last;              /* the latest of those frames, without data; else of rank 0 */
    GpLayout held_layout;      /* of the stage's first input in those frames */
    GpWaitingInput waiting[GP_MAX_PORTS];
} GpStageState;

/* One for each of the pipeline's stages. It starts zeroed but for its device. */
typedef struct {
    GpDevice *device;
    GpStageState of[GP_MAX_STAGES];
} GpStageStates;

/* The state of stage `node`, which is made at the first call. */
GpStageState *gp_stage_state_of(GpStageStates *states, int node, const GpStageType *type,
                                GError **error);

/* Calls the stage's `fit_state` if its last frame had another plan. `stream` already waits for that
 * frame's work. */
bool gp_stage_state_fit(GpStageState *state, GpStage *stage, GpStream *stream, GError **error);

/* Frees every state. The device must be idle, and no frame held. */
void gp_stage_states_clear(GpStageStates *states);

static inline bool gp_stage_state_holds(const GpStageState *state) {
    return state->last.layout.rank > 0;
}

/* Notes a frame that the stage gave no result for. A ticket may be NULL, here and below. */
void gp_stage_state_hold(GpStageState *state, const GpFrame *frame, GpTicket *ticket);

/* Hands the held tickets to `ticket`, whose frame's result they went into. */
void gp_stage_state_release(GpStageState *state, GpTicket *ticket);

/* Drops the held frames, since they go into no result. `with_adopted` is for when each stands for
 * the frames that its ticket has adopted. */
void gp_stage_state_drop(GpStageState *state, bool with_adopted);

/* For a flush: gives a copy of the last held frame, and returns a reference to its ticket. */
GpTicket *gp_stage_state_last_held(const GpStageState *state, GpFrame *frame);

/* For a stage with several inputs, of which `in` has NULL for those that this job lacks. If
 * `is_held`, they are lacking because an ordered stage holds the frame, and the others are copied
 * to wait for a flush. In a flush, waiting inputs fill the gaps in `in` if they can fill them all.
 */
bool gp_stage_states_join_inputs(GpStageStates *states, int node, const GpStage *stage,
                                 GpStream *stream, bool is_held, bool is_flush, const void **in,
                                 GError **error);
