#include "proto/formats/jpeg.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/base/integers.h"

#define MAX_SIDE 65500 /* libjpeg reads no more */
#define MAX_JPEG_BYTES ((uint64_t)1 << 30)
#define FRAME_BYTES (JPEG_HEADER_BYTES + JPEG_END_BYTES)

/* A block is a byte for its DC coefficient, bytes of AC coefficients, and the end-of-block byte.
 * An AC byte is a pair of small coefficients, since a photograph too has nearly two in each byte
 * and a decoder's time follows their count. A block too long for that starts with single ones. */
#define PAIR_KEEP 0x77   /* twice the code 0 and 3 bits */
#define SINGLE_SET 0x80  /* the code 10 */
#define SINGLE_KEEP 0x3f /* and 6 bits */
#define END_OF_BLOCK 0xc0
#define MAX_COEFFICIENTS 62 /* with 63, a block would have no end-of-block code */

#define MIN_BLOCK_BYTES 3
#define PHOTOGRAPH_BLOCK_BYTES 25
#define MAX_PAIRED_BLOCK_BYTES (MAX_COEFFICIENTS / 2 + 2)
#define MAX_BLOCK_BYTES (MAX_COEFFICIENTS + 2)

#define BLOCKS_420 6U
#define BLOCKS_444 3U

static uint64_t count_mcus(uint64_t height, uint64_t width, unsigned side)
{
    return divide_up(height, side) * divide_up(width, side);
}

uint64_t jpeg_scan_bytes(const struct jpeg *jpeg, uint64_t height)
{
    return count_mcus(height, jpeg->width, jpeg->mcu_side) * jpeg->mcu_bytes;
}

/* Planning */

static bool choose_mcu(struct jpeg *jpeg, uint64_t height, uint64_t bytes, struct error *error)
{
    const uint64_t mcus_420 = count_mcus(height, jpeg->width, 16);
    const uint64_t mcus_444 = count_mcus(height, jpeg->width, 8);
    const uint64_t least = FRAME_BYTES + mcus_420 * BLOCKS_420 * MIN_BLOCK_BYTES;
    const uint64_t most_420 = FRAME_BYTES + mcus_420 * BLOCKS_420 * MAX_PAIRED_BLOCK_BYTES;
    const uint64_t most_444 = FRAME_BYTES + mcus_444 * BLOCKS_444 * MAX_BLOCK_BYTES;
    const uint64_t most = min_u64(most_420 > most_444 ? most_420 : most_444, MAX_JPEG_BYTES);
    if (bytes == JPEG_LIKE_PHOTOGRAPH)
        bytes = FRAME_BYTES + mcus_420 * BLOCKS_420 * PHOTOGRAPH_BLOCK_BYTES;
    if (bytes < least || bytes > most)
        return fail_key(error, "bytes",
                        "must be from %" PRIu64 " to %" PRIu64 " for a JPEG of this shape", least,
                        most);
    jpeg->mcu_side = bytes <= most_420 ? 16 : 8;
    const uint64_t mcus = bytes <= most_420 ? mcus_420 : mcus_444;
    jpeg->mcu_bytes = (unsigned)((bytes - FRAME_BYTES + mcus / 2) / mcus);
    return true;
}

static void add_block_to_mask(struct jpeg *jpeg, size_t block_bytes)
{
    uint8_t *keep = jpeg->keep + jpeg->mask_bytes, *set = jpeg->set + jpeg->mask_bytes;
    const size_t ac_bytes = block_bytes - 2;
    const size_t pairs = min_u64(ac_bytes, MAX_COEFFICIENTS - ac_bytes);
    const size_t singles = ac_bytes - pairs;
    memset(keep + 1, SINGLE_KEEP, singles);
    memset(set + 1, SINGLE_SET, singles);
    memset(keep + 1 + singles, PAIR_KEEP, pairs);
    set[block_bytes - 1] = END_OF_BLOCK;
    jpeg->mask_bytes += block_bytes;
}

