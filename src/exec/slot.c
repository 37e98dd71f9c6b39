#include "exec/slot.h"

/* For fewer frames, a replay saves too little to pay for its making. */
enum { LEAST_REPLAYED = 8 };

/* The device writes a result where the first sink that shares it needs it. */
static GpShareGroup share_group_of(const GpSlot *slot, const GpPlan *plan, int buffer) {
    bool is_on_device = plan->buffers[buffer].domain == GP_MEMORY_DEVICE;
    for (int i = 0; slot->share_groups && i < plan->pipeline->sink_count; i++) {
        const GpValue *value = gp_plan_value(plan, plan->sink_values[i]);
        if (slot->share_groups[i] != GP_PRIVATE && value->delivered && value->buffer == buffer &&
            (plan->device_sinks >> i & 1) == is_on_device)
            return slot->share_groups[i];
    }
    return GP_PRIVATE;
}

static size_t bytes_for(size_t lane_bytes, int lanes) {
    return (size_t)(lanes - 1) * gp_plan_lane_step(lane_bytes) + lane_bytes;
}

static bool buffer_has_room(const GpSlot *slot, const GpPlan *plan, int index, int lanes) {
    const GpPooledBuffer *buffer = slot->buffers[index];
    return buffer && buffer->domain == plan->buffers[index].domain &&
           buffer->memory.bytes >= bytes_for(plan->buffers[index].bytes, lanes);
}

static bool scratch_has_room(const GpSlot *slot, const GpPlan *plan, int lanes) {
    return slot->host_scratch.bytes >= bytes_for(plan->host_scratch_bytes, lanes) &&
           slot->arena.bytes >= bytes_for(plan->arena_bytes, lanes);
}

bool gp_slot_has_room(const GpSlot *slot, const GpPlan *plan, int lanes) {
    for (int i = 0; i < plan->buffer_count; i++)
        if (!buffer_has_room(slot, plan, i, lanes))
            return false;
    return scratch_has_room(slot, plan, lanes);
}

/* They hold the addresses of the slot's memory. */
static void forget_replays(GpSlot *slot) {
    for (int i = 0; i < GP_BATCH_SIZES; i++)
        if (slot->replays[i])
            slot->device->backend->free_replay(g_steal_pointer(&slot->replays[i]));
}

static bool fit_buffers(GpSlot *slot, const GpPlan *plan, int lanes, GError **error) {
    for (int i = 0; i < plan->buffer_count; i++) {
        GpShareGroup share_group = share_group_of(slot, plan, i);
        if (buffer_has_room(slot, plan, i, lanes) && gp_other_refs(&slot->buffers[i]->owner) == 0 &&
            slot->buffers[i]->share_group == share_group)
            continue;
        if (i == 0 && gp_plan_value(plan, 0)->storage == GP_IN_INPUT)
            forget_replays(slot);
        gp_unref((GpRefCount *)slot->buffers[i]);
        size_t bytes = bytes_for(plan->buffers[i].bytes, lanes);
        slot->buffers[i] =
            gp_buffer_pool_take(slot->device, plan->buffers[i].domain, bytes, share_group, error);
        if (!slot->buffers[i])
            return false;
    }
    return true;
}

static char *part_of(const GpAllocation *memory, size_t lane_bytes, int lane) {
    return memory->data ? (char *)memory->data + (size_t)lane * gp_plan_lane_step(lane_bytes)
                        : NULL;
}

GpLane *gp_slot_open_lane(GpSlot *slot, int index) {
    GpLane *lane = &slot->lanes[index];
    lane->plan = slot->plan;
    lane->stream = slot->stream;
    lane->states = slot->states;
    lane->events = index == 0 && !slot->is_untimed ? (GpEvent **)slot->events->pdata : NULL;
    lane->arena = part_of(&slot->arena, slot->plan->arena_bytes, index);
    lane->host_scratch = part_of(&slot->host_scratch, slot->plan->host_scratch_bytes, index);
    lane->buffers = slot->buffers;
    lane->index = index;
    lane->device_input = slot->plan->input_is_on_device ? NULL : gp_lane_buffer(lane, 0);
    lane->leaves_copies = false;
    gp_lane_reset(lane);
    return lane;
}

