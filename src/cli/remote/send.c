/* `gpipe send`: builds a pipeline from a file source to a zmq or nats sink, out of flags. */
#include "cli/cli.h"
#include "cli/file_flags.h"
#include "cli/progress.h"
#include "cli/remote/remote.h"
#include "cli/remote/replay.h"
#include "cli/remote/submit.h"

static char *topic, *numbers;
static double rate;
static int repeats = 1;
static gboolean no_end, timing;

/* In the order of GpReplayNumbers. */
static const char *const numberings[] = {"auto", "stored", "new", NULL};

static const GOptionEntry flags[] = {
    {"topic", 0, 0, G_OPTION_ARG_FILENAME, &topic, "Put this before each header", "TOPIC"},
    {"rate", 0, 0, G_OPTION_ARG_DOUBLE, &rate, "Send this many frames a second; 0 for no limit",
     "HZ"},
    {"timing", 0, 0, G_OPTION_ARG_NONE, &timing, "Send frames as far apart as they were recorded",
     NULL},
    {"numbers", 0, 0, G_OPTION_ARG_FILENAME, &numbers,
     "Each frame's seq and time: stored or new. auto is stored for HDF5 and Zarr", "WHICH"},
    {"repeat", 0, 0, G_OPTION_ARG_INT, &repeats, "Send the files N times; 0 for ever", "N"},
    {"no-end", 0, 0, G_OPTION_ARG_NONE, &no_end, "Leave the series open", NULL},
    {0}};

static GpNode *part(const char *name, GpNode *options) {
    GpNode *map = gp_argument_map();
    gp_set_arguments(map, name, options);
    return map;
}

static GpNode *sink_for(const char *endpoint) {
    if (gp_is_nats_url(endpoint))
        return part("nats", gp_submit_options(endpoint, topic));
    GpNode *sink = gp_remote_options(endpoint, "push");
    gp_set_argument(sink, "topic", topic);
    gp_set_argument(sink, "wait_for",
                    g_ascii_strcasecmp(gp_node_get(sink, "socket")->text, "pub") == 0 ? "1" : NULL);
    gp_set_argument(sink, "queue_bytes", "64M");
    return part("zmq", sink);
}

static GpPipeline *make_pipeline(GpContext *context, char **arguments, GError **error) {
    GpNode *source = gp_file_flag_options();
    gp_set_arguments(source, "path", gp_argument_list(arguments + 1));
    GpNode *sinks = gp_argument_list((char *[]){NULL});
    gp_node_append(sinks, sink_for(arguments[0]));
    g_autoptr(GpNode) root = part("source", part("file", source));
    gp_set_arguments(root, "sinks", sinks);
    return gp_pipeline_new(context, "", root, &(GpOverrides){.name = g_get_prgname()}, error);
}

static GpReplayNumbers choose_numbers(void) {
    GpReplayNumbers choice = GP_NUMBERS_AUTO;
    while (numbers && numberings[choice] && strcmp(numberings[choice], numbers) != 0)
        choice++;
    return choice;
}

static GpSource *replay(const GpPipeline *pipeline, GpSource *files) {
    return gp_replay_new(pipeline, files,
                         (GpReplayOptions){.rate = rate,
                                           .repeats = repeats,
                                           .no_end = no_end,
                                           .keeps_timing = timing,
                                           .numbers = choose_numbers()});
}

static int submit_files(GpContext *context, char **arguments, GError **error) {
    g_autoptr(GpPipeline) pipeline = make_pipeline(context, arguments, error);
    if (!pipeline)
        return GP_EXIT_WRONG_USE;
    GpIoSetup io = {.context = pipeline->context, .pipeline_name = pipeline->name};
    GpSource *files = replay(pipeline, gp_file_source.open(pipeline->source_options, &io, error));
    int status = gp_submit(pipeline, files, error);
    files->type->close(files);
    return status;
}

static int send_files(GpContext *context, char **arguments, GError **error) {
    if (!(rate >= 0) || repeats < 0) {
        gp_set_error(error, GP_ERROR_CONFIG, "--rate and --repeat cannot be negative");
        return GP_EXIT_WRONG_USE;
    }
    const char *problem = timing && rate > 0              ? "give --timing or --rate, but not both"
                          : !numberings[choose_numbers()] ? "--numbers takes auto, stored or new"
                          : g_strv_contains((const char *const *)arguments, "-")
                              ? "only `gpipe run` reads the standard input"
                              : NULL;
    if (problem) {
        gp_set_error(error, GP_ERROR_CONFIG, "%s", problem);
        return GP_EXIT_WRONG_USE;
    }
    g_autoptr(GpNode) file_options = gp_file_flag_options();
    if (!gp_submit_check_flags(arguments[0], gp_node_get(file_options, "stack") != NULL, error))
        return GP_EXIT_WRONG_USE;
    if (gp_is_nats_url(arguments[0]))
        return submit_files(context, arguments, error);
    context->log.skips_info = true; /* connects and disconnects are routine here */
    g_auto(GpProgress) progress;
    gp_progress_init(&progress);
    GpFrameStats stats;
    gp_frame_stats_init(&stats, gp_progress_failure, &progress);
    g_autoptr(GpPipeline) pipeline = make_pipeline(context, arguments, error);
    g_autoptr(GpDevice) device = pipeline ? gp_device_open("cpu", NULL, error) : NULL;
    g_auto(GpEndpoints) endpoints;
    gp_endpoints_init(&endpoints, context, device, &stats, false);
    if (!device || !gp_endpoints_open(&endpoints, pipeline, error))
        return gp_exit_status(error);
    endpoints.source = replay(pipeline, endpoints.source);
    return gp_run_with_progress(pipeline, device, &endpoints, &progress, true, error) &&
                   gp_frame_stats_read(&stats).failed == 0
               ? GP_EXIT_DONE
               : GP_EXIT_FAILED;
}

const GpCommand gp_send_command = {
    "send",
    "ENDPOINT FILE...",
    "Send files as frames",
    2,
    G_MAXINT,
    (const GOptionEntry *const[]){flags, gp_file_flags, gp_remote_flags, gp_submit_flags, NULL},
    send_files};
