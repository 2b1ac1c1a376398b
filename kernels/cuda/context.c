/* The calling thread may have CUDA work of its own, and gets its state back as it was.
 *
 * A runtime's current device is that of the driver's current context, so putting the context back
 * puts both back. cudaSetDevice(previous) would not do: for a thread that had no context, it would
 * make one on the first GPU. The last error needs no care, since this copy of the runtime is linked
 * statically and has its own. */
#include "kernels/cuda/driver.h"
#include "kernels/cuda/gpu.h"

bool gpu_enter(struct device *device, struct error *error)
{
    return GPU_CALL((struct gpu *)device, error, cudaSetDevice, device->ordinal);
}

/* While a graph is being captured, CUDA's default is that an allocation or a wait on any stream
 * spoils the capture. Ours concern only our own streams, which the relaxed mode allows. */
bool gpu_context_push(struct device *device, struct visit *visit, struct error *error)
{
    const struct gpu *gpu = (struct gpu *)device;
    const struct driver *driver = driver_load();
    *visit = (struct visit){.capture_mode = CAPTURE_MODE_RELAXED};
    visit->knows_context = driver && driver->get_context(&visit->context) == 0;
    const bool ok = gpu_enter(device, error);
    /* The clean-up that follows a failure must not go to another GPU. */
    if (!ok && driver && gpu->context)
        driver->set_context(gpu->context);
    visit->knows_mode = driver && driver->exchange_capture_mode(&visit->capture_mode) == 0;
    return ok;
}

void gpu_note_context(struct gpu *gpu)
{
    const struct driver *driver = driver_load();
    if (driver)
        driver->get_context(&gpu->context);
}

bool gpu_context_pop(struct visit *visit, bool ok)
{
    if (visit->knows_mode)
        driver_load()->exchange_capture_mode(&visit->capture_mode);
    if (visit->knows_context)
        driver_load()->set_context(visit->context);
    return ok;
}
