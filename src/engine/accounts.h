/* What became of every source frame: in = out + dropped + failed + pending. Thread-safe. */
#pragma once

#include "core/ticket.h"
#include "pipeline/pipeline.h"

#include <pthread.h>

typedef struct {
    double ms; /* device time */
    uint64_t clipped;
} GpStageTotals;

typedef struct {
    uint64_t in, out, dropped, failed;
    uint64_t bytes_in;
    GpStageTotals stages[GP_MAX_STAGES];
} GpCounts;

/* Called for each failed frame, one call at a time, from any of the engine's threads. */
typedef void GpFailureHandler(void *data, uint64_t seq, const char *input, const char *reason);

typedef struct {
    pthread_mutex_t lock, handler_lock;
    GpCounts counts;
    GpFailureHandler *on_failure; /* may be NULL */
    void *handler_data;
} GpAccounts;

void gp_accounts_init(GpAccounts *accounts, GpFailureHandler *on_failure, void *data);

/* Counts a frame in. It is counted out or failed when its ticket is settled. */
GpTicket *gp_accounts_admit(GpAccounts *accounts, const GpFrame *frame, size_t bytes);

void gp_accounts_add_totals(GpAccounts *accounts, const GpStageTotals *totals, int stages);
GpCounts gp_accounts_read(GpAccounts *accounts);
