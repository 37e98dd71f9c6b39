/* Lets a heavy stage do the work of the light stages after it, as it stores its result. The arrays
 * between them then never exist.
 *
 * The heavy step's output becomes the last absorbed step's value. An absorbed step does not run,
 * and has that value as both input and output, so that it still corrects the tags in its turn. */
#include "plan/passes.h"

/* The step that alone reads a value, and reads nothing else; or NULL. */
static GpStep *only_reader(const GpPlan *plan, int index) {
    const GpValue *value = gp_plan_value(plan, index);
    if (value->delivered || value->last_reader < 0)
        return NULL;
    for (int earlier = 0; earlier < value->last_reader; earlier++) {
        const GpStep *step = gp_plan_step(plan, earlier);
        for (int i = 0; step->runs && i < step->stage->config.inputs; i++)
            if (step->in[i] == index)
                return NULL;
    }
    GpStep *reader = gp_plan_step(plan, value->last_reader);
    return reader->stage->config.inputs == 1 ? reader : NULL;
}

static bool absorb_reader(GpPlan *plan, int index) {
    GpStep *heavy = gp_plan_step(plan, index), *reader = only_reader(plan, heavy->first_out);
    if (!reader || !reader->stage->type->as_epilogue)
        return false;
    GpEpilogue epilogue = reader->stage->type->as_epilogue(reader->stage);
    if (epilogue.kind == GP_NO_EPILOGUE || !heavy->stage->type->absorb(heavy->stage, &epilogue))
        return false;
    reader->runs = false;
    reader->absorbed_by = index;
    heavy->first_out = reader->first_out;
    for (GpStep *step = heavy + 1; step <= reader; step++)
        if (step->absorbed_by == index)
            step->in[0] = step->loaded = step->first_out = heavy->first_out;
    return true;
}

void gp_plan_absorb_epilogues(GpPlan *plan) {
    for (int index = 0; index < gp_plan_step_count(plan); index++) {
        const GpStep *step = gp_plan_step(plan, index);
        for (bool goes_on = step->runs && step->stage->type->absorb; goes_on;)
            goes_on = absorb_reader(plan, index);
    }
}
