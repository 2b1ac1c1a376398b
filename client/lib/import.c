/* Opens CUDA IPC handles through the driver, which is loaded on first use. */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "client/lib/internal.h"

#define LAZY_PEER_ACCESS 1

struct ipc_handle {
    uint8_t bytes[64];
};

/* X(name, parameters) */
#define DRIVER(X)                                                                                  \
    X(cuInit, unsigned)                                                                            \
    X(cuGetErrorString, int, const char **)                                                        \
    X(cuDeviceGetCount, int *)                                                                     \
    X(cuDeviceGet, int *, int)                                                                     \
    X(cuDeviceGetUuid_v2, uint8_t *, int)                                                          \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                      \
    X(cuDevicePrimaryCtxRelease_v2, int)                                                           \
    X(cuCtxPushCurrent_v2, void *)                                                                 \
    X(cuCtxPopCurrent_v2, void **)                                                                 \
    X(cuCtxSynchronize, void)                                                                      \
    X(cuIpcOpenMemHandle_v2, void **, struct ipc_handle, unsigned)                                 \
    X(cuIpcCloseMemHandle, void *)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
static struct {
    DRIVER(DECLARE)
    bool loaded;
} driver;

static void load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    driver.loaded = library != NULL;
#define FIND(name, ...)                                                                            \
    driver.loaded = driver.loaded && (*(void **)&driver.name = dlsym(library, #name));
    DRIVER(FIND)
}

static bool check(int result, const char *call)
{
    const char *text = NULL;
    if (result == 0)
        return true;
    driver.cuGetErrorString(result, &text);
    failure(TW_ERROR_UNAVAILABLE, "%s failed: %s (CUDA error %d)%s", call, text ? text : "unknown",
            result, result == 201 ? "; share a PID namespace with the daemon" : "");
    return false;
}
#define CALL(name, ...) check(driver.name(__VA_ARGS__), #name)

static bool find_gpu(struct import *import, const uint8_t uuid[16])
{
    int count = 0;
    uint8_t found[16];
    if (!CALL(cuInit, 0) || !CALL(cuDeviceGetCount, &count))
        return false;
    for (import->ordinal = 0; import->ordinal < count; import->ordinal++) {
        if (!CALL(cuDeviceGet, &import->device, import->ordinal) ||
            !CALL(cuDeviceGetUuid_v2, found, import->device))
            return false;
        if (memcmp(found, uuid, sizeof found) == 0)
            return true;
    }
    failure(TW_ERROR_UNAVAILABLE, "this process cannot see the buffer's GPU; check "
                                  "CUDA_VISIBLE_DEVICES, or share with device=cpu");
    return false;
}

static tw_status leave(bool ok)
{
    driver.cuCtxPopCurrent_v2(&(void *){NULL});
    return ok ? TW_OK : TW_ERROR_UNAVAILABLE;
}

tw_status import_open(struct import *import, const uint8_t uuid[16], const uint8_t *handle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct ipc_handle by_value;
    pthread_once(&once, load);
    if (!driver.loaded)
        return failure(TW_ERROR_UNAVAILABLE, "the buffer is on a GPU, and NVIDIA's libcuda.so.1 "
                                             "cannot be loaded here; share with device=cpu");
    if (!find_gpu(import, uuid))
        return TW_ERROR_UNAVAILABLE;
    if (!handle)
        return TW_OK;
    if (!CALL(cuDevicePrimaryCtxRetain, &import->context, import->device))
        return TW_ERROR_UNAVAILABLE;
    memcpy(&by_value, handle, sizeof by_value);
    if (CALL(cuCtxPushCurrent_v2, import->context) &&
        leave(CALL(cuIpcOpenMemHandle_v2, &import->memory, by_value, LAZY_PEER_ACCESS)) == TW_OK)
        return TW_OK;
    driver.cuDevicePrimaryCtxRelease_v2(import->device);
    import->context = import->memory = NULL;
    return TW_ERROR_UNAVAILABLE;
}

tw_status import_synchronize(const struct import *import)
{
    return CALL(cuCtxPushCurrent_v2, import->context) ? leave(CALL(cuCtxSynchronize, ))
                                                      : TW_ERROR_UNAVAILABLE;
}

tw_status import_close(const struct import *import)
{
    bool ok = import_synchronize(import) == TW_OK;
    ok &= CALL(cuCtxPushCurrent_v2, import->context) &&
          leave(CALL(cuIpcCloseMemHandle, import->memory)) == TW_OK;
    ok &= CALL(cuDevicePrimaryCtxRelease_v2, import->device);
    return ok ? TW_OK : TW_ERROR_UNAVAILABLE;
}
