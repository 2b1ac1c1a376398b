/* The default generator, `philox`: docs/definitions.md. */
#pragma once

#include "kernels/core/generator.h"

extern const struct generator philox_generator;
