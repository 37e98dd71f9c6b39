#include "stages/lines.h"

bool gp_lines_prepare(GpStage *stage, GpDevice *device, GpLineFilterSpec spec, GError **error) {
    const GpLayout *in = &stage->in[0];
    spec.dtype = in->dtype;
    spec.length = in->shape[in->rank - 1];
    spec.lines = gp_layout_span(in, 0, in->rank - 1);
    stage->prepared = device->backend->prepare_line_filter(device, &spec, error);
    return stage->prepared != NULL;
}

bool gp_lines_enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    GpLineFilterArgs args = {stage->prepared, work->in[0], work->out[0], work->scratch};
    return gp_enqueue(work->stream, line_filter, &args, error);
}
