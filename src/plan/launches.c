/* Has the light steps describe themselves in one graph, fuses that, and lists what a frame
 * launches.
 *
 * A value gets memory only if a sink, a heavy step or another kernel needs it. A value has a
 * condition: values with the same one are in a frame together or not at all. A described step whose
 * inputs differ in that is isolated from its neighbours, since the executor may give it inputs that
 * it has kept from an earlier frame. That is not so if one of the conditions implies the others, as
 * behind a stage that filters. */
#include "plan/passes.h"

typedef struct {
    GpPixel pixel; /* empty until a described step reads or gives it */
    int condition;
    bool needs_memory;
} Described;

typedef struct {
    GpPlan *plan;
    GpGraph *graph;
    Described *values;
} Builder;

static bool is_fused(const GpStep *step) {
    return step->stage->shape.is_described && !step->is_isolated;
}

static int output_count(const GpStep *step) {
    return gp_stage_output_count(step->stage->type);
}

/* `implied` has, for each condition, the nearest other that holds whenever it does, or -1. */
static bool implies(const int *implied, int condition, int other) {
    while (condition > other)
        condition = implied[condition];
    return condition == other;
}

static void find_conditions(const Builder *self) {
    g_autofree int *implied = g_new0(int, self->plan->steps->len + 1);
    for (int index = 0; index < gp_plan_step_count(self->plan); index++) {
        GpStep *step = gp_plan_step(self->plan, index);
        int condition = self->values[step->in[0]].condition;
        bool differ = false;
        for (int i = 1; i < step->stage->config.inputs; i++)
            condition = MAX(condition, self->values[step->in[i]].condition);
        for (int i = 0; i < step->stage->config.inputs; i++)
            differ |= !implies(implied, condition, self->values[step->in[i]].condition);
        step->is_isolated = differ && step->stage->shape.is_described;
        for (int i = 0; step->runs && !is_fused(step) && i < step->stage->config.inputs; i++)
            self->values[gp_step_loads(step, i)].needs_memory = true;
        const GpStageTraits *traits = &step->stage->traits;
        bool may_give_none = traits->filters || (traits->is_ordered && !traits->gives_every_frame);
        implied[index + 1] =
            !differ && (traits->filters || traits->holds_only_at_start) ? condition : -1;
        for (int i = step->first_out; i < step->first_out + output_count(step); i++) {
            self->values[i].condition = differ || may_give_none ? index + 1 : condition;
            self->values[i].needs_memory =
                step->is_isolated || gp_plan_value(self->plan, i)->delivered;
        }
    }
}

static int add_buffer(const Builder *self, const GpLayout *layout, GpOperand operand) {
    int buffer = gp_graph_add_buffer(self->graph, layout);
    g_array_set_size(self->plan->operands, (guint)buffer + 1);
    *gp_plan_operand(self->plan, buffer) = operand;
    return buffer;
}

static int add_value_buffer(const Builder *self, int value) {
    return add_buffer(self, &gp_plan_value(self->plan, value)->layout,
                      (GpOperand){GP_OPERAND_VALUE, .index = value});
}

static GpPixel read_input(const Builder *self, const GpStep *step, int input) {
    Described *value = &self->values[step->in[input]];
    if (step->is_isolated)
        return gp_pixel_input(self->graph,
                              add_buffer(self, &step->stage->config.in[input],
                                         (GpOperand){GP_OPERAND_INPUT, .index = input}));
    if (!value->pixel.re)
        value->pixel = gp_pixel_input(self->graph, add_value_buffer(self, step->in[input]));
    return value->pixel;
}

/* The value whose memory holds `pixel` in this layout already, or -1. */
static int find_same_memory(const Builder *self, GpPixel pixel, const GpLayout *layout) {
    const GpIrNode *re = gp_graph_node(self->graph, pixel.re),
                   *im = gp_graph_node(self->graph, pixel.im);
    GpLayout own = *layout;
    if (re->op == GP_IR_RESHAPE &&
        (!pixel.im ||
         (im->op == GP_IR_RESHAPE && im->index == re->index && im->offset == re->offset)) &&
        gp_layout_same_order(layout, gp_graph_shape_at(self->graph, re->index))) {
        own = *gp_graph_shape_at(self->graph, re->offset);
        re = gp_graph_node(self->graph, gp_graph_node(self->graph, re->args[0])->args[0]);
        im = gp_graph_node(self->graph, gp_graph_node(self->graph, im->args[0])->args[0]);
    }
    if (re->op != GP_IR_INPUT || re->part != 0 ||
        gp_graph_buffer(self->graph, re->index)->kind != GP_BUFFER_GIVEN ||
        (pixel.im && (im->op != GP_IR_INPUT || im->index != re->index || im->part != 1)))
        return -1;
    const GpLayout *other = &gp_graph_buffer(self->graph, re->index)->layout;
    const GpOperand *operand = gp_plan_operand(self->plan, re->index);
    return operand->kind == GP_OPERAND_VALUE && layout->dtype == other->dtype &&
                   gp_layout_same_order(&own, other)
               ? operand->index
               : -1;
}

