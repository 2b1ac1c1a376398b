/* tensorwelld: start-up, the main loop with its signals, and shutdown. */
#include <err.h>
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/catalogue/manifest_cache.h"
#include "daemon/core/listener.h"
#include "daemon/core/watchdog.h"
#include "daemon/http/certificate.h"
#include "daemon/http/http.h"
#include "daemon/routes/routes.h"
#include "daemon/share/share.h"
#include "kernels/base/clock.h"
#include "proto/program/environment.h"
#include "proto/program/log.h"
#include "proto/program/modes.h"

#define TICK_MS 100
#define SHORT_TICK_MS 5
#define MANIFEST_IDLE_S 30
#define LOST_DEVICE_DRAIN_S 2
#define EXIT_ALLOWANCE_S 30 /* what systemd is asked to wait beyond the drain */

struct process {
    struct server server;
    struct listener share_listener;
    struct http http;
    struct share share;
    int signals;
    struct watchdog watchdog;
    double next_chores, next_trim;
};

/* Left alone, glibc makes eight arenas for each core, and lets each keep twice the largest chunk
 * ever freed, out of malloc_trim's reach. A reply's buffer must still be reused, not mapped anew.
 */
static void bound_idle_memory(void)
{
    mallopt(M_ARENA_MAX, 4);
    mallopt(M_MXFAST, 0); /* one small free chunk would pin all that lies below it */
    mallopt(M_MMAP_THRESHOLD, 512 << 10);
    mallopt(M_TRIM_THRESHOLD, 512 << 10);
}

/* Before any thread starts, so that all inherit the mask. */
static bool prepare_process(struct process *p, struct error *error)
{
    bound_idle_memory();
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    watchdog_init(&p->watchdog);
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &handled, NULL);
    signal(SIGPIPE, SIG_IGN);
    p->signals = signalfd(-1, &handled, SFD_CLOEXEC);
    return p->signals >= 0 || fail(error, STATUS_INTERNAL, "signalfd: %s", strerror(errno));
}

static bool check_reach(const struct server *server, const struct listener *listener,
                        struct error *error)
{
    if (listener_is_local(listener) || server->has_token || server->options.allow_anonymous)
        return true;
    return fail(error, STATUS_INVALID,
                "%s can be reached from other hosts: give --token-file or " TOKEN_VARIABLE
                ", or --allow-anonymous to serve anyone",
                listener->address);
}

/* A listener from systemd is open already. */
static bool open_http(const struct server *server, struct listener *listener, const char *address,
                      struct error *error)
{
    const bool is_open = listener->fd >= 0;
    if (!is_open && !listener_resolve(listener, address, error))
        return false;
    if (!check_reach(server, listener, error))
        return false;
    if (!is_open && !listener_open(listener, SOCK_STREAM, error))
        return false;
    listener_stop_pacing(listener);
    return true;
}

/* A socket from systemd takes the place of the option. */
static bool open_sockets(struct process *p, struct error *error)
{
    const struct options *options = &p->server.options;
    struct listener *http = &p->http.endpoints[MAIN_ENDPOINT].listener;
    struct listener *s3 = &p->http.endpoints[S3_ENDPOINT].listener;
    if (!listeners_inherit(http, &p->share_listener, error))
        return false;
    if (http->fd >= 0 && options->listen)
        warnx("--listen gives way to the socket from systemd");
    if (p->share_listener.fd >= 0 && options->share_socket)
        warnx("--share-socket gives way to the socket from systemd");
    if (!open_http(&p->server, http, options->listen ? options->listen : DEFAULT_LISTEN, error))
        return false;
    if (options->s3_listen && !open_http(&p->server, s3, options->s3_listen, error))
        return error_add_context(error, "--s3-listen");
    if (p->share_listener.fd < 0 && options->share_socket &&
        !(listener_at_path(&p->share_listener, options->share_socket, error) &&
          listener_open(&p->share_listener, SOCK_SEQPACKET, error)))
        return false;
    static char absolute[PATH_MAX];
    const char *path = p->share_listener.socket.local.sun_path;
    if (p->share_listener.fd >= 0)
        p->server.share_path = realpath(path, absolute) ? absolute : path;
    return true;
}

