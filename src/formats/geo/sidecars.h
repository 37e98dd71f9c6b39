/* The files beside an image that GDAL takes its place and its values' meaning from: a world file,
 * RPCs in .RPB or _RPC.TXT, and GDAL's own .aux.xml. */
#pragma once

#include "frame/frame.h"
#include "util/warnings.h"

/* What the files beside `path` say, or NULL if there are none. One that cannot be understood is
 * left out with a warning. Without `with_grid`, for a format whose header has the last word on
 * that, no transform or coordinate system is taken. */
json_t *gp_sidecars_read(const char *path, bool with_grid, GpWarner warner);

/* Corrects the tags of `frame`, whose layout is set. As in GDAL, .aux.xml and RPC files override
 * what the image says, and a world file counts only if that has no transform. */
void gp_sidecars_apply(const json_t *sidecars, GpFrame *frame);

/* The XML element that the .aux.xml has for the first band, or NULL. */
const json_t *gp_sidecars_first_band(const json_t *sidecars);
