/* Whether the global scale of nvfp4 suits a distribution. */
#pragma once

#include "kernels/core/plan.h"

struct lost_blocks {
    double percent;   /* of all blocks; a block that is zeros already loses nothing */
    const char *fate; /* "become zeros", "clip" or both */
};

/* Whether over 1% of a planned nvfp4 tensor's blocks are expected to vanish or clip. The seed, the
 * slice, `specials` and `triangle` do not count. Call it after default_env_enter. */
bool loses_blocks(const struct plan *plan, struct lost_blocks *lost);
