/* Reads frames from a file of any input format. Open the file, describe a frame to learn its size,
 * and then read it into memory of your own. Errors name the file. */
#pragma once

#include "formats/reader_type.h"

/* Chooses the format by the file's content or extension. `hints` and `pool` may be NULL. */
GpReader *gp_reader_open(const char *path, const GpReadHints *hints, GpThreadPool *pool,
                         GError **error);

/* Sets the layout and meta of frame `index`, which is below `reader->frames`. */
bool gp_reader_describe(GpReader *reader, size_t index, GpFrame *frame, GError **error);
bool gp_reader_read(GpReader *reader, size_t index, void *data, GError **error);

/* Reads a range of rows of the frame that has `layout`. If the format cannot read rows alone, the
 * reader caches the whole frame. */
bool gp_reader_read_rows(GpReader *reader, size_t index, const GpLayout *layout, GpRowRange range,
                         GError **error);
/* Reads `count` frames to places that are `stride` apart, if the format has a quicker way than one
 * by one. It is false if it has none, or that has failed. */
bool gp_reader_read_several(GpReader *reader, size_t index, size_t count, void *data,
                            size_t stride);

/* As GpFrameReader.read_packed. */
bool gp_reader_read_packed(GpReader *reader, size_t index, void *data, size_t room);

void gp_reader_close(GpReader *reader);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpReader, gp_reader_close)
