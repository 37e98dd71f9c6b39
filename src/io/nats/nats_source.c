#include "io/file/file_frames.h"
#include "io/nats/broker.h"
#include "io/nats/shared_root.h"
#include "io/nats/work.h"

#include <stdatomic.h>

typedef struct {
    GpFileOptions file;
    GpBrokerOptions broker;
    GpWorkOptions work;
    char *root;
    bool until_empty;
} Options;

#define WORK_OPTION(field, kind) #field, GP_OPTION_##kind, offsetof(Options, work.field)

static const GpOption options[] = {
    GP_BROKER_OPTIONS(Options, broker),
    {GP_OPTION(Options, root, INPUT),
     .help = "The folder on shared storage under which messages may name files."},
    {WORK_OPTION(consumer, TEXT), .fallback = "gpipe",
     .help = "Workers that give the same name share the work. It has up to 64 letters, digits, _ "
             "and -."},
    {WORK_OPTION(ack_wait_s, REAL), .fallback = "30", .min = 0.1, .max = 86400, .unit = "s",
     .help = "For a new consumer: how long until a dead worker's messages go to another."},
    {WORK_OPTION(attempts, INTEGER), .fallback = "3", .min = 1, .max = 1000,
     .help = "A frame that fails at this delivery or later is set aside."},
    {WORK_OPTION(retry_s, REAL), .fallback = "5", .max = 86400, .unit = "s",
     .help = "The pause before a frame that has failed is tried again."},
    {WORK_OPTION(failed_subject, TEXT),
     .help = "Where messages are set aside. Otherwise `gpipe.failed.` and the stream's name."},
    {WORK_OPTION(max_pending, INTEGER), .fallback = "16", .min = 1, .max = 4096,
     .help = "The most messages that this worker has in work."},
    {GP_OPTION(Options, until_empty, BOOL), .fallback = "false",
     .help = "End when no work is left, here or at another worker."},
    GP_FILE_OPTIONS,
    {0}};

typedef struct {
    GpFileFrames files;
    const Options *options;
    GpFrameStats *stats;
    GpWorkQueue *queue;
    atomic_bool stopped;
    /* These belong to the announced frame. */
    GpTicket *ticket;
    GpPart payload;
    size_t index; /* in its file, if it has one */
} NatsSource;

static bool check(const void *parsed, GError **error) {
    const Options *given = parsed;
    if (!g_regex_match_simple("^[\\w-]{1,64}\\z", given->work.consumer, G_REGEX_RAW, 0))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "this cannot be a consumer's name; use up to 64 letters, digits, _ and -");
    const char *aside = given->work.failed_subject;
    if (aside ? gp_subject_covers(given->broker.subject, aside)
              : gp_subject_covers(given->broker.subject, GP_FAILED_PREFIX "*"))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "what is set aside would be taken again; give another failed_subject");
    return gp_broker_check(&given->broker, true, error) &&
           (!aside || gp_broker_check_subject(aside, false, error));
}

/* In an inline frame, t is an ordinary axis. Nine axes can only be meant for files. */
static GpLayout inline_defaults(const Options *given) {
    GpLayout layout;
    return gp_file_layout_to_frame(&given->file.declared, false, &layout, NULL)
               ? layout
               : (GpLayout){.dtype = given->file.declared.dtype};
}

static bool declare_layout(void *parsed, GError **error) {
    Options *given = parsed;
    if (!gp_file_declare_layout(parsed, error))
        return false;
    if (!given->root)
        given->file.defaults.layout = inline_defaults(given);
    return true;
}

static char *origin(const void *parsed) {
    return gp_broker_describe(&((const Options *)parsed)->broker);
}

static GpSource *open_source(const void *parsed, const GpIoSetup *setup, GError **error) {
    const Options *given = parsed;
    GpWorkQueue *queue =
        gp_work_queue_open(&setup->context->log, &given->broker, &given->work, error);
    if (!queue)
        return NULL;
    NatsSource *source = g_new(NatsSource, 1);
    *source = (NatsSource){.options = given, .stats = setup->stats, .queue = queue};
    gp_file_frames_init(&source->files, &gp_nats_source, &given->file);
    return &source->files.base;
}

/* Opens the file that a message names. The message's meta, already in `frame`, wins over the
 * file's. */
static bool open_named_file(NatsSource *source, const json_t *header, GpReadHints *hints,
                            GpFrame *frame, GError **error) {
    const char *named = json_string_value(json_object_get(header, "path")),
               *root = source->options->root;
    const json_t *index = json_object_get(header, "frame");
    if (g_strcmp0(json_string_value(index), GP_ALL_FRAMES) == 0) {
        hints->stack = GP_STACK_ALONG_T;
        index = NULL;
    }
    if (!named || source->payload.size > 0)
        return gp_fail(error, GP_ERROR_DATA, "a message has either a path, as text, or a payload");
    if (!root)
        return gp_fail(error, GP_ERROR_DATA, "the message names a file; give the source a root");
    hints->root = root;
    if (!(frame->input = gp_root_resolve(root, named, error)) ||
        !gp_file_frames_open(&source->files, frame->input, hints, error))
        return false;
    GpReader *reader = source->files.reader;
    source->index = (size_t)json_integer_value(index);
    if (json_is_integer(index) ? source->index >= reader->frames : index || reader->frames > 1)
        return gp_fail(error, GP_ERROR_DATA,
                       "%s has %zu frames, and a message is one; give it a `frame` from 0 to %zu",
                       frame->input, reader->frames, reader->frames - 1);
    g_auto(GpFrame) stored = {0};
    if (!gp_reader_describe(reader, source->index, &stored, error))
        return false;
    frame->layout = stored.layout;
    gp_source_add_meta(&(GpSourceDefaults){.meta = stored.meta}, frame);
    return true;
}

