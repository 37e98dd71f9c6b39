/* kernels/ops/registration.h describes the method. What is kept of an image to match others with
 * is its record: one buffer with its levels, its smoothed pixels and its coarse spectrum. A file's
 * record is made when the stage is prepared, and a frame's is copied to the state. */
#include "kernels/memory.h"
#include "stages/common/fourier.h"
#include "stages/common/reference.h"
#include "util/host_memory.h"

enum { IMAGE, SHIFT };

typedef struct {
    char *reference;
    int border;
    enum { A_FILE, FIRST, PREVIOUS } kind;
    GpReference file;
    GpRegistrationGrid grid;
    GpFourier forward, inverse;
    size_t smooth_offset, spectrum_offset, record_bytes;
    struct {
        size_t record, image, coarse, correlation, partials, shift, fourier;
    } at; /* in scratch */
    GpDevice *device;
    GpAllocation file_record;
} Register;

typedef struct {
    int size[2];         /* of the reference; 0 until there is one */
    GpAllocation memory; /* its record, and then its own move */
} State;

static const char *const words[] = {"first", "previous", NULL}, *const borders[] = {
                                                                    "nan",    "reflect", "wrap",
                                                                    "mirror", "nearest", "constant",
                                                                    NULL};

static const GpOption options[] = {
    {GP_OPTION(Register, reference, INPUT), .fallback = "first", .stands_alone = true,
     .choices = words,
     .help = "What to move the frame onto: an image of its size, the series' first frame, or the "
             "previous frame as that was moved."},
    {GP_OPTION(Register, border, CHOICE), .fallback = "nan", .choices = borders,
     .help = "What comes in from beyond the edge: NaN, or as for the filters."},
    {0}};

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    Register *self = stage->self;
    self->kind = g_str_equal(self->reference, "first")      ? FIRST
                 : g_str_equal(self->reference, "previous") ? PREVIOUS
                                                            : A_FILE;
    traits->is_ordered = traits->gives_every_frame = self->kind != A_FILE;
    traits->needs_whole = "it moves a whole image; give overlap: 0 to move each block as one";
    return true;
}

static bool load(const GpStage *stage, GError **error) {
    Register *self = stage->self;
    return self->kind != A_FILE ||
           gp_reference_load(&self->file, &(GpArraySource){.path = self->reference}, error);
}

/* The least length from `size` on whose factors are up to 7, or a power of two that is near. */
static int quick_length(int size) {
    int power = 1 << g_bit_storage((gulong)size - 1);
    for (int length = size; length < power / 4 * 3; length++) {
        int rest = length;
        for (int factor = 2; factor <= 7; factor++)
            while (rest % factor == 0)
                rest /= factor;
        if (rest == 1)
            return length;
    }
    return size > 1 ? power : 1;
}

static bool match_file(const GpStage *stage, GError **error) {
    Register *self = stage->self;
    GpStage whole = {.config.is_block = false};
    const GpLayout *in = &stage->config.in[0];
    g_autofree char *given = gp_layout_describe(&self->file.array.layout);
    bool fits = gp_reference_match(&self->file, "reference", "", &whole, in, NULL);
    GpLayout own = fits ? gp_reference_layout(&self->file, &whole, in) : *in;
    return (fits && gp_layout_size(&own, 'y') == gp_layout_size(in, 'y') &&
            gp_layout_size(&own, 'x') == gp_layout_size(in, 'x')) ||
           gp_fail(error, GP_ERROR_CONFIG,
                   "reference is %s; give an image of %zu x %zu, or one with the frame's sizes",
                   given, gp_layout_size(in, 'y'), gp_layout_size(in, 'x'));
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    Register *self = stage->self;
    GpRegistrationGrid *grid = &self->grid;
    for (int axis = 0; axis < 2; axis++) {
        size_t size = gp_layout_size(&stage->config.in[0], "yx"[axis]);
        if (size > GP_LONGEST_SIDE)
            return gp_fail(error, GP_ERROR_DATA, "it takes up to %d pixels a side; split the frame",
                           GP_LONGEST_SIDE);
        grid->size[axis] = (int)size;
        grid->step[axis] = size >= 256 ? 2 : 1;
        grid->coarse[axis] = (int)gp_divide_up(size, (size_t)grid->step[axis]);
        grid->padded[axis] = quick_length(grid->coarse[axis]);
    }
    shape->out[IMAGE].dtype = gp_dtype_working(stage->config.in[0].dtype);
    shape->out[SHIFT] = (GpLayout){GP_FLOAT64, 2, {1, 2}, "yx"};
    return self->kind != A_FILE || match_file(stage, error);
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    json_object_del(tags, "classes");
    if (output == SHIFT) {
        json_object_clear(tags);
        json_object_set_new(tags, "columns", json_pack("[ss]", "dy", "dx"));
    }
}

static GpCondensed condensed_in(const Register *self, char *record) {
    return (GpCondensed){(GpLevels *)record, (float *)(record + self->smooth_offset)};
}

