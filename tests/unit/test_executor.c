/* The executor on one thread, with frames that the tests bring in each kind of memory. */
#include "exec/executor.h"
#include "tests/unit/harness.h"

#include <stdlib.h>

enum { ROWS = 37, COLUMNS = 53, COUNT = ROWS * COLUMNS, BYTES = COUNT * sizeof(float) };

/* A pipeline with an executor. */
typedef struct {
    GpContext *context;
    GpPipeline *pipeline;
    GpExecutor *executor;
    int plans;
} Rig;

static void count_plan(void *rig, const GpPlan *plan, const GpFrame *frame) {
    ((Rig *)rig)->plans++;
}

static void open_rig(Rig *rig, const char *text, int slots, bool results_stay_on_device) {
    const char *path = scratch_path("p.yaml");
    assert_ok(g_file_set_contents(path, text, -1, &problem));
    *rig = (Rig){.context = gp_context_new()};
    rig->pipeline =
        gp_pipeline_load(rig->context, path, &(GpOverrides){.stages_only = true}, &problem);
    assert_ok(rig->pipeline);
    rig->executor = gp_executor_new(
        &(GpExecutorSetup){.pipeline = rig->pipeline,
                           .device = device,
                           .slots = slots,
                           .device_sinks = results_stay_on_device ? GP_ALL_SINKS : 0,
                           .caller = rig,
                           .on_plan = count_plan});
}

static void close_rig(Rig *rig) {
    gp_executor_free(rig->executor);
    gp_pipeline_free(rig->pipeline);
    gp_context_free(rig->context);
    gp_buffer_pool_trim(device, 0);
}

/* It borrows `values`, which are pageable. */
static GpFrame host_frame(float *values, json_t *meta) {
    return (GpFrame){.layout = {GP_FLOAT32, 2, {ROWS, COLUMNS}, "yx"},
                     .buffer = {.data = values},
                     .meta = json_incref(meta)};
}

static GpJob *run(Rig *rig, GpFrame frame, GpTicket *ticket) {
    GpStageTotals totals[GP_MAX_STAGES] = {0};
    GpJob *job = gp_executor_submit(rig->executor, &frame, (GpFrameReader){0}, ticket, &problem);
    assert_ok(job);
    assert_ok(gp_job_wait(job, totals, &problem));
    return job;
}

/* The result's values on the host. */
static const void *values_of(const GpFrame *result) {
    size_t bytes = gp_layout_bytes(&result->layout);
    if (result->buffer.domain != GP_MEMORY_DEVICE)
        return result->buffer.data;
    void *copy = poisoned(bytes);
    assert_ok(gp_enqueue(stream, copy, copy, result->buffer.data, bytes, GP_ON_DEVICE, &problem));
    return from_device(copy, bytes);
}

typedef enum { PAGEABLE, PINNED, ON_DEVICE, ON_DEVICE_UNALIGNED, INPUT_KINDS } InputKind;

static GpBufferRef place_input(InputKind kind, float *values) {
    if (kind == PAGEABLE)
        return (GpBufferRef){.data = values};
    if (kind == PINNED) {
        GpPooledBuffer *buffer = gp_buffer_pool_take_pinned(device, BYTES, GP_PRIVATE, &problem);
        assert_ok(buffer);
        memcpy(buffer->memory.data, values, BYTES);
        return gp_pooled_buffer_view(buffer);
    }
    size_t offset = kind == ON_DEVICE ? 0 : sizeof(float);
    char *padded = host_array(offset + BYTES);
    memcpy(padded + offset, values, BYTES);
    return (GpBufferRef){.data = (char *)to_device(padded, offset + BYTES) + offset,
                         .domain = GP_MEMORY_DEVICE,
                         .device = device};
}

/* With a last axis of size 1, the first and last steps would work in place if they were let. */
START_TEST(frames_come_and_go_in_any_memory) {
    bool stays_on_device = _i / INPUT_KINDS;
    Rig rig;
    open_rig(&rig,
             "stages: [gaussian: 0, magnitude, gaussian: 0]\n"
             "sinks: [file, file: {from: source}]",
             1, stays_on_device);
    for (int round = 0; round < 2; round++) {
        double complex *exact = NULL, *expected = host_array(COUNT * sizeof *expected);
        float *values = random_array(GP_FLOAT32, COUNT, &exact);
        for (size_t i = 0; i < COUNT; i++)
            expected[i] = cabs(exact[i]);
        g_auto(GpFrame) input = {.layout = {GP_FLOAT32, 3, {ROWS, COLUMNS, 1}, "yxb"},
                                 .buffer = place_input(_i % INPUT_KINDS, values)};
        GpJob *job = run(&rig, gp_frame_ref(&input), NULL);
        for (int sink = 0; sink < 2; sink++) {
            const GpFrame *result = gp_job_result(job, sink);
            ck_assert_int_eq(result->buffer.domain,
                             stays_on_device ? GP_MEMORY_DEVICE : GP_MEMORY_PINNED);
            ck_assert_ptr_ne(result->buffer.data, input.buffer.data);
            ck_assert_str_eq(result->layout.axes, "yxb");
            assert_close(values_of(result), GP_FLOAT32, sink ? exact : expected, COUNT, 1e-7);
        }
        ck_assert_mem_eq(values_of(&input), values, BYTES);
        ck_assert(!input.buffer.owner || gp_other_refs(input.buffer.owner) == 0);
        gp_job_release(job);
    }
    ck_assert_int_eq(rig.plans, 1);
    close_rig(&rig);
}
END_TEST

