/* The interface between the host's C and the kernels. */
#pragma once

#include "kernels/program.h"
#include "kernels/view.h"

#define MAX_BLOCK_THREADS 256

/* Each draw has three kernels. Any grid gives the same bytes. */
enum kernel_form {
    /* Whole 16-byte vectors of consecutive groups. `first` is a group, `count` counts vectors. */
    FORM_PLAIN,   /* the draw's values are final */
    FORM_STORING, /* they go through the program's store */
    /* Any part of any view. `first` and `count` are positions. */
    FORM_GENERAL,
    FORM_COUNT
};

struct launch {
    uint8_t *out; /* 16-byte aligned */
    uint64_t first, count;
    struct program program;
    struct view view;
};

typedef void (*cuda_kernel)(struct launch launch);

#ifdef __cplusplus
extern "C"
#endif
    cuda_kernel
    cuda_kernel_for(enum draw draw, enum kernel_form form);
