/* The share socket, which hands out tensors in shared buffers. */
#pragma once

#include <sys/queue.h>

#include "daemon/catalogue/catalogue.h"
#include "daemon/core/server.h"
#include "kernels/engine/shared.h"
#include "proto/manifest/manifest.h"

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
    struct shared shared; /* no memory if it is empty, or has a `copy` */
    struct copy *copy;    /* NULL unless the buffer is a checkpoint */
    LIST_ENTRY(shared_buffer) link;
};

/* Not yet filled. */
struct shared_buffer *buffer_create(struct server *server, struct device *device, uint64_t bytes,
                                    struct error *error);
void buffer_destroy(struct server *server, struct shared_buffer *buffer);
/* shared_create and shared_destroy, counted against the device's budget. */
bool budget_allocate(struct server *server, struct device *device, struct shared *shared,
                     struct error *error);
void budget_free(struct server *server, struct shared *shared);

/* copies.c: checkpoints in a device's memory. On the CPU, all clients of a checkpoint use one copy.
 * On a GPU, each has its own. */
struct filled_copy {
    uint64_t bytes;        /* of the tensors, with their padding */
    const uint8_t *handle; /* on a GPU */
    int fd;                /* the memfd that has the table, or -1 if there are no tensors */
    uint64_t table_offset, table_bytes;
};

/* Joins the checkpoint's copy, or starts a new one; or gives NULL. It takes `held`, which keeps the
 * checkpoint, even if it fails. */
struct copy *copy_acquire(struct server *server, struct device *device,
                          const struct folder *checkpoint, struct cache_entry *held,
                          struct error *error);
/* Waits until the copy is filled, or the calling job is no longer wanted. */
bool copy_await(struct copy *copy, struct filled_copy *filled, struct error *error);
/* Frees what only the reply needed. */
void copy_sent(struct copy *copy);
/* The last client's release stops the fill, and frees the memory. Accepts NULL. */
void copy_release(struct copy *copy);

/* table.c: where a checkpoint's tensors lie in a buffer. They are in the manifest's order. */
#define TENSOR_ALIGNMENT 256

static inline uint64_t padded_bytes(const struct manifest_tensor *tensor)
{
    return divide_up(tensor->bytes, TENSOR_ALIGNMENT) * TENSOR_ALIGNMENT;
}

/* The sizes of the buffer and of its CheckpointTable. */
bool table_measure(const struct manifest *manifest, uint64_t *bytes, uint64_t *table_bytes,
                   struct error *error);
/* Writes that message at the end of a memfd. */
bool table_write(const struct manifest *manifest, uint64_t table_bytes, struct shared *memfd,
                 struct error *error);

/* fill.c: writes all the tensors and their padding, on new threads, and waits for them. Each works
 * for a job like `job`, whose is_wanted must be safe from any thread. */
bool checkpoint_fill(struct engine *engine, const struct manifest *manifest, struct shared *shared,
                     struct job job, struct error *error);
