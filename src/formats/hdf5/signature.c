#include "formats/hdf5/hdf5.h"

#include <unistd.h>

/* The signature is at the start, or after a user block of 512 bytes times a power of two. */
bool gp_hdf5_recognises(const GpReader *reader, const char *head) {
    static const char signature[8] = {'\x89', 'H', 'D', 'F', '\r', '\n', '\x1a', '\n'};
    const GpReadHints *hints = &reader->hints;
    bool is_declared = hints->layout.dtype != GP_NO_DTYPE && hints->layout.rank > 0;
    if (is_declared && hints->offset > 0)
        return false;
    char found[sizeof signature];
    memcpy(found, head, sizeof found);
    for (off_t at = 512; memcmp(found, signature, sizeof found) != 0; at *= 2)
        if (pread(reader->fd, found, sizeof found, at) != sizeof found)
            return false;
    return true;
}
