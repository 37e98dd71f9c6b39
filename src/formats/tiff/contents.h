/* What a TIFF file holds: its pages, grouped into arrays by gpipe's own record, or by what ImageJ,
 * OME, tifffile or MetaMorph state. A page that belongs to none of those is an array by itself. */
#pragma once

#include "formats/reader_type.h"
#include "formats/tiff/page.h"

typedef struct {
    size_t first, count; /* its pages, in `members` */
    GpLayout layout;     /* of rank 0 if its first page cannot be read */
    json_t *tags;        /* of its stack, borrowed, or NULL */
    bool is_own;         /* gpipe wrote it, and its record still fits */
    bool is_flat;        /* its pages hold it in C order, whatever its axes */
    bool is_hyperstack;  /* it is to be written back as one */
    bool lacks_colors;   /* its pages' samples are not its bands */
    size_t series;       /* which of the file's it belongs to, from 1; or 0 */
    size_t first_frame;  /* for the reader to set: its first frame's index in the file */
} GpTiffArray;

/* A new one is zeroed but for the first two members. */
typedef struct {
    const GpReader *reader;
    bool names_page_axes; /* the user has named a plain page's two axes */

    TIFF *tiff;
    GArray *pages, *stacks, *arrays;
    GArray *members;    /* the page numbers of each array in turn */
    GHashTable *stated; /* page number to the GpLayout in gpipe's own record */
    GHashTable *series; /* page number to the GpTiffSeries that starts there */
    GHashTable *masks;  /* page number to the GpTiffPage of its mask */
    size_t directories, series_count;
    bool has_flat_arrays;
} GpTiffContents;

/* Opens the reader's file and lists it. Clear the contents after a failure too. */
bool gp_tiff_contents_read(GpTiffContents *self, GError **error);
void gp_tiff_contents_clear(GpTiffContents *self);

/* NULL past the last page. */
const GpTiffPage *gp_tiff_page_at(const GpTiffContents *self, size_t number);

GpLayout gp_tiff_page_layout(const GpTiffPage *page);
