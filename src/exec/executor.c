#include "exec/executor.h"

#include "exec/plan_cache.h"
#include "exec/slot_pool.h"

/* A longer batch would add to a frame's latency, and save nothing. */
static const double BATCH_MS = 2;

/* The jobs in one slot. A lone frame is a batch of one. */
typedef struct {
    GpExecutor *executor;
    GpSlot *slot;
    GpJob *jobs[GP_MAX_BATCH]; /* made when first needed */
    int count, limit;
    int read_count; /* the lanes that have their data, which may be ahead of `count` */
    bool is_open;
    double frame_ms; /* what the first frame took on the device */
} Batch;

struct GpJob {
    Batch *batch;
    GpLane *lane;
    GpFrame frame; /* with the caller's buffer, for as long as the device may read that */
    GpTicket *ticket;
    GError *error; /* for gp_job_wait to report */
    GpHeldFrames held[GP_MAX_SINKS];
    GpFrame results[]; /* one for each sink */
};

struct GpExecutor {
    GpExecutorSetup setup;
    GpPlanCache plans;
    GpSlotPool pool;
    GpStageStates states;
    Batch batches[GP_MAX_SLOTS]; /* one for each slot */
};

GpExecutor *gp_executor_new(const GpExecutorSetup *setup) {
    GpExecutor *executor = g_new0(GpExecutor, 1);
    executor->setup = *setup;
    executor->plans.setup = &executor->setup;
    executor->states.device = setup->device;
    gp_slot_pool_init(&executor->pool, &executor->setup, &executor->states);
    for (int i = 0; i < setup->slots; i++)
        executor->batches[i] = (Batch){.executor = executor, .slot = &executor->pool.slots[i]};
    return executor;
}

static bool bind_device(const GpExecutor *executor, GError **error) {
    return executor->setup.device->backend->bind(executor->setup.device, error);
}

void gp_executor_free(GpExecutor *executor) {
    if (!executor)
        return;
    (void)bind_device(executor, NULL); /* a job has reported any failure by now */
    gp_slot_pool_clear(&executor->pool);
    gp_plan_cache_clear(&executor->plans);
    gp_stage_states_clear(&executor->states);
    for (int i = 0; i < executor->setup.slots; i++)
        for (int j = 0; j < GP_MAX_BATCH; j++)
            g_free(executor->batches[i].jobs[j]);
    g_free(executor);
}

static GpPlan *find_plan(GpExecutor *executor, const GpFrame *frame, GError **error) {
    bool is_new = false;
    GpPlan *plan = gp_plan_cache_find(&executor->plans, frame, &is_new, error);
    if (is_new)
        executor->pool.crowded = NULL;
    return plan;
}

/* The most frames of a plan that a slot is to have room for. A sink's subscribers map each result
 * as a buffer of its own. */
static int count_lanes(const GpExecutorSetup *setup, const GpPlan *plan) {
    size_t lanes = (size_t)MIN(plan->most_lanes, setup->batch ? setup->batch : GP_MAX_BATCH);
    for (int i = 0; i < setup->pipeline->sink_count; i++) {
        size_t bytes = gp_plan_value(plan, plan->sink_values[i])->bytes + GP_FRAME_OVERHEAD_BYTES;
        if (setup->share_groups && setup->share_groups[i] != GP_PRIVATE)
            return 1;
        if (setup->batch_result_bytes)
            lanes = MIN(lanes, MAX(setup->batch_result_bytes / bytes, 1));
    }
    return (int)lanes;
}

/* How many of those lanes to fill: a power of two, since each size has a replay of its own. A
 * plan's first frames go alone, until one has been timed. */
static int limit_batch(const GpExecutorSetup *setup, const GpPlan *plan) {
    int lanes = count_lanes(setup, plan);
    if (setup->batch)
        return lanes;
    double quick = plan->frame_ms > 0 ? CLAMP(BATCH_MS / plan->frame_ms, 1, lanes) : 1;
    return gp_power_of_two_below((size_t)quick);
}

static Batch *batch_in(GpExecutor *executor, const GpSlot *slot) {
    return &executor->batches[slot - executor->pool.slots];
}