START_TEST(a_kept_result_outlives_its_slot) {
    Rig rig;
    open_rig(&rig, "stages: [convert: float32]", 1, _i);
    GpFrame kept[3];
    double complex *exact[3];
    for (int i = 0; i < 3; i++) {
        GpJob *job = run(&rig, host_frame(random_array(GP_FLOAT32, COUNT, &exact[i]), NULL), NULL);
        kept[i] = gp_frame_ref(gp_job_result(job, 0));
        gp_job_release(job);
    }
    for (int i = 0; i < 3; i++) {
        assert_close(values_of(&kept[i]), GP_FLOAT32, exact[i], COUNT, 0);
        gp_frame_clear(&kept[i]);
    }
    close_rig(&rig);
}
END_TEST

static void note_result(void *results, const GpFrameResult *result) {
    g_string_append_c(results, result->failure ? 'F' : 'o');
}

START_TEST(a_frame_without_a_slot_or_data_is_refused_and_counted) {
    Rig rig;
    open_rig(&rig, "stages: [magnitude]", 1, false);
    g_autoptr(GString) results = g_string_new(NULL);
    float *values = memset(host_array(BYTES), 0, BYTES);
    GpJob *job = run(&rig, host_frame(values, NULL), NULL);
    const char *causes[] = {"no slot is free", "no data", "another device"};
    for (int i = 0; i < 3; i++) {
        g_auto(GpFrame) frame = host_frame(i == 1 ? NULL : values, NULL);
        frame.buffer.domain = i == 2 ? GP_MEMORY_DEVICE : GP_MEMORY_HOST;
        GpTicket *ticket = gp_ticket_new(&frame, note_result, results);
        ck_assert(!gp_executor_submit(rig.executor, &frame, (GpFrameReader){0}, ticket, &problem));
        ck_assert_msg(strstr(problem->message, causes[i]), "%s", problem->message);
        g_clear_error(&problem);
        gp_ticket_unref(ticket);
        g_clear_pointer(&job, gp_job_release);
    }
    ck_assert_str_eq(results->str, "FFF");
    gp_job_release(run(&rig, host_frame(values, NULL), NULL));
    close_rig(&rig);
}
END_TEST

START_TEST(held_frames_are_out_with_the_flushed_result) {
    Rig rig;
    open_rig(&rig, "stages: [average]", 2, false);
    g_autoptr(GString) results = g_string_new(NULL);
    double complex *exact = NULL,
                   *mean = memset(host_array(COUNT * sizeof *mean), 0, COUNT * sizeof *mean);
    for (int i = 0; i < 3; i++) {
        GpFrame frame = host_frame(random_array(GP_FLOAT32, COUNT, &exact), NULL);
        for (size_t k = 0; k < COUNT; k++)
            mean[k] += exact[k] / 3;
        GpTicket *ticket = gp_ticket_new(&frame, note_result, results);
        GpJob *job = run(&rig, frame, ticket);
        ck_assert_ptr_null(gp_job_result(job, 0));
        gp_job_release(job);
        gp_ticket_unref(ticket);
    }
    ck_assert(gp_executor_holds(rig.executor, 0));
    GpJob *job = gp_executor_flush(rig.executor, 0, &problem);
    assert_ok(job && gp_job_wait(job, (GpStageTotals[1]){0}, &problem));
    assert_close(values_of(gp_job_result(job, 0)), GP_FLOAT32, mean, COUNT, 1e-7);
    ck_assert_str_eq(results->str, "");
    gp_job_release(job);
    ck_assert_str_eq(results->str, "ooo");
    ck_assert(!gp_executor_holds(rig.executor, 0));
    close_rig(&rig);
}
END_TEST

