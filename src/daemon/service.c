#include "daemon/service.h"

#include "engine/dry_run.h"
#include "util/log.h"
#include "util/stamp.h"

#include <glib-unix.h>
#include <string.h>

enum { FIRST_BACK_OFF_US = 250000, LONGEST_BACK_OFF_US = 30000000 };

const char *const gp_service_state_names[] = {"running",  "reloading", "restarting",
                                              "finished", "stopping",  "stopped"};

static GArray *stamps_of(const GpPipeline *pipeline) {
    GArray *stamps =
        g_array_set_size(g_array_new(FALSE, TRUE, sizeof(GpStamp)), pipeline->files->len);
    for (guint i = 0; i < stamps->len; i++)
        gp_stamp_read(g_array_index(pipeline->files, GpFileUse, i).path,
                      &g_array_index(stamps, GpStamp, i));
    return stamps;
}

static bool has_same_files(const GpService *service) {
    g_autoptr(GArray) stamps = stamps_of(service->pipeline);
    for (guint i = 0; i < stamps->len; i++)
        if (!gp_stamp_equal(g_array_index(stamps, GpStamp, i),
                            g_array_index(service->stamps, GpStamp, i)))
            return false;
    return true;
}

static bool is_same_stage(const GpStageNode *a, const GpStageNode *b) {
    return a->type == b->type && a->inputs == b->inputs &&
           memcmp(a->from, b->from, (size_t)a->inputs * sizeof *a->from) == 0 &&
           (a->options && b->options ? gp_node_equal(a->options, b->options)
                                     : a->options == b->options);
}

/* How many of the first stages of `pipeline` compute what the running ones do. */
static int count_same_stages(const GpService *service, const GpPipeline *pipeline) {
    const GpPipeline *present = service->pipeline;
    int count = 0;
    while (count < MIN(pipeline->stage_count, present->stage_count) &&
           is_same_stage(&pipeline->stages[count], &present->stages[count]))
        count++;
    return has_same_files(service) ? count : 0;
}

/* Whether reloading `pipeline` would change nothing. Parameter files whose paths depend on the
 * frame cannot be checked, so with a live source they count as changed. */
static bool is_unchanged(const GpService *service, const GpPipeline *pipeline) {
    const GpPipeline *present = service->pipeline;
    return gp_node_equal(pipeline->root, present->root) &&
           strcmp(pipeline->name, present->name) == 0 &&
           strcmp(pipeline->path, present->path) == 0 &&
           !(pipeline->varies && gp_source_is_live(pipeline->source)) &&
           pipeline->files->len == present->files->len && has_same_files(service);
}

static void carry_stage_totals(GpService *service, const GpPipeline *pipeline) {
    int earlier[GP_MAX_STAGES];
    for (int i = 0; i < pipeline->stage_count; i++) {
        earlier[i] = service->pipeline->stage_count - 1;
        while (earlier[i] >= 0 &&
               strcmp(service->pipeline->stages[earlier[i]].id, pipeline->stages[i].id) != 0)
            earlier[i]--;
    }
    gp_frame_stats_move_stages(&service->stats, earlier, pipeline->stage_count);
}

static void set_drain_deadline(GpService *service) {
    service->drain_deadline_us =
        g_get_monotonic_time() + (gint64)(service->shared->config->drain_s * 1e6);
}

static void use_pipeline(GpService *service, GpPipeline *pipeline) {
    if (service->pipeline) {
        carry_stage_totals(service, pipeline);
        g_ptr_array_add(service->earlier, service->pipeline);
        g_array_unref(service->stamps);
        gp_preview_cache_clear(&service->previews);
        g_clear_pointer(&service->fused, json_decref); /* no engine is running */
        service->reloads++;
    }
    service->pipeline = pipeline;
    service->stamps = stamps_of(pipeline);
    gp_failure_log_name(&service->failures, pipeline->name);
    gp_pipeline_warn(pipeline);
}

