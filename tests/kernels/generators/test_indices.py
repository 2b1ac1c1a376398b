"""permutation, categorical, zipf, list and linspace: bytes, statistics and limits."""

import functools
import itertools
import math
import sys
from fractions import Fraction

import ml_dtypes
import mpmath
import numpy as np
import pytest
import reference_indices as reference
from harness import numpy_dtype
from reference import COMPLEX, DTYPES, FLOATS, INTEGERS
from scipy import stats
from specs import assert_problem

UNLIKELY = 1e-5  # the p-value that fails; every seed is fixed
MAX = sys.float_info.max
COUNTS = [*INTEGERS, "float16", "bfloat16", "float32", "float64"]


def assert_follows(cells, chances):
    """A chi-square test of cell numbers. Cells that are too rare for it are pooled."""
    counts = np.bincount(np.ravel(cells).astype(np.int64), minlength=len(chances))
    expected = np.array(chances, float) * counts.sum()
    assert len(counts) == len(expected) and not counts[expected == 0].any()
    common = expected >= 10
    rare = stats.poisson(expected[~common].sum())
    assert min(rare.cdf(counts[~common].sum()), rare.sf(counts[~common].sum() - 1)) > UNLIKELY
    if common.sum() > 1:
        square = ((counts - expected)[common] ** 2 / expected[common]).sum()
        assert UNLIKELY < stats.chi2.sf(square, common.sum() - 1) < 1 - UNLIKELY


def assert_even(cells, count):
    assert_follows(cells, np.full(count, 1 / count))


def assert_distinct(rows):
    assert (np.diff(np.sort(rows), axis=-1) != 0).all()


def cycle_counts(rows):
    """Each element learns the least of its cycle, in jumps that double."""
    own = np.broadcast_to(np.arange(rows.shape[1]), rows.shape)
    least = own
    for _ in range(rows.shape[1].bit_length()):
        least = np.minimum(least, np.take_along_axis(least, rows, 1))
        rows = np.take_along_axis(rows, rows, 1)
    return (least == own).sum(1)


# Permutations

SPANS = [*range(1, 20), 63, 64, 65, 1000, 2**18, 2**24 + 1, 2**32, 2**47 + 5, 10**18, 2**62 - 1]


@pytest.mark.parametrize("span", [*SPANS, 2**62])
def test_permutations_match_the_model(daemon, span):
    length, keys = min(span, 301), {"seed": span, "stream": 2**40 + 3}
    found = daemon.tensor(dist="permutation", shape=(9, length), low=-5, high=span - 5, **keys)
    assert (found.ravel() + 5).tolist() == reference.permutation(
        range(9 * length), length, span, **keys
    ).tolist()


@pytest.mark.parametrize("shape", [(3, 2**58 + 7), (2**57, 7), (2**29 + 1, 2**30 + 1)])
def test_permutations_match_the_model_far_along(daemon, shape):
    rows, length = shape
    found = daemon.tensor(dist="permutation", shape=shape, slice="-2:,-7:")
    indices = [row * length + length - 7 + k for row in (rows - 2, rows - 1) for k in range(7)]
    assert found.ravel().tolist() == reference.permutation(indices, length, length).tolist()


def test_every_row_holds_its_whole_span(daemon):
    for span in [*range(1, 70), 255, 256, 257, 4095, 4097, 100_003]:
        rows = daemon.tensor(dist="permutation", shape=(5, span), seed=span)
        assert (np.sort(rows) == np.arange(span)).all()


def test_a_shorter_row_starts_a_longer_one(daemon):
    for keys in [
        {"dist": "permutation", "low": 7, "high": 107},
        {"dist": "zipf", "high": 100, "exponent": 3, "distinct": "true"},
    ]:
        whole = daemon.tensor(shape=(50, 100), **keys)
        for length in (1, 8, 99):
            assert (daemon.tensor(shape=(50, length), **keys) == whole[:, :length]).all()
        assert daemon.tensor(shape=(), **keys) == whole[0, 0]


def test_each_order_of_five_comes_up_a_thousand_times(daemon):
    rows = daemon.tensor(dist="permutation", shape=(120000, 5))
    _, counts = np.unique(rows @ 5 ** np.arange(5), return_counts=True)
    assert len(counts) == 120 and abs(counts - 1000).max() <= 140


