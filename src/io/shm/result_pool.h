/* A sink's results in shared memory. The sink posts a result here and announces it over ZeroMQ. A
 * reader claims the post over the pool's fd channel, maps its buffer, and releases it. A claimed
 * buffer is never written, so no reader sees a torn frame; a reader that claims too late is told
 * so.
 *
 * Thread-safe. Claims and releases are served on the channel's thread. */
#pragma once

#include "io/shm/fd_channel.h"
#include "kernels/buffer_pool.h"
#include "util/context.h"

typedef struct GpShmResultPool GpShmResultPool;

/* Sinks with the same `destination`, `group` and `memory` share one pool, so it lasts through a
 * reload. */
GpShmResultPool *gp_shm_result_pool_open(GpContext *context, const char *destination,
                                         const char *group, GpSharedMemory memory, GpDevice *device,
                                         GError **error);

/* The last user waits for as long as readers keep claiming posts, or until `is_urgent` is set. */
void gp_shm_result_pool_close(GpShmResultPool *pool, const _Atomic bool *is_urgent);

GpShareGroup gp_shm_result_pool_share_group(const GpShmResultPool *pool);

/* Offers `frame` to readers. Returns the post's number, or 0 on failure. The oldest posts are
 * removed to stay within `most_bytes`. The frame is copied unless its buffer is in the pool's share
 * group. */
uint64_t gp_shm_result_pool_post(GpShmResultPool *pool, const GpFrame *frame, size_t most_bytes,
                                 GError **error);

/* The JSON descriptor with which a reader claims `post`, as text to free. */
char *gp_shm_result_pool_describe(const GpShmResultPool *pool, uint64_t post);

/* Has `post` removed as soon as `readers` have claimed it. */
void gp_shm_result_pool_expect(GpShmResultPool *pool, uint64_t post, int64_t readers);

/* Refuses claims of `later` for as long as `earlier` is in the pool. */
void gp_shm_result_pool_order(GpShmResultPool *pool, uint64_t earlier, uint64_t later);

/* Waits up to `milliseconds` for `post` to leave the pool, and returns whether it has. */
bool gp_shm_result_pool_await(GpShmResultPool *pool, uint64_t post, int milliseconds);

/* Removes `post`, and returns whether it was still in the pool. */
bool gp_shm_result_pool_withdraw(GpShmResultPool *pool, uint64_t post);
