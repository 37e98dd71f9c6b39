#include "formats/hdf5/values.h"

#include "formats/hdf5/heap.h"
#include "frame/tags.h"
#include "frame/values.h"

enum { MOST_VALUES = 4096, MOST_VALUE_BYTES = 1 << 20 };

static GPtrArray *read_lists(const GpHdf5Access *access, hid_t object, size_t count,
                             size_t element_bytes) {
    return gp_hdf5_heap_read(object, count, element_bytes, MOST_VALUE_BYTES,
                             access->is_damaged ? access->is_damaged : &(bool){false});
}

static json_t *text_of(const char *data, size_t bytes) {
    g_autofree char *text = g_strndup(bytes ? data : "", bytes);
    return gp_json_text(g_strchomp(text));
}

static json_t *read_values(const GpHdf5Access *access, hid_t object, hid_t type, hid_t space) {
    H5T_class_t class = H5Tget_class(type);
    size_t count = (size_t)H5Sget_simple_extent_npoints(space);
    bool is_text = class == H5T_STRING, is_in_heap = is_text && H5Tis_variable_str(type) > 0;
    size_t size = is_text ? H5Tget_size(type) : sizeof(double);
    if (count == 0 || count > MOST_VALUES || size > MOST_VALUE_BYTES / count ||
        !(is_text || class == H5T_INTEGER || class == H5T_FLOAT))
        return NULL;
    g_autoptr(GPtrArray) texts = is_in_heap ? read_lists(access, object, count, 1) : NULL;
    g_autofree char *data = is_in_heap ? NULL : g_malloc0_n(count, size);
    if (is_in_heap ? !texts : !gp_hdf5_read_all(object, is_text ? type : H5T_NATIVE_DOUBLE, data))
        return NULL;
    g_autoptr(json_t) values = json_array();
    for (size_t i = 0; i < count; i++) {
        const char *at = is_in_heap ? g_bytes_get_data(texts->pdata[i], &size) : data + i * size;
        json_array_append_new(values,
                              is_text ? text_of(at, size) : gp_json_number(*(const double *)at));
    }
    return json_incref(count == 1 ? json_array_get(values, 0) : values);
}

/* One attribute that the library cannot decode also hides those after it. The values are still
 * good, as when HDF5 1.10 meets the references of a later version. */
static hid_t open_attribute(const GpHdf5Access *access, hid_t object, const char *name) {
    htri_t exists = object < 0 ? 0 : H5Aexists(object, name);
    hid_t attribute = exists > 0 ? H5Aopen(object, name, H5P_DEFAULT) : H5I_INVALID_HID;
    if (exists == 0 || attribute >= 0)
        return attribute;
    g_autoptr(GError) problem = NULL;
    gp_hdf5_set_error(&problem, "read all attributes");
    char file[PATH_MAX] = "";
    (void)H5Fget_name(object, file, sizeof file);
    gp_warn(access->warner, "attributes_ignored",
            "%s: libhdf5 " G_STRINGIFY(H5_VERS_MAJOR) "." G_STRINGIFY(
                H5_VERS_MINOR) " %s. The file is "
                               "damaged or in a newer format, so check its axes and missing values "
                               "with `gpipe info`",
            file, problem->message);
    return H5I_INVALID_HID;
}

json_t *gp_hdf5_attribute(const GpHdf5Access *access, hid_t object, const char *name) {
    g_auto(GpHid) attribute = open_attribute(access, object, name);
    if (attribute < 0)
        return NULL;
    g_auto(GpHid) type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    return read_values(access, attribute, type, space);
}

/* A value that is stored in other files is left out, since the library would open those. */
json_t *gp_hdf5_value(const GpHdf5Access *access, hid_t dataset) {
    if (H5Iget_type(dataset) != H5I_DATASET)
        return NULL;
    g_auto(GpHid) creation = H5Dget_create_plist(dataset);
    if (H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) != 0)
        return NULL;
    g_auto(GpHid) type = H5Dget_type(dataset), space = H5Dget_space(dataset);
    return read_values(access, dataset, type, space);
}

char *gp_hdf5_text(const GpHdf5Access *access, hid_t object, const char *name) {
    g_autoptr(json_t) value = gp_hdf5_attribute(access, object, name);
    return g_strdup(json_string_value(value));
}

void gp_hdf5_open_references(const GpHdf5Access *access, hid_t object, const char *name,
                             size_t count, hid_t *objects) {
    g_auto(GpHid) attribute = open_attribute(access, object, name), space = H5Aget_space(attribute),
                  type = H5Aget_type(attribute), element = H5Tget_super(type);
    g_autoptr(GPtrArray) lists = H5Sget_simple_extent_npoints(space) == (hssize_t)count &&
                                         H5Tget_class(type) == H5T_VLEN &&
                                         H5Tequal(element, H5T_STD_REF_OBJ) > 0
                                     ? read_lists(access, attribute, count, sizeof(hobj_ref_t))
                                     : NULL;
    for (size_t i = 0; i < count; i++)
        objects[i] = lists && g_bytes_get_size(lists->pdata[i]) > 0
                         ? H5Rdereference2(object, H5P_DEFAULT, H5R_OBJECT,
                                           g_bytes_get_data(lists->pdata[i], NULL))
                         : H5I_INVALID_HID;
}
