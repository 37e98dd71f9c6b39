#include "plan/passes.h"

/* Marks the steps that run, backwards from the sinks, so that what nothing reads costs nothing.
 * For an analysis pass, `only` is the step to work back from; otherwise it is -1. */
static void choose_steps(GpPlan *plan, int only) {
    for (int index = 0; index < (int)plan->values->len; index++) {
        gp_plan_value(plan, index)->last_reader = -1;
        gp_plan_value(plan, index)->delivered &= only < 0;
    }
    for (int index = gp_plan_step_count(plan) - 1; index >= 0; index--) {
        GpStep *step = gp_plan_step(plan, index);
        step->runs = only < 0 ? step->stage->traits.has_effect : index == only;
        for (int i = 0; i < gp_stage_output_count(step->stage->type); i++) {
            const GpValue *value = gp_plan_value(plan, step->first_out + i);
            step->stage->wanted[i] = value->delivered || value->last_reader >= 0;
            step->runs |= step->stage->wanted[i];
        }
        for (int i = 0; step->runs && i < step->stage->config.inputs; i++) {
            GpValue *value = gp_plan_value(plan, step->in[i]);
            value->last_reader = MAX(value->last_reader, index);
        }
        if (step->runs && step->stage->shape.needs_analysis)
            plan->analysis_step = index;
    }
}

/* Cuts the plan down to its analysis pass. That fails if it includes an ordered stage, which would
 * take the frame twice, or a filter of blocks, which could leave a strip with no measurement. */
static bool choose_analysis(GpPlan *plan, GError **error) {
    choose_steps(plan, plan->analysis_step);
    for (int index = 0; index < plan->analysis_step; index++) {
        const GpStep *step = gp_plan_step(plan, index);
        const GpStageTraits *traits = &step->stage->traits;
        if (step->runs && (traits->is_ordered || (traits->filters && plan->strip.is_part))) {
            gp_set_error(error, GP_ERROR_CONFIG,
                         "it cannot measure a value after %s; give the value in place of auto",
                         plan->pipeline->stages[step->node].id);
            return gp_plan_blame_node(plan, gp_plan_step(plan, plan->analysis_step)->node, error);
        }
    }
    return true;
}

static bool prepare_steps(GpPlan *plan, GpDevice *device, GError **error) {
    for (int index = 0; index < gp_plan_step_count(plan); index++) {
        const GpStep *step = gp_plan_step(plan, index);
        GpStage *stage = step->stage;
        GpStageResources *resources = &stage->resources;
        resources->device = device;
        if (step->runs && !stage->shape.is_described && stage->type->prepare &&
            !stage->type->prepare(stage, resources, error))
            return gp_plan_blame_node(plan, step->node, error);
        if (resources->prepared)
            resources->scratch_bytes =
                MAX(resources->scratch_bytes, resources->prepared->scratch_bytes);
    }
    return true;
}

static bool make_runnable(GpPlan *plan, const GpPlanSetup *setup, GError **error) {
    if (!setup->has_data && !setup->compiles)
        return true;
    if (!gp_program_compile(plan->program, plan->pipeline->context, error))
        return false;
    return !setup->has_data || (gp_program_load(plan->program, plan->device, error) &&
                                gp_plan_upload_arrays(plan, error));
}

