#include "cli/resume.h"

#include "engine/dry_run.h"
#include "formats/write/writer.h"
#include "io/file/file_source.h"
#include "io/file/input_files.h"
#include "io/file/output_record.h"
#include "pipeline/recipe.h"
#include "util/stamp.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    int64_t changed_ns; /* the latest change to it, the pipeline or a parameter file */
    /* The latest ctime of the parameter files that depend on its frames, which are in no recipe. */
    int64_t parameters_ns;
    size_t frames;
    bool must_run;
    GPtrArray *outputs; /* borrowed */
} Input;

typedef struct {
    const GpWriterType *type; /* NULL if its records cannot be counted */
    size_t frames, records;
    GPtrArray *inputs; /* borrowed */
    bool is_stale;
    /* Its frames are filtered, so their number is unknown. But it is named after its input, and
     * gets that name only with all of it. */
    bool is_whole_if_recorded;
    /* The record that a run would give it. The second file of a format has none. */
    bool has_record;
    GpOutputRecord record;
} Output;

typedef struct {
    const GpPipeline *pipeline;
    GHashTable *inputs, *outputs; /* by path */
    GpPlan *plan;                 /* of the last frame */
    uint64_t recipes[GP_MAX_SINKS];
    GpInputPlace place; /* of the last frame */
} Scan;

static void free_input(void *input) {
    g_ptr_array_unref(((Input *)input)->outputs);
    g_free(input);
}

static void free_output(void *output) {
    g_ptr_array_unref(((Output *)output)->inputs);
    g_free(output);
}

static int64_t modified_ns(const char *path, int64_t if_missing) {
    GpStamp stamp;
    return gp_stamp_read(path, &stamp) ? stamp.modified_ns : if_missing;
}

static void depend_on(Input *input, const char *path) {
    g_autoptr(GPtrArray) files = gp_input_files_and_links(path);
    for (guint i = 0; i < files->len; i++)
        input->changed_ns = MAX(input->changed_ns, modified_ns(files->pdata[i], INT64_MAX));
}

/* A file that replaces another, or a link that is redirected, can bring an old modification time,
 * but not an old ctime. */
static void depend_on_status(Input *input, const char *path) {
    g_autoptr(GPtrArray) files = gp_input_files_and_links(path);
    for (guint i = 0; i < files->len; i++) {
        GpStamp stamp;
        struct stat link = {0};
        gp_stamp_read(files->pdata[i], &stamp);
        (void)lstat(files->pdata[i], &link);
        int64_t link_ns = link.st_ctim.tv_sec * INT64_C(1000000000) + link.st_ctim.tv_nsec;
        input->parameters_ns = MAX(input->parameters_ns, MAX(stamp.status_ns, link_ns));
    }
}

static bool is_in_recipe(const GpPipeline *pipeline, const char *path) {
    for (guint i = 0; i < pipeline->files->len; i++)
        if (strcmp(g_array_index(pipeline->files, GpFileUse, i).path, path) == 0)
            return true;
    return false;
}

static Output *add_output(Scan *scan, Input *input, const char *path, const GpWriterType *type,
                          const GpFrame *result) {
    char *key = g_canonicalize_filename(path, NULL);
    Output *output = g_hash_table_lookup(scan->outputs, key);
    if (!output) {
        output = g_new(Output, 1);
        *output = (Output){type, .inputs = g_ptr_array_new()};
    }
    if (output->frames > 0)
        g_free(key);
    else
        g_hash_table_insert(scan->outputs, key, output);
    output->records +=
        type && type->records_for ? type->records_for(result, output->frames == 0) : 1;
    output->frames++;
    if (output->inputs->len == 0 || output->inputs->pdata[output->inputs->len - 1] != input) {
        g_ptr_array_add(output->inputs, input);
        g_ptr_array_add(input->outputs, output);
        gp_output_record_add(&output->record, scan->place);
    }
    return output;
}

static bool is_behind_filter(const GpPipeline *pipeline, const GpSinkNode *sink) {
    bool upstream[GP_MAX_STAGES] = {0}, is_behind = false;
    gp_pipeline_find_upstream(pipeline, sink->from.stage, upstream);
    for (int i = 0; i < pipeline->stage_count; i++)
        is_behind |= upstream[i] && pipeline->stages[i].filters;
    return is_behind;
}

