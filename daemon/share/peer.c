#include "daemon/share/share.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/core/overload.h"
#include "kernels/base/clock.h"
#include "proto/spec/canonical.h"
#include "proto/spec/form.h"
#include "proto/spec/warnings.h"
#include "proto/wire/problem.h"
#include "proto/wire/protobuf.h"

#define OPERATION(name) TENSORWELL__V1__BUFFER_REQUEST__OPERATION__##name

typedef Tensorwell__V1__BufferRequest request_message;
typedef Tensorwell__V1__BufferReply reply_message;

struct peer {
    struct server *server;
    int fd;
    LIST_HEAD(, shared_buffer) buffers;
};

/* A reply that cannot be sent ends the connection, so that the client does not wait for it. */
static void send_reply(int fd, const reply_message *reply, int attached)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof attached)];
    } control = {.bytes = {0}};
    struct iovec bytes = {NULL, 0};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    if (reply)
        bytes.iov_base = protobuf_pack(&reply->base, &bytes.iov_len);
    if (attached >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof attached),
            .cmsg_level = SOL_SOCKET,
            .cmsg_type = SCM_RIGHTS,
        };
        memcpy(CMSG_DATA(&control.header), &attached, sizeof attached);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    job_pause(); /* a client that does not read would keep the slot */
    if (!bytes.iov_base || sendmsg(fd, &message, MSG_NOSIGNAL) < 0)
        shutdown(fd, SHUT_RDWR);
    free(bytes.iov_base);
}

void peer_refuse(int fd, const struct error *error)
{
    struct problem problem;
    reply_message reply = TENSORWELL__V1__BUFFER_REPLY__INIT;
    reply.problem = &problem.message;
    send_reply(fd, problem_from(&problem, error) ? &reply : NULL, -1);
    json_decref(problem.json);
}

static void describe_memory(reply_message *reply, const struct shared_buffer *buffer,
                            uint64_t bytes, const uint8_t *handle)
{
    struct device *device = buffer->device;
    reply->buffer = buffer->id;
    reply->bytes = bytes;
    reply->device = device->name;
    if (device->kind == DEVICE_CUDA) {
        reply->cuda_ipc_handle.data = (uint8_t *)handle;
        reply->cuda_ipc_handle.len = bytes > 0 ? sizeof buffer->shared.handle : 0;
        reply->gpu_uuid = (ProtobufCBinaryData){sizeof device->uuid, device->uuid};
    }
}

static bool fill_and_reply(struct peer *peer, struct shared_buffer *buffer,
                           const struct request *request, struct tensor *tensor,
                           struct error *error)
{
    struct plan *plan = &tensor->plan;
    struct shared *shared = &buffer->shared;
    reply_message reply = TENSORWELL__V1__BUFFER_REPLY__INIT;
    reply.url = canonical_url(request, plan, buffer->device->name, error);
    if (!reply.url || !shared_fill(shared, 0, tensor, error)) {
        free(reply.url);
        return false;
    }
    char warning[MAX_SPEC_WARNING_BYTES], *warnings[] = {warning};
    reply.n_warnings = spec_warning(request, plan, warning) ? 1 : 0;
    reply.warnings = warnings;
    reply.n_shape = (size_t)plan->rank;
    reply.shape = plan->shape;
    reply.dtype = (char *)plan->dtype->name;
    reply.order = plan->spec.column_major ? "F" : "C";
    describe_memory(&reply, buffer, plan->bytes, shared->handle);
    send_reply(peer->fd, &reply, shared->fd);
    if (shared->fd >= 0)
        close(shared->fd);
    shared->fd = -1;
    free(reply.url);
    return true;
}

