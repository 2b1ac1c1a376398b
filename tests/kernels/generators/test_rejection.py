"""Poisson, binomial, gamma, beta and Student's t: against SciPy, the model, and themselves."""

import math

import ml_dtypes
import numpy as np
import pytest
import reference_rejection
from harness import numpy_dtype, query
from scipy import special, stats

M = 1_000_000
# The seeds are fixed. A right sampler would fail one of these checks at one seed in a hundred.
LEAST_P = 2e-5
MOST_Z = 4.5


def poisson(rate):
    return {"dist": "poisson", "rate": rate}


def binomial(trials, p):
    return {"dist": "binomial", "trials": trials, "p": p}


def gamma(alpha, rate=1):
    return {"dist": "gamma", "alpha": alpha, "rate": rate}


def beta(alpha, beta):
    return {"dist": "beta", "alpha": alpha, "beta": beta}


def student_t(df, mean=0, stddev=1):
    return {"dist": "student_t", "df": df, "mean": mean, "stddev": stddev}


def each(specs):
    return pytest.mark.parametrize("spec", specs, ids=query)


COUNTS = [
    *map(poisson, [1e-4, 0.5, 1, 9.99, 37.5, 128, 128.001, 1000, 123456.7, 1e9, 1e13, 9e15]),
    *(binomial(trials, 0.5) for trials in [1, 2, 255, 512, 513, 10**6 + 1, 2**53]),
    *(binomial(trials, p) for trials in [20, 1000, 10**7] for p in [0.003, 0.3, 0.83]),
    binomial(2**53, 1e-15),
    binomial(2**53, 1e-13),
    binomial(2**53 - 1, 1 - 2**-50),
    binomial(2**53 - 1, 1 - 2**-43),
    binomial(2**53 - 1, 0.1),
]
REALS = [
    *map(gamma, [0.02, 0.3, 0.999, 1, 1.001, 2, 7.5, 1000, 1e5]),
    gamma(0.5, 1e-200),
    gamma(1, 0.25),
    gamma(3, 1e200),
    *(beta(*shapes) for shapes in [(0.5, 0.5), (1, 1), (2, 5), (0.02, 3), (40, 0.7), (0.1, 0.9)]),
    beta(1e5, 3e5),
    beta(0.5, 1e9),
    *map(student_t, [2 + 1e-12, 2.1, 3, 5, 30, 1e4, 1e12]),
    student_t(4, -7, 0.02),
]
# One for each path through the kernels.
METHODS = [
    poisson(3),
    poisson(130),
    binomial(40, 0.9),
    binomial(1000, 0.7),
    gamma(0.3, 2),
    gamma(1, 2),
    gamma(1.2),
    beta(0.4, 2),
    beta(2, 1),
    student_t(3, 1, 2),
]


def sample(daemon, spec, count=M, dtype="float64"):
    seed = sum(query(spec).encode())  # so that no two specs share their luck
    return daemon.tensor(shape=count, dtype=dtype, seed=seed, **spec)


def scipy_distribution(spec):
    keys = list(spec.values())[1:]
    if spec["dist"] == "poisson":
        return stats.poisson(*keys)
    if spec["dist"] == "binomial":
        return stats.binom(*keys)
    if spec["dist"] == "gamma":
        return stats.gamma(spec["alpha"], scale=1 / spec["rate"])
    if spec["dist"] == "beta":
        return stats.beta(*keys)
    df, mean, stddev = keys
    return stats.t(df, mean, stddev * math.sqrt((df - 2) / df))


def assert_fits(values, edges, cdf):
    """Chi-square over the bins that the edges part, and then each tail by itself."""
    below = np.searchsorted(np.sort(values), edges, side="right")
    expected = np.diff(cdf, prepend=0, append=1) * len(values)
    found = np.diff(below, prepend=0, append=len(values))
    assert stats.chisquare(found, expected).pvalue > LEAST_P
    for end in (0, -1):
        assert (
            stats.binomtest(found[end], len(values), expected[end] / len(values)).pvalue > LEAST_P
        )


def assert_mean(values, mean):
    assert abs(values.mean() - mean) < MOST_Z * values.std() / math.sqrt(len(values))


TAIL = np.array([2e-5, 1e-4, 1e-3, 3e-3])
QUANTILES = np.concatenate([TAIL, np.arange(1, 100) / 100, 1 - TAIL[::-1]])


