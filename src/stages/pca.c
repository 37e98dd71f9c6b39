/* The device adds up moments and projects pixels. Between the two, the stream calls the host to
 * solve for the components, so both back ends get them from the same code. */
#include "stages/bands.h"
#include "stages/pca_model.h"

#include <stdatomic.h>

enum { SCORES, EIGENVALUES, VECTORS, MEAN, RECONSTRUCTED };

static const char *const outputs[] = {"scores", "eigenvalues",   "vectors",
                                      "mean",   "reconstructed", NULL};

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
    struct {
        size_t moments, model, weights, flags, scores;
    } host, device; /* offsets in each scratch */
} Pca;

typedef struct {
    size_t bands;
    bool *used;
    double *totals, *model;
    atomic_bool fitted;
} State;

/* At the start of host scratch. */
typedef struct {
    const Pca *self;
    State *state;
    bool measured, changed, failed;
} Job;

/* What the two projections read, in float32. */
typedef struct {
    float *centre, *forward, *mean, *backward;
} Weights;

static const char *const fits[] = {"frame", "first", "running", NULL};

static const GpOption options[] = {
    {GP_OPTION(Pca, components, INTEGER), .min = 1, .max = GP_MAX_BANDS,
     .help = "How many to keep. Otherwise all."},
    {GP_OPTION(Pca, fit, CHOICE), .fallback = "frame", .choices = fits,
     .help =
         "Fit to each frame, to the first that has two valid pixels, or to all the frames so far."},
    {GP_OPTION(Pca, model, INPUT), .help = "Apply this saved model, and fit nothing."},
    {GP_OPTION(Pca, save_model, OUTPUT),
     .help = "Write the model here, as JSON, each time it changes."},
    {GP_OPTION(Pca, whiten, BOOL), .fallback = "false",
     .help = "Scale the scores to a variance of 1."},
    {0}};

static bool load(GpStage *stage, GError **error) {
    Pca *self = stage->self;
    stage->ordered = self->fit != EACH_FRAME;
    stage->has_effect = self->save_model != NULL;
    if (self->model && (stage->ordered || self->save_model))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "a saved model is applied as it is; leave out fit and save_model");
    return !self->model || gp_pca_model_read(self->model, &self->given, error);
}

static size_t weights_bytes(const Pca *self) {
    return 2 * self->bands * (1 + (size_t)self->components) * sizeof(float);
}

static Weights weights_at(const Pca *self, void *memory) {
    float *start = memory, *half = start + self->bands * (1 + (size_t)self->components);
    return (Weights){start, start + self->bands, half, half + self->bands};
}

static GpPcaModel model_in(const Pca *self, const void *host_scratch) {
    return gp_pca_model_at((char *)host_scratch + self->host.model, self->bands,
                           (size_t)self->components);
}

static bool shape(GpStage *stage, GError **error) {
    Pca *self = stage->self;
    const GpLayout *in = &stage->in[0];
    size_t bands = self->bands = gp_layout_size(in, 'b'), most = 0;
    if (!gp_bands_shape(stage, &self->used, error))
        return false;
    if (self->model && self->given.bands != bands)
        return gp_fail(error, GP_ERROR_CONFIG, "%s is a model for %zu bands; fit one to these",
                       self->model, self->given.bands);
    for (size_t band = 0; band < bands; band++)
        most += self->used[band] = self->model ? !isnan(self->given.mean[band]) : self->used[band];
    most = self->model ? MIN(most, self->given.components) : most;
    size_t components = self->components ? (size_t)self->components : MAX(most, 1);
    if (components > most)
        return gp_fail(error, GP_ERROR_CONFIG, "there cannot be %zu components; give at most %zu",
                       components, most);
    self->components = (int64_t)components;
    stage->out[SCORES].dtype = stage->out[RECONSTRUCTED].dtype = GP_FLOAT32;
    stage->out[SCORES].shape[in->rank - 1] = components;
    stage->out[EIGENVALUES] = (GpLayout){GP_FLOAT64, 1, {components}, "x"};
    stage->out[VECTORS] = (GpLayout){GP_FLOAT64, 2, {components, bands}, "yx"};
    stage->out[MEAN] = (GpLayout){GP_FLOAT64, 1, {bands}, "b"};
    return true;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    if (output == SCORES)
        gp_bands_drop_tags(tags);
    else if (output != RECONSTRUCTED)
        json_object_clear(tags);
}

