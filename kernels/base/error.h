/* Errors as values: a status, the key at fault and a message for the user. */
#pragma once

#include <stdbool.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The numbers are HTTP's, on every transport. */
enum status {
    STATUS_OK = 200,
    STATUS_INVALID = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_BAD_METHOD = 405,
    STATUS_TIMEOUT = 408,
    STATUS_PRECONDITION_FAILED = 412,
    STATUS_TOO_LARGE = 413,
    STATUS_BAD_RANGE = 416,
    STATUS_HEAD_TOO_LARGE = 431,
    STATUS_INTERNAL = 500,
    STATUS_UNAVAILABLE = 501, /* a device or generator that this host lacks */
    STATUS_BUSY = 503,        /* worth trying again */
};

/* `field` and `detail` may quote the user, so they are not always valid UTF-8: see text_json. */
struct error {
    enum status status;
    char field[64];   /* empty unless one key is at fault */
    const char *code; /* a protocol's own name for it, such as S3's "NoSuchKey"; static, or NULL */
    char detail[640];
};

/* Each sets *error and returns false, for `return fail(...)`. */
bool fail(struct error *error, enum status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* STATUS_INVALID, with the detail "FIELD: ...". */
bool fail_key(struct error *error, const char *field, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool fail_memory(struct error *error);

/* Adds an item to the comma-separated list that ends the detail. */
void error_list(struct error *error, const char *item);
/* Puts "CONTEXT: " before the detail. Returns false. */
bool error_add_context(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
