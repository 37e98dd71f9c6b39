/* libgpipe runs a pipeline's stages on arrays in the caller's memory, on the CPU or on a GPU.
 * Compile and link with `pkg-config --cflags --libs gpipe`.
 *
 *   gpipe_pipeline_new   reads the YAML, and opens the device
 *   gpipe_submit         starts a frame, and returns its job
 *   gpipe_job_wait       waits until the job's results can be used
 *   gpipe_job_result     gives one of them
 *   gpipe_job_free       gives their memory back
 *
 * Errors. A call that fails returns NULL or false. Unless its last argument is NULL, it then also
 * stores an error there, for the caller to free. The library prints nothing, and leaves the
 * process's signal handlers, its locale and the thread's current GPU as they are.
 *
 * Threads. Any thread may make any call. Those that start or wait for a pipeline's frames take
 * turns, so give each thread a pipeline of its own if they are to work side by side. Nothing may be
 * used while it is being freed, or in the child of a fork.
 *
 * Versions. A struct that the caller fills starts with its size. Zero the struct, and set that to
 * its sizeof; also after copying one of the library's. Later versions only add members at the end,
 * whose zero keeps today's meaning. A library refuses a struct that sets members which it lacks. */
#ifndef GPIPE_GPIPE_H
#define GPIPE_GPIPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpipe_error gpipe_error;
typedef struct gpipe_pipeline gpipe_pipeline;
typedef struct gpipe_job gpipe_job;

/* The library's version, such as "0.2.0". */
const char *gpipe_version(void);

/* Take a code that is not listed here as any other failure. */
enum {
    GPIPE_ERROR_CONFIG = 1, /* the pipeline, a parameter file or an argument is wrong */
    GPIPE_ERROR_DATA = 2,   /* the frame is wrong; later ones may work */
    GPIPE_ERROR_MEMORY = 3,
    GPIPE_ERROR_DEVICE = 4, /* there is no such device, or it has failed for the whole process */
    GPIPE_ERROR_SYSTEM = 5  /* a file, a socket or a compiler has failed */
};

int gpipe_error_code(const gpipe_error *error);

/* The line that the `gpipe` command would print. It lasts as long as the error. */
const char *gpipe_error_message(const gpipe_error *error);

/* This and the other functions that free take NULL too. */
void gpipe_error_free(gpipe_error *error);

/* Element types. A complex element is its real part and then its imaginary part. */
enum {
    GPIPE_UINT8 = 1,
    GPIPE_INT8 = 2,
    GPIPE_UINT16 = 3,
    GPIPE_INT16 = 4,
    GPIPE_UINT32 = 5,
    GPIPE_INT32 = 6,
    GPIPE_UINT64 = 7,
    GPIPE_INT64 = 8,
    GPIPE_FLOAT16 = 9,
    GPIPE_FLOAT32 = 10,
    GPIPE_FLOAT64 = 11,
    GPIPE_CINT8 = 12,
    GPIPE_CINT16 = 13,
    GPIPE_COMPLEX64 = 14,
    GPIPE_COMPLEX128 = 15
};

enum { GPIPE_MAX_AXES = 8 };

/* An array's type and shape. Unlike the other structs, this one never grows. */
typedef struct gpipe_layout {
    int32_t dtype;
    int32_t rank; /* 1 to GPIPE_MAX_AXES */
    int64_t shape[GPIPE_MAX_AXES];
    char axes[16]; /* a lower-case letter for each axis, and then a NUL */
} gpipe_layout;

enum {
    GPIPE_HOST = 0, /* any memory that the CPU can read */
    GPIPE_CUDA = 1  /* the memory of the pipeline's GPU, in its primary context */
};

/* An input or a result. */
typedef struct gpipe_frame {
    size_t struct_size;
    /* If an input's `axes` are empty, they are those of the pipeline's source, or else x, yx, yxb,
     * zyxb or tzyxb. More axes need letters. A table can have no rows. */
    gpipe_layout layout;
    /* The element whose indices are all 0. The library never writes to an input, which is copied
     * if it is strided or not aligned to 16 bytes, or on a GPU to 256. A result shares no memory
     * with the input or with later results, and the caller may write to it. */
    const void *data;
    /* For each axis, the bytes from one element to the next, of any sign. NULL stands for C order
     * without gaps, and every result has that. */
    const int64_t *strides;
    int32_t memory; /* GPIPE_HOST or GPIPE_CUDA. Results are in the same as their input */
    /* For GPIPE_CUDA: the cudaStream_t on which the caller writes the input and reads the results.
     * NULL is the legacy default stream. It must not be capturing a graph. The library uses it
     * only within the call that is given it. */
    void *stream;
    uint64_t seq;     /* the frame's number, which formulas can read */
    const char *meta; /* a JSON object, or NULL for none */
} gpipe_frame;

