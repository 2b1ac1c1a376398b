"""permutation, categorical and zipf, written from docs/definitions.md and sharing no code with the
daemon.

Logarithms and powers are NumPy's, which may differ from the kernels' in the last place. That would
change a pick about once in 10^10, or once in 10^5 at the far end of the longest Zipf.
"""

import itertools
import math
from fractions import Fraction

import numpy as np
import xxhash
from reference import philox

LOW32 = 2**32 - 1


def halves(key, counters, stream):
    """The halves a and b of each block."""
    return philox(key, counters, stream).view("<u8").T


def key_of(dist, seed):
    return seed ^ xxhash.xxh3_64_intdigest(dist.encode())


def grid_of(span):
    """The width, the number of full lines, the length of the last line, and the passes."""
    bits = (span - 1).bit_length() // 2
    full, rest = divmod(span, 2**bits)
    side_bits = min(2**bits, full).bit_length() - 1
    return 2**bits, full, rest, 16 if bits > 23 else max(4, math.ceil(36 / side_bits))


def mix(x, first, second, turn):
    x = (x ^ (first + turn * 0x9E3779B9) & LOW32) * 0x85EBCA6B & LOW32
    x = (x ^ x >> 16 ^ (second + turn * 0xBB67AE85) & LOW32) * 0xC2B2AE35 & LOW32
    return (x ^ x >> 15) * 0xD2511F53 & LOW32


def swapped(value, span, a, b):
    fractions = [b, a]
    for k in range(1, span):
        other, fractions[k % 2] = divmod(fractions[k % 2] * (k + 1), 2**64)
        value = {k: other, other: k}.get(value, value)
    return value


def permutation(indices, length, span, seed=0, stream=0):
    """The values less `low`."""
    rows, columns = np.divmod(np.asarray(indices, np.uint64), np.uint64(length))
    a, b = halves(key_of("permutation", seed), rows, stream)
    if span <= 16:
        each = zip(columns.tolist(), a.tolist(), b.tolist(), strict=True)
        return np.array([swapped(column, span, *block) for column, *block in each])
    words = a & LOW32, a >> 32, b & LOW32, b >> 32
    width, full, rest, passes = grid_of(span)
    y, x = np.divmod(columns, np.uint64(width))
    for turn in range(passes):
        size = np.where(y < full, width, rest).astype(np.uint64)
        x = (x + (mix(y, words[0], words[1], turn) * size >> 32)) % size
        size = np.where(x < rest, full + 1, full).astype(np.uint64)
        y = (y + (mix(x, words[2], words[3], turn) * size >> 32)) % size
    return y * width + x


def alias_table(weights, bits):
    """Thresholds, out of 2^bits, and aliases."""
    scale = Fraction(2) ** (64 - math.frexp(max(weights))[1])
    integers = [int(Fraction(w) * scale) for w in weights] + [0] * (256 - len(weights))
    ends = [
        part * 2 ** (bits + 8) // sum(integers) for part in itertools.accumulate([0, *integers])
    ]
    masses = [end - start for start, end in itertools.pairwise(ends)]
    small = [k for k in range(256) if masses[k] < 2**bits]
    large = [k for k in range(256) if masses[k] >= 2**bits]
    thresholds, aliases = [0] * 256, list(range(256))
    while small:
        k = small.pop()
        thresholds[k], aliases[k] = masses[k], large[-1]
        masses[large[-1]] -= 2**bits - masses[k]
        if masses[large[-1]] < 2**bits:
            small.append(large.pop())
    return np.array(thresholds, np.uint64), np.array(aliases, np.uint64)


def fraction(words):
    return ((words >> 12) + 0.5) * 2.0**-52


class Weighted:
    """Subclasses set the table's `weights`, and `depths` for distinct rows."""

    bits = 56

    def picks(self, a, b):
        thresholds, aliases = self.table
        slots = a >> 56
        stays = (a & 2**56 - 1) >> 56 - self.bits < thresholds[slots]
        return np.where(stays, slots, aliases[slots])

    def independent(self, indices, seed=0, stream=0):
        return self.picks(*halves(key_of(self.dist, seed), indices, stream))

    def distinct_row(self, row, length, seed=0, stream=0):
        """Also says whether the row had a race."""
        key = key_of(self.dist, seed)
        a, b = (int(half[0]) for half in halves(key, [row], stream))
        picks, repeats = {}, 0
        for k in self.picks(*halves(key, np.arange(32 * length, dtype=np.uint64) ^ a, b)).tolist():
            repeats = repeats + 1 if k in picks else 0
            picks[k] = None
            if len(picks) == length:
                return list(picks), False
            if repeats == 32:
                break
        depths = self.depths()
        words, _ = halves(key, (np.arange(len(depths), dtype=np.uint64) + 2**16) ^ a, b)
        times = (np.log(-np.log(fraction(words))) + 64 + depths).view(np.uint64) >> 10
        rest = [k for k in np.argsort(times, kind="stable").tolist() if k not in picks]
        return [*picks, *rest][:length], True


class Categorical(Weighted):
    dist = "categorical"

    def __init__(self, weights, distinct=False):
        self.weights, self.bits = weights, 24 if distinct else 56
        self.table = alias_table(weights, self.bits)

    def depths(self):
        top = math.log(max(self.weights))
        units = [round((top - math.log(w)) * 2**21) if w else LOW32 for w in self.weights]
        return np.array(units) / 2**21


class Zipf(Weighted):
    dist = "zipf"

    def __init__(self, high, exponent):
        self.high, self.s = high, min(exponent, 2**20)
        weights = [float(rank) ** -self.s for rank in range(1, min(high, 256) + 1)]
        self.has_tail = high > 256 and weights[255] > 0
        if self.has_tail:
            self.start, end = (y + self.s / 24 / y for y in (255.5, high + 0.5))
            self.rise = 1 - self.s or 2.0**-80
            self.growth = math.expm1(self.rise * math.log(end / self.start))
            weights[255] = self.start**self.rise * (self.growth / self.rise)
        self.table = alias_table(weights, 56)

    def tail(self, u):
        """The rank before it is rounded."""
        x = self.start * np.exp(np.log1p(u * self.growth) / self.rise)
        return x - self.s / 24 / x

    def picks(self, a, b):
        picks = super().picks(a, b)
        if not self.has_tail:
            return picks
        ranks = np.rint(np.clip(self.tail(fraction(b)), 256, self.high)).astype(np.uint64)
        return np.where(picks == 255, ranks - 1, picks)

    def depths(self):
        return self.s * np.log(np.arange(1.0, self.high + 1))
