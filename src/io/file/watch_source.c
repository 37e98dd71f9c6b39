#include "io/file/watch_source.h"

#include "io/file/done_list.h"
#include "io/file/file_frames.h"
#include "io/file/folder.h"
#include "util/path.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

typedef struct {
    GpFileOptions file;
    int64_t settle_ms;
    GpTemplate *done;
    bool redo;
} Options;

static const GpOption options[] = {
    {GP_OPTION(GpFileOptions, path, PATTERNS), .required = true,
     .help = "A folder, or a folder and a glob for the names in it, such as `incoming/*.tif`."},
    {GP_OPTION(Options, settle_ms, INTEGER), .fallback = "500", .max = 86400000, .unit = "ms",
     .help = "How long a file must stay unchanged, unless it was renamed into place."},
    {GP_OPTION(Options, done, OUTPUT), .fallback = "\".gpipe/{name}.done\"",
     .help = "The list of finished files, which a restart leaves out."},
    {GP_OPTION(Options, redo, BOOL), .fallback = "true",
     .help = "Do the finished files again at a start with other stages, variables or parameter "
             "files. A reload never does."},
    GP_FILE_OPTIONS,
    GP_FRAME_CHOICE_OPTIONS,
    {0}};

typedef struct {
    GpFileFrames frames;
    GpIoSetup setup;
    char *pipeline_name, *folder_path, *done_path;
    GpFolder *folder;
    GpDoneList *done;
    GpPendingFile *pending; /* the input that is being read */
    GpTicket *ticket;
    atomic_bool stopped, is_opening;
} WatchSource;

/* Splits the source's path into the folder, which it returns, and the glob `names`, which may be
 * NULL. */
static char *split_path(const Options *given, const char *pipeline_name, char **names) {
    const GpNode *node = gp_node_item(given->file.path, 0);
    g_autofree char *names_part = gp_path_file(node->text);
    g_autoptr(GString) written = g_string_new(names_part);
    g_string_replace(written, "{name}", pipeline_name, 0);
    g_autofree char *base = gp_node_base_folder(node);
    g_autofree char *path = g_build_filename(base ? base : "", written->str, NULL);
    g_autofree char *last = g_path_get_basename(path);
    bool has_glob =
        strchr(last, '*') || (strpbrk(last, "?[") && !g_file_test(path, G_FILE_TEST_IS_DIR));
    if (names)
        *names = g_strdup(has_glob ? last : "*");
    return has_glob ? g_path_get_dirname(path) : g_steal_pointer(&path);
}

static bool check(const void *parsed, GError **error) {
    const Options *given = parsed;
    g_autofree char *files = gp_path_file(gp_node_item(given->file.path, 0)->text),
                    *folder = g_path_get_dirname(files);
    if (gp_node_length(given->file.path) > 1 || strchr(folder, '*'))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "watch takes one folder; give each of several a pipeline of its own");
    return !gp_template_varies(given->done) ||
           gp_fail(error, GP_ERROR_CONFIG, "done cannot depend on the frame; use {name} only");
}

/* A name that the glob `names` matches, in the usual cases. */
static char *sample_name(const char *names) {
    GString *name = g_string_new(NULL);
    for (const char *c = names; *c; c++) {
        const char *end = *c == '[' && c[1] ? strchr(c + 2, ']') : NULL;
        g_string_append_c(name, end                ? (strchr("!^", c[1]) ? 'X' : c[1])
                                : strchr("*?", *c) ? 'X'
                                                   : *c);
        c = end ? end : c;
    }
    return g_string_free(name, FALSE);
}

char *gp_watch_sample_input(const void *parsed, const char *pipeline_name, GpPathGuard *guard,
                            GError **error) {
    g_autofree char *names = NULL, *folder = split_path(parsed, pipeline_name, &names);
    g_autofree char *name = sample_name(names);
    g_autofree char *done = gp_template_fill(((const Options *)parsed)->done, NULL, NULL);
    gp_path_guard_watch(guard, folder, names);
    return gp_path_guard_check_unwatched(guard, done, error) ? g_build_filename(folder, name, NULL)
                                                             : NULL;
}

static void use_options(WatchSource *source, const Options *given) {
    g_autofree char *names = NULL;
    g_free(split_path(given, source->pipeline_name, &names));
    g_free(source->frames.member);
    source->frames.member = g_strdup(gp_path_member(gp_node_item(given->file.path, 0)->text));
    source->frames.options = &given->file;
    gp_folder_choose(source->folder, names, given->settle_ms,
                     given->file.defaults.layout.rank == 0);
    gp_path_guard_watch(source->setup.path_guard, source->folder_path, names);
}

static void adopt(GpSource *base, const void *parsed) {
    WatchSource *source = (WatchSource *)base;
    use_options(source, parsed);
    gp_done_list_change_recipe(source->done, base->recipe);
    if (source->pending)
        base->place.input->spans_reload = true;
}

static bool can_adopt(GpSource *base, const void *parsed) {
    const WatchSource *source = (WatchSource *)base;
    g_autofree char *folder = split_path(parsed, source->pipeline_name, NULL);
    g_autofree char *done = gp_template_fill(((const Options *)parsed)->done, NULL, NULL);
    return strcmp(folder, source->folder_path) == 0 && strcmp(done, source->done_path) == 0;
}