/* Batches are the first thing to be given up when memory is short. */
static GpSlot *try_to_take_slot(GpExecutor *executor, const GpFrame *frame, bool may_batch,
                                GError **error) {
    GpPlan *plan = find_plan(executor, frame, error);
    if (!plan)
        return NULL;
    int lanes = may_batch ? count_lanes(&executor->setup, plan) : 1;
    GpSlot *slot = gp_slot_pool_take(&executor->pool, plan, lanes, error);
    if (lanes > 1 && (slot ? executor->pool.crowded == plan : (*error)->code == GP_ERROR_MEMORY)) {
        plan->most_lanes = 1;
        executor->pool.crowded = NULL;
        g_clear_error(error);
        slot = slot ? slot : gp_slot_pool_take(&executor->pool, plan, 1, error);
    }
    if (slot)
        batch_in(executor, slot)->limit = lanes > 1 ? limit_batch(&executor->setup, plan) : 1;
    return slot;
}

/* A slot that is fitted to the frame's plan. If memory is short, that of other plans goes first. */
static GpSlot *take_slot(GpExecutor *executor, const GpFrame *frame, bool may_batch,
                         GError **error) {
    g_autoptr(GError) problem = NULL;
    bool holds_memory = executor->plans.plans.length > 0;
    GpSlot *slot = try_to_take_slot(executor, frame, may_batch, &problem);
    if (slot)
        return slot;
    if (!holds_memory || !g_error_matches(problem, GP_ERROR, GP_ERROR_MEMORY) ||
        !gp_slot_pool_wait_until_idle(&executor->pool)) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return NULL;
    }
    gp_slot_pool_clear(&executor->pool);
    gp_plan_cache_clear(&executor->plans);
    gp_buffer_pool_trim(executor->setup.device, 0);
    return try_to_take_slot(executor, frame, false, error);
}

/* Gives back a slot after `error`, once the work that was queued is over. If that shows the device
 * to have failed, this becomes the error, since it is the more serious. */
static void abandon_slot(GpExecutor *executor, GpSlot *slot, GError **error) {
    g_autoptr(GError) later = NULL;
    if (!gp_slot_finish(slot, &later) && later->code == GP_ERROR_DEVICE &&
        (*error)->code != GP_ERROR_DEVICE) {
        g_error_free(*error);
        *error = g_steal_pointer(&later);
    }
    gp_slot_pool_give_back(&executor->pool, slot);
}

static void add_measurement(GpFrame *frame, GpMeasurement measurement) {
    g_autoptr(GArray) earlier = frame->measurements;
    frame->measurements =
        earlier ? g_array_copy(earlier) : g_array_new(FALSE, FALSE, sizeof measurement);
    g_array_append_val(frame->measurements, measurement);
}

/* The frame keeps the data that was read, for the passes that follow. So that cannot be packed. */
static bool load_to_keep(GpSlot *slot, GpFrame *frame, GpFrameReader reader, GError **error) {
    reader.read_packed = NULL;
    return gp_slot_load_input(slot, frame, reader, error);
}

static void keep_input(const GpSlot *slot, GpFrame *frame) {
    if (frame->buffer.data)
        return;
    GpBufferRef input = gp_pooled_buffer_view(slot->buffers[0]);
    frame->buffer = gp_buffer_ref(&input);
}

static bool run_analysis(GpSlot *slot, GpFrame *frame, GpFrameReader reader, GError **error) {
    GpStageTotals uncounted[GP_MAX_STAGES] = {0};
    GpMeasurement measurement = {.stage =
                                     gp_plan_step(slot->plan, slot->plan->analysis_step)->node};
    if (!load_to_keep(slot, frame, reader, error) ||
        !gp_lane_run_steps(slot->lanes, frame, GP_SOURCE, error) || !gp_slot_finish(slot, error) ||
        !gp_lane_complete(slot->lanes, frame, uncounted, &measurement, error))
        return false;
    keep_input(slot, frame);
    add_measurement(frame, measurement);
    return true;
}

