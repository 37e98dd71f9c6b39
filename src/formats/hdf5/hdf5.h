/* What the rest of gpipe needs of HDF5, whether or not it is built with the library. */
#pragma once

#include "formats/reader_type.h"

/* GpReaderType.recognises. A source that gives a type, a shape and an offset means raw data. */
bool gp_hdf5_recognises(const GpReader *reader, const char *head);

/* The other files that the dataset at `path` takes its values from, in natural order. Those that
 * are missing are included. The list is empty unless `path` has an extension of HDF5. */
GPtrArray *gp_hdf5_linked_files(const char *path);
