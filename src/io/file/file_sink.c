/* The `file` sink. Consecutive frames with the same path share one file, and stay pending until it
 * is committed: when the path changes, the series ends or the sink closes. Under the daemon, a
 * format that can grow is committed with its first frame and appended to. The blocks of a strip are
 * joined into one image.
 *
 * A file that is named after its input gets that name only with all of the input. If frames have
 * failed it is committed as a.partial.tif, and if the input was cut short it is discarded. */
#include "formats/write/joined.h"
#include "formats/write/writer.h"
#include "io/file/input_progress.h"
#include "io/file/output_record.h"
#include "io/sink.h"
#include "util/path.h"
#include "util/stamp.h"

#include <string.h>

enum { AUTO = GP_VERIFY + 1, COMPRESSING_THREADS = 16, LONGEST_PENDING_US = 100000 };

typedef struct {
    GpSinkLimits queue;
    GpTemplate *path;
    int if_exists; /* a GpIfExists, or AUTO */
    bool sync;
    GpNumbers add_columns;
    GpCompression compression;
    int64_t tile;
} Options;

static const char *const if_exists_choices[] = {"replace", "skip", "fail", "number",
                                                "verify",  "auto", NULL};

/* In the order of the GP_ADDS_ bits. */
static const char *const added_columns[] = {"seq", "time_ns", NULL};

static const GpOption options[] = {
    {GP_OPTION(Options, path, OUTPUT), .required = true,
     .help = "The file, with placeholders. Its extension chooses the format."},
    {GP_OPTION(Options, if_exists, CHOICE), .fallback = "auto", .choices = if_exists_choices,
     .help =
         "What to do about a file from before the run. `number` writes a_1.tif, a_2.tif and so "
         "on. `verify` keeps it, and fails the frame unless it holds the same. `auto` is verify "
         "for a `nats` source, number for a `watch` source or under `serve`, and otherwise "
         "replace."},
    {GP_OPTION(Options, sync, BOOL), .fallback = "false",
     .help = "Wait until each file is on the disk, so that it survives a power cut."},
    {GP_OPTION(Options, add_columns, CHOICES), .choices = added_columns, .max_count = 2,
     .help = "For .csv and .jsonl: start each row with these numbers of its frame, `seq` first, "
             "unless the table has such a column."},
    {GP_OPTION(Options, compression, CHOICE), .fallback = "none", .choices = gp_compression_names,
     .help = "TIFF takes `deflate` and `zstd`, Zarr `blosc` too, and HDF5 all of them."},
    {GP_OPTION(Options, tile, INTEGER), .fallback = "0", .max = 8192, .unit = "pixels",
     .help = "The side of a TIFF's tiles, a multiple of 16. With 0, a large image has tiles if it "
             "is compressed or OME, and others have strips."},
    GP_SINK_QUEUE_OPTIONS,
    {0}};

/* The file that consecutive frames share. */
typedef struct {
    char *target;     /* as the template gave it */
    char *path;       /* that without its member */
    GpWriter *writer; /* NULL if the file is skipped or has failed */
    GError *failure;
    GpOutputRecord record;
    gint64 published_us;
    bool has_latest_input; /* it has frames of the input in FileSink.progress */
    bool is_partial;       /* it lacks frames of an input */
    bool is_full;          /* it has its one image, and waits to learn whether its input goes on */
    bool is_foreign;       /* it is skipped, although another input made the file that is there */
} OpenFile;

typedef struct {
    GpSink base;
    const Options *options;
    GpPathGuard *path_guard;
    GpIfExists if_exists;
    uint64_t recipe;
    bool serving, watches, is_closing;
    bool redelivers;     /* the source may repeat a frame, so each has its own file */
    bool names_by_input; /* the path has {stem} and no {seq} */
    GpInputProgress progress;
    OpenFile file;
    GpProj *proj;       /* these three are shared by its writers */
    GpThreadPool *pool; /* NULL without compression */
    GpBulkWriter bulk;
    GPtrArray *tickets; /* of the frames in that file, which are pending until it is committed */
    GpJoined joined;
    GpLayout strip; /* the last frame's layout while a strip is open; else rank 0 */
    int64_t next_row;
    bool strip_can_be_read_again;
} FileSink;

static char *destination(const void *parsed) {
    return g_strdup(gp_template_node(((const Options *)parsed)->path)->text);
}

