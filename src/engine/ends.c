#include "engine/ends.h"

bool gp_ends_open(GpEnds *ends, const GpPipeline *pipeline, GError **error) {
    ends->context = (GpIoContext){pipeline->name, gp_ledger_new()};
    gp_ledger_protect(ends->context.ledger, pipeline->path);
    for (guint i = 0; i < pipeline->files->len; i++)
        gp_ledger_protect(ends->context.ledger, g_array_index(pipeline->files, GpFileUse, i).path);
    ends->source = pipeline->source->open(pipeline->source_options, &ends->context, error);
    for (int i = 0; ends->source && i < pipeline->sink_count; i++) {
        const GpSinkNode *node = &pipeline->sinks[i];
        ends->sinks[i] = node->type->open(node->options, &ends->context, error);
        if (!ends->sinks[i]) {
            gp_prefix_place(error, node->place);
            return false;
        }
    }
    return ends->source != NULL;
}

void gp_ends_close(GpEnds *ends) {
    for (int i = 0; i < GP_MAX_SINKS && ends->sinks[i]; i++)
        ends->sinks[i]->type->close(ends->sinks[i]);
    if (ends->source)
        ends->source->type->close(ends->source);
    gp_ledger_free(ends->context.ledger);
    *ends = (GpEnds){0};
}

static bool is_fully_declared(const GpLayout *layout) {
    for (int i = 0; i < layout->rank; i++)
        if (layout->shape[i] == GP_AUTO_SIZE)
            return false;
    return layout->rank > 0 && layout->dtype != GP_NO_DTYPE;
}

bool gp_preview_frame(const GpPipeline *pipeline, GpFrame *frame, GError **error) {
    GpIoContext context = {pipeline->name, NULL};
    g_autoptr(GError) problem = NULL;
    GpSource *source = pipeline->source->open(pipeline->source_options, &context, &problem);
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
