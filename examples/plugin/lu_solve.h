/* What the two back ends of `lu_solve` share. */
#pragma once

#include <gpipe/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    double ridge; /* the option */
    int n;        /* the equations in a system */
    int count;    /* the systems in a frame */
    void *blas;   /* a cublasHandle_t */
} LuSolve;

/* Both back ends leave the number of singular systems in host scratch, as an int. */
bool lu_prepare_cuda(gpipe_setup *setup);
bool lu_enqueue_cuda(const gpipe_work *work);
void lu_clear_cuda(void *self);

#ifdef __cplusplus
}
#endif
