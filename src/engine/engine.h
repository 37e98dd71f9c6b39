/* Streams a source's frames through a pipeline to its sinks, so that reading, upload, compute,
 * download and writing all overlap. The engine adds threads and order to an executor for each
 * device; engine.c describes them. */
#pragma once

#include "engine/sink_queue.h"
#include "engine/strip.h"
#include "exec/executor.h"

typedef struct GpEngine GpEngine;

/* Watches the frames go by, as the live page does. Each callback is optional, is called on one of
 * the engine's threads, and must not block. Frames are numbered from 1. */
typedef struct {
    void *data;
    /* Frame `number` is about to take a slot. */
    void (*on_frame)(void *data, uint64_t number);
    /* A frame has another plan than the one before it. */
    void (*on_plan)(void *data, const GpPlan *plan, const GpFrame *frame);
    /* A result of frame `number` has gone to a sink's queue, in host memory. gp_frame_ref keeps it.
     */
    void (*on_result)(void *data, uint64_t number, int sink, const GpFrame *result);
} GpEngineObserver;

/* All of it is borrowed until the engine has finished. */
typedef struct {
    const GpPipeline *pipeline;
    GpDevice *device; /* frames go to it and to those that follow it, in turn */
    int slots;        /* on each device */
    GpSource *source;
    GpSinkQueue *const *sink_queues; /* one for each of the pipeline's sinks */
    const GpIoSetup *io;
    int batch; /* as for GpExecutorSetup */
    GpEngineObserver observer;
    /* Optional: where the source that cuts strips is kept between engines. The engine takes what is
     * there, and leaves its own when it finishes. */
    GpSource **strip;
} GpEngineSetup;

GpEngine *gp_engine_start(const GpEngineSetup *setup, GError **error);

/* Call it before ending the engine for a reload, so that an open strip can go on in the next. */
void gp_engine_expect_reload(GpEngine *engine, const GpReload *reload);

/* The source takes no more frames, and those that it has are processed. */
void gp_engine_drain(GpEngine *engine);

/* Stops between two frames, and leaves the source's queue for another engine. */
void gp_engine_stop(GpEngine *engine);

/* A descriptor that becomes readable once every result is in its sink's queue. */
int gp_engine_done_fd(const GpEngine *engine);

/* Waits for that, and frees the engine. It fails if the device or the source has. A frame that
 * failed alone is only counted, in the GpFrameStats. */
bool gp_engine_finish(GpEngine *engine, GError **error);

typedef struct {
    uint64_t taken, handled; /* the frames that have been started, and those that have ended */
    bool device_failed;
} GpEngineState;

/* From any thread. */
GpEngineState gp_engine_state(const GpEngine *engine);
