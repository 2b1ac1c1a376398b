#include "daemon/http/body.h"

#include <stdlib.h>
#include <string.h>

/* What a body counts against MAX_UPLOAD_BYTES. A spec's is small enough to be free, and spare
 * capacity takes no memory until it is written. */
static size_t charge(size_t length)
{
    return length > MAX_BODY_BYTES ? length : 0;
}

bool body_append(struct server *server, struct body *body, struct text part, size_t max_bytes,
                 struct error *error)
{
    const size_t length = body->length + part.length, more = charge(length) - charge(body->length);
    if (length > body->capacity) {
        const size_t capacity = min_u64(2 * length, max_bytes);
        char *grown = realloc(body->data, capacity);
        if (!grown)
            return fail_memory(error);
        body->data = grown;
        body->capacity = capacity;
    }
    if (more > 0 && atomic_fetch_add(&server->upload_bytes, more) + more > MAX_UPLOAD_BYTES) {
        server->upload_bytes -= more;
        return fail(error, STATUS_BUSY, "too many large manifests are arriving at once");
    }
    memcpy(body->data + body->length, part.data, part.length);
    body->length = length;
    return true;
}

void body_drop(struct server *server, struct body *body)
{
    server->upload_bytes -= charge(body->length);
    free(body->data);
    *body = (struct body){0};
}
