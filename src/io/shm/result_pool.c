#include "io/shm/result_pool.h"

#include "util/thread.h"

/* Posts are limited in number because each buffer holds a file descriptor. */
enum { LEAST_POSTS = 8, MOST_POSTS = 64, MOST_CLAIMS = 16 };

enum { LINGER_US = 1000000, PAUSE_US = 2000 };

typedef struct {
    uint64_t number;
    GpPooledBuffer *buffer;
    int64_t claims, readers;
    uint64_t follows; /* the post that must be claimed first, or 0 */
} Post;

/* The posts that one client has claimed and not released. */
typedef struct {
    int count;
    Post claims[MOST_CLAIMS];
} Reader;

struct GpShmResultPool {
    GpContext *context;
    char *destination, *group, *host;
    int users; /* under the lock of the context's list */
    GpDevice *device;
    GpSharedMemory memory;
    GpShareGroup share_group;
    char token[GP_TOKEN_LENGTH + 1];
    GpFdChannel *channel;

    pthread_mutex_t lock;
    pthread_cond_t withdrawn;
    int count;
    Post posts[MOST_POSTS]; /* the oldest first */
    size_t bytes;
    uint64_t last_number;
    gint64 active_us;
};

static Post *find(Post *posts, int count, uint64_t number) {
    for (int i = 0; i < count; i++)
        if (posts[i].number == number)
            return &posts[i];
    return NULL;
}

static void remove_post(Post *posts, int *count, Post *post) {
    gp_unref(&post->buffer->owner);
    memmove(post, post + 1, (size_t)(posts + --*count - post) * sizeof *post);
}

static void withdraw(GpShmResultPool *pool, Post *post) {
    pool->bytes -= post->buffer->memory.bytes;
    remove_post(pool->posts, &pool->count, post);
    pthread_cond_broadcast(&pool->withdrawn);
}

/* A GPU's descriptors all have one inode, so a reader knows its buffers by their serials. */
static json_t *answer_for(const Post *post) {
    const GpPooledBuffer *buffer = post ? post->buffer : NULL;
    if (!buffer || buffer->domain != GP_MEMORY_DEVICE)
        return json_pack("{sb}", "claimed", post != NULL);
    return gp_packet_add_device(
        json_pack("{sb sI}", "claimed", true, "buffer", (json_int_t)buffer->serial), buffer->device,
        buffer->memory.bytes);
}

static bool claim(GpShmResultPool *pool, const GpFdClient *client, uint64_t number,
                  GError **error) {
    Reader *reader = client->state;
    if (reader->count == MOST_CLAIMS)
        return gp_fail(error, GP_ERROR_DATA, "a reader can hold %d results; release one first",
                       MOST_CLAIMS);
    GP_LOCKED(&pool->lock);
    Post *post = find(pool->posts, pool->count, number);
    if (post && find(pool->posts, pool->count, post->follows))
        post = NULL;
    if (!gp_fd_channel_send(client->fd, answer_for(post), post ? post->buffer->fd : -1))
        return false;
    if (!post)
        return true;
    pool->active_us = g_get_monotonic_time();
    gp_ref(&post->buffer->owner);
    reader->claims[reader->count++] = *post;
    if (++post->claims >= post->readers)
        withdraw(pool, post);
    return true;
}

static bool serve(void *pool, GpFdClient *client, const json_t *request, GError **error) {
    Reader *reader = client->state = client->state ? client->state : g_new0(Reader, 1);
    const json_t *wanted = json_object_get(request, "claim");
    if (wanted && ((GpShmResultPool *)pool)->memory == GP_SHARE_DEVICE &&
        !gp_request_is_for_device(request))
        return gp_fail(error, GP_ERROR_DATA,
                       "the result is in device memory, which this reader cannot map; use the "
                       "Python Subscriber, or a sink without memory: device");
    if (json_is_integer(wanted))
        return claim(pool, client, (uint64_t)json_integer_value(wanted), error);
    Post *held = find(reader->claims, reader->count,
                      (uint64_t)json_integer_value(json_object_get(request, "release")));
    if (!held)
        return gp_fail(error, GP_ERROR_DATA, "claim a result, or release one that was claimed");
    remove_post(reader->claims, &reader->count, held);
    return true;
}

/* A buffer that the client did not release may still be mapped, by it or by a child process, so it
 * is never reused. */
static void on_disconnect(void *pool, GpFdClient *client) {
    g_autofree Reader *reader = client->state;
    while (reader && reader->count > 0) {
        reader->claims[0].buffer->share_group = GP_RETIRED;
        remove_post(reader->claims, &reader->count, reader->claims);
    }
}

static void free_pool(GpShmResultPool *pool) {
    while (pool->count > 0)
        withdraw(pool, pool->posts);
    g_free(pool->destination);
    g_free(pool->group);
    g_free(pool->host);
    g_free(pool);
}

