/* The elements of `torch-cpu`, which are cheap only in the order of their indices. */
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

/* Makes a tile that holds `index`, and as many of the `wanted` elements from there as fit. An index
 * a little after the last tile is cheapest. Fails if the job is cancelled or memory runs out. */
bool elements_load(struct elements *elements, uint64_t index, uint64_t wanted, struct error *error);

/* gather.c: writes `count` elements of the output, from position `first`. */
bool gather(struct elements *elements, uint64_t first, uint64_t count, uint8_t *out,
            struct error *error);

/* Whether indices go back as positions go on, as in column-major order. Each gather is then a pass
 * over the rows, so a few large ones cost less than many small ones. */
bool view_is_transposed(const struct view *view);
