/* Pipelines and jobs, on an executor.
 *
 * Threads. `lock` makes callers take turns at the executor. gpipe_job_free is called by garbage
 * collectors, on any thread and at any time, so it only puts the job in `freed`, under a lock of
 * its own. The next submit takes the results' buffers back, once it knows which stream comes next.
 *
 * States. A job is in flight while it has a slot, and jobs leave their slots in order. It is ready
 * once it has its results or its error, which on a caller's stream is usually from the start. The
 * pipeline's struct and device last until both it and its last job have been freed. */
#include "api/describe.h"
#include "api/input.h"

/* Frames on one stream cannot overlap. Further slots only let the host run ahead, which a large
 * frame does not need. */
enum { LARGE_ARENA_BYTES = 64 << 20 };

enum { IDLE_BUFFER_US = 10000000 };

typedef struct {
    gpipe_frame frame;
    GpBufferRef buffer;
} Result;

struct gpipe_job {
    gpipe_pipeline *pipeline;
    GpJob *in_flight;
    atomic_bool is_ready;
    bool is_reclaimed;
    int32_t memory;
    void *stream;
    uint64_t stream_id;
    GError *error;
    Result results[]; /* one for each output */
};

struct gpipe_pipeline {
    GpRefCount owner; /* the caller's reference, and one for each job */
    GpApiPipeline loaded;
    char *description;

    pthread_mutex_t lock;
    GpWarnings *warnings;
    GpExecutor *executor;
    GpApiInputs inputs;
    GQueue in_flight;
    GError *late_error; /* of a job that had been ready */
    uint64_t stream_id; /* the pool's idle buffers are free for work that follows this stream */
    bool has_stream;
    gint64 trimmed_us;
    struct {
        json_t *json;
        char *text;       /* a GRefString */
    } meta[GP_MAX_SINKS]; /* of each output's latest result */

    pthread_mutex_t freed_lock;
    GSList *freed;
    bool is_closed;
};

static int output_count(const gpipe_pipeline *self) {
    return self->loaded.pipeline->sink_count;
}

static const GpBackend *backend_of(const gpipe_pipeline *self) {
    return self->loaded.device->backend;
}

static void forget_meta(gpipe_pipeline *self, int output) {
    g_clear_pointer(&self->meta[output].json, json_decref);
    g_clear_pointer(&self->meta[output].text, g_ref_string_release);
}

static char *meta_text(gpipe_pipeline *self, int output, json_t *meta) {
    if (json_object_size(meta) == 0)
        return NULL;
    if (meta != self->meta[output].json) {
        g_autofree char *text = json_dumps(meta, 0);
        forget_meta(self, output);
        self->meta[output].json = json_incref(meta);
        self->meta[output].text = g_ref_string_new(text ? text : "{}");
    }
    return g_ref_string_acquire(self->meta[output].text);
}

static void take_results(gpipe_job *job) {
    for (int i = 0; i < output_count(job->pipeline); i++) {
        const GpFrame *frame = gp_job_result(job->in_flight, i);
        if (frame)
            job->results[i] = (Result){{.struct_size = sizeof(gpipe_frame),
                                        .layout = gp_layout_to_public(&frame->layout),
                                        .data = frame->buffer.data,
                                        .memory = job->memory,
                                        .stream = job->stream,
                                        .seq = frame->seq,
                                        .meta = meta_text(job->pipeline, i, frame->meta)},
                                       gp_buffer_ref(&frame->buffer)};
    }
}

/* Takes the oldest job out of its slot. */
static void retire(void *data) {
    gpipe_pipeline *self = data;
    gpipe_job *job = g_queue_pop_head(&self->in_flight);
    GpStageTotals uncounted[GP_MAX_STAGES] = {0};
    GError **error = !job->is_ready ? &job->error : self->late_error ? NULL : &self->late_error;
    if (gp_job_wait(job->in_flight, uncounted, error) && !job->is_ready)
        take_results(job);
    gp_job_release(g_steal_pointer(&job->in_flight));
    if (job->is_reclaimed)
        g_free(job);
    else
        job->is_ready = true;
}

static void retire_down_to(gpipe_pipeline *self, guint count) {
    while (self->in_flight.length > count)
        retire(self);
}

/* For a job that the caller has freed. */
static void reclaim(void *data) {
    gpipe_job *job = data;
    gpipe_pipeline *self = job->pipeline;
    for (Result *result = job->results; result < job->results + output_count(self); result++) {
        gp_buffer_clear(&result->buffer);
        if (result->frame.meta)
            g_ref_string_release((char *)result->frame.meta);
    }
    g_clear_error(&job->error);
    job->is_reclaimed = true;
    if (!job->in_flight)
        g_free(job);
    gp_unref(&self->owner);
}

static GSList *take_freed(gpipe_pipeline *self, bool closes) {
    GP_LOCKED(&self->freed_lock);
    self->is_closed = closes;
    return g_steal_pointer(&self->freed);
}

static void free_pipeline(GpRefCount *owner) {
    gpipe_pipeline *self = (gpipe_pipeline *)owner;
    gp_api_clear(&self->loaded);
    g_free(self->description);
    g_free(self);
}

