#include "formats/tiff/handle.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    int fd;
    toff_t position;
    size_t bytes_read;
} File;

static _Thread_local char message[256], dislike[sizeof message];
static _Thread_local int system_error;

G_GNUC_PRINTF(2, 0) static void keep_message(const char *module, const char *format, va_list args) {
    /* libtiff goes on without some tags whose values it dislikes, such as a ResolutionUnit of 0. */
    if (g_strcmp0(module, "_TIFFVSetField") == 0)
        g_vsnprintf(dislike, sizeof dislike, format, args);
    else if (!message[0])
        g_vsnprintf(message, sizeof message, format, args);
}

/* Keeps the warnings that mean that pixels or meta are missing. Most others are about harmless
 * tags. */
G_GNUC_PRINTF(2, 0) static void keep_warning(const char *module, const char *format, va_list args) {
    static const char *const signs[] = {"Premature E",         "Premature end",
                                        "premature end",       "bad Huffman code",
                                        "instead of RST",      "Line length mismatch",
                                        "Improper JPEG strip", "IO error during reading",
                                        "Corrupt JPEG data",   "to avoid buffer overrun"};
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

bool gp_tiff_check_read(GError **error) {
    return !system_error || gp_tiff_fail(error);
}

void gp_tiff_set_error(GError **error) {
    if (system_error)
        gp_set_error(error, GP_ERROR_IO, "%s", g_strerror(system_error));
    else
        gp_set_error(error, GP_ERROR_DATA, "%s",
                     message[0]   ? message
                     : dislike[0] ? dislike
                                  : "a directory or its data is missing");
    message[0] = dislike[0] = '\0';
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
    file->bytes_read += (size_t)done;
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

#if TIFFLIB_VERSION >= 20221213
G_GNUC_PRINTF(4, 0)
static int on_error(TIFF *tiff, void *data, const char *module, const char *format, va_list args) {
    keep_message(module, format, args);
    return 1;
}

G_GNUC_PRINTF(4, 0)
static int on_warning(TIFF *tiff, void *data, const char *module, const char *format,
                      va_list args) {
    keep_warning(module, format, args);
    return 1;
}

static TIFF *open_file(File *file) {
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return NULL;
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, NULL);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, NULL);
    TIFF *tiff = TIFFClientOpenExt("TIFF", "r", file, read_file, refuse_write, seek_file,
                                   close_file, file_size, NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    return tiff;
}
#else
static void set_handlers(void) {
    TIFFSetErrorHandler(keep_message);
    TIFFSetWarningHandler(keep_warning);
}

/* Before 4.5, libtiff has handlers only for the whole process. */
static TIFF *open_file(File *file) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_handlers);
    return TIFFClientOpen("TIFF", "r", file, read_file, refuse_write, seek_file, close_file,
                          file_size, NULL, NULL);
}
#endif

TIFF *gp_tiff_open(int fd, GError **error) {
    gp_tiff_set_error(NULL);
    File *file = g_new0(File, 1);
    file->fd = fd;
    TIFF *tiff = open_file(file);
    if (!tiff) {
        g_free(file);
        gp_tiff_set_error(error);
    }
    return tiff;
}

size_t gp_tiff_bytes_read(TIFF *tiff) {
    return ((const File *)TIFFClientdata(tiff))->bytes_read;
}

/* Reads an unsigned number in the file's byte order. */
static bool read_number(TIFF *tiff, uint64_t offset, int bytes, uint64_t *number) {
    File *file = TIFFClientdata(tiff);
    uint8_t stored[sizeof *number];
    file->position = offset;
    *number = 0;
    if (read_file(file, stored, bytes) != bytes)
        return false;
    for (int i = 0; i < bytes; i++)
        *number = *number << 8 | stored[TIFFIsBigEndian(tiff) ? i : bytes - 1 - i];
    return true;
}

typedef struct {
    uint64_t first, count;
    int word_bytes, bytes; /* of an offset, and of an entry */
} Entries;

static bool find_entries(TIFF *tiff, Entries *entries) {
    uint64_t version = 0; /* read from the header, as libtiff before 4.4 does not tell it */
    if (!read_number(tiff, 2, 2, &version))
        return false;
    bool is_big = version == TIFF_VERSION_BIG;
    int word_bytes = is_big ? 8 : 4, count_bytes = is_big ? 8 : 2;
    *entries = (Entries){TIFFCurrentDirOffset(tiff) + (uint64_t)count_bytes, 0, word_bytes,
                         4 + 2 * word_bytes};
    return read_number(tiff, TIFFCurrentDirOffset(tiff), count_bytes, &entries->count);
}

bool gp_tiff_chain_ends(TIFF *tiff) {
    Entries entries;
    uint64_t link = 0;
    return find_entries(tiff, &entries) &&
           read_number(tiff, entries.first + entries.count * (uint64_t)entries.bytes,
                       entries.word_bytes, &link) &&
           link == 0;
}

uint16_t gp_tiff_stored_short(TIFF *tiff, uint32_t tag) {
    Entries entries;
    uint64_t found = 0, value = 0;
    if (!TIFFFindField(tiff, tag, TIFF_ANY) || !find_entries(tiff, &entries))
        return 0;
    for (uint64_t i = 0, at = entries.first; i < entries.count && read_number(tiff, at, 2, &found);
         i++, at += (uint64_t)entries.bytes)
        if (found == tag && read_number(tiff, at + 4 + (uint64_t)entries.word_bytes, 2, &value))
            break;
    return (uint16_t)value;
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
