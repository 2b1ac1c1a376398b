#include "kernels/generators/philox/plan.h"

#include <math.h>

#include "kernels/core/planner.h"

#define MAX_COMPRESS STORAGE_PAGE_GROUPS /* one random group to a page */
#define MAX_DEDUP 1000000
#define DEFAULT_BLOCK_BYTES 4096
#define MIN_BLOCK_BYTES GROUP_BYTES /* shorter ones would repeat by chance */
#define MAX_BLOCK_BYTES (1 << 30)
#define BATCH_BYTES 1024 /* the most that a CPU makes at once */

/* A ratio of 1 changes nothing, so the canonical spec leaves it out. */
static bool resolve_ratio(struct spec *spec, enum param param, int most, double *ratio,
                          struct error *error)
{
    *ratio = spec_real_or(spec, param, 1);
    if (!(*ratio >= 1 && *ratio <= most))
        return fail_key(error, params[param].key.name,
                        "must be a ratio from 1 to %d (2 for half the size), not %.9g", most,
                        *ratio);
    spec->params[param] =
        (struct number){.form = *ratio == 1 ? NUMBER_ABSENT : NUMBER_REAL, .real = *ratio};
    return true;
}

static struct storage storage_of(double compress, double dedup, uint64_t block_bytes)
{
    const uint64_t groups = (block_bytes + GROUP_BYTES - 1) / GROUP_BYTES;
    const double page_groups = (double)min_u64(groups, STORAGE_PAGE_GROUPS);
    return (struct storage){
        .block_bytes = block_bytes,
        .block_groups = groups,
        .block_shift = __builtin_popcountll(groups) == 1 ? __builtin_ctzll(groups) : -1,
        .new_blocks = (uint64_t)ceil(0x1p32 / dedup),
        .random_groups = (uint32_t)fmax(1, rint(page_groups / compress)),
    };
}

bool plan_bits(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    double compress = 0, dedup = 0;
    int128 block_bytes = 0;
    if (!resolve_ratio(spec, PARAM_COMPRESS, MAX_COMPRESS, &compress, error) ||
        !resolve_ratio(spec, PARAM_DEDUP, MAX_DEDUP, &dedup, error) ||
        !spec_integer(spec, PARAM_DEDUP_BYTES, DEFAULT_BLOCK_BYTES, MIN_BLOCK_BYTES,
                      MAX_BLOCK_BYTES, &block_bytes, error))
        return false;
    if (dedup == 1) { /* no block repeats, whatever its size */
        spec->params[PARAM_DEDUP_BYTES].form = NUMBER_ABSENT;
        block_bytes = DEFAULT_BLOCK_BYTES;
    }
    plan->program.storage = storage_of(compress, dedup, (uint64_t)block_bytes);
    if (compress == 1 && dedup == 1) {
        plan_draw(plan, DRAW_BITS);
    } else if (block_bytes % GROUP_BYTES == 0) {
        plan_draw(plan, DRAW_STORAGE);
    } else {
        plan_draw(plan, DRAW_STORAGE_BYTES);
        plan->run_cost = BATCH_BYTES;
    }
    return true;
}
