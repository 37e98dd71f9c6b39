/* Decides when an input is complete. A name is `waiting` from when its file changes. Once all the
 * files of its input are written it joins the queue `complete`, and gp_folder_next checks it again
 * and takes it. All of this happens on the caller's thread. */
#include "io/file/folder.h"

#include "formats/extension.h"
#include "formats/hdf5/hdf5.h"
#include "formats/pairs.h"
#include "io/file/folder_state.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { POLL_MS = 50 };

struct GpFolder {
    GpFolderState state;
    GpFrameStats *stats;
    GpWarner warner;
    bool awaits_headers, is_remote;
    /* How long a file must be unchanged: if no write of it was seen; if it is one half of a pair
     * whose other half is old; and if a write was seen whose close may never be. */
    gint64 unseen_us, half_us, unclosed_us;
    int wake_fd;
    GQueue complete; /* the names of complete inputs, in natural order */
    atomic_size_t backlog;
};

static bool is_remote(const char *path) {
    const unsigned nfs = 0x6969, cifs = 0xff534d42, smb2 = 0xfe534d42;
    struct statfs system;
    unsigned type = statfs(path, &system) == 0 ? (unsigned)system.f_type : 0;
    return type == nfs || type == cifs || type == smb2;
}

GpFolder *gp_folder_open(const char *path, GpFrameStats *stats, GpWarner warner, GError **error) {
    int wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (wake_fd < 0) {
        gp_set_errno_error(error, "watch the folder", path);
        return NULL;
    }
    GpFolder *folder = g_new(GpFolder, 1);
    *folder = (GpFolder){
        .stats = stats, .warner = warner, .is_remote = is_remote(path), .wake_fd = wake_fd};
    if (gp_folder_state_init(&folder->state, path, error))
        return folder;
    gp_folder_close(folder);
    return NULL;
}

static void count_losses(GpFolder *folder) {
    GpFolderState *state = &folder->state;
    for (; state->replaced > 0; state->replaced--) {
        GpTicket *ticket = gp_frame_stats_count_in(folder->stats, &(GpFrame){0}, 0);
        gp_ticket_drop(ticket, GP_REPLACED);
        gp_ticket_unref(ticket);
    }
    if (state->has_lost_events)
        gp_warn(
            folder->warner, "events_lost",
            "%s changed faster than gpipe could follow. The files that are there will be taken, "
            "but any that came and went meanwhile are not counted",
            state->path);
    state->has_lost_events = false;
}

void gp_folder_close(GpFolder *folder) {
    if (!folder)
        return;
    if (folder->state.scan > 0) {
        (void)gp_folder_state_apply_events(&folder->state, NULL);
        count_losses(folder);
    }
    gp_folder_state_clear(&folder->state);
    close(folder->wake_fd);
    g_queue_clear_full(&folder->complete, g_free);
    g_free(folder);
}

void gp_folder_choose(GpFolder *folder, const char *names, int64_t settle_ms, bool awaits_headers) {
    GpFolderState *state = &folder->state;
    g_free(state->names);
    state->names = g_strdup(names);
    state->settle_us = settle_ms * 1000;
    state->scan_at_us = 0;
    folder->unseen_us = GP_UNSEEN_FACTOR * state->settle_us;
    folder->half_us = MAX(10 * state->settle_us, 2000000);
    folder->unclosed_us = MAX(100 * state->settle_us, 5000000);
    folder->awaits_headers = awaits_headers;
    g_queue_clear_full(&folder->complete, g_free);
}

static GpFolderEntry *find_entry(const GpFolder *folder, const char *path) {
    return g_hash_table_lookup(folder->state.entries, gp_name_in_folder(path));
}

static GpFolderEntry *update_entry(GpFolder *folder, const char *path) {
    return gp_folder_state_update(&folder->state, gp_name_in_folder(path));
}

static gint64 quiet_us(const GpFolderEntry *entry) {
    return g_get_monotonic_time() - entry->changed_us;
}

