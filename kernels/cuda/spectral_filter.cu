#include "kernels/cuda/spectral_filter.cuh"

namespace {

// On a small grid, since it usually has nothing to do.
__global__ void spoil(const __grid_constant__ GpSpectralLayout l, const float *in, float *out,
                      const int *any_missing) {
    for (size_t row = blockIdx.x; *any_missing && row < size_t(l.period.z) * l.period.y;
         row += gridDim.x)
        for (int x = threadIdx.x; x < l.period.x; x += blockDim.x)
            gp_spectral_spoil(&l, in, out, int(row / l.period.y), int(row % l.period.y), x);
}

} // namespace

// Scratch holds the flag, and then what the way needs.
GpPrepared *cuda_prepare_spectral_filter(GpDevice *device, const GpSpectralSpec *spec,
                                         GError **error) {
    GpSpectralLayout layout;
    if (!gp_spectral_lay_out(spec, &layout, error))
        return nullptr;
    GpPrepared *prepared = nullptr;
    GError *problem = nullptr;
    for (auto *prepare : {prepare_spectral_tiles, prepare_spectral_plane, prepare_spectral_library})
        if (!prepared && !problem)
            prepared = prepare(device, spec, layout, &problem);
    if (prepared)
        prepared->scratch_bytes += GP_ALIGNMENT;
    else
        g_propagate_error(error, problem);
    return prepared;
}

bool cuda_spectral_filter(GpStream *stream, const GpSpectralArgs *args, GError **error) {
    const auto *filter = reinterpret_cast<const SpectralFilter *>(args->filter);
    auto *any_missing = static_cast<int *>(args->scratch);
    GpSpectralArgs own = *args;
    own.scratch = static_cast<char *>(args->scratch) + GP_ALIGNMENT;
    return clear(stream, any_missing, sizeof(int), error) &&
           filter->run(stream, own, any_missing, error) &&
           launch(stream, spoil, {size_t(cuda_device(stream->device)->multiprocessors) * 4, 256},
                  error, filter->layout, args->in, args->out, any_missing);
}
