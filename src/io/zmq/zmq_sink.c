#include "io/zmq/unclaimed.h"
#include "util/log.h"
#include "wire/imagezmq.h"

#include <string.h>

/* A notice takes longer to reach its reader than a GPU takes for a frame. So this many results in
 * device memory are announced before the one ahead of them has been claimed. */
enum { ANNOUNCED_AHEAD = 3 };

enum { AUTO = GP_RGB + 1 };

typedef struct {
    GpSinkLimits queue;
    GpAddress address;
    int socket;
    GpWireFormat format;
    int color_order; /* a GpColorOrder, or AUTO */
    char *topic;
    int64_t wait_for;
    bool shm;
    GpSharedMemory memory;
    char *shm_group;
} Options;

static const char *const sockets[] = {"pub", "push", "req", "rep", NULL};
static const char *const color_orders[] = {"bgr", "rgb", "auto", NULL};
static const int types[] = {ZMQ_XPUB, ZMQ_PUSH, ZMQ_REQ, ZMQ_REP};

static const GpOption options[] = {
    {GP_OPTION(Options, socket, CHOICE), .fallback = "pub", .choices = sockets,
     .help = "`pub` never waits, so a slow subscriber misses messages. `push` waits for room, and "
             "`req` for the answer OK. `rep` is for GNU Radio's REQ Source."},
    {GP_OPTION(Options, format, CHOICE), .fallback = "gpipe", .choices = gp_sink_wire_formats,
     .help = "Whose messages to send."},
    {GP_OPTION(Options, color_order, CHOICE), .fallback = "auto", .choices = color_orders,
     .help = "For `imagezmq`: the order in which to send a frame whose colours are known. `auto` "
             "is bgr, but a frame that came from imagezmq goes as it is."},
    GP_ADDRESS_OPTIONS(Options, address),
    {GP_OPTION(Options, topic, TEXT),
     .help = "The first part of each message, of up to 255 bytes. Sinks can share an endpoint."},
    {GP_OPTION(Options, wait_for, INTEGER), .fallback = "0", .max = 1000,
     .help = "For `pub`: hold the first frame until this many subscriptions match."},
    {GP_OPTION(Options, shm, BOOL), .fallback = "false",
     .help = "Send only headers, and leave results in shared memory for processes on this host."},
    {GP_OPTION(Options, memory, CHOICE), .fallback = "host", .choices = gp_shared_memory_names,
     .help = "With `shm`: where the results are left. `device` saves the download."},
    {GP_OPTION(Options, shm_group, TEXT),
     .help = "Its members may attach, as gpipe's own user and root always can."},
    GP_SINK_QUEUE_OPTIONS,
    {0}};

typedef struct {
    GpSink base;
    const Options *options;
    const GpLog *log;
    char *name;
    GpSender *sender;
    GpShmResultPool *pool; /* or NULL */
    GpUnclaimed unclaimed;
} ZmqSink;

static bool check(const void *parsed, const GpLayout *layout, GError **error) {
    const Options *given = parsed;
    if (layout)
        return given->format != GP_IMAGEZMQ || gp_imagezmq_accepts(layout, error);
    bool is_samples = given->format == GP_GNURADIO;
    if (types[given->socket] == (is_samples ? ZMQ_REQ : ZMQ_REP))
        return gp_fail(error, GP_ERROR_CONFIG, "format %s takes socket pub, push or %s",
                       gp_sink_wire_formats[given->format], is_samples ? "rep" : "req");
    if (given->topic && given->format != GP_GPIPE &&
        !(is_samples && types[given->socket] == ZMQ_XPUB))
        return gp_fail(error, GP_ERROR_CONFIG, "%s has no topics on this socket; leave it out",
                       gp_sink_wire_formats[given->format]);
    if (given->shm ? given->format != GP_GPIPE : given->shm_group || given->memory)
        return gp_fail(error, GP_ERROR_CONFIG, "shared memory needs shm: true and format: gpipe");
    if (given->wait_for > 0 && types[given->socket] != ZMQ_XPUB)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "wait_for is for pub; %s always waits, so leave it out",
                       sockets[given->socket]);
    if (given->topic && strlen(given->topic) > GP_MAX_TOPIC_BYTES)
        return gp_fail(error, GP_ERROR_CONFIG, "the topic is too long; keep it to %d bytes",
                       GP_MAX_TOPIC_BYTES);
    return gp_address_check(&given->address, error) &&
           gp_fd_channel_check_group(given->shm_group, error);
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

static GpChannel channel_of(const ZmqSink *sink) {
    const Options *given = sink->options;
    return (GpChannel){given->topic,      given->wait_for, given->queue.queue_bytes,
                       sink->base.cancel, given->format,   sink->name};
}

static void wait_for_claims(GpSink *base) {
    ZmqSink *sink = (ZmqSink *)base;
    GpChannel channel = channel_of(sink);
    if (sink->unclaimed.results.length > 0)
        gp_unclaimed_wait(&sink->unclaimed, &channel, 0);
}

static void close_sink(GpSink *base) {
    ZmqSink *sink = (ZmqSink *)base;
    atomic_bool at_once = true;
    wait_for_claims(base);
    if (sink->pool)
        gp_shm_result_pool_close(sink->pool, base->cancel ? &base->cancel->is_requested : &at_once);
    gp_sender_close(sink->sender, base->cancel);
    g_free(sink->name);
    g_free(sink);
}

