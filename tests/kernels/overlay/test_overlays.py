"""specials, sparsity and triangle: against their reference, and as statistics."""

import itertools
import random

import ml_dtypes
import numpy as np
import pytest
from reference_overlays import SPECIALS, indices, overlaid, special_value
from scipy import stats
from specs import assert_problem, random_slice

UNLIKELY = 1e-4
OVERLAYS = [
    {"specials": ["-max", "nan", "subnormal"], "special_rate": 0.3},
    {"sparsity": 0.4},
    {"sparsity": "2:4"},
    {"triangle": "lower"},
    {"triangle": "upper"},
    {"specials": ["max"], "special_rate": 0.5, "sparsity": 0.1, "triangle": "upper"},
    {"specials": ["nan", "0"], "sparsity": "2:4", "triangle": "lower"},
]
SOURCES = [
    {"dist": "normal", "dtype": "float32"},
    {"dist": "uniform", "dtype": "bfloat16"},
    {"dist": "bits", "dtype": "float64"},
    {"dist": "bits", "dtype": "float16", "compress": 2, "dedup": 2, "dedup_bytes": 100},
    {"dist": "normal", "dtype": "float8_e4m3fn"},
    {"dist": "exponential", "dtype": "float8_e5m2fnuz"},
    {"dist": "linear", "dtype": "float32", "offset": 1, "delta_row": 1e-9, "delta_column": 1e-12},
    {"dist": "identity", "dtype": "float16"},
]
SHAPES = [[3, 37, 132], [9, 7000], [700, 3, 4], [150, 8], [5, 1, 12]]
ONES = {"dist": "constant", "value": 1, "seed": 3}


def name_of(spec):
    return " ".join(str(value) for value in spec.values())


@pytest.mark.parametrize("overlay", OVERLAYS, ids=name_of)
def test_any_part_is_the_plain_tensor_with_the_references_changes(back_ends, overlay):
    rng = random.Random(name_of(overlay))
    for source, shape in zip(SOURCES, itertools.cycle(rng.sample(SHAPES, len(SHAPES)))):
        plain = source | {
            "shape": shape,
            "seed": rng.getrandbits(64),
            "stream": rng.getrandbits(64),
        }
        spec = plain | overlay
        whole = overlaid(back_ends["scalar"].tensor(**plain), spec, indices(shape))
        text, index = random_slice(rng, shape)
        order = rng.choice("CF")
        first, last = sorted(rng.randrange(whole.nbytes) for _ in range(2))
        for name, daemon in back_ends.items():
            assert daemon.get(spec).content == whole.tobytes(), (name, spec)
            part = daemon.get(spec | {"slice": text, "order": order})
            assert part.content == whole[index].tobytes(order), (name, spec, text, order)
            ranged = daemon.get(spec | {"order": "F"}, {"Range": f"bytes={first}-{last}"})
            assert ranged.content == whole.tobytes("F")[first : last + 1], (name, spec, first)


@pytest.mark.parametrize("overlay", OVERLAYS, ids=name_of)
def test_far_into_a_huge_tensor(back_ends, overlay):
    """The windows straddle element 2^32, each counter's carry, and the diagonal."""
    shape = [3, 2**24 + 1, 2**33 + 4]
    plain = {"shape": shape, "dist": "normal", "seed": 9}
    windows = [
        (0, 0, slice(2**32 - 3000, 2**32 + 3000)),
        (0, slice(1, 8, 2), slice(2**33 - 3000, None)),
        (2, slice(2**24 - 40, None), slice(2**24 - 50, 2**24 + 50, 3)),
    ]
    for window in windows:
        text = ",".join(
            f"{at.start}:{at.stop or ''}:{at.step or 1}" if isinstance(at, slice) else str(at)
            for at in window
        )
        values = back_ends["scalar"].tensor(**plain, slice=text)
        expected = overlaid(values, plain | overlay, indices(shape, window)).tobytes()
        for name, daemon in back_ends.items():
            assert daemon.get(plain | overlay | {"slice": text}).content == expected, (name, text)


@pytest.mark.parametrize("dist", ["bits", "normal"])
@pytest.mark.parametrize(
    "overlay",
    [{"specials": SPECIALS[3:], "special_rate": 0.6, "sparsity": 0.1}, *OVERLAYS[1:6]],
    ids=name_of,
)
def test_float4_has_two_numbers_to_a_byte(back_ends, dist, overlay):
    plain = {"shape": [2, 150, 46], "dtype": "float4_e2m1fn_x2", "dist": dist}
    shape = [2, 150, 92]
    pairs = np.frombuffer(back_ends["scalar"].get(plain).content, np.uint8)
    numbers = np.stack([pairs & 15, pairs >> 4], -1).reshape(shape).view(ml_dtypes.float4_e2m1fn)
    codes = overlaid(numbers, plain | overlay | {"shape": shape}, indices(shape)).view(np.uint8)
    expected = codes[..., ::2] | codes[..., 1::2] << 4
    for name, daemon in back_ends.items():
        assert daemon.get(plain | overlay).content == expected.tobytes(), name
        part = daemon.get(plain | overlay | {"slice": ":,3::2,5:", "order": "F"})
        assert part.content == expected[:, 3::2, 5:].tobytes("F"), name