/* Takes a slot for the plan that gives the frame's results. `error` must not be NULL. */
static GpSlot *analyse_and_take_slot(GpExecutor *executor, GpFrame *frame, GpFrameReader reader,
                                     bool may_batch, GError **error) {
    const GpBufferRef *buffer = &frame->buffer;
    if (buffer->domain == GP_MEMORY_DEVICE && buffer->device != executor->setup.device) {
        gp_set_error(error, GP_ERROR_DATA, "the frame is on another device than %s",
                     executor->setup.device->name);
        return NULL;
    }
    if (!bind_device(executor, error))
        return NULL;
    for (;;) {
        GpSlot *slot = take_slot(executor, frame, may_batch, error);
        if (!slot || slot->plan->analysis_step < 0)
            return slot;
        if (!run_analysis(slot, frame, reader, error)) {
            abandon_slot(executor, slot, error);
            return NULL;
        }
        gp_slot_pool_give_back(&executor->pool, slot);
    }
}

bool gp_executor_analyse(GpExecutor *executor, GpFrame *frame, GpFrameReader reader,
                         GError **error) {
    GError *problem = NULL;
    GpSlot *slot = analyse_and_take_slot(executor, frame, reader, false, &problem);
    if (slot)
        gp_slot_pool_give_back(&executor->pool, slot);
    else
        g_propagate_error(error, problem);
    return slot != NULL;
}

/* Whether what reaches stage `node` with one ticket can stand for several of the source's frames.
 */
static bool takes_joined_frames(const GpPipeline *pipeline, int node) {
    bool upstream[GP_MAX_STAGES] = {0}, takes = pipeline->block.rows > 0;
    gp_pipeline_find_upstream(pipeline, node, upstream);
    for (int i = 0; i < node; i++)
        takes |= upstream[i] && pipeline->stages[i].may_hold;
    return takes;
}

/* A frame that an ordered stage holds back is not out until the result that it went into is. */
static void pass_on_tickets(GpExecutor *executor, const GpLane *lane, const GpFrame *frame,
                            GpTicket *ticket, int flushed) {
    for (int index = 0; index < gp_plan_step_count(lane->plan); index++) {
        const GpStep *step = gp_plan_step(lane->plan, index);
        if (!step->stage->traits.is_ordered || !gp_lane_ran(lane, index))
            continue;
        GpStageState *state = &executor->states.of[step->node];
        state->held_layout = step->stage->config.in[0];
        if (gp_lane_has(lane, step->first_out))
            gp_stage_state_release(state, ticket);
        else if (step->node == flushed)
            gp_stage_state_drop(state, takes_joined_frames(executor->setup.pipeline, flushed));
        else if (gp_lane_note(lane, step->first_out) != GP_NOTE_FILTERED)
            gp_stage_state_hold(state, frame, ticket);
    }
}

static GpHeldFrames held_before(const GpExecutor *executor, int sink, const GpFrame *frame) {
    const GpPipeline *pipeline = executor->setup.pipeline;
    bool upstream[GP_MAX_STAGES] = {0};
    gp_pipeline_find_upstream(pipeline, pipeline->sinks[sink].from.stage, upstream);
    GpHeldFrames held = GP_HELD_NONE;
    for (int node = 0; node < pipeline->stage_count && held != GP_HELD_OF_EARLIER_INPUT; node++) {
        const GpStageState *state = &executor->states.of[node];
        if (upstream[node] && gp_stage_state_holds(state))
            held = g_strcmp0(state->last.input, frame->input) == 0 ? GP_HELD_OF_SAME_INPUT
                                                                   : GP_HELD_OF_EARLIER_INPUT;
    }
    return held;
}

/* The job takes what `frame` holds. */
static GpJob *add_job(Batch *batch, GpFrame *frame, GpTicket *ticket) {
    size_t sinks = (size_t)batch->executor->setup.pipeline->sink_count;
    GpJob **job = &batch->jobs[batch->count];
    if (!*job)
        *job = g_malloc0(sizeof(GpJob) + sinks * sizeof(GpFrame));
    (*job)->batch = batch;
    (*job)->lane = &batch->slot->lanes[batch->count++];
    (*job)->frame = *frame;
    *frame = (GpFrame){0};
    (*job)->ticket = ticket ? gp_ticket_ref(ticket) : NULL;
    return *job;
}

