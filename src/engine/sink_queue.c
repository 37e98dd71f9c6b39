#include "engine/sink_queue.h"

/* The engine puts items in the queue, and the queue's own thread passes them to the sink in order.
 * `lock` guards the items and their counts, and is not held while that thread writes.
 *
 * A sink that keeps up reads results in the pinned buffers that they were downloaded to. One that
 * falls behind gets copies in ordinary memory, which bounds pinned memory and frees the slots. */
enum { MAX_BUFFER_REFS = 8, ALWAYS_COPIED_BYTES = 8192, MARKER_BYTES = 512 };

/* A result on the device is never copied, so even a small one keeps a whole shared buffer. */
enum { LEAST_DEVICE_BYTES = 4 << 20 };

typedef struct {
    enum { RESULT, NO_RESULT, END_OF_SERIES, END_OF_STRIP, END_OF_BROKEN_STRIP, NEW_SINK } kind;
    size_t bytes;
    GpFrame frame;
    GpTicket *ticket;
    GpSink *sink;
    GpInputPlace place; /* these two are for the sink's `skip_frame` */
    bool is_final;
} Item;

typedef struct {
    GpRefCount owner;
    GpRefCount *buffer, *refs;
} BufferRef;

/* Items with their counts. */
typedef struct {
    GQueue items;
    size_t frames, bytes;
} Items;

struct GpSinkQueue {
    GpRefCount refs; /* one for the queue's owner, and one for each BufferRef */
    GpSink *sink;    /* the sink that the thread is writing to */
    GpSharing sharing;
    bool joins_strips, follows_inputs;
    GpCancel cancel;
    const GpDevice *device;
    GpFrameStats *stats;
    pthread_t thread;
    /* For gp_sink_queue_put: the latest meta, and what a frame with it takes besides its data. */
    json_t *weighed_meta;
    size_t overhead_bytes;
    /* Until the next commit: what the engine has added, and the buffer that those results share. */
    Items added;
    BufferRef *batch_buffer;

    pthread_mutex_t lock;
    pthread_cond_t filled, emptied;
    GQueue items; /* the head stays while it is being handled */
    GpSinkLimits limits;
    size_t frames, bytes, new_sinks;
    uint64_t handled;
    bool unbounded, closing, closed;
};

static void release_ref(GpRefCount *owner) {
    gp_unref(((BufferRef *)owner)->buffer);
    gp_unref(((BufferRef *)owner)->refs);
    g_free(owner);
}

/* Turns the frame's reference to a slot's buffer into one that the queue counts, or into a copy. */
static bool keep_data(GpSinkQueue *queue, GpFrame *frame, GError **error) {
    BufferRef *ref = queue->batch_buffer;
    if (frame->buffer.domain == GP_MEMORY_DEVICE)
        return true;
    if (gp_layout_bytes(&frame->layout) <= ALWAYS_COPIED_BYTES ||
        (!ref && gp_other_refs(&queue->refs) >= MAX_BUFFER_REFS))
        return gp_frame_allocate(frame, frame->buffer.data, error);
    if (!ref) {
        ref = queue->batch_buffer = g_new(BufferRef, 1);
        *ref = (BufferRef){{1, release_ref}, gp_ref(frame->buffer.owner), gp_ref(&queue->refs)};
    }
    gp_unref(frame->buffer.owner);
    frame->buffer.owner = gp_ref(&ref->owner);
    return true;
}

static void write_result(GpSinkQueue *queue, Item *item) {
    g_autoptr(GError) error = NULL;
    const GpBackend *backend = queue->device->backend;
    backend->begin_range("write");
    if (queue->sink->type->write(queue->sink, &item->frame, item->ticket, &error))
        gp_frame_stats_add_written(queue->stats, gp_layout_bytes(&item->frame.layout));
    else
        (error->code == GP_ERROR_STOPPED ? gp_ticket_lose : gp_ticket_fail)(item->ticket,
                                                                            error->message);
    backend->end_range();
    gp_frame_clear(&item->frame);
    gp_ticket_unref(item->ticket);
}

static void handle(GpSinkQueue *queue, Item *item) {
    GpSink *sink = queue->sink;
    if (item->kind == RESULT) {
        write_result(queue, item);
    } else if (item->kind == NO_RESULT) {
        sink->type->skip_frame(sink, item->place, item->is_final);
        gp_input_unref(item->place.input);
    } else if (item->kind == END_OF_SERIES) {
        if (sink->type->end_series)
            sink->type->end_series(sink);
    } else if (item->kind != NEW_SINK) {
        sink->type->end_strip(sink, item->kind == END_OF_STRIP);
    } else {
        queue->sink = item->sink;
        queue->sink->cancel = &queue->cancel;
        if (sink->type->hand_over)
            sink->type->hand_over(sink, queue->sink);
        sink->type->close(sink);
    }
}

