#include "cli/cli.h"
#include "core/text.h"
#include "engine/ends.h"
#include "engine/engine.h"

#include <stdio.h>

static void print_row(const char *name, const GpValue *value, const char *remark) {
    g_autofree char *layout = gp_layout_describe(&value->layout),
                    *size = gp_format_bytes(value->bytes);
    printf("  %-22s %-34s %10s%s\n", name, layout, size, remark);
}

static void print_plan(const GpPlan *plan) {
    const GpPipeline *pipeline = plan->pipeline;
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
        printf("  %s -> %s\n", name, sink->type->destination(sink->options));
    }
    g_autofree char *device = gp_format_bytes(plan->device_bytes),
                    *host = gp_format_bytes(plan->host_bytes);
    printf("Memory for each frame in flight (up to %d): about %s on the device and %s pinned\n",
           GP_DEFAULT_SLOTS, device, host);
}

static int check(char **arguments, GError **error) {
    g_autoptr(GpPipeline) pipeline = gp_pipeline_load(arguments[0], &gp_cli_overrides, error);
    if (!pipeline)
        return GP_EXIT_WRONG_USE;
    g_auto(GpFrame) frame = {0};
    g_autoptr(GError) unknown = NULL;
    bool previewed = gp_preview_frame(pipeline, &frame, &unknown);
    if (g_error_matches(unknown, GP_ERROR, GP_ERROR_DATA)) {
        g_propagate_error(error, g_steal_pointer(&unknown));
        return GP_EXIT_FAILED;
    }
    if (!previewed ||
        (pipeline->varies && !(frame.input && g_file_test(frame.input, G_FILE_TEST_EXISTS)))) {
        printf("%s: the options are valid\n", pipeline->name);
        gp_say("gpipe: shapes are not checked: %s",
               unknown ? unknown->message : "the parameters depend on each frame");
        return GP_EXIT_DONE;
    }
    g_autoptr(GpDevice) device = gp_device_open("cpu", NULL, error);
    g_autoptr(GpPlan) plan = device ? gp_plan_new(pipeline, &frame, device, error) : NULL;
    if (!plan)
        return gp_exit_status(error);
    printf("%s: valid\n", pipeline->name);
    print_plan(plan);
    return GP_EXIT_DONE;
}

const GpCommand gp_check_command = {
    "check", "PIPELINE", "Validate a pipeline without a GPU, and print its shapes and memory",
    1,       1,          (const GOptionEntry *const[]){gp_set_flags, gp_path_flags, NULL},
    check};
