#include "stages/plugin/plugins.h"

#include "frame/public.h"
#include "stages/plugin/plugin_stage.h"

#include <dlfcn.h>
#include <sys/stat.h>

enum { MOST_SELF_BYTES = 1 << 20 };

struct GpPlugins {
    GPtrArray *types;    /* GpPluginType */
    GPtrArray *registry; /* it ends with NULL */
};

GpPlugins *gp_plugins_new(void) {
    GpPlugins *plugins = g_new(GpPlugins, 1);
    *plugins = (GpPlugins){g_ptr_array_new_with_free_func(g_free), g_ptr_array_new()};
    for (GpRegistry component = gp_stage_registry; *component; component++)
        g_ptr_array_add(plugins->registry, (void *)*component);
    g_ptr_array_add(plugins->registry, NULL);
    return plugins;
}

void gp_plugins_free(GpPlugins *plugins) {
    if (!plugins)
        return;
    g_ptr_array_unref(plugins->types);
    g_ptr_array_unref(plugins->registry);
    g_free(plugins);
}

GpRegistry gp_plugins_registry(const GpPlugins *plugins) {
    return (GpRegistry)plugins->registry->pdata;
}

static bool check_name(const char *name, const char *kind, GError **error) {
    return (name && g_ascii_islower(*name) &&
            !name[strspn(name, G_CSET_a_2_z G_CSET_DIGITS "_")]) ||
           gp_fail(error, GP_ERROR_CONFIG,
                   "'%s' cannot name %s; use lower-case letters, digits and _", name ? name : "",
                   kind);
}

static const char *help_of(const char *help) {
    return help && g_utf8_validate(help, -1, NULL) ? help : "";
}

static bool add_option(GpPluginType *type, GpOption option, GError **error) {
    if (!check_name(option.name, "an option", error))
        return false;
    bool is_taken = strcmp(option.name, "id") == 0 || strcmp(option.name, "from") == 0;
    GpOption *end = type->options;
    for (; end->name; end++)
        is_taken |= strcmp(end->name, option.name) == 0;
    *end = option;
    return !is_taken ||
           gp_fail(error, GP_ERROR_CONFIG, "the option '%s' is taken; rename it", option.name);
}

static bool read_option(GpPluginType *type, const gpipe_option *given, GError **error) {
    static const struct {
        GpOptionType type;
        size_t bytes;
    } kinds[] = {[GPIPE_OPTION_BOOL] = {GP_OPTION_BOOL, sizeof(bool)},
                 [GPIPE_OPTION_INTEGER] = {GP_OPTION_INTEGER, sizeof(int64_t)},
                 [GPIPE_OPTION_REAL] = {GP_OPTION_REAL, sizeof(double)},
                 [GPIPE_OPTION_CHOICE] = {GP_OPTION_CHOICE, sizeof(int)},
                 [GPIPE_OPTION_TEXT] = {GP_OPTION_TEXT, sizeof(char *)},
                 [GPIPE_OPTION_PATH] = {GP_OPTION_INPUT, sizeof(char *)},
                 [GPIPE_OPTION_ARRAY] = {GP_OPTION_ARRAY, sizeof(void *)}};
    gpipe_option own;
    int index = type->option_count++;
    if (index == GP_MAX_PLUGIN_OPTIONS)
        return gp_fail(error, GP_ERROR_CONFIG, "it has too many options; keep to %d", index);
    if (!GP_PUBLIC_READ(gpipe_option, choices, given, &own, error) ||
        !check_name(own.name, "an option", error))
        return false;
    bool is_choice = own.type == GPIPE_OPTION_CHOICE;
    if (own.type < 1 || own.type >= (int)G_N_ELEMENTS(kinds) ||
        (is_choice && !(own.choices && own.choices[0])))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "the option '%s' needs a known type, and a choice its choices", own.name);
    size_t bytes = MAX(kinds[own.type].bytes, 1), room = type->declared.self_bytes;
    if (own.offset % bytes != 0 || own.offset > room || bytes > room - own.offset)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "the option '%s' has no aligned field within self_bytes", own.name);
    type->offsets[index] = own.offset;
    return add_option(type,
                      (GpOption){.name = own.name,
                                 .type = kinds[own.type].type,
                                 .offset = own.type == GPIPE_OPTION_ARRAY
                                               ? offsetof(GpPluginStage, arrays[index].source)
                                               : offsetof(GpPluginStage, own) + own.offset,
                                 .help = help_of(own.help),
                                 .fallback = own.default_value,
                                 .required = own.required,
                                 .min = own.min,
                                 .max = own.max,
                                 .choices = is_choice ? own.choices : NULL},
                      error);
}

