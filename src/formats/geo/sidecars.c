#include "formats/geo/sidecars.h"

#include "formats/geo/crs.h"
#include "formats/image_view.h"
#include "formats/text/file.h"
#include "formats/tiff/xml.h"
#include "frame/scale.h"
#include "frame/tags.h"
#include "frame/values.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

enum { MOST_MIB = 16 };

/* Reads up to `most` numbers with any of `separators` between them, and returns how many it found.
 * A comma that is no separator is a decimal one. */
static size_t read_numbers(const char *text, const char *separators, double *values, size_t most) {
    g_autofree char *plain = g_strdelimit(g_strdelimit(g_strdup(text), separators, ' '), ",", '.');
    size_t count = 0;
    for (char *at = plain, *end = NULL; count < most; at = end, count++) {
        values[count] = g_ascii_strtod(at, &end);
        if (end == at || !isfinite(values[count]))
            break;
    }
    return count;
}

/* A world file has the steps along x and y, and then the centre of the first pixel. */
static bool parse_world_file(const char *text, json_t *sidecars) {
    double w[6];
    if (read_numbers(text, "", w, 6) < 6 || w[0] * w[3] == w[1] * w[2])
        return false;
    double t[] = {w[4] - w[0] / 2 - w[2] / 2, w[0], w[2], w[5] - w[1] / 2 - w[3] / 2, w[1], w[3]};
    return json_object_set_new(sidecars, "world", gp_json_numbers(t, 6)) == 0;
}

/* Takes `NAME: value`, `NAME_1: value` and so on, and .RPB's `name = value` or `name = (a, b)`. */
static bool parse_rpc(const char *text, json_t *sidecars) {
    static const char *const names[] = {
        "ERR_?BIAS",         "ERR_?RAND",         "LINE_?OFF(SET)?",   "SAMP_?OFF(SET)?",
        "LAT_?OFF(SET)?",    "LONG_?OFF(SET)?",   "HEIGHT_?OFF(SET)?", "LINE_?SCALE",
        "SAMP_?SCALE",       "LAT_?SCALE",        "LONG_?SCALE",       "HEIGHT_?SCALE",
        "LINE_?NUM_?COEFF?", "LINE_?DEN_?COEFF?", "SAMP_?NUM_?COEFF?", "SAMP_?DEN_?COEFF?"};
    double rpc[GP_RPC_VALUES] = {-1, -1}; /* the errors are unknown unless they are stated */
    for (size_t i = 0, first = 0; i < G_N_ELEMENTS(names); i++) {
        size_t wanted = first < GP_RPC_COEFFICIENTS ? 1 : GP_RPC_TERMS, count = 0;
        g_autofree char *pattern =
            g_strdup_printf("\\b%s(_\\d+)?\\s*[:=]\\s*(?<value>[-+.,(\\deE\\s]+)", names[i]);
        g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
        g_autoptr(GMatchInfo) match = NULL;
        for (bool more = g_regex_match(regex, text, 0, &match); more && count < wanted;
             more = g_match_info_next(match, NULL)) {
            g_autofree char *value = g_match_info_fetch_named(match, "value");
            count += read_numbers(value, "(,", rpc + first + count, wanted - count);
        }
        if (count < wanted && first >= GP_RPC_LINE_OFFSET)
            return false;
        first += wanted;
    }
    return json_object_set_new(json_object_get(sidecars, "geo"), "rpc",
                               gp_json_numbers(rpc, GP_RPC_VALUES)) == 0;
}

static const json_t *child(const json_t *element, const char *name) {
    return json_array_get(gp_xml_children(element, name), 0);
}

