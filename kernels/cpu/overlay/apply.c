/* Makes values a chunk at a time. Each overlay passes over the chunk while it is in the cache. */
#include <stdalign.h>
#include <string.h>

#include "kernels/cpu/overlay/overlay.h"

#define CHUNK_ELEMENTS 3072 /* whole batches, on every instruction set and for every draw */
#define SHORT_ROW 8         /* below this, marking each element is quicker than memset */

/* A caller's stack may be small, so large arrays are on it only while they are needed. */
#define OWN_FRAME __attribute__((noinline))

struct chunk {
    const struct view *view; /* to row-major indices */
    uint64_t first;
    size_t count, element_bytes;
    uint8_t *out;
    alignas(64) uint8_t marks[CHUNK_ELEMENTS + 8];
};

/* If `rates` is NULL, makes the marks of 2:4. */
static void mark_at_random(const struct overlay_operations *operations, const uint32_t *keys,
                           uint64_t stream, const struct rates *rates, struct chunk *chunk)
{
    struct program program = {
        .draw = MARK_DRAW,
        .store = MARK_STORE,
        .element_bytes = 1,
        .group_shift = rates ? 2 : 4,
        .stream = stream,
    };
    program.group_bytes = 1U << program.group_shift;
    memcpy(program.keys, keys, sizeof program.keys);
    if (rates)
        program.rates = *rates;
    walk_view(rates ? &operations->rates : &operations->two_of_four, &program, chunk->view,
              chunk->first, chunk->count, chunk->marks);
}

/* Where an element is in its matrix, or how far a stride moves it. */
struct cell {
    uint64_t row, column;
};

static struct cell cell_at(const struct triangle_shape *triangle, uint64_t index)
{
    const struct cell cell = {index / triangle->columns % triangle->rows,
                              index % triangle->columns};
    return cell;
}

/* The cell at the sum of two indices, without a division. */
static struct cell cell_after(const struct triangle_shape *triangle, struct cell cell,
                              struct cell step)
{
    cell.row += step.row;
    cell.column += step.column;
    if (cell.column >= triangle->columns) {
        cell.column -= triangle->columns;
        cell.row++;
    }
    if (cell.row >= triangle->rows)
        cell.row -= triangle->rows;
    return cell;
}

static bool is_outside(const struct triangle_shape *triangle, struct cell cell)
{
    return triangle->keeps_lower ? cell.column > cell.row : cell.column < cell.row;
}

/* Marks consecutive elements. Each row is one stretch inside the triangle and one outside. */
static void mark_rows(const struct triangle_shape *triangle, struct cell cell, size_t count,
                      uint8_t *marks)
{
    while (count > 0) {
        const size_t length = min_u64(count, triangle->columns - cell.column);
        const uint64_t edge = triangle->keeps_lower ? cell.row + 1 : cell.row;
        const size_t left = edge > cell.column ? min_u64(edge - cell.column, length) : 0;
        memset(marks, !triangle->keeps_lower, left);
        memset(marks + left, triangle->keeps_lower, length - left);
        cell = (struct cell){.row = cell.row + 1 < triangle->rows ? cell.row + 1 : 0};
        marks += length;
        count -= length;
    }
}

static void mark_cells(struct triangle_shape triangle, struct cell cell, struct cell step,
                       size_t count, uint8_t *marks)
{
    for (size_t at = 0; at < count; at++) {
        marks[at] = is_outside(&triangle, cell);
        cell = cell_after(&triangle, cell, step);
    }
}

static void mark_triangle(const struct triangle_shape *triangle, struct chunk *chunk)
{
    const uint64_t stride = chunk->view->axes[0].stride;
    const struct cell step = cell_at(triangle, stride);
    uint64_t run = 0;
    for (size_t at = 0; at < chunk->count; at += run) {
        const uint64_t index = view_index(chunk->view, chunk->first + at, &run);
        run = min_u64(run, chunk->count - at);
        if (stride == 1 && triangle->columns >= SHORT_ROW)
            mark_rows(triangle, cell_at(triangle, index), run, chunk->marks + at);
        else
            mark_cells(*triangle, cell_at(triangle, index), step, run, chunk->marks + at);
    }
}

/* Lists the places of the marked elements, and returns their number. A branch on a random mark
 * would often be mispredicted, so there is none: the first loop finds the sets of eight elements
 * with a mark, which are usually few, and the second looks only at those sets. */
static size_t list_marked(struct chunk *chunk, uint16_t *places)
{
    uint16_t eights[CHUNK_ELEMENTS / 8];
    size_t eight_count = 0, place_count = 0;
    const size_t count = chunk->count;
    memset(chunk->marks + count, 0, 8);
    for (size_t at = 0; at < count; at += 8) {
        uint64_t marks = 0;
        memcpy(&marks, chunk->marks + at, sizeof marks);
        eights[eight_count] = (uint16_t)at;
        eight_count += marks != 0;
    }
    for (size_t eight = 0; eight < eight_count; eight++) {
        const size_t start = eights[eight];
        for (size_t k = 0; k < 8; k++) {
            places[place_count] = (uint16_t)(start + k);
            place_count += chunk->marks[start + k] != 0;
        }
    }
    return place_count;
}

