#include "cli/progress.h"

#include "cli/cli.h"
#include "engine/foreground.h"
#include "util/text.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static atomic_bool interrupted;

static void note_signal(int number) {
    interrupted = true;
}

void gp_catch_interruptions(void) {
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool gp_is_interrupted(void) {
    return interrupted;
}

void gp_progress_init(GpProgress *progress) {
    *progress = (GpProgress){0};
    gp_report_init(&progress->report);
}

void gp_progress_clear(GpProgress *progress) {
    gp_report_clear(&progress->report);
    g_free(progress->last_reason);
}

static void print_repeats(GpProgress *progress) {
    if (progress->repeats > 0)
        gp_say("gpipe: %" PRIu64 " more frame%s failed for the same reason", progress->repeats,
               progress->repeats == 1 ? "" : "s");
    progress->repeats = 0;
}

void gp_progress_failure(void *data, uint64_t seq, const char *input, const char *reason) {
    GpProgress *progress = data;
    gp_report_failure(&progress->report, seq, input, reason);
    if (g_strcmp0(reason, progress->last_reason) == 0) {
        progress->repeats++;
        return;
    }
    print_repeats(progress);
    g_free(progress->last_reason);
    progress->last_reason = g_strdup(reason);
    bool name_input = input && !strstr(reason, input);
    gp_say("%s (frame %" PRIu64 "%s%s)", reason, seq, name_input ? ", " : "",
           name_input ? input : "");
}

static void print_progress(void *report, const GpCounts *counts) {
    if (!isatty(STDERR_FILENO))
        return;
    double elapsed = gp_report_seconds(report);
    g_autofree char *rate = gp_format_bytes((size_t)((double)counts->bytes_in / elapsed));
    (void)fprintf(stderr,
                  "\r\033[K%" PRIu64 " in, %" PRIu64 " out, %" PRIu64 " failed, %s/s, %.1f s",
                  counts->in, counts->out, counts->failed, rate, elapsed);
}

static void print_summary(GpProgress *progress, const GpCounts *counts, const GpPipeline *pipeline,
                          const GpDevice *device) {
    const GpReport *report = &progress->report;
    print_repeats(progress);
    for (int i = 0; i < pipeline->stage_count; i++)
        if (counts->stages[i].clipped > 0)
            gp_say("gpipe: %s clipped %" PRIu64 " value%s", pipeline->stages[i].id,
                   counts->stages[i].clipped, counts->stages[i].clipped == 1 ? "" : "s");
    if (report->skipped_inputs > 0)
        gp_say("gpipe: skipped %" PRIu64 " input%s whose outputs are up to date",
               report->skipped_inputs, report->skipped_inputs == 1 ? "" : "s");
    if (counts->failed > 0)
        gp_say("gpipe: %" PRIu64 " of %" PRIu64 " frames failed", counts->failed, counts->in);
    else if (isatty(STDERR_FILENO))
        gp_say("gpipe: %" PRIu64 " frame%s in %.2f s on %s", counts->out,
               counts->out == 1 ? "" : "s", gp_report_seconds(report), gp_device_names(device));
}

static bool should_stop(void *data) {
    return interrupted;
}

bool gp_run_with_progress(const GpPipeline *pipeline, GpDevice *device, GpEndpoints *endpoints,
                          GpProgress *progress, bool ends_if_refused, GError **error) {
    gp_catch_interruptions();
    GpRunSetup setup = {.slots = gp_cli_slots,
                        .batch = gp_cli_batch,
                        .ends_if_refused = ends_if_refused,
                        .caller = &progress->report,
                        .should_stop = should_stop,
                        .on_progress = print_progress};
    bool ok = gp_run_to_end(pipeline, device, endpoints, &setup, error);
    GpCounts counts = gp_frame_stats_read(endpoints->io.stats);
    print_summary(progress, &counts, pipeline, device);
    return ok;
}
