"""The generator torch-cpu: any part equals the whole, jumps land where steps do, and refusals."""

import json
import random
import subprocess

import numpy as np
import pytest
from harness import TENSORWELL

KINDS = [
    {"dtype": "float32", "dist": "normal"},
    {"dtype": "bfloat16", "dist": "normal"},
    {"dtype": "complex128", "dist": "normal"},
    {"dtype": "float16"},
    {"dtype": "complex64"},
    {"dtype": "uint8", "high": 201},
    {"dtype": "int64", "high": 1000},
    {"dtype": "int32", "low": -(2**30), "high": 2**30 + 5},
]
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind["dtype"])


def spec_of(shape, **keys):
    return {"generator": "torch-cpu", "shape": shape, "seed": 7, **keys}


def text_of(slices):
    return ",".join(f"{part.start}:{part.stop}:{part.step}" for part in slices)


def random_slice(rng, extent):
    start = rng.choice([0, rng.randrange(extent)])
    stop = rng.choice([extent, rng.randint(start + 1, extent)])
    return slice(start, stop, rng.choice([1, 1, 1, 2, 7, 150]))


@each_kind
@pytest.mark.parametrize("server", ["daemon", "standin"])
def test_any_range_of_any_view_is_that_of_the_whole(request, daemon, server, kind):
    rng = random.Random(repr(kind))
    served = request.getfixturevalue(server)
    for _ in range(25):
        shape = [rng.randint(1, 9) for _ in range(rng.randint(0, 3))]
        shape.insert(rng.randint(0, len(shape)), rng.choice([3, 17, 300, 2500]))
        slices = tuple(random_slice(rng, extent) for extent in shape)
        order = rng.choice("CF")
        expected = daemon.tensor(**spec_of(shape, **kind))[slices].tobytes(order)
        spec = spec_of(shape, **kind, slice=text_of(slices), order=order)
        assert served.get(spec).body == expected, spec
        first = rng.randrange(len(expected))
        last = rng.randrange(first, len(expected))
        ranged = served.get(spec, {"Range": f"bytes={first}-{last}"})
        assert ranged.body == expected[first : last + 1], (spec, first, last)


@pytest.mark.parametrize("shape", [[1201, 1003], [3, 400_001], [400_001, 3], [70, 90, 211]])
def test_column_major_order_across_many_reads(daemon, shape):
    spec = spec_of(shape, dist="normal")
    assert daemon.get({**spec, "order": "F"}).body == daemon.tensor(**spec).tobytes("F")


@each_kind
def test_a_transposed_matrix_of_any_element_size(daemon, kind):
    spec = spec_of([301, 157], **kind)
    assert daemon.get({**spec, "order": "F"}).body == daemon.tensor(**spec).tobytes("F")


@pytest.mark.parametrize("order", "CF")
def test_jumps_between_rows_land_where_numpys_twister_steps(daemon, order):
    rows, columns = 3, 2**22 + 2**16 + 11
    words = np.random.RandomState(7).randint(0, 2**32, (rows, columns), np.uint32)
    spec = spec_of([rows, columns], dtype="int32", high=2**27, slice=":,5:705", order=order)
    assert daemon.get(spec).body == (words[:, 5:705] % 2**27).tobytes(order)


def test_one_long_jump_equals_many_shorter_ones(daemon):
    keys = {"dtype": "uint8", "high": 256}
    column = daemon.tensor(**spec_of([40, 2**57 + 3], **keys, slice=":,-700:"))
    for row in (1, 22, 39):
        alone = daemon.tensor(**spec_of([40, 2**57 + 3], **keys, slice=f"{row},-700:"))
        assert alone.tolist() == column[row].tolist()
    assert len({row.tobytes() for row in column}) == 40


def test_only_the_seeds_low_32_bits_count(daemon):
    first, same, other = (daemon.get(spec_of(9, seed=s)).body for s in (5, 2**32 + 5, 6))
    assert first == same != other


def test_its_url_and_etag_hold_on_any_device(daemon, standin):
    here, there = daemon.get(spec_of(9)), standin.get(spec_of(9))
    assert here.headers["ETag"] == there.headers["ETag"]
    assert "device" not in there.headers["Content-Location"]


def test_verify_finds_damage(tmp_path):
    keys = ["generator=torch-cpu", "shape=900,1001", "dist=normal", "seed=3"]
    path = tmp_path / "normal.bin"
    data = bytearray(subprocess.check_output([TENSORWELL, "get", *keys]))
    verify = [TENSORWELL, "verify", path, *keys, "--json"]
    path.write_bytes(data)
    assert subprocess.run(verify, capture_output=True, check=False).returncode == 0
    data[-5] ^= 1
    path.write_bytes(data)
    done = subprocess.run(verify, capture_output=True, check=False)
    assert done.returncode == 1
    (finding,) = json.loads(done.stdout)["findings"]
    assert (finding["differing"], finding["first"]["coordinates"]) == (1, [899, 999])
