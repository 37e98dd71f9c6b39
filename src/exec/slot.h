/* A slot is the room for one frame in flight, or for a batch of small ones: a stream, an arena on
 * the device, and the buffers that frames arrive in and results leave in. Each frame has a lane,
 * which is an equal part of all that memory. So a batch crosses the bus in one copy each way, and
 * yet each of its frames is computed exactly as it would be alone. */
#pragma once

#include "exec/lane.h"

enum { GP_BATCH_SIZES = 7 }; /* the powers of two up to GP_MAX_BATCH */

/* A new slot is zeroed but for the first four members. */
typedef struct {
    GpDevice *device;
    GpStageStates *states;
    const GpShareGroup *share_groups; /* of each sink; NULL if none shares its results */
    bool is_untimed;

    GpPlan *plan;
    GpStream *stream;
    GpAllocation arena, host_scratch;
    /* As the plan lists them. One that a result still refers to is replaced for the next frame. */
    GpPooledBuffer *buffers[1 + GP_MAX_SINKS];
    GpAllocation aligned_input; /* takes a copy of one that operations could not read in place */
    GpAllocation packed_input;  /* a compressed frame, as it has been uploaded */
    bool has_packed_input;
    GPtrArray *events; /* of the first lane, whose times stand for the others' */
    GPtrArray *arrays; /* references to the plan's parameter arrays, as they were for this frame */
    GpLane *lanes;     /* room for GP_MAX_BATCH */
    GpReplay *replays[GP_BATCH_SIZES]; /* number i has the work of lanes 1 to 2^i - 1 */
} GpSlot;

/* Whether the slot can take that many frames of the plan without growing. */
bool gp_slot_has_room(const GpSlot *slot, const GpPlan *plan, int lanes);

/* Readies an idle slot for up to that many frames, and opens its first lane. */
bool gp_slot_fit(GpSlot *slot, GpPlan *plan, int lanes, GError **error);

GpLane *gp_slot_open_lane(GpSlot *slot, int index);

/* Frees all that the slot holds. It can be fitted again. */
void gp_slot_clear(GpSlot *slot);

/* Puts a frame's data in its lane's part of the input buffer, and empties `frame->buffer`. */
bool gp_slot_read_input(const GpLane *lane, GpFrame *frame, GpFrameReader reader, GError **error);

/* Queues what brings a lone frame's data to the device. It empties `frame->buffer` if it has copied
 * the data; otherwise the buffer must stay until the stream is finished. It enters the
 * reader's native stream, if there is one, which gp_slot_finish leaves at the latest. */
bool gp_slot_load_input(GpSlot *slot, GpFrame *frame, GpFrameReader reader, GError **error);

/* A batch whose `count` inputs have been read is queued by `begin`, the steps of each lane in
 * order, and `end`. Once the first lane's steps have been queued, `replay` can stand for those of
 * the next few. It sets `next` to the first lane that it has left. */
bool gp_slot_begin_batch(GpSlot *slot, int count, GError **error);
bool gp_slot_replay(GpSlot *slot, int count, const GpFrame *first, int *next, GError **error);
bool gp_slot_end_batch(GpSlot *slot, int count, GError **error);

/* Waits for the stream. It also fails if the input was packed, and has proved to be damaged. */
bool gp_slot_finish(GpSlot *slot, GError **error);
