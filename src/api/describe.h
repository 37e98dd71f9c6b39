#pragma once

#include "pipeline/pipeline.h"

/* The text of gpipe_pipeline_describe, to free. */
char *gp_api_describe(const GpPipeline *pipeline, const GpDevice *device);
