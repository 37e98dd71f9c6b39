/* `gpipe run --resume`: leaves out the inputs whose outputs are up to date. */
#pragma once

#include "cli/report.h"

/* Looks at every input without reading its data. Returns a source that gives the frames of `all`
 * that are still to do, with the seq that they have there. Closing it closes `all`. */
GpSource *gp_resume_source(const GpPipeline *pipeline, GpSource *all, GpReport *report);
