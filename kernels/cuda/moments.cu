#include "kernels/cuda/moments.cuh"
#include "kernels/cuda/tensor_core.cuh"

namespace {

constexpr int SIDE = 64, OWN = 8, STAGE = 16;
constexpr int LONGEST_RUN = 1536; // of pixels that add up in float32
constexpr int SUM_RUN = 256;

// Integers are always finite, so only floats need the flags.
template <class Stored> constexpr bool FLAGGED = std::is_same_v<Stored, float>;

__global__ void flag_pixels(GpMomentsArgs args) {
    size_t pixel = warp_pixel();
    if (pixel >= args.pixels.count)
        return;
    const float *spectrum = spectrum_of<float>(args.pixels, pixel);
    bool finite = true;
#pragma unroll 8
    for (int band = threadIdx.x; band < args.pixels.bands; band += 32)
        finite &= gp_is_finite(spectrum[gp_stored_band(&args.pixels, band)]);
    if (!finite && gp_has_dead_bands(&args.pixels)) {
        finite = true;
        for (int band = threadIdx.x; band < args.pixels.bands; band += 32)
            finite &= args.pixels.dead[band] ||
                      gp_is_finite(spectrum[gp_stored_band(&args.pixels, band)]);
    }
    finite = __all_sync(~0U, finite);
    if (threadIdx.x == 0)
        args.scratch[pixel] = finite;
}

// A thread for each band, and a block for each run of pixels.
template <class Stored> __global__ void add_sums(GpMomentsArgs args) {
    const GpPixels &pixels = args.pixels;
    size_t first = size_t(blockIdx.x) * SUM_RUN;
    int run = int(min(size_t(SUM_RUN), pixels.count - first));
    for (int band = threadIdx.x; band < pixels.bands; band += blockDim.x) {
        const Stored *values = spectrum_of<Stored>(pixels, first) + gp_stored_band(&pixels, band);
        std::conditional_t<FLAGGED<Stored>, double, int> sum = 0;
        int count = 0;
#pragma unroll 16
        for (int i = 0; i < run; i++) {
            Stored value = values[i * pixels.stored_bands];
            bool valid = !FLAGGED<Stored> || args.scratch[first + i];
            sum += valid ? value : 0;
            count += valid;
        }
        atomicAdd(args.moments + 1 + band, double(sum));
        if (band == 0)
            atomicAdd(args.moments, double(count));
    }
}

// Two ways for a thread to keep 64 of a tile's sums. Each has its own order for a stage of centred
// values in shared memory.
template <class Sum> struct PlainSums {
    using Stage = float4[2][STAGE][SIDE / 4];
    static constexpr int LEAST_BLOCKS = 32 / sizeof(Sum);

    Sum sums[OWN * OWN] = {};
    int t = threadIdx.x;

    __device__ __forceinline__ void store(Stage &stage, int side, const float *values) const {
#pragma unroll
        for (int i = 0; i < STAGE; i++)
            reinterpret_cast<float *>(stage[side][i])[t] = values[i];
    }

    __device__ __forceinline__ void add(const Stage &stage) {
#pragma unroll
        for (int i = 0; i < STAGE; i++) {
            float4 quads[] = {stage[0][i][t / OWN], stage[0][i][t / OWN + OWN],
                              stage[1][i][t % OWN], stage[1][i][t % OWN + OWN]};
            const float *down = &quads[0].x, *across = &quads[2].x;
#pragma unroll
            for (int j = 0; j < OWN * OWN; j++)
                sums[j] = fma(Sum(down[j / OWN]), Sum(across[j % OWN]), sums[j]);
        }
    }

    // The column and row of sum j.
    __device__ __forceinline__ int2 place(int j) const {
        auto along = [](int own, int i) { return i / 4 * (SIDE / 2) + own * 4 + i % 4; };
        return {along(t % OWN, j % OWN), along(t / OWN, j / OWN)};
    }
};

#if __CUDA_ARCH__ >= 800
// Tensor cores round towards zero, so they add up one stage only.
struct TensorSums {
    using Stage = float4[2][SIDE][STAGE / 4];
    static constexpr int LEAST_BLOCKS = 6;

    float sums[OWN * OWN] = {};
    int t = threadIdx.x, top = t / 32 * 32, g = t % 32 / 4, q = t % 4;

    __device__ __forceinline__ void store(Stage &stage, int side, const float *values) const {
#pragma unroll
        for (int i = 0; i < STAGE; i += 4)
            stage[side][t][i / 4 ^ t / 2 % 4] = {values[i], values[i + 1], values[i + 2],
                                                 values[i + 3]};
    }

    struct Row {
        Split at[4];
    };

    __device__ __forceinline__ Row row(const Stage &stage, int side, int first) const {
        float4 own = stage[side][first + g][q ^ g / 2];
        return {split(own.x), split(own.y), split(own.z), split(own.w)};
    }

