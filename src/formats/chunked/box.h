/* Rectangular parts of a stored array, and copies of them between places in memory. */
#pragma once

#include "config/file_layout.h"
#include "util/thread_pool.h"

typedef struct {
    int rank;
    size_t start[GP_MAX_FILE_AXES], count[GP_MAX_FILE_AXES];
} GpBox;

/* Where a box's elements lie: the first at `data + offset`. Strides are in bytes. */
typedef struct {
    char *data;
    size_t offset, strides[GP_MAX_FILE_AXES];
} GpStrided;

GpBox gp_box_whole(const GpFileLayout *array);
size_t gp_box_count(const GpBox *box);
bool gp_box_contains(const GpBox *outer, const GpBox *inner);

/* It may be empty. */
GpBox gp_box_common(const GpBox *a, const GpBox *b);

/* The chunks of this shape that a box touches, as a box in their grid. */
GpBox gp_box_cells(const GpBox *box, const size_t *chunk_shape);

/* The elements of the `nth` of those chunks, in C order. They may reach past the array. */
GpBox gp_box_chunk(const GpBox *cells, const size_t *chunk_shape, size_t nth);

/* A box without gaps. `order` lists the axes, the slowest first; NULL is C order. */
GpStrided gp_strided_dense(void *data, const GpBox *box, const int *order, size_t element_bytes);
bool gp_strided_is_dense(const GpStrided *place, const GpBox *box, const int *order,
                         size_t element_bytes);

/* The place of `part`, if `whole` lies at `place`. */
GpStrided gp_strided_part(GpStrided place, const GpBox *whole, const GpBox *part);

/* With strides of 0, `from` is one value to fill the box with. `pool` may be NULL. */
void gp_box_copy(GpStrided to, GpStrided from, const GpBox *box, size_t element_bytes,
                 GpThreadPool *pool);
