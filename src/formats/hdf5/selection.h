/* Maps a box of a virtual dataset to boxes of one of its sources. Each side has a regular
 * selection, and the nth element of one is the nth of the other, in C order. */
#pragma once

#include "formats/chunked/dataset.h"

/* Along one axis: `count` blocks of `block` elements, which start `stride` apart. */
typedef struct {
    size_t start, stride, count, block;
} GpSlab;

/* A count or a block of this size goes on to the dataset's end. */
#define GP_UNLIMITED GP_LONGEST_AXIS

typedef struct {
    int rank;
    GpSlab along[GP_MAX_FILE_AXES];
} GpSelection;

GpSelection gp_select_box(const GpBox *box);

/* The least box around the selection. */
GpBox gp_selection_bounds(const GpSelection *selection);

/* `to` is where `from` lies in memory, by the source's axes. */
typedef bool GpVisitPiece(void *data, const GpBox *from, GpStrided to, GError **error);

/* Visits the pieces of the source that `box`, which lies at `place`, takes from it. */
bool gp_selection_map(const GpSelection *virtual, const GpSelection *source, const GpBox *box,
                      GpStrided place, GpVisitPiece *visit, void *data, GError **error);