static void restart_later(GpService *service, const GError *error) {
    gint64 now = g_get_monotonic_time();
    if (service->started_us && now - service->started_us > LONGEST_BACK_OFF_US)
        service->back_off_us = 0;
    service->started_us = 0;
    service->back_off_us = CLAMP(2 * service->back_off_us, FIRST_BACK_OFF_US, LONGEST_BACK_OFF_US);
    service->retry_us = now + service->back_off_us;
    service->state = GP_RESTARTING;
    g_free(service->problem);
    service->problem = g_strdup(error->message);
    gp_endpoints_close_source(&service->endpoints);
    gp_log(&service->shared->context->log, LOG_ERR, service->pipeline->name, "restart",
           "%s; trying again in %g s", error->message, (double)service->back_off_us * 1e-6);
}

/* The indices of the stages whose work a launch does. An adapter does not count as its stage. */
static json_t *stages_of(const GpPlan *plan, const GpLaunch *launch) {
    json_t *stages = json_array();
    for (guint i = 0; i < launch->shares->len; i++) {
        const GpStep *step = gp_plan_step(plan, g_array_index(launch->shares, GpShare, i).step);
        if (step->stage->type == plan->pipeline->stages[step->node].type)
            json_array_append_new(stages, json_integer(step->node));
    }
    return stages;
}

static bool contains(const json_t *array, const json_t *value) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), value))
            return true;
    return false;
}

static json_t *find_fused_stages(const GpPlan *plan) {
    json_t *fused = json_array();
    for (int i = 0; i < gp_plan_launch_count(plan); i++) {
        json_t *stages = stages_of(plan, gp_plan_launch(plan, i));
        if (json_array_size(stages) > 1 && !contains(fused, stages))
            json_array_append(fused, stages);
        json_decref(stages);
    }
    return fused;
}

/* These three observe the engine, on its threads. */
static void expect_preview(void *data, uint64_t number) {
    gp_preview_cache_expect(&((GpService *)data)->previews, number);
}

static void offer_preview(void *data, uint64_t number, int sink, const GpFrame *result) {
    gp_preview_cache_offer(&((GpService *)data)->previews, sink, result, number);
}

static void note_plan(void *data, const GpPlan *plan, const GpFrame *frame) {
    GpService *service = data;
    GP_LOCKED(&service->plan_lock);
    gp_frame_clear(&service->sample);
    service->sample = gp_frame_describe(frame);
    json_decref(service->fused);
    service->fused = find_fused_stages(plan);
}

static GpFrame copy_sample(GpService *service) {
    GP_LOCKED(&service->plan_lock);
    return gp_frame_describe(&service->sample);
}

static gboolean on_engine_done(int fd, GIOCondition condition, void *data);

/* Starts an engine on the prepared endpoints `fresh`. If that is NULL, it opens them itself. */
static void start(GpService *service, GpNewEndpoints *fresh) {
    GpEndpoints *endpoints = &service->endpoints;
    g_autoptr(GError) error = NULL;
    if (fresh ? gp_endpoints_install(endpoints, service->pipeline, fresh, &error)
              : gp_endpoints_open(endpoints, service->pipeline, &error)) {
        GpEngineSetup setup = {.pipeline = service->pipeline,
                               .device = service->shared->device,
                               .slots = service->shared->slots,
                               .batch = service->shared->batch,
                               .source = endpoints->source,
                               .sink_queues = endpoints->sink_queues,
                               .io = &endpoints->io,
                               .strip = &endpoints->strip,
                               .observer = {.data = service,
                                            .on_frame = expect_preview,
                                            .on_plan = note_plan,
                                            .on_result = offer_preview}};
        service->engine = gp_engine_start(&setup, &error);
    }
    set_drain_deadline(service);
    if (!service->engine) {
        restart_later(service, error);
        return;
    }
    g_unix_fd_add(gp_engine_done_fd(service->engine), G_IO_IN, on_engine_done, service);
    g_clear_pointer(&service->problem, g_free);
    service->started_us = g_get_monotonic_time();
    service->state = GP_RUNNING;
    gp_log(&service->shared->context->log, LOG_INFO, service->pipeline->name,
           fresh ? "reload" : "start", fresh ? "reloaded" : "started");
}

