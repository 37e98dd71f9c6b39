#include "formats/chunked/box.h"

#include <string.h>

enum { GRAIN_BYTES = 256 << 10, SHORT_LINE = 8 };

GpBox gp_box_whole(const GpFileLayout *array) {
    GpBox box = {.rank = array->rank};
    memcpy(box.count, array->shape, sizeof box.count);
    return box;
}

size_t gp_box_count(const GpBox *box) {
    size_t count = 1;
    for (int axis = 0; axis < box->rank; axis++)
        if (!g_size_checked_mul(&count, count, box->count[axis]) || count > GP_MAX_ARRAY_BYTES)
            count = GP_MAX_ARRAY_BYTES + 1;
    return count;
}

bool gp_box_contains(const GpBox *outer, const GpBox *inner) {
    bool contains = outer->rank == inner->rank;
    for (int axis = 0; contains && axis < inner->rank; axis++)
        contains =
            inner->start[axis] >= outer->start[axis] &&
            inner->start[axis] + inner->count[axis] <= outer->start[axis] + outer->count[axis];
    return contains;
}

GpBox gp_box_common(const GpBox *a, const GpBox *b) {
    GpBox both = {.rank = a->rank};
    for (int axis = 0; axis < a->rank; axis++) {
        size_t end = MIN(a->start[axis] + a->count[axis], b->start[axis] + b->count[axis]);
        both.start[axis] = MAX(a->start[axis], b->start[axis]);
        both.count[axis] = end - MIN(end, both.start[axis]);
    }
    return both;
}

GpBox gp_box_cells(const GpBox *box, const size_t *chunk_shape) {
    GpBox cells = {.rank = box->rank};
    for (int axis = 0; axis < box->rank; axis++) {
        size_t end = gp_divide_up(box->start[axis] + box->count[axis], chunk_shape[axis]);
        cells.start[axis] = box->start[axis] / chunk_shape[axis];
        cells.count[axis] = box->count[axis] ? end - cells.start[axis] : 0;
    }
    return cells;
}

GpBox gp_box_chunk(const GpBox *cells, const size_t *chunk_shape, size_t nth) {
    GpBox chunk = {.rank = cells->rank};
    for (int axis = cells->rank - 1; axis >= 0; nth /= cells->count[axis--]) {
        chunk.start[axis] = (cells->start[axis] + nth % cells->count[axis]) * chunk_shape[axis];
        chunk.count[axis] = chunk_shape[axis];
    }
    return chunk;
}

GpStrided gp_strided_dense(void *data, const GpBox *box, const int *order, size_t element_bytes) {
    GpStrided place = {.data = data};
    for (int i = box->rank - 1; i >= 0; i--) {
        int axis = order ? order[i] : i;
        place.strides[axis] = element_bytes;
        element_bytes *= box->count[axis];
    }
    return place;
}

bool gp_strided_is_dense(const GpStrided *place, const GpBox *box, const int *order,
                         size_t element_bytes) {
    GpStrided dense = gp_strided_dense(NULL, box, order, element_bytes);
    for (int axis = 0; axis < box->rank; axis++)
        if (box->count[axis] > 1 && place->strides[axis] != dense.strides[axis])
            return false;
    return true;
}

GpStrided gp_strided_part(GpStrided place, const GpBox *whole, const GpBox *part) {
    for (int axis = 0; axis < whole->rank; axis++)
        place.offset += (part->start[axis] - whole->start[axis]) * place.strides[axis];
    return place;
}

/* Its axes are in the order of the loops. */
typedef struct {
    GpStrided to, from;
    GpBox box;
    size_t element_bytes;
} Copy;

static inline void copy_elements(char *to, size_t to_step, const char *from, size_t from_step,
                                 size_t count, size_t size) {
    for (size_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

static void copy_line(char *to, size_t to_step, const char *from, size_t from_step, size_t count,
                      size_t size) {
    if (to_step == size && from_step == size)
        memcpy(to, from, count * size);
    else if (size == 1)
        copy_elements(to, to_step, from, from_step, count, 1);
    else if (size == 2)
        copy_elements(to, to_step, from, from_step, count, 2);
    else if (size == 4)
        copy_elements(to, to_step, from, from_step, count, 4);
    else if (size == 8)
        copy_elements(to, to_step, from, from_step, count, 8);
    else
        copy_elements(to, to_step, from, from_step, count, size);
}

static void copy_from_axis(const Copy *copy, int axis, char *to, const char *from, size_t count) {
    size_t to_step = copy->to.strides[axis], from_step = copy->from.strides[axis];
    if (axis + 1 == copy->box.rank)
        copy_line(to, to_step, from, from_step, count, copy->element_bytes);
    else
        for (size_t i = 0; i < count; i++)
            copy_from_axis(copy, axis + 1, to + i * to_step, from + i * from_step,
                           copy->box.count[axis + 1]);
}

static void copy_range(const void *args, size_t begin, size_t end, int worker) {
    const Copy *copy = args;
    copy_from_axis(copy, 0, copy->to.data + copy->to.offset + begin * copy->to.strides[0],
                   copy->from.data + copy->from.offset + begin * copy->from.strides[0],
                   end - begin);
}

static void swap_axes(Copy *copy, int a, int b) {
    size_t *lists[] = {copy->box.count, copy->to.strides, copy->from.strides};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        size_t held = lists[i][a];
        lists[i][a] = lists[i][b];
        lists[i][b] = held;
    }
}

/* The loops follow the destination's order, unless that makes the innermost one very short. */
void gp_box_copy(GpStrided to, GpStrided from, const GpBox *box, size_t element_bytes,
                 GpThreadPool *pool) {
    Copy copy = {to, from, *box, element_bytes};
    size_t bytes = gp_box_count(box) * element_bytes;
    if (bytes == 0)
        return;
    for (int axis = 1; axis < box->rank; axis++)
        for (int i = axis; i > 0 && copy.to.strides[i - 1] < copy.to.strides[i]; i--)
            swap_axes(&copy, i - 1, i);
    copy.box.rank = gp_collapse_axes(
        box->rank, copy.box.count, (size_t *const[]){copy.to.strides, copy.from.strides}, 2, NULL);
    int last = copy.box.rank - 1;
    if (last > 0 && copy.box.count[last] < MIN(SHORT_LINE, copy.box.count[last - 1]))
        swap_axes(&copy, last - 1, last);
    if (pool)
        gp_thread_pool_run(pool, copy_range, &copy, copy.box.count[0],
                           gp_divide_up(GRAIN_BYTES, bytes / copy.box.count[0]));
    else
        copy_range(&copy, 0, copy.box.count[0], 0);
}
