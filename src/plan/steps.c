/* Turns a pipeline's stages into steps and values, giving each stage what its ports declare. */
#include "kernels/ops/wide.h"
#include "plan/passes.h"
#include "stages/common/adapters.h"
#include "stages/common/conversion.h"

#include <math.h>

/* Takes `tags`. */
static void add_value(GpPlan *plan, const GpLayout *layout, json_t *tags, size_t row_step,
                      int table) {
    GpProperties properties = gp_properties_read(tags);
    GpValue value = {.layout = *layout,
                     .bytes = gp_layout_bytes(layout),
                     .tags = tags,
                     .properties = g_memdup2(&properties, sizeof properties),
                     .row_step = row_step,
                     .table = table,
                     .last_reader = -1,
                     .home = (int)plan->values->len,
                     .first_use = -1,
                     .last_use = -1};
    g_array_append_val(plan->values, value);
}

/* Fills in the config, but for the batch's rank and the measurement. */
static void configure(const GpPlan *plan, GpStage *stage, const int *in, int inputs) {
    GpStageConfig *config = &stage->config;
    const GpValue *source = gp_plan_value(plan, 0), *first = gp_plan_value(plan, in[0]);
    config->inputs = inputs;
    for (int i = 0; i < inputs; i++) {
        config->in[i] = gp_plan_value(plan, in[i])->layout;
        config->nodata[i] = gp_plan_value(plan, in[i])->properties->nodata;
    }
    config->batch = gp_layout_span(&first->layout, 0, config->batch_rank);
    config->properties = first->properties;
    config->source_properties = source->properties;
    size_t step = first->row_step, end = gp_layout_size(&source->layout, 'y') - plan->strip.after;
    config->is_block = step > 0;
    config->can_compile = plan->can_compile;
    config->kept_first = step ? plan->strip.before / step : 0;
    config->kept_end = step ? end / step : gp_layout_size(&first->layout, 'y');
}

/* Whether each row of an output comes from `halo.step` rows of in[0]. */
static bool keeps_rows(const GpStage *stage, int output) {
    const GpOutputPort *port = &stage->type->outputs[output];
    const GpLayout *out = &stage->shape.out[output];
    return !port->own_rows && !stage->shape.own_rows && !port->is_table && !stage->traits.filters &&
           gp_layout_find(out, 'y') >= 0 &&
           gp_layout_size(out, 'y') ==
               gp_layout_size(&stage->config.in[0], 'y') / stage->shape.halo.step;
}

/* Finds the input that is a table, or NULL. Its rows beyond the length hold nothing, so any other
 * input must have the same length or a single row. */
static bool find_table(const GpPlan *plan, const int *in, int inputs, const GpValue **table,
                       GError **error) {
    *table = NULL;
    for (int i = 0; i < inputs && !*table; i++)
        if (gp_plan_value(plan, in[i])->table >= 0)
            *table = gp_plan_value(plan, in[i]);
    for (int i = 0; *table && i < inputs; i++) {
        const GpValue *value = gp_plan_value(plan, in[i]);
        if (value->table >= 0 ? value->table != (*table)->table
                              : gp_layout_size(&value->layout, 'y') > 1)
            return gp_fail(error, GP_ERROR_CONFIG,
                           "a table's length varies, so it goes only with values made from the "
                           "same table, or with a single row");
    }
    return true;
}

/* Takes `stage`. Returns its first output, or -1. */
static int add_step(GpPlan *plan, int node, GpStage *stage, const int *in, int inputs,
                    GError **error) {
    GpStep step = {.stage = stage,
                   .node = node,
                   .loaded = in[0],
                   .absorbed_by = -1,
                   .first_out = (int)plan->values->len};
    memset(step.counts, -1, sizeof step.counts);
    memcpy(step.in, in, (size_t)inputs * sizeof *in);
    g_array_append_val(plan->steps, step);
    const GpValue *found = NULL;
    if (!find_table(plan, in, inputs, &found, error))
        return -1;
    /* Copies, since adding a value moves the others. */
    GpValue first = *gp_plan_value(plan, in[0]), table = found ? *found : (GpValue){.table = -1};

    configure(plan, stage, in, inputs);
    const GpStageShape *shape = &stage->shape;
    if (!gp_stage_lay_out(stage, error))
        return -1;
    if (found && shape->halo.before + shape->halo.after > 0) {
        gp_set_error(error, GP_ERROR_CONFIG,
                     "a table's length varies, so its rows have no neighbours");
        return -1;
    }
    for (int i = 0; i < gp_stage_output_count(stage->type); i++) {
        const GpOutputPort *port = &stage->type->outputs[i];
        const GpLayout *out = &shape->out[i];
        int length = port->is_table                      ? plan->table_count++
                     : port->own_rows || shape->own_rows ? -1
                                                         : table.table;
        if (length >= 0 && !port->is_table &&
            (out->axes[0] != 'y' || out->shape[0] != table.layout.shape[0])) {
            gp_set_error(error, GP_ERROR_CONFIG,
                         "a table's length varies, so the result must keep all its rows, first");
            return -1;
        }
        add_value(plan, out, gp_stage_tags_after(stage, i, first.tags),
                  keeps_rows(stage, i) ? first.row_step * shape->halo.step : 0, length);
    }
    return step.first_out;
}

