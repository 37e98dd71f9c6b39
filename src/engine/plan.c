#include "engine/plan.h"

#include "core/tags.h"
#include "stages/adapters.h"

static int add_value(GpPlan *plan, const GpLayout *layout, json_t *tags) {
    GpValue value = {*layout, gp_layout_bytes(layout), tags, .last_reader = -1};
    g_array_append_val(plan->values, value);
    return (int)plan->values->len - 1;
}

static json_t *tags_after(const GpStage *stage, int output, json_t *tags) {
    if (!stage->type->tag)
        return json_incref(tags);
    json_t *copy = json_is_object(tags) ? json_copy(tags) : json_object();
    stage->type->tag(stage, output, copy);
    return copy;
}

/* Takes `stage`. Returns its first output, or -1. */
static int add_step(GpPlan *plan, int node, GpStage *stage, const int *in, int inputs,
                    GError **error) {
    GpStep step = {stage, node, .first_out = (int)plan->values->len};
    stage->inputs = inputs;
    for (int i = 0; i < inputs; i++) {
        step.in[i] = in[i];
        stage->in[i] = gp_plan_value(plan, in[i])->layout;
    }
    g_array_append_val(plan->steps, step);
    stage->tags = json_incref(gp_plan_value(plan, in[0])->tags);
    for (int i = 0; i < GP_MAX_PORTS; i++)
        stage->out[i] = stage->in[0];
    if (stage->type->shape && !stage->type->shape(stage, error))
        return -1;
    for (int i = 0; i < gp_stage_output_count(stage->type); i++) {
        if (!gp_layout_complete(&stage->out[i], error))
            return -1;
        g_autoptr(json_t) tags = tags_after(stage, i, stage->tags);
        add_value(plan, &stage->out[i], gp_tags_for_planning(tags));
    }
    return step.first_out;
}

static int move_bands(GpPlan *plan, int node, int value, int position, GError **error) {
    int now = gp_layout_find(&gp_plan_value(plan, value)->layout, 'b');
    if (now < 0 || now == position)
        return value;
    return add_step(plan, node, gp_move_bands_stage_new(position), &value, 1, error);
}

static int adapt_input(GpPlan *plan, int node, int value, GError **error) {
    const GpStageType *type = plan->pipeline->stages[node].type;
    GpValue given = *gp_plan_value(plan, value);
    GpDtype dtype = given.layout.dtype;
    if (type->bands != GP_BANDS_ANYWHERE)
        value = move_bands(plan, node, value,
                           type->bands == GP_BANDS_FIRST ? 0 : given.layout.rank - 1, error);
    bool readable = dtype == gp_dtype_working(dtype) || (type->stored_dtypes & GP_DTYPE_BIT(dtype));
    bool has_nodata = !isnan(gp_tags_number(given.tags, "nodata", NAN));
    if (value < 0 || type->keeps_values || (readable && !has_nodata))
        return value;
    return add_step(plan, node, gp_widen_stage_new(), &value, 1, error);
}

/* An output with the axes that the stage was handed gets the order that they came in. */
static int restore_bands(GpPlan *plan, int node, int value, const GpLayout *given,
                         const GpLayout *handed, GError **error) {
    if (strcmp(given->axes, handed->axes) == 0 ||
        strcmp(gp_plan_value(plan, value)->layout.axes, handed->axes) != 0)
        return value;
    return move_bands(plan, node, value, gp_layout_find(given, 'b'), error);
}

static bool add_node(GpPlan *plan, int index, GpStage *made, GError **error) {
    g_autoptr(GpStage) owned = made;
    const GpStageNode *node = &plan->pipeline->stages[index];
    GpLayout given = gp_plan_value(plan, gp_plan_port_value(plan, node->from[0]))->layout;
    if (gp_layout_count(&given) == 0)
        return gp_fail(error, GP_ERROR_DATA, "the frame is empty; give it at least one value");
    int in[GP_MAX_PORTS] = {0};
    for (int i = 0; i < node->inputs; i++)
        if ((in[i] = adapt_input(plan, index, gp_plan_port_value(plan, node->from[i]), error)) < 0)
            return false;
    int first = add_step(plan, index, g_steal_pointer(&owned), in, node->inputs, error);
    for (int i = 0; first >= 0 && i < gp_stage_output_count(node->type); i++) {
        plan->stage_values[index][i] =
            node->type->own_order >> i & 1
                ? first + i
                : restore_bands(plan, index, first + i, &given, &made->in[0], error);
        if (plan->stage_values[index][i] < 0)
            return false;
    }
    return first >= 0;
}

static bool blame_node(const GpPlan *plan, int index, GError **error) {
    const GpStageNode *node = &plan->pipeline->stages[index];
    const GpValue *input = gp_plan_value(plan, gp_plan_port_value(plan, node->from[0]));
    g_autofree char *given = gp_layout_describe(&input->layout);
    g_prefix_error(error, "%s on %s: ", node->id, given);
    gp_prefix_place(error, node->place);
    return false;
}

static bool add_stages(GpPlan *plan, const GpFrame *frame, GError **error) {
    const GpPipeline *pipeline = plan->pipeline;
    GpResolver resolver = {pipeline->name, frame, plan->files, false};
    for (int i = 0; i < pipeline->stage_count; i++) {
        GpStage *stage = gp_pipeline_make_stage(&pipeline->stages[i], &resolver, error);
        if (!stage)
            return false;
        if (!add_node(plan, i, stage, error))
            return blame_node(plan, i, error);
    }
    return true;
}

