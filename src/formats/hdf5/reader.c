#include "formats/chunked/series_reader.h"
#include "formats/hdf5/hdf5.h"
#include "formats/hdf5/meta.h"
#include "formats/hdf5/search.h"
#include "formats/hdf5/virtual.h"
#include "util/path.h"
#include "util/text.h"

typedef struct {
    GpSeriesReader base;
    GpHdf5Access access;
    bool is_damaged;
} Hdf5Reader;

static GpDataset *open_choice(const GpHdf5Access *access, hid_t root, hid_t object,
                              const GpHdf5Choice *choice, GError **error) {
    if (object < 0)
        return NULL;
    return choice->parts ? gp_hdf5_join(access, object, choice->parts,
                                        gp_hdf5_planned_frames(access, root), error)
                         : gp_hdf5_open_dataset(access, object, error);
}

static bool open_series(GpReader *reader, GError **error) {
    Hdf5Reader *self = (Hdf5Reader *)reader;
    const GpHdf5Access *access = &self->access;
    gp_series_reader_init(&self->base);
    self->access = (GpHdf5Access){.root = reader->hints.root,
                                  .is_damaged = &self->is_damaged,
                                  .warner = reader->hints.warner};
    gp_hdf5_enter();
    g_auto(GpHid) root = gp_hdf5_open_file(reader->file, error);
    g_auto(GpHdf5Choice) choice = {0};
    if (root < 0 || !gp_hdf5_choose(access, root, reader->file, reader->member, &choice, error))
        return false;
    g_auto(GpHid) object = gp_hdf5_follow(access, root, NULL, choice.path, error);
    GpDataset *dataset = open_choice(access, root, object, &choice, error);
    GpSeries *series = dataset ? gp_series_new(dataset) : NULL;
    if (series)
        gp_hdf5_read_meta(access, root, choice.path, choice.parts ? H5I_INVALID_HID : object,
                          series);
    if (series && gp_series_reader_add(&self->base, series, error))
        return true;
    g_autofree char *readable = g_utf8_make_valid(choice.path, -1);
    if (!reader->member)
        g_prefix_error(error, "%.200s: ", readable);
    return false;
}

/* Attributes say which dataset is meant, and what its axes and missing values are. */
static bool open_hdf5(GpReader *reader, GError **error) {
    bool ok = open_series(reader, error);
    if (!((Hdf5Reader *)reader)->is_damaged)
        return ok;
    g_clear_error(error);
    return gp_fail(error, GP_ERROR_DATA, "its attributes are damaged; copy the file again");
}

GPtrArray *gp_hdf5_linked_files(const char *path) {
    GPtrArray *files = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *file = gp_path_file(path);
    if (!gp_path_names_container(path) || !g_file_test(file, G_FILE_TEST_IS_REGULAR))
        return files;
    gp_hdf5_enter();
    g_autoptr(GHashTable) linked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GpHdf5Access access = {.linked = linked};
    g_auto(GpHid) root = gp_hdf5_open_file(file, NULL);
    g_auto(GpHdf5Choice) choice = {0};
    if (root < 0 || !gp_hdf5_choose(&access, root, file, gp_path_member(path), &choice, NULL))
        return files;
    g_auto(GpHid) object = gp_hdf5_follow(&access, root, NULL, choice.path, NULL);
    g_autoptr(GpDataset) dataset = open_choice(&access, root, object, &choice, NULL);
    if (dataset)
        gp_hdf5_visit_sources(dataset);
    GHashTableIter each;
    void *name = NULL;
    for (g_hash_table_iter_init(&each, linked); g_hash_table_iter_next(&each, &name, NULL);)
        g_ptr_array_add(files, g_strdup(name));
    gp_natural_sort(files);
    return files;
}

const GpReaderType gp_hdf5_reader = {.name = "HDF5",
                                     .size = sizeof(Hdf5Reader),
                                     .is_container = true,
                                     .recognises = gp_hdf5_recognises,
                                     .open = open_hdf5,
                                     GP_SERIES_READER_CALLBACKS,
                                     .close = gp_series_reader_close};
