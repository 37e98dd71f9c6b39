#include "stages/common/input_survey.h"
#include "stages/filter/least_squares.h"
#include "stages/filter/volumes.h"
#include "util/host_memory.h"

typedef struct {
    GpKernel kernel;
    GpPrepared *filter;
    GpLeastSquares solver; /* in place of the filter, for conjugate gradients */
} Blur;

typedef struct {
    GArray *psf;
    enum { WIENER, RICHARDSON_LUCY, INVERSE, CONJUGATE_GRADIENT } method;
    double noise;
    int64_t iterations;
    bool accelerate, fill;
    GpBorder border;
    GArray *arrays; /* GpArray, as given */
    GArray *blurs;  /* one, or one for each band */
    GpVolumes volumes;
    GpInputSurvey survey;
} Deconvolve;

static const char *const methods[] = {"wiener", "richardson_lucy", "inverse", "conjugate_gradient",
                                      NULL};
static const char *const borders[] = {"reflect", "wrap", NULL};

static const GpOption options[] = {
    {GP_OPTION(Deconvolve, psf, ARRAYS), .required = true,
     .help =
         "The blur, along yx or zyx, with its centre at size//2. It is scaled to sum to 1. A list "
         "gives one for each band, and so does an array with the frame's bands."},
    {GP_OPTION(Deconvolve, method, CHOICE), .fallback = "wiener", .choices = methods,
     .help =
         "Wiener's gain is `conj(H) / (abs(H)^2 + noise)`. The inverse filter's is 1/H, or 0 where "
         "abs(H) is under 1e-6. Richardson-Lucy starts from the input, and takes negative pixels "
         "and negative values of the PSF as 0. Conjugate gradients minimise `abs(Hx - y)^2 + noise "
         "abs(x)^2` over the valid pixels."},
    {GP_OPTION(Deconvolve, noise, REAL), .fallback = "0.01", .max = INFINITY,
     .help = "For Wiener and conjugate gradients: the ratio of noise power to signal power."},
    {GP_OPTION(Deconvolve, iterations, INTEGER), .fallback = "20", .min = 1, .max = 100000,
     .help = "For Richardson-Lucy and conjugate gradients."},
    {GP_OPTION(Deconvolve, accelerate, BOOL), .fallback = "false",
     .help = "For Richardson-Lucy: add momentum, so that an iteration does the work of two or "
             "three. Noise grows sooner too."},
    {GP_OPTION(Deconvolve, fill, BOOL), .fallback = "false",
     .help = "For conjugate gradients: give missing pixels their estimates in place of NaN. Those "
             "fall to 0 further than the PSF reaches from valid pixels."},
    {GP_OPTION(Deconvolve, border, CHOICE), .fallback = "reflect", .choices = borders,
     .help = "`reflect` extends the frame by the size of the PSF on each side. For Wiener and "
             "inverse, the far side goes on to a fast FFT length. For conjugate gradients, H is "
             "`convolve` with this border."},
    {0}};

static void clear_blur(void *item) {
    g_free(((Blur *)item)->kernel.values);
    gp_prepared_free(((Blur *)item)->filter);
    gp_least_squares_clear(&((Blur *)item)->solver);
}

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    const Deconvolve *self = stage->self;
    traits->needs_whole = "each pixel depends on all the others; give an overlap of several PSFs";
    if (self->accelerate && self->method != RICHARDSON_LUCY)
        return gp_fail(
            error, GP_ERROR_CONFIG,
            "accelerate is for Richardson-Lucy; give method: richardson_lucy, or leave it out");
    if (self->fill && self->method != CONJUGATE_GRADIENT)
        return gp_fail(
            error, GP_ERROR_CONFIG,
            "fill is for conjugate gradients; give method: conjugate_gradient, or leave it out");
    return true;
}

static bool load(const GpStage *stage, GError **error) {
    Deconvolve *self = stage->self;
    self->blurs = g_array_new(FALSE, TRUE, sizeof(Blur));
    g_array_set_clear_func(self->blurs, clear_blur);
    self->arrays = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(GpArray)), self->psf->len);
    g_array_set_clear_func(self->arrays, (GDestroyNotify)gp_array_clear);
    for (guint i = 0; i < self->psf->len; i++)
        if (!gp_array_load_weights(&g_array_index(self->psf, GpArraySource, i),
                                   &g_array_index(self->arrays, GpArray, i), stage->warner, error))
            return false;
    return true;
}

