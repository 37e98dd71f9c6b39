#include "cli/cli.h"
#include "cli/progress.h"
#include "cli/remote/remote.h"
#include "frame/values.h"
#include "io/zmq/receiver.h"

#include <stdio.h>

static char *output, *dtype, *shape, *axes;
static int most;
static gboolean follow;

static const GOptionEntry flags[] = {
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Also save the frames, as a file sink would",
     "PATH"},
    {"count", 'n', 0, G_OPTION_ARG_INT, &most, "Stop after N frames", "N"},
    {"follow", 'f', 0, G_OPTION_ARG_NONE, &follow, "Go on after the end of a series", NULL},
    {"dtype", 0, 0, G_OPTION_ARG_FILENAME, &dtype, "The type, if messages do not say", "TYPE"},
    {"shape", 0, 0, G_OPTION_ARG_FILENAME, &shape, "And the shape, such as 256,1024", "SIZES"},
    {"axes", 0, 0, G_OPTION_ARG_FILENAME, &axes, "And the axes, such as byx", "LETTERS"},
    {0}};

typedef struct {
    GpSourceDefaults defaults;
    GpAddress address;
    int socket;
    GpWireFormat format;
    size_t max_frame_bytes;
} Options;

static const GpOption options[] = {
    GP_ADDRESS_OPTIONS(Options, address),
    {GP_OPTION(Options, socket, CHOICE), .choices = gp_receiver_socket_names},
    {GP_OPTION(Options, max_frame_bytes, BYTES), .fallback = "16G"},
    {GP_OPTION(Options, format, CHOICE), .choices = gp_source_wire_formats},
    GP_SOURCE_DEFAULT_OPTIONS,
    {0}};

typedef struct {
    GpContext *context;
    Options options;
    void *sink_options;
    GpPathGuard *path_guard;
    GpSink *sink;
    GpReceiver *receiver;
    GpReceiving settings;
    GHashTable *open_topics;
    GpFrameStats stats;
    int frames;
} Subscriber;

static bool open_sink(Subscriber *self, GError **error) {
    g_autoptr(GpNode) path = gp_node_new_argument(output, "-o");
    const GpComponent *file = &gp_file_sink.component;
    self->sink_options = g_malloc0(file->size);
    self->path_guard = gp_path_guard_new(false);
    return gp_options_parse(file->options, path, "-o", path->place, NULL,
                            &(GpResolver){.pipeline_name = "sub"}, self->sink_options, error) &&
           gp_file_sink.check(self->sink_options, NULL, error) &&
           (self->sink = gp_file_sink.open(
                self->sink_options,
                &(GpIoSetup){.context = self->context, .path_guard = self->path_guard}, error));
}

static bool open_subscriber(Subscriber *self, char **arguments, GError **error) {
    g_autoptr(GpNode) given = gp_remote_options(arguments[0], "sub");
    g_auto(GStrv) sizes = shape ? g_strsplit_set(shape, ",x", -1) : NULL;
    gp_set_arguments(given, "shape", gp_argument_list(sizes));
    gp_set_argument(given, "dtype", dtype);
    gp_set_argument(given, "axes", axes);
    if (!gp_options_parse(options, given, "sub", given->place, NULL,
                          &(GpResolver){.pipeline_name = "sub"}, &self->options, error) ||
        !gp_address_check(&self->options.address, error) || (output && !open_sink(self, error)))
        return false;
    if (arguments[1] && gp_receiver_socket_types[self->options.socket] != ZMQ_SUB)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "only a sub socket can choose a topic; leave it out");
    self->settings = (GpReceiving){self->options.defaults.layout, self->options.max_frame_bytes,
                                   .wire_format = self->options.format, .uses_shm = true};
    g_strlcpy(self->settings.prefix, arguments[1] ? arguments[1] : "",
              sizeof self->settings.prefix);
    return gp_receiving_check(&self->settings, gp_receiver_socket_types[self->options.socket],
                              error) &&
           (self->receiver = gp_receiver_open(self->context, &self->options.address,
                                              gp_receiver_socket_types[self->options.socket],
                                              self->settings.max_frame_bytes, error));
}

