// The leading eigenvectors of a matrix that tridiagonal.cuh has reduced, by one block: Sturm counts
// for the eigenvalues, inverse iteration for their vectors, and then the reflections undone.
//
// Reflections are the Lanczos process, so the leading vectors usually lie within the first few
// rows that they reduce. The solver can work on those alone, and then proves that they suffice.
#pragma once

#include "kernels/cuda/tridiagonal.cuh"

struct Eigensolver {
    static constexpr int THREADS = Tridiagonal::THREADS, WARPS = THREADS / 32, HELD = 16;

    static __host__ __device__ size_t room_needed(int n, int wanted) {
        return size_t(n) * (3 + 4 * wanted) + wanted;
    }

    int bands, skipped, wanted; // the first `skipped` rows are not reduced
    const double *matrix;       // the reflections
    double *room;               // it starts with the three rows of Tridiagonal::result
    int n = bands - skipped, t = threadIdx.x, lane = t % 32, warp = t / 32;
    double *diagonal = room + skipped, *beside = diagonal + bands, *scales = room + 2 * bands;
    double *vectors = room + 3 * bands; // wanted x bands, and three times as much room after them
    double *values = vectors + size_t(4 * wanted) * bands; // descending

    // Returns whether the result holds for the whole matrix. It ends with a block-wide barrier.
    __device__ __forceinline__ bool solve() const {
        double bound = 0;
        for (int i = t; i < n; i += THREADS)
            bound = fmax(bound, fabs(diagonal[i]) + 2 * fabs(beside[i]));
        bound = 2 * block_greatest(bound) + 1e-10;
        for (int k = warp; k < wanted; k += WARPS)
            find_value(k, bound);
        if (skipped > 0 && !has_leading_values(bound))
            return false;
        for (int i = t; i < wanted * bands; i += THREADS)
            vectors[i] = i % bands < skipped ? 0 : scrambled(i);
        __syncthreads();
        for (int round = 0; round < 3; round++) {
            for (int k = t; round < 2 && k < wanted; k += THREADS)
                iterate(k, bound);
            __syncthreads();
            orthonormalise();
        }
        bool has_residual = false;
        for (int k = t; skipped > 0 && k < wanted; k += THREADS)
            has_residual |= !(fabs(beside[-1] * vector(k)[0]) <= 1e-13 * bound);
        if (__syncthreads_or(has_residual))
            return false;
        for (int k = warp; k < wanted; k += WARPS)
            bands <= 32 * HELD ? reflect_back_in_registers(vectors + size_t(k) * bands)
                               : reflect_back(vectors + size_t(k) * bands);
        __syncthreads();
        return true;
    }

  private:
    __device__ __forceinline__ double *vector(int k) const {
        return vectors + size_t(k) * bands + skipped;
    }

    // Whether the skipped rows can hide no value above the least that is wanted. Above their norm,
    // they act at most as the addition to the first entry that is made here.
    __device__ __forceinline__ bool has_leading_values(double bound) const {
        double squares = 0;
        for (int i = warp; i < skipped; i += WARPS)
#pragma unroll 16
            for (int j = lane; j < skipped; j += 32)
                squares += matrix[size_t(i) * bands + j] * matrix[size_t(i) * bands + j];
        double norm = sqrt(block_combine(squares, [](double a, double b) { return a + b; })),
               trial = values[wanted - 1] + 1e-12 * bound,
               added = beside[-1] * beside[-1] / (trial - norm);
        return trial > norm && count_below(trial, added) == count_below(trial);
    }

    // The eigenvalues below `trial`, as the changes of sign along the leading minors, with `added`
    // to the first entry.
    __device__ __forceinline__ int count_below(double trial, double added = 0) const {
        double minor = diagonal[0] + added - trial, earlier = 1;
        int below = signbit(minor);
        for (int first = 1; first < n; first += 4) {
#pragma unroll
            for (int k = 0, i = first; k < 4; k++, i++) {
                if (i >= n)
                    continue;
                double next = fma(diagonal[i] - trial, minor,
                                  -fma(beside[i - 1], beside[i - 1], 1e-60) * earlier);
                below += signbit(next) != signbit(minor);
                earlier = minor, minor = next;
            }
            double size = fabs(minor) + fabs(earlier);
            double factor = size < 0x1p-250 ? 0x1p500 : size > 0x1p250 ? 0x1p-500 : 1;
            minor *= factor, earlier *= factor;
        }
        return below;
    }

    // By a warp, whose lanes cut the interval into 33.
    __device__ __forceinline__ void find_value(int k, double bound) const {
        double low = -bound, step = 2 * bound;
        for (int round = 0; round < 11; round++) {
            step /= 33;
            low += step * __popc(__ballot_sync(~0U, count_below(low + (lane + 1) * step) < n - k));
        }
        if (lane == 0)
            values[k] = low + step / 2;
    }