static bool decode(const request_message *message, struct request *request, struct plan *plan,
                   struct error *error)
{
    if (message->checkpoint) {
        fail_key(error, "checkpoint", "only SHARE_CHECKPOINT takes one");
        return false;
    }
    if ((message->spec && !decode_unpacked(request, message->spec, error)) ||
        !decode_form(request, text_of(message->query), error))
        return false;
    if (message->spec)
        protobuf_default_shape(request);
    return request_plan(request, plan, error) &&
           (request->format == FORMAT_RAW ||
            fail_key(error, "format", "a shared buffer is always raw"));
}

static bool leaves_gpu_open(const struct engine *engine, const struct device_choice *choice)
{
    const size_t gpus = engine->device_count - 1;
    return gpus > 1 && choice->kind != DEVICE_CPU && !names_one_gpu(choice);
}

static bool ask_for_gpus(const struct peer *peer)
{
    reply_message reply = TENSORWELL__V1__BUFFER_REPLY__INIT;
    reply.needs_gpus = true;
    send_reply(peer->fd, &reply, -1);
    return true;
}

/* Narrows the choice to the first of the client's GPUs that the daemon has too, if any. */
static void prefer_client_gpu(const struct engine *engine, ProtobufCBinaryData uuids,
                              struct device_choice *choice)
{
    for (size_t at = 0; at < uuids.len; at += UUID_BYTES) {
        struct device_choice named = {.kind = DEVICE_CUDA, .has_uuid = true};
        memcpy(named.uuid, uuids.data + at, UUID_BYTES);
        if (engine_find_gpu(engine, &named)) {
            *choice = named;
            return;
        }
    }
}

/* Narrows an open choice of GPU by the client's own. False if the client must first be asked. */
static bool settle_gpu(const struct engine *engine, const request_message *message,
                       struct device_choice *choice)
{
    if (!leaves_gpu_open(engine, choice))
        return true;
    prefer_client_gpu(engine, message->client_gpus, choice);
    return message->client_gpus.len > 0 || !message->ask_for_gpus;
}

static bool check_new_buffer(const request_message *message, struct error *error)
{
    if (message->buffer != 0)
        return fail_key(error, "buffer", "is only for REFILL and RELEASE");
    if (message->client_gpus.len % UUID_BYTES != 0)
        return fail_key(error, "client_gpus", "must be whole UUIDs, of %d bytes each", UUID_BYTES);
    return true;
}

/* Gives a new buffer to the connection if `ok`, and otherwise frees it. The buffer may be NULL. */
static bool keep_if(bool ok, struct peer *peer, struct shared_buffer *buffer)
{
    if (ok)
        LIST_INSERT_HEAD(&peer->buffers, buffer, link);
    else if (buffer)
        buffer_destroy(peer->server, buffer);
    return ok;
}

static bool share(struct peer *peer, const request_message *message, struct error *error)
{
    struct engine *engine = &peer->server->engine;
    struct request request = {0};
    struct plan plan;
    if (!check_new_buffer(message, error) || !decode(message, &request, &plan, error))
        return false;
    if (!settle_gpu(engine, message, &plan.spec.device))
        return ask_for_gpus(peer);
    struct tensor *tensor = tensor_open(engine, &plan, FOR_KEEPING, error);
    if (!tensor)
        return false;
    struct shared_buffer *buffer = buffer_create(peer->server, tensor->device, plan.bytes, error);
    const bool ok = buffer && fill_and_reply(peer, buffer, &request, tensor, error);
    tensor_close(tensor);
    return keep_if(ok, peer, buffer);
}

/* A spec reveals only what its client knows already. A checkpoint reveals a manifest, which HTTP
 * keeps from those who lack the token. */
static bool check_token(struct server *server, const char *token, struct error *error)
{
    if (!server->has_token || server_token_matches(server, text_of(token)))
        return true;
    return fail(error, STATUS_UNAUTHORIZED,
                "this server shares a checkpoint only with its bearer token");
}

