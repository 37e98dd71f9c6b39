#include "io/shm/rings.h"

#include "util/text.h"
#include "util/thread.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_SLOTS = 64, PAGE_BYTES = 4096 };

/* A ring is kept this long after its producer disconnects, as its last messages may still
 * arrive. */
enum { LINGER_US = 1000000 };

typedef struct {
    GpRefCount owner; /* one reference for the list, and one for each lease */
    GpDevice *device;
    GpFdClient *producer;
    GpMemoryDomain domain;
    GpAllocation memory;
    size_t slots, slot_bytes;
    _Atomic uint64_t leased; /* a bit for each slot */
    char token[GP_TOKEN_LENGTH + 1];
    gint64 left_us; /* when the producer disconnected, or 0 */
} Ring;

typedef struct {
    GpRefCount owner;
    Ring *ring;
    int slot;
} Lease;

struct GpRings {
    GpDevice *device;
    GpFdChannel *channel;
    GpSharedMemory memory;
    size_t most_bytes, bytes; /* of the rings' slots */
    pthread_mutex_t lock;     /* only the channel's thread changes the list */
    GList *list;
};

static void free_ring(GpRefCount *owner) {
    Ring *ring = (Ring *)owner;
    if (ring->device->backend->bind(ring->device, NULL))
        gp_memory_release(ring->device, ring->domain, &ring->memory);
    gp_unref(&ring->producer->owner);
    g_free(ring);
}

static Ring *remove_abandoned(GpRings *rings, gint64 left_before_us) {
    GP_LOCKED(&rings->lock);
    for (GList *link = rings->list; link; link = link->next) {
        Ring *ring = link->data;
        if (ring->left_us && ring->left_us <= left_before_us && gp_other_refs(&ring->owner) == 0) {
            rings->list = g_list_delete_link(rings->list, link);
            rings->bytes -= ring->slots * ring->slot_bytes;
            return ring;
        }
    }
    return NULL;
}

static void free_abandoned(GpRings *rings, gint64 left_before_us) {
    for (Ring *ring; (ring = remove_abandoned(rings, left_before_us));)
        gp_unref(&ring->owner);
}

static void cleanup(void *rings) {
    free_abandoned(rings, g_get_monotonic_time() - LINGER_US);
}

/* Sets the ring's slot size and count. It gets fewer slots than requested if memory is short. */
static bool size_ring(GpRings *rings, const json_t *request, Ring *ring, GError **error) {
    json_int_t slots = json_integer_value(json_object_get(request, "slots")),
               bytes = json_integer_value(json_object_get(request, "slot_bytes"));
    if (slots < 1 || slots > MOST_SLOTS || bytes < 1 || (size_t)bytes > GP_MAX_ARRAY_BYTES)
        return gp_fail(error, GP_ERROR_DATA, "ask for 1 to %d slots, with slot_bytes above 0",
                       MOST_SLOTS);
    ring->slot_bytes = gp_round_up((size_t)bytes, PAGE_BYTES);
    if ((size_t)slots * ring->slot_bytes > rings->most_bytes - rings->bytes)
        free_abandoned(rings, G_MAXINT64);
    ring->slots = MIN((size_t)slots, (rings->most_bytes - rings->bytes) / ring->slot_bytes);
    g_autofree char *wanted = gp_format_bytes(ring->slot_bytes),
                    *left = gp_format_bytes(rings->most_bytes - rings->bytes);
    return ring->slots > 0 ||
           gp_fail(error, GP_ERROR_MEMORY,
                   "a slot takes %s and %s of the source's shm_bytes is left; raise that", wanted,
                   left);
}

static bool serve(void *data, GpFdClient *client, const json_t *request, GError **error) {
    GpRings *rings = data;
    bool is_on_device = gp_request_is_for_device(request);
    Ring made = {{1, free_ring},
                 rings->device,
                 client,
                 .domain = is_on_device ? GP_MEMORY_DEVICE : GP_MEMORY_PINNED};
    int fd = -1;
    if (is_on_device && rings->memory != GP_SHARE_DEVICE)
        return gp_fail(error, GP_ERROR_DATA, "the source needs memory: device");
    if (client->state)
        return gp_fail(error, GP_ERROR_DATA, "a connection has one ring; open another");
    if (!size_ring(rings, request, &made, error) || !gp_make_token(made.token, error) ||
        !rings->device->backend->bind(rings->device, error) ||
        !gp_shared_reserve(rings->device, made.domain, &made.memory, made.slots * made.slot_bytes,
                           &fd, error))
        return false;
    gp_ref(&client->owner);
    client->state = g_memdup2(&made, sizeof made);
    GP_LOCKED(&rings->lock);
    rings->list = g_list_prepend(rings->list, client->state);
    rings->bytes += made.slots * made.slot_bytes;
    json_t *grant = json_pack("{ss sI sI}", "ring", made.token, "slots", (json_int_t)made.slots,
                              "slot_bytes", (json_int_t)made.slot_bytes);
    if (is_on_device)
        gp_packet_add_device(grant, made.device, made.memory.bytes);
    bool sent = gp_fd_channel_send(client->fd, grant, fd);
    close(fd);
    return sent;
}

