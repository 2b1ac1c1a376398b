#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

#include "kernels/cuda/driver.h"
#include "kernels/cuda/kernels.h"
#include "standin.h"
#include "threads.h"

#define HOST (-1)
#define NO_DEVICE (-1)
#define JUNK 0xcd

struct allocation {
    uint8_t *start;
    size_t size;
    int device, fd;
    LIST_ENTRY(allocation) link;
};

/* A kernel, a copy from `from`, or else a memset. */
struct work {
    cuda_kernel kernel;
    dim3 blocks, threads;
    struct launch launch;
    void *to;
    const void *from;
    size_t size;
    int value;
    STAILQ_ENTRY(work) link;
};

struct standin_stream {
    int device;
    uint64_t queued, finished;
    STAILQ_HEAD(, work) pending;
    LIST_ENTRY(standin_stream) link;
};

struct standin_event {
    cudaStream_t stream;
    uint64_t position;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, allocation) allocations;
static LIST_HEAD(, standin_stream) streams;
static _Thread_local int current = NO_DEVICE;
static _Thread_local int capture_mode;
static cudaStream_t capturing;
/* Each GPU's legacy stream, and one per-thread stream that serves all threads. */
static struct standin_stream default_streams[STANDIN_GPUS][2];
static bool has_context[STANDIN_GPUS];
static pid_t owner; /* the process that made the first call */
static size_t used[STANDIN_GPUS];
static unsigned resources, countdown;
static uint64_t launches, waits;
static cudaError_t planned, sticky;
static bool keeps_failing;

static void require(bool condition, const char *rule)
{
    if (!condition) {
        warnx("stand-in CUDA: %s", rule);
        abort();
    }
}

__attribute__((destructor)) static void check_leaks(void)
{
    if (getenv("STANDIN_STAYS_OPEN"))
        return;
    require(resources == 0 || owner != getpid(), "everything must be freed before exit");
}

/* Mapped, so that the tests which fail malloc do not reach the stand-in. */
static void *map(size_t size, int fd)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
    require(memory != MAP_FAILED, "the host ran out of memory");
    return memory;
}
#define NEW(type) ((type *)map(sizeof(type), -1))
#define DELETE(pointer) munmap(pointer, sizeof *(pointer))

void standin_fail(unsigned n, cudaError_t code)
{
    countdown = n;
    planned = code;
    sticky = cudaSuccess;
    keeps_failing = false;
}

void standin_keep_failing(unsigned n, cudaError_t code)
{
    standin_fail(n, code);
    keeps_failing = true;
}

bool standin_has_context(int device)
{
    return has_context[device];
}

int standin_current(void)
{
    return current;
}

uint64_t standin_waits(void)
{
    return waits;
}

void standin_capture(cudaStream_t stream)
{
    capturing = stream;
}

bool standin_is_relaxed(void)
{
    return capture_mode == CAPTURE_MODE_RELAXED;
}

size_t standin_used(int device)
{
    return used[device];
}

/* A GPU's context is the address of its flag. */
static int get_context(void **context)
{
    *context = current == NO_DEVICE ? NULL : &has_context[current];
    return 0;
}

static int set_context(void *context)
{
    current = context ? (int)((bool *)context - has_context) : NO_DEVICE;
    return 0;
}

static int exchange_capture_mode(int *mode)
{
    const int old = capture_mode;
    capture_mode = *mode;
    *mode = old;
    return 0;
}

/* Whether the variable is set to this GPU's number. */
static bool is_named_by(const char *variable, int device)
{
    const char *value = getenv(variable);
    return value && *value == '0' + device;
}

/* Those after which, says driver_types.h, a context cannot be used again. */
static bool is_sticky(int code)
{
    return code == 214 || code == 220 || code == 226 || code == 700 || code == 702 || code == 709 ||
           code == 710 || (code >= 714 && code <= 719) || code == 721 || code == 810 || code == 911;
}

bool standin_will_fail(void)
{
    return countdown > 0;
}

uint64_t standin_launches(void)
{
    return launches;
}

unsigned standin_resources(void)
{
    return resources;
}

