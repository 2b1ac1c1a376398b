/* How stages walk a tile. A source is
 *
 *     void source(const struct program *p, struct groups groups, size_t count, uint8_t *out)
 *
 * and every other stage, whose `in` may be its `out` unless it is a store,
 *
 *     void stage(const struct program *p, const uint8_t *in, size_t count, uint8_t *out)
 *
 * where count, in groups, is a multiple of BATCH. A source may be given any such count, unless
 * it asserts a limit. */
#pragma once

#define BATCH ((size_t)LANES * WAYS)
#define VECTOR32 sizeof(vu32)
#define VECTOR64 sizeof(vu64)
#define LANES64 (VECTOR64 / 8)
#define CACHE_LINE_BYTES 64

/* `at` takes the byte offset of each vector, or of each two vectors. */
#define EACH_VECTOR(at, count, bytes)                                                              \
    TILE_UNROLL                                                                                    \
    for (size_t at = 0; (at) < (count)*GROUP_BYTES; (at) += (bytes))
#define EACH_PAIR(at, count, bytes) EACH_VECTOR (at, count, 2 * (bytes))

#define SOURCE(name)                                                                               \
    LANE_FN void name(const struct program *p, struct groups groups, size_t count, uint8_t *out)
#define STAGE(name)                                                                                \
    LANE_FN void name(const struct program *p, const uint8_t *in, size_t count, uint8_t *out)

/* The numbers of LANES groups from the tile's `at`th, in the order that store_blocks undoes. */
LANE_FN void group_numbers(struct groups groups, size_t at, vu32 *low, vu32 *high)
{
    if (groups.low) {
        *low = block_order(load_u32((const uint8_t *)(groups.low + at)));
        *high = block_order(load_u32((const uint8_t *)(groups.high + at)));
    } else {
        *low = block_order(iota_u32()) + (uint32_t)(groups.first + at);
        *high = splat_u32((uint32_t)(groups.first >> 32));
    }
}

#if LANES > 1
LANE_FN void prefetch_bytes(const uint8_t *start, size_t length)
{
    UNROLL
    for (size_t at = 0; at < length; at += CACHE_LINE_BYTES)
        __builtin_prefetch(start + at, 1);
}
#endif

/* Starts to bring into the cache the destination of `count` groups from the tile's `at`th. The last
 * stage writes a tile in one burst, and would otherwise wait for memory with nothing to compute.
 * With a narrowing store this fetches more than it needs, which is cheaper than counting. It may
 * fetch past the output's end, since a prefetch never faults. */
LANE_FN void fetch_ahead(const struct program *p, struct groups groups, size_t at, size_t count)
{
#if LANES > 1
    if (!groups.destination)
        return;
    const uint8_t *start = groups.destination + at * p->group_bytes;
    prefetch_bytes(start, count * GROUP_BYTES);
    if (p->group_bytes > GROUP_BYTES)
        prefetch_bytes(start + count * GROUP_BYTES, count * GROUP_BYTES);
#else
    (void)p;
    (void)groups;
    (void)at;
    (void)count;
#endif
}

LANE_FN uint64_t group_number(struct groups groups, size_t at)
{
    return groups.low ? (uint64_t)groups.high[at] << 32 | groups.low[at] : groups.first + at;
}

/* The indices of LANES64 values from the tile's `at`th, at `per_group` values to a group. */
LANE_FN vu64 value_indices(struct groups groups, size_t at, size_t per_group)
{
    if (!groups.low)
        return iota_u64() + (groups.first * per_group + at);
    vu64 start = splat_u64(group_number(groups, at / per_group) * per_group + at % per_group);
    UNROLL
    for (size_t lane = per_group; lane < LANES64; lane += per_group) {
        uint64_t next = group_number(groups, (at + lane) / per_group) * per_group - lane;
        start = select_u64(iota_u64() >= lane, splat_u64(next), start);
    }
    return start + iota_u64();
}

/* A group's bytes from `offset` to the next multiple of 8. It selects one half, because
 * indexing by a variable would push a CUDA thread's tile out of its registers. */
LANE_FN uint64_t group_bytes_from(const uint8_t *group, size_t offset)
{
    uint64_t low = 0, high = 0;
    memcpy(&low, group, sizeof low);
    memcpy(&high, group + sizeof low, sizeof high);
    return (offset < 8 ? low : high) >> 8 * (offset % 8);
}