static void announce(const struct process *p)
{
    const struct engine *engine = &p->server.engine;
    const struct listener *listener = &p->http.endpoints[MAIN_ENDPOINT].listener;
    const struct listener *s3 = &p->http.endpoints[S3_ENDPOINT].listener;
    const char *scheme = p->server.options.tls_cert ? "https://" : "http://";
    for (size_t k = 0; k < engine->device_count; k++)
        warnx("using %s (%s)", engine->devices[k]->name, engine->devices[k]->model);
    if (engine->device_count == 1)
        log_message(&standard_error_log, "no GPU: %s", engine->no_gpu.detail);
    if (p->server.share_path)
        warnx("sharing buffers through %s", p->server.share_path);
    if (s3->fd >= 0)
        warnx("serving S3 at %s%s", listener_is_unix(s3) ? "" : scheme, s3->address);
    const bool is_unix = listener_is_unix(listener);
    if (!is_unix)
        warnx("in a browser, open %s%s/", scheme, listener->address);
    if (!is_unix && !p->server.has_token)
        warnx("try: curl -o x.npy '%s%s/v1/tensor?shape=4096,4096&dist=normal&seed=42&format=npy'",
              scheme, listener->address);
    warnx("listening on %s%s", is_unix ? "" : scheme, listener->address);
    sd_notify(0, "READY=1");
}

static bool open_engine(struct server *server, struct error *error)
{
    if (!engine_open(&server->engine, &server->options.engine, error))
        return false;
    server->scheduler.slots = server->engine.devices[0]->slots;
    server->scheduler.memory_limit = MAX_WORKING_BYTES;
    server->scheduler.memory_headroom = MAX_WORKING_BYTES / 16;
    return true;
}

static bool load_token(struct server *server, struct error *error)
{
    const char *path = server->options.token_file;
    pthread_mutex_init(&server->token_lock, NULL);
    if (path && getenv(TOKEN_VARIABLE))
        warnx(TOKEN_VARIABLE " gives way to the token in %s", path);
    if (!token_find(&server->token, path, error))
        return false;
    server->has_token = server->token.text[0] != '\0';
    return server->has_token || environment_check_no_token(error);
}

static bool start(struct process *p, struct error *error)
{
    struct server *server = &p->server;
    const struct options *options = &server->options;
    struct stat folder;
    if (options->manifests && (stat(options->manifests, &folder) != 0 || !S_ISDIR(folder.st_mode)))
        return fail(error, STATUS_INVALID, "--manifests: %s is not a folder", options->manifests);
    return prepare_process(p, error) && load_token(server, error) && open_sockets(p, error) &&
           open_engine(server, error) && http_start(&p->http, server, error);
}

static void do_chores(struct process *p, double now)
{
    p->next_chores = now + TICK_MS * 1e-3 / 2;
    share_reap(&p->share);
    connections_expire(&p->http.connections);
    manifest_cache_expire(MANIFEST_IDLE_S);
    watchdog_tick(&p->watchdog, &p->server, now);
    if (now >= p->next_trim && p->server.in_flight == 0) { /* hands back what a burst took */
        malloc_trim(0);
        p->next_trim = now + 2;
    }
}

/* A pipe cannot be read twice, and opening one could block the main thread for good. */
static bool can_read_again(const char *path, struct error *error)
{
    struct stat file;
    if (stat(path, &file) == 0 && !S_ISREG(file.st_mode))
        return fail(error, STATUS_INVALID, "%s is not a regular file", path);
    return true;
}

static void reload_token(struct server *server, const char *path)
{
    struct token token;
    struct error error;
    if (!can_read_again(path, &error) || !token_read(&token, path, &error)) {
        log_message(&standard_error_log, "keeping the old token: %s", error.detail);
        return;
    }
    pthread_mutex_lock(&server->token_lock);
    server->token = token;
    pthread_mutex_unlock(&server->token_lock);
    warnx("read the token again");
}

