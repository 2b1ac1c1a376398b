/* Checks an Authorization header of AWS's Signature Version 4. */
#pragma once

#include <time.h>

#include "proto/program/token.h"

#define SIGNATURE_SCHEME "AWS4-HMAC-SHA256"
#define MAX_SKEW_MINUTES 15

struct header_line {
    struct text name, value;
};

/* All as it was sent. */
struct signed_request {
    const char *method;
    struct text path, query;
    const struct header_line *headers;
    size_t header_count;
};

/* The token is the secret key. Any access key and any region will do. */
bool s3_signature_check(const struct signed_request *request, const struct token *secret,
                        time_t now, struct error *error);
