/* Threads. The feeder asks the source for each frame and submits it to the next device's executor,
 * which reads the data into a slot and queues the work. It alone uses the source and the executors.
 * The collector waits for the jobs in that order, puts each result in its sink's queue, and waits
 * until those queues have room. It then hands the job back, and the feeder releases the slot. So a
 * slow sink holds up the collector, that uses up the slots, and that holds up the source. Each sink
 * queue has a thread of its own.
 *
 * Small frames that the source already has go as a batch, which is one slot and one item for the
 * collector. The feeder starts an open batch before it does anything that could wait.
 *
 * While small frames come singly, the feeder also does the collector's work for them. It does so
 * only when the collector has no job, which keeps the order.
 *
 * States. The engine runs until the source ends or breaks, or until `stopping` is set by
 * gp_engine_stop, by gp_engine_drain on files, or by a failed device. The feeder then flushes the
 * rows that a strip holds and the frames that ordered stages hold, and sends the collector a NULL.
 * The collector finishes its jobs and signals `done_fd`. At the end of a series the feeder flushes
 * in the same way, waits until the devices are idle and tells the sinks; a service then goes on. */
#include "engine/engine.h"

#include "frame/missing.h"
#include "util/log.h"
#include "util/queue.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { SMALL_BYTES = 4 << 20 };

/* A job, or the first of a batch, as the queues between the threads carry it. */
typedef struct {
    GpJob *job;
    uint64_t number; /* for the observer */
    bool is_flush;
} NumberedJob;

struct GpEngine {
    GpEngineSetup setup;
    GpShareGroup share_groups[GP_MAX_SINKS];
    pthread_t feeder, collector;
    int done_fd;

    /* The feeder's. */
    GpSource *source; /* the setup's, or a strip source that wraps it */
    GpExecutor *executors[GP_MAX_DEVICES];
    NumberedJob jobs[GP_MAX_DEVICES][GP_MAX_SLOTS];
    int device_count, next_device;
    NumberedJob *open_batch;
    const GpPlan *observed_plan;
    json_int_t position; /* the `series` tag of the last frame */
    GError *source_error;

    GpQueue submitted; /* of NumberedJob, to the collector; NULL ends it */
    GpQueue collected; /* of GpJob, back to the feeder */
    atomic_bool stopping;
    atomic_bool has_failure; /* since the last strip ended */
    _Atomic(GError *) device_error;
    _Atomic uint64_t taken, handled;
    /* In this series: whether a frame has been processed, and whether each sink has had a result.
     */
    atomic_bool has_processed, has_result[GP_MAX_SINKS];
};

/* Takes the error with which a frame's ticket has been failed. A device's error ends the engine. */
static void note_failure(GpEngine *engine, GError *error) {
    engine->has_failure = true;
    GError *none = NULL;
    if (error->code == GP_ERROR_DEVICE &&
        atomic_compare_exchange_strong(&engine->device_error, &none, error))
        gp_engine_stop(engine);
    else
        g_error_free(error);
}

static void wait_for_sink_queues(const GpEngine *engine) {
    for (int i = 0; i < engine->setup.pipeline->sink_count; i++)
        gp_sink_queue_wait_for_room(engine->setup.sink_queues[i]);
}

static GpWarner sink_warner(const GpEngine *engine, int sink) {
    g_autofree char *name = g_strdup_printf("sink_%d", sink);
    return gp_warner(engine->setup.io->warnings, name);
}

/* What comes straight from the source is no result of gpipe's, and the host cannot look at what
 * stays on the device. */
static void inspect_result(GpEngine *engine, const GpJob *job, int sink, const GpFrame *result) {
    const GpPlan *plan = gp_job_plan(job);
    engine->has_result[sink] = true;
    GpPort port = plan->pipeline->sinks[sink].from;
    if (port.stage != GP_SOURCE && result->buffer.domain != GP_MEMORY_DEVICE &&
        !gp_job_is_starting(job, sink) &&
        gp_frame_is_all_missing(result,
                                gp_plan_value(plan, plan->sink_values[sink])->properties->nodata))
        gp_warn(sink_warner(engine, sink), "all_missing",
                "every value that %s gave for frame %" G_GUINT64_FORMAT
                " is NaN or nodata; check its input and its options",
                plan->pipeline->stages[port.stage].id, result->seq);
}

