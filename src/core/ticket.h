/* A source frame's place in the accounts. Whatever still owes work on the frame holds a
 * reference, and the frame is out or failed when the last one is dropped. Thread-safe. */
#pragma once

#include "core/frame.h"

typedef struct GpTicket GpTicket;

/* `failure` is the first reason given, or NULL if the frame is out. */
typedef void GpTicketDone(void *owner, uint64_t seq, const char *input, const char *failure);

GpTicket *gp_ticket_new(const GpFrame *frame, GpTicketDone *done, void *owner);
GpTicket *gp_ticket_ref(GpTicket *ticket);
void gp_ticket_unref(GpTicket *ticket);
void gp_ticket_fail(GpTicket *ticket, const char *reason);

/* `earlier` went into this frame's result, so it is settled with it and shares its fate. This
 * takes the caller's reference to it. For one thread only. */
void gp_ticket_adopt(GpTicket *ticket, GpTicket *earlier);
