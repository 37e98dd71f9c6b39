#include "core/ticket.h"

#include <stdatomic.h>

struct GpTicket {
    atomic_int references;
    _Atomic(char *) failure;
    uint64_t seq;
    char *input;
    GpTicketDone *done;
    void *owner;
};

GpTicket *gp_ticket_new(const GpFrame *frame, GpTicketDone *done, void *owner) {
    GpTicket *ticket = g_new(GpTicket, 1);
    *ticket = (GpTicket){1, NULL, frame->seq, g_strdup(frame->input), done, owner};
    return ticket;
}

GpTicket *gp_ticket_ref(GpTicket *ticket) {
    atomic_fetch_add(&ticket->references, 1);
    return ticket;
}

void gp_ticket_unref(GpTicket *ticket) {
    if (atomic_fetch_sub(&ticket->references, 1) > 1)
        return;
    char *failure = atomic_load(&ticket->failure);
    ticket->done(ticket->owner, ticket->seq, ticket->input, failure);
    g_free(failure);
    g_free(ticket->input);
    g_free(ticket);
}

void gp_ticket_fail(GpTicket *ticket, const char *reason) {
    char *none = NULL, *copy = g_strdup(reason);
    if (!atomic_compare_exchange_strong(&ticket->failure, &none, copy))
        g_free(copy);
}
