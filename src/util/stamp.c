#include "util/stamp.h"

#include "util/path.h"

#include <fcntl.h>
#include <fts.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { PIECE_BYTES = 32 << 10, SAMPLE_PIECES = 4, LARGE_BYTES = 64 << 20 };

static int64_t nanoseconds(struct statx_timestamp time) {
    return CLAMP(time.tv_sec, 0, INT64_MAX / 1000000000 - 1) * 1000000000 + time.tv_nsec;
}

/* Returns its type, as S_IFMT gives it, or 0. */
static unsigned read_stamp(int fd, const char *path, int flags, GpStamp *stamp) {
    struct statx status;
    *stamp = (GpStamp){0};
    if (statx(fd, path, flags, STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
        return 0;
    *stamp = (GpStamp){.bytes = (int64_t)status.stx_size,
                       .modified_ns = nanoseconds(status.stx_mtime),
                       .status_ns = nanoseconds(status.stx_ctime)};
    if (status.stx_mask & STATX_BTIME)
        stamp->file = gp_digest_number(gp_digest_number(0, status.stx_ino),
                                       (uint64_t)nanoseconds(status.stx_btime));
    return status.stx_mode & S_IFMT;
}

static bool keep_if_file(unsigned type, GpStamp *stamp) {
    if (type != S_IFREG)
        *stamp = (GpStamp){0};
    return type == S_IFREG;
}

static FTS *open_tree(char *path) {
    return fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT,
                    NULL);
}

static void add_contents(char *folder, GpStamp *total) {
    FTS *tree = open_tree(folder);
    total->bytes = 0;
    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        GpStamp stamp = {0};
        if (entry->fts_info != FTS_DP &&
            read_stamp(AT_FDCWD, entry->fts_path, 0, &stamp) == S_IFREG)
            total->bytes = (int64_t)((uint64_t)total->bytes + (uint64_t)stamp.bytes);
        total->modified_ns = MAX(total->modified_ns, stamp.modified_ns);
        total->status_ns = MAX(total->status_ns, stamp.status_ns);
    }
    if (tree)
        (void)fts_close(tree);
}

bool gp_stamp_read(const char *path, GpStamp *stamp) {
    g_autofree char *file = gp_path_file(path);
    unsigned type = read_stamp(AT_FDCWD, file, 0, stamp);
    if (type != S_IFDIR || !gp_path_is_zarr(file))
        return keep_if_file(type, stamp);
    add_contents(file, stamp);
    return true;
}

bool gp_stamp_read_fd(int fd, GpStamp *stamp) {
    return keep_if_file(read_stamp(fd, "", AT_EMPTY_PATH, stamp), stamp);
}

uint64_t gp_file_identity(const char *path) {
    GpStamp stamp;
    read_stamp(AT_FDCWD, path, 0, &stamp);
    return stamp.file;
}

uint64_t gp_digest_number(uint64_t digest, uint64_t number) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    digest = ((digest + 1) * odd) ^ number;
    digest = (digest ^ digest >> 32) * odd;
    return digest ^ digest >> 29;
}

static uint64_t digest_bytes(uint64_t digest, const void *data, size_t bytes) {
    return gp_digest_number(digest, (uint64_t)bytes << 32 | crc32_z(0, data, bytes));
}

uint64_t gp_digest_text(uint64_t digest, const char *text) {
    return digest_bytes(digest, text, strlen(text));
}

uint64_t gp_digest_sample(int fd, size_t bytes) {
    char piece[PIECE_BYTES];
    size_t last = bytes - MIN(bytes, sizeof piece);
    size_t step = MAX(last / (SAMPLE_PIECES - 1) + 1, sizeof piece);
    uint64_t digest = 0;
    for (size_t at = 0;; at = MIN(at + step, last)) {
        ssize_t got = pread(fd, piece, MIN(bytes, sizeof piece), (off_t)at);
        digest = digest_bytes(digest, piece, (size_t)MAX(got, 0));
        if (at == last)
            return digest;
    }
}

static uint64_t digest_content(const char *path) {
    char piece[PIECE_BYTES];
    uint64_t digest = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return 0;
    GpStamp stamp;
    ssize_t got = 0;
    if (gp_stamp_read_fd(fd, &stamp) && stamp.bytes > LARGE_BYTES && gp_path_names_container(path))
        digest = gp_digest_number(gp_digest_sample(fd, (size_t)stamp.bytes),
                                  (uint64_t)stamp.modified_ns);
    else
        for (off_t at = 0; (got = pread(fd, piece, sizeof piece, at)) > 0; at += got)
            digest = digest_bytes(digest, piece, (size_t)got);
    close(fd);
    return digest;
}

/* The order in which a folder is listed does not matter. */
uint64_t gp_digest_file(const char *path) {
    g_autofree char *file = gp_path_file(path);
    FTS *tree = gp_path_is_zarr(file) ? open_tree(file) : NULL;
    if (!tree)
        return digest_content(file);
    uint64_t digest = 0;
    for (const FTSENT *entry; (entry = fts_read(tree));)
        if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
            digest +=
                gp_digest_text(digest_content(entry->fts_path), entry->fts_path + strlen(file));
    (void)fts_close(tree);
    return digest;
}
