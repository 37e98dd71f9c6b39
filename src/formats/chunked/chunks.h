/* Reads a dataset that is stored as a grid of chunks. The format says where each chunk is, and this
 * reads and decodes them on several threads.
 *
 * Where chunks reach past the box that is asked for, or it has too few to share out, a larger box
 * is read. That is the window, and the following reads copy from it. */
#pragma once

#include "formats/chunked/dataset.h"

typedef struct {
    bool is_absent; /* it was never written, and has the fill value */
    int fd;         /* -1 if `load` gives its bytes */
    bool owns_fd;
    size_t offset, bytes;
    unsigned skipped; /* a bit for each codec that was not applied to it */
} GpChunkPlace;

typedef struct GpChunks GpChunks;

/* The first member of a format's own struct. The format sets all down to `load`. */
struct GpChunks {
    GpDataset base;
    size_t shape[GP_MAX_FILE_AXES];
    int order[GP_MAX_FILE_AXES]; /* of the axes within a chunk, the slowest first */
    GpCodecs codecs;
    bool is_big_endian;
    bool has_addresses; /* `locate` gives descriptors, so part of a chunk can be read */
    char fill[16];      /* in the host's byte order */
    /* Several threads call these at once. `load` may correct `skipped`. */
    bool (*locate)(GpChunks *chunks, const GpBox *chunk, GpChunkPlace *place, GError **error);
    bool (*load)(GpChunks *chunks, const GpBox *chunk, GpChunkPlace *place, void *to,
                 GError **error);

    size_t bytes; /* of a decoded chunk */
    GpBox window;
    GpScratch held;  /* the window's values; unused if there is a failure */
    GError *failure; /* why the window could not be read */
    GpBox failed_chunk;
};

/* Checks the chunks' shape against the limit, and sets `bytes`. */
bool gp_chunks_check(GpChunks *chunks, GError **error);

/* For GpDataset. Call gp_chunks_rest before freeing the struct too. */
bool gp_chunks_read(GpDataset *dataset, const GpBox *box, const GpDestination *destination,
                    GError **error);
void gp_chunks_rest(GpDataset *dataset);

/* The shape of chunks that have about `bytes` at most, and lie in `array` without gaps. */
void gp_choose_chunk_shape(const GpFileLayout *array, size_t bytes, size_t *shape);
