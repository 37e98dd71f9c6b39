/* Copies an array with any strides into C order. Elements are copied as bytes. */
#pragma once

#include "kernels/ops/operation.h"

typedef struct {
    const char *in; /* the element whose indices are all 0 */
    char *out;
    int rank;
    size_t shape[GP_MAX_AXES + 1];
    int64_t strides[GP_MAX_AXES + 1]; /* in bytes */
    size_t element_bytes;             /* 1, 2, 4, 8 or 16; `in` and the strides are its multiples */
    size_t count;
} GpGatherArgs;

typedef bool GpGather(GpStream *stream, const GpGatherArgs *args, GError **error);

/* All but `out`. Axes are merged where they can be, and the elements are the widest that the
 * alignment allows. An array that is in C order already comes out with gp_gather_is_dense. */
GpGatherArgs gp_gather_args(const GpLayout *layout, const void *data, const int64_t *strides);

static inline bool gp_gather_is_dense(const GpGatherArgs *args) {
    return args->rank == 1 && args->strides[0] == (int64_t)args->element_bytes;
}

/* Copies the elements [begin, end) on the host. */
void gp_gather_on_host(const GpGatherArgs *args, size_t begin, size_t end);

GP_PORTABLE const char *gp_gather_source(const GpGatherArgs *args, size_t index) {
    const char *in = args->in;
    for (int axis = args->rank - 1; axis > 0; axis--) {
        in += (int64_t)(index % args->shape[axis]) * args->strides[axis];
        index /= args->shape[axis];
    }
    return in + (int64_t)index * args->strides[0];
}
