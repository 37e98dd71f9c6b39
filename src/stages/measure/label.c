#include "frame/tags.h"
#include "stages/common/exact_values.h"

enum { LABELS, OBJECTS };

typedef struct {
    int64_t connectivity, min_area, max_objects;
    char *values;
    GpLabelArgs args;
    char space_axes[4], batch_axes[GP_MAX_AXES + 1]; /* those that have columns in the table */
    struct {
        size_t packed, words, parents, areas, ranks, chunk_ranks, objects;
    } offsets; /* in scratch */
} Label;

static const GpOption options[] = {
    {GP_OPTION(Label, connectivity, INTEGER), .fallback = "1", .min = 1, .max = 3,
     .help = "Along how many axes at once two pixels may be a step apart and still touch: 1 for "
             "sides only, 2 for corners too, and 3 for the corners of voxels."},
    {GP_OPTION(Label, values, TEXT),
     .help = "The id of an earlier stage, or `source`, whose `sum` and `max` over each object go "
             "into the table. Missing values are left out, and complex ones count by modulus."},
    {GP_OPTION(Label, min_area, INTEGER), .fallback = "1", .min = 0, .max = 4e9, .unit = "pixels",
     .help = "Smaller objects become background, and get no number."},
    {GP_OPTION(Label, max_objects, INTEGER), .fallback = "262144", .min = 1, .max = 1e9,
     .help = "If the table is used, a frame with more fails."},
    {0}};

static bool declare(const GpStage *stage, GpStageTraits *traits, GError **error) {
    const Label *self = stage->self;
    traits->needs_whole =
        "an object can span any number of rows; give overlap: 0 for each block's own objects";
    if (self->values)
        traits->reads = g_strdupv((char *[]){"", self->values, NULL});
    return true;
}

/* The geometry is the input's z, y and x in their stored order, without those of size 1. Such an
 * axis still has its columns, but a lone band is no batch, and has none. */
static void choose_axes(Label *self, const GpStageConfig *config, const size_t *value_strides) {
    const GpLayout *in = &config->in[0];
    GpLabelArgs *args = &self->args;
    GpObjectTable *table = &args->table;
    uint32_t sizes[3] = {1, 1, 1};
    int places[GP_MAX_AXES] = {0};
    for (int axis = in->rank - 1, place = 2; axis >= config->batch_rank; axis--) {
        places[axis] = in->shape[axis] > 1 ? place-- : -1;
        if (places[axis] >= 0) {
            sizes[places[axis]] = (uint32_t)in->shape[axis];
            table->value_strides[places[axis]] = (uint32_t)value_strides[axis];
        }
    }
    args->depth = sizes[0], args->height = sizes[1], args->width = sizes[2];
    for (const char *letter = "zyx"; *letter; letter++) {
        int axis = gp_layout_find(in, *letter);
        if (axis >= 0) {
            self->space_axes[table->rank] = *letter;
            table->axes[table->rank++] = places[axis];
        }
    }
    for (int axis = 0; axis < config->batch_rank; axis++) {
        if (in->axes[axis] == 'b' && in->shape[axis] == 1)
            continue;
        self->batch_axes[table->batch_rank] = in->axes[axis];
        table->value_batch_strides[table->batch_rank] = (uint32_t)value_strides[axis];
        table->batch_shape[table->batch_rank++] = (uint32_t)in->shape[axis];
    }
}

static bool refuse_size(GError **error) {
    return gp_fail(error, GP_ERROR_DATA,
                   "it takes fewer than 2^32 pixels, with rows rounded up to 32; split the frame");
}

static bool lay_out(const GpStage *stage, GpStageShape *shape, GError **error) {
    Label *self = stage->self;
    const GpStageConfig *config = &stage->config;
    GpLabelArgs *args = &self->args;
    size_t pixels = gp_layout_count(&config->in[0]), value_strides[GP_MAX_AXES] = {0};
    if (pixels > UINT32_MAX)
        return refuse_size(error);
    if (self->values && !gp_need_fit(&config->in[1], &config->in[0], error)) {
        g_prefix_error(error, "values: ");
        return false;
    }
    if (self->values)
        gp_operand_strides(&config->in[1], &config->in[0], value_strides);
    *args = (GpLabelArgs){.volumes = (uint32_t)config->batch,
                          .connectivity = (int)self->connectivity,
                          .min_area = (uint32_t)self->min_area};
    choose_axes(self, config, value_strides);
    size_t rows = pixels / args->width, row_words = gp_divide_up(args->width, 32);
    if (rows * row_words > GP_LABEL_MOST_WORDS)
        return refuse_size(error);
    args->row_words = (uint32_t)row_words;
    args->word_count = (uint32_t)(rows * row_words);
    args->table.capacity = MIN(rows * gp_divide_up(args->width, 2), (size_t)self->max_objects);
    shape->out[LABELS].dtype = GP_UINT32;
    shape->out[OBJECTS] = (GpLayout){
        GP_FLOAT64, 2, {args->table.capacity, gp_object_columns(&args->table, self->values)}, "yx"};
    return true;
}