/* A seq or time that the message lacks comes from the stream, so that it is the same at each
 * delivery. */
static bool decode(NatsSource *source, const GpDelivery *delivery, GpHeader *header, GpFrame *frame,
                   GError **error) {
    const char *text = delivery->body.data,
               *newline = delivery->body.size ? memchr(text, '\n', delivery->body.size) : NULL;
    size_t length = newline ? (size_t)(newline - text) : delivery->body.size;
    source->payload =
        newline ? (GpPart){newline + 1, delivery->body.size - length - 1} : (GpPart){0};
    g_autoptr(json_t) object = gp_header_load((GpPart){text, length}, error);
    GpLayout defaults = inline_defaults(source->options);
    GpReadHints hints = gp_file_hints(&source->options->file);
    bool is_file = json_object_get(object, "path");
    json_object_del(object, "shm");
    bool ok = object && (is_file ? gp_header_read_hints(object, header, frame, &hints.layout, error)
                                 : gp_header_read(object, source->payload.size, &defaults, header,
                                                  frame, error));
    frame->seq = header->seq >= 0 ? (uint64_t)header->seq : delivery->number - 1;
    if (!json_is_number(json_object_get(object, "time_ns")))
        frame->time_ns = delivery->time_ns;
    frame->strip = (GpStripPart){0};
    if (ok && delivery->out_of_attempts)
        return gp_fail(
            error, GP_ERROR_DATA,
            "it was delivered too often without an answer, and may be what stops its workers");
    return ok && (!is_file || open_named_file(source, object, &hints, frame, error));
}

static void settle(void *delivery, const GpFrameResult *result) {
    gp_delivery_settle(delivery, result->failure, result->lost);
}

static GpNext next_frame(GpSource *base, GpFrame *frame, GError **error) {
    NatsSource *source = (NatsSource *)base;
    bool is_empty = false;
    g_clear_pointer(&source->files.reader, gp_reader_close);
    if (source->stopped)
        return GP_NEXT_CLOSED;
    GpDelivery *delivery =
        gp_work_queue_fetch(source->queue, source->options->until_empty ? &is_empty : NULL, error);
    if (!delivery)
        return *error || is_empty ? GP_NEXT_CLOSED : GP_NEXT_NOTHING;
    GpHeader header = GP_BLANK_HEADER;
    bool ok = decode(source, delivery, &header, frame, error);
    if (ok && header.is_end) {
        gp_delivery_settle(delivery, NULL, false);
        return GP_NEXT_NOTHING;
    }
    gp_source_add_meta(&source->options->file.defaults, frame);
    /* Each message is a strip of its own. */
    frame->ends_input = true;
    source->ticket =
        gp_frame_stats_count_in(source->stats, frame, ok ? gp_layout_bytes(&frame->layout) : 0);
    gp_ticket_observe(source->ticket, settle, delivery);
    return ok ? GP_NEXT_FRAME : GP_NEXT_BAD_FRAME;
}

static bool read_frame(GpSource *base, void *data, GError **error) {
    const NatsSource *source = (NatsSource *)base;
    if (source->files.reader)
        return gp_reader_read(source->files.reader, source->index, data, error);
    if (source->payload.size > 0)
        memcpy(data, source->payload.data, source->payload.size);
    return true;
}

static bool read_rows(GpSource *base, const GpLayout *layout, GpRowRange range, GError **error) {
    const NatsSource *source = (NatsSource *)base;
    if (source->files.reader)
        return gp_reader_read_rows(source->files.reader, source->index, layout, range, error);
    gp_rows_copy(source->payload.data, gp_row_view(layout), range);
    return true;
}

static GpTicket *take_ticket(GpSource *base) {
    return g_steal_pointer(&((NatsSource *)base)->ticket);
}

/* Nothing to do: `next` never waits for long. */
static void wake(GpSource *base) {}

static void stop(GpSource *base) {
    ((NatsSource *)base)->stopped = true;
}

/* Waiting messages are on the server, so there is no local backlog. */
static GpBacklog backlog(GpSource *base) {
    return (GpBacklog){0};
}

static void close_source(GpSource *base) {
    NatsSource *source = (NatsSource *)base;
    gp_file_frames_clear(&source->files);
    gp_work_queue_close(source->queue);
    g_free(source);
}

const GpSourceType gp_nats_source = {
    {"nats", "Takes work from a NATS JetStream queue, at least once.", options, sizeof(Options)},
    .declare_layout = declare_layout,
    .open = open_source,
    .next = next_frame,
    .read = read_frame,
    .read_rows = read_rows,
    .close = close_source,
    .check = check,
    .origin = origin,
    .carries_meta = true,
    .redelivers = true,
    .take_ticket = take_ticket,
    .wake = wake,
    .stop = stop,
    .backlog = backlog,
};