/* Once the series' last frame has been collected. */
static void warn_of_empty_sinks(GpEngine *engine) {
    bool has_processed = atomic_exchange(&engine->has_processed, false);
    for (int i = 0; i < engine->setup.pipeline->sink_count; i++)
        if (!atomic_exchange(&engine->has_result[i], false) && has_processed)
            gp_warn(sink_warner(engine, i), "no_result",
                    "the series ended, and none of its frames gave this sink a result; check that "
                    "the input is long enough for the stages, and any `keep` can pass it");
}

/* A sink that waits for the end of an input cannot learn of it from a frame that gives it nothing.
 * It stays with an earlier input while a flush could still add to that. */
static void tell_of_no_result(const GpEngine *engine, NumberedJob numbered, int sink,
                              GpInputPlace place) {
    const GpPlan *plan = gp_job_plan(numbered.job);
    GpHeldFrames held = gp_job_held_before(numbered.job, sink);
    if (place.input && (place.is_last || numbered.is_flush) && held != GP_HELD_OF_EARLIER_INPUT &&
        gp_plan_value(plan, plan->sink_values[sink])->row_step == 0)
        gp_sink_queue_skip_frame(engine->setup.sink_queues[sink], place, held == GP_HELD_NONE);
}

/* Returns whether the frame has been processed. */
static bool deliver(GpEngine *engine, NumberedJob numbered, GpTicket *ticket, GpStageTotals *totals,
                    bool at_once) {
    const GpEngineObserver *observer = &engine->setup.observer;
    GError *error = NULL;
    if (!gp_job_wait(numbered.job, totals, &error)) {
        gp_ticket_fail_with(ticket, error);
        note_failure(engine, error);
        return false;
    }
    for (int i = 0; i < engine->setup.pipeline->sink_count; i++) {
        const GpFrame *result = gp_job_result(numbered.job, i);
        if (!result) {
            tell_of_no_result(engine, numbered, i, gp_ticket_place(ticket));
            continue;
        }
        inspect_result(engine, numbered.job, i, result);
        gp_sink_queue_put(engine->setup.sink_queues[i], result, ticket, at_once);
        if (observer->on_result && result->buffer.domain != GP_MEMORY_DEVICE)
            observer->on_result(observer->data, numbered.number, i, result);
    }
    return true;
}

/* `at_once` is as for gp_sink_queue_put. The totals are added before any frame can count as out. */
static void collect(GpEngine *engine, NumberedJob first, bool at_once) {
    const GpPipeline *pipeline = engine->setup.pipeline;
    GpStageTotals totals[GP_MAX_STAGES];
    GpTicket *tickets[GP_MAX_BATCH];
    int count = gp_batch_size(first.job), processed = 0;
    memset(totals, 0, (size_t)pipeline->stage_count * sizeof *totals);
    for (int i = 0; i < count; i++) {
        NumberedJob each = {gp_batch_job(first.job, i), first.number + (uint64_t)i, first.is_flush};
        tickets[i] = gp_job_take_ticket(each.job);
        processed += deliver(engine, each, tickets[i], totals, at_once);
    }
    if (processed > 0) {
        gp_frame_stats_add_totals(engine->setup.io->stats, totals, pipeline->stage_count,
                                  processed);
        engine->has_processed = true;
    }
    for (int i = 0; i < pipeline->sink_count; i++)
        gp_sink_queue_commit(engine->setup.sink_queues[i]);
    for (int i = 0; i < count; i++)
        gp_ticket_unref(tickets[i]);
    wait_for_sink_queues(engine);
    engine->handled += (uint64_t)count;
    gp_queue_push(&engine->collected, first.job);
}

