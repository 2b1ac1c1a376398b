/* The share socket's protocol. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/lib/common.h"
#include "client/lib/libcuda.h"
#include "client/lib/table.h"

#define MAX_MESSAGE_BYTES 65536
#define OPERATION(name) TENSORWELL__V1__BUFFER_REQUEST__OPERATION__##name

typedef Tensorwell__V1__BufferRequest request_message;
typedef Tensorwell__V1__BufferReply reply_message;

struct tw_connection {
    int fd;
    size_t users; /* the caller, and each buffer */
    uint8_t bytes[MAX_MESSAGE_BYTES];
};

struct tw_buffer {
    tw_connection *connection;
    reply_message *shared; /* the reply to SHARE */
    struct table table;    /* empty unless the buffer is a checkpoint */
    void *host_memory;
    struct import import; /* open if it has a context */
    pid_t shared_by;
    char gpu_uuid[UUID_TEXT_BYTES];
};

tw_status tw_connect(const char *share_socket, tw_connection **connection)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!share_socket || !connection)
        return missing_argument(__func__);
    *connection = NULL;
    if (strlen(share_socket) >= sizeof address.sun_path)
        return failure(TW_ERROR_ARGUMENT, "the path %s is too long for a socket", share_socket);
    memcpy(address.sun_path, share_socket, strlen(share_socket));
    tw_connection *made = malloc(sizeof *made);
    if (!made)
        return out_of_memory();
    made->users = 1;
    made->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (made->fd < 0 || connect(made->fd, (struct sockaddr *)&address, sizeof address) != 0) {
        failure(TW_ERROR_CONNECTION, "cannot reach the share socket %s: %s", share_socket,
                strerror(errno));
        tw_disconnect(made);
        return TW_ERROR_CONNECTION;
    }
    *connection = made;
    return TW_OK;
}

void tw_disconnect(tw_connection *connection)
{
    if (!connection || --connection->users > 0)
        return;
    if (connection->fd >= 0)
        close(connection->fd);
    free(connection);
}

static ssize_t receive(tw_connection *connection, int *attached)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof *attached)];
    } control;
    struct iovec bytes = {.iov_base = connection->bytes, .iov_len = sizeof connection->bytes};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    if (attached) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(connection->fd, &message, MSG_CMSG_CLOEXEC));
    if (length >= 0 && attached && CMSG_FIRSTHDR(&message) &&
        control.header.cmsg_type == SCM_RIGHTS)
        memcpy(attached, CMSG_DATA(&control.header), sizeof *attached);
    return length;
}

static request_message request_for(unsigned operation, uint64_t id, const char *spec)
{
    request_message request = TENSORWELL__V1__BUFFER_REQUEST__INIT;
    request.operation = operation;
    request.buffer = id;
    request.query = (char *)spec;
    return request;
}

/* A forked child has its parent's socket, and either could take the other's reply. A record lock
 * belongs to one process, so the two send their requests one at a time. */
static void set_lock(const tw_connection *connection, short type)
{
    const int cause = errno;
    struct flock lock = {.l_type = type};
    TEMP_FAILURE_RETRY(fcntl(connection->fd, F_SETLKW, &lock));
    errno = cause;
}

/* Replaces *reply, which is for the caller to free, whatever the status. A refusal is TW_OK. */
static tw_status exchange(tw_connection *connection, const request_message *request,
                          reply_message **reply, int *attached)
{
    protobuf_c_message_free_unpacked((ProtobufCMessage *)*reply, NULL);
    *reply = NULL;
    if (protobuf_c_message_get_packed_size(&request->base) > sizeof connection->bytes)
        return failure(TW_ERROR_SPEC, "a message may have at most %d bytes", MAX_MESSAGE_BYTES);
    const size_t size = protobuf_c_message_pack(&request->base, connection->bytes);
    set_lock(connection, F_WRLCK);
    /* A daemon that has hung up may have left its reason. */
    ssize_t length =
        TEMP_FAILURE_RETRY(send(connection->fd, connection->bytes, size, MSG_NOSIGNAL));
    if (length >= 0 || errno == EPIPE)
        length = receive(connection, attached);
    set_lock(connection, F_UNLCK);
    if (length < 0)
        return failure(TW_ERROR_CONNECTION, "the daemon closed the share socket: %s",
                       strerror(errno));
    if (length == 0)
        return failure(TW_ERROR_CONNECTION, "the daemon closed the share socket");
    *reply = tensorwell__v1__buffer_reply__unpack(NULL, (size_t)length, connection->bytes);
    if (!*reply || (*reply)->n_shape > INFO_MAX_RANK)
        return failure(TW_ERROR_CONNECTION, "the share socket's reply is not a BufferReply");
    return TW_OK;
}

