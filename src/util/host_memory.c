#include "util/host_memory.h"

#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Smaller allocations are not checked, since reading the free memory costs more than they do. A
 * resource limit is usually much tighter than the machine's memory, so it is checked sooner. */
enum { CHECKED_BYTES = 64 << 20, CHECKED_UNDER_RLIMIT_BYTES = 1 << 20 };

/* What is kept free under a limit, for the small allocations whose failure ends the process. */
enum { SPARE_BYTES = 8 << 20 };

/* The number after `label` in a file under /proc or /sys, or SIZE_MAX if there is none. */
static size_t read_number(const char *folder, const char *name, const char *label) {
    g_autofree char *path = g_build_filename(folder, name, NULL), *text = NULL;
    const char *found = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, label) : NULL;
    char *end = NULL;
    size_t number = found ? g_ascii_strtoull(found + strlen(label), &end, 10) : 0;
    return found && end != found + strlen(label) ? number : SIZE_MAX;
}

/* Bytes left under the tightest limit of this cgroup and its parents. The page cache can be
 * reclaimed, so only anonymous and shared memory count as used. */
static size_t cgroup_free_bytes(void) {
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/self/cgroup", &text, NULL, NULL) ||
        !g_str_has_prefix(text, "0::"))
        return SIZE_MAX;
    g_autofree char *folder = g_strconcat("/sys/fs/cgroup", g_strchomp(text + 3), NULL);
    size_t room = SIZE_MAX;
    while (strlen(folder) >= strlen("/sys/fs/cgroup")) {
        size_t limit = read_number(folder, "memory.max", "");
        size_t used = limit == SIZE_MAX ? SIZE_MAX : read_number(folder, "memory.stat", "anon ");
        if (used != SIZE_MAX) {
            size_t shared = read_number(folder, "memory.stat", "\nshmem ");
            used += shared == SIZE_MAX ? 0 : shared;
            room = MIN(room, limit - MIN(used, limit));
        }
        *strrchr(folder, '/') = '\0';
    }
    return room;
}

/* Bytes left under a resource limit. `label` names its use in /proc/self/status. */
static size_t rlimit_free_bytes(int resource, const char *label) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return SIZE_MAX;
    size_t kib = read_number("/proc/self", "status", label);
    size_t used = SPARE_BYTES + (kib == SIZE_MAX ? 0 : kib * 1024);
    return limit.rlim_cur - MIN(used, limit.rlim_cur);
}

static size_t free_under_rlimits(void) {
    size_t addresses = rlimit_free_bytes(RLIMIT_AS, "VmSize:"),
           data = rlimit_free_bytes(RLIMIT_DATA, "VmData:");
    return MIN(addresses, data);
}

size_t gp_host_free_bytes(void) {
    size_t kib = read_number("/proc", "meminfo", "MemAvailable:"), group = cgroup_free_bytes(),
           limited = free_under_rlimits(), room = MIN(group, limited);
    return kib == SIZE_MAX ? room : MIN(kib * 1024, room);
}

/* Checks before allocating: Linux would grant the request, then kill the process when the pages are
 * touched. */
static bool check_room(size_t bytes, const char *purpose, GError **error) {
    size_t available = gp_host_free_bytes();
    g_autofree char *needed = gp_format_bytes(bytes), *left = gp_format_bytes(available);
    return bytes <= available ||
           gp_fail(error, GP_ERROR_MEMORY,
                   "not enough host memory for %s: %s is needed and %s is free", purpose, needed,
                   left);
}

bool gp_host_check_room(size_t bytes, const char *purpose, GError **error) {
    if (bytes < CHECKED_UNDER_RLIMIT_BYTES)
        return true;
    return (bytes < CHECKED_BYTES && bytes <= free_under_rlimits()) ||
           check_room(bytes, purpose, error);
}

static void *fail_allocation(size_t bytes, const char *purpose, GError **error) {
    g_autofree char *needed = gp_format_bytes(bytes);
    gp_set_error(error, GP_ERROR_MEMORY, "not enough host memory for %s: the system refused %s",
                 purpose, needed);
    return NULL;
}

bool gp_host_check_mappable(size_t bytes, const char *purpose, GError **error) {
    void *memory = mmap(NULL, bytes + SPARE_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return fail_allocation(bytes, purpose, error) != NULL;
    gp_host_unmap(memory, bytes + SPARE_BYTES);
    return true;
}

void *gp_host_allocate(size_t count, size_t size, bool zeroed, const char *purpose,
                       GError **error) {
    size_t bytes = 0;
    if (!g_size_checked_mul(&bytes, MAX(count, 1), size))
        bytes = SIZE_MAX;
    if (!gp_host_check_room(bytes, purpose, error))
        return NULL;
    void *memory = zeroed ? g_try_malloc0(bytes) : g_try_malloc(bytes);
    return memory ? memory : fail_allocation(bytes, purpose, error);
}

/* `fd` is a file to share, or -1. */
static void *map(size_t bytes, int fd, GError **error) {
    static const char purpose[] = "a frame's arrays";
    if (!check_room(bytes, purpose, error))
        return NULL;
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return fail_allocation(bytes, purpose, error);
    (void)madvise(memory, bytes, MADV_HUGEPAGE);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < bytes; i += page)
        ((volatile char *)memory)[i] = 0;
    return memory;
}

void *gp_host_map(size_t bytes, GError **error) {
    return map(bytes, -1, error);
}

/* The mode keeps another user from opening a read-only descriptor again for writing. */
void *gp_host_map_shared(size_t bytes, int *fd, GError **error) {
    void *memory = NULL;
    *fd = memfd_create("gpipe", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0 || ftruncate(*fd, (off_t)bytes) != 0 || fchmod(*fd, S_IRUSR) != 0 ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        gp_set_error(error, GP_ERROR_MEMORY, "cannot make shared memory: %s", g_strerror(errno));
    else if ((memory = map(bytes, *fd, error)))
        return memory;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return NULL;
}

void gp_host_unmap(void *memory, size_t bytes) {
    (void)munmap(memory, bytes);
}
