/* Each sink that shares a sender calls it from its own thread, and `lock` gives one of them the
 * socket at a time. The socket's monitor thread takes that lock when it is free, to process peers
 * while nothing is sent. ZeroMQ releases payloads on its I/O thread, so their totals have
 * `held_lock` to themselves. */
#include "io/zmq/sender.h"

#include "io/zmq/subscriptions.h"
#include "wire/imagezmq.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

enum { PUSH_HIGH_WATER = 4, NO_HIGH_WATER = 0, LEAST_BACKLOG = 8 };

/* At the backlog's limit, subscribers get this long to read this much before any is
 * disconnected. */
enum { CATCH_UP_BYTES = 20 << 20, CATCH_UP_US = 20000, MOST_EVICTIONS = 50 };
enum { PAUSE_MS = 4, LINGER_MS = 500, MESSAGE_BYTES = 512, REQUEST_NAME_BYTES = 24 };

typedef struct {
    uint64_t n, in_series;
    bool has_begun;
    size_t held_bytes; /* the limit that its channel sets */
} Topic;

/* The messages that ZeroMQ has accepted and not yet written. */
typedef struct {
    size_t messages, bytes;
} Held;

struct GpSender {
    GpContext *context;
    GpSocket *socket;
    int type;
    int users; /* under the lock of the context's list */
    pthread_mutex_t lock;
    GHashTable *topics; /* Topic, by name */
    GHashTable *subscriptions;
    uint64_t sent;
    uint64_t departures; /* the socket's count when it was last read */
    bool is_asked;       /* `rep` has a request to answer */
    size_t largest_bytes;

    pthread_mutex_t held_lock;
    Held held;
    atomic_bool discarding;
};

/* The references that a payload holds until ZeroMQ releases it. */
typedef struct {
    GpSender *sender;
    GpRefCount *owner;
    GpTicket *ticket;
    size_t bytes;
} Payload;

/* What to send. Without a frame, it is the end of a series. */
typedef struct {
    const GpFrame *frame;
    GpTicket *ticket;
    GpNotice *notice;
} Outgoing;

/* ZeroMQ calls this on any thread when it is done with a payload. */
static void release_payload(void *data, void *hint) {
    g_autofree Payload *payload = hint;
    (void)__atomic_load_n(&payload->sender, __ATOMIC_ACQUIRE); /* pairs with the store in hold() */
    GpSender *sender = payload->sender;
    gp_unref(payload->owner);
    if (payload->ticket && sender->discarding)
        gp_ticket_lose(payload->ticket, GP_NO_CONSUMER_MESSAGE);
    if (payload->ticket)
        gp_ticket_unref(payload->ticket);
    GP_LOCKED(&sender->held_lock);
    sender->held.messages--;
    sender->held.bytes -= payload->bytes;
}

static Payload *hold(GpSender *sender, const GpFrame *frame, GpTicket *ticket, size_t bytes) {
    Payload *payload = g_new(Payload, 1);
    *payload = (Payload){NULL, frame ? gp_ref(frame->buffer.owner) : NULL,
                         ticket && (sender->type == ZMQ_PUSH || sender->type == ZMQ_REP)
                             ? gp_ticket_ref(ticket)
                             : NULL,
                         bytes};
    __atomic_store_n(&payload->sender, sender, __ATOMIC_RELEASE);
    GP_LOCKED(&sender->held_lock);
    sender->held.messages++;
    sender->held.bytes += bytes;
    return payload;
}

bool gp_sender_has_one_peer(const GpSender *sender) {
    return gp_socket_state(sender->socket).peers == 1;
}

uint64_t gp_sender_count_departures(const GpSender *sender) {
    return gp_socket_state(sender->socket).departures;
}

static Held held_by(GpSender *sender) {
    GP_LOCKED(&sender->held_lock);
    return sender->held;
}

