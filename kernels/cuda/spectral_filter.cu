#include "kernels/cuda/block_fft.cuh"
#include "kernels/cuda/library_fft.cuh"
#include "kernels/cuda/volume.cuh"

namespace {

// `copy` may be null.
__global__ void load(const __grid_constant__ GpSpectralLayout l, const float *in, float *padded,
                     float *copy, int *any_missing) {
    VolumeRun run(l.transform);
    size_t start = gp_extent_index(l.transform, run.z, run.y, 0);
    auto source = [&](int x) { return gp_spectral_source(&l, run.z, run.y, x); };
    run.map(
        l.transform.x, [&](int x) { return gp_spectral_read(&l, in, source(x)); },
        [&](int x, float value) {
            if (!gp_is_finite(value)) {
                *any_missing = 1;
                value = gp_spectral_stand_in(&l, in, source(x));
            }
            padded[start + x] = value = gp_spectral_admit(&l, value);
            if (copy)
                copy[start + x] = value;
        });
}

__global__ void apply_gains(float2 *__restrict__ spectrum, const float2 *__restrict__ gains,
                            size_t count, float sign) {
    grid_stride(count, [=](size_t i) {
        spectrum[i] = multiply(spectrum[i], {gains[i].x, sign * gains[i].y});
    });
}

// out = ratio(factor, filtered), or factor * filtered.
template <bool Ratio>
__global__ void iterate(const __grid_constant__ GpSpectralLayout l, const float *filtered,
                        const float *factor, float *out) {
    VolumeRun run(l.transform);
    size_t start = gp_extent_index(l.transform, run.z, run.y, 0);
    filtered += gp_extent_index(l.transform, gp_spectral_fold(run.z, l.period.z, l.transform.z),
                                gp_spectral_fold(run.y, l.period.y, l.transform.y), 0);
    run.map(
        l.transform.x,
        [&](int x) {
            return float2{factor[start + x],
                          filtered[gp_spectral_fold(x, l.period.x, l.transform.x)]};
        },
        [&](int x, float2 pair) {
            out[start + x] = Ratio ? gp_lucy_ratio(pair.x, pair.y) : pair.x * fmaxf(pair.y, 0);
        });
}

__global__ void store(const __grid_constant__ GpSpectralLayout l, const float *padded, float *out) {
    VolumeRun run(l.size);
    padded += gp_extent_index(l.transform, run.z + l.lead.z, run.y + l.lead.y, l.lead.x);
    out += gp_extent_index(l.size, run.z, run.y, 0);
    run.map(
        l.size.x, [&](int x) { return padded[x]; }, [&](int x, float value) { out[x] = value; });
}

// On a small grid, since it usually has nothing to do.
__global__ void spoil(const __grid_constant__ GpSpectralLayout l, const float *in, float *out,
                      const int *any_missing) {
    for (size_t row = blockIdx.x; *any_missing && row < size_t(l.period.z) * l.period.y;
         row += gridDim.x)
        for (int x = threadIdx.x; x < l.period.x; x += blockDim.x)
            gp_spectral_spoil(&l, in, out, int(row / l.period.y), int(row % l.period.y), x);
}

// Scratch holds a flag, cuFFT's work area, the spectrum, and one real volume or four.
struct SpectralFilter {
    GpPrepared base;
    GpSpectralLayout layout;
    LibraryFft forward, inverse;
    size_t work_bytes, spectrum_bytes, volume_bytes;
};

struct Job {
    GpStream *stream;
    const SpectralFilter &filter;
    char *scratch;
    GError **error;

    float *volume(int index) const {
        return reinterpret_cast<float *>(scratch + GP_ALIGNMENT + filter.work_bytes +
                                         filter.spectrum_bytes + index * filter.volume_bytes);
    }