@pytest.mark.parametrize("dist", ["bits", "normal"])
def test_float4_is_named_in_refusals(daemon, dist):
    for key, value in [("specials", "nan"), ("specials", "-inf"), ("sparsity", "2:4")]:
        reply = daemon.get({"shape": 3, "dtype": "float4_e2m1fn_x2", "dist": dist, key: value})
        assert "float4_e2m1fn_x2" in assert_problem(reply, 400, key)["detail"]


@pytest.mark.parametrize("overlay", [{"sparsity": 0.3}, {"sparsity": "2:4"}, {"triangle": "upper"}])
def test_the_same_places_for_every_dtype_and_distribution(daemon, overlay):
    spec = {"shape": [2, 30, 44], "seed": 3} | overlay
    places = daemon.tensor(**spec | ONES) == 0
    assert 0.25 < places.mean() < 0.55
    for source in [
        {"dtype": "bool", "dist": "constant", "value": 1},
        {"dtype": "int8", "low": 1, "high": 99},
        {"dtype": "uint16", "dist": "range", "start": 1},
        {"dtype": "int64", "low": 1, "high": 9},
        {"dtype": "uint64", "dist": "bits"},
        {"dtype": "float8_e4m3fnuz", "low": 1, "high": 2},
        {"dtype": "float64", "dist": "lognormal"},
        {"dtype": "int32", "dist": "linear", "offset": 1, "delta_row": 2},
    ]:
        np.testing.assert_array_equal(daemon.tensor(**spec, **source) == 0, places, str(source))


@pytest.mark.parametrize("shape", [[5, 5], [3, 20], [20, 3], [2, 3, 9, 17], [1, 1], [40, 1]])
def test_triangles_are_numpys(daemon, shape):
    plain = daemon.tensor(shape=shape, dist="normal")
    for side, keep in [("lower", np.tril), ("upper", np.triu)]:
        got = daemon.tensor(shape=shape, dist="normal", triangle=side)
        assert got.tobytes() == keep(plain).tobytes()


@pytest.mark.parametrize("rate", [1e-4, 0.01, 0.5, 0.9, 0.9999])
def test_sparsity_is_even_along_both_axes(daemon, rate):
    zeros = daemon.tensor(**ONES, shape=[1024, 1024], dtype="uint8", sparsity=rate) == 0
    assert stats.binomtest(int(zeros.sum()), zeros.size, rate).pvalue > UNLIKELY
    rarer = zeros if rate < 0.5 else ~zeros
    assert stats.chisquare(rarer.reshape(16, -1).sum(1)).pvalue > UNLIKELY
    assert stats.chisquare(rarer.reshape(-1, 16).sum(0)).pvalue > UNLIKELY


def test_the_six_patterns_of_2_of_4_are_even_and_independent(daemon):
    kept = daemon.tensor(**ONES, shape=[1024, 1024], dtype="uint8", sparsity="2:4")
    patterns = kept.reshape(-1, 4) @ [1, 2, 4, 8]
    found, counts = np.unique(patterns, return_counts=True)
    assert found.tolist() == [3, 5, 6, 9, 10, 12]
    assert stats.chisquare(counts).pvalue > UNLIKELY
    _, pairs = np.unique(patterns[::2] * 16 + patterns[1::2], return_counts=True)
    assert len(pairs) == 36 and stats.chisquare(pairs).pvalue > UNLIKELY


@pytest.mark.parametrize("rate", [None, 0.4, 1])
def test_specials_divide_their_rate_evenly(daemon, rate):
    given = {"special_rate": rate} if rate else {}
    bits = daemon.tensor(**ONES, shape=2**20, specials=SPECIALS, **given).view(np.uint32)
    counts = [(bits == special_value(name, np.float32).view(np.uint32)).sum() for name in SPECIALS]
    assert sum(counts) + (bits.view(np.float32) == 1).sum() == bits.size
    assert stats.binomtest(int(sum(counts)), bits.size, rate or 0.01).pvalue > UNLIKELY
    assert stats.chisquare(counts).pvalue > UNLIKELY


def test_overlays_are_independent_of_each_other_and_of_the_values(daemon):
    spec = {"shape": 2**18, "seed": 3}
    ones = spec | ONES
    events = {
        "specials": np.isnan(daemon.tensor(**ones, specials="nan", special_rate=0.5)),
        "sparsity": daemon.tensor(**ones, sparsity=0.5) == 0,
        "2:4": daemon.tensor(**ones, sparsity="2:4") == 0,
        "another seed": daemon.tensor(**ones | {"seed": 4}, sparsity=0.5) == 0,
        "another stream": daemon.tensor(**ones, stream=1, sparsity=0.5) == 0,
        "bits": daemon.tensor(**spec, dist="bits", dtype="int32") < 0,
        "uniform": daemon.tensor(**spec) < 0.5,
        "normal": daemon.tensor(**spec, dist="normal") < 0,
        "bernoulli": daemon.tensor(**spec, dist="bernoulli") == 1,
    }
    events["the next element"] = np.roll(events["sparsity"], 1)
    for first, second in itertools.combinations(events, 2):
        agreed = int((events[first] == events[second]).sum())
        assert stats.binomtest(agreed, 2**18).pvalue > UNLIKELY, (first, second)


