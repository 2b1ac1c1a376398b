/* The values of Range, If-Match and If-None-Match, and dates, as RFC 9110 defines them. */
#pragma once

#include <time.h>

#include "proto/spec/text.h"

enum range_result {
    RANGE_IGNORED, /* absent, malformed, or more than one */
    RANGE_SELECTED,
    RANGE_UNSATISFIABLE
};

/* Sets *offset and *length only for RANGE_SELECTED. */
enum range_result range_parse(struct text header, uint64_t size, uint64_t *offset,
                              uint64_t *length);

/* `etag` has its quotes. `given` may lack them, as it does from Hadoop's S3A. */
bool etag_equals(struct text given, const char *etag);

enum comparison {
    COMPARE_STRONG, /* for If-Match */
    COMPARE_WEAK    /* for If-None-Match: W/"tag" counts too */
};
/* Whether a header is "*", or lists the ETag. */
bool etag_listed(struct text header, const char *etag, enum comparison comparison);

/* As in "Sun, 06 Nov 1994 08:49:37 GMT". */
struct digits http_date(time_t moment);
bool http_date_parse(struct text header, time_t *moment);
/* As in "1994-11-06T08:49:37.000Z", for S3's and the Hub's documents. */
struct digits iso_date(time_t moment);
/* The moment, or now if that is earlier: no reply may date a change in the future. */
time_t not_after_now(time_t moment);
