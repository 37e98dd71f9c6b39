/* Each device's pool of the buffers that frames arrive in and results leave in. A result can then
 * outlive its slot without being copied. Dropping the last reference only puts a buffer back in the
 * pool and never calls the device, so any thread may do it. Thread-safe. */
#pragma once

#include "frame/buffer.h"
#include "kernels/memory.h"

/* Names the processes that may map a buffer. A buffer never moves to another group, because
 * those processes keep their mappings. */
typedef uint64_t GpShareGroup;

enum {
    GP_PRIVATE = 0, /* no other process can map it */
    GP_RETIRED = 1, /* it is never used again, so its contents stay as they are */
};

/* A new group, for `device` and the devices that follow it. */
GpShareGroup gp_share_group_new(GpDevice *device);

typedef struct {
    GpRefCount owner;
    GpDevice *device;
    GpMemoryDomain domain;
    GpAllocation memory;
    _Atomic GpShareGroup share_group; /* a holder may set it to GP_RETIRED */
    int fd;                           /* for other processes; -1 if it is private */
    uint64_t serial;                  /* no other shared buffer of the device ever has it */
    gint64 idle_since_us;
} GpPooledBuffer;

/* A reference to a pinned or device buffer of at least `bytes`. It allocates only if none is idle.
 */
GpPooledBuffer *gp_buffer_pool_take(GpDevice *device, GpMemoryDomain domain, size_t bytes,
                                    GpShareGroup share_group, GError **error);

static inline GpPooledBuffer *gp_buffer_pool_take_pinned(GpDevice *device, size_t bytes,
                                                         GpShareGroup share_group, GError **error) {
    return gp_buffer_pool_take(device, GP_MEMORY_PINNED, bytes, share_group, error);
}

static inline GpPooledBuffer *gp_buffer_pool_take_device(GpDevice *device, size_t bytes,
                                                         GError **error) {
    return gp_buffer_pool_take(device, GP_MEMORY_DEVICE, bytes, GP_PRIVATE, error);
}

/* The buffer as a GpBufferRef. It takes no reference of its own. */
static inline GpBufferRef gp_pooled_buffer_view(GpPooledBuffer *buffer) {
    return (GpBufferRef){.data = buffer->memory.data,
                         .owner = &buffer->owner,
                         .domain = buffer->domain,
                         .device = buffer->device};
}

/* A new reference to the group's buffer that starts at `data`, on `device` or one that follows it,
 * or NULL. The caller must be keeping `data` alive. */
GpPooledBuffer *gp_buffer_pool_find(GpDevice *device, const void *data, GpShareGroup share_group);

/* Frees the buffers that nothing has used for `idle_us`. */
void gp_buffer_pool_trim(GpDevice *device, gint64 idle_us);
