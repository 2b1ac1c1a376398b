/* The lines of --log-requests. */
#pragma once

#include "daemon/core/metrics.h"

/* One line of JSON on standard error. Signatures and keys in the target are left out. */
void request_log(const struct outcome *outcome, double seconds);
