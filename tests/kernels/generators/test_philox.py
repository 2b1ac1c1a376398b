"""The daemon's values against the model of generator `philox`, and against NumPy's indexing."""

import functools
import math
import random
from fractions import Fraction

import numpy as np
import pytest
import reference
from harness import numpy_dtype
from reference import COMPLEX, FLOATS, INTEGERS, NARROW
from specs import PAIRS, assert_problem, random_slice, random_spec

WIDE = ["float32", "float64"]


def compare(spec, expected, got, parts):
    least, greatest = expected.ends(parts)
    if expected.exact:
        as_bits = f"u{got.itemsize}"
        wrong = got.view(as_bits) != least.view(as_bits)
    else:
        wrong = ~((least <= got) & (got <= greatest))
    for k in np.flatnonzero(wrong)[:1]:
        ends = f"[{least[k].item()!r}, {greatest[k].item()!r}]"
        pytest.fail(f"{spec}: part {parts[k]} is {got[k].item()!r}, not in {ends}", pytrace=False)


def check(daemon, **spec):
    """Compares a whole tensor, or the refusal of its spec. Returns the parts, or None."""
    spec = {"shape": [67], "seed": 7} | spec if "shape" not in spec else spec
    reply = daemon.get(spec)
    try:
        expected = reference.Model(spec)
    except reference.Refused:
        assert reply.status == 400, spec
        return None
    assert reply.status == 200, (spec, reply.body)
    assert reply.array().shape == tuple(spec["shape"])
    got = np.frombuffer(reply.body, numpy_dtype(expected.dtype))
    compare(spec, expected, got, np.arange(len(got)))
    return got


LARGE = {"shape": [2**18], "seed": 11}


