#include "daemon/routes/s3/s3.h"

/* A subresource with neither a document nor a code is not implemented. */
struct s3_subresource {
    const char *name;
    const char *root, *content; /* of its document */
    const char *absence;        /* the code of its 404 */
};

static const struct s3_subresource subresources[] = {
    {.name = "accelerate", .root = "AccelerateConfiguration", .content = ""},
    {.name = "location", .root = "LocationConstraint", .content = ""},
    {.name = "logging", .root = "BucketLoggingStatus", .content = ""},
    {.name = "notification", .root = "NotificationConfiguration", .content = ""},
    {.name = "requestPayment",
     .root = "RequestPaymentConfiguration",
     .content = "<Payer>BucketOwner</Payer>"},
    {.name = "tagging", .root = "Tagging", .content = "<TagSet/>"},
    {.name = "uploads",
     .root = "ListMultipartUploadsResult",
     .content = "<IsTruncated>false</IsTruncated>"},
    {.name = "versioning", .root = "VersioningConfiguration", .content = ""},

    {.name = "cors", .absence = "NoSuchCORSConfiguration"},
    {.name = "encryption", .absence = "ServerSideEncryptionConfigurationNotFoundError"},
    {.name = "lifecycle", .absence = "NoSuchLifecycleConfiguration"},
    {.name = "object-lock", .absence = "ObjectLockConfigurationNotFoundError"},
    {.name = "ownershipControls", .absence = "OwnershipControlsNotFoundError"},
    {.name = "policy", .absence = "NoSuchBucketPolicy"},
    {.name = "policyStatus", .absence = "NoSuchBucketPolicy"},
    {.name = "publicAccessBlock", .absence = "NoSuchPublicAccessBlockConfiguration"},
    {.name = "replication", .absence = "ReplicationConfigurationNotFoundError"},
    {.name = "uploadId", .absence = "NoSuchUpload"},
    {.name = "website", .absence = "NoSuchWebsiteConfiguration"},

    {.name = "abac"},
    {.name = "acl"},
    {.name = "analytics"},
    {.name = "annotation"},
    {.name = "attributes"},
    {.name = "delete"},
    {.name = "intelligent-tiering"},
    {.name = "inventory"},
    {.name = "legal-hold"},
    {.name = "metadataConfiguration"},
    {.name = "metadataTable"},
    {.name = "metrics"},
    {.name = "restore"},
    {.name = "retention"},
    {.name = "select"},
    {.name = "session"},
    {.name = "torrent"},
    {.name = "versions"},
};

const struct s3_subresource *s3_subresource_find(const struct s3_query *query)
{
    for (size_t k = 0; query->count > 0 && k < COUNT_OF(subresources); k++)
        if (s3_query_has(query, subresources[k].name))
            return &subresources[k];
    return NULL;
}

bool s3_subresource_write(FILE *out, const struct s3_subresource *subresource, struct error *error)
{
    if (subresource->absence) {
        fail(error, STATUS_NOT_FOUND, "nothing here has a ?%s", subresource->name);
        return error_set_code(error, subresource->absence);
    }
    if (!subresource->root)
        return fail(error, STATUS_UNAVAILABLE,
                    "?%s is not implemented; this endpoint lists and reads files",
                    subresource->name);
    xml_begin(out, subresource->root);
    fputs(subresource->content, out);
    xml_end(out, subresource->root);
    return true;
}
