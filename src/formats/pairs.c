#include "formats/pairs.h"

#include "formats/envi/envi.h"
#include "formats/extension.h"
#include "util/path.h"

bool gp_is_header_file(const char *path) {
    return gp_has_extension(path, ".hdr") || g_str_has_suffix(path, ".sigmf-meta");
}

char *gp_companion_file(const char *path) {
    bool is_header = g_str_has_suffix(path, ".sigmf-meta");
    if (!is_header && !g_str_has_suffix(path, ".sigmf-data"))
        return gp_path_names_container(path) ? NULL : gp_envi_companion(path);
    g_autofree char *other = g_strdup_printf("%.*s%s", (int)(strlen(path) - strlen("meta")), path,
                                             is_header ? "data" : "meta");
    return g_file_test(other, G_FILE_TEST_EXISTS) ? g_steal_pointer(&other) : NULL;
}
