/* A sink with a bounded queue of results and a thread that writes them. It outlives the engine, so
 * a reload does not wait for a slow consumer. */
#pragma once

#include "io/sink.h"
#include "kernels/buffer_pool.h"

typedef struct GpSinkQueue GpSinkQueue;

/* Starts the thread. Takes over `sink`, and closes it on failure. */
GpSinkQueue *gp_sink_queue_new(GpSink *sink, GpSinkLimits limits, const GpDevice *device,
                               GpFrameStats *stats, GError **error);

/* These six are for the engine. Putting never blocks: `result` is queued or dropped. With
 * `at_once`, an idle sink writes the result on the caller's thread if it can do so without waiting.
 * Otherwise the sink gets what `put` and `skip_frame` have added at the next `commit`, so that a
 * batch wakes its thread once. The engine then waits for room while it still holds the slot. */
void gp_sink_queue_put(GpSinkQueue *queue, const GpFrame *result, GpTicket *ticket, bool at_once);
void gp_sink_queue_skip_frame(GpSinkQueue *queue, GpInputPlace place, bool is_final);
void gp_sink_queue_commit(GpSinkQueue *queue);
void gp_sink_queue_end_series(GpSinkQueue *queue);
void gp_sink_queue_end_strip(GpSinkQueue *queue, bool is_whole);
void gp_sink_queue_wait_for_room(GpSinkQueue *queue);

/* The share group of the newest sink. Call it on the thread that replaces sinks. */
GpSharing gp_sink_queue_sharing(const GpSinkQueue *queue);

/* While `unbounded` is set, gp_sink_queue_wait_for_room ignores the queue's limit, so that an
 * engine that is draining cannot hang on a slow sink. */
void gp_sink_queue_set_unbounded(GpSinkQueue *queue, bool unbounded);

/* `sink` takes over once the results queued so far are written. */
void gp_sink_queue_replace_sink(GpSinkQueue *queue, GpSink *sink, GpSinkLimits limits);

/* Has the thread close the sink once the queue is empty. Returns at once. */
void gp_sink_queue_close(GpSinkQueue *queue);

/* From now on, a result that would have to wait for a consumer is lost. */
void gp_sink_queue_cancel(GpSinkQueue *queue);

/* Closes the queue, waits for its thread, and frees it. */
void gp_sink_queue_free(GpSinkQueue *queue);

typedef struct {
    size_t frames, bytes; /* in the queue */
    uint64_t handled;     /* items finished so far */
    bool drops, awaits_consumer, has_earlier_sink, is_closed;
    size_t limit_bytes;
} GpSinkQueueState;

GpSinkQueueState gp_sink_queue_state(GpSinkQueue *queue);
