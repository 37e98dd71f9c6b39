/* Runs a pipeline: one thread reads and queues work, one waits for the device in order, and each
 * sink has one of its own. So reading, upload, compute, download and writing all overlap. */
#pragma once

#include "engine/accounts.h"
#include "engine/slot_pool.h"

enum { GP_DEFAULT_SLOTS = 4 };

typedef struct GpEngine GpEngine;

/* All of it is borrowed until the engine has finished. */
typedef struct {
    const GpPipeline *pipeline;
    GpDevice *device;
    int slots;
    GpSource *source;
    GpSink *const *sinks; /* one for each of the pipeline's */
    GpLedger *ledger;     /* may be NULL */
    GpAccounts *accounts;
} GpEngineSetup;

GpEngine *gp_engine_start(const GpEngineSetup *setup, GError **error);

/* Takes no more frames. Those already taken are still delivered. */
void gp_engine_stop(GpEngine *engine);

/* A descriptor that becomes readable when every frame is settled and no more will be taken. */
int gp_engine_done_fd(const GpEngine *engine);

/* Waits for that, and frees the engine. It fails only if the device has; frames that failed
 * are in the accounts. */
bool gp_engine_finish(GpEngine *engine, GError **error);
