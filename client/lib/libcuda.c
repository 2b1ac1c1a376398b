#include "client/lib/libcuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libcuda.so.1"
#define CUDA_NOT_INITIALIZED 3
#define CUDA_INVALID_CONTEXT 201

struct libcuda libcuda;
static bool loaded;
static _Atomic pid_t running_in; /* the process in which CUDA was seen to run, or 0 */

static void find_functions(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    loaded = library != NULL;
#define FIND(name, ...) loaded = loaded && (*(void **)&libcuda.name = dlsym(library, #name));
    LIBCUDA_FUNCTIONS(FIND)
}

static bool load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_functions);
    return loaded;
}

bool libcuda_is_lost_to_fork(void)
{
    return running_in != 0 && running_in != getpid();
}

bool libcuda_is_running(void)
{
    if (running_in != 0)
        return running_in == getpid();
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        return false;
    int count = 0;
    const bool running = load() && libcuda.cuDeviceGetCount(&count) == 0; /* fails before cuInit */
    dlclose(library);
    if (running)
        running_in = getpid();
    return running;
}

/* Loads and initialises the driver, which makes no context. Gives a result for libcuda_check. */
static int start(void)
{
    if (libcuda_is_lost_to_fork())
        return LIBCUDA_FORKED;
    if (!load())
        return LIBCUDA_MISSING;
    const int result = libcuda.cuInit(0);
    if (result == 0)
        running_in = getpid();
    return result;
}

static const char *hint_for(int result)
{
    switch (result) {
    case CUDA_NOT_INITIALIZED: /* cuInit's answer where other code started CUDA before a fork */
        return "; if this process was forked from one that had started CUDA, start it with exec "
               "or posix_spawn instead, or share with device=cpu";
    case CUDA_INVALID_CONTEXT:
        return "; share a PID namespace with the daemon";
    default:
        return "";
    }
}

bool libcuda_check(int result, const char *call)
{
    if (result == LIBCUDA_MISSING) {
        failure(TW_ERROR_UNAVAILABLE, "the buffer is on a GPU, and NVIDIA's " LIBRARY
                                      " cannot be loaded here; share with device=cpu");
    } else if (result == LIBCUDA_FORKED) {
        failure(TW_ERROR_UNAVAILABLE,
                "the buffer is on a GPU, and this process was forked from one that had started "
                "CUDA; start it with exec or posix_spawn instead, or share with device=cpu");
    } else if (result != 0) {
        const char *text = NULL;
        libcuda.cuGetErrorString(result, &text);
        failure(TW_ERROR_UNAVAILABLE, "%s failed: %s (CUDA error %d)%s", call,
                text ? text : "unknown", result, hint_for(result));
    }
    return result == 0;
}

size_t libcuda_list_gpus(uint8_t uuids[MAX_GPUS * UUID_BYTES])
{
    int count = 0, current = 0;
    if (start() != 0 || libcuda.cuDeviceGetCount(&count) != 0)
        return 0;
    /* A thread with no context would get ordinal 0 from CUDA too. */
    if (libcuda.cuCtxGetDevice(&current) != 0 && libcuda.cuDeviceGet(&current, 0) != 0)
        return 0;
    if (libcuda.cuDeviceGetUuid_v2(uuids, current) != 0)
        return 0;
    size_t listed = 1;
    for (int ordinal = 0; ordinal < count && listed < MAX_GPUS; ordinal++) {
        int device = 0;
        if (libcuda.cuDeviceGet(&device, ordinal) != 0 || device == current)
            continue;
        if (libcuda.cuDeviceGetUuid_v2(uuids + listed * UUID_BYTES, device) == 0)
            listed++;
    }
    return listed * UUID_BYTES;
}

bool libcuda_find_gpu(const uint8_t uuid[UUID_BYTES], int *ordinal, int *device)
{
    int count = 0;
    uint8_t found[UUID_BYTES];
    if (!libcuda_check(start(), "cuInit") || !LIBCUDA_CALL(cuDeviceGetCount, &count))
        return false;
    for (*ordinal = 0; *ordinal < count && *ordinal < MAX_GPUS; ++*ordinal) {
        if (!LIBCUDA_CALL(cuDeviceGet, device, *ordinal) ||
            !LIBCUDA_CALL(cuDeviceGetUuid_v2, found, *device))
            return false;
        if (memcmp(found, uuid, sizeof found) == 0)
            return true;
    }
    failure(TW_ERROR_UNAVAILABLE, "this process cannot see the buffer's GPU; check "
                                  "CUDA_VISIBLE_DEVICES, or share with device=cpu");
    return false;
}
