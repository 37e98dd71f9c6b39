#include "formats/tiff/categories.h"

#include "formats/tiff/xml.h"
#include "frame/values.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_BYTES = 16 << 20 };

#define OPENING "<PAMDataset>\n  <!-- Written by gpipe -->\n"

/* Returns NULL if there is no such file that can be read. */
static char *read_text(const char *path) {
    struct stat status;
    char *text = NULL;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MOST_BYTES)
        g_file_get_contents(path, &text, NULL, NULL);
    return text;
}

static const json_t *first_child(const json_t *element, const char *name) {
    return json_array_get(gp_xml_children(element, name), 0);
}

void gp_categories_read(const json_t *band, GpFrame *frame) {
    const json_t *categories = gp_xml_children(first_child(band, "CategoryNames"), "Category");
    if (!categories)
        return;
    json_t *names = json_array(), *known = gp_frame_tag(frame, "classes");
    for (size_t i = 0; i < json_array_size(categories); i++)
        json_array_append_new(names, gp_json_text(gp_xml_text(json_array_get(categories, i))));
    json_t *classes = json_is_object(known) ? json_copy(known) : json_object();
    json_object_set_new(classes, "names", names);
    gp_frame_set_tag(frame, "classes", classes);
}

bool gp_categories_write(const char *path, const GpFrame *frame, GpIfExists if_exists, bool sync,
                         GError **error) {
    const json_t *names = json_object_get(gp_frame_tag(frame, "classes"), "names");
    g_autofree char *name = g_strconcat(path, ".aux.xml", NULL);
    bool keeps = if_exists == GP_SKIP || if_exists == GP_VERIFY;
    if (json_array_size(names) == 0 || gp_dtype_kind(frame->layout.dtype) == 'f') {
        g_autofree char *stale = keeps ? NULL : read_text(name);
        return !stale || !g_str_has_prefix(stale, OPENING) || unlink(name) == 0 ||
               gp_fail_errno(error, "remove", name);
    }
    g_autoptr(GString) xml =
        g_string_new(OPENING "  <PAMRasterBand band=\"1\">\n    <CategoryNames>\n");
    for (size_t i = 0; i < json_array_size(names); i++) {
        g_autofree char *escaped = g_markup_escape_text(gp_json_text_at(names, i), -1);
        g_string_append_printf(xml, "      <Category>%s</Category>\n", escaped);
    }
    g_string_append(xml, "    </CategoryNames>\n  </PAMRasterBand>\n</PAMDataset>\n");
    g_auto(GpOutput) output = {0};
    return gp_output_open(&output, name, error) &&
           gp_output_write(&output, xml->str, xml->len, error) &&
           gp_output_commit(&output, keeps ? GP_SKIP : GP_REPLACE, sync, error);
}
