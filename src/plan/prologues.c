/* Lets a heavy stage read an earlier array where it lies, in place of its input. It then does, as
 * it loads, the work of the light steps between the two: reordering, widening, and one scaling.
 *
 * Those steps stay in the plan, for the tags and for any other reader. If there is none, fusion
 * leaves them out. A scaling is recognised in a step's description, whatever stage that is. */
#include "plan/passes.h"
#include "util/host_memory.h"

/* (input - offset) * gain, or divided by it. Each is a constant, an array or 0 for none. */
typedef struct {
    GpIr offset, gain;
    bool divides;
} Scaling;

/* The node that a cast to float32 widens, or the node itself. */
static const GpIrNode *uncast(const GpGraph *graph, GpIr index) {
    const GpIrNode *node = gp_graph_node(graph, index);
    return node->op == GP_IR_CAST && node->type == GP_IR_F32 ? gp_graph_node(graph, node->args[0])
                                                             : node;
}

static bool is_reference(const GpGraph *graph, GpIr index) {
    const GpIrNode *node = uncast(graph, index);
    return node->op == GP_IR_CONSTANT ||
           (node->op == GP_IR_INPUT &&
            gp_graph_buffer(graph, node->index)->kind == GP_BUFFER_ARRAY &&
            !gp_dtype_is_complex(gp_graph_buffer(graph, node->index)->layout.dtype));
}

/* For a stage that is described alone. */
static bool match_scaling(const GpGraph *graph, Scaling *scaling) {
    GpPixel out = gp_graph_mark(graph, (int)graph->marks->len - 1)->pixel;
    GpIr at = out.re;
    const GpIrNode *node = gp_graph_node(graph, at);
    *scaling = (Scaling){.divides = node->op == GP_IR_DIVIDE};
    if (out.im || (node->type != GP_IR_F32 && node->op != GP_IR_INPUT))
        return false;
    int side = node->op == GP_IR_MULTIPLY && is_reference(graph, node->args[0]) ? 0 : 1;
    if ((node->op == GP_IR_MULTIPLY || scaling->divides) && is_reference(graph, node->args[side])) {
        scaling->gain = node->args[side];
        node = gp_graph_node(graph, at = node->args[1 - side]);
    }
    if (node->op == GP_IR_SUBTRACT && is_reference(graph, node->args[1])) {
        scaling->offset = node->args[1];
        at = node->args[0];
    }
    node = uncast(graph, at);
    return node->op == GP_IR_INPUT && node->index == 0;
}

/* The reference's value at a place in C order among the axes of `table`. */
static double reference_at(const GpGraph *graph, GpIr index, const GpLayout *table, size_t place) {
    const GpIrNode *node = uncast(graph, index);
    if (node->op == GP_IR_CONSTANT)
        return node->constant.f32;
    const GpGraphBuffer *array = gp_graph_buffer(graph, node->index);
    size_t element = 0;
    for (int axis = 0; axis < array->layout.rank; axis++) {
        int own = gp_layout_find(table, array->layout.axes[axis]);
        if (array->layout.shape[axis] > 1)
            element = element * array->layout.shape[axis] +
                      place / gp_layout_span(table, own + 1, table->rank) % table->shape[own];
    }
    double value = 0;
    gp_dtype_to_doubles(array->layout.dtype,
                        (char *)array->data + element * gp_dtype_size(array->layout.dtype), 1,
                        &value);
    return (float)value;
}

/* Fills in the prologue's table for the axis `letter`. Fails if the table would be large, or if a
 * divisor's reciprocal is beyond float32. */
