// One block filters one segment: load, FFT, multiply, inverse FFT and store, with a single trip
// through device memory. Replicas too long for shared memory go through cuFFT.
#include "kernels/cuda/block_fft.cuh"
#include "kernels/cuda/library_fft.cuh"

extern "C" {
#include "core/numeric.h"
}

namespace {

// Leaves each thread 128 registers. More threads with fewer would spill.
constexpr int THREADS_PER_SM = 512;

__device__ __forceinline__ float2 to_complex(float2 sample) {
    return sample;
}
__device__ __forceinline__ float2 to_complex(float sample) {
    return {sample, 0};
}
template <class Pair> __device__ __forceinline__ float2 to_complex(Pair sample) {
    return {float(sample.x), float(sample.y)};
}

// Calls `body` with the samples as a pointer of their stored type.
template <class Body>
__device__ __forceinline__ void with_samples(GpDtype dtype, const void *in, Body body) {
    if (dtype == GP_COMPLEX64)
        body(static_cast<const float2 *>(in));
    else if (dtype == GP_CINT8)
        body(static_cast<const char2 *>(in));
    else if (dtype == GP_CINT16)
        body(static_cast<const short2 *>(in));
    else
        body(static_cast<const float *>(in));
}

// The part of a transform's positions that a segment's samples fill.
struct Segment {
    size_t line, start;
    long long origin; // the sample at position 0, counted from the start of the frame
    int zeros, count;

    __device__ Segment(const GpLineLayout &l, unsigned index) {
        line = index / unsigned(l.segments);
        start = index % unsigned(l.segments) * l.step;
        origin = (long long)(line * l.length + start) - (long long)l.lead;
        zeros = l.lead > start ? int(l.lead - start) : 0;
        count = int(min(l.fft_length, l.length + l.lead - start)) - zeros;
    }
};

template <int N>
__global__ void __launch_bounds__(N / 32, THREADS_PER_SM / (N / 32))
    filter_segments(GpLineLayout l, const void *in, float2 *out, const float2 *twiddles,
                    unsigned ahead) {
    using Fft = BlockFft<N>;
    extern __shared__ float2 shared[];
    int t = threadIdx.x;
    Segment segment(l, blockIdx.x);
    float2 x[32];
    with_samples(l.dtype, in, [&](auto *samples) {
        auto *own = samples + segment.origin + t;
#pragma unroll
        for (int i = 0; i < 32; i++) {
            bool inside = unsigned(t - segment.zeros + Fft::offset(i)) < unsigned(segment.count);
            x[i] = inside ? to_complex(__ldcs(own + Fft::offset(i))) : float2{0, 0};
        }
        // Few blocks fit on a multiprocessor, so each has memory fetch a later one's samples
        // while it computes.
        if (blockIdx.x + ahead < gridDim.x) {
            Segment later(l, blockIdx.x + ahead);
            constexpr int PER_LINE = 128 / sizeof *samples;
            for (int i = t * PER_LINE; i < later.count; i += Fft::THREADS * PER_LINE)
                asm volatile(
                    "prefetch.global.L2 [%0];" ::"l"(samples + later.origin + later.zeros + i));
        }
    });
    Fft::forward_outer(x, shared, t, twiddles);
    __syncthreads();
    Fft::template middle<FORWARD>(shared, t, twiddles);
#pragma unroll
    for (int round = 0; round < 2; round++) {
        int run = Fft::run_index(t, round);
        Fft::forward_inner(x, shared, run);
#pragma unroll
        for (int i = 0; i < 16; i += 2) {
            float4 pair =
                __ldg(reinterpret_cast<const float4 *>(l.spectrum) + i / 2 * (N / 16) + run);
            x[i] = multiply(x[i], {pair.x, pair.y});
            x[i + 1] = multiply(x[i + 1], {pair.z, pair.w});
        }
        Fft::inverse_inner(x, shared, run);
    }
    Fft::template middle<INVERSE>(shared, t, twiddles);
    __syncthreads();
    Fft::inverse_outer(x, shared, t, twiddles);

    if (l.gains) {
        float gain = l.gains[segment.line % l.gain_count];
#pragma unroll
        for (int i = 0; i < 32; i++)
            x[i] = {x[i].x * gain, x[i].y * gain};
    }
    int results = int(min(l.step, l.length - segment.start)) - t;
    out += segment.line * l.length + segment.start + t;
#pragma unroll
    for (int i = 0; i < 32; i++)
        if (Fft::offset(i) < results)
            __stcs(out + Fft::offset(i), x[i]);
}

// Where filter_segments looks for a frequency: a warp's loads are contiguous, two points each.
size_t stored_position(size_t frequency, size_t length) {
    size_t runs = length / 16, middle = middle_radix(int(length)), outer = runs / middle;
    size_t point = frequency / runs, run = frequency % outer * middle + frequency % runs / outer;
    return (point / 2 * runs + run) * 2 + point % 2;
}

struct Variant {
    int length;
    double cost_per_point;
    decltype(&filter_segments<1024>) kernel;

