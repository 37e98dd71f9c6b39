/* What the commands share. Each command is one file. */
#pragma once

#include "kernels/device.h"
#include "pipeline/pipeline.h"
#include "util/log.h"

enum { GP_EXIT_DONE, GP_EXIT_FAILED, GP_EXIT_WRONG_USE };

typedef struct {
    const char *name, *arguments, *summary;
    int min_arguments, max_arguments;
    const GOptionEntry *const *flags; /* a NULL-terminated list of tables, or NULL */
    /* Returns the exit status. If it sets `error`, that is printed. */
    int (*run)(GpContext *context, char **arguments, GError **error);
} GpCommand;

extern const GpCommand gp_run_command, gp_check_command, gp_stages_command, gp_devices_command,
    gp_bench_command, gp_info_command, gp_serve_command, gp_ctl_command, gp_send_command,
    gp_sub_command, gp_verify_command, gp_keygen_command, gp_generate_command;

/* Every command, then NULL. */
extern const GpCommand *const gp_commands[];

/* Flags that several commands take. */
extern const GOptionEntry gp_set_flags[], gp_path_flags[], gp_device_flags[], gp_plugin_flags[],
    gp_layout_flags[];
extern GpOverrides gp_cli_overrides;
extern int gp_cli_slots, gp_cli_batch;

/* Checks the device flags. Call it before anything slow, so that a mistake fails at once. */
bool gp_cli_check_device_flags(GError **error);

/* Opens the device that the flags name, or else `usual`. Prints a notice if `auto` falls back to
 * the CPU. */
GpDevice *gp_cli_open_device(const char *usual, GError **error);

/* Loads the plugins that the flags name. */
GpPlugins *gp_cli_load_plugins(GError **error);

/* The layout that the flags give random frames. `layout` starts zeroed. */
bool gp_cli_parse_layout(GpLayout *layout, GError **error);

/* The exit status that an error calls for. */
int gp_exit_status(GError *const *error);
