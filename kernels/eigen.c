/* These are dsyevr's steps. A device waits for them on every frame, and at a few hundred rows two
 * of them take half as long when written out as below. */
#include "kernels/eigen.h"

#include "core/layout.h"
#include "kernels/portable.h"

#include <lapacke.h>

enum { LANES = 4, MOST_BISECTED = 24 };

typedef double Vector
    __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double)), may_alias));

#define VECTOR_AT(array, index) (*(Vector *)((array) + (index)))

typedef struct {
    int n;
    size_t pitch;
    double *matrix; /* with the 4 x 4 blocks on its diagonal whole */
    double *diagonal, *beside, *scales;
    double *v, *w;          /* of the update v w' + w v' that the matrix is still owed */
    double *next, *product; /* the next reflector, and the matrix times it */
} Reduction;

/* One reflection's update and the next one's product, in one pass over the first `size` rows. */
GP_PORTABLE void sweep(const Reduction *r, size_t size) {
    for (size_t top = 0; top < size; top += LANES) {
        double *rows = r->matrix + top * r->pitch;
        const Vector own_v = VECTOR_AT(r->v, top), own_w = VECTOR_AT(r->w, top),
                     own_next = VECTOR_AT(r->next, top);
        Vector dots[LANES] = {0};
        for (size_t j = 0; j <= top; j += LANES) {
            Vector v = VECTOR_AT(r->v, j), w = VECTOR_AT(r->w, j), next = VECTOR_AT(r->next, j);
            Vector product = VECTOR_AT(r->product, j);
            GP_UNROLL
            for (size_t i = 0; i < LANES; i++) {
                Vector entries = VECTOR_AT(rows, i * r->pitch + j) - own_v[i] * w - own_w[i] * v;
                VECTOR_AT(rows, i * r->pitch + j) = entries;
                dots[i] += entries * next;
                product += entries * own_next[i];
            }
            VECTOR_AT(r->product, j) = product;
        }
        for (size_t i = 0; i < LANES; i++)
            r->product[top + i] = dots[i][0] + dots[i][1] + dots[i][2] + dots[i][3];
    }
}

/* It leaves what dsytrd would for an upper triangle by columns. */
CPU_VECTORIZED static void tridiagonalise(Reduction r) {
    for (int m = r.n - 1; m > 0; m--) {
        double *row = r.matrix + (size_t)m * r.pitch, along = 0;
        for (int j = 0; j <= m; j++)
            row[j] -= r.v[m] * r.w[j] + r.w[m] * r.v[j];
        r.diagonal[m] = row[m];
        r.v[m] = r.w[m] = r.next[m] = 0;
        LAPACKE_dlarfg_work(m, &row[m - 1], row, 1, &r.scales[m - 1]);
        r.beside[m - 1] = row[m - 1];
        memcpy(r.next, row, (size_t)m * sizeof *row);
        r.next[m - 1] = 1;
        sweep(&r, (size_t)m);
        double scale = r.scales[m - 1];
        for (int j = 0; j < m; j++)
            along += r.product[j] * r.next[j];
        for (int j = 0; j < m; j++) {
            r.v[j] = r.next[j];
            r.w[j] = scale * (r.product[j] - scale / 2 * along * r.next[j]);
        }
    }
    r.diagonal[0] = r.matrix[0] - 2 * r.v[0] * r.w[0];
}

/* The largest `count` eigenvalues side by side, by counting those below a trial value. It returns
 * whether they are far enough apart for inverse iteration. */
CPU_VECTORIZED static bool bisect(const Reduction *r, int count, double *values) {
    double bound = 0, trial[MOST_BISECTED] = {0};
    for (int i = 0; i < r->n; i++)
        bound = fmax(bound, fabs(r->diagonal[i]) + 2 * fabs(r->beside[i]));
    bound *= 2;
    int lanes = (int)gp_round_up((size_t)count, LANES);
    for (int halvings = 1; bound > 0 && halvings <= 56; halvings++) {
        double pivots[MOST_BISECTED] = {0}, below[MOST_BISECTED] = {0};
        for (int i = 0; i < r->n; i++) {
            double diagonal = r->diagonal[i] / bound, beside = i ? r->beside[i - 1] / bound : 0;
            for (int k = 0; k < lanes; k += LANES) {
                Vector pivot = diagonal - VECTOR_AT(trial, k);
                if (beside * beside > 0)
                    pivot -= beside * beside / VECTOR_AT(pivots, k);
                VECTOR_AT(pivots, k) = pivot;
                VECTOR_AT(below, k) -= __builtin_convertvector(pivot < 0, Vector);
            }
        }
        for (int k = 0; k < count; k++)
            trial[k] += ldexp(below[k] > r->n - count + k ? -1 : 1, -halvings);
    }
    bool apart = true;
    for (int k = 0; k < count; k++) {
        values[k] = trial[k] * bound;
        apart &= k == 0 || trial[k] - trial[k - 1] > 1e-10;
    }
    return apart;
}

static bool solve_tridiagonal(const Reduction *r, int wanted, double *values, double *vectors,
                              double *work) {
    int n = r->n, found = 0, precise = 0;
    g_autofree int *integers = g_new(int, (size_t)12 * n);
    if (wanted < MIN(MOST_BISECTED, n) && bisect(r, wanted + 1, values)) {
        memmove(values, values + 1, (size_t)wanted * sizeof *values);
        for (int k = 0; k < wanted; k++)
            integers[k] = 1; /* the matrix is taken as one block */
        if (LAPACKE_dstein_work(LAPACK_COL_MAJOR, n, r->diagonal, r->beside, wanted, values,
                                integers, &n, vectors, n, work, integers + n,
                                integers + (size_t)2 * n) == 0)
            return true;
    }
    return LAPACKE_dstemr_work(LAPACK_COL_MAJOR, 'V', 'I', n, r->diagonal, r->beside, 0, 0,
                               n - wanted + 1, n, &found, values, vectors, n, wanted, integers,
                               &precise, work, 18 * n, integers + (size_t)2 * n, 10 * n) == 0 &&
           found == wanted;
}

bool gp_leading_eigenpairs(const double *matrix, int n, int wanted, double *values,
                           double *vectors) {
    size_t side = (size_t)n, pitch = gp_round_up(side, LANES);
    g_autofree double *memory = g_try_new0(double, (pitch + 7 + 18) * pitch + LANES);
    if (!memory)
        return false;
    double *start = memory + -(uintptr_t)memory % sizeof(Vector) / sizeof *memory;
    double *rest = start + pitch * pitch, *work = rest + 7 * pitch;
    Reduction r = {n,
                   pitch,
                   start,
                   rest,
                   rest + pitch,
                   rest + 2 * pitch,
                   rest + 3 * pitch,
                   rest + 4 * pitch,
                   rest + 5 * pitch,
                   rest + 6 * pitch};
    for (size_t row = 0; row < side; row++) {
        memcpy(r.matrix + row * pitch, matrix + row * side, (row + 1) * sizeof *matrix);
        for (size_t column = row / LANES * LANES; column < row; column++)
            r.matrix[column * pitch + row] = matrix[row * side + column];
    }
    tridiagonalise(r);
    return solve_tridiagonal(&r, wanted, values, vectors, work) &&
           LAPACKE_dormtr_work(LAPACK_COL_MAJOR, 'L', 'U', 'N', n, wanted, r.matrix, (int)pitch,
                               r.scales, vectors, n, work, 18 * n) == 0;
}
