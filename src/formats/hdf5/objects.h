/* Finds the groups and datasets of HDF5 files. Links are followed here and not by the library, so
 * that a missing file is named, and none is outside the root. */
#pragma once

#include "config/file_layout.h"
#include "formats/hdf5/library.h"
#include "util/warnings.h"

/* All are optional and borrowed. */
typedef struct {
    const char *root;
    GHashTable *linked; /* collects the paths of the files that links name, missing or not */
    bool *is_damaged;   /* is set if a value in the global heap cannot be read */
    GpWarner warner;
} GpHdf5Access;

/* The root group. A file that is still being written, with SWMR, is read as it is now. */
hid_t gp_hdf5_open_file(const char *path, GError **error);

/* The object at `path` from the group `from`. If `file` is not NULL or ".", the path is in that
 * file instead, whose name is as a link in the file of `from` would have it. */
hid_t gp_hdf5_follow(const GpHdf5Access *access, hid_t from, const char *file, const char *path,
                     GError **error);

/* The path of a file that the file of `from` names, as text to free. */
char *gp_hdf5_find_file(const GpHdf5Access *access, hid_t from, const char *name, GError **error);

/* The names of a group's links, in natural order. */
GPtrArray *gp_hdf5_children(hid_t group);

/* The type and shape. Fails unless it is a dataset of numbers with 1 to 9 axes. */
bool gp_hdf5_layout(hid_t dataset, GpFileLayout *layout, GError **error);
