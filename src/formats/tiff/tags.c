#include "formats/tiff/tags.h"

#include "formats/image_view.h"
#include "formats/tiff/geotiff.h"
#include "formats/tiff/xml.h"
#include "frame/scale.h"
#include "frame/tags.h"
#include "frame/values.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

/* Tags with an entry for each band, and GDAL's names for them. */
static const struct {
    const char *tag, *item;
    bool is_text;
} band_items[] = {{"band_names", "DESCRIPTION", true},
                  {"wavelengths", "wavelength", false},
                  {"fwhm", "fwhm", false},
                  {"band_units", "UNITTYPE", true},
                  {"color_interpretation", "COLORINTERP", true},
                  /* As text, because a band may lack them. */
                  {"band_scales", "SCALE", true},
                  {"band_offsets", "OFFSET", true}};

char *gp_tiff_make_record(const GpFrame *frame) {
    json_t *sizes = json_array();
    for (int i = 0; i < frame->layout.rank; i++)
        json_array_append_new(sizes, json_integer((json_int_t)frame->layout.shape[i]));
    g_autoptr(json_t) record = json_pack(
        "{si ss so sI sI sO*}", "gpipe", 1, "axes", frame->layout.axes, "sizes", sizes, "seq",
        (json_int_t)frame->seq, "time_ns", (json_int_t)frame->time_ns, "meta", frame->meta);
    g_autofree char *json = json_dumps(record, JSON_ENSURE_ASCII);
    GString *text = g_string_new(json);
    /* tifffile takes any description with this key for one of its own. */
    g_string_replace(text, "shape\":", "shap\\u0065\":", 0);
    return g_string_free(text, FALSE);
}

json_t *gp_tiff_own_record(TIFF *tiff, GpLayout *layout) {
    g_autofree char *text = gp_tiff_text(tiff, GP_TAG_RECORD);
    if (!text)
        text = gp_tiff_text(tiff, TIFFTAG_IMAGEDESCRIPTION);
    g_autoptr(json_t) record =
        text && g_str_has_prefix(text, "{\"gpipe\"") ? json_loads(text, 0, NULL) : NULL;
    const json_t *sizes = json_object_get(record, "sizes");
    const char *axes = json_string_value(json_object_get(record, "axes"));
    if (!axes || strlen(axes) > GP_MAX_AXES || json_array_size(sizes) != strlen(axes))
        return NULL;
    *layout = (GpLayout){GP_COMPLEX128, .rank = (int)strlen(axes)};
    g_strlcpy(layout->axes, axes, sizeof layout->axes);
    for (int i = 0; i < layout->rank; i++)
        layout->shape[i] = (size_t)json_integer_value(json_array_get(sizes, (size_t)i));
    return gp_layout_complete(layout, NULL) && gp_layout_count(layout) > 0
               ? g_steal_pointer(&record)
               : NULL;
}

/* GDAL escapes a value once more than XML asks for. */
static json_t *item_text(const json_t *item) {
    g_autofree char *wrapped = g_strdup_printf("<a>%s</a>", gp_xml_text(item));
    g_autoptr(json_t) inner = strchr(gp_xml_text(item), '<') ? NULL : gp_xml_parse(wrapped, NULL);
    return gp_json_text(gp_xml_text(inner ? json_array_get(gp_xml_children(inner, "a"), 0) : item));
}

static json_t *band_values(const json_t *items, const char *name, size_t bands, bool is_text) {
    g_autoptr(json_t) values = json_array();
    size_t found = 0;
    for (size_t i = 0; i < bands; i++)
        json_array_append_new(values, json_string(""));
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const char *sample = gp_xml_attribute(item, "sample");
        int64_t band = 0;
        double number = 0;
        if (g_strcmp0(gp_xml_attribute(item, "name"), name) == 0 && sample &&
            gp_parse_integer(sample, &band) && band >= 0 && (size_t)band < bands &&
            (is_text || gp_parse_real(gp_xml_text(item), &number))) {
            json_array_set_new(values, (size_t)band,
                               is_text ? item_text(item) : gp_json_number(number));
            found++;
        }
    }
    return found >= (is_text ? 1 : bands) ? g_steal_pointer(&values) : NULL;
}

/* GDAL's IMAGERY domain rounds to the nanometre, so the plain items come first. */
static void read_imagery_items(const json_t *items, size_t bands, json_t *tags) {
    g_autoptr(json_t) centres = band_values(items, "CENTRAL_WAVELENGTH_UM", bands, false);
    if (!centres || json_object_get(tags, "wavelengths"))
        return;
    json_object_set(tags, "wavelengths", centres);
    json_object_set_new(tags, "wavelength_units", json_string("Micrometers"));
    json_object_del(tags, "fwhm");
    json_object_set_new(tags, "fwhm", band_values(items, "FWHM_UM", bands, false));
}

/* As in ENVI, a `bbl` of 0 marks a bad band. */
static void read_bad_bands(const json_t *items, size_t bands, json_t *tags) {
    g_autoptr(json_t) marks = band_values(items, "bbl", bands, true), bad = json_array();
    for (size_t band = 0; band < json_array_size(marks); band++) {
        double mark = 1;
        if (gp_parse_real(gp_json_text_at(marks, band), &mark) && mark == 0)
            json_array_append_new(bad, json_integer((json_int_t)band));
    }
    if (json_array_size(bad) > 0)
        json_object_set(tags, "bad_bands", bad);
}

