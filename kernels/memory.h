/* Counted buffers on a device, and pinned ones on the host. Thread-safe. */
#pragma once

#include "kernels/device.h"

typedef struct {
    void *data;
    size_t bytes;
    bool is_shared;
} GpAllocation;

/* These grow a buffer to at least `bytes`. Growing loses the contents, and failing empties it. */
bool gp_device_reserve(GpDevice *device, GpAllocation *buffer, size_t bytes, GError **error);
bool gp_pinned_reserve(GpDevice *device, GpAllocation *buffer, size_t bytes, GError **error);

/* Fills an empty buffer with pinned or device memory that other processes can map from `fd`. It may
 * get more than `bytes`. */
bool gp_shared_reserve(GpDevice *device, GpMemoryDomain domain, GpAllocation *buffer, size_t bytes,
                       int *fd, GError **error);

void gp_device_release(GpDevice *device, GpAllocation *buffer);
void gp_pinned_release(GpDevice *device, GpAllocation *buffer);

static inline void gp_memory_release(GpDevice *device, GpMemoryDomain domain,
                                     GpAllocation *buffer) {
    (domain == GP_MEMORY_DEVICE ? gp_device_release : gp_pinned_release)(device, buffer);
}

GpMemoryUse gp_memory_use(const GpDevice *device);
