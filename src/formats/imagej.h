/* Writing ImageJ's description of a hyperstack. Reading is declared in tiff_stack.h. */
#pragma once

#include "core/frame.h"
#include "formats/image_view.h"
#include "formats/tiff_directory.h"

/* For the first page of `frames` frames like this one. */
void gp_imagej_describe(GpTiffDirectory *directory, const GpImageView *view, size_t frames,
                        const json_t *tags);
