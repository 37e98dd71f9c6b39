#include "kernels/block.h"

#include "core/thread.h"

enum { PAGE_BYTES = 4096, MOST_WASTE = 4 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GList *idle; /* the latest first, so that spare blocks grow old */

static void put_back(GpKeeper *keeper) {
    GP_LOCKED(&lock);
    ((GpBlock *)keeper)->idle_since_us = g_get_monotonic_time();
    idle = g_list_prepend(idle, keeper);
}

static GpBlock *take_idle(const GpDevice *device, size_t least, size_t most,
                          gint64 idle_before_us) {
    GP_LOCKED(&lock);
    for (GList *link = idle; link; link = link->next) {
        GpBlock *block = link->data;
        if (block->device == device && block->buffer.bytes >= least &&
            block->buffer.bytes <= most && block->idle_since_us <= idle_before_us) {
            idle = g_list_delete_link(idle, link);
            return block;
        }
    }
    return NULL;
}

static void free_idle(GpDevice *device, size_t least, size_t most, gint64 idle_before_us) {
    for (GpBlock *block; (block = take_idle(device, least, most, idle_before_us)); g_free(block))
        gp_pinned_release(device, &block->buffer);
}

GpBlock *gp_block_take(GpDevice *device, size_t bytes, GError **error) {
    bytes = gp_round_up(MAX(bytes, 1), PAGE_BYTES);
    GpBlock *block = take_idle(device, bytes, MOST_WASTE * bytes, G_MAXINT64);
    if (!block) {
        free_idle(device, bytes / MOST_WASTE, bytes, G_MAXINT64); /* the new one serves for these */
        GpBuffer buffer = {0};
        if (!gp_pinned_reserve(device, &buffer, bytes, error))
            return NULL;
        block = g_new(GpBlock, 1);
        *block = (GpBlock){.device = device, .buffer = buffer};
    }
    block->keeper = (GpKeeper){1, put_back};
    return block;
}

void gp_blocks_trim(GpDevice *device, gint64 idle_us) {
    free_idle(device, 0, SIZE_MAX, g_get_monotonic_time() - idle_us);
}