static tw_status status_of(const reply_message *reply)
{
    const Tensorwell__V1__Problem *problem = reply->problem;
    return problem ? refusal(problem->status, problem->detail, problem->field) : TW_OK;
}

/* *reply is for the caller to free, whatever the status. */
static tw_status call(const tw_buffer *buffer, unsigned operation, const char *spec,
                      reply_message **reply)
{
    const request_message request = request_for(operation, buffer->shared->buffer, spec);
    const tw_status status = exchange(buffer->connection, &request, reply, NULL);
    if (status != TW_OK || !*reply)
        return status;
    return status_of(*reply);
}

/* Names this process's GPUs if CUDA is running. If not, CUDA is started only when the daemon says
 * that the buffer will be on a GPU. *reply is for the caller to free, whatever the status. */
static tw_status request_share(tw_connection *connection, request_message request,
                               reply_message **reply, int *attached)
{
    uint8_t uuids[MAX_GPUS * UUID_BYTES];
    request.client_gpus.data = uuids;
    if (libcuda_is_running())
        request.client_gpus.len = libcuda_list_gpus(uuids);
    else
        request.ask_for_gpus = !libcuda_is_lost_to_fork();
    tw_status status = exchange(connection, &request, reply, attached);
    if (status == TW_OK && *reply && request.ask_for_gpus && (*reply)->needs_gpus) {
        request.client_gpus.len = libcuda_list_gpus(uuids);
        request.ask_for_gpus = false;
        status = exchange(connection, &request, reply, attached);
    }
    return status == TW_OK && *reply ? status_of(*reply) : status;
}

static void export_reply(const reply_message *reply, tw_info *to)
{
    tw_info info = TW_INFO_INIT;
    for (; info.rank < reply->n_shape; info.rank++)
        info.shape[info.rank] = reply->shape[info.rank];
    info.bytes = reply->bytes;
    snprintf(info.dtype, sizeof info.dtype, "%s", reply->dtype);
    snprintf(info.device, sizeof info.device, "%s", reply->device);
    info_from_url(&info, reply->url);
    info_export(to, &info);
}

static bool is_on_gpu(const tw_buffer *buffer)
{
    return buffer->shared->gpu_uuid.len == UUID_BYTES;
}

/* A GPU buffer that came through a fork, from a process that may have it open. */
static bool is_inherited(const tw_buffer *buffer)
{
    return buffer->shared && is_on_gpu(buffer) && buffer->shared_by != getpid() &&
           libcuda_is_lost_to_fork();
}

static tw_status fail_forked(void)
{
    libcuda_check(LIBCUDA_FORKED, NULL);
    return TW_ERROR_UNAVAILABLE;
}

