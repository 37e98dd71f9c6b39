#include "kernels/cpu/cpu.h"
#include "kernels/cpu/pixels.h"

enum { LANES = 8, MOST_BATCH = 256 };

/* Scratch holds each worker's scores. For a cube with dead bands, the library's unit vectors or
 * biases over the live ones follow. */
typedef struct {
    GpPrepared base;
    GpNearestSpec spec;       /* with the library on the device */
    GpCentredLibrary centred; /* for distances; likewise */
    size_t batch, score_count;
} Search;

static bool upload_centred(Search *search, const GpNearestSpec *spec, GError **error) {
    g_auto(GpCentredLibrary) host = {0};
    if (!gp_centre_library(spec, &host, error))
        return false;
    size_t bands = (size_t)spec->bands, references = (size_t)spec->references;
    GpPrepared *base = &search->base;
    GpCentredLibrary *own = &search->centred;
    own->zoom = host.zoom;
    own->mean = gp_prepared_upload(base, host.mean, bands * sizeof(float), error);
    if (own->mean)
        own->biases = gp_prepared_upload(base, host.biases, references * sizeof(float), error);
    if (own->biases)
        own->centred =
            gp_prepared_upload(base, host.centred, references * bands * sizeof(float), error);
    return own->centred != NULL;
}

GpPrepared *cpu_prepare_nearest_spectrum(GpDevice *device, const GpNearestSpec *spec,
                                         GError **error) {
    g_autoptr(GpPrepared) prepared = gp_prepared_new(device, sizeof(Search), NULL);
    Search *search = (Search *)prepared;
    size_t references = (size_t)spec->references;
    search->spec = *spec;
    search->spec.library = gp_prepared_upload(
        prepared, spec->library, references * (size_t)spec->bands * sizeof(float), error);
    search->batch = MIN(cpu_batch_pixels(spec->bands), MOST_BATCH);
    search->score_count = cpu_workers(device) * search->batch * references;
    size_t live_count = !spec->allows_dead_bands ? 0
                        : spec->is_euclidean     ? references
                                                 : references * (size_t)spec->bands;
    prepared->scratch_bytes = (search->score_count + live_count) * sizeof(float);
    bool ok = search->spec.library && (!spec->is_euclidean || upload_centred(search, spec, error));
    return ok ? g_steal_pointer(&prepared) : NULL;
}

/* Sums are kept in lanes, because the compiler may not reorder one sum to vectorise it. */
GP_PORTABLE bool normalise(float *spectrum, int bands) {
    double sums[LANES] = {0}, squares = 0;
    int band = 0;
    for (; band + LANES <= bands; band += LANES)
        for (int i = 0; i < LANES; i++)
            sums[i] += (double)spectrum[band + i] * spectrum[band + i];
    for (int i = 0; i < LANES; i++)
        squares +=
            sums[i] + (band + i < bands ? (double)spectrum[band + i] * spectrum[band + i] : 0);
    double scale = squares > 0 ? 1 / sqrt(squares) : 0;
    for (band = 0; band < bands; band++)
        spectrum[band] = (float)(spectrum[band] * scale);
    return squares > 0;
}

GP_PORTABLE float exact_angle(const float *a, const float *b, int bands) {
    float apart[LANES] = {0}, together[LANES] = {0}, difference = 0, sum = 0;
    int band = 0;
    for (; band + LANES <= bands; band += LANES) {
        for (int i = 0; i < LANES; i++) {
            apart[i] += (a[band + i] - b[band + i]) * (a[band + i] - b[band + i]);
            together[i] += (a[band + i] + b[band + i]) * (a[band + i] + b[band + i]);
        }
    }
    for (int i = 0; i < LANES; i++, band++) {
        difference += apart[i] + (band < bands ? (a[band] - b[band]) * (a[band] - b[band]) : 0);
        sum += together[i] + (band < bands ? (a[band] + b[band]) * (a[band] + b[band]) : 0);
    }
    return gp_angle_between(difference, sum);
}

/* The references that could be the nearest lie from `first` to `last`, and score `enough`. */
typedef struct {
    float enough;
    int first, last;
} Candidates;

/* These loops are vectorised, unlike the one that they shorten. */
GP_PORTABLE Candidates find_candidates(const float *scores, int references, float margin) {
    uint32_t largest = 0;
    for (int i = 0; i < references; i++)
        largest = MAX(largest, gp_sort_key(scores[i]));
    float enough = gp_key_value(largest) - margin;
    int first = INT_MAX, last = 0;
    for (int i = 0; i < references; i++) {
        int near = -(scores[i] >= enough);
        first = MIN(first, i | (~near & INT_MAX));
        last = MAX(last, i & near);
    }
    return (Candidates){enough, first, last};
}

