#include "kernels/cpu/scatter.h"

#include <inttypes.h>
#include <string.h>

/* A transposing copy goes down this many rows at a time, so that their lines stay in the cache. */
#define BAND_ROWS 64
#define CACHE_LINE_BYTES 64

/* Elements at even steps on both sides. */
struct line {
    uint8_t *to;
    const uint8_t *from;
    int64_t to_step, from_step;
    uint64_t count;
};

static inline void copy_elements(struct line line, size_t size)
{
    for (int64_t k = 0; k < (int64_t)line.count; k++)
        memcpy(line.to + k * line.to_step, line.from + k * line.from_step, size);
}

/* With a constant size, each element's copy is one load and one store. */
static void copy_line(struct line line, size_t size)
{
    if (line.to_step == (int64_t)size && line.from_step == (int64_t)size)
        memcpy(line.to, line.from, line.count * size);
    else if (size == 1)
        copy_elements(line, 1);
    else if (size == 2)
        copy_elements(line, 2);
    else if (size == 4)
        copy_elements(line, 4);
    else if (size == 8)
        copy_elements(line, 8);
    else
        copy_elements(line, size);
}

/* Copies `rows` whole rows that follow each other along the layout's second axis. `row` is the
 * first. It copies by columns if a column's elements are closer together than a row's, unless a
 * row's elements lie in the same cache lines anyway, as in a channels-last image with few channels.
 */
static void copy_rows(const struct layout *layout, struct line row, uint64_t rows, size_t size)
{
    const int64_t row_step = layout->axes[1].stride, row_bytes = (int64_t)(row.count * size);
    if (imaxabs(row_step) > imaxabs(row.to_step) || imaxabs(row.to_step) < CACHE_LINE_BYTES) {
        for (int64_t k = 0; k < (int64_t)rows; k++) {
            struct line next = row;
            next.to += k * row_step;
            next.from += k * row_bytes;
            copy_line(next, size);
        }
        return;
    }
    for (int64_t top = 0; top < (int64_t)rows; top += BAND_ROWS) {
        for (int64_t k = 0; k < (int64_t)row.count; k++) {
            const struct line column = {
                .to = row.to + top * row_step + k * row.to_step,
                .from = row.from + top * row_bytes + k * row.from_step,
                .to_step = row_step,
                .from_step = row_bytes,
                .count = min_u64(BAND_ROWS, rows - (uint64_t)top),
            };
            copy_line(column, size);
        }
    }
}

void scatter(const struct layout *layout, size_t size, uint64_t first, uint64_t count,
             const uint8_t *from, uint8_t *array)
{
    const uint64_t width = layout->axes[0].extent;
    for (uint64_t done = 0; done < count;) {
        const uint64_t position = first + done, left = count - done;
        const struct line row = {
            .to = array + layout_place(layout, position),
            .from = from + done * size,
            .to_step = layout->axes[0].stride,
            .from_step = (int64_t)size,
            .count = min_u64(left, width - position % width),
        };
        if (layout->rank > 1 && row.count == width) {
            const uint64_t height = layout->axes[1].extent;
            const uint64_t rows = min_u64(left / width, height - position / width % height);
            copy_rows(layout, row, rows, size);
            done += rows * width;
        } else {
            copy_line(row, size);
            done += row.count;
        }
    }
}