static bool tabulate(const GpGraph *graph, Scaling scaling, char letter, GpPrologue *prologue) {
    enum { MOST_ENTRIES = 1 << 22 };
    GpLayout table =
        gp_layout_move_axis(&prologue->stored, gp_layout_find(&prologue->stored, letter), 0);
    uint32_t axes =
        gp_graph_node(graph, scaling.offset)->axes | gp_graph_node(graph, scaling.gain)->axes;
    for (int axis = 1; axis < table.rank && !(axes >> (table.axes[axis] - 'a') & 1); axis++)
        table.shape[axis] = 1;
    size_t count = gp_layout_count(&table);
    prologue->period = count / table.shape[0];
    prologue->scalings = count <= MOST_ENTRIES ? gp_host_new(GpScaling, count, "", NULL) : NULL;
    for (size_t i = 0; prologue->scalings && i < count; i++) {
        double given = scaling.gain ? reference_at(graph, scaling.gain, &table, i) : 1,
               gain = scaling.divides ? 1 / given : given;
        if (isnormal(gain) && !isnormal((float)gain))
            return false;
        prologue->scalings[i] =
            (GpScaling){scaling.offset ? (float)reference_at(graph, scaling.offset, &table, i) : 0,
                        (float)gain};
    }
    return prologue->scalings != NULL;
}

/* The light step that makes a value from one other of the same sizes, or NULL. */
static const GpStep *maker_of(const GpPlan *plan, int value) {
    for (int index = 0; index < gp_plan_step_count(plan); index++) {
        const GpStep *step = gp_plan_step(plan, index);
        const GpStage *stage = step->stage;
        if (step->first_out == value && step->runs && stage->shape.is_described &&
            stage->config.inputs == 1 && !stage->traits.filters && !stage->config.files_vary &&
            gp_layout_count(&stage->shape.out[0]) == gp_layout_count(&stage->config.in[0]))
            return step;
    }
    return NULL;
}

/* The arithmetic of a step that has been laid out, in a graph of its own; or NULL. */
static GpGraph *describe(const GpStage *stage) {
    g_autoptr(GpGraph) graph = gp_graph_new();
    GpDescription description = {.graph = graph};
    description.in[0] = gp_pixel_input(graph, gp_graph_add_buffer(graph, &stage->config.in[0]));
    if (!stage->type->describe(stage, &description, NULL))
        return NULL;
    gp_graph_store(graph, description.out[0], gp_graph_add_buffer(graph, &stage->shape.out[0]));
    return g_steal_pointer(&graph);
}

/* Offers the earliest array that it can: one before `value`, or else that. `scaled` is the graph of
 * the scaling on the way from `value` to the stage, or NULL. */
static bool offer_from(const GpPlan *plan, GpStep *heavy, int value, const GpGraph *scaled,
                       Scaling scaling) {
    const GpStep *maker = maker_of(plan, value);
    g_autoptr(GpGraph) graph = maker ? describe(maker->stage) : NULL;
    Scaling own = {0};
    bool matches = graph && match_scaling(graph, &own), scales = own.offset || own.gain;
    if (matches && !(scales && scaled) &&
        offer_from(plan, heavy, maker->in[0], scales ? graph : scaled, scales ? own : scaling))
        return true;
    const GpLayout *in = &heavy->stage->config.in[0];
    char letter = in->axes[in->rank - 1];
    GpPrologue prologue = {.stored = gp_plan_value(plan, value)->layout};
    int axis = gp_layout_find(&prologue.stored, letter);
    if (axis < 0)
        return false;
    GpLayout moved = gp_layout_move_axis(&prologue.stored, axis, prologue.stored.rank - 1);
    bool is_taken = gp_layout_same_order(&moved, in) &&
                    (!scaled || tabulate(scaled, scaling, letter, &prologue)) &&
                    heavy->stage->type->take_prologue(heavy->stage, &prologue);
    if (is_taken)
        heavy->loaded = value;
    else
        g_free(prologue.scalings);
    return is_taken;
}

void gp_plan_offer_prologues(GpPlan *plan) {
    for (int index = 0; index < gp_plan_step_count(plan); index++) {
        GpStep *step = gp_plan_step(plan, index);
        if (step->runs && step->stage->type->take_prologue)
            offer_from(plan, step, step->in[0], NULL, (Scaling){0});
    }
}
