#include "kernels/lz4_blocks.h"
#include "tests/unit/harness.h"

static const size_t counts[] = {1, 7, 8, 9, 127, 2048, 8191, 8192, 100003};

/* Noise, sparse counts, short periods and zeros, which give every kind of LZ4 sequence. */
static uint8_t *make_values(size_t bytes) {
    uint8_t *values = random_array(GP_UINT8, bytes, NULL);
    for (size_t i = bytes / 8; i < bytes; i++)
        values[i] = i < bytes / 2       ? values[i] > 250
                    : i < 3 * bytes / 4 ? (uint8_t)(i % (1 + i / 999 % 37))
                                        : 0;
    return values;
}

/* Two streams of the values, of which the second is cut short by an element. */
static GpPacked *pack_twice(const uint8_t *values, size_t bytes, size_t size) {
    size_t room = 4 * bytes + 8192;
    g_auto(GpPacker) packer = {.data = host_array(room), .room = room};
    char *stream_data = host_array(2 * bytes + 1024);
    size_t stream_bytes = gp_lz4_blocks_compress(values, bytes, size, stream_data, NULL);
    for (size_t cut = 0; cut <= size; cut += size) {
        void *copy = memcpy(gp_packer_reserve(&packer, stream_bytes), stream_data, stream_bytes);
        ck_assert(gp_packer_add(&packer,
                                (GpBlockStream){copy, stream_bytes, size, .is_zstd = false}, bytes,
                                bytes - cut));
    }
    ck_assert(gp_packer_finish(&packer, 2 * bytes - size));
    return (GpPacked *)packer.data;
}

/* Returns the frame, or NULL if it is damaged. */
static const uint8_t *unpack(const GpPacked *packed, size_t bytes) {
    GpUnpackArgs args = {*packed, to_device(packed, packed->bytes), poisoned(bytes)};
    assert_ok(gp_enqueue(stream, unpack, &args, &problem));
    const uint8_t *out = from_device(args.out, bytes);
    return ((GpPacked *)from_device(args.in, packed->bytes))->is_damaged ? NULL : out;
}

START_TEST(the_values_come_back) {
    for (size_t size = 1; size <= 8; size *= 2) {
        size_t bytes = counts[_i] * size;
        const uint8_t *values = make_values(bytes),
                      *out = unpack(pack_twice(values, bytes, size), 2 * bytes - size);
        ck_assert(out && memcmp(out, values, bytes) == 0 &&
                  memcmp(out + bytes, values, bytes - size) == 0);
    }
}
END_TEST

/* liblz4 is the reference. It refuses a few odd endings that can be decoded all the same. */
START_TEST(damage_is_found_or_decoded_as_liblz4_does) {
    enum { BYTES = 20000, SIZE = 4, TRIALS = 200 };
    GpPacked *packed = pack_twice(make_values(BYTES), BYTES, SIZE);
    const GpPackedBlock *blocks = (GpPackedBlock *)((char *)packed + packed->table_offset);
    uint8_t *expected = host_array((size_t)2 * BYTES);
    int refused = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        GpPackedBlock block = blocks[trial % 3];
        uint8_t *byte = (uint8_t *)packed + block.from +
                        (size_t)random_between(0, block.from_bytes - 1),
                sound = *byte;
        *byte = (uint8_t)(trial % 2 ? 255 : random_between(1, 255));
        const uint8_t *out = unpack(packed, 2 * BYTES - SIZE);
        refused += !out;
        if (out && gp_packed_expand(packed, expected, NULL, NULL))
            ck_assert(memcmp(out, expected, 2 * BYTES - SIZE) == 0);
        *byte = sound;
    }
    ck_assert(refused > TRIALS / 20 && refused < TRIALS);
}
END_TEST

void add_unpack_tests(Suite *suite) {
    add_device_test(suite, the_values_come_back, G_N_ELEMENTS(counts));
    add_device_test(suite, damage_is_found_or_decoded_as_liblz4_does, 1);
}
