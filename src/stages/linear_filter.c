#include "stages/linear_filter.h"

/* A pass over memory takes about as long as this many taps. */
enum { PASS_TAPS = 50 };

static bool add_pass(GpStage *stage, GpDevice *device, const float *taps, GpExtent window,
                     GpExtent before, GError **error) {
    GpLinearFilter *filter = stage->self;
    GpCorrelateArgs *pass = &filter->passes[filter->pass_count++];
    if (filter->pass_count == 2)
        filter->scratch_offset =
            gp_stage_add_scratch(&stage->scratch_bytes, gp_layout_bytes(&stage->out[0]));
    pass->sliding =
        (GpSliding){filter->volumes.count, filter->volumes.size, window, before, filter->border};
    pass->taps =
        gp_stage_upload(stage, device, taps, gp_extent_count(window) * sizeof *taps, error);
    return pass->taps != NULL;
}

/* One pass with the product of the axes whose bits are in `chosen`, times `scale`. */
static bool add_product_pass(GpStage *stage, GpDevice *device, const GpTaps *axes, unsigned chosen,
                             double scale, GError **error) {
    double one = 1;
    GpTaps along[3];
    for (int i = 0; i < 3; i++)
        along[i] = chosen >> i & 1 ? axes[i] : (GpTaps){1, 0, &one};
    GpExtent window = {along[0].count, along[1].count, along[2].count};
    g_autofree float *taps = g_new(float, gp_extent_count(window));
    for (int z = 0; z < window.z; z++)
        for (int y = 0; y < window.y; y++)
            for (int x = 0; x < window.x; x++)
                taps[gp_extent_index(window, z, y, x)] =
                    (float)(scale * along[0].taps[z] * along[1].taps[y] * along[2].taps[x]);
    return add_pass(stage, device, taps, window,
                    (GpExtent){along[0].before, along[1].before, along[2].before}, error);
}

bool gp_linear_filter_separable(GpStage *stage, GpDevice *device, GpTaps axes[3], GError **error) {
    double together = 1, apart = 0, scale = 1;
    unsigned long_axes = 0;
    for (int i = 0; i < 3; i++) {
        together *= axes[i].count;
        apart += axes[i].count > 1 ? axes[i].count + PASS_TAPS : 0;
        scale *= axes[i].count > 1 ? 1 : axes[i].taps[0];
        long_axes |= (unsigned)(axes[i].count > 1) << i;
    }
    bool one_pass = long_axes == 0 || together + PASS_TAPS <= apart;
    bool ok = !one_pass || add_product_pass(stage, device, axes, long_axes, scale, error);
    for (int i = 2; ok && !one_pass && i >= 0; i--) {
        if (axes[i].count > 1) {
            ok = add_product_pass(stage, device, axes, 1U << i, scale, error);
            scale = 1;
        }
    }
    for (int i = 0; i < 3; i++)
        g_free(axes[i].taps);
    return ok;
}

/* The lines through the largest weight, reversed, if their product is the kernel as nearly as a
 * kernel stored in float32 can be. */
static bool factorise(const GpKernel *kernel, GpTaps axes[3]) {
    GpExtent size = kernel->size;
    size_t count = gp_extent_count(size), peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fabs(kernel->values[i]) > fabs(kernel->values[peak]) ? i : peak;
    const int sizes[] = {size.z, size.y, size.x};
    const size_t strides[] = {(size_t)size.y * (size_t)size.x, (size_t)size.x, 1};
    for (int axis = 0; axis < 3; axis++) {
        int length = sizes[axis];
        const double *line =
            kernel->values + peak - peak / strides[axis] % (size_t)length * strides[axis];
        axes[axis] = (GpTaps){length, (length - 1) / 2, g_new0(double, length)};
        for (int i = 0; i < length; i++)
            axes[axis].taps[length - 1 - i] =
                line[i * strides[axis]] / (axis > 0 ? kernel->values[peak] : 1);
    }
    double error = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        double product = 1, value = kernel->values[count - 1 - i];
        for (int axis = 0; axis < 3; axis++)
            product *= axes[axis].taps[i / strides[axis] % (size_t)sizes[axis]];
        error += (product - value) * (product - value);
        norm += value * value;
    }
    bool separable = error <= 2e-14 * norm;
    for (int axis = 0; !separable && axis < 3; axis++)
        g_free(axes[axis].taps);
    return separable;
}

bool gp_linear_filter_convolve(GpStage *stage, GpDevice *device, const GpKernel *kernel,
                               GpFilterMethod method, GError **error) {
    GpLinearFilter *filter = stage->self;
    GpExtent size = kernel->size;
    size_t count = gp_extent_count(size);
    GpTaps axes[3];
    if (method == GP_METHOD_AUTO && (size_t)size.z + size.y + size.x <= device->direct_taps &&
        factorise(kernel, axes))
        return gp_linear_filter_separable(stage, device, axes, error);
    if (method == GP_METHOD_DIRECT || (method == GP_METHOD_AUTO && count <= device->direct_taps)) {
        g_autofree float *reversed = g_new(float, count);
        for (size_t i = 0; i < count; i++)
            reversed[i] = (float)kernel->values[count - 1 - i];
        return add_pass(stage, device, reversed, size,
                        (GpExtent){(size.z - 1) / 2, (size.y - 1) / 2, (size.x - 1) / 2}, error);
    }
    GpSpectralSpec spec = {gp_volumes_filtered(&filter->volumes, kernel), size, kernel->values,
                           filter->border, .method = GP_CONVOLUTION};
    filter->spectral_volume = gp_extent_count(spec.size);
    stage->prepared = device->backend->prepare_spectral_filter(device, &spec, error);
    if (stage->prepared)
        filter->scratch_offset =
            gp_stage_add_scratch(&stage->scratch_bytes, stage->prepared->scratch_bytes);
    return stage->prepared != NULL;
}

static bool filter_volumes(const GpStage *stage, const GpWork *work, const float *in, float *out,
                           GError **error) {
    const GpLinearFilter *filter = stage->self;
    void *scratch = (char *)work->scratch + filter->scratch_offset;
    if (stage->prepared)
        return gp_volumes_filter((GpSpectralArgs){stage->prepared, in, out, scratch},
                                 filter->volumes.count * gp_extent_count(filter->volumes.size),
                                 filter->spectral_volume, work->stream, error);
    for (int i = 0; i < filter->pass_count; i++) {
        GpCorrelateArgs pass = filter->passes[i];
        pass.in = in;
        in = pass.out =
            (filter->pass_count - i) % 2 ? out : scratch; /* so that the last lands in `out` */
        if (!gp_enqueue(work->stream, correlate, &pass, error))
            return false;
    }
    return true;
}

bool gp_linear_filter_enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    return gp_volumes_enqueue(stage, &((const GpLinearFilter *)stage->self)->volumes, work,
                              filter_volumes, error);
}
