#include "engine/engine.h"

#include "core/queue.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A frame on its way through a slot. NULL in a queue ends the thread that reads it. */
typedef struct {
    GpSlot *slot;
    GpTicket *ticket;
    GpFrame frame;
    GpFrame *results; /* one for each sink; they borrow the frame's input */
    atomic_int users;
} Flight;

typedef struct {
    GpEngine *engine;
    int index;
    GpQueue queue;
    pthread_t thread;
} Outlet;

struct GpEngine {
    GpEngineSetup setup;
    GpHistories histories;
    GpSlotPool *pool;
    Flight flights[GP_MAX_SLOTS];
    GpQueue on_device;
    pthread_t feeder, collector;
    Outlet outlets[GP_MAX_SINKS];
    int started_outlets;
    atomic_bool stopping;
    _Atomic(GError *) device_error;
    int done_fd;
};

static const GpBackend *backend_of(const GpEngine *engine) {
    return engine->setup.device->backend;
}

/* Takes `error`. `ticket` may be NULL. */
static void fail(GpEngine *engine, GpTicket *ticket, GError *error) {
    if (ticket)
        gp_ticket_fail(ticket, error->message);
    GError *none = NULL;
    if (error->code == GP_ERROR_DEVICE &&
        atomic_compare_exchange_strong(&engine->device_error, &none, error))
        gp_engine_stop(engine);
    else
        g_error_free(error);
}

static void bind_device(GpEngine *engine) {
    GError *error = NULL;
    if (!backend_of(engine)->bind(engine->setup.device, &error))
        fail(engine, NULL, error);
}

static void leave(GpEngine *engine, Flight *flight) {
    if (atomic_fetch_sub(&flight->users, 1) > 1)
        return;
    gp_ticket_unref(flight->ticket);
    gp_slot_pool_give_back(engine->pool, flight->slot);
}

static void *run_outlet(void *data) {
    Outlet *outlet = data;
    GpEngine *engine = outlet->engine;
    GpSink *sink = engine->setup.sinks[outlet->index];
    for (Flight *flight; (flight = gp_queue_pop(&outlet->queue));) {
        GError *error = NULL;
        backend_of(engine)->begin_range("write");
        if (!sink->type->write(sink, &flight->results[outlet->index], flight->ticket, &error))
            fail(engine, flight->ticket, error);
        backend_of(engine)->end_range();
        leave(engine, flight);
    }
    if (sink->type->end_series)
        sink->type->end_series(sink);
    return NULL;
}

static void stop_outlets(GpEngine *engine) {
    for (int i = 0; i < engine->started_outlets; i++)
        gp_queue_push(&engine->outlets[i].queue, NULL);
    for (int i = 0; i < engine->started_outlets; i++)
        pthread_join(engine->outlets[i].thread, NULL);
}

static void hand_to_sinks(GpEngine *engine, Flight *flight) {
    const GpPipeline *pipeline = engine->setup.pipeline;
    for (int i = 0; i < pipeline->sink_count; i++) {
        if (gp_slot_has(flight->slot,
                        gp_plan_port_value(flight->slot->plan, pipeline->sinks[i].from))) {
            atomic_fetch_add(&flight->users, 1);
            gp_queue_push(&engine->outlets[i].queue, flight);
        }
    }
}

static void *run_collector(void *data) {
    GpEngine *engine = data;
    const GpPipeline *pipeline = engine->setup.pipeline;
    bind_device(engine);
    for (Flight *flight; (flight = gp_queue_pop(&engine->on_device));) {
        GError *error = NULL;
        GpStageTotals totals[GP_MAX_STAGES] = {0};
        if (gp_slot_finish(flight->slot, &error) &&
            gp_slot_conclude(flight->slot, &flight->frame, totals, &error)) {
            gp_accounts_add_totals(engine->setup.accounts, totals, pipeline->stage_count);
            hand_to_sinks(engine, flight);
        } else {
            fail(engine, flight->ticket, error);
        }
        leave(engine, flight);
    }
    stop_outlets(engine);
    (void)eventfd_write(engine->done_fd, 1);
    return NULL;
}

