/* The share socket's connections, a thread each. For the main thread only. */
#pragma once

#include <sys/queue.h>

#include "daemon/core/server.h"

/* Starts as all zeros. */
struct share {
    LIST_HEAD(, share_thread) threads;
    unsigned count;
};

/* Takes a client that is waiting on the listener. */
void share_accept(struct share *share, struct server *server, int listener);
/* Joins the threads whose clients have left. */
void share_reap(struct share *share);
/* Hangs up on every client. */
void share_stop(struct share *share);