static void read_fault_file(void)
{
    const char *path = getenv("STANDIN_FAULT_FILE");
    FILE *file = path && access(path, F_OK) == 0 ? fopen(path, "r") : NULL;
    char line[64], *rest = NULL;
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        unsigned n = (unsigned)strtoul(line, &rest, 10);
        standin_fail(n, (cudaError_t)strtoul(rest, NULL, 10));
        keeps_failing = strstr(rest, "always") != NULL;
        unlink(path);
    }
    fclose(file);
}

/* Every call starts with this or with enter, and ends with leave. */
static cudaError_t enter_without_context(void)
{
    pthread_mutex_lock(&lock);
    if (owner == 0)
        owner = getpid();
    if (owner != getpid())
        return cudaErrorInitializationError;
    read_fault_file();
    if (countdown == 0 || --countdown > 0)
        return sticky;
    if (keeps_failing || is_sticky((int)planned))
        sticky = planned;
    warnx("stand-in CUDA: failing a call with error %d", planned);
    return planned;
}

static cudaError_t enter(void)
{
    require(current != NO_DEVICE, "a thread must choose its GPU, or it gets a context on GPU 0");
    const cudaError_t result = enter_without_context();
    if (result == cudaSuccess)
        has_context[current] = true;
    return result;
}

