#include "engine/foreground.h"

#include "engine/dry_run.h"
#include "engine/engine.h"
#include "engine/report.h"
#include "io/zmq/socket.h"

#include <poll.h>

enum { PROGRESS_MS = 100, CLOSING_MS = 1, DRAIN_US = 10000000, NOTICE_US = 3000000 };

typedef struct {
    const GpPipeline *pipeline;
    GpEndpoints *endpoints;
    const GpRunSetup *setup;
    GpEngine *engine;
    gint64 shown_us, drain_deadline_us;
    uint64_t out;
    gint64 progress_us; /* when it last made progress; 0 once the notice is printed */
    GError *refusal;
} Run;

static bool awaits_consumer(const GpEndpoints *endpoints) {
    bool awaits = false;
    for (int i = 0; i < endpoints->count; i++)
        awaits |= gp_sink_queue_state(endpoints->sink_queues[i]).awaits_consumer;
    for (guint i = 0; i < endpoints->closing->len; i++)
        awaits |= gp_sink_queue_state(g_ptr_array_index(endpoints->closing, i)).awaits_consumer;
    return awaits;
}

static void check_progress(Run *run) {
    gint64 now = g_get_monotonic_time();
    if (now - run->shown_us < PROGRESS_MS * 900L)
        return;
    run->shown_us = now;
    GpCounts counts = gp_frame_stats_read(run->endpoints->io.stats);
    gp_frame_stats_log_losses(run->endpoints->io.stats, &run->pipeline->context->log,
                              run->pipeline->name, false);
    if (run->progress_us && (counts.out != run->out || !awaits_consumer(run->endpoints)))
        run->progress_us = now;
    if (run->progress_us && now - run->progress_us > NOTICE_US) {
        gp_log(&run->pipeline->context->log, LOG_WARNING, run->pipeline->name, "warning",
               "waiting for a consumer to connect or catch up");
        run->progress_us = 0;
    }
    run->out = counts.out;
    const GpRunSetup *setup = run->setup;
    if (setup->on_progress)
        setup->on_progress(setup->caller, &counts);
    bool is_refused = setup->ends_if_refused && !run->refusal &&
                      !gp_sockets_check_admitted(run->pipeline->context, &run->refusal);
    if (is_refused ||
        (!run->drain_deadline_us && setup->should_stop && setup->should_stop(setup->caller))) {
        run->drain_deadline_us = is_refused ? now : now + DRAIN_US;
        if (run->engine)
            gp_engine_drain(run->engine);
    }
    if (run->drain_deadline_us && now > run->drain_deadline_us)
        gp_endpoints_cancel(run->endpoints, true);
}

bool gp_run_to_end(const GpPipeline *pipeline, GpDevice *device, GpEndpoints *endpoints,
                   const GpRunSetup *setup, GError **error) {
    GpEngineSetup engine = {.pipeline = pipeline,
                            .device = device,
                            .slots = setup->slots,
                            .source = endpoints->source,
                            .sink_queues = endpoints->sink_queues,
                            .io = &endpoints->io,
                            .batch = setup->batch};
    gint64 now = g_get_monotonic_time();
    Run run = {.pipeline = pipeline,
               .endpoints = endpoints,
               .setup = setup,
               .engine = gp_engine_start(&engine, error),
               .shown_us = now,
               .progress_us = now};
    struct pollfd done = {.fd = run.engine ? gp_engine_done_fd(run.engine) : -1, .events = POLLIN};
    while (run.engine && poll(&done, 1, PROGRESS_MS) <= 0)
        check_progress(&run);
    bool cut_short = run.drain_deadline_us && !gp_source_is_live(pipeline->source);
    bool ok = run.engine && gp_engine_finish(g_steal_pointer(&run.engine), error);
    if (!ok && !run.drain_deadline_us)
        run.drain_deadline_us = g_get_monotonic_time() + DRAIN_US;
    for (gp_endpoints_start_closing(endpoints); !gp_endpoints_cleanup(endpoints);
         g_usleep(CLOSING_MS * 1000UL))
        check_progress(&run);
    GpCounts counts = gp_frame_stats_read(endpoints->io.stats);
    gp_frame_stats_log_losses(endpoints->io.stats, &pipeline->context->log, pipeline->name, true);
    if (g_error_matches(*error, GP_ERROR, GP_ERROR_DEVICE))
        g_prefix_error(error, "gpipe: %" G_GUINT64_FORMAT " frames lost: ", counts.lost);
    if (run.refusal) {
        g_clear_error(error);
        g_propagate_error(error, run.refusal);
        return false;
    }
    return ok &&
           (!cut_short ||
            gp_fail(
                error, GP_ERROR_IO,
                "gpipe: interrupted; the frames taken so far are written, and the rest are not"));
}

bool gp_run_pipeline(const GpPipeline *pipeline, GpDevice *device, const GpRunSetup *setup,
                     char **text, GError **error) {
    g_auto(GpReport) report;
    gp_report_init(&report);
    GpFrameStats stats;
    gp_frame_stats_init(&stats, gp_report_failure, &report);
    g_auto(GpEndpoints) endpoints;
    gp_endpoints_init(&endpoints, pipeline->context, device, &stats, false);
    if (!gp_dry_run_check(pipeline, NULL, error) ||
        (pipeline->has_code && !gp_dry_run_compile(pipeline, NULL, gp_target_of(device), error)) ||
        !gp_endpoints_open(&endpoints, pipeline, error))
        return false;
    bool ok = gp_run_to_end(pipeline, device, &endpoints, setup, error);
    GpCounts counts = gp_frame_stats_read(&stats);
    if (text)
        *text = gp_report_json(&report, &counts, endpoints.io.warnings, pipeline, device, *error);
    const json_t *first = json_object_get(json_array_get(report.failures, 0), "reason");
    return ok && (counts.failed == 0 ||
                  gp_fail(error, GP_ERROR_DATA,
                          "%s (%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " frames failed)",
                          json_string_value(first), counts.failed, counts.in));
}
