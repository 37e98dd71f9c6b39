#include "kernels/buffer_pool.h"

#include "util/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, MOST_WASTE = 4 };

static const GpShareGroup ANY_SHARE_GROUP = UINT64_MAX;

/* Which idle buffers to look for. */
typedef struct {
    GpDevice *device;
    GpMemoryDomain domain; /* ignored with ANY_SHARE_GROUP */
    GpShareGroup share_group;
    size_t least, most;
    gint64 idle_before_us;
} Wanted;

GpShareGroup gp_share_group_new(GpDevice *device) {
    GP_LOCKED(&device->pool.lock);
    return GP_RETIRED + ++device->pool.share_groups;
}

static void put_back(GpRefCount *owner) {
    GpPooledBuffer *buffer = (GpPooledBuffer *)owner;
    GpBufferPool *pool = &buffer->device->pool;
    GP_LOCKED(&pool->lock);
    buffer->idle_since_us = g_get_monotonic_time();
    pool->idle = g_list_prepend(pool->idle, buffer);
}

static GpPooledBuffer *take_idle(Wanted wanted) {
    GpBufferPool *pool = &wanted.device->pool;
    GP_LOCKED(&pool->lock);
    for (GList *link = pool->idle; link; link = link->next) {
        GpPooledBuffer *buffer = link->data;
        if ((wanted.share_group == ANY_SHARE_GROUP ||
             (buffer->share_group == wanted.share_group && buffer->domain == wanted.domain)) &&
            buffer->memory.bytes >= wanted.least && buffer->memory.bytes <= wanted.most &&
            buffer->idle_since_us <= wanted.idle_before_us) {
            pool->idle = g_list_delete_link(pool->idle, link);
            return buffer;
        }
    }
    return NULL;
}

static void free_buffer(GpPooledBuffer *buffer) {
    GpBufferPool *pool = &buffer->device->pool;
    if (buffer->fd >= 0) {
        close(buffer->fd);
        GP_LOCKED(&pool->lock);
        pool->shared = g_list_remove(pool->shared, buffer);
    }
    gp_memory_release(buffer->device, buffer->domain, &buffer->memory);
    g_free(buffer);
}

static void free_idle(Wanted wanted) {
    for (GpPooledBuffer *buffer; (buffer = take_idle(wanted));)
        free_buffer(buffer);
}

/* Takes `writable`. */
static int reopen_for_reading(int writable, GError **error) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", writable);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        gp_set_error(error, GP_ERROR_MEMORY, "cannot share memory for reading: %s",
                     g_strerror(errno));
    close(writable);
    return fd;
}

/* A GPU's descriptors have no read-only kind. */
static bool share(GpPooledBuffer *buffer, size_t bytes, GError **error) {
    if (!gp_shared_reserve(buffer->device, buffer->domain, &buffer->memory, bytes, &buffer->fd,
                           error))
        return false;
    if ((buffer->domain != GP_MEMORY_DEVICE || !buffer->device->uuid[0]) &&
        (buffer->fd = reopen_for_reading(buffer->fd, error)) < 0)
        return false;
    GpBufferPool *pool = &buffer->device->pool;
    GP_LOCKED(&pool->lock);
    pool->shared = g_list_prepend(pool->shared, buffer);
    buffer->serial = ++pool->serials;
    return true;
}

static bool allocate(GpPooledBuffer *buffer, size_t bytes, GError **error) {
    if (buffer->share_group != GP_PRIVATE)
        return share(buffer, bytes, error);
    return (buffer->domain == GP_MEMORY_DEVICE ? gp_device_reserve : gp_pinned_reserve)(
        buffer->device, &buffer->memory, bytes, error);
}

/* A kernel may load the whole of an aligned vector that holds the last element, and a page has room
 * for that. */
GpPooledBuffer *gp_buffer_pool_take(GpDevice *device, GpMemoryDomain domain, size_t bytes,
                                    GpShareGroup share_group, GError **error) {
    bytes = gp_round_up(MAX(bytes, 1), PAGE_BYTES);
    if (domain == GP_MEMORY_DEVICE && share_group != GP_PRIVATE)
        bytes = gp_round_up(bytes, device->sharing_unit);
    Wanted wanted = {.device = device,
                     .domain = domain,
                     .share_group = share_group,
                     .least = bytes,
                     .most = MOST_WASTE * bytes,
                     .idle_before_us = G_MAXINT64};
    GpPooledBuffer *buffer = take_idle(wanted);
    if (!buffer) {
        /* The new one serves for those that are a little smaller. */
        wanted.least = bytes / MOST_WASTE, wanted.most = bytes;
        free_idle(wanted);
        wanted.share_group = GP_RETIRED, wanted.least = 0, wanted.most = SIZE_MAX;
        free_idle(wanted);
        buffer = g_new(GpPooledBuffer, 1);
        *buffer = (GpPooledBuffer){
            .device = device, .domain = domain, .share_group = share_group, .fd = -1};
        if (!allocate(buffer, bytes, error)) {
            free_buffer(buffer);
            return NULL;
        }
    }
    buffer->owner = (GpRefCount){1, put_back};
    return buffer;
}

GpPooledBuffer *gp_buffer_pool_find(GpDevice *device, const void *data, GpShareGroup share_group) {
    for (; device; device = device->next) {
        GP_LOCKED(&device->pool.lock);
        for (const GList *link = device->pool.shared; link; link = link->next) {
            GpPooledBuffer *buffer = link->data;
            if (buffer->memory.data == data && buffer->share_group == share_group)
                return (GpPooledBuffer *)gp_ref(&buffer->owner);
        }
    }
    return NULL;
}

void gp_buffer_pool_trim(GpDevice *device, gint64 idle_us) {
    free_idle((Wanted){.device = device,
                       .share_group = ANY_SHARE_GROUP,
                       .most = SIZE_MAX,
                       .idle_before_us = g_get_monotonic_time() - idle_us});
}
