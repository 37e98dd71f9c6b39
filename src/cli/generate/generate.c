#include "cli/generate/generate.h"

#include "cli/cli.h"

static int generate(GpContext *context, char **arguments, GError **error) {
    static const char *const names[] = {"man", "bash", "schema", NULL};
    static void (*const printers[])(GpRegistry) = {gp_print_manual, gp_print_completion,
                                                   gp_print_schema};
    g_autoptr(GpPlugins) plugins = gp_cli_load_plugins(error);
    if (!plugins)
        return GP_EXIT_WRONG_USE;
    for (size_t i = 0; names[i]; i++) {
        if (strcmp(arguments[0], names[i]) == 0) {
            printers[i](gp_plugins_registry(plugins));
            return GP_EXIT_DONE;
        }
    }
    gp_set_unknown_error(error, (GpPlace){"gpipe generate", 0, 0}, "file", arguments[0], names);
    return GP_EXIT_WRONG_USE;
}

const GpCommand gp_generate_command = {"generate",
                                       "man|bash|schema",
                                       "Print the man page, bash completion or a JSON Schema",
                                       1,
                                       1,
                                       (const GOptionEntry *const[]){gp_plugin_flags, NULL},
                                       generate};
