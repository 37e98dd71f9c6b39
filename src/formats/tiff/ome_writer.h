/* The XML in an OME-TIFF's first description, which says what its pages are. */
#pragma once

#include "formats/tiff/pixels.h"

/* Fails unless OME has the layout's type and axes. */
bool gp_ome_accepts(const GpLayout *layout, GError **error);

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