static bool prepare(GpStage *stage, GpDevice *device, GError **error) {
    Pca *self = stage->self;
    if (!gp_bands_prepare(stage, device, self->used, &self->pixels, error))
        return false;
    size_t *host = &stage->host_scratch_bytes, *scratch = &stage->scratch_bytes;
    size_t moments = self->model ? 0 : gp_moments_bytes(self->pixels.bands);
    gp_stage_add_scratch(host, sizeof(Job));
    self->host.moments = gp_stage_add_scratch(host, moments);
    self->host.model =
        gp_stage_add_scratch(host, gp_pca_model_bytes(self->bands, (size_t)self->components));
    self->host.weights = gp_stage_add_scratch(host, weights_bytes(self));
    self->device.moments = gp_stage_add_scratch(scratch, moments);
    self->device.weights = gp_stage_add_scratch(scratch, weights_bytes(self));
    self->device.flags = gp_stage_add_scratch(scratch, self->pixels.count);
    if (stage->wanted[RECONSTRUCTED] && !stage->wanted[SCORES])
        self->device.scores = gp_stage_add_scratch(scratch, gp_layout_bytes(&stage->out[SCORES]));
    return true;
}

/* A component with no variance has nothing to whiten, and gives 0. */
static void set_weights(const Pca *self, const GpPcaModel *model, Weights weights) {
    size_t components = (size_t)self->components;
    for (size_t k = 0; k < components; k++) {
        double deviation = self->whiten ? sqrt(model->eigenvalues[k]) : 1;
        double scale = self->whiten && model->eigenvalues[k] <= 1e-12 * model->eigenvalues[0]
                           ? 0
                           : 1 / deviation;
        for (size_t band = 0, used = 0; band < self->bands; used += self->used[band++]) {
            double weight = model->vectors[k * self->bands + band];
            weights.mean[band] = (float)model->mean[band];
            weights.backward[k * self->bands + band] = (float)(weight * deviation);
            if (self->used[band]) {
                weights.centre[used] = weights.mean[band];
                weights.forward[used * components + k] = (float)(weight * scale);
            }
        }
    }
}

static void copy_model(const GpPcaModel *to, const GpPcaModel *from) {
    memcpy(to->pixels, from->pixels, (1 + to->bands + to->components) * sizeof(double));
    memcpy(to->vectors, from->vectors, to->components * to->bands * sizeof(double));
}

static void solve(void *host_scratch) {
    Job *job = host_scratch;
    const Pca *self = job->self;
    State *state = job->state;
    GpPcaModel model = model_in(self, host_scratch);
    GpPcaModel kept =
        state ? gp_pca_model_at(state->model, model.bands, model.components) : self->given;
    double *totals = (double *)((char *)host_scratch + self->host.moments);
    if (job->measured && !(state && state->fitted)) {
        gp_pca_centre(totals, (size_t)self->pixels.bands);
        if (state && self->fit == RUNNING) {
            gp_pca_merge(state->totals, totals, (size_t)self->pixels.bands);
            totals = state->totals;
        }
        job->failed = !gp_pca_fit(totals, self->used, &model);
        job->changed = !job->failed && *model.pixels >= 2;
        if (state && self->fit == FIRST && job->changed) {
            copy_model(&kept, &model);
            state->fitted = true;
        }
    } else {
        copy_model(&model, &kept);
    }
    set_weights(self, &model, weights_at(self, (char *)host_scratch + self->host.weights));
}

static bool join_series(const Pca *self, State *state, GError **error) {
    if (!state->used) {
        state->bands = self->bands;
        state->used = g_memdup2(self->used, self->bands);
        state->totals = g_malloc0(gp_moments_bytes(self->pixels.bands));
        state->model = g_malloc0(gp_pca_model_bytes(self->bands, (size_t)self->components));
    }
    return (state->bands == self->bands && memcmp(state->used, self->used, self->bands) == 0) ||
           gp_fail(error, GP_ERROR_DATA,
                   "the frame's bands or bad bands differ from those of the first; use fit: frame");
}

