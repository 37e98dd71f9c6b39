/* Two contexts in one process do not see each other. */
#include "io/shm/result_pool.h"
#include "io/zmq/sender.h"
#include "kernels/host_fft.h"
#include "pipeline/pipeline.h"
#include "tests/unit/harness.h"
#include "util/thread.h"

#include <math.h>
#include <string.h>

static void keep_line(void *lines, int priority, const char *subject, const char *event,
                      const char *message) {
    g_string_append_printf(lines, "%s\n", message);
}

static GpPipeline *load(GpContext *context, const char *text) {
    const char *path = scratch_path("p.yaml");
    assert_ok(g_file_set_contents(path, text, -1, &problem));
    return gp_pipeline_load(context, path, &(GpOverrides){0}, &problem);
}

START_TEST(each_context_has_its_own_log) {
    g_autoptr(GString) first_lines = g_string_new(NULL);
    g_autoptr(GString) second_lines = g_string_new(NULL);
    g_autoptr(GpContext) first = gp_context_new();
    g_autoptr(GpContext) second = gp_context_new();
    first->log = (GpLog){.writer = keep_line, .data = first_lines, .skips_info = true};
    second->log = (GpLog){.writer = keep_line, .data = second_lines};

    gp_log(&first->log, LOG_INFO, "p", "start", "to the first");
    gp_log(&second->log, LOG_INFO, "p", "start", "to the second");
    ck_assert_str_eq(first_lines->str, "");
    g_autoptr(GpPipeline) pipeline =
        load(first, "source: {file: a.npy}\n"
                    "sinks: [zmq: {bind: 'ipc://a'}, zmq: {bind: 'ipc://a'}]");
    assert_ok(pipeline);
    gp_pipeline_warn(pipeline);
    ck_assert_ptr_nonnull(strstr(first_lines->str, "another sink has this endpoint"));
    ck_assert_str_eq(second_lines->str, "to the second\n");
}
END_TEST

/* The seq of each frame that the pipeline's source gives, as digits. */
static char *list_frames(const GpPipeline *pipeline) {
    GpIoSetup io = {.context = pipeline->context, .pipeline_name = pipeline->name};
    GpSource *source = pipeline->source->open(pipeline->source_options, &io, &problem);
    assert_ok(source);
    GString *seqs = g_string_new(NULL);
    for (GpFrame frame = {0}; source->type->next(source, &frame, &problem) == GP_NEXT_FRAME;
         gp_frame_clear(&frame))
        g_string_append_c(seqs, (char)('0' + frame.seq));
    source->type->close(source);
    return g_string_free(seqs, FALSE);
}

static char *sink_path(const GpPipeline *pipeline) {
    return pipeline->sinks[0].type->path(pipeline->sinks[0].options, &(GpFrame){0});
}

START_TEST(each_context_has_its_own_shard) {
    for (char name[] = "0.raw"; name[0] < '4'; name[0]++)
        assert_ok(g_file_set_contents(scratch_path(name), "ab", -1, &problem));
#define SOURCE "source: {file: {path: '*.raw', dtype: uint8, shape: [2]}}\n"
    g_autoptr(GpContext) whole = gp_context_new();
    g_autoptr(GpContext) half = gp_context_new();
    half->shard = (GpShard){.index = 1, .count = 2};
    g_autoptr(GpPipeline) of_half = load(half, SOURCE "sinks: [file: 'part{shard}.npy']");
    g_autoptr(GpPipeline) of_whole = load(whole, SOURCE "sinks: [file: 'part{shard}.npy']");
    assert_ok(of_half && of_whole);

    g_autofree char *half_frames = list_frames(of_half), *whole_frames = list_frames(of_whole),
                    *half_path = sink_path(of_half), *whole_path = sink_path(of_whole);
    ck_assert_str_eq(half_frames, "13");
    ck_assert_str_eq(whole_frames, "0123");
    ck_assert_str_eq(half_path, "part1.npy");
    ck_assert_str_eq(whole_path, "part0.npy");

    g_autoptr(GpPipeline) unsharded = load(whole, SOURCE "sinks: [file: all.npy]");
    assert_ok(unsharded);
    ck_assert_ptr_null(load(half, SOURCE "sinks: [file: all.npy]"));
    ck_assert_ptr_nonnull(strstr(problem->message, "every shard would write this path"));
}
END_TEST

