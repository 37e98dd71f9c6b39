// cuFFT transforms along pulses. Between its two passes, one kernel does all the range work.
#include "kernels/cuda/block_fft.cuh"
#include "kernels/cuda/library_fft.cuh"

namespace {

constexpr int THREADS = GP_FOCUS_MAX_LENGTH / 32;

// Copies lines to another length, with zeros after the shorter.
constexpr int COPY_THREADS = 256, COPY_EACH = 8;

__global__ void __launch_bounds__(COPY_THREADS)
    resize_lines(const float2 *__restrict__ in, float2 *__restrict__ out, int in_length,
                 int out_length, unsigned pieces) {
    size_t line = blockIdx.x / pieces;
    int first = blockIdx.x % pieces * (COPY_THREADS * COPY_EACH) + threadIdx.x;
    float2 held[COPY_EACH];
#pragma unroll
    for (int i = 0, n = first; i < COPY_EACH; i++, n += COPY_THREADS)
        held[i] = n < in_length ? in[line * in_length + n] : float2{0, 0};
#pragma unroll
    for (int i = 0, n = first; i < COPY_EACH; i++, n += COPY_THREADS)
        if (n < out_length)
            out[line * out_length + n] = held[i];
}

bool resize(GpStream *stream, const void *in, void *out, size_t lines, size_t in_length,
            size_t out_length, GError **error) {
    size_t pieces = gp_divide_up(out_length, COPY_THREADS * COPY_EACH);
    return launch(stream, resize_lines, {lines * pieces, COPY_THREADS}, error,
                  static_cast<const float2 *>(in), static_cast<float2 *>(out), int(in_length),
                  int(out_length), unsigned(pieces));
}

template <int N>
__device__ __forceinline__ float2 resample(const GpFocusLayout &layout,
                                           const GpFocusSegment &segment, const float2 *spectrum,
                                           int frequency) {
    float phase, weights[GP_FOCUS_TAPS];
    float position = gp_focus_map(&segment, frequency, N, &phase), below = floorf(position);
    gp_focus_weights(&layout, position - below, weights);
    float2 sum = {0, 0}, turn;
#pragma unroll
    for (int tap = 0; tap < GP_FOCUS_TAPS; tap++) {
        float2 near = spectrum[padded((int(below) + tap - (GP_FOCUS_TAPS / 2 - 1)) & (N - 1))];
        sum = {sum.x + weights[tap] * near.x, sum.y + weights[tap] * near.y};
    }
    __sincosf(float(2 * G_PI) * (phase - rintf(phase)), &turn.y, &turn.x);
    return multiply(sum, turn);
}

// Range runs across the data's lines, so a block takes one segment of several neighbouring
// Doppler bins: its loads and stores then fill whole memory sectors, and no corner turn is needed.
template <int N>
__global__ void __launch_bounds__(THREADS, 4)
    migrate(const __grid_constant__ GpFocusLayout layout, const float2 *__restrict__ in,
            float2 *__restrict__ out, const float2 *twiddles) {
    using Fft = BlockFft<N>;
    constexpr int BINS = GP_FOCUS_MAX_LENGTH / N;
    __shared__ float2 lines[BINS][Fft::SHARED_POINTS + 16 / BINS];
    __shared__ GpFocusSegment segments[BINS];
    unsigned pitch = unsigned(layout.spec.fft_length), groups = pitch / BINS;
    unsigned first_bin = blockIdx.x % groups * BINS;
    int index = blockIdx.x / groups, columns = int(layout.spec.columns);
    if (threadIdx.x < BINS)
        segments[threadIdx.x] =
            gp_focus_segment(&layout, &layout.spec.bins[first_bin + threadIdx.x], index);
    __syncthreads();

    // The outer passes touch device memory, with neighbouring threads on neighbouring bins.
    int outer_bin = threadIdx.x % BINS, outer_t = threadIdx.x / BINS;
    auto from_centre = [outer_t](int i) {
        return outer_t + Fft::offset(i) - (Fft::offset(i) < N / 2 ? 0 : N);
    };
    auto in_segment = [](int i) {
        return Fft::offset(i) < N * 3 / 8 || Fft::offset(i) >= N * 5 / 8;
    };
    float2 x[32];
    float weight = segments[outer_bin].weight;
#pragma unroll
    for (int i = 0; i < 32; i++) {
        unsigned column = segments[outer_bin].input_centre + from_centre(i);
        bool wanted = in_segment(i) && column < columns && weight != 0;
        x[i] = wanted ? in[size_t(column) * pitch + first_bin + outer_bin] : float2{0, 0};
    }
#pragma unroll
    for (int i = 0; i < 32; i++) {
        float taper = in_segment(i) ? weight * __ldg(layout.taper + outer_t + Fft::offset(i)) : 0;
        x[i] = {x[i].x * taper, x[i].y * taper};
    }
    Fft::forward_outer(x, lines[outer_bin], outer_t, twiddles);
    __syncthreads();

    int bin = threadIdx.x / Fft::THREADS, t = threadIdx.x % Fft::THREADS;
    float2 *line = lines[bin];
    auto sync_line = [] { Fft::THREADS == 32 ? __syncwarp() : __syncthreads(); };
    Fft::template middle<FORWARD>(line, t, twiddles);
    Fft::forward_inner(x, line, Fft::run_index(t, 0));
    Fft::forward_inner(x + 16, line, Fft::run_index(t, 1));
    sync_line();
#pragma unroll
    for (int i = 0; i < 32; i++)
        line[padded(Fft::frequency(Fft::run_index(t, i / 16), i % 16))] = x[i];
    sync_line();
    const GpFocusSegment segment = segments[bin];
#pragma unroll
    for (int i = 0; i < 32; i++)
        x[i] =
            resample<N>(layout, segment, line, Fft::frequency(Fft::run_index(t, i / 16), i % 16));
    sync_line();
    Fft::inverse_inner(x, line, Fft::run_index(t, 0));
    Fft::inverse_inner(x + 16, line, Fft::run_index(t, 1));
    Fft::template middle<INVERSE>(line, t, twiddles);
    __syncthreads();

    Fft::inverse_outer(x, lines[outer_bin], outer_t, twiddles);
    const GpFocusSegment own = segments[outer_bin];
    int begin = index * layout.step, end = min(begin + layout.step, columns);
#pragma unroll
    for (int i = 0; i < 32; i++) {
        int column = own.output_centre + from_centre(i);
        bool fed = column >= own.first_column && column < own.end_column;
        if (in_segment(i) && column >= begin && column < end)
            out[size_t(unsigned(column)) * pitch + first_bin + outer_bin] =
                fed ? x[i] : float2{0, 0};
    }
}

// Scratch is two padded copies of the frame. The idle one is cuFFT's work area.
struct Focus {
    GpPrepared base;
    GpFocusLayout layout;
    const float2 *twiddles;
    LibraryFft along_pulses;
};

} // namespace

