/* What a pipeline's frames will be like, before it runs. */
#pragma once

#include "pipeline/pipeline.h"

/* A frame to plan ahead with, without data: a file source's first, or else what is declared. */
bool gp_preview_frame(const GpPipeline *pipeline, GpFrame *frame, GError **error);

/* Fails if the stages or sinks cannot take the frames that the source declares, or, if it declares
 * none, frames like `latest`, which may be NULL. */
bool gp_check_ahead(const GpPipeline *pipeline, const GpFrame *latest, GError **error);
