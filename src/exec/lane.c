#include "exec/lane.h"

static void reset_array(GArray **array, guint element_bytes, guint count) {
    if (!*array)
        *array = g_array_sized_new(FALSE, TRUE, element_bytes, 1);
    g_array_set_size(g_array_set_size(*array, 0), count);
}

void gp_lane_reset(GpLane *lane) {
    const GpPlan *plan = lane->plan;
    reset_array(&lane->pointers, sizeof(void *), plan->operands->len);
    reset_array(&lane->numbers, sizeof(double), gp_program_graph(plan->program)->parameters->len);
    reset_array(&lane->ran, sizeof(bool), plan->steps->len);
    reset_array(&lane->present, sizeof(bool), plan->values->len);
    reset_array(&lane->notes, sizeof(GpFrameNote), plan->values->len);
    reset_array(&lane->in_state, sizeof(void *), plan->values->len);
}

void gp_lane_clear(GpLane *lane) {
    g_clear_pointer(&lane->pointers, g_array_unref);
    g_clear_pointer(&lane->numbers, g_array_unref);
    g_clear_pointer(&lane->ran, g_array_unref);
    g_clear_pointer(&lane->present, g_array_unref);
    g_clear_pointer(&lane->notes, g_array_unref);
    g_clear_pointer(&lane->in_state, g_array_unref);
}

static char *result_data(const GpLane *lane, const GpValue *value) {
    return gp_lane_buffer(lane, value->buffer);
}

char *gp_lane_device_data(const GpLane *lane, const GpValue *value) {
    char *in_state = g_array_index(lane->in_state, char *, value->home);
    if (in_state)
        return in_state;
    value = gp_plan_value(lane->plan, value->home);
    return value->storage == GP_IN_INPUT    ? (char *)lane->device_input
           : value->storage == GP_IN_BUFFER ? result_data(lane, value)
                                            : lane->arena + value->arena_offset;
}

/* A table's row count, in the arena or in its copy in host scratch. */
static unsigned long long *row_count(void *memory, const GpValue *value) {
    return (unsigned long long *)memory + value->table;
}

static GpEvent *launch_event(const GpLane *lane, int launch, bool after) {
    return lane->events[2 * launch + after];
}

static bool mark_time(const GpLane *lane, int launch, bool after, GError **error) {
    return !lane->events ||
           gp_enqueue(lane->stream, record, launch_event(lane, launch, after), error);
}

static void *host_scratch(const GpLane *lane, const GpStep *step) {
    return lane->host_scratch ? lane->host_scratch + step->host_scratch_offset : NULL;
}

/* Fills in the pointers to a step's outputs, and to the length of an input that is a table. */
static void point_at_arrays(const GpLane *lane, const GpStep *step, GpWork *work) {
    const GpStage *stage = step->stage;
    for (int i = 0; i < stage->config.inputs; i++) {
        const GpValue *value = gp_plan_value(lane->plan, step->in[i]);
        if (value->table >= 0 && work->in[i])
            work->filled_rows = row_count(lane->arena, value);
    }
    for (int i = 0; i < gp_stage_output_count(stage->type); i++) {
        const GpValue *value = gp_plan_value(lane->plan, step->first_out + i);
        work->out[i] = stage->wanted[i] ? gp_lane_device_data(lane, value) : NULL;
        if (stage->wanted[i] && stage->type->outputs[i].is_table)
            work->table_rows[i] = row_count(lane->arena, value);
    }
}

/* Notes what the step gives for this frame. */
static void set_outputs(const GpLane *lane, const GpStep *step, bool is_present, GpFrameNote note) {
    for (int i = step->first_out; i < step->first_out + gp_stage_output_count(step->stage->type);
         i++) {
        g_array_index(lane->present, bool, i) = is_present;
        g_array_index(lane->notes, GpFrameNote, i) = note;
    }
}