bool jpeg_plan(struct jpeg *jpeg, uint64_t height, uint64_t width, uint64_t bytes,
               struct error *error)
{
    if (height == 0 || width == 0 || height > MAX_SIDE || width > MAX_SIDE)
        return fail_key(error, "shape", "a JPEG's height and width must be from 1 to %d", MAX_SIDE);
    *jpeg = (struct jpeg){.width = width};
    if (!choose_mcu(jpeg, height, bytes, error))
        return false;
    const unsigned blocks = jpeg->mcu_side == 16 ? BLOCKS_420 : BLOCKS_444;
    /* Single coefficients are large already. */
    jpeg->quantiser = jpeg->mcu_bytes > blocks * MAX_PAIRED_BLOCK_BYTES ? 1 : 6;
    while (jpeg->mask_bytes + jpeg->mcu_bytes <= JPEG_MASK_BYTES)
        for (unsigned k = 0; k < blocks; k++)
            add_block_to_mask(jpeg, (jpeg->mcu_bytes + blocks - 1 - k) / blocks);
    return true;
}

/* The file */

static uint8_t *write_marker(uint8_t *at, uint8_t marker, const uint8_t *body, uint8_t length)
{
    const uint8_t start[] = {0xff, marker, 0, (uint8_t)(length + 2)};
    return mempcpy(mempcpy(at, start, sizeof start), body, length);
}

void jpeg_write_header(const struct jpeg *jpeg, uint64_t height, uint8_t out[JPEG_HEADER_BYTES])
{
    /* clang-format off */
    static const uint8_t jfif[] = {'J', 'F', 'I', 'F', 0, 1, 1, 0, 0, 1, 0, 1, 0, 0};
    const uint8_t frame[] = {
        8, (uint8_t)(height >> 8), (uint8_t)height,
        (uint8_t)(jpeg->width >> 8), (uint8_t)jpeg->width,
        3, 1, jpeg->mcu_side == 16 ? 0x22 : 0x11, 0, 2, 0x11, 0, 3, 0x11, 0,
    };
    /* Each table is its class, how many codes have each length, and their symbols. */
    static const uint8_t dc_table[] = {
        0x00, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    };
    static const uint8_t ac_table[] = {
        0x10, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 3, 6, 0,
    };
    static const uint8_t scan[] = {3, 1, 0, 2, 0, 3, 0, 0, 63, 0};
    /* clang-format on */
    uint8_t quantisers[1 + 64] = {0};
    memset(quantisers + 1, (int)jpeg->quantiser, 64);

    uint8_t *at = mempcpy(out, "\xff\xd8", 2);
    at = write_marker(at, 0xe0, jfif, sizeof jfif);
    at = write_marker(at, 0xdb, quantisers, sizeof quantisers);
    at = write_marker(at, 0xc0, frame, sizeof frame);
    at = write_marker(at, 0xc4, dc_table, sizeof dc_table);
    at = write_marker(at, 0xc4, ac_table, sizeof ac_table);
    write_marker(at, 0xda, scan, sizeof scan);
}

/* Through copies, so that compilers vectorise the loop although `from` may be `to`. */
static void mask_run(const uint8_t *keep, const uint8_t *set, const uint8_t *from, uint8_t *to,
                     size_t length)
{
    size_t done = 0;
    for (uint8_t bytes[16]; done + sizeof bytes <= length; done += sizeof bytes) {
        for (size_t k = 0; k < sizeof bytes; k++)
            bytes[k] = (from[done + k] & keep[done + k]) | set[done + k];
        memcpy(to + done, bytes, sizeof bytes);
    }
    for (; done < length; done++)
        to[done] = (from[done] & keep[done]) | set[done];
}

void jpeg_mask(const struct jpeg *jpeg, uint64_t offset, const uint8_t *from, uint8_t *to,
               size_t length)
{
    size_t phase = offset % jpeg->mcu_bytes;
    for (size_t done = 0; done < length; phase = 0) {
        const size_t run = min_u64(length - done, jpeg->mask_bytes - phase);
        mask_run(jpeg->keep + phase, jpeg->set + phase, from + done, to + done, run);
        done += run;
    }
}
