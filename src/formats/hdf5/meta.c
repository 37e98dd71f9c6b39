#include "formats/hdf5/meta.h"

#include "formats/hdf5/values.h"
#include "formats/hdf5/virtual.h"
#include "frame/tags.h"
#include "frame/values.h"

#include <math.h>

#define DETECTOR "instrument/detector/"

/* Takes a dataset as an axis's coordinates, if it has a real number for each entry. */
static void take_coordinates(const GpHdf5Access *access, hid_t list, GpSeries *series, int index) {
    GpAxis *axis = &series->axes[index];
    GpFileLayout layout;
    if (axis->coordinates || !gp_hdf5_layout(list, &layout, NULL) || layout.rank != 1 ||
        layout.shape[0] != series->dataset->layout.shape[index] ||
        gp_dtype_is_complex(layout.dtype))
        return;
    axis->coordinates = gp_hdf5_open_dataset(access, list, NULL);
    axis->unit = gp_hdf5_text(access, list, "units");
}

/* A list of names, or one text with them between colons or commas. Fewer names than axes say which
 * coordinates the first axes have, but not what kind of axes those are. */
static void name_axes(const json_t *stated, GpSeries *series) {
    g_auto(GStrv) words =
        g_strsplit_set(json_is_string(stated) ? json_string_value(stated) : "", ":,", -1);
    size_t count = json_is_array(stated) ? json_array_size(stated) : g_strv_length(words),
           rank = (size_t)series->dataset->layout.rank;
    for (size_t i = 0; count <= rank && i < count; i++) {
        const char *name =
            json_is_array(stated) ? gp_json_text_at(stated, i) : g_strstrip(words[i]);
        if (!series->axes[i].name && *name && strcmp(name, ".") != 0 &&
            (count == rank || !gp_axis_letter(name)))
            series->axes[i].name = g_strdup(name);
    }
}

/* The attribute has a list of references for each axis, as in netCDF. */
static void read_scales(const GpHdf5Access *access, hid_t dataset, GpSeries *series) {
    hid_t scales[GP_MAX_FILE_AXES];
    int rank = series->dataset->layout.rank;
    gp_hdf5_open_references(access, dataset, "DIMENSION_LIST", (size_t)rank, scales);
    for (int i = 0; i < rank; i++) {
        g_auto(GpHid) scale = scales[i];
        char path[PATH_MAX] = "";
        g_autofree char *note = gp_hdf5_text(access, scale, "NAME");
        if (!series->axes[i].name && H5Iget_name(scale, path, sizeof path) > 0 &&
            strrchr(path, '/'))
            series->axes[i].name = gp_to_utf8(strrchr(path, '/') + 1);
        if (!note || !g_str_has_prefix(note, "This is a netCDF dimension but not"))
            take_coordinates(access, scale, series, i);
    }
}

/* NeXus names the axes on the group, for its signal. */
static void read_axes(const GpHdf5Access *access, hid_t group, const char *name, hid_t dataset,
                      GpSeries *series) {
    g_autofree char *signal = gp_hdf5_text(access, group, "signal");
    g_autoptr(json_t) labels = gp_hdf5_attribute(access, dataset, "DIMENSION_LABELS"),
                      own = gp_hdf5_attribute(access, dataset, "axes"),
                      shared = dataset < 0 || g_strcmp0(signal, name) == 0
                                   ? gp_hdf5_attribute(access, group, "axes")
                                   : NULL;
    name_axes(labels, series);
    name_axes(shared, series);
    name_axes(own, series);
    read_scales(access, dataset, series);
    for (int i = 0; i < series->dataset->layout.rank; i++) {
        const char *axis = series->axes[i].name;
        g_auto(GpHid) list =
            axis ? gp_hdf5_follow(access, group, NULL, axis, NULL) : H5I_INVALID_HID;
        take_coordinates(access, list, series, i);
    }
}

/* The value of a small dataset. `unit` gets its attribute `units`, unless it is NULL. */
static json_t *value_at(const GpHdf5Access *access, hid_t group, const char *path, char **unit) {
    g_auto(GpHid) dataset = gp_hdf5_follow(access, group, NULL, path, NULL);
    if (unit)
        *unit = gp_hdf5_text(access, dataset, "units");
    return gp_hdf5_value(access, dataset);
}

/* `back` counts from the last axis. It takes `unit`. */
static void set_step(GpSeries *series, int back, double step, char *unit) {
    int index = series->dataset->layout.rank - 1 - back;
    if (index < 0 || !(step > 0 && isfinite(step)) || series->axes[index].coordinates) {
        g_free(unit);
        return;
    }
    series->axes[index].step = step;
    g_free(series->axes[index].unit);
    series->axes[index].unit = unit;
}

/* Fiji and ilastik state a voxel's size as z, y and x. */
static void read_element_size(const GpHdf5Access *access, hid_t dataset, GpSeries *series) {
    g_autoptr(json_t) sizes = gp_hdf5_attribute(access, dataset, "element_size_um");
    int rank = series->dataset->layout.rank;
    size_t left = json_array_size(sizes);
    for (int back = 0; left > 0 && back < rank; back++) {
        char letter = gp_axis_letter(series->axes[rank - 1 - back].name);
        if (!letter || strchr("zyx", letter))
            set_step(series, back, gp_json_number_at(sizes, --left), g_strdup("µm"));
    }
}

