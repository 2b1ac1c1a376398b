#include "kernels/cpu/isa.h"
#include "kernels/cpu/overlay/cpu.h"
#include "kernels/cpu/quant/cpu.h"

void walk(const struct stages *stages, const struct plan *plan, uint64_t first, uint64_t count,
          uint8_t *out)
{
    if (plan->encoding.is_used)
        make_encoded(stages, plan, first, count, out);
    else
        make_values(stages, plan, plan_selection(plan), first, count, out);
}