static void close_source(GpSource *base) {
    WatchSource *source = (WatchSource *)base;
    gp_pending_file_close(source->pending, false);
    gp_done_list_close(source->done);
    gp_folder_close(source->folder);
    gp_file_frames_clear(&source->frames);
    g_free(source->done_path);
    g_free(source->folder_path);
    g_free(source->pipeline_name);
    g_free(source);
}

static void skip_input(void *folder, const char *name, GpInputVersion version) {
    gp_folder_skip(folder, name, version);
}

/* `seq` goes on from the last run, so that {seq} names no earlier result. */
static bool open_done_list(WatchSource *source, const Options *given, GError **error) {
    GpDoneSetup setup = {.log = &source->setup.context->log,
                         .path = source->done_path,
                         .folder = source->folder_path,
                         .recipe = source->setup.recipe,
                         .redoes = given->redo,
                         .on_done = skip_input,
                         .data = source->folder};
    GpDoneSummary summary = {0};
    if (!gp_path_guard_check_unwatched(source->setup.path_guard, source->done_path, error) ||
        !(source->done = gp_done_list_open(&setup, &summary, error)))
        return false;
    source->frames.seq = summary.next_seq;
    if (summary.outdated > 0)
        gp_log(setup.log, LOG_WARNING, source->pipeline_name, "warning",
               "%zu finished file%s will be done again, as the stages, variables or parameter "
               "files have changed; `redo: false` leaves them out",
               summary.outdated, summary.outdated == 1 ? "" : "s");
    return true;
}

static GpSource *open_source(const void *parsed, const GpIoSetup *setup, GError **error) {
    WatchSource *source = g_new0(WatchSource, 1);
    gp_file_frames_init(&source->frames, &gp_watch_source, parsed);
    source->setup = *setup;
    source->pipeline_name = g_strdup(setup->pipeline_name);
    source->folder_path = split_path(parsed, setup->pipeline_name, NULL);
    source->done_path = gp_template_fill(((const Options *)parsed)->done, NULL, NULL);
    source->folder = gp_folder_open(source->folder_path, setup->stats,
                                    gp_warner(setup->warnings, "source"), error);
    if (source->folder)
        use_options(source, parsed);
    if (source->folder && open_done_list(source, parsed, error))
        return &source->frames.base;
    close_source(&source->frames.base);
    return NULL;
}

/* Waits for the next input, and announces its first frame. */
static GpNext start_input(WatchSource *source, GpFrame *frame, GError **error) {
    GpInputVersion version = {0};
    g_autofree char *path =
        source->stopped ? NULL : gp_folder_next(source->folder, &version, error);
    if (!path)
        return source->stopped || *error ? GP_NEXT_CLOSED : GP_NEXT_NOTHING;
    source->pending = gp_pending_file_open(source->done, path, version);
    source->is_opening = true; /* so that a file system that hangs shows as a stall */
    GpNext next = gp_file_frames_first(&source->frames, path, version.id, frame, error);
    if (source->frames.reader && gp_input_version(path, &version).id != version.id) {
        gp_file_frames_fail_changed(&source->frames, path, error);
        next = GP_NEXT_BAD_FRAME;
    }
    source->is_opening = false;
    return next;
}

static GpNext next_frame(GpSource *base, GpFrame *frame, GError **error) {
    WatchSource *source = (WatchSource *)base;
    GpNext next = gp_file_frames_remain(&source->frames)
                      ? gp_file_frames_next(&source->frames, frame, error)
                      : start_input(source, frame, error);
    if (next != GP_NEXT_FRAME && next != GP_NEXT_BAD_FRAME)
        return next;
    source->ticket = gp_frame_stats_count_in(
        source->setup.stats, frame, next == GP_NEXT_FRAME ? gp_layout_bytes(&frame->layout) : 0);
    gp_pending_file_add_frame(source->pending, source->ticket, frame->seq);
    frame->ends_input = base->place.is_last;
    if (frame->ends_input)
        gp_pending_file_close(g_steal_pointer(&source->pending), true);
    return next;
}

static GpTicket *take_ticket(GpSource *base) {
    return g_steal_pointer(&((WatchSource *)base)->ticket);
}

static void wake(GpSource *base) {
    gp_folder_wake(((WatchSource *)base)->folder);
}

static void stop(GpSource *base) {
    ((WatchSource *)base)->stopped = true;
    wake(base);
}

static GpBacklog backlog(GpSource *base) {
    const WatchSource *source = (WatchSource *)base;
    return (GpBacklog){gp_folder_backlog(source->folder) + source->is_opening, 0};
}

const GpSourceType gp_watch_source = {
    {"watch", "Reads files as they are completed in a folder, each once.", options,
     sizeof(Options)},
    .declare_layout = gp_file_declare_layout,
    .open = open_source,
    .origin = gp_file_origin,
    .next = next_frame,
    .has_next = gp_file_frames_has_next,
    .read = gp_file_frames_read,
    .read_several = gp_file_frames_read_several,
    .read_packed = gp_file_frames_read_packed,
    .read_rows = gp_file_frames_read_rows,
    .close = close_source,
    .check = check,
    .take_ticket = take_ticket,
    .wake = wake,
    .stop = stop,
    .backlog = backlog,
    .can_adopt = can_adopt,
    .adopt = adopt,
};
