/* The interface that each input format implements. Code that only reads files uses reader.h.
 *
 * gp_reader_open asks each type whether it `recognises` the file, and calls `open` on the first
 * that does. Frames may then be visited in any order, each with `describe` before `read` or
 * `read_rows`. Errors from the callbacks leave out the file's name, which reader.c adds. */
#pragma once

#include "formats/hints.h"
#include "frame/frame.h"
#include "frame/rows.h"
#include "util/thread_pool.h"

typedef struct GpReaderType GpReaderType;
typedef struct GpMasking GpMasking;
typedef struct GpStored GpStored;

/* What gpipe has stored of a frame that it wrote. */
typedef struct {
    bool is_known;
    uint64_t seq;
    int64_t time_ns;
} GpRecorded;

/* An open file. It is the first member of each format's own reader struct. */
typedef struct {
    const GpReaderType *type;
    char *path;          /* as it was given */
    char *file, *member; /* its two parts; the second may be NULL */
    int fd;
    bool is_folder;
    size_t file_bytes;
    size_t frames;
    bool has_one_layout; /* set by a format whose file can state vast numbers of like frames */
    GpRecorded recorded; /* of the frame that was last described */
    size_t slices, slice_bytes; /* the format's frames, if `stack` joins them into one; else 0 */
    GpReadHints hints;
    GpFileLayout split; /* the array whose t counts the frames, if the hints say so; else rank 0 */
    GpThreadPool *pool; /* runs large reads in parallel; may be NULL */
    GpFrame held;       /* a whole frame, cached for gp_reader_read_rows; its seq is its index */
    GpMasking *masking; /* of the last frame whose mask is applied, or NULL */
} GpReader;

enum { GP_HEAD_BYTES = 16 };

struct GpReaderType {
    const char *name;
    size_t size; /* of the format's reader struct, which starts zeroed */
    /* It has members, and notices by itself if it changes while it is being read. */
    bool is_container;
    /* `head` is the file's first GP_HEAD_BYTES, padded with zeros. */
    bool (*recognises)(const GpReader *reader, const char *head);
    /* Parses the file's header, and sets `frames` to 1 or more. */
    bool (*open)(GpReader *reader, GError **error);
    /* Sets the frame's layout and any meta. */
    bool (*describe)(GpReader *reader, size_t index, GpFrame *frame, GError **error);
    bool (*read)(GpReader *reader, size_t index, void *data, GError **error);

    /* Optional, as a pair: a faster way to read all frames for `stack`, and whether it applies. */
    bool (*can_read_all)(const GpReader *reader);
    bool (*read_all)(GpReader *reader, void *data, GError **error);
    /* Optional: reads a range of a frame's rows without the rest. `has_rows` says whether that
     * works for this frame; without it, it always does. */
    bool (*has_rows)(GpReader *reader, size_t index, const GpLayout *layout);
    bool (*read_rows)(GpReader *reader, size_t index, const GpLayout *layout, GpRowRange range,
                      GError **error);
    /* Optional: the first frame, if the others are stored like it and follow without gaps; or NULL.
     */
    const GpStored *(*first_stored)(const GpReader *reader);
    /* Optional: as GpFrameReader.read_packed. */
    bool (*read_packed)(GpReader *reader, size_t index, void *data, size_t room);
    /* Optional. It is also called after a failed `open`. */
    void (*close)(GpReader *reader);
};

extern const GpReaderType gp_envi_reader, gp_hdf5_reader, gp_npy_reader, gp_png_reader,
    gp_raw_reader, gp_sigmf_reader, gp_text_reader, gp_tiff_reader, gp_zarr_reader;

/* For a format's `open`: the file's frames are those of `array`. */
static inline void gp_reader_set_frames(GpReader *reader, const GpArrayFrames *array) {
    reader->frames = array->frames;
    reader->split = array->t_counts_frames ? array->array : (GpFileLayout){0};
}
