/* The values of the source that a patch needs, as views for the layers below on the CPU. */
#pragma once

#include "kernels/core/plan.h"
#include "kernels/quant/patch.h"

/* From position `first` on, the views hold packed blocks. */
struct source_views {
    struct view program, row_major;
    uint64_t first;
};

/* All of each block. */
void view_whole_blocks(const struct plan *plan, const struct patch *patch,
                       struct source_views *views);
/* Only the values that go into the patch's outputs, which are not scales. */
void view_wanted_values(const struct plan *plan, const struct patch *patch,
                        struct source_views *views);

/* A view has too few axes for some shapes, so no patch may cross a multiple of this many sheets. */
uint64_t sheets_in_a_view(const struct plan *plan);

static inline struct selection selection_of(const struct source_views *views)
{
    return (struct selection){.program = &views->program, .row_major = &views->row_major};
}
