/* The share socket, which hands out tensors in shared buffers. */
#pragma once

#include <sys/queue.h>

#include "daemon/core/server.h"
#include "kernels/engine/shared.h"

/* share.c: the connections, a thread each. For the main thread only. Starts as all zeros. */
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

/* peer.c: answers one client's messages until it hangs up, then frees its buffers. */
void peer_serve(struct server *server, int fd);
void peer_refuse(int fd, const struct error *error);

/* buffers.c: shared buffers, within each device's budget. */
struct shared_buffer {
    uint64_t id; /* never used twice */
    struct device *device;
    struct shared shared; /* no memory if it is empty */
    LIST_ENTRY(shared_buffer) link;
};

/* Not yet filled. */
struct shared_buffer *buffer_create(struct server *server, struct device *device, uint64_t bytes,
                                    struct error *error);
/* Gives up if the work is no longer wanted. */
bool buffer_fill(struct shared_buffer *buffer, struct tensor *tensor, struct error *error);
void buffer_destroy(struct server *server, struct shared_buffer *buffer);
