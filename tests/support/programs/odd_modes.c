/* For LD_PRELOAD: before main, takes the environment's locale, rounds upward and flushes to zero.
 */
#include <fenv.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/host_modes.h"

__attribute__((constructor)) static void set_modes(void)
{
    if (!setlocale(LC_ALL, ""))
        abort();
    fesetround(FE_UPWARD);
    flush_to_zero();
    fprintf(stderr, "odd modes: %.1f\n", 0.51);
}
