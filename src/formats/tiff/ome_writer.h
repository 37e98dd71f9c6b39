/* The XML in an OME-TIFF's first description, which says what its pages are. */
#pragma once

#include "formats/tiff/pixels.h"

/* Whether OME has the frame's type and axes, and it has no mask. */
bool gp_ome_can_describe(const GpFrame *frame);

typedef struct {
    GString *xml;
    size_t images, pages; /* so far */
} GpOmeText;

GpOmeText gp_ome_begin(void);

/* Adds an image for the next `frames` frames, which are all like `frame`. */
void gp_ome_add_image(GpOmeText *text, const GpFrame *frame, const GpTiffPages *pages,
                      size_t frames);

/* The description, as text to free. */
char *gp_ome_end(GpOmeText *text);