/* Richardson-Lucy takes the PSF for probabilities, and diverges if any is negative, as in the wings
 * of a measured one. The PSF sums to 1 before and after. */
static void clip_negative(const GpStage *stage, GpKernel *psf) {
    size_t count = gp_extent_count(psf->size);
    double negative = 0;
    for (size_t i = 0; i < count; i++)
        negative -= fmin(psf->values[i], 0);
    for (size_t i = 0; i < count; i++)
        psf->values[i] = fmax(psf->values[i], 0) / (1 + negative);
    if (negative > 1e-6)
        gp_warn(stage->warner, "negative_psf",
                "the PSF has negative values, %.2g%% of its sum, which Richardson-Lucy takes as 0; "
                "if that is much, crop the PSF or average more beads",
                100 * negative);
}

static bool add_blur(const GpStage *stage, const GpArray *array, GError **error) {
    Deconvolve *self = stage->self;
    Blur blur = {0};
    if (!gp_volumes_kernel(stage, &self->volumes, array, &blur.kernel, error))
        return false;
    g_array_append_val(self->blurs, blur);
    double sum = 0, size = 0;
    for (size_t i = 0; i < gp_extent_count(blur.kernel.size); i++) {
        sum += blur.kernel.values[i];
        size += fabs(blur.kernel.values[i]);
    }
    if (!(fabs(sum) > 1e-9 * size))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "the PSF sums to 0; give one that can be scaled to 1");
    for (size_t i = 0; i < gp_extent_count(blur.kernel.size); i++)
        blur.kernel.values[i] /= sum;
    if (self->method == RICHARDSON_LUCY)
        clip_negative(stage, &blur.kernel);
    else if (size > 3 * fabs(sum))
        gp_warn(stage->warner, "negative_psf",
                "the PSF's negative values cancel most of its sum, so the result's scale is "
                "unsure; check the background that was subtracted from it");
    return true;
}

/* The position of an axis with a PSF for each band, or -1. Lists and .npy files do not name
 * their axes, so the first is tried too. */
static int band_axis(const GpStage *stage, const GpLayout *psf) {
    size_t bands = gp_layout_size(&stage->config.in[0], 'b');
    int named = gp_layout_find(psf, 'b');
    bool is_depth = psf->rank == 3 && gp_layout_find(&stage->config.in[0], 'z') >= 0 && named != 0;
    if (psf->rank < 3 || is_depth || gp_dtype_is_complex(psf->dtype))
        return -1;
    if (named > 0 && named < psf->rank - 1 && psf->shape[named] == bands)
        return named;
    return psf->shape[0] == bands ? 0 : named >= 0 && psf->shape[named] == bands ? named : -1;
}

static bool add_blurs(const GpStage *stage, const GpArray *array, GError **error) {
    const GpLayout *layout = &array->layout;
    int axis = band_axis(stage, layout);
    if (axis < 0)
        return add_blur(stage, array, error);
    size_t bands = layout->shape[axis], inner = gp_layout_span(layout, axis + 1, layout->rank);
    g_auto(GpArray) one = {gp_layout_move_axis(layout, axis, layout->rank - 1),
                           gp_host_new(double, gp_layout_count(layout) / bands, "the PSF", error)};
    if (!one.values)
        return false;
    one.layout.axes[--one.layout.rank] = '\0';
    for (size_t band = 0; band < bands; band++) {
        for (size_t i = 0; i < gp_layout_count(&one.layout); i++)
            one.values[i] = array->values[(i / inner * bands + band) * inner + i % inner];
        if (!add_blur(stage, &one, error))
            return false;
    }
    return true;
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    Deconvolve *self = stage->self;
    size_t bands = gp_layout_size(&stage->config.in[0], 'b');
    bool ok = (self->method != RICHARDSON_LUCY || gp_need_real(&stage->config.in[0], error)) &&
              gp_volumes_shape(stage, &self->volumes, error);
    for (guint i = 0; ok && i < self->arrays->len; i++)
        ok = (self->arrays->len == 1 ? add_blurs : add_blur)(
            stage, &g_array_index(self->arrays, GpArray, i), error);
    return ok && (self->blurs->len == 1 || self->blurs->len == bands ||
                  gp_fail(error, GP_ERROR_CONFIG,
                          "there are %u PSFs for %zu bands; give one, or one for each",
                          self->blurs->len, bands));
}

