#include "io/zmq/receiver.h"

#include "io/shm/result_client.h"
#include "io/zmq/numbering.h"
#include "io/zmq/samples.h"
#include "wire/dectris.h"
#include "wire/imagezmq.h"

#include <errno.h>
#include <string.h>

enum { HIGH_WATER = 4, WAIT_MS = 40, ANSWER_LINGER_MS = 200, MOST_PARTS = 3 };
enum { ANSWER_READING_US = 1000000, PAUSE_US = 2000 };
enum { DESCRIPTOR_BYTES = 1024, SAMPLES_ASKED = 1 << 24 };

const char *const gp_receiver_socket_names[] = {"pull", "sub", "rep", "req", NULL};
const int gp_receiver_socket_types[] = {ZMQ_PULL, ZMQ_SUB, ZMQ_REP, ZMQ_REQ};

struct GpReceiver {
    GpSocket *socket;
    int type;
    size_t max_part_bytes;
    char *subscription;
    zmq_msg_t first; /* the first part of the waiting message */
    bool has_message, has_asked;
    uint64_t disconnects; /* the socket's count when the last request or answer was sent */
    gint64 answered_us;   /* when `rep` last answered, or 0 */
    GpNumbering numbering;
    GpSamples samples;
    GpDectris dectris;
    GpShmResultClient result_client;
};

typedef struct {
    GpRefCount owner;
    zmq_msg_t part;
} Payload;

static void free_payload(GpRefCount *owner) {
    zmq_msg_close(&((Payload *)owner)->part);
    g_free(owner);
}

bool gp_receiving_check(const GpReceiving *settings, int type, GError **error) {
    bool is_samples = settings->wire_format == GP_GNURADIO;
    if (type == (is_samples ? ZMQ_REP : ZMQ_REQ))
        return gp_fail(error, GP_ERROR_CONFIG, "format %s takes socket pull, sub or %s",
                       gp_source_wire_formats[settings->wire_format], is_samples ? "req" : "rep");
    if (!is_samples)
        return true;
    GpLayout layout = settings->defaults;
    bool is_stated = layout.dtype != GP_NO_DTYPE && layout.rank > 0;
    for (int i = 0; i < layout.rank; i++)
        is_stated &= layout.shape[i] != GP_AUTO_SIZE;
    if (!is_stated)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "GNU Radio's messages have no header; give a frame's dtype and whole shape, "
                       "such as complex64 and [256, 1024]");
    return gp_layout_complete(&layout, error) &&
           gp_check_frame_size(&layout, settings->max_frame_bytes, error);
}

/* ZeroMQ's own size limit is set above `max_frame_bytes`, because exceeding it disconnects the
 * sender instead of failing one frame. */
GpReceiver *gp_receiver_open(GpContext *context, const GpAddress *address, int type,
                             size_t max_frame_bytes, GError **error) {
    GpSocketSetup setup = {type, HIGH_WATER,
                           .max_part_bytes = (int64_t)MAX(2 * max_frame_bytes, 64 << 20)};
    GpSocket *socket = gp_socket_open(context, address, &setup, error);
    if (!socket)
        return NULL;
    GpReceiver *receiver = g_new(GpReceiver, 1);
    *receiver = (GpReceiver){socket, type, .max_part_bytes = (size_t)setup.max_part_bytes};
    zmq_msg_init(&receiver->first);
    gp_numbering_init(&receiver->numbering);
    gp_samples_init(&receiver->samples);
    gp_socket_set(socket, ZMQ_RCVTIMEO, WAIT_MS);
    return receiver;
}

/* A peer with ZMQ_IMMEDIATE discards an unread answer when its connection closes. The monitor may
 * not yet have seen that peer arrive, so only a departure shows that it has gone. */
static void let_answer_be_read(const GpReceiver *receiver) {
    while (receiver->answered_us &&
           g_get_monotonic_time() - receiver->answered_us < ANSWER_READING_US) {
        GpSocketState state = gp_socket_state(receiver->socket);
        if (state.peers == 0 && state.events[GP_DISCONNECTED] > receiver->disconnects)
            return;
        g_usleep(PAUSE_US);
    }
}

void gp_receiver_close(GpReceiver *receiver) {
    let_answer_be_read(receiver);
    zmq_msg_close(&receiver->first);
    gp_samples_clear(&receiver->samples);
    gp_socket_close(receiver->socket, receiver->type == ZMQ_REP ? ANSWER_LINGER_MS : 0);
    gp_numbering_clear(&receiver->numbering);
    gp_dectris_clear(&receiver->dectris);
    gp_shm_result_client_clear(&receiver->result_client);
    g_free(receiver->subscription);
    g_free(receiver);
}

GpSocket *gp_receiver_socket(const GpReceiver *receiver) {
    return receiver->socket;
}

bool gp_receiver_can_take(const GpReceiver *receiver, size_t max_frame_bytes) {
    return max_frame_bytes <= receiver->max_part_bytes;
}