/* Once the job's steps have been queued, and before the next job's are. */
static void describe_results(GpJob *job) {
    GpPlan *plan = job->lane->plan;
    for (int i = 0; i < plan->pipeline->sink_count; i++)
        if (!gp_lane_has(job->lane, plan->sink_values[i]))
            job->held[i] = held_before(job->batch->executor, i, &job->frame);
    gp_plan_describe_results(plan, &job->frame, job->results);
}

static bool read_lane(Batch *batch, GpFrame *frame, GpFrameReader reader, GError **error) {
    const GpLane *lane = gp_slot_open_lane(batch->slot, batch->count);
    if (batch->read_count <= batch->count && reader.read_several && !frame->buffer.data)
        batch->read_count =
            batch->count + reader.read_several(reader.from, gp_lane_buffer(lane, 0),
                                               gp_plan_lane_step(lane->plan->buffers[0].bytes),
                                               batch->limit - batch->count);
    return batch->read_count > batch->count || gp_slot_read_input(lane, frame, reader, error);
}

/* How a frame is to be started: `flushed` is as for gp_lane_run_steps. */
typedef struct {
    GpFrameReader reader;
    GpTicket *ticket;
    int flushed;
    bool may_batch;
} Request;

/* `error` must not be NULL. */
static bool run_alone(GpExecutor *executor, GpSlot *slot, GpFrame *frame, Request request,
                      GError **error) {
    bool ok =
        (request.flushed != GP_SOURCE || gp_slot_load_input(slot, frame, request.reader, error)) &&
        gp_lane_run_steps(slot->lanes, frame, request.flushed, error);
    pass_on_tickets(executor, slot->lanes, frame, request.ticket, request.flushed);
    return ok && slot->device->backend->leave_native(slot->stream, error);
}

static GpJob *try_to_start(GpExecutor *executor, GpFrame *frame, Request request, GError **error) {
    GpSlot *slot = analyse_and_take_slot(executor, frame, request.reader, request.may_batch, error);
    if (!slot)
        return NULL;
    Batch *batch = batch_in(executor, slot);
    batch->count = batch->read_count = 0;
    batch->frame_ms = 0;
    batch->is_open = batch->limit > 1;
    if (!(batch->is_open ? read_lane(batch, frame, request.reader, error)
                         : run_alone(executor, slot, frame, request, error))) {
        abandon_slot(executor, slot, error);
        return NULL;
    }
    GpJob *job = add_job(batch, frame, request.ticket);
    if (!batch->is_open)
        describe_results(job);
    return job;
}

static GpJob *start(GpExecutor *executor, GpFrame *frame, Request request, GError **error) {
    GError *problem = NULL;
    GpJob *job = try_to_start(executor, frame, request, &problem);
    if (job)
        return job;
    if (request.ticket)
        gp_ticket_fail_with(request.ticket, problem);
    g_propagate_error(error, problem);
    return NULL;
}

GpJob *gp_executor_submit(GpExecutor *executor, GpFrame *frame, GpFrameReader reader,
                          GpTicket *ticket, GError **error) {
    return start(executor, frame, (Request){reader, ticket, GP_SOURCE, .may_batch = false}, error);
}

GpJob *gp_executor_open_batch(GpExecutor *executor, GpFrame *frame, GpFrameReader reader,
                              GpTicket *ticket, GError **error) {
    return start(executor, frame, (Request){reader, ticket, GP_SOURCE, .may_batch = true}, error);
}

bool gp_batch_is_open(const GpJob *first) {
    return first->batch->is_open;
}

bool gp_batch_is_full(const GpJob *first) {
    return first->batch->count == first->batch->limit;
}

bool gp_batch_takes(const GpJob *first, const GpFrame *frame) {
    return gp_plan_cache_fits(&first->batch->executor->plans, first->lane->plan, frame);
}

bool gp_batch_add(GpJob *first, GpFrame *frame, GpFrameReader reader, GpTicket *ticket,
                  GError **error) {
    return read_lane(first->batch, frame, reader, error) && add_job(first->batch, frame, ticket);
}

