/* A setting of the TIFF writer, beyond what formats/write/writer.h offers for every format. */
#pragma once

#include "formats/write/writer_type.h"

/* Makes this file a BigTIFF if it grows past `bytes`, rather than past classic TIFF's 4 GiB. Call
 * it before the commit. */
void gp_tiff_writer_set_classic_limit(GpWriter *writer, uint32_t bytes);