/* Requests samples from GNU Radio's REP sink, which sends up to as many as it is asked for. A
 * disconnect loses the request, so it is then repeated. */
static void ask(GpReceiver *receiver) {
    uint64_t disconnects = gp_socket_state(receiver->socket).events[GP_DISCONNECTED];
    if (receiver->has_asked && disconnects == receiver->disconnects)
        return;
    receiver->disconnects = disconnects;
    receiver->has_asked = zmq_send(gp_socket_handle(receiver->socket), &(uint32_t){SAMPLES_ASKED},
                                   sizeof(uint32_t), ZMQ_DONTWAIT) >= 0;
}

static void subscribe(GpReceiver *receiver, const GpReceiving *settings) {
    void *handle = gp_socket_handle(receiver->socket);
    char *earlier = receiver->subscription;
    if (receiver->type == ZMQ_SUB && g_strcmp0(earlier, settings->prefix) != 0 &&
        zmq_setsockopt(handle, ZMQ_SUBSCRIBE, settings->prefix, strlen(settings->prefix)) == 0) {
        if (earlier)
            (void)zmq_setsockopt(handle, ZMQ_UNSUBSCRIBE, earlier, strlen(earlier));
        g_free(earlier);
        receiver->subscription = g_strdup(settings->prefix);
    }
}

bool gp_receiver_wait(GpReceiver *receiver, const GpReceiving *settings) {
    subscribe(receiver, settings);
    if (gp_samples_remain(&receiver->samples) && settings->wire_format == GP_GNURADIO)
        return true;
    bool was_alone = receiver->samples.filled > 0 && gp_socket_state(receiver->socket).peers == 0;
    if (receiver->type == ZMQ_REQ && !receiver->has_asked)
        ask(receiver);
    receiver->has_message =
        zmq_msg_recv(&receiver->first, gp_socket_handle(receiver->socket), 0) >= 0;
    if (receiver->has_message) {
        receiver->has_asked = false;
        return true;
    }
    if (receiver->type == ZMQ_REQ && !receiver->has_asked)
        g_usleep(WAIT_MS * 1000UL); /* with no request, receiving fails at once */
    else if (receiver->type == ZMQ_REQ)
        ask(receiver);
    gp_socket_reconnect(receiver->socket);
    return was_alone; /* the sender left mid-frame, which the read will report */
}

/* Receives the rest of the waiting message, and returns the number of its parts. Those beyond
 * MOST_PARTS overwrite the last. */
