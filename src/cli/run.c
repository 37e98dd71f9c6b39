#include "cli/cli.h"
#include "cli/report.h"
#include "cli/resume.h"
#include "engine/ends.h"
#include "engine/engine.h"
#include "formats/output.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

enum { PROGRESS_MS = 100 };

static char *report_path;
static gboolean resume;

static const GOptionEntry flags[] = {
    {"report", 0, 0, G_OPTION_ARG_FILENAME, &report_path,
     "Write counts, times and failures as JSON (- for standard output)", "FILE"},
    {"resume", 0, 0, G_OPTION_ARG_NONE, &resume, "Skip inputs whose outputs are up to date", NULL},
    {0}};

static atomic_int interruption;

static void note_signal(int number) {
    atomic_store(&interruption, number);
}

/* The first signal finishes the frames in flight, and a second ends the process. */
static void catch_signals(void) {
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

/* When the pipeline declares its frames, stages that cannot take them are its own fault. With
 * files that describe themselves, or parameters per scene, they are one frame's. */
static bool check_ahead(const GpPipeline *pipeline, GError **error) {
    const GpLayout *declared = &pipeline->source_options->layout;
    g_auto(GpFrame) frame = {0};
    if (declared->rank == 0 || !gp_preview_frame(pipeline, &frame, NULL) ||
        frame.layout.dtype != declared->dtype || frame.layout.rank != declared->rank)
        return true;
    g_autoptr(GError) problem = NULL;
    g_autoptr(GpPlan) plan =
        pipeline->varies ? NULL : gp_plan_new(pipeline, &frame, NULL, &problem);
    if (!g_error_matches(problem, GP_ERROR, GP_ERROR_CONFIG))
        return true;
    g_propagate_error(error, g_steal_pointer(&problem));
    return false;
}

static bool run_engine(const GpEngineSetup *setup, const GpReport *report, GError **error) {
    catch_signals();
    GpEngine *engine = gp_engine_start(setup, error);
    if (!engine)
        return false;
    struct pollfd done = {.fd = gp_engine_done_fd(engine), .events = POLLIN};
    bool stopped = false;
    while (poll(&done, 1, PROGRESS_MS) <= 0) {
        GpCounts counts = gp_accounts_read(setup->accounts);
        gp_report_progress(report, &counts);
        if (atomic_load(&interruption) && !stopped) {
            stopped = true;
            gp_engine_stop(engine);
        }
    }
    return gp_engine_finish(engine, error) &&
           (!stopped ||
            gp_fail(
                error, GP_ERROR_IO,
                "gpipe: interrupted; the frames taken so far are written, and the rest are not"));
}

static bool is_standard_output(const char *path) {
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

static bool open_report(GpOutput *output, GpLedger *ledger, GError **error) {
    return !report_path || is_standard_output(report_path) ||
           (gp_ledger_claim(ledger, report_path, error) &&
            gp_output_open(output, report_path, error));
}

static bool write_report(GpOutput *output, const char *text, GError **error) {
    if (!output->path)
        return fputs(text, stdout) >= 0;
    return gp_output_write(output, text, strlen(text), error) &&
           gp_output_commit(output, GP_REPLACE, false, error);
}

static int run(char **arguments, GError **error) {
    g_auto(GpReport) report;
    gp_report_init(&report);
    g_autoptr(GpPipeline) pipeline = gp_pipeline_load(arguments[0], &gp_cli_overrides, error);
    if (!pipeline || !gp_cli_check_device_flags(error) || !check_ahead(pipeline, error))
        return GP_EXIT_WRONG_USE;
    if (resume && pipeline->source != &gp_file_source) {
        gp_set_error(error, GP_ERROR_CONFIG, "--resume needs a file source; leave the flag out");
        return GP_EXIT_WRONG_USE;
    }
    GpAccounts accounts;
    gp_accounts_init(&accounts, gp_report_failure, &report);
    g_autoptr(GpDevice) device = gp_cli_open_device(error);
    g_auto(GpEnds) ends = {0};
    g_auto(GpOutput) report_file = {0};
    if (!device || !gp_ends_open(&ends, pipeline, error) ||
        !open_report(&report_file, ends.context.ledger, error))
        return gp_exit_status(error);
    if (resume)
        ends.source = gp_resume_source(pipeline, ends.source, &report);

    GpEngineSetup setup = {
        pipeline, device, gp_cli_slots, ends.source, ends.sinks, ends.context.ledger, &accounts};
    bool ok = run_engine(&setup, &report, error);
    GpCounts counts = gp_accounts_read(&accounts);
    gp_report_summary(&report, &counts, pipeline, device);
    if (report_path) {
        g_autofree char *text = gp_report_json(&report, &counts, pipeline, device, *error);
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
