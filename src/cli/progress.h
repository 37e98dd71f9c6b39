/* What `gpipe run` and `gpipe send` print while they run, and how they answer a signal. */
#pragma once

#include "engine/endpoints.h"
#include "engine/report.h"

typedef struct {
    GpReport report;
    char *last_reason;
    uint64_t repeats; /* further failures with last_reason, not yet printed */
} GpProgress;

void gp_progress_init(GpProgress *progress);
void gp_progress_clear(GpProgress *progress);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpProgress, gp_progress_clear)

/* Prints a failure and records it. Pass the GpProgress as the handler's `data`. */
GpFailureHandler gp_progress_failure;

/* As gp_run_to_end, with the device flags, until a signal. Progress is printed only on a terminal.
 * So is the summary, unless something failed, was clipped or was skipped. */
bool gp_run_with_progress(const GpPipeline *pipeline, GpDevice *device, GpEndpoints *endpoints,
                          GpProgress *progress, bool ends_if_refused, GError **error);

/* Makes the first SIGINT or SIGTERM set the flag that gp_is_interrupted reads. A second one ends
 * the process. */
void gp_catch_interruptions(void);
bool gp_is_interrupted(void);
