#include "client/lib/libcuda.h"

#include <pthread.h>
#include <string.h>

#define LAZY_PEER_ACCESS 1

/* A context is retained once and never released: it is slow to make, and its last release would
 * destroy whatever else the program has in it. NULL is a failure. */
static void *primary_context(int ordinal, int device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static void *contexts[MAX_GPUS];
    unsigned flags = 0;
    int active = 0; /* cudaDeviceReset leaves a retained context inactive */
    pthread_mutex_lock(&lock);
    bool ok = LIBCUDA_CALL(cuDevicePrimaryCtxGetState, device, &flags, &active);
    if (ok && (!contexts[ordinal] || !active))
        ok = LIBCUDA_CALL(cuDevicePrimaryCtxRetain, &contexts[ordinal], device);
    void *context = ok ? contexts[ordinal] : NULL;
    pthread_mutex_unlock(&lock);
    return context;
}

/* Restores the thread's previous context, and turns `ok` into a status. */
static tw_status pop_context(bool ok)
{
    libcuda.cuCtxPopCurrent_v2(&(void *){NULL});
    return ok ? TW_OK : TW_ERROR_UNAVAILABLE;
}

tw_status import_open(struct import *import, const uint8_t uuid[UUID_BYTES], const uint8_t *handle)
{
    int device = 0;
    if (!libcuda_find_gpu(uuid, &import->ordinal, &device))
        return TW_ERROR_UNAVAILABLE;
    if (!handle)
        return TW_OK;
    void *context = primary_context(import->ordinal, device), *memory = NULL;
    if (!context || !LIBCUDA_CALL(cuCtxPushCurrent_v2, context))
        return TW_ERROR_UNAVAILABLE;
    struct ipc_handle by_value;
    memcpy(&by_value, handle, sizeof by_value);
    const tw_status status =
        pop_context(LIBCUDA_CALL(cuIpcOpenMemHandle_v2, &memory, by_value, LAZY_PEER_ACCESS));
    if (status == TW_OK) {
        import->context = context;
        import->memory = memory;
    }
    return status;
}

tw_status import_synchronize(const struct import *import)
{
    if (!LIBCUDA_CALL(cuCtxPushCurrent_v2, import->context))
        return TW_ERROR_UNAVAILABLE;
    return pop_context(LIBCUDA_CALL(cuCtxSynchronize, ));
}

tw_status import_close(const struct import *import)
{
    if (!LIBCUDA_CALL(cuCtxPushCurrent_v2, import->context))
        return TW_ERROR_UNAVAILABLE;
    const bool idle = LIBCUDA_CALL(cuCtxSynchronize, );
    const bool closed = LIBCUDA_CALL(cuIpcCloseMemHandle, import->memory);
    return pop_context(idle && closed);
}
