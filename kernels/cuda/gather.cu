#include "kernels/cuda/cuda.cuh"

template <class Element>
static __global__ void gather(const __grid_constant__ GpGatherArgs args, size_t count) {
    constexpr int LAST = GP_MAX_AXES - 1;
    grid_stride(count, [&](size_t i) {
        size_t from = gp_gather_line_start(&args, i / args.shape[LAST]) +
                      gp_gather_offset(&args, LAST, i % args.shape[LAST]);
        static_cast<Element *>(args.out)[i] = static_cast<const Element *>(args.in)[from];
    });
}

bool cuda_gather(GpStream *stream, const GpGatherArgs *args, GError **error) {
    size_t count = args->shape[0] * args->shape[1] * args->shape[2] * args->shape[3],
           bytes = args->element_bytes;
    auto kernel = bytes == 1   ? gather<uint8_t>
                  : bytes == 2 ? gather<uint16_t>
                  : bytes == 4 ? gather<uint32_t>
                  : bytes == 8 ? gather<uint64_t>
                               : gather<uint4>;
    return launch(stream, kernel, grid_for(stream, count), error, *args, count);
}
