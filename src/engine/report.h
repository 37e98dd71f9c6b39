/* The JSON report of a run. */
#pragma once

#include "pipeline/pipeline.h"

typedef struct {
    json_t *failures;
    uint64_t skipped_inputs, skipped_frames;
    gint64 start_us;
} GpReport;

void gp_report_init(GpReport *report);
void gp_report_clear(GpReport *report);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpReport, gp_report_clear)

/* Records a failure. Pass the GpReport as the handler's `data`. */
GpFailureHandler gp_report_failure;

double gp_report_seconds(const GpReport *report);

/* The report as JSON text to free. `problem` is the error that ended the run early, or NULL. */
char *gp_report_json(const GpReport *report, const GpCounts *counts, GpWarnings *warnings,
                     const GpPipeline *pipeline, const GpDevice *device, const GError *problem);
