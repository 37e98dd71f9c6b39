#include "io/path_guard.h"

#include "formats/hdf5/hdf5.h"
#include "formats/pairs.h"
#include "util/path.h"
#include "util/thread.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

struct GpPathGuard {
    pthread_mutex_t lock;
    GHashTable *inputs, *outputs;
    char *watched_folder, *watched_names;
    bool serving;
};

GpPathGuard *gp_path_guard_new(bool serving) {
    GpPathGuard *guard = g_new0(GpPathGuard, 1);
    guard->serving = serving;
    pthread_mutex_init(&guard->lock, NULL);
    guard->inputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    guard->outputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return guard;
}

void gp_path_guard_free(GpPathGuard *guard) {
    if (!guard)
        return;
    g_hash_table_unref(guard->inputs);
    g_hash_table_unref(guard->outputs);
    g_free(guard->watched_folder);
    g_free(guard->watched_names);
    g_free(guard);
}

/* The canonical form of `path`, with links resolved in the part of it that exists. */
static char *canonical_path(const char *path) {
    g_autofree char *real = realpath(path, NULL);
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    if (real || strcmp(folder, path) == 0)
        return g_strdup(real ? real : path);
    g_autofree char *canonical_folder = canonical_path(folder);
    g_autofree char *joined = g_canonicalize_filename(name, canonical_folder);
    /* "missing/../link" resolves only once ".." is removed. */
    g_autofree char *resolved = realpath(joined, NULL);
    return g_strdup(resolved ? resolved : joined);
}

/* Replacing a Zarr folder would also remove an input that is an array within it. */
void gp_path_guard_protect(GpPathGuard *guard, const char *input) {
    g_autoptr(GPtrArray) files = gp_hdf5_linked_files(input);
    g_autofree char *file = gp_path_file(input), *companion = gp_companion_file(file);
    GP_LOCKED(&guard->lock);
    for (guint i = 0; i < files->len; i++)
        g_hash_table_add(guard->inputs, canonical_path(files->pdata[i]));
    if (companion)
        g_hash_table_add(guard->inputs, canonical_path(companion));
    char *path = canonical_path(file);
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
        if (slash - path >= 5 && g_ascii_strncasecmp(slash - 5, ".zarr", 5) == 0)
            g_hash_table_add(guard->inputs, g_strndup(path, (size_t)(slash - path)));
    g_hash_table_add(guard->inputs, path);
}

void gp_path_guard_watch(GpPathGuard *guard, const char *folder, const char *names) {
    GP_LOCKED(&guard->lock);
    g_free(guard->watched_folder);
    g_free(guard->watched_names);
    guard->watched_folder = canonical_path(folder);
    guard->watched_names = g_strdup(names);
}

bool gp_path_guard_check_unwatched(GpPathGuard *guard, const char *path, GError **error) {
    GP_LOCKED(&guard->lock);
    g_autofree char *real = guard->watched_folder ? canonical_path(path) : NULL;
    g_autofree char *folder = real ? g_path_get_dirname(real) : NULL;
    return !folder || strcmp(folder, guard->watched_folder) != 0 ||
           fnmatch(guard->watched_names, strrchr(real, '/') + 1, FNM_PERIOD) != 0 ||
           gp_fail(error, GP_ERROR_IO,
                   "%s: the source watches for this file and would read it again; write to another "
                   "folder",
                   path);
}

bool gp_path_guard_claim(GpPathGuard *guard, const char *path, GError **error) {
    g_autofree char *key = canonical_path(path);
    pthread_mutex_lock(&guard->lock);
    bool is_input = g_hash_table_contains(guard->inputs, key);
    bool is_new = !is_input && (guard->serving || guard->watched_folder ||
                                g_hash_table_add(guard->outputs, g_steal_pointer(&key)));
    pthread_mutex_unlock(&guard->lock);
    if (is_input)
        return gp_fail(error, GP_ERROR_IO, "%s: this is an input of the run; write to another path",
                       path);
    return is_new ||
           gp_fail(error, GP_ERROR_IO,
                   "%s: this run has already used that path; put {seq} or {stem} in it", path);
}