static void read_gdal_items(TIFF *tiff, size_t bands, json_t *tags) {
    g_autofree char *text = gp_tiff_text(tiff, GP_TAG_GDAL_METADATA);
    g_autoptr(json_t) document = text ? gp_xml_parse(text, NULL) : NULL;
    const json_t *items =
        gp_xml_children(json_array_get(gp_xml_children(document, "GDALMetadata"), 0), "Item");
    if (!items)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(band_items); i++)
        json_object_set_new(tags, band_items[i].tag,
                            band_values(items, band_items[i].item, bands, band_items[i].is_text));
    gp_tags_set_scale(tags, json_object_get(tags, "band_scales"),
                      json_object_get(tags, "band_offsets"));
    g_autoptr(json_t) units = band_values(items, "wavelength_units", 1, true);
    json_object_set(tags, "wavelength_units", json_array_get(units, 0));
    read_imagery_items(items, bands, tags);
    read_bad_bands(items, bands, tags);
}

/* Removes from the record's tags what standard tags were written for, as a program that removes
 * those, such as gdal_translate -unscale, copies the record all the same. */
static void drop_restated(json_t *recorded, const GpImageView *view) {
    json_object_del(recorded, "nodata");
    for (const char *const *key = (const char *const[]){"band_scales", "band_offsets", NULL}; *key;
         key++)
        if (!view->is_stack && json_array_size(json_object_get(recorded, *key)) == view->bands)
            json_object_del(recorded, *key);
}

/* Standard tags take precedence over the record, because other software can edit them and leave the
 * record unchanged. */
GpRecorded gp_tiff_read_tags(TIFF *tiff, bool use_record, json_t *stack_tags, GpFrame *frame) {
    GpLayout stated;
    g_autoptr(json_t) record = use_record ? gp_tiff_own_record(tiff, &stated) : NULL;
    if (json_is_object(json_object_get(record, "meta")))
        frame->meta = json_incref(json_object_get(record, "meta"));
    GpImageView view = gp_image_view(&frame->layout);
    drop_restated(gp_frame_tags(frame), &view);
    g_autoptr(json_t) tags = stack_tags ? json_deep_copy(stack_tags) : json_object();
    if (json_array_size(json_object_get(tags, "band_names")) != view.bands)
        json_object_del(tags, "band_names");
    read_gdal_items(tiff, view.bands, tags);
    g_autofree char *nodata = gp_tiff_text(tiff, GP_TAG_GDAL_NODATA);
    double value = 0;
    if (gp_parse_nodata(nodata, &value))
        gp_tags_set_number(tags, "nodata", value);
    gp_geotiff_read(tiff, gp_frame_tag(frame, "geo"), &view, tags);
    json_object_del(gp_frame_tags(frame), "geo");
    for (void *at = json_object_iter(tags); at; at = json_object_iter_next(tags, at))
        gp_frame_set_tag(frame, json_object_iter_key(at), json_incref(json_object_iter_value(at)));
    const json_t *seq = json_object_get(record, "seq");
    return (GpRecorded){json_is_integer(seq), (uint64_t)json_integer_value(seq),
                        json_integer_value(json_object_get(record, "time_ns"))};
}

static void append_item(GString *xml, const char *name, size_t band, const json_t *value) {
    g_string_append_printf(xml, "<Item name=\"%s\" sample=\"%zu\"", name, band);
    /* GDAL knows these by their role. */
    if (g_strv_contains((const char *const[]){"DESCRIPTION", "UNITTYPE", "SCALE", "OFFSET",
                                              "COLORINTERP", NULL},
                        name)) {
        g_autofree char *role = g_ascii_strdown(name, -1);
        g_string_append_printf(xml, " role=\"%s\"", role);
    }
    g_string_append_c(xml, '>');
    if (json_is_string(value)) {
        g_autoptr(GString) once = g_string_new(json_string_value(value));
        g_string_replace(once, "&", "&amp;", 0);
        g_string_replace(once, "<", "&lt;", 0);
        g_autofree char *twice = g_markup_escape_text(once->str, -1);
        g_string_replace(g_string_assign(once, twice), "&apos;", "'", 0);
        g_string_append(xml, once->str);
    } else {
        gp_append_number(xml, json_number_value(value));
    }
    g_string_append(xml, "</Item>\n");
}

static void write_gdal_items(GpTiffDirectory *directory, const GpFrame *frame, size_t bands) {
    g_autoptr(GString) xml = g_string_new(NULL);
    const json_t *units = gp_frame_tag(frame, "wavelength_units");
    for (size_t i = 0; i < G_N_ELEMENTS(band_items); i++) {
        const json_t *values = gp_frame_tag(frame, band_items[i].tag);
        for (size_t band = 0; band < bands && json_array_size(values) == bands; band++) {
            append_item(xml, band_items[i].item, band, json_array_get(values, band));
            if (json_is_string(units) && strcmp(band_items[i].tag, "wavelengths") == 0)
                append_item(xml, "wavelength_units", band, units);
        }
    }
    if (xml->len > 0)
        g_string_append(g_string_prepend(xml, "<GDALMetadata>\n"), "</GDALMetadata>");
    gp_tiff_directory_add_text(directory, GP_TAG_GDAL_METADATA, xml->str);
}

void gp_tiff_write_tags(GpTiffDirectory *directory, const GpWriter *writer, const GpFrame *frame) {
    GpImageView view = gp_image_view(&frame->layout);
    if (gp_frame_tag(frame, "nodata")) {
        g_autoptr(GString) nodata = g_string_new(NULL);
        gp_append_nodata(nodata, gp_json_to_number(gp_frame_tag(frame, "nodata"), NAN),
                         frame->layout.dtype);
        gp_tiff_directory_add_text(directory, GP_TAG_GDAL_NODATA, nodata->str);
    }
    if (!view.is_stack)
        write_gdal_items(directory, frame, view.bands);
    gp_geotiff_write(directory, writer, gp_frame_tag(frame, "geo"), view.is_turned);
}
