#include "formats/tiff_handle.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    int fd;
    toff_t position;
} File;

static _Thread_local char message[256];
static _Thread_local int system_error;

G_GNUC_PRINTF(2, 0) static void keep_message(const char *module, const char *format, va_list args) {
    if (!message[0])
        g_vsnprintf(message, sizeof message, format, args);
}

void gp_tiff_set_error(GError **error) {
    if (system_error)
        gp_set_error(error, GP_ERROR_IO, "%s", g_strerror(system_error));
    else
        gp_set_error(error, GP_ERROR_DATA, "%s", message[0] ? message : "libtiff gives no reason");
    message[0] = '\0';
    system_error = 0;
}

static tmsize_t transfer(File *file, char *data, tmsize_t bytes, bool writing) {
    tmsize_t done = 0;
    while (done < bytes) {
        size_t left = (size_t)(bytes - done);
        ssize_t moved = writing ? pwrite(file->fd, data + done, left, (off_t)file->position)
                                : pread(file->fd, data + done, left, (off_t)file->position);
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved < 0)
            system_error = errno;
        if (moved <= 0)
            break;
        done += moved;
        file->position += (toff_t)moved;
    }
    return done;
}

static tmsize_t read_file(thandle_t file, void *data, tmsize_t bytes) {
    return transfer(file, data, bytes, false);
}

static tmsize_t write_file(thandle_t file, void *data, tmsize_t bytes) {
    return transfer(file, data, bytes, true);
}

static toff_t file_size(thandle_t file) {
    struct stat status;
    return fstat(((File *)file)->fd, &status) == 0 ? (toff_t)status.st_size : 0;
}

static toff_t seek_file(thandle_t handle, toff_t offset, int whence) {
    File *file = handle;
    file->position = offset + (whence == SEEK_CUR   ? file->position
                               : whence == SEEK_END ? file_size(file)
                                                    : 0);
    return file->position;
}

static int close_file(thandle_t file) {
    g_free(file);
    return 0;
}

static void set_up_library(void) {
    TIFFSetErrorHandler(keep_message);
    TIFFSetWarningHandler(NULL);
}

TIFF *gp_tiff_open(int fd, const char *mode, GError **error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_library);
    gp_tiff_set_error(NULL);
    File *file = g_new0(File, 1);
    file->fd = fd;
    TIFF *tiff = TIFFClientOpen("TIFF", mode, file, read_file, write_file, seek_file, close_file,
                                file_size, NULL, NULL);
    if (!tiff) {
        g_free(file);
        gp_tiff_set_error(error);
    }
    return tiff;
}