/* Host memory is mapped as soon as it arrives, so that its descriptor can be closed. */
static tw_status map_host(tw_buffer *buffer, int fd, int flags)
{
    if (is_on_gpu(buffer) || buffer->shared->bytes == 0)
        return TW_OK;
    void *memory = mmap(NULL, buffer->shared->bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (memory == MAP_FAILED)
        return failure(TW_ERROR_SYSTEM, "cannot map the buffer: %s",
                       strerror(fd < 0 ? EMFILE : errno));
    buffer->host_memory = memory;
    return TW_OK;
}

/* Few of a checkpoint's pages are ever written, so no memory is set aside for copies of them. */
static tw_status open_checkpoint(tw_buffer *buffer, int fd)
{
    const tw_status status = map_host(buffer, fd, MAP_PRIVATE | MAP_NORESERVE);
    if (status != TW_OK)
        return status;
    return table_read(&buffer->table, fd, buffer->shared);
}

static tw_status open_buffer(tw_connection *connection, request_message request, tw_buffer **buffer)
{
    tw_buffer *made = calloc(1, sizeof *made);
    if (!made)
        return out_of_memory();
    int fd = -1;
    made->connection = connection;
    made->shared_by = getpid();
    connection->users++;
    tw_status status = request_share(connection, request, &made->shared, &fd);
    if (status == TW_OK)
        status = request.checkpoint ? open_checkpoint(made, fd) : map_host(made, fd, MAP_SHARED);
    if (fd >= 0)
        close(fd);
    if (status != TW_OK) {
        tw_release(made);
        return status;
    }
    if (is_on_gpu(made))
        uuid_format(made->gpu_uuid, made->shared->gpu_uuid.data);
    *buffer = made;
    return TW_OK;
}

tw_status tw_share(tw_connection *connection, const char *spec, tw_buffer **buffer, tw_info *info)
{
    if (!connection || !spec || !buffer || !info_is_valid(info))
        return missing_argument(__func__);
    *buffer = NULL;
    char *query = NULL;
    tw_status status = query_from_spec(spec, DROP_URL_FORMAT, &query);
    if (status == TW_OK)
        status = open_buffer(connection, request_for(OPERATION(SHARE), 0, query), buffer);
    free(query);
    if (*buffer)
        export_reply((*buffer)->shared, info);
    return status;
}

tw_status tw_share_checkpoint(tw_connection *connection, const char *name, const char *device,
                              const char *token, tw_buffer **buffer)
{
    if (!connection || !name || !buffer)
        return missing_argument(__func__);
    *buffer = NULL;
    Tensorwell__V1__CheckpointRequest checkpoint = TENSORWELL__V1__CHECKPOINT_REQUEST__INIT;
    checkpoint.name = (char *)name;
    checkpoint.device = (char *)device;
    checkpoint.token = (char *)token;
    request_message request = request_for(OPERATION(SHARE_CHECKPOINT), 0, "");
    request.checkpoint = &checkpoint;
    return open_buffer(connection, request, buffer);
}

size_t tw_entry_count(const tw_buffer *buffer)
{
    return buffer ? buffer->table.count : 0;
}

const tw_entry *tw_entry_at(const tw_buffer *buffer, size_t index)
{
    return index < tw_entry_count(buffer) ? &buffer->table.entries[index] : NULL;
}

const tw_entry *tw_entry_find(const tw_buffer *buffer, const char *name)
{
    return buffer && name ? table_find(&buffer->table, name) : NULL;
}

const char *tw_gpu_uuid(const tw_buffer *buffer)
{
    return buffer ? buffer->gpu_uuid : "";
}

tw_status tw_map(tw_buffer *buffer, void **data, int *gpu)
{
    if (!buffer || !data)
        return missing_argument(__func__);
    if (is_inherited(buffer)) {
        *data = NULL;
        return fail_forked();
    }
    const ProtobufCBinaryData handle = buffer->shared->cuda_ipc_handle;
    tw_status status = TW_OK;
    if (is_on_gpu(buffer) && !buffer->import.context)
        status = import_open(&buffer->import, buffer->shared->gpu_uuid.data,
                             handle.len == sizeof(struct ipc_handle) ? handle.data : NULL);
    *data = is_on_gpu(buffer) ? buffer->import.memory : buffer->host_memory;
    if (gpu)
        *gpu = is_on_gpu(buffer) ? buffer->import.ordinal : -1;
    return status;
}

tw_status tw_refill(tw_buffer *buffer, const char *spec, tw_info *info)
{
    if (!buffer || !spec || !info_is_valid(info))
        return missing_argument(__func__);
    if (is_inherited(buffer))
        return fail_forked();
    reply_message *reply = NULL;
    char *query = NULL;
    tw_status status = query_from_spec(spec, DROP_URL_FORMAT, &query);
    if (status == TW_OK && buffer->import.context)
        status = import_synchronize(&buffer->import);
    if (status == TW_OK)
        status = call(buffer, OPERATION(REFILL), query, &reply);
    free(query);
    if (status == TW_OK && reply)
        export_reply(reply, info);
    protobuf_c_message_free_unpacked((ProtobufCMessage *)reply, NULL);
    return status;
}

/* The import closes first: freeing memory that is still open elsewhere is undefined in CUDA. */
static tw_status give_back(const tw_buffer *buffer)
{
    reply_message *reply = NULL;
    const tw_status closed = buffer->import.context ? import_close(&buffer->import) : TW_OK;
    if (buffer->host_memory)
        munmap(buffer->host_memory, buffer->shared->bytes);
    const tw_status freed = call(buffer, OPERATION(RELEASE), "", &reply);
    protobuf_c_message_free_unpacked((ProtobufCMessage *)reply, NULL);
    return freed != TW_OK ? freed : closed;
}

tw_status tw_release(tw_buffer *buffer)
{
    if (!buffer)
        return TW_OK;
    tw_status status = TW_OK;
    if (buffer->shared && buffer->shared->buffer && !is_inherited(buffer))
        status = give_back(buffer);
    protobuf_c_message_free_unpacked((ProtobufCMessage *)buffer->shared, NULL);
    table_free(&buffer->table);
    tw_disconnect(buffer->connection);
    free(buffer);
    return status;
}
