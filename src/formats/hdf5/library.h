/* What every use of libhdf5 needs: its set-up, identifiers, errors and types. The library must be
 * thread-safe, which it is by one lock. */
#pragma once

#include "formats/chunked/codecs.h"
#include "frame/frame.h"

#include <hdf5.h>

/* An identifier of any kind, for g_auto. A negative one is none. */
typedef hid_t GpHid;

static inline void gp_hid_clear(GpHid *id) {
    if (*id > 0)
        (void)H5Idec_ref(*id);
    *id = H5I_INVALID_HID;
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpHid, gp_hid_clear)

/* Hands an identifier over from a g_auto variable. */
static inline hid_t gp_hid_steal(GpHid *id) {
    hid_t own = *id;
    *id = H5I_INVALID_HID;
    return own;
}

/* A thread calls this before it uses the library, which would otherwise print its errors. */
void gp_hdf5_enter(void);

/* Fails with "cannot ACTION: <the library's reason>". Call it right after the call that failed. */
#define gp_hdf5_fail(error, action) (gp_hdf5_set_error(error, action), false)
void gp_hdf5_set_error(GError **error, const char *action);

/* Settings for opening or creating a file: plain descriptors, and a cache of fixed size. */
hid_t gp_hdf5_file_access(void);

/* Reads all of an attribute or a dataset as `type`. */
static inline bool gp_hdf5_read_all(hid_t object, hid_t type, void *data) {
    return (H5Iget_type(object) == H5I_ATTR
                ? H5Aread(object, type, data)
                : H5Dread(object, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data)) >= 0;
}

/* A new type. Values of variable length that are read as it come as their stored references. */
hid_t gp_hdf5_heap_reference_type(size_t bytes);

/* A new type for `dtype`. Complex ones are compounds with the members `r` and `i`. */
hid_t gp_hdf5_type(GpDtype dtype);

/* How values of a stored type are read. */
typedef struct {
    GpDtype dtype;      /* GP_NO_DTYPE if they are not numbers */
    hid_t memory;       /* the caller's to close: the type to read them as */
    bool is_plain;      /* the stored bytes are those of `memory`, so they need no converting */
    bool is_big_endian; /* of `memory` */
} GpHdf5Type;

GpHdf5Type gp_hdf5_classify(hid_t stored);

/* Adds the codec of a filter. Returns false if gpipe has none. */
bool gp_hdf5_add_codec(GpCodecs *codecs, H5Z_filter_t filter, const unsigned *values, size_t count);

/* Adds the filter of a codec that gp_codecs_encode has to a dataset's creation settings. */
bool gp_hdf5_add_filter(hid_t creation, const GpCodec *codec, size_t chunk_bytes);
