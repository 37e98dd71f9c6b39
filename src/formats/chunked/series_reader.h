/* The reader that HDF5 and Zarr share. A format's `open` adds a series for each dataset that is to
 * be read, and the other callbacks are these. */
#pragma once

#include "formats/chunked/series.h"
#include "formats/reader_type.h"

typedef struct {
    GpSeries *series;
    size_t first_frame, first_position;
} GpSeriesEntry;

/* The first member of the format's reader struct. */
typedef struct {
    GpReader base;
    GpCoders coders;
    GArray *entries; /* GpSeriesEntry */
    size_t positions;
    guint latest; /* the entry of the last frame */
} GpSeriesReader;

void gp_series_reader_init(GpSeriesReader *reader);

/* Takes `series`, and puts its frames after the others. */
bool gp_series_reader_add(GpSeriesReader *reader, GpSeries *series, GError **error);

bool gp_series_describe(GpReader *reader, size_t index, GpFrame *frame, GError **error);
bool gp_series_read(GpReader *reader, size_t index, void *data, GError **error);
bool gp_series_read_rows(GpReader *reader, size_t index, const GpLayout *layout, GpRowRange range,
                         GError **error);
bool gp_series_read_packed(GpReader *reader, size_t index, void *data, size_t room);
void gp_series_reader_close(GpReader *reader);

#define GP_SERIES_READER_CALLBACKS                                                                 \
    .describe = gp_series_describe, .read = gp_series_read, .read_rows = gp_series_read_rows,      \
    .read_packed = gp_series_read_packed

/* The error for a file in which no dataset is the obvious one. `found` has a line for each. */
bool gp_fail_to_choose(const char *path, const GPtrArray *found, GError **error);

/* Such a line, as text to free. */
char *gp_describe_dataset(const char *name, const GpFileLayout *layout);
