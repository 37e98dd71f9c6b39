/* What `gpipe run` tells people and programs about a run. */
#pragma once

#include "pipeline/pipeline.h"

typedef struct {
    json_t *failures;
    char *last_reason;
    uint64_t repeats; /* of last_reason, not yet printed */
    uint64_t skipped_inputs, skipped_frames;
    gint64 start_us;
} GpReport;

void gp_report_init(GpReport *report);
void gp_report_clear(GpReport *report);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpReport, gp_report_clear)

/* Prints and keeps a failure. Its data is the report. */
GpFailureHandler gp_report_failure;

/* These print only on a terminal, unless something failed, was clipped or was skipped. */
void gp_report_progress(const GpReport *report, const GpCounts *counts);
void gp_report_summary(GpReport *report, const GpCounts *counts, const GpPipeline *pipeline,
                       const GpDevice *device);

/* `problem` is what ended the run early, or NULL. */
char *gp_report_json(const GpReport *report, const GpCounts *counts, const GpPipeline *pipeline,
                     const GpDevice *device, const GError *problem);
