/* Threads and locks. They are pthreads, because ThreadSanitizer cannot see GLib's. */
#pragma once

#include "util/error.h"

#include <locale.h>
#include <pthread.h>

/* Has this thread print and read numbers with a point, whatever a host program has set. It returns
 * what to restore. */
locale_t gp_use_c_locale(void);
void gp_restore_locale(locale_t earlier);

/* Starts `run(data)` on a thread. `name` shows in debuggers and has at most 15 characters. The
 * thread has the C locale, and leaves the process's signals to the program's own threads. */
bool gp_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data,
                     GError **error);

/* Fails unless `count` more threads could run now. Call it before a library that aborts or hangs
 * when it cannot start its own. */
bool gp_thread_check_room(int count, GError **error);

/* Waits on `condition` until `due_us` on the monotonic clock. Returns false on a timeout. */
bool gp_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, gint64 due_us);

/* Initialises a lock that threads take for each frame and hold briefly. It spins before it sleeps.
 */
#ifdef PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP
#define GP_BRIEF_LOCK PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP
#else
#define GP_BRIEF_LOCK PTHREAD_MUTEX_INITIALIZER
#endif

static inline void gp_unlock(pthread_mutex_t *const *lock) {
    pthread_mutex_unlock(*lock);
}

/* Locks a mutex until the end of the enclosing scope. */
#define GP_LOCKED(lock)                                                                            \
    __attribute__((cleanup(gp_unlock), unused)) pthread_mutex_t *const G_PASTE(held_, __LINE__) =  \
        (pthread_mutex_lock(lock), lock)
