/* A committed file that grows by whole records. */
#include "formats/write/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

bool gp_output_let_grow(GpOutput *output, GError **error) {
    output->record = g_string_new(NULL);
    return fcntl(output->fd, F_SETFL, O_APPEND) == 0 || gp_fail_errno(error, "write", output->path);
}

/* SIGKILL cuts a write short between two pages, and Linux has no atomic append. So the write is
 * made by a child that shares this memory and that a kill of this process leaves to finish. */
static int write_in_child(int fd, const char *data, size_t bytes) {
    int status = 0;
    sigset_t all, before; /* or a signal to the process group would run its handler twice */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pid_t child = vfork(); // NOLINT(*vfork): a fork would copy the page tables of every frame
    if (child == 0)
        _exit(gp_write_all(fd, data, bytes)); // NOLINT(*Vfork): it makes system calls only
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (child < 0)
        return gp_write_all(fd, data, bytes);
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

bool gp_output_append(GpOutput *output, bool sync, GError **error) {
    enum { PAGE_BYTES = 4096 };
    GString *record = output->record;
    off_t whole = lseek(output->fd, 0, SEEK_END);
    bool in_one_page = (size_t)whole % PAGE_BYTES + record->len <= PAGE_BYTES;
    int cause = whole < 0 ? errno
                          : (in_one_page ? gp_write_all : write_in_child)(output->fd, record->str,
                                                                          record->len);
    g_string_truncate(record, 0);
    errno = cause;
    if (cause ? gp_fail_errno(error, "write", output->path) : gp_output_flush(output, sync, error))
        return true;
    output->is_torn = whole >= 0 && ftruncate(output->fd, whole) != 0;
    return false;
}

bool gp_output_is_in_place(const GpOutput *output) {
    struct stat named, own;
    return !output->is_torn && stat(output->path, &named) == 0 && fstat(output->fd, &own) == 0 &&
           named.st_dev == own.st_dev && named.st_ino == own.st_ino;
}