/* Makes the socket process peers that have come or gone, which reading ZMQ_EVENTS does. */
static void update_peers(GpSender *sender, GpSocket *socket) {
    if (sender->type == ZMQ_XPUB)
        gp_subscriptions_read(sender->subscriptions, socket);
    else
        (void)gp_socket_get(socket, ZMQ_EVENTS);
}

static void on_tick(void *data, GpSocket *socket) {
    GpSender *sender = data;
    if (pthread_mutex_trylock(&sender->lock) != 0)
        return;
    update_peers(sender, socket);
    gp_socket_reconnect(socket);
    pthread_mutex_unlock(&sender->lock);
}

static void free_sender(GpSender *sender) {
    g_hash_table_unref(sender->topics);
    g_hash_table_unref(sender->subscriptions);
    g_free(sender);
}

GpSender *gp_sender_open(GpContext *context, const GpAddress *address, int type, GError **error) {
    /* DEALER stands in for REQ, which never recovers if the peer leaves between the parts of a
     * request. */
    int socket_type = type == ZMQ_REQ ? ZMQ_DEALER : type;
    GpOpenList *senders = &context->senders;
    GP_LOCKED(&senders->lock);
    for (const GList *link = senders->items; link; link = link->next) {
        GpSender *sender = link->data;
        if (gp_socket_matches(sender->socket, address, socket_type)) {
            gp_socket_update_clients(sender->socket, address);
            sender->users++;
            return sender;
        }
    }
    GpSender *sender = g_new(GpSender, 1);
    *sender = (GpSender){.context = context,
                         .type = type,
                         .users = 1,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                         .subscriptions = gp_subscriptions_new(),
                         .held_lock = PTHREAD_MUTEX_INITIALIZER};
    GpSocketSetup setup = {socket_type, type == ZMQ_XPUB ? NO_HIGH_WATER : PUSH_HIGH_WATER,
                           GP_MAX_HEADER_BYTES, on_tick, sender};
    if (!(sender->socket = gp_socket_open(context, address, &setup, error))) {
        free_sender(sender);
        return NULL;
    }
    senders->items = g_list_prepend(senders->items, sender);
    return sender;
}

/* Waits until everything sent has been read, and returns false if it gave up: on `cancel`, or on a
 * stalled subscriber.
 *
 * ZeroMQ copies small messages to a buffer that closing discards, and that is known to be empty
 * only once the connection has had room for a moment. An ipc receiver also discards what it has not
 * read when the connection closes. */
static bool flush(GpSender *sender, GpCancel *cancel) {
    gint64 stall_us = 1000000 + (gint64)sender->largest_bytes / 100,
           moved_us = g_get_monotonic_time();
    size_t before = SIZE_MAX;
    for (int quiet = 0; quiet < 2; g_usleep(PAUSE_MS * 1000UL)) {
        size_t left = held_by(sender).bytes + gp_socket_count_unread(sender->socket);
        quiet = left == 0 && gp_socket_count_stalled(sender->socket) == 0 ? quiet + 1 : 0;
        moved_us = left < before ? g_get_monotonic_time() : moved_us;
        before = left;
        if (quiet == 0 && (cancel->is_requested || (sender->type == ZMQ_XPUB &&
                                                    g_get_monotonic_time() - moved_us > stall_us)))
            return false;
    }
    return true;
}

static bool remove_user(GpSender *sender) {
    GpOpenList *senders = &sender->context->senders;
    GP_LOCKED(&senders->lock);
    if (--sender->users > 0)
        return false;
    senders->items = g_list_remove(senders->items, sender);
    return true;
}

void gp_sender_close(GpSender *sender, GpCancel *cancel) {
    if (!remove_user(sender))
        return;
    bool flushed = sender->sent == 0 || flush(sender, cancel ? cancel : &(GpCancel){false, true});
    sender->discarding = true;
    gp_socket_close(sender->socket, flushed ? LINGER_MS : 0);
    free_sender(sender);
}

/* Waits briefly, with the lock released, for the socket to change. Fails if `cancel` is
 * requested. */