    bool convolve(const float *in, float *out, bool adjoint) const {
        char *work = scratch + GP_ALIGNMENT;
        auto *spectrum = reinterpret_cast<float2 *>(work + filter.work_bytes);
        size_t count = gp_extent_count(gp_spectrum_extent(filter.layout.transform));
        return filter.forward.run(stream, in, spectrum, work, error) &&
               launch(stream, apply_gains, grid_for(stream, gp_divide_up(count, 4)), error,
                      spectrum, reinterpret_cast<const float2 *>(filter.layout.gains), count,
                      adjoint ? -1.0F : 1.0F) &&
               filter.inverse.run(stream, spectrum, out, work, error);
    }

    bool richardson_lucy() const {
        const GpSpectralLayout &l = filter.layout;
        float *estimate = volume(0), *observed = volume(1), *filtered = volume(2);
        // In place if nothing is repeated, which keeps more of the work in the cache.
        float *ratio =
            gp_extent_count(l.period) == gp_extent_count(l.transform) ? filtered : volume(3);
        Grid grid = volume_grid(l.transform);
        bool ok = true;
        for (int i = 0; ok && i < l.iterations; i++)
            ok = convolve(estimate, filtered, false) &&
                 launch(stream, iterate<true>, grid, error, l, filtered, observed, ratio) &&
                 convolve(ratio, filtered, true) &&
                 launch(stream, iterate<false>, grid, error, l, filtered, estimate, estimate);
        return ok;
    }
};

} // namespace

GpPrepared *cuda_prepare_spectral_filter(GpDevice *device, const GpSpectralSpec *spec,
                                         GError **error) {
    auto finalize = [](GpPrepared *base) {
        reinterpret_cast<SpectralFilter *>(base)->forward.clear();
        reinterpret_cast<SpectralFilter *>(base)->inverse.clear();
    };
    g_autoptr(GpPrepared) prepared =
        static_cast<GpPrepared *>(gp_prepared_new(device, sizeof(SpectralFilter), finalize));
    auto *filter = reinterpret_cast<SpectralFilter *>(prepared);
    const GpExtent &size = filter->layout.transform;
    if (!gp_spectral_lay_out(prepared, spec, &filter->layout, error) ||
        !filter->forward.init_real(size, CUFFT_R2C, error) ||
        !filter->inverse.init_real(size, CUFFT_C2R, error))
        return nullptr;
    filter->work_bytes =
        gp_round_up(std::max(filter->forward.work_bytes, filter->inverse.work_bytes), GP_ALIGNMENT);
    filter->spectrum_bytes =
        gp_round_up(gp_extent_count(gp_spectrum_extent(size)) * sizeof(float2), GP_ALIGNMENT);
    filter->volume_bytes = gp_round_up(gp_extent_count(size) * sizeof(float), GP_ALIGNMENT);
    prepared->scratch_bytes = GP_ALIGNMENT + filter->work_bytes + filter->spectrum_bytes +
                              (spec->method == GP_RICHARDSON_LUCY ? 4 : 1) * filter->volume_bytes;
    return std::exchange(prepared, nullptr);
}

bool cuda_spectral_filter(GpStream *stream, const GpSpectralArgs *args, GError **error) {
    Job job = {stream, *reinterpret_cast<const SpectralFilter *>(args->filter),
               static_cast<char *>(args->scratch), error};
    const GpSpectralLayout &l = job.filter.layout;
    auto *any_missing = static_cast<int *>(args->scratch);
    bool iterative = l.method == GP_RICHARDSON_LUCY;
    bool straight_out = !iterative && gp_extent_count(l.size) == gp_extent_count(l.transform) &&
                        reinterpret_cast<uintptr_t>(args->out) % GP_ALIGNMENT == 0;
    float *padded = job.volume(0);
    return clear(stream, any_missing, sizeof(int), error) &&
           launch(stream, load, volume_grid(l.transform), error, l, args->in, padded,
                  iterative ? job.volume(1) : nullptr, any_missing) &&
           (iterative ? job.richardson_lucy()
                      : job.convolve(padded, straight_out ? args->out : padded, false)) &&
           (straight_out ||
            launch(stream, store, volume_grid(l.size), error, l, padded, args->out)) &&
           launch(stream, spoil, {size_t(cuda_device(stream->device)->multiprocessors) * 4, 256},
                  error, l, args->in, args->out, any_missing);
}