static void close_endpoints(GpService *service) {
    gp_new_endpoints_discard(&service->next_endpoints);
    if (service->next)
        g_ptr_array_add(service->earlier, g_steal_pointer(&service->next));
    gp_endpoints_start_closing(&service->endpoints);
}

static gboolean on_engine_done(int fd, GIOCondition condition, void *data) {
    GpService *service = data;
    GpServiceShared *shared = service->shared;
    g_autoptr(GError) error = NULL;
    gp_engine_finish(g_steal_pointer(&service->engine), &error);
    if (g_error_matches(error, GP_ERROR, GP_ERROR_DEVICE)) {
        if (!shared->device_error)
            shared->device_error = g_error_copy(error);
        gp_service_stop(service);
    }
    if (service->state == GP_STOPPING) {
        close_endpoints(service);
    } else if (service->state == GP_RELOADING) {
        use_pipeline(service, g_steal_pointer(&service->next));
        start(service, &service->next_endpoints);
        if (service->stops_after_reload)
            gp_service_stop(service);
    } else if (error) {
        restart_later(service, error);
    } else {
        service->state = GP_FINISHED;
        gp_endpoints_close_source(&service->endpoints);
        gp_log(&service->shared->context->log, LOG_INFO, service->pipeline->name, "finish",
               "its source has ended");
    }
    shared->on_change(shared->data);
    return G_SOURCE_REMOVE;
}

GpService *gp_service_new(GpServiceShared *shared, const GpEntry *entry, GpPipeline *pipeline) {
    GpService *service = g_new0(GpService, 1);
    service->shared = shared;
    service->entry = gp_entry_copy(entry);
    service->settings = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(service->settings, NULL);
    service->earlier = g_ptr_array_new_with_free_func((GDestroyNotify)gp_pipeline_free);
    gp_failure_log_init(&service->failures, &shared->context->log);
    gp_frame_stats_init(&service->stats, gp_failure_log_add, &service->failures);
    pthread_mutex_init(&service->plan_lock, NULL);
    gp_preview_cache_init(&service->previews);
    gp_endpoints_init(&service->endpoints, shared->context, shared->device, &service->stats, true);
    gp_rate_meter_update(&service->rate_meter, &service->stats, 0, false);
    use_pipeline(service, pipeline);
    start(service, NULL);
    return service;
}

void gp_service_free(GpService *service) {
    gp_failure_log_flush(&service->failures, true);
    gp_frame_stats_log_losses(&service->stats, &service->shared->context->log,
                              service->pipeline->name, true);
    gp_endpoints_clear(&service->endpoints);
    gp_preview_cache_clear(&service->previews);
    g_ptr_array_unref(service->earlier);
    gp_pipeline_free(service->pipeline);
    g_array_unref(service->stamps);
    g_ptr_array_unref(service->settings);
    gp_entry_clear(&service->entry);
    gp_frame_clear(&service->sample);
    json_decref(service->fused);
    g_free(service->problem);
    g_free(service);
}

/* Ends the running engine for a reload. If the source is being replaced, this engine first drains
 * it; otherwise its queued frames wait for the next engine. */
static void end_engine_for_reload(GpService *service) {
    service->reload = (GpReload){service->next, count_same_stages(service, service->next)};
    gp_engine_expect_reload(service->engine, &service->reload);
    if (!service->next_endpoints.source) {
        gp_engine_stop(service->engine);
        return;
    }
    gp_engine_drain(service->engine);
    for (int i = 0; i < service->endpoints.count; i++)
        gp_sink_queue_set_unbounded(service->endpoints.sink_queues[i], true);
}