GP_PORTABLE void choose(const GpNearestArgs *args, const GpNearestSpec *spec, size_t pixel,
                        const float *unit, const float *cosines) {
    Candidates near = find_candidates(cosines, spec->references, gp_cosine_margin(spec->bands));
    if (args->angles)
        near.first = 0, near.last = spec->references - 1;
    float least = NAN;
    int nearest = 0;
    for (int i = near.first; i <= near.last; i++) {
        bool candidate = cosines[i] >= near.enough;
        if (!candidate && !args->angles)
            continue;
        float angle =
            !unit ? NAN
            : !candidate && gp_cosine_is_enough(cosines[i], spec->bands)
                ? acosf(cosines[i])
                : exact_angle(unit, spec->library + (size_t)i * (size_t)spec->bands, spec->bands);
        if (args->angles)
            args->angles[pixel * (size_t)spec->references + (size_t)i] = angle;
        if (candidate && !(angle >= least)) {
            least = angle;
            nearest = i;
        }
    }
    gp_nearest_store(args, pixel, nearest, least, spec->limit);
}

static float *live_library(const GpNearestArgs *args) {
    return (float *)args->scratch + ((const Search *)args->search)->score_count;
}

static float live_bias(const GpPixels *pixels, const float *centred) {
    double squares = 0;
    for (int band = 0; band < pixels->bands; band++)
        squares += pixels->dead[band] ? 0 : (double)centred[band] * centred[band];
    return (float)(-squares / 2);
}

static void leave_out_dead_bands(const void *data, size_t begin, size_t end, int worker) {
    const GpNearestArgs *args = data;
    const Search *search = (const Search *)args->search;
    const GpNearestSpec *spec = &search->spec;
    for (size_t i = 0; gp_has_dead_bands(&args->pixels) && i < (size_t)spec->references; i++) {
        if (spec->is_euclidean)
            live_library(args)[i] =
                live_bias(&args->pixels, search->centred.centred + i * (size_t)spec->bands);
        else
            gp_live_reference(&args->pixels, spec->library, i, live_library(args));
    }
}

/* Returns the worker's dot products of `count` spectra with every reference. */
static float *multiply(const GpNearestArgs *args, const float *spectra, size_t count,
                       const float *library, int worker) {
    const Search *search = (const Search *)args->search;
    int bands = search->spec.bands, references = search->spec.references;
    float *products = (float *)args->scratch + (size_t)worker * search->batch * (size_t)references;
    cpu_blas_begin();
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)count, references, bands, 1, spectra,
                bands, library, bands, 0, products, references);
    cpu_blas_end();
    return products;
}

/* `dead` may be NULL. */
GP_PORTABLE float squared_distance(const float *spectrum, float scale, const float *other,
                                   const int *dead, int bands) {
    float sums[LANES] = {0}, squares = 0;
    int band = 0;
    for (; !dead && band + LANES <= bands; band += LANES) {
        for (int i = 0; i < LANES; i++) {
            float difference = spectrum[band + i] * scale - other[band + i];
            sums[i] += difference * difference;
        }
    }
    for (; band < bands; band++) {
        float difference = dead && dead[band] ? 0 : spectrum[band] * scale - other[band];
        squares += difference * difference;
    }
    for (int i = 0; i < LANES; i++)
        squares += sums[i];
    return squares;
}

/* Centres a spectrum in place, and returns the error bound of two of its scores. That is NaN for a
 * spectrum with no distance, which becomes 0. */
GP_PORTABLE float centre(const Search *search, const int *dead, float *spectrum) {
    const float *mean = search->centred.mean;
    int bands = search->spec.bands;
    float scale = search->spec.scale, zoom = search->centred.zoom,
          squares = squared_distance(spectrum, scale, mean, dead, bands);
    for (int band = 0; band < bands; band++)
        spectrum[band] = (spectrum[band] * scale - mean[band]) * zoom;
    if (!gp_is_finite(squares)) {
        memset(spectrum, 0, (size_t)bands * sizeof *spectrum);
        return NAN;
    }
    for (int band = 0; dead && band < bands; band++)
        spectrum[band] = dead[band] ? 0 : spectrum[band];
    return (float)(bands + 4) * 0x1p-23F * (sqrtf(squares) * zoom + 1);
}

