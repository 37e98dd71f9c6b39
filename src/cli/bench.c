#include "cli/cli.h"
#include "engine/timing.h"

#include <stdio.h>

static gboolean as_json, resident_only;

static const GOptionEntry flags[] = {
    {"resident", 0, 0, G_OPTION_ARG_NONE, &resident_only, "Leave out the streamed time", NULL},
    {"json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print JSON", NULL},
    {0}};

static void print_json(const GpPipeline *pipeline, const GpDevice *device, const GpTiming *timing) {
    json_t *stages = json_array();
    for (int i = 0; i < pipeline->stage_count; i++)
        json_array_append_new(
            stages, json_pack("{ss sf}", "id", pipeline->stages[i].id, "ms", timing->stage_ms[i]));
    g_autoptr(json_t) json =
        json_pack("{ss ss sf sf si sI so}", "device", gp_device_names(device), "description",
                  device->description, "resident_ms", timing->resident_ms, "streamed_ms",
                  timing->streamed_ms, "slots", gp_cli_slots, "slot_device_bytes",
                  (json_int_t)timing->device_bytes, "stages", stages);
    if (resident_only)
        json_object_del(json, "streamed_ms");
    json_dumpf(json, stdout, JSON_REAL_PRECISION(5));
    putchar('\n');
}

static void print_text(const GpPipeline *pipeline, const GpDevice *device, const GpTiming *timing) {
    printf("device       %s (%s)\n", gp_device_names(device), device->description);
    printf("resident_ms  %.4f\n", timing->resident_ms);
    for (int i = 0; i < pipeline->stage_count; i++)
        printf("  %-22s %.4f\n", pipeline->stages[i].id, timing->stage_ms[i]);
    if (!resident_only)
        printf("streamed_ms  %.4f\n", timing->streamed_ms);
}

static int bench(GpContext *context, char **arguments, GError **error) {
    GpLayout layout = {0};
    if (!gp_cli_parse_layout(&layout, error) || !gp_cli_check_device_flags(error))
        return GP_EXIT_WRONG_USE;
    gp_cli_overrides.stages_only = true;
    g_autoptr(GpPipeline) pipeline =
        gp_pipeline_load(context, arguments[0], &gp_cli_overrides, error);
    if (!pipeline)
        return GP_EXIT_WRONG_USE;
    g_autoptr(GpDevice) device = gp_cli_open_device("auto", error);
    GpTiming timing;
    if (!device || !gp_time_pipeline(pipeline, &layout, device, resident_only ? 0 : gp_cli_slots,
                                     gp_cli_batch, &timing, error))
        return gp_exit_status(error);
    (as_json ? print_json : print_text)(pipeline, device, &timing);
    return GP_EXIT_DONE;
}

const GpCommand gp_bench_command = {
    "bench",
    "PIPELINE",
    "Time a pipeline's stages on random frames",
    1,
    1,
    (const GOptionEntry *const[]){gp_layout_flags, flags, gp_set_flags, gp_device_flags, NULL},
    bench};
