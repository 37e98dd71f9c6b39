#include "io/shm/fd_channel.h"

#include "util/thread.h"

#include <errno.h>
#include <grp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { MAX_CLIENTS = 128, PACKET_BYTES = 1024, CLEANUP_MS = 200, CONNECT_TIMEOUT_S = 2 };

static const gid_t NO_GROUP = (gid_t)-1;

struct GpFdChannel {
    const GpFdChannelHandlers *handlers;
    void *data;
    const GpLog *log;
    gid_t group;
    int listener, closing_fd;
    pthread_t thread;
    int count;
    GpFdClient *clients[MAX_CLIENTS];
    gint64 logged_us;
};

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} Attachment;

bool gp_make_token(char token[GP_TOKEN_LENGTH + 1], GError **error) {
    uint8_t bytes[GP_TOKEN_LENGTH / 2];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return gp_fail_errno(error, "draw random bytes", "shared memory");
    for (size_t i = 0; i < sizeof bytes; i++)
        g_snprintf(token + 2 * i, 3, "%02x", bytes[i]);
    return true;
}

const char *const gp_shared_memory_names[] = {"host", "device", NULL};

bool gp_request_is_for_device(const json_t *request) {
    return json_is_true(json_object_get(request, "device"));
}

json_t *gp_packet_add_device(json_t *packet, const GpDevice *device, size_t bytes) {
    json_object_update_new(packet,
                           json_pack("{ss sI}", "gpu", device->uuid, "bytes", (json_int_t)bytes));
    return packet;
}

bool gp_fd_channel_send(int connection, json_t *packet, int fd) {
    g_autofree char *text = json_dumps(packet, 0);
    json_decref(packet);
    if (!text)
        return false;
    Attachment attachment = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){text, strlen(text)}, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = &attachment;
        message.msg_controllen = sizeof attachment;
        attachment.header.cmsg_len = CMSG_LEN(sizeof fd);
        attachment.header.cmsg_level = SOL_SOCKET;
        attachment.header.cmsg_type = SCM_RIGHTS;
        memcpy(attachment.bytes + CMSG_LEN(0), &fd, sizeof fd);
    }
    return sendmsg(connection, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

/* A peer that closes with packets unread causes one ECONNRESET, ahead of the packets that it sent.
 * So that error is retried. */
json_t *gp_fd_channel_receive(int connection, int *fd) {
    char text[PACKET_BYTES];
    Attachment attachment = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){text, sizeof text},
                             .msg_iovlen = 1,
                             .msg_control = fd ? &attachment : NULL,
                             .msg_controllen = fd ? CMSG_LEN(sizeof *fd) : 0};
    ssize_t size = 0;
    while ((size = recvmsg(connection, &message, MSG_CMSG_CLOEXEC)) < 0 &&
           (errno == EINTR || errno == ECONNRESET))
        continue;
    if (fd)
        *fd = -1;
    if (fd && attachment.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, attachment.bytes + CMSG_LEN(0), sizeof *fd);
    g_autoptr(json_t) packet = size > 0 ? json_loadb(text, (size_t)size, 0, NULL) : NULL;
    return json_is_object(packet) ? g_steal_pointer(&packet) : NULL;
}

static socklen_t address_of(const char *name, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    g_snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "gpipe-shm/%s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

int gp_fd_channel_connect(const char *name) {
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    struct timeval timeout = {CONNECT_TIMEOUT_S, 0};
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0 ||
        (setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
         setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
         connect(connection, (struct sockaddr *)&address, length) == 0))
        return connection;
    int cause = errno;
    close(connection);
    errno = cause;
    return -1;
}

static bool find_group(const char *name, gid_t *id, GError **error) {
    enum { ROOM = 1 << 20 };
    g_autofree char *room = g_malloc(ROOM);
    struct group entry, *found = NULL;
    guint64 number = NO_GROUP;
    if (name && getgrnam_r(name, &entry, room, ROOM, &found) == 0 && found)
        number = found->gr_gid;
    else if (name && !g_ascii_string_to_unsigned(name, 10, 0, NO_GROUP - 1, &number, NULL))
        return gp_fail(error, GP_ERROR_CONFIG,
                       "shm_group: there is no group '%s'; give a group's name or number", name);
    *id = (gid_t)number;
    return true;
}

bool gp_fd_channel_check_group(const char *group, GError **error) {
    return find_group(group, &(gid_t){0}, error);
}

static bool is_member(int connection, gid_t group) {
    socklen_t bytes = 0;
    (void)getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, &(gid_t){0}, &bytes);
    g_autofree gid_t *groups = g_malloc0(bytes + 1);
    if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) != 0)
        return false;
    for (size_t i = 0; i < bytes / sizeof *groups; i++)
        if (groups[i] == group)
            return true;
    return false;
}