static char *path_for(const void *parsed, const GpFrame *frame) {
    g_autofree char *target = gp_template_fill(((const Options *)parsed)->path, frame, NULL);
    return target ? gp_path_file(target) : NULL;
}

static unsigned adds_of(const Options *given) {
    unsigned adds = 0;
    for (int i = 0; i < given->add_columns.count; i++)
        adds |= 1U << (int)given->add_columns.at[i];
    return adds;
}

static GpWriteSettings settings_of(const Options *given) {
    return (GpWriteSettings){.compression = given->compression, .tile = (size_t)given->tile};
}

static uint64_t digest(const void *parsed, uint64_t recipe) {
    const Options *given = parsed;
    const char *member = gp_path_member(gp_template_node(given->path)->text);
    uint64_t choices =
        adds_of(given) | (uint64_t)given->compression << 8 | (uint64_t)given->tile << 16;
    recipe = member ? gp_digest_text(recipe, member) : recipe;
    return choices ? gp_digest_number(recipe, choices) : recipe;
}

static bool check(const void *parsed, const GpLayout *layout, GError **error) {
    const GpTemplate *template = ((const Options *)parsed)->path;
    if (gp_template_is_shared_by_shards(template))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "every shard would write this path; put {stem}, {seq} or {shard} in it");
    g_autofree char *path = destination(parsed);
    bool extension_varies = g_str_has_suffix(path, "}") && strstr(path, "{meta.");
    if (extension_varies)
        return true;
    const GpWriterType *type = gp_writer_type(path, layout, error);
    return type && gp_writer_check_settings(type, settings_of(parsed), error) &&
           (type->can_add || !adds_of(parsed) ||
            gp_fail(error, GP_ERROR_CONFIG,
                    "add_columns needs a table of text; write .csv or .jsonl"));
}

static bool check_repeatable(const void *parsed, GError **error) {
    const Options *given = parsed;
    if (given->if_exists != AUTO && given->if_exists != GP_VERIFY && given->if_exists != GP_SKIP)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "a frame can come twice, so if_exists cannot be %s; give verify or skip",
                       if_exists_choices[given->if_exists]);
    return gp_template_names_frame(given->path) ||
           gp_fail(error, GP_ERROR_CONFIG,
                   "workers cannot share a file; put {seq}, {stem} or {meta.KEY} in the path");
}

static GpSink *open_sink(const void *parsed, const GpIoSetup *setup, GError **error) {
    FileSink *sink = g_new0(FileSink, 1);
    sink->base.type = &gp_file_sink;
    sink->options = parsed;
    sink->proj = gp_proj_new();
    if (sink->options->compression != GP_UNCOMPRESSED)
        sink->pool = gp_thread_pool_new(MIN(gp_thread_count(), COMPRESSING_THREADS));
    sink->path_guard = setup->path_guard;
    sink->redelivers = setup->redelivers;
    sink->serving = setup->serving && !sink->redelivers;
    sink->watches = setup->watches;
    sink->recipe = setup->recipe;
    sink->names_by_input = !sink->redelivers && gp_template_has_stem(sink->options->path) &&
                           !gp_template_has_seq(sink->options->path);
    sink->if_exists = sink->options->if_exists != AUTO ? sink->options->if_exists
                      : sink->redelivers               ? GP_VERIFY
                      : sink->serving || sink->watches ? GP_NUMBER
                                                       : GP_REPLACE;
    sink->tickets = g_ptr_array_new_with_free_func((GDestroyNotify)gp_ticket_unref);
    return &sink->base;
}

/* Closes the writer and releases the tickets of the file's frames, which all fail if the file
 * has. */
static void settle_tickets(FileSink *sink) {
    g_clear_pointer(&sink->file.writer, gp_writer_close);
    gp_joined_clear(&sink->joined);
    for (guint i = 0; sink->file.failure && i < sink->tickets->len; i++)
        (sink->is_closing ? gp_ticket_lose : gp_ticket_fail)(g_ptr_array_index(sink->tickets, i),
                                                             sink->file.failure->message);
    g_ptr_array_set_size(sink->tickets, 0);
}

static void finish_image(FileSink *sink) {
    if (sink->file.writer &&
        !gp_joined_finish(&sink->joined, sink->file.writer, &sink->file.failure))
        settle_tickets(sink);
    gp_joined_clear(&sink->joined);
}

