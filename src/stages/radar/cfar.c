#include "frame/tags.h"
#include "stages/common/input_survey.h"

typedef struct {
    GpNumbers guard, train, border;
    double threshold_db, rank;
    enum { CELL_AVERAGING, ORDERED_STATISTIC } method;
    bool peaks;
    int64_t max_detections;
    json_t *columns;
    GpCfarArgs args;
    char batch_axes[GP_MAX_AXES + 1]; /* those that have a column in the table */
    size_t marks_offset;
    GpInputSurvey survey;
} Cfar;

enum { AUTO, WRAP, CLIP };

static const char *const methods[] = {"ca", "os", NULL}, *const borders[] = {"auto", "wrap", "clip",
                                                                             NULL};

static const char *const headings[] = {"seq",    "row",         "column",    "power",
                                       "snr_db", "doppler_bin", "range_bin", NULL};

#define CELLS .max = 1000, .min_count = 1, .max_count = 2, .unit = "cells"

static const GpOption options[] = {
    {GP_OPTION(Cfar, guard, INTEGERS), .fallback = "2", CELLS,
     .help = "Left out on each side of a cell; one number, or `[y, x]`."},
    {GP_OPTION(Cfar, train, INTEGERS), .fallback = "4", CELLS,
     .help = "Beyond those, on each side: the cells that give the noise level. It cannot be 0 "
             "along both axes."},
    {GP_OPTION(Cfar, threshold_db, REAL), .fallback = "15", .min = -100, .max = 200, .unit = "dB",
     .help = "How far above that level a detection is."},
    {GP_OPTION(Cfar, method, CHOICE), .fallback = "ca", .choices = methods,
     .help = "`ca` averages the training cells. `os` takes an ordered statistic, which other "
             "targets among them hardly raise."},
    {GP_OPTION(Cfar, rank, REAL), .fallback = "0.75", .positive = true, .max = 1,
     .help = "For `os`: of n training cells, it takes the ceil(rank n)th least."},
    {GP_OPTION(Cfar, peaks, BOOL), .fallback = "true",
     .help = "Keep only cells that none of their 8 neighbours exceeds."},
    {GP_OPTION(Cfar, border, CHOICES), .fallback = "auto", .choices = borders, .max_count = 2,
     .help = "For both axes, or `[y, x]`. `clip` trains only on cells inside the image. After a "
             "radar stage, `auto` wraps an axis only if it holds all the bins of an FFT; otherwise "
             "it is `wrap`."},
    {GP_OPTION(Cfar, max_detections, INTEGER), .fallback = "65536", .min = 1, .max = 1e9,
     .help = "A frame with more fails."},
    {GP_OPTION(Cfar, columns, JSON),
     .help = "Up to 7 more columns: for each heading, the id of an earlier stage with a real value "
             "for each cell, such as its range in metres."},
    {0}};

static size_t halo_rows(const Cfar *self) {
    return (size_t)MAX(self->args.radius[0], self->peaks);
}

static bool declare_columns(Cfar *self, GpStageTraits *traits, GError **error) {
    G_STATIC_ASSERT(GP_CFAR_MOST_MAPS < (int)GP_MAX_PORTS);
    if (json_object_size(self->columns) > GP_CFAR_MOST_MAPS)
        return gp_fail(error, GP_ERROR_CONFIG, "it takes up to %d columns", GP_CFAR_MOST_MAPS);
    traits->reads = g_new0(char *, GP_MAX_PORTS + 1);
    traits->reads[0] = g_strdup("");
    const char *heading = NULL;
    json_t *id = NULL;
    json_object_foreach(self->columns, heading, id) {
        if (strlen(heading) < 2 || g_strv_contains(headings, heading))
            return gp_fail(error, GP_ERROR_CONFIG,
                           "the heading '%s' is taken; choose another, of two letters or more",
                           heading);
        if (json_string_length(id) == 0)
            return gp_fail(error, GP_ERROR_CONFIG, "column %s needs an earlier stage's id",
                           heading);
        traits->reads[++self->args.map_count] = g_strdup(json_string_value(id));
    }
    return true;
}

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    Cfar *self = stage->self;
    GpCfarArgs *args = &self->args;
    *args = (GpCfarArgs){.peaks_only = self->peaks,
                         .threshold = pow(10, self->threshold_db / 10),
                         .rank = self->method == ORDERED_STATISTIC ? self->rank : 0};
    for (int axis = 0; axis < 2; axis++) {
        args->guard[axis] = (int)self->guard.at[axis % self->guard.count];
        args->radius[axis] = args->guard[axis] + (int)self->train.at[axis % self->train.count];
    }
    if (!declare_columns(self, traits, error))
        return false;
    return gp_cfar_cells(args) > 0 ||
           gp_fail(error, GP_ERROR_CONFIG, "there are no training cells; raise train");
}

/* A lone band is no batch, so it gets no column. */
static void choose_batch_columns(Cfar *self, const GpStageConfig *config) {
    const GpLayout *in = &config->in[0];
    for (int axis = 0; axis < config->batch_rank; axis++) {
        if (in->axes[axis] == 'b' && in->shape[axis] == 1)
            continue;
        self->batch_axes[self->args.batch_rank] = in->axes[axis];
        self->args.batch_shape[self->args.batch_rank++] = in->shape[axis];
    }
}

static bool wraps(const Cfar *self, const GpProperties *properties, int axis, size_t size) {
    int border = (int)self->border.at[axis % self->border.count];
    if (border != AUTO)
        return border == WRAP;
    if (!properties->is_range_doppler)
        return !properties->is_focused;
    /* A map that does not state its FFTs is taken to hold all of Doppler. */
    return axis == 0 ? properties->fft_rows == 0 || properties->fft_rows == (double)size
                     : properties->fft_columns == (double)size;
}

