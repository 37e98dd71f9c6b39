/* The names of classes. TIFF has no tag for them, so GDAL keeps them as category names in a file
 * under the image's name with .aux.xml added. */
#pragma once

#include "formats/write/output.h"
#include "frame/frame.h"

/* Adds `classes.names` to the frame, if `band`, an element of that file or NULL, has them. */
void gp_categories_read(const json_t *band, GpFrame *frame);

/* Writes the frame's class names for the image that was committed at `path` under `if_exists`. If
 * it has none, this removes those that gpipe wrote for an image that was replaced. */
bool gp_categories_write(const char *path, const GpFrame *frame, GpIfExists if_exists, bool sync,
                         GError **error);