/* Returns the value with its axes stored in `order`, or -1. */
static int reorder(GpPlan *plan, int node, int value, const char *order, GError **error) {
    return strcmp(gp_plan_value(plan, value)->layout.axes, order) == 0
               ? value
               : add_step(plan, node, gp_reorder_stage_new(order), &value, 1, error);
}

/* Appends those of `letters` that are among `allowed`, and not yet in `order`. */
static void append_axes(char order[GP_MAX_AXES + 1], const char *letters, const char *allowed) {
    for (const char *letter = letters; *letter; letter++)
        if (strchr(allowed, *letter) && !strchr(order, *letter))
            g_strlcat(order, (char[]){*letter, '\0'}, GP_MAX_AXES + 1);
}

/* Puts the layout's axes in the order that the port wants. Returns how many are the batch. */
static int order_for_port(const GpInputPort *port, const GpLayout *layout,
                          char order[GP_MAX_AXES + 1]) {
    const char *own = port->axes ? port->axes : "";
    order[0] = '\0';
    append_axes(order, (char[]){port->first, '\0'}, layout->axes);
    for (const char *letter = layout->axes; *letter; letter++)
        if (!strchr(own, *letter))
            append_axes(order, (char[]){*letter, '\0'}, layout->axes);
    int batch_rank = (int)strlen(order);
    append_axes(order, port->keeps_order ? layout->axes : own, layout->axes);
    return batch_rank;
}

static bool refuse_table(GError **error) {
    g_autoptr(GString) readers = g_string_new(NULL);
    for (GpRegistry component = gp_stage_registry; *component; component++)
        if (((const GpStageType *)*component)->inputs[0].takes_table)
            g_string_append_printf(readers, "%s%s", readers->len ? ", " : "", (*component)->name);
    return gp_fail(error, GP_ERROR_CONFIG,
                   "the table's length varies, so only a sink or one of these can read it: %s",
                   readers->str);
}

/* The refusals that no adapter can lift. */
static bool check_input(const GpInputPort *port, const GpValue *value, GError **error) {
    const GpLayout *layout = &value->layout;
    if (value->table >= 0 && !port->takes_table)
        return refuse_table(error);
    if (port->required && !gp_need_axes(layout, port->required, error))
        return false;
    if (port->axes && !strpbrk(layout->axes, port->axes))
        return gp_need_axes(layout, port->axes + strlen(port->axes) - 1, error);
    return !port->is_real || gp_need_real(layout, error);
}

/* Returns the value that the stage is to read in place of `value`, or -1. */
static int adapt_input(GpPlan *plan, int node, const GpInputPort *port, int value, int *batch_rank,
                       GError **error) {
    GpValue given = *gp_plan_value(plan, value);
    if (!check_input(port, &given, error))
        return -1;
    char order[GP_MAX_AXES + 1];
    *batch_rank = order_for_port(port, &given.layout, order);
    value = reorder(plan, node, value, order, error);
    GpDtype dtype = given.layout.dtype;
    bool readable = dtype == gp_dtype_working(dtype) || (port->stored_dtypes & GP_DTYPE_BIT(dtype));
    if (value < 0 || port->keeps_values || (port->keeps_precision && gp_dtype_is_wide(dtype)) ||
        (port->keeps_integers && gp_dtype_is_integer(dtype)) ||
        (readable && isnan(given.properties->nodata)))
        return value;
    return add_step(plan, node, gp_widen_stage_new(), &value, 1, error);
}

/* Undoes the reordering of a stage's input, which was `given`, for an output whose axes it had. */
static int restore_order(GpPlan *plan, int node, int value, const GpLayout *given, GError **error) {
    const GpLayout *layout = &gp_plan_value(plan, value)->layout;
    char order[GP_MAX_AXES + 1] = "";
    append_axes(order, given->axes, layout->axes);
    return (int)strlen(order) == layout->rank ? reorder(plan, node, value, order, error) : value;
}

static const GpMeasurement *measurement_of(const GpPlan *plan, int node) {
    for (size_t i = 0; i < gp_list_length(plan->measurements); i++)
        if (g_array_index(plan->measurements, GpMeasurement, i).stage == node)
            return &g_array_index(plan->measurements, GpMeasurement, i);
    return NULL;
}

static bool can_mark_missing(const GpValue *value) {
    return gp_dtype_kind(value->layout.dtype) == 'f' ||
           !isnan(gp_dtype_nearest(value->layout.dtype, value->properties->nodata));
}

