#include "io/peers.h"

#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    int fd;
    ino_t inode;
} Peer;

GArray *gp_peers_new(void) {
    return g_array_new(FALSE, FALSE, sizeof(Peer));
}

static ino_t inode_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void gp_peers_add(GArray *peers, int fd) {
    gp_peers_remove(peers, fd);
    Peer peer = {fd, inode_of(fd)};
    g_array_append_val(peers, peer);
}

void gp_peers_remove(GArray *peers, int fd) {
    for (guint i = peers->len; i-- > 0;)
        if (g_array_index(peers, Peer, i).fd == fd)
            g_array_remove_index_fast(peers, i);
}

/* ZeroMQ may close a descriptor at any time, and its number be used again. So this works on a
 * copy, and only if that is still the same connection. */
static bool visit(Peer peer, GpVisit purpose) {
    struct pollfd copy = {fcntl(peer.fd, F_DUPFD_CLOEXEC, 0), POLLOUT, 0};
    if (copy.fd < 0)
        return false;
    bool chosen = peer.inode && inode_of(copy.fd) == peer.inode &&
                  (purpose == GP_DISCONNECT_ALL || poll(&copy, 1, 0) == 0);
    if (chosen && purpose != GP_COUNT_STALLED) {
        /* A reset, because an orderly close would wait behind the unsent bytes. */
        (void)setsockopt(copy.fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                         sizeof(struct linger));
        (void)shutdown(copy.fd, SHUT_RDWR);
    }
    close(copy.fd);
    return chosen;
}

int gp_peers_visit(const GArray *peers, GpVisit purpose) {
    int count = 0;
    for (guint i = 0; i < peers->len; i++)
        count += visit(g_array_index(peers, Peer, i), purpose);
    return count;
}
