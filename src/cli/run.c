#include "cli/cli.h"
#include "cli/progress.h"
#include "cli/resume.h"
#include "config/shard.h"
#include "engine/dry_run.h"
#include "formats/write/output.h"
#include "io/file/pipe_source.h"

#include <stdio.h>

static char *report_path, *shard;
static gboolean resume;

static const GOptionEntry flags[] = {
    {"report", 0, 0, G_OPTION_ARG_FILENAME, &report_path,
     "Write counts, times and failures as JSON (- for standard output)", "FILE"},
    {"resume", 0, 0, G_OPTION_ARG_NONE, &resume, "Skip inputs whose outputs are up to date", NULL},
    {"shard", 0, 0, G_OPTION_ARG_FILENAME, &shard,
     "Take every Nth file from number I on; slurm for a job array's task", "I/N"},
    {0}};

static bool is_standard_output(const char *path) {
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

static bool open_report(GpOutput *output, GpPathGuard *path_guard, GError **error) {
    return !report_path || is_standard_output(report_path) ||
           (gp_path_guard_claim(path_guard, report_path, error) &&
            gp_output_open(output, report_path, error));
}

static bool write_report(GpOutput *output, const char *text, GError **error) {
    if (!output->path)
        return fputs(text, stdout) >= 0;
    return gp_output_write(output, text, strlen(text), error) &&
           gp_output_commit(output, GP_REPLACE, false, error);
}

static int run(GpContext *context, char **arguments, GError **error) {
    g_auto(GpProgress) progress;
    gp_progress_init(&progress);
    if (shard && !gp_shard_parse(shard, &context->shard, error))
        return GP_EXIT_WRONG_USE;
    g_autoptr(GpPipeline) pipeline =
        gp_pipeline_load(context, arguments[0], &gp_cli_overrides, error);
    if (!pipeline || !gp_cli_check_device_flags(error) || !gp_dry_run_check(pipeline, NULL, error))
        return GP_EXIT_WRONG_USE;
    if ((resume || shard) &&
        (pipeline->source != &gp_file_source ||
         gp_file_options_name_pipe((const GpFileOptions *)pipeline->source_options))) {
        gp_set_error(error, GP_ERROR_CONFIG, "%s needs a file source; leave the flag out",
                     resume ? "--resume" : "--shard");
        return GP_EXIT_WRONG_USE;
    }
    gp_pipeline_warn(pipeline);
    if (context->shard.count > 1 && pipeline->stateful_stage)
        gp_say("%s: warning: %s sees only this shard's frames", pipeline->name,
               pipeline->stateful_stage);
    GpFrameStats stats;
    gp_frame_stats_init(&stats, gp_progress_failure, &progress);
    g_autoptr(GpDevice) device = gp_cli_open_device("auto", error);
    g_auto(GpEndpoints) endpoints;
    gp_endpoints_init(&endpoints, context, device, &stats, false);
    g_auto(GpOutput) report_file = {0};
    if (!device ||
        (pipeline->has_code && !gp_dry_run_compile(pipeline, NULL, gp_target_of(device), error)) ||
        !gp_endpoints_open(&endpoints, pipeline, error) ||
        !open_report(&report_file, endpoints.io.path_guard, error))
        return gp_exit_status(error);
    if (resume)
        gp_resume(pipeline, endpoints.source, &progress.report);

    bool ok = gp_run_with_progress(pipeline, device, &endpoints, &progress, false, error);
    GpCounts counts = gp_frame_stats_read(&stats);
    if (report_path) {
        g_autofree char *text = gp_report_json(&progress.report, &counts, endpoints.io.warnings,
                                               pipeline, device, *error);
        ok &= write_report(&report_file, text, ok ? error : NULL);
    }
    return ok && counts.failed == 0 ? GP_EXIT_DONE : GP_EXIT_FAILED;
}

const GpCommand gp_run_command = {
    "run",
    "PIPELINE",
    "Run a pipeline until its source ends",
    1,
    1,
    (const GOptionEntry *const[]){gp_set_flags, gp_path_flags, gp_device_flags, flags, NULL},
    run};
