/* Sends frames as messages on a ZeroMQ socket. Sinks with the same endpoint share one sender, so
 * the socket and its message numbers last through a reload. Thread-safe. */
#pragma once

#include "io/sink.h"
#include "io/zmq/socket.h"
#include "wire/wire_format.h"

#define GP_NO_CONSUMER_MESSAGE "no consumer took the result before gpipe had to stop"

typedef struct GpSender GpSender;

/* The settings of one of the sinks that share a sender. */
typedef struct {
    const char *topic; /* or NULL */
    int64_t wait_for;  /* the first message waits for this many subscriptions */
    size_t held_bytes; /* the most that may be queued for stalled subscribers */
    GpCancel *cancel;
    GpWireFormat wire_format;
    const char *name; /* for imagezmq */
} GpChannel;

/* The message that is sent in place of a frame's data when that is in shared memory. */
typedef struct {
    const GpFrame *descriptor; /* the descriptor's text, as a frame of bytes */
    /* The sender fills in the rest. Start them at zero. */
    bool is_sent; /* if so, sending it again repeats `n` */
    uint64_t n;
    int64_t subscribers;
} GpNotice;

GpSender *gp_sender_open(GpContext *context, const GpAddress *address, int type, GError **error);

/* The last user waits for queued messages to leave, until `cancel` is requested. With a NULL
 * `cancel` it does not wait for consumers. */
void gp_sender_close(GpSender *sender, GpCancel *cancel);

/* Sends `frame` without copying it. Its buffer is referenced until the message has left, and on
 * `push` and `rep` so is `ticket`. */
bool gp_sender_send(GpSender *sender, const GpChannel *channel, const GpFrame *frame,
                    GpTicket *ticket, GError **error);
bool gp_sender_announce(GpSender *sender, const GpChannel *channel, const GpFrame *frame,
                        GpNotice *notice, GError **error);
/* Like gp_sender_send, but returns false where that would wait. */
bool gp_sender_try_send(GpSender *sender, const GpChannel *channel, const GpFrame *frame,
                        GpTicket *ticket);
bool gp_sender_end_series(GpSender *sender, const GpChannel *channel, GError **error);

bool gp_sender_has_one_peer(const GpSender *sender);
uint64_t gp_sender_count_departures(const GpSender *sender);
