/* Finds the arrays of a Zarr folder that are to be read, and what its groups say of them. */
#include "formats/chunked/series_reader.h"
#include "formats/zarr/dataset.h"
#include "formats/zarr/metadata.h"
#include "formats/zarr/ome.h"
#include "frame/tags.h"
#include "frame/values.h"
#include "util/text.h"

enum { MOST_NODES = 100000, DEEPEST_NODE = 16 };

typedef struct {
    GpSeriesReader base;
    GpZarrStore store;
    size_t nodes; /* that have been loaded */
} ZarrReader;

static bool recognises(const GpReader *reader, const char *head) {
    return reader->is_folder;
}

/* Gives JSON's null if there is no such node. */
static json_t *load(ZarrReader *self, const char *node, GError **error) {
    if (++self->nodes <= MOST_NODES)
        return gp_zarr_load(&self->store, node, error);
    gp_set_error(error, GP_ERROR_DATA,
                 "it has more groups and arrays than the limit of %d; name one", MOST_NODES);
    return NULL;
}

/* A path from the user or from metadata, without needless slashes. It cannot lead upwards. */
static char *child_of(const char *node, const char *path, GError **error) {
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    g_autoptr(GString) child = g_string_new(node);
    for (char **name = names; *name; name++) {
        if (strcmp(*name, "..") == 0) {
            gp_set_error(error, GP_ERROR_DATA, "the path %.200s leads out of its group", path);
            return NULL;
        }
        if (**name && strcmp(*name, ".") != 0)
            g_string_append_printf(child, "%s%s", child->len ? "/" : "", *name);
    }
    return g_string_free(g_steal_pointer(&child), FALSE);
}

static char *parent_of(const char *node) {
    const char *slash = strrchr(node, '/');
    return *node ? g_strndup(node, slash ? (size_t)(slash - node) : 0) : g_strdup("..");
}

/* Opens an array that need not be there, and gives its attribute `units`. */
static GpDataset *open_other(ZarrReader *self, const char *group, const char *path, char **unit) {
    g_autofree char *node = child_of(group, path, NULL);
    g_autoptr(json_t) metadata = node ? load(self, node, NULL) : NULL;
    if (!gp_zarr_is_array(metadata))
        return NULL;
    if (unit)
        *unit = g_strdup(
            json_string_value(json_object_get(json_object_get(metadata, "attributes"), "units")));
    return gp_zarr_open_array(&self->store, node, metadata, NULL, NULL);
}

/* As xarray has them: a list of coordinates is an array beside this one, with its axis's name. */
static void read_axes(ZarrReader *self, const char *parent, const json_t *metadata,
                      GpSeries *series) {
    const GpFileLayout *array = &series->dataset->layout;
    const json_t *names = json_object_get(metadata, "dimension_names");
    if (!json_is_array(names))
        names = json_object_get(series->attributes, "_ARRAY_DIMENSIONS");
    for (int i = 0; json_array_size(names) == (size_t)array->rank && i < array->rank; i++) {
        GpAxis *axis = &series->axes[i];
        axis->name = g_strdup(json_string_value(json_array_get(names, (size_t)i)));
        g_autoptr(GpDataset) list =
            axis->name ? open_other(self, parent, axis->name, &axis->unit) : NULL;
        if (list && list->layout.rank == 1 && list->layout.shape[0] == array->shape[i] &&
            !gp_dtype_is_complex(list->layout.dtype))
            axis->coordinates = g_steal_pointer(&list);
    }
}

static void open_log(ZarrReader *self, const char *parent, GpSeries *series) {
    series->record = json_incref(json_object_get(series->attributes, "gpipe"));
    const char *group = json_string_value(json_object_get(series->record, "log"));
    for (int i = GP_LOG_ARRAYS - 1; group && i >= 0; i--) {
        g_autofree char *path = gp_zarr_join(group, gp_log_names[i]);
        if (!(series->log.arrays[i] = open_other(self, parent, path, NULL)))
            return;
    }
}

