"""Fit, tails and independence, on fixed seeds. Each bound is passed by chance once in 10^5."""

import itertools

import numpy as np
import pytest
from scipy import stats

N = 2_000_000
RARE = 1e-5
DISTRIBUTIONS = {
    "uniform": ({"low": -2, "high": 3}, stats.uniform(-2, 5)),
    "normal": ({"mean": 1, "stddev": 2}, stats.norm(1, 2)),
    "lognormal": ({"stddev": 0.7}, stats.lognorm(0.7)),
    "exponential": ({"rate": 4}, stats.expon(scale=0.25)),
    "truncated_normal": ({"low": -0.5, "high": 3}, stats.truncnorm(-0.5, 3)),
}


def assert_independent(a, b):
    """In a 16 x 16 table of ranks, which shows dependence that correlation would miss."""
    cells = [np.searchsorted(np.quantile(x, np.arange(1, 16) / 16), x, "right") for x in (a, b)]
    table = np.bincount(cells[0] * 16 + cells[1], minlength=256).reshape(16, 16)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    assert min(table.shape) > 1
    assert stats.chi2_contingency(table).pvalue > RARE


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_fit(daemon, dist, dtype):
    keys, exact = DISTRIBUTIONS[dist]
    values = daemon.tensor(shape=N, dist=dist, dtype=dtype, seed=11, **keys).astype(np.float64)
    edges = exact.ppf(np.arange(1, 1000) / 1000)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, values))).pvalue > RARE
    assert stats.kstest(values[:200_000], exact.cdf).pvalue > RARE


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("keys", "exact"),
    [
        ({"dist": "normal"}, stats.norm),
        ({"dist": "exponential"}, stats.expon),
        ({"dist": "truncated_normal", "low": "-inf"}, stats.norm),
    ],
)
def test_tails(daemon, keys, exact, dtype):
    values = daemon.tensor(shape=30_000_000, dtype=dtype, seed=12, **keys)
    for share in (1e-3, 1e-4, 1e-5, 1e-6):
        for count in (np.sum(values < exact.ppf(share)), np.sum(values > exact.isf(share))):
            assert stats.binomtest(int(count), values.size, share).pvalue > RARE


@pytest.mark.parametrize("high", [7, 1000, 3 * 2**30, 3 * 2**61])
def test_integers_are_even(daemon, high):
    values = daemon.tensor(shape=N, dist="randint", high=high, seed=13)
    bins = min(high, 1000) if high <= 1000 else 768
    assert stats.chisquare(np.bincount(values // (high // bins))).pvalue > RARE
    assert stats.chisquare(np.bincount(values % bins)).pvalue > RARE


def test_every_bit_is_fair(daemon):
    words = daemon.tensor(shape=[N // 4, 16], dtype="uint8", dist="bits", seed=14)
    ones = np.unpackbits(words, axis=1).sum(axis=0)
    assert stats.chi2.sf(np.sum((2.0 * ones - N // 4) ** 2 / (N // 4)), 128) > RARE


@pytest.mark.parametrize("lag", [1, 2, 3, 4, 64])
@pytest.mark.parametrize("dist", ["uniform", "normal"])
def test_neighbours_are_independent(daemon, dist, lag):
    values = daemon.tensor(shape=[N // 4 // lag, 2, lag], dist=dist, seed=15)
    assert_independent(values[:, 0].ravel(), values[:, 1].ravel())


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"seed": 0}, {"seed": 1}),
        ({"seed": 0}, {"seed": 2**32}),
        ({"stream": 0}, {"stream": 1}),
        ({"stream": 0}, {"stream": 2**32}),
        ({"seed": 1}, {"stream": 1}),
        ({"name": "layers.0.weight"}, {"name": "layers.1.weight"}),
    ],
)
def test_seeds_streams_and_names_are_independent(daemon, one, other):
    assert_independent(
        *(daemon.tensor(shape=N // 4, dist="normal", **keys) for keys in (one, other))
    )


def test_distributions_of_one_seed_are_independent(daemon):
    specs = [{"dist": dist} for dist in [*DISTRIBUTIONS, "bernoulli"]]
    specs += [{"dist": "bits", "dtype": "uint32"}, {"dtype": "int32", "high": 60000}]
    tensors = [daemon.tensor(shape=N // 8, seed=16, **spec).astype(np.float64) for spec in specs]
    for a, b in itertools.combinations(tensors, 2):
        assert_independent(a, b)