static bool pause_for_peer(GpSender *sender, GpCancel *cancel, GError **error) {
    if (cancel->is_requested)
        return gp_fail(error, GP_ERROR_STOPPED, "%s", GP_NO_CONSUMER_MESSAGE);
    cancel->is_waiting = true;
    struct pollfd change = {gp_socket_get(sender->socket, ZMQ_FD), POLLIN, 0};
    pthread_mutex_unlock(&sender->lock);
    (void)poll(&change, 1, PAUSE_MS);
    pthread_mutex_lock(&sender->lock);
    return true;
}

/* Topics share the connections, so the largest of their limits applies to all. */
static size_t backlog_limit(const GpSender *sender) {
    size_t most = 0;
    GHashTableIter each;
    void *topic = NULL;
    for (g_hash_table_iter_init(&each, sender->topics);
         g_hash_table_iter_next(&each, NULL, &topic);)
        most = MAX(most, ((const Topic *)topic)->held_bytes);
    return most;
}

static bool backlog_exceeds(GpSender *sender, size_t more_bytes, size_t most_bytes) {
    Held held = held_by(sender);
    return sender->type == ZMQ_XPUB && held.messages > LEAST_BACKLOG &&
           held.bytes + more_bytes > most_bytes;
}

/* ZeroMQ's own limit counts messages, whose size is not known at the bind, and changing it while a
 * peer leaves can crash ZeroMQ. So subscribers that fall too far behind are disconnected instead.
 */
static void limit_backlog(GpSender *sender, size_t bytes) {
    size_t most = backlog_limit(sender), enough = most - MIN(CATCH_UP_BYTES, most / 2);
    if (backlog_exceeds(sender, bytes, most / 2))
        gp_socket_count_stalled(sender->socket);
    if (!backlog_exceeds(sender, bytes, most))
        return;
    gint64 timeout_us = CATCH_UP_US + (gint64)sender->largest_bytes / 1000;
    for (int round = 0; round < MOST_EVICTIONS; round++) {
        for (gint64 due = g_get_monotonic_time() + timeout_us; g_get_monotonic_time() < due;) {
            g_usleep(1000);
            update_peers(sender, sender->socket);
            if (!backlog_exceeds(sender, bytes, enough))
                return;
        }
        gp_socket_disconnect_stalled(sender->socket);
    }
}

static bool send_part(GpSender *sender, const char *text) {
    int sent = 0;
    while ((sent = zmq_send(gp_socket_handle(sender->socket), text, strlen(text),
                            ZMQ_SNDMORE | ZMQ_DONTWAIT)) < 0 &&
           zmq_errno() == EINTR)
        continue;
    return sent >= 0;
}

static bool send_payload(GpSender *sender, Outgoing outgoing, size_t header_bytes) {
    static const char nothing[1] = ""; /* ZeroMQ wants an address, and only reads from it */
    const GpFrame *frame = outgoing.notice ? outgoing.notice->descriptor : outgoing.frame;
    size_t bytes = frame ? gp_layout_bytes(&frame->layout) : 0;
    zmq_msg_t part;
    if (zmq_msg_init_data(
            &part, bytes ? frame->buffer.data : (void *)nothing, bytes, release_payload,
            hold(sender, frame, outgoing.ticket, bytes + header_bytes + MESSAGE_BYTES)) != 0)
        g_error("not enough host memory for a message");
    int sent = 0;
    while ((sent = zmq_msg_send(&part, gp_socket_handle(sender->socket), ZMQ_DONTWAIT)) < 0 &&
           zmq_errno() == EINTR)
        continue;
    zmq_msg_close(&part);
    return sent >= 0;
}

static void name_request(uint64_t number, char name[static REQUEST_NAME_BYTES]) {
    g_snprintf(name, REQUEST_NAME_BYTES, "%" G_GUINT64_FORMAT, number);
}

/* Sends one message without waiting. `topic` and `header` may be NULL. If the peer leaves between
 * two parts, ZeroMQ discards the first but still expects the rest, so they are sent anyway. */