static bool enqueue_stage(GpLane *lane, const GpFrame *frame, const GpStep *step,
                          const void *const *in, void *state, GError **error) {
    bool no_output = false;
    GpFrameNote note = GP_NOTE_NONE;
    GpWork work = {.stream = lane->stream,
                   .scratch = lane->arena ? lane->arena + step->scratch_offset : NULL,
                   .host_scratch = host_scratch(lane, step),
                   .state = state,
                   .no_output = &no_output,
                   .note = &note,
                   .frame = step->stage->type->reads_frame ? frame : NULL,
                   .first_row = gp_plan_first_row(lane->plan, step->in[0], frame)};
    memcpy((void *)work.in, (const void *)in, sizeof work.in);
    point_at_arrays(lane, step, &work);
    if (gp_plan_value(lane->plan, step->first_out)->storage == GP_IN_ARENA)
        work.result_in_state = &g_array_index(lane->in_state, const void *, step->first_out);
    bool ok = step->stage->type->enqueue(step->stage, &work, error);
    set_outputs(lane, step, ok && !no_output,
                note || no_output ? note : gp_lane_note(lane, step->first_out));
    return ok;
}

static void *locate(const GpLane *lane, const GpOperand *operand, const void *const *in) {
    switch (operand->kind) {
    case GP_OPERAND_VALUE:
        return gp_lane_device_data(lane, gp_plan_value(lane->plan, operand->index));
    case GP_OPERAND_INPUT:
        return (void *)in[operand->index];
    case GP_OPERAND_ROW_COUNT:
        return row_count(lane->arena, gp_plan_value(lane->plan, operand->index));
    default:
        return operand->array ? operand->array->memory.data : lane->arena + operand->arena_offset;
    }
}

static void point_at_operands(const GpLane *lane, int index, const void *const *in) {
    const GpKernelIr *kernel = gp_program_kernel(lane->plan->program, index);
    for (int i = 0; i < kernel->buffer_count; i++)
        g_array_index(lane->pointers, void *, kernel->buffers[i]) =
            locate(lane, gp_plan_operand(lane->plan, kernel->buffers[i]), in);
}

static bool launch(GpLane *lane, const GpFrame *frame, int index, const void *const *in,
                   void *state, GError **error) {
    const GpLaunch *own = gp_plan_launch(lane->plan, index);
    if (own->kernel >= 0)
        point_at_operands(lane, own->kernel, in);
    return mark_time(lane, index, false, error) &&
           (own->kernel < 0
                ? enqueue_stage(lane, frame, gp_plan_step(lane->plan, own->step), in, state, error)
                : gp_program_enqueue(lane->plan->program, own->kernel,
                                     (void **)lane->pointers->data, (double *)lane->numbers->data,
                                     lane->stream, error)) &&
           mark_time(lane, index, true, error);
}

/* Whether the step has written the length of this output, which is a table of its own making. */
static bool has_counted(const GpLane *lane, const GpStep *step, int output) {
    return step->stage->type->outputs[output].is_table && step->stage->wanted[output] &&
           gp_lane_has(lane, step->first_out + output);
}

static bool needs_download(const GpLane *lane, int index) {
    const GpValue *value = gp_plan_value(lane->plan, index);
    return value->delivered && value->storage == GP_IN_ARENA && gp_lane_has(lane, index);
}

/* Downloads the bytes [first, end) of a value. */
static bool download(GpLane *lane, const GpValue *value, size_t first, size_t end, GError **error) {
    return gp_enqueue(lane->stream, copy, result_data(lane, value) + first,
                      gp_lane_device_data(lane, value) + first, end - first, GP_DOWNLOAD, error);
}

static bool download_row_counts(GpLane *lane, const GpStep *step, GError **error) {
    for (int i = 0; !lane->leaves_copies && i < gp_stage_output_count(step->stage->type); i++) {
        const GpValue *value = gp_plan_value(lane->plan, step->first_out + i);
        if (has_counted(lane, step, i) &&
            !gp_enqueue(lane->stream, copy, row_count(lane->host_scratch, value),
                        row_count(lane->arena, value), sizeof(unsigned long long), GP_DOWNLOAD,
                        error))
            return false;
    }
    return true;
}

