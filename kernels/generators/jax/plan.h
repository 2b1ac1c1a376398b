/* The generator `jax`: docs/generators.md. */
#pragma once

#include "kernels/core/generator.h"

extern const struct generator jax_generator;
