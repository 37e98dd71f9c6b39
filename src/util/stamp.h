/* Tells whether a file has changed, by its status or by its content. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    int64_t bytes, modified_ns;
    /* A digest of the inode's number and time of birth. It is 0 on file systems that keep no such
     * time, since some of those also renumber their inodes. */
    uint64_t file;
    int64_t status_ns; /* ctime, which no program can set back, but which chmod and mv also move */
} GpStamp;

/* These return false, and zero `stamp`, unless it is a regular file. `path` may also have a member,
 * or be a Zarr folder, whose stamp has the total size and the latest times of all that is in it. */
bool gp_stamp_read(const char *path, GpStamp *stamp);
bool gp_stamp_read_fd(int fd, GpStamp *stamp);

/* GpStamp.file, for a folder too. */
uint64_t gp_file_identity(const char *path);

/* Whether it is the same file, with the same size and modification time. */
static inline bool gp_stamp_equal(GpStamp a, GpStamp b) {
    return a.bytes == b.bytes && a.modified_ns == b.modified_ns && a.file == b.file;
}

/* Digests detect accidents, not forgery. They are stored, so their values must stay as they are. */
uint64_t gp_digest_number(uint64_t digest, uint64_t number);
uint64_t gp_digest_text(uint64_t digest, const char *text);

/* A digest of a file's first `bytes`: of all of them up to 128 KiB, and else of four pieces that
 * include the first and the last. What cannot be read is left out. */
uint64_t gp_digest_sample(int fd, size_t bytes);

/* A digest of all that can be read of a file or a Zarr folder. A large HDF5 file, of which a
 * parameter is usually a small part, goes by its stamp and a sample. */
uint64_t gp_digest_file(const char *path);