/* How to load a pipeline. Nothing that it points to is needed after the call, but for `user_data`.
 */
typedef struct gpipe_options {
    size_t struct_size;
    /* The pipeline's file. Relative paths in the pipeline start from its folder. */
    const char *path;
    /* Unless NULL, the pipeline's text. `path` is then not opened, and may be NULL. */
    const char *yaml;
    /* "cpu", "cuda" or "cuda:N". NULL or "auto" takes the first GPU, or else the CPU. */
    const char *device;
    /* NULL, or "NAME=VALUE" for some of the pipeline's variables, and then NULL. */
    const char *const *set;
    /* The results to give, each "source", a stage's id or "id.output", and then NULL. NULL alone
     * stands for the last stage's. gpipe_run takes none. */
    const char *const *outputs;
    /* Optional. It is told of results that may not mean what the user expects, once for each
     * cause. It may be called on any thread, until gpipe_pipeline_free or gpipe_run returns. It
     * must not use the pipeline. */
    void (*warn)(void *user_data, const char *message);
    /* Optional. gpipe_run calls it on the caller's thread about ten times a second. After true, the
     * run ends as the command does after Ctrl-C. */
    bool (*should_stop)(void *user_data);
    void *user_data;
} gpipe_options;

/* Loads the stages. No source or sink is opened, but the source's `axes` and `meta` apply. */
gpipe_pipeline *gpipe_pipeline_new(const gpipe_options *options, gpipe_error **error);

/* A JSON object with the pipeline's "device", its "stages" and its "outputs". It lasts as long as
 * the pipeline. */
const char *gpipe_pipeline_describe(const gpipe_pipeline *pipeline);

/* Waits for the work in flight. Frames that stages still hold are dropped, so flush first to have
 * them. The pipeline's jobs and their results stay valid until they are freed. */
void gpipe_pipeline_free(gpipe_pipeline *pipeline);

/* Starts a frame. The first of each type and shape is planned and compiled, which takes a while.
 * Of what `frame` points to, only the data is needed after the call.
 *
 * GPIPE_HOST: keep the data unchanged until gpipe_job_wait or gpipe_job_free returns. Up to four
 * frames overlap, and a further one first waits for the oldest.
 *
 * GPIPE_CUDA: the work takes its place on `stream` as a kernel would. It follows what was queued
 * there before, and what is queued there later may change the input. Nothing else may, until that
 * stream has passed it. A change of stream first waits for the whole GPU. */
gpipe_job *gpipe_submit(gpipe_pipeline *pipeline, const gpipe_frame *frame, gpipe_error **error);

/* Ends a series of frames. Stages such as `average` hold frames back, and each call has the next of
 * them give its result in `*job`, with the memory, seq and meta of the last frame that it holds.
 * `stream` is as for a frame. Once it succeeds with a NULL job, the stages start afresh. */
bool gpipe_flush(gpipe_pipeline *pipeline, void *stream, gpipe_job **job, gpipe_error **error);

/* Waits until the job's results can be used, or fails if the frame has. It may be repeated.
 *
 * GPIPE_CUDA results are ready for work on the frame's stream. So this waits for the GPU only if a
 * stage could still refuse the frame, or a table's length is needed. Otherwise it is during a later
 * gpipe_submit that `warn` hears of the frame, and that a failure of the GPU itself shows. */
bool gpipe_job_wait(gpipe_job *job, gpipe_error **error);

/* The result for `outputs[output]`, once gpipe_job_wait has succeeded. It is NULL if a stage has
 * filtered the frame or is holding it, or there is no such output. It and its data last until the
 * job is freed. Outputs that name the same array share their data. */
const gpipe_frame *gpipe_job_result(const gpipe_job *job, size_t output);

/* Later frames reuse the results' memory. Work that reads GPIPE_CUDA results may still be queued
 * on the frame's stream, but must have finished on any other. It first waits as gpipe_job_wait
 * does, unless that has been called; then it waits for no other call, and `warn` may call it. */
void gpipe_job_free(gpipe_job *job);

/* Runs a whole pipeline from its source to its sinks, as `gpipe run` does, and fails if any frame
 * does. Unless `report` is NULL, it gets the report as JSON text to free with free(), also after a
 * failure; or NULL, if the run could not start. */
bool gpipe_run(const gpipe_options *options, char **report, gpipe_error **error);

#ifdef __cplusplus
}
#endif

#endif