static size_t receive_parts(GpReceiver *receiver, zmq_msg_t *parts) {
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

static GpPart part_of(zmq_msg_t *part) {
    return (GpPart){zmq_msg_data(part), zmq_msg_size(part)};
}

static void keep_payload(zmq_msg_t *part, GpFrame *frame) {
    Payload *payload = g_new(Payload, 1);
    payload->owner = (GpRefCount){1, free_payload};
    zmq_msg_init(&payload->part);
    zmq_msg_move(&payload->part, part);
    frame->buffer.owner = &payload->owner;
    frame->buffer.data = zmq_msg_data(&payload->part);
}

static json_t *load_descriptor(GpPart payload) {
    return payload.size > 0 && payload.size <= DESCRIPTOR_BYTES
               ? json_loadb(payload.data, payload.size, 0, NULL)
               : NULL;
}

static bool take_shared(GpReceiver *receiver, GpPart payload, const GpReceiving *settings,
                        GpFrame *frame, GError **error) {
    g_autoptr(json_t) descriptor = load_descriptor(payload);
    if (!settings->uses_shm)
        return gp_fail(error, GP_ERROR_DATA,
                       "the frame is in shared memory; give the source shm: true");
    return settings->rings && json_object_get(descriptor, "ring")
               ? gp_rings_take(settings->rings, descriptor, frame, error)
               : gp_shm_result_client_fetch(&receiver->result_client, descriptor, frame, error);
}

/* Frees the ring slot that a rejected message names. A producer with bad headers would otherwise
 * run out of slots. */
static void give_slot_back(GpPart payload, const GpReceiving *settings) {
    g_autoptr(json_t) descriptor = settings->rings ? load_descriptor(payload) : NULL;
    g_auto(GpFrame) nothing = {.layout.dtype = GP_UINT8};
    if (descriptor)
        gp_rings_take(settings->rings, descriptor, &nothing, NULL);
}

static bool read_header(zmq_msg_t *parts, const GpReceiving *settings, GpMessage *message,
                        GError **error) {
    GpPart text = part_of(parts), payload = part_of(parts + 1);
    if (settings->wire_format == GP_IMAGEZMQ) {
        GpPictureOptions options = {settings->max_frame_bytes, settings->color_order,
                                    settings->warner};
        return gp_imagezmq_read(text, payload, &options, &settings->defaults, &message->header,
                                &message->frame, error);
    }
    g_autoptr(json_t) object = gp_header_load(text, error);
    return object && gp_header_read(object, payload.size, &settings->defaults, &message->header,
                                    &message->frame, error);
}

static void read_topic(zmq_msg_t *part, GpMessage *message) {
    memcpy(message->topic, zmq_msg_data(part), MIN(zmq_msg_size(part), GP_MAX_TOPIC_BYTES));
}

static bool read_framed(GpReceiver *receiver, zmq_msg_t *parts, size_t count,
                        const GpReceiving *settings, GpMessage *message, GError **error) {
    if (count > MOST_PARTS)
        return gp_fail(error, GP_ERROR_DATA,
                       "the message has %zu parts; send [topic,] header, payload", count);
    if (count == MOST_PARTS)
        read_topic(parts++, message);
    if (!read_header(parts, settings, message, error) ||
        !(message->header.is_end ||
          gp_check_frame_size(&message->frame.layout, settings->max_frame_bytes, error))) {
        if (count == 1)
            g_prefix_error(error, "the message has one part, not a header and a payload, so the "
                                  "source may need another format: ");
        give_slot_back(part_of(parts + 1), settings);
        return false;
    }
    if (message->header.is_end || message->frame.buffer.owner)
        return true;
    if (message->header.is_shared)
        return take_shared(receiver, part_of(parts + 1), settings, &message->frame, error);
    keep_payload(parts + 1, &message->frame);
    return true;
}

/* With a `count` of 0, it continues with the samples left from the last message. */
static bool read_samples(GpReceiver *receiver, zmq_msg_t *parts, size_t count,
                         const GpReceiving *settings, GpMessage *message, GError **error) {
    GpLayout layout = settings->defaults;
    if (count > 2)
        return gp_fail(error, GP_ERROR_DATA, "the message has %zu parts; send [key,] samples",
                       count);
    return gp_layout_complete(&layout, error) &&
           (count == 0 || gp_samples_add(&receiver->samples, parts + count - 1, &layout, error)) &&
           gp_samples_take(&receiver->samples, &layout, &message->frame, error);
}

static bool decode(GpReceiver *receiver, zmq_msg_t *parts, size_t count,
                   const GpReceiving *settings, GpMessage *message, GError **error) {
    if (count == 0 &&
        !(gp_samples_remain(&receiver->samples) && settings->wire_format == GP_GNURADIO))
        return gp_samples_abandon(&receiver->samples, "its sender left", error);
    if (settings->wire_format == GP_GNURADIO)
        return read_samples(receiver, parts, count, settings, message, error);
    if (settings->wire_format != GP_DECTRIS)
        return read_framed(receiver, parts, count, settings, message, error);
    if (count > 1 || (zmq_msg_size(parts) > 0 && *(char *)zmq_msg_data(parts) == '{'))
        return gp_fail(error, GP_ERROR_DATA,
                       "the message is not of Stream V2; set the detector's stream format to cbor");
    receiver->dectris.packs = settings->packs;
    return gp_dectris_read(&receiver->dectris, part_of(parts), settings->max_frame_bytes,
                           &message->header, &message->frame, error);
}

bool gp_receiver_read(GpReceiver *receiver, const GpReceiving *settings, GpMessage *message,
                      GError **error) {
    zmq_msg_t parts[MOST_PARTS];
    for (int i = 0; i < MOST_PARTS; i++)
        zmq_msg_init(&parts[i]);
    size_t count = receiver->has_message ? receive_parts(receiver, parts) : 0;
    int sender = gp_socket_state(receiver->socket).peers > 1 ? zmq_msg_get(parts, ZMQ_SRCFD) : -1;
    receiver->has_message = false;
    *message = (GpMessage){.header = GP_BLANK_HEADER};
    bool ok = decode(receiver, parts, count, settings, message, error);
    message->is_empty = ok && !message->header.is_end && !message->frame.buffer.owner;
    if (!message->is_empty)
        message->missing = gp_numbering_follow(&receiver->numbering, sender, message->topic,
                                               &message->header, &message->frame);
    else if (message->header.is_shared)
        gp_numbering_pass(&receiver->numbering, sender, message->topic, &message->header);
    for (int i = 0; i < MOST_PARTS; i++)
        zmq_msg_close(&parts[i]);
    return ok;
}

bool gp_receiver_finish(GpReceiver *receiver, GError **error) {
    return gp_samples_abandon(&receiver->samples, "gpipe stopped", error);
}

bool gp_receiver_has_more(GpReceiver *receiver) {
    return gp_samples_remain(&receiver->samples) ||
           gp_socket_get(receiver->socket, ZMQ_EVENTS) & ZMQ_POLLIN;
}

void gp_receiver_answer(GpReceiver *receiver, const char *answer) {
    if (receiver->type != ZMQ_REP)
        return;
    receiver->disconnects = gp_socket_state(receiver->socket).events[GP_DISCONNECTED];
    while (zmq_send(gp_socket_handle(receiver->socket), answer, strlen(answer), ZMQ_DONTWAIT) < 0 &&
           zmq_errno() == EINTR)
        continue;
    receiver->answered_us = g_get_monotonic_time();
}
