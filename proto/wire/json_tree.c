#include "proto/wire/json_tree.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"

#define FIRST_BLOCK_BYTES ((size_t)4 << 10)
#define MAX_BLOCK_BYTES ((size_t)256 << 10) /* unless one allocation is larger */

struct json_block {
    struct json_block *previous;
    size_t size, used;
    alignas(max_align_t) char bytes[];
};

struct loading {
    struct json_tree *tree;
    const struct text *pieces, *pieces_end;
    size_t offset; /* in the first of the pieces */
    struct error *error;
    jmp_buf escape;
};

static _Thread_local struct loading *loading;

static bool add_block(struct json_tree *tree, size_t needed, struct error *error)
{
    size_t size = FIRST_BLOCK_BYTES + tree->charged;
    if (size > MAX_BLOCK_BYTES)
        size = MAX_BLOCK_BYTES;
    if (size < needed)
        size = needed;
    if (!job_charge(size, error))
        return false;
    tree->charged += size;
    struct json_block *block = malloc(sizeof *block + size);
    if (!block) {
        fail_memory(error);
        return false;
    }
    *block = (struct json_block){.previous = tree->blocks, .size = size};
    tree->blocks = block;
    return true;
}

static void *allocate(size_t size)
{
    if (!loading)
        return malloc(size);
    struct json_tree *tree = loading->tree;
    size += -size % alignof(max_align_t);
    const bool fits = tree->blocks && size <= tree->blocks->size - tree->blocks->used;
    if (!fits && !add_block(tree, size, loading->error))
        longjmp(loading->escape, 1);
    void *memory = tree->blocks->bytes + tree->blocks->used;
    tree->blocks->used += size;
    return memory;
}

static void release(void *memory)
{
    if (!loading)
        free(memory);
}

/* Before any thread starts. Outside json_tree_load, jansson still gets malloc and free. */
__attribute__((constructor)) static void install_allocator(void)
{
    json_set_alloc_funcs(allocate, release);
}

static size_t feed(void *buffer, size_t size, void *context)
{
    struct loading *own = context;
    if (!job_poll(own->error))
        longjmp(own->escape, 1);
    while (own->pieces < own->pieces_end && own->offset == own->pieces->length) {
        own->pieces++;
        own->offset = 0;
    }
    if (own->pieces == own->pieces_end)
        return 0;
    if (size > own->pieces->length - own->offset)
        size = own->pieces->length - own->offset;
    memcpy(buffer, own->pieces->data + own->offset, size);
    own->offset += size;
    return size;
}

bool json_tree_load(struct json_tree *tree, const struct text *pieces, size_t count,
                    json_error_t *cause, struct error *error)
{
    struct loading own = {
        .tree = tree,
        .pieces = pieces,
        .pieces_end = pieces + count,
        .error = error,
    };
    *tree = (struct json_tree){0};
    if (setjmp(own.escape) != 0) {
        loading = NULL;
        return false;
    }
    loading = &own;
    tree->root = json_load_callback(feed, &own, JSON_REJECT_DUPLICATES, cause);
    loading = NULL;
    return true;
}

void json_tree_free(struct json_tree *tree)
{
    while (tree->blocks) {
        struct json_block *block = tree->blocks;
        tree->blocks = block->previous;
        free(block);
    }
    job_refund(tree->charged);
    *tree = (struct json_tree){0};
}