/* Downloads the results that a launch has written, before a later one can take their room. */
static bool download_results(GpLane *lane, int launch, GError **error) {
    const GpPlan *plan = lane->plan;
    for (int sink = 0; !lane->leaves_copies && sink < plan->pipeline->sink_count; sink++) {
        int index = plan->sink_values[sink], first = 0;
        const GpValue *value = gp_plan_value(plan, index);
        while (plan->sink_values[first] != index)
            first++;
        if (first == sink && value->first_use == launch && needs_download(lane, index) &&
            !download(lane, value, 0, gp_first_download_bytes(value), error))
            return false;
    }
    return true;
}

static bool move_counts(GpLane *lane, GpDirection direction, GError **error) {
    const GpPlan *plan = lane->plan;
    if (plan->counts_bytes == 0 || lane->leaves_copies)
        return true;
    char *host = lane->host_scratch + plan->counts_offset,
         *device = lane->arena + plan->counts_offset;
    if (direction == GP_DOWNLOAD)
        return gp_enqueue(lane->stream, copy, host, device, plan->counts_bytes, direction, error);
    memset(host, 0, plan->counts_bytes);
    return gp_enqueue(lane->stream, copy, device, host, plan->counts_bytes, direction, error);
}

static uint64_t count_of(const GpLane *lane, const GpStep *step, int index) {
    const uint64_t *counts = (const uint64_t *)lane->host_scratch;
    return step->counts[index] < 0 ? 0 : counts[lane->plan->table_count + step->counts[index]];
}

static bool run_launches(GpLane *lane, const GpFrame *frame, int first, int end,
                         const void *const *in, GpStageState *state, GError **error) {
    bool ok = true;
    for (int i = first; ok && i < end; i++)
        ok = launch(lane, frame, i, in, state ? state->state : NULL, error) &&
             (!state || gp_enqueue(lane->stream, record, state->done, error)) &&
             download_results(lane, i, error);
    return ok;
}

/* For a stage that filters: waits for the count that says whether the frame passes. Without a
 * count, no frame can. */
static bool decide(GpLane *lane, const GpStep *step, GError **error) {
    if (step->counts[0] >= 0 && !(move_counts(lane, GP_DOWNLOAD, error) &&
                                  lane->stream->device->backend->finish(lane->stream, error)))
        return false;
    if (count_of(lane, step, 0) == 0)
        set_outputs(lane, step, false, GP_NOTE_FILTERED);
    return true;
}

/* Whether the step is ordered, or has had inputs wait for a flush. */
static bool uses_state(const GpLane *lane, const GpStep *step) {
    return step->stage->traits.is_ordered ||
           (step->stage->config.inputs > 1 && lane->states->of[step->node].type);
}

/* An ordered stage's work waits for that of the frame before, which is on another stream. So does
 * that of a stage whose inputs have had to wait. */
static bool run_step(GpLane *lane, const GpFrame *frame, int index, const void *const *in,
                     GError **error) {
    const GpStep *step = gp_plan_step(lane->plan, index);
    const GpStage *stage = step->stage;
    const char *id = lane->plan->pipeline->stages[step->node].id;
    bool ok = true;
    GpStageState *state = NULL;
    if (uses_state(lane, step))
        ok = (state = gp_stage_state_of(lane->states, step->node, stage->type, error)) &&
             gp_enqueue(lane->stream, wait, state->done, error) &&
             gp_stage_state_fit(state, step->stage, lane->stream, error);
    for (int i = 0; stage->shape.is_described && i < gp_stage_output_count(stage->type); i++)
        g_array_index(lane->present, bool, step->first_out + i) =
            gp_plan_value(lane->plan, step->first_out + i)->bytes > 0;
    lane->stream->device->backend->begin_range(id);
    int rest = stage->traits.filters ? step->end_of_counting : step->first_launch;
    ok = ok && run_launches(lane, frame, step->first_launch, rest, in, state, error) &&
         (!stage->traits.filters || decide(lane, step, error)) &&
         (gp_lane_note(lane, step->first_out) == GP_NOTE_FILTERED ||
          run_launches(lane, frame, rest, step->end_launch, in, state, error));
    lane->stream->device->backend->end_range();
    g_array_index(lane->ran, bool, index) = ok;
    if (!ok)
        g_prefix_error(error, "%s: ", id);
    return ok && download_row_counts(lane, step, error);
}