static void add_output(const Builder *self, const GpStep *step, int index, GpPixel pixel) {
    GpValue *value = gp_plan_value(self->plan, index);
    int same = value->delivered ? -1 : find_same_memory(self, pixel, &value->layout);
    if (same >= 0)
        value->home = same;
    else if (self->values[index].needs_memory)
        gp_graph_store(self->graph, pixel, add_value_buffer(self, index));
    else
        gp_graph_allow_cut(self->graph, pixel, &value->layout);
    self->values[index].pixel = step->is_isolated ? (GpPixel){0} : pixel;
}

/* A table is computed to its capacity, but only its filled rows count. */
static int add_count(const Builder *self, const GpStep *step, GpIr flag) {
    GpGraph *graph = self->graph;
    const GpValue *value = gp_plan_value(self->plan, step->first_out);
    if (flag && value->table >= 0) {
        int length = add_buffer(self, &(GpLayout){GP_INT64, 1, {1}, "x"},
                                (GpOperand){GP_OPERAND_ROW_COUNT, .index = step->first_out});
        GpIr row = gp_ir_cast(graph, gp_ir_position(graph, 'y', value->layout.shape[0]), GP_IR_I64);
        flag = GP_IR(AND, flag, GP_IR(LESS, row, gp_pixel_input(graph, length).re));
    }
    return flag ? gp_graph_count(graph, flag, &value->layout) : -1;
}

static bool describe_step(const Builder *self, GpStep *step, GError **error) {
    const GpStage *stage = step->stage;
    GpDescription description = {.graph = self->graph};
    for (int i = 0; i < stage->config.inputs; i++)
        description.in[i] = read_input(self, step, i);
    if (!stage->type->describe(stage, &description, error))
        return gp_plan_blame_node(self->plan, step->node, error);
    for (int i = 0; i < GP_MAX_COUNTS; i++)
        step->counts[i] = add_count(self, step, description.counts[i]);
    if (description.passes) { /* the executor reads this count before it launches what follows */
        step->counts[0] =
            gp_graph_count(self->graph, description.passes, &(GpLayout){GP_UINT8, 1, {1}, "x"});
        gp_graph_start_segment(self->graph);
    }
    for (int i = 0; i < output_count(step); i++)
        if (stage->wanted[i])
            add_output(self, step, step->first_out + i, description.out[i]);
    return true;
}

static bool describe_steps(const Builder *self, GError **error) {
    int condition = 0;
    for (int index = 0; index < gp_plan_step_count(self->plan); index++) {
        GpStep *step = gp_plan_step(self->plan, index);
        if (!step->runs || (step->stage->shape.is_described &&
                            gp_plan_value(self->plan, step->first_out)->bytes == 0))
            continue;
        int own = is_fused(step) ? self->values[step->first_out].condition : -1;
        if (own != condition || own < 0)
            gp_graph_start_segment(self->graph);
        condition = own;
        self->graph->owner = index;
        if (step->stage->shape.is_described && !describe_step(self, step, error))
            return false;
    }
    g_array_set_size(self->plan->operands, self->graph->buffers->len);
    return true;
}

static void use_value(const GpPlan *plan, int index, bool writes) {
    GpValue *value = gp_plan_value(plan, gp_plan_value(plan, index)->home);
    value->last_use = (int)plan->launches->len;
    value->first_use = writes ? value->last_use : value->first_use;
}

static void add_launch(const GpPlan *plan, int step, int kernel) {
    const GpStep *own = gp_plan_step(plan, step);
    for (int i = 0; !is_fused(own) && i < own->stage->config.inputs; i++)
        use_value(plan, gp_step_loads(own, i), false);
    for (int i = 0; kernel < 0 && i < output_count(own); i++)
        if (own->stage->wanted[i])
            use_value(plan, own->first_out + i, true);
    const GpKernelIr *ir = kernel < 0 ? NULL : gp_program_kernel(plan->program, kernel);
    for (int i = 0; ir && i < ir->buffer_count; i++) {
        GpOperand *operand = gp_plan_operand(plan, ir->buffers[i]);
        bool writes = gp_kernel_writes(ir, ir->buffers[i]);
        if (operand->kind == GP_OPERAND_VALUE)
            use_value(plan, operand->index, writes);
        operand->last_use = (int)plan->launches->len;
        operand->first_use = writes ? operand->last_use : operand->first_use;
        operand->is_used = true;
        if (ir->buffers[i] == gp_program_graph(plan->program)->counts_buffer)
            gp_plan_step(plan, step)->end_of_counting = (int)plan->launches->len + 1;
    }
    GpLaunch launch = {step, kernel, g_array_new(FALSE, FALSE, sizeof(GpShare))};
    g_array_append_val(plan->launches, launch);
}