/* On the feeder, which is the only thread that counts references to meta. */
static void clear_flight(const GpEngine *engine, Flight *flight) {
    gp_frame_clear(&flight->frame);
    for (int i = 0; flight->results && i < engine->setup.pipeline->sink_count; i++)
        g_clear_pointer(&flight->results[i].meta, json_decref);
}

static void describe_results(const GpEngine *engine, Flight *flight) {
    const GpPipeline *pipeline = engine->setup.pipeline;
    const GpPlan *plan = flight->slot->plan;
    for (int i = 0; i < pipeline->sink_count; i++) {
        int value = gp_plan_port_value(plan, pipeline->sinks[i].from);
        flight->results[i] = flight->frame;
        flight->results[i].layout = gp_plan_value(plan, value)->layout;
        flight->results[i].data = gp_slot_host_data(flight->slot, value);
    }
    gp_plan_derive_meta(plan, flight->frame.meta, flight->results);
}

static bool fill_slot(GpEngine *engine, GpSlot *slot, GError **error) {
    GpSource *source = engine->setup.source;
    backend_of(engine)->begin_range("read");
    bool ok = source->type->read(source, gp_slot_host_data(slot, 0), error);
    backend_of(engine)->end_range();
    return ok && gp_slot_upload(slot, error);
}

/* A frame that a stage withholds is not out until the result that it went into is. */
static void pass_on_tickets(GpEngine *engine, const GpSlot *slot, const GpFrame *frame,
                            GpTicket *ticket) {
    for (int index = 0; index < gp_plan_step_count(slot->plan); index++) {
        const GpStep *step = gp_plan_step(slot->plan, index);
        if (!step->stage->ordered || !gp_slot_ran(slot, index))
            continue;
        GpHistory *history = &engine->histories.of[step->node];
        if (gp_slot_has(slot, step->first_out))
            gp_history_release(history, ticket);
        else
            gp_history_hold(history, frame, ticket);
    }
}

/* `flushed` is as for gp_slot_run_steps. On success the flight has taken what `frame` held. */
static bool launch(GpEngine *engine, GpFrame *frame, GpTicket *ticket, int flushed,
                   GError **error) {
    GpSlot *slot = gp_slot_pool_take(engine->pool, frame, error);
    if (!slot)
        return false;
    bool ok = (flushed != GP_SOURCE || fill_slot(engine, slot, error)) &&
              gp_slot_run_steps(slot, flushed, true, error);
    pass_on_tickets(engine, slot, frame, ticket);
    if (!ok) {
        GError *later = NULL;
        if (!gp_slot_finish(slot, &later))
            fail(engine, NULL, later);
        gp_slot_pool_give_back(engine->pool, slot);
        return false;
    }
    Flight *flight = &engine->flights[gp_slot_pool_index(engine->pool, slot)];
    clear_flight(engine, flight);
    *flight = (Flight){slot, gp_ticket_ref(ticket), *frame, flight->results, 1};
    *frame = (GpFrame){0};
    describe_results(engine, flight);
    gp_queue_push(&engine->on_device, flight);
    return true;
}

/* In order, since what one stage gives up can reach another. */
static void flush_stages(GpEngine *engine) {
    for (int node = 0; node < engine->setup.pipeline->stage_count; node++) {
        GpHistory *history = &engine->histories.of[node];
        g_auto(GpFrame) frame = {0};
        GpTicket *ticket = gp_history_take_last(history, &frame);
        GError *error = NULL;
        if (!ticket)
            continue;
        gp_history_release(history, ticket);
        if (!launch(engine, &frame, ticket, node, &error))
            fail(engine, ticket, error);
        gp_ticket_unref(ticket);
    }
}