@each(COUNTS)
def test_counts_follow_their_distribution(daemon, spec):
    counts = sample(daemon, spec, dtype="int64")
    if spec.get("p", 0) > 0.5:  # SciPy's moments lose their digits this close to 2^53
        counts, spec = spec["trials"] - counts, binomial(spec["trials"], 1 - spec["p"])
    exact = scipy_distribution(spec)
    mean, stddev = exact.mean(), exact.std()
    if stddev < 100:
        edges = np.arange(int(mean + 6 * stddev) + 2)
        cdf = exact.cdf(edges)
        wanted = (cdf > 1e-5) & (cdf < 1 - 1e-5)
        edges, cdf = edges[wanted], cdf[wanted]
    else:
        edges = np.floor(mean + stddev * special.ndtri(QUANTILES))
        # SciPy's tails are wrong for the largest, which are normal to a few parts in 10^5.
        cdf = exact.cdf(edges) if stddev < 1e4 else special.ndtr((edges - mean + 0.5) / stddev)
    assert_fits(counts, edges, cdf)
    z = (counts - mean) / stddev
    assert_mean(z, 0)
    if spec != binomial(1, 0.5):  # whose squares are all 1
        assert_mean(z**2, 1)
    if stddev > 100:  # no low digit is lost
        assert stats.chisquare(np.bincount(counts % 64)).pvalue > LEAST_P


@pytest.mark.parametrize("variance", [128.001, 129.7, 200, 1000, 1e5, 1e9, 2e15])
@pytest.mark.parametrize("p", [0, 1e-9, 0.1, 0.37, 0.5])
def test_the_hat_lies_above_the_pmf_and_the_squeeze_below(p, variance):
    """That makes the rejection exact, which no sample of a practical size could show."""
    if p == 0 or variance / p > 2**52:
        counts = reference_rejection.Counts(None, 0, variance)
    else:
        counts = reference_rejection.Counts(math.ceil(variance / p / (1 - p)), p, None)
    a, b, alpha, v_r, reach = counts.hat()
    offsets = np.unique(np.rint(np.linspace(-reach, reach, 500)))
    heights = counts.heights(offsets)
    for side in (-0.5, 0.5):  # the ends of the values of u that give each offset
        x = abs(offsets + side - float(counts.mean - counts.mode))
        middle = 2 * a + b / 2 + x
        us = 0.5 - x / (middle + np.sqrt(middle**2 - 2 * b * x))
        chance = heights * (a / us**2 + b) / alpha
        assert chance.max() <= 1
        assert chance[us >= 0.07].min() >= v_r


@each([poisson(1e-9), poisson(7.3), poisson(128), binomial(512, 0.5), binomial(10**6, 1e-4)])
def test_a_table_holds_the_whole_distribution(spec):
    counts = reference_rejection.Counts(spec.get("trials"), spec.get("p", 0), spec.get("rate"))
    first, weights = counts.weights()
    exact = scipy_distribution(spec)
    assert exact.cdf(first - 1) + exact.sf(first + 255) < 2**-63
    expected = exact.pmf(first + np.arange(256))
    np.testing.assert_allclose(np.array(weights) / 2**63, expected, rtol=1e-11, atol=2**-63)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@each(REALS)