/* Points `in` at the inputs that the step has in this job, and sets `is_fed` if that is all of
 * them. A table's length is in the slot, so a step that reads one cannot wait for a flush. */
static bool find_inputs(GpLane *lane, const GpStep *step, bool is_held, bool is_flush,
                        const void **in, bool *is_fed, GError **error) {
    int inputs = step->stage->config.inputs;
    bool can_wait = inputs > 1 && lane->plan->pipeline->stateful_stage &&
                    (step->is_isolated || !step->stage->shape.is_described);
    *is_fed = true;
    for (int i = 0; i < inputs; i++) {
        const GpValue *value = gp_plan_value(lane->plan, gp_step_loads(step, i));
        bool is_present = gp_lane_has(lane, step->in[i]);
        bool has_memory = gp_plan_value(lane->plan, value->home)->last_use >= 0;
        in[i] = is_present && has_memory ? gp_lane_device_data(lane, value) : NULL;
        *is_fed &= is_present;
        can_wait &= value->table < 0;
    }
    if (!can_wait)
        return true;
    bool ok = gp_stage_states_join_inputs(lane->states, step->node, step->stage, lane->stream,
                                          is_held, is_flush, in, error);
    *is_fed = true;
    for (int i = 0; i < inputs; i++)
        *is_fed &= in[i] != NULL;
    return ok;
}

/* Passes the notes of a step's inputs on to its outputs. Returns whether one of them explains why
 * an input is absent, so that the others need not wait for it. */
static bool pass_on_notes(const GpLane *lane, const GpStep *step) {
    GpFrameNote note = GP_NOTE_NONE;
    bool explains = false;
    for (int i = 0; i < step->stage->config.inputs; i++) {
        GpFrameNote own = gp_lane_note(lane, step->in[i]);
        note = own && note != GP_NOTE_FILTERED ? own : note;
        explains |= own && !gp_lane_has(lane, step->in[i]);
    }
    set_outputs(lane, step, false, note);
    return explains;
}

/* Keeps the next frame from overwriting the results in stages' states that this step reads last. */
static bool release_states(GpLane *lane, const GpStep *step, GError **error) {
    const GpPlan *plan = lane->plan;
    bool ok = true;
    for (const GpStep *earlier = gp_plan_step(plan, 0);
         ok && plan->pipeline->stateful_stage && earlier <= step; earlier++) {
        int last_use = gp_plan_value(plan, earlier->first_out)->last_use;
        if (g_array_index(lane->in_state, void *, earlier->first_out) &&
            last_use >= step->first_launch && last_use < step->end_launch)
            ok = gp_enqueue(lane->stream, record, lane->states->of[earlier->node].done, error);
    }
    return ok;
}

bool gp_lane_run_steps(GpLane *lane, const GpFrame *frame, int flushed, GError **error) {
    bool is_flush = flushed > GP_SOURCE, is_held = is_flush;
    g_array_index(lane->present, bool, 0) = !is_flush;
    if (!gp_plan_read_parameters(lane->plan, frame, (double *)lane->numbers->data, error) ||
        !move_counts(lane, GP_UPLOAD, error))
        return false;
    for (int index = 0; index < gp_plan_step_count(lane->plan); index++) {
        const GpStep *step = gp_plan_step(lane->plan, index);
        bool is_ordered = step->stage->traits.is_ordered;
        bool runs = step->node == flushed && is_ordered; /* with no inputs */
        const void *in[GP_MAX_PORTS] = {0};
        bool is_skipped = step->absorbed_by >= 0 || pass_on_notes(lane, step) ||
                          (flushed == GP_WITHOUT_STATE && uses_state(lane, step));
        if (!runs && step->runs && !is_skipped &&
            !find_inputs(lane, step, is_held, is_flush, in, &runs, error))
            return false;
        if ((runs && !run_step(lane, frame, index, in, error)) ||
            !release_states(lane, step, error))
            return false;
        is_held |= runs && is_ordered && !gp_lane_has(lane, step->first_out);
    }
    return move_counts(lane, GP_DOWNLOAD, error);
}

static void copy_array(GArray *to, const GArray *from) {
    memcpy(to->data, from->data, (size_t)from->len * g_array_get_element_size(to));
}

