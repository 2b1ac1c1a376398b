/* The samplers, for whichever choice_block was defined before this file. */
#pragma once

#include "kernels/lanes/lookups.h"

#include "kernels/generators/philox/indices/wholes.h"

#include "kernels/generators/philox/indices/permutation.h"
#include "kernels/generators/philox/indices/weighted.h"

#include "kernels/generators/philox/indices/distinct.h"