def test_reals_follow_their_distribution(daemon, spec, dtype):
    if dtype == "float32" and not 1e-30 < spec.get("rate", 1) < 1e30:
        assert daemon.get({"shape": 1, **spec}).status == 400
        return
    exact = scipy_distribution(spec)
    values = sample(daemon, spec, M // 2, dtype).astype(np.float64)
    assert np.isfinite(values).all()
    edges = exact.ppf(QUANTILES)
    if dtype == "float32":  # an edge goes half way between two values, where rounding parts them
        low = np.unique(edges.astype(dtype))
        edges = (low.astype(np.float64) + np.nextafter(low, np.float32(np.inf))) / 2
    edges = edges[(exact.cdf(edges) > 0) & (exact.cdf(edges) < 1)]
    assert_fits(values, edges, exact.cdf(edges))
    if spec.get("df", math.inf) > 4 and spec.get("rate", 1) == 1:
        z = (values - exact.mean()) / exact.std()
        assert_mean(z, 0)
        assert_mean(z**2, 1)


@pytest.mark.parametrize(
    ("spec", "mean", "stddev"),
    [
        (gamma(1e12), 1e12, 1e6),
        (gamma(1e22, 1e22), 1, 1e-11),
        (beta(1e20, 1e20), 0.5, 1 / math.sqrt(8e20)),
        (student_t(1.7e308), 0, 1),
    ],
)
def test_huge_shapes_are_normal(daemon, spec, mean, stddev):
    assert_fits((sample(daemon, spec) - mean) / stddev, special.ndtri(QUANTILES), QUANTILES)


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        (poisson(0), 0),
        (poisson(-0.0), 0),
        (poisson(5e-324), 0),
        (binomial(0, 0.7), 0),
        (binomial(2**53, 0), 0),
        (binomial(2**53, 1), 2**53),
        (binomial(7, 5e-324), 0),
        (gamma(5e-324, 5e-324), 0),
        (gamma(1.7e308), 1.7e308),
        (beta(1.7e308, 1.7e308), 0.5),
        (beta(5e-324, 1.7e308), 0),
        (beta(1.7e308, 5e-324), 1),
        (student_t(3, 1.5, 0), 1.5),
    ],
)
def test_specs_that_leave_one_value(daemon, spec, value):
    assert sample(daemon, spec, 5000).tobytes() == np.full(5000, float(value)).tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tiny_shapes(daemon, dtype):
    values = sample(daemon, gamma(0.001), dtype=dtype)
    assert values.min() >= 0
    assert abs((values > 0.01).mean() - 0.0040) < 0.0003
    values = sample(daemon, beta(0.0001, 0.0001), dtype=dtype)
    assert values.min() >= 0 and values.max() <= 1
    assert abs((values < 0.001).mean() - 0.5) < 0.003
    assert abs((values > 0.999).mean() - 0.5) < 0.003


@pytest.mark.parametrize("least", [1e-30, 5e-324])
def test_a_beta_of_tiny_shapes_is_a_coin(daemon, least):
    values = sample(daemon, beta(least, 3 * least))
    assert set(np.unique(values)) == {0, 1}
    assert_mean(values, 0.25)


def test_a_small_rate_keeps_values_from_underflowing(daemon):
    edges = 10.0 ** np.arange(-300, 300, 50)
    # Near 0, the CDF is (rate x)^alpha / Gamma(alpha + 1).
    cdf = np.exp(0.001 * (np.log(edges) + math.log(1e-300))) / special.gamma(1.001)
    assert_fits(sample(daemon, gamma(0.001, 1e-300)), edges, cdf)


def test_poisson_of_a_thousand(daemon):
    counts = daemon.tensor(shape=M, dist="poisson", rate=1000)
    assert counts.dtype == np.int64
    assert abs(counts.mean() - 1000) < 0.13
    assert abs(counts.var() - 1000) < 6


@each(METHODS)
def test_neighbours_and_nearby_seeds_are_independent(daemon, spec):
    def classes(**keys):
        values = daemon.tensor(shape=M // 4, **spec, **keys)
        edges = np.unique(np.quantile(values, np.arange(1, 8) / 8))
        return np.searchsorted(edges, values)

    ours = classes()
    others = [np.roll(ours, lag) for lag in (1, 2, 3, 4, 64, 768)]
    others += [classes(seed=1), classes(seed=4), classes(stream=1)]
    for other in others:
        table = np.bincount(8 * ours + other, minlength=64).reshape(8, 8)
        table = table[table.any(axis=1)][:, table.any(axis=0)]
        assert stats.chi2_contingency(table).pvalue > LEAST_P


@pytest.mark.parametrize("step", [0x9E3779B97F4A7C15, 0x9E3779B9, 0xBB67AE85 << 32, 1 << 32])
def test_seeds_spaced_by_a_usual_constant_are_independent(daemon, step):
    """A beta reads the most strings, and two seeds that shared some would mirror each other."""
    seeds = [k * step % 2**64 for k in range(5)]
    samples = [daemon.tensor(shape=10_000, **beta(0.9, 0.9), seed=seed) for seed in seeds]
    assert abs(np.corrcoef(samples) - np.eye(5)).max() < MOST_Z / math.sqrt(10_000)


@each(
    [poisson(1e-50), gamma(1e-60, 1e-60), gamma(1e300, 1e300), beta(1e-60, 1e-60), student_t(1e300)]
)
def test_parameters_need_not_fit_float32(daemon, spec):
    expected = sample(daemon, spec, 100).astype(np.float32)
    np.testing.assert_array_equal(sample(daemon, spec, 100, "float32"), expected)


@each(COUNTS + REALS)
def test_the_manual_defines_the_values(daemon, spec):
    spec = {**spec, "seed": 2**63 + 5, "stream": 2**40 + 1}
    start, count = 2**33 - 1001, 2000
    found = daemon.tensor(shape=2**40, slice=f"{start}:{start + count}", dtype="float64", **spec)
    expected = reference_rejection.elements(spec, start + np.arange(count))
    if expected.dtype == np.int64:
        np.testing.assert_array_equal(found, expected)
    else:
        margin = 1e-14 if spec["dist"] == "student_t" else 1e-320
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=margin)


