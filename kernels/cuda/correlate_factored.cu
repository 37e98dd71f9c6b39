// A separable window in one pass. Each thread filters one column of the tile from its registers
// into shared memory, and then the block filters the rows.
//
// A kernel is compiled for the most taps that it takes, and serves up to three fewer.
#include "kernels/cuda/correlate.cuh"

namespace {

constexpr int THREADS = 256, ROWS = 32, ROWS_AT_ONCE = 8, FEWEST = 6, MOST = 33;

template <int Most> constexpr int TILE_X = (THREADS - (Most - 1)) / 8 * 8;

// A padded tap would spread NaN too far.
template <int Most> __device__ __forceinline__ bool exists(int tap, int count) {
    return tap < Most - 3 || tap < count;
}

template <int Most>
__device__ __forceinline__ void load_column(const GpSliding &s, const Tile &tile,
                                            float (&values)[ROWS + Most - 1]) {
    int t = threadIdx.x, top = tile.y - s.before.y;
    int x = t < TILE_X<Most> + s.window.x - 1
                ? gp_border_index(s.border, tile.x - s.before.x + t, s.size.x)
                : -1;
    const float *column = tile.in + gp_extent_index(s.size, tile.z, 0, max(x, 0));
    if (top >= 0 && top + ROWS + Most - 1 <= s.size.y) {
        column += size_t(top) * s.size.x;
#pragma unroll
        for (int j = 0; j < ROWS + Most - 1; j++, column += s.size.x)
            values[j] = x < 0 ? 0 : __ldg(column);
        return;
    }
    int own_rows[] = {gp_border_index(s.border, top + t % 32, s.size.y),
                      gp_border_index(s.border, top + 32 + t % 32, s.size.y)};
#pragma unroll
    for (int j = 0; j < ROWS + Most - 1; j++) {
        int y = __shfl_sync(~0U, own_rows[j / 32], j % 32);
        values[j] = (x | y) < 0 ? 0 : __ldg(column + size_t(y) * s.size.x);
    }
}

template <int Most, int Count>
__device__ __forceinline__ void filter(const Taps<Most> &taps, int tap_count, const float *values,
                                       float (&sums)[Count]) {
#pragma unroll
    for (int k = 0; k < Most; k++)
#pragma unroll
        for (int i = 0; i < Count; i++)
            if (exists<Most>(k, tap_count))
                sums[i] = fmaf(taps.at[k], values[i + k], sums[i]);
}

template <int Most>
__global__ void __launch_bounds__(THREADS, 3)
    correlate_factored(const __grid_constant__ GpPass pass,
                       const __grid_constant__ Taps<Most> along_y,
                       const __grid_constant__ Taps<Most> along_x, unsigned across, unsigned down) {
    __shared__ float4 rows[ROWS][THREADS / 4];
    const GpSliding &s = pass.sliding;
    Tile tile(pass, across, down, TILE_X<Most>, ROWS);
    float column[ROWS + Most - 1];
    load_column<Most>(s, tile, column);
#pragma unroll
    for (int first = 0; first < ROWS; first += ROWS_AT_ONCE) {
        float sums[ROWS_AT_ONCE] = {};
        filter(along_y, s.window.y, column + first, sums);
#pragma unroll
        for (int j = 0; j < ROWS_AT_ONCE; j++)
            reinterpret_cast<float *>(rows[first + j])[threadIdx.x] = sums[j];
    }
    __syncthreads();
    constexpr int QUADS = TILE_X<Most> / 4;
    for (unsigned item = threadIdx.x; item < ROWS * QUADS; item += THREADS) {
        int y = item / QUADS, quad = item % QUADS;
        float4 values[(Most + 3) / 4];
#pragma unroll
        for (int i = 0; i < (Most + 3) / 4; i++)
            values[i] = rows[y][quad + i];
        float sums[4] = {};
        filter(along_x, s.window.x, &values[0].x, sums);
        tile.store(s, tile.y + y, tile.x + 4 * quad, sums);
    }
}

template <int Most>
bool run(GpStream *stream, const GpPass *pass, const float *few_taps, GError **error) {
    GpExtent window = pass->sliding.window;
    if constexpr (Most < MOST)
        if (window.x > Most)
            return run<Most + 4>(stream, pass, few_taps, error);
    Taps<Most> along_y = {}, along_x = {};
    std::copy_n(few_taps, window.y, along_y.at);
    std::copy_n(few_taps + window.y, window.x, along_x.at);
    Tiling tiling(pass->sliding, TILE_X<Most>, ROWS);
    return launch(stream, correlate_factored<Most>, {tiling.blocks, THREADS}, error, *pass, along_y,
                  along_x, tiling.across, tiling.down);
}

} // namespace

bool is_factored_window(GpExtent window) {
    static_assert(2 * MOST <= GP_FEW_TAPS);
    return window.x >= FEWEST && window.x <= MOST && (window.x + 2) / 4 == (window.y + 2) / 4;
}

bool run_factored_pass(GpStream *stream, const GpPass *pass, const float *few_taps,
                       GError **error) {
    return run<FEWEST + 3>(stream, pass, few_taps, error);
}