static bool make_record(const Register *self, GpStream *stream, GpPlanes planes, char *record,
                        char *scratch, GError **error) {
    GpCondenseArgs args = {.grid = self->grid,
                           .in = planes,
                           .out = condensed_in(self, record),
                           .coarse = (float *)(scratch + self->at.coarse),
                           .mean = (float *)(scratch + self->at.image),
                           .partials = (double *)(scratch + self->at.partials)};
    return gp_enqueue(stream, condense, &args, error) &&
           gp_fourier_enqueue(&self->forward, stream, args.coarse, record + self->spectrum_offset,
                              scratch + self->at.fourier, error);
}

/* Runs make_record on host values, and waits for it. */
static bool record_values(Register *self, GpPlanes planes, size_t scratch_bytes, GError **error) {
    GpDevice *device = self->device;
    size_t bytes = planes.count * gp_area(self->grid.size) * gp_dtype_size(planes.dtype);
    GpAllocation memory = {0};
    GpStream *stream = device->backend->new_stream(device, error);
    bool ok = stream && gp_device_reserve(device, &self->file_record, self->record_bytes, error) &&
              gp_device_reserve(device, &memory, scratch_bytes + bytes, error) &&
              device->backend->store(device, (char *)memory.data + scratch_bytes, planes.data,
                                     bytes, error);
    if (ok) {
        planes.data = (char *)memory.data + scratch_bytes;
        ok = make_record(self, stream, planes, self->file_record.data, memory.data, error);
        ok = device->backend->finish(stream, ok ? error : NULL) && ok;
    }
    if (stream)
        device->backend->free_stream(stream);
    gp_device_release(device, &memory);
    return ok;
}

static bool record_file(const GpStage *stage, size_t scratch_bytes, GError **error) {
    Register *self = stage->self;
    GpStage whole = {.config.is_block = false};
    GpLayout layout = gp_reference_layout(&self->file, &whole, &stage->config.in[0]);
    size_t count = gp_layout_bytes(&layout) / sizeof(float);
    g_autofree double *values =
        gp_reference_values(&self->file, &whole, &stage->config.in[0], &layout, error);
    g_autofree float *rounded = values ? gp_host_new(float, count, "the reference", error) : NULL;
    for (size_t i = 0; rounded && i < count; i++)
        rounded[i] = (float)values[i];
    GpPlanes planes = {layout.dtype, gp_layout_count(&layout) / gp_area(self->grid.size), rounded};
    return rounded && record_values(self, planes, scratch_bytes, error);
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    Register *self = stage->self;
    const GpRegistrationGrid *grid = &self->grid;
    GpFourierSpec forward = {
        .in = {GP_FLOAT32, 2, {(size_t)grid->coarse[0], (size_t)grid->coarse[1]}, "yx"},
        .axes = "yx",
        .lengths = {(size_t)grid->padded[0], (size_t)grid->padded[1]}};
    GpFourierSpec inverse = forward;
    inverse.in = gp_fourier_layout(&forward);
    inverse.inverse = true;
    self->device = resources->device;
    if (!gp_fourier_prepare(&self->forward, &forward, self->device, error) ||
        !gp_fourier_prepare(&self->inverse, &inverse, self->device, error))
        return false;
    size_t *total = &resources->scratch_bytes, image = gp_area(grid->size) * sizeof(float),
           spectrum = gp_layout_bytes(&inverse.in);
    gp_stage_add_scratch(&self->record_bytes, sizeof(GpLevels));
    self->smooth_offset = gp_stage_add_scratch(&self->record_bytes, image);
    self->spectrum_offset = gp_stage_add_scratch(&self->record_bytes, spectrum);
    self->at.record = gp_stage_add_scratch(total, self->record_bytes);
    /* Each of these three is done with before the next is written. */
    self->at.image = self->at.coarse = self->at.correlation =
        gp_stage_add_scratch(total, MAX(image, spectrum));
    self->at.partials = gp_stage_add_scratch(total, GP_PARTIALS_BYTES);
    self->at.shift = gp_stage_add_scratch(total, sizeof(GpShift));
    self->at.fourier =
        gp_stage_add_scratch(total, MAX(self->forward.scratch_bytes, self->inverse.scratch_bytes));
    resources->host_scratch_bytes = sizeof(GpShift);
    return self->kind != A_FILE || record_file(stage, *total, error);
}

/* Copies the frame's record to the state, which has no reference until all its work is queued. */
static bool keep_record(const Register *self, const GpWork *work, GError **error) {
    State *state = work->state;
    state->size[0] = 0;
    return gp_enqueue(work->stream, copy, state->memory.data,
                      (char *)work->scratch + self->at.record, self->record_bytes, GP_ON_DEVICE,
                      error);
}

