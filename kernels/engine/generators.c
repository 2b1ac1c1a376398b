#include "kernels/generators/generators.h"

const struct generator *const generators[] = {
    &philox_generator,
    &tensorflow_generator,
    &tensorflow_stateless_generator,
    &torch_generator,
    &torch_cpu_generator,
    &jax_generator,
    &curand_xorwow_generator,
    &curand_philox_generator,
    &curand_mrg32k3a_generator,
    &curand_mtgp32_generator,
    &curand_sobol32_generator,

    NULL,
};
