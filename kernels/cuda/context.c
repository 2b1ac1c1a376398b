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
 * spoils the capture. Our calls concern only our own streams, which the relaxed mode allows. */
bool gpu_context_push(struct device *device, struct saved_context *saved, struct error *error)
{
    const struct gpu *gpu = (struct gpu *)device;
    const struct driver *driver = driver_load();
    *saved = (struct saved_context){.capture_mode = CAPTURE_MODE_RELAXED};
    saved->knows_context = driver && driver->get_context(&saved->context) == 0;
    const bool ok = gpu_enter(device, error);
    /* The clean-up that follows a failure must not go to another GPU. */
    if (!ok && driver && gpu->context)
        driver->set_context(gpu->context);
    saved->knows_mode = driver && driver->exchange_capture_mode(&saved->capture_mode) == 0;
    return ok;
}

void gpu_note_context(struct gpu *gpu)
{
    const struct driver *driver = driver_load();
    if (driver)
        driver->get_context(&gpu->context);
}

bool gpu_context_pop(struct saved_context *saved, bool ok)
{
    if (saved->knows_mode)
        driver_load()->exchange_capture_mode(&saved->capture_mode);
    if (saved->knows_context)
        driver_load()->set_context(saved->context);
    return ok;
}