static GpSink *open_sink(const void *parsed, const GpIoSetup *setup, GError **error) {
    const Options *given = parsed;
    GpSender *sender = gp_sender_open(setup->context, &given->address, types[given->socket], error);
    if (!sender)
        return NULL;
    ZmqSink *sink = g_new(ZmqSink, 1);
    *sink = (ZmqSink){.base.type = &gp_zmq_sink,
                      .options = given,
                      .log = &setup->context->log,
                      .name = g_strdup(setup->pipeline_name),
                      .sender = sender};
    g_autofree char *where = destination(given);
    if (given->shm &&
        !(sink->pool = gp_shm_result_pool_open(setup->context, where, given->shm_group,
                                               given->memory, setup->device, error))) {
        close_sink(&sink->base);
        return NULL;
    }
    sink->unclaimed = (GpUnclaimed){.sender = sender, .pool = sink->pool};
    if (sink->pool)
        sink->base.sharing = (GpSharing){gp_shm_result_pool_share_group(sink->pool),
                                         given->memory == GP_SHARE_DEVICE};
    return &sink->base;
}

static bool announce(const ZmqSink *sink, const GpFrame *frame, uint64_t post, GpNotice *notice,
                     GError **error) {
    GpChannel channel = channel_of(sink);
    int type = types[sink->options->socket];
    if (type != ZMQ_XPUB)
        gp_shm_result_pool_expect(sink->pool, post, 1);
    bool ok = gp_sender_announce(sink->sender, &channel, frame, notice, error);
    channel.cancel->is_waiting = false;
    if (type == ZMQ_XPUB) {
        gp_shm_result_pool_expect(sink->pool, post, notice->subscribers);
        return ok;
    }
    bool is_unclaimed = gp_shm_result_pool_withdraw(sink->pool, post);
    return ok && (!is_unclaimed || gp_fail(error, GP_ERROR_IO,
                                           "the receiver answered, but did not "
                                           "take the result from shared memory"));
}

static bool write_shared(ZmqSink *sink, const GpFrame *frame, GpTicket *ticket, GError **error) {
    uint64_t post =
        gp_shm_result_pool_post(sink->pool, frame, sink->options->queue.queue_bytes, error);
    if (!post)
        return false;
    g_autofree char *text = gp_shm_result_pool_describe(sink->pool, post);
    g_auto(GpFrame) descriptor = {.layout = {GP_UINT8, 1, {strlen(text)}, "x"}};
    if (!gp_frame_allocate(&descriptor, text, error))
        return false;
    if (types[sink->options->socket] != ZMQ_PUSH)
        return announce(sink, frame, post, &(GpNotice){.descriptor = &descriptor}, error);
    GpChannel channel = channel_of(sink);
    bool ok = gp_unclaimed_add(&sink->unclaimed, &channel, frame, post, &descriptor, ticket, error),
         runs_ahead = sink->base.sharing.is_on_device && gp_sender_has_one_peer(sink->sender);
    gp_unclaimed_wait(&sink->unclaimed, &channel, runs_ahead ? ANNOUNCED_AHEAD : 0);
    return ok;
}

static bool needs_color_swap(const Options *given, const GpFrame *frame) {
    if (given->format != GP_IMAGEZMQ)
        return false;
    bool is_relayed = !frame->input && json_object_get(frame->meta, "msg");
    return given->color_order == AUTO ? !is_relayed && gp_frame_needs_swap(frame, GP_BGR)
                                      : gp_frame_needs_swap(frame, given->color_order);
}

static bool write_frame(GpSink *base, const GpFrame *frame, GpTicket *ticket, GError **error) {
    ZmqSink *sink = (ZmqSink *)base;
    GpChannel channel = channel_of(sink);
    if (sink->pool)
        return write_shared(sink, frame, ticket, error);
    bool swaps = needs_color_swap(sink->options, frame);
    g_auto(GpFrame) swapped = {0};
    return check(sink->options, &frame->layout, error) &&
           (!swaps || gp_frame_swap_red_and_blue(frame, &swapped, error)) &&
           gp_sender_send(sink->sender, &channel, swaps ? &swapped : frame, ticket, error);
}

static bool try_write(GpSink *base, const GpFrame *frame, GpTicket *ticket) {
    const ZmqSink *sink = (ZmqSink *)base;
    GpChannel channel = channel_of(sink);
    return !sink->pool && check(sink->options, &frame->layout, NULL) &&
           !needs_color_swap(sink->options, frame) &&
           gp_sender_try_send(sink->sender, &channel, frame, ticket);
}

static void end_series(GpSink *base) {
    const ZmqSink *sink = (ZmqSink *)base;
    GpChannel channel = channel_of(sink);
    g_autoptr(GError) error = NULL;
    wait_for_claims(base);
    if (!gp_sender_end_series(sink->sender, &channel, &error))
        gp_log(sink->log, LOG_WARNING, gp_address_endpoint(&sink->options->address), "failure",
               "the end of the series is lost: %s", error->message);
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
    .on_idle = wait_for_claims,
    .close = close_sink,
};