/* Takes `error`, and gives it to every job. A device's error is the more serious. */
static void fail_batch(Batch *batch, GError *error) {
    for (int i = 0; i < batch->count; i++) {
        GError **own = &batch->jobs[i]->error;
        if (*own && (*own)->code != GP_ERROR_DEVICE && error->code == GP_ERROR_DEVICE)
            g_clear_error(own);
        if (!*own)
            *own = g_error_copy(error);
    }
    g_error_free(error);
}

void gp_batch_start(GpJob *first) {
    Batch *batch = first->batch;
    GError *error = NULL;
    batch->is_open = false;
    bool ok = bind_device(batch->executor, &error) &&
              gp_slot_begin_batch(batch->slot, batch->count, &error);
    for (int i = 0, end_of_replay = 0; ok && i < batch->count; i++) {
        GpJob *job = batch->jobs[i];
        if (i >= end_of_replay) {
            (void)gp_lane_run_steps(job->lane, &job->frame, GP_SOURCE, &job->error);
            pass_on_tickets(batch->executor, job->lane, &job->frame, job->ticket, GP_SOURCE);
        }
        describe_results(job);
        if (i == 0 && !job->error)
            ok = gp_slot_replay(batch->slot, batch->count, &job->frame, &end_of_replay, &error);
    }
    if (!ok || !gp_slot_end_batch(batch->slot, batch->count, &error))
        fail_batch(batch, error);
}

int gp_batch_size(const GpJob *first) {
    return first->batch->count;
}

GpJob *gp_batch_job(GpJob *first, int index) {
    return first->batch->jobs[index];
}

bool gp_executor_holds(const GpExecutor *executor, int node) {
    return gp_stage_state_holds(&executor->states.of[node]);
}

bool gp_executor_holds_on_device(const GpExecutor *executor, int node) {
    return executor->states.of[node].last.buffer.domain == GP_MEMORY_DEVICE;
}

/* The step that is the ordered stage `node`. */
static const GpStep *ordered_step(const GpPlan *plan, int node) {
    const GpStep *step = gp_plan_step(plan, 0);
    while (step->node != node || !step->stage->traits.is_ordered)
        step++;
    return step;
}

bool gp_executor_holds_other_layout(GpExecutor *executor, int node, const GpFrame *frame) {
    const GpStageState *state = &executor->states.of[node];
    if (!gp_stage_state_holds(state))
        return false;
    g_autoptr(GError) problem = NULL;
    /* A frame that has no plan fails when it is submitted, and leaves the held ones alone. */
    const GpPlan *plan = find_plan(executor, frame, &problem);
    if (!plan || (plan->analysis_step >= 0 && gp_layout_equal(&state->last.layout, &frame->layout)))
        return false; /* before an analysis pass, shapes can be stand-ins */
    return !gp_layout_equal(&state->held_layout, &ordered_step(plan, node)->stage->config.in[0]);
}

bool gp_executor_would_filter(GpExecutor *executor, int node, GpFrame *frame, GpFrameReader reader,
                              bool *is_filtered, GError **error) {
    const GpPipeline *pipeline = executor->setup.pipeline;
    bool upstream[GP_MAX_STAGES] = {0}, may_be = false;
    gp_pipeline_find_upstream(pipeline, node, upstream);
    for (int i = 0; i < node; i++)
        may_be |= upstream[i] && pipeline->stages[i].filters;
    *is_filtered = false;
    if (!may_be)
        return true;
    GpSlot *slot = analyse_and_take_slot(executor, frame, reader, false, error);
    if (!slot)
        return false;
    if (!load_to_keep(slot, frame, reader, error) ||
        !gp_lane_run_steps(slot->lanes, frame, GP_WITHOUT_STATE, error) ||
        !gp_slot_finish(slot, error)) {
        abandon_slot(executor, slot, error);
        return false;
    }
    keep_input(slot, frame);
    *is_filtered =
        gp_lane_note(slot->lanes, ordered_step(slot->plan, node)->in[0]) == GP_NOTE_FILTERED;
    gp_slot_pool_give_back(&executor->pool, slot);
    return true;
}

GpJob *gp_executor_flush(GpExecutor *executor, int node, GError **error) {
    g_auto(GpFrame) frame = {0};
    GpStageState *state = &executor->states.of[node];
    GpTicket *ticket = gp_stage_state_last_held(state, &frame);
    GpJob *job = start(executor, &frame, (Request){.ticket = ticket, .flushed = node}, error);
    gp_stage_state_release(state, ticket); /* if the stage did not run, its frames fail too */
    if (ticket)
        gp_ticket_unref(ticket);
    return job;
}