static void read_aux_rpc(const json_t *domains, json_t *sidecars) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(domains); i++) {
        const json_t *domain = json_array_get(domains, i), *items = gp_xml_children(domain, "MDI");
        for (size_t j = 0; g_strcmp0(gp_xml_attribute(domain, "domain"), "RPC") == 0 &&
                           j < json_array_size(items);
             j++) {
            const char *key = gp_xml_attribute(json_array_get(items, j), "key");
            g_string_append_printf(text, "%s: %s;", key ? key : "",
                                   gp_xml_text(json_array_get(items, j)));
        }
    }
    if (text->len > 0)
        parse_rpc(text->str, sidecars);
}

static json_t *read_aux_points(const json_t *list) {
    static const char *const names[] = {"Pixel", "Line", "X", "Y", "Z"};
    const json_t *stated = gp_xml_children(list, "GCP");
    json_t *points = stated ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(stated); i++) {
        double point[G_N_ELEMENTS(names)];
        for (size_t j = 0; j < G_N_ELEMENTS(names); j++) {
            const char *value = gp_xml_attribute(json_array_get(stated, i), names[j]);
            point[j] = value ? g_ascii_strtod(value, NULL) : 0;
        }
        json_array_append_new(points, gp_json_numbers(point, G_N_ELEMENTS(point)));
    }
    return points;
}

static bool parse_aux(const char *text, json_t *sidecars) {
    g_autoptr(json_t) document = gp_xml_parse(text, NULL);
    const json_t *root = child(document, "PAMDataset"), *points = child(root, "GCPList");
    json_t *geo = json_object_get(sidecars, "geo");
    const char *wkt =
        points ? gp_xml_attribute(points, "Projection") : gp_xml_text(child(root, "SRS"));
    double transform[6];
    if (gp_is_wkt(wkt))
        json_object_set_new(geo, "wkt", json_string(wkt));
    if (read_numbers(gp_xml_text(child(root, "GeoTransform")), ",", transform, 6) == 6)
        json_object_set_new(geo, "transform", gp_json_numbers(transform, 6));
    json_object_set_new(geo, "gcps", read_aux_points(points));
    read_aux_rpc(gp_xml_children(root, "Metadata"), sidecars);
    json_object_set_new(sidecars, "bands", json_deep_copy(gp_xml_children(root, "PAMRasterBand")));
    return root != NULL;
}

typedef bool Parse(const char *text, json_t *sidecars);

/* Returns whether there is such a file, with its suffix in lower or upper case. */
static bool read_sidecar(const char *stem, const char *suffix, Parse *parse, json_t *sidecars,
                         GpWarner warner) {
    for (int upper = 0; upper < 2; upper++) {
        g_autofree char *spelt = (upper ? g_ascii_strup : g_ascii_strdown)(suffix, -1);
        g_autofree char *path = g_strconcat(stem, spelt, NULL);
        if (access(path, F_OK) != 0)
            continue;
        g_autoptr(GError) error = NULL;
        g_autofree char *text = gp_read_text(path, MOST_MIB, &error);
        if (!text || !parse(text, sidecars))
            gp_warn(warner, "sidecar_ignored", "%s is ignored: %s; repair or remove it", path,
                    error ? error->message : "it is incomplete or damaged");
        return true;
    }
    return false;
}

json_t *gp_sidecars_read(const char *path, bool with_grid, GpWarner warner) {
    const char *dot = strrchr(path, '.');
    dot = dot && !strchr(dot, '/') ? dot : path + strlen(path);
    g_autofree char *stem = g_strndup(path, (size_t)(dot - path));
    g_autofree char *long_suffix = g_strconcat(dot, "w", NULL);
    g_autoptr(json_t) sidecars = json_pack("{s{}}", "geo");
    bool found = read_sidecar(stem, ".rpb", parse_rpc, sidecars, warner) ||
                 read_sidecar(stem, "_rpc.txt", parse_rpc, sidecars, warner);
    found |= read_sidecar(path, ".aux.xml", parse_aux, sidecars, warner);
    if (!with_grid) {
        json_t *rpc = json_object_get(json_object_get(sidecars, "geo"), "rpc");
        json_object_set_new(sidecars, "geo", json_pack("{sO*}", "rpc", rpc));
    } else if (strlen(dot) > 2) {
        const char short_suffix[] = {'.', dot[1], dot[strlen(dot) - 1], 'w', '\0'};
        found |= read_sidecar(stem, short_suffix, parse_world_file, sidecars, warner) ||
                 read_sidecar(stem, long_suffix, parse_world_file, sidecars, warner) ||
                 read_sidecar(stem, ".wld", parse_world_file, sidecars, warner);
    }
    return found ? g_steal_pointer(&sidecars) : NULL;
}

