#include "formats/zarr/store.h"

#include "formats/stored.h"
#include "util/host_memory.h"
#include "util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_METADATA_BYTES = 16 << 20 };

char *gp_zarr_join(const char *node, const char *name) {
    return g_strconcat(node, *node && *name ? "/" : "", name, NULL);
}

/* A link without a target, as git-annex leaves them, stands for data that is not here. */
static bool is_absent(const GpZarrStore *store, const char *key, GError **error) {
    g_autofree char *path = g_strdup(key);
    struct stat status;
    while (fstatat(store->fd, path, &status, AT_SYMLINK_NOFOLLOW) != 0) {
        if (!strrchr(path, '/'))
            return true;
        *strrchr(path, '/') = '\0';
    }
    return fstatat(store->fd, path, &status, 0) == 0 ||
           gp_fail(error, GP_ERROR_IO, "%s is a link to a file that is missing", path);
}

bool gp_zarr_open_file(const GpZarrStore *store, const char *key, int *fd, size_t *bytes,
                       GError **error) {
    g_autofree char *path = store->root ? g_build_filename(store->path, key, NULL) : NULL;
    *fd = -1;
    if (!gp_path_stays_under(store->root, path))
        return gp_fail(error, GP_ERROR_DATA, "%s leads outside the root, %s", key, store->root);
    int opened = openat(store->fd, key, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (opened < 0)
        return errno == ENOENT ? is_absent(store, key, error) : gp_fail_errno(error, "read", key);
    struct stat status;
    if (fstat(opened, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(opened);
        return gp_fail(error, GP_ERROR_DATA, "%s is not a regular file", key);
    }
    *fd = opened, *bytes = (size_t)status.st_size;
    return true;
}

static bool needs_quotes(const char *word) {
    errno = 0;
    char *end = NULL;
    (void)g_ascii_strtoll(word, &end, 10);
    return (errno == ERANGE && !*end) ||
           g_strv_contains((const char *const[]){"NaN", "Infinity", "-Infinity", NULL}, word);
}

json_t *gp_zarr_parse(const char *text, size_t bytes, GError **error) {
    g_autoptr(GString) strict = g_string_sized_new(bytes);
    for (size_t at = 0, end = 1; at < bytes; at = end++) {
        bool is_word = g_ascii_isalnum(text[at]) || text[at] == '-';
        while (is_word && end < bytes &&
               (g_ascii_isalnum(text[end]) || text[end] == '.' || text[end] == '-' ||
                text[end] == '+'))
            end++;
        while (text[at] == '"' && end < bytes && text[end++] != '"')
            end += end < bytes && text[end - 1] == '\\';
        size_t start = strict->len;
        g_string_append_len(strict, text + at, (gssize)(end - at));
        if (is_word && needs_quotes(strict->str + start))
            g_string_append_c(g_string_insert_c(strict, (gssize)start, '"'), '"');
    }
    json_error_t problem;
    json_t *json = json_loadb(strict->str, strict->len, JSON_ALLOW_NUL, &problem);
    if (json_is_object(json))
        return json;
    gp_set_error(error, GP_ERROR_DATA, "it is damaged: line %d: %s", json ? 1 : problem.line,
                 json ? "this is no JSON object" : problem.text);
    json_decref(json);
    return NULL;
}

/* Gives JSON's null for a file that is absent. */
static json_t *load_file(const GpZarrStore *store, const char *node, const char *name,
                         GError **error) {
    g_autofree char *key = gp_zarr_join(node, name), *text = NULL;
    int fd = -1;
    size_t bytes = 0;
    if (!gp_zarr_open_file(store, key, &fd, &bytes, error))
        return NULL;
    if (fd < 0)
        return json_null();
    bool ok = (bytes <= MOST_METADATA_BYTES ||
               gp_fail(error, GP_ERROR_DATA, "it is larger than the limit of 16 MiB")) &&
              gp_host_check_room(64 * bytes, "Zarr's metadata", error) &&
              gp_read_at(fd, text = g_malloc(bytes + 1), bytes, 0, error);
    close(fd);
    json_t *json = ok ? gp_zarr_parse(text, bytes, error) : NULL;
    if (!json)
        g_prefix_error(error, "%s: ", key);
    return json;
}

json_t *gp_zarr_load(const GpZarrStore *store, const char *node, GError **error) {
    g_autoptr(json_t) metadata = load_file(store, node, "zarr.json", error);
    if (!json_is_null(metadata))
        return g_steal_pointer(&metadata);
    metadata = load_file(store, node, ".zarray", error);
    bool is_array = !json_is_null(metadata);
    if (!is_array)
        metadata = load_file(store, node, ".zgroup", error);
    if (!json_is_object(metadata))
        return g_steal_pointer(&metadata);
    json_t *attributes = load_file(store, node, ".zattrs", error);
    if (!attributes)
        return NULL;
    json_object_set_new(metadata, "attributes", attributes);
    json_object_set_new(metadata, "node_type", json_string(is_array ? "array" : "group"));
    return g_steal_pointer(&metadata);
}

bool gp_zarr_is_array(const json_t *metadata) {
    return g_strcmp0(json_string_value(json_object_get(metadata, "node_type")), "array") == 0;
}
