/* Writes a frame's values in a wider type, for formats that lack the frame's own. */
#pragma once

#include "formats/write/output.h"
#include "frame/frame.h"

/* `dtype` is the frame's own type, or int16, float32 or complex64 if that holds every value. */
bool gp_write_widened(GpOutput *output, const GpFrame *frame, GpDtype dtype, GError **error);