START_TEST(only_tags_that_affect_computing_cost_a_plan) {
    static const struct {
        const char *meta;
        int plans;
        double spacing; /* of the result; 0 for none */
    } frames[] = {
        {"{}", 1, 0},
        {"{\"exposure\": 2, \"gpipe\": {\"spacing\": {\"x\": 3}}}", 1, 6},
        {"{\"gpipe\": {\"spacing\": {\"x\": 5}, \"classes\": {}}}", 1, 10},
        {"{\"exposure\": 3, \"gpipe\": {\"spacing\": {\"x\": 5}, \"classes\": {}}}", 1, 10},
        {"{\"gpipe\": {\"nodata\": 1}}", 2, 0},
        {"{\"gpipe\": {\"nodata\": 2}}", 3, 0},
        {"{\"gpipe\": {\"row_offset\": 0}}", 4, 0},
        {"{\"gpipe\": {\"nodata\": 1.0}}", 4, 0}};
    Rig rig;
    open_rig(&rig, "stages: [multilook: 2]", 1, false);
    float *values = memset(host_array(BYTES), 0, BYTES);
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
        g_autoptr(json_t) meta = json_loads(frames[i].meta, 0, NULL);
        GpJob *job = run(&rig, host_frame(values, meta), NULL);
        const GpFrame *result = gp_job_result(job, 0);
        ck_assert_int_eq(rig.plans, frames[i].plans);
        ck_assert_double_eq(
            json_number_value(json_object_get(gp_frame_tag(result, "spacing"), "x")),
            frames[i].spacing);
        ck_assert_ptr_eq(json_object_get(result->meta, "exposure"),
                         json_object_get(meta, "exposure"));
        gp_job_release(job);
    }
    close_rig(&rig);
}
END_TEST

static size_t json_allocations;

static void *count_json_allocation(size_t bytes) {
    json_allocations++;
    return malloc(bytes);
}

START_TEST(a_frame_like_the_last_costs_no_json_or_device_allocation) {
    Rig rig;
    open_rig(&rig, "stages: [crop: {x: [1, 9]}, multilook: 2, convert: uint8, stats]", 1, false);
    g_autoptr(json_t) meta =
        json_loads("{\"gpipe\": {\"nodata\": 1, \"spacing\": {\"x\": 3}}}", 0, NULL);
    float *values = memset(host_array(BYTES), 0, BYTES);
    json_set_alloc_funcs(count_json_allocation, free);
    gp_job_release(run(&rig, host_frame(values, meta), NULL));
    size_t json_before = json_allocations, before = device->memory.allocations;
    for (int i = 0; i < 5; i++)
        gp_job_release(run(&rig, host_frame(values, meta), NULL));
    json_set_alloc_funcs(malloc, free);
    ck_assert_uint_gt(json_before, 0);
    ck_assert_uint_eq(json_allocations, json_before);
    ck_assert_uint_eq(device->memory.allocations, before);
    close_rig(&rig);
}
END_TEST

static const GpBackend *real_backend;
static size_t downloaded_bytes;

static bool count_download(GpStream *on, void *to, const void *from, size_t bytes,
                           GpDirection direction, GError **error) {
    downloaded_bytes += direction == GP_DOWNLOAD ? bytes : 0;
    return real_backend->copy(on, to, from, bytes, direction, error);
}

/* Lengths on both sides of the part that is downloaded before the length is known. */
START_TEST(only_a_tables_filled_rows_are_downloaded) {
    enum { SIDE = 300, ROW_BYTES = 5 * sizeof(double) };
    size_t targets = (size_t[]){0, 1, 102, 103, 900}[_i];
    float *power = host_array(sizeof *power * SIDE * SIDE);
    for (size_t i = 0; i < (size_t)SIDE * SIDE; i++)
        power[i] = 1;
    for (size_t i = 0; i < targets; i++)
        power[i / 30 * 10 * SIDE + i % 30 * 10] = 1000;
    Rig rig;
    open_rig(&rig, "stages: [cfar]", 1, false);
    real_backend = device->backend;
    GpBackend counting = *real_backend;
    counting.copy = count_download;
    device->backend = &counting;
    downloaded_bytes = 0;
    GpJob *job = run(
        &rig, (GpFrame){.layout = {GP_FLOAT32, 2, {SIDE, SIDE}, "yx"}, .buffer = {.data = power}},
        NULL);
    device->backend = real_backend;
    const GpFrame *table = gp_job_result(job, 0);
    ck_assert_uint_eq(table->layout.shape[0], targets);
    for (size_t i = 0; i < targets; i++) {
        const double *row = (const double *)table->buffer.data + 5 * i;
        ck_assert_uint_eq((size_t)row[1], i / 30 * 10);
        ck_assert_uint_eq((size_t)row[2], i % 30 * 10);
        ck_assert_double_eq_tol(row[4], 30, 1e-9);
    }
    ck_assert_uint_le(downloaded_bytes,
                      sizeof(uint64_t) + sizeof(GpSurvey) + MAX(targets * ROW_BYTES, 4096));
    gp_job_release(job);
    close_rig(&rig);
}
END_TEST

void add_executor_tests(Suite *suite) {
    add_device_test(suite, frames_come_and_go_in_any_memory, 2 * INPUT_KINDS);
    add_device_test(suite, a_kept_result_outlives_its_slot, 2);
    add_device_test(suite, a_frame_without_a_slot_or_data_is_refused_and_counted, 1);
    add_device_test(suite, held_frames_are_out_with_the_flushed_result, 1);
    add_device_test(suite, only_tags_that_affect_computing_cost_a_plan, 1);
    add_device_test(suite, a_frame_like_the_last_costs_no_json_or_device_allocation, 1);
    add_device_test(suite, only_a_tables_filled_rows_are_downloaded, 5);
}
