/* Values are made a piece at a time, and each overlay passes over the piece while it is in cache.
 */
#include "kernels/cpu/overlay/cpu.h"

#include <stdalign.h>
#include <string.h>

#include "kernels/cpu/overlay/operations.h"
#include "kernels/overlay/triangle.h"

#define PIECE_ELEMENTS 3072 /* whole batches, on every instruction set and for every draw */
#define SHORT_ROW 8         /* below this, marking each element is quicker than memset */

/* A caller's stack may be small, so large arrays are on it only while they are needed. */
#define OWN_FRAME __attribute__((noinline))

struct piece {
    const struct view *view; /* to row-major indices */
    uint64_t first;
    size_t count, element_bytes;
    uint8_t *out;
    alignas(64) uint8_t marks[PIECE_ELEMENTS + 8];
};

/* Without `shares`, they are the marks of 2:4. */
static void mark_at_random(const struct overlay_operations *operations, const uint32_t *keys,
                           uint64_t stream, const struct shares *shares, struct piece *piece)
{
    struct program program = {
        .draw = MARK_DRAW,
        .store = MARK_STORE,
        .element_bytes = 1,
        .group_shift = shares ? 2 : 4,
        .stream = stream,
    };
    program.group_bytes = 1U << program.group_shift;
    memcpy(program.keys, keys, sizeof program.keys);
    if (shares)
        program.shares = *shares;
    walk_view(shares ? &operations->shares : &operations->two_of_four, &program, piece->view,
              piece->first, piece->count, piece->marks);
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

static void mark_triangle(const struct triangle_shape *triangle, struct piece *piece)
{
    const uint64_t stride = piece->view->axes[0].stride;
    const struct cell step = cell_at(triangle, stride);
    uint64_t run = 0;
    for (size_t at = 0; at < piece->count; at += run) {
        const uint64_t index = view_index(piece->view, piece->first + at, &run);
        run = min_u64(run, piece->count - at);
        if (stride == 1 && triangle->columns >= SHORT_ROW)
            mark_rows(triangle, cell_at(triangle, index), run, piece->marks + at);
        else
            mark_cells(*triangle, cell_at(triangle, index), step, run, piece->marks + at);
    }
}

/* Lists the places of the marked elements, and returns their number. A branch on a random mark
 * would often be mispredicted, so there is none: the first loop finds the eights that have a mark,
 * which are usually few, and the second looks only at those. */
static size_t list_marked(struct piece *piece, uint16_t *places)
{
    uint16_t eights[PIECE_ELEMENTS / 8];
    size_t eight_count = 0, place_count = 0;
    const size_t count = piece->count;
    memset(piece->marks + count, 0, 8);
    for (size_t at = 0; at < count; at += 8) {
        uint64_t marks = 0;
        memcpy(&marks, piece->marks + at, sizeof marks);
        eights[eight_count] = (uint16_t)at;
        eight_count += marks != 0;
    }
    for (size_t eight = 0; eight < eight_count; eight++) {
        const size_t start = eights[eight];
        for (size_t k = 0; k < 8; k++) {
            places[place_count] = (uint16_t)(start + k);
            place_count += piece->marks[start + k] != 0;
        }
    }
    return place_count;
}

static inline __attribute__((always_inline)) void put_specials_of(const uint64_t *bits,
                                                                  struct piece *piece, size_t size)
{
    uint16_t places[PIECE_ELEMENTS];
    uint8_t *const out = piece->out;
    const size_t count = list_marked(piece, places);
    for (size_t k = 0; k < count; k++)
        memcpy(out + places[k] * size, &bits[piece->marks[places[k]] - 1], size);
}

static OWN_FRAME void put_specials(const uint64_t *bits, struct piece *piece)
{
    if (piece->element_bytes == 1) /* a constant size makes each copy one move */
        put_specials_of(bits, piece, 1);
    else if (piece->element_bytes == 2)
        put_specials_of(bits, piece, 2);
    else if (piece->element_bytes == 4)
        put_specials_of(bits, piece, 4);
    else
        put_specials_of(bits, piece, 8);
}

static void lay_over(const struct overlay_operations *operations, const struct overlay *overlay,
                     struct piece *piece)
{
    if (overlay->specials.count > 0) {
        mark_at_random(operations, overlay->special_keys, overlay->stream, &overlay->specials,
                       piece);
        put_specials(overlay->special_bits, piece);
    }
    if (overlay->sparsity.count > 0 || overlay->is_2_of_4) {
        mark_at_random(operations, overlay->sparsity_keys, overlay->stream,
                       overlay->is_2_of_4 ? NULL : &overlay->sparsity, piece);
        operations->erase(piece->marks, piece->count, piece->element_bytes, piece->out);
    }
    if (overlay->triangle.is_used) {
        mark_triangle(&overlay->triangle, piece);
        operations->erase(piece->marks, piece->count, piece->element_bytes, piece->out);
    }
}

/* Each half of the bytes is taken out, treated as a piece of its own, and put back. */
static OWN_FRAME void lay_over_pairs(const struct overlay_operations *operations,
                                     const struct overlay *overlay, struct piece *piece)
{
    const struct view *const view = piece->view;
    uint8_t *const pairs = piece->out;
    const size_t count = piece->count;
    uint8_t numbers[PIECE_ELEMENTS];
    for (unsigned half = 0; half < 2; half++) {
        const struct view halves = view_of_half(view, half);
        const unsigned shift = 4 * half;
        for (size_t at = 0; at < count; at++)
            numbers[at] = (pairs[at] >> shift) & 0xf;
        piece->view = &halves;
        piece->out = numbers;
        lay_over(operations, overlay, piece);
        for (size_t at = 0; at < count; at++)
            pairs[at] = (uint8_t)((pairs[at] & (0xf0 >> shift)) | numbers[at] << shift);
    }
    piece->view = view;
    piece->out = pairs;
}

/* The pieces of one long run end at multiples of their size, so that all but the first start with
 * a group. */
static size_t piece_length(const struct view *view, uint64_t first, uint64_t count)
{
    const uint64_t phase = view->rank == 1 ? (view->start + first) % PIECE_ELEMENTS : 0;
    return min_u64(count, PIECE_ELEMENTS - phase);
}

static OWN_FRAME void make_overlaid(const struct stages *stages, const struct plan *plan,
                                    struct selection selection, uint64_t first, uint64_t count,
                                    uint8_t *out)
{
    /* Values that are not made along rows share their work between columns, and others cost so much
     * to start that pieces would waste more than the cache saves. */
    const bool by_pieces = selection.program->axes[0].stride == 1 && plan->run_cost == 0;
    if (!by_pieces)
        walk_view(stages, &plan->program, selection.program, first, count, out);

    struct piece piece; /* too large to clear for every call */
    piece.view = selection.row_major;
    piece.element_bytes = plan->program.element_bytes;
    for (uint64_t done = 0; done < count; done += piece.count) {
        piece.first = first + done;
        piece.count = piece_length(piece.view, piece.first, count - done);
        piece.out = out + done * piece.element_bytes;
        if (by_pieces)
            walk_view(stages, &plan->program, selection.program, piece.first, piece.count,
                      piece.out);
        if (plan->overlay.is_of_pairs)
            lay_over_pairs(stages->overlay, &plan->overlay, &piece);
        else
            lay_over(stages->overlay, &plan->overlay, &piece);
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