static json_t *column_names(const Label *self) {
    json_t *names = json_pack("[sss]", "seq", "label", "area");
    for (const char *letter = self->space_axes; *letter; letter++)
        json_array_append_new(names, json_stringn(letter, 1));
    for (const char *letter = self->space_axes; *letter; letter++) {
        json_array_append_new(names, json_sprintf("%c_first", *letter));
        json_array_append_new(names, json_sprintf("%c_end", *letter));
    }
    if (self->values) {
        json_array_append_new(names, json_string("sum"));
        json_array_append_new(names, json_string("max"));
    }
    for (const char *letter = self->batch_axes; *letter; letter++)
        json_array_append_new(names, json_stringn(letter, 1));
    return names;
}

static void tag(const GpStage *stage, int output, json_t *tags) {
    gp_tags_drop_pixel_meaning(tags);
    if (output == LABELS)
        return;
    g_autoptr(json_t) filled = json_incref(json_object_get(tags, "filled_rows"));
    json_object_clear(tags);
    gp_tags_add_filled(tags, filled);
    json_object_set_new(tags, "columns", column_names(stage->self));
}

static bool prepare(const GpStage *stage, GpStageResources *resources, GError **error) {
    Label *self = stage->self;
    const GpLabelArgs *args = &self->args;
    size_t *bytes = &resources->scratch_bytes, word_bytes = args->word_count * sizeof(uint32_t);
    self->offsets.packed =
        gp_stage_add_scratch(bytes, gp_label_packed_words(args) * sizeof(uint32_t));
    self->offsets.words = gp_stage_add_scratch(bytes, word_bytes);
    self->offsets.parents = gp_stage_add_scratch(bytes, GP_WORD_RUNS * word_bytes);
    self->offsets.areas =
        gp_stage_add_scratch(bytes, args->min_area > 1 ? GP_WORD_RUNS * word_bytes : 0);
    self->offsets.ranks = gp_stage_add_scratch(bytes, word_bytes);
    self->offsets.chunk_ranks =
        gp_stage_add_scratch(bytes, (gp_label_chunks(args) + 1) * sizeof(uint32_t));
    self->offsets.objects = gp_stage_add_scratch(
        bytes, stage->wanted[OBJECTS] ? args->table.capacity * sizeof(GpObject) : 0);
    return true;
}

static bool enqueue(const GpStage *stage, const GpWork *work, GError **error) {
    const Label *self = stage->self;
    char *scratch = work->scratch;
    GpLabelArgs args = self->args;
    args.in = gp_exact_values(stage, work, 0);
    args.labels = work->out[LABELS];
    args.packed = (void *)(scratch + self->offsets.packed);
    args.words = (void *)(scratch + self->offsets.words);
    args.parents = (void *)(scratch + self->offsets.parents);
    args.areas = args.min_area > 1 ? (void *)(scratch + self->offsets.areas) : NULL;
    args.ranks = (void *)(scratch + self->offsets.ranks);
    args.chunk_ranks = (void *)(scratch + self->offsets.chunk_ranks);
    args.table.rows = work->out[OBJECTS];
    args.table.found = work->table_rows[OBJECTS];
    args.table.objects = (void *)(scratch + self->offsets.objects);
    args.table.seq = (double)work->frame->seq;
    for (int i = 0; i < args.table.rank; i++)
        args.table.origins[i] = self->space_axes[i] == 'y' ? (double)work->first_row : 0;
    if (self->values)
        args.table.values = gp_exact_values(stage, work, 1);
    return gp_enqueue(work->stream, label, &args, error);
}

static bool complete(const GpStage *stage, const GpOutcome *outcome, GError **error) {
    size_t found = outcome->table_rows[OBJECTS];
    return found <= ((const Label *)stage->self)->args.table.capacity ||
           gp_fail(error, GP_ERROR_DATA, "there are %zu objects; raise min_area or max_objects",
                   found);
}

const GpStageType gp_label_stage = {
    {"label",
     "Finds the connected objects along z, y and x among the pixels that are neither 0 nor "
     "missing. `labels` is uint32, numbered as by scipy.ndimage's `label`, from 1 in each image "
     "of a batch. `objects` is a table of `seq`, `label`, `area`, the centroid `z`, `y` and `x`, "
     "the box from `y_first` up to `y_end` and so on, `sum` and `max` if there are `values`, and "
     "last, the index along each other axis, in a column named by its letter.",
     options, sizeof(Label)},
    .inputs = {{.axes = "zyx", .keeps_order = true, GP_EXACT_VALUES}, {"values", GP_EXACT_VALUES}},
    .outputs = {[LABELS] = {"labels"}, [OBJECTS] = {"objects", .is_table = true}},
    .declare = declare,
    .shape = lay_out,
    .tag = tag,
    .prepare = prepare,
    .reads_frame = true,
    .enqueue = enqueue,
    .never_refuses = true,
    .complete = complete,
};