/* A kernel is launched at the last step that it stores for, which is its first output's. */
static void list_launches(const GpPlan *plan) {
    for (int index = 0, kernel = 0; index < gp_plan_step_count(plan); index++) {
        GpStep *step = gp_plan_step(plan, index);
        step->first_launch = step->end_of_counting = (int)plan->launches->len;
        if (step->runs && !step->stage->shape.is_described)
            add_launch(plan, index, -1);
        while (kernel < gp_program_kernel_count(plan->program) &&
               gp_program_kernel(plan->program, kernel)->outputs[0].owner == index)
            add_launch(plan, index, kernel++);
        step->end_launch = (int)plan->launches->len;
    }
}

/* Adds to `weights`, by step, the arithmetic that a kernel does for each. */
static void weigh_arithmetic(const GpKernelIr *kernel, double *weights) {
    for (int i = 0; i < kernel->output_count; i++)
        weights[kernel->outputs[i].owner]++;
    for (int i = 0; i <= gp_kernel_last_phase(kernel); i++) {
        const GpPhase *phase = gp_kernel_phase(kernel, i);
        for (guint j = 0; j < phase->nodes->len; j++) {
            const GpIrNode *node = gp_phase_node(kernel, phase, j);
            if (node->owner >= 0)
                weights[node->owner] += gp_kernel_node_cost(kernel, node);
        }
    }
}

/* A step that has no launch of its own, such as a crop, is part of those that take its result. */
static void add_steps_behind(const GpPlan *plan, int last, double *weights) {
    g_autofree bool *is_read = g_new0(bool, plan->values->len);
    for (int index = last; index >= 0; index--) {
        const GpStep *step = gp_plan_step(plan, index);
        const GpValue *out = gp_plan_value(plan, step->first_out);
        if (is_read[step->first_out] && is_fused(step) && step->first_launch == step->end_launch &&
            out->last_use < 0)
            weights[index]++;
        for (int i = 0; weights[index] > 0 && i < step->stage->config.inputs; i++)
            is_read[step->in[i]] = true;
    }
}

/* A kernel's time goes to its stages in proportion to their arithmetic. An absorbed stage's two
 * operations for each value are about a twentieth of an FFT's. */
static void share_time(const GpPlan *plan, const GpLaunch *launch) {
    g_autofree double *weights = g_new0(double, plan->steps->len);
    double total = 0;
    weights[launch->step] = 1;
    if (launch->kernel >= 0) {
        weigh_arithmetic(gp_program_kernel(plan->program, launch->kernel), weights);
        add_steps_behind(plan, launch->step, weights);
    }
    const GpStep *own = gp_plan_step(plan, launch->step);
    for (int index = launch->step, value = own->in[0]; value != own->loaded; index--) {
        if (gp_plan_step(plan, index)->first_out == value) {
            weights[index] = 0.05;
            value = gp_plan_step(plan, index)->in[0];
        }
    }
    for (int step = 0; step < gp_plan_step_count(plan); step++) {
        if (gp_plan_step(plan, step)->absorbed_by == launch->step)
            weights[step] = 0.05;
        total += weights[step];
    }
    for (int step = 0; step < gp_plan_step_count(plan); step++) {
        GpShare share = {step, weights[step] / total};
        if (share.fraction > 0)
            g_array_append_val(launch->shares, share);
    }
}

bool gp_plan_add_launches(GpPlan *plan, GpTarget target, GError **error) {
    g_autofree Described *values = g_new0(Described, plan->values->len);
    g_autoptr(GpGraph) graph = gp_graph_new();
    Builder self = {plan, graph, values};
    find_conditions(&self);
    if (!describe_steps(&self, error))
        return false;
    g_autofree const char **names = g_new0(const char *, plan->steps->len + 1);
    for (int i = 0; i < gp_plan_step_count(plan); i++)
        names[i] = plan->pipeline->stages[gp_plan_step(plan, i)->node].id;
    int failed = 0;
    plan->program = gp_program_new(g_steal_pointer(&graph), target, names, &failed, error);
    if (!plan->program)
        return gp_plan_blame_node(plan, gp_plan_step(plan, failed)->node, error);
    list_launches(plan);
    for (int i = 0; i < gp_plan_launch_count(plan); i++)
        share_time(plan, gp_plan_launch(plan, i));
    return true;
}
