#include "kernels/cuda/cuda.cuh"

extern "C" {
#include "kernels/ops/gather.h"
}

template <class Element> static __global__ void gather(const __grid_constant__ GpGatherArgs args) {
    grid_stride(args.count, [&](size_t i) {
        reinterpret_cast<Element *>(args.out)[i] =
            *reinterpret_cast<const Element *>(gp_gather_source(&args, i));
    });
}

bool cuda_gather(GpStream *stream, const GpGatherArgs *args, GError **error) {
    size_t bytes = args->element_bytes;
    return launch(stream,
                  bytes == 1   ? gather<uint8_t>
                  : bytes == 2 ? gather<uint16_t>
                  : bytes == 4 ? gather<uint32_t>
                  : bytes == 8 ? gather<uint2>
                               : gather<uint4>,
                  grid_for(stream, args->count), error, *args);
}
