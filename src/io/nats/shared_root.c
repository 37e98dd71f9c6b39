#include "io/nats/shared_root.h"

#include "formats/pairs.h"
#include "util/path.h"

#include <stdlib.h>

char *gp_root_resolve(const char *root, const char *named, GError **error) {
    g_autofree char *top = g_canonicalize_filename(root, NULL),
                    *path = g_canonicalize_filename(named, top);
    g_autofree char *file = gp_path_file(path);
    bool is_inside = gp_path_under(top, file) && gp_path_stays_under(top, file);
    g_autofree char *companion = is_inside ? gp_companion_file(path) : NULL;
    if (is_inside && (!companion || gp_path_stays_under(top, companion)))
        return g_steal_pointer(&path);
    gp_set_error(error, GP_ERROR_DATA, "%.200s is outside the root, %s", named, root);
    return NULL;
}

char *gp_root_relative(const char *root, const char *path, GError **error) {
    g_autofree char *top = g_canonicalize_filename(root, NULL),
                    *plain = g_canonicalize_filename(path, NULL);
    g_autofree char *real_top = realpath(root, NULL), *real = realpath(path, NULL);
    const char *part = gp_path_under(top, plain);
    if (!part && real_top && real)
        part = gp_path_under(real_top, real);
    if (part && g_utf8_validate(part, -1, NULL))
        return g_strdup(part);
    gp_set_error(error, GP_ERROR_DATA,
                 part ? "%s is not UTF-8, so no message can name it under %s"
                      : "%s is outside the root, %s",
                 path, root);
    return NULL;
}
