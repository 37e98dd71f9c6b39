/* Gives every back end the same random input, poisoned and fenced outputs, and one comparison. */
#pragma once

#include "kernels/memory.h"

#include <check.h>
#include <complex.h>

/* What the running test case uses. */
extern GpDevice *device;
extern GpStream *stream;
extern GError *problem;

/* For calls that are given &problem. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        bool succeeded = (call);                                                                   \
        ck_assert_msg(succeeded, "%s", problem ? problem->message : #call);                        \
    } while (0)

/* Adds a test case to the suite for each back end that works here. */
void add_device_test(Suite *suite, const TTest *test, int loops);
void add_host_test(Suite *suite, const TTest *test, int loops);

/* Memory from these is freed when the test ends. */
void *host_array(size_t bytes);
void *to_device(const void *host, size_t bytes);
void *poisoned(size_t bytes);

/* Waits for the stream, and fails if anything was written just outside the buffer. */
void *from_device(const void *memory, size_t bytes);

double random_between(double low, double high);

/* Random elements, and through `exact` their values. */
void *random_array(GpDtype dtype, size_t count, double complex **exact);

/* Fails unless ||got - expected|| <= tolerance ||expected||, which a NaN never is. */
void assert_close(const void *got, GpDtype dtype, const double complex *expected, size_t count,
                  double tolerance);

/* The same for floats that must be NaN exactly where `expected` is, and not just left poisoned. */
void assert_close_or_missing(const float *got, const double complex *expected, size_t count,
                             double tolerance);

/* A folder that is removed, with the files in it, when the test ends. */
const char *scratch_path(const char *name);

#define SUITES(X)                                                                                  \
    X(core)                                                                                        \
    X(api)                                                                                         \
    X(context)                                                                                     \
    X(block_mean)                                                                                  \
    X(swap_axes)                                                                                   \
    X(unpack)                                                                                      \
    X(stretch)                                                                                     \
    X(line_filter)                                                                                 \
    X(focus) X(radar) X(sliding) X(spectra) X(tables) X(formats) X(executor) X(engine)

#define DECLARE_SUITE(name) void add_##name##_tests(Suite *suite);
SUITES(DECLARE_SUITE)
