/* The results that a `push` sink has left in shared memory and announced, and that no reader has
 * claimed yet. Their notices are repeated, since the reader that got one may have stalled or died.
 * Only one reader can claim a result, so none is delivered twice. For the sink's thread. */
#pragma once

#include "io/shm/result_pool.h"
#include "io/zmq/sender.h"

/* Zero all but the first two members. */
typedef struct {
    GpSender *sender;
    GpShmResultPool *pool;
    GQueue results;      /* the oldest first */
    uint64_t departures; /* of peers, when the oldest was last announced */
    gint64 due_us;       /* when to announce them again */
} GpUnclaimed;

/* Announces `post`, which holds `frame`. Its ticket is settled once it is claimed. It cannot be
 * claimed before the earlier ones, so a reader gets them in order. */
bool gp_unclaimed_add(GpUnclaimed *unclaimed, const GpChannel *channel, const GpFrame *frame,
                      uint64_t post, const GpFrame *descriptor, GpTicket *ticket, GError **error);

/* Waits until at most `most` are left. If it is cancelled, all are lost. */
void gp_unclaimed_wait(GpUnclaimed *unclaimed, const GpChannel *channel, guint most);