static bool check_maps(const GpStageConfig *config, GError **error) {
    GpLayout wanted = config->in[0];
    wanted.dtype = GP_FLOAT32;
    for (int i = 1; i < config->inputs; i++) {
        if (!gp_layout_equal(&config->in[i], &wanted)) {
            g_autofree char *given = gp_layout_describe(&config->in[i]);
            return gp_fail(
                error, GP_ERROR_CONFIG,
                "one of its columns reads %s; give real values with the input's axes and sizes",
                given);
        }
    }
    return true;
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    Cfar *self = stage->self;
    GpCfarArgs *args = &self->args;
    const GpStageConfig *config = &stage->config;
    size_t rows = gp_layout_size(&config->in[0], 'y'),
           columns = gp_layout_size(&config->in[0], 'x');
    if (MAX(rows, columns) > GP_LONGEST_SIDE)
        return gp_fail(error, GP_ERROR_DATA, "it takes up to %d cells a side; split the frame",
                       GP_LONGEST_SIDE);
    if (!check_maps(config, error))
        return false;
    args->is_complex = gp_dtype_is_complex(config->in[0].dtype);
    args->images = config->batch;
    args->rows = (int)rows, args->columns = (int)columns;
    args->first_row = (int)config->kept_first, args->end_row = (int)config->kept_end;
    args->most_rows = CLAMP(gp_cfar_lines(args) * columns, 1, (size_t)self->max_detections);
    args->has_bins = config->properties->is_range_doppler;
    args->offsets[0] = config->properties->row_offset;
    args->offsets[1] = config->properties->column_offset;
    args->wraps[0] = wraps(self, config->properties, 0, rows);
    args->wraps[1] = wraps(self, config->properties, 1, columns);
    if (args->wraps[0] && halo_rows(self) > 0)
        shape->needs_whole = "its border wraps around; give border: clip";
    if (!config->is_block && gp_cfar_extent(args, 0, true) <= args->guard[0] &&
        gp_cfar_extent(args, 1, true) <= args->guard[1])
        gp_warn(stage->warner, "no_training_cells",
                "a map of %zu x %zu has no training cells beyond the guard, so nothing can be "
                "detected; lower guard",
                rows, columns);
    choose_batch_columns(self, config);
    shape->out[0] = (GpLayout){GP_FLOAT64, 2, {args->most_rows, gp_cfar_width(args)}, "yx"};
    shape->halo.before = shape->halo.after = halo_rows(self);
    return true;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    const Cfar *self = stage->self;
    g_autoptr(json_t) filled = json_incref(json_object_get(tags, "filled_rows"));
    json_t *columns = json_array();
    for (size_t i = 0; i < gp_cfar_own_columns(&self->args); i++)
        json_array_append_new(columns, json_string(headings[i]));
    for (void *own = json_object_iter(self->columns); own;
         own = json_object_iter_next(self->columns, own))
        json_array_append_new(columns, json_string(json_object_iter_key(own)));
    for (const char *letter = self->batch_axes; *letter; letter++)
        json_array_append_new(columns, json_stringn(letter, 1));
    json_object_clear(tags);
    gp_tags_add_filled(tags, filled);
    json_object_set_new(tags, "columns", columns);
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    Cfar *self = stage->self;
    size_t lines = gp_cfar_lines(&self->args);
    gp_stage_add_scratch(&resources->scratch_bytes, (lines + 1) * sizeof *self->args.starts);
    self->marks_offset =
        gp_stage_add_scratch(&resources->scratch_bytes, lines * (size_t)self->args.columns);
    self->survey.samples_only = true;
    gp_input_survey_prepare(&self->survey, resources);
    return true;
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const Cfar *self = stage->self;
    GpCfarArgs args = self->args;
    args.in = work->in[0];
    for (int i = 0; i < args.map_count; i++)
        args.maps[i] = work->in[1 + i];
    args.table = work->out[0];
    args.found = work->table_rows[0];
    args.seq = (double)work->frame->seq;
    args.row_base = (double)work->first_row;
    args.starts = work->scratch;
    args.marks = (uint8_t *)work->scratch + self->marks_offset;
    return (args.is_complex || gp_input_survey_enqueue(&self->survey, stage, work, error)) &&
           gp_enqueue(work->stream, cfar, &args, error);
}

static bool complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    const GpCfarArgs *args = &((const Cfar *)stage->self)->args;
    if (!args->is_complex && gp_survey_negative_share(outcome->host_scratch) > 0.05)
        gp_warn(stage->warner, "negative_input",
                "the input has negative values, which count as 0; give it power, not decibels or "
                "signed samples");
    size_t found = outcome->table_rows[0];
    return found <= args->most_rows ||
           gp_fail(error, GP_ERROR_DATA,
                   "there are %zu detections; raise threshold_db or max_detections", found);
}

const GpStageType gp_cfar_stage = {
    {"cfar",
     "Finds the cells of a power map, or of a complex image, that stand out from those around "
     "them. The result is a table of `seq`, `row`, `column`, `power` and `snr_db`; after "
     "range_doppler, also `doppler_bin` and `range_bin`; then any `columns`; and last, the index "
     "along each other "
     "axis, in a column named by its letter.",
     options, sizeof(Cfar)},
    .inputs = {{.axes = "yx", .required = "yx"}},
    .outputs = {{.is_table = true}},
    .declare = declare,
    .shape = lay_out,
    .tag = tag,
    .prepare = prepare,
    .reads_frame = true,
    .enqueue = enqueue,
    .never_refuses = true,
    .complete = complete,
};
