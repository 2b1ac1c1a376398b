/* Queries such as ?location and ?acl, which ask about a bucket or an object and not for it. */
#pragma once

#include "daemon/routes/s3/query.h"

struct s3_subresource;

/* The one that the query names, or NULL. */
const struct s3_subresource *s3_subresource_find(const struct s3_query *query);
/* Writes its document, or fails as S3 does where there is none. */
bool s3_subresource_write(FILE *out, const struct s3_subresource *subresource, struct error *error);