static inline __attribute__((always_inline)) void put_specials_of(const uint64_t *bits,
                                                                  struct chunk *chunk, size_t size)
{
    uint16_t places[CHUNK_ELEMENTS];
    uint8_t *const out = chunk->out;
    const size_t count = list_marked(chunk, places);
    for (size_t k = 0; k < count; k++)
        memcpy(out + places[k] * size, &bits[chunk->marks[places[k]] - 1], size);
}

static OWN_FRAME void put_specials(const uint64_t *bits, struct chunk *chunk)
{
    if (chunk->element_bytes == 1) /* a constant size makes each copy one move */
        put_specials_of(bits, chunk, 1);
    else if (chunk->element_bytes == 2)
        put_specials_of(bits, chunk, 2);
    else if (chunk->element_bytes == 4)
        put_specials_of(bits, chunk, 4);
    else
        put_specials_of(bits, chunk, 8);
}

static void apply_overlay(const struct overlay_operations *operations,
                          const struct overlay *overlay, struct chunk *chunk)
{
    if (overlay->specials.count > 0) {
        mark_at_random(operations, overlay->special_keys, overlay->stream, &overlay->specials,
                       chunk);
        put_specials(overlay->special_bits, chunk);
    }
    if (is_sparse(overlay)) {
        mark_at_random(operations, overlay->sparsity_keys, overlay->stream,
                       overlay->is_2_of_4 ? NULL : &overlay->sparsity, chunk);
        operations->erase(chunk->marks, chunk->count, chunk->element_bytes, chunk->out);
    }
    if (overlay->triangle.is_used) {
        mark_triangle(&overlay->triangle, chunk);
        operations->erase(chunk->marks, chunk->count, chunk->element_bytes, chunk->out);
    }
}

/* Each half of the bytes is taken out, treated as a chunk of its own, and put back. */
static OWN_FRAME void apply_overlay_pairs(const struct overlay_operations *operations,
                                          const struct overlay *overlay, struct chunk *chunk)
{
    const struct view *const view = chunk->view;
    uint8_t *const pairs = chunk->out;
    const size_t count = chunk->count;
    uint8_t numbers[CHUNK_ELEMENTS];
    for (unsigned half = 0; half < 2; half++) {
        struct view halves = *view; /* of the first or the second number of each pair */
        halves.start = 2 * view->start + half;
        for (int axis = 0; axis < view->rank; axis++)
            halves.axes[axis].stride *= 2;
        const unsigned shift = 4 * half;
        for (size_t at = 0; at < count; at++)
            numbers[at] = (pairs[at] >> shift) & 0xf;
        chunk->view = &halves;
        chunk->out = numbers;
        apply_overlay(operations, overlay, chunk);
        for (size_t at = 0; at < count; at++)
            pairs[at] = (uint8_t)((pairs[at] & (0xf0 >> shift)) | numbers[at] << shift);
    }
    chunk->view = view;
    chunk->out = pairs;
}

/* The chunks of one long run end at multiples of their size, so that all but the first start with
 * a group. */
static size_t chunk_length(const struct view *view, uint64_t first, uint64_t count)
{
    const uint64_t phase = view->rank == 1 ? (view->start + first) % CHUNK_ELEMENTS : 0;
    return min_u64(count, CHUNK_ELEMENTS - phase);
}

static OWN_FRAME void make_overlaid(const struct stages *stages, const struct plan *plan,
                                    struct selection selection, uint64_t first, uint64_t count,
                                    uint8_t *out)
{
    /* All the values come first if they are made by columns, or if runs are costly to start. Chunks
     * would then waste more work than the cache saves. */
    const bool by_chunks = selection.program->axes[0].stride == 1 && plan->run_cost == 0;
    if (!by_chunks)
        walk_view(stages, &plan->program, selection.program, first, count, out);

    struct chunk chunk; /* too large to clear for every call */
    chunk.view = selection.row_major;
    chunk.element_bytes = plan->program.element_bytes;
    for (uint64_t done = 0; done < count; done += chunk.count) {
        chunk.first = first + done;
        chunk.count = chunk_length(chunk.view, chunk.first, count - done);
        chunk.out = out + done * chunk.element_bytes;
        if (by_chunks)
            walk_view(stages, &plan->program, selection.program, chunk.first, chunk.count,
                      chunk.out);
        if (plan->overlay.is_of_pairs)
            apply_overlay_pairs(stages->overlay, &plan->overlay, &chunk);
        else
            apply_overlay(stages->overlay, &plan->overlay, &chunk);
    }
}

void make_values(const struct stages *stages, const struct plan *plan, struct selection selection,
                 uint64_t first, uint64_t count, uint8_t *out)
{
    if (plan->overlay.is_used)
        make_overlaid(stages, plan, selection, first, count, out);
    else
        walk_view(stages, &plan->program, selection.program, first, count, out);
}
