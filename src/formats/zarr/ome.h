/* OME-Zarr's attributes, which are on the group that holds an image's levels. */
#pragma once

#include "formats/chunked/series.h"
#include "formats/chunked/series_writer.h"

/* The OME keys in a group's metadata, of any version. */
const json_t *gp_ome_zarr_keys(const json_t *group);

/* The path of the image's level `index`, or NULL. */
const char *gp_ome_zarr_level(const json_t *keys, size_t index);

/* Adds what the keys say about that level to its series. */
void gp_ome_zarr_read(const json_t *keys, size_t level, GpSeries *series);

/* The keys, in version 0.5, of an image whose one level is `path`. */
json_t *gp_ome_zarr_describe(const GpSeriesWriter *writer, const char *path);
