#include "cli/cli.h"

#include "engine/engine.h"
#include "util/text.h"

GpOverrides gp_cli_overrides;
int gp_cli_slots = GP_DEFAULT_SLOTS, gp_cli_batch;

static char *device_choice, *device_memory, **plugin_paths, *dtype, *shape, *axes;
static size_t device_limit;

/* Text flags are declared as file names, which stops GLib from recoding them for the locale. */
const GOptionEntry gp_set_flags[] = {{"set", 0, 0, G_OPTION_ARG_FILENAME_ARRAY,
                                      &gp_cli_overrides.settings,
                                      "Set a variable of the pipeline (repeatable)", "NAME=VALUE"},
                                     {0}};

const GOptionEntry gp_path_flags[] = {
    {"input", 'i', 0, G_OPTION_ARG_FILENAME_ARRAY, &gp_cli_overrides.inputs,
     "Replace the source's path (repeatable)", "PATH"},
    {"output", 'o', 0, G_OPTION_ARG_FILENAME, &gp_cli_overrides.output,
     "Replace the sinks by one file of the last stage", "PATH"},
    {0}};

const GOptionEntry gp_device_flags[] = {
    {"device", 0, 0, G_OPTION_ARG_FILENAME, &device_choice,
     "auto (default), cpu, cuda, cuda:N, cuda:all or a list with commas", "DEVICE"},
    {"device-memory", 0, 0, G_OPTION_ARG_FILENAME, &device_memory,
     "Use at most this much, such as 4G", "SIZE"},
    {"slots", 0, 0, G_OPTION_ARG_INT, &gp_cli_slots,
     "Frames in flight on each device, 1 to 32 (default 4)", "N"},
    {"batch", 0, 0, G_OPTION_ARG_INT, &gp_cli_batch,
     "Small waiting frames that share a slot, 1 to 64 (default 0: 2 ms of work)", "N"},
    {0}};

const GOptionEntry gp_plugin_flags[] = {{"plugin", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &plugin_paths,
                                         "Add the stages of this plugin (repeatable)", "FILE"},
                                        {0}};

const GOptionEntry gp_layout_flags[] = {
    {"dtype", 0, 0, G_OPTION_ARG_FILENAME, &dtype, "The frames' type (default float32)", "TYPE"},
    {"shape", 0, 0, G_OPTION_ARG_FILENAME, &shape, "The frames' shape, such as 4096,4096", "SIZES"},
    {"axes", 0, 0, G_OPTION_ARG_FILENAME, &axes, "The frames' axes, such as byx", "LETTERS"},
    {0}};

GpPlugins *gp_cli_load_plugins(GError **error) {
    g_autoptr(GpPlugins) plugins = gp_plugins_new();
    for (char **path = plugin_paths; path && *path; path++)
        if (!gp_plugins_load(plugins, *path, error))
            return NULL;
    return g_steal_pointer(&plugins);
}

bool gp_cli_parse_layout(GpLayout *layout, GError **error) {
    layout->dtype = dtype ? gp_dtype_from_name(dtype) : GP_FLOAT32;
    if (layout->dtype == GP_NO_DTYPE) {
        gp_set_unknown_error(error, (GpPlace){"--dtype", 0, 0}, "type", dtype, gp_dtype_names);
        return false;
    }
    g_auto(GStrv) sizes = g_strsplit_set(shape ? shape : "", ",x", -1);
    bool ok = sizes[0] && g_strv_length(sizes) <= GP_MAX_AXES;
    for (int64_t size = 0; ok && sizes[layout->rank]; layout->rank++) {
        ok = gp_parse_integer(sizes[layout->rank], &size) && size > 0;
        layout->shape[layout->rank] = (size_t)size;
    }
    if (!ok)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "--shape is missing or wrong; give 1 to 8 sizes, as in --shape 4096,4096");
    const char *remedy = axes ? gp_axes_remedy(axes, GP_AXES_OF_FRAME) : NULL;
    if (remedy)
        return gp_fail(error, GP_ERROR_CONFIG, "--axes cannot be '%s'; give %s", axes, remedy);
    g_strlcpy(layout->axes, axes ? axes : "", sizeof layout->axes);
    return gp_layout_complete(layout, error);
}

bool gp_cli_check_device_flags(GError **error) {
    if (gp_cli_slots < 1 || gp_cli_slots > GP_MAX_SLOTS)
        return gp_fail(error, GP_ERROR_CONFIG, "--slots cannot be %d; give 1 to %d", gp_cli_slots,
                       GP_MAX_SLOTS);
    if (gp_cli_batch < 0 || gp_cli_batch > GP_MAX_BATCH)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "--batch cannot be %d; give 1 to %d, or 0 to let gpipe choose", gp_cli_batch,
                       GP_MAX_BATCH);
    if (device_memory && (!gp_parse_bytes(device_memory, &device_limit) || device_limit == 0))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "--device-memory cannot be '%s'; give a size such as 512M or 4G",
                       device_memory);
    return true;
}

GpDevice *gp_cli_open_device(const char *usual, GError **error) {
    g_autofree char *why_cpu = NULL;
    GpDevice *device = gp_device_open(device_choice ? device_choice : usual, &why_cpu, error);
    if (why_cpu)
        gp_say("gpipe: using the CPU: %s", why_cpu);
    for (GpDevice *each = device; each; each = each->next)
        each->limit_bytes = device_limit;
    if (!device)
        g_prefix_error(error, device_choice ? "--device: " : "device: ");
    return device;
}

int gp_exit_status(GError *const *error) {
    return g_error_matches(*error, GP_ERROR, GP_ERROR_CONFIG) ? GP_EXIT_WRONG_USE : GP_EXIT_FAILED;
}
