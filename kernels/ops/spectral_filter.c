#include "kernels/ops/spectral_filter.h"

#include "kernels/host_fft.h"
#include "util/host_memory.h"
#include "util/numeric.h"

/* Below this the inverse filter would amplify nothing but rounding. */
static const double LEAST_RESPONSE = 1e-6;

static bool has_small_factors(int length) {
    for (int factor = 2; factor <= 7; factor++)
        while (length % factor == 0)
            length /= factor;
    return length == 1;
}

static int fast_length(int length) {
    return has_small_factors(length) && (length % 2 == 0 || length < 64)
               ? length
               : (int)gp_fast_fft_length((size_t)length);
}

/* A tighter choice, for lengths that do not affect the result. */
static int least_fast_length(int length) {
    int fast = fast_length(length);
    for (int trial = (int)gp_round_up((size_t)length, 8); trial < fast - fast / 32; trial += 8)
        if (has_small_factors(trial) && trial % 49 != 0)
            return trial;
    return fast;
}

static void lay_out_axis(const GpSpectralSpec *spec, int size, int kernel, int *lead, int *period,
                         int *transform) {
    bool convolving = spec->method == GP_CONVOLUTION, wraps = spec->border == GP_WRAP;
    *lead = convolving ? (kernel - 1) / 2 : wraps || kernel == 1 ? 0 : kernel;
    *period = size + (convolving ? kernel - 1 : 2 * *lead);
    *transform = fast_length(*period);
    if (convolving || kernel == 1 || *transform == *period)
        return;
    /* Iterations reach no further than the kernel, so with that much repeated they are exact.
     * An inverse filter reaches everywhere, so its period must be the transform's. */
    if (spec->method == GP_RICHARDSON_LUCY)
        *transform = least_fast_length(*period + kernel);
    else if (wraps)
        *transform = *period;
    else
        *period = *transform;
}

/* In place, so rows have the length of the spectrum's. */
static bool transform_kernel(const GpDevice *device, const GpSpectralSpec *spec, GpExtent size,
                             double *spectrum) {
    GpExtent k = spec->kernel_size, padded = {size.z, size.y, 2 * gp_spectrum_extent(size).x};
    const double *tap = spec->kernel;
    for (int z = 0; z < k.z; z++)
        for (int y = 0; y < k.y; y++)
            for (int x = 0; x < k.x; x++)
                spectrum[gp_extent_index(padded, gp_modulo(z - k.z / 2, size.z),
                                         gp_modulo(y - k.y / 2, size.y),
                                         gp_modulo(x - k.x / 2, size.x))] += *tap++;
    return device->host_fft->real_volume(spectrum, size);
}

static GpComplex gain(const GpSpectralSpec *spec, const double *response, double scale) {
    if (spec->method == GP_CONVOLUTION || spec->method == GP_RICHARDSON_LUCY)
        return gp_complex((float)(response[0] * scale), (float)(response[1] * scale));
    double power = response[0] * response[0] + response[1] * response[1] +
                   (spec->method == GP_WIENER ? spec->noise : 0);
    scale = power > LEAST_RESPONSE * LEAST_RESPONSE ? scale / power : 0;
    return gp_complex((float)(response[0] * scale), (float)(-response[1] * scale));
}

bool gp_spectral_lay_out(const GpSpectralSpec *spec, GpSpectralLayout *l, GError **error) {
    *l = (GpSpectralLayout){spec->size,
                            spec->kernel_size,
                            .border = spec->border,
                            .method = spec->method,
                            .iterations = spec->iterations,
                            .accelerates = spec->accelerates};
    lay_out_axis(spec, l->size.z, l->kernel_size.z, &l->lead.z, &l->period.z, &l->transform.z);
    lay_out_axis(spec, l->size.y, l->kernel_size.y, &l->lead.y, &l->period.y, &l->transform.y);
    lay_out_axis(spec, l->size.x, l->kernel_size.x, &l->lead.x, &l->period.x, &l->transform.x);
    GpLayout padded = {GP_COMPLEX64,
                       3,
                       {(size_t)l->transform.z, (size_t)l->transform.y, (size_t)l->transform.x},
                       "zyx"};
    return gp_layout_complete(&padded, error);
}

GpComplex *gp_spectral_gains(const GpDevice *device, const GpSpectralSpec *spec, GpExtent transform,
                             GError **error) {
    size_t count = gp_extent_count(gp_spectrum_extent(transform));
    g_autofree double *spectrum = gp_host_new0(double, 2 * count, "the filter", NULL);
    g_autofree GpComplex *gains = gp_host_new(GpComplex, count, "the filter", NULL);
    if (!spectrum || !gains || !transform_kernel(device, spec, transform, spectrum)) {
        gp_set_error(error, GP_ERROR_MEMORY, "not enough host memory for a filter of %d x %d x %d",
                     transform.z, transform.y, transform.x);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        gains[i] = gain(spec, &spectrum[2 * i], 1 / (double)gp_extent_count(transform));
    return g_steal_pointer(&gains);
}

const GpComplex *gp_spectral_upload_gains(GpPrepared *prepared, const GpSpectralSpec *spec,
                                          GpExtent transform, GError **error) {
    g_autofree GpComplex *gains = gp_spectral_gains(prepared->device, spec, transform, error);
    size_t bytes = gp_extent_count(gp_spectrum_extent(transform)) * sizeof *gains;
    return gains ? gp_prepared_upload(prepared, gains, bytes, error) : NULL;
}
