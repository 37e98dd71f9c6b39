#include "io/file/folder_state.h"

#include "formats/extension.h"
#include "formats/pairs.h"

#include <fnmatch.h>
#include <sys/inotify.h>

/* inotify does not report what other hosts write, so the folder is also scanned: every SCAN_US, or
 * for one part in SCAN_SHARE of the time if that is less. */
enum { SCAN_US = 2000000, SCAN_SHARE = 50 };

bool gp_folder_state_init(GpFolderState *state, const char *path, GError **error) {
    *state =
        (GpFolderState){.path = g_strdup(path),
                        .events = gp_folder_events_open(path, error),
                        .entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                        .waiting = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return state->events != NULL;
}

void gp_folder_state_clear(GpFolderState *state) {
    gp_folder_events_close(state->events);
    g_hash_table_unref(state->entries);
    g_hash_table_unref(state->waiting);
    g_free(state->names);
    g_free(state->path);
}

const char *gp_name_in_folder(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool gp_folder_state_wants(const GpFolderState *state, const char *path) {
    static const char *const unfinished[] = {".part", ".partial", ".tmp", ".filepart", "~"};
    for (size_t i = 0; i < G_N_ELEMENTS(unfinished); i++)
        if (gp_has_extension(path, unfinished[i]))
            return false;
    return fnmatch(state->names, gp_name_in_folder(path), FNM_PERIOD) == 0;
}

static void add_waiting(GpFolderState *state, const char *name) {
    if (!g_hash_table_contains(state->waiting, name))
        g_hash_table_add(state->waiting, g_strdup(name));
}

/* Whether `name` holds the pixels of a wanted input, so that a pair is counted once. */
static bool holds_data(const GpFolderState *state, const char *name) {
    if (gp_is_header_file(name) || gp_is_sidecar(name))
        return false;
    if (gp_folder_state_wants(state, name))
        return true;
    g_autofree char *path = g_build_filename(state->path, name, NULL);
    g_autofree char *header = gp_companion_file(path);
    g_autofree char *data = header ? gp_companion_file(header) : NULL;
    return g_strcmp0(data, path) == 0 && gp_folder_state_wants(state, header);
}

/* Whether a file was complete when it was removed, or else written to, at `time_us`. A write soon
 * after a close may be the same writer going on. A scan can see a file before its event is read. */
static bool was_complete(const GpFolderState *state, const GpFolderEntry *entry, gint64 time_us,
                         bool is_removed) {
    gint64 quiet_us = time_us - entry->changed_us;
    switch (entry->writer) {
    case GP_MOVED_IN:
        return true;
    case GP_WRITER_CLOSED:
        return is_removed || quiet_us >= state->settle_us;
    case GP_WRITER_UNSEEN:
        return quiet_us > (is_removed ? 0 : GP_UNSEEN_FACTOR * state->settle_us);
    default:
        return false;
    }
}

/* Notes that a file's content is gone, and counts it if that is a loss. */
static void end_content(GpFolderState *state, const char *name, GpFolderEntry *entry,
                        gint64 time_us, bool is_removed) {
    state->replaced +=
        entry->is_new && was_complete(state, entry, time_us, is_removed) && holds_data(state, name);
    entry->is_new = entry->is_reported = false;
}

static GpFolderEntry *find_or_add(GpFolderState *state, const char *name) {
    GpFolderEntry *entry = g_hash_table_lookup(state->entries, name);
    if (!entry)
        g_hash_table_insert(state->entries, g_strdup(name), entry = g_new0(GpFolderEntry, 1));
    return entry;
}

/* Takes in a stamp that differs from the entry's. */
static void note_change(GpFolderState *state, const char *name, GpFolderEntry *entry,
                        GpStamp stamp) {
    gint64 now = g_get_monotonic_time();
    bool is_other_file = stamp.file != entry->stamp.file;
    if (!entry->has_events) {
        if (is_other_file || stamp.bytes != entry->stamp.bytes)
            end_content(state, name, entry, now, is_other_file);
        if (is_other_file || entry->writer != GP_WRITING)
            entry->writer = GP_WRITER_UNSEEN;
    }
    if (!entry->has_events || !entry->is_new)
        entry->changed_us = now;
    entry->is_new = stamp.bytes > 0;
}

/* An entry whose file is gone stays until an event or a scan says how it went. */
GpFolderEntry *gp_folder_state_update(GpFolderState *state, const char *name) {
    g_autofree char *path = g_build_filename(state->path, name, NULL);
    GpStamp stamp;
    if (!gp_stamp_read(path, &stamp))
        return NULL;
    GpFolderEntry *entry = find_or_add(state, name);
    bool has_changed = !gp_stamp_equal(stamp, entry->stamp);
    if (has_changed)
        note_change(state, name, entry, stamp);
    if (has_changed || stamp.status_ns != entry->stamp.status_ns ||
        (entry->is_new && gp_folder_state_wants(state, name)))
        add_waiting(state, name);
    entry->stamp = stamp;
    entry->has_events = false;
    entry->scan = state->scan;
    return entry;
}

static gboolean remove_unless_found(void *name, void *value, void *data) {
    GpFolderState *state = data;
    GpFolderEntry *entry = value;
    if (entry->scan == state->scan)
        return false;
    end_content(state, name, entry, g_get_monotonic_time(), true);
    return true;
}

bool gp_folder_state_scan_if_due(GpFolderState *state, GError **error) {
    gint64 start = g_get_monotonic_time();
    if (start < state->scan_at_us)
        return true;
    g_autoptr(GDir) listing = g_dir_open(state->path, 0, NULL);
    if (!listing)
        return gp_fail_errno(error, "watch the folder", state->path);
    state->scan++;
    for (const char *name; (name = g_dir_read_name(listing));)
        gp_folder_state_update(state, name);
    state->scan_at_us = start + MAX(SCAN_US, SCAN_SHARE * (g_get_monotonic_time() - start));
    /* A file that was renamed meanwhile must not count as removed. */
    if (!gp_folder_state_apply_events(state, error))
        return false;
    g_hash_table_foreach_remove(state->entries, remove_unless_found, state);
    return true;
}

/* After lost events, a close may never be seen, and a file may be open again. */
static void distrust(void *name, void *value, void *unused) {
    GpFolderEntry *entry = value;
    entry->awaits_close = entry->has_events = false;
    if (entry->writer != GP_WRITING)
        entry->writer = GP_WRITER_UNSEEN;
}

static void apply_removal(GpFolderState *state, const GpFolderEvent *event,
                          const GpFolderEvent *next) {
    GpFolderEntry *entry = g_hash_table_lookup(state->entries, event->name);
    bool is_renamed = next && next->mask & IN_MOVED_TO && next->cookie == event->cookie &&
                      gp_folder_state_wants(state, next->name);
    if (entry && !is_renamed)
        end_content(state, event->name, entry, event->time_us, true);
    g_hash_table_remove(state->entries, event->name);
}

/* Whether the file that an event brings is the entry's own, whose status was read before the event
 * was. */
static bool was_seen_early(const GpFolderState *state, const GpFolderEntry *entry,
                           const GpFolderEvent *event) {
    if (entry->writer != GP_WRITER_UNSEEN || !entry->is_new || event->mask & IN_MODIFY)
        return false;
    g_autofree char *path = g_build_filename(state->path, event->name, NULL);
    GpStamp now;
    return gp_stamp_read(path, &now) &&
           (event->mask & IN_CREATE ? now.file == entry->stamp.file
                                    : gp_stamp_equal(now, entry->stamp));
}

static void apply_change(GpFolderState *state, const GpFolderEvent *event) {
    GpFolderEntry *entry = find_or_add(state, event->name);
    uint32_t mask = event->mask;
    if (mask & (IN_CREATE | IN_MOVED_TO | IN_MODIFY)) {
        if (!was_seen_early(state, entry, event))
            end_content(state, event->name, entry, event->time_us, !(mask & IN_MODIFY));
        entry->changed_us = event->time_us;
        entry->is_new = !(mask & IN_CREATE);
        if (mask & IN_CREATE) /* a link has content without a write */
            entry->stamp = (GpStamp){0};
        entry->writer = mask & IN_MODIFY     ? GP_WRITING
                        : mask & IN_MOVED_TO ? GP_MOVED_IN
                                             : GP_WRITER_UNSEEN;
    }
    if (mask & IN_CLOSE_WRITE && entry->writer != GP_MOVED_IN)
        entry->writer = GP_WRITER_CLOSED;
    if (mask & (IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE))
        entry->awaits_close = (mask & IN_CREATE) != 0;
    entry->has_events = true;
    entry->scan = state->scan;
    add_waiting(state, event->name);
}

bool gp_folder_state_apply_events(GpFolderState *state, GError **error) {
    g_autoptr(GPtrArray) events = gp_folder_events_take(state->events);
    for (guint i = 0; i < events->len; i++) {
        const GpFolderEvent *event = events->pdata[i];
        if (event->mask & (IN_IGNORED | IN_MOVE_SELF))
            return gp_fail(error, GP_ERROR_IO, "%s: the watched folder is gone", state->path);
        if (event->mask & IN_Q_OVERFLOW) {
            g_hash_table_foreach(state->entries, distrust, NULL);
            state->scan_at_us = 0;
            state->has_lost_events = true;
        } else if (event->mask & (IN_DELETE | IN_MOVED_FROM)) {
            apply_removal(state, event, i + 1 < events->len ? events->pdata[i + 1] : NULL);
        } else if (*event->name && (!(event->mask & IN_ISDIR) || event->mask & IN_MOVED_TO)) {
            apply_change(state, event);
        }
    }
    return true;
}
