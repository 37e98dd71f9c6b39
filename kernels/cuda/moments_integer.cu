// Tensor cores multiply the values' high and low bytes, and the sums are 64-bit integers until they
// are centred. Signed values are first raised by 32768, which centring takes out again.
#include "kernels/cuda/moments.cuh"
#include "kernels/cuda/tensor_core.cuh"

#include <cuda_pipeline.h>

namespace {

// A warp has one tile on or below the diagonal, and a block's warps share each stage of pixels.
constexpr int SIDE = 32, MOST_WARPS = 14, STAGE = 64, STAGES = 3;

// The sum of high x low and low x high must fit in an int.
constexpr int LONGEST_RUN = 16384;

__host__ __device__ int row_pitch(int bands) {
    return (bands + SIDE - 1) / SIDE * SIDE + 8;
}

size_t shared_bytes(int bands) {
    return STAGES * STAGE * row_pitch(bands) * sizeof(uint16_t);
}

__host__ __device__ unsigned raise_of(const GpPixels &pixels) {
    return pixels.dtype == GP_INT16 ? 0x8000 : 0;
}

// Rows past `count` get what is 0 once raised. Bands past the last are left as they are.
__device__ __forceinline__ void start_stage(const GpPixels &pixels, size_t first, int count,
                                            uint16_t *stage) {
    int pitch = row_pitch(pixels.bands), lane = threadIdx.x;
    bool in_vectors = !pixels.used && pixels.stored_bands % 8 == 0;
    for (int row = threadIdx.y; count > 0 && row < STAGE; row += blockDim.y) {
        const uint16_t *spectrum = spectrum_of<uint16_t>(pixels, first + row);
        if (row < count && in_vectors) {
            for (int band = 8 * lane; band < pixels.bands; band += 8 * 32)
                __pipeline_memcpy_async(stage + row * pitch + band, spectrum + band, 16);
        } else {
#pragma unroll 8
            for (int band = lane; band < pixels.bands; band += 32)
                stage[row * pitch + band] = row < count
                                                ? __ldg(spectrum + gp_stored_band(&pixels, band))
                                                : raise_of(pixels);
        }
    }
    __pipeline_commit();
}

// Of 8 bands and 32 pixels. Their order does not matter, as both factors have the same.
struct Bytes {
    uint2 high, low;
};

__device__ __forceinline__ Bytes load_bytes(const uint16_t *own, unsigned flip) {
    uint4 pairs = load_columns(own);
    return {{__byte_perm(pairs.x, pairs.y, 0x7531) ^ flip,
             __byte_perm(pairs.z, pairs.w, 0x7531) ^ flip},
            {__byte_perm(pairs.x, pairs.y, 0x6420), __byte_perm(pairs.z, pairs.w, 0x6420)}};
}

__global__ void __launch_bounds__(32 * MOST_WARPS)
    add_byte_products(GpPixels pixels, unsigned long long *products, unsigned groups, int run) {
    extern __shared__ uint4 memory[];
    auto *stages = reinterpret_cast<uint16_t *>(memory);
    int lane = threadIdx.x, pitch = row_pitch(pixels.bands);
    int top = 0, left = (blockIdx.x % groups * blockDim.y + threadIdx.y) * SIDE;
    while (left > top)
        top += SIDE, left -= top;
    size_t first = size_t(blockIdx.x / groups) * run;
    run = int(min(size_t(run), pixels.count - first));
    auto stage_at = [&](int done) { return stages + done / STAGE % STAGES * STAGE * pitch; };
    for (int done = 0; done < (STAGES - 1) * STAGE; done += STAGE)
        start_stage(pixels, first + done, run - done, stage_at(done));

    int sums[2][4][3][4] = {}; // [down][across][how many of the two bytes are high]
    unsigned flip = (raise_of(pixels) >> 8) * 0x01010101;
    for (int done = 0; done < run; done += STAGE) {
        __pipeline_wait_prior(STAGES - 2);
        __syncthreads();
        int later = done + (STAGES - 1) * STAGE;
        start_stage(pixels, first + later, run - later, stage_at(later));
#pragma unroll 1
        for (int row = lane; top < pixels.bands && row < STAGE; row += 32) {
            const uint16_t *own = stage_at(done) + row * pitch;
            Bytes rows[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                rows[i] = load_bytes(own + top + 8 * i, flip);
#pragma unroll
            for (int across = 0; across < 4; across++) {
                Bytes right = load_bytes(own + left + 8 * across, flip);
#pragma unroll
                for (int down = 0; down < 2; down++) {
                    const Bytes &upper = rows[2 * down], &lower = rows[2 * down + 1];
                    multiply_add(upper.high, lower.high, right.low, sums[down][across][1]);
                    multiply_add(upper.low, lower.low, right.low, sums[down][across][0]);
                    multiply_add(upper.high, lower.high, right.high, sums[down][across][2]);
                    multiply_add(upper.low, lower.low, right.high, sums[down][across][1]);
                }
            }
        }
    }
#pragma unroll
    for (int i = 0; i < 32; i++) {
        auto part = [&](int high) {
            return uint64_t(sums[i / 16][i / 4 % 4][high][i % 4]) << 8 * high;
        };
        int row = top + i / 16 * 16 + i % 4 / 2 * 8 + lane / 4;
        int column = left + i / 4 % 4 * 8 + lane % 4 * 2 + i % 2;
        if (row < pixels.bands && column <= row)
            atomicAdd(products + size_t(row) * pixels.bands + column, part(0) + part(1) + part(2));
    }
}

// In place. The products are moved to the whole numbers below the means, which needs no rounding.
__global__ void centre_products(GpMomentsArgs args) {
    int bands = args.pixels.bands, row = blockIdx.x;
    double count = args.moments[0], *products = args.moments + 1 + bands + size_t(row) * bands;
    for (int column = threadIdx.x; column <= row; column += blockDim.x) {
        uint64_t whole[2], rest[2], n = args.pixels.count, product;
        double further[2];
        for (int i = 0; i < 2; i++) {
            int band = i ? column : row;
            uint64_t sum = int64_t(args.moments[1 + band]) + n * raise_of(args.pixels);
            whole[i] = sum / n, rest[i] = sum % n;
            further[i] = double(gp_moments_centre(args.moments, band)) + raise_of(args.pixels) -
                         double(whole[i]);
        }
        memcpy(&product, products + column, sizeof product);
        product -= n * whole[0] * whole[1] + whole[0] * rest[1] + whole[1] * rest[0];
        products[column] = double(int64_t(product)) - further[0] * rest[1] - further[1] * rest[0] +
                           count * further[0] * further[1];
    }
}

} // namespace

bool suits_integer_products(const GpDevice *device, const GpPixels &pixels) {
    return pixels.dtype != GP_FLOAT32 && pixels.count <= UINT32_MAX &&
           shared_bytes(pixels.bands) <= cuda_device(device)->max_shared_bytes;
}

bool add_integer_products(GpStream *stream, const GpMomentsArgs *args, GError **error) {
    const GpPixels &pixels = args->pixels;
    size_t sides = gp_divide_up(pixels.bands, SIDE), tiles = sides * (sides + 1) / 2;
    size_t groups = gp_divide_up(tiles, MOST_WARPS);
    // Runs are cut so that the blocks fill the GPU a whole number of times.
    size_t runs_at_once =
        std::max<size_t>(cuda_device(stream->device)->multiprocessors / groups, 1);
    size_t runs = gp_round_up(gp_divide_up(pixels.count, LONGEST_RUN), runs_at_once);
    size_t run = gp_round_up(gp_divide_up(pixels.count, runs), STAGE);
    Grid grid = {gp_divide_up(pixels.count, run) * groups, dim3(32, MOST_WARPS),
                 shared_bytes(pixels.bands)};
    auto *products = reinterpret_cast<unsigned long long *>(args->moments + 1 + pixels.bands);
    return allow_all_shared_bytes(stream->device, add_byte_products, error) &&
           launch(stream, add_byte_products, grid, error, pixels, products, unsigned(groups),
                  int(run)) &&
           launch(stream, centre_products, {size_t(pixels.bands), 256}, error, *args);
}
