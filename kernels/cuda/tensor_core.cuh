// A warp's matrix products, added to 16 x 8 sums. The first is of 16 x 16 and 16 x 8 halves.
//
// With g = lane / 4 and q = lane % 4, a lane holds columns 2q and 2q + 1 of the sums' rows g and
// g + 8, and rows 2q, 2q + 1, 2q + 8 and 2q + 9 of the right factor's column g.
#pragma once

#include <cuda_fp16.h>

// From shared memory. Lane i gives the address of row i % 16, column i / 16 * 8.
__device__ __forceinline__ uint4 load_left_factor(const __half *own) {
    uint4 left;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(left.x), "=r"(left.y), "=r"(left.z), "=r"(left.w)
                 : "r"(unsigned(__cvta_generic_to_shared(own)))
                 : "memory");
    return left;
}

__device__ __forceinline__ void multiply_add(uint4 left, uint2 right, float (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(right.x), "r"(right.y));
#endif
}

// A float as the sum of two TF32 values, to 22 bits.
struct Split {
    unsigned high, low;
};

__device__ __forceinline__ Split split(float value) {
    unsigned high = (__float_as_uint(value) + 0x1000) & 0xffffe000;
    return {high, __float_as_uint(value - __uint_as_float(high))};
}

// The product of 16 x 8 and 8 x 8 floats, from sm_80 on. The four lanes with one g share the left
// factor's row g in `upper` and its row g + 8 in `lower`, and the right factor's column g.
__device__ __forceinline__ void multiply_add(const Split *upper, const Split *lower,
                                             const Split *right, float (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
    auto add = [&](unsigned Split::*left_part, unsigned Split::*right_part) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(upper[0].*left_part), "r"(lower[0].*left_part), "r"(upper[1].*left_part),
              "r"(lower[1].*left_part), "r"(right[0].*right_part), "r"(right[1].*right_part));
    };
    add(&Split::low, &Split::high), add(&Split::high, &Split::low), add(&Split::high, &Split::high);
#endif
}

// Four 8 x 8 matrices of 16-bit values from shared memory, where lane i gives the address of row
// i % 8 of matrix i / 8. A lane gets rows 2q and 2q + 1 of column g of each.
__device__ __forceinline__ uint4 load_columns(const uint16_t *own) {
    uint4 columns;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(columns.x), "=r"(columns.y), "=r"(columns.z), "=r"(columns.w)
                 : "r"(unsigned(__cvta_generic_to_shared(own)))
                 : "memory");
    return columns;
}

// The product of 16 x 32 and 32 x 8 unsigned bytes. The four lanes with one g share the left
// factor's row g in `upper` and its row g + 8 in `lower`, and the right factor's column g.
__device__ __forceinline__ void multiply_add(uint2 upper, uint2 lower, uint2 right,
                                             int (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(right.x), "r"(right.y));
#else
    asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%4}, {%8}, {%0, %1};"
        "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%2, %3}, {%5}, {%8}, {%2, %3};"
        "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%6}, {%9}, {%0, %1};"
        "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%2, %3}, {%7}, {%9}, {%2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(right.x), "r"(right.y));
#endif
}
