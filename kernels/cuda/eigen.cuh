// The leading eigenvectors of a symmetric matrix, by one block: Householder reflections to a
// tridiagonal matrix, Sturm counts for its eigenvalues, and inverse iteration for their vectors.
#pragma once

#include "kernels/cuda/cuda.cuh"

struct Eigensolver {
    static constexpr int THREADS = 512, WARPS = THREADS / 32;

    // Rows are read in pairs of entries.
    static __host__ __device__ int pitch_of(int n) {
        return n + n % 2;
    }

    static __host__ __device__ size_t room_needed(int n, int wanted) {
        return size_t(pitch_of(n)) * (7 + 4 * wanted) + wanted;
    }

    int n, wanted;
    double *matrix;  // whole, with entries of at most 1; it is overwritten
    double *room;    // aligned for pairs
    double *partial; // 2 THREADS, in shared memory, and aligned too
    int pitch = pitch_of(n);
    int t = threadIdx.x, lane = t % 32, warp = t / 32;
    double *diagonal = room, *beside = room + pitch, *scales = room + 2 * pitch;
    double *vectors = room + 7 * pitch; // wanted x n, and three times as much room after them
    double *values = vectors + size_t(4 * wanted) * pitch; // descending

    // It ends with a block-wide barrier.
    __device__ __forceinline__ void solve() const {
        tridiagonalise();
        double bound = 0;
        for (int i = t; i < n; i += THREADS)
            bound = fmax(bound, fabs(diagonal[i]) + 2 * fabs(beside[i]));
        bound = 2 * reduce(bound, [](double a, double b) { return fmax(a, b); }) + 1e-10;
        for (int k = warp; k < wanted; k += WARPS)
            find_value(k, bound);
        for (size_t i = t; i < size_t(wanted) * n; i += THREADS)
            vectors[i] = scrambled(i);
        __syncthreads();
        for (int round = 0; round < 3; round++) {
            for (int k = t; round < 2 && k < wanted; k += THREADS)
                iterate(k, bound);
            __syncthreads();
            orthonormalise();
        }
        for (int k = warp; k < wanted; k += WARPS)
            reflect_back(vectors + size_t(k) * n);
        __syncthreads();
    }

    // Every thread gets the result.
    template <class Combine>
    __device__ __forceinline__ double reduce(double value, Combine combine) const {
        value = warp_reduce(value, combine);
        __syncthreads();
        if (lane == 0)
            partial[warp] = value;
        __syncthreads();
        return warp_reduce<WARPS>(partial[lane % WARPS], combine);
    }

  private:
    __device__ __forceinline__ double sum(double value) const {
        return reduce(value, [](double a, double b) { return a + b; });
    }

    // Reflection m is 1 - scales[m] u u', and leaves u in row m. Its update of the matrix, v w' +
    // w v', is made in the pass that multiplies the matrix by the next u.
    __device__ __forceinline__ void tridiagonalise() const {
        double *u = room + 3 * pitch, *product = u + pitch;
        auto *owed = reinterpret_cast<double2 *>(product + pitch); // v and w
        for (int j = t; j < pitch; j += THREADS)
            owed[j] = {0, 0}, beside[j] = 0;
        __syncthreads();
        for (int m = n - 1; m >= 0; m--) {
            double *row = matrix + m * pitch, squares = 0;
            for (int j = t; j <= m; j += THREADS) {
                double entry = updated(row[j], owed[m], owed[j]);
                (j < m ? u : diagonal)[j] = entry;
                squares += j < m ? entry * entry : 0;
            }
            squares = sum(squares);
            if (m == 0)
                break;
            double last = u[m - 1], length = -copysign(sqrt(squares), last);
            __syncthreads();
            if (t == 0)
                u[m - 1] = last - length, beside[m - 1] = length;
            __syncthreads();
            double scale = squares > 1e-100 ? 1 / (squares - length * last) : 0;
            double along = sum(multiply(m, u, owed, product));
            for (int j = t; j < m; j += THREADS) {
                owed[j] = {u[j], scale * (product[j] - scale / 2 * along * u[j])};
                row[j] = u[j];
            }
            if (t == 0)
                scales[m] = scale;
            __syncthreads();
        }
    }

    static __device__ __forceinline__ double updated(double entry, double2 of_row,
                                                     double2 of_column) {
        return fma(-of_row.x, of_column.y, fma(-of_row.y, of_column.x, entry));
    }

    // Updates the first m rows and columns, and multiplies them by u. It returns this thread's part
    // of the product's with u. Several threads share a pair of columns if there are enough.
    __device__ __forceinline__ double multiply(int m, const double *u, const double2 *owed,
                                               double *product) const {
        int pairs = (m + 1) / 2, groups = max(min(THREADS / pairs, m / 4), 1);
        auto *parts = reinterpret_cast<double2 *>(groups > 1 ? partial : product);
        for (int item = t; item < groups * pairs; item += THREADS)
            parts[item] = sweep(2 * (item % pairs), item / pairs, groups, m, u, owed);
        __syncthreads();
        double along = 0;
        for (int j = t; j < m; j += THREADS) {
            double total = 0;
#pragma unroll 4
            for (int group = 0; group < groups; group++)
                total += (&parts[group * pairs].x)[j];
            along += (product[j] = total) * u[j];
        }
        return along;
    }

    __device__ __forceinline__ double2 sweep(int j, int first, int step, int m, const double *u,
                                             const double2 *owed) const {
        constexpr int BATCH = 8;
        double2 left = owed[j], right = owed[j + 1], sums = {0, 0};
        auto *entries = reinterpret_cast<double2 *>(matrix + j);
        for (unsigned apart = pitch / 2; first < m; first += BATCH * step) {
            double2 held[BATCH];
#pragma unroll
            for (int k = 0, i = first; k < BATCH; k++, i += step)
                if (i < m)
                    held[k] = entries[i * apart];
#pragma unroll
            for (int k = 0, i = first; k < BATCH && i < m; k++, i += step) {
                double2 own = owed[i],
                        pair = {updated(held[k].x, own, left), updated(held[k].y, own, right)};
                sums = {fma(u[i], pair.x, sums.x), fma(u[i], pair.y, sums.y)};
                entries[i * apart] = pair;
            }
        }
        return sums;
    }

    // The eigenvalues below `trial`, as the changes of sign along the leading minors.
    __device__ __forceinline__ int count_below(double trial) const {
        double minor = diagonal[0] - trial, earlier = 1;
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
        double *__restrict__ x = vectors + size_t(k) * n;
        double *__restrict__ rows = vectors + size_t(wanted + 3 * k) * n; // of the upper factor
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
            double *unit = vectors + size_t(k) * n;
            if (warp == k % WARPS) {
                double inverse = rsqrt(dot(unit, unit, n));
                for (int j = lane; j < n; j += 32)
                    unit[j] *= inverse;
            }
            __syncthreads();
            for (int later = warp; later < wanted; later += WARPS)
                if (double *x = vectors + size_t(later) * n; later > k)
                    subtract(x, dot(x, unit, n), unit, n);
        }
    }

    __device__ __forceinline__ void reflect_back(double *x) const {
        for (int m = 1; m < n; m++) {
            const double *u = matrix + m * pitch;
            subtract(x, scales[m] * dot(x, u, m), u, m);
        }
    }
};