GpPrepared *cuda_prepare_focus(GpDevice *device, const GpFocusSpec *spec, GError **error) {
    auto finalize = [](GpPrepared *base) { reinterpret_cast<Focus *>(base)->along_pulses.clear(); };
    g_autoptr(GpPrepared) prepared =
        static_cast<GpPrepared *>(gp_prepared_new(device, sizeof(Focus), finalize));
    auto *focus = reinterpret_cast<Focus *>(prepared);
    if (!gp_focus_lay_out(prepared, spec, &focus->layout, error) ||
        !(focus->twiddles = upload_twiddles(prepared, focus->layout.length, error)) ||
        !focus->along_pulses.init_lines(spec->fft_length, spec->columns, error))
        return nullptr;
    size_t bytes =
        std::max(spec->columns * spec->fft_length * sizeof(float2), focus->along_pulses.work_bytes);
    prepared->scratch_bytes = 2 * gp_round_up(bytes, GP_ALIGNMENT);
    return std::exchange(prepared, nullptr);
}

bool cuda_focus(GpStream *stream, const GpFocusArgs *args, GError **error) {
    const auto *focus = reinterpret_cast<const Focus *>(args->focus);
    const GpFocusLayout &layout = focus->layout;
    const GpFocusSpec &spec = layout.spec;
    auto *before = static_cast<float2 *>(args->scratch);
    float2 *after = before + focus->base.scratch_bytes / 2 / sizeof(float2);
    auto kernel = layout.length == 1024   ? migrate<1024>
                  : layout.length == 2048 ? migrate<2048>
                                          : migrate<4096>;
    Grid grid = {spec.fft_length * layout.length / GP_FOCUS_MAX_LENGTH * layout.segments, THREADS};
    return resize(stream, args->in, before, spec.columns, spec.rows, spec.fft_length, error) &&
           focus->along_pulses.run(stream, before, after, CUFFT_FORWARD, error) &&
           launch(stream, kernel, grid, error, layout, before, after, focus->twiddles) &&
           focus->along_pulses.run(stream, after, before, CUFFT_INVERSE, error) &&
           resize(stream, after, args->out, spec.columns, spec.fft_length, spec.rows, error);
}