static void close_subscriber(Subscriber *self) {
    g_clear_pointer(&self->receiver, gp_receiver_close);
    if (self->sink)
        gp_file_sink.close(self->sink);
    if (self->sink_options)
        gp_options_clear(gp_file_sink.component.options, self->sink_options);
    g_free(self->sink_options);
    gp_path_guard_free(self->path_guard);
    gp_options_clear(options, &self->options);
    g_hash_table_unref(self->open_topics);
}

static void print_message(const GpMessage *message) {
    const GpHeader *header = &message->header;
    g_autofree char *text =
        header->is_end ? gp_header_of_end((uint64_t)MAX(header->frames, 0))
                       : gp_header_of_frame(&message->frame, (uint64_t)MAX(header->n, 0), "");
    g_autoptr(json_t) line =
        *message->topic ? json_pack("{so}", "topic", gp_json_text(message->topic)) : json_object();
    json_object_update_new(line, json_loads(text, 0, NULL));
    if (header->n < 0)
        json_object_del(line, "n");
    json_dumpf(line, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    (void)fflush(stdout);
}

static bool save(Subscriber *self, GpFrame *frame, GpTicket *ticket, GError **error) {
    bool is_aligned = (uintptr_t)frame->buffer.data % sizeof(double) == 0;
    return !self->sink || ((is_aligned || gp_frame_allocate(frame, frame->buffer.data, error)) &&
                           gp_file_sink.write(self->sink, frame, ticket, error));
}

/* Prints and saves one message. Returns whether to go on. */
static bool take_message(Subscriber *self) {
    GpMessage message;
    g_autoptr(GError) error = NULL;
    bool good = gp_receiver_read(self->receiver, &self->settings, &message, &error);
    bool was_gone = message.is_empty && message.header.is_shared;
    gp_receiver_answer(self->receiver, good && !was_gone ? "OK" : "ERROR");
    if (message.is_empty) {
        gp_frame_clear(&message.frame);
        return true;
    }
    gp_frame_stats_add_missing(&self->stats, (GpMissing){.messages = message.missing.messages});
    if (good)
        print_message(&message);
    if (message.header.is_end) {
        gp_frame_clear(&message.frame);
        g_hash_table_remove(self->open_topics, message.topic);
        if (self->sink && g_hash_table_size(self->open_topics) == 0)
            gp_file_sink.end_series(self->sink);
        return follow || g_hash_table_size(self->open_topics) > 0;
    }
    if (good)
        g_hash_table_add(self->open_topics, g_strdup(message.topic));
    GpTicket *ticket = gp_frame_stats_count_in(&self->stats, &message.frame, 0);
    if (!good || !save(self, &message.frame, ticket, &error))
        gp_ticket_fail(ticket, error->message);
    gp_ticket_unref(ticket);
    gp_frame_clear(&message.frame);
    return most <= 0 || (self->frames += good) < most;
}

static void say_failure(void *data, uint64_t seq, const char *input, const char *reason) {
    gp_say("%s (frame %" G_GUINT64_FORMAT ")", reason, seq);
}

static int subscribe(GpContext *context, char **arguments, GError **error) {
    context->log.skips_info = true; /* connects and disconnects are routine here */
    Subscriber self = {.context = context,
                       .open_topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    gp_frame_stats_init(&self.stats, say_failure, NULL);
    gp_catch_interruptions();
    bool opened = open_subscriber(&self, arguments, error);
    for (bool more = opened; more && !gp_is_interrupted();) {
        more = gp_receiver_wait(self.receiver, &self.settings)
                   ? take_message(&self)
                   : gp_sockets_check_admitted(context, error);
        gp_frame_stats_log_losses(&self.stats, &context->log, g_get_prgname(), false);
    }
    close_subscriber(&self);
    gp_frame_stats_log_losses(&self.stats, &context->log, g_get_prgname(), true);
    if (!opened || *error)
        return gp_exit_status(error);
    GpCounts counts = gp_frame_stats_read(&self.stats);
    return counts.failed > 0 || (output && counts.missing.messages > 0) ? GP_EXIT_FAILED
                                                                        : GP_EXIT_DONE;
}

const GpCommand gp_sub_command = {"sub",
                                  "ENDPOINT [TOPIC]",
                                  "Print or save a topic",
                                  1,
                                  2,
                                  (const GOptionEntry *const[]){flags, gp_remote_flags, NULL},
                                  subscribe};
