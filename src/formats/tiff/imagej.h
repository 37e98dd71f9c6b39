/* ImageJ's hyperstacks: lines of key=value in the first page's description, and labels and colour
 * tables in two private tags. */
#pragma once

#include "formats/image_view.h"
#include "formats/tiff/directory.h"
#include "frame/frame.h"

/* The number of images that an ImageJ description states, or 0 for any other description. */
size_t gp_imagej_images(const char *description);

/* Appends to `stacks` the GpTiffStack that the current directory's `description` states, if any. */
void gp_imagej_find_stack(TIFF *tiff, const char *description, GArray *stacks);

/* A channel's colour table is 256 reds, 256 greens and 256 blues. In the `luts` tag it is base64.
 */
enum { GP_LUT_BYTES = 768 };
json_t *gp_imagej_lut(const uint8_t bytes[GP_LUT_BYTES]);

/* The table that runs from black to the colour 0xRRGGBB; and the colour in which a band's table
 * ends, which is white if it has none. */
json_t *gp_imagej_ramp(uint32_t color);
uint32_t gp_imagej_color(const json_t *tags, size_t band);

/* Whether a hyperstack has a place for each axis: y, x and any of z, b and a leading t. */
bool gp_imagej_can_describe(const GpLayout *layout);

/* Adds the hyperstack's description and labels to the first directory of a file that has `frames`
 * frames of this view, with `channels` pages for each image. `tags` is their meta.gpipe. */
void gp_imagej_describe(GpTiffDirectory *directory, const GpImageView *view, size_t frames,
                        size_t channels, const json_t *tags);
