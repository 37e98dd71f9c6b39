/* The writer that HDF5 and Zarr share. It puts frames one after another along the first axis of an
 * array, cuts that into chunks, compresses them on several threads, and keeps the frame log. The
 * format stores the chunks and describes the arrays. */
#pragma once

#include "formats/chunked/frame_log.h"
#include "formats/write/writer_type.h"

/* An array that is being written. */
typedef struct {
    const char *name; /* within the log's group; NULL for the frames' own */
    GpFileLayout layout;
    size_t chunk_shape[GP_MAX_FILE_AXES];
    GpCodecs codecs;
    bool is_created;
    size_t published; /* its length as readers know it */
    /* The entries of its last chunk, if a chunk has several and that one is not full. */
    GpScratch pending;
} GpNewArray;

typedef struct GpSeriesWriter GpSeriesWriter;

typedef struct {
    bool is_ome; /* it takes axes in OME's order where it can, and has no cint types */
    GpCodecs (*codecs)(GpCompression compression, size_t element_bytes);
    /* Called before an array's first chunk, when its chunks have their final shape. */
    bool (*create)(GpSeriesWriter *writer, GpNewArray *array, GError **error);
    /* A chunk that was not full is stored again. */
    bool (*store)(GpSeriesWriter *writer, GpNewArray *array, const GpBox *chunk, GpBytes stored,
                  GError **error);
    /* Lets readers see the array's present length. */
    bool (*publish)(GpSeriesWriter *writer, GpNewArray *array, GError **error);
} GpSeriesFormat;

/* The first member of the format's writer struct. */
struct GpSeriesWriter {
    GpWriter base;
    const GpSeriesFormat *format;
    GpFrame first; /* without data */
    GpNewArray data, log[GP_LOG_ARRAYS];
    char letters[GP_MAX_FILE_AXES + 1]; /* of `data` in the frames' order, as in the record */
    bool is_table, is_ome;
    GpCoders coders;
    json_t *meta; /* the last frame's */
    GpLogPlace place;
};

bool gp_series_write(GpWriter *writer, const GpSeriesFormat *format, const GpFrame *frame,
                     GError **error);

/* Stores and publishes all that has been written. */
bool gp_series_publish(GpWriter *writer, GError **error);

/* The array's attribute `gpipe`. `log` is the path of the log's group. */
json_t *gp_series_record(const GpSeriesWriter *writer, const char *log);

/* The name that other programs know an axis of the frames' array by. */
const char *gp_series_axis_name(const GpSeriesWriter *writer, int axis, char name[2]);

/* The frames' nodata value, if their type has it; else 0. */
double gp_series_fill_value(const GpSeriesWriter *writer);

/* For GpWriterType. */
bool gp_series_accepts(const GpLayout *layout, GError **error);
bool gp_series_admits(GpWriter *writer, const GpFrame *frame, GError **error);
void gp_series_writer_close(GpWriter *writer);
