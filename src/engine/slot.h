/* Room for one frame in flight: a stream, a pinned buffer and a device buffer. */
#pragma once

#include "engine/plan.h"
#include "kernels/memory.h"

typedef struct {
    GpDevice *device;
    GpStream *stream;
    GpBuffer pinned, arena;
    GPtrArray *events; /* before and after each step */
    GpPlan *plan;
} GpSlot;

/* Whether gp_slot_fit would allocate nothing. */
bool gp_slot_has_room(const GpSlot *slot, const GpPlan *plan);

/* Readies an idle slot for a plan. A new slot is zeroed but for its device. */
bool gp_slot_fit(GpSlot *slot, GpPlan *plan, GError **error);

/* Frees all that the slot holds. It can be fitted again. */
void gp_slot_clear(GpSlot *slot);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpSlot, gp_slot_clear)

/* Where the source's frame (value 0) or a delivered value lies on the host. */
void *gp_slot_host_data(const GpSlot *slot, int value);

/* These queue work on the slot's stream. Finish the stream before reading results, and also
 * after a failure, before using the slot again. */
bool gp_slot_upload(GpSlot *slot, GError **error);
bool gp_slot_run_steps(GpSlot *slot, bool download, GError **error);
bool gp_slot_finish(GpSlot *slot, GError **error);

/* Adds the device time of the finished frame to each of the pipeline's stages. */
bool gp_slot_add_times(const GpSlot *slot, double *stage_ms, GError **error);
