"""The rejection samplers, written from docs/definitions.md and sharing no code with the daemon.

The model takes its logarithms, cosines and probabilities from NumPy and mpmath, and has none of the
kernels' series. So its counts are equal to theirs, and its floats agree but for the last few bits.
"""

import functools
import math
from fractions import Fraction

import mpmath
import numpy as np
import xxhash
from reference import philox, seed_and_stream


def unit(words):
    return ((words >> 12) + 0.5) * 2.0**-52


class Strings:
    def __init__(self, spec):
        seed, self.stream = seed_and_stream(spec)
        self.key = seed ^ xxhash.xxh3_64_intdigest(spec["dist"].encode())

    def halves(self, string, blocks):
        key = self.key ^ (string * 0xD8AD194648E774F1 % 2**64)
        return philox(key, blocks, self.stream).view("<u8").T

    def words(self, string, indices):
        first, second = self.halves(string, indices // 2)
        return np.where(indices % 2, second, first)


def first_accepted(string, indices, attempt):
    """`attempt` turns a string and indices into values, with NaN for those that it rejects."""
    values = np.full(len(indices), np.nan)
    for n in range(64):
        left = np.isnan(values)
        if left.any():
            values[left] = attempt(string + 4 * n, indices[left])
    return values


class Counts:
    """A binomial with p <= 1/2, or a Poisson if `trials` is None."""

    def __init__(self, trials, p, rate):
        self.trials, self.p = trials, p
        self.mean = Fraction(rate) if trials is None else trials * Fraction(p)
        self.variance = float(self.mean) * (1 - p)
        self.mode = math.floor(self.mean + Fraction(p))

    def ratio(self, k):
        if self.trials is None:
            return float(self.mean) / (k + 1)
        return max(self.trials - k, 0) * self.p / ((k + 1) * (1 - self.p))

    def weights(self):
        """The table's first count, and the weights from there."""
        first = max(self.mode - 127, 0)
        mode = self.mode - first
        heights = [0.0] * 256
        heights[mode] = 1.0
        for k in range(mode, 255):
            if heights[k] > 2**-64:
                heights[k + 1] = heights[k] * self.ratio(first + k)
        for k in range(mode, 0, -1):
            if heights[k] > 2**-64:
                heights[k - 1] = heights[k] / self.ratio(first + k - 1)
        scale = 2.0**63 / np.cumsum(heights)[-1]
        weights = [int(height * scale) for height in heights]
        weights[mode] += 2**63 - sum(weights)
        return first, weights

    def by_table(self, words):
        first, weights = self.weights()
        aliases, thresholds = np.arange(256), np.zeros(256, np.uint64)
        light = [k for k in range(256) if weights[k] < 2**55]
        heavy = [k for k in range(256) if weights[k] >= 2**55]
        while light:
            k, alias = light.pop(), heavy[-1]
            aliases[k], thresholds[k] = alias, 2 * weights[k]
            weights[alias] -= 2**55 - weights[k]
            if weights[alias] < 2**55:
                light.append(heavy.pop())
        columns = (words >> 56).astype(np.int64)
        return first + np.where(words % 2**56 < thresholds[columns], columns, aliases[columns])

    def hat(self):
        """a, b, alpha, v_r and the reach."""
        stddev = math.sqrt(self.variance)
        b = 1.15 + 2.53 * stddev
        a = -0.0873 + 0.0248 * b + 0.01 * self.p
        return a, b, (2.83 + 5.1 / b) * stddev, 0.92 - 4.2 / b, math.ceil(9 * stddev) + 20

    def _log_probability(self, k):
        """Up to a constant."""
        if self.trials is None:
            return k * mpmath.log(float(self.mean)) - mpmath.loggamma(k + 1)
        log_odds = mpmath.log(self.p / (1 - mpmath.mpf(self.p)))
        return k * log_odds - mpmath.loggamma(k + 1) - mpmath.loggamma(self.trials - k + 1)

    def heights(self, offsets):
        """P(mode + offset) / P(mode)."""
        with mpmath.workprec(128):
            log = functools.cache(self._log_probability)
            logs = [float(log(self.mode + int(j)) - log(self.mode)) for j in offsets]
        return np.exp(logs)

    def attempt(self, strings, string, indices):
        first, second = strings.halves(string, indices)
        a, b, alpha, v_r, reach = self.hat()
        u, v = unit(first) - 0.5, unit(second)
        us = 0.5 - abs(u)
        offsets = np.rint((2 * a / us + b) * u.astype(np.longdouble) + float(self.mean - self.mode))
        accepted = (us >= 0.07) & (v <= v_r)
        tested = ~accepted & (abs(offsets) <= reach)
        accepted[tested] = (v * alpha / (a / us**2 + b))[tested] <= self.heights(offsets[tested])
        return np.where(accepted, self.mode + offsets, np.nan)

    def draw(self, strings, indices):
        if self.variance <= 128:
            return self.by_table(strings.words(0, indices))
        return first_accepted(0, indices, functools.partial(self.attempt, strings)).astype(np.int64)


def poisson(strings, indices, rate=1):
    return Counts(None, 0, rate).draw(strings, indices)


def binomial(strings, indices, trials, p=0.5):
    counts = Counts(trials, min(p, 1 - p), None).draw(strings, indices)
    return counts if p <= 0.5 else trials - counts


def standard_gamma(strings, indices, shape, string):
    """A variate before its boost, and the logarithm of the boost."""
    d = shape + 2 / 3 if shape < 1 else shape - 1 / 3

    def attempt(string, indices):
        first, second = strings.halves(string, indices // 2)
        radius = np.sqrt(-2 * np.log(((first >> 24) + 0.5) / 2**40))
        angle = 2 * np.pi * (second >> 24) / 2**40
        z = radius * np.where(indices % 2, np.sin(angle), np.cos(angle))
        w = (strings.words(string, indices) % 2**24 + 0.5) / 2**24
        t = z / (3 * math.sqrt(d))
        with np.errstate(invalid="ignore"):
            h = 3 * d * (np.log1p(t) - t + t**2 / 2 - t**3 / 3)
        accepted = (w * np.minimum(1, 1 + t) > 0.75 * d * t**4) | (np.log1p(-w) < h)
        return np.where(accepted, d * (1 + t) ** 3, np.nan)

    boost = np.log(unit(strings.words(string + 2, indices))) / shape if shape < 1 else 0
    return first_accepted(string, indices, attempt), boost


def gamma(strings, indices, alpha, rate=1):
    if alpha == 1:
        return -np.log(unit(strings.words(0, indices))) / rate
    variate, boost = standard_gamma(strings, indices, alpha, 0)
    return variate * np.exp(boost - math.log(rate))


def beta(strings, indices, alpha, beta):
    x, x_boost = standard_gamma(strings, indices, alpha, 0)
    y, y_boost = standard_gamma(strings, indices, beta, 1)
    greater = np.maximum(x_boost, y_boost)
    x, y = x * np.exp(x_boost - greater), y * np.exp(y_boost - greater)
    return x / (x + y)


def student_t(strings, indices, df, mean=0, stddev=1):
    first, second = strings.halves(0, indices)
    radius = np.sqrt((df - 2) * np.expm1(-2 * np.log(unit(first)) / df))
    return mean + stddev * radius * np.cos(2 * np.pi * (second >> 12) / 2**52)


SAMPLERS = {sampler.__name__: sampler for sampler in (poisson, binomial, gamma, beta, student_t)}


def elements(spec, indices):
    """As int64 or float64."""
    keys = {key: spec[key] for key in spec.keys() - {"dist", "seed", "stream"}}
    return SAMPLERS[spec["dist"]](Strings(spec), np.asarray(indices, np.uint64), **keys)
