/* `gpipe run --resume`: leaves out the inputs whose outputs are up to date. */
#pragma once

#include "engine/report.h"

/* Has the pipeline's `file` source give only the frames that must be run again. To decide, it reads
 * every input's headers and a sample of its data. */
void gp_resume(const GpPipeline *pipeline, GpSource *source, GpReport *report);
