// 2-D convolution by overlapping tiles, with one trip through device memory.
//
// With a tile's rows laid end to end, and the kernel's at the same pitch, the convolution is a
// line filter. The kernel is real, so a block takes two tiles as the real and imaginary parts.
#include "kernels/cuda/block_fft.cuh"
#include "kernels/cuda/spectral_filter.cuh"

namespace {

constexpr int LEAST_WIDTH_BITS = 5, MOST_ROWS = 16384 >> LEAST_WIDTH_BITS;

// What filtering the whole plane costs for each point, on the scale of FilterKernel::cost.
constexpr double PLANE_COST_PER_POINT = 2;

struct Tiles {
    int width_bits;
    int step_y, step_x; // the results of one
    unsigned across, count;
    const GpComplex *gains;
    const float2 *twiddles;
    unsigned resident_blocks;

    // Where a tile's results start. Past the last tile, that is below the image.
    __device__ int2 corner(unsigned index) const {
        return {int(index % across * step_x), int(index / across * step_y)};
    }
};

template <int N>
__global__ void BLOCK_FFT_BOUNDS(N)
    filter_tiles(const __grid_constant__ GpSpectralLayout l, const __grid_constant__ Tiles tiles,
                 const float *in, float *out, int *any_missing) {
    using Fft = BlockFft<N>;
    extern __shared__ float2 shared[];
    __shared__ int rows[2][MOST_ROWS];
    // A tile is no wider than the block, so all of a thread's points are in one column.
    int t = threadIdx.x, bits = tiles.width_bits, column = t & ((1 << bits) - 1);
    auto row_of = [=](int i) { return (t >> bits) + (Fft::offset(i) >> bits); };
    for (int part = 0; part < 2; part++)
        for (int y = t; y < N >> bits; y += Fft::THREADS)
            rows[part][y] = gp_border_index(
                l.border, tiles.corner(2 * blockIdx.x + part).y - l.lead.y + y, l.size.y);
    __syncthreads();

    float2 x[32];
#pragma unroll
    for (int part = 0; part < 2; part++) {
        int from = gp_border_index(
            l.border, tiles.corner(2 * blockIdx.x + part).x - l.lead.x + column, l.size.x);
#pragma unroll
        for (int i = 0; i < 32; i++) {
            int y = rows[part][row_of(i)];
            (&x[i].x)[part] = (from | y) < 0 ? 0 : __ldg(in + from + size_t(y) * l.size.x);
        }
    }
    for (int part = 0; part < 2; part++) {
        int2 later = tiles.corner(2 * (blockIdx.x + tiles.resident_blocks) + part);
        later = {later.x + (32 * t & ((1 << bits) - 1)), later.y + (32 * t >> bits)};
        if (later.y < l.size.y && later.x < l.size.x)
            prefetch(in + size_t(later.y) * l.size.x + later.x);
    }
    bool missing = false;
#pragma unroll
    for (int i = 0; i < 32; i++) {
        missing |= !gp_is_finite(x[i].x) || !gp_is_finite(x[i].y);
        x[i] = {gp_is_finite(x[i].x) ? x[i].x : 0, gp_is_finite(x[i].y) ? x[i].y : 0};
    }
    if (missing)
        *any_missing = 1;

    Fft::filter(x, shared, t, tiles.gains, tiles.twiddles);

#pragma unroll
    for (int part = 0; part < 2; part++) {
        int2 corner = tiles.corner(2 * blockIdx.x + part);
        bool inside = column < min(tiles.step_x, l.size.x - corner.x);
        int height = inside ? min(tiles.step_y, l.size.y - corner.y) : 0;
        float *to = out + size_t(corner.y) * l.size.x + corner.x + column;
#pragma unroll
        for (int i = 0; i < 32; i++)
            if (row_of(i) < height)
                to[size_t(row_of(i)) * l.size.x] = (&x[i].x)[part];
    }
}

using Variant = FilterKernel<decltype(filter_tiles<4096>)>;

const Variant VARIANTS[] = {
    {4096, filter_tiles<4096>}, {8192, filter_tiles<8192>}, {16384, filter_tiles<16384>}};

struct TileFilter {
    SpectralFilter common;
    const Variant *variant;
    Tiles tiles;
};

const Variant *choose(const GpDevice *device, const GpSpectralLayout &l, Tiles *tiles) {
    const Variant *chosen = nullptr;
    double least = PLANE_COST_PER_POINT * std::max<size_t>(gp_extent_count(l.transform), 1 << 16);
    for (const Variant &variant : VARIANTS) {
        for (int bits = LEAST_WIDTH_BITS; variant.fits(device) && 32 << bits <= variant.length;
             bits++) {
            int step_y = (variant.length >> bits) - l.kernel_size.y + 1;
            int step_x = (1 << bits) - l.kernel_size.x + 1;
            if (step_y < 1 || step_x < 1)
                continue;
            size_t across = gp_divide_up(l.size.x, step_x),
                   count = across * gp_divide_up(l.size.y, step_y);
            if (double cost = variant.cost() * gp_divide_up(count, 2);
                cost < least && count < 1 << 30) {
                least = cost;
                chosen = &variant;
                *tiles = {bits,    step_y,  step_x, unsigned(across), unsigned(count),
                          nullptr, nullptr, 0};
            }
        }
    }
    return chosen;
}

bool upload_gains(TileFilter *filter, const GpSpectralSpec *spec, GError **error) {
    GpExtent kernel = spec->kernel_size;
    size_t count = gp_extent_count(kernel);
    GpLineFilterSpec line = {};
    line.taps = size_t(kernel.y) << filter->tiles.width_bits;
    std::vector<double> replica(2 * line.taps);
    for (size_t i = 0; i < count; i++)
        replica[2 * ((i / kernel.x << filter->tiles.width_bits) + i % kernel.x)] =
            spec->kernel[count - 1 - i];
    line.replica = replica.data();
    GpLineLayout layout = {};
    layout.fft_length = filter->variant->length;
    bool ok = gp_line_filter_upload(&filter->common.base, &line, &layout, stored_position, error);
    filter->tiles.gains = layout.spectrum;
    return ok;
}

bool run(GpStream *stream, const GpSpectralArgs &args, int *any_missing, GError **error) {
    const auto *filter = reinterpret_cast<const TileFilter *>(args.filter);
    return launch(stream, filter->variant->function,
                  filter->variant->grid(gp_divide_up(filter->tiles.count, 2)), error,
                  filter->common.layout, filter->tiles, args.in, args.out, any_missing);
}

} // namespace

GpPrepared *prepare_spectral_tiles(GpDevice *device, const GpSpectralSpec *spec,
                                   const GpSpectralLayout &layout, GError **error) {
    Tiles tiles;
    bool suits = spec->method == GP_CONVOLUTION && layout.transform.z == 1;
    const Variant *variant = suits ? choose(device, layout, &tiles) : nullptr;
    if (!variant)
        return nullptr;
    auto *filter = new_prepared<TileFilter>(device);
    *filter = {{filter->common.base, layout, run}, variant, tiles};
    return keep_if(upload_gains(filter, spec, error) &&
                       (filter->tiles.twiddles =
                            upload_twiddles(&filter->common.base, variant->length, error)) &&
                       variant->ready(device, &filter->tiles.resident_blocks, error),
                   filter);
}
