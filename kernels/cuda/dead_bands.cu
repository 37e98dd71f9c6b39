#include "kernels/cuda/pixels.cuh"

extern "C" {
#include "kernels/ops/dead_bands.h"
}

namespace {

constexpr int THREADS = 256, BATCH = 16;

// A block for each band. Each thread has a run of pixels, so the first look samples the whole
// image, and an empty margin does not hold the search up.
__global__ void __launch_bounds__(THREADS) search(const __grid_constant__ GpDeadBandsArgs args) {
    const GpPixels &pixels = args.pixels;
    size_t run = (pixels.count + THREADS - 1) / THREADS;
    int stored = gp_stored_band(&pixels, int(blockIdx.x));
    auto has_value = [&](size_t step) {
        size_t pixel = min(threadIdx.x * run + step, pixels.count - 1);
        return gp_is_finite(gp_pixel_value(&pixels, pixel, stored));
    };
    bool is_alive = __syncthreads_or(has_value(0));
    for (size_t step = 1; !is_alive && step < run; step += BATCH) {
        bool found = false;
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            found |= has_value(step + i);
        is_alive = __syncthreads_or(found);
    }
    if (threadIdx.x == 0)
        args.dead[blockIdx.x] = !is_alive;
}

// By one warp. Integers have no dead bands, and have not been searched.
__global__ void store(const __grid_constant__ GpDeadBandsArgs args) {
    int count = 0, bands = args.pixels.bands;
    for (int band = threadIdx.x; gp_pixels_may_be_nan(&args.pixels) && band < bands; band += 32)
        count += args.dead[band];
    count = warp_sum(count);
    for (int index = threadIdx.x; index <= bands; index += 32)
        gp_dead_bands_store(&args, index, count);
}

} // namespace

bool cuda_dead_bands(GpStream *stream, const GpDeadBandsArgs *args, GError **error) {
    return (!gp_pixels_may_be_nan(&args->pixels) ||
            launch(stream, search, {size_t(args->pixels.bands), THREADS}, error, *args)) &&
           launch(stream, store, {1, 32}, error, *args);
}
