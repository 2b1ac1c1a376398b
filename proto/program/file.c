#include "proto/program/file.h"

#include <errno.h>
#include <string.h>

#include "proto/spec/text.h"

bool fail_to_read(const char *name, struct error *error)
{
    enum status status = STATUS_INVALID;
    if (errno == ENOENT)
        status = STATUS_NOT_FOUND;
    else if (errno == ENOMEM || errno == EMFILE || errno == ENFILE)
        status = STATUS_BUSY;
    return fail(error, status, "cannot read %s: %s", name, strerror(errno));
}

static bool copy(FILE *file, const char *name, size_t max_bytes, FILE *out, struct error *error)
{
    char chunk[16384];
    for (size_t total = 0, got; (got = fread(chunk, 1, sizeof chunk, file)) > 0;) {
        total += got;
        if (total > max_bytes)
            return fail(error, STATUS_TOO_LARGE, "%s has more than %zu bytes", name, max_bytes);
        if (fwrite(chunk, 1, got, out) != got)
            return fail_memory(error);
    }
    return !ferror(file) || fail_to_read(name, error);
}

char *file_read_open(FILE *file, const char *name, size_t max_bytes, size_t *length,
                     struct error *error)
{
    struct buffer content = {0};
    if (!file) {
        fail_to_read(name, error);
        return NULL;
    }
    if (buffer_open(&content, error))
        buffer_finish_if(&content, copy(file, name, max_bytes, content.file, error), error);
    fclose(file);
    *length = content.length;
    return content.data;
}

char *file_read(const char *path, size_t max_bytes, size_t *length, struct error *error)
{
    return file_read_open(fopen(path, "re"), path, max_bytes, length, error);
}
