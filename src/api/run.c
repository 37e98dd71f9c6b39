#include "api/common.h"
#include "engine/foreground.h"
#include "exec/executor.h"

static bool run(const gpipe_options *options, char **report, GError **error) {
    g_auto(GpApiPipeline) loaded = {0};
    if (!gp_api_load(&loaded, options, false, error))
        return false;
    g_auto(GpApiCall) call = gp_api_enter(loaded.device->backend);
    gp_pipeline_warn(loaded.pipeline);
    GpRunSetup setup = {.slots = GP_DEFAULT_SLOTS,
                        .caller = options->user_data,
                        .should_stop = options->should_stop};
    return gp_run_pipeline(loaded.pipeline, loaded.device, &setup, report, error);
}

/* GLib allocates with malloc, so the caller can free the report. */
bool gpipe_run(const gpipe_options *options, char **report, gpipe_error **error) {
    GError *problem = NULL;
    if (report)
        *report = NULL;
    (void)run(options, report, &problem);
    return gp_api_succeeded(problem, error);
}