static bool project(const GpStage *stage, const GpWork *work, GpPixels pixels, GError **error) {
    const Pca *self = stage->self;
    char *host = work->host_scratch, *scratch = work->scratch;
    int components = (int)self->components;
    Weights weights = weights_at(self, scratch + self->device.weights);
    float *scores =
        work->out[SCORES] ? work->out[SCORES] : (float *)(scratch + self->device.scores);
    GpProjectArgs forward = {pixels, weights.centre, weights.forward, NULL, components, scores};
    GpProjectArgs backward = {{scores, GP_FLOAT32, pixels.count, components, components, NULL},
                              NULL,
                              weights.backward,
                              weights.mean,
                              (int)self->bands,
                              work->out[RECONSTRUCTED]};
    return gp_enqueue(work->stream, copy, weights.centre, host + self->host.weights,
                      weights_bytes(self), GP_UPLOAD, error) &&
           gp_enqueue(work->stream, project, &forward, error) &&
           (!backward.out || gp_enqueue(work->stream, project, &backward, error));
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const Pca *self = stage->self;
    State *state = work->state;
    char *host = work->host_scratch, *scratch = work->scratch;
    if (state && !join_series(self, state, error))
        return false;
    bool measured = !self->model && !(state && state->fitted);
    *(Job *)host = (Job){self, state, .measured = measured};
    GpMomentsArgs args = {self->pixels, (double *)(scratch + self->device.moments),
                          (uint8_t *)scratch + self->device.flags};
    args.pixels.data = work->in[0];
    bool ok = !measured || (gp_enqueue(work->stream, moments, &args, error) &&
                            gp_enqueue(work->stream, copy, host + self->host.moments, args.moments,
                                       gp_moments_bytes(args.pixels.bands), GP_DOWNLOAD, error));
    ok = ok && gp_enqueue(work->stream, call, solve, host, error);
    GpPcaModel model = model_in(self, host);
    const double *parts[] = {
        [EIGENVALUES] = model.eigenvalues, [VECTORS] = model.vectors, [MEAN] = model.mean};
    for (int i = EIGENVALUES; ok && i <= MEAN; i++)
        ok = !work->out[i] || gp_enqueue(work->stream, copy, work->out[i], parts[i],
                                         gp_layout_bytes(&stage->out[i]), GP_UPLOAD, error);
    return ok && (!(work->out[SCORES] || work->out[RECONSTRUCTED]) ||
                  project(stage, work, args.pixels, error));
}

static bool conclude(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    const Pca *self = stage->self;
    const Job *job = outcome->host_scratch;
    if (job->failed)
        return gp_fail(error, GP_ERROR_DATA,
                       "the covariance has no solution in float32; check that nodata is set");
    if (!job->changed || !self->save_model)
        return true;
    g_autofree char *path = gp_template_fill(self->save_model, outcome->frame, error);
    GpPcaModel model = model_in(self, job);
    return path && gp_pca_model_write(path, &model, error);
}

static void clear(GpStage *stage) {
    Pca *self = stage->self;
    g_free(self->given.pixels);
    g_free(self->used);
}

static void clear_state(void *data, GpDevice *device) {
    State *state = data;
    g_free(state->used);
    g_free(state->totals);
    g_free(state->model);
}

const GpStageType gp_pca_stage = {
    {"pca",
     "Principal components of the bands. `scores` has a band for each; `eigenvalues` are the "
     "sample covariance's, "
     "descending; `vectors` is components x bands, and in each the first entry within 1e-4 of the "
     "largest magnitude "
     "is positive; `reconstructed` is the input from the kept components. Bad bands are left out, "
     "and are NaN in "
     "`mean` and `reconstructed`. A pixel with a NaN is left out of the fit and gives NaN, as does "
     "everything "
     "until there are two valid pixels.",
     options, sizeof(Pca)},
    .outputs = outputs,
    .stored_dtypes = GP_PIXEL_DTYPES,
    .bands = GP_BANDS_LAST,
    .own_order = 1U << SCORES,
    .state_size = sizeof(State),
    .load = load,
    .shape = shape,
    .tag = tag,
    .prepare = prepare,
    .enqueue = enqueue,
    .conclude = conclude,
    .clear = clear,
    .clear_state = clear_state,
};