/* Takes `stage`. */
static bool add_node(GpPlan *plan, int index, GpStage *stage, GError **error) {
    g_autoptr(GpStage) owned = stage;
    const GpStageNode *node = &plan->pipeline->stages[index];
    GpLayout given = gp_plan_value(plan, gp_plan_port_value(plan, node->from[0]))->layout;
    if (gp_layout_count(&given) == 0)
        return gp_fail(error, GP_ERROR_DATA, "the frame is empty; give it at least one value");
    int in[GP_MAX_PORTS] = {0}, batch_ranks[GP_MAX_PORTS] = {0};
    for (int i = 0; i < node->inputs; i++) {
        int value = gp_plan_port_value(plan, node->from[i]);
        GpInputPort port =
            *(stage->traits.has_port ? &stage->traits.port : gp_stage_input_port(node->type, i));
        port.keeps_values &=
            !stage->traits.marks_missing || can_mark_missing(gp_plan_value(plan, value));
        in[i] = adapt_input(plan, index, &port, value, &batch_ranks[i], error);
        if (in[i] < 0)
            return false;
    }
    stage->config.batch_rank = batch_ranks[0];
    stage->config.may_feed_state = plan->pipeline->stateful_stage != NULL;
    stage->config.files_vary = node->files_vary;
    stage->config.measurement = measurement_of(plan, index);
    int first = add_step(plan, index, g_steal_pointer(&owned), in, node->inputs, error);
    bool was_reordered = strcmp(given.axes, stage->config.in[0].axes) != 0;
    for (int i = 0; first >= 0 && i < gp_stage_output_count(node->type); i++) {
        const GpOutputPort *port = &node->type->outputs[i];
        plan->stage_values[index][i] = was_reordered && !port->own_order && !port->is_table
                                           ? restore_order(plan, index, first + i, &given, error)
                                           : first + i;
        if (plan->stage_values[index][i] < 0)
            return false;
    }
    return first >= 0;
}

bool gp_plan_blame_node(const GpPlan *plan, int node, GError **error) {
    const GpStageNode *stage = &plan->pipeline->stages[node];
    const GpValue *input = gp_plan_value(plan, gp_plan_port_value(plan, stage->from[0]));
    g_autofree char *given = gp_layout_describe(&input->layout);
    g_prefix_error(error, "%s on %s: ", stage->id, given);
    gp_prefix_place(error, stage->place);
    return false;
}

static bool add_stages(GpPlan *plan, const GpFrame *frame, GError **error) {
    const GpPipeline *pipeline = plan->pipeline;
    GpResolver resolver = gp_pipeline_resolver(pipeline, frame, plan->files);
    for (int i = 0; i < pipeline->stage_count; i++) {
        const GpStageNode *node = &pipeline->stages[i];
        guint first_file = plan->files->len;
        GpStage *stage = gp_pipeline_make_stage(node, &resolver, plan->warnings, error);
        if (!stage)
            return false;
        if (!add_node(plan, i, stage, error))
            return gp_plan_blame_node(plan, i, error);
        GpStep *step = gp_plan_step(plan, gp_plan_step_count(plan) - 1);
        while (step->stage != stage)
            step--;
        step->first_file = first_file;
        step->end_file = plan->files->len;
        if (!gp_pipeline_check_blocks(pipeline, node, stage->shape.needs_whole, error))
            return false;
    }
    return true;
}

/* The value that a sink takes: that of its port, less any overlap. */
static int trim(GpPlan *plan, int sink, GError **error) {
    const GpSinkNode *sinks = plan->pipeline->sinks;
    int value = gp_plan_port_value(plan, sinks[sink].from);
    for (int earlier = 0; earlier < sink; earlier++)
        if (gp_plan_port_value(plan, sinks[earlier].from) == value)
            return plan->sink_values[earlier];
    size_t step = gp_plan_value(plan, value)->row_step;
    if (!step || (plan->strip.before + plan->strip.after == 0))
        return value;
    int trimmed =
        add_step(plan, MAX(sinks[sink].from.stage, 0), gp_trim_stage_new(), &value, 1, error);
    if (trimmed >= 0)
        gp_plan_value(plan, trimmed)->row_step = step;
    return trimmed;
}

static bool add_sinks(GpPlan *plan, GError **error) {
    for (int i = 0; i < plan->pipeline->sink_count; i++) {
        const GpSinkNode *sink = &plan->pipeline->sinks[i];
        if ((plan->sink_values[i] = trim(plan, i, error)) < 0)
            return false;
        GpValue *value = gp_plan_value(plan, plan->sink_values[i]);
        value->delivered = true;
        bool has_no_output = value->row_step && value->bytes == 0;
        if (sink->type && sink->type->check && !has_no_output &&
            !sink->type->check(sink->options, &value->layout, error)) {
            gp_prefix_place(error, sink->place);
            return false;
        }
    }
    return true;
}

bool gp_plan_add_steps(GpPlan *plan, const GpFrame *frame, GError **error) {
    add_value(plan, &frame->layout, json_incref(gp_frame_tags(frame)), frame->strip.is_part, -1);
    return add_stages(plan, frame, error) && add_sinks(plan, error);
}