@pytest.mark.parametrize("span", range(2, 9))
def test_all_orders_are_as_likely(daemon, span):
    rows = daemon.tensor(dist="permutation", shape=(500_000, span), dtype="uint8")
    _, orders = np.unique(rows @ span ** np.arange(span), return_inverse=True)
    assert_even(orders, math.factorial(span))


@pytest.mark.parametrize("span", [9, 16, 17, 25, 64, 81, 255, 256, 1025])
def test_parity_fixed_points_and_cycles(daemon, span):
    rows = daemon.tensor(dist="permutation", shape=(max(1000, 200_000 // span), span))
    cycles = cycle_counts(rows)
    assert_even(cycles % 2, 2)
    # A shuffle's kth element closes a cycle with a chance of 1/k.
    steps = ([1 - 1 / k, 1 / k] for k in range(1, span + 1))
    assert_follows(cycles, functools.reduce(np.convolve, steps))
    assert_follows((rows == np.arange(span)).sum(1), stats.poisson(1).pmf(range(20)))


@pytest.mark.parametrize("span", [12, 17, 18, 33, 64])
def test_pairs_in_a_row_are_even(daemon, span):
    """Neighbours share a line of the grid, and elements a width apart a file."""
    rows = daemon.tensor(dist="permutation", shape=(100_000, span), dtype="int16")
    width = reference.grid_of(span)[0]
    for first, second in [(0, 1), (0, width), (span - 2, span - 1), (0, span - 1)]:
        distance = (rows[:, second] - rows[:, first]) % span
        assert_even(rows[:, first] * (span - 1) + distance - 1, span * (span - 1))


@pytest.mark.parametrize("span", [17, 19])
def test_the_smallest_grids_mix_four_at_a_time(daemon, span):
    """The corners of a rectangle are what a Feistel network of too few passes gives away."""
    rows = daemon.tensor(dist="permutation", shape=(10**6, 6), high=span, dtype="int8")
    _, corners = np.unique(rows[:, [0, 1, 4, 5]] @ span ** np.arange(4), return_inverse=True)
    assert_even(corners, math.perm(span, 4))


@pytest.mark.parametrize("span", [2**18, 1_000_003, 2**24, 2**40 + 1, 3 * 2**60, 2**62])
def test_a_long_row_looks_like_independent_values(daemon, span):
    row = daemon.tensor(dist="permutation", shape=2**17, high=span)
    assert_distinct(row)
    for digit in (row % 16, (row / span * 16).astype(int), row // reference.grid_of(span)[0] % 16):
        for lag in (1, 2, 16, 512, 4096):
            pairs = digit.reshape(-1, 2, lag)
            assert_even(pairs[:, 0] * 16 + pairs[:, 1], 256)


@pytest.mark.parametrize(
    "keys",
    [
        {"dist": "permutation"},
        {"dist": "categorical", "weights": [1] * 10},
        {"dist": "zipf", "high": 10, "exponent": 0, "distinct": "true"},
    ],
)
def test_rows_seeds_and_streams_are_independent(daemon, keys):
    rows = daemon.tensor(shape=(40_000, 10), **keys)
    for column in (0, 9):
        assert_even(rows[::2, column] * 10 + rows[1::2, column], 100)
    for other in ({"seed": 1}, {"stream": 1}):
        assert_even(rows[:, 0] * 10 + daemon.tensor(shape=(40_000, 10), **keys, **other)[:, 0], 100)


# Independent choices

WEIGHTS = [
    [5],
    [0, 0.1, 0, 0.2, 0.7, 0],
    [1e308, 1.7e308, 0, 1e307],
    [1e-320, 3e-320, 5e-324],
    [1, 1e-4, 1e-300],
    [2**64 - 1, 2**63],
    [1] * 256,
    list(range(256)),
    [0] * 255 + [1],
]


@pytest.mark.parametrize("weights", WEIGHTS)
def test_categorical(daemon, weights):
    found = daemon.tensor(dist="categorical", shape=10**6, weights=weights, seed=3)
    total = sum(map(Fraction, weights))
    assert_follows(found, [Fraction(weight) / total for weight in weights])
    assert (found[:5000] == reference.Categorical(weights).independent(range(5000), seed=3)).all()


def zipf_sum(exponent, count):
    """Of the first `count` weights."""
    if count <= 300 or exponent > 20:
        return mpmath.fsum(mpmath.mpf(r) ** -exponent for r in range(1, min(count, 300) + 1))
    if exponent == 1:
        return mpmath.harmonic(count)
    s = mpmath.mpf(exponent)
    return mpmath.zeta(s) - mpmath.zeta(s, count + mpmath.mpf(1))


EXPONENTS = [0, 1e-300, 0.5, 1 - 2**-53, 1, 1 + 2**-52, 1.001, 1.2, 2, 3.5, 12, 100]


@pytest.mark.parametrize("high", [1, 2, 256, 257, 1000, 50_000])
def test_zipf_value_by_value(daemon, high):
    for exponent in EXPONENTS:
        found = daemon.tensor(dist="zipf", shape=600_000, high=high, exponent=exponent)
        weights = np.arange(1.0, high + 1) ** -exponent
        assert_follows(found, weights / weights.sum())
        assert (found[:3000] == reference.Zipf(high, exponent).independent(range(3000))).all()


@pytest.mark.parametrize("exponent", [0, 0.5, 1 - 2**-53, 1, 1.001, 1.2, 2])
def test_the_longest_zipf(daemon, exponent):
    found = daemon.tensor(dist="zipf", shape=10**6, high=2**32, exponent=exponent, dtype="uint32")
    ends = sorted({*range(1, 9), 255, 256, 257, *(2**k for k in range(33)), 3 * 2**30})
    with mpmath.workprec(120):
        sums = [0] + [zipf_sum(exponent, end) for end in ends]
        chances = [(b - a) / sums[-1] for a, b in itertools.pairwise(sums)]
    assert_follows(np.searchsorted(ends, found, side="right"), chances)
    assert_even(found[found > 2**16] % 4, 4)
    assert (found[:500] == reference.Zipf(2**32, exponent).independent(range(500))).all()


@pytest.mark.parametrize("exponent", [0, 0.5, 1, 1.2, 2, 4])
def test_the_tail_formula_inverts_the_exact_cdf(exponent):
    """Far more finely than a sample could show."""
    model = reference.Zipf(10**6, exponent)
    with mpmath.workprec(120):
        head, total = zipf_sum(exponent, 255), zipf_sum(exponent, 10**6)
        for rank in (256, 257, 300, 1000, 5000):
            u = float((zipf_sum(exponent, rank) - head) / (total - head))
            assert abs(model.tail(u) - (rank + 0.5)) < 1e-10 * rank


@pytest.mark.parametrize("exponent", [134, 1000, 1e19, MAX])
def test_a_huge_exponent_leaves_one_order(daemon, exponent):
    keys = {"dist": "zipf", "exponent": exponent}
    assert not daemon.tensor(shape=10_000, high=2**32, **keys).any()
    length = 1024 if exponent > 1000 else 4
    rows = daemon.tensor(shape=(3, length), high=1024, distinct="true", **keys)
    assert (rows == np.arange(length)).all()


# Distinct rows


@pytest.mark.parametrize(
    "weights",
    [
        [1, 2, 3, 4],
        [100, 0, 1, 2, 3],  # both phases make second picks
        [1e300, 3e300, 1, 2, 1e-320, 3e-320],
        [1e308, 1e-300, 2e-300, 0, 5e-300],
    ],
)
def test_distinct_rows_follow_the_weights_left(daemon, weights):
    possible = [k for k, weight in enumerate(weights) if weight]
    keys = {"dist": "categorical", "weights": weights, "distinct": "true"}
    rows = daemon.tensor(shape=(100_000, len(possible)), **keys)
    places = len(weights) ** np.arange(len(possible))
    chances = np.zeros(len(weights) ** len(possible))
    for order in itertools.permutations(possible):
        left = [Fraction(weights[k]) for k in order]
        chances[order @ places] = math.prod(w / sum(left[at:]) for at, w in enumerate(left))
    assert_follows(rows @ places, chances)


@pytest.mark.parametrize(
    ("high", "length", "exponent"), [(64, 8, 1), (256, 8, 2.5), (1024, 1024, 1), (700, 40, 30)]
)
def test_each_pick_of_a_zipf_row_follows_the_weights_left(daemon, high, length, exponent):
    """A pick's place in the remaining weights, jittered within its own weight, is uniform."""
    keys = {"dist": "zipf", "high": high, "exponent": exponent, "distinct": "true"}
    rows = daemon.tensor(shape=(1500, length), **keys)
    assert_distinct(rows)
    each, jitter = np.arange(len(rows)), np.random.default_rng(0)
    for column in (0, 1, length // 2, length * 9 // 10, length - 2):
        left = np.tile(np.arange(1.0, high + 1) ** -exponent, (len(rows), 1))
        np.put_along_axis(left, rows[:, :column], 0, 1)
        sums, pick = left.cumsum(1), rows[:, column]
        place = (sums[each, pick] - jitter.random(len(rows)) * left[each, pick]) / sums[:, -1]
        assert stats.kstest(place, "uniform").pvalue > UNLIKELY


def test_distinct_rows_match_the_model(daemon):
    weights = [0.7**k * (k % 5 > 0) for k in range(256)]
    races = set()
    for model, length, keys in [
        (reference.Categorical(weights, distinct=True), 6, {"weights": weights}),
        (reference.Categorical(weights, distinct=True), 204, {"weights": weights}),
        (reference.Zipf(64, 2), 8, {"high": 64, "exponent": 2}),
        (reference.Zipf(1024, 1), 1024, {"high": 1024}),
    ]:
        rows = daemon.tensor(
            dist=model.dist, shape=(2**40, length), slice="-20:", distinct="true", seed=9, **keys
        )
        for number, row in enumerate(rows, 2**40 - 20):
            expected, had_race = model.distinct_row(number, length, seed=9)
            assert row.tolist() == expected
            races.add(had_race)
    assert races == {False, True}


# Lists and linspace


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_list_repeats_constants(daemon, dtype):
    if dtype == "bool":
        values = [1, 0, 1]
    elif dtype in INTEGERS:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1]
    else:
        values = [0.1, "-0", "nan", -448] + ["-inf"] * (dtype != "float8_e4m3fn")
    bits = [
        daemon.get({"dist": "constant", "shape": 1, "dtype": dtype, "value": v}).body
        for v in values
    ]
    for count in (1, 2, 3, 7, 255, 256):
        chosen = [k * k // 3 % len(values) for k in range(count)]
        keys = {"dist": "list", "dtype": dtype, "values": [values[k] for k in chosen]}
        for first in (0, 2**58 - 3):
            found = daemon.get({**keys, "shape": first + 2000, "slice": f"{first}:"}).body
            assert found == b"".join(bits[chosen[i % count]] for i in range(first, first + 2000))


@pytest.mark.parametrize("dtype", FLOATS)
def test_linspace_has_exact_ends_and_never_turns_back(daemon, dtype):
    info = ml_dtypes.finfo(numpy_dtype(dtype))
    most, tiny = float(info.max), float(info.smallest_subnormal)
    for start, stop in [
        (0.21436651, 0.96568555),
        (-most, most),
        (most, most / 2),
        (tiny, -most),
        (-tiny, 3 * tiny),
        (1, 1 + 2**-50),
        (-0.0, -7),
        (0.1, 0.1),
    ]:
        keys = {"dist": "linspace", "dtype": dtype, "start": start, "stop": stop}
        ends = [
            daemon.tensor(dist="constant", shape=(), dtype=dtype, value=v) for v in (start, stop)
        ]
        assert daemon.tensor(shape=(), **keys).tobytes() == ends[0].tobytes()
        for count in (2, 6, 1001, 2**59):
            head = daemon.tensor(shape=count, slice=":1001", **keys)
            tail = daemon.tensor(shape=count, slice="-1001:", **keys)
            assert [head[0].tobytes(), tail[-1].tobytes()] == [end.tobytes() for end in ends]
            for run in (head.astype(float), tail.astype(float)):
                assert (run[1:] >= run[:-1]).all() if start < stop else (run[1:] <= run[:-1]).all()


def test_linspace_is_evenly_spaced(daemon):
    def run(start, stop, count):
        keys = {"dist": "linspace", "dtype": "float64", "start": start, "stop": stop}
        return daemon.tensor(shape=count, **keys).ravel().tolist()

    assert run(-3, 46, (5, 10)) == list(range(-3, 47))
    assert run(-1, 1, 21) == [k / 10 for k in range(-10, 11)]
    assert run(-math.pi, math.pi, 99) == [-x for x in reversed(run(-math.pi, math.pi, 99))]
    for start, stop in [(0.3, 1e9), (5.5, -0.1), (-MAX, MAX), (-2e-310, -1e-300)]:
        step = (Fraction(stop) - Fraction(start)) / 996
        for k, found in enumerate(run(start, stop, 997)):
            error = abs(Fraction(found) - Fraction(start) - k * step)
            assert error <= 3 * math.ulp(max(abs(start), abs(stop)))


# Every dtype, part and back end

RANDOM = [
    {"dist": "permutation", "low": 3, "high": 120},
    {"dist": "categorical", "weights": [3, 0, 1, 2]},
    {"dist": "zipf", "high": 128, "exponent": 0.7},
    {"dist": "zipf", "high": 13, "exponent": 2, "distinct": "true"},
    {"dist": "categorical", "weights": [0.1**k for k in range(15)], "distinct": "true"},
]
KINDS = [
    *({**keys, "dtype": dtype} for keys in RANDOM for dtype in ("int8", "bfloat16", "int64")),
    {"dist": "permutation", "low": -(2**53), "high": 2**53 - 9, "dtype": "float64"},
    {"dist": "permutation", "dtype": "float32"},
    {"dist": "permutation", "high": 16, "dtype": "uint16"},
    {"dist": "zipf", "high": 2**32, "dtype": "uint32"},
    {"dist": "zipf", "high": 300, "exponent": 1.5, "distinct": "true", "dtype": "float16"},
    *({"dist": "list", "values": [1, 2, 3], "dtype": dtype} for dtype in ["uint8", *COMPLEX]),
    *({"dist": "linspace", "start": -1, "stop": 9, "dtype": dtype} for dtype in FLOATS[1:]),
]


@pytest.mark.parametrize("keys", RANDOM)
def test_every_dtype_gets_the_same_numbers(daemon, keys):
    expected = daemon.tensor(shape=(300, 13), **keys)
    assert expected.dtype == np.int64
    for dtype in COUNTS:
        assert (daemon.tensor(shape=(300, 13), dtype=dtype, **keys).astype(float) == expected).all()


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("int8", -128, 128),
        ("uint8", 0, 256),
        ("bfloat16", -256, 257),
        ("float16", -2048, 2049),
        ("uint32", 2**32 - 9, 2**32),
        ("float32", -(2**24), 9 - 2**24),
        ("float64", 2**53 - 9, 2**53 + 1),
        ("int64", -(2**63), 9 - 2**63),
        ("uint64", 2**64 - 9, 2**64),
    ],
)
def test_a_permutation_reaches_the_ends_of_its_dtype(daemon, dtype, low, high):
    row = daemon.tensor(dist="permutation", shape=high - low, low=low, dtype=dtype)
    assert sorted(map(int, row)) == list(range(low, high))


@pytest.mark.slow
@pytest.mark.parametrize("keys", KINDS)
def test_any_part_is_the_same_on_every_back_end(daemon, back_ends, keys):
    size = numpy_dtype(keys["dtype"]).itemsize
    carry = 2**32 * 16 // size // 13 - 75  # the groups' numbers pass 2^32 in these rows
    for first in (0, carry):
        spec = {**keys, "shape": (first + 150, 13), "slice": f"{first}:"}
        whole = daemon.tensor(**spec)
        for back_end in back_ends.values():
            assert back_end.get(spec).body == whole.tobytes()
            assert back_end.get({**spec, "order": "F"}).body == whole.tobytes("F")
            assert back_end.get(spec, {"Range": "bytes=37-1234"}).body == whole.tobytes()[37:1235]
            strided = back_end.get({**spec, "slice": f"{first + 5}::7,2::3"})
            assert strided.body == whole[5::7, 2::3].tobytes()
            assert back_end.get({**spec, "slice": f"{first}:,-1"}).body == whole[:, -1].tobytes()


@pytest.mark.parametrize("span", range(2, 17))
def test_short_shuffles_match_the_model_on_every_back_end(back_ends, span):
    """The slice starts inside a row, and its groups' numbers pass 2^32."""
    for length in {1, 2, span - 1, span}:
        first, count = 2**33 // length - 900 // length, 1800 // length
        spec = {"dist": "permutation", "high": span, "shape": (first + count, length)}
        indices = range(first * length, (first + count) * length)
        expected = reference.permutation(indices, length, span).astype(np.int64).tobytes()
        for back_end in back_ends.values():
            reply = back_end.get({**spec, "slice": f"{first}:"}, {"Range": "bytes=8-"})
            assert reply.body == expected[8:]


MASKED = [1e300, 0, *[1] * 254]  # all but two times share their leading bits


@pytest.mark.parametrize(
    ("model", "keys", "lengths"),
    [
        (reference.Zipf(1024, 1), {"high": 1024}, [1, 2, 3, 23, 24, 31, 32, 96, 1023, 1024]),
        (reference.Zipf(1024, 0), {"high": 1024, "exponent": 0}, [1024]),
        (reference.Zipf(257, 60), {"high": 257, "exponent": 60}, [2, 17, 18, 257]),
        (reference.Categorical(MASKED, distinct=True), {"weights": MASKED}, [17, 18, 255]),
    ],
)
def test_distinct_rows_match_the_model_on_every_back_end(back_ends, model, keys, lengths):
    """At the lengths where a CPU draws or sorts in another way. The groups' numbers pass 2^32."""
    for length in lengths:
        first = 2**33 // length - 2
        rows = np.array([model.distinct_row(first + k, length)[0] for k in range(4)])
        spec = {**keys, "dist": model.dist, "distinct": "true", "shape": (first + 4, length)}
        for back_end in back_ends.values():
            assert (back_end.get({**spec, "slice": f"{first}:"}).array() == rows).all()
            cut = back_end.get({**spec, "slice": f"{first}:,:-1:5"}).array()
            assert (cut == rows[:, :-1:5]).all()


def test_the_end_of_the_longest_distinct_row_is_the_same_on_every_back_end(back_ends):
    spec = "dist=zipf&high=1024&distinct=true&shape=3,1024&slice=:,800::37"
    assert len({back_end.get(spec).array().tobytes() for back_end in back_ends.values()}) == 1


@pytest.mark.parametrize("keys", KINDS)
def test_the_canonical_url_is_its_own(daemon, keys):
    for shape in ((4, 13), (0, 13), (4, 0)):
        first = daemon.get({**keys, "shape": shape})
        again = daemon.request("GET", first.headers["Content-Location"])
        assert (again.status, again.body) == (200, first.body)
        assert again.headers["Content-Location"] == first.headers["Content-Location"]


@pytest.mark.parametrize("values", ["01;02;03", "01,%2002,%2003", "1,0x2,0.3e1"])
def test_leading_zeros_that_are_clear_are_taken(daemon, values):
    assert daemon.get(f"shape=3&dist=list&values={values}").array().tolist() == [1, 2, 3]


def test_a_json_list_loses_no_digit_of_an_integer(daemon):
    def post(values, dtype):
        body = f'{{"shape": 2, "dist": "list", "values": {values}, "dtype": "{dtype}"}}'
        return daemon.request("POST", "/v1/tensor", body, {"Content-Type": "application/json"})

    refusal = assert_problem(post("[1, 9007199254740993.0]", "int64"), 400, "values")
    assert "loses digits" in refusal["detail"]
    assert post("[1.0, 9007199254740993]", "int64").array().tolist() == [1, 2**53 + 1]
    assert post("[1e18, 1e300]", "float64").array().tolist() == [1e18, 1e300]


def test_a_listed_value_that_vanishes_is_warned_of(daemon):
    keys = {"shape": 3, "dist": "list", "dtype": "float16"}
    warning = daemon.get({**keys, "values": [1, 1e-10, 1e-11]}).headers["Tensor-Warning"]
    assert warning.startswith("values: 1e-10 rounds to 0")
    reply = daemon.get({**keys, "values": [0, 1e-7, "nan", "inf"]})
    assert (reply.status, reply.headers["Tensor-Warning"]) == (200, None)
