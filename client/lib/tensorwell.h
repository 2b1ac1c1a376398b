/* libtensorwell: a client of the Tensorwell daemon.
 *
 * A spec is a query string, as in "shape=3,4&dist=normal&seed=42", or a URL that has one, as in
 * "/v1/tensor?shape=3,4". The host of a whole URL is never contacted, and a shared buffer ignores a
 * URL's format. Values are escaped as in a URL: see tw_escape.
 *
 * A handle is for one thread at a time; a connection and its buffers count as one handle. The
 * library prints nothing. */
#ifndef TENSORWELL_H
#define TENSORWELL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tw_status {
    TW_OK = 0,
    TW_ERROR_ARGUMENT = 1,    /* a mistake in the call */
    TW_ERROR_SPEC = 2,        /* the daemon refused the request */
    TW_ERROR_DENIED = 3,      /* the token is missing or wrong */
    TW_ERROR_UNAVAILABLE = 4, /* no such device or generator there, or no such GPU here */
    TW_ERROR_BUSY = 5,        /* worth trying again */
    TW_ERROR_CONNECTION = 6,  /* unreachable, or cut and not resumed */
    TW_ERROR_CANCELLED = 7,   /* by the callback */
    TW_ERROR_SYSTEM = 8       /* out of memory here, or a fault in the daemon */
} tw_status;

/* About the calling thread's last failure: its cause, and the spec's key at fault or "". */
const char *tw_error_message(void);
const char *tw_error_field(void);
const char *tw_version(void);

#ifndef TENSORWELL_ENGINE_H /* both libraries have this function */
/* A value as a spec holds it: "Gemm/a+b" gives "Gemm%2Fa%2Bb". Pass every name through this, since
 * in a spec '+' is a space, '%' starts an escape and '&' ends the value. free() the result. It is
 * NULL if `value` is, or if memory is short. */
char *tw_escape(const char *value);
#endif

/* Start one with TW_INFO_INIT. Later releases add fields only at the end. */
typedef struct tw_info {
    uint32_t struct_size;
    uint32_t rank;
    uint64_t shape[32]; /* after slicing */
    uint64_t bytes;     /* of the whole, with its format's header */
    uint64_t seed;      /* as used: what seed=random drew */
    char dtype[24];
    char device[16]; /* "cpu" or "cuda:N", as the daemon numbers them */
    uint32_t column_major;
    uint32_t reserved;
} tw_info;
/* clang-format off */
#define TW_INFO_INIT {sizeof(tw_info), 0, {0}, 0, 0, {0}, {0}, 0, 0}
/* clang-format on */

/* ---- Over HTTP. Every `info` may be NULL. ---- */

typedef struct tw_client tw_client;

/* "http://HOST:PORT", "https://..." or "unix:PATH". Connects on first use. libcurl's proxy
 * variables apply, but never to a loopback address or a Unix socket, nor to http:// with a token.
 */
tw_status tw_client_open(const char *url, tw_client **client);
tw_status tw_client_set_token(tw_client *client, const char *token);
/* Certificates to trust in place of the system's, or of those that SSL_CERT_FILE names. */
tw_status tw_client_set_ca_file(tw_client *client, const char *path);
/* How long the daemon may be silent, or away in mid-download; at first, 60. */
tw_status tw_client_set_timeout(tw_client *client, uint32_t seconds);
void tw_client_close(tw_client *client); /* accepts NULL */

/* Makes no data. */
tw_status tw_describe(tw_client *client, const char *spec, tw_info *info);
/* TW_OK means that every byte arrived. A cut stream is resumed where it stopped. */
tw_status tw_fetch(tw_client *client, const char *spec, void *out, size_t capacity, tw_info *info);

/* Gets each byte once, in order. Returns 0 to go on. */
typedef int (*tw_callback)(void *context, const void *data, size_t length);
#define TW_TO_END UINT64_MAX
/* `length` bytes from `offset`, which must be there. *info is set before the first callback. */
tw_status tw_stream(tw_client *client, const char *spec, uint64_t offset, uint64_t length,
                    tw_callback callback, void *context, tw_info *info);

/* ---- Shared buffers, on the daemon's host. ---- */

typedef struct tw_connection tw_connection;
typedef struct tw_buffer tw_buffer;

tw_status tw_connect(const char *share_socket, tw_connection **connection);
/* The socket closes once its last buffer is released too. Accepts NULL. */
void tw_disconnect(tw_connection *connection);

/* With device=auto or cuda, a buffer on a GPU goes to that of the calling thread's current context,
 * or with none to this process's ordinal 0; failing that, to another that both sides see. To find
 * them, this loads and initialises the CUDA driver, but makes no context. A buffer on the CPU needs
 * no CUDA. device=cuda:N is the daemon's ordinal; device=GPU-... is the same GPU everywhere.
 *
 * A child that is forked once CUDA has started cannot map a GPU buffer. It cannot refill one of its
 * parent's either, and releasing that frees only the child's copy of the handle. */
tw_status tw_share(tw_connection *connection, const char *spec, tw_buffer **buffer, tw_info *info);
/* The buffer's GPU as `device=` takes it, "GPU-xxxxxxxx-...", or "" on the CPU. The text lasts
 * until the buffer is released. */
const char *tw_gpu_uuid(const tw_buffer *buffer);
/* The buffer's writable memory, until it is released; NULL if it is empty. *gpu is -1 for host
 * memory. Otherwise it is this process's ordinal of the GPU, and *data is a device pointer in its
 * primary context, which stays retained until the process ends. `gpu` may be NULL. */
tw_status tw_map(tw_buffer *buffer, void **data, int *gpu);
/* Overwrites it in place from a whole spec of the same byte size. On a GPU, this and tw_release
 * first wait for the work that this process has queued there. After TW_ERROR_BUSY,
 * TW_ERROR_CONNECTION or TW_ERROR_SYSTEM, the contents are undefined. */
tw_status tw_refill(tw_buffer *buffer, const char *spec, tw_info *info);
/* Frees the handle, whatever it returns. Accepts NULL. */
tw_status tw_release(tw_buffer *buffer);

/* ---- Shared checkpoints. ---- */

/* All the tensors of NAME or OWNER/NAME in the daemon's --manifests, in one buffer that cannot be
 * refilled. `device` is as in a spec, and `token` is the daemon's bearer token; either may be NULL.
 * On the CPU, all clients map one copy, and a process that writes to a page gets its own. */
tw_status tw_share_checkpoint(tw_connection *connection, const char *name, const char *device,
                              const char *token, tw_buffer **buffer);

/* A checkpoint's tensor: row-major, and as its safetensors files declare it. It lasts until the
 * buffer is released. Later releases add fields only at the end. */
typedef struct tw_entry {
    const char *name;
    const char *dtype;     /* as in a spec */
    const uint64_t *shape; /* of float4_e2m1fn_x2, the last axis counts pairs */
    uint64_t offset;       /* from the address that tw_map gives; both are multiples of 256 */
    uint64_t bytes;
    uint32_t rank;
} tw_entry;

/* 0 for a buffer of tw_share. */
size_t tw_entry_count(const tw_buffer *buffer);
/* In the order of their names, as strcmp has it. Each gives NULL if there is no such tensor. */
const tw_entry *tw_entry_at(const tw_buffer *buffer, size_t index);
const tw_entry *tw_entry_find(const tw_buffer *buffer, const char *name);

#ifdef __cplusplus
}
#endif

#endif
