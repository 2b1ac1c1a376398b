/* Replies that send a file, with ranges and conditions. */
#pragma once

#include <time.h>

#include "daemon/http/exchange.h"

/* Sends a file, or the part of it that Range and the conditional headers select. It takes the
 * file. NULL stands for one that failed to open, and has set the error. */
bool reply_file(struct exchange *exchange, struct file *file, struct error *error);

/* A strong ETag, with its quotes. */
struct etag {
    char text[40];
};
struct etag etag_of(struct hash128 identity, const char *suffix);

/* For a route that has its own rules on what identifies the bytes, and which are asked for. */
struct validators {
    struct etag etag;
    time_t modified;   /* Last-Modified, or 0 for none */
    struct text range; /* as a Range header has it */
};
/* The file must not be NULL. */
bool reply_file_with(struct exchange *exchange, struct file *file,
                     const struct validators *validators, struct error *error);

/* As reply_file, for bytes from malloc, or for a document. They take it; NULL stands for no
 * memory. */
bool reply_text(struct exchange *exchange, const char *media_type, char *text, size_t length,
                struct error *error);
bool reply_json(struct exchange *exchange, json_t *json, struct error *error);
