#include "kernels/cpu/scatter.h"

#include <inttypes.h>
#include <string.h>

/* A transposing copy takes this much of each line at a time, so that it stays in the cache. */
#define BAND_ELEMENTS 64
#define CACHE_LINE_BYTES 64

/* Elements at even steps on both sides. */
struct line {
    uint8_t *array, *dense;
    int64_t array_step, dense_step;
    uint64_t count;
    bool gathers; /* the copy is from the array, and not to it */
};

static inline void copy_elements(struct line line, size_t size)
{
    uint8_t *to = line.gathers ? line.dense : line.array;
    const uint8_t *from = line.gathers ? line.array : line.dense;
    const int64_t to_step = line.gathers ? line.dense_step : line.array_step;
    const int64_t from_step = line.gathers ? line.array_step : line.dense_step;
    if (to_step == (int64_t)size && from_step == (int64_t)size) {
        memcpy(to, from, line.count * size);
        return;
    }
    for (int64_t k = 0; k < (int64_t)line.count; k++)
        memcpy(to + k * to_step, from + k * from_step, size);
}

/* With a constant size, each element's copy is one load and one store. */
static void copy_line(struct line line, size_t size)
{
    if (size == 1)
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

/* Copies `along` and the lines beside it, which begin at the elements of `across`. It takes `band`
 * elements of each before it goes on. */
static void copy_bands(struct line along, struct line across, uint64_t band, size_t size)
{
    for (int64_t at = 0; at < (int64_t)along.count; at += (int64_t)band) {
        for (int64_t k = 0; k < (int64_t)across.count; k++) {
            struct line part = along;
            part.array += at * along.array_step + k * across.array_step;
            part.dense += at * along.dense_step + k * across.dense_step;
            part.count = min_u64(band, along.count - (uint64_t)at);
            copy_line(part, size);
        }
    }
}

/* Copies `rows` whole rows that follow each other along the layout's second axis. `row` is the
 * first. The copy transposes if a column's elements are closer together than a row's, unless a
 * row's elements lie in the same cache lines anyway, as in a channels-last image with few channels.
 * It then goes the way in which it writes neighbours. */
static void copy_rows(const struct layout *layout, struct line row, uint64_t rows, size_t size)
{
    struct line column = row;
    column.array_step = layout->axes[1].stride;
    column.dense_step = (int64_t)(row.count * size);
    column.count = rows;
    const intmax_t gap = imaxabs(row.array_step);
    if (imaxabs(column.array_step) > gap || gap < CACHE_LINE_BYTES)
        copy_bands(row, column, row.count, size);
    else if (row.gathers)
        copy_bands(row, column, BAND_ELEMENTS, size);
    else
        copy_bands(column, row, BAND_ELEMENTS, size);
}

static void copy(const struct layout *layout, size_t size, uint64_t first, uint64_t count,
                 uint8_t *array, uint8_t *dense, bool gathers)
{
    const uint64_t width = layout->axes[0].extent;
    for (uint64_t done = 0; done < count;) {
        const uint64_t position = first + done, left = count - done;
        const struct line row = {
            .array = array + layout_place(layout, position),
            .dense = dense + done * size,
            .array_step = layout->axes[0].stride,
            .dense_step = (int64_t)size,
            .count = min_u64(left, width - position % width),
            .gathers = gathers,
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

void scatter(const struct layout *layout, size_t size, uint64_t first, uint64_t count,
             const uint8_t *from, uint8_t *array)
{
    copy(layout, size, first, count, array, (uint8_t *)from, false);
}

void gather_strided(const struct layout *layout, size_t size, uint64_t first, uint64_t count,
                    const uint8_t *array, uint8_t *to)
{
    copy(layout, size, first, count, (uint8_t *)array, to, true);
}
