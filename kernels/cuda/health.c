/* What a CUDA error means: for the request, for the GPU, and for the process. */
#include <stdio.h>

#include "kernels/cuda/cuda.h"
#include "kernels/cuda/driver.h"
#include "kernels/cuda/gpu.h"

#define PROBES 3 /* that must all fail before a GPU is given up */

/* The first driver of the runtime's major version, which runs all of its minor ones. */
#if CUDART_VERSION / 1000 == 12
#define OLDEST_DRIVER "525 (CUDA 12.0)"
#elif CUDART_VERSION / 1000 == 13
#define OLDEST_DRIVER "580 (CUDA 13.0)"
#else
#define OLDEST_DRIVER "of the same major version"
#endif

/* The numbers are those of driver_types.h. Older toolkits lack some of the names. */

/* After these, CUDA works again only in a new process: ECC and NVLink errors, a kernel's faults, a
 * destroyed context, and failures of MPS or of a device that another library drives. */
static const int sticky_errors[] = {214, 220, 226, 700, 702, 709, 710, 714,
                                    715, 716, 717, 718, 719, 721, 810, 911};

/* A driver gives these while the host starts: initialisation failed, the devices are busy, the
 * fabric manager is not up, an upgrade has replaced only half the driver, or nvidia-uvm is not
 * loaded. */
static const int not_ready_errors[] = {3, 46, 802, 803, 999};

/* The GPU works, but not for us: it is full, or this build has no code that it can run. */
static const int unsuitable_errors[] = {2, 98, 209, 221, 222, 223, 801};

static bool is_among(cudaError_t result, const int *codes, size_t count)
{
    for (size_t k = 0; k < count; k++)
        if ((int)result == codes[k])
            return true;
    return false;
}
#define IS_AMONG(result, codes) is_among(result, codes, COUNT_OF(codes))

struct version {
    char text[24];
};

static struct version version_text(int number)
{
    struct version version;
    snprintf(version.text, sizeof version.text, "%d.%d", number / 1000, number % 1000 / 10);
    return version;
}

/* The newest CUDA that the driver is for, as nvidia-smi shows it. 0 without a driver. */
static int driver_version(void)
{
    int number = 0;
    cudaDriverGetVersion(&number);
    return number;
}

/* As in 90 for sm_90. */
static int architecture(int ordinal)
{
    struct cudaDeviceProp properties = {0};
    cudaGetDeviceProperties(&properties, ordinal);
    return 10 * properties.major + properties.minor;
}

/* Says what would mend a failure to load the kernels. */
static void explain_missing_code(const struct gpu *gpu, cudaError_t result, struct error *error)
{
    const int ordinal = gpu->device.ordinal;
    if (result == cudaErrorNoKernelImageForDevice || result == cudaErrorInvalidDeviceFunction)
        error_add_context(
            error,
            "this build has no code for an sm_%d GPU (scripts/run builds for the host's "
            "own, from sm_75 up)",
            architecture(ordinal));
    else if (result == cudaErrorUnsupportedPtxVersion)
        error_add_context(
            error,
            "the NVIDIA driver is for CUDA %s, and this build needs one for CUDA %s or "
            "later on an sm_%d GPU, for which it has only PTX",
            version_text(driver_version()).text, version_text(CUDART_VERSION).text,
            architecture(ordinal));
}

static bool probe(struct gpu *gpu)
{
    const struct gpu_slab *own = &gpu->slabs[0];
    return cudaSetDevice(gpu->device.ordinal) == cudaSuccess &&
           gpu_launch_nothing(own->device_memory, own->stream) == cudaSuccess &&
           cudaStreamSynchronize(own->stream) == cudaSuccess;
}

void gpu_examine(struct gpu *gpu)
{
    if (!gpu->device.passed_self_test || gpu->device.lost)
        return;
    for (int attempt = 0; attempt < PROBES; attempt++)
        if (probe(gpu))
            return;
    gpu->device.lost = true;
}

bool gpu_check(struct gpu *gpu, cudaError_t result, const char *call, struct error *error)
{
    if (result == cudaSuccess)
        return true;
    if (IS_AMONG(result, sticky_errors))
        gpu->device.lost = true;
    else if (result != cudaErrorMemoryAllocation)
        gpu_examine(gpu);

    enum status status = STATUS_INTERNAL;
    if (!gpu->device.passed_self_test && IS_AMONG(result, unsuitable_errors))
        status = STATUS_UNAVAILABLE;
    else if (result == cudaErrorMemoryAllocation || gpu->device.lost)
        status = STATUS_BUSY;
    fail(error, status, "%s: %s failed: %s (CUDA error %d)", gpu->device.name, call,
         cudaGetErrorString(result), (int)result);
    explain_missing_code(gpu, result, error);
    return false;
}

static void explain_no_gpu(cudaError_t result, struct error *why)
{
    const int found = driver_version();
    if (result == cudaErrorInsufficientDriver && found == 0)
        fail(why, STATUS_UNAVAILABLE,
             "there is no NVIDIA driver (libcuda.so.1); this build needs driver " OLDEST_DRIVER
             " or later");
    else if (result == cudaErrorInsufficientDriver)
        fail(why, STATUS_UNAVAILABLE,
             "the NVIDIA driver is too old: it is for CUDA %s, and this build, made with CUDA %s, "
             "needs driver " OLDEST_DRIVER " or later",
             version_text(found).text, version_text(CUDART_VERSION).text);
    else if (result == cudaErrorNoDevice)
        fail(why, STATUS_UNAVAILABLE, "the NVIDIA driver, for CUDA %s, finds no GPU",
             version_text(found).text);
    else if (IS_AMONG(result, not_ready_errors))
        fail(why, STATUS_BUSY, "the NVIDIA driver, for CUDA %s, is not ready: %s (CUDA error %d)",
             version_text(found).text, cudaGetErrorString(result), (int)result);
    else
        fail(why, STATUS_UNAVAILABLE, "%s (CUDA error %d)", cudaGetErrorString(result),
             (int)result);
}

int cuda_count(struct error *why)
{
    int count = 0; /* without a driver, the call leaves it unwritten */
    const cudaError_t result = cudaGetDeviceCount(&count);
    if (result == cudaSuccess && count > 0)
        return count;
    explain_no_gpu(result == cudaSuccess ? cudaErrorNoDevice : result, why);
    return 0;
}

/* The runtime gives the driver's errors the same numbers, and its GPUs the same ordinals. */
cudaError_t gpu_get_uuid(uint8_t uuid[UUID_BYTES], int ordinal)
{
    const struct driver *driver = driver_load();
    if (!driver)
        return cudaErrorInsufficientDriver;
    int device = 0;
    const int result = driver->get_device(&device, ordinal);
    return (cudaError_t)(result != 0 ? result : driver->get_uuid(uuid, device));
}

bool cuda_describe(int ordinal, struct gpu_facts *facts, struct error *error)
{
    int mode = cudaComputeModeDefault;
    cudaError_t result = gpu_get_uuid(facts->uuid, ordinal);
    if (result == cudaSuccess)
        result = cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, ordinal);
    if (result != cudaSuccess)
        return fail(error, STATUS_INTERNAL, "cuda:%d cannot be described: %s (CUDA error %d)",
                    ordinal, cudaGetErrorString(result), (int)result);
    facts->exclusive = mode != cudaComputeModeDefault;
    return true;
}

void cuda_reset(int ordinal)
{
    if (cudaSetDevice(ordinal) == cudaSuccess)
        cudaDeviceReset();
}
