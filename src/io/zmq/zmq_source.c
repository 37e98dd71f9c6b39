/* The `zmq` source. A receiving thread reads messages into the inbox, so that frames can be dropped
 * or can expire while the engine is busy, and the engine's feeder thread takes them from there.
 * While small frames arrive one at a time, the feeder reads the socket itself; see
 * socket_handoff.h. `lock` guards the settings, which a reload can change. */
#include "io/shm/fd_channel.h"
#include "io/zmq/inbox.h"
#include "io/zmq/receiver.h"
#include "io/zmq/socket_handoff.h"
#include "kernels/lz4_blocks.h"
#include "util/log.h"

#include <math.h>
#include <string.h>

/* How long a stopping source keeps reading messages that are already on their way. */
enum { DRAIN_US = 250000 };

enum { SMALL_BYTES = 2 << 20, EXPANDING_THREADS = 8 };

typedef struct {
    GpSourceDefaults defaults;
    GpAddress address;
    int socket;
    GpWireFormat format;
    GpColorOrder color_order;
    char *topic;
    bool shm;
    GpSharedMemory memory;
    char *shm_group;
    size_t shm_bytes;
    size_t max_frame_bytes;
    GpInboxLimits limits;
} Options;

static const GpOption options[] = {
    {GP_OPTION(Options, socket, CHOICE), .fallback = "pull", .choices = gp_receiver_socket_names,
     .help = "`rep` answers OK when it has queued a frame. `req` is for GNU Radio's REP Sink."},
    {GP_OPTION(Options, format, CHOICE), .fallback = "gpipe", .choices = gp_source_wire_formats,
     .help = "Whose messages these are. `gnuradio` needs `dtype` and `shape`."},
    {GP_OPTION(Options, color_order, CHOICE), .fallback = "bgr", .choices = gp_color_order_names,
     .help = "For `imagezmq`: the order of the sender's colour arrays, which JPEGs then get too. "
             "OpenCV's is bgr."},
    GP_ADDRESS_OPTIONS(Options, address),
    {GP_OPTION(Options, topic, TEXT),
     .help = "For `sub`: how the topics to take begin, in up to 255 bytes. Otherwise all."},
    {GP_OPTION(Options, max_frame_bytes, BYTES), .fallback = "1G", .help = "A larger frame fails."},
    {GP_OPTION(Options, shm, BOOL), .fallback = "false",
     .help = "Also take frames in shared memory, from processes on this host."},
    {GP_OPTION(Options, memory, CHOICE), .fallback = "host", .choices = gp_shared_memory_names,
     .help = "With `shm`: `device` also lets producers write their frames into device memory."},
    {GP_OPTION(Options, shm_group, TEXT),
     .help = "Its members may attach, as gpipe's own user and root always can."},
    {GP_OPTION(Options, shm_bytes, BYTES), .fallback = "2G",
     .help = "The most that all producers' rings may take."},
    GP_INBOX_OPTIONS(Options, limits),
    GP_SOURCE_DEFAULT_OPTIONS,
    {0}};

typedef struct {
    GpSource base;
    const Options *options;
    GpIoSetup setup;
    GpReceiver *receiver;
    GpRings *rings;
    GpSocketHandoff handoff;
    bool is_quiet, has_ended; /* these and `receiver` belong to the thread that has the socket */
    GpInbox inbox;
    pthread_t thread;
    pthread_mutex_t lock;
    GpReceiving settings;
    bool drops;
    GpFrame announced; /* the data of the frame that `next` last returned */
    GpTicket *ticket;
    GpThreadPool *pool; /* expands the packed frames that the device cannot take as they are */
} ZmqSource;

static GpReceiving settings_for(const Options *given, GpRings *rings) {
    GpReceiving settings = {
        given->defaults.layout, given->max_frame_bytes, .wire_format = given->format,
        .uses_shm = given->shm, .rings = rings,         .color_order = given->color_order};
    g_strlcpy(settings.prefix, given->topic ? given->topic : "", sizeof settings.prefix);
    return settings;
}

