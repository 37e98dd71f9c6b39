/* What the writers of files with many frames ask of the file that is at their path. */
#pragma once

#include "formats/write/writer_type.h"

/* The path of the array within an HDF5 or Zarr file, without a first slash, as text to free. It is
 * `usual` unless the user has named one. That fails if replacing the file would lose other data. */
char *gp_container_member(const GpWriter *writer, const char *usual, GError **error);

/* For GpWriterType.records_for and count_records: frames, as the reader finds them. */
size_t gp_frames_read_back(const GpFrame *frame, bool is_first);
size_t gp_count_frames(const char *path);
