// Short FFTs in one thread's registers, and the twiddles that join them into longer ones.
#pragma once

#include "kernels/cuda/cuda.cuh"

enum Direction { FORWARD = -1, INVERSE = 1 };

__device__ __forceinline__ float2 multiply(float2 a, float2 b) {
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

// The R-th roots of 1, from the exponential's series. They fold to constants in unrolled loops.
template <int R> struct Roots {
    float cosine[R] = {}, sine[R] = {};

    __host__ __device__ constexpr Roots() {
        for (int k = 0; k < R; k++) {
            double parts[4] = {}, term = 1;
            for (int n = 0; n < 48; term *= 2 * G_PI * k / R / ++n)
                parts[n % 4] += term;
            cosine[k] = float(parts[0] - parts[2]), sine[k] = float(parts[1] - parts[3]);
        }
    }
};

// Directly, from the sums and differences of opposite points.
template <int R, Direction D> __device__ __forceinline__ void odd_transform(float2 *x) {
    constexpr Roots<R> roots;
    float2 first = x[0], sums[R / 2 + 1], differences[R / 2 + 1];
#pragma unroll
    for (int n = 1; n <= R / 2; n++) {
        sums[n] = {x[n].x + x[R - n].x, x[n].y + x[R - n].y};
        differences[n] = {x[n].x - x[R - n].x, x[n].y - x[R - n].y};
        x[0] = {x[0].x + sums[n].x, x[0].y + sums[n].y};
    }
#pragma unroll
    for (int k = 1; k <= R / 2; k++) {
        float2 even = first, odd = {0, 0};
#pragma unroll
        for (int n = 1; n <= R / 2; n++) {
            float c = roots.cosine[k * n % R], s = int(D) * roots.sine[k * n % R];
            even = {fmaf(c, sums[n].x, even.x), fmaf(c, sums[n].y, even.y)};
            if (k * n % R != 0)
                odd = {fmaf(-s, differences[n].y, odd.x), fmaf(s, differences[n].x, odd.y)};
        }
        x[k] = {even.x + odd.x, even.y + odd.y};
        x[R - k] = {even.x - odd.x, even.y - odd.y};
    }
}

// An R-point transform, in natural order.
template <int R, Direction D> __device__ __forceinline__ void transform(float2 *x) {
    if constexpr (R % 2 == 0) {
        constexpr Roots<R> roots;
        float2 even[R / 2], odd[R / 2];
#pragma unroll
        for (int i = 0; i < R / 2; i++)
            even[i] = x[2 * i], odd[i] = x[2 * i + 1];
        transform<R / 2, D>(even);
        transform<R / 2, D>(odd);
#pragma unroll
        for (int i = 0; i < R / 2; i++) {
            float2 a = even[i], b = odd[i];
            if (4 * i % R == 0) {
                if (i > 0)
                    b = D == FORWARD ? float2{b.y, -b.x} : float2{-b.y, b.x};
                x[i] = {a.x + b.x, a.y + b.y};
                x[i + R / 2] = {a.x - b.x, a.y - b.y};
            } else { // six fused multiply-adds: a - wb is 2a - (a + wb)
                float c = roots.cosine[i], s = int(D) * roots.sine[i];
                x[i] = {fmaf(c, b.x, fmaf(-s, b.y, a.x)), fmaf(c, b.y, fmaf(s, b.x, a.y))};
                x[i + R / 2] = {fmaf(2, a.x, -x[i].x), fmaf(2, a.y, -x[i].y)};
            }
        }
    } else if constexpr (R > 1) {
        odd_transform<R, D>(x);
    }
}

// Multiplies x[k] by the twiddle table[k * stride], or its conjugate. Most are formed as products
// of two others, which is cheaper than loading them and costs one rounding.
template <int R, Direction D>
__device__ __forceinline__ void twiddle(float2 *x, const float2 *table, unsigned stride) {
    auto load = [=](int k) {
        float2 w = __ldg(table + k * stride);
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

// Forward decimates in frequency, and inverse in time.
template <int R, Direction D>
__device__ __forceinline__ void butterfly(float2 *x, const float2 *table, unsigned stride) {
    if (D == INVERSE)
        twiddle<R, D>(x, table, stride);
    transform<R, D>(x);
    if (D == FORWARD)
        twiddle<R, D>(x, table, stride);
}

// For butterflies that span `points`, as [k][position within the stride].
inline void append_twiddles(std::vector<float2> &table, int points, int stride) {
    for (int i = 0; i < points; i++) {
        double angle = -2 * G_PI * (i / stride) * (i % stride) / points;
        table.push_back({float(cos(angle)), float(sin(angle))});
    }
}
