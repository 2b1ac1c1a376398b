#include "proto/formats/samples.h"

/* Lengths */

/* The length of this rank, among `count` that are evenly spread. */
static uint64_t spread_length(const struct sample_form *form, uint64_t rank, uint64_t count)
{
    if (rank + 1 == count)
        return form->max_length;
    return form->min_length + rank * (form->max_length - form->min_length + 1) / (count - 1);
}

static struct totals add_sample(struct totals sum, const struct samples *samples, uint64_t length)
{
    return (struct totals){
        .bytes = sum.bytes + samples->file_bytes(samples, length),
        .length = sum.length + length,
        .empty = sum.empty + (length == 0),
    };
}

static struct totals add_times(struct totals sum, struct totals each, uint64_t times)
{
    return (struct totals){
        .bytes = sum.bytes + times * each.bytes,
        .length = sum.length + times * each.length,
        .empty = sum.empty + times * each.empty,
    };
}

static struct totals measure_window(const struct samples *samples, uint64_t count)
{
    struct totals sum = {0};
    for (uint64_t rank = 0; rank < count; rank++)
        sum = add_sample(sum, samples, spread_length(samples->form, rank, count));
    return sum;
}

uint128 samples_measure(struct samples *samples, size_t *window_count)
{
    if (!is_ragged(samples->form)) {
        samples->each = add_sample((struct totals){0}, samples, samples->form->max_length);
        return (uint128)samples->count * samples->each.bytes;
    }
    const uint64_t windows = samples->count / WINDOW_SAMPLES;
    const struct totals rest = measure_window(samples, samples->count % WINDOW_SAMPLES);
    samples->window_number = (*window_count)++;
    samples->window = measure_window(samples, WINDOW_SAMPLES);
    samples->entire = add_times(rest, samples->window, windows);
    return (uint128)windows * samples->window.bytes + rest.bytes;
}

/* Fisher and Yates's, inside out. `first` is the window's first sample in the dataset. */
static void shuffle(const struct samples *samples, uint64_t first, uint64_t count,
                    struct window *window)
{
    const struct sample_form *form = samples->form;
    const uint64_t range[] = {form->min_length, form->max_length};
    const uint64_t seed = xxh3_64_seeded(range, sizeof range, form->seed);
    uint16_t ranks[WINDOW_SAMPLES] = {0};
    for (uint64_t k = 1; k < count; k++) {
        const uint64_t number = first + k;
        const uint64_t hash = xxh3_64_seeded(&number, sizeof number, seed);
        const size_t other = (size_t)((uint128)hash * (k + 1) >> 64);
        ranks[k] = ranks[other];
        ranks[other] = (uint16_t)k;
    }
    for (uint64_t k = 0; k < count; k++)
        window->before[k + 1] =
            add_sample(window->before[k], samples, spread_length(form, ranks[k], count));
}

/* The totals of the samples before this one in its window. */
static const struct totals *totals_in_window(const struct samples *samples, uint64_t first,
                                             uint64_t sample, struct window *window)
{
    const uint64_t start = sample - sample % WINDOW_SAMPLES;
    const uint64_t end = min_u64(start + WINDOW_SAMPLES, samples->count);
    if (window->end != end) {
        shuffle(samples, first + start, end - start, window);
        window->end = end;
    }
    return &window->before[sample - start];
}

struct totals totals_before(const struct samples *samples, struct open_samples *open,
                            uint64_t count)
{
    if (!is_ragged(samples->form))
        return add_times((struct totals){0}, samples->each, count);
    if (count == samples->count)
        return samples->entire;
    struct totals within = {0};
    if (count % WINDOW_SAMPLES > 0)
        within = *totals_in_window(samples, open->first, count,
                                   &open->windows[samples->window_number][0]);
    return add_times(within, samples->window, count / WINDOW_SAMPLES);
}

uint64_t used_bytes_ahead(const struct samples *samples, struct open_samples *open, uint64_t sample)
{
    const struct totals *before = totals_in_window(samples, open->first, sample - open->first,
                                                   &open->windows[samples->window_number][1]);
    return used_bytes(samples->form, before[1].length - before[0].length);
}

struct totals totals_of(const struct samples *samples, struct open_samples *open, uint64_t first,
                        uint64_t count)
{
    const struct totals start = totals_before(samples, open, first);
    const struct totals end = totals_before(samples, open, first + count);
    return (struct totals){
        .bytes = end.bytes - start.bytes,
        .length = end.length - start.length,
        .empty = end.empty - start.empty,
    };
}

uint64_t find_start(uint64_t count, uint64_t position,
                    uint64_t (*start_of)(const void *context, uint64_t number), const void *context)
{
    uint64_t found = 0;
    for (uint64_t step = (uint64_t)1 << (63 - __builtin_clzll(count)); step > 0; step /= 2)
        if (found + step < count && start_of(context, found + step) <= position)
            found += step;
    return found;
}

/* Segments */

struct segment sample_segment(const struct samples *samples, const struct sample_read *read)
{
    const struct sample_form *form = samples->form;
    const uint64_t rest = used_bytes(form, read->length) - read->at;
    struct segment segment = {
        .kind = SEGMENT_TENSOR,
        .length = min_u64(rest, read->wanted),
        .tensor = read->field,
        .offset = read->sample * form->pitch + read->at,
        .coding = form->jpeg ? CODING_JPEG : CODING_NONE,
        .samples = samples,
    };
    if (read->wanted < rest)
        segment.stop = segment.offset + segment.length;
    else
        segment.stop = min_u64(read->sample + 1 + (read->wanted - rest) / read->stride, read->end) *
                       form->pitch;
    return segment;
}