static void reload_certificate(const char *chain, const char *key)
{
    struct error error;
    if (can_read_again(chain, &error) && can_read_again(key, &error) &&
        certificate_load(chain, key, &error))
        warnx("read the certificate again");
    else
        log_message(&standard_error_log, "keeping the old certificate: %s", error.detail);
}

/* On SIGHUP. A secret that cannot be read stays as it was. */
static void reload_secrets(struct server *server)
{
    const struct options *options = &server->options;
    if (options->token_file)
        reload_token(server, options->token_file);
    if (options->tls_cert)
        reload_certificate(options->tls_cert, options->tls_key);
    if (!options->token_file && !options->tls_cert)
        warnx("SIGHUP: there is no token or certificate to read again");
}

/* Waits a little for a client or a signal. False after a signal to stop. */
static bool tick(struct process *p, int timeout_ms)
{
    const bool can_accept = http_can_accept(&p->http);
    enum {
        SIGNALS = ENDPOINT_COUNT,
        SHARE
    };
    struct pollfd waited[] = {
        [SIGNALS] = {.fd = p->signals, .events = POLLIN},
        [SHARE] = {.fd = p->share_listener.fd, .events = POLLIN},
    };
    for (size_t k = 0; k < ENDPOINT_COUNT; k++)
        waited[k] = (struct pollfd){.fd = can_accept ? p->http.endpoints[k].listener.fd : -1,
                                    .events = POLLIN};
    struct signalfd_siginfo received;
    poll(waited, COUNT_OF(waited), can_accept ? timeout_ms : SHORT_TICK_MS);
    for (size_t k = 0; k < ENDPOINT_COUNT; k++)
        if (waited[k].revents)
            http_accept(&p->http.endpoints[k]);
    if (waited[SHARE].revents)
        share_accept(&p->share, &p->server, p->share_listener.fd);
    const double now = seconds_now();
    if (now >= p->next_chores)
        do_chores(p, now);
    if (!waited[SIGNALS].revents || read(p->signals, &received, sizeof received) < 0)
        return true;
    if (received.ssi_signo != SIGHUP)
        return false;
    reload_secrets(&p->server);
    return true;
}

/* A second signal ends the drain early. */
static void drain(struct process *p, double seconds)
{
    const double deadline = seconds_now() + seconds;
    p->server.draining = true;
    http_stop_listening(&p->http);
    listener_close(&p->share_listener);
    sd_notifyf(0, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%.0f", (seconds + EXIT_ALLOWANCE_S) * 1e6);
    while (p->server.in_flight > 0 && seconds_now() < deadline && tick(p, SHORT_TICK_MS)) {
    }
    if (p->server.in_flight > 0)
        warnx("cutting %zu requests short", p->server.in_flight);
}

static int serve(struct process *p)
{
    const struct device *lost = NULL;
    announce(p);
    while (!lost && tick(p, TICK_MS))
        lost = engine_lost_device(&p->server.engine);
    if (lost)
        warnx("%s has failed, and only a restart brings it back; exiting", lost->name);
    const double allowed = p->server.options.drain_timeout_s;
    drain(p, lost ? fmin(allowed, LOST_DEVICE_DRAIN_S) : allowed);
    return lost ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    reset_process_modes();
    static struct process p;
    struct error error;
    int status = EXIT_FAILURE;
    p.share_listener.fd = -1;
    p.http.endpoints[MAIN_ENDPOINT] =
        (struct endpoint){.listener.fd = -1, .routes = routes, .stray_s3_route = &stray_s3_route};
    p.http.endpoints[S3_ENDPOINT] =
        (struct endpoint){.listener.fd = -1, .routes = s3_routes, .metrics_route = ROUTE_S3};
    options_parse(&p.server.options, argc, argv);
    if (start(&p, &error))
        status = serve(&p);
    else
        log_message(&standard_error_log, "%s", error.detail);
    p.server.stopping = true;
    http_stop(&p.http);
    share_stop(&p.share);
    manifest_cache_expire(0);
    engine_close(&p.server.engine);
    listener_close(&p.share_listener);
    return status;
}
