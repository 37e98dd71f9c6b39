#include "io/file_list.h"

#include "config/template.h"
#include "util/path.h"
#include "util/stamp.h"
#include "util/text.h"

#include <errno.h>
#include <glob.h>
#include <string.h>

static char *escape_for_glob(const char *text) {
    GString *escaped = g_string_new(NULL);
    for (const char *c = text; *c; c++)
        g_string_append_printf(escaped, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    return g_string_free(escaped, FALSE);
}

static int stop_if_unreadable(const char *folder, int cause) {
    return cause != ENOENT && cause != ENOTDIR;
}

static GPtrArray *find_matches(const char *base, const char *pattern, GpWarner warner) {
    g_autofree char *escaped = escape_for_glob(base);
    const char *member = gp_path_member(pattern);
    g_autofree char *names = gp_path_file(pattern), *whole = g_build_filename(escaped, names, NULL);
    GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
    glob_t matches = {0};
    int status = glob(whole, GLOB_NOSORT | GLOB_MARK, stop_if_unreadable, &matches);
    if (status == GLOB_ABORTED) {
        gp_warn(warner, "unreadable_folder",
                "%s leads through a folder that cannot be read, whose files are left out", pattern);
        globfree(&matches);
        status = glob(whole, GLOB_NOSORT | GLOB_MARK, NULL, &matches);
    }
    for (size_t i = 0; status == 0 && i < matches.gl_pathc; i++) {
        g_autofree char *file = gp_path_file(matches.gl_pathv[i]);
        if (!g_str_has_suffix(file, "/"))
            g_ptr_array_add(files, g_strconcat(file, member ? "::" : NULL, member, NULL));
    }
    globfree(&matches);
    gp_natural_sort(files);
    return files;
}

/* A file can have a pattern's name. That is meant for scan[1].tif, and an accident for the *.tif or
 * the empty [ab].tif that a shell leaves when nothing matches. */
static bool names_one_file(const char *path, GPtrArray *matches, GpWarner warner) {
    GpStamp stamp;
    if (!gp_stamp_read(path, &stamp) || stamp.bytes == 0 ||
        g_ptr_array_find_with_equal_func(matches, path, g_str_equal, NULL))
        return false;
    gp_warn(warner, "ambiguous_pattern",
            "%s is read as one file, although as a glob it matches others, such as %s", path,
            (char *)matches->pdata[0]);
    return true;
}

GPtrArray *gp_list_matches(const GpNode *node, const char *pipeline_name, GpWarner warner) {
    g_autoptr(GString) pattern = g_string_new(node->text);
    g_string_replace(pattern, "{name}", pipeline_name, 0);
    g_autofree char *base = gp_node_base_folder(node);
    g_autofree char *path = g_build_filename(base ? base : "", pattern->str, NULL);
    GPtrArray *files = strpbrk(pattern->str, "*?[\\")
                           ? find_matches(base ? base : "", pattern->str, warner)
                           : g_ptr_array_new_with_free_func(g_free);
    if (files->len == 0 || names_one_file(path, files, warner)) {
        g_ptr_array_set_size(files, 0);
        g_ptr_array_add(files, g_steal_pointer(&path));
    }
    return files;
}

GPtrArray *gp_list_files(const GpNode *patterns, const char *pipeline_name) {
    GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < gp_node_length(patterns); i++)
        g_ptr_array_extend_and_steal(
            files, gp_list_matches(gp_node_item(patterns, i), pipeline_name, (GpWarner){0}));
    return files;
}
