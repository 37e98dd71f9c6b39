/* Gives each value its memory. Most lie in the slot's arena, which is one device buffer, and reuse
 * the room of values that are no longer needed. A slot's work is on one stream, so the order of the
 * launches is all that counts. */
#include "plan/passes.h"

/* What a slot may take for a batch. Larger copies are no quicker. */
enum { BATCH_HOST_BYTES = 8 << 20, BATCH_DEVICE_BYTES = 64 << 20, LEAST_LANES = 4 };

/* Room in the arena, from one launch to another. */
typedef struct {
    size_t bytes;
    int first, last;
    size_t *offset;
} Need;

static void add_need(GArray *needs, size_t bytes, int first, int last, size_t *offset) {
    Need need = {gp_round_up(bytes, GP_ALIGNMENT), first, MAX(first, last), offset};
    if (bytes > 0)
        g_array_append_val(needs, need);
}

static int larger_first(const void *a, const void *b) {
    size_t first = ((const Need *)a)->bytes, second = ((const Need *)b)->bytes;
    return (first < second) - (first > second);
}

/* The lowest offset from `start` on at which needs[index] meets none of the placed ones that live
 * beside it. */
static size_t lowest_free_offset(const Need *needs, size_t index, size_t start) {
    const Need *need = &needs[index];
    size_t offset = start;
    for (bool moved = true; moved;) {
        moved = false;
        for (const Need *other = needs; other < need; other++) {
            if (other->first <= need->last && need->first <= other->last &&
                *other->offset < offset + need->bytes && offset < *other->offset + other->bytes) {
                offset = *other->offset + other->bytes;
                moved = true;
            }
        }
    }
    return offset;
}

/* A table's rows are downloaded once the frame is finished and their number is known. Any other
 * value is downloaded before the next launch, unless that is done for a whole batch. */
static bool is_kept_to_the_end(const GpPlan *plan, const GpValue *value) {
    return value->delivered &&
           (value->table >= 0 || (plan->keeps_results && value->first_use >= 0));
}

/* The value whose memory a launch's first output takes over, or NULL. */
static GpValue *overwritten_by(const GpPlan *plan, int index) {
    const GpStep *step = gp_plan_step(plan, gp_plan_launch(plan, index)->step);
    GpValue *in = gp_plan_value(plan, gp_plan_value(plan, step->in[0])->home);
    bool overwrites = gp_plan_launch(plan, index)->kernel < 0 &&
                      step->stage->shape.works_in_place && step->stage->wanted[0] &&
                      in->last_use == index && in->storage == GP_IN_ARENA &&
                      !is_kept_to_the_end(plan, in) &&
                      gp_plan_value(plan, step->first_out)->storage == GP_IN_ARENA;
    return overwrites ? in : NULL;
}

static GpValue *first_output(const GpPlan *plan, int launch) {
    return gp_plan_value(plan, gp_plan_step(plan, gp_plan_launch(plan, launch)->step)->first_out);
}

/* The last launch that uses a value, or what has been computed in its place. */
static int last_use(const GpPlan *plan, const GpValue *value) {
    while (overwritten_by(plan, value->last_use) == value)
        value = first_output(plan, value->last_use);
    return is_kept_to_the_end(plan, value) ? gp_plan_launch_count(plan) : value->last_use;
}

/* Kernels that read a small part of the frame fetch that from pinned memory themselves, in place of
 * an upload. On the CPU an upload never gains anything. A heavy stage is not asked what it reads.
 */
