#include "proto/folders/recipe/static_file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/base/io.h"
#include "kernels/base/job.h"
#include "proto/folders/recipe/confinement.h"
#include "proto/formats/segment.h"

#define BLOCK_BYTES ((size_t)64 << 10) /* an ETag is the hash of the hashes of such blocks */
#define READ_BYTES ((size_t)1 << 20)

/* A file that is not kept goes through `scratch`. If the file has shrunk, it ends sooner. */
static bool hash_blocks(struct static_file *file, int fd, const char *label, struct hash128 *hashes,
                        char *scratch, struct error *error)
{
    size_t count = 0;
    while (file->size < file->stat.size && file->size % BLOCK_BYTES == 0) {
        char *block = file->bytes ? file->bytes + file->size : scratch;
        const ssize_t got = read_fully(
            fd, block, min_u64(BLOCK_BYTES, file->stat.size - file->size), (off_t)file->size);
        if (got < 0)
            return fail_to_read(label, error);
        if (got == 0)
            break;
        hashes[count++] = xxh3_128(block, (size_t)got);
        file->size += (size_t)got;
        if (!job_poll(error))
            return false;
    }
    file->identity = xxh3_128(hashes, count * sizeof *hashes);
    return true;
}

static bool load_opened(struct static_file *file, int fd, const char *label, size_t max_kept,
                        struct arena *arena, struct error *error)
{
    file->stat = file_stat_of(fd);
    if (file->stat.cause != 0)
        return fail_to_read(label, error);
    if (file->stat.size <= max_kept) {
        file->bytes = arena_alloc(arena, file->stat.size, error);
        if (!file->bytes)
            return false;
    }
    struct hash128 *hashes = calloc(file->stat.size / BLOCK_BYTES + 1, sizeof *hashes);
    char *scratch = malloc(BLOCK_BYTES);
    const bool ok = hashes && scratch ? hash_blocks(file, fd, label, hashes, scratch, error)
                                      : fail_memory(error);
    free(scratch);
    free(hashes);
    return ok;
}

bool static_file_load(struct static_file *file, const char *label, size_t max_kept,
                      struct arena *arena, struct error *error)
{
    const int fd = open_resolved(file->resolved);
    if (fd < 0 && errno == ENOENT)
        return fail(error, STATUS_BUSY, "%s went away while its recipe was being read", label);
    if (fd < 0)
        return fail_to_read(label, error);
    const bool ok = load_opened(file, fd, label, max_kept, arena, error);
    close(fd);
    return ok;
}

struct opened_file {
    struct file file;
    const struct static_file *loaded;
    int fd; /* -1 until the first read */
};

static bool fail_changed(const struct static_file *file, struct error *error)
{
    return fail(error, STATUS_BUSY, "%s has changed while it was being read", file->name);
}

/* A write sets the file's times before its bytes, so the check comes after the read. */
static bool opened_span_at(struct file *file, uint64_t offset, uint8_t *scratch, size_t capacity,
                           struct span *span, struct error *error)
{
    struct opened_file *opened = (struct opened_file *)file;
    const struct static_file *loaded = opened->loaded;
    if (opened->fd < 0)
        opened->fd = open_resolved(loaded->resolved);
    if (opened->fd < 0)
        return errno == ENOENT ? fail_changed(loaded, error) : fail_to_read(loaded->name, error);
    *span = (struct span){.data = scratch, .length = min_u64(capacity, READ_BYTES)};
    const ssize_t got = read_fully(opened->fd, scratch, span->length, (off_t)offset);
    if (got < 0)
        return fail_to_read(loaded->name, error);
    return ((size_t)got == span->length && file_is_unchanged(opened->fd, &loaded->stat)) ||
           fail_changed(loaded, error);
}

static void opened_close(struct file *file)
{
    const struct opened_file *opened = (struct opened_file *)file;
    if (opened->fd >= 0)
        close(opened->fd);
}

/* No type that a browser would run. */
static const char *media_type_of(const char *name)
{
    struct text rest = text_of(name);
    return text_take_suffix(&rest, ".json") ? "application/json" : "application/octet-stream";
}

struct file *static_file_open(const struct static_file *file, struct error *error)
{
    static const struct file_kind kind = {.span_at = opened_span_at, .close = opened_close};
    if (file->bytes)
        return borrowed_file(media_type_of(file->name), (struct text){file->bytes, file->size},
                             file->identity, error);
    struct opened_file *opened = file_create(&kind, sizeof *opened, error);
    if (!opened)
        return NULL;
    opened->loaded = file;
    opened->fd = -1;
    opened->file.size = file->size;
    opened->file.media_type = media_type_of(file->name);
    opened->file.identity = file->identity;
    return &opened->file;
}