@pytest.mark.parametrize(
    ("dtype", "codes"),
    [
        ("float64", [0x7FF8 << 48, 0x7FF0 << 48, 0xFFF0 << 48, 0, 1 << 63, 1, (0x7FF0 << 48) - 1,
                     (0xFFF0 << 48) - 1]),
        ("float32", [0x7FC00000, 0x7F800000, 0xFF800000, 0, 1 << 31, 1, 0x7F7FFFFF, 0xFF7FFFFF]),
        ("float16", [0x7E00, 0x7C00, 0xFC00, 0, 0x8000, 1, 0x7BFF, 0xFBFF]),
        ("bfloat16", [0x7FC0, 0x7F80, 0xFF80, 0, 0x8000, 1, 0x7F7F, 0xFF7F]),
        ("float8_e5m2", [0x7E, 0x7C, 0xFC, 0, 0x80, 1, 0x7B, 0xFB]),
        ("float8_e4m3fn", [0x7F, None, None, 0, 0x80, 1, 0x7E, 0xFE]),
        ("float8_e4m3fnuz", [0x80, None, None, 0, None, 1, 0x7F, 0xFF]),
        ("float8_e5m2fnuz", [0x80, None, None, 0, None, 1, 0x7F, 0xFF]),
        ("float8_e8m0fnu", [0xFF, None, None, None, None, None, 0xFE, None]),
    ],
)  # fmt: skip
def test_each_special_has_its_bits_or_is_refused(daemon, dtype, codes):
    for name, code in zip(SPECIALS, codes, strict=True):
        reply = daemon.get({"shape": "", "dtype": dtype, "specials": name, "special_rate": 1})
        if code is None:
            assert f"{dtype} has no {name};" in assert_problem(reply, 400, "specials")["detail"]
        else:
            assert int.from_bytes(reply.content, "little") == code, name


def test_the_ends_of_the_rates_and_empty_tensors(back_ends):
    for daemon in back_ends.values():
        plain = daemon.get("shape=9,12")
        assert daemon.get("shape=9,12&specials=nan&special_rate=0").content == plain.content
        assert daemon.get("shape=9,12&sparsity=0").headers["ETag"] == plain.headers["ETag"]
        assert daemon.get("shape=9,12&sparsity=1").content == bytes(9 * 12 * 4)
        assert daemon.get("shape=&sparsity=1").content == bytes(4)
        for shape in ["0,4", "4,0", "0,4,4"]:
            assert (
                daemon.get(f"shape={shape}&sparsity=2:4&triangle=upper&specials=0").content == b""
            )


def test_the_canonical_url_gives_the_same_bytes(daemon):
    first = daemon.get("shape=8,8&specials=-inf;NaN&sparsity=2:4&triangle=tril")
    second = daemon.get("shape=8,8&triangle=lower&sparsity=2:4&special_rate=0.01&specials=nan,-inf")
    url = first.headers["Content-Location"]
    again = daemon.request("GET", url)
    assert url == second.headers["Content-Location"] == again.headers["Content-Location"]
    assert first.content == second.content == again.content


@pytest.mark.parametrize(
    ("spec", "key"),
    [
        ("shape=4&special_rate=0.1", "special_rate"),
        ("shape=4&specials=nan&special_rate=1.01", "special_rate"),
        ("shape=4&specials=nan&special_rate=nan", "special_rate"),
        ("shape=4&specials=0&dtype=int32", "specials"),
        ("shape=4&specials=nan&dtype=complex64", "specials"),
        ("shape=4&sparsity=-0.1", "sparsity"),
        ("shape=4&sparsity=50", "sparsity"),
        ("shape=4&sparsity=1:4", "sparsity"),
        ("shape=4,6&sparsity=2:4", "sparsity"),
        ("shape=&sparsity=2:4", "sparsity"),
        ("shape=4&sparsity=0.5&dtype=complex128", "sparsity"),
        ("shape=4&sparsity=0.5&dtype=e8m0", "sparsity"),
        ("shape=4&sparsity=2:4&dtype=e8m0", "sparsity"),
        ("shape=4&sparsity=0.5&generator=jax", "sparsity"),
        ("shape=4&triangle=lower", "triangle"),
        ("shape=4,4&triangle=lower&dtype=e8m0", "triangle"),
        ("shape=4,4&triangle=lower&dtype=complex64", "triangle"),
    ],
)
def test_refusals(daemon, spec, key):
    assert_problem(daemon.get(spec), 400, key)
