/* The generator `torch-cuda`: docs/generators.md. */
#pragma once

#include "kernels/core/generator.h"

extern const struct generator torch_generator;
