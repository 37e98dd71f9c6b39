/* Which files make one input, and which version of it they hold. `watch` and `--resume` share
 * this. An input is a file with the other half of its pair, its sidecars, and the data files that
 * an HDF5 file links to. */
#pragma once

#include "util/error.h"

#include <stdint.h>

/* The paths of the input that is opened as `path`. That comes first, and then any other half; all
 * but the first exist. Linked files are left out. */
GPtrArray *gp_input_files(const char *path);

/* The same with the linked files, which may be missing. */
GPtrArray *gp_input_files_and_links(const char *path);

/* Whether a file is named like a sidecar, such as a world file, and like no input. */
bool gp_is_sidecar(const char *path);

/* The file that `path` is a sidecar of, as text to free, or NULL if there is none. */
char *gp_sidecar_owner(const char *path);

typedef struct {
    /* A digest of each file's inode, size, modification time and a sample of its content. So a
     * replaced file is new even with the same size and time, and one that chmod touched is not. */
    uint64_t id;
    /* A digest of the files' status, with ctime. While this stays the same, so does `id`. */
    uint64_t status;
} GpInputVersion;

/* The input's present version. With a `known` one that still holds, it reads no content. */
GpInputVersion gp_input_version(const char *path, const GpInputVersion *known);
