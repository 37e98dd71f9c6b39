/* Principal components on the host: fitting them, and their file. */
#pragma once

#include "core/error.h"

/* A view of gp_pca_model_bytes of memory. Bands that are not used have a NaN mean and weight 0.
 * With fewer than two pixels, everything but the count is NaN. */
typedef struct {
    size_t bands, components;
    double *pixels;      /* how many it was fitted to */
    double *mean;        /* bands */
    double *eigenvalues; /* components, descending */
    double *vectors;     /* components x bands */
} GpPcaModel;

size_t gp_pca_model_bytes(size_t bands, size_t components);
GpPcaModel gp_pca_model_at(void *memory, size_t bands, size_t components);

/* Turns the device's moments, in place, into totals: the count, the means, and the products about
 * them. */
void gp_pca_centre(double *moments, size_t used_bands);
void gp_pca_merge(double *totals, const double *more, size_t used_bands);

/* It fails only if the solver does. */
bool gp_pca_fit(const double *totals, const bool *used, const GpPcaModel *model);

/* Free `model->pixels` with g_free, even after a failure. */
bool gp_pca_model_read(const char *path, GpPcaModel *model, GError **error);
bool gp_pca_model_write(const char *path, const GpPcaModel *model, GError **error);
