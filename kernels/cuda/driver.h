/* The few driver calls that have no equivalent in the runtime. Each returns a CUresult.
 * The tests' stand-in has its own driver_load. */
#pragma once

#include <stdint.h>

#define CAPTURE_MODE_RELAXED 2 /* of CUstreamCaptureMode */

struct driver {
    int (*get_context)(void **context);
    int (*set_context)(void *context);
    int (*exchange_capture_mode)(int *mode);
    int (*get_device)(int *device, int ordinal);
    int (*get_uuid)(uint8_t *uuid, int device);
};

/* NULL without a driver that has them all. */
const struct driver *driver_load(void);