static bool check_peer(const GpFdChannel *channel, int connection, GError **error) {
    struct ucred peer;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        return gp_fail_errno(error, "tell who the peer is", "shared memory");
    if (peer.uid != 0 && peer.uid != geteuid() &&
        !(channel->group != NO_GROUP &&
          (peer.gid == channel->group || is_member(connection, channel->group))))
        return gp_fail(error, GP_ERROR_IO,
                       "user %u may not attach; name one of its groups in the pipeline's shm_group",
                       peer.uid);
    return channel->count < MAX_CLIENTS ||
           gp_fail(error, GP_ERROR_IO, "%d processes are attached already", MAX_CLIENTS);
}

static void refuse(GpFdChannel *channel, int connection, const GError *error) {
    gp_fd_channel_send(connection, json_pack("{ss}", "error", error->message), -1);
    gint64 now = g_get_monotonic_time();
    if (channel->logged_us && now - channel->logged_us < GP_LOG_INTERVAL_US)
        return;
    channel->logged_us = now;
    gp_log(channel->log, LOG_WARNING, "shared memory", "refusal", "%s", error->message);
}

static void free_client(GpRefCount *client) {
    close(((GpFdClient *)client)->fd);
    g_free(client);
}

static void accept_client(GpFdChannel *channel) {
    int connection = accept4(channel->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    g_autoptr(GError) error = NULL;
    if (connection < 0) {
        g_usleep(10000); /* out of descriptors, poll would return again at once */
    } else if (check_peer(channel, connection, &error)) {
        channel->clients[channel->count++] =
            g_memdup2(&(GpFdClient){{1, free_client}, .fd = connection}, sizeof(GpFdClient));
    } else {
        refuse(channel, connection, error);
        close(connection);
    }
}

static void disconnect_client(GpFdChannel *channel, int index) {
    GpFdClient *client = channel->clients[index];
    channel->clients[index] = channel->clients[--channel->count];
    channel->handlers->on_disconnect(channel->data, client);
    (void)shutdown(client->fd, SHUT_RDWR);
    gp_unref(&client->owner);
}

static void serve_client(GpFdChannel *channel, int index) {
    GpFdClient *client = channel->clients[index];
    g_autoptr(json_t) request = gp_fd_channel_receive(client->fd, NULL);
    g_autoptr(GError) error = NULL;
    if (request && channel->handlers->serve(channel->data, client, request, &error))
        return;
    if (error)
        refuse(channel, client->fd, error);
    disconnect_client(channel, index);
}

/* Serves clients before accepting new ones, so that a peer's old connection is gone by the time
 * that it reconnects. */
static void *run(void *data) {
    GpFdChannel *channel = data;
    struct pollfd watched[2 + MAX_CLIENTS] = {{channel->closing_fd, POLLIN, 0},
                                              {channel->listener, POLLIN, 0}};
    while (!watched[0].revents) {
        for (int i = 0; i < channel->count; i++)
            watched[2 + i] = (struct pollfd){channel->clients[i]->fd, POLLIN, 0};
        if (poll(watched, 2 + (nfds_t)channel->count,
                 channel->handlers->cleanup ? CLEANUP_MS : -1) < 0)
            continue;
        for (int i = channel->count - 1; i >= 0; i--)
            if (watched[2 + i].revents)
                serve_client(channel, i);
        if (watched[1].revents)
            accept_client(channel);
        if (channel->handlers->cleanup)
            channel->handlers->cleanup(channel->data);
    }
    while (channel->count > 0)
        disconnect_client(channel, channel->count - 1);
    return NULL;
}

static bool listen_at(GpFdChannel *channel, const char *name, GError **error) {
    struct sockaddr_un address;
    socklen_t length = address_of(name, &address);
    return ((channel->closing_fd = eventfd(0, EFD_CLOEXEC)) >= 0 &&
            (channel->listener =
                 socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) >= 0 &&
            bind(channel->listener, (struct sockaddr *)&address, length) == 0 &&
            listen(channel->listener, MAX_CLIENTS) == 0) ||
           gp_fail(error, GP_ERROR_IO, "cannot offer shared memory at @%s: %s",
                   address.sun_path + 1, g_strerror(errno));
}

static void free_channel(GpFdChannel *channel) {
    close(channel->listener);
    close(channel->closing_fd);
    g_free(channel);
}

GpFdChannel *gp_fd_channel_open(const GpLog *log, const char *name, const char *group,
                                const GpFdChannelHandlers *handlers, void *data, GError **error) {
    GpFdChannel *channel = g_new(GpFdChannel, 1);
    *channel = (GpFdChannel){
        .handlers = handlers, .data = data, .log = log, .listener = -1, .closing_fd = -1};
    if (find_group(group, &channel->group, error) && listen_at(channel, name, error) &&
        gp_thread_start(&channel->thread, "gpipe-shm", run, channel, error))
        return channel;
    free_channel(channel);
    return NULL;
}

void gp_fd_channel_close(GpFdChannel *channel) {
    (void)eventfd_write(channel->closing_fd, 1);
    pthread_join(channel->thread, NULL);
    free_channel(channel);
}
