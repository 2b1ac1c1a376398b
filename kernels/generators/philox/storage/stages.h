/* Bits that compress and repeat by a given ratio, as docs/definitions.md defines them. */
#pragma once

/* Groups of the output that are consecutive groups of plain `bits`, or are all zeros. */
struct stretch {
    uint64_t source, length;
    bool is_zero;
};

LANE_FN uint64_t shorter_of(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* The stretch that starts at a group. Its sources all have the same high half. */
LANE_FN struct stretch stretch_at(const struct storage *s, uint64_t group)
{
    const uint64_t block = s->block_shift >= 0 ? group >> s->block_shift : group / s->block_groups;
    const uint64_t in_block = group - block * s->block_groups;
    const uint64_t original =
        (block >> 32) * s->new_blocks + ((block & 0xffffffffU) * s->new_blocks >> 32);
    const uint64_t source = original * s->block_groups + in_block;
    const uint64_t phase = source % STORAGE_PAGE_GROUPS;
    const uint64_t in_page = s->block_groups < STORAGE_PAGE_GROUPS ? in_block : phase;

    struct stretch stretch = {source, 0, in_page >= s->random_groups};
    stretch.length = shorter_of(s->block_groups - in_block, STORAGE_PAGE_GROUPS - phase);
    if (!stretch.is_zero)
        stretch.length = shorter_of(stretch.length, s->random_groups - in_page);
    return stretch;
}

/* Makes the BATCH groups from the tile's `at`th. */
LANE_FN void storage_batch(const struct program *p, struct groups groups, size_t at, uint8_t *out)
{
    /* Each is padded, since the last vector may run over. */
    uint32_t low[BATCH + LANES - 1], high[BATCH + LANES - 1], zeros[BATCH + LANES - 1];
    size_t zero_count = 0;
    for (size_t listed = 0; listed < BATCH;) {
        const struct stretch stretch = stretch_at(&p->storage, group_number(groups, at + listed));
        const size_t length =
            BATCH == 1 || groups.low ? 1 : shorter_of(stretch.length, BATCH - listed);
        for (size_t k = 0; k < length; k += LANES) {
            store_u32((uint8_t *)&low[listed + k], iota_u32() + (uint32_t)(stretch.source + k));
            store_u32((uint8_t *)&high[listed + k], splat_u32((uint32_t)(stretch.source >> 32)));
            store_u32((uint8_t *)&zeros[listed + k], splat_u32(stretch.is_zero));
        }
        zero_count += stretch.is_zero ? length : 0;
        listed += length;
    }
    if (zero_count == BATCH) {
        memset(out, 0, BATCH * GROUP_BYTES);
        return;
    }
    const struct groups sources = {.first = 0, .low = low, .high = high};
    philox_words(p, sources, BATCH, out);
    for (size_t k = 0; k < BATCH && zero_count > 0; k++)
        if (zeros[k])
            memset(out + k * GROUP_BYTES, 0, GROUP_BYTES);
}

/* For blocks that are whole groups. */
SOURCE(storage_groups)
{
    for (size_t at = 0; at < count; at += BATCH)
        storage_batch(p, groups, at, out + at * GROUP_BYTES);
}

/* Writes `length` bytes from byte `offset`. They are those of storage_groups, whose blocks are
 * rounded up to whole groups, without the bytes that the rounding added. */
LANE_FN void copy_unpadded(const struct program *p, uint64_t offset, size_t length, uint8_t *out)
{
    const struct storage *s = &p->storage;
    uint64_t block = offset / s->block_bytes, in_block = offset % s->block_bytes;
    uint8_t padded[BATCH * GROUP_BYTES];
    struct groups held = {.first = 0};
    for (size_t done = 0; done < length;) {
        const uint64_t group = block * s->block_groups + in_block / GROUP_BYTES;
        if (done == 0 || group >= held.first + BATCH) {
            held.first = group;
            storage_batch(p, held, 0, padded);
        }
        const size_t from = (group - held.first) * GROUP_BYTES + in_block % GROUP_BYTES;
        const size_t taken =
            shorter_of(shorter_of(length - done, sizeof padded - from), s->block_bytes - in_block);
        memcpy(out + done, padded + from, taken);
        done += taken;
        in_block += taken;
        if (in_block == s->block_bytes) {
            block++;
            in_block = 0;
        }
    }
}

/* For blocks of any other size. Listed groups that happen to be consecutive are made together. */
SOURCE(storage_bytes)
{
    for (size_t at = 0, run = 0; at < count; at += run) {
        const uint64_t first = group_number(groups, at);
        run = groups.low ? 1 : count;
        while (at + run < count && group_number(groups, at + run) == first + run)
            run++;
        copy_unpadded(p, first * GROUP_BYTES, run * GROUP_BYTES, out + at * GROUP_BYTES);
    }
}
