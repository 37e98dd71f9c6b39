/* HDF5 in a build without the library. */
#include "formats/hdf5/hdf5.h"
#include "formats/write/writer_type.h"

static const char why[] = "this gpipe was built without HDF5; install libhdf5 and build it again";

static bool refuse_file(GpReader *reader, GError **error) {
    return gp_fail(error, GP_ERROR_DATA, "%s", why);
}

static bool refuse_layout(const GpLayout *layout, GError **error) {
    return gp_fail(error, GP_ERROR_CONFIG, "%s, or write .zarr", why);
}

GPtrArray *gp_hdf5_linked_files(const char *path) {
    return g_ptr_array_new();
}

const GpReaderType gp_hdf5_reader = {.name = "HDF5",
                                     .size = sizeof(GpReader),
                                     .is_container = true,
                                     .recognises = gp_hdf5_recognises,
                                     .open = refuse_file};

const GpWriterType gp_hdf5_writer = {.extensions = {".h5", ".hdf5", ".nxs"},
                                     .size = sizeof(GpWriter),
                                     .has_members = true,
                                     .compressions = UINT_MAX,
                                     .accepts = refuse_layout};