static guint count_sockets(GpContext *context) {
    g_autoptr(GArray) states = gp_socket_states(context);
    return states->len;
}

START_TEST(senders_are_shared_only_within_a_context) {
    g_autofree char *endpoint = g_strconcat("ipc://", scratch_path("socket"), NULL);
    GpAddress address = {.connect = endpoint};
    g_autoptr(GpContext) first = gp_context_new();
    g_autoptr(GpContext) second = gp_context_new();

    GpSender *sender = gp_sender_open(first, &address, ZMQ_PUSH, &problem);
    GpSender *again = gp_sender_open(first, &address, ZMQ_PUSH, &problem);
    assert_ok(sender && again);
    ck_assert_ptr_eq(again, sender);
    ck_assert_uint_eq(count_sockets(first), 1);
    ck_assert_uint_eq(count_sockets(second), 0);

    GpSender *other = gp_sender_open(second, &address, ZMQ_PUSH, &problem);
    assert_ok(other);
    ck_assert_ptr_ne(other, sender);
    gp_sender_close(sender, NULL);
    gp_sender_close(again, NULL);
    ck_assert_uint_eq(count_sockets(first), 0);
    ck_assert_uint_eq(count_sockets(second), 1);
    gp_sender_close(other, NULL);
}
END_TEST

START_TEST(result_pools_are_shared_only_within_a_context) {
    g_autoptr(GpContext) first = gp_context_new();
    g_autoptr(GpContext) second = gp_context_new();
    GpContext *openers[] = {first, first, second};
    GpShmResultPool *pools[G_N_ELEMENTS(openers)];
    for (size_t i = 0; i < G_N_ELEMENTS(pools); i++)
        assert_ok(pools[i] = gp_shm_result_pool_open(openers[i], "pub a", NULL, GP_SHARE_HOST,
                                                     device, &problem));
    ck_assert_ptr_eq(pools[1], pools[0]);
    ck_assert_ptr_ne(pools[2], pools[0]);
    atomic_bool at_once = true;
    for (size_t i = 0; i < G_N_ELEMENTS(pools); i++)
        gp_shm_result_pool_close(pools[i], &at_once);
}
END_TEST

/* Whether `count` complex values are all 1, as the spectrum of a unit impulse is. */
static bool is_flat(const double *spectrum, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(hypot(spectrum[2 * i] - 1, spectrum[2 * i + 1]) < 1e-12))
            return false;
    return true;
}

static void *transform_impulses(void *failed) {
    for (int i = 0; i < 20; i++) {
        /* The first is large enough for FFTW to use threads. */
        GpExtent size = {.z = 1, .y = i == 0 ? 1040 : 3 + i, .x = i == 0 ? 1024 : 16 + 2 * i};
        size_t count = (size_t)size.y * (size_t)(size.x / 2 + 1), length = 100 + (size_t)i;
        g_autofree double *volume = g_new0(double, 2 * count), *line = g_new0(double, 2 * length);
        volume[0] = line[0] = 1;
        if (!gp_host_fft.real_volume(volume, size) || !is_flat(volume, count) ||
            !gp_host_fft.complex_line(line, length) || !is_flat(line, length))
            *(atomic_bool *)failed = true;
    }
    return NULL;
}

/* FFTW's planner is the one thing that all contexts must share. */
START_TEST(several_threads_can_plan_ffts_at_once) {
    atomic_bool failed = false;
    pthread_t threads[4];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        assert_ok(gp_thread_start(&threads[i], "test", transform_impulses, &failed, &problem));
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert(!failed);
}
END_TEST

void add_context_tests(Suite *suite) {
    add_host_test(suite, each_context_has_its_own_log, 1);
    add_host_test(suite, each_context_has_its_own_shard, 1);
    add_host_test(suite, senders_are_shared_only_within_a_context, 1);
    add_host_test(suite, several_threads_can_plan_ffts_at_once, 1);
    add_device_test(suite, result_pools_are_shared_only_within_a_context, 1);
}
