#include "kernels/cuda/cuda.cuh"

extern "C" {
#include "kernels/ops/unpack.h"
}

// A warp for each block.
static __global__ void __launch_bounds__(32) unpack(const __grid_constant__ GpUnpackArgs args) {
    extern __shared__ uint8_t planes[];
    if (!gp_unpack_block(&args, blockIdx.x, planes, threadIdx.x, 32) && threadIdx.x == 0)
        atomicOr(&reinterpret_cast<GpPacked *>(args.in)->is_damaged, 1U);
}

bool cuda_unpack(GpStream *stream, const GpUnpackArgs *args, GError **error) {
    return launch(stream, unpack, {args->head.block_count, 32, args->head.block_bytes}, error,
                  *args);
}
