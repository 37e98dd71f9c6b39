#include "cli/remote/submit.h"

#include "cli/cli.h"
#include "cli/remote/remote.h"
#include "cli/remote/replay.h"
#include "io/nats/shared_root.h"
#include "io/nats/work.h"

static char *subject, *root, *credentials, *ca, *certificate, *key;

const GOptionEntry gp_submit_flags[] = {
    {"subject", 0, 0, G_OPTION_ARG_FILENAME, &subject,
     "For a nats:// or tls:// endpoint: the queue's subject", "SUBJECT"},
    {"root", 0, 0, G_OPTION_ARG_FILENAME, &root, "For NATS: send the files' paths from this folder",
     "FOLDER"},
    {"credentials", 0, 0, G_OPTION_ARG_FILENAME, &credentials, "For NATS: a .creds file", "FILE"},
    {"ca", 0, 0, G_OPTION_ARG_FILENAME, &ca, "For NATS: the certificates to trust", "FILE"},
    {"certificate", 0, 0, G_OPTION_ARG_FILENAME, &certificate, "For NATS: this side's certificate",
     "FILE"},
    {"key", 0, 0, G_OPTION_ARG_FILENAME, &key, "And its key", "FILE"},
    {0}};

bool gp_is_nats_url(const char *endpoint) {
    return g_str_has_prefix(endpoint, "nats://") || g_str_has_prefix(endpoint, "tls://");
}

bool gp_submit_check_flags(const char *endpoint, bool stacks, GError **error) {
    if (!gp_is_nats_url(endpoint) && (subject || root || credentials || ca || certificate || key))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "a flag is for NATS; give an endpoint such as nats://127.0.0.1:4222");
    return !(root && stacks) ||
           gp_fail(error, GP_ERROR_CONFIG,
                   "--stack cannot go with --root; give the workers' source that `stack`");
}

GpNode *gp_submit_options(const char *url, const char *topic) {
    GpNode *options = gp_argument_map();
    gp_set_argument(options, "url", url);
    gp_set_argument(options, "subject", subject ? subject : topic);
    gp_set_argument(options, "credentials", credentials);
    gp_set_argument(options, "ca", ca);
    gp_set_argument(options, "certificate", certificate);
    gp_set_argument(options, "key", key);
    return options;
}

static bool submit_frame(GpBroker *broker, GpSource *files, GpFrame *frame, GError **error) {
    GpCancel never_cancelled = {false, false};
    g_autofree char *path = root ? gp_root_relative(root, frame->input, error) : NULL;
    const GpFileLayout *split = &gp_replay_reader(files)->split;
    GpWorkPlace place = {.path = path,
                         .index = frame->index_in_input,
                         .is_new = true,
                         .split = split->rank > 0 ? split : NULL};
    if (root)
        g_clear_pointer(&frame->meta, json_decref); /* the worker reads it from the file */
    return (root ? path != NULL
                 : gp_frame_allocate(frame, NULL, error) &&
                       files->type->read(files, frame->buffer.data, error)) &&
           gp_work_publish(broker, frame, place, &never_cancelled, error);
}

int gp_submit(const GpPipeline *pipeline, GpSource *files, GError **error) {
    g_autoptr(GpBroker) broker = gp_broker_open(
        &pipeline->context->log, gp_nats_sink_broker(pipeline->sinks[0].options), error);
    int status = broker ? GP_EXIT_DONE : GP_EXIT_FAILED;
    for (GpNext next = GP_NEXT_NOTHING; broker && next != GP_NEXT_END && next != GP_NEXT_CLOSED;) {
        g_auto(GpFrame) frame = {0};
        g_autoptr(GError) problem = NULL;
        next = files->type->next(files, &frame, &problem);
        if (next == GP_NEXT_FRAME)
            submit_frame(broker, files, &frame, &problem);
        if (problem) {
            bool names_input = !frame.input || strstr(problem->message, frame.input);
            gp_say("%s%s%s", names_input ? "" : frame.input, names_input ? "" : ": ",
                   problem->message);
            status = GP_EXIT_FAILED;
        }
    }
    return status;
}
