#include "engine/accounts.h"

void gp_accounts_init(GpAccounts *accounts, GpFailureHandler *on_failure, void *data) {
    *accounts = (GpAccounts){.on_failure = on_failure, .handler_data = data};
    pthread_mutex_init(&accounts->lock, NULL);
    pthread_mutex_init(&accounts->handler_lock, NULL);
}

static void settle(void *owner, uint64_t seq, const char *input, const char *failure) {
    GpAccounts *accounts = owner;
    if (failure && accounts->on_failure) {
        pthread_mutex_lock(&accounts->handler_lock);
        accounts->on_failure(accounts->handler_data, seq, input, failure);
        pthread_mutex_unlock(&accounts->handler_lock);
    }
    pthread_mutex_lock(&accounts->lock);
    ++*(failure ? &accounts->counts.failed : &accounts->counts.out);
    pthread_mutex_unlock(&accounts->lock);
}

GpTicket *gp_accounts_admit(GpAccounts *accounts, const GpFrame *frame, size_t bytes) {
    pthread_mutex_lock(&accounts->lock);
    accounts->counts.in++;
    accounts->counts.bytes_in += bytes;
    pthread_mutex_unlock(&accounts->lock);
    return gp_ticket_new(frame, settle, accounts);
}

void gp_accounts_add_totals(GpAccounts *accounts, const GpStageTotals *totals, int stages) {
    pthread_mutex_lock(&accounts->lock);
    for (int i = 0; i < stages; i++) {
        accounts->counts.stages[i].ms += totals[i].ms;
        accounts->counts.stages[i].clipped += totals[i].clipped;
    }
    pthread_mutex_unlock(&accounts->lock);
}

GpCounts gp_accounts_read(GpAccounts *accounts) {
    pthread_mutex_lock(&accounts->lock);
    GpCounts counts = accounts->counts;
    pthread_mutex_unlock(&accounts->lock);
    return counts;
}
