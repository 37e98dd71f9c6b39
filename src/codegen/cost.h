/* A model of how long a kernel takes. It needs only to rank the ways of computing one thing, so it
 * is fixed for each kind of target, and the same plan gives the same code on every host.
 *
 * Costs are in the time of one float32 addition, with every lane of the processor busy. */
#pragma once

#include "codegen/kernel.h"

/* What one thread's work costs a GPU, in the units that run side by side. */
typedef struct {
    double issue;  /* instructions */
    double cache;  /* passes through the first cache and shared memory */
    double stores; /* sectors written to the second cache */
    int values;    /* that it computes */
    int registers; /* for loads in flight and results */
    int repeated;  /* comparisons that its values share, so that they cost nothing */
} GpWorkCost;

/* For the phase's present `work`. On a CPU it is the cost of one value. */
GpWorkCost gp_cost_of_work(const GpKernelIr *kernel, const GpPhase *phase);

/* That of a phase in one block of the kernel's present size. */
GpWorkCost gp_cost_of_phase(const GpKernelIr *kernel, const GpPhase *phase, const GpWorkCost *work);

/* Sets `read_bytes` and `written_bytes`, which depend on no schedule. */
void gp_cost_count_bytes(GpKernelIr *kernel);

/* The time of a reducing kernel, in seconds. */
double gp_cost_seconds_of_reduction(const GpKernelIr *kernel);

/* The whole kernel's time in seconds, given the sum over its phases. */
double gp_cost_seconds(const GpKernelIr *kernel, const GpWorkCost *phases);