/* A new reference. In version 3, xarray writes a float's _FillValue as the base64 of a double. */
static json_t *attributes_of(const json_t *metadata) {
    json_t *attributes = json_object_get(metadata, "attributes");
    const char *text = json_string_value(json_object_get(attributes, "_FillValue"));
    gsize bytes = 0;
    g_autofree double *fill =
        text && g_str_has_suffix(text, "=") ? (double *)g_base64_decode(text, &bytes) : NULL;
    if (bytes != sizeof *fill)
        return json_incref(attributes);
    attributes = json_copy(attributes);
    gp_tags_set_number(attributes, "_FillValue", *fill);
    return attributes;
}

/* If the array is a level of an OME image, that is in `ome`. */
static bool add_array(ZarrReader *self, const char *node, const json_t *metadata, const json_t *ome,
                      size_t level, const char *series_name, GError **error) {
    double fill = 0;
    GpDataset *dataset = gp_zarr_open_array(&self->store, node, metadata, &fill, error);
    GpSeries *series = dataset ? gp_series_new(dataset) : NULL;
    if (series) {
        g_autofree char *parent = parent_of(node);
        series->fill = fill;
        series->attributes = attributes_of(metadata);
        read_axes(self, parent, metadata, series);
        open_log(self, parent, series);
        gp_ome_zarr_read(ome, level, series);
        if (series_name)
            json_object_set_new(series->meta, "series_name", gp_json_text(series_name));
    }
    if (series && gp_series_reader_add(&self->base, series, error))
        return true;
    if (*node)
        g_prefix_error(error, "/%s: ", node);
    return false;
}

/* An array that is named by itself may still be a level of the image that its parent is. */
static bool add_named_array(ZarrReader *self, const char *node, const json_t *metadata,
                            GError **error) {
    g_autofree char *parent = parent_of(node),
                    *name = g_path_get_basename(*node ? node : self->store.path);
    g_autoptr(json_t) group = load(self, parent, NULL);
    const json_t *ome = gp_ome_zarr_keys(group);
    size_t level = 0;
    while (gp_ome_zarr_level(ome, level) && strcmp(gp_ome_zarr_level(ome, level), name) != 0)
        level++;
    return add_array(self, node, metadata, gp_ome_zarr_level(ome, level) ? ome : NULL, level, NULL,
                     error);
}

static json_t *load_child(ZarrReader *self, const char *node, const char *path, char **child,
                          GError **error) {
    *child = child_of(node, path, error);
    json_t *metadata = *child ? load(self, *child, error) : NULL;
    if (!json_is_null(metadata))
        return metadata;
    gp_set_error(error, GP_ERROR_DATA, "its metadata names /%.200s, which is missing", *child);
    return NULL;
}

/* The paths of the images of a plate, of a well, or of what bioformats2raw wrote. */
static json_t *list_images(ZarrReader *self, const char *node, const json_t *ome) {
    const json_t *wells = json_object_get(json_object_get(ome, "plate"), "wells"),
                 *listed = wells ? wells : json_object_get(json_object_get(ome, "well"), "images");
    json_t *paths = json_array();
    for (size_t i = 0; i < json_array_size(listed); i++)
        json_array_append(paths, json_object_get(json_array_get(listed, i), "path"));
    for (size_t i = 0; !listed && json_object_get(ome, "bioformats2raw.layout"); i++) {
        g_autofree char *name = g_strdup_printf("%zu", i), *child = gp_zarr_join(node, name);
        g_autoptr(json_t) metadata = load(self, child, NULL);
        if (json_is_null(metadata))
            break;
        json_array_append_new(paths, json_string(name));
        if (!metadata) /* loading it again reports why */
            break;
    }
    return paths;
}

/* Adds the first level of each OME image that the group is or lists. */
static bool add_images(ZarrReader *self, const char *node, const json_t *group, int depth,
                       GError **error) {
    const json_t *ome = gp_ome_zarr_keys(group);
    if (gp_ome_zarr_level(ome, 0)) {
        g_autofree char *child = NULL;
        g_autoptr(json_t) array = load_child(self, node, gp_ome_zarr_level(ome, 0), &child, error);
        return array && add_array(self, child, array, ome, 0, depth > 0 ? node : NULL, error);
    }
    g_autoptr(json_t) paths = depth < 2 ? list_images(self, node, ome) : NULL;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        g_autofree char *child = NULL;
        g_autoptr(json_t) inner = load_child(self, node, gp_json_text_at(paths, i), &child, error);
        if (!inner || !add_images(self, child, inner, depth + 1, error))
            return false;
    }
    return depth == 0 || json_array_size(paths) > 0 ||
           gp_fail(error, GP_ERROR_DATA, "/%.200s is listed as an image or a well, and is neither",
                   node);
}