    size_t shared_bytes() const {
        return padded(length) * sizeof(float2);
    }
};

const Variant VARIANTS[] = {{1024, 0.9, filter_segments<1024>},
                            {2048, 0.95, filter_segments<2048>},
                            {4096, 1.0, filter_segments<4096>},
                            {8192, 1.02, filter_segments<8192>},
                            {16384, 1.3, filter_segments<16384>}};

// On the same scale, for the five passes below.
constexpr double LIBRARY_COST_PER_POINT = 6;

__global__ void pad_lines(GpLineLayout l, const void *in, float2 *lines) {
    with_samples(l.dtype, in, [&](auto *samples) {
        grid_stride(l.lines * l.fft_length, [&](size_t i) {
            size_t n = i % l.fft_length - l.lead; // wraps before the line's start
            lines[i] =
                n < l.length ? to_complex(samples[i / l.fft_length * l.length + n]) : float2{0, 0};
        });
    });
}

__global__ void multiply_lines(GpLineLayout l, float2 *lines) {
    const auto *spectrum = reinterpret_cast<const float2 *>(l.spectrum);
    grid_stride(l.lines * l.fft_length,
                [&](size_t i) { lines[i] = multiply(lines[i], spectrum[i % l.fft_length]); });
}

__global__ void crop_lines(GpLineLayout l, const float2 *lines, float2 *out) {
    grid_stride(l.lines * l.length, [&](size_t i) {
        size_t line = i / l.length;
        float gain = l.gains ? l.gains[line % l.gain_count] : 1;
        float2 value = lines[line * l.fft_length + i % l.length];
        out[i] = {value.x * gain, value.y * gain};
    });
}

struct LineFilter {
    GpPrepared base;
    GpLineLayout layout;
    const Variant *variant; // or null for cuFFT
    const float2 *twiddles;
    unsigned resident_blocks;
    LibraryFft library;

    size_t padded_bytes() const {
        return gp_round_up(layout.lines * layout.fft_length * sizeof(float2), GP_ALIGNMENT);
    }

    void choose(const GpLineFilterSpec *spec) {
        layout = gp_line_filter_cut(spec, gp_fast_fft_length(gp_line_filter_whole_length(spec)));
        double least = LIBRARY_COST_PER_POINT * std::max<size_t>(layout.fft_length, 1024);
        for (const Variant &candidate : VARIANTS) {
            GpLineLayout cut = gp_line_filter_cut(spec, candidate.length);
            double cost = candidate.cost_per_point * cut.segments * candidate.length;
            if (cut.segments > 0 && cost < least &&
                candidate.shared_bytes() <= cuda_device(base.device)->max_shared_bytes) {
                least = cost;
                layout = cut;
                variant = &candidate;
            }
        }
    }

    bool prepare_variant(const GpLineFilterSpec *spec, GError **error) {
        int per_multiprocessor = 0;
        bool ok = gp_line_filter_upload(&base, spec, &layout, stored_position, error) &&
                  (twiddles = upload_twiddles(&base, variant->length, error)) &&
                  allow_shared_bytes(variant->kernel, variant->shared_bytes(), error) &&
                  cuda_check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                                 &per_multiprocessor, variant->kernel, variant->length / 32,
                                 variant->shared_bytes()),
                             "size a grid", error);
        resident_blocks = per_multiprocessor * cuda_device(base.device)->multiprocessors;
        return ok;
    }

    bool prepare_library(const GpLineFilterSpec *spec, GError **error) {
        bool ok = gp_line_filter_upload(&base, spec, &layout, nullptr, error) &&
                  library.init_lines(layout.fft_length, layout.lines, error);
        base.scratch_bytes = padded_bytes() + library.work_bytes;
        return ok;
    }
};

} // namespace

GpPrepared *cuda_prepare_line_filter(GpDevice *device, const GpLineFilterSpec *untrimmed,
                                     GError **error) {
    GpLineFilterSpec spec = gp_line_filter_trim(untrimmed);
    auto finalize = [](GpPrepared *base) { reinterpret_cast<LineFilter *>(base)->library.clear(); };
    g_autoptr(GpPrepared) prepared =
        static_cast<GpPrepared *>(gp_prepared_new(device, sizeof(LineFilter), finalize));
    auto *filter = reinterpret_cast<LineFilter *>(prepared);
    filter->choose(&spec);
    bool ok = filter->variant ? filter->prepare_variant(&spec, error)
                              : filter->prepare_library(&spec, error);
    return ok ? std::exchange(prepared, nullptr) : nullptr;
}

bool cuda_line_filter(GpStream *stream, const GpLineFilterArgs *args, GError **error) {
    const auto *filter = reinterpret_cast<const LineFilter *>(args->filter);
    const GpLineLayout &l = filter->layout;
    auto *out = reinterpret_cast<float2 *>(args->out);
    if (const Variant *variant = filter->variant) {
        Grid grid = {l.lines * l.segments, unsigned(variant->length / 32), variant->shared_bytes()};
        return launch(stream, variant->kernel, grid, error, l, args->in, out, filter->twiddles,
                      filter->resident_blocks);
    }
    auto *lines = static_cast<float2 *>(args->scratch);
    void *work = static_cast<char *>(args->scratch) + filter->padded_bytes();
    Grid grid = grid_for(stream, l.lines * l.fft_length);
    return launch(stream, pad_lines, grid, error, l, args->in, lines) &&
           filter->library.run(stream, lines, work, CUFFT_FORWARD, error) &&
           launch(stream, multiply_lines, grid, error, l, lines) &&
           filter->library.run(stream, lines, work, CUFFT_INVERSE, error) &&
           launch(stream, crop_lines, grid, error, l, lines, out);
}