static bool read_port(const gpipe_port *given, int index, gpipe_port *own, GError **error) {
    return (index < GP_MAX_PORTS ||
            gp_fail(error, GP_ERROR_CONFIG, "it has too many ports; keep to %d each way", index)) &&
           GP_PUBLIC_READ(gpipe_port, flags, given, own, error);
}

static bool check_flags(uint64_t flags, uint64_t known, GError **error) {
    return !(flags & ~known) ||
           gp_fail(error, GP_ERROR_CONFIG,
                   "it sets a flag that " PACKAGE_STRING " lacks; upgrade gpipe");
}

static bool read_input(GpPluginType *type, const gpipe_port *given, int index, GError **error) {
    gpipe_port own;
    if (!read_port(given, index, &own, error) ||
        !check_flags(own.flags, GPIPE_INPUT_REAL | GPIPE_INPUT_AS_STORED, error))
        return false;
    if (own.axes && (strlen(own.axes) > GP_MAX_AXES || !gp_axes_are_valid(own.axes)))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "an input's axes cannot be '%s'; give different lower-case letters",
                       own.axes);
    char *axes = type->axes[index];
    g_strlcpy(axes, own.axes ? own.axes : "", sizeof type->axes[index]);
    g_strdelimit(axes, "c", 'b');
    type->input_count = index + 1;
    type->type.inputs[index] = (GpInputPort){.name = index > 0 ? own.name : NULL,
                                             .axes = *axes ? axes : NULL,
                                             .required = axes,
                                             .keeps_values = own.flags & GPIPE_INPUT_AS_STORED,
                                             .is_real = own.flags & GPIPE_INPUT_REAL};
    return index == 0 || add_option(type,
                                    (GpOption){.name = own.name,
                                               .type = GP_OPTION_TEXT,
                                               .offset = offsetof(GpPluginStage, from[index]),
                                               .help = "Another input: source, an id or id.output.",
                                               .required = true},
                                    error);
}

static bool read_output(GpPluginType *type, const gpipe_port *given, int index, GError **error) {
    gpipe_port own;
    if (!read_port(given, index, &own, error) || !check_flags(own.flags, 0, error) ||
        ((own.name || type->declared.outputs[1]) && !check_name(own.name, "an output", error)))
        return false;
    for (int i = 0; i < index; i++)
        if (g_strcmp0(type->type.outputs[i].name, own.name) == 0)
            return gp_fail(error, GP_ERROR_CONFIG, "it has two outputs '%s'; rename one", own.name);
    type->type.outputs[index].name = own.name;
    return true;
}

static bool read_declarations(GpPluginType *type, GError **error) {
    const gpipe_stage *own = &type->declared;
    if (!own->run_cpu && !own->enqueue_cuda)
        return gp_fail(error, GP_ERROR_CONFIG, "it needs run_cpu or enqueue_cuda");
    if (own->self_bytes > MOST_SELF_BYTES)
        return gp_fail(error, GP_ERROR_CONFIG, "self_bytes is too large; keep to 1 MiB");
    bool ok = check_flags(own->flags, GPIPE_STAGE_ORDERED | GPIPE_STAGE_NEEDS_WHOLE, error);
    for (int i = 0; ok && own->options && own->options[i]; i++)
        ok = read_option(type, own->options[i], error);
    for (int i = 0; ok && own->inputs && own->inputs[i]; i++)
        ok = read_input(type, own->inputs[i], i, error);
    for (int i = 0; ok && own->outputs && own->outputs[i]; i++)
        ok = read_output(type, own->outputs[i], i, error);
    return ok;
}

