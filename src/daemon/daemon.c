/* Everything here runs on the main thread, in GLib's main loop. Signal handlers only write to a
 * pipe. Once the daemon is stopping it refuses commands, and exits when every service has stopped
 * or its deadline has passed. */
#include "daemon/daemon.h"

#include "daemon/control.h"
#include "daemon/http/live_page.h"
#include "daemon/status.h"
#include "util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum {
    TICK_MS = 100,
    STOPPING_TICK_MS = 5,
    STALL_US = 30000000,
    GRACE_US = 5000000,
    SPARE_BUFFER_US = 10000000
};

/* A queued `reload` or `set`. Commands run one at a time. */
typedef struct {
    json_t *request;
    int caller;             /* -1 for SIGHUP */
    GpCommandResult result; /* `lines` is NULL until the command has begun */
} Command;

typedef struct {
    GpSupervisor supervisor;
    GQueue commands;
    bool is_done, is_starving_watchdog;
    guint timer;
    gint64 stall_us, watchdog_us, fed_us;
    gint64 exit_us; /* the deadline for exiting; 0 until it is stopping */
    gint64 trimmed_us;
} Daemon;

/* Not a signalfd, because libraries start threads before main() could block signals in them. */
static int signal_pipe[2];

static void pass_on_signal(int number) {
    int earlier = errno;
    (void)!write(signal_pipe[1], &number, sizeof number);
    errno = earlier;
}

bool gp_daemon_catch_signals(GError **error) {
    if (pipe2(signal_pipe, O_CLOEXEC | O_NONBLOCK) != 0)
        return gp_fail_errno(error, "open a descriptor", "catching signals");
    struct sigaction action = {.sa_handler = pass_on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    (void)signal(SIGPIPE, SIG_IGN); /* the process that reads the log may exit */
    return true;
}

static void notify_ready(const Daemon *daemon) {
    guint count = daemon->supervisor.services->len;
    sd_notifyf(0, "READY=1\nSTATUS=%u pipeline%s on %s", count, count == 1 ? "" : "s",
               gp_device_names(daemon->supervisor.shared.device));
}

static const char *text_at(const json_t *request, const char *key) {
    return json_string_value(json_object_get(request, key));
}

static void begin_command(Daemon *daemon, Command *command) {
    command->result.lines = json_array();
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" G_GINT64_FORMAT, g_get_monotonic_time());
    const json_t *list = json_object_get(command->request, "settings");
    g_autoptr(GPtrArray) settings = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(list); i++)
        g_ptr_array_add(settings, (char *)json_string_value(json_array_get(list, i)));
    g_ptr_array_add(settings, NULL);
    if (g_strcmp0(text_at(command->request, "command"), "set") == 0)
        gp_supervisor_set(&daemon->supervisor, text_at(command->request, "pipeline"),
                          (char **)settings->pdata, &command->result);
    else
        gp_supervisor_reload(&daemon->supervisor, &command->result);
}

static void end_command(Command *command) {
    if (command->caller >= 0)
        gp_control_answer(command->caller,
                          command->result.lines
                              ? json_pack("{sb sO}", "refused", command->result.refused, "lines",
                                          command->result.lines)
                              : json_pack("{ss}", "error", "the daemon is stopping"));
    json_decref(command->result.lines);
    json_decref(command->request);
    g_free(command);
}

static gboolean tick(void *data);

static void stop(Daemon *daemon) {
    if (daemon->exit_us)
        return;
    sd_notify(0, "STOPPING=1");
    gp_log(&daemon->supervisor.shared.context->log, LOG_INFO, "gpipe", "stop", "stopping");
    daemon->exit_us =
        g_get_monotonic_time() + (gint64)(daemon->supervisor.config->drain_s * 1e6) + GRACE_US;
    gp_supervisor_stop(&daemon->supervisor);
    g_source_remove(daemon->timer);
    daemon->timer = g_timeout_add(STOPPING_TICK_MS, tick, daemon);
}

static void advance(void *data) {
    Daemon *daemon = data;
    if (daemon->supervisor.shared.device_error)
        stop(daemon);
    for (Command *command; (command = g_queue_peek_head(&daemon->commands));
         end_command(g_queue_pop_head(&daemon->commands))) {
        if (daemon->exit_us)
            continue;
        if (!command->result.lines)
            begin_command(daemon, command);
        if (gp_supervisor_is_reloading(&daemon->supervisor))
            return;
        notify_ready(daemon);
    }
}

static void add_command(Daemon *daemon, json_t *request, int caller) {
    g_queue_push_tail(
        &daemon->commands,
        g_memdup2(&(Command){json_incref(request), .caller = caller}, sizeof(Command)));
    advance(daemon);
}

static void on_request(void *data, json_t *request, int caller) {
    Daemon *daemon = data;
    const char *command = text_at(request, "command");
    if (g_strcmp0(command, "status") == 0)
        gp_control_answer(caller, gp_status_json(&daemon->supervisor));
    else if (g_strcmp0(command, "reload") == 0 || g_strcmp0(command, "set") == 0)
        add_command(daemon, request, caller);
    else
        gp_control_answer(caller,
                          json_pack("{ss}", "error", "this daemon does not know that command"));
}

static gboolean on_signal(int fd, GIOCondition condition, void *data) {
    Daemon *daemon = data;
    int caught = 0;
    if (read(fd, &caught, sizeof caught) != sizeof caught)
        return G_SOURCE_CONTINUE;
    if (caught == SIGHUP)
        add_command(daemon, NULL, -1);
    else if (caught == SIGINT && daemon->exit_us)
        daemon->exit_us = 1;
    else
        stop(daemon);
    return G_SOURCE_CONTINUE;
}

