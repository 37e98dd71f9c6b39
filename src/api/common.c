#include "api/common.h"

#include "config/yaml_reader.h"

const char *gpipe_version(void) {
    return PACKAGE_VERSION;
}

/* A gpipe_error is a GError. */
bool gp_api_succeeded(GError *problem, gpipe_error **error) {
    if (problem && error)
        *error = (gpipe_error *)problem;
    else if (problem)
        g_error_free(problem);
    return !problem;
}

int gpipe_error_code(const gpipe_error *error) {
    const GError *own = (const GError *)error;
    switch (own->domain == GP_ERROR ? own->code : GP_ERROR_IO) {
    case GP_ERROR_CONFIG:
        return GPIPE_ERROR_CONFIG;
    case GP_ERROR_DATA:
    case GP_ERROR_INCOMPLETE:
        return GPIPE_ERROR_DATA;
    case GP_ERROR_MEMORY:
        return GPIPE_ERROR_MEMORY;
    case GP_ERROR_DEVICE:
        return GPIPE_ERROR_DEVICE;
    default:
        return GPIPE_ERROR_SYSTEM;
    }
}

const char *gpipe_error_message(const gpipe_error *error) {
    return ((const GError *)error)->message;
}

void gpipe_error_free(gpipe_error *error) {
    if (error)
        g_error_free((GError *)error);
}

GpApiCall gp_api_enter(const GpBackend *backend) {
    return (GpApiCall){backend, backend->save_binding(), gp_use_c_locale()};
}

void gp_api_leave(GpApiCall *call) {
    call->backend->restore_binding(call->binding);
    gp_restore_locale(call->locale);
}

static void pass_on_warning(void *data, int priority, const char *subject, const char *event,
                            const char *message) {
    const gpipe_options *options = data;
    static const char prefix[] = "warning: ";
    if (options->warn)
        options->warn(options->user_data,
                      g_str_has_prefix(message, prefix) ? message + strlen(prefix) : message);
}

/* Parameter files are read again for each plan, when the working directory may have changed. So
 * the pipeline gets an absolute path. */
static bool load_pipeline(GpApiPipeline *loaded, bool stages_only, GError **error) {
    static const char *const last_stage[] = {NULL};
    const gpipe_options *options = &loaded->options;
    if (!options->path && !options->yaml)
        return gp_fail(error, GP_ERROR_CONFIG, "gpipe_options: give a path or yaml");
    if (options->outputs && !stages_only)
        return gp_fail(error, GP_ERROR_CONFIG, "gpipe_run writes to the sinks; give no outputs");
    g_autofree char *path =
        g_canonicalize_filename(options->path ? options->path : "pipeline", NULL);
    g_autoptr(GpNode) written =
        options->yaml ? gp_yaml_parse(options->yaml, strlen(options->yaml), path, error)
                      : gp_yaml_load(path, error);
    GpOverrides overrides = {.settings = (char **)options->set,
                             .stages_only = stages_only,
                             .ports =
                                 stages_only && !options->outputs ? last_stage : options->outputs};
    return written &&
           (loaded->pipeline = gp_pipeline_new(loaded->context, path, written, &overrides, error));
}

bool gp_api_load(GpApiPipeline *loaded, const gpipe_options *options, bool stages_only,
                 GError **error) {
    if (!GP_PUBLIC_READ(gpipe_options, user_data, options, &loaded->options, error))
        return false;
    const char *choice = options->device ? options->device : "auto";
    const GpBackend *cuda = g_ascii_strcasecmp(choice, "cpu") == 0 ? NULL : gp_cuda_backend(NULL);
    g_auto(GpApiCall) call = gp_api_enter(cuda ? cuda : &gp_cpu_backend);
    loaded->context = gp_context_new();
    loaded->context->avoids_capture = true;
    loaded->context->log = (GpLog){pass_on_warning, &loaded->options, .skips_info = true};
    return load_pipeline(loaded, stages_only, error) &&
           (loaded->device = gp_device_open(choice, NULL, error));
}

void gp_api_clear(GpApiPipeline *loaded) {
    g_auto(GpApiCall) call =
        gp_api_enter(loaded->device ? loaded->device->backend : &gp_cpu_backend);
    gp_device_close(loaded->device);
    gp_pipeline_free(loaded->pipeline);
    gp_context_free(loaded->context);
}
