#include "frame/tags.h"
#include "kernels/memory.h"
#include "stages/common/bands.h"
#include "stages/spectral/pca_model.h"
#include "util/host_memory.h"

#include <stdatomic.h>

enum { SCORES, EIGENVALUES, VECTORS, MEAN, RECONSTRUCTED };

typedef struct {
    int64_t components;
    enum { EACH_FRAME, FIRST, RUNNING } fit;
    char *model;
    GpTemplate *save_model;
    bool whiten;
    GpPcaModel given;
    size_t bands;
    bool *used;
    GpPixels pixels;
    bool is_wide; /* the input is converted to float32 in scratch, less an offset for each band */
    double *given_on_device;
    struct {
        size_t moments, totals, model, weights, flags, scores, solver, outcome;
        size_t dead, offsets, narrowed;
    } at; /* in scratch */
} Pca;

/* What `fit: first` or `running` keeps of the frames that have one set of bands. */
typedef struct {
    size_t bands;
    bool *used;
    GpAllocation kept; /* the running totals, or the first model */
    GpAllocation dead; /* the bands that were dead in the first frame that was fitted */
    bool is_begun;
    atomic_bool fitted;
} Series;

enum { MOST_SERIES = 8 };

/* Later components are often so weak that whitening would magnify the rounding of float32 sums. */
enum { MOST_STRONG_COMPONENTS = 16 };

typedef struct {
    Series series[MOST_SERIES], *current;
} State;

/* What a frame's fit leaves in host scratch for `complete`. */
typedef struct {
    Series *series;
    GpFitOutcome outcome;
    double model[]; /* the first downloaded_bytes of it; then the frame's dead bands */
} Fit;

static const char *const fits[] = {"frame", "first", "running", NULL};

static const GpOption options[] = {
    {GP_OPTION(Pca, components, INTEGER), .min = 1, .max = GP_MAX_BANDS,
     .help =
         "How many to keep, up to the number of good bands or what `model` holds. Otherwise all."},
    {GP_OPTION(Pca, fit, CHOICE), .fallback = "frame", .choices = fits,
     .help =
         "Fit to each frame, to the first that has two valid pixels, or to all the frames so far."},
    {GP_OPTION(Pca, model, INPUT), .help = "Apply this saved model, and fit nothing."},
    {GP_OPTION(Pca, save_model, OUTPUT),
     .help = "Write the model here, as JSON, each time it changes."},
    {GP_OPTION(Pca, whiten, BOOL), .fallback = "false",
     .help = "Scale the scores to a variance of 1. A component without variance gives 0."},
    {0}};

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    Pca *self = stage->self;
    traits->is_ordered = self->fit != EACH_FRAME;
    if (!self->model && self->fit != FIRST)
        traits->needs_whole = "each block would get its own components; give fit: first or a model";
    traits->has_effect = self->save_model != NULL;
    if (self->model && (traits->is_ordered || self->save_model))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "a saved model is applied as it is; leave out fit and save_model");
    return true;
}

static bool load(const GpStage *stage, GError **error) {
    Pca *self = stage->self;
    return !self->model || gp_pca_model_read(self->model, &self->given, error);
}

static size_t weights_bytes(const Pca *self) {
    return 2 * self->bands * (1 + (size_t)self->components) * sizeof(float);
}

static GpPcaWeights weights_at(const Pca *self, void *memory) {
    float *start = memory, *half = start + self->bands * (1 + (size_t)self->components);
    return (GpPcaWeights){start, start + self->bands, half, half + self->bands};
}

static size_t model_bytes(const Pca *self) {
    return gp_pca_model_bytes(self->bands, (size_t)self->components);
}

/* How much of the model the host needs: all to save it, or its means and eigenvalues to warn. */
static size_t downloaded_bytes(const Pca *self) {
    size_t head_bytes = (1 + self->bands + (size_t)self->components) * sizeof(double);
    bool warns = self->whiten || self->pixels.dtype == GP_FLOAT32;
    return self->save_model ? model_bytes(self) : warns ? head_bytes : 0;
}

