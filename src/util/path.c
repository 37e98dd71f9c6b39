#include "util/path.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t without_slashes(const char *path, size_t length) {
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length;
}

static bool ends_with(const char *path, size_t length, const char *end) {
    return length >= strlen(end) &&
           g_ascii_strncasecmp(path + length - strlen(end), end, strlen(end)) == 0;
}

static bool has_container_extension(const char *path, size_t length) {
    static const char *const extensions[] = {".h5", ".hdf5", ".hdf", ".he5", ".nxs",
                                             ".nx", ".nx5",  ".cxi", ".nc",  ".zarr"};
    bool has = false;
    for (size_t i = 0; i < G_N_ELEMENTS(extensions); i++)
        has |= ends_with(path, without_slashes(path, length), extensions[i]);
    return has;
}

const char *gp_path_member(const char *path) {
    const char *mark = g_strrstr(path, "::");
    return mark && (mark[2] == '/' || has_container_extension(path, (size_t)(mark - path))) &&
                   access(path, F_OK) != 0
               ? mark + 2
               : NULL;
}

static size_t file_length(const char *path) {
    const char *member = gp_path_member(path);
    return member ? (size_t)(member - 2 - path) : strlen(path);
}

char *gp_path_file(const char *path) {
    size_t length = file_length(path), bare = without_slashes(path, length);
    char *file = g_strndup(path, length);
    if (bare < length && (ends_with(file, bare, ".zarr") || gp_path_is_zarr(file)))
        file[bare] = '\0';
    return file;
}

bool gp_path_names_container(const char *path) {
    return has_container_extension(path, file_length(path));
}

bool gp_path_is_zarr(const char *path) {
    static const char *const names[] = {"zarr.json", ".zarray", ".zgroup"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *metadata = g_build_filename(path, names[i], NULL);
        if (access(metadata, F_OK) == 0)
            return true;
    }
    return false;
}

const char *gp_path_extension(const char *path) {
    const char *dot = strrchr(path, '.');
    if (!dot || strchr(dot, '/'))
        return strchr(path, '\0');
    bool may_be_ome =
        g_ascii_strncasecmp(dot, ".tif", 4) == 0 || g_ascii_strcasecmp(dot, ".zarr") == 0;
    return may_be_ome && ends_with(path, (size_t)(dot - path), ".ome") ? dot - strlen(".ome") : dot;
}

const char *gp_path_under(const char *root, const char *path) {
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    return strncmp(path, root, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

bool gp_path_stays_under(const char *root, const char *path) {
    if (!root)
        return true;
    g_autofree char *real_root = realpath(root, NULL), *real = realpath(path, NULL);
    return !real || (real_root && gp_path_under(real_root, real));
}
