"""Ragged lengths and JPEGs, as docs/definitions.md has them."""

import struct

import numpy as np
import xxhash

WINDOW = 1024


def lengths(least, most, seed, first, count):
    """Of the `count` samples of a file that starts with sample `first`."""
    found, seed = [], xxhash.xxh3_64_intdigest(struct.pack("<QQ", least, most), seed)
    for start in range(first, first + count, WINDOW):
        n = min(WINDOW, first + count - start)
        ranks = []
        for k in range(n):
            j = xxhash.xxh3_64_intdigest(struct.pack("<Q", start + k), seed) * (k + 1) >> 64
            ranks.append(k)
            ranks[k], ranks[j] = ranks[j], k
        found += [most if r == n - 1 else least + r * (most - least + 1) // (n - 1) for r in ranks]
    return found


def count_mcus(height, width, side):
    return -(-height // side) * -(-width // side)


def marker(code, body):
    return struct.pack(">BBH", 0xFF, code, len(body) + 2) + bytes(body)


class Jpeg:
    def __init__(self, height, width, size=None):
        self.width = width
        scan = 150 * count_mcus(height, width, 16) if size is None else size - 170
        self.side, self.blocks = (16, 6) if scan <= 198 * count_mcus(height, width, 16) else (8, 3)
        mcus = count_mcus(height, width, self.side)
        self.mcu_bytes = (scan + mcus // 2) // mcus
        self.scan_bytes = mcus * self.mcu_bytes

    def header(self, height):
        quantiser = 1 if self.mcu_bytes > 33 * self.blocks else 6
        sampling = 0x22 if self.side == 16 else 0x11
        components = bytes([3, 1, sampling, 0, 2, 0x11, 0, 3, 0x11, 0])
        return b"".join(
            [
                b"\xff\xd8",
                marker(0xE0, b"JFIF\0\1\1\0\0\1\0\1\0\0"),
                marker(0xDB, [0] + [quantiser] * 64),
                marker(0xC0, struct.pack(">BHH", 8, height, self.width) + components),
                marker(0xC4, [0x00] + [0] * 7 + [1] + [0] * 8 + [0]),
                marker(0xC4, [0x10, 1, 1] + [0] * 5 + [1] + [0] * 8 + [3, 6, 0]),
                marker(0xDA, [3, 1, 0, 2, 0, 3, 0, 0, 63, 0]),
            ]
        )

    def file(self, random, height):
        """From a sample's random bytes."""
        mcus = count_mcus(height, self.width, self.side)
        scan = np.array(random[: mcus * self.mcu_bytes]).reshape(mcus, self.mcu_bytes)
        for block in np.array_split(scan, self.blocks, axis=1):
            ac = block[:, 1:-1]
            singles = max(0, 2 * ac.shape[1] - 62)
            ac[:, :singles] = ac[:, :singles] & 0x3F | 0x80
            ac[:, singles:] &= 0x77
            block[:, 0], block[:, -1] = 0, 0xC0
        return self.header(height) + scan.tobytes() + b"\xff\xd9"
