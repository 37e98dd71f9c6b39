#include "kernels/ops/gather.h"

enum { WIDEST_BYTES = 16 };

static void add_axis(GpGatherArgs *args, size_t size, int64_t stride) {
    int64_t span = 0;
    if (args->rank > 0 && !__builtin_mul_overflow(stride, size, &span) &&
        args->strides[args->rank - 1] == span)
        size *= args->shape[--args->rank];
    args->shape[args->rank] = size;
    args->strides[args->rank++] = stride;
}

/* An element's bytes count as a last axis, which takes in the axes that follow it without gaps. */
GpGatherArgs gp_gather_args(const GpLayout *layout, const void *data, const int64_t *strides) {
    GpGatherArgs args = {.in = data};
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->shape[axis] > 1)
            add_axis(&args, layout->shape[axis], strides[axis]);
    add_axis(&args, gp_dtype_size(layout->dtype), 1);
    int last = args.rank - 1;
    size_t bits = (uintptr_t)data | args.shape[last] | WIDEST_BYTES;
    for (int axis = 0; axis < last; axis++)
        bits |= (size_t)args.strides[axis];
    args.element_bytes = bits & -bits;
    args.shape[last] /= args.element_bytes;
    args.strides[last] = (int64_t)args.element_bytes;
    args.rank -= last > 0 && args.shape[last] == 1;
    args.count = gp_layout_bytes(layout) / args.element_bytes;
    return args;
}

/* With a constant `bytes`, each copy is one instruction. */
GP_PORTABLE void copy_run(char *out, const char *in, int64_t stride, size_t count, size_t bytes) {
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * bytes, in + (int64_t)i * stride, bytes);
}

void gp_gather_on_host(const GpGatherArgs *args, size_t begin, size_t end) {
    size_t length = args->shape[args->rank - 1], bytes = args->element_bytes;
    int64_t stride = args->strides[args->rank - 1];
    for (size_t count = 0; begin < end; begin += count) {
        count = MIN(length - begin % length, end - begin);
        const char *in = gp_gather_source(args, begin);
        char *out = args->out + begin * bytes;
        if (stride == (int64_t)bytes)
            memcpy(out, in, count * bytes);
        else if (bytes == 1)
            copy_run(out, in, stride, count, 1);
        else if (bytes == 2)
            copy_run(out, in, stride, count, 2);
        else if (bytes == 4)
            copy_run(out, in, stride, count, 4);
        else
            copy_run(out, in, stride, count, bytes);
    }
}
