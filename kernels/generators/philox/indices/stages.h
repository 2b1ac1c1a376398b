/* Permutations and weighted choices. */
#pragma once

/* First, and apart, so that a test can give the samplers words of its own. */
#include "kernels/generators/philox/indices/words.h"

#include "kernels/generators/philox/indices/samplers.h"
