/* What an HDF5 file says about a dataset: in its attributes, in NeXus, and by dimension scales. */
#pragma once

#include "formats/chunked/series.h"
#include "formats/hdf5/objects.h"

/* Fills in `series`, whose dataset is at `path`. `dataset` is negative if that is joined from
 * several. `access` must outlive the series. What cannot be read is left out. */
void gp_hdf5_read_meta(const GpHdf5Access *access, hid_t root, const char *path, hid_t dataset,
                       GpSeries *series);

/* The frames that a DECTRIS master file says its series has, or 0. */
size_t gp_hdf5_planned_frames(const GpHdf5Access *access, hid_t root);