static void *run_collector(void *data) {
    GpEngine *engine = data;
    for (const NumberedJob *numbered; (numbered = gp_queue_pop(&engine->submitted));)
        collect(engine, *numbered, false);
    (void)eventfd_write(engine->done_fd, 1);
    return NULL;
}

static void wait_for_release(void *data) {
    gp_job_release(gp_queue_pop(&((GpEngine *)data)->collected));
}

static void release_collected_jobs(GpEngine *engine) {
    for (GpJob *job; (job = gp_queue_try_pop(&engine->collected));)
        gp_job_release(job);
}

static void wait_until_idle(const GpEngine *engine) {
    for (int i = 0; i < engine->device_count; i++)
        gp_executor_wait_until_idle(engine->executors[i]);
}

/* Keeps the sinks from overwriting the parameter files that a new plan has read. */
static void protect_files(void *data, const GpPlan *plan, const GpFrame *frame) {
    GpEngine *engine = data;
    GpPathGuard *path_guard = engine->setup.io->path_guard;
    for (guint i = 0; path_guard && i < plan->files->len; i++)
        gp_path_guard_protect(path_guard, g_array_index(plan->files, GpFileUse, i).path);
    engine->observed_plan = NULL; /* the new plan may have a freed one's address */
}

/* Waking a thread takes longer than a small frame's work. So if such a frame has nothing to overlap
 * with, the feeder collects it. */
static bool is_small_and_alone(const GpEngine *engine, const GpPlan *plan) {
    GpSource *source = engine->setup.source;
    return gp_source_is_live(source->type) && !source->type->redelivers &&
           plan->host_bytes <= SMALL_BYTES && engine->taken == engine->handled + 1 &&
           source->type->backlog(source).frames == 0;
}

static void count_taken(GpEngine *engine) {
    const GpEngineObserver *observer = &engine->setup.observer;
    engine->taken++;
    if (observer->on_frame)
        observer->on_frame(observer->data, engine->taken);
}

/* Counts a frame as taken, and returns the index of the device whose turn it is. */
static int begin_frame(GpEngine *engine) {
    count_taken(engine);
    release_collected_jobs(engine);
    int device = engine->next_device;
    engine->next_device = (device + 1) % engine->device_count;
    return device;
}

/* Passes on the job that `device` has started, or takes the error with which it could not. */
static void end_frame(GpEngine *engine, int device, GpJob *job, bool is_flush, GError *error) {
    if (!job) {
        note_failure(engine, error);
        engine->handled++;
        return;
    }
    const GpEngineObserver *observer = &engine->setup.observer;
    const GpPlan *plan = gp_job_plan(job);
    if (observer->on_plan && device == 0 && plan != engine->observed_plan) {
        observer->on_plan(observer->data, plan, gp_job_frame(job));
        engine->observed_plan = plan;
    }
    NumberedJob *numbered = &engine->jobs[device][gp_job_slot_index(job)];
    *numbered = (NumberedJob){job, engine->taken, is_flush};
    if (gp_batch_is_open(job))
        engine->open_batch = numbered;
    else if (is_small_and_alone(engine, plan))
        collect(engine, *numbered, true);
    else
        gp_queue_push(&engine->submitted, numbered);
}

static void start_batch(GpEngine *engine) {
    if (!engine->open_batch)
        return;
    gp_batch_start(engine->open_batch->job);
    gp_queue_push(&engine->submitted, g_steal_pointer(&engine->open_batch));
}

static bool has_next(const GpEngine *engine) {
    return engine->source->type->has_next && engine->source->type->has_next(engine->source);
}

static bool add_to_batch(GpEngine *engine, GpFrame *frame, GpFrameReader reader, GpTicket *ticket,
                         GError **error) {
    if (!gp_batch_add(engine->open_batch->job, frame, reader, ticket, error))
        return false;
    count_taken(engine);
    return true;
}

