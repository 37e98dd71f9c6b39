/* Chooses the dataset to read in an HDF5 file or group, by the conventions of those who write them.
 */
#pragma once

#include "formats/hdf5/objects.h"

/* `path` is a dataset's from the root. If there are `parts`, it is the group whose datasets of
 * those names are to be joined. */
typedef struct {
    char *path;
    GPtrArray *parts;
} GpHdf5Choice;

void gp_hdf5_choice_clear(GpHdf5Choice *choice);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpHdf5Choice, gp_hdf5_choice_clear)

/* `member` is what the user has named, or NULL. `file` is the file's path, for messages. */
bool gp_hdf5_choose(const GpHdf5Access *access, hid_t root, const char *file, const char *member,
                    GpHdf5Choice *choice, GError **error);
