#include "kernels/host_fft.h"

#include "util/host_memory.h"
#include "util/thread.h"
#include "util/thread_pool.h"

#include <fftw3.h>

/* FFTW has one float64 planner in a process. Its own lock covers making and destroying a plan, but
 * not its set-up, nor the thread count that the next plan takes. This one covers those. */
static pthread_mutex_t planner_lock = PTHREAD_MUTEX_INITIALIZER;

/* FFTW has this from 3.3.9 on. */
int fftw_planner_nthreads(void)
    __attribute__((weak)); /* NOLINT(readability-redundant-declaration) */

/* Returns the thread count that a host program has set, to end with. */
static int begin_planning(int threads) {
    pthread_mutex_lock(&planner_lock);
    fftw_init_threads(); /* this and the next do nothing after their first call */
    fftw_make_planner_thread_safe();
    int earlier = fftw_planner_nthreads ? fftw_planner_nthreads() : 1;
    fftw_plan_with_nthreads(threads);
    return earlier;
}

static void end_planning(int threads) {
    fftw_plan_with_nthreads(threads);
    pthread_mutex_unlock(&planner_lock);
}

/* The plans are estimated, so making one leaves the values as they are. */
static bool run_once(fftw_plan plan) {
    if (!plan)
        return false;
    fftw_execute(plan);
    fftw_destroy_plan(plan);
    return true;
}

/* FFTW aborts if it cannot allocate its tables and buffers, which take up to two lines. */
static bool has_room_for(size_t length) {
    return gp_host_check_room(2 * length * sizeof(fftw_complex), "an FFT", NULL);
}

static bool complex_line(double *values, size_t length) {
    if (!has_room_for(length))
        return false;
    fftw_complex *line = (fftw_complex *)values;
    fftw_iodim64 axis = {(ptrdiff_t)length, 1, 1};
    int earlier = begin_planning(1);
    fftw_plan plan =
        fftw_plan_guru64_dft(1, &axis, 0, NULL, line, line, FFTW_FORWARD, FFTW_ESTIMATE);
    end_planning(earlier);
    return run_once(plan);
}

/* FFTW waits for ever for a thread that it could not start. */
static bool real_volume(double *values, GpExtent size) {
    if (!has_room_for((size_t)size.z + (size_t)size.y + (size_t)size.x))
        return false;
    int threads = gp_extent_count(size) > 1 << 20 ? gp_thread_count() : 1;
    int earlier = begin_planning(gp_thread_check_room(threads - 1, NULL) ? threads : 1);
    fftw_plan plan =
        fftw_plan_dft_r2c_3d(size.z, size.y, size.x, values, (fftw_complex *)values, FFTW_ESTIMATE);
    end_planning(earlier);
    return run_once(plan);
}

const GpHostFft gp_host_fft = {.complex_line = complex_line, .real_volume = real_volume};
