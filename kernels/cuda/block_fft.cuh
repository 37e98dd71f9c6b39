// The passes of an FFT that stays in one block's registers and shared memory.
//
// A line of N = Outer x Middle x 16 points has N/32 threads, each holding 32 points. The forward
// transform decimates in frequency and the inverse in time, so the spectrum between them is in
// digit-reversed order and nothing is reordered. After the outer pass each warp owns 1024
// consecutive points, so the two inner passes need no block-wide barrier.
#pragma once

#include "kernels/cuda/cuda.cuh"

#include <vector>

enum Direction { FORWARD = -1, INVERSE = 1 };

__device__ __forceinline__ float2 multiply(float2 a, float2 b) {
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

// cos(2 pi k / 32) for k from 0 to 16; it folds to a constant in unrolled loops.
__device__ __forceinline__ constexpr float cosine_32nd(int k) {
    constexpr float quadrant[] = {1.0F,         0.980785280F, 0.923879533F,
                                  0.831469612F, 0.707106781F, 0.555570233F,
                                  0.382683432F, 0.195090322F, 0.0F};
    return k <= 8 ? quadrant[k] : -quadrant[16 - k];
}

// An R-point transform in registers, in natural order.
template <int R, Direction D> __device__ __forceinline__ void transform(float2 *x) {
    if constexpr (R > 1) {
        float2 even[R / 2], odd[R / 2];
#pragma unroll
        for (int i = 0; i < R / 2; i++)
            even[i] = x[2 * i], odd[i] = x[2 * i + 1];
        transform<R / 2, D>(even);
        transform<R / 2, D>(odd);
#pragma unroll
        for (int i = 0; i < R / 2; i++) {
            int k = i * (32 / R);
            float2 a = even[i], b = odd[i];
            if (k % 8 == 0) {
                if (k == 8)
                    b = D == FORWARD ? float2{b.y, -b.x} : float2{-b.y, b.x};
                x[i] = {a.x + b.x, a.y + b.y};
                x[i + R / 2] = {a.x - b.x, a.y - b.y};
            } else { // six fused multiply-adds: a - wb is 2a - (a + wb)
                float c = cosine_32nd(k), s = int(D) * cosine_32nd(k < 8 ? 8 - k : k - 8);
                x[i] = {fmaf(c, b.x, fmaf(-s, b.y, a.x)), fmaf(c, b.y, fmaf(s, b.x, a.y))};
                x[i + R / 2] = {fmaf(2, a.x, -x[i].x), fmaf(2, a.y, -x[i].y)};
            }
        }
    }
}

// Multiplies x[k] by the twiddle table[k * Stride], or its conjugate. Most are formed as products
// of two others, which is cheaper than loading them and costs one rounding.
template <int R, int Stride, Direction D>
__device__ __forceinline__ void twiddle(float2 *x, const float2 *table) {
    auto load = [table](int k) {
        float2 w = __ldg(table + k * Stride);
        return D == FORWARD ? w : float2{w.x, -w.y};
    };
    float2 low[4] = {}, high = {};
#pragma unroll
    for (int k = 1; k < R; k++) {
        if (k < 4)
            low[k] = load(k);
        else if (k % 4 == 0)
            high = load(k);
        x[k] = multiply(x[k], k < 4 ? low[k] : k % 4 == 0 ? high : multiply(high, low[k % 4]));
    }
}

template <int R, int Stride, Direction D>
__device__ __forceinline__ void butterfly(float2 *x, const float2 *table) {
    if (D == INVERSE)
        twiddle<R, Stride, D>(x, table);
    transform<R, D>(x);
    if (D == FORWARD)
        twiddle<R, Stride, D>(x, table);
}

// One unused element after every 16 keeps all passes free of bank conflicts.
__host__ __device__ constexpr int padded(int position) {
    return position + (position >> 4);
}

__host__ __device__ constexpr int middle_radix(int length) {
    return length > 8192 ? 32 : 16;
}

template <int N> struct BlockFft {
    static constexpr int THREADS = N / 32, MIDDLE = middle_radix(N), SPAN = MIDDLE * 16;
    static constexpr int OUTER = N / SPAN, SHARED_POINTS = padded(N);

    // In natural order, thread t holds position t + offset(i) in x[i].
    static __host__ __device__ constexpr int offset(int i) {
        return i / OUTER * THREADS + i % OUTER * SPAN;
    }

    // From natural order in registers to shared memory. A block-wide barrier must follow.
    static __device__ __forceinline__ void forward_outer(float2 *x, float2 *shared, int t,
                                                         const float2 *twiddles) {
#pragma unroll
        for (int i = 0; i < 32; i += OUTER)
            butterfly<OUTER, SPAN, FORWARD>(x + i, twiddles + t + offset(i));
#pragma unroll
        for (int i = 0; i < 32; i++)
            shared[padded(t) + padded(offset(i))] = x[i];
    }

    // The reverse. A block-wide barrier must come before.
    static __device__ __forceinline__ void inverse_outer(float2 *x, const float2 *shared, int t,
                                                         const float2 *twiddles) {
#pragma unroll
        for (int i = 0; i < 32; i++)
            x[i] = shared[padded(t) + padded(offset(i))];
#pragma unroll
        for (int i = 0; i < 32; i += OUTER)
            butterfly<OUTER, SPAN, INVERSE>(x + i, twiddles + t + offset(i));
    }

    // In place in shared memory, with the barriers that separate it from the inner pass.
    template <Direction D>
    static __device__ __forceinline__ void middle(float2 *shared, int t, const float2 *twiddles) {
        if (D == INVERSE)
            __syncwarp();
        float2 *own = shared + padded(t / 32 * 1024 + t % 32 / 16 * SPAN + t % 16);
#pragma unroll
        for (int round = 0; round < 32 / MIDDLE; round++, own += padded(2 * SPAN)) {
            float2 x[MIDDLE];
#pragma unroll
            for (int i = 0; i < MIDDLE; i++)
                x[i] = own[padded(i * 16)];
            butterfly<MIDDLE, 16, D>(x, twiddles + N + t % 16);
#pragma unroll
            for (int i = 0; i < MIDDLE; i++)
                own[padded(i * 16)] = x[i];
        }
        if (D == FORWARD)
            __syncwarp();
    }

    // The inner pass works on runs of 16 points, and a thread has two of them.
    static __device__ __forceinline__ int run_index(int t, int round) {
        return t / 32 * 64 + round * 32 + t % 32;
    }

    // The frequency of point i of a run, once transformed.
    static __device__ __forceinline__ int frequency(int run, int i) {
        return run / MIDDLE + run % MIDDLE * OUTER + i * (N / 16);
    }

    static __device__ __forceinline__ void forward_inner(float2 *x, const float2 *shared, int run) {
#pragma unroll
        for (int i = 0; i < 16; i++)
            x[i] = shared[run * padded(16) + i];
        transform<16, FORWARD>(x);
    }

    static __device__ __forceinline__ void inverse_inner(float2 *x, float2 *shared, int run) {
        transform<16, INVERSE>(x);
#pragma unroll
        for (int i = 0; i < 16; i++)
            shared[run * padded(16) + i] = x[i];
    }
};

// The outer pass's twiddles, then the middle one's, each as [k][position within the stride].
inline const float2 *upload_twiddles(GpPrepared *prepared, int length, GError **error) {
    std::vector<float2> table;
    int span = middle_radix(length) * 16;
    for (auto [points, stride] : {std::pair{length, span}, std::pair{span, 16}}) {
        for (int i = 0; i < points; i++) {
            double angle = -2 * G_PI * (i / stride) * (i % stride) / points;
            table.push_back({float(cos(angle)), float(sin(angle))});
        }
    }
    return static_cast<const float2 *>(
        gp_prepared_upload(prepared, table.data(), table.size() * sizeof(float2), error));
}
