#include "util/thread.h"

#include "util/host_memory.h"

#include <signal.h>

/* Stated, because the default follows `ulimit -s`, and CPU kernels keep batches on the stack. */
enum { STACK_BYTES = 8 << 20 };

locale_t gp_use_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

void gp_restore_locale(locale_t earlier) {
    locale_t own = uselocale(earlier);
    if (own != earlier)
        freelocale(own);
}

typedef struct {
    void *(*run)(void *);
    void *data;
} Start;

static void *run_thread(void *data) {
    g_autofree Start *start = data;
    locale_t earlier = gp_use_c_locale();
    void *result = start->run(start->data);
    gp_restore_locale(earlier);
    return result;
}

/* A thread inherits its signal mask. Only the signals of a crash stay open. */
static int create_without_signals(pthread_t *thread, const pthread_attr_t *attributes,
                                  Start *start) {
    static const int of_a_crash[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    sigset_t blocked, earlier;
    sigfillset(&blocked);
    for (size_t i = 0; i < G_N_ELEMENTS(of_a_crash); i++)
        sigdelset(&blocked, of_a_crash[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &earlier);
    int status = pthread_create(thread, attributes, run_thread, start);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    if (status != 0)
        g_free(start);
    return status;
}

bool gp_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *data,
                     GError **error) {
    if (!gp_host_check_mappable(STACK_BYTES, "a thread's stack", error))
        return false;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int status =
        create_without_signals(thread, &attributes, g_memdup2(&(Start){run, data}, sizeof(Start)));
    pthread_attr_destroy(&attributes);
    if (status != 0)
        return gp_fail(error, GP_ERROR_MEMORY, "cannot start a thread: %s", g_strerror(status));
    pthread_setname_np(*thread, name);
    return true;
}

static void *pass_lock(void *lock) {
    GP_LOCKED(lock);
    return NULL;
}

bool gp_thread_check_room(int count, GError **error) {
    g_autofree pthread_t *threads = g_new(pthread_t, count);
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int started = 0;
    pthread_mutex_lock(&lock);
    while (started < count && gp_thread_start(&threads[started], "gpipe", pass_lock, &lock, error))
        started++;
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    return started == count;
}

bool gp_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, gint64 due_us) {
    struct timespec due = {due_us / G_USEC_PER_SEC, due_us % G_USEC_PER_SEC * 1000};
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &due) == 0;
}
