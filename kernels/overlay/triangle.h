/* Which elements lie outside a triangle, on the CPU. */
#pragma once

#include "kernels/core/overlay.h"

/* Where an element is in its matrix, or how far a stride moves it. */
struct cell {
    uint64_t row, column;
};

static inline struct cell cell_at(const struct triangle_shape *triangle, uint64_t index)
{
    const struct cell cell = {index / triangle->columns % triangle->rows,
                              index % triangle->columns};
    return cell;
}

/* The cell at the sum of two indices, without a division. */
static inline struct cell cell_after(const struct triangle_shape *triangle, struct cell cell,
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

static inline bool is_outside(const struct triangle_shape *triangle, struct cell cell)
{
    return triangle->keeps_lower ? cell.column > cell.row : cell.column < cell.row;
}