static GpPcaModel model_at(const Pca *self, void *memory) {
    return gp_pca_model_at(memory, self->bands, (size_t)self->components);
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    Pca *self = stage->self;
    const GpLayout *in = &stage->config.in[0];
    size_t bands = self->bands = gp_layout_size(in, 'b'), most = 0;
    if (!gp_bands_shape(stage, &self->used, error))
        return false;
    if (self->model && self->given.bands != bands)
        return gp_fail(error, GP_ERROR_CONFIG, "%s is a model for %zu bands; fit one to these",
                       self->model, self->given.bands);
    for (size_t band = 0; band < bands; band++) {
        if (self->model && !self->used[band] && !isnan(self->given.mean[band]))
            gp_warn(stage->warner, "bad_bands",
                    "band %zu is marked bad, but %s weighs it; fit a model without it", band,
                    self->model);
        most += self->used[band] = self->model ? !isnan(self->given.mean[band]) : self->used[band];
    }
    most = self->model ? MIN(most, self->given.components) : most;
    size_t components = self->components ? (size_t)self->components : MAX(most, 1);
    if (components > most)
        return gp_fail(error, GP_ERROR_CONFIG, "there cannot be %zu components; give at most %zu",
                       components, most);
    self->components = (int64_t)components;
    shape->out[SCORES].dtype = shape->out[RECONSTRUCTED].dtype = GP_FLOAT32;
    shape->out[SCORES].shape[in->rank - 1] = components;
    shape->out[EIGENVALUES] = (GpLayout){GP_FLOAT64, 1, {components}, "x"};
    shape->out[VECTORS] = (GpLayout){GP_FLOAT64, 2, {components, bands}, "yx"};
    shape->out[MEAN] = (GpLayout){GP_FLOAT64, 1, {bands}, "b"};
    return true;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    json_object_del(tags, "classes");
    if (json_object_get(tags, "nodata"))
        gp_tags_set_number(tags, "nodata", NAN);
    if (output == SCORES)
        gp_bands_drop_tags(tags);
    else if (output != RECONSTRUCTED)
        json_object_clear(tags);
}

/* The saved model may have more components than are wanted. */
static bool upload_given(const GpStage *stage, GpStageResources *resources, GError **error) {
    Pca *self = stage->self;
    g_autofree double *memory = gp_host_allocate(1, model_bytes(self), false, "the model", error);
    if (!memory)
        return false;
    GpPcaModel model = model_at(self, memory);
    memcpy(memory, self->given.pixels, (1 + model.bands + model.components) * sizeof(double));
    memcpy(model.vectors, self->given.vectors, model.components * model.bands * sizeof(double));
    self->given_on_device = gp_stage_upload(resources, memory, model_bytes(self), error);
    return self->given_on_device != NULL;
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    Pca *self = stage->self;
    if (!gp_bands_prepare(stage, resources, self->used, &self->pixels, error))
        return false;
    size_t *scratch = &resources->scratch_bytes;
    size_t dead_bytes = gp_dead_bands_bytes(self->pixels.bands);
    self->is_wide = gp_dtype_is_wide(self->pixels.dtype);
    if (self->is_wide) {
        self->pixels.dtype = GP_FLOAT32;
        self->at.offsets = gp_stage_add_scratch(scratch, self->bands * sizeof(double));
        self->at.narrowed =
            gp_stage_add_scratch(scratch, gp_layout_count(&stage->config.in[0]) * sizeof(float));
    }
    resources->host_scratch_bytes = sizeof(Fit) + downloaded_bytes(self) + dead_bytes;
    self->at.dead = gp_stage_add_scratch(scratch, dead_bytes);
    self->at.outcome = gp_stage_add_scratch(scratch, sizeof(GpFitOutcome));
    self->at.weights = gp_stage_add_scratch(scratch, weights_bytes(self));
    if (stage->wanted[RECONSTRUCTED] && !stage->wanted[SCORES])
        self->at.scores = gp_stage_add_scratch(scratch, gp_layout_bytes(&stage->shape.out[SCORES]));
    if (self->model)
        return upload_given(stage, resources, error);
    self->at.moments = gp_stage_add_scratch(scratch, gp_moments_bytes(self->pixels.bands));
    self->at.totals = gp_stage_add_scratch(scratch, gp_moments_bytes(self->pixels.bands));
    self->at.model = gp_stage_add_scratch(scratch, model_bytes(self));
    self->at.flags = gp_stage_add_scratch(scratch, self->pixels.count);
    self->at.solver = gp_stage_add_scratch(
        scratch, gp_components_scratch_bytes((size_t)self->pixels.bands, (size_t)self->components));
    return true;
}

