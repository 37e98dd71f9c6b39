/* What gpipe stores beside an array about each of its frames. The array's attribute `gpipe`, the
 * record, names a group with these arrays. docs/guide/containers.md defines both. */
#pragma once

#include "formats/chunked/dataset.h"
#include "frame/frame.h"

enum { GP_RECORD_VERSION = 1 };

/* In the order in which they grow, which is before the frames' own array does. */
typedef enum { GP_LOG_META, GP_LOG_PLACES, GP_LOG_TIME, GP_LOG_SEQ, GP_LOG_ARRAYS } GpLogArray;

extern const char *const gp_log_names[GP_LOG_ARRAYS];

/* Their types and shapes while they are empty. */
extern const GpFileLayout gp_log_layouts[GP_LOG_ARRAYS];

/* A row of GP_LOG_PLACES: the frame's range along the array's first axis, and in GP_LOG_META. */
typedef struct {
    uint64_t first, count, meta_first, meta_bytes;
} GpLogPlace;

/* The format opens the arrays, the last first. */
typedef struct {
    GpDataset *arrays[GP_LOG_ARRAYS];
    GpLogPlace latest; /* of the frame whose meta this is */
    json_t *meta;
} GpFrameLog;

/* Checks the arrays, and counts the frames that are whole in an array with `length` entries. */
bool gp_frame_log_count(GpFrameLog *log, size_t length, const GpCoders *coders, size_t *frames,
                        GError **error);
bool gp_frame_log_place(GpFrameLog *log, size_t index, const GpCoders *coders, GpLogPlace *place,
                        GError **error);

/* Sets the frame's seq, time and meta. */
bool gp_frame_log_read(GpFrameLog *log, size_t index, const GpCoders *coders, GpFrame *frame,
                       GError **error);
void gp_frame_log_clear(GpFrameLog *log);