gpipe_pipeline *gpipe_pipeline_new(const gpipe_options *options, gpipe_error **error) {
    gpipe_pipeline *self = g_new(gpipe_pipeline, 1);
    *self = (gpipe_pipeline){.owner = {1, free_pipeline},
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .freed_lock = PTHREAD_MUTEX_INITIALIZER};
    const GpApiPipeline *loaded = &self->loaded;
    GError *problem = NULL;
    if (gp_api_load(&self->loaded, options, true, &problem) && loaded->device->next)
        gp_set_error(&problem, GP_ERROR_CONFIG,
                     "arrays go through one device; make a pipeline for each");
    if (!gp_api_succeeded(problem, error)) {
        gp_unref(&self->owner);
        return NULL;
    }
    self->description = gp_api_describe(loaded->pipeline, loaded->device);
    self->warnings = gp_warnings_new(&loaded->context->log);
    gp_api_inputs_init(&self->inputs, loaded->pipeline, loaded->device);
    self->executor = gp_executor_new(&(GpExecutorSetup){.pipeline = loaded->pipeline,
                                                        .device = loaded->device,
                                                        .warnings = self->warnings,
                                                        .slots = GP_DEFAULT_SLOTS,
                                                        .results_follow_input = true,
                                                        .is_untimed = true,
                                                        .caller = self,
                                                        .wait_for_release = retire});
    return self;
}

const char *gpipe_pipeline_describe(const gpipe_pipeline *pipeline) {
    return pipeline->description;
}

void gpipe_pipeline_free(gpipe_pipeline *self) {
    if (!self)
        return;
    g_auto(GpApiCall) call = gp_api_enter(backend_of(self));
    pthread_mutex_lock(&self->lock);
    retire_down_to(self, 0);
    pthread_mutex_unlock(&self->lock);
    gp_executor_free(self->executor);
    for (int i = 0; i < output_count(self); i++)
        forget_meta(self, i);
    g_clear_error(&self->late_error);
    gp_api_inputs_clear(&self->inputs);
    gp_warnings_free(self->warnings);
    g_slist_free_full(take_freed(self, true), reclaim);
    gp_buffer_pool_trim(self->loaded.device, 0);
    backend_of(self)->stop_working(self->loaded.device);
    gp_unref(&self->owner);
}

/* Results that were freed may still be read by work on their own streams, so their buffers can
 * serve this job at once only if it follows the same stream. */
static bool follow_stream(gpipe_pipeline *self, gpipe_job *job, const GSList *freed,
                          GError **error) {
    GpDevice *device = self->loaded.device;
    bool is_on_gpu = job->memory == GPIPE_CUDA;
    if (is_on_gpu && !(device->backend->bind(device, error) &&
                       device->backend->identify_native(job->stream, &job->stream_id, error)))
        return false;
    bool must_wait = self->has_stream && (!is_on_gpu || self->stream_id != job->stream_id);
    for (; freed; freed = freed->next) {
        const gpipe_job *other = freed->data;
        must_wait |=
            other->memory == GPIPE_CUDA && (!is_on_gpu || other->stream_id != job->stream_id);
    }
    self->has_stream = is_on_gpu;
    self->stream_id = job->stream_id;
    return !must_wait ||
           (device->backend->bind(device, error) && device->backend->finish_native(error));
}

/* Readies a job for the executor to start. */
static gpipe_job *begin_job(gpipe_pipeline *self, int32_t memory, void *stream, GError **error) {
    if (self->late_error) {
        g_propagate_error(error, g_steal_pointer(&self->late_error));
        return NULL;
    }
    g_autofree gpipe_job *job =
        g_malloc0(sizeof *job + (size_t)output_count(self) * sizeof(Result));
    job->pipeline = self, job->memory = memory, job->stream = memory == GPIPE_CUDA ? stream : NULL;
    GSList *freed = take_freed(self, false);
    if (!follow_stream(self, job, freed, error)) {
        GP_LOCKED(&self->freed_lock);
        self->freed = g_slist_concat(self->freed, freed);
        return NULL;
    }
    g_slist_free_full(freed, reclaim);
    if (g_get_monotonic_time() - self->trimmed_us > IDLE_BUFFER_US) {
        gp_buffer_pool_trim(self->loaded.device, IDLE_BUFFER_US);
        self->trimmed_us = g_get_monotonic_time();
    }
    return g_steal_pointer(&job);
}

/* Takes `job`. `started` may be NULL. */
static gpipe_job *track_job(gpipe_pipeline *self, gpipe_job *job, GpJob *started) {
    if (!started) {
        g_free(job);
        return NULL;
    }
    gp_ref(&self->owner);
    job->in_flight = started;
    g_queue_push_tail(&self->in_flight, job);
    return job;
}

/* For a job that has just been queued on the caller's stream. */
static void run_ahead(gpipe_pipeline *self, gpipe_job *job) {
    bool is_large = gp_job_plan(job->in_flight)->arena_bytes > LARGE_ARENA_BYTES;
    if (gp_job_give_results_early(job->in_flight)) {
        take_results(job);
        job->is_ready = true;
    }
    /* Freeing a slot for the next frame takes no time from the GPU now. */
    retire_down_to(self, is_large ? 1 : GP_DEFAULT_SLOTS - 1);
}