GpShmResultPool *gp_shm_result_pool_open(GpContext *context, const char *destination,
                                         const char *group, GpSharedMemory memory, GpDevice *device,
                                         GError **error) {
    static const GpFdChannelHandlers handlers = {serve, .on_disconnect = on_disconnect};
    GpOpenList *pools = &context->result_pools;
    GP_LOCKED(&pools->lock);
    for (const GList *link = pools->items; link; link = link->next) {
        GpShmResultPool *pool = link->data;
        if (strcmp(pool->destination, destination) == 0 && g_strcmp0(pool->group, group) == 0 &&
            pool->memory == memory) {
            pool->users++;
            return pool;
        }
    }
    GpShmResultPool *pool = g_new(GpShmResultPool, 1);
    *pool = (GpShmResultPool){.context = context,
                              .destination = g_strdup(destination),
                              .group = g_strdup(group),
                              .host = g_utf8_make_valid(g_get_host_name(), -1),
                              .users = 1,
                              .device = device,
                              .memory = memory,
                              .share_group = gp_share_group_new(device),
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .withdrawn = PTHREAD_COND_INITIALIZER};
    if (!gp_make_token(pool->token, error) ||
        !(pool->channel =
              gp_fd_channel_open(&context->log, pool->token, group, &handlers, pool, error))) {
        free_pool(pool);
        return NULL;
    }
    pools->items = g_list_prepend(pools->items, pool);
    return pool;
}

static bool remove_user(GpShmResultPool *pool) {
    GpOpenList *pools = &pool->context->result_pools;
    GP_LOCKED(&pools->lock);
    if (--pool->users == 0)
        pools->items = g_list_remove(pools->items, pool);
    return pool->users == 0;
}

static bool is_being_read(GpShmResultPool *pool) {
    GP_LOCKED(&pool->lock);
    return pool->count > 0 && g_get_monotonic_time() - pool->active_us < LINGER_US;
}

void gp_shm_result_pool_close(GpShmResultPool *pool, const _Atomic bool *is_urgent) {
    if (!remove_user(pool))
        return;
    while (!*is_urgent && is_being_read(pool))
        g_usleep(PAUSE_US);
    gp_fd_channel_close(pool->channel);
    free_pool(pool);
}

GpShareGroup gp_shm_result_pool_share_group(const GpShmResultPool *pool) {
    return pool->share_group;
}

static bool copy_result(const GpFrame *frame, GpPooledBuffer *to, GError **error) {
    const GpBackend *backend = to->device->backend;
    size_t bytes = gp_layout_bytes(&frame->layout);
    if (to->domain != GP_MEMORY_DEVICE)
        return memcpy(to->memory.data, frame->buffer.data, bytes);
    if (frame->buffer.domain != GP_MEMORY_DEVICE)
        return backend->store(to->device, to->memory.data, frame->buffer.data, bytes, error);
    GpStream *stream = backend->new_stream(to->device, error);
    if (!stream)
        return false;
    bool ok =
        backend->copy(stream, to->memory.data, frame->buffer.data, bytes, GP_ON_DEVICE, error) &&
        backend->finish(stream, error);
    backend->free_stream(stream);
    return ok;
}

static GpPooledBuffer *shared_buffer_for(const GpShmResultPool *pool, const GpFrame *frame,
                                         GError **error) {
    GpPooledBuffer *buffer =
        gp_buffer_pool_find(pool->device, frame->buffer.data, pool->share_group);
    if (buffer)
        return buffer;
    if (pool->device->backend->bind(pool->device, error) &&
        (buffer = gp_buffer_pool_take(pool->device, gp_shared_domain(pool->memory),
                                      gp_layout_bytes(&frame->layout), pool->share_group, error)) &&
        !copy_result(frame, buffer, error))
        gp_unref((GpRefCount *)g_steal_pointer(&buffer));
    return buffer;
}

uint64_t gp_shm_result_pool_post(GpShmResultPool *pool, const GpFrame *frame, size_t most_bytes,
                                 GError **error) {
    GpPooledBuffer *buffer = shared_buffer_for(pool, frame, error);
    if (!buffer)
        return 0;
    GP_LOCKED(&pool->lock);
    pool->bytes += buffer->memory.bytes;
    while (pool->count == MOST_POSTS || (pool->count >= LEAST_POSTS && pool->bytes > most_bytes))
        withdraw(pool, pool->posts);
    pool->posts[pool->count++] = (Post){++pool->last_number, buffer, .readers = INT64_MAX};
    pool->active_us = g_get_monotonic_time();
    return pool->last_number;
}

char *gp_shm_result_pool_describe(const GpShmResultPool *pool, uint64_t post) {
    g_autoptr(json_t) descriptor =
        json_pack("{ss sI ss}", "board", pool->token, "post", (json_int_t)post, "host", pool->host);
    return json_dumps(descriptor, 0);
}

void gp_shm_result_pool_expect(GpShmResultPool *pool, uint64_t number, int64_t readers) {
    GP_LOCKED(&pool->lock);
    Post *post = find(pool->posts, pool->count, number);
    if (post && post->claims >= (post->readers = readers))
        withdraw(pool, post);
}

void gp_shm_result_pool_order(GpShmResultPool *pool, uint64_t earlier, uint64_t later) {
    GP_LOCKED(&pool->lock);
    Post *post = find(pool->posts, pool->count, later);
    if (post)
        post->follows = earlier;
}

bool gp_shm_result_pool_await(GpShmResultPool *pool, uint64_t post, int milliseconds) {
    gint64 due_us = g_get_monotonic_time() + milliseconds * 1000L;
    GP_LOCKED(&pool->lock);
    while (find(pool->posts, pool->count, post))
        if (milliseconds == 0 || !gp_wait_until(&pool->withdrawn, &pool->lock, due_us))
            return false;
    return true;
}

bool gp_shm_result_pool_withdraw(GpShmResultPool *pool, uint64_t number) {
    GP_LOCKED(&pool->lock);
    Post *post = find(pool->posts, pool->count, number);
    if (post)
        withdraw(pool, post);
    return post != NULL;
}
