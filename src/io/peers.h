/* The connections behind a ZeroMQ socket, which its own interface cannot test or close. */
#pragma once

#include <glib.h>

GArray *gp_peers_new(void);
void gp_peers_add(GArray *peers, int fd);
void gp_peers_remove(GArray *peers, int fd);

/* A stalled connection has no room for more bytes. */
typedef enum { GP_COUNT_STALLED, GP_DISCONNECT_STALLED, GP_DISCONNECT_ALL } GpVisit;

/* Returns how many it counted or disconnected. */
int gp_peers_visit(const GArray *peers, GpVisit purpose);