bool gp_slot_fit(GpSlot *slot, GpPlan *plan, int lanes, GError **error) {
    const GpBackend *backend = slot->device->backend;
    if (!slot->stream && !(slot->stream = backend->new_stream(slot->device, error)))
        return false;
    if (!slot->events) {
        slot->events = g_ptr_array_new_with_free_func((GDestroyNotify)backend->free_event);
        slot->arrays = g_ptr_array_new_with_free_func((GDestroyNotify)gp_unref);
        slot->lanes = g_new0(GpLane, GP_MAX_BATCH);
    }
    if (plan != slot->plan || !scratch_has_room(slot, plan, lanes))
        forget_replays(slot);
    g_ptr_array_set_size(slot->arrays, 0);
    for (guint i = 0; i < plan->operands->len; i++)
        if (gp_plan_operand(plan, i)->array)
            g_ptr_array_add(slot->arrays, gp_ref(&gp_plan_operand(plan, i)->array->owner));
    while (!slot->is_untimed && slot->events->len < 2 * plan->launches->len) {
        GpEvent *event = backend->new_event(slot->device, error);
        if (!event)
            return false;
        g_ptr_array_add(slot->events, event);
    }
    gp_plan_ref(plan);
    gp_plan_unref(slot->plan);
    slot->plan = plan;
    slot->has_packed_input = false;
    bool ok =
        gp_device_reserve(slot->device, &slot->arena, bytes_for(plan->arena_bytes, lanes), error) &&
        gp_pinned_reserve(slot->device, &slot->host_scratch,
                          bytes_for(plan->host_scratch_bytes, lanes), error) &&
        fit_buffers(slot, plan, lanes, error);
    if (ok)
        gp_slot_open_lane(slot, 0);
    return ok;
}

void gp_slot_clear(GpSlot *slot) {
    if (slot->stream)
        slot->device->backend->free_stream(g_steal_pointer(&slot->stream));
    forget_replays(slot);
    for (int i = 0; slot->lanes && i < GP_MAX_BATCH; i++)
        gp_lane_clear(&slot->lanes[i]);
    g_clear_pointer(&slot->lanes, g_free);
    g_clear_pointer(&slot->events, g_ptr_array_unref);
    g_clear_pointer(&slot->arrays, g_ptr_array_unref);
    g_clear_pointer(&slot->plan, gp_plan_unref);
    gp_device_release(slot->device, &slot->arena);
    gp_device_release(slot->device, &slot->aligned_input);
    gp_device_release(slot->device, &slot->packed_input);
    gp_pinned_release(slot->device, &slot->host_scratch);
    for (size_t i = 0; i < G_N_ELEMENTS(slot->buffers); i++)
        gp_unref((GpRefCount *)g_steal_pointer(&slot->buffers[i]));
}

static bool load_from_device(GpSlot *slot, const void *data, GpFrameReader reader, GError **error) {
    const GpValue *source = gp_plan_value(slot->plan, 0);
    if (reader.native_stream)
        slot->device->backend->enter_native(slot->stream, *reader.native_stream);
    if (reader.strided ||
        ((uintptr_t)data % slot->device->input_alignment != 0 && source->last_use >= 0)) {
        if (!gp_device_reserve(slot->device, &slot->aligned_input,
                               gp_round_up(source->bytes, GP_ALIGNMENT), error))
            return false;
        GpGatherArgs args = reader.strided ? *reader.strided : (GpGatherArgs){0};
        args.out = slot->aligned_input.data;
        if (!(reader.strided ? gp_enqueue(slot->stream, gather, &args, error)
                             : gp_enqueue(slot->stream, copy, args.out, data, source->bytes,
                                          GP_ON_DEVICE, error)))
            return false;
        data = args.out;
    }
    slot->lanes->device_input = data;
    GpDirection direction =
        slot->plan->buffers[source->buffer].domain == GP_MEMORY_DEVICE ? GP_ON_DEVICE : GP_DOWNLOAD;
    return !source->delivered ||
           gp_enqueue(slot->stream, copy, gp_lane_buffer(slot->lanes, source->buffer), data,
                      source->bytes, direction, error);
}

