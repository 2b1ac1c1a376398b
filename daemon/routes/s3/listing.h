/* Pages of S3's listings, as XML. */
#pragma once

#include "daemon/catalogue/catalogue.h"
#include "daemon/routes/s3/s3.h"
#include "proto/folders/folder.h"

#define S3_MAX_KEYS 1000     /* in a page */
#define S3_MAX_BUCKETS 10000 /* in a page that is asked to have a limit */

bool s3_list_buckets(FILE *out, const struct catalogue *catalogue, const struct s3_query *query,
                     struct error *error);
/* ListObjects or ListObjectsV2. A page costs one search for each common prefix, and the opening of
 * each file. */
bool s3_list_objects(FILE *out, struct text bucket, const struct folder *folder,
                     struct engine *engine, const struct s3_query *query, struct error *error);