static bool check(const void *parsed, GError **error) {
    const Options *given = parsed;
    if (given->topic && (gp_receiver_socket_types[given->socket] != ZMQ_SUB ||
                         strlen(given->topic) > GP_MAX_TOPIC_BYTES))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "a source's topic needs socket: sub, and has up to %d bytes",
                       GP_MAX_TOPIC_BYTES);
    if (given->shm ? given->format != GP_GPIPE : given->shm_group || given->memory)
        return gp_fail(error, GP_ERROR_CONFIG, "shared memory needs shm: true and format: gpipe");
    if (given->memory == GP_SHARE_DEVICE && given->defaults.block.rows > 0)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "strips are cut into blocks on the host; leave out block or memory");
    GpReceiving settings = settings_for(given, NULL);
    return gp_address_check(&given->address, error) &&
           gp_fd_channel_check_group(given->shm_group, error) &&
           gp_receiving_check(&settings, gp_receiver_socket_types[given->socket], error);
}

static char *origin(const void *parsed) {
    const Options *given = parsed;
    return g_strjoin(" ", gp_receiver_socket_names[given->socket],
                     gp_address_endpoint(&given->address), given->topic, NULL);
}

static char *warning(const void *parsed) {
    return gp_address_warning(&((const Options *)parsed)->address);
}

static GpReceiving settings_of(ZmqSource *source) {
    GP_LOCKED(&source->lock);
    return source->settings;
}

/* Whether the feeder may read the socket itself. Not if frames can be dropped, here or by a
 * publisher, as they must then not wait in the socket. */
static bool may_hand_off(ZmqSource *source) {
    bool may = source->is_quiet && !source->has_ended && !gp_inbox_is_stopping(&source->inbox);
    GP_LOCKED(&source->lock);
    return may && !source->drops;
}

/* Reads one message into the inbox and answers it. Returns false if none came in time. */
static bool take_message(ZmqSource *source) {
    GpReceiving settings = settings_of(source);
    if (!gp_receiver_wait(source->receiver, &settings))
        return false;
    GpFrameStats *stats = source->setup.stats;
    GpMessage message;
    g_autoptr(GError) error = NULL;
    bool good = gp_receiver_read(source->receiver, &settings, &message, &error);
    if (message.missing.frames || message.missing.messages)
        gp_frame_stats_add_missing(stats, message.missing);
    bool is_small =
        good && message.frame.buffer.owner && gp_layout_bytes(&message.frame.layout) <= SMALL_BYTES;
    g_autofree char *refusal = NULL;
    if (!good) {
        GpTicket *ticket = gp_frame_stats_count_in(stats, &message.frame, 0);
        gp_ticket_fail(ticket, error->message);
        gp_ticket_unref(ticket);
        gp_frame_clear(&message.frame);
        refusal = g_strconcat("ERROR ", error->message, NULL);
    } else if (message.is_empty) {
        gp_frame_clear(&message.frame);
        refusal = message.header.is_shared ? g_strdup("ERROR the frame was gone") : NULL;
    } else if (message.header.is_end) {
        gp_frame_clear(&message.frame);
        gp_inbox_put_end(&source->inbox);
    } else if (!gp_inbox_put(&source->inbox, &message.frame,
                             gp_frame_stats_count_in(stats, &message.frame,
                                                     gp_layout_bytes(&message.frame.layout)))) {
        refusal = g_strdup("DROPPED");
    }
    gp_receiver_answer(source->receiver, refusal ? refusal : "OK");
    source->is_quiet = is_small && gp_inbox_backlog(&source->inbox).frames <= 1 &&
                       !gp_receiver_has_more(source->receiver);
    source->has_ended = message.header.is_end && !source->setup.serving;
    return true;
}