static bool input_has_gap(const FileSink *sink) {
    return gp_input_progress_has_gap(&sink->progress,
                                     sink->options->queue.when_full == GP_SINK_DROPS);
}

/* Called when no more frames of the latest input will join the file. */
static void end_input_in_file(FileSink *sink) {
    OpenFile *file = &sink->file;
    if (sink->names_by_input && file->has_latest_input && file->writer) {
        const char *why_cut = gp_input_progress_why_cut(&sink->progress, sink->is_closing);
        file->is_partial |= file->writer->type->appends && input_has_gap(sink);
        if (why_cut) {
            gp_set_error(&file->failure, GP_ERROR_DATA, "%s is not written, as %s", file->path,
                         why_cut);
            settle_tickets(sink);
        }
    }
    file->has_latest_input = false;
}

/* Turns the output's path from a.tif into a.partial.tif. */
static bool name_as_partial(FileSink *sink, GError **error) {
    const char *path = sink->file.path, *extension = gp_path_extension(path);
    char **name = &sink->file.writer->output.path;
    g_free(*name);
    *name = g_strdup_printf("%.*s.partial%s", (int)(extension - path), path, extension);
    gp_warn(sink->base.warner, "partial_output",
            "%s would lack frames of its input, so the others go to %s", path, *name);
    return gp_path_guard_check_unwatched(sink->path_guard, *name, error) &&
           gp_path_guard_claim(sink->path_guard, *name, error);
}

static bool commit(FileSink *sink, GError **error) {
    const OpenFile *file = &sink->file;
    GpIfExists if_exists =
        file->is_partial && sink->if_exists != GP_REPLACE ? GP_NUMBER : sink->if_exists;
    gp_output_record_write(file->writer->output.fd, file->record);
    return (!file->is_partial || name_as_partial(sink, error)) &&
           gp_writer_commit(file->writer, if_exists, sink->options->sync, error);
}

static void finish_file(GpSink *base) {
    FileSink *sink = (FileSink *)base;
    OpenFile *file = &sink->file;
    end_input_in_file(sink);
    finish_image(sink);
    if (file->writer && !file->writer->output.is_named)
        commit(sink, &file->failure);
    else if (file->writer && file->writer->type->publish)
        file->writer->type->publish(file->writer, sink->options->sync, &file->failure);
    settle_tickets(sink);
    g_clear_error(&file->failure);
    g_free(file->target);
    g_free(file->path);
    *file = (OpenFile){0};
}

/* Finishes a strip. One that is not whole is still written if it came from a live sender, as
 * nothing could replace it. If it can be read again it fails, so that part of an image cannot pass
 * for the whole. */
static void finish_strip(FileSink *sink, bool is_whole) {
    if (sink->strip.rank == 0)
        return;
    sink->strip.rank = 0;
    if (!is_whole && sink->strip_can_be_read_again && sink->file.writer &&
        !sink->file.writer->output.record) {
        gp_set_error(&sink->file.failure, GP_ERROR_DATA,
                     "%s is not written, as part of its strip has failed", sink->file.path);
        settle_tickets(sink);
    }
    finish_image(sink);
    const GpWriter *writer = sink->file.writer;
    if (writer && sink->names_by_input)
        sink->file.is_full = !writer->type->appends;
    else if (sink->redelivers ||
             (writer && (!writer->type->appends || gp_template_has_stem(sink->options->path))))
        finish_file(&sink->base);
}

/* A watched input's file is finished as soon as it can be, since the next input may be long in
 * coming. A broken strip is the end of its input. */
static void end_strip(GpSink *base, bool is_whole) {
    FileSink *sink = (FileSink *)base;
    bool had_strip = sink->strip.rank > 0;
    finish_strip(sink, is_whole);
    if (sink->names_by_input && (sink->watches || had_strip) &&
        (sink->progress.has_last || (!is_whole && input_has_gap(sink))))
        finish_file(base);
}

static bool follow_strip(FileSink *sink, const GpFrame *frame, GError **error) {
    const GpLayout *layout = &frame->layout;
    bool can_be_read_again = frame->input || sink->redelivers;
    bool is_part = frame->strip.is_part && frame->strip.row >= 0 &&
                   gp_layout_find(layout, 'y') >= 0 && gp_layout_count(layout) > 0;
    if (!is_part || sink->strip.rank == 0 || frame->strip.row != sink->next_row ||
        !gp_rows_match(layout, &sink->strip)) {
        finish_strip(sink, false);
        if (is_part && can_be_read_again && frame->strip.row > 0)
            return gp_fail(error, GP_ERROR_DATA, "an earlier part of its strip has failed");
    }
    sink->strip = is_part ? *layout : (GpLayout){0};
    sink->strip_can_be_read_again = can_be_read_again;
    sink->next_row = (int64_t)((uint64_t)frame->strip.row + gp_layout_size(layout, 'y'));
    return true;
}