static bool check_held(const gpipe_pipeline *self, GpApiInput *input, GError **error) {
    const GpPipeline *pipeline = self->loaded.pipeline;
    for (int node = 0; pipeline->stateful_stage && node < pipeline->stage_count; node++) {
        bool is_filtered = false;
        if (!gp_executor_holds_other_layout(self->executor, node, &input->frame))
            continue;
        if (!gp_executor_would_filter(self->executor, node, &input->frame, input->reader,
                                      &is_filtered, error))
            return false;
        if (!is_filtered)
            return gp_fail(error, GP_ERROR_DATA,
                           "%s holds frames of another type or shape; flush it first",
                           pipeline->stages[node].id);
    }
    return true;
}

static gpipe_job *submit(gpipe_pipeline *self, const gpipe_frame *frame, GError **error) {
    GpApiInput input = {0};
    gpipe_job *job = gp_api_input_read(&self->inputs, frame, &input, error)
                         ? begin_job(self, frame->memory, frame->stream, error)
                         : NULL;
    input.reader.native_stream = job && job->memory == GPIPE_CUDA ? &job->stream : NULL;
    GpJob *started =
        job && check_held(self, &input, error)
            ? gp_executor_submit(self->executor, &input.frame, input.reader, NULL, error)
            : NULL;
    gp_frame_clear(&input.frame);
    if ((job = track_job(self, job, started)) && job->memory == GPIPE_CUDA)
        run_ahead(self, job);
    return job;
}

gpipe_job *gpipe_submit(gpipe_pipeline *self, const gpipe_frame *frame, gpipe_error **error) {
    g_auto(GpApiCall) call = gp_api_enter(backend_of(self));
    GP_LOCKED(&self->lock);
    GError *problem = NULL;
    gpipe_job *job = submit(self, frame, &problem);
    (void)gp_api_succeeded(problem, error);
    return job;
}

/* A flush runs on a slot's own stream, so the host waits for the work before it, and for it. */
static gpipe_job *flush_stage(gpipe_pipeline *self, int node, void *stream, GError **error) {
    int32_t memory =
        gp_executor_holds_on_device(self->executor, node) && !self->loaded.device->uses_host_memory
            ? GPIPE_CUDA
            : GPIPE_HOST;
    gpipe_job *job = begin_job(self, memory, stream, error);
    bool ok = job && (memory != GPIPE_CUDA || backend_of(self)->finish_native(error));
    job = track_job(self, job, ok ? gp_executor_flush(self->executor, node, error) : NULL);
    if (memory == GPIPE_CUDA)
        retire_down_to(self, 0);
    return job;
}

bool gpipe_flush(gpipe_pipeline *self, void *stream, gpipe_job **job, gpipe_error **error) {
    g_auto(GpApiCall) call = gp_api_enter(backend_of(self));
    GP_LOCKED(&self->lock);
    GError *problem = NULL;
    for (int node = 0; node < self->loaded.pipeline->stage_count; node++) {
        if (gp_executor_holds(self->executor, node)) {
            *job = flush_stage(self, node, stream, &problem);
            return gp_api_succeeded(problem, error);
        }
    }
    *job = NULL;
    retire_down_to(self, 0);
    gp_executor_reset(self->executor);
    return gp_api_succeeded(g_steal_pointer(&self->late_error), error);
}

bool gpipe_job_wait(gpipe_job *job, gpipe_error **error) {
    if (!job->is_ready) {
        g_auto(GpApiCall) call = gp_api_enter(backend_of(job->pipeline));
        GP_LOCKED(&job->pipeline->lock);
        while (!job->is_ready)
            retire(job->pipeline);
    }
    return gp_api_succeeded(job->error ? g_error_copy(job->error) : NULL, error);
}

const gpipe_frame *gpipe_job_result(const gpipe_job *job, size_t output) {
    return job->is_ready && output < (size_t)output_count(job->pipeline) &&
                   job->results[output].frame.data
               ? &job->results[output].frame
               : NULL;
}

/* Returns false if the pipeline has been freed, and will reclaim nothing more. */
static bool leave_to_pipeline(gpipe_job *job) {
    gpipe_pipeline *self = job->pipeline;
    GP_LOCKED(&self->freed_lock);
    if (!self->is_closed)
        self->freed = g_slist_prepend(self->freed, job);
    return !self->is_closed;
}

void gpipe_job_free(gpipe_job *job) {
    if (!job)
        return;
    gpipe_pipeline *self = (gpipe_pipeline *)gp_ref(&job->pipeline->owner);
    (void)gpipe_job_wait(job, NULL);
    if (!leave_to_pipeline(job)) {
        g_auto(GpApiCall) call = gp_api_enter(backend_of(self));
        (void)backend_of(self)->bind(self->loaded.device, NULL);
        reclaim(job);
        gp_buffer_pool_trim(self->loaded.device, 0);
    }
    gp_unref(&self->owner);
}