/* Chooses the series of the frames with this plan's bands, which is begun if there is none. */
static bool fit_state(const GpStage *stage, void *data, bool holds_frames, GError **error) {
    State *state = data;
    GpDevice *device = stage->resources.device;
    const Pca *self = stage->self;
    Series *series = state->series, *end = series + MOST_SERIES;
    while (series < end && series->used &&
           (series->bands != self->bands || memcmp(series->used, self->used, self->bands) != 0))
        series++;
    if (series == end)
        return gp_fail(
            error, GP_ERROR_DATA,
            "the frames have had more than %d sets of bands or bad bands; use fit: frame",
            MOST_SERIES);
    state->current = series;
    if (series > state->series)
        gp_warn(
            stage->warner, "bands_changed",
            "the frame's bands or bad bands differ from those of the first, so it has a model "
            "of its own and its scores are not comparable; keep each kind to a series of its own");
    if (!series->used) {
        series->bands = self->bands;
        series->used = g_memdup2(self->used, self->bands);
    }
    size_t kept_bytes =
        self->fit == RUNNING ? gp_moments_bytes(self->pixels.bands) : model_bytes(self);
    return gp_device_reserve(device, &series->kept, kept_bytes, error) &&
           gp_device_reserve(device, &series->dead, gp_dead_bands_bytes(self->pixels.bands), error);
}

static GpComponentsArgs fitting(const Pca *self, const GpWork *work, const Series *series) {
    char *scratch = work->scratch;
    void *model = self->model                    ? self->given_on_device
                  : series && self->fit == FIRST ? series->kept.data
                                                 : scratch + self->at.model;
    bool is_running = series && self->fit == RUNNING;
    GpComponentsArgs args = {
        self->pixels,
        self->model || (series && series->fitted) ? NULL : (double *)(scratch + self->at.moments),
        is_running ? series->kept.data : scratch + self->at.totals,
        .restart = !(is_running && series->is_begun),
        .keeps_model = series && !is_running && series->is_begun,
        .whiten = self->whiten,
        .model = model_at(self, model),
        .weights = weights_at(self, scratch + self->at.weights),
        .outcome = (GpFitOutcome *)(scratch + self->at.outcome),
        .scratch = (double *)(scratch + self->at.solver),
        .offsets = self->is_wide ? (double *)(scratch + self->at.offsets) : NULL,
        .clears_noise = true};
    args.pixels.data = self->is_wide ? scratch + self->at.narrowed : work->in[0];
    return args;
}

static bool remove_offsets(const GpStage *stage, const GpWork *work, GError **error) {
    const Pca *self = stage->self;
    char *scratch = work->scratch;
    GpRemoveOffsetsArgs args = {.in = work->in[0],
                                .dtype = stage->config.in[0].dtype,
                                .nodata = stage->config.properties->nodata,
                                .pixels = self->pixels.count,
                                .bands = self->bands,
                                .offsets = (double *)(scratch + self->at.offsets),
                                .out = (float *)(scratch + self->at.narrowed)};
    return gp_enqueue(work->stream, remove_offsets, &args, error);
}

static int *dead_on_host(const Pca *self, const Fit *host) {
    return (int *)((const char *)host->model + downloaded_bytes(self));
}