static bool prepare_blur(const Deconvolve *self, GpDevice *device, Blur *blur, GError **error) {
    GpSpectralSpec spec = {.size = gp_volumes_filtered(&self->volumes, &blur->kernel),
                           .kernel_size = blur->kernel.size,
                           .kernel = blur->kernel.values,
                           .border = self->border,
                           .method = self->method == RICHARDSON_LUCY ? GP_RICHARDSON_LUCY
                                     : self->method == INVERSE       ? GP_INVERSE
                                                                     : GP_WIENER,
                           .noise = self->noise,
                           .iterations = (int)self->iterations,
                           .accelerates = self->accelerate};
    if (self->method == CONJUGATE_GRADIENT)
        return gp_least_squares_prepare(&blur->solver, device, &spec, self->fill, error);
    blur->filter = device->backend->prepare_spectral_filter(device, &spec, error);
    return blur->filter != NULL;
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    Deconvolve *self = stage->self;
    size_t scratch_bytes = 0;
    for (guint i = 0; i < self->blurs->len; i++) {
        Blur *blur = &g_array_index(self->blurs, Blur, i);
        if (!prepare_blur(self, resources->device, blur, error))
            return false;
        scratch_bytes = MAX(scratch_bytes, blur->filter ? blur->filter->scratch_bytes
                                                        : blur->solver.scratch_bytes);
    }
    gp_volumes_add_scratch(stage, &self->volumes, resources, scratch_bytes);
    gp_input_survey_prepare(&self->survey, resources);
    return true;
}

static bool filter_volumes(const GpStage *stage, const GpWork *work, const float *in, float *out,
                           GError **error) {
    const Deconvolve *self = stage->self;
    size_t each = self->volumes.count / self->blurs->len * gp_extent_count(self->volumes.size);
    char *scratch = (char *)work->scratch + self->volumes.filter_offset;
    bool ok = true;
    for (size_t i = 0; ok && i < self->blurs->len; i++, in += each, out += each) {
        const Blur *blur = &g_array_index(self->blurs, Blur, i);
        size_t volume = gp_extent_count(gp_volumes_filtered(&self->volumes, &blur->kernel));
        if (blur->filter)
            ok = gp_volumes_filter((GpSpectralArgs){blur->filter, in, out, scratch}, each, volume,
                                   work->stream, error);
        for (size_t done = 0; ok && !blur->filter && done < each; done += volume)
            ok = gp_least_squares_enqueue(&blur->solver, work->stream, in + done, out + done,
                                          scratch, error);
    }
    return ok;
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const Deconvolve *self = stage->self;
    return gp_input_survey_enqueue(&self->survey, stage, work, error) &&
           gp_volumes_enqueue(stage, &self->volumes, work, filter_volumes, error);
}

static bool complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    gp_warn_of_outlier(stage, outcome->host_scratch);
    /* Noise about a background of 0 makes up to half of the pixels negative. */
    if (((const Deconvolve *)stage->self)->method == RICHARDSON_LUCY &&
        gp_survey_negative_share(outcome->host_scratch) > 2.0 / 3)
        gp_warn(stage->warner, "negative_input",
                "most pixels are negative, and Richardson-Lucy takes those as 0; give it counts, "
                "or use method: wiener");
    return true;
}

static void clear(void *data) {
    Deconvolve *self = data;
    g_clear_pointer(&self->blurs, g_array_unref);
    g_clear_pointer(&self->arrays, g_array_unref);
}

const GpStageType gp_deconvolve_stage = {
    {"deconvolve",
     "Undoes a known blur in each band. Results are never clipped. A NaN stays NaN in the result. "
     "Conjugate gradients leave it out, and the other methods bridge it from its neighbours.",
     options, sizeof(Deconvolve)},
    .inputs = {{GP_VOLUME_AXES, .first = 'b'}}, /* so that each PSF's volumes lie together */
    .scale = GP_SCALE_KEPT,
    .declare = declare,
    .load = load,
    .shape = lay_out,
    .prepare = prepare,
    .enqueue = enqueue,
    .never_refuses = true,
    .complete = complete,
    .clear = clear,
};
