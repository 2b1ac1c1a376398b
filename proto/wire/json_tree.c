#include "proto/wire/json_tree.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"

struct loading {
    struct json_tree *tree;
    const struct text *segments, *segments_end;
    size_t offset; /* in the first of the segments */
    struct error *error;
    jmp_buf escape;
};

static _Thread_local struct loading *loading;

static void *allocate(size_t size)
{
    if (!loading)
        return malloc(size);
    void *memory = arena_alloc(&loading->tree->arena, size, loading->error);
    if (!memory)
        longjmp(loading->escape, 1);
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
    struct loading *state = context;
    if (!job_poll(state->error))
        longjmp(state->escape, 1);
    while (state->segments < state->segments_end && state->offset == state->segments->length) {
        state->segments++;
        state->offset = 0;
    }
    if (state->segments == state->segments_end)
        return 0;
    if (size > state->segments->length - state->offset)
        size = state->segments->length - state->offset;
    memcpy(buffer, state->segments->data + state->offset, size);
    state->offset += size;
    return size;
}

bool json_tree_load(struct json_tree *tree, const struct text *segments, size_t count, size_t flags,
                    json_error_t *cause, struct error *error)
{
    struct loading state = {
        .tree = tree,
        .segments = segments,
        .segments_end = segments + count,
        .error = error,
    };
    *tree = (struct json_tree){0};
    if (setjmp(state.escape) != 0) {
        loading = NULL;
        return false;
    }
    loading = &state;
    tree->root = json_load_callback(feed, &state, flags | JSON_REJECT_DUPLICATES, cause);
    loading = NULL;
    return true;
}

void json_tree_free(struct json_tree *tree)
{
    job_refund(tree->arena.held_bytes);
    arena_free(&tree->arena);
    tree->root = NULL;
}
