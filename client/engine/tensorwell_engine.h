/* libtensorwell-engine: Tensorwell's tensors, made in the caller's process.
 *
 * A spec is a query string, as in "shape=3,4&dist=normal&seed=42", or a saved URL. Values are
 * escaped as in a URL: see tw_escape.
 *
 * Every function is safe from any thread, and several threads may fill from one tensor at once. */
#ifndef TENSORWELL_ENGINE_H
#define TENSORWELL_ENGINE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tw_engine_status {
    TW_ENGINE_OK = 0,
    TW_ENGINE_ERROR_ARGUMENT = 1,    /* a mistake in the call */
    TW_ENGINE_ERROR_SPEC = 2,        /* a mistake in the spec */
    TW_ENGINE_ERROR_UNAVAILABLE = 4, /* no such GPU, or no library for the generator */
    TW_ENGINE_ERROR_BUSY = 5,        /* short of memory, and worth trying again */
    TW_ENGINE_ERROR_SYSTEM = 8       /* a GPU failed */
} tw_engine_status;

/* About the calling thread's last failure: its cause, and the spec's key at fault or "". */
const char *tw_engine_error_message(void);
const char *tw_engine_error_field(void);
const char *tw_engine_version(void);

#ifndef TENSORWELL_H /* both libraries have this function */
/* A value as a spec holds it: "Gemm/a+b" gives "Gemm%2Fa%2Bb". Pass every name through this, since
 * in a spec '+' is a space, '%' starts an escape and '&' ends the value. free() the result. It is
 * NULL if `value` is, or if memory is short. */
char *tw_escape(const char *value);
#endif

typedef struct tw_tensor tw_tensor;

/* Later releases add fields only at the end. */
typedef struct tw_description {
    uint32_t rank;
    uint32_t column_major;
    const uint64_t *shape; /* after slicing */
    const char *dtype;
    uint64_t element_bytes;
    uint64_t bytes;
    uint64_t seed;       /* as used: what seed=random drew */
    const char *url;     /* the path and query that give these bytes for good */
    const char *warning; /* why the spec is probably a mistake, or NULL */
} tw_description;

/* Checks the spec. It makes no data, and touches no GPU. */
tw_engine_status tw_tensor_open(const char *spec, tw_tensor **tensor);
/* Lasts until the tensor is closed. */
const tw_description *tw_tensor_describe(const tw_tensor *tensor);
/* Accepts NULL. Fills that are still queued on a stream are not affected. */
void tw_tensor_close(tw_tensor *tensor);

/* Writes `length` bytes of the tensor, from its byte `offset`, to host memory at any address. */
tw_engine_status tw_tensor_fill(tw_tensor *tensor, uint64_t offset, uint64_t length, void *out);
/* The same to the memory of the GPU with this ordinal. It queues the work on `stream`, a
 * cudaStream_t of that GPU's primary context, and returns. It waits only at a GPU's first use, and
 * for the generators torch-cpu and curand-*. */
tw_engine_status tw_tensor_fill_gpu(tw_tensor *tensor, uint64_t offset, uint64_t length, void *out,
                                    int gpu, void *stream);

#ifdef __cplusplus
}
#endif

#endif
