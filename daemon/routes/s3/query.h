/* The query of an S3 request, as decoded pairs. */
#pragma once

#include "proto/spec/text.h"

struct s3_parameter {
    struct text name, value; /* the value of a bare name is empty */
};

struct s3_query {
    struct s3_parameter *parameters;
    size_t count;
};

/* Free it only after a success. */
bool s3_query_parse(struct s3_query *query, struct text sent, struct error *error);
void s3_query_free(struct s3_query *query);

bool s3_query_has(const struct s3_query *query, const char *name);
/* An absent parameter is empty. One that has two different values is an error. */
bool s3_query_text(const struct s3_query *query, const char *name, struct text *value,
                   struct error *error);
/* A whole number, cut down to `most`. If it is absent or empty, *number stays as it is. */
bool s3_query_number(const struct s3_query *query, const char *name, unsigned most,
                     unsigned *number, struct error *error);