@each([poisson(20), poisson(1000), binomial(127, 0.99), binomial(2048, 0.6)])
def test_every_dtype_gives_the_same_counts(daemon, spec):
    expected = sample(daemon, spec, 5000, "int64")
    dtypes = ["int16", "uint16", "int32", "uint32", "uint64", "float16", "float32", "float64"]
    if expected.max() < 128:
        dtypes += ["int8", "uint8", "bfloat16"]
    for dtype in dtypes:
        np.testing.assert_array_equal(sample(daemon, spec, 5000, dtype).astype(np.int64), expected)


@each([gamma(0.3), gamma(3, 0.01), beta(0.4, 2), student_t(2.5, 0, 400)])
def test_narrower_floats_are_rounded(daemon, spec):
    single = sample(daemon, spec, 5000, "float32")
    np.testing.assert_array_equal(single, sample(daemon, spec, 5000).astype(np.float32))
    for dtype in ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]:
        limit = float(ml_dtypes.finfo(numpy_dtype(dtype)).max)
        expected = single.clip(-limit, limit).astype(numpy_dtype(dtype))
        assert sample(daemon, spec, 5000, dtype).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@each(METHODS)
def test_any_part_is_that_of_the_whole_on_every_back_end(daemon, back_ends, spec, dtype):
    spec = {**spec, "dtype": dtype, "shape": (70, 131)}
    whole = daemon.tensor(**spec)
    # The element, the block of its word, and its group each pass 2^32 in one of these.
    far = [
        {**spec, "shape": 2**40, "slice": f"{carry - 1000}:{carry + 2000}"}
        for carry in (2**32, 2**33, 2**34)
    ]
    far_wholes = [daemon.tensor(**window) for window in far]
    for other in back_ends.values():
        assert other.get(spec).content == whole.tobytes()
        assert other.get({**spec, "slice": "3:,5:120"}).content == whole[3:, 5:120].tobytes()
        assert other.get({**spec, "slice": "::3,1::7"}).content == whole[::3, 1::7].tobytes()
        assert other.get({**spec, "order": "F"}).content == whole.tobytes("F")
        assert other.get(spec, {"Range": "bytes=13-9000"}).content == whole.tobytes()[13:9001]
        for window, expected in zip(far, far_wholes, strict=True):
            assert other.get(window).content == expected.tobytes()
            strided = {**window, "slice": window["slice"] + ":5"}
            assert other.get(strided).content == expected[::5].tobytes()


@pytest.mark.parametrize(
    ("spec", "dtype", "words"),
    [
        (gamma(2, 1e9), "float16", "rate: all or nearly all values round to 0"),
        (gamma(1, 1e4), "float8_e4m3fn", "rate: all or nearly all values round to 0"),
        (gamma(1e8, 1e8), "bfloat16", "alpha: all or nearly all values round to 1"),
        (gamma(3, 0.007), "float8_e4m3fn", "dtype: a quarter or more"),
        (beta(2, 1e10), "float16", "beta: all or nearly all values round to 0"),
        (beta(1e5, 2), "bfloat16", "alpha: all or nearly all values round to 1"),
    ],
)
def test_values_that_the_dtype_loses_are_warned_of(daemon, spec, dtype, words):
    reply = daemon.get({"shape": 10_000, "dtype": dtype, **spec})
    assert reply.headers["Tensor-Warning"].startswith(words)
    _, counts = np.unique(reply.array().astype(np.float32), return_counts=True)
    assert counts.max() > (2500 if "quarter" in words else 9500)


@each(REALS)
def test_specs_that_the_dtype_holds_get_no_warning(daemon, spec):
    reply = daemon.get({"shape": 1, "dtype": "float64", **spec})
    assert (reply.status, reply.headers["Tensor-Warning"]) == (200, None)
