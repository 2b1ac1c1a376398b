/* /v1/s3 and --s3-listen: the folders of --manifests, as a read-only S3 endpoint. */
#pragma once

#include <time.h>

#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"

/* s3.c and access.c: the route. */

route_fn route_s3;
/* BUCKET/KEY, from the exchange's path as sent or as decoded. */
struct text s3_bucket_path(const struct exchange *exchange, struct text path);
/* Refuses every write. With a token, it takes a bearer or a signature. */
bool authorize_s3(const struct exchange *exchange, struct error *error);
void reply_s3_error(struct exchange *exchange, const struct error *error);

/* The ETag of an upload in one part. Without the suffix, rclone would take it for an MD5 and call
 * every copy corrupt. */
static inline struct etag s3_etag(const struct file *file)
{
    return etag_of(file->identity, "-1");
}

/* query.c: a request's query, as decoded pairs. */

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
/* By name, and then by value. */
void s3_query_sort(struct s3_query *query);

bool s3_query_has(const struct s3_query *query, const char *name);
/* An absent parameter is empty. Two different values are an error. */
bool s3_query_text(const struct s3_query *query, const char *name, struct text *value,
                   struct error *error);
/* An unsigned integer, cut down to `most`. If it is absent or empty, *number stays as it is. */
bool s3_query_number(const struct s3_query *query, const char *name, unsigned most,
                     unsigned *number, struct error *error);

/* subresource.c: queries such as ?location and ?acl, which ask about a bucket or an object. */

/* The subresource that the query names, or NULL. */
const struct s3_subresource *s3_subresource_find(const struct s3_query *query);
/* Writes its document, or fails as S3 does where there is none. */
bool s3_subresource_write(FILE *out, const struct s3_subresource *subresource, struct error *error);

/* overrides.c: applies the query's response-* parameters to the reply that is set. */
bool s3_override_headers(struct exchange *exchange, const struct s3_query *query,
                         struct error *error);

/* xml.c: documents and errors. */

#define XML_MEDIA_TYPE "application/xml"

/* An error with no `code` gets the Code of its status. */
extern const struct error_form s3_error_form;

/* The declaration and the start tag of a document, and its end tag. */
void xml_begin(FILE *out, const char *root);
void xml_end(FILE *out, const char *root);
/* An element of any bytes. What XML cannot hold becomes U+FFFD. */
void xml_element(FILE *out, const char *tag, struct text value);
/* Whether xml_element keeps every byte. */
bool xml_can_hold(struct text value);
