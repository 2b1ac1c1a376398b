/* Every stage, for the lane header that was included before this one. */
#pragma once

#include "kernels/core/program.h"

#include "kernels/math/f32.h"
#include "kernels/math/f64.h"
#include "kernels/math/integer.h"
#include "kernels/stages/tile.h"

#include "kernels/math/philox4x32.h"
#include "kernels/stages/store.h"

#include "kernels/generators/framework/stages.h"
#include "kernels/generators/jax/stages.h"
#include "kernels/generators/patterns/stages.h"
#include "kernels/generators/philox/stages.h"
#include "kernels/generators/tensorflow/stages.h"
#include "kernels/generators/torch_cuda/stages.h"

#include "kernels/generators/philox/indices/distinct.h"
#include "kernels/generators/philox/indices/permutation.h"
#include "kernels/generators/philox/rejection/stages.h"
#include "kernels/generators/philox/storage/stages.h"
