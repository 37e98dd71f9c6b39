/* A stage type whose work a plugin does. */
#pragma once

#include "stages/stage.h"

#include <gpipe/plugin.h>

enum { GP_MAX_PLUGIN_OPTIONS = 32 };

typedef struct {
    GpStageType type;
    gpipe_stage declared;
    int option_count, input_count;
    /* The declared options, and then one for each input but the first. */
    GpOption options[GP_MAX_PLUGIN_OPTIONS + GP_MAX_PORTS];
    size_t offsets[GP_MAX_PLUGIN_OPTIONS]; /* as declared */
    char axes[GP_MAX_PORTS][GP_MAX_AXES + 1];
} GpPluginType;

/* What such a stage's options are parsed into. */
typedef struct {
    const GpPluginType *type; /* set by `declare` */
    char *from[GP_MAX_PORTS];
    struct {
        GpArraySource source;
        gpipe_array loaded;
    } arrays[GP_MAX_PLUGIN_OPTIONS];
    enum { GP_PLUGIN_UNRUNNABLE, GP_PLUGIN_ON_CPU, GP_PLUGIN_STAGED, GP_PLUGIN_ON_CUDA } way;
    size_t state_bytes;
    /* GP_PLUGIN_STAGED: where the host's copies are, in host scratch. */
    size_t scratch_offset, input_offsets[GP_MAX_PORTS], output_offsets[GP_MAX_PORTS];
    max_align_t own[]; /* the plugin's `self` */
} GpPluginStage;

/* Fills in the callbacks of a type whose other members are set. */
void gp_plugin_type_connect(GpPluginType *type);

/* Fails with what a callback has written, which may be nothing or lack its NUL. */
bool gp_plugin_fail(const char *message, GpErrorCode code, GError **error);
