#include "formats/zarr/ome.h"

#include "formats/tiff/imagej.h"
#include "formats/units.h"
#include "frame/tags.h"
#include "frame/values.h"

#include <math.h>

enum { MOST_CHANNELS = 1024 };

const json_t *gp_ome_zarr_keys(const json_t *group) {
    const json_t *attributes = json_object_get(group, "attributes"),
                 *ome = json_object_get(attributes, "ome");
    return ome ? ome : attributes;
}

static const json_t *image_of(const json_t *keys) {
    return json_array_get(json_object_get(keys, "multiscales"), 0);
}

static const json_t *level_of(const json_t *keys, size_t index) {
    return json_array_get(json_object_get(image_of(keys), "datasets"), index);
}

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

const char *gp_ome_zarr_level(const json_t *keys, size_t index) {
    return text_of(level_of(keys, index), "path");
}

/* Applies the owner's transformations to an axis's step and to the position of its first entry. */
static void transform(const json_t *owner, size_t axis, double *step, double *origin) {
    const json_t *list = json_object_get(owner, "coordinateTransformations");
    for (size_t i = 0; i < json_array_size(list); i++) {
        double scale = gp_json_number_at(json_object_get(json_array_get(list, i), "scale"), axis),
               shift =
                   gp_json_number_at(json_object_get(json_array_get(list, i), "translation"), axis);
        if (isfinite(scale))
            *step *= scale, *origin *= scale;
        if (isfinite(shift))
            *origin += shift;
    }
}

static void read_channels(const json_t *channels, GpSeries *series) {
    g_autoptr(json_t) names = json_array(), luts = json_array();
    for (size_t i = 0; i < MIN(json_array_size(channels), MOST_CHANNELS); i++) {
        const json_t *channel = json_array_get(channels, i);
        const char *color = text_of(channel, "color");
        if (text_of(channel, "label"))
            json_array_append(names, json_object_get(channel, "label"));
        if (color)
            json_array_append_new(luts, gp_imagej_ramp((uint32_t)g_ascii_strtoull(
                                            color + (*color == '#'), NULL, 16)));
    }
    if (json_array_size(names) > 0)
        gp_series_set_tag(series, "band_names", json_incref(names));
    if (json_array_size(luts) > 1)
        gp_series_set_tag(series, "luts", json_incref(luts));
}

void gp_ome_zarr_read(const json_t *keys, size_t level, GpSeries *series) {
    const json_t *axes = json_object_get(image_of(keys), "axes");
    g_autoptr(json_t) position = json_object();
    size_t rank = (size_t)series->dataset->layout.rank;
    for (size_t i = 0; json_array_size(axes) == rank && i < rank; i++) {
        const json_t *stated = json_array_get(axes, i);
        const char *type = text_of(stated, "type");
        GpAxis *axis = &series->axes[i];
        double step = 1, origin = 0;
        transform(level_of(keys, level), i, &step, &origin);
        transform(image_of(keys), i, &step, &origin);
        g_free(axis->name);
        axis->name =
            g_strdup(json_is_string(stated) ? json_string_value(stated) : text_of(stated, "name"));
        g_free(axis->unit);
        axis->unit = g_strdup(text_of(stated, "unit"));
        axis->letter = (char)(g_strcmp0(type, "time") == 0      ? 't'
                              : g_strcmp0(type, "channel") == 0 ? 'b'
                                                                : '\0');
        axis->step = isfinite(step) ? step : 0;
        if (origin != 0 && axis->name)
            json_object_set_new(position, axis->name, gp_json_number(origin));
    }
    if (json_object_size(position) > 0)
        json_object_set(series->meta, "position", position);
    read_channels(json_object_get(json_object_get(keys, "omero"), "channels"), series);
}

/* Viewers need a channel's colour and its range, which by default is that of its type. */
static json_t *describe_channel(const json_t *tags, size_t band, GpDtype dtype) {
    const json_t *range = json_array_get(json_object_get(tags, "display_ranges"), band);
    bool is_signed = gp_dtype_kind(dtype) == 'i';
    double end = ldexp(1, 8 * (int)gp_dtype_size(dtype) - is_signed), least = is_signed ? -end : 0,
           most = gp_dtype_kind(dtype) == 'f' ? 1 : end - 1, shown[2] = {least, most};
    if (!gp_json_to_numbers(range, shown, 2))
        shown[0] = least, shown[1] = most;
    g_autofree char *color = g_strdup_printf("%06X", gp_imagej_color(tags, band));
    return json_pack("{ss ss s{sf sf sf sf} sb}", "label",
                     gp_json_text_at(json_object_get(tags, "band_names"), band), "color", color,
                     "window", "min", least, "max", most, "start", shown[0], "end", shown[1],
                     "active", 1);
}

json_t *gp_ome_zarr_describe(const GpSeriesWriter *writer, const char *path) {
    const GpFileLayout *array = &writer->data.layout;
    const json_t *tags = gp_frame_tags(&writer->first);
    json_t *axes = json_array(), *scale = json_array();
    for (int i = 0; i < array->rank; i++) {
        char name[2], letter = array->axes[i];
        GpMeasure step = i == 0 ? gp_frame_interval(tags) : gp_pixel_size(tags, letter);
        json_array_append_new(axes, json_pack("{ss ss ss*}", "name",
                                              gp_series_axis_name(writer, i, name), "type",
                                              i == 0          ? "time"
                                              : letter == 'b' ? "channel"
                                                              : "space",
                                              "unit", step.word));
        json_array_append_new(scale, json_real(step.value > 0 ? step.value : 1));
    }
    json_t *keys = json_pack("{ss s[{so s[{ss s[{ss so}]}]}]}", "version", "0.5", "multiscales",
                             "axes", axes, "datasets", "path", path, "coordinateTransformations",
                             "type", "scale", "scale", scale);
    size_t bands = gp_layout_size(&writer->first.layout, 'b');
    if (json_array_size(json_object_get(tags, "band_names")) != bands || bands > MOST_CHANNELS)
        return keys;
    json_t *channels = json_array();
    for (size_t band = 0; band < bands; band++)
        json_array_append_new(channels, describe_channel(tags, band, array->dtype));
    json_object_set_new(keys, "omero", json_pack("{so}", "channels", channels));
    return keys;
}
