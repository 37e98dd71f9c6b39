/* Every source that has the list open holds a shared flock on it, and only appends. A source
 * rewrites the list only while it holds the exclusive lock, so no one appends to an unlinked file.
 */
#include "io/file/done_list.h"

#include "formats/write/output.h"
#include "io/file/done_text.h"
#include "util/stamp.h"
#include "util/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/file.h>

struct GpDoneList {
    GpRefCount owner;
    pthread_mutex_t lock;
    const GpLog *log;
    GpOutput output;
    uint64_t recipe;
};

struct GpPendingFile {
    GpRefCount owner;
    GpDoneList *list;
    char *file;
    GpDoneEntry entry;
    atomic_bool unfinished;
};

/* Opens the list for appending and locks it. A file system without locks makes it `is_alone`. */
static bool open_locked(GpOutput *output, const char *path, bool *is_alone, GError **error) {
    g_autofree char *folder = g_path_get_dirname(path);
    if (g_mkdir_with_parents(folder, 0777) != 0)
        return gp_fail_errno(error, "create its folder", path);
    if (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return gp_fail(error, GP_ERROR_IO, "%s: cannot write: it exists and is not a regular file",
                       path);
    for (;; gp_output_close(output)) {
        int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (fd < 0)
            return gp_fail_errno(error, "write", path);
        *output = (GpOutput){.path = g_strdup(path), .fd = fd};
        *is_alone = flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
        if ((*is_alone || flock(fd, LOCK_SH) == 0) && gp_output_is_in_place(output))
            return true;
    }
}

/* Format 1 knows the size and time of one file. Its other files must be older than the list. */
static bool matches_format_1(const char *file, const GpDoneEntry *entry, int64_t list_ns) {
    g_autoptr(GPtrArray) files = gp_input_files(file);
    GpStamp stamp;
    bool matches = gp_stamp_read(file, &stamp) && stamp.bytes == entry->bytes &&
                   stamp.modified_ns == entry->modified_ns;
    for (guint i = 1; matches && i < files->len; i++)
        matches = gp_stamp_read(files->pdata[i], &stamp) && stamp.modified_ns <= list_ns;
    return matches;
}

/* Brings the entry up to date. Returns false if its input is gone or has changed. */
static bool refresh(const char *file, GpDoneEntry *entry, int64_t list_ns) {
    GpInputVersion now = gp_input_version(file, &entry->version);
    bool is_current =
        entry->is_format_1 ? matches_format_1(file, entry, list_ns) : now.id == entry->version.id;
    entry->version = now;
    return is_current;
}

static void find_done(GpDoneText *done, const GpDoneSetup *setup, int64_t list_ns,
                      GpDoneSummary *summary) {
    g_autofree char *watched = g_canonicalize_filename(setup->folder, NULL);
    uint64_t recipe = gp_done_text_first_recipe(done, setup->recipe);
    GHashTableIter each;
    void *file = NULL, *value = NULL;
    for (g_hash_table_iter_init(&each, done->entries);
         g_hash_table_iter_next(&each, &file, &value);) {
        GpDoneEntry *entry = value;
        if (!refresh(file, entry, list_ns)) {
            g_hash_table_iter_remove(&each);
            continue;
        }
        g_autofree char *folder = g_path_get_dirname(file), *name = g_path_get_basename(file);
        if (strcmp(folder, watched) != 0)
            continue;
        if (!entry->recipe || !setup->redoes)
            entry->recipe = setup->recipe;
        if (gp_done_text_first_recipe(done, entry->recipe) == recipe)
            setup->on_done(setup->data, name, entry->version);
        else
            summary->outdated++;
    }
}

/* The new file is locked before it has its name, and the old one until then. */
static bool rewrite(GpOutput *output, const GpDoneText *done, GError **error) {
    g_autoptr(GString) text = gp_done_text_format(done);
    g_auto(GpOutput) fresh = {0};
    if (!gp_output_open(&fresh, output->path, error))
        return false;
    (void)flock(fresh.fd, LOCK_SH);
    if (!gp_output_write(&fresh, text->str, text->len, error) ||
        !gp_output_commit(&fresh, GP_REPLACE, true, error))
        return false;
    GpOutput old = *output;
    *output = fresh;
    fresh = old;
    return true;
}

static bool load(GpDoneList *list, const GpDoneSetup *setup, GpDoneSummary *summary,
                 GError **error) {
    bool is_alone = false;
    g_autofree char *text = NULL;
    g_autoptr(GError) problem = NULL;
    if (!open_locked(&list->output, setup->path, &is_alone, error))
        return false;
    if (!g_file_get_contents(setup->path, &text, NULL, &problem))
        return gp_fail(error, GP_ERROR_IO, "%s", problem->message);
    g_auto(GpDoneText) done = {0};
    if (!gp_done_text_parse(&done, text))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "%s is not a list of done files in format 1 or 2; give `done` another path",
                       setup->path);
    GpStamp stamp;
    gp_stamp_read_fd(list->output.fd, &stamp);
    *summary = (GpDoneSummary){.next_seq = done.next_seq};
    find_done(&done, setup, stamp.modified_ns, summary);
    return (!is_alone || rewrite(&list->output, &done, error)) &&
           gp_output_let_grow(&list->output, error);
}

