/* One pipeline under the daemon. A service is started, reloaded, restarted and stopped without
 * making the main loop wait for a frame or a peer. For the main thread only.
 *
 * GP_RUNNING: its engine is running.
 * GP_RELOADING: the engine is finishing its frames, and then one starts for `next`.
 * GP_RESTARTING: it has failed, and starts again after a delay that doubles each time.
 * GP_FINISHED: its source has ended.
 * GP_STOPPING: it is delivering its last frames and closing its sinks.
 * GP_STOPPED: its engine and sinks are gone. */
#pragma once

#include "daemon/config.h"
#include "daemon/failure_log.h"
#include "daemon/preview_cache.h"
#include "daemon/rate_meter.h"
#include "engine/endpoints.h"
#include "engine/engine.h"

/* What all services share. `on_change` is called whenever one's engine has ended. */
typedef struct {
    GpContext *context;
    GpDevice *device;
    int slots, batch;
    const GpConfig *config;
    GError *device_error; /* the first device error, which stops the daemon */
    void (*on_change)(void *data);
    void *data;
} GpServiceShared;

typedef enum {
    GP_RUNNING,
    GP_RELOADING,
    GP_RESTARTING,
    GP_FINISHED,
    GP_STOPPING,
    GP_STOPPED
} GpServiceState;

extern const char *const gp_service_state_names[];

typedef struct {
    GpServiceShared *shared;
    GpEntry entry;
    GPtrArray *settings; /* NAME=VALUE from `gpipe ctl set`, then NULL */
    GpPipeline *pipeline;
    GpServiceState state;
    char *problem; /* why it is restarting */
    uint64_t restarts, reloads, refused_reloads;
    GpFrameStats stats;
    GpEndpoints endpoints;
    GpRateMeter rate_meter;
    GpPreviewCache previews;

    /* The remaining fields are private. */
    GArray *stamps;     /* of the pipeline's parameter files */
    GPtrArray *earlier; /* replaced pipelines whose sinks may still be writing */
    GpPipeline *next;
    GpNewEndpoints next_endpoints;
    GpReload reload;         /* what the ending engine is told of `next` */
    bool stops_after_reload; /* a stop waits for the reload, whose engine empties the source */
    GpEngine *engine;
    pthread_mutex_t plan_lock; /* for `sample` and `fused`, which the engine sets */
    GpFrame sample; /* a frame of the latest kind, without data, to check a reload against */
    json_t *fused;  /* see gp_service_fused_stages; NULL until the pipeline has a plan */
    gint64 started_us, retry_us, back_off_us, drain_deadline_us;
    GpFailureLog failures;
} GpService;

/* Takes over `pipeline` and starts it. If that fails, the service retries later. */
GpService *gp_service_new(GpServiceShared *shared, const GpEntry *entry, GpPipeline *pipeline);

/* The service must be stopped, with no frame pending. */
void gp_service_free(GpService *service);

/* Takes over `pipeline` and switches to it between two frames; until then the state is
 * GP_RELOADING. If it equals the running one, it is discarded and `differs` is false. On failure
 * the running one carries on. */
bool gp_service_change(GpService *service, GpPipeline *pipeline, bool *differs, GError **error);

/* Starts to stop the service, which has `drain_s` to deliver the frames that it holds. */
void gp_service_stop(GpService *service);

/* Drives retries, deadlines and logging. Call it several times a second. */
void gp_service_tick(GpService *service);

GpBacklog gp_service_backlog(const GpService *service);

/* A new array with the indices of the stages in each fused step of the latest frame's plan. A stage
 * can be in several. The array is empty until the pipeline has had a frame. */
json_t *gp_service_fused_stages(GpService *service);