/* A pipeline with an ordered stage has one device. */
static void flush_stage(GpEngine *engine, int node) {
    int device = begin_frame(engine);
    GError *error = NULL;
    GpJob *job = gp_executor_flush(engine->executors[0], node, &error);
    end_frame(engine, device, job, true, error);
}

static void flush_stages(GpEngine *engine) {
    for (int node = 0; node < engine->setup.pipeline->stage_count; node++)
        if (gp_executor_holds(engine->executors[0], node))
            flush_stage(engine, node);
}

/* Flushes the stages that `next` will reach, and whose frames it cannot join. */
static bool flush_before(GpEngine *engine, GpFrame *next, GpFrameReader reader, GError **error) {
    GpExecutor *executor = engine->executors[0];
    for (int node = 0; node < engine->setup.pipeline->stage_count; node++) {
        bool is_filtered = false;
        if (!gp_executor_holds_other_layout(executor, node, next))
            continue;
        if (!gp_executor_would_filter(executor, node, next, reader, &is_filtered, error))
            return false;
        if (!is_filtered)
            flush_stage(engine, node);
    }
    return true;
}

/* The series in a file, such as a microscope's positions, show different things. So stages with
 * state start afresh with each. */
static void follow_position(GpEngine *engine, const GpFrame *frame) {
    json_int_t position = json_integer_value(gp_frame_tag(frame, "series"));
    if (position == engine->position)
        return;
    engine->position = position;
    start_batch(engine);
    flush_stages(engine);
    wait_until_idle(engine);
    gp_executor_reset(engine->executors[0]);
}

/* Fails only if the frame does before it is counted as taken. */
static bool submit(GpEngine *engine, GpFrame *frame, GpTicket *ticket, GError **error) {
    GpSource *source = engine->source;
    GpFrameReader reader = {gp_source_read, source, gp_source_read_several,
                            .read_packed = gp_source_read_packed};
    if (source == engine->setup.source)
        frame->strip = (GpStripPart){0}; /* without `block`, a part of a strip is a whole frame */
    if (source->type->get_buffer)
        frame->buffer = source->type->get_buffer(source);
    if (engine->setup.pipeline->stateful_stage)
        follow_position(engine, frame);
    if (engine->open_batch && gp_batch_takes(engine->open_batch->job, frame))
        return add_to_batch(engine, frame, reader, ticket, error);
    start_batch(engine);
    if (!flush_before(engine, frame, reader, error))
        return false;
    if (frame->buffer.domain == GP_MEMORY_DEVICE)
        engine->next_device = 0; /* sources put their frames on the first */
    int device = begin_frame(engine);
    GError *problem = NULL;
    GpJob *job = (has_next(engine) ? gp_executor_open_batch : gp_executor_submit)(
        engine->executors[device], frame, reader, ticket, &problem);
    end_frame(engine, device, job, false, problem);
    return true;
}

/* Takes `error`, which is set if the frame is bad. */
static void feed(GpEngine *engine, GpFrame *frame, GError *error) {
    GpTicket *ticket =
        gp_source_take_ticket(engine->source, engine->setup.io->stats, frame, error != NULL);
    if (error || !submit(engine, frame, ticket, &error)) {
        start_batch(engine);
        gp_ticket_fail_with(ticket, error);
        note_failure(engine, error);
    }
    gp_ticket_unref(ticket);
    if (engine->open_batch && (gp_batch_is_full(engine->open_batch->job) || !has_next(engine)))
        start_batch(engine);
}

/* A strip is whole only if none of its blocks has failed, so this waits for them. */
static void end_strip(GpEngine *engine, bool is_whole) {
    start_batch(engine);
    wait_until_idle(engine);
    is_whole &= !atomic_exchange(&engine->has_failure, false);
    for (int i = 0; i < engine->setup.pipeline->sink_count; i++)
        gp_sink_queue_end_strip(engine->setup.sink_queues[i], is_whole);
}