static bool try_to_send(GpSender *sender, const char *topic, const char *header,
                        Outgoing outgoing) {
    char request[REQUEST_NAME_BYTES];
    bool asks = sender->type == ZMQ_REQ, ok = true, has_begun = false;
    if (asks)
        name_request(sender->sent, request);
    const char *parts[] = {asks ? request : NULL, asks ? "" : NULL, topic, header};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        ok &= !parts[i] || send_part(sender, parts[i]);
        if (!ok && !has_begun)
            return false;
        has_begun |= parts[i] != NULL;
    }
    return send_payload(sender, outgoing, header ? strlen(header) : 0) && ok;
}

/* A `rep` socket may send only after a request. The count in it is ignored, since GNU Radio's REQ
 * source buffers any excess. */
static bool may_send(GpSender *sender) {
    while (sender->type == ZMQ_REP && !sender->is_asked &&
           zmq_recv(gp_socket_handle(sender->socket), NULL, 0, ZMQ_DONTWAIT) >= 0)
        sender->is_asked = !gp_socket_get(sender->socket, ZMQ_RCVMORE);
    return sender->type != ZMQ_REP || sender->is_asked;
}

/* Reads the answer to the last request, if it has come. An answer's parts are the request's name,
 * an empty part and the text. Answers to earlier requests are skipped. */
static bool receive_answer(GpSender *sender, char answer[static MESSAGE_BYTES]) {
    enum { NAME, ANSWER = 2 };
    char request[REQUEST_NAME_BYTES], part[MESSAGE_BYTES];
    name_request(sender->sent - 1, request);
    bool is_ours = false;
    for (int index = 0, size; (size = zmq_recv(gp_socket_handle(sender->socket), part,
                                               sizeof part - 1, ZMQ_DONTWAIT)) >= 0;) {
        part[MIN((size_t)size, sizeof part - 1)] = '\0';
        is_ours = index == NAME ? strcmp(part, request) == 0 : is_ours;
        if (index == ANSWER)
            g_strlcpy(answer, part, MESSAGE_BYTES);
        bool has_more = gp_socket_get(sender->socket, ZMQ_RCVMORE);
        if (!has_more && is_ours && index >= ANSWER)
            return true;
        index = has_more ? index + 1 : NAME;
    }
    return false;
}

/* Keeps the sender's lock while it waits, so that no other sink takes this answer. */
static bool await_answer(GpSender *sender, const GpChannel *channel, GError **error) {
    GpCancel *cancel = channel->cancel;
    char answer[MESSAGE_BYTES] = "";
    zmq_pollitem_t item = {gp_socket_handle(sender->socket), 0, ZMQ_POLLIN, 0};
    for (bool gone = false; !receive_answer(sender, answer);) {
        if (gone || cancel->is_requested)
            return gp_fail(error, gone ? GP_ERROR_IO : GP_ERROR_STOPPED,
                           "the receiver did not answer");
        cancel->is_waiting = true;
        gone = gp_sender_count_departures(sender) > sender->departures;
        (void)zmq_poll(&item, 1, 5L * PAUSE_MS);
    }
    return strcmp(answer, "OK") == 0 || channel->wire_format == GP_IMAGEZMQ ||
           gp_fail(error, GP_ERROR_IO, "the receiver answered: %s", answer);
}

static Topic *find_topic(GpSender *sender, const GpChannel *channel) {
    const char *name = channel->topic ? channel->topic : "";
    Topic *topic = g_hash_table_lookup(sender->topics, name);
    if (!topic)
        g_hash_table_insert(sender->topics, g_strdup(name), topic = g_new0(Topic, 1));
    topic->held_bytes = channel->held_bytes;
    return topic;
}

static char *header_of(const GpChannel *channel, const Topic *topic, Outgoing outgoing) {
    if (!outgoing.frame)
        return gp_header_of_end(topic->in_series);
    if (outgoing.notice)
        return gp_header_of_frame(outgoing.frame,
                                  outgoing.notice->is_sent ? outgoing.notice->n : topic->n,
                                  ", \"shm\": true");
    return channel->wire_format == GP_GPIPE ? gp_header_of_frame(outgoing.frame, topic->n, "")
           : channel->wire_format == GP_IMAGEZMQ
               ? gp_imagezmq_header(outgoing.frame, topic->n, channel->name)
               : NULL;
}