static bool await_and_reply(struct peer *peer, struct shared_buffer *buffer, const char *name,
                            struct error *error)
{
    struct cache_entry *held = NULL;
    struct filled_copy filled;
    const struct folder *checkpoint =
        catalogue_open_checkpoint(peer->server->options.manifests, text_of(name), &held, error);
    if (!checkpoint)
        return false;
    buffer->copy = copy_acquire(peer->server, buffer->device, checkpoint, held, error);
    if (!buffer->copy || !copy_await(buffer->copy, &filled, error))
        return error_add_context(error, "checkpoint " QUOTED, QUOTE(text_of(name)));
    reply_message reply = TENSORWELL__V1__BUFFER_REPLY__INIT;
    describe_memory(&reply, buffer, filled.bytes, filled.handle);
    reply.table_offset = filled.table_offset;
    reply.table_bytes = filled.table_bytes;
    send_reply(peer->fd, &reply, filled.fd);
    copy_sent(buffer->copy);
    return true;
}

/* The engine picks a device for a plan, so this plans a scalar. */
static bool plan_on(const char *device, struct plan *plan, struct error *error)
{
    struct request request = {.spec.has_shape = true};
    return (!*device || request_set(&request, KEY_DEVICE, text_of(device), error)) &&
           request_plan(&request, plan, error);
}

static bool share_checkpoint(struct peer *peer, const request_message *message, struct error *error)
{
    const Tensorwell__V1__CheckpointRequest *wanted = message->checkpoint;
    struct engine *engine = &peer->server->engine;
    struct plan plan;
    if (!wanted || message->spec || *message->query)
        return fail_key(error, "checkpoint", "SHARE_CHECKPOINT takes one, and no spec");
    if (!check_token(peer->server, wanted->token, error) || !check_new_buffer(message, error) ||
        !plan_on(wanted->device, &plan, error))
        return false;
    if (!settle_gpu(engine, message, &plan.spec.device))
        return ask_for_gpus(peer);
    struct device *device = engine_pick(engine, &plan, FOR_KEEPING, error);
    struct shared_buffer *buffer = device ? buffer_create(peer->server, device, 0, error) : NULL;
    return keep_if(buffer && await_and_reply(peer, buffer, wanted->name, error), peer, buffer);
}

static struct shared_buffer *find(struct peer *peer, uint64_t id, struct error *error)
{
    struct shared_buffer *buffer = LIST_FIRST(&peer->buffers);
    while (buffer && buffer->id != id)
        buffer = LIST_NEXT(buffer, link);
    if (!buffer) {
        fail_key(error, "buffer", "this connection has no buffer %" PRIu64, id);
        error->status = STATUS_NOT_FOUND;
    }
    return buffer;
}

static bool refill(struct peer *peer, const request_message *message, struct error *error)
{
    struct request request = {0};
    struct plan plan;
    struct shared_buffer *buffer = find(peer, message->buffer, error);
    if (buffer && buffer->copy)
        return fail_key(error, "buffer", "holds a checkpoint, which cannot be refilled");
    if (!buffer || !decode(message, &request, &plan, error))
        return false;
    if (!device_matches(buffer->device, &plan.spec.device))
        return fail_key(error, "device", "the buffer is on %s, and stays there",
                        buffer->device->name);
    if (plan.bytes != buffer->shared.bytes)
        return fail_key(error, "shape",
                        "the spec has %" PRIu64 " bytes, but the buffer has %" PRIu64, plan.bytes,
                        buffer->shared.bytes);
    struct tensor *tensor = tensor_open_on(buffer->device, &plan, error);
    const bool ok = tensor && fill_and_reply(peer, buffer, &request, tensor, error);
    tensor_close(tensor);
    return ok;
}

static bool release(struct peer *peer, const request_message *message, struct error *error)
{
    if (message->spec || *message->query || message->checkpoint)
        return fail(error, STATUS_INVALID, "RELEASE takes no spec");
    struct shared_buffer *buffer = find(peer, message->buffer, error);
    if (!buffer)
        return false;
    LIST_REMOVE(buffer, link);
    buffer_destroy(peer->server, buffer);
    reply_message reply = TENSORWELL__V1__BUFFER_REPLY__INIT;
    reply.buffer = message->buffer;
    send_reply(peer->fd, &reply, -1);
    return true;
}

