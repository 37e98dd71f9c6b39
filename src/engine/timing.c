#include "engine/timing.h"

#include <stdlib.h>

enum { WARM_UP_RUNS = 2, MIN_RUNS = 9, MAX_RUNS = 201, MIN_ROUNDS = 4, LONG_ENOUGH_US = 500000 };

void gp_fill_random(const GpLayout *layout, uint64_t seed, void *data) {
    GpDtype part = gp_dtype_part(layout->dtype);
    size_t size = gp_dtype_size(part), count = gp_layout_bytes(layout) / size;
    float centre = gp_dtype_is_complex(layout->dtype) ? 0.5F : 0;
    uint64_t state = seed;
    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        float real = (float)((state >> 40) + 1) * 0x1p-24F - centre;
        uint64_t whole = part == GP_FLOAT16 ? 0x3000 + (state >> 53) : state >> 51;
        if (part == GP_FLOAT32)
            ((float *)data)[i] = real;
        else if (part == GP_FLOAT64)
            ((double *)data)[i] = real;
        else
            memcpy((char *)data + i * size, &whole, size);
    }
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Nothing else is in flight, so the time includes the gaps in which the host launches kernels. */
static bool time_one_run(GpExecutor *executor, const GpFrame *input, GpStageTotals *totals,
                         double *ms, GError **error) {
    g_auto(GpFrame) frame = gp_frame_ref(input);
    GpJob *job = gp_executor_submit(executor, &frame, (GpFrameReader){0}, NULL, error);
    if (!job)
        return false;
    bool ok = gp_job_wait(job, totals, error) && gp_job_elapsed_ms(job, ms, error);
    gp_job_release(job);
    return ok;
}

static bool time_runs(GpExecutor *executor, const GpFrame *input, GpTiming *timing,
                      GError **error) {
    double times[MAX_RUNS];
    GpStageTotals warm_up[GP_MAX_STAGES] = {0}, totals[GP_MAX_STAGES] = {0};
    for (int i = 0; i < WARM_UP_RUNS; i++)
        if (!time_one_run(executor, input, warm_up, times, error))
            return false;
    gint64 deadline = g_get_monotonic_time() + LONG_ENOUGH_US;
    size_t runs = 0;
    while (runs < MIN_RUNS || (runs < MAX_RUNS && g_get_monotonic_time() < deadline))
        if (!time_one_run(executor, input, totals, &times[runs++], error))
            return false;
    qsort(times, runs, sizeof *times, compare_doubles);
    timing->resident_ms = times[runs / 2];
    for (int i = 0; i < GP_MAX_STAGES; i++)
        timing->stage_ms[i] = totals[i].ms / (double)runs;
    return true;
}

/* Gives the frame random data in device memory. */
static bool store_random(GpFrame *frame, GpDevice *device, GError **error) {
    size_t bytes = gp_layout_bytes(&frame->layout);
    g_auto(GpFrame) host = {.layout = frame->layout};
    GpPooledBuffer *buffer = gp_frame_allocate(&host, NULL, error)
                                 ? gp_buffer_pool_take_device(device, bytes, error)
                                 : NULL;
    if (!buffer)
        return false;
    frame->buffer = gp_pooled_buffer_view(buffer);
    gp_fill_random(&host.layout, 1, host.buffer.data);
    return device->backend->store(device, frame->buffer.data, host.buffer.data, bytes, error);
}

/* Any analysis pass is made once, beforehand. */
static bool time_resident(const GpPipeline *pipeline, const GpLayout *layout, GpDevice *device,
                          GpTiming *timing, GError **error) {
    g_auto(GpFrame) frame = {.layout = *layout};
    g_autoptr(GpExecutor) executor = gp_executor_new(&(GpExecutorSetup){
        .pipeline = pipeline, .device = device, .slots = 1, .device_sinks = GP_ALL_SINKS});
    return store_random(&frame, device, error) &&
           gp_executor_analyse(executor, &frame, (GpFrameReader){0}, error) &&
           time_runs(executor, &frame, timing, error);
}

/* Fills each slot once and then offers it again and again, so that only the engine is timed. */
typedef struct {
    GpSource base;
    GpLayout layout;
    GHashTable *filled;
    const GpDevice *device;
    size_t allocations;
    uint64_t round; /* a frame for each slot */
    uint64_t seq, steady_from;
    gint64 deadline;
    GArray *turns; /* when each frame got its slot, in microseconds */
} RandomSource;

