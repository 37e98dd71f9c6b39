/* The flags that `send` and `sub` share, and helpers that turn flags into the YAML nodes of a
 * source's or a sink's options. */
#pragma once

#include "config/node.h"

extern const GOptionEntry gp_remote_flags[];

/* The options of a `zmq` source or sink, with `usual_socket` unless a flag names another. */
GpNode *gp_remote_options(const char *endpoint, const char *usual_socket);

GpNode *gp_argument_map(void);

/* Set `key` in `map`, unless `value` is NULL. The second takes over the reference to `value`. */
void gp_set_argument(GpNode *map, const char *key, const char *value);
void gp_set_arguments(GpNode *map, const char *key, GpNode *value);

/* A list node of the NULL-terminated `values`, or NULL if `values` is NULL. */
GpNode *gp_argument_list(char *const *values);