static bool add_result(Scan *scan, Input *input, int index, const GpFrame *result,
                       bool is_countable) {
    const GpSinkNode *sink = &scan->pipeline->sinks[index];
    g_autofree char *path = sink->type->path ? sink->type->path(sink->options, result) : NULL;
    const GpWriterType *type = path ? gp_writer_type(path, NULL, NULL) : NULL;
    g_autofree char *written = sink->type->destination(sink->options);
    if (!type || (scan->pipeline->block.rows > 0 && strstr(written, "{seq")))
        return false;
    Output *output = add_output(scan, input, path, is_countable ? type : NULL, result);
    output->has_record = true;
    output->is_whole_if_recorded = type->appends && strstr(written, "{stem") &&
                                   !strstr(written, "{seq") && !strstr(written, "{meta.") &&
                                   !scan->pipeline->stateful_stage &&
                                   is_behind_filter(scan->pipeline, sink);
    output->record.recipe = scan->recipes[index];
    g_autofree char *companion = type->companion ? type->companion(path, result) : NULL;
    if (companion)
        add_output(scan, input, companion, NULL, result);
    return true;
}

/* Records the frame's parameter files and outputs. Returns false if its outputs cannot be
 * predicted. */
static bool add_frame(Scan *scan, Input *input, const GpFrame *frame) {
    const GpPipeline *pipeline = scan->pipeline;
    g_auto(GpProperties) properties = gp_properties_read(gp_frame_tags(frame));
    if (!scan->plan || !gp_plan_fits(scan->plan, frame, &properties)) {
        g_autoptr(GError) reported_by_the_run = NULL;
        gp_plan_unref(scan->plan);
        scan->plan =
            gp_dry_run_plan(&(GpPlanSetup){.pipeline = pipeline}, frame, &reported_by_the_run);
    }
    GpPlan *plan = scan->plan;
    if (!plan)
        return false;
    for (guint i = 0; i < plan->files->len; i++) {
        const char *path = g_array_index(plan->files, GpFileUse, i).path;
        depend_on(input, path);
        if (!is_in_recipe(pipeline, path))
            depend_on_status(input, path);
    }
    g_autofree GpFrame *results = g_new(GpFrame, pipeline->sink_count);
    gp_plan_describe_results(plan, frame, results);
    bool known = pipeline->sink_count > 0;
    for (int i = 0; i < pipeline->sink_count; i++) {
        bool is_countable =
            pipeline->block.rows == 0 && gp_plan_value(plan, plan->sink_values[i])->table < 0;
        known &= add_result(scan, input, i, &results[i], is_countable);
        gp_frame_clear(&results[i]);
    }
    return known;
}

static void list_frames(Scan *scan) {
    const GpPipeline *pipeline = scan->pipeline;
    GpIoSetup io = {.context = pipeline->context,
                    .pipeline_name = pipeline->name,
                    .has_state = pipeline->stateful_stage != NULL};
    GpSource *source = pipeline->source->open(pipeline->source_options, &io, NULL);
    for (GpNext next = GP_NEXT_FRAME; source && next != GP_NEXT_END;) {
        g_auto(GpFrame) frame = {0};
        next = source->type->next(source, &frame, NULL);
        if (!frame.input)
            continue;
        Input *input = g_hash_table_lookup(scan->inputs, frame.input);
        if (!input) {
            input = g_new(Input, 1);
            *input = (Input){modified_ns(pipeline->path, INT64_MAX), .outputs = g_ptr_array_new()};
            depend_on(input, frame.input);
            g_hash_table_insert(scan->inputs, g_strdup(frame.input), input);
        }
        scan->place = source->place;
        input->frames = MAX(input->frames, source->place.index + 1);
        input->must_run |= next != GP_NEXT_FRAME || !add_frame(scan, input, &frame);
    }
    if (source)
        source->type->close(source);
}

/* Whether an output was made from these inputs by this recipe, is newer than they are, and is
 * complete. An interrupted run or a failed frame leaves a file that is new but lacks frames. */
