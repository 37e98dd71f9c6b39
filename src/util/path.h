/* Paths as users write them. In scan.h5::/entry/data, the part after the colons is the member: a
 * dataset or group within an HDF5 file or a Zarr folder. */
#pragma once

#include <stdbool.h>

/* The member, within `path`, or NULL. A file that has the whole of `path` as its name has none. */
const char *gp_path_member(const char *path);

/* `path` without its member, and a Zarr folder's without a last slash, as text to free. */
char *gp_path_file(const char *path);

/* Whether the file in `path` has an extension of HDF5 or Zarr. */
bool gp_path_names_container(const char *path);

/* Whether it is a folder with the metadata of a Zarr group or array. */
bool gp_path_is_zarr(const char *path);

/* Where the extension starts, or the end of `path`. That of a.ome.tif is .ome.tif. */
const char *gp_path_extension(const char *path);

/* The part of `path` after `root`, or NULL if it is outside. Both must be absolute and canonical.
 */
const char *gp_path_under(const char *root, const char *path);

/* Whether `path` is under `root` once links are resolved. Any path is under a NULL root. A missing
 * file passes, and fails when it is opened. */
bool gp_path_stays_under(const char *root, const char *path);
