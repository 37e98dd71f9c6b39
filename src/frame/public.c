#include "frame/public.h"

#include <string.h>

/* The types are numbered alike. */
G_STATIC_ASSERT(GP_UINT8 == (int)GPIPE_UINT8 && GP_FLOAT32 == (int)GPIPE_FLOAT32 &&
                GP_COMPLEX128 == (int)GPIPE_COMPLEX128 && GP_MAX_AXES == (int)GPIPE_MAX_AXES);

enum { MOST_STRUCT_BYTES = 4096 };

bool gp_public_read(const void *given, void *own, size_t own_bytes, size_t first_bytes,
                    const char *name, GError **error) {
    size_t bytes = given ? *(const size_t *)given : 0;
    if (!given || bytes < first_bytes || bytes > MOST_STRUCT_BYTES)
        return gp_fail(error, GP_ERROR_CONFIG, "%s: give one whose struct_size is its sizeof",
                       name);
    for (size_t i = own_bytes; i < bytes; i++)
        if (((const char *)given)[i])
            return gp_fail(error, GP_ERROR_CONFIG,
                           "%s: it sets a member that " PACKAGE_STRING " lacks; upgrade gpipe",
                           name);
    memset(own, 0, own_bytes);
    memcpy(own, given, MIN(bytes, own_bytes));
    return true;
}

gpipe_layout gp_layout_to_public(const GpLayout *layout) {
    gpipe_layout converted = {.dtype = (int32_t)layout->dtype, .rank = layout->rank};
    for (int i = 0; i < layout->rank; i++)
        converted.shape[i] = (int64_t)layout->shape[i];
    g_strlcpy(converted.axes, layout->axes, sizeof converted.axes);
    return converted;
}

bool gp_layout_from_public(const gpipe_layout *given, GpLayout *layout, GError **error) {
    if (given->dtype <= GP_NO_DTYPE || given->dtype >= GP_DTYPE_END)
        return gp_fail(error, GP_ERROR_CONFIG, "there is no dtype %d", given->dtype);
    if (strnlen(given->axes, sizeof given->axes) > GP_MAX_AXES)
        return gp_fail(error, GP_ERROR_DATA, "axes has too many letters; give up to %d",
                       GP_MAX_AXES);
    *layout = (GpLayout){.dtype = (GpDtype)given->dtype, .rank = given->rank};
    g_strlcpy(layout->axes, given->axes, sizeof layout->axes);
    for (int i = 0; i < MIN(given->rank, GP_MAX_AXES); i++) {
        if (given->shape[i] < 0)
            return gp_fail(error, GP_ERROR_DATA, "size %d of the shape is negative", i);
        layout->shape[i] = (size_t)given->shape[i];
    }
    return true;
}
