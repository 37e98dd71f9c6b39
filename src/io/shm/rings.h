/* Shared memory through which producers pass frames to a source. Each producer gets its own ring of
 * pinned or device slots, so one that stalls or dies affects no other. A slot belongs to the
 * producer until it names it in a message, and then to gpipe until the frame's buffer is released.
 *
 * Thread-safe. Rings are made, and those of departed producers freed, on the fd channel's
 * thread. */
#pragma once

#include "io/shm/fd_channel.h"
#include "kernels/memory.h"

typedef struct GpRings GpRings;

/* Offers rings to the producers that send to `endpoint`. Together the rings take at most
 * `most_bytes`. With GP_SHARE_DEVICE, a producer may ask for its ring in device memory. */
GpRings *gp_rings_open(const GpLog *log, const char *endpoint, const char *group, size_t most_bytes,
                       GpSharedMemory memory, GpDevice *device, GError **error);
void gp_rings_close(GpRings *rings);

/* Points `frame`, whose layout must be set, at the slot that `descriptor` names. Clear the frame to
 * give the slot back, even after a failure. */
bool gp_rings_take(GpRings *rings, const json_t *descriptor, GpFrame *frame, GError **error);
