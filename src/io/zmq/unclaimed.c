#include "io/zmq/unclaimed.h"

enum { CLAIM_PAUSE_MS = 10, ANNOUNCE_AGAIN_US = 1000000 };

typedef struct {
    uint64_t post;
    GpFrame frame, descriptor; /* the first without data */
    GpNotice notice;
    GpTicket *ticket;
} Result;

/* With an error, the frame fails unless it has been claimed after all. */
static void settle(const GpUnclaimed *unclaimed, Result *result, const GError *error) {
    if (error && gp_shm_result_pool_withdraw(unclaimed->pool, result->post))
        (error->code == GP_ERROR_STOPPED ? gp_ticket_lose : gp_ticket_fail)(result->ticket,
                                                                            error->message);
    gp_ticket_unref(result->ticket);
    gp_frame_clear(&result->frame);
    gp_frame_clear(&result->descriptor);
    g_free(result);
}

static void start_waiting(GpUnclaimed *unclaimed) {
    unclaimed->departures = gp_sender_count_departures(unclaimed->sender);
    unclaimed->due_us = g_get_monotonic_time() + ANNOUNCE_AGAIN_US;
}

bool gp_unclaimed_add(GpUnclaimed *unclaimed, const GpChannel *channel, const GpFrame *frame,
                      uint64_t post, const GpFrame *descriptor, GpTicket *ticket, GError **error) {
    const Result *before = g_queue_peek_tail(&unclaimed->results);
    if (before)
        gp_shm_result_pool_order(unclaimed->pool, before->post, post);
    else
        start_waiting(unclaimed);
    gp_shm_result_pool_expect(unclaimed->pool, post, 1);
    GpNotice notice = {.descriptor = descriptor};
    if (!gp_sender_announce(unclaimed->sender, channel, frame, &notice, error)) {
        (void)gp_shm_result_pool_withdraw(unclaimed->pool, post);
        return false;
    }
    unclaimed->due_us = before ? unclaimed->due_us : g_get_monotonic_time() + ANNOUNCE_AGAIN_US;
    Result *result = g_new(Result, 1);
    *result = (Result){post, gp_frame_ref(frame), gp_frame_ref(descriptor), notice,
                       gp_ticket_ref(ticket)};
    result->notice.descriptor = &result->descriptor;
    gp_buffer_clear(&result->frame.buffer);
    g_queue_push_tail(&unclaimed->results, result);
    return true;
}

static bool announce_again_if_due(GpUnclaimed *unclaimed, const GpChannel *channel,
                                  GError **error) {
    if (channel->cancel->is_requested)
        return gp_fail(error, GP_ERROR_STOPPED, GP_NO_CONSUMER_MESSAGE);
    channel->cancel->is_waiting = true;
    if (g_get_monotonic_time() < unclaimed->due_us &&
        gp_sender_count_departures(unclaimed->sender) == unclaimed->departures)
        return true;
    start_waiting(unclaimed);
    for (const GList *link = unclaimed->results.head; link; link = link->next) {
        Result *result = link->data;
        if (!gp_sender_announce(unclaimed->sender, channel, &result->frame, &result->notice, error))
            return false;
    }
    unclaimed->due_us = g_get_monotonic_time() + ANNOUNCE_AGAIN_US;
    return true;
}

void gp_unclaimed_wait(GpUnclaimed *unclaimed, const GpChannel *channel, guint most) {
    g_autoptr(GError) error = NULL;
    for (const Result *oldest; (oldest = g_queue_peek_head(&unclaimed->results));) {
        bool must_wait = unclaimed->results.length > most;
        if (error || gp_shm_result_pool_await(unclaimed->pool, oldest->post,
                                              must_wait ? CLAIM_PAUSE_MS : 0)) {
            settle(unclaimed, g_queue_pop_head(&unclaimed->results), error);
            unclaimed->due_us = g_get_monotonic_time() + ANNOUNCE_AGAIN_US;
        } else if (must_wait) {
            (void)announce_again_if_due(unclaimed, channel, &error);
        } else {
            break;
        }
    }
    channel->cancel->is_waiting = false;
}