bool gp_service_change(GpService *service, GpPipeline *given, bool *differs, GError **error) {
    g_autoptr(GpPipeline) pipeline = given;
    *differs = !is_unchanged(service, pipeline);
    if (!*differs) {
        service->retry_us = 0;
        return true;
    }
    g_auto(GpFrame) sample = copy_sample(service);
    bool same_frames = sample.layout.rank > 0 && pipeline->source == service->pipeline->source &&
                       gp_source_is_live(pipeline->source) &&
                       pipeline->source_options->layout.rank == 0;
    if (!gp_dry_run_check(pipeline, same_frames ? &sample : NULL, error) ||
        !gp_dry_run_compile(pipeline, same_frames ? &sample : NULL,
                            gp_target_of(service->endpoints.io.device), error) ||
        !gp_endpoints_prepare(&service->endpoints, pipeline, &service->next_endpoints, error))
        return false;
    if (service->engine) {
        service->next = g_steal_pointer(&pipeline);
        service->state = GP_RELOADING;
        end_engine_for_reload(service);
    } else {
        use_pipeline(service, g_steal_pointer(&pipeline));
        start(service, &service->next_endpoints);
    }
    return true;
}

void gp_service_stop(GpService *service) {
    service->stops_after_reload = service->state == GP_RELOADING && !service->shared->device_error;
    if (service->state >= GP_STOPPING || service->stops_after_reload)
        return;
    service->state = GP_STOPPING;
    set_drain_deadline(service);
    if (!service->engine)
        close_endpoints(service);
    else if (service->shared->device_error)
        gp_engine_stop(service->engine);
    else
        gp_engine_drain(service->engine);
}

GpBacklog gp_service_backlog(const GpService *service) {
    GpSource *source = service->endpoints.source;
    return source && gp_source_is_live(source->type) ? source->type->backlog(source)
                                                     : (GpBacklog){0};
}

json_t *gp_service_fused_stages(GpService *service) {
    GP_LOCKED(&service->plan_lock);
    return service->fused ? json_deep_copy(service->fused) : json_array();
}

/* A sink that drops does not count as stalled while it waits for its consumer. */
static void update_rate_meter(GpService *service) {
    GpEngineState engine = service->engine ? gp_engine_state(service->engine) : (GpEngineState){0};
    bool has_work = engine.taken > engine.handled || gp_service_backlog(service).frames > 0,
         awaits_consumer = false;
    uint64_t steps = engine.handled;
    for (int i = 0; i < service->endpoints.count; i++) {
        GpSinkQueueState queue = gp_sink_queue_state(service->endpoints.sink_queues[i]);
        has_work |= queue.frames > 0 && !(queue.drops && queue.awaits_consumer);
        awaits_consumer |= queue.awaits_consumer && !queue.drops;
        steps += queue.handled;
    }
    service->rate_meter.awaits_consumer = awaits_consumer;
    gp_rate_meter_update(&service->rate_meter, &service->stats, steps, has_work);
}

void gp_service_tick(GpService *service) {
    gint64 now = g_get_monotonic_time();
    if (service->state == GP_RESTARTING && now >= service->retry_us) {
        service->restarts++;
        start(service, NULL);
    }
    if (now >= service->drain_deadline_us) {
        gp_endpoints_cancel(&service->endpoints, service->state == GP_STOPPING);
        if (service->state == GP_STOPPING && service->engine)
            gp_engine_stop(service->engine);
    }
    if (gp_endpoints_cleanup(&service->endpoints)) {
        g_ptr_array_set_size(service->earlier, 0);
        if (service->state == GP_STOPPING && !service->engine)
            service->state = GP_STOPPED;
    }
    update_rate_meter(service);
    gp_failure_log_flush(&service->failures, false);
    gp_frame_stats_log_losses(&service->stats, &service->shared->context->log,
                              service->pipeline->name, false);
}