static void apply_geo(const json_t *sidecars, bool is_turned, json_t *tags) {
    json_t *stated = json_object_get(tags, "geo"), *more = json_object_get(sidecars, "geo");
    g_autoptr(json_t) geo =
        json_is_object(stated) ? gp_geo_turned(stated, is_turned) : json_object();
    for (const char *const *key = (const char *const[]){"epsg", "keys", "keys_revision",
                                                        "envi_system", "envi_projection", NULL};
         *key && json_object_get(more, "wkt"); key++)
        json_object_del(geo, *key);
    if (json_object_get(more, "gcps"))
        json_object_del(geo, "transform");
    json_object_update(geo, more);
    if (!json_object_get(geo, "transform"))
        json_object_set(geo, "transform", json_object_get(sidecars, "world"));
    if (json_object_size(geo) > 0)
        json_object_set_new(tags, "geo", gp_geo_turned(geo, is_turned));
}

/* Puts the texts of the bands' elements called `name` in the list at `key`. */
static void apply_band_item(const json_t *stated, const char *name, size_t bands, const char *key,
                            json_t *tags) {
    json_t *list = NULL;
    for (size_t i = 0; i < json_array_size(stated); i++) {
        const json_t *element = json_array_get(stated, i);
        const char *number = gp_xml_attribute(element, "band");
        size_t band = number ? (size_t)g_ascii_strtoull(number, NULL, 10) - 1 : SIZE_MAX;
        if (band >= bands || !child(element, name))
            continue;
        if (!list) {
            json_t *given = json_object_get(tags, key);
            list = json_array_size(given) == bands ? json_copy(given) : json_array();
            while (json_array_size(list) < bands)
                json_array_append_new(list, json_string(""));
        }
        json_array_set_new(list, band, json_string(gp_xml_text(child(element, name))));
    }
    json_object_set_new(tags, key, list);
}

const json_t *gp_sidecars_first_band(const json_t *sidecars) {
    return json_array_get(json_object_get(sidecars, "bands"), 0);
}

void gp_sidecars_apply(const json_t *sidecars, GpFrame *frame) {
    if (!sidecars)
        return;
    GpImageView view = gp_image_view(&frame->layout);
    const json_t *bands = json_object_get(sidecars, "bands");
    g_autoptr(json_t) tags =
        json_is_object(gp_frame_tags(frame)) ? json_copy(gp_frame_tags(frame)) : json_object();
    apply_geo(sidecars, view.is_turned, tags);
    double nodata = 0;
    if (gp_parse_nodata(gp_xml_text(child(gp_sidecars_first_band(sidecars), "NoDataValue")),
                        &nodata))
        gp_tags_set_number(tags, "nodata", nodata);
    if (bands && !view.is_stack && view.bands <= UINT16_MAX) {
        apply_band_item(bands, "Scale", view.bands, "band_scales", tags);
        apply_band_item(bands, "Offset", view.bands, "band_offsets", tags);
        apply_band_item(bands, "UnitType", view.bands, "band_units", tags);
        gp_tags_set_scale(tags, json_object_get(tags, "band_scales"),
                          json_object_get(tags, "band_offsets"));
    }
    if (json_object_size(tags) == 0 && !gp_frame_tags(frame))
        return;
    json_t *meta = frame->meta ? json_copy(frame->meta) : json_object();
    json_object_set(meta, "gpipe", tags);
    json_decref(frame->meta);
    frame->meta = meta;
}
