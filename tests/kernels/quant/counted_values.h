/* Counts the values of a quantised source that the CPU computes. For the one file of a program that
 * is linked with --wrap=make_values. */
#pragma once

#include <stdatomic.h>

#include "kernels/cpu/overlay/overlay.h"

static _Atomic uint64_t computed;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(make_values) __real_make_values, __wrap_make_values;

void __wrap_make_values(const struct stages *stages, const struct plan *plan,
                        struct selection selection, uint64_t first, uint64_t count, uint8_t *out)
{
    computed += count;
    __real_make_values(stages, plan, selection, first, count, out);
}
/* NOLINTEND(bugprone-reserved-identifier) */
