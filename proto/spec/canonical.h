/* From a plan back to keys, in their one canonical spelling. */
#pragma once

#include "proto/spec/request.h"

/* The path and query that always give these bytes, the same for every spelling. The URL names
 * `device`, unless that is NULL, if the bytes depend on the device. The caller frees it. */
char *canonical_url(const struct request *request, const struct plan *plan, const char *device,
                    struct error *error);
/* The canonical URL's query alone, with the spec's own choice of device. The caller frees it. */
char *complete_query(const struct request *request, const struct plan *plan, struct error *error);
