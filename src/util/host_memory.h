/* Allocates host memory whose size depends on an input. Running out fails that input with
 * GP_ERROR_MEMORY. GLib's plain allocators abort instead, so they are only for small objects. */
#pragma once

#include "util/error.h"

/* The bytes that this process can allocate without swapping or reaching its cgroup's limit,
 * RLIMIT_AS or RLIMIT_DATA. */
size_t gp_host_free_bytes(void);

/* Fails unless `bytes` are free. Call it before allocating that much in many small pieces.
 * `purpose` completes the message "not enough host memory for". */
bool gp_host_check_room(size_t bytes, const char *purpose, GError **error);

/* Fails unless the system would now grant `bytes` of addresses. Call it before a library that
 * cannot survive a refusal asks for them. */
bool gp_host_check_mappable(size_t bytes, const char *purpose, GError **error);

/* Allocates `count` items of `size` bytes. Free them with g_free. */
void *gp_host_allocate(size_t count, size_t size, bool zeroed, const char *purpose, GError **error);

#define gp_host_new(type, count, purpose, error)                                                   \
    ((type *)gp_host_allocate(count, sizeof(type), false, purpose, error))
#define gp_host_new0(type, count, purpose, error)                                                  \
    ((type *)gp_host_allocate(count, sizeof(type), true, purpose, error))

/* Maps `bytes` and touches every page. */
void *gp_host_map(size_t bytes, GError **error);
void gp_host_unmap(void *memory, size_t bytes);

/* Maps new memory that other processes can map from `fd`. It has no name, so it goes when the last
 * of them does, and nobody can change its size. */
void *gp_host_map_shared(size_t bytes, int *fd, GError **error);
