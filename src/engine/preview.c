#include "engine/preview.h"

#include "engine/plan.h"

static bool is_fully_declared(const GpLayout *layout) {
    for (int i = 0; i < layout->rank; i++)
        if (layout->shape[i] == GP_AUTO_SIZE)
            return false;
    return layout->rank > 0 && layout->dtype != GP_NO_DTYPE;
}

bool gp_preview_frame(const GpPipeline *pipeline, GpFrame *frame, GError **error) {
    GpIoContext context = {.pipeline_name = pipeline->name};
    g_autoptr(GError) problem = NULL;
    GpSource *source = NULL;
    if (gp_source_is_live(pipeline->source))
        gp_set_error(&problem, GP_ERROR_IO, "the source does not state a dtype and a whole shape");
    else
        source = pipeline->source->open(pipeline->source_options, &context, &problem);
    GpNext next = source ? source->type->next(source, frame, &problem) : GP_NEXT_END;
    if (source)
        source->type->close(source);
    if (next == GP_NEXT_FRAME)
        return true;
    const GpSourceDefaults *declared = pipeline->source_options;
    if (g_error_matches(problem, GP_ERROR, GP_ERROR_DATA) ||
        !is_fully_declared(&declared->layout)) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return false;
    }
    frame->layout = declared->layout;
    gp_source_add_meta(declared, frame);
    return gp_layout_complete(&frame->layout, error);
}

/* When the pipeline declares its frames, stages that cannot take them are its own fault. With
 * files that describe themselves, or parameters per scene, they are one frame's. */
bool gp_check_ahead(const GpPipeline *pipeline, const GpFrame *latest, GError **error) {
    const GpLayout *declared = &pipeline->source_options->layout;
    g_auto(GpFrame) frame = {0};
    bool is_declared = declared->rank > 0 && gp_preview_frame(pipeline, &frame, NULL) &&
                       frame.layout.dtype == declared->dtype && frame.layout.rank == declared->rank;
    if (pipeline->varies || !(is_declared || latest))
        return true;
    g_autoptr(GError) problem = NULL;
    g_autoptr(GpPlan) plan = gp_plan_new(pipeline, is_declared ? &frame : latest, NULL, &problem);
    if (plan || (is_declared && problem->code != GP_ERROR_CONFIG))
        return true;
    return gp_fail(
        error, GP_ERROR_CONFIG, "%s%s", problem->message,
        is_declared
            ? ""
            : " (if the frames are about to change, give the source their dtype and shape)");
}