/* Finds the frame's dead bands, and points `pixels` at those that the fit is to leave out. */
static bool find_dead_bands(const Pca *self, const GpWork *work, const Series *series,
                            GpPixels *pixels, GError **error) {
    int *on_host = dead_on_host(self, work->host_scratch);
    if (pixels->dtype != GP_FLOAT32 && !series) {
        on_host[pixels->bands] = 0;
        return true;
    }
    GpDeadBandsArgs args = {.pixels = *pixels,
                            .dead = (int *)((char *)work->scratch + self->at.dead),
                            .series_dead = series ? series->dead.data : NULL,
                            .series_pixels = series && series->is_begun ? series->kept.data : NULL,
                            .enough_pixels = self->fit == FIRST ? 2 : 1};
    pixels->dead = self->model ? NULL : series ? args.series_dead : args.dead;
    return gp_enqueue(work->stream, dead_bands, &args, error) &&
           gp_enqueue(work->stream, copy, on_host, args.dead, gp_dead_bands_bytes(pixels->bands),
                      GP_DOWNLOAD, error);
}

static bool project(const Pca *self, const GpWork *work, const GpComponentsArgs *fit,
                    GError **error) {
    int components = (int)self->components;
    float *scores =
        work->out[SCORES] ? work->out[SCORES] : (float *)((char *)work->scratch + self->at.scores);
    GpProjectArgs forward = {fit->pixels, fit->weights.centre, fit->weights.forward,
                             NULL,        components,          scores};
    GpProjectArgs backward = {
        {scores, GP_FLOAT32, fit->pixels.count, components, components, .used = NULL},
        NULL,
        fit->weights.backward,
        fit->weights.mean,
        (int)self->bands,
        work->out[RECONSTRUCTED]};
    return gp_enqueue(work->stream, project, &forward, error) &&
           (!backward.out || gp_enqueue(work->stream, project, &backward, error));
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const Pca *self = stage->self;
    GpStream *stream = work->stream;
    Fit *host = work->host_scratch;
    host->series = work->state ? ((State *)work->state)->current : NULL;
    GpComponentsArgs fit = fitting(self, work, host->series);
    if ((self->is_wide && !remove_offsets(stage, work, error)) ||
        !find_dead_bands(self, work, host->series, &fit.pixels, error))
        return false;
    GpMomentsArgs measure = {fit.pixels, fit.moments, (uint8_t *)work->scratch + self->at.flags,
                             .is_precise =
                                 self->whiten && self->components > MOST_STRONG_COMPONENTS};
    bool ok = (!fit.moments || gp_enqueue(stream, moments, &measure, error)) &&
              gp_enqueue(stream, components, &fit, error);
    if (ok && host->series)
        host->series->is_begun = true;
    const double *parts[] = {[EIGENVALUES] = fit.model.eigenvalues,
                             [VECTORS] = fit.model.vectors,
                             [MEAN] = fit.model.mean};
    for (int i = EIGENVALUES; ok && i <= MEAN; i++)
        ok =
            !work->out[i] || gp_enqueue(stream, copy, work->out[i], parts[i],
                                        gp_layout_bytes(&stage->shape.out[i]), GP_ON_DEVICE, error);
    return ok &&
           (!(work->out[SCORES] || work->out[RECONSTRUCTED]) || project(self, work, &fit, error)) &&
           gp_enqueue(stream, copy, &host->outcome, fit.outcome, sizeof host->outcome, GP_DOWNLOAD,
                      error) &&
           (!downloaded_bytes(self) || gp_enqueue(stream, copy, host->model, fit.model.pixels,
                                                  downloaded_bytes(self), GP_DOWNLOAD, error));
}