static void on_disconnect(void *data, GpFdClient *client) {
    if (client->state)
        ((Ring *)client->state)->left_us = g_get_monotonic_time();
}

/* Derives the channel's name from the endpoint, so that a producer finds it however it spells the
 * host or the path. */
static char *channel_name(const char *endpoint) {
    if (g_str_has_prefix(endpoint, "tcp://"))
        return g_strdup_printf("tcp/%" G_GUINT64_FORMAT,
                               g_ascii_strtoull(strrchr(endpoint, ':') + 1, NULL, 10));
    const char *path = endpoint + strlen("ipc://");
    g_autofree char *real = path[0] == '@' ? NULL : realpath(path, NULL);
    g_autofree char *digest =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, real ? real : path, -1);
    return g_strconcat("ipc/", digest, NULL);
}

GpRings *gp_rings_open(const GpLog *log, const char *endpoint, const char *group, size_t most_bytes,
                       GpSharedMemory memory, GpDevice *device, GError **error) {
    static const GpFdChannelHandlers handlers = {serve, on_disconnect, cleanup};
    g_autofree char *name = channel_name(endpoint);
    g_autofree GpRings *rings = g_new(GpRings, 1);
    *rings = (GpRings){device, .memory = memory, .most_bytes = most_bytes,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    rings->channel = gp_fd_channel_open(log, name, group, &handlers, rings, error);
    return rings->channel ? g_steal_pointer(&rings) : NULL;
}

void gp_rings_close(GpRings *rings) {
    gp_fd_channel_close(rings->channel);
    g_list_free_full(rings->list, (GDestroyNotify)gp_unref);
    g_free(rings);
}

/* Returns a slot to its producer. The connection has room for a packet per slot, so a failed send
 * means that the producer is not reading, and can be ignored. */
static void end_lease(GpRefCount *owner) {
    g_autofree Lease *lease = (Lease *)owner;
    atomic_fetch_and(&lease->ring->leased, ~(UINT64_C(1) << lease->slot));
    gp_fd_channel_send(lease->ring->producer->fd, json_pack("{si}", "free", lease->slot), -1);
    gp_unref(&lease->ring->owner);
}

static Ring *find_ring(const GpRings *rings, const char *token) {
    for (const GList *link = rings->list; link; link = link->next)
        if (g_strcmp0(((Ring *)link->data)->token, token) == 0)
            return link->data;
    return NULL;
}

bool gp_rings_take(GpRings *rings, const json_t *descriptor, GpFrame *frame, GError **error) {
    GP_LOCKED(&rings->lock);
    Ring *ring = find_ring(rings, json_string_value(json_object_get(descriptor, "ring")));
    const json_t *number = json_object_get(descriptor, "slot");
    size_t slot = (size_t)json_integer_value(number), bytes = gp_layout_bytes(&frame->layout);
    if (!ring)
        return gp_fail(error, GP_ERROR_DATA,
                       "the frame's ring is gone; its producer has died, or gpipe has restarted");
    if (!json_is_integer(number) || slot >= ring->slots)
        return gp_fail(error, GP_ERROR_DATA, "the ring has no such slot; give 0 to %zu",
                       ring->slots - 1);
    if (atomic_fetch_or(&ring->leased, UINT64_C(1) << slot) >> slot & 1)
        return gp_fail(error, GP_ERROR_DATA,
                       "slot %zu still holds an earlier frame; wait until it is free", slot);
    gp_ref(&ring->owner);
    frame->buffer =
        (GpBufferRef){.data = (char *)ring->memory.data + slot * ring->slot_bytes,
                      .owner = g_memdup2(&(Lease){{1, end_lease}, ring, (int)slot}, sizeof(Lease)),
                      .domain = ring->domain,
                      .device = ring->device};
    return bytes <= ring->slot_bytes ||
           gp_fail(error, GP_ERROR_DATA,
                   "the frame has %zu bytes and its slot %zu; the dtype or the shape is wrong",
                   bytes, ring->slot_bytes);
}