static GpNext next_random(GpSource *base, GpFrame *frame, GError **error) {
    RandomSource *source = (RandomSource *)base;
    /* Whole rounds are timed, because slots can finish in bursts. */
    if (source->seq > source->steady_from + MIN_ROUNDS * source->round &&
        (source->seq - source->steady_from) % source->round == 1 % source->round &&
        g_get_monotonic_time() > source->deadline)
        return GP_NEXT_END;
    frame->layout = source->layout;
    frame->seq = source->seq++;
    return GP_NEXT_FRAME;
}

static bool has_next(GpSource *source) {
    return true;
}

static bool read_random(GpSource *base, void *data, GError **error) {
    RandomSource *source = (RandomSource *)base;
    gint64 now = g_get_monotonic_time();
    g_array_append_val(source->turns, now);
    size_t allocations = gp_devices_memory_use(source->device).allocations;
    if (g_hash_table_add(source->filled, data)) {
        gp_fill_random(&source->layout, 1, data);
    } else if (allocations == source->allocations) {
        return true;
    }
    source->allocations = allocations;
    source->steady_from = source->seq + 2 * source->round;
    source->deadline = g_get_monotonic_time() + (gint64)2 * LONG_ENOUGH_US;
    return true;
}

static bool discard(GpSink *sink, const GpFrame *frame, GpTicket *ticket, GError **error) {
    return true;
}

static void close_discarder(GpSink *sink) {
    g_free(sink);
}

static void keep_first_failure(void *data, uint64_t seq, const char *input, const char *reason) {
    if (!*(char **)data)
        *(char **)data = g_strdup(reason);
}

static void note_slot_size(void *data, const GpPlan *plan, const GpFrame *frame) {
    ((GpTiming *)data)->device_bytes = plan->device_bytes;
}

static bool time_streamed(const GpPipeline *pipeline, const GpLayout *layout, GpDevice *device,
                          int slots, int batch, GpTiming *timing, GError **error) {
    static const GpSourceType source_type = {
        .next = next_random, .has_next = has_next, .read = read_random};
    static const GpSinkType sink_type = {.write = discard, .close = close_discarder};
    g_autoptr(GHashTable) filled = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) turns = g_array_new(FALSE, FALSE, sizeof(gint64));
    uint64_t round = 0;
    for (const GpDevice *each = device; each; each = each->next)
        round += (uint64_t)slots;
    RandomSource source = {.base = {&source_type},
                           .layout = *layout,
                           .filled = filled,
                           .device = device,
                           .round = round,
                           .turns = turns};
    g_autofree char *failure = NULL;
    GpFrameStats stats;
    gp_frame_stats_init(&stats, keep_first_failure, &failure);
    GpSinkQueue *sink_queues[GP_MAX_SINKS] = {0};
    bool ok = true;
    for (int i = 0; ok && i < pipeline->sink_count; i++) {
        GpSink *sink = g_memdup2(&(GpSink){.type = &sink_type}, sizeof *sink);
        ok = (sink_queues[i] = gp_sink_queue_new(sink, (GpSinkLimits){GP_SINK_BLOCKS, 256 << 20},
                                                 device, &stats, error));
    }
    GpEngineSetup setup = {.pipeline = pipeline,
                           .device = device,
                           .slots = slots,
                           .batch = batch,
                           .source = &source.base,
                           .sink_queues = sink_queues,
                           .io = &(GpIoSetup){.context = pipeline->context, .stats = &stats},
                           .observer = {.data = timing, .on_plan = note_slot_size}};
    GpEngine *engine = ok ? gp_engine_start(&setup, error) : NULL;
    ok = engine && gp_engine_finish(engine, error);
    for (int i = 0; i < pipeline->sink_count; i++)
        gp_sink_queue_free(sink_queues[i]);
    if (!ok)
        return false;
    if (failure)
        return gp_fail(error, GP_ERROR_DATA, "%s", failure);
    uint64_t first = source.steady_from, last = source.seq - 1;
    gint64 elapsed = g_array_index(turns, gint64, last) - g_array_index(turns, gint64, first);
    timing->streamed_ms = (double)elapsed * 1e-3 / (double)(last - first);
    return true;
}

bool gp_time_pipeline(const GpPipeline *pipeline, const GpLayout *layout, GpDevice *device,
                      int slots, int batch, GpTiming *timing, GError **error) {
    *timing = (GpTiming){0};
    bool ok = time_resident(pipeline, layout, device, timing, error);
    gp_buffer_pool_trim(device, 0);
    return ok &&
           (slots == 0 || time_streamed(pipeline, layout, device, slots, batch, timing, error));
}