/* Removes the item that is `done`, if any, and waits for the next. Returns NULL once the queue is
 * closed and empty. */
static Item *next_item(GpSinkQueue *queue, Item *done) {
    GP_LOCKED(&queue->lock);
    if (done) {
        queue->bytes -= done->bytes;
        queue->frames -= done->kind == RESULT;
        queue->new_sinks -= done->kind == NEW_SINK;
        queue->handled++;
        g_free(g_queue_pop_head(&queue->items));
        pthread_cond_broadcast(&queue->emptied);
    }
    while (g_queue_is_empty(&queue->items) && !queue->closing)
        pthread_cond_wait(&queue->filled, &queue->lock);
    return g_queue_peek_head(&queue->items);
}

/* Whether the item that is being handled is the only one. */
static bool is_last_item(GpSinkQueue *queue) {
    GP_LOCKED(&queue->lock);
    return queue->items.length == 1;
}

static void *run(void *data) {
    GpSinkQueue *queue = data;
    for (Item *item = NULL; (item = next_item(queue, item));) {
        handle(queue, item);
        if (queue->sink->type->on_idle && is_last_item(queue))
            queue->sink->type->on_idle(queue->sink);
    }
    queue->sink->type->close(queue->sink);
    GP_LOCKED(&queue->lock);
    queue->closed = true;
    return NULL;
}

static void release(GpRefCount *queue) {
    g_free(queue);
}

GpSinkQueue *gp_sink_queue_new(GpSink *sink, GpSinkLimits limits, const GpDevice *device,
                               GpFrameStats *stats, GError **error) {
    GpSinkQueue *queue = g_new(GpSinkQueue, 1);
    *queue = (GpSinkQueue){{1, release},
                           sink,
                           sink->sharing,
                           sink->type->end_strip != NULL,
                           sink->type->skip_frame != NULL,
                           .device = device,
                           .stats = stats,
                           .limits = limits,
                           .lock = GP_BRIEF_LOCK,
                           .filled = PTHREAD_COND_INITIALIZER,
                           .emptied = PTHREAD_COND_INITIALIZER};
    sink->cancel = &queue->cancel;
    if (gp_thread_start(&queue->thread, "gpipe-sink", run, queue, error))
        return queue;
    sink->type->close(sink);
    g_free(queue);
    return NULL;
}

static void add(Items *items, Item item) {
    g_queue_push_tail(&items->items, g_memdup2(&item, sizeof item));
    items->bytes += item.bytes;
    items->frames += item.kind == RESULT;
}

/* Moves all of `items` to the queue. */
static void push_all(GpSinkQueue *queue, Items *items) {
    pthread_mutex_lock(&queue->lock);
    for (GList *link; (link = g_queue_pop_head_link(&items->items));) {
        g_queue_push_tail_link(&queue->items, link);
        queue->new_sinks += ((const Item *)link->data)->kind == NEW_SINK;
    }
    queue->bytes += items->bytes;
    queue->frames += items->frames;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->filled);
    *items = (Items){0};
}

static void push(GpSinkQueue *queue, Item item) {
    Items one = {0};
    add(&one, item);
    push_all(queue, &one);
}

void gp_sink_queue_commit(GpSinkQueue *queue) {
    gp_unref((GpRefCount *)g_steal_pointer(&queue->batch_buffer));
    if (queue->added.items.length > 0)
        push_all(queue, &queue->added);
}

static bool must_drop(GpSinkQueue *queue, size_t bytes) {
    GP_LOCKED(&queue->lock);
    return queue->limits.when_full == GP_SINK_DROPS && queue->frames + queue->added.frames > 0 &&
           queue->bytes + queue->added.bytes + bytes > queue->limits.queue_bytes;
}

/* Writes on the caller's thread. With no items the sink's thread is idle, and holding the lock
 * keeps it so. */
static bool write_at_once(GpSinkQueue *queue, const GpFrame *frame, GpTicket *ticket) {
    GP_LOCKED(&queue->lock);
    bool written = g_queue_is_empty(&queue->items) && queue->sink->type->try_write &&
                   queue->sink->type->try_write(queue->sink, frame, ticket);
    queue->handled += written;
    return written;
}