static GpPage make_page(void *data, const GpRequest *request) {
    const Daemon *daemon = data;
    const char *plain = "text/plain; charset=utf-8", *path = request->path;
    if (strcmp(path, "/metrics") == 0)
        return (GpPage){200, "text/plain; version=0.0.4; charset=utf-8",
                        gp_metrics_text(&daemon->supervisor)};
    if (strcmp(path, "/healthz") != 0)
        return gp_live_page(&daemon->supervisor, request);
    g_autofree char *problems = daemon->exit_us
                                    ? g_strdup("stopping\n")
                                    : gp_health_problems(&daemon->supervisor, daemon->stall_us);
    return (GpPage){*problems ? 503 : 200, plain, g_strdup(*problems ? problems : "ok\n")};
}

static void feed_watchdog(Daemon *daemon) {
    const GpService *stalled = NULL;
    for (guint i = 0; i < daemon->supervisor.services->len; i++) {
        const GpService *service = g_ptr_array_index(daemon->supervisor.services, i);
        if (gp_rate_meter_stalled_us(&service->rate_meter) > daemon->stall_us &&
            !(service->rate_meter.awaits_consumer && daemon->supervisor.config->wait_for_consumers))
            stalled = service;
    }
    if (stalled && !daemon->is_starving_watchdog)
        gp_log(&daemon->supervisor.shared.context->log, LOG_CRIT, stalled->pipeline->name, "stall",
               "it %s, so the watchdog is not fed",
               stalled->rate_meter.awaits_consumer ? "waits for a consumer" : "makes no progress");
    daemon->is_starving_watchdog = stalled != NULL;
    gint64 now = g_get_monotonic_time();
    if (!stalled && now - daemon->fed_us >= daemon->watchdog_us / 4) {
        sd_notify(0, "WATCHDOG=1");
        daemon->fed_us = now;
    }
}

static bool check_clean_exit(const GpSupervisor *supervisor, GError **error) {
    uint64_t lost = gp_supervisor_count_lost(supervisor);
    const GError *cause = supervisor->shared.device_error;
    return (!cause && lost == 0) ||
           gp_fail(error, GP_ERROR_IO, "%s; %" PRIu64 " frame%s lost",
                   cause ? cause->message : "not everything could be delivered", lost,
                   lost == 1 ? "" : "s");
}

/* Each reload starts new threads, which take other arenas of malloc's, and each arena would keep
 * the most that it has ever held. */
static void trim_heap(Daemon *daemon) {
    enum { PERIOD_US = 30000000 };
    gint64 now = g_get_monotonic_time();
    if (now - daemon->trimmed_us < PERIOD_US)
        return;
    daemon->trimmed_us = now;
    (void)malloc_trim(0);
}

static gboolean tick(void *data) {
    Daemon *daemon = data;
    gp_supervisor_tick(&daemon->supervisor);
    if (daemon->watchdog_us)
        feed_watchdog(daemon);
    daemon->is_done = daemon->exit_us && daemon->supervisor.stopping->len == 0;
    if (daemon->exit_us && !daemon->is_done && g_get_monotonic_time() > daemon->exit_us) {
        /* A thread is stuck in a file system or the driver, so exit without freeing anything. */
        g_autoptr(GError) error = NULL;
        if (!check_clean_exit(&daemon->supervisor, &error))
            gp_log(&daemon->supervisor.shared.context->log, LOG_CRIT, "gpipe", "loss", "%s",
                   error->message);
        _exit(error != NULL);
    }
    for (GpDevice *device = daemon->supervisor.shared.device; device; device = device->next)
        gp_buffer_pool_trim(device, SPARE_BUFFER_US);
    trim_heap(daemon);
    return G_SOURCE_CONTINUE;
}

bool gp_daemon_run(GpContext *context, GpConfig *config, GPtrArray *pipelines, GpDevice *device,
                   int slots, int batch, GError **error) {
    Daemon daemon = {.supervisor.shared = {.context = context,
                                           .device = device,
                                           .slots = slots,
                                           .batch = batch,
                                           .on_change = advance,
                                           .data = &daemon}};
    g_autoptr(GpControl) control = gp_control_open(config->control, on_request, &daemon, error);
    g_autoptr(GpHttp) http = control ? gp_http_open(config->http, make_page, &daemon, error) : NULL;
    if (!http) {
        g_ptr_array_unref(pipelines);
        gp_config_free(config);
        return false;
    }
    uint64_t watchdog_us = 0;
    daemon.watchdog_us = sd_watchdog_enabled(0, &watchdog_us) > 0 ? (gint64)watchdog_us : 0;
    daemon.stall_us = daemon.watchdog_us ? daemon.watchdog_us / 2 : STALL_US;
    guint signal_watch = g_unix_fd_add(signal_pipe[0], G_IO_IN, on_signal, &daemon);
    daemon.timer = g_timeout_add(TICK_MS, tick, &daemon);
    gp_supervisor_start(&daemon.supervisor, config, pipelines);
    gp_log(&context->log, LOG_INFO, "gpipe", "start", "ready on %s; http %s; control %s",
           gp_device_names(device), config->http, config->control);
    notify_ready(&daemon);
    while (!daemon.is_done)
        g_main_context_iteration(NULL, TRUE);
    advance(&daemon);
    g_source_remove(daemon.timer);
    g_source_remove(signal_watch);
    bool ok = check_clean_exit(&daemon.supervisor, error);
    gp_supervisor_clear(&daemon.supervisor);
    return ok;
}
