/* Baseline JPEGs whose size is known in advance: docs/definitions.md. Their Huffman codes end on
 * byte boundaries, so the scan is random bytes under a mask, and any range of it is cheap. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/base/error.h"

#define JPEG_HEADER_BYTES 168
#define JPEG_END "\xff\xd9"
#define JPEG_END_BYTES 2
#define JPEG_MASK_BYTES 1024
#define JPEG_LIKE_PHOTOGRAPH UINT64_MAX

struct jpeg {
    uint64_t width;
    unsigned mcu_side;  /* in pixels: 16 for 4:2:0, and 8 for 4:4:4 */
    unsigned mcu_bytes; /* of the scan */
    unsigned quantiser;
    /* A byte of the scan is (random & keep) | set. Both repeat after mask_bytes. */
    size_t mask_bytes;
    uint8_t keep[JPEG_MASK_BYTES], set[JPEG_MASK_BYTES];
};

/* Plans files of about `bytes`, which may be JPEG_LIKE_PHOTOGRAPH. */
bool jpeg_plan(struct jpeg *jpeg, uint64_t height, uint64_t width, uint64_t bytes,
               struct error *error);

/* A file is the header, the scan and JPEG_END. It may have fewer rows than were planned. */
void jpeg_write_header(const struct jpeg *jpeg, uint64_t height, uint8_t out[JPEG_HEADER_BYTES]);
uint64_t jpeg_scan_bytes(const struct jpeg *jpeg, uint64_t height);
/* Turns random bytes into those of a scan. `offset` counts from the start of this scan or of any
 * before it. `from` may be `to`. */
void jpeg_mask(const struct jpeg *jpeg, uint64_t offset, const uint8_t *from, uint8_t *to,
               size_t length);
