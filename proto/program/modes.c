#include "proto/program/modes.h"

#include <fenv.h>
#include <locale.h>
#include <stdlib.h>

void reset_process_modes(void)
{
    setlocale(LC_ALL, "C");
    fesetenv(FE_DFL_ENV);
    unsetenv("POSIXLY_CORRECT"); /* it changes how fnmatch reads "[^a]" */
}
