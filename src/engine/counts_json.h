#pragma once

#include "pipeline/pipeline.h"

/* `frames`, `missing` and `stages`, as a run's report and the daemon's status give them. */
json_t *gp_counts_json(const GpCounts *counts, const GpPipeline *pipeline);
