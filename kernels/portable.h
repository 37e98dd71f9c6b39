/* For arithmetic that both back ends share, so that a formula is written once. */
#pragma once

#include "core/dtype.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define GP_PORTABLE static __host__ __device__ __forceinline__
#else
#define GP_PORTABLE static inline __attribute__((always_inline, unused))
#endif

GP_PORTABLE uint32_t gp_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GP_PORTABLE float gp_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

GP_PORTABLE GpComplex gp_complex(float re, float im) {
    GpComplex z = {re, im};
    return z;
}

GP_PORTABLE GpComplex gp_multiply(GpComplex a, GpComplex b) {
    return gp_complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

/* Scaled by powers of two, so that squares neither overflow nor vanish. */
GP_PORTABLE float gp_modulus(GpComplex z) {
    float sum = fabsf(z.re) + fabsf(z.im);
    float scale = sum > 0x1p40F ? 0x1p-80F : (sum < 0x1p-40F ? 0x1p90F : 1.0F);
    float re = z.re * scale, im = z.im * scale;
    return sqrtf(re * re + im * im) / scale;
}