/* Results often share their meta, so it is weighed only when it changes. */
static size_t weight_of(GpSinkQueue *queue, const GpFrame *result) {
    size_t bytes = gp_layout_bytes(&result->layout);
    if (!queue->overhead_bytes || result->meta != queue->weighed_meta) {
        json_decref(queue->weighed_meta);
        queue->weighed_meta = json_incref(result->meta);
        queue->overhead_bytes = gp_frame_weight(result) - bytes;
    }
    if (result->buffer.domain == GP_MEMORY_DEVICE)
        bytes = MAX(bytes, LEAST_DEVICE_BYTES);
    return bytes + queue->overhead_bytes;
}

void gp_sink_queue_put(GpSinkQueue *queue, const GpFrame *result, GpTicket *ticket, bool at_once) {
    Item item = {RESULT, .bytes = weight_of(queue, result)};
    if (must_drop(queue, item.bytes)) {
        gp_ticket_drop(ticket, GP_SINK_FULL);
        return;
    }
    g_autoptr(GError) error = NULL;
    item.frame = gp_frame_ref(result);
    if (!keep_data(queue, &item.frame, &error)) {
        gp_ticket_fail(ticket, error->message);
    } else if (at_once && write_at_once(queue, &item.frame, ticket)) {
        gp_frame_stats_add_written(queue->stats, gp_layout_bytes(&result->layout));
    } else {
        item.ticket = gp_ticket_ref(ticket);
        add(&queue->added, item);
        return;
    }
    gp_frame_clear(&item.frame);
}

void gp_sink_queue_skip_frame(GpSinkQueue *queue, GpInputPlace place, bool is_final) {
    if (!queue->follows_inputs)
        return;
    gp_input_ref(place.input);
    add(&queue->added,
        (Item){NO_RESULT, .bytes = MARKER_BYTES, .place = place, .is_final = is_final});
}

static bool ends_a_series(GpSinkQueue *queue) {
    GP_LOCKED(&queue->lock);
    const Item *last = g_queue_peek_tail(&queue->items);
    return last && last->kind == END_OF_SERIES;
}

void gp_sink_queue_end_series(GpSinkQueue *queue) {
    if (!must_drop(queue, MARKER_BYTES) || !ends_a_series(queue))
        push(queue, (Item){END_OF_SERIES, .bytes = MARKER_BYTES});
}

void gp_sink_queue_end_strip(GpSinkQueue *queue, bool is_whole) {
    if (queue->joins_strips)
        push(queue, (Item){is_whole ? END_OF_STRIP : END_OF_BROKEN_STRIP, .bytes = MARKER_BYTES});
}

void gp_sink_queue_wait_for_room(GpSinkQueue *queue) {
    GP_LOCKED(&queue->lock);
    while (queue->limits.when_full == GP_SINK_BLOCKS && !queue->unbounded &&
           queue->bytes > queue->limits.queue_bytes)
        pthread_cond_wait(&queue->emptied, &queue->lock);
}

GpSharing gp_sink_queue_sharing(const GpSinkQueue *queue) {
    return queue->sharing;
}

void gp_sink_queue_set_unbounded(GpSinkQueue *queue, bool unbounded) {
    GP_LOCKED(&queue->lock);
    queue->unbounded = unbounded;
    pthread_cond_broadcast(&queue->emptied);
}

void gp_sink_queue_replace_sink(GpSinkQueue *queue, GpSink *sink, GpSinkLimits limits) {
    queue->sharing = sink->sharing;
    push(queue, (Item){NEW_SINK, .sink = sink});
    GP_LOCKED(&queue->lock);
    queue->limits = limits;
}

void gp_sink_queue_close(GpSinkQueue *queue) {
    GP_LOCKED(&queue->lock);
    queue->closing = true;
    pthread_cond_signal(&queue->filled);
}

void gp_sink_queue_cancel(GpSinkQueue *queue) {
    queue->cancel.is_requested = true;
}

void gp_sink_queue_free(GpSinkQueue *queue) {
    if (!queue)
        return;
    gp_sink_queue_close(queue);
    pthread_join(queue->thread, NULL);
    json_decref(queue->weighed_meta);
    gp_unref(&queue->refs);
}

GpSinkQueueState gp_sink_queue_state(GpSinkQueue *queue) {
    GP_LOCKED(&queue->lock);
    return (GpSinkQueueState){queue->frames,
                              queue->bytes,
                              queue->handled,
                              queue->limits.when_full == GP_SINK_DROPS,
                              queue->cancel.is_waiting,
                              queue->new_sinks > 0,
                              queue->closed,
                              queue->limits.queue_bytes};
}
