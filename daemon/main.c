/* tensorwelld: start-up, the wait for a signal, and shutdown. */
#include <err.h>
#include <signal.h>
#include <stdlib.h>

#include "daemon/http.h"

static void announce(const struct server *server, const struct listener *listener)
{
    const struct engine *engine = &server->engine;
    for (size_t k = 0; k < engine->device_count; k++)
        warnx("using %s (%s)", engine->devices[k]->name, engine->devices[k]->model);
    if (engine->device_count == 1)
        warnx("no GPU: %s", engine->no_gpu.detail);
    warnx("listening on %s", listener->url);
}

int main(int argc, char **argv)
{
    static struct server server;
    options_parse(&server.options, argc, argv);

    /* Blocked before any thread starts, so that only sigwait sees them. */
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);

    struct error error;
    struct listener listener;
    struct MHD_Daemon *daemon = NULL;
    if (listener_open(&listener, server.options.listen, &error) &&
        engine_open(&server.engine, &server.options.engine, &error))
        daemon = http_start(&server, &listener, &error);
    if (daemon) {
        announce(&server, &listener);
        sigwait(&stop, &(int){0});
    } else {
        warnx("%s", error.detail);
    }
    http_stop(daemon);
    engine_close(&server.engine);
    listener_close(&listener);
    return daemon ? EXIT_SUCCESS : EXIT_FAILURE;
}