static cudaError_t leave(cudaError_t result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

static void note_wait(void)
{
    require(!capturing || standin_is_relaxed(), "waiting or allocating spoils a capture");
    waits++;
}

/* Turns the handle of a default stream into that stream of the current GPU. */
static cudaStream_t resolve(cudaStream_t handle)
{
    if (handle && handle != cudaStreamLegacy && handle != cudaStreamPerThread)
        return handle;
    cudaStream_t stream = &default_streams[current][handle == cudaStreamPerThread];
    if (!stream->pending.stqh_last) {
        stream->device = current;
        STAILQ_INIT(&stream->pending);
        LIST_INSERT_HEAD(&streams, stream, link);
    }
    return stream;
}

static struct allocation *find(const void *memory, size_t size)
{
    const uint8_t *start = memory;
    struct allocation *found = LIST_FIRST(&allocations);
    while (found && !(start >= found->start && start + size <= found->start + found->size))
        found = LIST_NEXT(found, link);
    return found;
}

static struct allocation *holding(const void *memory, size_t size, int device)
{
    struct allocation *found = find(memory, size);
    require(found && found->device == device, "memory must be allocated, and on the right device");
    return found;
}

static void release(struct allocation *allocation)
{
    if (allocation->device != HOST) {
        used[allocation->device] -= allocation->size;
        close(allocation->fd);
    }
    munmap(allocation->start, allocation->size);
    LIST_REMOVE(allocation, link);
    DELETE(allocation);
    resources--;
}

static void execute(const struct work *work, int device)
{
    if (work->kernel)
        run_grid(work->kernel, &work->launch, work->blocks, work->threads);
    if (work->from)
        memcpy(work->to, work->from, work->size);
    else if (!work->kernel)
        memset(work->to, work->value, work->size);
    if (work->from && is_named_by("STANDIN_CORRUPT", device))
        *(uint8_t *)work->to ^= 1;
}

static void advance(cudaStream_t stream, uint64_t position)
{
    for (; stream->finished < position; stream->finished++) {
        struct work *work = STAILQ_FIRST(&stream->pending);
        STAILQ_REMOVE_HEAD(&stream->pending, link);
        execute(work, stream->device);
        DELETE(work);
    }
}

void standin_run(cudaStream_t stream)
{
    pthread_mutex_lock(&lock);
    stream = resolve(stream);
    advance(stream, stream->queued);
    pthread_mutex_unlock(&lock);
}

static cudaError_t enqueue(cudaError_t result, cudaStream_t stream, const struct work *work)
{
    if (result == cudaSuccess) {
        require(stream->device == current, "a stream must be the current device's");
        struct work *copy = NEW(struct work);
        *copy = *work;
        STAILQ_INSERT_TAIL(&stream->pending, copy, link);
        stream->queued++;
    }
    return leave(result);
}

const char *cudaGetErrorString(cudaError_t error)
{
    return error == cudaErrorMemoryAllocation ? "out of memory" : "injected failure";
}

/* A handle is not an ordinal. */
static int get_device(int *device, int ordinal)
{
    *device = ~ordinal;
    return 0;
}

static int get_uuid(uint8_t *uuid, int device)
{
    require(~device >= 0 && ~device < STANDIN_GPUS, "a device's handle must come from the driver");
    memset(uuid, STANDIN_UUID(~device), 16);
    return (int)leave(enter_without_context());
}

const struct driver *driver_load(void)
{
    static const struct driver driver = {
        .get_context = get_context,
        .set_context = set_context,
        .exchange_capture_mode = exchange_capture_mode,
        .get_device = get_device,
        .get_uuid = get_uuid,
    };
    return &driver;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    const char *value = getenv("STANDIN_DRIVER_VERSION");
    *version = value ? (int)strtol(value, NULL, 10) : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    int version = 0;
    cudaDriverGetVersion(&version);
    if (version / 1000 < CUDART_VERSION / 1000)
        return cudaErrorInsufficientDriver;
    cudaError_t result = enter_without_context();
    if (result == cudaSuccess)
        *count = STANDIN_GPUS;
    return leave(result);
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    *properties = (struct cudaDeviceProp){
        .name = "Stand-in GPU",
        .uuid = {"the whole card"}, /* as if the GPUs were its MIG instances */
        .totalGlobalMem = STANDIN_MEMORY,
        .major = 8,
        .minor = 6,
        .multiProcessorCount = 1 + device,
    };
    return leave(enter_without_context());
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device)
{
    require(attribute == cudaDevAttrComputeMode, "only the compute mode is known");
    *value = cudaComputeModeDefault;
    if (is_named_by("STANDIN_EXCLUSIVE", device))
        *value = cudaComputeModeExclusiveProcess;
    return leave(enter_without_context());
}

cudaError_t cudaSetDevice(int device)
{
    require(device >= 0 && device < STANDIN_GPUS, "a device must exist");
    cudaError_t result = enter_without_context();
    if (result == cudaSuccess) {
        current = device;
        has_context[device] = true;
    }
    return leave(result);
}

cudaError_t cudaDeviceReset(void)
{
    cudaError_t result = enter();
    require(used[current] == 0, "a reset must not take memory that is still in use");
    if (result == cudaSuccess)
        has_context[current] = false;
    return leave(result);
}

static cudaError_t allocate(void **memory, size_t size, int device)
{
    cudaError_t result = enter();
    note_wait();
    if (result == cudaSuccess && device != HOST && size > STANDIN_MEMORY - used[device])
        result = cudaErrorMemoryAllocation;
    if (result != cudaSuccess)
        return leave(result);
    int fd = device == HOST ? -1 : memfd_create("stand-in GPU", MFD_CLOEXEC);
    require(device == HOST || ftruncate(fd, (off_t)size) == 0, "the host ran out of memory");
    struct allocation *allocation = NEW(struct allocation);
    *allocation = (struct allocation){map(size, fd), size, device, fd, {0}};
    LIST_INSERT_HEAD(&allocations, allocation, link);
    *memory = allocation->start;
    if (!getenv("STANDIN_NO_JUNK")) {
        madvise(*memory, size, MADV_POPULATE_WRITE); /* quicker than a fault for each page */
        memset(*memory, JUNK, size);
    }
    if (device != HOST)
        used[device] += size;
    resources++;
    return leave(result);
}

/* Like the real one, it waits for all work first. */
static cudaError_t deallocate(void *memory, bool on_host)
{
    cudaError_t result = enter();
    struct allocation *allocation = LIST_FIRST(&allocations);
    while (allocation && allocation->start != memory)
        allocation = LIST_NEXT(allocation, link);
    require(allocation && (allocation->device == HOST) == on_host, "free only what is allocated");
    note_wait();
    for (cudaStream_t stream = LIST_FIRST(&streams); stream; stream = LIST_NEXT(stream, link))
        advance(stream, stream->queued);
    release(allocation);
    return leave(result);
}

cudaError_t cudaMalloc(void **memory, size_t size)
{
    return allocate(memory, size, current);
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *memory)
{
    const cudaError_t result = enter();
    const struct allocation *found = find(memory, 1);
    *attributes = (struct cudaPointerAttributes){.type = cudaMemoryTypeUnregistered};
    if (found && found->device == HOST)
        attributes->type = cudaMemoryTypeHost;
    else if (found)
        *attributes =
            (struct cudaPointerAttributes){.type = cudaMemoryTypeDevice, .device = found->device};
    return leave(result);
}

cudaError_t cudaMallocHost(void **memory, size_t size)
{
    return allocate(memory, size, HOST);
}

cudaError_t cudaFree(void *memory)
{
    return deallocate(memory, false);
}

cudaError_t cudaFreeHost(void *memory)
{
    return deallocate(memory, true);
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *memory)
{
    cudaError_t result = enter();
    if (result != cudaSuccess)
        return leave(result);
    const struct allocation *allocation = holding(memory, 1, current);
    const struct standin_handle own = {getpid(), allocation->fd, current, allocation->size};
    require(memory == allocation->start, "a handle stands for a whole allocation");
    *handle = (cudaIpcMemHandle_t){{0}};
    memcpy(handle, &own, sizeof own);
    return leave(result);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    require(flags == cudaStreamNonBlocking, "streams must not wait for the default stream");
    cudaError_t result = enter();
    if (result == cudaSuccess) {
        *stream = NEW(struct standin_stream);
        (*stream)->device = current;
        STAILQ_INIT(&(*stream)->pending);
        LIST_INSERT_HEAD(&streams, *stream, link);
        resources++;
    }
    return leave(result);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    const cudaError_t result = enter();
    *status = cudaStreamCaptureStatusNone;
    if (resolve(stream) == capturing)
        *status = cudaStreamCaptureStatusActive;
    return leave(result);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    cudaError_t result = enter();
    stream = resolve(stream);
    require(stream != capturing, "waiting for its stream spoils a capture");
    note_wait();
    if (result == cudaSuccess)
        advance(stream, stream->queued);
    return leave(result);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    cudaError_t result = enter();
    advance(stream, stream->queued);
    LIST_REMOVE(stream, link);
    DELETE(stream);
    resources--;
    return leave(result);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    require(flags & cudaEventBlockingSync, "waiting must not spin");
    cudaError_t result = enter();
    if (result == cudaSuccess) {
        *event = NEW(struct standin_event);
        resources++;
    }
    return leave(result);
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    cudaError_t result = enter();
    if (result == cudaSuccess)
        *event = (struct standin_event){stream, stream->queued};
    return leave(result);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    cudaError_t result = enter();
    note_wait();
    if (result == cudaSuccess && event->stream)
        advance(event->stream, event->position);
    return leave(result);
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    cudaError_t result = enter();
    DELETE(event);
    resources--;
    return leave(result);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel)
{
    require(kernel != NULL, "a kernel must exist");
    attributes->maxThreadsPerBlock = MAX_BLOCK_THREADS;
    return leave(enter());
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 blocks, dim3 threads, void **arguments,
                             size_t shared_bytes, cudaStream_t stream)
{
    const struct launch *launch = arguments[0];
    cudaError_t result = enter();
    stream = resolve(stream);
    require(blocks.x > 0 && threads.x > 0 && threads.x <= MAX_TEAM_THREADS && shared_bytes == 0,
            "a launch must have a valid grid");
    holding(launch->out, 1, stream->device);
    if (launch->from)
        holding(launch->from, 1, stream->device);
    if (launch->mismatches)
        holding(launch->mismatches, sizeof *launch->mismatches, stream->device);
    launches++;
    return enqueue(result, stream,
                   &(struct work){
                       .kernel = __extension__(cuda_kernel) kernel,
                       .blocks = blocks,
                       .threads = threads,
                       .launch = *launch,
                   });
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    cudaError_t result = enter();
    stream = resolve(stream);
    holding(to, size, kind == cudaMemcpyDeviceToHost ? HOST : stream->device);
    holding(from, size, kind == cudaMemcpyHostToDevice ? HOST : stream->device);
    return enqueue(result, stream, &(struct work){.to = to, .from = from, .size = size});
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t size, cudaStream_t stream)
{
    cudaError_t result = enter();
    stream = resolve(stream);
    holding(memory, size, stream->device);
    return enqueue(result, stream, &(struct work){.to = memory, .size = size, .value = value});
}
