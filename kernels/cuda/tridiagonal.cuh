// Reduces a symmetric matrix to a tridiagonal one by Householder reflections, on a cooperative
// grid.
//
// Reflection m is 1 - scales[m] u u', and leaves u in row m. Its update of the matrix, v w' + w v',
// is made in the pass that multiplies the matrix by the next u. Warps share out that pass by rows.
// Every block works out the vectors for itself, from a pair that each row's warp posts: the row's
// product, and its entry in the next reflection's column. A block waits for just those, which is
// quicker than a barrier for the grid, and the rest of a row stays with its warp.
#pragma once

#include "kernels/cuda/cuda.cuh"

#include <cooperative_groups.h>

// For blocks of Tridiagonal::THREADS. Every thread gets the result.
template <class Combine>
__device__ __forceinline__ double block_combine(double value, Combine combine) {
    __shared__ double of_warps[16];
    value = warp_reduce(value, combine);
    __syncthreads();
    if (threadIdx.x % 32 == 0)
        of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    return warp_reduce<16>(of_warps[threadIdx.x % 16], combine);
}

__device__ __forceinline__ double block_greatest(double value) {
    return block_combine(value, [](double a, double b) { return fmax(a, b); });
}

struct Tridiagonal {
    static constexpr int THREADS = 512, WARPS = THREADS / 32;

    int n;
    double *matrix;  // whole; it is overwritten
    double *result;  // three rows: the diagonal, the entries beside it, and the scales
    double2 *posted; // a triangle, with a row for each reflection; its bits must all be set
    double *own;     // three rows for this block alone
    double *u = own, *v = own + n, *w = own + 2 * n;
    int t = threadIdx.x, lane = t % 32;
    int first_row = t / 32 * gridDim.x + blockIdx.x, row_step = WARPS * gridDim.x;

    // `factor` must bring the entries to at most 1.
    __device__ __forceinline__ void begin(double factor) const {
        for (int i = first_row; i < n; i += row_step)
            for (int j = lane; j < n; j += 32)
                row(i)[j] *= factor;
        if (blockIdx.x == 0 && t == 0)
            result[2 * n - 1] = result[2 * n] = 0;
    }

    // Finds the entries of rows `last` down to `first`. It leaves the matrix so that another call
    // can go on, with this `first` as its `last`.
    __device__ __forceinline__ void reduce(int last, int first) const {
        wait_for_grid();
        for (int j = t; j <= last; j += THREADS)
            v[j] = w[j] = 0, u[j] = __ldcg(row(last) + j);
        wait_for_grid();
        for (int m = last; m > first; m--) {
            double scale = start_reflection(m);
            multiply(m);
            finish_reflection(m, scale);
        }
        for (int j = t; owns(first) && j <= first; j += THREADS)
            row(first)[j] = u[j];
        start_reflection(first);
        multiply(first, false);
    }

  private:
    __device__ __forceinline__ double *row(int i) const {
        return matrix + size_t(i) * n;
    }

    static __device__ __forceinline__ void wait_for_grid() {
        if (gridDim.x > 1)
            cooperative_groups::this_grid().sync();
        else
            __syncthreads();
    }

    __device__ __forceinline__ bool owns(int i) const {
        return i % gridDim.x == blockIdx.x;
    }

    __device__ __forceinline__ volatile double2 *pair(int m, int i) const {
        return posted + size_t(m) * (m - 1) / 2 + i;
    }

    static __device__ __forceinline__ double sum(double value) {
        return block_combine(value, [](double a, double b) { return a + b; });
    }

    __device__ __forceinline__ double updated(double entry, double v_i, double w_i, int j) const {
        return fma(-v_i, w[j], fma(-w_i, v[j], entry));
    }

    // Turns row m, which `u` holds, into the reflection's vector. Returns the scale.
    __device__ __forceinline__ double start_reflection(int m) const {
        double squares = 0;
        for (int j = t; j < m; j += THREADS)
            squares += u[j] * u[j];
        squares = sum(squares);
        double last = m > 0 ? u[m - 1] : 0, length = -copysign(sqrt(squares), last),
               scale = squares > 1e-100 ? 1 / (squares - length * last) : 0;
        __syncthreads();
        if (t == 0 && m > 0)
            u[m - 1] = last - length;
        if (t == 0 && blockIdx.x == 0) {
            result[m] = u[m];
            if (m > 0)
                result[n + m - 1] = length, result[2 * n + m] = scale;
        }
        __syncthreads();
        return scale;
    }

    // Updates the first m rows and columns, and multiplies them by u.
    __device__ __forceinline__ void multiply(int m, bool posts = true) const {
        constexpr int BATCH = 16;
        for (int i = first_row; i < m; i += row_step) {
            double *entries = row(i), v_i = v[i], w_i = w[i], product = 0, next = 0;
            for (int first = lane; first < m; first += 32 * BATCH) {
                double held[BATCH];
#pragma unroll
                for (int k = 0; k < BATCH; k++)
                    held[k] = first + 32 * k < m ? entries[first + 32 * k] : 0;
#pragma unroll
                for (int k = 0, j = first; k < BATCH; k++, j += 32)
                    if (j < m)
                        product =
                            fma(u[j], next = entries[j] = updated(held[k], v_i, w_i, j), product);
            }
            product = warp_sum(product);
            if (posts && lane == (m - 1) % 32)
                pair(m, i)->x = product, pair(m, i)->y = next;
        }
    }

    // Makes v and w from the products, and leaves the next row in `u`.
    __device__ __forceinline__ void finish_reflection(int m, double scale) const {
        double along = 0;
        __syncthreads();
        for (int j = t; j < m; j += THREADS) {
            double product, next;
            do
                product = pair(m, j)->x, next = pair(m, j)->y;
            while (__double_as_longlong(product) == -1 || __double_as_longlong(next) == -1);
            along += (w[j] = product) * (v[j] = u[j]);
            if (owns(m))
                row(m)[j] = u[j];
            u[j] = next;
        }
        along = sum(along);
        double v_last = v[m - 1], w_last = scale * (w[m - 1] - scale / 2 * along * v_last);
        __syncthreads();
        for (int j = t; j < m; j += THREADS) {
            w[j] = scale * (w[j] - scale / 2 * along * v[j]);
            u[j] = updated(u[j], v_last, w_last, j);
        }
    }
};