static void end_series(GpEngine *engine) {
    flush_stages(engine);
    wait_until_idle(engine);
    warn_of_empty_sinks(engine);
    gp_executor_reset(engine->executors[0]);
    for (int i = 0; !engine->device_error && i < engine->setup.pipeline->sink_count; i++)
        gp_sink_queue_end_series(engine->setup.sink_queues[i]);
    wait_for_sink_queues(engine);
}

/* Handles what the source has next. Returns false if nothing more will come. */
static bool take_next(GpEngine *engine) {
    g_auto(GpFrame) frame = {0};
    GError *error = NULL;
    GpNext next = engine->source->type->next(engine->source, &frame, &error);
    bool ends_input = frame.ends_input && engine->source->place.input;
    if (next != GP_NEXT_FRAME)
        start_batch(engine);
    switch (next) {
    case GP_NEXT_FRAME:
    case GP_NEXT_BAD_FRAME:
        feed(engine, &frame, error);
        /* A sink that waits for an input's last frame would not hear that it has failed. */
        if (ends_input && engine->has_failure)
            end_strip(engine, false);
        break;
    case GP_NEXT_STRIP_END:
    case GP_NEXT_BROKEN_STRIP_END:
        end_strip(engine, next == GP_NEXT_STRIP_END);
        break;
    case GP_NEXT_END:
        end_series(engine);
        return engine->setup.io->serving && gp_source_is_live(engine->setup.source->type);
    case GP_NEXT_CLOSED:
        engine->source_error = error;
        return false;
    case GP_NEXT_NOTHING:
        break;
    }
    return true;
}

static void *run_feeder(void *data) {
    GpEngine *engine = data;
    GpDevice *device = engine->setup.device;
    GError *error = NULL;
    if (!device->backend->bind(device, &error)) /* sources pin memory on this thread */
        note_failure(engine, error);
    bool more = true;
    while (more && !engine->stopping)
        more = take_next(engine);
    start_batch(engine);
    if (more && engine->source->type->flush) {
        engine->source->type->flush(engine->source);
        while (take_next(engine)) {
        }
    }
    flush_stages(engine);
    gp_queue_push(&engine->submitted, NULL);
    return NULL;
}

static bool start_threads(GpEngine *engine, GError **error) {
    if (!gp_thread_start(&engine->collector, "gpipe-collect", run_collector, engine, error))
        return false;
    if (gp_thread_start(&engine->feeder, "gpipe-feed", run_feeder, engine, error))
        return true;
    gp_queue_push(&engine->submitted, NULL);
    pthread_join(engine->collector, NULL);
    return false;
}

/* Once the threads have ended. The first device is freed last, so that it is left bound. */
static void free_engine(GpEngine *engine) {
    release_collected_jobs(engine);
    if (engine->source != engine->setup.source && engine->setup.strip)
        *engine->setup.strip = engine->source;
    else if (engine->source != engine->setup.source)
        engine->source->type->close(engine->source);
    for (int i = engine->device_count - 1; i >= 0; i--)
        gp_executor_free(engine->executors[i]);
    close(engine->done_fd);
    g_free(engine);
}

static void set_unbounded(const GpEngine *engine, bool unbounded) {
    for (int i = 0; i < engine->setup.pipeline->sink_count; i++)
        gp_sink_queue_set_unbounded(engine->setup.sink_queues[i], unbounded);
}

