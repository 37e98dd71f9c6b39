/* Principal component analysis: fits a model to moments, and derives the projection's weights from
 * it. */
#pragma once

#include "kernels/ops/moments.h"

/* A view of gp_pca_model_bytes of memory. Bands that are dead or not used have a NaN mean and
 * weight 0. With fewer than two pixels, everything but the count is NaN. */
typedef struct {
    size_t bands, components;
    double *pixels;      /* the number of pixels that it was fitted to */
    double *mean;        /* one for each band */
    double *eigenvalues; /* one for each component, descending */
    double *vectors;     /* components x bands */
} GpPcaModel;

GP_PORTABLE size_t gp_pca_model_bytes(size_t bands, size_t components) {
    return (1 + bands) * (1 + components) * sizeof(double);
}

GP_PORTABLE GpPcaModel gp_pca_model_at(void *memory, size_t bands, size_t components) {
    double *start = (double *)memory;
    GpPcaModel model = {bands,     components,        start,
                        start + 1, start + 1 + bands, start + 1 + bands + components};
    return model;
}

/* Arguments for the project operation. `centre` and `forward` map the bands in use to scores;
 * `backward` and `mean` map scores to all the bands. */
typedef struct {
    float *centre, *forward, *mean, *backward;
} GpPcaWeights;

typedef enum { GP_MODEL_KEPT, GP_MODEL_FITTED, GP_MODEL_FAILED } GpFitOutcome;

typedef struct {
    GpPixels pixels; /* only its choice of bands is used, not its data */
    double *moments; /* NULL to use the model as it is; overflowed ones are zeroed */
    /* Running totals to which the moments are added. They have the same layout, but hold means, and
     * products about those means. */
    double *totals;
    bool restart;     /* take the totals as 0 */
    bool keeps_model; /* do not refit a model that has two pixels or more */
    bool whiten;
    GpPcaModel model;
    GpPcaWeights weights;
    GpFitOutcome *outcome;
    double *scratch;       /* gp_components_scratch_bytes */
    const double *offsets; /* what has been taken from each stored band of the pixels, or NULL */
    bool clears_noise;     /* a variance that rounding or the number of pixels explains becomes 0 */
} GpComponentsArgs;

typedef bool GpComponents(GpStream *stream, const GpComponentsArgs *args, GError **error);

GP_PORTABLE size_t gp_components_scratch_bytes(size_t used_bands, size_t components) {
    return (used_bands + 1) * (2 * used_bands + 4 * components + 8) * sizeof(double);
}

/* The rest is for back ends. */

GP_PORTABLE bool gp_components_are_due(const GpComponentsArgs *args) {
    return args->moments && !(args->keeps_model && *args->model.pixels >= 2);
}

/* If no band's square has overflowed, no product has. */
GP_PORTABLE bool gp_band_has_overflowed(const GpComponentsArgs *args, int band) {
    return !gp_band_is_dead(&args->pixels, band) &&
           !(args->moments[(1 + (size_t)args->pixels.bands) * (1 + (size_t)band)] < INFINITY);
}

GP_PORTABLE double gp_earlier_total(const GpComponentsArgs *args, size_t index) {
    return args->restart ? 0 : args->totals[index];
}

/* This frame's fraction of all the pixels, once it is added. */
GP_PORTABLE double gp_frame_share(const GpComponentsArgs *args) {
    return args->moments[0] / fmax(gp_earlier_total(args, 0) + args->moments[0], 1.0);
}

GP_PORTABLE double gp_frame_mean(const GpComponentsArgs *args, int band) {
    return args->moments[1 + band] / fmax(args->moments[0], 1.0);
}

GP_PORTABLE double gp_band_offset(const GpComponentsArgs *args, int band) {
    return args->offsets ? args->offsets[gp_stored_band(&args->pixels, band)] : 0;
}

/* How far this frame's mean is from that of the earlier ones. */
GP_PORTABLE double gp_mean_step(const GpComponentsArgs *args, int band) {
    return gp_band_offset(args, band) - gp_earlier_total(args, 1 + (size_t)band) +
           gp_frame_mean(args, band);
}

/* Merges one product into the totals. Update the products first, then the means, and last the
 * count, since each reads the old values of the later ones. */