typedef struct {
    GPtrArray *lines;
    size_t images, own; /* arrays of two or more axes, and those that gpipe wrote frames to */
    char *choice;
} Listing;

static void list_array(Listing *listing, const char *node, const json_t *metadata) {
    GpZarrLayout layout = {0};
    const GpFileLayout *array = &layout.chunks.base.layout;
    (void)gp_zarr_read_layout(metadata, &layout, NULL); /* reading it would report the rest */
    if (array->dtype == GP_NO_DTYPE)
        return;
    g_autofree char *name = g_strconcat("/", node, NULL);
    g_ptr_array_add(listing->lines, gp_describe_dataset(name, array));
    bool is_own = json_object_get(json_object_get(metadata, "attributes"), "gpipe") != NULL;
    listing->images += array->rank >= 2;
    listing->own += is_own;
    if (is_own || (array->rank >= 2 && listing->own == 0)) {
        g_free(listing->choice);
        listing->choice = g_strdup(node);
    }
}

static bool list_arrays(ZarrReader *self, const char *node, int depth, Listing *listing,
                        GError **error) {
    g_autofree char *path = g_build_filename(self->store.path, node, NULL);
    g_autoptr(GDir) folder = depth < DEEPEST_NODE ? g_dir_open(path, 0, NULL) : NULL;
    g_autoptr(GPtrArray) children = g_ptr_array_new_with_free_func(g_free);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *inner = g_build_filename(path, name, NULL);
        if (*name != '.' && g_file_test(inner, G_FILE_TEST_IS_DIR))
            g_ptr_array_add(children, gp_zarr_join(node, name));
    }
    gp_natural_sort(children);
    for (guint i = 0; i < children->len; i++) {
        g_autoptr(json_t) metadata = load(self, children->pdata[i], error);
        if (gp_zarr_is_array(metadata))
            list_array(listing, children->pdata[i], metadata);
        else if (!metadata || (json_is_object(metadata) &&
                               !list_arrays(self, children->pdata[i], depth + 1, listing, error)))
            return false;
    }
    return true;
}

/* `is_missing` says that the user has named something else, so the error lists what there is. */
static bool add_only_array(ZarrReader *self, const char *node, bool is_missing, GError **error) {
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    Listing listing = {.lines = lines};
    bool ok = list_arrays(self, node, 0, &listing, error);
    g_autofree char *choice = listing.choice;
    if (!ok)
        return false;
    if (is_missing || (listing.own != 1 && listing.images != 1))
        return gp_fail_to_choose(self->store.path, lines, error);
    g_autoptr(json_t) metadata = load(self, choice, error);
    return metadata && add_named_array(self, choice, metadata, error);
}

static bool open_zarr(GpReader *reader, GError **error) {
    ZarrReader *self = (ZarrReader *)reader;
    gp_series_reader_init(&self->base);
    self->store = (GpZarrStore){reader->fd, reader->file, reader->hints.root};
    g_autofree char *node = child_of("", reader->member ? reader->member : "", error);
    g_autoptr(json_t) metadata = node ? load(self, node, error) : NULL;
    if (!metadata)
        return false;
    if (json_is_null(metadata)) {
        add_only_array(self, "", true, error);
        g_prefix_error(error, "there is no /%.200s: ", node);
        return false;
    }
    if (gp_zarr_is_array(metadata))
        return add_named_array(self, node, metadata, error);
    return add_images(self, node, metadata, 0, error) &&
           (reader->frames > 0 || add_only_array(self, node, false, error));
}

const GpReaderType gp_zarr_reader = {.name = "Zarr",
                                     .size = sizeof(ZarrReader),
                                     .is_container = true,
                                     .recognises = recognises,
                                     .open = open_zarr,
                                     GP_SERIES_READER_CALLBACKS,
                                     .close = gp_series_reader_close};