static void mark_taken(GpFolder *folder, const GPtrArray *files, GpInputVersion version) {
    for (guint i = 0; i < files->len; i++) {
        GpFolderEntry *entry = find_entry(folder, files->pdata[i]);
        if (!entry)
            continue;
        entry->is_new = entry->awaits_close = false;
        entry->was_taken = i == 0;
        entry->taken = version;
    }
}

void gp_folder_skip(GpFolder *folder, const char *name, GpInputVersion version) {
    g_autofree char *path = g_build_filename(folder->state.path, name, NULL);
    g_autoptr(GPtrArray) files = gp_input_files(path);
    for (guint i = 0; i < files->len; i++)
        update_entry(folder, files->pdata[i]);
    mark_taken(folder, files, version);
}

typedef enum { NOT_OPEN, OPEN, CANNOT_TELL } OpenState;

/* Finds out whether a file is open for writing, by asking for a read lease, which is refused if so.
 * Only the file's owner may ask. A writer that opens it during the lease raises a signal, so that
 * is set to SIGURG, which is ignored by default. */
static OpenState open_state(const GpFolder *folder, const char *path) {
    int fd = folder->is_remote ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return CANNOT_TELL;
    bool leased = fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0;
    OpenState answer = leased ? NOT_OPEN : errno == EAGAIN ? OPEN : CANNOT_TELL;
    if (leased)
        (void)fcntl(fd, F_SETLEASE, F_UNLCK);
    close(fd);
    return answer;
}

/* Warns, once for each version, of a file that has waited long. */
static void report_wait(const GpFolder *folder, const char *path, const char *cause,
                        const char *reason) {
    GpFolderEntry *entry = find_entry(folder, path);
    if (entry->is_reported || quiet_us(entry) < folder->unclosed_us)
        return;
    entry->is_reported = true;
    gp_warn(folder->warner, cause, "%s is not taken yet, as %s", path, reason);
}

static bool is_written(const GpFolder *folder, const char *path) {
    GpFolderEntry *entry = find_entry(folder, path);
    if (entry->stamp.bytes == 0) {
        report_wait(folder, path, "empty_file", "it is empty");
        return false;
    }
    if (entry->writer != GP_MOVED_IN && quiet_us(entry) < folder->state.settle_us)
        return false;
    OpenState answer = open_state(folder, path);
    if (answer == OPEN)
        entry->writer = GP_WRITING;
    else if (answer == NOT_OPEN && entry->writer != GP_MOVED_IN)
        entry->writer = GP_WRITER_CLOSED;
    if (answer == OPEN ||
        (answer == CANNOT_TELL && entry->writer == GP_WRITING && entry->awaits_close)) {
        report_wait(folder, path, "open_file", "it is open for writing");
        return false;
    }
    return answer == NOT_OPEN ||
           quiet_us(entry) >= (entry->writer == GP_WRITING         ? folder->unclosed_us
                               : entry->writer == GP_WRITER_UNSEEN ? folder->unseen_us
                                                                   : 0);
}

/* Whether a copy to `path` is under way, under a name such as .a.img.X1y2Z3 or a.img.part. */
static bool is_being_copied(const GpFolder *folder, const char *path) {
    const char *name = gp_name_in_folder(path);
    GHashTableIter each;
    void *other = NULL, *entry = NULL;
    for (g_hash_table_iter_init(&each, folder->state.entries);
         g_hash_table_iter_next(&each, &other, &entry);)
        if (g_str_has_prefix((char *)other + (*(char *)other == '.'), name) &&
            strcmp(other, name) != 0 && quiet_us(entry) < folder->half_us)
            return true;
    return false;
}

/* When one half of a pair that was taken is new, the other is probably on its way. */
static bool awaits_other_half(const GpFolder *folder, const char *first, const char *second) {
    const GpFolderEntry *a = find_entry(folder, first), *b = find_entry(folder, second);
    return a->was_taken && a->is_new != b->is_new &&
           (quiet_us(a->is_new ? a : b) < folder->half_us ||
            is_being_copied(folder, a->is_new ? second : first));
}

