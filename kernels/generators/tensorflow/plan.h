/* The generators `tensorflow` and `tensorflow-stateless`, which differ only in their key. */
#pragma once

#include "kernels/core/generator.h"

extern const struct generator tensorflow_generator;
extern const struct generator tensorflow_stateless_generator;
