#include "engine/report.h"

#include "engine/counts_json.h"
#include "frame/values.h"
#include "kernels/memory.h"

enum { MAX_LISTED_FAILURES = 100000 };

void gp_report_init(GpReport *report) {
    *report = (GpReport){.failures = json_array(), .start_us = g_get_monotonic_time()};
}

void gp_report_clear(GpReport *report) {
    json_decref(report->failures);
}

double gp_report_seconds(const GpReport *report) {
    return (double)(g_get_monotonic_time() - report->start_us) * 1e-6;
}

void gp_report_failure(void *data, uint64_t seq, const char *input, const char *reason) {
    GpReport *report = data;
    if (json_array_size(report->failures) < MAX_LISTED_FAILURES)
        json_array_append_new(report->failures,
                              json_pack("{so sI so}", "input", gp_json_text(input), "seq",
                                        (json_int_t)seq, "reason", gp_json_text(reason)));
}

char *gp_report_json(const GpReport *report, const GpCounts *counts, GpWarnings *warnings,
                     const GpPipeline *pipeline, const GpDevice *device, const GError *problem) {
    GpMemoryUse memory = gp_devices_memory_use(device);
    g_autoptr(json_t) json = json_pack("{ss sf}", "device", gp_device_names(device), "seconds",
                                       gp_report_seconds(report));
    json_object_update_new(json, gp_counts_json(counts, warnings, pipeline));
    json_object_update_new(json, json_pack("{sO s{sI sI} s{sI sI} so}", "failures",
                                           report->failures, "memory", "peak_device_bytes",
                                           (json_int_t)memory.peak_device_bytes, "allocations",
                                           (json_int_t)memory.allocations, "skipped", "inputs",
                                           (json_int_t)report->skipped_inputs, "frames",
                                           (json_int_t)report->skipped_frames, "error",
                                           gp_json_text(problem ? problem->message : NULL)));
    g_autofree char *text = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    return g_strconcat(text, "\n", NULL);
}
