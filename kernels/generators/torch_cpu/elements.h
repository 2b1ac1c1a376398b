/* Consecutive elements of the whole tensor, a tile at a time. */
#pragma once

#include "kernels/core/device.h"
#include "kernels/cpu/isa.h"
#include "kernels/generators/torch_cpu/twister.h"

struct elements {
    const struct plan *plan;
    struct device *device;
    const struct stages *stages;
    uint64_t first, end; /* the indices that `tile` holds */
    const uint8_t *tile;
    uint64_t tiles_made;
    struct twister twister;
    alignas(64) uint8_t values[4 * TWISTER_MAX_READ]; /* words, and then the working type */
    alignas(64) uint8_t stored[8 * TWISTER_MAX_READ];
};

void elements_open(struct elements *elements, const struct plan *plan, struct device *device);
void elements_close(struct elements *elements);

/* Makes a tile that holds `index`, and as many of the `wanted` elements from there as fit. It is
 * cheapest a little after the last tile. It fails if the work is stopped, or for memory. */
bool elements_load(struct elements *elements, uint64_t index, uint64_t wanted, struct error *error);
