/* How S3 clients tell one version of a file from another. */
#pragma once

#include "daemon/http/reply_output.h"

/* It looks like that of an upload in one part. Without the suffix, rclone would take it for an MD5
 * and call every copy corrupt. */
static inline struct etag s3_etag(const struct file *file)
{
    return etag_of(file->identity, "-1");
}