static bool offer(GpSender *sender, const GpChannel *channel, Topic *topic, Outgoing outgoing) {
    g_autofree char *header = header_of(channel, topic, outgoing);
    if (!topic->has_begun || !may_send(sender) ||
        !try_to_send(sender, channel->topic, header, outgoing))
        return false;
    sender->sent++;
    sender->is_asked = false;
    if (outgoing.notice && outgoing.notice->is_sent)
        return true;
    if (outgoing.notice) {
        update_peers(sender, sender->socket);
        *outgoing.notice =
            (GpNotice){outgoing.notice->descriptor, true, topic->n,
                       gp_subscriptions_count(sender->subscriptions, channel->topic)};
    }
    topic->n += outgoing.frame != NULL;
    topic->in_series = outgoing.frame ? topic->in_series + 1 : 0;
    return true;
}

/* Whether a `req` peer has left since the last call. The socket learns of that a moment after the
 * monitor does, so a request sent now could be lost. */
static bool peer_just_left(GpSender *sender) {
    uint64_t seen = sender->departures;
    return sender->type == ZMQ_REQ &&
           (sender->departures = gp_sender_count_departures(sender)) > seen;
}

static bool send_blocking(GpSender *sender, const GpChannel *channel, Outgoing outgoing,
                          GError **error) {
    GP_LOCKED(&sender->lock);
    Topic *topic = find_topic(sender, channel);
    size_t bytes =
        outgoing.frame && !outgoing.notice ? gp_frame_weight(outgoing.frame) : MESSAGE_BYTES;
    sender->largest_bytes = MAX(sender->largest_bytes, bytes);
    for (;;) {
        update_peers(sender, sender->socket);
        topic->has_begun =
            topic->has_begun ||
            gp_subscriptions_count(sender->subscriptions, channel->topic) >= channel->wait_for;
        limit_backlog(sender, bytes);
        if (!peer_just_left(sender) && offer(sender, channel, topic, outgoing))
            break;
        if (!pause_for_peer(sender, channel->cancel, error))
            return false;
    }
    return sender->type != ZMQ_REQ || await_answer(sender, channel, error);
}

static bool send_message(GpSender *sender, const GpChannel *channel, Outgoing outgoing,
                         GError **error) {
    bool ok = send_blocking(sender, channel, outgoing, error);
    channel->cancel->is_waiting = false;
    return ok;
}

bool gp_sender_send(GpSender *sender, const GpChannel *channel, const GpFrame *frame,
                    GpTicket *ticket, GError **error) {
    return send_message(sender, channel, (Outgoing){frame, .ticket = ticket}, error);
}

bool gp_sender_announce(GpSender *sender, const GpChannel *channel, const GpFrame *frame,
                        GpNotice *notice, GError **error) {
    return send_message(sender, channel, (Outgoing){frame, .notice = notice}, error);
}

bool gp_sender_try_send(GpSender *sender, const GpChannel *channel, const GpFrame *frame,
                        GpTicket *ticket) {
    if (sender->type == ZMQ_REQ || pthread_mutex_trylock(&sender->lock) != 0)
        return false;
    update_peers(sender, sender->socket);
    size_t bytes = gp_frame_weight(frame);
    bool sent =
        bytes <= sender->largest_bytes &&
        !backlog_exceeds(sender, bytes, backlog_limit(sender) / 2) &&
        offer(sender, channel, find_topic(sender, channel), (Outgoing){frame, .ticket = ticket});
    pthread_mutex_unlock(&sender->lock);
    return sent;
}

bool gp_sender_end_series(GpSender *sender, const GpChannel *channel, GError **error) {
    return channel->wire_format != GP_GPIPE || send_message(sender, channel, (Outgoing){0}, error);
}
