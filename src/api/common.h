/* What the library's calls share: errors, loading a pipeline, and leaving the thread as it was. */
#pragma once

#include "frame/public.h"
#include "pipeline/pipeline.h"
#include "util/thread.h"

/* Hands `problem` to the caller, who may not want it. Returns whether there is none. */
bool gp_api_succeeded(GError *problem, gpipe_error **error);

/* The settings of the caller's thread that a call changes. */
typedef struct {
    const GpBackend *backend;
    void *binding;
    locale_t locale;
} GpApiCall;

GpApiCall gp_api_enter(const GpBackend *backend);
void gp_api_leave(GpApiCall *call);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpApiCall, gp_api_leave)

/* A pipeline with its context and device. It starts zeroed, and must not move. */
typedef struct {
    gpipe_options options; /* only the callbacks stay valid */
    GpContext *context;
    GpPipeline *pipeline;
    GpDevice *device;
} GpApiPipeline;

/* `stages_only` is as for GpOverrides. Clear `loaded` after a failure too. */
bool gp_api_load(GpApiPipeline *loaded, const gpipe_options *options, bool stages_only,
                 GError **error);
void gp_api_clear(GpApiPipeline *loaded);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GpApiPipeline, gp_api_clear)
