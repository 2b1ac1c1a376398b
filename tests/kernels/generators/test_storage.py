"""`bits` with compress and dedup: against their model, and against real compressors."""

import random
import shutil
import subprocess

import numpy as np
import pytest
from reference_overlays import storage_bytes
from specs import random_slice

WINDOW = 32 * 2**20
BITS = {"dist": "bits", "dtype": "uint8", "seed": 2**63 + 5, "stream": 2**40 + 1}
KEYS = [
    {"compress": 3.3},
    {"compress": 256},
    {"dedup": 2.5},
    {"dedup": 3, "dedup_bytes": 16},
    {"dedup": 1.5, "dedup_bytes": 17},
    {"dedup": 2, "dedup_bytes": 512, "compress": 4},
    {"dedup": 2, "dedup_bytes": 520, "compress": 1.5},
    {"dedup": 1.1, "dedup_bytes": 4095, "compress": 2},
    {"dedup": 2, "dedup_bytes": 4160, "compress": 8},
    {"dedup": 7, "dedup_bytes": 5001, "compress": 1.2},
    {"dedup": 1e6, "dedup_bytes": 2**30},
]


def window(daemon, keys, start, length=WINDOW):
    return daemon.get(
        BITS | keys | {"shape": 2**63 - 1, "slice": f"{start}:{start + length}"}
    ).content


@pytest.mark.parametrize("keys", KEYS, ids=str)
def test_any_bytes_are_the_models(back_ends, keys):
    """The windows straddle byte 2^32, and the carries of the output's and the source's groups."""
    for start in [
        2**32 - 7001,
        2**36 - 7001,
        int(2**36 * keys.get("dedup", 9)) - 7001,
        2**63 - 20002,
    ]:
        expected = storage_bytes(BITS | keys, range(start, start + 20000))
        for name, daemon in back_ends.items():
            assert window(daemon, keys, start, 20000) == expected, (name, start)


@pytest.mark.parametrize("keys", KEYS, ids=str)
def test_every_dtype_and_slice_is_part_of_one_byte_string(back_ends, keys):
    rng = random.Random(str(keys))
    string = storage_bytes(BITS | keys, range(70 * 45 * 16))
    for dtype in ["int8", "float16", "uint32", "complex128"]:
        whole = np.frombuffer(string, dtype, 70 * 45).reshape(70, 45)
        spec = BITS | keys | {"shape": whole.shape, "dtype": dtype}
        text, index = random_slice(rng, whole.shape)
        for name, daemon in back_ends.items():
            assert daemon.get(spec | {"order": "F"}).content == whole.tobytes("F"), (name, dtype)
            assert daemon.get(spec | {"slice": text}).content == whole[index].tobytes(), (
                name,
                text,
            )


@pytest.mark.parametrize("keys", KEYS, ids=str)
def test_the_canonical_url_gives_the_same_bytes(daemon, keys):
    first = daemon.get(BITS | keys | {"shape": 20000})
    again = daemon.request("GET", first.headers["Content-Location"])
    assert again.content == first.content
    assert again.headers["Content-Location"] == first.headers["Content-Location"]


@pytest.mark.slow
@pytest.mark.parametrize("program", ["zstd", "lz4"])
@pytest.mark.parametrize("ratio", [1, 1.25, 2, 3, 4.5, 7.88, 8])
def test_compressors_reach_the_ratio(daemon, program, ratio):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    data = window(daemon, {"compress": ratio}, 2**40 + 12345)
    packed = subprocess.run([program, "-c"], input=data, capture_output=True, check=True).stdout
    assert len(data) / len(packed) == pytest.approx(ratio, rel=0.07)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"dedup": 1},
        {"dedup": 1.3},
        {"dedup": 2},
        {"dedup": 100},
        {"dedup": 8, "dedup_bytes": 65536},
        {"dedup": 3, "dedup_bytes": 520},
        {"dedup": 3, "dedup_bytes": 512, "compress": 8},
        {"dedup": 4.5, "dedup_bytes": 6000, "compress": 8},
    ],
    ids=str,
)
def test_one_block_in_dedup_is_distinct_in_any_window(daemon, keys):
    size = keys.get("dedup_bytes", 4096)
    count = WINDOW // size
    for first in [0, 2**40 + 77]:
        data = window(daemon, keys, first * size, count * size)
        distinct = len({data[at : at + size] for at in range(0, len(data), size)})
        assert abs(distinct - count / keys["dedup"]) < 2
