/* NVIDIA's driver, which is loaded on first use: this process's GPUs, and CUDA IPC handles. */
#pragma once

#include "client/lib/common.h"
#include "kernels/base/uuid.h"

#define MAX_GPUS 256

/* A result is 0, one of CUDA's errors, which are positive, or one of these. */
enum {
    LIBCUDA_MISSING = -1,
    LIBCUDA_FORKED = -2
};

struct ipc_handle {
    uint8_t bytes[64];
};

/* X(name, parameters) */
#define LIBCUDA_FUNCTIONS(X)                                                                       \
    X(cuInit, unsigned)                                                                            \
    X(cuGetErrorString, int, const char **)                                                        \
    X(cuDeviceGetCount, int *)                                                                     \
    X(cuDeviceGet, int *, int)                                                                     \
    X(cuDeviceGetUuid_v2, uint8_t *, int)                                                          \
    X(cuDevicePrimaryCtxGetState, int, unsigned *, int *)                                          \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                      \
    X(cuCtxGetDevice, int *)                                                                       \
    X(cuCtxPushCurrent_v2, void *)                                                                 \
    X(cuCtxPopCurrent_v2, void **)                                                                 \
    X(cuCtxSynchronize, void)                                                                      \
    X(cuIpcOpenMemHandle_v2, void **, struct ipc_handle, unsigned)                                 \
    X(cuIpcCloseMemHandle, void *)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
/* To be called only after libcuda_find_gpu has succeeded in this process. */
extern struct libcuda {
    LIBCUDA_FUNCTIONS(DECLARE)
} libcuda;
#undef DECLARE

/* Whether anything in this process has initialised CUDA. Asking loads and initialises nothing. */
bool libcuda_is_running(void);
/* Whether this library saw CUDA running in a process that this one was forked from. */
bool libcuda_is_lost_to_fork(void);
/* Whether `result` is 0. Any other result becomes the thread's last failure. */
bool libcuda_check(int result, const char *call);
#define LIBCUDA_CALL(name, ...) libcuda_check(libcuda.name(__VA_ARGS__), #name)

/* Starts CUDA, and writes the UUIDs of this process's GPUs end to end, with the calling thread's
 * current one first. Gives their length in bytes: 0 if CUDA cannot be used, which is no failure. */
size_t libcuda_list_gpus(uint8_t uuids[MAX_GPUS * UUID_BYTES]);
/* Starts CUDA, and finds a GPU by UUID, since each process numbers them in its own way. */
bool libcuda_find_gpu(const uint8_t uuid[UUID_BYTES], int *ordinal, int *device);

/* ---- import.c ---- */

/* A GPU buffer, opened in this process, in the GPU's primary context. */
struct import {
    void *context, *memory;
    int ordinal;
};

/* If `handle` is NULL, this only finds the GPU's ordinal. */
tw_status import_open(struct import *import, const uint8_t uuid[UUID_BYTES], const uint8_t *handle);
tw_status import_synchronize(const struct import *import);
tw_status import_close(const struct import *import);