/* What an NXentry says of the measurement goes to meta.nexus, each number with its unit. */
static void read_entry(const GpHdf5Access *access, hid_t entry, GpSeries *series) {
    static const char *const paths[] = {"title",
                                        "start_time",
                                        "end_time",
                                        "instrument/beam/incident_wavelength",
                                        DETECTOR "beam_center_x",
                                        DETECTOR "beam_center_y",
                                        DETECTOR "count_time",
                                        DETECTOR "detector_distance",
                                        DETECTOR "distance",
                                        DETECTOR "frame_time",
                                        DETECTOR "saturation_value",
                                        DETECTOR "x_pixel_size",
                                        DETECTOR "y_pixel_size"};
    g_autoptr(json_t) values = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autofree char *unit = NULL, *key = g_path_get_basename(paths[i]),
                        *unit_key = g_strconcat(key, "_units", NULL);
        g_autoptr(json_t) value = value_at(access, entry, paths[i], &unit);
        if (!value || json_is_array(value))
            continue;
        json_object_set(values, key, value);
        if (unit)
            json_object_set_new(values, unit_key, json_string(unit));
        if (g_str_has_suffix(key, "_pixel_size") && unit && series->dataset->layout.rank >= 2)
            set_step(series, *key == 'y', json_number_value(value), g_strdup(unit));
        if (strcmp(key, "frame_time") == 0 && json_number_value(value) > 0)
            gp_series_set_tag(series, "frame_interval",
                              json_pack("{sO ss}", "value", value, "unit", unit ? unit : "s"));
    }
    if (json_object_size(values) > 0)
        json_object_set(series->meta, "nexus", values);
}

static double read_fill(hid_t dataset) {
    g_auto(GpHid) creation = H5Dget_create_plist(dataset);
    H5D_fill_value_t kind = H5D_FILL_VALUE_UNDEFINED;
    double fill = 0;
    return H5Pfill_value_defined(creation, &kind) >= 0 && kind == H5D_FILL_VALUE_USER_DEFINED &&
                   H5Pget_fill_value(creation, H5T_NATIVE_DOUBLE, &fill) >= 0
               ? fill
               : 0;
}

static void open_log(const GpHdf5Access *access, hid_t dataset, GpSeries *series) {
    g_autofree char *text = gp_hdf5_text(access, dataset, "gpipe");
    series->record = text ? json_loads(text, 0, NULL) : NULL;
    const char *group = json_string_value(json_object_get(series->record, "log"));
    for (int i = GP_LOG_ARRAYS - 1; group && i >= 0; i--) {
        g_autofree char *path = g_build_path("/", "/", group, gp_log_names[i], NULL);
        g_auto(GpHid) array = gp_hdf5_follow(access, dataset, NULL, path, NULL);
        if (array < 0 || !(series->log.arrays[i] = gp_hdf5_open_dataset(access, array, NULL)))
            return;
    }
}

/* DECTRIS marks gaps and bad pixels with an unsigned type's largest value. */
void gp_hdf5_read_meta(const GpHdf5Access *access, hid_t root, const char *path, hid_t dataset,
                       GpSeries *series) {
    static const char *const keys[] = {"units", "_FillValue", "missing_value", "scale_factor",
                                       "add_offset"};
    GpDtype dtype = series->dataset->layout.dtype;
    g_autofree char *parent = dataset < 0 ? g_strdup(path) : g_path_get_dirname(path),
                    *name = g_path_get_basename(path),
                    *first = g_strndup(path, 1 + strcspn(path + 1, "/"));
    g_auto(GpHid) group = gp_hdf5_follow(access, root, NULL, parent, NULL),
                  entry = gp_hdf5_follow(access, root, NULL, first, NULL);
    series->attributes = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        json_object_set_new(series->attributes, keys[i],
                            gp_hdf5_attribute(access, dataset, keys[i]));
    if (dataset >= 0)
        series->fill = read_fill(dataset);
    else if (gp_dtype_kind(dtype) == 'u' && gp_dtype_size(dtype) <= 4)
        series->fill = ldexp(1, 8 * (int)gp_dtype_size(dtype)) - 1;
    g_autoptr(json_t) channels = gp_hdf5_attribute(access, dataset, "channel_names");
    if (channels)
        gp_series_set_tag(series, "band_names",
                          json_is_array(channels) ? json_incref(channels)
                                                  : json_pack("[O]", channels));
    read_axes(access, group, name, dataset, series);
    read_element_size(access, dataset, series);
    if (H5Iget_type(entry) == H5I_GROUP)
        read_entry(access, entry, series);
    open_log(access, dataset, series);
}

size_t gp_hdf5_planned_frames(const GpHdf5Access *access, hid_t root) {
    g_autoptr(json_t)
        images = value_at(access, root, "entry/" DETECTOR "detectorSpecific/nimages", NULL),
        triggers = value_at(access, root, "entry/" DETECTOR "detectorSpecific/ntrigger", NULL);
    double frames = json_number_value(images) * (triggers ? json_number_value(triggers) : 1);
    return frames > 0 && frames < (double)GP_LONGEST_AXIS ? (size_t)frames : 0;
}