static void make_executors(GpEngine *engine) {
    const GpEngineSetup *setup = &engine->setup;
    const GpPipeline *pipeline = setup->pipeline;
    size_t least_queue_bytes = SIZE_MAX;
    GpSinkSet device_sinks = 0;
    for (int i = 0; i < pipeline->sink_count; i++) {
        GpSharing sharing = gp_sink_queue_sharing(setup->sink_queues[i]);
        engine->share_groups[i] = sharing.group;
        device_sinks |= (GpSinkSet)sharing.is_on_device << i;
        least_queue_bytes =
            MIN(least_queue_bytes, gp_sink_queue_state(setup->sink_queues[i]).limit_bytes);
    }
    for (GpDevice *device = setup->device; device; device = device->next) {
        if (engine->device_count > 0 && pipeline->stateful_stage) {
            gp_log(&pipeline->context->log, LOG_WARNING, pipeline->name, "warning",
                   "%s carries state from frame to frame, so the pipeline stays on %s",
                   pipeline->stateful_stage, setup->device->name);
            return;
        }
        engine->executors[engine->device_count++] = gp_executor_new(&(GpExecutorSetup){
            .pipeline = pipeline,
            .device = device,
            .warnings = setup->io->warnings,
            .slots = setup->slots,
            .batch = setup->batch,
            /* The batches in flight must not overflow the queue of a sink that keeps up. */
            .batch_result_bytes = least_queue_bytes / 2 / (size_t)setup->slots + 1,
            .fills_every_slot = !gp_source_is_live(setup->source->type),
            .device_sinks = device_sinks,
            .share_groups = engine->share_groups,
            .caller = engine,
            .wait_for_release = wait_for_release,
            .on_plan = protect_files});
    }
}

/* The setup's source or, with `block`, a strip source around it. */
static GpSource *wrap_source(const GpEngine *engine) {
    const GpEngineSetup *setup = &engine->setup;
    GpSource *kept = setup->strip ? g_steal_pointer(setup->strip) : NULL;
    if (setup->pipeline->block.rows == 0) {
        if (kept)
            kept->type->close(kept);
        return setup->source;
    }
    GpStripSetup strip = {.pipeline = setup->pipeline,
                          .source = setup->source,
                          .stats = setup->io->stats,
                          .device = setup->device,
                          .executor = engine->executors[0],
                          .warner = gp_warner(setup->io->warnings, "source"),
                          .may_be_reloaded = setup->strip != NULL};
    if (!kept)
        return gp_strip_source_new(&strip);
    gp_strip_source_resume(kept, &strip);
    return kept;
}

GpEngine *gp_engine_start(const GpEngineSetup *setup, GError **error) {
    int done_fd = eventfd(0, EFD_CLOEXEC);
    if (done_fd < 0) {
        gp_set_errno_error(error, "open a descriptor", setup->pipeline->name);
        return NULL;
    }
    GpEngine *engine = g_new0(GpEngine, 1);
    engine->setup = *setup;
    engine->done_fd = done_fd;
    gp_queue_init(&engine->submitted);
    gp_queue_init(&engine->collected);
    make_executors(engine);
    engine->source = wrap_source(engine);
    set_unbounded(engine, false);
    if (start_threads(engine, error))
        return engine;
    free_engine(engine);
    return NULL;
}

void gp_engine_expect_reload(GpEngine *engine, const GpReload *reload) {
    if (engine->source != engine->setup.source)
        gp_strip_source_expect_reload(engine->source, reload);
}

void gp_engine_drain(GpEngine *engine) {
    GpSource *source = engine->setup.source;
    if (gp_source_is_live(source->type))
        source->type->stop(source);
    else
        engine->stopping = true;
}

/* The frames in flight go into the sinks' queues even if those are full. */
void gp_engine_stop(GpEngine *engine) {
    GpSource *source = engine->setup.source;
    engine->stopping = true;
    set_unbounded(engine, true);
    if (gp_source_is_live(source->type))
        source->type->wake(source);
}

int gp_engine_done_fd(const GpEngine *engine) {
    return engine->done_fd;
}

bool gp_engine_finish(GpEngine *engine, GError **error) {
    pthread_join(engine->feeder, NULL);
    pthread_join(engine->collector, NULL);
    GError *problem = engine->device_error;
    if (problem)
        g_clear_error(&engine->source_error);
    else
        problem = engine->source_error;
    free_engine(engine);
    if (problem)
        g_propagate_error(error, problem);
    return !problem;
}

GpEngineState gp_engine_state(const GpEngine *engine) {
    uint64_t handled = engine->handled; /* first, so that it cannot be the larger */
    return (GpEngineState){engine->taken, handled, engine->device_error != NULL};
}