static bool reads_in_place(GpPlan *plan) {
    const GpValue *source = gp_plan_value(plan, 0);
    double bytes = 0;
    for (int index = 0; index <= source->last_use; index++) {
        const GpLaunch *launch = gp_plan_launch(plan, index);
        const GpStep *step = gp_plan_step(plan, launch->step);
        const GpKernelIr *kernel =
            launch->kernel < 0 ? NULL : gp_program_kernel(plan->program, launch->kernel);
        for (int i = 0; (!kernel || step->is_isolated) && i < step->stage->config.inputs; i++)
            bytes += gp_plan_value(plan, gp_step_loads(step, i))->home == 0 ? INFINITY : 0;
        for (int i = 0; kernel && i < kernel->buffer_count; i++) {
            const GpOperand *operand = gp_plan_operand(plan, kernel->buffers[i]);
            bytes += operand->kind == GP_OPERAND_VALUE && operand->index == 0
                         ? kernel->read_bytes[i]
                         : 0;
        }
    }
    bool is_little = source->last_use < 0 || (3 * bytes <= (double)source->bytes &&
                                              (!plan->device || plan->device->reads_pinned_memory));
    plan->input_bytes = is_little ? (size_t)bytes : source->bytes;
    return is_little || (bytes < INFINITY && plan->device && plan->device->uses_host_memory);
}

static void add_buffer(GpPlan *plan, GpValue *value, GpMemoryDomain domain) {
    value->buffer = plan->buffer_count++;
    plan->buffers[value->buffer] = (GpPlanBuffer){value->bytes, domain};
    *(domain == GP_MEMORY_DEVICE ? &plan->device_bytes : &plan->host_bytes) += value->bytes;
}

static GpMemoryDomain result_domain(const GpPlan *plan, int value) {
    for (int i = 0; i < plan->pipeline->sink_count; i++)
        if (plan->sink_values[i] == value && !(plan->device_sinks >> i & 1))
            return GP_MEMORY_PINNED;
    return GP_MEMORY_DEVICE;
}

/* A step writes a result that stays on the device straight into its buffer. An input from the host
 * that a sink wants on the host is its own result. */
static void choose_storage(GpPlan *plan) {
    bool stays_on_device = result_domain(plan, 0) == GP_MEMORY_DEVICE;
    GpValue *source = gp_plan_value(plan, 0);
    if (reads_in_place(plan) || plan->input_is_on_device)
        source->storage = GP_IN_INPUT;
    if (!plan->input_is_on_device)
        add_buffer(plan, source, GP_MEMORY_PINNED);
    if (source->delivered && (plan->input_is_on_device || stays_on_device))
        add_buffer(plan, source, result_domain(plan, 0));
    if (source->delivered && !plan->input_is_on_device && stays_on_device)
        source->storage = GP_IN_BUFFER;
    for (int i = 1; i < (int)plan->values->len; i++) {
        GpValue *value = gp_plan_value(plan, i);
        if (value->delivered)
            add_buffer(plan, value, result_domain(plan, i));
        if (value->delivered && result_domain(plan, i) == GP_MEMORY_DEVICE)
            value->storage = GP_IN_BUFFER;
    }
}

static GArray *list_needs(const GpPlan *plan) {
    GArray *needs = g_array_new(FALSE, FALSE, sizeof(Need));
    const GpGraph *graph = gp_program_graph(plan->program);
    for (guint i = 0; i < plan->values->len; i++) {
        GpValue *value = gp_plan_value(plan, (int)i);
        bool takes_over = value->first_use >= 0 && overwritten_by(plan, value->first_use) &&
                          first_output(plan, value->first_use) == value;
        if (value->last_use >= 0 && value->storage == GP_IN_ARENA && !takes_over)
            add_need(needs, value->bytes, value->first_use, last_use(plan, value),
                     &value->arena_offset);
    }
    for (int index = 0; index < gp_plan_launch_count(plan); index++) {
        GpStep *step = gp_plan_step(plan, gp_plan_launch(plan, index)->step);
        add_need(needs, step->stage->resources.scratch_bytes, index, index, &step->scratch_offset);
    }
    for (guint i = 0; i < plan->operands->len; i++) {
        GpOperand *operand = gp_plan_operand(plan, i);
        const GpGraphBuffer *buffer = gp_graph_buffer(graph, i);
        if (operand->is_used && buffer->kind == GP_BUFFER_TEMPORARY)
            add_need(needs, gp_layout_bytes(&buffer->layout), operand->first_use, operand->last_use,
                     &operand->arena_offset);
        if (buffer->kind == GP_BUFFER_COUNTS)
            operand->arena_offset = plan->counts_offset;
    }
    return needs;
}

