/* Eigenvectors of a symmetric matrix, on the host. */
#pragma once

#include <stdbool.h>

/* The largest `wanted` eigenvalues, ascending, and a row of `vectors` for each. It reads the
 * entries of the row-major matrix that have column <= row. `values` needs room for n. */
bool gp_leading_eigenpairs(const double *matrix, int n, int wanted, double *values,
                           double *vectors);
