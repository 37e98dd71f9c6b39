/* `gpipe send` to a NATS queue. */
#pragma once

#include "pipeline/pipeline.h"

extern const GOptionEntry gp_submit_flags[];

bool gp_is_nats_url(const char *endpoint);

bool gp_submit_check_flags(const char *endpoint, bool stacks, GError **error);

/* The options of a `nats` sink, from the flags. */
GpNode *gp_submit_options(const char *url, const char *topic);

/* Publishes the frames of `files`, or with --root their paths, to the subject of the pipeline's
 * sink. Returns the exit status. */
int gp_submit(const GpPipeline *pipeline, GpSource *files, GError **error);
