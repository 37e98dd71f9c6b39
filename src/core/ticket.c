#include "core/ticket.h"

#include <stdatomic.h>

struct GpTicket {
    atomic_int references;
    _Atomic(char *) failure;
    uint64_t seq;
    char *input;
    GpTicketDone *done;
    void *owner;
    GPtrArray *adopted;
};

GpTicket *gp_ticket_new(const GpFrame *frame, GpTicketDone *done, void *owner) {
    GpTicket *ticket = g_new(GpTicket, 1);
    *ticket = (GpTicket){1, NULL, frame->seq, g_strdup(frame->input), done, owner, NULL};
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
    for (guint i = 0; ticket->adopted && i < ticket->adopted->len; i++) {
        if (failure)
            gp_ticket_fail(g_ptr_array_index(ticket->adopted, i), failure);
        gp_ticket_unref(g_ptr_array_index(ticket->adopted, i));
    }
    g_clear_pointer(&ticket->adopted, g_ptr_array_unref);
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

void gp_ticket_adopt(GpTicket *ticket, GpTicket *earlier) {
    if (earlier == ticket) {
        gp_ticket_unref(earlier);
        return;
    }
    if (!ticket->adopted)
        ticket->adopted = g_ptr_array_new();
    g_ptr_array_add(ticket->adopted, earlier);
}
