/* Loads plugins, and adds their stages to the built-in ones. */
#pragma once

#include "stages/stage.h"

typedef struct GpPlugins GpPlugins;

/* Free it after the stages that are made from it. */
GpPlugins *gp_plugins_new(void);
void gp_plugins_free(GpPlugins *plugins);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpPlugins, gp_plugins_free)

/* A relative `path` starts from the working directory. Errors name it. */
bool gp_plugins_load(GpPlugins *plugins, const char *path, GError **error);

/* gp_stage_registry, and then the plugins' stages. It is valid until the next load. */
GpRegistry gp_plugins_registry(const GpPlugins *plugins);
