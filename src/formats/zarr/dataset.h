/* A Zarr array as a dataset: finds the file of each chunk, and its place in a shard. */
#pragma once

#include "formats/chunked/dataset.h"
#include "formats/zarr/store.h"

/* `store` must outlive the dataset. `fill`, unless NULL, gets the fill value. */
GpDataset *gp_zarr_open_array(const GpZarrStore *store, const char *node, const json_t *metadata,
                              double *fill, GError **error);
