/* Every stage, for the lane header that was included before this one. */
#pragma once

#include "kernels/program.h"

#include "kernels/math/f32.h"
#include "kernels/math/f64.h"
#include "kernels/math/integer.h"
#include "kernels/math/tile.h"

#include "kernels/math/philox4x32.h"
#include "kernels/math/store.h"

#include "kernels/generators/framework.h"
#include "kernels/generators/jax.h"
#include "kernels/generators/patterns.h"
#include "kernels/generators/philox.h"
#include "kernels/generators/tensorflow.h"
#include "kernels/generators/torch.h"
