#include "formats/tiff_handle.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    int fd;
    toff_t position;
} File;

static _Thread_local char message[256];
static _Thread_local int system_error;

G_GNUC_PRINTF(2, 0) static void keep_message(const char *module, const char *format, va_list args) {
    /* libtiff goes on without a tag whose value it dislikes, such as a ResolutionUnit of 0. */
    if (!message[0] && g_strcmp0(module, "_TIFFVSetField") != 0)
        g_vsnprintf(message, sizeof message, format, args);
}

/* Most warnings are about harmless tags. These mean that pixels or meta are missing. */
G_GNUC_PRINTF(2, 0) static void keep_warning(const char *module, const char *format, va_list args) {
    static const char *const signs[] = {
        "Premature E",    "Premature end",        "premature end",       "bad Huffman code",
        "instead of RST", "Line length mismatch", "Improper JPEG strip", "IO error during reading"};
    char warning[sizeof message];
    g_vsnprintf(warning, sizeof warning, format, args);
    bool is_damage = g_strcmp0(module, "TIFFFetchStripThing") == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        is_damage |= strstr(warning, signs[i]) != NULL;
    if (is_damage && !message[0])
        g_strlcpy(message, warning, sizeof message);
}

bool gp_tiff_check_intact(GError **error) {
    return (!message[0] && !system_error) || gp_tiff_fail(error);
}

void gp_tiff_set_error(GError **error) {
    if (system_error)
        gp_set_error(error, GP_ERROR_IO, "%s", g_strerror(system_error));
    else
        gp_set_error(error, GP_ERROR_DATA, "%s",
                     message[0] ? message : "a directory or its data is missing");
    message[0] = '\0';
    system_error = 0;
}

static tmsize_t read_file(thandle_t handle, void *data, tmsize_t bytes) {
    File *file = handle;
    tmsize_t done = 0;
    while (done < bytes && file->position < INT64_MAX / 2) {
        ssize_t got =
            pread(file->fd, (char *)data + done, (size_t)(bytes - done), (off_t)file->position);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            system_error = errno;
        if (got <= 0)
            break;
        done += got;
        file->position += (toff_t)got;
    }
    return done;
}

static tmsize_t refuse_write(thandle_t file, void *data, tmsize_t bytes) {
    return -1;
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
    TIFFSetWarningHandler(keep_warning);
}

TIFF *gp_tiff_open(int fd, GError **error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_library);
    gp_tiff_set_error(NULL);
    File *file = g_new0(File, 1);
    file->fd = fd;
    TIFF *tiff = TIFFClientOpen("TIFF", "r", file, read_file, refuse_write, seek_file, close_file,
                                file_size, NULL, NULL);
    if (!tiff) {
        g_free(file);
        gp_tiff_set_error(error);
    }
    return tiff;
}

const void *gp_tiff_values(TIFF *tiff, uint32_t tag, TIFFDataType type, size_t *count) {
    const TIFFField *field = TIFFFindField(tiff, tag, TIFF_ANY);
    const void *values = NULL;
    uint32_t long_count = 0;
    uint16_t short_count = 0;
    if (!field || TIFFFieldDataType(field) != type)
        return NULL;
    if (!TIFFFieldPassCount(field)) {
        if (type == TIFF_ASCII && TIFFGetField(tiff, tag, &values) && values)
            long_count = (uint32_t)strlen(values);
    } else if (TIFFFieldReadCount(field) == TIFF_VARIABLE2) {
        TIFFGetField(tiff, tag, &long_count, &values);
    } else {
        TIFFGetField(tiff, tag, &short_count, &values);
    }
    *count = long_count + short_count;
    return *count > 0 ? values : NULL;
}

char *gp_tiff_text(TIFF *tiff, uint32_t tag) {
    size_t length = 0;
    const char *text = gp_tiff_values(tiff, tag, TIFF_ASCII, &length);
    return text ? g_strndup(text, length) : NULL;
}
