/* Converts meta.gpipe.geo to and from GeoTIFF's tags. `is_turned` is as in GpImageView. */
#pragma once

#include "formats/image_view.h"
#include "formats/tiff/directory.h"
#include "formats/write/writer_type.h"

/* Sets `geo` in `tags` from the current directory, and the scale of heights if that states one.
 * `known`, from gpipe's record or NULL, is taken as it is if writing it gives just these tags. */
void gp_geotiff_read(TIFF *tiff, const json_t *known, const GpImageView *view, json_t *tags);

/* Adds the tags for a `geo` tag, or none if that is NULL. */
void gp_geotiff_write(GpTiffDirectory *directory, const GpWriter *writer, const json_t *stated,
                      bool is_turned);