static bool is_up_to_date(const char *path, const Output *output) {
    GpOutputRecord found;
    bool has_record = output->has_record && gp_output_record_read(path, &found);
    if (has_record &&
        (found.recipe != output->record.recipe || found.inputs != output->record.inputs))
        return false;
    int64_t written_ns = modified_ns(path, 0);
    for (guint i = 0; i < output->inputs->len; i++) {
        const Input *input = output->inputs->pdata[i];
        if (written_ns <= input->changed_ns || (has_record && written_ns < input->parameters_ns))
            return false;
    }
    if (has_record && output->is_whole_if_recorded)
        return true;
    bool countable = output->type && output->type->count_records;
    return (countable ? output->type->count_records(path) : 1) == output->records;
}

/* An output is rewritten whole, so when an input must run, so must every input that shares an
 * output with it. */
static void propagate_must_run(GQueue *running) {
    for (const Input *input; (input = g_queue_pop_head(running));) {
        for (guint i = 0; i < input->outputs->len; i++) {
            Output *output = input->outputs->pdata[i];
            for (guint j = 0; !output->is_stale && j < output->inputs->len; j++) {
                Input *other = output->inputs->pdata[j];
                if (!other->must_run)
                    g_queue_push_tail(running, other);
                other->must_run = true;
            }
            output->is_stale = true;
        }
    }
}

static void choose_inputs(Scan *scan) {
    GHashTableIter each;
    void *path = NULL, *value = NULL;
    for (g_hash_table_iter_init(&each, scan->outputs);
         g_hash_table_iter_next(&each, &path, &value);)
        if (!is_up_to_date(path, value))
            ((Input *)((Output *)value)->inputs->pdata[0])->must_run = true;
    GQueue running = G_QUEUE_INIT;
    for (g_hash_table_iter_init(&each, scan->inputs); g_hash_table_iter_next(&each, NULL, &value);)
        if (((Input *)value)->must_run)
            g_queue_push_tail(&running, value);
    propagate_must_run(&running);
}

/* Gives a record to each kept output that has none, so that a later run notices a change. */
static void record_kept_outputs(const Scan *scan, GpWarner warner) {
    GHashTableIter each;
    void *path = NULL, *value = NULL;
    for (g_hash_table_iter_init(&each, scan->outputs);
         g_hash_table_iter_next(&each, &path, &value);) {
        const Output *output = value;
        GpOutputRecord found;
        if (output->is_stale || !output->has_record || gp_output_record_read(path, &found))
            continue;
        gp_warn(warner, "unrecorded_output",
                "%s does not say what made it, and is kept since it is newer than its inputs; if a "
                "variable has changed, run without --resume",
                (char *)path);
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0) {
            gp_output_record_write(fd, output->record);
            close(fd);
        }
    }
}

static gboolean must_run(void *path, void *input, void *unused) {
    return ((Input *)input)->must_run;
}

void gp_resume(const GpPipeline *pipeline, GpSource *source, GpReport *report) {
    Scan scan = {pipeline,
                 .inputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_input),
                 .outputs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_output)};
    uint64_t recipe = gp_pipeline_recipe(pipeline);
    for (int i = 0; i < pipeline->sink_count; i++)
        scan.recipes[i] = gp_sink_recipe(pipeline, recipe, i);
    list_frames(&scan);
    choose_inputs(&scan);
    /* If a stage keeps state between frames, either every input runs or none does. */
    if (g_hash_table_foreach_remove(scan.inputs, must_run, NULL) > 0 && pipeline->stateful_stage)
        g_hash_table_remove_all(scan.inputs);
    else
        record_kept_outputs(&scan, source->warner);
    GHashTable *skipped = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    GHashTableIter each;
    void *path = NULL, *input = NULL;
    for (g_hash_table_iter_init(&each, scan.inputs);
         g_hash_table_iter_next(&each, &path, &input);) {
        size_t frames = ((Input *)input)->frames;
        g_hash_table_insert(skipped, g_strdup(path), g_memdup2(&frames, sizeof frames));
        report->skipped_inputs++;
        report->skipped_frames += frames;
    }
    gp_file_source_skip(source, skipped);
    gp_plan_unref(scan.plan);
    g_hash_table_unref(scan.outputs);
    g_hash_table_unref(scan.inputs);
}
