#include "io/receiver.h"

#include <errno.h>
#include <string.h>

enum { HIGH_WATER = 4, WAIT_MS = 40, ANSWER_LINGER_MS = 200, MOST_SERIES = 1024, MOST_PARTS = 3 };

const char *const gp_receiver_socket_names[] = {"pull", "sub", "rep", NULL};
const int gp_receiver_socket_types[] = {ZMQ_PULL, ZMQ_SUB, ZMQ_REP};

typedef struct {
    int64_t seq, n;  /* of a sender's next message, or -1 */
    int64_t first_n; /* of its series, or -1 if that was joined late */
} Expected;

struct GpReceiver {
    GpSocket *socket;
    int type;
    size_t max_part_bytes;
    char *subscription;
    zmq_msg_t first;    /* part of the message that is there */
    GHashTable *series; /* Expected, by sender and topic */
    bool had_one_sender;
    uint64_t next_seq;
};

typedef struct {
    GpKeeper keeper;
    zmq_msg_t part;
} Payload;

static void free_payload(GpKeeper *keeper) {
    zmq_msg_close(&((Payload *)keeper)->part);
    g_free(keeper);
}

/* ZeroMQ's own limit is higher, because it can only cut the sender off. */
GpReceiver *gp_receiver_open(const GpAddress *address, int type, size_t max_frame_bytes,
                             GError **error) {
    GpSocketSetup setup = {type, HIGH_WATER,
                           .max_part_bytes = (int64_t)MAX(2 * max_frame_bytes, 64 << 20)};
    GpSocket *socket = gp_socket_open(address, &setup, error);
    if (!socket)
        return NULL;
    GpReceiver *receiver = g_new(GpReceiver, 1);
    *receiver =
        (GpReceiver){socket, type, (size_t)setup.max_part_bytes,
                     .series = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    zmq_msg_init(&receiver->first);
    gp_socket_set(socket, ZMQ_RCVTIMEO, WAIT_MS);
    return receiver;
}

void gp_receiver_close(GpReceiver *receiver) {
    zmq_msg_close(&receiver->first);
    gp_socket_close(receiver->socket, receiver->type == ZMQ_REP ? ANSWER_LINGER_MS : 0);
    g_hash_table_unref(receiver->series);
    g_free(receiver->subscription);
    g_free(receiver);
}

GpSocket *gp_receiver_socket(const GpReceiver *receiver) {
    return receiver->socket;
}

bool gp_receiver_can_take(const GpReceiver *receiver, size_t max_frame_bytes) {
    return max_frame_bytes <= receiver->max_part_bytes;
}

bool gp_receiver_wait(GpReceiver *receiver, const GpReceiving *settings) {
    void *handle = gp_socket_handle(receiver->socket);
    char *earlier = receiver->subscription;
    if (receiver->type == ZMQ_SUB && g_strcmp0(earlier, settings->prefix) != 0 &&
        zmq_setsockopt(handle, ZMQ_SUBSCRIBE, settings->prefix, strlen(settings->prefix)) == 0) {
        if (earlier)
            (void)zmq_setsockopt(handle, ZMQ_UNSUBSCRIBE, earlier, strlen(earlier));
        g_free(earlier);
        receiver->subscription = g_strdup(settings->prefix);
    }
    if (zmq_msg_recv(&receiver->first, handle, 0) >= 0)
        return true;
    gp_socket_mend(receiver->socket);
    return false;
}

/* Returns how many there are. Those past the last place replace each other there. */
static size_t receive_parts(GpReceiver *receiver, zmq_msg_t *parts) {
    for (int i = 0; i < MOST_PARTS; i++)
        zmq_msg_init(&parts[i]);
    zmq_msg_move(parts, &receiver->first);
    size_t count = 1;
    for (zmq_msg_t *last = parts; zmq_msg_more(last); count++) {
        last = &parts[MIN(count, MOST_PARTS - 1)];
        while (zmq_msg_recv(last, gp_socket_handle(receiver->socket), 0) < 0 &&
               zmq_errno() == EINTR)
            continue;
    }
    return count;
}

/* A number that goes back is a sender that has started again. */
static uint64_t skipped(int64_t *expected, int64_t given) {
    uint64_t count = *expected >= 0 && given > *expected ? (uint64_t)(given - *expected) : 0;
    if (given >= 0 || *expected >= 0)
        *expected = MIN(given >= 0 ? given : *expected, INT64_MAX - 1) + 1;
    return count;
}

/* A lone sender is the same after it reconnects, which is when messages go missing. */
static Expected *expected_of(GpReceiver *receiver, int connection, const GpMessage *message) {
    bool alone = gp_socket_state(receiver->socket).peers <= 1;
    if (alone != receiver->had_one_sender || g_hash_table_size(receiver->series) == MOST_SERIES)
        g_hash_table_remove_all(receiver->series);
    receiver->had_one_sender = alone;
    g_autofree char *key = g_strdup_printf("%d %s", alone ? -1 : connection, message->topic);
    Expected *expected = g_hash_table_lookup(receiver->series, key);
    if (!expected) {
        expected = g_memdup2(&(Expected){-1, -1, -1}, sizeof *expected);
        g_hash_table_insert(receiver->series, g_steal_pointer(&key), expected);
    }
    return expected;
}

static void check_numbers(GpReceiver *receiver, Expected *expected, GpMessage *message) {
    const GpHeader *header = &message->header;
    GpMissing *missing = &message->missing;
    if (header->is_end) {
        int64_t after = 0;
        bool known = expected->first_n >= 0 && header->frames >= 0 &&
                     !__builtin_add_overflow(expected->first_n, header->frames, &after) &&
                     after >= expected->n;
        missing->messages = known ? (uint64_t)(after - expected->n) : 0;
        *expected = (Expected){-1, known ? after : -1, known ? after : -1};
        return;
    }
    missing->frames = skipped(&expected->seq, header->seq);
    missing->gaps = missing->frames > 0;
    if (header->n <= 0 || header->n < expected->n)
        expected->first_n = header->n == 0 ? 0 : -1;
    missing->messages = skipped(&expected->n, header->n);
    message->frame.seq = header->seq >= 0 ? (uint64_t)header->seq : receiver->next_seq;
    receiver->next_seq = MIN(message->frame.seq, INT64_MAX - 1) + 1;
}

static bool decode(zmq_msg_t *parts, size_t count, const GpReceiving *settings, GpMessage *message,
                   GError **error) {
    if (count > MOST_PARTS)
        return gp_fail(error, GP_ERROR_DATA,
                       "the message has %zu parts; send [topic,] header, payload", count);
    if (count == MOST_PARTS) {
        memcpy(message->topic, zmq_msg_data(parts), MIN(zmq_msg_size(parts), GP_MAX_TOPIC_BYTES));
        parts++;
    }
    size_t bytes = zmq_msg_size(parts + 1);
    bool ok = gp_header_parse(zmq_msg_data(parts), zmq_msg_size(parts), bytes, &settings->defaults,
                              &message->header, &message->frame, error);
    if (!ok && count == 1)
        g_prefix_error(error, "the message has one part, not a header and a payload: ");
    if (!ok || message->header.is_end)
        return ok;
    if (bytes > settings->max_frame_bytes)
        return gp_fail(
            error, GP_ERROR_DATA,
            "the frame has %zu bytes and max_frame_bytes is %zu; raise that, or send less", bytes,
            settings->max_frame_bytes);
    Payload *payload = g_new(Payload, 1);
    payload->keeper = (GpKeeper){1, free_payload};
    zmq_msg_init(&payload->part);
    zmq_msg_move(&payload->part, parts + 1);
    message->frame.keeper = &payload->keeper;
    message->frame.data = zmq_msg_data(&payload->part);
    return true;
}

bool gp_receiver_read(GpReceiver *receiver, const GpReceiving *settings, GpMessage *message,
                      GError **error) {
    zmq_msg_t parts[MOST_PARTS];
    size_t count = receive_parts(receiver, parts);
    *message = (GpMessage){.header = {false, -1, -1, -1}};
    bool ok = decode(parts, count, settings, message, error);
    check_numbers(receiver, expected_of(receiver, zmq_msg_get(parts, ZMQ_SRCFD), message), message);
    for (int i = 0; i < MOST_PARTS; i++)
        zmq_msg_close(&parts[i]);
    return ok;
}

bool gp_receiver_has_more(GpReceiver *receiver) {
    return gp_socket_get(receiver->socket, ZMQ_EVENTS) & ZMQ_POLLIN;
}

void gp_receiver_answer(GpReceiver *receiver, const char *answer) {
    while (receiver->type == ZMQ_REP &&
           zmq_send(gp_socket_handle(receiver->socket), answer, strlen(answer), ZMQ_DONTWAIT) < 0 &&
           zmq_errno() == EINTR)
        continue;
}