void gp_executor_wait_until_idle(GpExecutor *executor) {
    (void)gp_slot_pool_wait_until_idle(&executor->pool);
}

void gp_executor_reset(GpExecutor *executor) {
    (void)bind_device(executor, NULL); /* the next job reports a failure */
    gp_stage_states_clear(&executor->states);
}

const GpPlan *gp_job_plan(const GpJob *job) {
    return job->lane->plan;
}

const GpFrame *gp_job_frame(const GpJob *job) {
    return &job->frame;
}

int gp_job_slot_index(const GpJob *job) {
    return (int)(job->batch - job->batch->executor->batches);
}

GpTicket *gp_job_take_ticket(GpJob *job) {
    return g_steal_pointer(&job->ticket);
}

/* The first frame's times stand for the others'. */
static void finish_batch(Batch *batch, GpStageTotals *totals) {
    GpSlot *slot = batch->slot;
    GError *error = NULL;
    bool is_bound = bind_device(batch->executor, &error),
         finished = gp_slot_finish(slot, is_bound ? &error : NULL);
    if (!is_bound || !finished ||
        !gp_lane_add_times(slot->lanes, batch->count, totals, &batch->frame_ms, &error))
        fail_batch(batch, error);
}

static void give_results(GpJob *job) {
    const GpLane *lane = job->lane;
    for (int i = 0; i < lane->plan->pipeline->sink_count; i++) {
        int index = lane->plan->sink_values[i];
        const GpValue *value = gp_plan_value(lane->plan, index);
        if (!gp_lane_has(lane, index))
            continue;
        if (value->table >= 0)
            job->results[i].layout.shape[0] = gp_lane_table_rows(lane, value);
        job->results[i].buffer = gp_pooled_buffer_view(lane->buffers[value->buffer]);
        job->results[i].buffer.data = gp_lane_buffer(lane, value->buffer);
    }
}

bool gp_job_wait(GpJob *job, GpStageTotals *totals, GError **error) {
    GpLane *lane = job->lane;
    if (lane->index == 0)
        finish_batch(job->batch, totals);
    gp_buffer_clear(&job->frame.buffer);
    if (job->error) {
        g_propagate_error(error, g_steal_pointer(&job->error));
        return false;
    }
    if (!gp_lane_complete(lane, &job->frame, totals, NULL, error) ||
        !gp_lane_download_tables(lane, error))
        return false;
    give_results(job);
    return true;
}

bool gp_job_give_results_early(GpJob *job) {
    bool can = job->lane->plan->gives_results_early;
    if (can)
        give_results(job);
    return can;
}

const GpFrame *gp_job_result(const GpJob *job, int sink) {
    return job->results[sink].buffer.data ? &job->results[sink] : NULL;
}

GpHeldFrames gp_job_held_before(const GpJob *job, int sink) {
    return job->held[sink];
}

bool gp_job_is_starting(const GpJob *job, int sink) {
    return gp_lane_note(job->lane, job->lane->plan->sink_values[sink]) == GP_NOTE_STARTING;
}

bool gp_job_elapsed_ms(const GpJob *job, double *ms, GError **error) {
    return gp_lane_elapsed_ms(job->batch->slot->lanes, ms, error);
}

static void clear_job(GpJob *job) {
    for (int i = 0; i < job->lane->plan->pipeline->sink_count; i++) {
        job->results[i].buffer = (GpBufferRef){0}; /* the reference is the slot's */
        gp_frame_clear(&job->results[i]);
    }
    gp_frame_clear(&job->frame);
    g_clear_pointer(&job->ticket, gp_ticket_unref);
}

void gp_job_release(GpJob *job) {
    Batch *batch = job->batch;
    for (int i = 0; i < batch->count; i++)
        clear_job(batch->jobs[i]);
    batch->slot->plan->frame_ms = MAX(batch->frame_ms, 1e-6);
    gp_slot_pool_give_back(&batch->executor->pool, batch->slot);
}
