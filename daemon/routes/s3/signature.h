/* AWS's signatures. The token is the secret key. Any access key and any region will do. */
#pragma once

#include "daemon/routes/s3/s3.h"

#define SIGNATURE_SCHEME "AWS4-HMAC-SHA256"
#define MAX_SKEW_MINUTES 15

struct header_line {
    struct text name, value;
};

/* All as it was sent. */
struct signed_request {
    const char *method;
    struct text path, query;
    struct text bucket_path; /* the end of `path`, from the bucket's name on */
    const struct header_line *headers;
    size_t header_count;
};

/* Takes a signature in the Authorization header, or else in the query. */
bool s3_signature_check(const struct signed_request *request, const struct token *secret,
                        time_t now, struct error *error);
/* signature_v2.c. It sorts the query. */
bool s3_signature_v2_check(const struct signed_request *request, struct s3_query *query,
                           const struct token *secret, time_t now, struct error *error);

/* The refusals that both versions share. */
bool s3_fail_malformed(struct error *error, const char *rule);
bool s3_fail_mismatch(struct error *error);
bool s3_check_expiry(time_t deadline, time_t now, struct error *error);
bool s3_check_gnutls(int result, struct error *error);