@functools.cache
def extreme_parts(dist, dtype):
    """The parts of a LARGE tensor whose words are nearest to 0, a half and the top."""
    model, [count] = reference.Model(LARGE | {"dist": dist, "dtype": dtype}), LARGE["shape"]
    words = model.words(model.w.bits, np.arange(count, dtype=np.uint64))
    ranked = np.argsort(words.view(f"<u{model.w.bits // 8}").ravel())
    at = np.concatenate([ranked[:8], ranked[-8:], ranked[count // 2 :][:4], ranked[99::9973]])
    return np.union1d(at, at ^ 1)


def check_extremes(daemon, **spec):
    spec = LARGE | spec
    got, at = daemon.tensor(**spec), extreme_parts(spec["dist"], spec["dtype"])
    assert np.isfinite(got).all(), spec
    compare(spec, reference.Model(spec), got[at], at)


@pytest.mark.parametrize(("dist", "dtype"), PAIRS)
def test_random_specs(daemon, dist, dtype):
    rng = random.Random(f"{dist} {dtype}")
    for _ in range(6):
        assert check(daemon, **random_spec(rng, dist, dtype)) is not None


@pytest.mark.parametrize("dist", reference.DISTRIBUTIONS)
def test_parts_far_into_a_huge_tensor(daemon, dist):
    """The windows straddle element 2^32, the counter's carry for each width, and 2^53."""
    rng = random.Random(dist)
    for first in (2**32, 2**33, 2**34, 2**35, 2**36, 2**53, 2**58 + 99):
        dtype = rng.choice([name for name in reference.DISTRIBUTIONS[dist] if name != "complex128"])
        spec = random_spec(rng, dist, dtype, [3, 2**57 + 1])
        row, column = divmod(first - 9, spec["shape"][1])
        expected = reference.Model(spec)
        got = daemon.tensor(**spec, slice=f"{row},{column}:{column + 21}")
        got = got.view(numpy_dtype(expected.dtype))
        assert len(got) == 21 * expected.parts
        compare(spec, expected, got, (first - 9) * expected.parts + np.arange(len(got)))


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("dist", ["uniform", "normal", "lognormal", "exponential"])
def test_accuracy_at_extreme_words(daemon, dist, dtype):
    check_extremes(daemon, dist=dist, dtype=dtype)


WINDOWS = [
    *[(-math.inf, math.inf), (-2, 2), (0, math.inf), (-1e-3, 40), (-30, 9.9), (-0.6, 0.7)],
    *[(3, math.inf), (5.5, 1e6), (9.9, math.inf), (9.99, 10.5), (7, 8), (0.6, 0.9), (1, 1.5)],
    *[(0.5, 0.51), (1, 1.0001), (2, 2.00001), (4, 4.001), (9, 9.0001), (0.674, 0.675)],
    *[(-1e-3, 1e-3), (0, 1e-6), (-1e-20, 3e-20), (1e-10, 2e-10), (1e-30, 1e-29), (0.01, 0.0101)],
]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize(("low", "high"), WINDOWS)
def test_truncated_normal_in_tails_and_narrow_windows(daemon, dtype, low, high):
    check_extremes(daemon, dist="truncated_normal", dtype=dtype, low=low, high=high)
    check(daemon, dist="truncated_normal", dtype=dtype, low=-high, high=-low)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", WIDE)
def test_truncated_normal_in_random_windows(daemon, dtype):
    rng = random.Random(dtype)
    for _ in range(60):
        stddev = 10 ** rng.uniform(-6, 6)
        mean = rng.choice([0, stddev * rng.uniform(-10, 10)])
        a, width = rng.uniform(-9.9, 9.9), 10 ** rng.uniform(-4 if dtype == "float32" else -12, 1)
        spec = {"mean": mean, "stddev": stddev, "low": mean + a * stddev}
        spec |= {"high": mean + (a + width) * stddev, "seed": rng.getrandbits(32)}
        assert check(daemon, shape=[17], dist="truncated_normal", dtype=dtype, **spec) is not None


@pytest.mark.slow
@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
@pytest.mark.parametrize("dist", ["uniform", "truncated_normal"])
def test_bounds_a_few_values_apart(daemon, dist, dtype):
    """Here the clamps do most of the work, or leave no value and so refuse the spec."""
    rng, form = random.Random(f"{dist} {dtype}"), reference.FORMATS[reference.part_dtype(dtype)]
    outcomes = set()
    for _ in range(40):
        near = rng.choice([0, 1, -1, 2, -2, 0.1, -3.3])
        ulp = float(form.ulp(near))
        low = near + ulp * rng.choice([-2, -1, -0.75, -0.5, -0.25, 0, 0.25, 0.5])
        high = low + ulp * rng.choice([0.25, 0.5, 1, 1.25, 2, 3.5])
        spec = {"dist": dist, "dtype": dtype, "low": low, "high": high}
        got = check(daemon, shape=[24], seed=rng.randrange(99), **spec)
        outcomes.add(got is None)
        if got is not None and low < high:
            values = got.astype(np.float64)
            assert low <= values.min() and values.max() <= high, spec
            assert dist != "uniform" or values.max() < high, spec
    assert False in outcomes


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
def test_uniform_at_the_ends_of_the_dtype(daemon, dtype):
    form = reference.FORMATS[reference.part_dtype(dtype)]
    top, tiny = form.max, float(form.ulp(0))
    for low, high in [(-top, top), (-top, top / 3), (0, top), (-top, -top / 2), (top, top)]:
        assert check(daemon, dtype=dtype, low=low, high=high) is not None
    for low, high in [(0, tiny), (-tiny, tiny), (-9 * tiny, 0), (-top, tiny), (0.3, 0.3)]:
        assert check(daemon, dtype=dtype, low=low, high=high) is not None
    assert check(daemon, dtype=dtype, low=-top, high=top, int_scale=30) is not None


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_uniform_where_the_word_width_changes(daemon, dtype):
    least, end = reference.integer_range(dtype)
    for n in (1, 2, 255, 2**16, 2**16 + 1, 2**32, 2**48, 2**48 + 1, end - least - 1, end - least):
        if n <= end - least:
            assert check(daemon, dtype=dtype, low=least, high=least + n) is not None
            assert check(daemon, dtype=dtype, low=end - n, high=end, int_scale=2) is not None


@pytest.mark.slow
@pytest.mark.parametrize("dtype", reference.DTYPES[1:])
def test_storing_saturates(daemon, dtype):
    part = reference.part_dtype(dtype)
    top = reference.FORMATS[part].max if part in FLOATS else np.iinfo(part).max
    w = reference.Model({"shape": [1], "dtype": dtype}).w
    for spec in (
        {"dist": "normal", "stddev": float(top)},
        {"dist": "normal", "stddev": w.max, "int_scale": 30},
        {"dist": "lognormal", "mean": math.log(top), "stddev": 2},
        {"dist": "lognormal", "stddev": 1000},
        {"dist": "lognormal", "stddev": w.max},
        {"dist": "exponential", "rate": 1 / float(top)},
        {"dist": "exponential", "rate": float(w.ulp(0))},
    ):
        assert check(daemon, dtype=dtype, **spec).max().item() == top, spec


@pytest.mark.slow
@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
def test_wild_parameters(daemon, dtype):
    """From subnormal to huge, daemon and model refuse the same specs and agree on the rest."""
    rng, form = random.Random(dtype), reference.FORMATS[reference.part_dtype(dtype)]
    dists = [dist for dist, keys in reference.PARAMETERS.items() if keys and dist != "bernoulli"]
    refused = 0
    for dist in dists * 15:
        spec = {"shape": [2, 3], "dist": dist, "dtype": dtype, "seed": rng.randrange(999)}
        for key in reference.PARAMETERS[dist]:
            sizes = [1, form.max, form.max * rng.random(), float(form.ulp(0)) * rng.randint(1, 9)]
            sizes += [10 ** rng.uniform(-46, 39), 10 ** rng.uniform(-320, 308), rng.uniform(0, 12)]
            sign = 1 if key in ("stddev", "rate") else rng.choice([-1, 1])
            if key not in ("stop", "int_scale") and rng.random() < 0.7:
                spec[key] = sign * rng.choice(sizes)
        refused += check(daemon, **spec) is None
    assert 0 < refused < len(dists) * 10


@pytest.mark.parametrize("dtype", WIDE)
def test_subnormals_are_kept(daemon, dtype):
    small = float(np.finfo(dtype).smallest_normal) / 64
    for spec in (
        {"dist": "normal", "stddev": small},
        {"dist": "lognormal", "mean": math.log(small)},
        {"dist": "exponential", "rate": float(np.finfo(dtype).max)},
        {"dist": "truncated_normal", "stddev": small},
        {"dist": "range", "step": small / 64},
    ):
        assert np.count_nonzero(check(daemon, dtype=dtype, **spec)) > 60, spec


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_round_to_nearest_even(daemon, dtype):
    for mean, want in [(0.5, 0), (1.5, 2), (2.5, 2), (2.51, 3), (-1.5, -2), (-2.5, -2)]:
        got = daemon.tensor(shape=[35], dtype=dtype, dist="normal", mean=mean, stddev=0)
        assert set(got.tolist()) == {max(want, np.iinfo(dtype).min)}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("dist", list(reference.DISTRIBUTIONS)[1:6])
@pytest.mark.parametrize("int_scale", [0, 2, 30])
def test_int_scale(daemon, dist, dtype, int_scale):
    bounds = {"low": -2.3, "high": 3} if "low" in reference.PARAMETERS[dist] else {}
    spec = {"dist": dist, "dtype": dtype, "int_scale": int_scale, **bounds}
    check(daemon, shape=[19], **spec)
    values = daemon.tensor(shape=[5000], **spec).astype(np.float64)
    assert not (values * 2**int_scale % 1).any()
    if dtype in WIDE or int_scale < 30:  # else storing itself may give -0
        assert not np.signbit(values[values == 0]).any()


def test_bernoulli_threshold(daemon):
    """p sits on, and half a step to each side of, the very word that decides an element."""
    spec = {"shape": [8], "dist": "bernoulli", "dtype": "uint8", "seed": 3}
    for x in reference.Model(spec).x(32, np.arange(8, dtype=np.uint64)):
        for shift in (0, 0.25, 0.5, 0.75, 1):
            check(daemon, **spec, p=(x + shift) / 2**32)
    assert not check(daemon, **spec, p=1e-300).any()
    assert not check(daemon, **spec, p=0).any()
    assert check(daemon, **spec, p=1).all()


@pytest.mark.parametrize("dtype", reference.DTYPES[1:])
def test_patterns_reach_the_ends_of_the_dtype_and_no_further(daemon, dtype):
    if dtype in INTEGERS:
        least, end = reference.integer_range(dtype)
        top, span, past = end - 1, end - 1 - least, end - least
    else:
        top = reference.FORMATS[reference.part_dtype(dtype)].max
        least, span, past = 0, top, min(top * 1.001, reference.F64.max)
    for step, fits in ((span, True), (past, past == span)):
        for spec in (
            {"dist": "range", "shape": [2], "start": least, "step": step},
            {"dist": "linear", "shape": [3, 2, 1], "offset": least, "delta_row": step},
            {"dist": "linear", "shape": [2], "offset": least, "delta_column": step, "delta_row": 1},
        ):
            assert (check(daemon, dtype=dtype, **spec) is not None) == fits, spec
    assert check(daemon, dtype=dtype, dist="range", shape=[2], start=top, step=-span) is not None
    # The first and last values fit; only another corner does not.
    corner = {"offset": top, "delta_row": -(top // 2), "delta_column": top // 2}
    assert check(daemon, dtype=dtype, dist="linear", shape=[2, 2], **corner) is None


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
@pytest.mark.parametrize("value", ["nan", "inf", "-inf", "-0.0"])
def test_special_constants(daemon, dtype, value):
    reply = daemon.get({"shape": [19], "dtype": dtype, "dist": "constant", "value": value})
    if dtype == "float8_e4m3fn" and "inf" in value:
        assert_problem(reply, 400, "value")
    else:
        assert reply.body == np.full(19, float(value)).astype(numpy_dtype(dtype)).tobytes()


def test_stop_gives_the_length(daemon):
    rng = random.Random(1)
    for _ in range(150):
        start, steps = rng.randint(-(10**6), 10**6), rng.randint(-2, 40)
        step = rng.choice([-1, 1]) * rng.randint(2, 999)
        stop = start + steps * step + rng.choice([-1, 0, 0, 1])
        want = range(start, stop, step)
        whole = {"start": start, "stop": stop, "step": step}
        assert daemon.tensor(dist="range", dtype="int32", **whole).tolist() == list(want)
        # Typed as decimals, the same numbers give the same length despite their rounding.
        places = rng.randint(1, 6)
        decimal = {key: float(Fraction(value, 10**places)) for key, value in whole.items()}
        assert daemon.tensor(dist="range", dtype="float64", **decimal).shape == (len(want),), (
            decimal
        )


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize(
    "spec",
    [
        {"dist": "normal"},
        {"dist": "normal", "stddev": 300, "int_scale": 1},
        {"dist": "normal", "stddev": 1e-5},
        {"dist": "lognormal", "stddev": 30},
        {"dist": "exponential", "rate": 0.01},
        {"dist": "range", "start": -200, "step": 2**-9},
        {"dist": "linear", "offset": 1 + 2**-11, "delta_row": 2**-11, "delta_column": 2**-32},
    ],
    ids=str,
)
def test_narrow_floats_are_float32_rounded(daemon, dtype, spec):
    wide = daemon.tensor(shape=[401, 499], **spec)
    top = reference.FORMATS[dtype].max
    want = np.clip(wide, -top, top).astype(numpy_dtype(dtype))
    got = daemon.tensor(shape=[401, 499], dtype=dtype, **spec)
    np.testing.assert_array_equal(got.view(np.uint8), want.view(np.uint8))


@pytest.mark.parametrize("server", ["daemon", "standin"])
@pytest.mark.parametrize("dist", reference.DISTRIBUTIONS)
def test_slices_and_orders_are_numpys(request, server, dist):
    server, rng = request.getfixturevalue(server), random.Random(dist)
    shapes = [[7, 13], [5, 1, 67], [3, 4, 5, 6], [2, 3, 1, 2, 3, 2], [130, 3], [301, 1031]]
    for shape in shapes:
        spec = random_spec(rng, dist, rng.choice(reference.DISTRIBUTIONS[dist]), shape)
        whole = server.tensor(**spec)
        assert server.get({**spec, "order": "F"}).body == whole.tobytes("F"), spec
        for _ in range(8):
            text, index = random_slice(rng, shape)
            part = {**spec, "slice": text, "order": rng.choice("CF")}
            reply, want = server.get(part), np.asarray(whole[index])
            assert reply.array().shape == want.shape, part
            same = reply.body == want.tobytes(part["order"])
            assert same, part
