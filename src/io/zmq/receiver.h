/* Reads messages from a ZeroMQ socket and decodes them into frames. Use it from one thread at a
 * time. */
#pragma once

#include "frame/frame_stats.h"
#include "io/shm/rings.h"
#include "io/zmq/socket.h"
#include "wire/picture.h"
#include "wire/wire_format.h"

typedef struct GpReceiver GpReceiver;

extern const char *const gp_receiver_socket_names[];
extern const int gp_receiver_socket_types[];

/* The settings that can change while the socket is open. */
typedef struct {
    GpLayout defaults;
    size_t max_frame_bytes;
    char prefix[GP_MAX_TOPIC_BYTES + 1]; /* the topic prefix to subscribe to */
    GpWireFormat wire_format;
    bool uses_shm;
    bool packs;               /* a frame may come with `is_packed` */
    GpRings *rings;           /* or NULL */
    GpColorOrder color_order; /* of imagezmq's arrays */
    GpWarner warner;
} GpReceiving;

/* Checks that the wire format works with the socket `type` and the default layout. */
bool gp_receiving_check(const GpReceiving *settings, int type, GError **error);

typedef struct {
    char topic[GP_MAX_TOPIC_BYTES + 1];
    GpHeader header;
    GpFrame frame;     /* its data may have any alignment */
    GpMissing missing; /* before this message */
    bool is_empty;     /* it holds neither a frame nor the end of a series */
} GpMessage;

GpReceiver *gp_receiver_open(GpContext *context, const GpAddress *address, int type,
                             size_t max_frame_bytes, GError **error);
void gp_receiver_close(GpReceiver *receiver);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpReceiver, gp_receiver_close)

/* These two may be called from any thread. */
GpSocket *gp_receiver_socket(const GpReceiver *receiver);
bool gp_receiver_can_take(const GpReceiver *receiver, size_t max_frame_bytes);

/* Waits up to 40 ms for a message, and returns whether there is one to read. */
bool gp_receiver_wait(GpReceiver *receiver, const GpReceiving *settings);

/* Reads the message that gp_receiver_wait found. Clear `message->frame` afterwards. It has a seq
 * even after a failure. */
bool gp_receiver_read(GpReceiver *receiver, const GpReceiving *settings, GpMessage *message,
                      GError **error);

/* Call this after the last read. Fails if a frame that spans several messages is incomplete. */
bool gp_receiver_finish(GpReceiver *receiver, GError **error);

/* Whether another message can be read without waiting. */
bool gp_receiver_has_more(GpReceiver *receiver);

/* Sends `answer` on a `rep` socket, where each message needs one. On other sockets it does
 * nothing. */
void gp_receiver_answer(GpReceiver *receiver, const char *answer);
