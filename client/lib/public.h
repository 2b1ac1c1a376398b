/* The library's own files include tensorwell.h through this, which exports its functions. */
#pragma once

#pragma GCC visibility push(default)
#include "client/lib/tensorwell.h"
#pragma GCC visibility pop