void gp_lane_copy_outcome(GpLane *lane, const GpLane *other) {
    copy_array(lane->ran, other->ran);
    copy_array(lane->present, other->present);
    copy_array(lane->notes, other->notes);
}

static bool has_launched(const GpLane *lane, int launch) {
    int index = gp_plan_launch(lane->plan, launch)->step;
    const GpStep *step = gp_plan_step(lane->plan, index);
    return gp_lane_ran(lane, index) &&
           (!step->stage->traits.filters || gp_lane_has(lane, step->first_out) ||
            launch < step->end_of_counting);
}

bool gp_lane_elapsed_ms(const GpLane *lane, double *ms, GError **error) {
    GpEvent *start = NULL, *end = NULL;
    for (int index = 0; index < gp_plan_launch_count(lane->plan); index++) {
        if (has_launched(lane, index)) {
            start = start ? start : launch_event(lane, index, false);
            end = launch_event(lane, index, true);
        }
    }
    *ms = 0;
    return !start || lane->stream->device->backend->elapsed_ms(start, end, ms, error);
}

bool gp_lane_add_times(const GpLane *lane, int frames, GpStageTotals *totals, double *sum_ms,
                       GError **error) {
    for (int index = 0; lane->events && index < gp_plan_launch_count(lane->plan); index++) {
        const GpLaunch *own = gp_plan_launch(lane->plan, index);
        double ms = 0;
        if (has_launched(lane, index) &&
            !lane->stream->device->backend->elapsed_ms(launch_event(lane, index, false),
                                                       launch_event(lane, index, true), &ms, error))
            return false;
        *sum_ms += ms;
        for (guint i = 0; i < own->shares->len; i++) {
            const GpShare *share = &g_array_index(own->shares, GpShare, i);
            totals[gp_plan_step(lane->plan, share->step)->node].ms += frames * ms * share->fraction;
        }
    }
    return true;
}

bool gp_lane_complete(const GpLane *lane, const GpFrame *frame, GpStageTotals *totals,
                      GpMeasurement *measurement, GError **error) {
    for (int index = 0; index < gp_plan_step_count(lane->plan); index++) {
        const GpStep *step = gp_plan_step(lane->plan, index);
        if (!gp_lane_ran(lane, index))
            continue;
        GpOutcome outcome = {.frame = frame,
                             .host_scratch = host_scratch(lane, step),
                             .clipped = &totals[step->node].clipped,
                             .measurement = measurement};
        for (int i = 0; i < gp_stage_output_count(step->stage->type); i++)
            if (has_counted(lane, step, i))
                outcome.table_rows[i] =
                    *row_count(lane->host_scratch, gp_plan_value(lane->plan, step->first_out + i));
        for (int i = 0; i < GP_MAX_COUNTS; i++)
            outcome.counts[i] = count_of(lane, step, i);
        totals[step->node].filtered += gp_lane_note(lane, step->first_out) == GP_NOTE_FILTERED;
        if (step->stage->type->complete &&
            !step->stage->type->complete(step->stage, &outcome, error)) {
            g_prefix_error(error, "%s: ", lane->plan->pipeline->stages[step->node].id);
            return false;
        }
    }
    return true;
}

size_t gp_lane_table_rows(const GpLane *lane, const GpValue *value) {
    return MIN(*row_count(lane->host_scratch, value), value->layout.shape[0]);
}

bool gp_lane_download_tables(GpLane *lane, GError **error) {
    bool ok = true, is_queued = false;
    for (int index = 1; ok && lane->plan->table_count && index < (int)lane->plan->values->len;
         index++) {
        const GpValue *value = gp_plan_value(lane->plan, index);
        if (value->table < 0 || !needs_download(lane, index))
            continue;
        size_t end = value->bytes / value->layout.shape[0] * gp_lane_table_rows(lane, value);
        if (end > GP_TABLE_HEAD_BYTES) {
            ok = download(lane, value, GP_TABLE_HEAD_BYTES, end, error);
            is_queued = true;
        }
    }
    return !is_queued ||
           (lane->stream->device->backend->finish(lane->stream, ok ? error : NULL) && ok);
}