    __device__ __forceinline__ void add(const Stage &stage) {
        Row left[] = {row(stage, 0, top), row(stage, 0, top + 8), row(stage, 0, top + 16),
                      row(stage, 0, top + 24)};
#pragma unroll
        for (int across = 0; across < 8; across++) {
            Row right = row(stage, 1, 8 * across);
#pragma unroll
            for (int down = 0; down < 2; down++) {
                float own[4] = {};
                for (int i = 0; i < 4; i += 2)
                    multiply_add(left[2 * down].at + i, left[2 * down + 1].at + i, right.at + i,
                                 own);
                for (int i = 0; i < 4; i++)
                    sums[across * 8 + down * 4 + i] += own[i];
            }
        }
    }

    __device__ __forceinline__ int2 place(int j) const {
        return {j / 8 * 8 + 2 * q + j % 2, top + j % 8 / 2 * 8 + g};
    }
};

using FloatSums = TensorSums;
#else
using FloatSums = PlainSums<float>;
#endif

template <bool Precise> using SumsOf = std::conditional_t<Precise, PlainSums<double>, FloatSums>;

// A block adds one run of pixels into one tile on or below the diagonal.
template <class Stored, bool Precise>
__global__ void __launch_bounds__(SIDE, SumsOf<Precise>::LEAST_BLOCKS)
    add_products(GpMomentsArgs args, unsigned tiles, int run) {
    __shared__ typename SumsOf<Precise>::Stage stage;
    const GpPixels &pixels = args.pixels;
    int tile[2] = {0, int(blockIdx.x % tiles)}, t = threadIdx.x;
    while (tile[1] > tile[0])
        tile[1] -= ++tile[0];
    size_t first = size_t(blockIdx.x / tiles) * run;
    run = int(min(size_t(run), pixels.count - first));
    const Stored *values[2];
    float centre[2];
    for (int side = 0; side < 2; side++) { // bands past the end repeat the last, and are not stored
        int band = min(tile[side] * SIDE + t, pixels.bands - 1);
        values[side] = spectrum_of<Stored>(pixels, first) + gp_stored_band(&pixels, band);
        centre[side] = gp_moments_centre(args.moments, band);
    }

    SumsOf<Precise> own;
    Stored held[2][STAGE];
    bool is_valid;
    auto load = [&](int done) {
#pragma unroll
        for (int i = 0; i < 2 * STAGE; i++)
            held[i % 2][i / 2] = values[i % 2][min(done + i / 2, run - 1) * pixels.stored_bands];
        int flagged = done + t % STAGE;
        is_valid = flagged < run && (!FLAGGED<Stored> || args.scratch[first + flagged]);
    };
    load(0);
    for (int done = 0; done < run; done += STAGE) {
        unsigned valid = __ballot_sync(~0U, is_valid);
        __syncthreads();
#pragma unroll
        for (int side = 0; side < 2; side++) {
            float centred[STAGE];
#pragma unroll
            for (int i = 0; i < STAGE; i++)
                centred[i] = valid >> i & 1 ? float(held[side][i]) - centre[side] : 0;
            own.store(stage, side, centred);
        }
        __syncthreads();
        if (SumsOf<Precise>::LEAST_BLOCKS < 8) // it has the registers to read ahead
            load(done + STAGE);
        own.add(stage);
        if (SumsOf<Precise>::LEAST_BLOCKS >= 8)
            load(done + STAGE);
    }
#pragma unroll
    for (int j = 0; j < OWN * OWN; j++) {
        int row = tile[0] * SIDE + own.place(j).y, column = tile[1] * SIDE + own.place(j).x;
        if (row < pixels.bands && column <= row)
            atomicAdd(args.moments + 1 + pixels.bands + size_t(row) * pixels.bands + column,
                      double(own.sums[j]));
    }
}

} // namespace

bool cuda_moments(GpStream *stream, const GpMomentsArgs *args, GError **error) {
    const GpPixels &pixels = args->pixels;
    size_t sides = gp_divide_up(pixels.bands, SIDE), tiles = sides * (sides + 1) / 2;
    // Runs are cut so that the blocks fill the GPU a whole number of times.
    size_t runs_at_once =
        std::max<size_t>(cuda_device(stream->device)->multiprocessors * 6 / tiles, 1);
    size_t runs = gp_round_up(gp_divide_up(pixels.count, LONGEST_RUN), runs_at_once);
    size_t run = gp_round_up(gp_divide_up(pixels.count, runs), STAGE);
    return with_stored_type(pixels, [&](auto *data) {
        using Stored = StoredOf<decltype(data)>;
        Grid summing = {gp_divide_up(pixels.count, SUM_RUN),
                        unsigned(std::min<size_t>(gp_round_up(pixels.bands, 32), 512))};
        return clear(stream, args->moments, gp_moments_bytes(pixels.bands), error) &&
               (!FLAGGED<Stored> ||
                launch(stream, flag_pixels, warp_per_pixel(pixels.count), error, *args)) &&
               launch(stream, add_sums<Stored>, summing, error, *args) &&
               (suits_integer_products(stream->device, pixels)
                    ? add_integer_products(stream, args, error)
                    : launch(stream,
                             args->is_precise ? add_products<Stored, true>
                                              : add_products<Stored, false>,
                             {gp_divide_up(pixels.count, run) * tiles, SIDE}, error, *args,
                             unsigned(tiles), int(run)));
    });
}
