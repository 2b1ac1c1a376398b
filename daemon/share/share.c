#include "daemon/share/share.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/core/overload.h"

struct share_thread {
    struct server *server;
    int fd; /* closed only after the join, so that nobody can shut down a reused number */
    pthread_t thread;
    atomic_bool done;
    LIST_ENTRY(share_thread) link;
};

static void *serve(void *argument)
{
    struct share_thread *own = argument;
    peer_serve(own->server, own->fd);
    shutdown(own->fd, SHUT_RDWR);
    own->done = true;
    return NULL;
}

static bool start(struct share *share, struct server *server, int fd, struct error *error)
{
    if (share->count >= server->options.max_connections)
        return fail(error, STATUS_BUSY, "the share socket has its --max-connections of %u",
                    server->options.max_connections);
    struct share_thread *own = malloc(sizeof *own);
    if (!own)
        return fail_memory(error);
    *own = (struct share_thread){.server = server, .fd = fd};
    if (pthread_create(&own->thread, NULL, serve, own) != 0) {
        free(own);
        return fail(error, STATUS_BUSY, "the server cannot start a thread for the connection");
    }
    LIST_INSERT_HEAD(&share->threads, own, link);
    share->count++;
    return true;
}

void share_accept(struct share *share, struct server *server, int listener)
{
    struct error error;
    share_reap(share);
    const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) {
        overload_back_off();
    } else if (!start(share, server, fd, &error)) {
        overload_log(&error);
        peer_refuse(fd, &error);
        overload_hang_up(fd);
        close(fd);
    }
}

static void reap(struct share *share, bool all)
{
    for (struct share_thread *own = LIST_FIRST(&share->threads), *next; own; own = next) {
        next = LIST_NEXT(own, link);
        if (!all && !own->done)
            continue;
        pthread_join(own->thread, NULL);
        close(own->fd);
        LIST_REMOVE(own, link);
        share->count--;
        free(own);
    }
}

void share_reap(struct share *share)
{
    reap(share, false);
}

void share_stop(struct share *share)
{
    for (struct share_thread *own = LIST_FIRST(&share->threads); own; own = LIST_NEXT(own, link))
        shutdown(own->fd, SHUT_RDWR);
    reap(share, true);
}
