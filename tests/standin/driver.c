/* A stand-in for libcuda.so.1 in a client process: it maps what the stand-in runtime exported. It
 * numbers the GPUs backwards, so a client has to go by UUID. STANDIN_HIDE_GPUS makes it see others.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standin.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes" /* clients find these with dlsym */

enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400
};

static int contexts[STANDIN_GPUS];
static _Thread_local int *current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping {
    void *start;
    size_t size;
} mappings[4096];

int cuInit(unsigned flags)
{
    return flags ? INVALID_VALUE : SUCCESS;
}

int cuGetErrorString(int error, const char **text)
{
    *text = error == INVALID_CONTEXT ? "invalid device context" : "invalid argument";
    return SUCCESS;
}

int cuDeviceGetCount(int *count)
{
    *count = STANDIN_GPUS;
    return SUCCESS;
}

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return SUCCESS;
}

int cuDeviceGetUuid_v2(char uuid[16], int device)
{
    memset(uuid, getenv("STANDIN_HIDE_GPUS") ? 0 : STANDIN_UUID(STANDIN_GPUS - 1 - device), 16);
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(int **context, int device)
{
    *context = &contexts[STANDIN_GPUS - 1 - device];
    return SUCCESS;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
    return device < STANDIN_GPUS ? SUCCESS : INVALID_VALUE;
}

int cuCtxPushCurrent_v2(int *context)
{
    current = context;
    return SUCCESS;
}

int cuCtxPopCurrent_v2(int **context)
{
    if (context)
        *context = current;
    current = NULL;
    return SUCCESS;
}

int cuCtxSynchronize(void)
{
    return current ? SUCCESS : INVALID_CONTEXT;
}

/* Replaces the entry that starts at `start`, and gives what it held. */
static struct mapping exchange(const void *start, struct mapping replacement)
{
    struct mapping found = {NULL, 0};
    pthread_mutex_lock(&lock);
    for (size_t k = 0; k < sizeof mappings / sizeof mappings[0]; k++) {
        if (mappings[k].start == start) {
            found = mappings[k];
            mappings[k] = replacement;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

int cuIpcOpenMemHandle_v2(void **memory, cudaIpcMemHandle_t handle, unsigned flags)
{
    struct standin_handle own;
    char path[64];
    memcpy(&own, &handle, sizeof own);
    if (own.pid == getpid() || current != &contexts[own.device % STANDIN_GPUS])
        return INVALID_CONTEXT;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", own.pid, own.fd);
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0 || flags != 1)
        return INVALID_HANDLE;
    *memory = mmap(NULL, own.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    exchange(NULL, (struct mapping){*memory, own.size});
    return SUCCESS;
}

int cuIpcCloseMemHandle(void *memory)
{
    if (!current)
        return INVALID_CONTEXT;
    return munmap(memory, exchange(memory, (struct mapping){NULL, 0}).size) ? INVALID_VALUE
                                                                            : SUCCESS;
}

int cuMemcpyDtoH_v2(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
    return current ? SUCCESS : INVALID_CONTEXT;
}
