#include "cli/cli.h"
#include "cli/explain.h"
#include "config/yaml_reader.h"
#include "daemon/config.h"
#include "engine/dry_run.h"
#include "engine/engine.h"
#include "formats/write/writer.h"
#include "io/file/watch_source.h"
#include "plan/trial.h"
#include "util/path.h"
#include "util/text.h"

#include <stdio.h>

static gboolean explains, shows_code;
static char *target_name;

static const GOptionEntry flags[] = {
    {"explain", 0, 0, G_OPTION_ARG_NONE, &explains,
     "Show the steps after fusion, and the bytes that each moves", NULL},
    {"code", 0, 0, G_OPTION_ARG_NONE, &shows_code, "Explain, with the generated code", NULL},
    {"target", 0, 0, G_OPTION_ARG_FILENAME, &target_name,
     "Plan and compile for cpu, the default, or for a GPU such as sm_90", "NAME"},
    {0}};

static bool choose_target(GpTarget *target, GError **error) {
    guint64 architecture = 0;
    if (target_name && strcmp(target_name, "cpu") != 0 &&
        !(g_str_has_prefix(target_name, "sm_") &&
          g_ascii_string_to_unsigned(target_name + 3, 10, 75, 999, &architecture, NULL)))
        return gp_fail(error, GP_ERROR_CONFIG, "--target is '%s'; give cpu, or sm_75 or later",
                       target_name);
    *target = (GpTarget){architecture ? GP_TARGET_GPU : GP_TARGET_CPU, (int)architecture};
    return true;
}

static void print_row(const char *name, const GpValue *value, const char *remark) {
    g_autofree char *layout = gp_layout_describe(&value->layout),
                    *size = gp_format_bytes(value->bytes);
    printf("  %-22s %-34s %10s%s\n", name, layout, size, remark);
}

static void print_plan(const GpPlan *plan) {
    const GpPipeline *pipeline = plan->pipeline;
    if (plan->strip.is_part)
        printf("  blocks of %" G_GINT64_FORMAT " rows, with %zu more before and %zu after\n",
               pipeline->block.rows, plan->strip.before, plan->strip.after);
    print_row("source", gp_plan_value(plan, 0), "");
    for (GpPort port = {0, 0}; port.stage < pipeline->stage_count; port.stage++) {
        for (port.output = 0;
             port.output < gp_stage_output_count(pipeline->stages[port.stage].type);
             port.output++) {
            g_autofree char *name = gp_pipeline_port_name(pipeline, port);
            const GpValue *value = gp_plan_value(plan, gp_plan_port_value(plan, port));
            print_row(name, value,
                      value->delivered || value->last_reader >= 0 ? "" : "  (not read)");
        }
    }
    for (int i = 0; i < pipeline->sink_count; i++) {
        const GpSinkNode *sink = &pipeline->sinks[i];
        g_autofree char *name = gp_pipeline_port_name(pipeline, sink->from);
        g_autofree char *destination = sink->type->destination(sink->options);
        printf("  %s -> %s\n", name, destination);
    }
    g_autofree char *device = gp_format_bytes(plan->device_bytes),
                    *host = gp_format_bytes(plan->host_bytes);
    printf("Memory for each frame in flight (up to %d): about %s on the device and %s pinned\n",
           GP_DEFAULT_SLOTS, device, host);
}

static int pass_options(const GpPipeline *pipeline, GpTarget target, const char *why_not_shapes,
                        GError **error) {
    if (!gp_try_code(pipeline, target, error))
        return GP_EXIT_WRONG_USE;
    printf("%s: the options are valid\n", pipeline->name);
    gp_say("gpipe: shapes are not checked: %s", why_not_shapes);
    return GP_EXIT_DONE;
}

/* Fails if a watch source would read a sink's files, by trying one input's name. */
static bool check_unwatched(const GpPipeline *pipeline, GError **error) {
    g_autoptr(GpPathGuard) guard = gp_path_guard_new(false);
    g_auto(GpFrame) frame = {
        .input = gp_watch_sample_input(pipeline->source_options, pipeline->name, guard, error)};
    GpPlace place = pipeline->source_place;
    gp_source_add_meta(pipeline->source_options, &frame);
    bool ok = frame.input != NULL;
    for (int i = 0; ok && i < pipeline->sink_count; i++) {
        const GpSinkNode *sink = &pipeline->sinks[i];
        g_autofree char *path = sink->type->path ? sink->type->path(sink->options, &frame) : NULL;
        const GpWriterType *type = path ? gp_writer_type(path, NULL, NULL) : NULL;
        g_autofree char *companion = type && type->companion ? type->companion(path, &frame) : NULL;
        ok = (!path || gp_path_guard_check_unwatched(guard, path, error)) &&
             (!companion || gp_path_guard_check_unwatched(guard, companion, error));
        place = sink->place;
    }
    if (!ok)
        gp_prefix_place(error, place);
    return ok;
}

