/* Each function here records the thread's last failure, and returns its status. */
#pragma once

#include "client/lib/public.h"

tw_status failure(tw_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A problem that the daemon reported. `detail` and `field` may be NULL. */
tw_status refusal(long http_status, const char *detail, const char *field);
tw_status missing_argument(const char *function);
tw_status out_of_memory(void);