/* The room before `start` is taken. */
static void place_in_arena(GpPlan *plan, size_t start) {
    g_autoptr(GArray) needs = list_needs(plan);
    g_array_sort(needs, larger_first);
    plan->arena_bytes = start;
    for (size_t i = 0; i < needs->len; i++) {
        const Need *need = &g_array_index(needs, Need, i);
        *need->offset = lowest_free_offset((const Need *)needs->data, i, start);
        plan->arena_bytes = MAX(plan->arena_bytes, *need->offset + need->bytes);
    }
    for (int index = 0; index < gp_plan_launch_count(plan); index++)
        if (overwritten_by(plan, index))
            first_output(plan, index)->arena_offset = overwritten_by(plan, index)->arena_offset;
}

/* The executor waits for each frame that is measured or may be filtered. */
static bool can_batch(const GpPlan *plan) {
    bool can = plan->host_bytes <= BATCH_HOST_BYTES / LEAST_LANES && !plan->input_is_on_device &&
               !plan->device_sinks && plan->pipeline->block.rows == 0 && plan->analysis_step < 0 &&
               !plan->measurements;
    for (int i = 0; i < gp_plan_step_count(plan); i++)
        can &= !gp_plan_step(plan, i)->runs || !gp_plan_step(plan, i)->stage->traits.filters;
    return can;
}

static void plan_batches(GpPlan *plan) {
    size_t lanes = MIN(BATCH_HOST_BYTES / MAX(plan->host_bytes, 1),
                       BATCH_DEVICE_BYTES / MAX(plan->device_bytes, 1));
    plan->most_lanes = lanes >= LEAST_LANES && can_batch(plan)
                           ? gp_power_of_two_below(MIN(lanes, (size_t)GP_MAX_BATCH))
                           : 1;
    const GpValue *source = gp_plan_value(plan, 0);
    plan->can_replay = plan->keeps_results && plan->launches->len > 0 && !plan->pipeline->varies &&
                       !plan->pipeline->context->avoids_capture &&
                       gp_program_graph(plan->program)->parameters->len == 0 &&
                       !(source->delivered && source->storage == GP_IN_INPUT);
    for (int i = 0; i < gp_plan_step_count(plan); i++)
        plan->can_replay &=
            !gp_plan_step(plan, i)->runs || !gp_plan_step(plan, i)->stage->type->reads_frame;
}

static bool gives_results_early(const GpPlan *plan) {
    bool gives = plan->device_sinks == GP_ALL_SINKS;
    for (int index = 0; index < gp_plan_step_count(plan); index++) {
        const GpStep *step = gp_plan_step(plan, index);
        const GpStageType *type = step->stage->type;
        gives &= !step->runs || !type->complete || type->never_refuses;
        for (int i = 0; i < gp_stage_output_count(type); i++)
            gives &= !(type->outputs[i].is_table && step->stage->wanted[i]);
    }
    return gives;
}

void gp_plan_place_arrays(GpPlan *plan) {
    plan->counts_offset = (size_t)plan->table_count * sizeof(uint64_t);
    plan->counts_bytes = (size_t)gp_program_graph(plan->program)->counts * sizeof(uint64_t);
    plan->host_scratch_bytes = gp_round_up(plan->counts_offset + plan->counts_bytes, GP_ALIGNMENT);
    choose_storage(plan);
    plan->gives_results_early = gives_results_early(plan);
    plan->keeps_results = !plan->pipeline->stateful_stage && can_batch(plan);
    place_in_arena(plan, plan->host_scratch_bytes);
    for (int i = 0; i < gp_plan_step_count(plan); i++) {
        GpStep *step = gp_plan_step(plan, i);
        if (step->runs)
            step->host_scratch_offset = gp_stage_add_scratch(
                &plan->host_scratch_bytes, step->stage->resources.host_scratch_bytes);
    }
    plan->device_bytes += plan->arena_bytes;
    plan->host_bytes += plan->host_scratch_bytes;
    plan_batches(plan);
}
