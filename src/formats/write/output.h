/* An output file that appears whole or not at all. It has no name until it is committed, so even
 * kill -9 leaves nothing behind. On file systems without O_TMPFILE it is a hidden .part file. */
#pragma once

#include "formats/write/bulk_write.h"

typedef enum { GP_REPLACE, GP_SKIP, GP_FAIL, GP_NUMBER, GP_VERIFY } GpIfExists;

typedef struct {
    char *path;      /* NULL when closed */
    char *temporary; /* NULL if the file has no name */
    int fd;
    bool is_folder;     /* it always has a temporary name at first */
    bool is_named;      /* it has been committed */
    GString *record;    /* for a growing file: the bytes that await gp_output_append */
    bool is_torn;       /* a failed append left part of a record in the file */
    int new_folders;    /* how many folders were created for it, which a sync must include */
    GpBulkWriter *bulk; /* the caller's, for large writes, which must be at the end; or NULL */
    GpBulkSpan span;
} GpOutput;

/* Opens a new file that will be named `path`, and creates any missing folders. */
bool gp_output_open(GpOutput *output, const char *path, GError **error);

/* The same for a Zarr folder, whose files the caller writes by way of `fd`. It can replace only
 * another Zarr folder, or an empty one. */
bool gp_output_open_folder(GpOutput *output, const char *path, GError **error);

/* A hidden name beside `path`, as text to free. */
char *gp_temporary_name(const char *path);

bool gp_output_write(GpOutput *output, const void *data, size_t bytes, GError **error);

/* Writes at `offset`, without moving the position of gp_output_write. */
bool gp_output_write_at(GpOutput *output, const void *data, size_t bytes, size_t offset,
                        GError **error);

/* Reports write errors that the file system has delayed. With `sync`, it also waits for the disk.
 */
bool gp_output_flush(GpOutput *output, bool sync, GError **error);

/* Gives the file its name. GP_NUMBER takes the first free one of a.tif, a_1.tif, a_2.tif... and
 * updates `path`. GP_VERIFY keeps a file that is there, and fails unless it is the same. With
 * `sync`, the file and its name are on the disk when this returns. */
bool gp_output_commit(GpOutput *output, GpIfExists if_exists, bool sync, GError **error);

/* Lets a committed file grow. From now on gp_output_write only buffers, and gp_output_append adds
 * the buffer to the file as one record, whole or not at all. */
bool gp_output_let_grow(GpOutput *output, GError **error);
bool gp_output_append(GpOutput *output, bool sync, GError **error);

/* Whether a committed file still has its name, and can take another record. */
bool gp_output_is_in_place(const GpOutput *output);

/* For the path a.tif: a.tif for number 0, then a_1.tif and so on. */
char *gp_numbered_name(const char *path, size_t number);

/* A number whose gp_numbered_name does not exist: the lowest, unless the numbers in use have gaps.
 */
size_t gp_free_number(const char *path);

/* Discards the file unless it was committed. */
void gp_output_close(GpOutput *output);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpOutput, gp_output_close)
