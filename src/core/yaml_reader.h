/* YAML text to nodes, with anchors and merge keys resolved. */
#pragma once

#include "core/node.h"

/* Limits that bound the time and memory of every walk over a document. Nodes and depth are
 * counted with aliases and variables expanded. */
enum {
    GP_YAML_MAX_BYTES = 4 << 20,
    GP_YAML_MAX_NODES = 250000,
    GP_YAML_MAX_DEPTH = 32,
    GP_YAML_MAX_KEYS = 2000,
};

/* `origin` names the text in messages. */
GpNode *gp_yaml_parse(const char *text, size_t length, const char *origin, GError **error);
GpNode *gp_yaml_load(const char *path, GError **error);
