/* A Unix socket that goes with a ZeroMQ socket and does what that cannot: it passes file
 * descriptors, identifies the peer's user, and reports at once when a peer dies. Its name is
 * abstract, so it leaves no file. Each packet is a JSON object; docs/guide/shared-memory.md lists
 * them.
 *
 * An open channel has one thread, which accepts clients and calls the handlers. */
#pragma once

#include "frame/frame.h"
#include "kernels/device_types.h"
#include "util/log.h"

enum { GP_TOKEN_LENGTH = 32 };

typedef struct GpFdChannel GpFdChannel;

/* An accepted connection. `fd` stays open until the last reference is gone. */
typedef struct {
    GpRefCount owner;
    int fd;
    void *state; /* for the handlers' use; NULL at first */
} GpFdClient;

/* Callbacks on the channel's thread. `data` is what gp_fd_channel_open was given. */
typedef struct {
    /* Handles one request. On failure the client is sent the error and disconnected. */
    bool (*serve)(void *data, GpFdClient *client, const json_t *request, GError **error);
    void (*on_disconnect)(void *data, GpFdClient *client);
    void (*cleanup)(void *data); /* optional; called several times a second */
} GpFdChannelHandlers;

bool gp_fd_channel_check_group(const char *group, GError **error);

/* Starts listening at `name`. It accepts this user, root, and the members of `group`, which may be
 * NULL. */
GpFdChannel *gp_fd_channel_open(const GpLog *log, const char *name, const char *group,
                                const GpFdChannelHandlers *handlers, void *data, GError **error);
void gp_fd_channel_close(GpFdChannel *channel);

/* Connects to the channel `name`. Returns a socket whose calls time out after two seconds, or -1
 * with errno set. */
int gp_fd_channel_connect(const char *name);

/* Sends `packet` without blocking, and releases the caller's reference to it. `fd` is attached
 * unless it is -1. */
bool gp_fd_channel_send(int connection, json_t *packet, int fd);

/* Receives a packet. Returns NULL on a disconnect, a timeout, or anything but a JSON object. Unless
 * `fd` is NULL, it is set to the attached descriptor or -1. */
json_t *gp_fd_channel_receive(int connection, int *fd);

/* Fills `token` with random hexadecimal digits. */
bool gp_make_token(char token[GP_TOKEN_LENGTH + 1], GError **error);

/* For the option `memory`. */
typedef enum { GP_SHARE_HOST, GP_SHARE_DEVICE } GpSharedMemory;
extern const char *const gp_shared_memory_names[];

static inline GpMemoryDomain gp_shared_domain(GpSharedMemory memory) {
    return memory == GP_SHARE_DEVICE ? GP_MEMORY_DEVICE : GP_MEMORY_PINNED;
}

/* Whether a request says that its sender can map device memory. */
bool gp_request_is_for_device(const json_t *request);

/* Adds what a peer needs to map that much of a device's memory, and returns `packet`. */
json_t *gp_packet_add_device(json_t *packet, const GpDevice *device, size_t bytes);
