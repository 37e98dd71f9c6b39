/* The files of a Zarr folder, and the metadata of its groups and arrays. A node is the path of one
 * of those from the folder, and is "" for the folder itself. */
#pragma once

#include "frame/frame.h"

/* All of it is borrowed. */
typedef struct {
    int fd;
    const char *path;
    const char *root; /* no link may lead out of this; or NULL */
} GpZarrStore;

/* `node`/`name`, as text to free. */
char *gp_zarr_join(const char *node, const char *name);

/* Opens a regular file, and sets `fd` to -1 if there is none. */
bool gp_zarr_open_file(const GpZarrStore *store, const char *key, int *fd, size_t *bytes,
                       GError **error);

/* A node's metadata, or JSON's null if there is no such node. That of Zarr 2 gets the keys
 * `node_type` and `attributes`, as in Zarr 3. */
json_t *gp_zarr_load(const GpZarrStore *store, const char *node, GError **error);

/* Parses JSON as Python writes it. NaN, Infinity and integers past int64 become strings. */
json_t *gp_zarr_parse(const char *text, size_t bytes, GError **error);

bool gp_zarr_is_array(const json_t *metadata);