static request_message *unpack(struct text bytes, struct error *error)
{
    if (bytes.length <= MAX_BODY_BYTES)
        return protobuf_unpack(&tensorwell__v1__buffer_request__descriptor, bytes, error);
    fail(error, STATUS_TOO_LARGE, "a message may have at most %zu bytes", MAX_BODY_BYTES);
    return NULL;
}

static bool is_wanted(void *context, struct error *error)
{
    const struct peer *peer = context;
    if (!server_wants_work(peer->server, error))
        return false;
    const bool has_hung_up = poll(&(struct pollfd){.fd = peer->fd}, 1, 0) > 0;
    return !has_hung_up || fail(error, STATUS_BUSY, "the connection was closed");
}

static void handle(struct peer *peer, struct text bytes)
{
    static const struct {
        const char *name;
        bool (*answer)(struct peer *peer, const request_message *message, struct error *error);
    } operations[] = {
        [OPERATION(SHARE)] = {.name = "SHARE", .answer = share},
        [OPERATION(REFILL)] = {.name = "REFILL", .answer = refill},
        [OPERATION(RELEASE)] = {.name = "RELEASE", .answer = release},
        [OPERATION(SHARE_CHECKPOINT)] = {.name = "SHARE_CHECKPOINT", .answer = share_checkpoint},
    };
    struct error error;
    struct outcome outcome = {
        .route = ROUTE_SHARE,
        .method = "",
        .target = "",
        .status = STATUS_OK,
        .complete = true,
        .started = seconds_now(),
    };
    peer->server->in_flight++;
    request_message *message = unpack(bytes, &error);
    const size_t k = message ? message->operation : 0;
    const bool known = k < COUNT_OF(operations) && operations[k].answer != NULL;
    if (known) {
        outcome.method = operations[k].name;
        outcome.target = message->checkpoint ? message->checkpoint->name : message->query;
    } else if (message) {
        fail_key(&error, "operation", "must be SHARE, REFILL, RELEASE or SHARE_CHECKPOINT");
    }
    if (!known || !operations[k].answer(peer, message, &error)) {
        peer_refuse(peer->fd, &error);
        outcome.status = error.status;
        if (error.status == STATUS_BUSY)
            overload_log(&error);
    }
    if (peer->server->options.log_requests)
        outcome.peer = peer_text(peer->fd, NULL);
    metrics_record(peer->server, &outcome);
    protobuf_c_message_free_unpacked((ProtobufCMessage *)message, NULL);
    peer->server->in_flight--;
}

/* recv gives 0 for an empty message, as for the end of the connection. */
static bool has_ended(int fd, ssize_t received)
{
    return received < 0 ||
           (received == 0 && poll(&(struct pollfd){.fd = fd, .events = POLLRDHUP}, 1, 0) != 0);
}

void peer_serve(struct server *server, int fd)
{
    struct peer peer = {.server = server, .fd = fd};
    char bytes[MAX_BODY_BYTES];
    for (;;) {
        const ssize_t length = TEMP_FAILURE_RETRY(recv(fd, bytes, sizeof bytes, MSG_TRUNC));
        struct error ignored; /* a client that has left may still have many messages queued */
        if (has_ended(fd, length) || !is_wanted(&peer, &ignored))
            break;
        struct job job = {
            .scheduler = &server->scheduler, .is_wanted = is_wanted, .context = &peer};
        job_enter(&job);
        handle(&peer, (struct text){bytes, (size_t)length});
        job_leave();
        job_finish(&job);
    }
    for (struct shared_buffer *buffer = LIST_FIRST(&peer.buffers), *next; buffer; buffer = next) {
        next = LIST_NEXT(buffer, link);
        buffer_destroy(server, buffer);
    }
}
