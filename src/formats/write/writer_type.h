/* The interface that each output format implements. Code that only writes files uses writer.h. */
#pragma once

#include "formats/geo/proj.h"
#include "formats/write/output.h"
#include "frame/frame.h"
#include "util/warnings.h"

typedef struct GpWriterType GpWriterType;

/* The frame's numbers that a text table can add to each row, before the frame's own columns. */
enum { GP_ADDS_SEQ = 1 << 0, GP_ADDS_TIME = 1 << 1 };

typedef enum { GP_UNCOMPRESSED, GP_DEFLATE, GP_ZSTD, GP_BLOSC, GP_BSLZ4 } GpCompression;

/* The caller may set these before the first frame. */
typedef struct {
    GpCompression compression;
    size_t tile;        /* the side of a TIFF's tiles; 0 leaves it to the writer */
    bool grows;         /* the file is committed with its first frame, and more may follow */
    bool replaces;      /* the commit will replace any file that is there */
    GpThreadPool *pool; /* borrowed, for compressing; may be NULL */
} GpWriteSettings;

/* A file being written. It is the first member of each format's own writer struct. */
typedef struct {
    const GpWriterType *type;
    GpOutput output;
    char *member; /* that the path named, or NULL */
    GpWriteSettings settings;
    GpWarner warner; /* for what a frame says and the format cannot hold */
    GpProj *proj;    /* for coordinate systems */
    unsigned adds;   /* GP_ADDS_ bits */
} GpWriter;

/* What a frame says besides its values. A format that cannot hold one warns of it. */
enum {
    GP_HOLDS_AXES = 1 << 0,
    GP_HOLDS_NODATA = 1 << 1,
    GP_HOLDS_GEO = 1 << 2,
    GP_HOLDS_SCALE = 1 << 3,
    GP_HOLDS_BANDS = 1 << 4,
    GP_HOLDS_SPACING = 1 << 5,
    GP_HOLDS_PALETTE = 1 << 6,
    GP_HOLDS_MASK = 1 << 7,
    GP_HOLDS_ORIENTATION = 1 << 8,
    GP_HOLDS_WHITE_IS_ZERO = 1 << 9,
    GP_HOLDS_ALL = (1 << 10) - 1,
};

struct GpWriterType {
    const char *extensions[4];
    size_t size;  /* of the format's writer struct, which starts zeroed */
    bool appends; /* a file can hold several frames */
    bool grows;   /* the file is valid after each frame, so a service may name it at the first */
    bool can_add; /* it heeds GpWriter.adds */
    bool is_folder, has_members, has_tiles;
    unsigned holds;        /* GP_HOLDS_ bits */
    unsigned compressions; /* a bit for each GpCompression that it has, but the first */
    bool (*write)(GpWriter *writer, const GpFrame *frame, GError **error);

    /* The rest is optional. */

    /* Fails if the format cannot store a frame of this layout. */
    bool (*accepts)(const GpLayout *layout, GError **error);
    /* Fails if the frame cannot follow those already in the file, which stays usable. */
    bool (*admits)(GpWriter *writer, const GpFrame *frame, GError **error);
    /* For strips: whether rows can be appended to a written frame of this layout, and appending
     * those of `part`. `whole` has no data, and describes the frame with those rows added. */
    bool (*can_extend)(const GpLayout *layout);
    bool (*extend)(GpWriter *writer, const GpFrame *part, const GpFrame *whole, GError **error);
    /* Finishes the file and gives it its name, in place of gp_output_commit. */
    bool (*commit)(GpWriter *writer, GpIfExists if_exists, bool sync, GError **error);
    /* For a format that grows by its own means: lets readers of the committed file see the frames
     * that have been written since. */
    bool (*publish)(GpWriter *writer, bool sync, GError **error);
    void (*close)(GpWriter *writer);
    /* The path of the second file that writing `frame` to `path` makes, such as ENVI's data. */
    char *(*companion)(const char *path, const GpFrame *frame);
    /* For `run --resume`, which must tell whether a file is complete: how many records a frame adds
     * (1 by default), and how many the file at `path` has. A record is any unit that the format can
     * count, such as a line or a byte. */
    size_t (*records_for)(const GpFrame *frame, bool is_first);
    size_t (*count_records)(const char *path);
};

extern const GpWriterType gp_csv_writer, gp_envi_writer, gp_hdf5_writer, gp_jsonl_writer,
    gp_npy_writer, gp_ome_tiff_writer, gp_png_writer, gp_raw_writer, gp_tiff_writer, gp_zarr_writer;

/* Whether y is the first axis, so that more rows can be appended to the stored array. */
static inline bool gp_has_rows_first(const GpLayout *layout) {
    return layout->axes[0] == 'y';
}