static int check_pipeline(const GpPipeline *pipeline, GError **error) {
    if (pipeline->source == &gp_watch_source && !check_unwatched(pipeline, error))
        return GP_EXIT_WRONG_USE;
    GpTarget target;
    if (!choose_target(&target, error))
        return GP_EXIT_WRONG_USE;
    gp_pipeline_warn(pipeline);
    g_auto(GpFrame) frame = {0};
    g_autoptr(GError) unknown = NULL;
    bool has_frame = gp_dry_run_frame(pipeline, &frame, &unknown);
    if (g_error_matches(unknown, GP_ERROR, GP_ERROR_DATA)) {
        g_propagate_error(error, g_steal_pointer(&unknown));
        return GP_EXIT_FAILED;
    }
    g_autofree char *input = frame.input ? gp_path_file(frame.input) : NULL;
    if (!has_frame || (pipeline->varies && !(input && g_file_test(input, G_FILE_TEST_EXISTS)))) {
        return pass_options(pipeline, target,
                            unknown ? unknown->message : "the parameters depend on each frame",
                            error);
    }
    g_autoptr(GpDevice) device = gp_device_open("cpu", NULL, error);
    if (!device)
        return gp_exit_status(error);
    g_autoptr(GpWarnings) warnings = gp_warnings_new(&pipeline->context->log);
    gp_warnings_start(warnings, pipeline->name);
    g_autoptr(GpPlan) plan =
        gp_dry_run_plan(&(GpPlanSetup){.pipeline = pipeline,
                                       .device = device,
                                       .target = &target,
                                       .compiles = pipeline->has_code || target_name,
                                       .warnings = warnings},
                        &frame, &unknown);
    if (g_error_matches(unknown, GP_ERROR, GP_ERROR_INCOMPLETE) && pipeline->source->carries_meta)
        return pass_options(pipeline, target, unknown->message, error);
    if (!plan) {
        g_propagate_error(error, g_steal_pointer(&unknown));
        return gp_exit_status(error);
    }
    printf("%s: valid\n", pipeline->name);
    print_plan(plan);
    if (explains || shows_code)
        gp_explain_plan(plan, shows_code);
    return GP_EXIT_DONE;
}

static int check_daemon(GpContext *context, const char *path, GError **error) {
    if (gp_cli_overrides.settings || gp_cli_overrides.inputs || gp_cli_overrides.output) {
        gp_set_error(error, GP_ERROR_CONFIG,
                     "%s is a daemon's file, which takes no flags; check one of its pipelines",
                     path);
        return GP_EXIT_WRONG_USE;
    }
    g_autoptr(GpConfig) config = gp_config_load(path, error);
    g_autoptr(GPtrArray) pipelines =
        config ? gp_config_load_pipelines(context, config, error) : NULL;
    int status = pipelines ? GP_EXIT_DONE : GP_EXIT_WRONG_USE;
    for (guint i = 0; status == GP_EXIT_DONE && i < pipelines->len; i++)
        status = check_pipeline(g_ptr_array_index(pipelines, i), error);
    return status;
}

static int check(GpContext *context, char **arguments, GError **error) {
    g_autoptr(GpNode) written = gp_yaml_load(arguments[0], error);
    if (gp_node_get(written, "pipelines"))
        return check_daemon(context, arguments[0], error);
    g_autoptr(GpPipeline) pipeline =
        written ? gp_pipeline_new(context, arguments[0], written, &gp_cli_overrides, error) : NULL;
    return pipeline ? check_pipeline(pipeline, error) : GP_EXIT_WRONG_USE;
}

const GpCommand gp_check_command = {
    "check", "FILE", "Validate a pipeline or a daemon's file without a GPU",
    1,       1,      (const GOptionEntry *const[]){gp_set_flags, gp_path_flags, flags, NULL},
    check};