bool gp_slot_read_input(const GpLane *lane, GpFrame *frame, GpFrameReader reader, GError **error) {
    if (frame->buffer.data) {
        memcpy(gp_lane_buffer(lane, 0), frame->buffer.data, gp_plan_value(lane->plan, 0)->bytes);
        gp_buffer_clear(&frame->buffer);
        return true;
    }
    const GpBackend *backend = lane->stream->device->backend;
    backend->begin_range("read");
    bool ok = reader.read ? reader.read(reader.from, gp_lane_buffer(lane, 0), error)
                          : gp_fail(error, GP_ERROR_DATA, "the frame has no data");
    backend->end_range();
    return ok;
}

/* The head comes back to say whether a block was damaged. Stages with state wait to hear that,
 * since they would keep the wrong values. */
static bool load_packed(GpSlot *slot, const GpValue *source, GError **error) {
    GpPacked *packed = (GpPacked *)gp_lane_buffer(slot->lanes, 0);
    if (!gp_device_reserve(slot->device, &slot->packed_input, source->bytes, error))
        return false;
    GpUnpackArgs args = {*packed, slot->packed_input.data,
                         (uint8_t *)gp_lane_device_data(slot->lanes, source)};
    slot->has_packed_input = true;
    return gp_enqueue(slot->stream, copy, args.in, packed, args.head.bytes, GP_UPLOAD, error) &&
           gp_enqueue(slot->stream, unpack, &args, error) &&
           gp_enqueue(slot->stream, copy, packed, args.in, sizeof *packed, GP_DOWNLOAD, error) &&
           (!slot->plan->pipeline->stateful_stage || gp_slot_finish(slot, error));
}

/* A result cannot stay in the caller's memory, which the caller needs back. */
bool gp_slot_load_input(GpSlot *slot, GpFrame *frame, GpFrameReader reader, GError **error) {
    if (slot->plan->input_is_on_device)
        return load_from_device(slot, frame->buffer.data, reader, error);
    GpLane *lane = slot->lanes;
    const GpValue *source = gp_plan_value(slot->plan, 0);
    bool is_result = source->delivered && source->storage != GP_IN_BUFFER;
    if (!frame->buffer.data && source->storage == GP_IN_ARENA && !is_result && reader.read_packed &&
        reader.read_packed(reader.from, gp_lane_buffer(lane, 0), source->bytes))
        return load_packed(slot, source, error);
    if (frame->buffer.data && frame->buffer.domain == GP_MEMORY_PINNED && !is_result &&
        (source->storage != GP_IN_INPUT || (uintptr_t)frame->buffer.data % GP_ALIGNMENT == 0))
        lane->device_input = frame->buffer.data;
    else if (!gp_slot_read_input(lane, frame, reader, error))
        return false;
    return source->storage == GP_IN_INPUT ||
           gp_enqueue(slot->stream, copy, gp_lane_device_data(lane, source), lane->device_input,
                      source->bytes, GP_UPLOAD, error);
}

/* Copies `bytes` for each lane between the arena and host memory whose lanes have `host_bytes`. The
 * pointers are the first lane's. */
static bool copy_lanes(GpSlot *slot, int count, char *host, size_t host_bytes, char *device,
                       size_t bytes, GpDirection direction, GError **error) {
    GpRows on_host = {host, gp_plan_lane_step(host_bytes)},
           on_device = {device, gp_plan_lane_step(slot->plan->arena_bytes)};
    return bytes == 0 ||
           gp_enqueue(slot->stream, copy_rows, direction == GP_UPLOAD ? on_device : on_host,
                      direction == GP_UPLOAD ? on_host : on_device, bytes, (size_t)count, direction,
                      error);
}