static bool add_sinks(GpPlan *plan, GError **error) {
    for (int i = 0; i < plan->pipeline->sink_count; i++) {
        const GpSinkNode *sink = &plan->pipeline->sinks[i];
        GpValue *value = gp_plan_value(plan, gp_plan_port_value(plan, sink->from));
        value->delivered = true;
        if (sink->type && sink->type->check &&
            !sink->type->check(sink->options, &value->layout, error)) {
            gp_prefix_place(error, sink->place);
            return false;
        }
    }
    return true;
}

/* Backwards from the sinks, so that what nothing reads costs nothing. */
static void choose_steps(GpPlan *plan) {
    for (int index = gp_plan_step_count(plan) - 1; index >= 0; index--) {
        GpStep *step = gp_plan_step(plan, index);
        for (int i = 0; i < gp_stage_output_count(step->stage->type); i++) {
            const GpValue *value = gp_plan_value(plan, step->first_out + i);
            step->stage->wanted[i] = value->delivered || value->last_reader >= 0;
            step->runs |= step->stage->wanted[i] || step->stage->has_effect;
        }
        for (int i = 0; step->runs && i < step->stage->inputs; i++) {
            GpValue *value = gp_plan_value(plan, step->in[i]);
            value->last_reader = MAX(value->last_reader, index);
        }
    }
}

static bool prepare_steps(GpPlan *plan, GpDevice *device, GError **error) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    GP_LOCKED(&turn); /* FFTW's planner has global settings */
    for (int index = 0; index < gp_plan_step_count(plan); index++) {
        const GpStep *step = gp_plan_step(plan, index);
        GpStage *stage = step->stage;
        if (step->runs && stage->type->prepare && !stage->type->prepare(stage, device, error))
            return blame_node(plan, step->node, error);
        if (stage->prepared)
            stage->scratch_bytes = MAX(stage->scratch_bytes, stage->prepared->scratch_bytes);
    }
    return true;
}

GpPlan *gp_plan_new(const GpPipeline *pipeline, const GpFrame *frame, GpDevice *device,
                    GError **error) {
    g_autoptr(GpPlan) plan = g_new0(GpPlan, 1);
    plan->references = 1;
    plan->pipeline = pipeline;
    plan->files = gp_file_uses_new();
    plan->values = g_array_new(FALSE, FALSE, sizeof(GpValue));
    plan->steps = g_array_new(FALSE, FALSE, sizeof(GpStep));
    add_value(plan, &frame->layout, gp_tags_for_planning(json_object_get(frame->meta, "gpipe")));
    if (!add_stages(plan, frame, error) || !add_sinks(plan, error))
        return NULL;
    choose_steps(plan);
    if (device && !prepare_steps(plan, device, error))
        return NULL;
    gp_plan_place_arrays(plan);
    return g_steal_pointer(&plan);
}

GpPlan *gp_plan_ref(GpPlan *plan) {
    plan->references++;
    return plan;
}

void gp_plan_unref(GpPlan *plan) {
    if (!plan || --plan->references > 0)
        return;
    for (int i = 0; i < gp_plan_step_count(plan); i++)
        gp_stage_free(gp_plan_step(plan, i)->stage);
    for (int i = 0; i < (int)plan->values->len; i++)
        json_decref(gp_plan_value(plan, i)->tags);
    g_array_unref(plan->steps);
    g_array_unref(plan->values);
    g_array_unref(plan->files);
    g_free(plan);
}

bool gp_plan_fits(const GpPlan *plan, const GpFrame *frame) {
    const GpValue *source = gp_plan_value(plan, 0);
    if (!gp_layout_equal(&source->layout, &frame->layout))
        return false;
    for (guint i = 0; i < plan->files->len; i++) {
        const GpFileUse *use = &g_array_index(plan->files, GpFileUse, i);
        if (!gp_template_varies(use->template))
            continue;
        g_autofree char *path = gp_template_fill(use->template, frame, NULL);
        if (g_strcmp0(path, use->path) != 0)
            return false;
    }
    g_autoptr(json_t) tags = gp_tags_for_planning(json_object_get(frame->meta, "gpipe"));
    return json_equal(tags, source->tags);
}

static json_t *meta_with_tags(json_t *meta, json_t *tags) {
    if (tags == json_object_get(meta, "gpipe"))
        return json_incref(meta);
    json_t *copy = meta ? json_copy(meta) : json_object();
    if (json_object_size(tags) > 0)
        json_object_set(copy, "gpipe", tags);
    else
        json_object_del(copy, "gpipe");
    return copy;
}

void gp_plan_derive_meta(const GpPlan *plan, json_t *meta, GpFrame *results) {
    json_t **tags = g_newa(json_t *, plan->values->len);
    memset(tags, 0, plan->values->len * sizeof(json_t *));
    tags[0] = json_incref(json_object_get(meta, "gpipe"));
    for (int index = 0; index < gp_plan_step_count(plan); index++) {
        const GpStep *step = gp_plan_step(plan, index);
        for (int i = 0; i < gp_stage_output_count(step->stage->type); i++)
            if (step->stage->wanted[i])
                tags[step->first_out + i] = tags_after(step->stage, i, tags[step->in[0]]);
    }
    for (int i = 0; i < plan->pipeline->sink_count; i++)
        results[i].meta =
            meta_with_tags(meta, tags[gp_plan_port_value(plan, plan->pipeline->sinks[i].from)]);
    for (guint i = 0; i < plan->values->len; i++)
        json_decref(tags[i]);
}
