/* libgpipe through its installed header. */
#include "tests/unit/harness.h"

#include <gpipe/gpipe.h>
#include <string.h>

static gpipe_error *failure;

#define assert_works(call)                                                                         \
    do {                                                                                           \
        bool works = (call);                                                                       \
        ck_assert_msg(works, "%s", failure ? gpipe_error_message(failure) : #call);                \
    } while (0)

static void assert_refused(bool works, int code, const char *cause) {
    ck_assert(!works && failure);
    ck_assert_msg(strstr(gpipe_error_message(failure), cause), "%s", gpipe_error_message(failure));
    ck_assert_int_eq(gpipe_error_code(failure), code);
    gpipe_error_free(g_steal_pointer(&failure));
}

static gpipe_pipeline *load(const char *yaml, const char *const *outputs) {
    gpipe_options options = {
        .struct_size = sizeof options, .yaml = yaml, .device = device->name, .outputs = outputs};
    gpipe_pipeline *pipeline = gpipe_pipeline_new(&options, &failure);
    assert_works(pipeline);
    return pipeline;
}

static gpipe_frame line_of(const float *values, int64_t count) {
    return (gpipe_frame){.struct_size = sizeof(gpipe_frame),
                         .layout = {GPIPE_FLOAT32, 1, {count}, ""},
                         .data = values};
}

static gpipe_job *process(gpipe_pipeline *pipeline, const gpipe_frame *frame) {
    gpipe_job *job = gpipe_submit(pipeline, frame, &failure);
    assert_works(job && gpipe_job_wait(job, &failure));
    return job;
}

/* Once the frame's stream, which is the harness's, has got there. */
static const char *bytes_of(const gpipe_frame *result, size_t bytes) {
    if (result->memory == GPIPE_HOST)
        return result->data;
    void *copy = poisoned(bytes);
    assert_ok(gp_enqueue(stream, copy, copy, result->data, bytes, GP_ON_DEVICE, &problem));
    return from_device(copy, bytes);
}

/* Strides of any sign and order, also 0, from any address. */
START_TEST(any_view_is_read_as_it_lies) {
    static const GpDtype dtypes[] = {GP_UINT8, GP_INT16, GP_FLOAT32, GP_COMPLEX64, GP_COMPLEX128};
    enum { ROOM = 1 << 18 };
    bool is_on_gpu = _i && device->architecture;
    double complex *unused = NULL;
    const char *host = random_array(GP_UINT8, ROOM, &unused),
               *given = is_on_gpu ? to_device(host, ROOM) : host;
    gpipe_pipeline *pipeline = load("stages: []", NULL);
    for (int trial = 0; trial < 200; trial++) {
        GpDtype dtype = dtypes[trial % 5];
        int64_t size = (int64_t)gp_dtype_size(dtype), strides[3], count = 1,
                start = ROOM / 2 + (trial % 3 ? 0 : trial);
        gpipe_frame frame = {.struct_size = sizeof frame,
                             .layout = {(int32_t)dtype, 3, {0}, ""},
                             .data = given + start,
                             .strides = strides,
                             .memory = is_on_gpu,
                             .stream = device->backend->native_stream(stream)};
        for (int axis = 2; axis >= 0; axis--) {
            frame.layout.shape[axis] = (int64_t)random_between(1, 12);
            double kind = random_between(0, 4);
            strides[axis] = kind < 2 ? count * size
                                     : (int64_t)random_between(-99, 99) * (kind < 3.5 ? size : 1);
            count *= frame.layout.shape[axis];
        }
        gpipe_job *job = process(pipeline, &frame);
        const char *got = bytes_of(gpipe_job_result(job, 0), (size_t)(count * size));
        for (int64_t i = 0, *shape = frame.layout.shape; i < count; i++) {
            int64_t at = start + i / shape[2] / shape[1] * strides[0] +
                         i / shape[2] % shape[1] * strides[1] + i % shape[2] * strides[2];
            ck_assert(memcmp(got + i * size, host + at, (size_t)size) == 0);
        }
        gpipe_job_free(job);
    }
    gpipe_pipeline_free(pipeline);
}
END_TEST

START_TEST(jobs_can_be_waited_for_in_any_order_and_outlive_their_pipeline) {
    enum { JOBS = 20 };
    gpipe_pipeline *pipeline = load("stages: [expr: 'v + seq * meta.gain', crop: {x: [1, 2]}]",
                                    (const char *[]){"crop", "source", NULL});
    const float values[] = {1, 2};
    gpipe_job *jobs[JOBS];
    for (int i = 0; i < JOBS; i++) {
        gpipe_frame frame = line_of(values, 2);
        frame.seq = (uint64_t)i, frame.meta = i % 2 ? "{\"gain\": 10}" : "{\"gain\": 100}";
        assert_works(jobs[i] = gpipe_submit(pipeline, &frame, &failure));
    }
    ck_assert_ptr_null(gpipe_job_result(jobs[JOBS - 1], 0));
    gpipe_job_free(jobs[JOBS - 3]);
    gpipe_pipeline_free(pipeline);
    for (int i = JOBS - 1; i >= 0; i--) {
        if (i == JOBS - 3)
            continue;
        assert_works(gpipe_job_wait(jobs[i], &failure));
        const gpipe_frame *result = gpipe_job_result(jobs[i], 0),
                          *source = gpipe_job_result(jobs[i], 1);
        ck_assert(*(const float *)result->data == (float)(2 + i * (i % 2 ? 10 : 100)));
        ck_assert(result->seq == (uint64_t)i && result->layout.shape[0] == 1 &&
                  strstr(result->meta, "gain"));
        ck_assert(source->data != values && ((const float *)source->data)[1] == 2);
        ck_assert_ptr_null(gpipe_job_result(jobs[i], 2));
        gpipe_job_free(jobs[i]);
    }
}
END_TEST

START_TEST(a_flush_gives_what_is_held) {
    gpipe_pipeline *pipeline = load("stages: [average]", NULL);
    for (int series = 0; series < 2; series++) {
        for (int i = 0; i < 3; i++) {
            gpipe_frame frame = line_of(&(float){(float)(i + series)}, 1);
            gpipe_job *job = process(pipeline, &frame);
            ck_assert_ptr_null(gpipe_job_result(job, 0));
            gpipe_job_free(job);
        }
        gpipe_frame longer = line_of((float[]){1, 2}, 2);
        assert_refused(gpipe_submit(pipeline, &longer, &failure), GPIPE_ERROR_DATA,
                       "flush it first");
        gpipe_job *job = NULL;
        assert_works(gpipe_flush(pipeline, NULL, &job, &failure) && gpipe_job_wait(job, &failure));
        ck_assert(*(const float *)gpipe_job_result(job, 0)->data == (float)(1 + series));
        gpipe_job_free(job);
        assert_works(gpipe_flush(pipeline, NULL, &job, &failure) && !job);
    }
    gpipe_pipeline_free(pipeline);
}
END_TEST

START_TEST(mistakes_are_named_and_the_pipeline_goes_on) {
    assert_refused(gpipe_pipeline_new(NULL, &failure), GPIPE_ERROR_CONFIG, "struct_size");
    gpipe_options options = {.struct_size = sizeof options};
    assert_refused(gpipe_pipeline_new(&options, &failure), GPIPE_ERROR_CONFIG, "a path or yaml");
    options.yaml = "stages: [gausian]";
    assert_refused(gpipe_pipeline_new(&options, &failure), GPIPE_ERROR_CONFIG, "'gaussian'");
    ck_assert_ptr_null(gpipe_pipeline_new(&options, NULL));
    options.yaml = "stages: []", options.device = "cpu,cpu";
    assert_refused(gpipe_pipeline_new(&options, &failure), GPIPE_ERROR_CONFIG, "one device");

    gpipe_pipeline *pipeline = load("stages: [magnitude]", NULL);
    const gpipe_frame good = line_of((float[]){-3}, 1);
    gpipe_frame bad[] = {good, good, good, good, good, good, good, good, good};
    bad[0].layout.dtype = 99, bad[1].data = NULL, bad[2].layout.rank = 9,
    bad[3].layout.shape[0] = -1;
    bad[4].layout.shape[0] = INT64_MAX, bad[5].layout.shape[0] = 0, bad[6].meta = "[1]";
    memset(bad[7].layout.axes, 'x', sizeof bad[7].layout.axes), bad[8].memory = GPIPE_CUDA;
    static const char *const causes[] = {"no dtype 99", "give data", "9 axes",
                                         "negative",    "too large", "empty",
                                         "JSON object", "letters",   "the frame is"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_refused(gpipe_submit(pipeline, &bad[i], &failure),
                       i < 2 ? GPIPE_ERROR_CONFIG : GPIPE_ERROR_DATA, causes[i]);

    struct {
        gpipe_frame frame;
        int64_t later;
    } newer = {good, 1};
    newer.frame.struct_size = sizeof newer;
    assert_refused(gpipe_submit(pipeline, &newer.frame, &failure), GPIPE_ERROR_CONFIG, "upgrade");
    newer.later = 0;
    gpipe_job *job = process(pipeline, &newer.frame);
    ck_assert(*(const float *)gpipe_job_result(job, 0)->data == 3);
    gpipe_job_free(job);
    gpipe_pipeline_free(pipeline);
}
END_TEST

/* Returns NULL after a wrong result. */
static void *negate_many(void *pipeline) {
    bool ok = true;
    for (int i = 0; ok && i < 200; i++) {
        const float values[] = {(float)i, (float)((uintptr_t)&ok % 9973)};
        gpipe_frame frame = line_of(values, 2);
        gpipe_job *job = gpipe_submit(pipeline, &frame, NULL);
        const float *got = job && gpipe_job_wait(job, NULL) ? gpipe_job_result(job, 0)->data : NULL;
        ok = got && got[0] == -values[0] && got[1] == -values[1];
        gpipe_job_free(job);
    }
    return ok ? pipeline : NULL;
}

START_TEST(threads_share_pipelines) {
    gpipe_pipeline *pipelines[] = {load("stages: [expr: -v]", NULL),
                                   load("stages: [expr: 0 - v]", NULL)};
    pthread_t threads[6];
    for (int i = 0; i < 2; i++) /* ThreadSanitizer cannot see the locks of GLib's first uses */
        ck_assert_ptr_nonnull(negate_many(pipelines[i]));
    for (int i = 0; i < 6; i++)
        ck_assert(pthread_create(&threads[i], NULL, negate_many, pipelines[i % 2]) == 0);
    for (int i = 0; i < 6; i++) {
        void *outcome = NULL;
        pthread_join(threads[i], &outcome);
        ck_assert_ptr_nonnull(outcome);
    }
    gpipe_pipeline_free(pipelines[0]);
    gpipe_pipeline_free(pipelines[1]);
}
END_TEST

void add_api_tests(Suite *suite) {
    add_device_test(suite, any_view_is_read_as_it_lies, 2);
    add_device_test(suite, jobs_can_be_waited_for_in_any_order_and_outlive_their_pipeline, 1);
    add_device_test(suite, a_flush_gives_what_is_held, 1);
    add_device_test(suite, mistakes_are_named_and_the_pipeline_goes_on, 1);
    add_device_test(suite, threads_share_pipelines, 1);
}
