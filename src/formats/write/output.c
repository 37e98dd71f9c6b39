#include "formats/write/output.h"

#include "util/host_memory.h"
#include "util/path.h"
#include "util/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *gp_temporary_name(const char *path) {
    g_autofree char *folder = g_path_get_dirname(path);
    return g_strdup_printf("%s/.gpipe-%08x%08x.part", folder, g_random_int(), g_random_int());
}

static int count_missing(const char *folder) {
    g_autofree char *parent = g_path_get_dirname(folder);
    return access(folder, F_OK) == 0 || strcmp(parent, folder) == 0 ? 0 : 1 + count_missing(parent);
}

bool gp_output_open(GpOutput *output, const char *path, GError **error) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return gp_fail(error, GP_ERROR_IO, "%s: cannot write: it exists and is not a regular file",
                       path);
    g_autofree char *folder = g_path_get_dirname(path), *temporary = NULL;
    int new_folders = count_missing(folder);
    if (g_mkdir_with_parents(folder, 0777) != 0)
        return gp_fail_errno(error, "create its folder", path);
    /* An O_TMPFILE can only be given a name through /proc. */
    int fd = access("/proc/self/fd", X_OK) == 0 ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666)
                                                : -1;
    if (fd < 0) {
        temporary = gp_temporary_name(path);
        fd = open(temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    }
    if (fd < 0)
        return gp_fail_errno(error, "write", path);
    *output =
        (GpOutput){g_strdup(path), g_steal_pointer(&temporary), fd, .new_folders = new_folders};
    return true;
}

static bool check_replaceable(const char *path, GError **error) {
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    return access(path, F_OK) != 0 || gp_path_is_zarr(path) ||
           (folder && !g_dir_read_name(folder)) ||
           gp_fail(error, GP_ERROR_IO, "%s: cannot write: it exists and is not a Zarr folder",
                   path);
}

bool gp_output_open_folder(GpOutput *output, const char *path, GError **error) {
    g_autofree char *parent = g_path_get_dirname(path), *temporary = gp_temporary_name(path);
    int new_folders = count_missing(parent);
    if (!check_replaceable(path, error))
        return false;
    if (g_mkdir_with_parents(temporary, 0777) != 0)
        return gp_fail_errno(error, "create its folder", path);
    int fd = open(temporary, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        gp_set_errno_error(error, "write", path);
        (void)rmdir(temporary);
        return false;
    }
    *output = (GpOutput){g_strdup(path), g_steal_pointer(&temporary), fd, .is_folder = true,
                         .new_folders = new_folders};
    return true;
}

static bool cut_to_data(GpOutput *output, GError **error) {
    errno = gp_bulk_end(output->bulk, &output->span, output->fd);
    return errno == 0 || gp_fail_errno(error, "write", output->path);
}

bool gp_output_write(GpOutput *output, const void *data, size_t bytes, GError **error) {
    if (bytes == 0) /* which would give up the room that is reserved for large writes */
        return true;
    if (output->record)
        return (output->record->len + bytes < output->record->allocated_len ||
                gp_host_check_room(2 * (output->record->len + bytes), output->path, error)) &&
               g_string_append_len(output->record, data, (gssize)bytes);
    if (output->bulk && bytes >= GP_LEAST_BULK_BYTES)
        errno = gp_bulk_write(output->bulk, &output->span, output->fd, data, bytes);
    else if (cut_to_data(output, error))
        errno = gp_write_all(output->fd, data, bytes);
    else
        return false;
    return errno == 0 || gp_fail_errno(error, "write", output->path);
}

bool gp_output_write_at(GpOutput *output, const void *data, size_t bytes, size_t offset,
                        GError **error) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written =
            pwrite(output->fd, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return gp_fail_errno(error, "write", output->path);
        done += (size_t)MAX(written, 0);
    }
    return true;
}

/* Gives the file `name`, or fails with EEXIST if that is taken. */
static bool take_free_name(GpOutput *output, const char *name) {
    if (!output->temporary) {
        char self[40];
        g_snprintf(self, sizeof self, "/proc/self/fd/%d", output->fd);
        return linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    }
    if (renameat2(AT_FDCWD, output->temporary, AT_FDCWD, name, RENAME_NOREPLACE) == 0) {
        g_clear_pointer(&output->temporary, g_free);
        return true;
    }
    if (errno != EINVAL) /* which NFS gives, as it has no NOREPLACE */
        return false;
    if (!output->is_folder)
        return link(output->temporary, name) == 0;
    if (rename(output->temporary, name) != 0) {
        errno = errno == ENOTEMPTY ? EEXIST : errno;
        return false;
    }
    g_clear_pointer(&output->temporary, g_free);
    return true;
}

/* The old folder gets a temporary name, and is removed when the output is closed. Where two cannot
 * change places at once, there is a moment with neither. */
static bool replace_folder(GpOutput *output) {
    if (take_free_name(output, output->path))
        return true;
    if (errno != EEXIST)
        return false;
    if (renameat2(AT_FDCWD, output->temporary, AT_FDCWD, output->path, RENAME_EXCHANGE) == 0)
        return true;
    g_autofree char *old = gp_temporary_name(output->path);
    if (errno != EINVAL || rename(output->path, old) != 0)
        return false;
    if (rename(output->temporary, output->path) != 0) {
        int cause = errno;
        (void)rename(old, output->path);
        errno = cause;
        return false;
    }
    g_free(output->temporary);
    output->temporary = g_steal_pointer(&old);
    return true;
}

