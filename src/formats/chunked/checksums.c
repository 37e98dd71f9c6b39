#include "formats/chunked/checksums.h"

#include <glib.h>
#include <string.h>

#ifdef __x86_64__
__attribute__((target("sse4.2"))) static uint32_t crc_of_words(uint32_t crc, const uint8_t *data,
                                                               size_t words) {
    for (size_t i = 0; i < words; i++) {
        uint64_t word = 0;
        memcpy(&word, data + 8 * i, sizeof word);
        crc = (uint32_t)__builtin_ia32_crc32di(crc, word);
    }
    return crc;
}
#endif

uint32_t gp_crc32c(uint32_t crc, const void *data, size_t bytes) {
    size_t at = 0;
    crc = ~crc;
#ifdef __x86_64__
    if (__builtin_cpu_supports("sse4.2")) {
        crc = crc_of_words(crc, data, bytes / 8);
        at = bytes - bytes % 8;
    }
#endif
    for (; at < bytes; at++) {
        crc ^= ((const uint8_t *)data)[at];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
    }
    return ~crc;
}

/* The remainder by 65535, but 65535 for a multiple that is not 0. */
static uint64_t fold(uint64_t sum) {
    return sum ? (sum - 1) % 65535 + 1 : 0;
}

uint32_t gp_fletcher32(const uint8_t *data, size_t bytes) {
    enum { RUN_BYTES = 1 << 20 };
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t first = 0; first < bytes; first += RUN_BYTES) {
        for (size_t at = first; at < MIN(bytes, first + RUN_BYTES); at += 2) {
            sum += (uint64_t)data[at] << 8 | (at + 1 < bytes ? data[at + 1] : 0);
            sum_of_sums += sum;
        }
        sum = fold(sum), sum_of_sums = fold(sum_of_sums);
    }
    return (uint32_t)(sum_of_sums << 16 | sum);
}
