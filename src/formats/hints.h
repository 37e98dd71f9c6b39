/* What the user says about files, and how that turns an array in a file into frames. */
#pragma once

#include "config/file_layout.h"
#include "util/warnings.h"

typedef enum { GP_LITTLE_ENDIAN, GP_BIG_ENDIAN } GpByteOrder;

/* Whether a file's frames are joined into one, along a new first axis. Frames that have that axis
 * already stay apart. */
typedef enum {
    GP_STACK_NEVER,
    GP_STACK_ALONG_Z,
    GP_STACK_ALONG_T,    /* an array's leading t stays an axis */
    GP_STACK_IF_SEVERAL, /* for parameter files: along z, and a leading t stays an axis */
} GpStacking;

/* What becomes of a file's mask or alpha. */
typedef enum {
    GP_MASK_CARRY,       /* values stay as stored, and a mask is a tag */
    GP_MASK_APPLY,       /* the frame is floats, with NaN where it is masked */
    GP_MASK_IGNORE,      /* every pixel is valid */
    GP_MASK_CARRY_ALPHA, /* alpha stays a band, and any other mask is applied */
} GpMaskUse;

/* For files that do not describe themselves. All of it is optional. */
typedef struct {
    GpFileLayout layout;
    int64_t offset, row_header; /* bytes to skip in a raw file: at its start, and before each row */
    GpByteOrder byte_order;
    GpStacking stack;
    GpMaskUse mask;
    bool drops_partial;            /* a raw file's unfinished last frame is left out */
    size_t first_frame, end_frame; /* those to read; all if the end is 0 */
    const char *member;            /* for a path that names none */
    const char *root;              /* no link in a file may lead out of this folder */
    bool must_be_finite;           /* lets the text reader name the line of a value that is not */
    GpWarner warner;               /* for what the file says and a frame cannot carry */
} GpReadHints;

/* An array in a file, seen as frames. */
typedef struct {
    GpFileLayout array;
    bool t_counts_frames; /* otherwise the array is one frame */
    size_t frames;
    GpLayout frame; /* complete */
} GpArrayFrames;

/* The letter of the axis that stacking adds, or 0. */
char gp_stack_axis(GpStacking stack);

/* Whether an array that leads with t gives a frame for each t. */
bool gp_t_counts_frames(GpStacking stack);

/* Finds the frames of an array that has a type and a shape, and takes its axes from `hints`. */
bool gp_find_array_frames(const GpReadHints *hints, const GpFileLayout *array, GpArrayFrames *found,
                          GError **error);

/* What the hints alone say of the frames, for a dry run. Parts may be absent or GP_AUTO_SIZE. */
bool gp_hinted_frame_layout(const GpReadHints *hints, GpLayout *frame, GError **error);

/* Puts `count` frames of this layout along a new first axis. The result is not completed. */
bool gp_stack_layout(GpLayout *layout, char axis, size_t count, GError **error);
