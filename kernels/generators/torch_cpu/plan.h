/* The generator `torch-cpu`: docs/generators.md. */
#pragma once

#include "kernels/core/generator.h"

extern const struct generator torch_cpu_generator;
