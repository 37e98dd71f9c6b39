/* Runs a pipeline from its source to its sinks, while the calling thread waits. */
#pragma once

#include "engine/endpoints.h"

typedef struct {
    int slots, batch;     /* as for GpEngineSetup */
    bool ends_if_refused; /* it fails as soon as a peer refuses a socket's keys */
    /* Optional callbacks, which get `caller` about ten times a second. */
    void *caller;
    bool (*should_stop)(void *caller);
    void (*on_progress)(void *caller, const GpCounts *counts);
} GpRunSetup;

/* Runs until the source ends or it should stop. On return the endpoints are closed and no frame is
 * pending. `error` must not be NULL, here and below. */
bool gp_run_to_end(const GpPipeline *pipeline, GpDevice *device, GpEndpoints *endpoints,
                   const GpRunSetup *setup, GError **error);

/* Also checks the pipeline and opens its endpoints, and fails if any frame does. Once the run has
 * started, `text` gets its report, unless that is NULL. */
bool gp_run_pipeline(const GpPipeline *pipeline, GpDevice *device, const GpRunSetup *setup,
                     char **text, GError **error);
