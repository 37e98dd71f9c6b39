#include "kernels/memory.h"

#include "util/host_memory.h"
#include "util/text.h"
#include "util/thread.h"

#include <unistd.h>

GpMemoryUse gp_memory_use(const GpDevice *device) {
    GP_LOCKED((pthread_mutex_t *)&device->memory_lock);
    return device->memory;
}

static void count_use(GpDevice *device, size_t *total, size_t taken, size_t released) {
    GP_LOCKED(&device->memory_lock);
    GpMemoryUse *use = &device->memory;
    *total += taken - released;
    use->allocations += taken > 0;
    use->peak_device_bytes = MAX(use->peak_device_bytes, use->device_bytes);
}

/* The memory is shared unless `fd` is NULL. */
static bool allocate(GpDevice *device, GpAllocation *buffer, size_t bytes, int *fd,
                     GError **error) {
    GP_LOCKED(&device->allocation_lock); /* or two threads could both find room under the limit */
    size_t available = 0, used = gp_memory_use(device).device_bytes;
    if (!device->backend->free_bytes(device, &available, error))
        return false;
    size_t allowed = device->limit_bytes - MIN(used, device->limit_bytes);
    bool limited = device->limit_bytes && allowed < available;
    if (limited)
        available = allowed;
    if (bytes > available) {
        g_autofree char *needed = gp_format_bytes(bytes), *left = gp_format_bytes(available);
        return gp_fail(error, GP_ERROR_MEMORY,
                       "not enough device memory on %s: %s is needed and %s is free; %s",
                       device->name, needed, left,
                       limited ? "raise --device-memory or use smaller frames"
                               : "use smaller frames, or stop other programs that use it");
    }
    void *memory = fd ? device->backend->allocate_shared(device, bytes, fd, error)
                      : device->backend->allocate(device, bytes, error);
    if (!memory)
        return false;
    *buffer = (GpAllocation){memory, bytes, fd != NULL};
    count_use(device, &device->memory.device_bytes, bytes, 0);
    return true;
}

bool gp_device_reserve(GpDevice *device, GpAllocation *buffer, size_t bytes, GError **error) {
    if (bytes <= buffer->bytes)
        return true;
    gp_device_release(device, buffer);
    return allocate(device, buffer, bytes, NULL, error);
}

void gp_device_release(GpDevice *device, GpAllocation *buffer) {
    if (buffer->data)
        (buffer->is_shared ? device->backend->release_shared
                           : device->backend->release)(device, buffer->data, buffer->bytes);
    count_use(device, &device->memory.device_bytes, 0, buffer->bytes);
    *buffer = (GpAllocation){0};
}

/* Registering touched pages is ten times as quick as asking the driver for pinned ones. */
static bool map_pinned(GpDevice *device, GpAllocation *buffer, size_t bytes, int *fd,
                       GError **error) {
    void *memory = fd ? gp_host_map_shared(bytes, fd, error) : gp_host_map(bytes, error);
    if (!memory)
        return false;
    if (!device->backend->pin(device, memory, bytes, error)) {
        gp_host_unmap(memory, bytes);
        return false;
    }
    *buffer = (GpAllocation){memory, bytes, fd != NULL};
    count_use(device, &device->memory.pinned_bytes, bytes, 0);
    return true;
}

bool gp_pinned_reserve(GpDevice *device, GpAllocation *buffer, size_t bytes, GError **error) {
    if (bytes <= buffer->bytes)
        return true;
    gp_pinned_release(device, buffer);
    return map_pinned(device, buffer, bytes, NULL, error);
}

bool gp_shared_reserve(GpDevice *device, GpMemoryDomain domain, GpAllocation *buffer, size_t bytes,
                       int *fd, GError **error) {
    *fd = -1;
    if (domain == GP_MEMORY_DEVICE
            ? allocate(device, buffer, gp_round_up(bytes, device->sharing_unit), fd, error)
            : map_pinned(device, buffer, bytes, fd, error))
        return true;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return false;
}

void gp_pinned_release(GpDevice *device, GpAllocation *buffer) {
    if (buffer->data) {
        device->backend->unpin(device, buffer->data);
        gp_host_unmap(buffer->data, buffer->bytes);
        count_use(device, &device->memory.pinned_bytes, 0, buffer->bytes);
    }
    *buffer = (GpAllocation){0};
}