    static __device__ __forceinline__ double scrambled(uint64_t index) {
        for (int round = 0; round < 3; round++)
            index = (index + 1) * 0x9e3779b97f4a7c15, index ^= index >> 29;
        return double(int64_t(index)) * 0x1p-63;
    }

    // By a thread, with pivoting. The shift is a little above the eigenvalue, so that the vectors
    // of equal ones grow alike and stay apart.
    __device__ __forceinline__ void iterate(int k, double bound) const {
        double *__restrict__ x = vector(k);
        double *__restrict__ rows = vectors + size_t(wanted + 3 * k) * bands; // of the upper factor
        double shift = values[k] + 1e-14 * bound, least = 1e-20 * bound;
        double own[] = {diagonal[0] - shift, beside[0], 0, x[0]};
#pragma unroll 4
        for (int i = 0; i < n; i++) {
            double next[4] = {};
            if (i + 1 < n)
                next[0] = beside[i], next[1] = diagonal[i + 1] - shift, next[2] = beside[i + 1],
                next[3] = x[i + 1];
            bool swapped = fabs(next[0]) > fabs(own[0]);
#pragma unroll
            for (int j = 0; j < 4; j++) {
                double other = swapped ? own[j] : next[j];
                own[j] = swapped ? next[j] : own[j], next[j] = other;
            }
            double inverse = 1 / (fabs(own[0]) < least ? least : own[0]);
            rows[3 * i] = own[1] * inverse, rows[3 * i + 1] = own[2] * inverse,
                     rows[3 * i + 2] = own[3] * inverse;
            double factor = next[0] * inverse;
            own[0] = next[1] - factor * own[1], own[1] = next[2] - factor * own[2], own[2] = 0;
            own[3] = next[3] - factor * own[3];
        }
        double after = 0, further = 0;
#pragma unroll 4
        for (int i = n - 1; i >= 0; i--) {
            x[i] = rows[3 * i + 2] - rows[3 * i] * after - rows[3 * i + 1] * further;
            further = after, after = x[i];
        }
    }

    // By a warp. Each lane touches only its own entries, so calls need no barrier between them.
    __device__ __forceinline__ double dot(const double *a, const double *b, int count) const {
        double own = 0;
#pragma unroll 8
        for (int j = lane; j < count; j += 32)
            own += a[j] * b[j];
        return warp_sum(own);
    }

    __device__ __forceinline__ void subtract(double *__restrict__ x, double times,
                                             const double *__restrict__ other, int count) const {
#pragma unroll 8
        for (int j = lane; j < count; j += 32)
            x[j] -= times * other[j];
    }

    __device__ __forceinline__ void orthonormalise() const {
        for (int k = 0; k < wanted; k++) {
            double *unit = vector(k);
            if (warp == k % WARPS) {
                double inverse = rsqrt(dot(unit, unit, n));
                for (int j = lane; j < n; j += 32)
                    unit[j] *= inverse;
            }
            __syncthreads();
            for (int later = warp; later < wanted; later += WARPS)
                if (double *x = vector(later); later > k)
                    subtract(x, dot(x, unit, n), unit, n);
        }
    }

    __device__ __forceinline__ void prefetch_reflection(int m) const {
        for (int j = 16 * lane; m < bands && j < m; j += 16 * 32)
            asm volatile("prefetch.global.L1 [%0];" ::"l"(matrix + size_t(m) * bands + j));
    }

    // Each reflection is loaded while the one before is applied.
    __device__ __forceinline__ void reflect_back_in_registers(double *x) const {
        double own[HELD], next[HELD];
        auto load = [&](double *to, const double *from, int count) {
#pragma unroll
            for (int i = 0; i < HELD; i++)
                to[i] = lane + 32 * i < count ? from[lane + 32 * i] : 0;
        };
        load(own, x, bands);
        load(next, matrix + size_t(skipped + 1) * bands, skipped + 1 < bands ? skipped + 1 : 0);
        for (int m = skipped + 1; m < bands; m++) {
            double u[HELD], sums[4] = {};
            prefetch_reflection(m + 6);
#pragma unroll
            for (int i = 0; i < HELD; i++)
                sums[i % 4] += own[i] * (u[i] = next[i]);
            load(next, matrix + size_t(m + 1) * bands, m + 1 < bands ? m + 1 : 0);
            double times = scales[m] * warp_sum(sums[0] + sums[1] + (sums[2] + sums[3]));
#pragma unroll
            for (int i = 0; i < HELD; i++)
                own[i] -= times * u[i];
        }
#pragma unroll
        for (int i = 0; i < HELD; i++)
            if (lane + 32 * i < bands)
                x[lane + 32 * i] = own[i];
    }

    __device__ __forceinline__ void reflect_back(double *x) const {
        for (int m = skipped + 1; m < bands; m++) {
            const double *u = matrix + size_t(m) * bands;
            prefetch_reflection(m + 4);
            subtract(x, scales[m] * dot(x, u, m), u, m);
        }
    }
};