/* With a NULL `target`, it only checks shapes. */
static GpPlan *make_plan(const GpPlanSetup *setup, const GpTarget *target, bool can_compile,
                         const GpFrame *frame, GError **error) {
    g_autoptr(GpPlan) plan = g_new(GpPlan, 1);
    *plan = (GpPlan){.references = 1,
                     .pipeline = setup->pipeline,
                     .warnings = setup->warnings,
                     .files = gp_file_uses_new(),
                     .strip = {.is_part = frame->strip.is_part,
                               .before = frame->strip.before,
                               .after = frame->strip.after},
                     .measurements = gp_list_ref(frame->measurements),
                     .input_is_on_device = frame->buffer.domain == GP_MEMORY_DEVICE,
                     .values = g_array_new(FALSE, FALSE, sizeof(GpValue)),
                     .steps = g_array_new(FALSE, FALSE, sizeof(GpStep)),
                     .analysis_step = -1,
                     .can_compile = can_compile,
                     .device = setup->device,
                     .launches = g_array_new(FALSE, FALSE, sizeof(GpLaunch)),
                     .operands = g_array_new(FALSE, TRUE, sizeof(GpOperand)),
                     .device_sinks = setup->device_sinks};
    if (!gp_plan_add_steps(plan, frame, error))
        return NULL;
    choose_steps(plan, -1);
    if (setup->has_data && plan->analysis_step >= 0 && !choose_analysis(plan, error))
        return NULL;
    if (target && gp_program_fuses()) {
        gp_plan_absorb_epilogues(plan);
        gp_plan_offer_prologues(plan);
    }
    if (setup->device && !prepare_steps(plan, setup->device, error))
        return NULL;
    if (target &&
        (!gp_plan_add_launches(plan, *target, error) || !make_runnable(plan, setup, error)))
        return NULL;
    if (target)
        gp_plan_place_arrays(plan);
    return g_steal_pointer(&plan);
}

/* If the CPU's compiler is missing or fails, the plan is made again for the interpreter. */
GpPlan *gp_plan_new(const GpPlanSetup *setup, const GpFrame *frame, GError **error) {
    if (!setup->device && !setup->target)
        return make_plan(setup, NULL, true, frame, error);
    GpTarget target = setup->target ? *setup->target : gp_target_of(setup->device);
    g_autoptr(GError) problem = NULL;
    GpPlan *plan = make_plan(setup, &target, true, frame, &problem);
    if (plan)
        return plan;
    if (problem->code != GP_ERROR_COMPILER || target.kind != GP_TARGET_CPU) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return NULL;
    }
    plan = make_plan(setup, &(GpTarget){.kind = GP_TARGET_INTERPRETER}, false, frame, error);
    if (plan)
        gp_warn(gp_warner(setup->warnings, "source"), "no_compiler",
                "the stages are interpreted, which is slower: %s", problem->message);
    return plan;
}

GpPlan *gp_plan_ref(GpPlan *plan) {
    plan->references++;
    return plan;
}

void gp_plan_unref(GpPlan *plan) {
    if (!plan || --plan->references > 0)
        return;
    gp_plan_forget_result_meta(plan);
    for (int i = 0; i < gp_plan_step_count(plan); i++)
        gp_stage_free(gp_plan_step(plan, i)->stage);
    for (int i = 0; i < (int)plan->values->len; i++) {
        GpValue *value = gp_plan_value(plan, i);
        json_decref(value->tags);
        gp_properties_clear(value->properties);
        g_free(value->properties);
    }
    for (int i = 0; i < gp_plan_launch_count(plan); i++)
        g_array_unref(gp_plan_launch(plan, i)->shares);
    for (guint i = 0; i < plan->operands->len; i++)
        gp_unref((GpRefCount *)gp_plan_operand(plan, i)->array);
    gp_program_free(plan->program);
    g_array_unref(plan->launches);
    g_array_unref(plan->operands);
    g_clear_pointer(&plan->measurements, g_array_unref);
    g_array_unref(plan->steps);
    g_array_unref(plan->values);
    g_array_unref(plan->files);
    g_free(plan);
}

static bool has_key(const GpPlan *plan, const GpFrame *frame, const GpProperties *properties) {
    const GpValue *source = gp_plan_value(plan, 0);
    return gp_layout_equal(&source->layout, &frame->layout) &&
           plan->strip.before == frame->strip.before && plan->strip.after == frame->strip.after &&
           plan->input_is_on_device == (frame->buffer.domain == GP_MEMORY_DEVICE) &&
           gp_lists_equal(plan->measurements, frame->measurements) &&
           gp_properties_equal(source->properties, properties);
}

bool gp_plan_fits(const GpPlan *plan, const GpFrame *frame, const GpProperties *properties) {
    return has_key(plan, frame, properties) && gp_plan_has_files(plan, frame, false);
}

GpFit gp_plan_adapt(GpPlan *plan, const GpFrame *frame, const GpProperties *properties,
                    GError **error) {
    return has_key(plan, frame, properties) && gp_plan_has_files(plan, frame, true)
               ? gp_plan_take_files(plan, frame, error)
               : GP_DOES_NOT_FIT;
}