/* Only `gpipe sub --follow` has a second series without being a service. Its files must not replace
 * those of the first. */
static void end_series(GpSink *base) {
    FileSink *sink = (FileSink *)base;
    finish_strip(sink, true);
    finish_file(base);
    if (sink->options->if_exists == AUTO && sink->if_exists == GP_REPLACE)
        sink->if_exists = GP_NUMBER;
}

/* Moves on to the input that a frame is from. Inputs of a batch with the same stem share a file,
 * but each version of a watched input has its own. */
static void follow_input(FileSink *sink, GpInputPlace place) {
    if (place.input != sink->progress.input) {
        end_input_in_file(sink);
        if (sink->names_by_input && (sink->watches || sink->file.failure)) {
            finish_strip(sink, true);
            finish_file(&sink->base);
        }
        gp_input_progress_start(&sink->progress, place.input);
    }
    sink->progress.has_last |= place.is_last;
}

/* Where the path guard keeps no list of outputs, this still keeps the frames of one input from
 * overwriting each other. A path without placeholders is meant to hold the latest frame. */
static bool claim_for_input(FileSink *sink, const GpWriterType *type, GError **error) {
    const GpTemplate *template = sink->options->path;
    bool may_collide = sink->progress.input && (sink->serving || sink->watches) &&
                       !gp_template_has_seq(template) && (!type->appends || sink->names_by_input) &&
                       (sink->if_exists == GP_SKIP ||
                        (sink->if_exists == GP_REPLACE && gp_template_varies(template)));
    return !may_collide || gp_input_progress_claim(&sink->progress, sink->file.path) ||
           gp_fail(error, GP_ERROR_IO,
                   "%s: an earlier frame of this input has that path; put {seq} in it",
                   sink->file.path);
}

/* Fails if replacing the file that is there would lose the result of a watched input that has
 * another name, as with a.tif and a.npy. */
static bool check_replaceable(const FileSink *sink, GError **error) {
    GpOutputRecord found;
    return !sink->watches || !sink->names_by_input || sink->if_exists != GP_REPLACE ||
           !gp_output_record_read(sink->file.path, &found) || !found.name ||
           found.name == sink->file.record.name ||
           gp_fail(error, GP_ERROR_IO,
                   "%s: this is the result of another input with the same stem; remove it, or "
                   "change if_exists",
                   sink->file.path);
}

/* For `if_exists: skip`, when the file that is there says that something else made it. */
static void note_skipped(FileSink *sink) {
    OpenFile *file = &sink->file;
    GpOutputRecord found;
    if (!sink->progress.input || !gp_output_record_read(file->path, &found))
        return;
    bool has_other_inputs = found.inputs != file->record.inputs;
    file->is_foreign = sink->watches && has_other_inputs;
    if (found.recipe != file->record.recipe || (has_other_inputs && sink->names_by_input))
        gp_warn(sink->base.warner, "outdated_output",
                "%s is kept, as if_exists says, but another input or other settings made it",
                file->path);
}

