/* A plugin with one stage, which solves a small linear system for each pixel. This file declares
 * the stage and has its CPU code. */
#include "lu_solve.h"

#include <lapacke.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static bool fail(char *message, const char *cause) {
    (void)snprintf(message, GPIPE_MESSAGE_BYTES, "%s", cause);
    return false;
}

/* The ports have put i and j last, so the axes before them count the systems. */
static bool shape(gpipe_setup *setup) {
    LuSolve *self = setup->self;
    const gpipe_layout *matrix = &setup->inputs[0], *rhs = &setup->inputs[1];
    int64_t n = matrix->shape[matrix->rank - 1], count = 1;
    if (matrix->shape[matrix->rank - 2] != n || rhs->rank != matrix->rank - 1 ||
        memcmp(rhs->shape, matrix->shape, (size_t)rhs->rank * sizeof *rhs->shape) != 0 ||
        strncmp(rhs->axes, matrix->axes, (size_t)rhs->rank) != 0)
        return fail(setup->message, "it needs square matrices, and an rhs with their axes but j");
    for (int axis = 0; axis < rhs->rank - 1; axis++)
        count *= rhs->shape[axis];
    if (n > 4096 || count > INT_MAX)
        return fail(setup->message, "it takes under 2^31 systems, of up to 4096 equations");
    self->n = (int)n;
    self->count = (int)count;
    setup->outputs[0] = *rhs;
    return true;
}

static bool prepare(gpipe_setup *setup) {
    size_t n = (size_t)((const LuSolve *)setup->self)->n;
    setup->host_scratch_bytes = sizeof(int);
#ifdef WITH_CUDA
    if (setup->memory == GPIPE_CUDA)
        return lu_prepare_cuda(setup);
#endif
    setup->scratch_bytes = n * n * sizeof(float) + n * sizeof(lapack_int);
    return true;
}

/* LAPACK stores by columns, so it factors the transpose, and is told to solve with that turned. */
static bool run_cpu(const gpipe_work *work) {
    const LuSolve *self = work->self;
    size_t n = (size_t)self->n;
    const float *matrix = work->inputs[0]->data, *rhs = work->inputs[1]->data;
    float *x = work->outputs[0]->data, *factors = work->scratch;
    lapack_int *pivots = (lapack_int *)(factors + n * n);
    int *singular = work->host_scratch;
    *singular = 0;
    for (int system = 0; system < self->count; system++, matrix += n * n, rhs += n, x += n) {
        memcpy(factors, matrix, n * n * sizeof *factors);
        memcpy(x, rhs, n * sizeof *x);
        for (size_t i = 0; i < n; i++)
            factors[i * n + i] += (float)self->ridge;
        if (LAPACKE_sgetrf_work(LAPACK_COL_MAJOR, self->n, self->n, factors, self->n, pivots) != 0)
            ++*singular;
        else if (LAPACKE_sgetrs_work(LAPACK_COL_MAJOR, 'T', self->n, 1, factors, self->n, pivots, x,
                                     self->n) != 0)
            return fail(work->message, "LAPACK refuses its arguments");
    }
    return true;
}

static bool complete(const gpipe_work *work) {
    int singular = *(const int *)work->host_scratch;
    (void)snprintf(work->message, GPIPE_MESSAGE_BYTES,
                   "%d of the matrices are singular; give a ridge", singular);
    return singular == 0;
}

static const gpipe_option ridge = {.struct_size = sizeof(gpipe_option),
                                   .name = "ridge",
                                   .help = "Added to each matrix's diagonal.",
                                   .type = GPIPE_OPTION_REAL,
                                   .offset = offsetof(LuSolve, ridge),
                                   .default_value = "0"};

static const gpipe_port matrix = {
    .struct_size = sizeof(gpipe_port), .axes = "ij", .flags = GPIPE_INPUT_REAL};
static const gpipe_port rhs = {
    .struct_size = sizeof(gpipe_port), .name = "rhs", .axes = "i", .flags = GPIPE_INPUT_REAL};

static const gpipe_stage lu_solve = {
    .struct_size = sizeof(gpipe_stage),
    .name = "lu_solve",
    .help = "Solves A x = rhs, for each matrix A along the axes i and j.",
    .self_bytes = sizeof(LuSolve),
    .options = (const gpipe_option *const[]){&ridge, NULL},
    .inputs = (const gpipe_port *const[]){&matrix, &rhs, NULL},
    .shape = shape,
    .prepare = prepare,
    .run_cpu = run_cpu,
    .complete = complete,
#ifdef WITH_CUDA
    .enqueue_cuda = lu_enqueue_cuda,
    .clear = lu_clear_cuda,
#endif
};

static const gpipe_plugin plugin = {.struct_size = sizeof(gpipe_plugin),
                                    .version = GPIPE_PLUGIN_VERSION,
                                    .stages = (const gpipe_stage *const[]){&lu_solve, NULL}};

const gpipe_plugin *gpipe_plugin_entry(const gpipe_host *host) {
    (void)host;
    return &plugin;
}
