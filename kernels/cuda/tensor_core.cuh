// A warp's product of 16 x 16 and 16 x 8 halves, added to 16 x 8 floats.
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
