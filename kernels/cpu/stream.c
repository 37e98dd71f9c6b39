/* A stream is a thread with a queue. It is as asynchronous as a GPU's, so that a missing wait
 * shows without one. */
#include "kernels/cpu/cpu.h"
#include "util/thread.h"

#include <stdalign.h>
#include <time.h>

enum { QUEUE_LENGTH = 256 };

typedef struct {
    GpLoopBody *body;
    size_t items, grain;
    alignas(16) char args[CPU_MAX_ARGS_BYTES];
} Task;

typedef struct {
    GpStream base;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t queued, progressed;
    size_t added, done;
    bool closing;
    GArray *captured; /* if set, the stream has no thread, and its tasks are only kept here */
    Task tasks[QUEUE_LENGTH];
} CpuStream;

struct GpEvent {
    pthread_mutex_t lock;
    pthread_cond_t happened;
    size_t recorded, completed;
    struct timespec time;
};

static void *run_tasks(void *data) {
    CpuStream *stream = data;
    GpThreadPool *pool = ((CpuDevice *)stream->base.device)->pool;
    pthread_mutex_lock(&stream->lock);
    while (stream->done < stream->added || !stream->closing) {
        if (stream->done == stream->added) {
            pthread_cond_wait(&stream->queued, &stream->lock);
            continue;
        }
        const Task *task = &stream->tasks[stream->done % QUEUE_LENGTH];
        pthread_mutex_unlock(&stream->lock);
        gp_thread_pool_run(pool, task->body, task->args, task->items, task->grain);
        pthread_mutex_lock(&stream->lock);
        size_t waiting = stream->added - ++stream->done;
        if (waiting == 0 || waiting == QUEUE_LENGTH - 1)
            pthread_cond_broadcast(&stream->progressed);
    }
    pthread_mutex_unlock(&stream->lock);
    return NULL;
}

GpStream *cpu_new_stream(GpDevice *device, GError **error) {
    CpuStream *stream = g_new0(CpuStream, 1);
    stream->base.device = device;
    pthread_mutex_init(&stream->lock, NULL);
    pthread_cond_init(&stream->queued, NULL);
    pthread_cond_init(&stream->progressed, NULL);
    if (gp_thread_start(&stream->thread, "gpipe-stream", run_tasks, stream, error))
        return &stream->base;
    g_free(stream);
    return NULL;
}

void cpu_free_stream(GpStream *base) {
    CpuStream *stream = (CpuStream *)base;
    pthread_mutex_lock(&stream->lock);
    stream->closing = true;
    pthread_cond_signal(&stream->queued);
    pthread_mutex_unlock(&stream->lock);
    pthread_join(stream->thread, NULL);
    g_free(stream);
}

static void set_task(Task *task, GpLoopBody *body, const void *args, size_t args_bytes,
                     size_t items, size_t grain) {
    task->body = body;
    task->items = items;
    task->grain = MAX(grain, 1);
    memcpy(task->args, args, args_bytes);
}

void cpu_queue(GpStream *base, GpLoopBody *body, const void *args, size_t args_bytes, size_t items,
               size_t grain) {
    CpuStream *stream = (CpuStream *)base;
    if (stream->captured) {
        GArray *tasks = g_array_set_size(stream->captured, stream->captured->len + 1);
        set_task(&g_array_index(tasks, Task, tasks->len - 1), body, args, args_bytes, items, grain);
        return;
    }
    GP_LOCKED(&stream->lock);
    while (stream->added - stream->done == QUEUE_LENGTH)
        pthread_cond_wait(&stream->progressed, &stream->lock);
    set_task(&stream->tasks[stream->added++ % QUEUE_LENGTH], body, args, args_bytes, items, grain);
    pthread_cond_signal(&stream->queued);
}

struct GpReplay {
    GPtrArray *parts; /* an array of tasks for each */
};

GpReplay *cpu_capture(GpStream *stream, int parts, GpEnqueuePart *enqueue, void *data,
                      GError **error) {
    g_autofree CpuStream *recorder = g_new0(CpuStream, 1);
    recorder->base = *stream;
    GpReplay *replay = g_new(GpReplay, 1);
    replay->parts = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (int part = 0; part < parts; part++) {
        recorder->captured = g_array_new(FALSE, FALSE, sizeof(Task));
        g_ptr_array_add(replay->parts, recorder->captured);
        if (!enqueue(data, part, &recorder->base, error)) {
            cpu_free_replay(replay);
            return NULL;
        }
    }
    return replay;
}

/* One thread runs all of a part's tasks. Its scratch is its own, so it counts as their worker 0. */
static void run_parts(const void *args, size_t begin, size_t end, int worker) {
    for (size_t part = begin; part < end; part++) {
        const GArray *tasks = g_ptr_array_index(((const GpReplay *)args)->parts, part);
        for (guint i = 0; i < tasks->len; i++) {
            const Task *task = &g_array_index(tasks, Task, i);
            for (size_t first = 0; first < task->items; first += task->grain)
                task->body(task->args, first, first + MIN(task->grain, task->items - first), 0);
        }
    }
}

bool cpu_replay(GpStream *stream, GpReplay *replay, GError **error) {
    cpu_launch(stream, run_parts, replay, replay->parts->len, 1);
    return true;
}

void cpu_free_replay(GpReplay *replay) {
    g_ptr_array_unref(replay->parts);
    g_free(replay);
}

bool cpu_finish(GpStream *base, GError **error) {
    CpuStream *stream = (CpuStream *)base;
    GP_LOCKED(&stream->lock);
    while (stream->done < stream->added)
        pthread_cond_wait(&stream->progressed, &stream->lock);
    return true;
}

GpEvent *cpu_new_event(GpDevice *device, GError **error) {
    GpEvent *event = g_new0(GpEvent, 1);
    pthread_mutex_init(&event->lock, NULL);
    pthread_cond_init(&event->happened, NULL);
    return event;
}

void cpu_free_event(GpEvent *event) {
    g_free(event);
}

typedef struct {
    GpEvent *event;
    size_t record;
} Mark;

static void complete_event(const void *args, size_t begin, size_t end, int worker) {
    const Mark *mark = args;
    GP_LOCKED(&mark->event->lock);
    clock_gettime(CLOCK_MONOTONIC, &mark->event->time);
    mark->event->completed = MAX(mark->event->completed, mark->record);
    pthread_cond_broadcast(&mark->event->happened);
}

bool cpu_record(GpStream *stream, GpEvent *event, GError **error) {
    Mark mark = {event, ++event->recorded};
    cpu_launch(stream, complete_event, &mark, 1, 1);
    return true;
}

static void await_event(const void *args, size_t begin, size_t end, int worker) {
    const Mark *mark = args;
    GP_LOCKED(&mark->event->lock);
    while (mark->event->completed < mark->record)
        pthread_cond_wait(&mark->event->happened, &mark->event->lock);
}

bool cpu_wait(GpStream *stream, GpEvent *event, GError **error) {
    Mark mark = {event, event->recorded};
    cpu_launch(stream, await_event, &mark, 1, 1);
    return true;
}

bool cpu_elapsed_ms(GpEvent *start, GpEvent *end, double *ms, GError **error) {
    *ms = (double)(end->time.tv_sec - start->time.tv_sec) * 1e3 +
          (double)(end->time.tv_nsec - start->time.tv_nsec) * 1e-6;
    return true;
}
