#include "formats/write/widen.h"

bool gp_write_widened(GpOutput *output, const GpFrame *frame, GpDtype dtype, GError **error) {
    enum { BLOCK = 4096 };
    GpDtype given = frame->layout.dtype, part = gp_dtype_part(given);
    if (dtype == given)
        return gp_output_write(output, frame->buffer.data, gp_layout_bytes(&frame->layout), error);
    size_t parts = gp_layout_bytes(&frame->layout) / gp_dtype_size(part);
    for (size_t at = 0; at < parts; at += BLOCK) {
        size_t count = MIN(BLOCK, parts - at);
        double values[BLOCK];
        union {
            int16_t shorts[BLOCK];
            float floats[BLOCK];
        } out;
        gp_dtype_to_doubles(part, (const char *)frame->buffer.data + at * gp_dtype_size(part),
                            count, values);
        for (size_t i = 0; i < count; i++) {
            if (dtype == GP_INT16)
                out.shorts[i] = (int16_t)values[i];
            else
                out.floats[i] = (float)values[i];
        }
        if (!gp_output_write(output, &out, count * gp_dtype_size(gp_dtype_part(dtype)), error))
            return false;
    }
    return true;
}