static void *receive(void *data) {
    ZmqSource *source = data;
    gint64 until_us = G_MAXINT64;
    while (!source->has_ended && g_get_monotonic_time() < until_us &&
           gp_inbox_wait_for_room(&source->inbox)) {
        bool stopping = gp_inbox_is_stopping(&source->inbox);
        if (stopping)
            until_us = MIN(until_us, g_get_monotonic_time() + DRAIN_US);
        bool came = take_message(source);
        if (!came && stopping)
            break;
        if (came && may_hand_off(source)) {
            gp_socket_handoff_offer(&source->handoff);
            gp_inbox_wake(&source->inbox);
            gp_socket_handoff_await_return(&source->handoff);
        }
    }
    g_autoptr(GError) error = NULL;
    if (!gp_receiver_finish(source->receiver, &error))
        gp_log(&source->setup.context->log, LOG_WARNING,
               gp_socket_state(gp_receiver_socket(source->receiver)).endpoint, "warning", "%s",
               error->message);
    gp_inbox_close(&source->inbox);
    return NULL;
}

static bool can_adopt(GpSource *base, const void *parsed) {
    const GpReceiver *receiver = ((ZmqSource *)base)->receiver;
    const Options *given = parsed, *own = ((ZmqSource *)base)->options;
    return given->shm == own->shm && g_strcmp0(given->shm_group, own->shm_group) == 0 &&
           given->shm_bytes == own->shm_bytes && given->memory == own->memory &&
           gp_socket_matches(gp_receiver_socket(receiver), &given->address,
                             gp_receiver_socket_types[given->socket]) &&
           gp_receiver_can_take(receiver, given->max_frame_bytes);
}

static void adopt(GpSource *base, const void *parsed) {
    ZmqSource *source = (ZmqSource *)base;
    const Options *given = source->options = parsed;
    gp_inbox_set_limits(&source->inbox, given->limits);
    gp_socket_update_clients(gp_receiver_socket(source->receiver), &given->address);
    GP_LOCKED(&source->lock);
    source->drops = gp_receiver_socket_types[given->socket] == ZMQ_SUB ||
                    given->limits.when_full != GP_INBOX_BLOCKS ||
                    isfinite(given->limits.max_age_ms);
    source->settings = settings_for(given, source->rings);
    source->settings.packs = source->setup.device && !source->setup.device->uses_host_memory;
    source->settings.warner = gp_warner(source->setup.warnings, "source");
}