static bool start_file(FileSink *sink, const GpWriterType *type, const GpFrame *frame,
                       GError **error) {
    GpIfExists if_exists = sink->if_exists;
    g_autofree char *companion = type->companion ? type->companion(sink->file.path, frame) : NULL;
    const char *paths[] = {sink->file.path, companion, NULL};
    if (!claim_for_input(sink, type, error) || !check_replaceable(sink, error))
        return false;
    for (const char **path = paths; *path; path++) {
        if (!gp_path_guard_check_unwatched(sink->path_guard, *path, error) ||
            (if_exists != GP_NUMBER && !sink->redelivers &&
             !gp_path_guard_claim(sink->path_guard, *path, error)))
            return false;
        if ((if_exists != GP_SKIP && if_exists != GP_FAIL) ||
            !g_file_test(*path, G_FILE_TEST_EXISTS))
            continue;
        /* A companion alone is no finished result, so it is no reason to skip. */
        if (if_exists == GP_FAIL || path != paths)
            return gp_fail(error, GP_ERROR_IO,
                           "%s: the file exists; remove it, or change if_exists", *path);
        note_skipped(sink);
        return true;
    }
    GpWriteSettings settings = settings_of(sink->options);
    settings.pool = sink->pool;
    settings.replaces = if_exists == GP_REPLACE;
    settings.grows = sink->serving && if_exists != GP_VERIFY && !sink->names_by_input &&
                     (type->grows || (type->publish && sink->strip.rank == 0));
    if (!gp_writer_check_settings(type, settings, error) ||
        !(sink->file.writer = gp_writer_open(type, sink->file.target, sink->base.warner, error)))
        return false;
    sink->file.writer->settings = settings;
    sink->file.writer->adds = adds_of(sink->options);
    sink->file.writer->output.bulk = &sink->bulk;
    gp_writer_share_proj(sink->file.writer, sink->proj);
    gp_writer_warn_of_losses(sink->file.writer, frame);
    return true;
}

/* Whether the present file has failed, been moved away, or cannot take this frame. A service cannot
 * wait for someone to repair that, so it starts another file, though not for the rest of an input.
 */
static bool needs_new_file(const FileSink *sink, const GpFrame *frame) {
    GpWriter *writer = sink->file.writer;
    if (!writer)
        return !sink->names_by_input;
    return (writer->output.is_named && !gp_output_is_in_place(&writer->output)) ||
           (sink->if_exists == GP_NUMBER && writer->type->admits &&
            !writer->type->admits(writer, frame, NULL));
}

/* Appends a frame under the daemon. The file is committed with its first frame, so each frame is
 * out as soon as it is written. */
static bool grow_file(FileSink *sink, const GpFrame *frame, GError **error) {
    GpWriter *writer = sink->file.writer;
    bool ok = writer->type->write(writer, frame, error);
    if (writer->output.record && !ok)
        g_string_truncate(writer->output.record, 0);
    if (writer->output.record)
        return ok && gp_output_append(&writer->output, sink->options->sync, error);
    ok = ok && commit(sink, error) && gp_output_let_grow(&writer->output, error);
    if (!ok)
        g_clear_pointer(&sink->file.writer, gp_writer_close);
    return ok;
}

/* For a format that grows by its own means: lets readers see the pending frames, which are then
 * out. That costs more than a small frame does, so frames that are waiting share it. */
static void publish_frames(GpSink *base) {
    FileSink *sink = (FileSink *)base;
    OpenFile *file = &sink->file;
    GpWriter *writer = file->writer;
    if (!writer || !writer->settings.grows || !writer->type->publish || sink->strip.rank > 0 ||
        sink->tickets->len == 0)
        return;
    if (writer->output.is_named ? writer->type->publish(writer, sink->options->sync, &file->failure)
                                : commit(sink, &file->failure))
        g_ptr_array_set_size(sink->tickets, 0);
    else
        settle_tickets(sink);
    file->published_us = g_get_monotonic_time();
}

/* A file that is named after its input covers that from its start, even if the first frames gave no
 * result. */
static void add_input_to_file(FileSink *sink, GpInputPlace place) {
    OpenFile *file = &sink->file;
    if (sink->names_by_input && !sink->progress.has_result)
        place.index = 0;
    sink->progress.has_result = true;
    if (place.input && !file->has_latest_input)
        gp_output_record_add(&file->record, place);
    file->has_latest_input = true;
}

