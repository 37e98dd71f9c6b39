#include "cli/explain.h"

#include "util/text.h"

#include <stdio.h>

/* An adapter is named only if it has no stage beside it. */
static char *name_launch(const GpPlan *plan, const GpLaunch *launch) {
    GString *text = g_string_new(NULL);
    const GpStep *step = NULL;
    for (guint i = 0; i < launch->shares->len; i++) {
        step = gp_plan_step(plan, g_array_index(launch->shares, GpShare, i).step);
        const GpStageNode *node = &plan->pipeline->stages[step->node];
        if (step->stage->type == node->type)
            g_string_append_printf(text, "%s%s", text->len ? " + " : "", node->id);
    }
    if (step && text->len == 0)
        g_string_printf(text, "%s for %s", step->stage->type->component.name,
                        plan->pipeline->stages[step->node].id);
    return g_string_free(text, FALSE);
}

/* A heavy stage is taken to read and write each of its arrays once. */
static void count_bytes(const GpPlan *plan, const GpLaunch *launch, double *read, double *written) {
    if (launch->kernel >= 0) {
        const GpKernelIr *kernel = gp_program_kernel(plan->program, launch->kernel);
        for (int i = 0; i < kernel->buffer_count; i++)
            *read += kernel->read_bytes[i];
        *written = kernel->written_bytes;
        return;
    }
    const GpStep *step = gp_plan_step(plan, launch->step);
    for (int i = 0; i < step->stage->config.inputs; i++)
        *read += (double)gp_plan_value(plan, gp_step_loads(step, i))->bytes;
    for (int i = 0; i < gp_stage_output_count(step->stage->type); i++)
        *written +=
            step->stage->wanted[i] ? (double)gp_plan_value(plan, step->first_out + i)->bytes : 0;
}

static bool repeats(const GpPlan *plan, const GpLaunch *launch, const GpLaunch *other) {
    return launch->kernel >= 0 && other->kernel >= 0 && launch->step == other->step &&
           gp_program_source(plan->program, launch->kernel) &&
           gp_program_source(plan->program, launch->kernel) ==
               gp_program_source(plan->program, other->kernel);
}

void gp_explain_plan(const GpPlan *plan, bool shows_code) {
    const GpValue *source = gp_plan_value(plan, 0);
    g_autofree char *taken = gp_format_bytes(plan->input_bytes),
                    *whole = gp_format_bytes(source->bytes);
    printf("Steps after fusion:\n  upload %s of %s\n", taken, whole);
    for (int i = 0, number = 1, times = 1; i < gp_plan_launch_count(plan); i += times, number++) {
        const GpLaunch *launch = gp_plan_launch(plan, i);
        for (times = 1;
             i + times < gp_plan_launch_count(plan) && repeats(plan, launch, launch + times);)
            times++;
        double read = 0, written = 0;
        count_bytes(plan, launch, &read, &written);
        const char *code =
            launch->kernel < 0 ? NULL : gp_program_source(plan->program, launch->kernel);
        g_autofree char *name = name_launch(plan, launch), *reads = gp_format_bytes((size_t)read),
                        *writes = gp_format_bytes((size_t)written);
        printf("  %d. %s (%s): reads %s, writes %s", number, name,
               launch->kernel < 0 ? "built in"
               : code             ? "generated"
                                  : "interpreted",
               reads, writes);
        if (times > 1)
            printf(", %d times", times);
        printf("\n%s", shows_code && code ? code : "");
    }
}