static GpSource *open_source(const void *parsed, const GpIoSetup *setup, GError **error) {
    const Options *given = parsed;
    GpReceiver *receiver =
        gp_receiver_open(setup->context, &given->address, gp_receiver_socket_types[given->socket],
                         given->max_frame_bytes, error);
    if (!receiver)
        return NULL;
    ZmqSource *source = g_new(ZmqSource, 1);
    *source = (ZmqSource){{.type = &gp_zmq_source},
                          .setup = *setup,
                          .receiver = receiver,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    gp_inbox_init(&source->inbox);
    gp_socket_handoff_init(&source->handoff);
    bool hosts_rings = given->shm && given->address.bind;
    if (hosts_rings)
        source->rings = gp_rings_open(&setup->context->log, given->address.bind, given->shm_group,
                                      given->shm_bytes, given->memory, setup->device, error);
    adopt(&source->base, parsed);
    if ((source->rings || !hosts_rings) &&
        gp_thread_start(&source->thread, "gpipe-receive", receive, source, error))
        return &source->base;
    g_clear_pointer(&source->rings, gp_rings_close);
    gp_receiver_close(receiver);
    g_free(source);
    return NULL;
}

static GpNext next_frame(GpSource *base, GpFrame *frame, GError **error) {
    ZmqSource *source = (ZmqSource *)base;
    gp_frame_clear(&source->announced);
    if (gp_socket_handoff_begin_use(&source->handoff)) {
        bool ready = gp_inbox_backlog(&source->inbox).bytes > 0 ||
                     (may_hand_off(source) && take_message(source));
        gp_socket_handoff_end_use(&source->handoff, may_hand_off(source));
        if (!ready)
            return GP_NEXT_NOTHING;
    }
    GpNext next = gp_inbox_take(&source->inbox, frame, &source->ticket);
    source->announced =
        (GpFrame){.layout = frame->layout, .buffer = frame->buffer, .is_packed = frame->is_packed};
    frame->buffer = (GpBufferRef){0};
    frame->is_packed = false;
    if (next == GP_NEXT_FRAME)
        gp_source_add_meta(&source->options->defaults, frame);
    return next;
}

static bool read_frame(GpSource *base, void *data, GError **error) {
    ZmqSource *source = (ZmqSource *)base;
    g_auto(GpFrame) frame = source->announced;
    source->announced = (GpFrame){0};
    if (!frame.is_packed)
        return memcpy(data, frame.buffer.data, gp_layout_bytes(&frame.layout));
    if (!source->pool)
        source->pool = gp_thread_pool_new(MIN(gp_thread_count(), EXPANDING_THREADS));
    return gp_packed_expand(frame.buffer.data, data, source->pool, error);
}

static bool read_packed(GpSource *base, void *data, size_t room) {
    const GpFrame *frame = &((ZmqSource *)base)->announced;
    const GpPacked *packed = frame->buffer.data;
    return frame->is_packed && packed->bytes <= room && memcpy(data, packed, packed->bytes);
}

static bool read_rows(GpSource *base, const GpLayout *layout, GpRowRange range, GError **error) {
    GpFrame *frame = &((ZmqSource *)base)->announced;
    if (frame->is_packed) {
        g_auto(GpFrame) plain = {.layout = frame->layout};
        if (!gp_frame_allocate(&plain, NULL, error) ||
            !gp_packed_expand(frame->buffer.data, plain.buffer.data, range.pool, error))
            return false;
        gp_frame_clear(frame);
        *frame = gp_frame_ref(&plain);
    }
    gp_rows_copy(frame->buffer.data, gp_row_view(layout), range);
    return true;
}

static GpBufferRef get_buffer(GpSource *base) {
    GpBufferRef *announced = &((ZmqSource *)base)->announced.buffer, taken = {0};
    if (announced->domain != GP_MEMORY_HOST)
        taken = *announced, *announced = (GpBufferRef){0};
    return taken;
}

static GpTicket *take_ticket(GpSource *base) {
    return g_steal_pointer(&((ZmqSource *)base)->ticket);
}

static void wake(GpSource *base) {
    gp_inbox_wake(&((ZmqSource *)base)->inbox);
}

static void stop(GpSource *base) {
    gp_inbox_stop(&((ZmqSource *)base)->inbox);
}

static GpBacklog backlog(GpSource *base) {
    return gp_inbox_backlog(&((ZmqSource *)base)->inbox);
}

static bool has_next(GpSource *base) {
    return backlog(base).frames > 0;
}

static void close_source(GpSource *base) {
    ZmqSource *source = (ZmqSource *)base;
    stop(base);
    pthread_join(source->thread, NULL);
    gp_frame_clear(&source->announced);
    gp_thread_pool_free(source->pool);
    gp_inbox_clear(&source->inbox);
    g_clear_pointer(&source->rings, gp_rings_close);
    gp_receiver_close(source->receiver);
    g_free(source);
}

const GpSourceType gp_zmq_source = {
    {"zmq", "Receives frames as ZeroMQ messages.", options, sizeof(Options)},
    .open = open_source,
    .next = next_frame,
    .has_next = has_next,
    .read = read_frame,
    .read_packed = read_packed,
    .read_rows = read_rows,
    .close = close_source,
    .check = check,
    .warning = warning,
    .get_buffer = get_buffer,
    .origin = origin,
    .carries_meta = true,
    .take_ticket = take_ticket,
    .wake = wake,
    .stop = stop,
    .backlog = backlog,
    .can_adopt = can_adopt,
    .adopt = adopt,
};