static void *run_feeder(void *data) {
    GpEngine *engine = data;
    GpSource *source = engine->setup.source;
    bind_device(engine);
    while (!atomic_load(&engine->stopping)) {
        g_auto(GpFrame) frame = {0};
        GError *error = NULL;
        GpNext next = source->type->next(source, &frame, &error);
        if (next == GP_NEXT_END)
            break;
        bool good = next == GP_NEXT_FRAME;
        GpTicket *ticket = gp_accounts_admit(engine->setup.accounts, &frame,
                                             good ? gp_layout_bytes(&frame.layout) : 0);
        if (!good || !launch(engine, &frame, ticket, GP_SOURCE, &error))
            fail(engine, ticket, error);
        gp_ticket_unref(ticket);
    }
    flush_stages(engine);
    gp_queue_push(&engine->on_device, NULL);
    return NULL;
}

static bool start_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *data,
                         GError **error) {
    int status = pthread_create(thread, NULL, run, data);
    if (status != 0)
        return gp_fail(error, GP_ERROR_MEMORY, "cannot start a thread: %s", g_strerror(status));
    pthread_setname_np(*thread, name);
    return true;
}

static bool start_threads(GpEngine *engine, GError **error) {
    bool ok = true;
    while (ok && engine->started_outlets < engine->setup.pipeline->sink_count) {
        Outlet *outlet = &engine->outlets[engine->started_outlets];
        *outlet = (Outlet){.engine = engine, .index = engine->started_outlets};
        gp_queue_init(&outlet->queue);
        ok = start_thread(&outlet->thread, "gpipe-sink", run_outlet, outlet, error);
        engine->started_outlets += ok;
    }
    if (!ok || !start_thread(&engine->collector, "gpipe-collect", run_collector, engine, error)) {
        stop_outlets(engine);
        return false;
    }
    if (start_thread(&engine->feeder, "gpipe-feed", run_feeder, engine, error))
        return true;
    gp_queue_push(&engine->on_device, NULL);
    pthread_join(engine->collector, NULL);
    return false;
}

static void free_engine(GpEngine *engine) {
    for (int i = 0; i < engine->setup.slots; i++) {
        clear_flight(engine, &engine->flights[i]);
        g_free(engine->flights[i].results);
    }
    gp_slot_pool_free(engine->pool);
    gp_histories_clear(&engine->histories);
    close(engine->done_fd);
    g_free(engine);
}

GpEngine *gp_engine_start(const GpEngineSetup *setup, GError **error) {
    int done_fd = eventfd(0, EFD_CLOEXEC);
    if (done_fd < 0) {
        gp_set_errno_error(error, "open a descriptor", setup->pipeline->name);
        return NULL;
    }
    GpEngine *engine = g_new0(GpEngine, 1);
    engine->setup = *setup;
    engine->done_fd = done_fd;
    engine->histories.device = setup->device;
    engine->pool =
        gp_slot_pool_new(setup->pipeline, &engine->histories, setup->slots, setup->ledger);
    for (int i = 0; i < setup->slots; i++)
        engine->flights[i].results = g_new0(GpFrame, setup->pipeline->sink_count);
    gp_queue_init(&engine->on_device);
    if (start_threads(engine, error))
        return engine;
    free_engine(engine);
    return NULL;
}

void gp_engine_stop(GpEngine *engine) {
    atomic_store(&engine->stopping, true);
}

int gp_engine_done_fd(const GpEngine *engine) {
    return engine->done_fd;
}

bool gp_engine_finish(GpEngine *engine, GError **error) {
    pthread_join(engine->feeder, NULL);
    pthread_join(engine->collector, NULL);
    bind_device(engine);
    GError *device_error = atomic_load(&engine->device_error);
    free_engine(engine);
    if (device_error)
        g_propagate_error(error, device_error);
    return !device_error;
}
