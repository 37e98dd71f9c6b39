#include "formats/hdf5/objects.h"

#include "formats/chunked/dataset.h"
#include "frame/values.h"
#include "util/path.h"
#include "util/text.h"

enum { MOST_LINKS = 32, MOST_LINK_BYTES = 1 << 20 };

/* A virtual dataset over numbered files goes on past this many missing ones, which are then errors
 * and not its end. */
enum { MOST_MISSING_FILES = 32 };

/* With SWMR the library takes a wrong checksum for a write in progress, and reads again after ever
 * longer pauses. This many come to under a second, where its own limit would take days. */
enum { MOST_READ_ATTEMPTS = 28 };

hid_t gp_hdf5_open_file(const char *path, GError **error) {
    g_auto(GpHid) access = gp_hdf5_file_access(), file = H5Fopen(path, H5F_ACC_RDONLY, access);
    g_autoptr(GError) problem = NULL;
    if (file < 0) {
        gp_hdf5_set_error(&problem, "open it as HDF5");
        (void)H5Pset_metadata_read_attempts(access, MOST_READ_ATTEMPTS);
        file = H5Fopen(path, H5F_ACC_RDONLY | H5F_ACC_SWMR_READ, access);
    }
    hid_t root = file < 0 ? file : H5Gopen2(file, "/", H5P_DEFAULT);
    if (file < 0)
        g_propagate_error(error, g_steal_pointer(&problem));
    else if (root < 0)
        gp_hdf5_set_error(error, "open its root group");
    return root;
}

/* The places are those that the library tries, but that the working folder comes last. */
char *gp_hdf5_find_file(const GpHdf5Access *access, hid_t from, const char *name, GError **error) {
    char own[PATH_MAX] = "";
    (void)H5Fget_name(from, own, sizeof own);
    g_autofree char *folder = g_path_get_dirname(own), *last = g_path_get_basename(name);
    g_autofree char *beside =
        g_build_filename(folder, g_path_is_absolute(name) ? last : name, NULL);
    const char *path = beside;
    if (g_file_test(name, G_FILE_TEST_EXISTS) &&
        (g_path_is_absolute(name) || !g_file_test(beside, G_FILE_TEST_EXISTS)))
        path = name;
    if (access->linked)
        g_hash_table_add(access->linked, g_strdup(path));
    g_autofree char *readable = gp_to_utf8(name);
    if (!gp_path_stays_under(access->root, path))
        gp_set_error(error, GP_ERROR_DATA, "its link to %.200s leads outside the root, %s",
                     readable, access->root);
    else if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        gp_set_error(error, GP_ERROR_IO, "its data file %.200s is missing", readable);
    else
        return g_strdup(path);
    return NULL;
}

static hid_t follow(const GpHdf5Access *access, hid_t from, const char *file, const char *path,
                    int *links_left, GError **error);

static hid_t open_object(hid_t group, const char *name, GError **error) {
    g_auto(GpHid) settings = H5Pcreate(H5P_DATASET_ACCESS);
    (void)H5Pset_virtual_printf_gap(settings, MOST_MISSING_FILES);
    (void)H5Pset_efile_prefix(settings, "${ORIGIN}");
    (void)H5Pset_chunk_cache(settings, 1, 0, 0);
    hid_t object = H5Oopen(group, name, settings);
    if (object < 0)
        gp_hdf5_set_error(error, "open an object");
    return object;
}

static hid_t follow_link(const GpHdf5Access *access, hid_t group, const char *name, int *links_left,
                         GError **error) {
    H5L_info_t link;
    if (H5Iget_type(group) != H5I_GROUP || H5Lget_info(group, name, &link, H5P_DEFAULT) < 0) {
        g_autofree char *readable = gp_to_utf8(name);
        gp_set_error(error, GP_ERROR_DATA, "there is nothing named '%.200s'", readable);
        return H5I_INVALID_HID;
    }
    if (link.type == H5L_TYPE_HARD)
        return open_object(group, name, error);
    size_t bytes = MIN(link.u.val_size, MOST_LINK_BYTES);
    g_autofree char *value = g_malloc0(bytes + 2);
    const char *file = NULL, *path = value;
    if (--*links_left < 0) {
        gp_set_error(error, GP_ERROR_DATA, "its links run in a circle");
        return H5I_INVALID_HID;
    }
    if (H5Lget_val(group, name, value, bytes, H5P_DEFAULT) < 0 ||
        (link.type != H5L_TYPE_SOFT && H5Lunpack_elink_val(value, bytes, NULL, &file, &path) < 0)) {
        gp_hdf5_set_error(error, "read a link");
        return H5I_INVALID_HID;
    }
    return follow(access, group, file, path, links_left, error);
}

static hid_t follow(const GpHdf5Access *access, hid_t from, const char *file, const char *path,
                    int *links_left, GError **error) {
    bool is_elsewhere = file && strcmp(file, ".") != 0;
    g_autofree char *found = is_elsewhere ? gp_hdf5_find_file(access, from, file, error) : NULL;
    if (is_elsewhere && !found)
        return H5I_INVALID_HID;
    hid_t object = found ? gp_hdf5_open_file(found, error)
                         : open_object(from, file || *path == '/' ? "/" : ".", error);
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    for (char **name = names; object >= 0 && *name; name++) {
        if (!**name || strcmp(*name, ".") == 0)
            continue;
        g_auto(GpHid) group = object;
        object = follow_link(access, group, *name, links_left, error);
    }
    if (object < 0 && found)
        g_prefix_error(error, "%s: ", found);
    return object;
}

hid_t gp_hdf5_follow(const GpHdf5Access *access, hid_t from, const char *file, const char *path,
                     GError **error) {
    return follow(access, from, file, path, &(int){MOST_LINKS}, error);
}

static herr_t add_name(hid_t group, const char *name, const H5L_info_t *link, void *names) {
    g_ptr_array_add(names, g_strdup(name));
    return 0;
}

GPtrArray *gp_hdf5_children(hid_t group) {
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    if (H5Iget_type(group) == H5I_GROUP)
        (void)H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, add_name, names);
    gp_natural_sort(names);
    return names;
}

bool gp_hdf5_layout(hid_t dataset, GpFileLayout *layout, GError **error) {
    if (H5Iget_type(dataset) != H5I_DATASET)
        return gp_fail(error, GP_ERROR_DATA, "it is not a dataset");
    g_auto(GpHid) stored = H5Dget_type(dataset), space = H5Dget_space(dataset);
    if (space < 0)
        return gp_hdf5_fail(error, "read its shape");
    GpHdf5Type type = gp_hdf5_classify(stored);
    gp_hid_clear(&type.memory);
    hsize_t shape[H5S_MAX_RANK];
    *layout =
        (GpFileLayout){.dtype = type.dtype, .rank = H5Sget_simple_extent_dims(space, shape, NULL)};
    if (type.dtype == GP_NO_DTYPE)
        return gp_fail(error, GP_ERROR_DATA, "its values are not real or complex numbers");
    if (layout->rank < 1 || layout->rank > GP_MAX_FILE_AXES)
        return gp_fail(error, GP_ERROR_DATA, "it has %d axes, and gpipe reads 1 to %d",
                       layout->rank, GP_MAX_FILE_AXES);
    for (int axis = 0; axis < layout->rank; axis++)
        if ((layout->shape[axis] = shape[axis]) > GP_LONGEST_AXIS)
            return gp_fail(error, GP_ERROR_DATA, "axis %d is longer than the limit of 2^44", axis);
    return true;
}
