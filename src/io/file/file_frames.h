/* Reads the frames of one file after another. The file, watch and nats sources are built on it. */
#pragma once

#include "formats/reader.h"
#include "io/file/input_files.h"
#include "io/source.h"
#include "util/stamp.h"

/* The first member of those sources' options. */
typedef struct {
    GpSourceDefaults defaults;
    GpNode *path;
    GpFileLayout declared; /* of the array in each file */
    int64_t offset, row_header;
    GpByteOrder byte_order;
    GpStacking stack;
    GpMaskUse mask; /* GP_MASK_CARRY stands for `auto` */
    GpNumbers frames;
    int partial; /* 1 for `drop` */
} GpFileOptions;

extern const char *const gp_byte_order_names[], *const gp_stack_names[], *const gp_mask_names[];
extern const char *const gp_partial_names[];

// clang-format off
#define GP_FILE_OPTIONS                                                                            \
    {"dtype", GP_OPTION_DTYPE, offsetof(GpFileOptions, declared.dtype),                            \
     .help = "The element type, for data that does not state it."},                                \
    {"shape", GP_OPTION_FILE_SHAPE, offsetof(GpFileOptions, declared),                             \
     .help = "The shape, for data that does not state it. `auto` takes the whole file."},          \
    {"axes", GP_OPTION_FILE_AXES, offsetof(GpFileOptions, declared.axes),                          \
     .help = "The axes, for data that does not state them. Otherwise x, yx, yxb, zyxb or tzyxb. "  \
             "In a file, a leading t counts frames."},                                             \
    GP_SOURCE_META_AND_BLOCK_OPTIONS,                                                              \
    {GP_OPTION(GpFileOptions, offset, INTEGER), .fallback = "0", .max = INFINITY, .unit = "bytes", \
     .help = "What to skip at the start of a raw file."},                                          \
    {GP_OPTION(GpFileOptions, row_header, INTEGER), .fallback = "0", .max = INFINITY,              \
     .unit = "bytes", .help = "What to skip before each row of a raw file."},                      \
    {GP_OPTION(GpFileOptions, byte_order, CHOICE), .fallback = "little",                           \
     .choices = gp_byte_order_names, .help = "The byte order of a raw file."},                     \
    {GP_OPTION(GpFileOptions, stack, CHOICE), .fallback = "none", .choices = gp_stack_names,       \
     .help = "Makes the frames of each file one, along this new first axis."},                     \
    {GP_OPTION(GpFileOptions, mask, CHOICE), .fallback = "auto", .choices = gp_mask_names,         \
     .help = "`apply` reads an image with a mask or alpha as floats, with NaN where it is "        \
             "masked. `auto` does so if a stage computes with the values."}

/* For the sources that go through the frames of each file. */
#define GP_FRAME_CHOICE_OPTIONS                                                                    \
    {GP_OPTION(GpFileOptions, frames, INTEGERS), .min_count = 2, .max_count = 2, .max = 1e15,      \
     .help = "[first, end]: takes only these frames of each file, counted from 0."},               \
    {GP_OPTION(GpFileOptions, partial, CHOICE), .fallback = "fail", .choices = gp_partial_names,   \
     .help = "What to do about raw data that ends within a frame. `drop` takes the whole frames."}
// clang-format on

/* The first member of those sources' structs. */
typedef struct {
    GpSource base;
    const GpFileOptions *options;
    GpThreadPool *pool;
    GpReader *reader;
    char *member; /* for paths that name none; may be NULL */
    size_t next_frame;
    uint64_t seq;
    /* For noticing that the open file is rewritten. */
    GpStamp stamp;
    uint64_t sample;
} GpFileFrames;

/* The source's options as a reader takes them. */
GpReadHints gp_file_hints(const GpFileOptions *options);

/* GpSourceType.declare_layout, for a GpFileOptions. */
bool gp_file_declare_layout(void *options, GError **error);

void gp_file_frames_init(GpFileFrames *frames, const GpSourceType *type,
                         const GpFileOptions *options);
void gp_file_frames_clear(GpFileFrames *frames);

/* Opens `path`. No other file may be open. */
bool gp_file_frames_open(GpFileFrames *frames, const char *path, const GpReadHints *hints,
                         GError **error);

/* Whether the open file has more frames. If not, it is closed. */
bool gp_file_frames_remain(GpFileFrames *frames);

/* Starts on the input `path`, and announces its first frame. No file may be open. `version` is for
 * the GpInput of its frames. */
GpNext gp_file_frames_first(GpFileFrames *frames, const char *path, uint64_t version,
                            GpFrame *frame, GError **error);

/* Announces the open file's next frame. */
GpNext gp_file_frames_next(GpFileFrames *frames, GpFrame *frame, GError **error);

/* Closes the open file and fails, because it has changed since its version was read. */
void gp_file_frames_fail_changed(GpFileFrames *frames, const char *path, GError **error);

/* Advances `seq` past the frames of `path` without reading them. No file may be open. */
void gp_file_frames_skip(GpFileFrames *frames, const char *path);

/* GpSourceType.has_next, within the open file. */
bool gp_file_frames_has_next(GpSource *source);

/* These fail once the file has been rewritten, so that no result mixes two versions. */
bool gp_file_frames_read(GpSource *source, void *data, GError **error);
int gp_file_frames_read_several(GpSource *source, void *data, size_t stride, int most);
bool gp_file_frames_read_packed(GpSource *source, void *data, size_t room);
bool gp_file_frames_read_rows(GpSource *source, const GpLayout *layout, GpRowRange range,
                              GError **error);

/* GpSourceType.origin, for a GpFileOptions: the first of its paths. */
char *gp_file_origin(const void *options);
