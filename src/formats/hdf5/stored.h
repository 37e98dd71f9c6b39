/* An HDF5 dataset that holds its own values, as against a virtual one. */
#pragma once

#include "formats/chunked/dataset.h"
#include "formats/hdf5/objects.h"

/* The result takes its own reference to `dataset`. `creation` is that one's creation settings. */
GpDataset *gp_hdf5_open_stored(const GpHdf5Access *access, hid_t dataset, hid_t creation,
                               GError **error);