/* The tables' lengths and the program's counts. */
static bool copy_counts(GpSlot *slot, int count, GpDirection direction, GError **error) {
    const GpPlan *plan = slot->plan;
    return copy_lanes(slot, count, slot->lanes->host_scratch, plan->host_scratch_bytes,
                      slot->lanes->arena, plan->counts_offset + plan->counts_bytes, direction,
                      error);
}

static bool copy_value(GpSlot *slot, int count, const GpValue *value, GpDirection direction,
                       GError **error) {
    return value->storage != GP_IN_ARENA ||
           copy_lanes(slot, count, gp_lane_buffer(slot->lanes, value->buffer), value->bytes,
                      gp_lane_device_data(slot->lanes, value), gp_first_download_bytes(value),
                      direction, error);
}

bool gp_slot_begin_batch(GpSlot *slot, int count, GError **error) {
    const GpPlan *plan = slot->plan;
    bool clears_counts = plan->keeps_results && plan->counts_bytes > 0;
    for (GpLane *lane = slot->lanes; lane < slot->lanes + count; lane++) {
        lane->leaves_copies = plan->keeps_results;
        if (clears_counts)
            memset(lane->host_scratch, 0, plan->counts_offset + plan->counts_bytes);
    }
    return copy_value(slot, count, gp_plan_value(plan, 0), GP_UPLOAD, error) &&
           (!clears_counts || copy_counts(slot, count, GP_UPLOAD, error));
}

typedef struct {
    GpSlot *slot;
    const GpFrame *frame;
} Capture;

static bool capture_lane(void *data, int part, GpStream *stream, GError **error) {
    const Capture *capture = data;
    GpLane *lane = &capture->slot->lanes[part + 1];
    lane->stream = stream;
    bool ok = gp_lane_run_steps(lane, capture->frame, GP_SOURCE, error);
    lane->stream = capture->slot->stream;
    return ok;
}

/* Work that cannot be captured is queued as usual, which also reports any real failure. */
bool gp_slot_replay(GpSlot *slot, int count, const GpFrame *first, int *next, GError **error) {
    *next = 1;
    if (count < LEAST_REPLAYED || !slot->plan->can_replay)
        return true;
    int size = g_bit_nth_msf((gulong)count, -1), lanes = 1 << size;
    if (!slot->replays[size]) {
        g_autoptr(GError) problem = NULL;
        slot->replays[size] = gp_enqueue(slot->stream, capture, lanes - 1, capture_lane,
                                         &(Capture){slot, first}, &problem);
        if (!slot->replays[size]) {
            g_debug("%s", problem->message);
            slot->plan->can_replay = false;
            return true;
        }
    }
    for (; *next < lanes; ++*next)
        gp_lane_copy_outcome(&slot->lanes[*next], slot->lanes);
    return gp_enqueue(slot->stream, replay, slot->replays[size], error);
}

bool gp_slot_end_batch(GpSlot *slot, int count, GError **error) {
    const GpPlan *plan = slot->plan;
    if (!plan->keeps_results)
        return true;
    for (int i = 1; i < (int)plan->values->len; i++)
        if (gp_plan_value(plan, i)->delivered &&
            !copy_value(slot, count, gp_plan_value(plan, i), GP_DOWNLOAD, error))
            return false;
    return copy_counts(slot, count, GP_DOWNLOAD, error);
}

bool gp_slot_finish(GpSlot *slot, GError **error) {
    return slot->device->backend->leave_native(slot->stream, error) &&
           slot->device->backend->finish(slot->stream, error) &&
           (!slot->has_packed_input || !((GpPacked *)gp_lane_buffer(slot->lanes, 0))->is_damaged ||
            gp_fail(error, GP_ERROR_DATA, "a compressed block is damaged"));
}
