#include "formats/write/writer.h"
#include "io/nats/shared_root.h"
#include "io/nats/work.h"

typedef struct {
    GpSinkLimits queue;
    GpBrokerOptions broker;
    char *root;
    GpTemplate *path;
} Options;

static const GpOption options[] = {
    GP_BROKER_OPTIONS(Options, broker),
    {GP_OPTION(Options, path, OUTPUT),
     .help =
         "Write each result to this file under `root`, and publish its path in place of the data."},
    {GP_OPTION(Options, root, INPUT), .help = "A folder on shared storage."},
    GP_SINK_QUEUE_OPTIONS,
    {0}};

typedef struct {
    GpSink base;
    const Options *options;
    GpBroker *broker;
} NatsSink;

static bool check(const void *parsed, const GpLayout *layout, GError **error) {
    const Options *given = parsed;
    if (!given->path != !given->root)
        return gp_fail(error, GP_ERROR_CONFIG, "path and root go together; give both, or neither");
    if (given->path && !gp_template_names_frame(given->path))
        return gp_fail(
            error, GP_ERROR_CONFIG,
            "each result needs a file of its own; put {seq}, {stem} or {meta.KEY} in the path");
    return gp_broker_check(&given->broker, false, error) &&
           (!given->path || gp_writer_type(gp_template_node(given->path)->text, layout, error));
}

const GpBrokerOptions *gp_nats_sink_broker(const void *parsed) {
    return &((const Options *)parsed)->broker;
}

static char *destination(const void *parsed) {
    return gp_broker_describe(&((const Options *)parsed)->broker);
}

static GpSink *open_sink(const void *parsed, const GpIoSetup *setup, GError **error) {
    GpBroker *broker =
        gp_broker_open(&setup->context->log, &((const Options *)parsed)->broker, error);
    return broker
               ? g_memdup2(&(NatsSink){{.type = &gp_nats_sink}, parsed, broker}, sizeof(NatsSink))
               : NULL;
}

/* Writes the frame's file, and returns its path relative to the root. An existing file is never
 * replaced, since an earlier message may name it. */
static char *store(const NatsSink *sink, const GpFrame *frame, GError **error) {
    const Options *given = sink->options;
    g_autofree char *filled = gp_template_fill(given->path, frame, error);
    g_autofree char *path = filled ? gp_root_resolve(given->root, filled, error) : NULL;
    const GpWriterType *type = path ? gp_writer_type(path, &frame->layout, error) : NULL;
    g_autoptr(GpWriter) writer = type ? gp_writer_open(type, path, sink->base.warner, error) : NULL;
    g_auto(GpFrame) reordered = {0};
    bool ok = writer && (frame = gp_writer_order_colors(type, frame, &reordered, error)) &&
              type->write(writer, frame, error) && gp_writer_commit(writer, GP_VERIFY, true, error);
    return ok ? gp_root_relative(given->root, path, error) : NULL;
}

static bool write_frame(GpSink *base, const GpFrame *frame, GpTicket *ticket, GError **error) {
    const NatsSink *sink = (NatsSink *)base;
    g_autofree char *path = NULL;
    return (!sink->options->path || (path = store(sink, frame, error))) &&
           gp_work_publish(sink->broker, frame, (GpWorkPlace){.path = path}, base->cancel, error);
}

static void close_sink(GpSink *base) {
    gp_broker_close(((NatsSink *)base)->broker);
    g_free(base);
}

const GpSinkType gp_nats_sink = {
    {"nats", "Publishes results, or their paths, to NATS JetStream.", options, sizeof(Options)},
    .check = check,
    .destination = destination,
    .open = open_sink,
    .write = write_frame,
    .close = close_sink,
};
