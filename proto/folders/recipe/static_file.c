#include "proto/folders/recipe/static_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/base/job.h"
#include "proto/folders/recipe/confinement.h"

#define BLOCK_BYTES ((size_t)64 << 10) /* part of every own file's ETag */
#define READ_BYTES ((size_t)1 << 20)   /* between two calls of job_poll */

bool read_at(int fd, const char *name, uint64_t offset, char *out, size_t *length,
             struct error *error)
{
    const size_t wanted = *length;
    for (*length = 0; *length < wanted;) {
        if (!job_poll(error))
            return false;
        const ssize_t got = pread(fd, out + *length, min_u64(READ_BYTES, wanted - *length),
                                  (off_t)(offset + *length));
        if (got == 0)
            break;
        if (got > 0)
            *length += (size_t)got;
        else if (errno != EINTR)
            return fail_to_read(name, error);
    }
    return true;
}

static size_t block_count(uint64_t size)
{
    return (size + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

/* A file that is not kept goes through `scratch`. One that has shrunk ends sooner. */
static bool hash_blocks(struct own_file *file, int fd, uint64_t size, char *scratch,
                        struct error *error)
{
    while (file->size < size && file->size % BLOCK_BYTES == 0) {
        char *block = file->bytes ? file->bytes + file->size : scratch;
        size_t length = min_u64(BLOCK_BYTES, size - file->size);
        if (!read_at(fd, file->name, file->size, block, &length, error))
            return false;
        if (length == 0)
            break;
        file->block_hashes[file->size / BLOCK_BYTES] = xxh3_128(block, length);
        file->size += length;
    }
    file->identity =
        xxh3_128(file->block_hashes, block_count(file->size) * sizeof *file->block_hashes);
    return true;
}

bool own_file_read(struct own_file *file, int fd, uint64_t size, bool is_kept, struct error *error)
{
    const size_t table_bytes = (block_count(size) + 1) * sizeof *file->block_hashes;
    const size_t held_bytes = sizeof *file + strlen(file->name) + strlen(file->resolved) +
                              table_bytes + (is_kept ? size : 0);
    if (!job_charge(held_bytes, error))
        return false;
    file->held_bytes = held_bytes;
    file->block_hashes = calloc(1, table_bytes);
    char *memory = malloc(is_kept ? size + 1 : BLOCK_BYTES);
    if (is_kept)
        file->bytes = memory;
    const bool ok = memory && file->block_hashes ? hash_blocks(file, fd, size, memory, error)
                                                 : fail_memory(error);
    if (!is_kept)
        free(memory);
    return ok;
}

void own_file_free(struct own_file *file)
{
    free(file->name);
    free(file->resolved);
    free(file->bytes);
    free(file->block_hashes);
}

struct disk_output {
    struct file output;
    const struct own_file *file;
    int fd;           /* -1 until the first read */
    char *block;      /* the one last read */
    uint64_t checked; /* its number, or UINT64_MAX */
};

static bool fail_changed(const struct own_file *file, struct error *error)
{
    return fail(error, STATUS_BUSY, "%s has changed while it was being read", file->name);
}

static bool read_block(struct disk_output *own, uint64_t number, struct error *error)
{
    const struct own_file *file = own->file;
    if (own->fd < 0)
        own->fd = open_resolved(file->resolved);
    if (own->fd < 0)
        return errno == ENOENT ? fail_changed(file, error) : fail_to_read(file->name, error);
    if (!own->block)
        own->block = malloc(BLOCK_BYTES);
    if (!own->block)
        return fail_memory(error);
    size_t length = min_u64(BLOCK_BYTES, file->size - number * BLOCK_BYTES);
    own->checked = UINT64_MAX;
    if (!read_at(own->fd, file->name, number * BLOCK_BYTES, own->block, &length, error))
        return false;
    if (!hash128_equal(xxh3_128(own->block, length), file->block_hashes[number]))
        return fail_changed(file, error);
    own->checked = number;
    return true;
}

static bool disk_next(struct file *output, uint8_t *scratch, size_t wanted, struct span *span,
                      struct error *error)
{
    (void)scratch;
    struct disk_output *own = (struct disk_output *)output;
    const uint64_t number = output->position / BLOCK_BYTES, within = output->position % BLOCK_BYTES;
    if (own->checked != number && !read_block(own, number, error))
        return false;
    span->data = (const uint8_t *)own->block + within;
    span->length = min_u64(wanted, BLOCK_BYTES - within);
    return true;
}

static void disk_destroy(struct file *output)
{
    struct disk_output *own = (struct disk_output *)output;
    if (own->fd >= 0)
        close(own->fd);
    free(own->block);
    free(own);
}

/* No type that a browser would run. */
static const char *media_type_of(const char *name)
{
    struct text rest = text_of(name);
    return text_take_suffix(&rest, ".json") ? "application/json" : "application/octet-stream";
}

struct file *own_file_output(const struct own_file *file, struct error *error)
{
    static const struct file_kind kind = {.next = disk_next, .destroy = disk_destroy};
    if (file->bytes)
        return borrowed_file(media_type_of(file->name), (struct text){file->bytes, file->size},
                             file->identity, error);
    struct disk_output *own = malloc(sizeof *own);
    if (!own) {
        fail_memory(error);
        return NULL;
    }
    *own = (struct disk_output){
        .output = output_of(&kind, file->size), .file = file, .fd = -1, .checked = UINT64_MAX};
    own->output.media_type = media_type_of(file->name);
    own->output.seekable = true;
    own->output.identity = file->identity;
    return &own->output;
}