static bool needs_another_file(const GpFolder *folder, const char *path) {
    static const char *const envi[] = {".hdr", ".img", ".bil", ".bip", ".bsq", ".dat"};
    bool is_envi = false;
    for (size_t i = 0; i < G_N_ELEMENTS(envi); i++)
        is_envi |= gp_has_extension(path, envi[i]);
    return ((is_envi || strstr(path, ".sigmf-")) && folder->awaits_headers) || gp_is_sidecar(path);
}

/* The wanted input that `path` is a part of, as text to free, or NULL if it is no part of another.
 * An ENVI pair goes by its header's name if the glob matches that. */
static char *find_owner(const GpFolder *folder, const char *path) {
    g_autofree char *owner = gp_sidecar_owner(path);
    const char *half = owner ? owner : path;
    if (!gp_folder_state_wants(&folder->state, half) || (!owner && !gp_is_header_file(path))) {
        char *other_half = gp_companion_file(half);
        g_free(owner);
        owner = other_half;
    }
    return owner && gp_folder_state_wants(&folder->state, owner) ? g_steal_pointer(&owner) : NULL;
}

/* Of an HDF5 master's data files in other folders, it is only known whether they exist. */
static bool has_linked_files(GpFolder *folder, const char *path) {
    g_autoptr(GPtrArray) linked = gp_hdf5_linked_files(path);
    g_autofree char *own = g_path_get_dirname(path);
    for (guint i = 0; i < linked->len; i++) {
        const char *file = linked->pdata[i];
        g_autofree char *home = g_path_get_dirname(file);
        if (!g_file_test(file, G_FILE_TEST_EXISTS)) {
            g_autofree char *reason = g_strdup_printf("its data file %s has not come", file);
            report_wait(folder, path, "unpaired_file", reason);
            return false;
        }
        if (strcmp(home, own) == 0 && !(update_entry(folder, file) && is_written(folder, file)))
            return false;
    }
    return true;
}

typedef enum { NOTHING_TO_TAKE, INCOMPLETE, COMPLETE } Readiness;

static Readiness examine_input(GpFolder *folder, const GPtrArray *files) {
    const char *path = files->pdata[0];
    bool is_new = false;
    for (guint i = 0; i < files->len; i++) {
        const GpFolderEntry *part = update_entry(folder, files->pdata[i]);
        if (!part)
            return INCOMPLETE;
        is_new |= part->is_new || part->stamp.bytes == 0;
    }
    GpFolderEntry *entry = find_entry(folder, path);
    if (!is_new && !entry->was_taken)
        return NOTHING_TO_TAKE;
    if (!is_new) { /* only its status has changed, or its content behind an unchanged time */
        GpInputVersion version = gp_input_version(path, &entry->taken);
        if (version.id == entry->taken.id) {
            entry->taken = version;
            return NOTHING_TO_TAKE;
        }
        entry->is_new = true;
    }
    for (guint i = 0; i < files->len; i++)
        if (!is_written(folder, files->pdata[i]))
            return INCOMPLETE;
    if (!has_linked_files(folder, path))
        return INCOMPLETE;
    bool is_pair = files->len > 1 && !gp_is_sidecar(files->pdata[1]) &&
                   (gp_is_header_file(path) || gp_is_header_file(files->pdata[1]));
    if (!is_pair && needs_another_file(folder, path)) {
        report_wait(folder, path, "unpaired_file", "the file that goes with it has not come");
        return INCOMPLETE;
    }
    return is_pair && awaits_other_half(folder, path, files->pdata[1]) ? INCOMPLETE : COMPLETE;
}

