"""The overlays and the storage bits, written from docs/definitions.md."""

import math

import ml_dtypes
import numpy as np
import xxhash
from reference import philox

SPECIALS = ["nan", "inf", "-inf", "0", "-0", "subnormal", "max", "-max"]
ZEROED_PAIRS = np.array([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)])


def indices(shape, index=...):
    """The row-major indices of a slice of a tensor, which may be huge."""
    if index is ...:
        return np.arange(math.prod(shape), dtype=np.uint64).reshape(shape)
    result = np.zeros((), np.uint64)
    for extent, part in zip(shape, index, strict=True):
        along = np.array(range(extent)[part], np.uint64)
        result = np.add.outer(result * np.uint64(extent), along)
    return result


def words(spec, key, numbers):
    tag = xxhash.xxh3_64_intdigest(key.encode())
    blocks = philox(spec.get("seed", 0) ^ tag, numbers // 4, spec.get("stream", 0))
    chosen = np.take_along_axis(blocks, (numbers % 4).astype(int)[..., None], -1)
    return chosen[..., 0].astype(np.int64)


def special_value(name, dtype):
    info = ml_dtypes.finfo(dtype)
    named = {"subnormal": info.smallest_subnormal, "max": info.max, "-max": -float(info.max)}
    return np.array(float(named.get(name, name))).astype(dtype)


def overlaid(plain, spec, index):
    """`plain` holds the plain tensor's elements at these row-major indices."""
    result = plain.copy()
    if "specials" in spec:
        listed = sorted(spec["specials"], key=SPECIALS.index)
        total = round(spec.get("special_rate", 0.01) * 2**31)
        draws = words(spec, "specials", index) >> 1
        for k, name in enumerate(listed):
            low, high = total * k // len(listed), total * (k + 1) // len(listed)
            result[(low <= draws) & (draws < high)] = special_value(name, plain.dtype)
    if spec.get("sparsity") == "2:4":
        pairs = ZEROED_PAIRS[words(spec, "sparsity", index // 4) * 6 >> 32]
        result[(pairs == (index % 4).astype(int)[..., None]).any(-1)] = 0
    elif "sparsity" in spec:
        result[words(spec, "sparsity", index) >> 1 < round(spec["sparsity"] * 2**31)] = 0
    if "triangle" in spec:
        rows, columns = map(np.uint64, spec["shape"][-2:])
        row, column = index // columns % rows, index % columns
        result[column > row if spec["triangle"] == "lower" else column < row] = 0
    return result


def storage_bytes(spec, offsets):
    """The bytes of `dist=bits` at these offsets."""
    dedup = spec.get("dedup", 1)
    size = spec.get("dedup_bytes", 4096) if dedup > 1 else 4096
    padded = -(-size // 16) * 16
    page = min(padded, 4096)
    random_bytes = 16 * max(1, round(page / 16 / spec.get("compress", 1)))
    fresh = math.ceil(2**32 / dedup)
    sources = np.array([(j // size * fresh >> 32) * padded + j % size for j in offsets], np.uint64)
    blocks = philox(spec.get("seed", 0), sources // 16, spec.get("stream", 0)).view(np.uint8)
    result = blocks[np.arange(len(sources)), (sources % 16).astype(int)]
    result[sources % page >= random_bytes] = 0
    return result.tobytes()
