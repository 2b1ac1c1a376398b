/* What downloads and shared buffers both need. The library's files include tensorwell.h through
 * this header, which exports its functions. */
#pragma once

#include <stdbool.h>

#pragma GCC visibility push(default)
#include "client/lib/tensorwell.h"
#pragma GCC visibility pop

/* ---- status.c. Each function records the thread's last failure, and returns its status. ---- */

tw_status failure(tw_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* A problem that the daemon reported. `detail` and `field` may be NULL. */
tw_status refusal(long http_status, const char *detail, const char *field);
tw_status missing_argument(const char *function);
tw_status out_of_memory(void);

/* ---- info.c: the tw_info that a call hands back. ---- */

#define INFO_MAX_RANK (sizeof((tw_info *)0)->shape / sizeof(uint64_t))

/* Sets the seed and the order, which a reply gives only in its canonical URL. */
void info_from_url(tw_info *info, const char *url);
/* Copies at most to->struct_size bytes, since the struct may grow. `to` may be NULL. */
void info_export(tw_info *to, const tw_info *from);
/* Whether `info` is NULL, or was set up with TW_INFO_INIT. */
bool info_is_valid(const tw_info *info);

/* ---- query.c: a caller's spec, which is a query string or a URL with a query. ---- */

enum url_format {
    KEEP_URL_FORMAT,
    DROP_URL_FORMAT
};

/* Sets *query, for the caller to free, or to NULL on failure. A URL's host is ignored. */
tw_status query_from_spec(const char *spec, enum url_format format, char **query);
