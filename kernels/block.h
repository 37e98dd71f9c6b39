/* Pinned buffers that a slot can lend to a sink. Letting go of one never calls the device, so any
 * thread may: the block just waits to be taken again. */
#pragma once

#include "core/keeper.h"
#include "kernels/memory.h"

typedef struct {
    GpKeeper keeper;
    GpDevice *device;
    GpBuffer buffer;
    gint64 idle_since_us;
} GpBlock;

GpBlock *gp_block_take(GpDevice *device, size_t bytes, GError **error);

/* Frees the blocks that nothing has used for this long. */
void gp_blocks_trim(GpDevice *device, gint64 idle_us);
