/* The raw reader, for those that have raw data behind a description of their own. */
#pragma once

#include "formats/reader_type.h"

/* A reader for the path, descriptor, size, hints and pool in `file`. It borrows them, so free it
 * with g_free. Use it through the callbacks of its type. */
GpReader *gp_raw_open(const GpReader *file, GError **error);

/* How many row headers a frame has. A row is what follows the y axis, or else the last axis. If the
 * only axis is t, each value is a row. */
size_t gp_raw_count_rows(const GpLayout *layout);
