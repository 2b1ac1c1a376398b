/* The sequence of `torch-cpu`. Whole elements go straight to host memory. A buffer serves the rest:
 * an element that a range cuts, uploads to a GPU, and reading ahead in a transposed view. */
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/torch_cpu/elements.h"
#include "kernels/generators/generators.h"

#define SMALL_BUFFER_BYTES ((size_t)2 << 20) /* a cursor can always have this much */
#define MAX_BUFFER_BYTES ((size_t)64 << 20)
#define AHEAD_FACTOR 8 /* a transposed view reads ahead by this many times the streak */

struct cursor {
    struct elements elements;
    uint8_t *buffer;
    size_t capacity, charged;
    uint64_t buffer_start, buffer_end; /* the bytes of the output that it holds */
    uint64_t streak_start, streak_end; /* the bytes that consecutive fills have read */
};

/* A fill takes the spare cursor, or makes a new cursor if another thread has the spare. So no
 * thread waits, and a fork finds nothing locked. */
struct state {
    const struct plan *plan;
    struct device *device;
    size_t charged;
    _Atomic(struct cursor *) spare;
};

static struct cursor *cursor_create(const struct state *state)
{
    struct cursor *cursor = aligned_alloc(alignof(struct cursor), sizeof *cursor);
    if (!cursor)
        return NULL;
    elements_open(&cursor->elements, state->plan, state->device);
    cursor->buffer = NULL;
    cursor->capacity = cursor->charged = 0;
    cursor->buffer_start = cursor->buffer_end = 0;
    cursor->streak_start = cursor->streak_end = 0;
    return cursor;
}

static void cursor_destroy(struct cursor *cursor)
{
    if (!cursor)
        return;
    elements_close(&cursor->elements);
    free(cursor->buffer);
    job_refund(cursor->charged);
    free(cursor);
}

/* Empties the buffer and lets it grow. While memory is short it stays smaller, which costs time. */
static bool grow_buffer(struct cursor *cursor, size_t bytes, struct error *error)
{
    struct error refusal;
    cursor->buffer_start = cursor->buffer_end = 0;
    if (bytes > cursor->capacity && bytes > SMALL_BUFFER_BYTES) {
        if (job_charge(bytes - cursor->charged, &refusal))
            cursor->charged = bytes;
        else
            bytes = SMALL_BUFFER_BYTES;
    }
    if (bytes <= cursor->capacity)
        return true;
    free(cursor->buffer);
    cursor->buffer = malloc(bytes);
    cursor->capacity = cursor->buffer ? bytes : 0;
    return cursor->buffer || fail_memory(error);
}

/* Lowers a count to end with a whole column or plane, since a partial one takes an extra pass. */
static uint64_t to_whole_columns(const struct view *view, uint64_t first, uint64_t count)
{
    uint64_t unit = 1;
    for (int axis = 0; axis < view->rank && unit * view->axes[axis].extent <= count; axis++)
        unit *= view->axes[axis].extent;
    return count - (first + count) % unit;
}

/* Makes the element that has byte `offset`, and more, towards `wanted` bytes from there. */
static bool load_buffer(struct cursor *cursor, uint64_t offset, uint64_t wanted,
                        struct error *error)
{
    const struct plan *plan = cursor->elements.plan;
    const size_t size = plan->spec.dtype->size;
    const bool is_transposed = view_is_transposed(&plan->view);
    const uint64_t first = offset / size, left = plan->count - first;
    const size_t limit = is_transposed ? MAX_BUFFER_BYTES : SMALL_BUFFER_BYTES;
    uint64_t count = min_u64((offset % size + wanted + size - 1) / size, limit / size);
    count = min_u64(count, left);
    if (!grow_buffer(cursor, count * size, error))
        return false;
    count = min_u64(count, cursor->capacity / size);
    if (is_transposed && count < left)
        count = to_whole_columns(&plan->view, first, count);
    if (!gather(&cursor->elements, first, count, cursor->buffer, error))
        return false;
    cursor->buffer_start = first * size;
    cursor->buffer_end = (first + count) * size;
    return true;
}

