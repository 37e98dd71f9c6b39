/* Groups of rows are compressed independently, and each ends on a byte boundary, so that they
 * concatenate into one deflate stream. */
#include "formats/write/deflate.h"

#include "frame/layout.h"
#include "util/thread_pool.h"

#include <zlib.h>

enum { PIECE_BYTES = 256 << 10, PIECES_AT_ONCE = 64, HEAD_BYTES = 2, CHECK_BYTES = 4 };

typedef struct {
    uint8_t *packed; /* NULL if there was no memory */
    size_t bytes, plain_bytes;
    uLong check;
} Piece;

typedef struct {
    const GpRowStream *stream;
    size_t rows_each, first_row;
    Piece *pieces;
} Round;

/* Compresses rows [first, end). It uses run lengths only, because searching a noisy sensor image
 * for longer matches takes much time and finds few. */
static Piece pack(const GpRowStream *stream, size_t first, size_t end) {
    Piece piece = {.plain_bytes = (end - first) * stream->row_bytes};
    g_autofree uint8_t *plain = g_try_malloc(piece.plain_bytes);
    z_stream z = {0};
    if (!plain || deflateInit2(&z, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8, Z_RLE) != Z_OK)
        return piece;
    for (size_t row = first; row < end; row++)
        stream->make(stream->data, row, plain + (row - first) * stream->row_bytes);
    piece.check = adler32_z(1, plain, piece.plain_bytes);
    size_t room = deflateBound(&z, piece.plain_bytes) + 16, head = first == 0 ? HEAD_BYTES : 0;
    uint8_t *packed = g_try_malloc(HEAD_BYTES + room + CHECK_BYTES);
    if (packed) {
        packed[0] = 0x78; /* deflate with a 32 KiB window */
        packed[1] = 0x01;
        z.next_in = plain;
        z.avail_in = (uInt)piece.plain_bytes;
        z.next_out = packed + head;
        z.avail_out = (uInt)room;
        if (deflate(&z, end == stream->rows ? Z_FINISH : Z_SYNC_FLUSH) >= Z_OK && z.avail_out > 0)
            piece.packed = g_steal_pointer(&packed);
        piece.bytes = head + z.total_out;
    }
    g_free(packed);
    deflateEnd(&z);
    return piece;
}

static void pack_pieces(const void *data, size_t begin, size_t end, int worker) {
    const Round *round = data;
    for (size_t i = begin; i < end; i++) {
        size_t first = round->first_row + i * round->rows_each;
        round->pieces[i] =
            pack(round->stream, first, MIN(first + round->rows_each, round->stream->rows));
    }
}

static bool hand_over(const GpRowStream *stream, Piece *piece, bool is_last, uLong *check,
                      GError **error) {
    if (!piece->packed)
        return gp_fail(error, GP_ERROR_MEMORY, "not enough host memory to compress the image");
    *check = adler32_combine(*check, piece->check, (z_off_t)piece->plain_bytes);
    for (int i = CHECK_BYTES - 1; is_last && i >= 0; i--)
        piece->packed[piece->bytes++] = (uint8_t)(*check >> 8 * i);
    return stream->take(stream->data, piece->packed, piece->bytes, error);
}

bool gp_deflate_rows(const GpRowStream *stream, GError **error) {
    Piece pieces[PIECES_AT_ONCE] = {0};
    Round round = {stream, gp_divide_up(PIECE_BYTES, stream->row_bytes), 0, pieces};
    size_t left = gp_divide_up(stream->rows, round.rows_each);
    GpThreadPool *pool =
        gp_thread_pool_new((int)MIN(MIN(left, PIECES_AT_ONCE), (size_t)gp_thread_count()));
    uLong check = 1;
    bool ok = true;
    for (size_t count = 0; ok && left > 0; round.first_row += count * round.rows_each) {
        count = MIN(left, PIECES_AT_ONCE);
        gp_thread_pool_run(pool, pack_pieces, &round, count, 1);
        for (size_t i = 0; i < count; i++) {
            ok = ok && hand_over(stream, &pieces[i], --left == 0, &check, error);
            g_free(pieces[i].packed);
        }
    }
    gp_thread_pool_free(pool);
    return ok;
}