static void free_list(GpRefCount *owner) {
    GpDoneList *list = (GpDoneList *)owner;
    gp_output_close(&list->output);
    g_free(list);
}

GpDoneList *gp_done_list_open(const GpDoneSetup *setup, GpDoneSummary *summary, GError **error) {
    GpDoneList *list = g_new(GpDoneList, 1);
    *list = (GpDoneList){.owner = {1, free_list},
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .log = setup->log,
                         .recipe = setup->recipe};
    if (load(list, setup, summary, error))
        return list;
    gp_done_list_close(list);
    return NULL;
}

void gp_done_list_close(GpDoneList *list) {
    gp_unref((GpRefCount *)list);
}

/* Takes `line`. */
static void append(GpDoneList *list, char *line) {
    GP_LOCKED(&list->lock);
    g_autoptr(GError) error = NULL;
    if (!gp_output_write(&list->output, line, strlen(line), &error) ||
        !gp_output_append(&list->output, false, &error))
        gp_log(list->log, LOG_ERR, "watch", "failure", "%s; a restart will do a file again",
               error->message);
    g_free(line);
}

void gp_done_list_change_recipe(GpDoneList *list, uint64_t recipe) {
    if (recipe != list->recipe)
        append(list, gp_done_reload_line(list->recipe, recipe));
    list->recipe = recipe;
}

static void finish_file(GpRefCount *owner) {
    GpPendingFile *pending = (GpPendingFile *)owner;
    if (!pending->unfinished)
        append(pending->list, gp_done_entry_line(pending->file, &pending->entry));
    gp_done_list_close(pending->list);
    g_free(pending->file);
    g_free(pending);
}

GpPendingFile *gp_pending_file_open(GpDoneList *list, const char *file, GpInputVersion version) {
    GpPendingFile *pending = g_new(GpPendingFile, 1);
    *pending = (GpPendingFile){.owner = {1, finish_file},
                               .list = (GpDoneList *)gp_ref(&list->owner),
                               .file = g_canonicalize_filename(file, NULL),
                               .entry = {.recipe = list->recipe, .version = version}};
    return pending;
}

static void note_result(void *pending, const GpFrameResult *result) {
    gp_pending_file_close(pending, !result->failure && !result->drop);
}

void gp_pending_file_add_frame(GpPendingFile *pending, GpTicket *ticket, uint64_t seq) {
    pending->entry.next_seq = seq + 1;
    gp_ticket_observe(ticket, note_result, gp_ref(&pending->owner));
}

void gp_pending_file_close(GpPendingFile *pending, bool has_all_frames) {
    if (pending && !has_all_frames)
        pending->unfinished = true;
    gp_unref((GpRefCount *)pending);
}