static bool replace(GpOutput *output) {
    if (output->is_folder)
        return replace_folder(output);
    if (!output->temporary) {
        if (take_free_name(output, output->path))
            return true;
        if (errno != EEXIST)
            return false;
        g_autofree char *temporary = gp_temporary_name(output->path);
        if (!take_free_name(output, temporary))
            return false;
        output->temporary = g_steal_pointer(&temporary);
    }
    if (rename(output->temporary, output->path) != 0)
        return false;
    g_clear_pointer(&output->temporary, g_free);
    return true;
}

char *gp_numbered_name(const char *path, size_t number) {
    int stem = (int)(gp_path_extension(path) - path);
    return number ? g_strdup_printf("%.*s_%zu%s", stem, path, number, path + stem) : g_strdup(path);
}

static bool numbered_exists(const char *path, size_t number) {
    g_autofree char *name = gp_numbered_name(path, number);
    return access(name, F_OK) == 0;
}

/* It searches by bisection, so that a folder of n such files does not cost n lookups for each new
 * one. */
size_t gp_free_number(const char *path) {
    size_t taken = 0, free = 1;
    if (!numbered_exists(path, 0))
        return 0;
    for (; numbered_exists(path, free); free *= 2)
        taken = free;
    while (free - taken > 1) {
        size_t middle = taken + (free - taken) / 2;
        *(numbered_exists(path, middle) ? &taken : &free) = middle;
    }
    return free;
}

static bool take_numbered_name(GpOutput *output) {
    for (size_t number = gp_free_number(output->path);; number++) {
        g_autofree char *name = gp_numbered_name(output->path, number);
        if (take_free_name(output, name)) {
            g_free(output->path);
            output->path = g_steal_pointer(&name);
            return true;
        }
        if (errno != EEXIST)
            return false;
    }
}

/* Syncs the folder that holds `path`, and `more` folders above it. File systems that cannot sync a
 * folder give EINVAL, which is ignored. */
static bool sync_folders(const char *path, int more) {
    g_autofree char *folder = g_path_get_dirname(path);
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_synced = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL);
    return fd >= 0 && close(fd) == 0 && is_synced && (more == 0 || sync_folders(folder, more - 1));
}

static bool is_same_file(const GpOutput *output, GError **error) {
    enum { PIECE_BYTES = 1 << 20 };
    g_autofree char *own = g_malloc((size_t)2 * PIECE_BYTES);
    char *other = own + PIECE_BYTES;
    int fd = open(output->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = 1, found = fd < 0 ? -1 : 1;
    bool is_same = found > 0 && (!output->is_folder ||
                                 gp_digest_file(output->temporary) == gp_digest_file(output->path));
    for (off_t at = 0; !output->is_folder && is_same && got > 0; at += got) {
        got = pread(output->fd, own, PIECE_BYTES, at);
        found = got < 0 ? -1 : pread(fd, other, (size_t)MAX(got, 1), at);
        is_same = found >= 0 && got == found && memcmp(own, other, (size_t)got) == 0;
    }
    if (found < 0)
        gp_set_errno_error(error, "compare the result with it", output->path);
    else if (!is_same)
        gp_set_error(error, GP_ERROR_IO,
                     "%s: the file exists with another result, and is kept; give each frame a path "
                     "of its own",
                     output->path);
    if (fd >= 0)
        close(fd);
    return is_same;
}

/* Network file systems report a full disk only at close, so this closes a duplicate descriptor. */
bool gp_output_flush(GpOutput *output, bool sync, GError **error) {
    if (!cut_to_data(output, error))
        return false;
    int copy = fcntl(output->fd, F_DUPFD_CLOEXEC, 0);
    return (copy >= 0 && close(copy) == 0 &&
            (!sync || (output->is_folder ? syncfs : fsync)(output->fd) == 0)) ||
           gp_fail_errno(error, "write", output->path);
}

static bool take_name(GpOutput *output, GpIfExists if_exists, GError **error) {
    if (if_exists == GP_REPLACE  ? replace(output)
        : if_exists == GP_NUMBER ? take_numbered_name(output)
                                 : take_free_name(output, output->path))
        return true;
    if (errno == EEXIST && (if_exists == GP_SKIP || if_exists == GP_VERIFY))
        return if_exists == GP_SKIP || is_same_file(output, error);
    return gp_fail_errno(error, "write", output->path);
}

bool gp_output_commit(GpOutput *output, GpIfExists if_exists, bool sync, GError **error) {
    return gp_output_flush(output, sync, error) &&
           (!output->is_folder || check_replaceable(output->path, error)) &&
           (output->is_named = take_name(output, if_exists, error)) &&
           (!sync || sync_folders(output->path, output->new_folders) ||
            gp_fail_errno(error, "sync its folder", output->path));
}

/* Links are removed, and not followed. */
static void remove_tree(char *path) {
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info != FTS_D)
            (void)remove(entry->fts_path);
    if (tree)
        (void)fts_close(tree);
}

void gp_output_close(GpOutput *output) {
    if (!output->path)
        return;
    (void)cut_to_data(output, NULL);
    if (output->temporary && output->is_folder)
        remove_tree(output->temporary);
    else if (output->temporary)
        unlink(output->temporary);
    close(output->fd);
    if (output->record)
        g_string_free(output->record, TRUE);
    g_free(output->temporary);
    g_free(output->path);
    *output = (GpOutput){0};
}
