/* The nearest reference spectrum to each pixel, by angle or by Euclidean distance. A matrix product
 * scores all the references, with a known error bound. Each that could be the nearest is then
 * measured from the difference of the two vectors, since the product is imprecise where they are
 * alike. The first of equally near references is chosen. */
#pragma once

#include "kernels/ops/pixels.h"

typedef struct {
    size_t pixels;
    int bands, references;
    const float *library;   /* host; for angles, a unit vector for each reference */
    float limit;            /* of the angle or distance, for a pixel to have a class */
    bool every_angle;       /* whether `angles` will be wanted */
    bool allows_dead_bands; /* whether GpPixels.dead may be set; it must be of the same frame */
    bool is_euclidean;      /* then there are no `angles` */
    /* For distances: a power of two by which the library has been multiplied, and the pixels will
     * be, so that squares stay within float32's range. */
    float scale;
    bool is_planar; /* the cube is; then only the nearest angle is found, within the limits below */
} GpNearestSpec;

enum {
    GP_MOST_PLANAR_BANDS = 512,
    GP_MOST_PLANAR_REFERENCES = 64,
    GP_MOST_PLANAR_PIXELS = 1 << 29,
    GP_MOST_PLANAR_SLAB = 1 << 30, /* stored bands x GpPixels.inner */
};

typedef struct {
    GpPrepared *search;
    GpPixels pixels;
    /* Any may be NULL. A pixel has class 0 and NaN for the rest if it is not finite, if it is zero
     * and so has no angle, or if its scaled distance's square overflows. */
    uint16_t *classes; /* from 1, and 0 beyond the limit */
    float *distance;   /* or angle, to the nearest */
    float *angles;
    void *scratch;
} GpNearestArgs;

typedef GpPrepared *GpPrepareNearestSpectrum(GpDevice *device, const GpNearestSpec *spec,
                                             GError **error);
typedef bool GpNearestSpectrum(GpStream *stream, const GpNearestArgs *args, GError **error);

/* The power of two that brings `magnitude` into [0.5, 1), as far as float32 allows; 1 for 0. */
float gp_power_of_two_scale(double magnitude);

/* The rest is for back ends. */

/* A library about its mean m, so that the product's error follows the spectra's differences and not
 * what they have in common. The nearest reference r to a pixel p has the highest score
 *
 *     zoom (p - m) . centred[r] + biases[r],   where centred[r] = zoom (r - m)
 *
 * For unit vectors the bias is m . (r - m), and for distances it is -|centred[r]|^2 / 2. */
typedef struct {
    float *mean, *biases, *centred; /* host */
    float zoom;   /* 1 for angles, and otherwise a power of two that keeps the radius under 1 */
    float radius; /* the greatest length in `centred` */
} GpCentredLibrary;

bool gp_centre_library(const GpNearestSpec *spec, GpCentredLibrary *library, GError **error);
void gp_centred_library_clear(GpCentredLibrary *library);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpCentredLibrary, gp_centred_library_clear)

/* Makes a reference a unit vector over the bands that are not dead, or 0 if it is 0 in those. */
GP_PORTABLE void gp_live_reference(const GpPixels *pixels, const float *library, size_t reference,
                                   float *live_library) {
    size_t first = reference * (size_t)pixels->bands;
    double squares = 0;
    for (int band = 0; band < pixels->bands; band++)
        squares += pixels->dead[band] ? 0 : (double)library[first + band] * library[first + band];
    double scale = squares > 0 ? 1 / sqrt(squares) : 0;
    for (int band = 0; band < pixels->bands; band++)
        live_library[first + band] =
            pixels->dead[band] ? 0 : (float)(library[first + band] * scale);
}

/* The error bound of the product's cosines. Any reference within it of the largest could be the
 * nearest. */
GP_PORTABLE float gp_cosine_margin(int bands) {
    return 3e-6F + 2e-8F * (float)bands;
}

/* Whether `cosine` gives the angle to within 5e-5 rad, despite that error. */
GP_PORTABLE bool gp_cosine_is_enough(float cosine, int bands) {
    float sine = gp_cosine_margin(bands) / 5e-5F;
    return 1 - cosine * cosine > sine * sine;
}

/* The angle between two unit vectors, from the squared lengths of their difference and sum. */
GP_PORTABLE float gp_angle_between(float difference, float sum) {
    return 2 * atan2f(sqrtf(difference), sqrtf(sum));
}

/* A distance in the pixels' units, from its square in scaled ones. */
GP_PORTABLE float gp_distance_of(float squares, float scale) {
    return squares < INFINITY ? sqrtf(squares) / scale : NAN;
}

GP_PORTABLE void gp_nearest_store(const GpNearestArgs *args, size_t pixel, int reference,
                                  float distance, float limit) {
    if (args->classes)
        args->classes[pixel] = (uint16_t)(distance <= limit ? reference + 1 : 0);
    if (args->distance)
        args->distance[pixel] = distance;
}
