/* Spans of one element, which a CUDA thread keeps in registers. span.h documents the names. */
#pragma once

#define SPAN_ELEMENTS 1
#define SPAN_FN LANE_FN
#define SPAN_LOOP NO_UNROLL

struct element_span {
    uint64_t index;
};

LANE_FN struct element_span span_at(struct groups groups, unsigned shift, size_t at, size_t end)
{
    (void)end;
    const struct element_span span = {item_number(groups, shift, at)};
    return span;
}

LANE_FN size_t span_bytes(const struct element_span *span)
{
    (void)span;
    return 8;
}

LANE_FN void string_block(const struct program *p, unsigned string, uint64_t number, uint8_t *out)
{
    const struct groups numbers = {.first = number};
    uint32_t keys[20];
    string_keys(p, string, keys);
    string_blocks(keys, p->stream, numbers, out);
}

LANE_FN void span_words(const struct program *p, const struct element_span *span, unsigned string,
                        uint8_t *out)
{
    uint8_t block[GROUP_BYTES];
    string_block(p, string, span->index / 2, block);
    store_u64(out, group_bytes_from(block, span->index % 2 * 8));
}

LANE_FN void span_pairs(const struct program *p, const struct element_span *span, unsigned string,
                        uint8_t *firsts, uint8_t *seconds)
{
    uint8_t block[GROUP_BYTES];
    string_block(p, string, span->index, block);
    store_u64(firsts, load_u64(block));
    store_u64(seconds, load_u64(block + 8));
}

LANE_FN void span_sample(const struct program *p, const struct element_span *span, unsigned string,
                         struct hat hat, uint8_t *out)
{
    NO_UNROLL
    for (unsigned attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        uint8_t block[GROUP_BYTES];
        string_block(p, string + attempt * STRINGS_PER_ATTEMPT, span->index >> hat_block_shift(hat),
                     block);
        struct attempts words;
        store_u64(words.parities, span->index % 2);
        store_u64(words.firsts, load_u64(block));
        store_u64(words.seconds, load_u64(block + 8));
        hat_attempts(hat, &words, 8, out);
        if (load_f64(out) >= 0)
            return;
    }
    store_f64(out, hat_fallback(hat));
}