static bool add_stage(GpPlugins *plugins, const gpipe_stage *given, GError **error) {
    GpPluginType *type = g_new0(GpPluginType, 1);
    const gpipe_stage *own = &type->declared;
    g_ptr_array_add(plugins->types, type);
    if (!GP_PUBLIC_READ(gpipe_stage, clear, given, &type->declared, error) ||
        !check_name(own->name, "a stage", error))
        return false;
    for (GpRegistry other = gp_plugins_registry(plugins); *other; other++)
        if (strcmp((*other)->name, own->name) == 0)
            return gp_fail(error, GP_ERROR_CONFIG, "there is a stage '%s' already; rename it",
                           own->name);
    type->input_count = 1;
    if (!read_declarations(type, error)) {
        g_prefix_error(error, "%s: ", own->name);
        return false;
    }
    type->type.component =
        (GpComponent){own->name, help_of(own->help), type->options[0].name ? type->options : NULL,
                      sizeof(GpPluginStage) + own->self_bytes};
    gp_plugin_type_connect(type);
    g_ptr_array_insert(plugins->registry, (int)plugins->registry->len - 1, type);
    return true;
}

/* The loader knows a library by its path before it looks at the file, and would give a reloaded
 * pipeline the plugin's old build. So the path is spelt differently for each inode. */
static void *open_library(const char *path, GError **error) {
    struct stat status;
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autoptr(GString) spelling = g_string_new(NULL);
    for (ino_t bits = stat(absolute, &status) == 0 ? status.st_ino : 0; bits; bits >>= 1)
        g_string_append(spelling, bits & 1 ? "/." : "/");
    g_string_append(spelling, absolute);
    void *library = dlopen(spelling->str, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    const char *cause = library ? "" : dlerror();
    if (!library)
        gp_set_error(error, GP_ERROR_CONFIG, "it does not load: %s",
                     g_str_has_prefix(cause, spelling->str) ? cause + spelling->len + 2 : cause);
    return library;
}

static bool load(GpPlugins *plugins, const char *path, GError **error) {
    void *library = open_library(path, error);
    if (!library)
        return false;
    __typeof__(gpipe_plugin_entry) *entry = dlsym(library, "gpipe_plugin_entry");
    dlclose(library);
    if (!entry)
        return gp_fail(
            error, GP_ERROR_CONFIG,
            "it does not export gpipe_plugin_entry; define that as <gpipe/plugin.h> says");
    char message[GPIPE_MESSAGE_BYTES] = "";
    const gpipe_plugin *given = entry(&(gpipe_host){sizeof(gpipe_host), PACKAGE_VERSION, message});
    if (!given)
        return gp_plugin_fail(message, GP_ERROR_CONFIG, error);
    if (given->version != GPIPE_PLUGIN_VERSION)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "it is for version %u of the plugin interface, and this gpipe has %d; build "
                       "it against this one",
                       given->version, GPIPE_PLUGIN_VERSION);
    gpipe_plugin own;
    bool ok = GP_PUBLIC_READ(gpipe_plugin, stages, given, &own, error);
    for (int i = 0; ok && own.stages && own.stages[i]; i++)
        ok = add_stage(plugins, own.stages[i], error);
    return ok;
}

bool gp_plugins_load(GpPlugins *plugins, const char *path, GError **error) {
    if (load(plugins, path, error))
        return true;
    g_prefix_error(error, "plugin %s: ", path);
    return false;
}
