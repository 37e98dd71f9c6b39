/* The state that a program's pipelines share, which would otherwise be process-wide. A command or a
 * host program makes a context and passes it down; two contexts do not see each other. */
#pragma once

#include "util/log.h"

#include <pthread.h>

/* Which share of a batch of files this run takes: number `index` of `count`. */
typedef struct {
    unsigned index, count;
} GpShard;

/* The open objects of one kind. The module that opens them adds and removes them, under `lock`. */
typedef struct {
    pthread_mutex_t lock;
    GList *items;
} GpOpenList;

typedef struct {
    /* Settings. Change them only before the first pipeline is loaded. */
    GpLog log;
    GpShard shard;
    /* A host program's threads may wait for the whole GPU, which fails while work is captured. */
    bool avoids_capture;

    GpOpenList sockets;      /* GpSocket */
    GpOpenList senders;      /* GpSender */
    GpOpenList result_pools; /* GpShmResultPool */

    pthread_mutex_t code_lock;
    GHashTable *code; /* the GBytes of compiled kernels, by their keys; for codegen/compiler.c */
} GpContext;

/* A new context logs to stderr and takes the whole batch. */
GpContext *gp_context_new(void);

/* Free the context's pipelines and close their sources and sinks first. */
void gp_context_free(GpContext *context);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpContext, gp_context_free)