static bool needs_new_reference(const GpStage *stage, const State *state) {
    const int *size = ((const Register *)stage->self)->grid.size;
    bool differs = memcmp(state->size, size, sizeof state->size) != 0;
    if (differs && state->size[0] > 0)
        gp_warn(stage->warner, "size_changed",
                "%d x %d cannot be moved onto %d x %d, so that frame is the new reference; keep "
                "each size to a series of its own",
                size[0], size[1], state->size[0], state->size[1]);
    return differs;
}

/* Growing loses the reference, but only frames of another size need more room. */
static bool fit_state(const GpStage *stage, void *data, bool holds_frames, GError **error) {
    State *state = data;
    size_t bytes = ((const Register *)stage->self)->record_bytes + 2 * sizeof(double);
    if (bytes > state->memory.bytes && needs_new_reference(stage, state))
        state->size[0] = 0;
    return gp_device_reserve(stage->resources.device, &state->memory, bytes, error);
}

static bool find_shift(const Register *self, const GpWork *work, char *reference, bool restarts,
                       GError **error) {
    char *scratch = work->scratch, *record = scratch + self->at.record;
    GpCrossPowerArgs product = {(GpComplex *)(reference + self->spectrum_offset),
                                (GpComplex *)(record + self->spectrum_offset),
                                (GpComplex *)(scratch + self->at.correlation),
                                gp_area(self->grid.padded)};
    GpFindShiftArgs args = {
        .grid = self->grid,
        .correlation = product.out,
        .reference = condensed_in(self, reference),
        .image = condensed_in(self, record),
        .out = (GpShift *)(scratch + self->at.shift),
        .table = work->out[SHIFT],
        .total = self->kind == PREVIOUS ? (double *)(reference + self->record_bytes) : NULL,
        .restarts = restarts,
        .partials = (double *)(scratch + self->at.partials)};
    return gp_enqueue(work->stream, cross_power, &product, error) &&
           gp_fourier_enqueue(&self->inverse, work->stream, product.out, product.out,
                              scratch + self->at.fourier, error) &&
           gp_enqueue(work->stream, find_shift, &args, error);
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const Register *self = stage->self;
    State *state = work->state;
    char *scratch = work->scratch;
    GpTranslateArgs move = {.size = {self->grid.size[0], self->grid.size[1]},
                            .in = {stage->config.in[0].dtype, stage->config.batch, work->in[0]},
                            .shift = (GpShift *)(scratch + self->at.shift),
                            .border = self->border ? (GpBorder)(self->border - 1) : GP_NEAREST,
                            .fills_with_nan = self->border == 0,
                            .out = work->out[IMAGE]};
    bool restarts = self->kind != A_FILE && needs_new_reference(stage, state);
    bool ok =
        make_record(self, work->stream, move.in, scratch + self->at.record, scratch, error) &&
        (!restarts || keep_record(self, work, error)) &&
        find_shift(self, work, self->kind == A_FILE ? self->file_record.data : state->memory.data,
                   restarts, error) &&
        (self->kind != PREVIOUS || restarts || keep_record(self, work, error)) &&
        (!move.out || gp_enqueue(work->stream, translate, &move, error)) &&
        gp_enqueue(work->stream, copy, work->host_scratch, move.shift, sizeof(GpShift), GP_DOWNLOAD,
                   error);
    if (ok && state)
        memcpy(state->size, self->grid.size, sizeof state->size);
    return ok;
}

static bool complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    if (!((const GpShift *)outcome->host_scratch)->is_match)
        gp_warn(stage->warner, "no_match",
                "a frame has nothing in common with its reference, so it is taken not to have "
                "moved; drop blank frames with keep, or give another reference");
    return true;
}

static void clear(void *data) {
    Register *self = data;
    gp_fourier_clear(&self->forward);
    gp_fourier_clear(&self->inverse);
    gp_reference_clear(&self->file);
    if (self->device)
        gp_device_release(self->device, &self->file_record);
}

static void clear_state(void *state, GpDevice *device) {
    gp_device_release(device, &((State *)state)->memory);
}

const GpStageType gp_register_stage = {
    {"register",
     "Moves the frame along y and x onto a reference, by phase correlation, to a fraction of a "
     "pixel. Slices and bands move together, and are matched by their mean, or that of their "
     "moduli. `shift` is a table of the move that was made, `dy` and `dx`.",
     options, sizeof(Register)},
    .inputs = {{.axes = "yx", .required = "yx", .stored_dtypes = GP_REGISTRATION_DTYPES}},
    .outputs = {[IMAGE] = {"image", .own_rows = true},
                [SHIFT] = {"shift", .own_order = true, .own_rows = true}},
    .state_size = sizeof(State),
    .scale = GP_SCALE_KEPT,
    .declare = declare,
    .load = load,
    .shape = lay_out,
    .tag = tag,
    .prepare = prepare,
    .fit_state = fit_state,
    .enqueue = enqueue,
    .never_refuses = true,
    .complete = complete,
    .clear = clear,
    .clear_state = clear_state,
};
