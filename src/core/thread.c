#include "core/thread.h"

bool gp_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data,
                     GError **error) {
    int status = pthread_create(thread, NULL, run, data);
    if (status != 0)
        return gp_fail(error, GP_ERROR_MEMORY, "cannot start a thread: %s", g_strerror(status));
    pthread_setname_np(*thread, name);
    return true;
}