/* A part of another input puts that input's name among the waiting in place of its own. */
static Readiness examine(GpFolder *folder, const char *path) {
    GpFolderEntry *entry = update_entry(folder, path);
    if (!entry)
        return NOTHING_TO_TAKE;
    bool is_wanted = gp_folder_state_wants(&folder->state, path);
    g_autofree char *owner = find_owner(folder, path);
    g_autoptr(GPtrArray) files = gp_input_files(owner ? owner : path);
    if (!owner)
        return is_wanted ? examine_input(folder, files) : NOTHING_TO_TAKE;
    if (g_ptr_array_find_with_equal_func(files, path, g_str_equal, NULL)) {
        g_hash_table_add(folder->state.waiting, g_path_get_basename(owner));
    } else if (is_wanted && !folder->awaits_headers) { /* a raw file that shares a header's stem */
        g_autoptr(GPtrArray) own = gp_input_files(path);
        return examine_input(folder, own);
    } else if (is_wanted && entry->is_new && !entry->is_reported) {
        entry->is_reported = true;
        gp_warn(folder->warner, "ignored_file", "%s is not read, as %s goes with another file",
                path, owner);
    }
    return NOTHING_TO_TAKE;
}

static int compare_names(const void *a, const void *b, void *unused) {
    return gp_natural_compare(a, b);
}

static void find_complete(GpFolder *folder) {
    GList *names = g_hash_table_get_keys(folder->state.waiting);
    for (GList *link = names; link; link = link->next)
        link->data = g_strdup(link->data); /* since examining a name can replace keys */
    for (const GList *link = names; link; link = link->next) {
        g_autofree char *path = g_build_filename(folder->state.path, link->data, NULL);
        Readiness readiness = examine(folder, path);
        if (readiness == NOTHING_TO_TAKE)
            g_hash_table_remove(folder->state.waiting, link->data);
        else if (readiness == COMPLETE)
            g_queue_push_tail(&folder->complete, g_strdup(link->data));
    }
    g_list_free_full(names, g_free);
    g_queue_sort(&folder->complete, compare_names, NULL);
}

/* Takes an input from `complete`, unless it has changed in the queue. Events are read once more
 * after its version, so that the two agree on which version was taken. */
static bool take(GpFolder *folder, const char *path, GpInputVersion *version, GError **error) {
    if (examine(folder, path) != COMPLETE)
        return false;
    g_autoptr(GPtrArray) files = gp_input_files(path);
    *version = gp_input_version(path, NULL);
    if (!gp_folder_state_apply_events(&folder->state, error))
        return false;
    for (guint i = 0; i < files->len; i++) {
        const GpFolderEntry *entry = find_entry(folder, files->pdata[i]);
        if (!entry || entry->has_events)
            return false;
    }
    mark_taken(folder, files, *version);
    g_hash_table_remove(folder->state.waiting, gp_name_in_folder(path));
    return true;
}

char *gp_folder_next(GpFolder *folder, GpInputVersion *version, GError **error) {
    GpFolderState *state = &folder->state;
    while (gp_folder_state_apply_events(state, error) &&
           gp_folder_state_scan_if_due(state, error)) {
        if (g_queue_is_empty(&folder->complete))
            find_complete(folder);
        g_autofree char *name = g_queue_pop_head(&folder->complete);
        g_autofree char *path = name ? g_build_filename(state->path, name, NULL) : NULL;
        folder->backlog = folder->complete.length;
        bool is_taken = path && take(folder, path, version, error);
        count_losses(folder);
        if (is_taken || *error)
            return is_taken ? g_steal_pointer(&path) : NULL;
        /* While files are being written, their events are taken in batches. */
        bool busy = g_hash_table_size(state->waiting) > 0;
        struct pollfd watched[] = {{folder->wake_fd, POLLIN, 0},
                                   {gp_folder_events_fd(state->events), POLLIN, 0}};
        gint64 until_scan_ms = (state->scan_at_us - g_get_monotonic_time()) / 1000 + 1;
        (void)poll(watched, busy ? 1 : 2,
                   name   ? 0
                   : busy ? POLL_MS
                          : (int)CLAMP(until_scan_ms, 0, G_MAXINT));
        eventfd_t count = 0;
        if (eventfd_read(folder->wake_fd, &count) == 0)
            break;
    }
    return NULL;
}

void gp_folder_wake(GpFolder *folder) {
    (void)eventfd_write(folder->wake_fd, 1);
}

size_t gp_folder_backlog(const GpFolder *folder) {
    return folder->backlog;
}