static bool add_frame(FileSink *sink, const GpFrame *frame, GpTicket *ticket, GError **error) {
    OpenFile *file = &sink->file;
    g_autofree char *path = gp_template_fill(sink->options->path, frame, error);
    const GpWriterType *type = path ? gp_writer_type(path, &frame->layout, error) : NULL;
    g_auto(GpFrame) reordered = {0};
    if (!type || !(frame = gp_writer_order_colors(type, frame, &reordered, error)) ||
        !follow_strip(sink, frame, error))
        return false;
    bool is_new = g_strcmp0(path, file->target) != 0 || file->is_full ||
                  ((sink->serving || sink->watches) && needs_new_file(sink, frame));
    if (is_new) {
        finish_file(&sink->base);
        *file = (OpenFile){
            .target = g_strdup(path), .path = gp_path_file(path), .record.recipe = sink->recipe};
    }
    add_input_to_file(sink, gp_ticket_place(ticket));
    if (is_new)
        start_file(sink, type, frame, &file->failure);
    if (file->is_foreign)
        gp_ticket_drop(ticket, GP_OUTPUT_EXISTS);
    bool grows = file->writer && file->writer->settings.grows && type->grows;
    /* A format that grows by appending rows needs no joining of a strip's blocks. */
    bool joins =
        sink->strip.rank > 0 && !(type->grows && (grows || gp_has_rows_first(&frame->layout)));
    if (sink->file.writer && !joins && type->admits &&
        !type->admits(sink->file.writer, frame, error))
        return false;
    if (grows)
        return grow_file(sink, frame, error);
    g_ptr_array_add(sink->tickets, gp_ticket_ref(ticket));
    if (!file->writer || !(joins ? gp_joined_add(&sink->joined, file->writer, frame, &file->failure)
                                 : type->write(file->writer, frame, &file->failure)))
        settle_tickets(sink);
    if ((!type->appends && !joins) || (sink->redelivers && sink->strip.rank == 0))
        finish_file(&sink->base);
    if (type->publish && g_get_monotonic_time() - file->published_us > LONGEST_PENDING_US)
        publish_frames(&sink->base);
    return true;
}

static bool write_frame(GpSink *base, const GpFrame *frame, GpTicket *ticket, GError **error) {
    FileSink *sink = (FileSink *)base;
    follow_input(sink, gp_ticket_place(ticket));
    bool ok = add_frame(sink, frame, ticket, error);
    sink->progress.lacks_frames |= !ok;
    if (frame->ends_input && gp_template_has_stem(sink->options->path))
        finish_file(base);
    return ok;
}

static void skip_frame(GpSink *base, GpInputPlace place, bool is_final) {
    FileSink *sink = (FileSink *)base;
    follow_input(sink, place);
    if (is_final && sink->progress.has_last && sink->watches &&
        gp_template_has_stem(sink->options->path))
        finish_file(base);
}

static void hand_over(GpSink *base, GpSink *next) {
    FileSink *sink = (FileSink *)base, *successor = (FileSink *)next;
    if (sink->if_exists != successor->if_exists ||
        sink->options->compression != successor->options->compression) {
        end_strip(base, true);
        return;
    }
    successor->strip = sink->strip;
    successor->next_row = sink->next_row;
    successor->strip_can_be_read_again = sink->strip_can_be_read_again;
    successor->joined = sink->joined;
    sink->joined = (GpJoined){0};
    successor->file = sink->file;
    successor->bulk = sink->bulk;
    sink->bulk = (GpBulkWriter){0};
    gp_thread_pool_free(successor->pool);
    successor->pool = g_steal_pointer(&sink->pool);
    if (successor->file.writer) {
        successor->file.writer->adds = adds_of(successor->options);
        successor->file.writer->output.bulk = &successor->bulk;
    }
    successor->progress = sink->progress;
    sink->file = (OpenFile){0};
    sink->progress = (GpInputProgress){0};
    if (successor->recipe != sink->recipe) /* then neither made the whole file */
        successor->file.record.recipe = gp_digest_number(sink->recipe, successor->recipe);
    GPtrArray *none = successor->tickets;
    successor->tickets = sink->tickets;
    sink->tickets = none;
}

static void close_sink(GpSink *base) {
    ((FileSink *)base)->is_closing = true;
    finish_file(base);
    gp_input_progress_clear(&((FileSink *)base)->progress);
    g_ptr_array_unref(((FileSink *)base)->tickets);
    gp_proj_unref(((FileSink *)base)->proj);
    gp_bulk_writer_clear(&((FileSink *)base)->bulk);
    gp_thread_pool_free(((FileSink *)base)->pool);
    g_free(base);
}

const GpSinkType gp_file_sink = {
    {"file",
     "Writes .tif, .ome.tif, .h5, .nxs, .zarr, .npy, .raw, .hdr (ENVI), .png, .csv or .jsonl "
     "files, each whole or not at all.",
     options, sizeof(Options)},
    .check = check,
    .check_repeatable = check_repeatable,
    .destination = destination,
    .path = path_for,
    .digest = digest,
    .open = open_sink,
    .write = write_frame,
    .skip_frame = skip_frame,
    .end_series = end_series,
    .on_idle = publish_frames,
    .end_strip = end_strip,
    .hand_over = hand_over,
    .close = close_sink,
};