static void warn_of_dead_bands(const GpStage *stage, const int *dead, const GpPcaModel *model) {
    const Pca *self = stage->self;
    char names[96];
    gp_bands_name_dead(dead, self->used, self->bands, names, sizeof names);
    bool is_weighed = false;
    for (size_t band = 0; band < self->bands; band++)
        is_weighed |= self->used[band] && *dead++ && !isnan(model->mean[band]);
    if (is_weighed)
        gp_warn(stage->warner, "model_needs_dead_bands",
                "no pixel has a value in band %s, which the model weighs, so the scores are NaN; "
                "fit a model without that",
                names);
    else
        gp_warn(stage->warner, "dead_bands", "no pixel has a value in band %s, which is left out",
                names);
}

static void warn_of_whitening(const GpStage *stage, const GpPcaModel *model) {
    const Pca *self = stage->self;
    size_t rank = 0;
    while (rank < model->components && !gp_component_is_empty(model, rank))
        rank++;
    if (rank < model->components)
        gp_warn(stage->warner, "empty_components",
                "only %zu of the %zu components have any variance, so the others' whitened scores "
                "are 0; keep fewer, or fit to more pixels",
                rank, model->components);
    else if ((self->model || self->fit == FIRST) && *model->pixels < 2 * (double)rank)
        gp_warn(
            stage->warner, "few_pixels",
            "%.0f pixels understate the variance of the last of %zu components, so other frames' "
            "whitened scores are too large; keep fewer, or fit to more pixels",
            *model->pixels, rank);
}

static bool complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    const Pca *self = stage->self;
    const Fit *host = outcome->host_scratch;
    if (host->outcome == GP_MODEL_FAILED)
        return gp_fail(error, GP_ERROR_DATA,
                       "the covariance has no solution in float32; check that nodata is set");
    if (host->outcome == GP_MODEL_FITTED && self->fit == FIRST)
        host->series->fitted = true;
    GpPcaModel model = model_at(self, (double *)host->model);
    const int *dead = dead_on_host(self, host);
    if (dead[self->pixels.bands] > 0)
        warn_of_dead_bands(stage, dead, &model);
    if (self->whiten && *model.pixels >= 2)
        warn_of_whitening(stage, &model);
    if (host->outcome != GP_MODEL_FITTED || !self->save_model)
        return true;
    g_autofree char *path = gp_template_fill(self->save_model, outcome->frame, error);
    return path && gp_pca_model_write(path, &model, error);
}

static void clear(void *data) {
    Pca *self = data;
    g_free(self->given.pixels);
    g_free(self->used);
}

static void clear_state(void *data, GpDevice *device) {
    State *state = data;
    for (Series *series = state->series; series < state->series + MOST_SERIES; series++) {
        g_free(series->used);
        gp_device_release(device, &series->kept);
        gp_device_release(device, &series->dead);
    }
}

const GpStageType gp_pca_stage = {
    {"pca",
     "Principal components of the bands, fitted over all the other axes. `scores` has a band for "
     "each; `eigenvalues` are the sample covariance's, descending, and 0 past its rank; `vectors` "
     "is components x bands, and in each the first entry within 1e-4 of the largest magnitude is "
     "positive; `reconstructed` is the input from the kept components. Bands that are bad, or have "
     "no value in any pixel of the first frame fitted, are left out, and are NaN in `mean` and "
     "`reconstructed`. A pixel with a NaN in another band is left out of the fit and gives NaN, as "
     "does everything until there are two valid pixels.",
     options, sizeof(Pca)},
    .inputs = {{GP_SPECTRA_PORT, .keeps_precision = true}},
    .outputs = {[SCORES] = {"scores", .own_order = true},
                [EIGENVALUES] = {"eigenvalues", .own_order = true, .own_rows = true},
                [VECTORS] = {"vectors", .own_order = true, .own_rows = true},
                [MEAN] = {"mean", .own_order = true, .own_rows = true},
                [RECONSTRUCTED] = {"reconstructed"}},
    .state_size = sizeof(State),
    .declare = declare,
    .load = load,
    .shape = lay_out,
    .tag = tag,
    .prepare = prepare,
    .fit_state = fit_state,
    .enqueue = enqueue,
    .complete = complete,
    .clear = clear,
    .clear_state = clear_state,
};
