/* Opens HDF5 datasets of any kind. A virtual one takes its values from others, which are opened
 * when a box needs them. The library would give fill values for a source that is missing; here that
 * is an error. */
#pragma once

#include "formats/chunked/dataset.h"
#include "formats/hdf5/objects.h"

/* `access` must outlive the result, which takes its own reference to `dataset`. */
GpDataset *gp_hdf5_open_dataset(const GpHdf5Access *access, hid_t dataset, GError **error);

/* The datasets `names` of a group, joined along their first axis, as in a DECTRIS master file. One
 * that cannot be opened is taken to be as long as the longest, or if it is the last, to end at
 * `expected` entries unless that is 0. */
GpDataset *gp_hdf5_join(const GpHdf5Access *access, hid_t group, const GPtrArray *names,
                        size_t expected, GError **error);

/* Opens and closes each source of a dataset, so that `access->linked` learns of their files. */
void gp_hdf5_visit_sources(GpDataset *dataset);