/* Copies from the buffer, which has byte `offset`, and lowers *length to what it could. */
static bool copy_from_buffer(struct cursor *cursor, uint64_t offset, uint64_t *length, uint8_t *out,
                             bool to_host, struct error *error)
{
    struct device *device = cursor->elements.device;
    const uint8_t *from = cursor->buffer + (offset - cursor->buffer_start);
    *length = min_u64(*length, cursor->buffer_end - offset);
    if (to_host) {
        *length = min_u64(*length, SMALL_BUFFER_BYTES);
        memcpy(out, from, *length);
        return job_poll(error);
    }
    *length = min_u64(*length, device->slab_bytes);
    job_pause();
    return job_is_wanted(error) && device->gpu->upload(device, out, from, *length, error);
}

/* Writes at least one byte, and lowers *length to how many. */
static bool read_some(struct cursor *cursor, uint64_t offset, uint64_t *length, uint8_t *out,
                      bool to_host, struct error *error)
{
    if (offset >= cursor->buffer_start && offset < cursor->buffer_end)
        return copy_from_buffer(cursor, offset, length, out, to_host, error);
    const struct plan *plan = cursor->elements.plan;
    const size_t size = plan->spec.dtype->size;
    const uint64_t streak = min_u64(cursor->streak_end - cursor->streak_start, MAX_BUFFER_BYTES);
    uint64_t ahead = 0;
    if (view_is_transposed(&plan->view))
        ahead = min_u64(min_u64(AHEAD_FACTOR * streak, MAX_BUFFER_BYTES), plan->bytes - offset);

    uint64_t wanted = *length;
    if (ahead > *length) {
        wanted = ahead;
    } else if (to_host && offset % size == 0 && *length >= size) {
        *length -= *length % size;
        return gather(&cursor->elements, offset / size, *length / size, out, error);
    } else if (to_host) {
        wanted = 1;
    }
    return load_buffer(cursor, offset, wanted, error) &&
           copy_from_buffer(cursor, offset, length, out, to_host, error);
}

/* What one cursor keeps between fills to the host. A word makes at least one byte of an element. */
static size_t cursor_bytes(const struct plan *plan)
{
    const uint64_t whole_bytes = plan->whole_count * plan->spec.dtype->size;
    const size_t buffer_bytes =
        view_is_transposed(&plan->view) ? min_u64(plan->bytes, SMALL_BUFFER_BYTES) : 0;
    return sizeof(struct cursor) + twister_jump_bytes(whole_bytes) + buffer_bytes;
}

/* The cursor is charged for here, so that a refusal comes before any byte is made. */
static void *torch_cpu_open(const struct plan *plan, struct device *device, struct error *error)
{
    const size_t bytes = cursor_bytes(plan);
    if (!job_charge(bytes, error))
        return NULL;
    struct state *state = malloc(sizeof *state);
    if (!state) {
        job_refund(bytes);
        fail_memory(error);
        return NULL;
    }
    *state = (struct state){.plan = plan, .device = device, .charged = bytes};
    return state;
}

static bool torch_cpu_fill(void *opened, uint64_t offset, uint64_t length,
                           const struct target *target, struct error *error)
{
    struct state *state = opened;
    struct cursor *cursor = atomic_exchange(&state->spare, NULL);
    if (!cursor)
        cursor = cursor_create(state);
    if (!cursor)
        return fail_memory(error);
    if (offset != cursor->streak_end)
        cursor->streak_start = cursor->streak_end = offset;
    bool ok = true;
    for (uint64_t done = 0, step = 0; ok && done < length; done += step) {
        step = length - done;
        ok = read_some(cursor, offset + done, &step, target->memory + done,
                       target->kind == TARGET_HOST, error);
    }
    cursor->streak_end = offset + length;
    cursor_destroy(atomic_exchange(&state->spare, cursor));
    return ok;
}

static void torch_cpu_close(void *opened)
{
    struct state *state = opened;
    cursor_destroy(state->spare);
    job_refund(state->charged);
    free(state);
}

const struct sequence torch_cpu_sequence = {
    .open = torch_cpu_open,
    .fill = torch_cpu_fill,
    .close = torch_cpu_close,
};
