#include "core/log.h"
#include "formats/message.h"
#include "io/sender.h"

#include <string.h>

typedef struct {
    GpSinkQueue queue;
    GpAddress address;
    int socket;
    char *topic;
    int64_t wait_for;
} Options;

static const char *const sockets[] = {"pub", "push", "req", NULL};
static const int types[] = {ZMQ_XPUB, ZMQ_PUSH, ZMQ_REQ};

static const GpOption options[] = {
    {GP_OPTION(Options, socket, CHOICE), .fallback = "pub", .choices = sockets,
     .help = "`pub` never waits, so a slow subscriber misses messages. `push` waits for room, and "
             "`req` for the answer OK."},
    GP_ADDRESS_OPTIONS(Options, address),
    {GP_OPTION(Options, topic, TEXT),
     .help = "The first part of each message. Sinks can share an endpoint."},
    {GP_OPTION(Options, wait_for, INTEGER), .fallback = "0", .max = 1000,
     .help = "For `pub`: hold the first frame until this many subscriptions match."},
    GP_SINK_QUEUE_OPTIONS,
    {0}};

typedef struct {
    GpSink base;
    const Options *options;
    GpSender *sender;
} ZmqSink;

static bool check(const void *parsed, const GpLayout *layout, GError **error) {
    const Options *given = parsed;
    if (layout)
        return true;
    if (given->wait_for > 0 && types[given->socket] != ZMQ_XPUB)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "wait_for is for pub; %s always waits, so leave it out",
                       sockets[given->socket]);
    if (given->topic && strlen(given->topic) > GP_MAX_TOPIC_BYTES)
        return gp_fail(error, GP_ERROR_CONFIG, "the topic is too long; keep it to %d bytes",
                       GP_MAX_TOPIC_BYTES);
    return gp_address_check(&given->address, error);
}

static char *warning(const void *parsed, const void *compared) {
    const Options *given = parsed, *other = compared;
    if (given == other)
        return gp_address_warning(&given->address);
    if (strcmp(gp_address_endpoint(&given->address), gp_address_endpoint(&other->address)) != 0)
        return NULL;
    if (given->socket != other->socket)
        return g_strdup_printf(
            "this %s shares its endpoint with a %s, and only one of them can bind",
            sockets[given->socket], sockets[other->socket]);
    if (g_strcmp0(given->topic, other->topic) == 0)
        return g_strdup("another sink has this endpoint and topic, so their results are mixed");
    if (given->topic && other->topic && g_str_has_prefix(other->topic, given->topic))
        return g_strdup_printf(
            "topic '%s' begins '%s', so its subscribers get both; end it with / or rename it",
            given->topic, other->topic);
    return NULL;
}

static char *destination(const void *parsed) {
    const Options *given = parsed;
    return g_strjoin(" ", sockets[given->socket], gp_address_endpoint(&given->address),
                     given->topic, NULL);
}

static GpSink *open_sink(const void *parsed, const GpIoContext *context, GError **error) {
    const Options *given = parsed;
    ZmqSink sink = {{.type = &gp_zmq_sink},
                    given,
                    gp_sender_open(&given->address, types[given->socket], error)};
    return sink.sender ? g_memdup2(&sink, sizeof sink) : NULL;
}

static GpChannel channel_of(const ZmqSink *sink) {
    return (GpChannel){sink->options->topic, sink->options->wait_for,
                       sink->options->queue.queue_bytes, sink->base.patience};
}

static bool write_frame(GpSink *base, const GpFrame *frame, GpTicket *ticket, GError **error) {
    GpChannel channel = channel_of((ZmqSink *)base);
    return gp_sender_send(((ZmqSink *)base)->sender, &channel, frame, ticket, error);
}

static bool try_write(GpSink *base, const GpFrame *frame, GpTicket *ticket) {
    GpChannel channel = channel_of((ZmqSink *)base);
    return gp_sender_try_send(((ZmqSink *)base)->sender, &channel, frame, ticket);
}

static void end_series(GpSink *base) {
    const ZmqSink *sink = (ZmqSink *)base;
    GpChannel channel = channel_of(sink);
    g_autoptr(GError) error = NULL;
    if (!gp_sender_end_series(sink->sender, &channel, &error))
        gp_log(LOG_WARNING, gp_address_endpoint(&sink->options->address), "failure",
               "the end of the series is lost: %s", error->message);
}

static void close_sink(GpSink *base) {
    gp_sender_close(((ZmqSink *)base)->sender, base->patience);
    g_free(base);
}

const GpSinkType gp_zmq_sink = {
    {"zmq", "Sends results as ZeroMQ messages.", options, sizeof(Options)},
    .check = check,
    .warning = warning,
    .destination = destination,
    .open = open_sink,
    .write = write_frame,
    .try_write = try_write,
    .end_series = end_series,
    .close = close_sink,
};
