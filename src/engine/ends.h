/* A pipeline's own source and sinks, opened. */
#pragma once

#include "pipeline/pipeline.h"

typedef struct {
    GpIoContext context;
    GpSource *source;
    GpSink *sinks[GP_MAX_SINKS];
} GpEnds;

/* Close `ends`, which starts zeroed, even after a failure. */
bool gp_ends_open(GpEnds *ends, const GpPipeline *pipeline, GError **error);
void gp_ends_close(GpEnds *ends);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpEnds, gp_ends_close)

/* A frame to plan ahead with, without data: the source's first, or else what it declares. */
bool gp_preview_frame(const GpPipeline *pipeline, GpFrame *frame, GError **error);