CPU_VECTORIZED static void match_batch(const void *data, size_t begin, size_t end, int worker) {
    const GpNearestArgs *args = data;
    const Search *search = (const Search *)args->search;
    const GpNearestSpec spec = search->spec;
    const int *dead = gp_has_dead_bands(&args->pixels) ? args->pixels.dead : NULL;
    const float *biases = dead ? live_library(args) : search->centred.biases;
    size_t bands = (size_t)spec.bands;
    float spectra[CPU_BATCH_FLOATS], margins[MOST_BATCH] = {0};
    if (begin >= end || args->pixels.bands != spec.bands) /* for static analysis */
        return;
    for (size_t i = 0; i < end - begin; i++) {
        cpu_load_pixel(&args->pixels, begin + i, spectra + i * bands);
        margins[i] = centre(search, dead, spectra + i * bands);
    }
    float *scores = multiply(args, spectra, end - begin, search->centred.centred, worker);
    for (size_t pixel = begin; pixel < end; pixel++, scores += spec.references) {
        for (int i = 0; i < spec.references; i++)
            scores[i] += biases[i];
        Candidates near = find_candidates(scores, spec.references, margins[pixel - begin]);
        cpu_load_pixel(&args->pixels, pixel, spectra);
        float least = INFINITY;
        int nearest = 0;
        for (int i = near.first; i <= near.last; i++) {
            if (scores[i] < near.enough)
                continue;
            float squares = squared_distance(spectra, spec.scale, spec.library + (size_t)i * bands,
                                             dead, spec.bands);
            if (squares < least)
                least = squares, nearest = i;
        }
        gp_nearest_store(args, pixel, nearest, gp_distance_of(least, spec.scale), spec.limit);
    }
}

/* Gathers the spectra of a planar cube's pixels [begin, end), a few neighbours at a time. */
GP_PORTABLE void load_planes(const GpPixels *pixels, size_t begin, size_t end, float *out) {
    enum { RUN = 32 };
    size_t bands = (size_t)pixels->bands, period = pixels->period;
    size_t apart = pixels->inner > 1 ? 1 : (size_t)pixels->stored_bands;
    for (size_t pixel = begin, run; pixel < end; pixel += run, out += run * bands) {
        run = MIN(end - pixel, RUN);
        run = pixels->inner > 1 ? MIN(run, pixels->inner - pixel % pixels->inner) : run;
        run = period > 1 ? MIN(run, period - pixel % period) : run;
        size_t first = gp_pixel_offset(pixels, (unsigned)pixel), place = pixel % period;
        for (size_t band = 0; band < bands; band++) {
            size_t stored = (size_t)gp_stored_band(pixels, (int)band),
                   at = first + stored * pixels->inner;
            float row[RUN];
            for (size_t i = 0; i < run; i++)
                row[i] = pixels->dtype == GP_INT16
                             ? (float)((const int16_t *)pixels->data)[at + i * apart]
                         : pixels->dtype == GP_UINT16
                             ? (float)((const uint16_t *)pixels->data)[at + i * apart]
                             : ((const float *)pixels->data)[at + i * apart];
            for (size_t i = 0; pixels->scalings && i < run; i++) {
                GpScaling own = pixels->scalings[stored * period + place + (period > 1) * i];
                row[i] = (row[i] - own.offset) * own.gain;
            }
            for (size_t i = 0; i < run; i++)
                out[i * bands + band] = row[i];
        }
    }
}

CPU_VECTORIZED static void search_batch(const void *data, size_t begin, size_t end, int worker) {
    const GpNearestArgs *args = data;
    const Search *search = (const Search *)args->search;
    GpNearestSpec spec = search->spec;
    if (gp_has_dead_bands(&args->pixels))
        spec.library = live_library(args);
    size_t bands = (size_t)spec.bands, references = (size_t)spec.references;
    float units[CPU_BATCH_FLOATS];
    bool valid[MOST_BATCH];
    if (begin >= end || args->pixels.bands != spec.bands) /* for static analysis */
        return;
    bool gathers = args->pixels.inner > 1 || args->pixels.scalings;
    if (gathers)
        load_planes(&args->pixels, begin, end, units);
    for (size_t i = 0; i < end - begin; i++) {
        valid[i] = (gathers ? cpu_check_pixel(&args->pixels, units + i * bands)
                            : cpu_load_pixel(&args->pixels, begin + i, units + i * bands)) &&
                   normalise(units + i * bands, spec.bands);
        if (!valid[i])
            memset(units + i * bands, 0, bands * sizeof *units);
    }
    const float *cosines = multiply(args, units, end - begin, spec.library, worker);
    for (size_t i = 0; i < end - begin; i++)
        choose(args, &spec, begin + i, valid[i] ? units + i * bands : NULL,
               cosines + i * references);
}

bool cpu_nearest_spectrum(GpStream *stream, const GpNearestArgs *args, GError **error) {
    if (!cpu_blas_reserve(stream, error))
        return false;
    if (args->pixels.dead)
        cpu_launch(stream, leave_out_dead_bands, args, 1, 1);
    const Search *search = (const Search *)args->search;
    cpu_launch(stream, search->spec.is_euclidean ? match_batch : search_batch, args,
               args->pixels.count, search->batch);
    return true;
}
