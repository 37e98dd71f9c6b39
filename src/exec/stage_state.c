#include "exec/stage_state.h"

GpStageState *gp_stage_state_of(GpStageStates *states, int node, const GpStageType *type,
                                GError **error) {
    GpStageState *state = &states->of[node];
    if (state->type)
        return state;
    GpEvent *done = states->device->backend->new_event(states->device, error);
    if (!done)
        return NULL;
    *state =
        (GpStageState){type, g_malloc0(type->state_size), .done = done, .held = g_ptr_array_new()};
    return state;
}

bool gp_stage_state_fit(GpStageState *state, GpStage *stage, GpStream *stream, GError **error) {
    if (!stage->traits.is_ordered || !stage->type->fit_state ||
        (state->fitted_for == stage && stage->has_fitted_state))
        return true;
    state->fitted_for = stage;
    stage->has_fitted_state =
        gp_enqueue(stream, finish, error) &&
        stage->type->fit_state(stage, state->state, gp_stage_state_holds(state), error);
    return stage->has_fitted_state;
}

void gp_stage_states_clear(GpStageStates *states) {
    for (GpStageState *state = states->of; state < states->of + GP_MAX_STAGES; state++) {
        if (!state->type)
            continue;
        if (state->state)
            state->type->clear_state(state->state, states->device);
        for (int i = 0; i < GP_MAX_PORTS; i++)
            gp_device_release(states->device, &state->waiting[i].memory);
        states->device->backend->free_event(state->done);
        g_free(state->state);
        g_ptr_array_unref(state->held);
        gp_frame_clear(&state->last);
        *state = (GpStageState){0};
    }
}

void gp_stage_state_hold(GpStageState *state, const GpFrame *frame, GpTicket *ticket) {
    if (ticket)
        g_ptr_array_add(state->held, gp_ticket_ref(ticket));
    gp_frame_clear(&state->last);
    state->last = gp_frame_ref(frame);
    gp_buffer_clear(&state->last.buffer);
    state->last.buffer.domain = frame->buffer.domain; /* so that a flush finds the same plan */
    state->last.buffer.device = frame->buffer.device;
}

void gp_stage_state_release(GpStageState *state, GpTicket *ticket) {
    for (guint i = 0; i < state->held->len; i++) {
        if (ticket)
            gp_ticket_adopt(ticket, g_ptr_array_index(state->held, i));
        else
            gp_ticket_unref(g_ptr_array_index(state->held, i));
    }
    g_ptr_array_set_size(state->held, 0);
    gp_frame_clear(&state->last);
}

void gp_stage_state_drop(GpStageState *state, bool with_adopted) {
    for (guint i = 0; i < state->held->len; i++)
        (with_adopted ? gp_ticket_drop_with_adopted
                      : gp_ticket_drop)(g_ptr_array_index(state->held, i), GP_INCOMPLETE_GROUP);
    gp_stage_state_release(state, NULL);
}

GpTicket *gp_stage_state_last_held(const GpStageState *state, GpFrame *frame) {
    *frame = gp_frame_ref(&state->last);
    guint count = state->held->len;
    return count ? gp_ticket_ref(g_ptr_array_index(state->held, count - 1)) : NULL;
}

static bool copy_input(GpStream *stream, const void *data, const GpLayout *layout,
                       GpWaitingInput *waiting, GError **error) {
    size_t bytes = gp_layout_bytes(layout);
    /* The stream already waits for the frame before, which may still be using the old buffer. */
    if (bytes > waiting->memory.bytes &&
        !(stream->device->backend->finish(stream, error) &&
          gp_device_reserve(stream->device, &waiting->memory, bytes, error)))
        return false;
    if (!gp_enqueue(stream, copy, waiting->memory.data, data, bytes, GP_ON_DEVICE, error))
        return false;
    waiting->layout = *layout;
    return true;
}

/* Returns whether any input was waiting. */
static bool stop_waiting(GpStageState *state) {
    bool was_waiting = false;
    for (int i = 0; i < GP_MAX_PORTS; i++) {
        was_waiting |= state->waiting[i].layout.rank > 0;
        state->waiting[i].layout = (GpLayout){0};
    }
    return was_waiting;
}

bool gp_stage_states_join_inputs(GpStageStates *states, int node, const GpStage *stage,
                                 GpStream *stream, bool is_held, bool is_flush, const void **in,
                                 GError **error) {
    const GpStageConfig *config = &stage->config;
    GpStageState *state = &states->of[node];
    if (!is_flush && stop_waiting(state))
        gp_warn(stage->warner, "unpaired_frames",
                "one input comes once for each group of frames, so only the group's last frame of "
                "the others is used; give average `running: true`, or group `step: 1`, for a "
                "result of every frame");
    int present = 0, available = 0;
    for (int i = 0; i < config->inputs; i++) {
        present += in[i] != NULL;
        available += in[i] || gp_layout_equal(&state->waiting[i].layout, &config->in[i]);
    }
    if (present == 0 || !is_held)
        return true;
    if (available == config->inputs) {
        for (int i = 0; i < config->inputs; i++)
            in[i] = in[i] ? in[i] : state->waiting[i].memory.data;
        (void)stop_waiting(state);
        return true;
    }
    bool ok = gp_stage_state_of(states, node, stage->type, error) &&
              gp_enqueue(stream, wait, state->done, error);
    for (int i = 0; ok && i < config->inputs; i++)
        ok = !in[i] || copy_input(stream, in[i], &config->in[i], &state->waiting[i], error);
    return ok && gp_enqueue(stream, record, state->done, error);
}