GP_PORTABLE double gp_add_product(const GpComponentsArgs *args, int row, int column) {
    size_t index = 1 + (size_t)args->pixels.bands * (1 + (size_t)row) + (size_t)column;
    if (gp_band_is_dead(&args->pixels, row) || gp_band_is_dead(&args->pixels, column))
        return args->totals[index] = 0;
    double offsets = args->moments[0], steps = gp_earlier_total(args, 0) * gp_frame_share(args);
    for (int i = 0, band = row; i < 2; i++, band = column) {
        offsets *= gp_frame_mean(args, band) - gp_moments_centre(args->moments, band);
        steps *= gp_mean_step(args, band);
    }
    return args->totals[index] =
               gp_earlier_total(args, index) + args->moments[index] - offsets + steps;
}

GP_PORTABLE void gp_add_mean(const GpComponentsArgs *args, int band) {
    args->totals[1 + band] = gp_band_is_dead(&args->pixels, band)
                                 ? 0
                                 : gp_earlier_total(args, 1 + (size_t)band) +
                                       gp_frame_share(args) * gp_mean_step(args, band);
}

GP_PORTABLE void gp_store_mean(const GpComponentsArgs *args, int band) {
    args->model.mean[gp_stored_band(&args->pixels, band)] =
        gp_band_is_dead(&args->pixels, band) ? (double)NAN : args->totals[1 + band];
}

/* The variance of component `k`, from an eigenpair of the totals' products and their largest
 * eigenvalue. Each product is rounded in proportion to its two bands' deviations, so the noise in
 * an eigenvalue follows from the variances of the bands that its vector weighs. */
GP_PORTABLE double gp_component_variance(const GpComponentsArgs *args, size_t k, double pixels,
                                         double value, const double *vector, double largest) {
    size_t bands = (size_t)args->pixels.bands;
    double resolution = 0x1p-21 * sqrt((double)bands / fmax(pixels / 1024, 1.0)), noise = 0;
    for (size_t band = 0; value <= resolution * largest && band < bands; band++)
        noise += resolution * vector[band] * vector[band] * args->totals[(1 + bands) * (1 + band)];
    bool is_noise = (double)k + 1 >= pixels || value <= noise || value <= 1e-15 * largest;
    return args->clears_noise && is_noise ? 0 : fmax(value, 0.0) / (pixels - 1);
}

/* Whether whitening leaves component `k` out. A model from a file may not have had its noise
 * cleared. */
GP_PORTABLE bool gp_component_is_empty(const GpPcaModel *model, size_t k) {
    return model->eigenvalues[k] <= 1e-12 * model->eigenvalues[0] ||
           (*model->pixels >= 2 && (double)k + 1 >= *model->pixels);
}

/* Initialises element `index` of a model that is about to be fitted to `pixels`, or has too few. */
GP_PORTABLE void gp_blank_model(const GpPcaModel *model, size_t index, double pixels) {
    bool is_weight = model->pixels + index >= model->vectors && pixels >= 2;
    model->pixels[index] = index == 0 ? pixels : is_weight ? 0 : NAN;
}

/* Fixes an eigenvector's sign: its first entry within this margin of its largest magnitude is made
 * positive. */
#define GP_SIGN_MARGIN 1e-4

/* Sets the weights for component `k` and `band`. When whitening, a component with no variance gets
 * 0. */
GP_PORTABLE void gp_set_weight(const GpComponentsArgs *args, size_t k, size_t band) {
    const GpPcaModel *model = &args->model;
    double deviation = args->whiten ? sqrt(model->eigenvalues[k]) : 1;
    double scale = args->whiten && gp_component_is_empty(model, k) ? 0 : 1 / deviation;
    args->weights.backward[k * model->bands + band] =
        (float)(model->vectors[k * model->bands + band] * deviation);
    if (k == 0)
        args->weights.mean[band] = (float)model->mean[band];
    if (band >= (size_t)args->pixels.bands)
        return;
    size_t stored = (size_t)gp_stored_band(&args->pixels, (int)band);
    args->weights.forward[band * model->components + k] =
        (float)(model->vectors[k * model->bands + stored] * scale);
    if (k == 0)
        args->weights.centre[band] =
            gp_band_is_dead(&args->pixels, (int)band)
                ? 0
                : (float)(model->mean[stored] - gp_band_offset(args, (int)band));
}
