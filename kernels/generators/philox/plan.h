/* The default generator, `philox`: docs/definitions.md. */
#pragma once

#include "kernels/plan/generator.h"

extern const struct generator philox_generator;
