"""The transforms against mpmath, on random words and on those at every edge.

With `pytest -s` each test prints its worst error as a share of the bound. ACCURACY_SAMPLES sets how
many random words there are.
"""

import os
import random
import subprocess

import mpmath as mp
import numpy as np
import pytest
from harness import BUILD

SAMPLES = int(os.environ.get("ACCURACY_SAMPLES", "1000"))
WIDTHS = [32, 64]
WINDOWS = [
    (-2, 2),
    (-np.inf, np.inf),
    (0, np.inf),
    (5.5, 1e6),
    (-np.inf, -8),
    (10, np.inf),
    (-10.5, -10),
    (-1e-6, 3e-6),
    (1e-3, 1.0001e-3),
    *[(a, a + width) for a in (0.49, 0.97, 1.9, 2.77, 3.99, 5.6) for width in (1e-6, 0.02)],
]


@pytest.fixture(autouse=True)
def precision():
    with mp.workdps(70):
        yield


def words(width, count, label):
    """Random words of every magnitude, from both ends, and those around each eighth."""
    rng, top = random.Random(label), 2**width
    steps = [0, 1, 2, 255, 256, 4095, 4096, 8191]
    edges = [(k * top // 8 + s * step) % top for k in range(8) for step in steps for s in (1, -1)]
    small = [rng.getrandbits(rng.randint(1, width)) for _ in range(count // 4)]
    chosen = edges + small + [top - 1 - x for x in small]
    chosen += [rng.getrandbits(width) for _ in range(count // 2)]
    rng.shuffle(chosen)
    return chosen[: len(chosen) // 4 * 4]


def probe(width, query, inputs):
    command = [BUILD / "tests" / "probe", f"shape=1&dtype=float{width}&{query}"]
    raw = np.array(inputs, f"uint{width}").tobytes()
    out = subprocess.run(command, input=raw, capture_output=True, check=True).stdout
    return np.frombuffer(out, f"float{width}")


def unit_v(width, x):
    if width == 64:
        return (mp.mpf(x >> 12) + 0.5) / 2**52
    with mp.workprec(24):
        return mp.fadd(
            mp.fmul(+mp.mpf(x >> 1), float.fromhex("0x1.fffffep-32"), exact=True), 2**-32
        )


def ulp(width, z):
    return float(np.spacing(np.dtype(f"float{width}").type(abs(float(z)))))


def report(name, shares):
    worst = np.array(shares, float).max()  # NaN if any is, which Python's own max would drop
    print(f"\n{name}: {worst:.2f} of the bound")
    assert worst <= 1


@pytest.mark.parametrize("width", WIDTHS)
def test_normal(width):
    pairs = list(zip(words(width, 4 * SAMPLES, "r"), words(width, 4 * SAMPLES, "a"), strict=True))
    shares = []
    for (x, y), found in zip(pairs, probe(width, "dist=normal", pairs).reshape(-1, 2), strict=True):
        r = mp.sqrt(-2 * mp.log(unit_v(width, x)))
        turns = mp.mpf(y) / 2**32 if width == 32 else mp.mpf(y >> 12) / 2**52
        bound = (5e-7 if width == 32 else 1e-15) * max(1, r)
        exact = r * mp.cospi(2 * turns), r * mp.sinpi(2 * turns)
        shares += [abs(float(z) - want) / bound for z, want in zip(found, exact, strict=True)]
    report(f"float{width} normal", shares)


@pytest.mark.parametrize("width", WIDTHS)
def test_exponential(width):
    inputs, bound = words(width, 4 * SAMPLES, "e"), 3e-7 if width == 32 else 1e-15
    found = probe(width, "dist=exponential&rate=3", inputs)
    exact = [-mp.log(unit_v(width, x)) / 3 for x in inputs]
    shares = [abs(float(v) / want - 1) / bound for v, want in zip(found, exact, strict=True)]
    report(f"float{width} exponential", shares)


@pytest.mark.parametrize("width", WIDTHS)
def test_exp_is_within_two_last_places_from_underflow_to_overflow(width):
    inputs, keys = words(width, 4 * SAMPLES, "x"), f"stddev={40 if width == 32 else 300}"
    normals = probe(width, f"dist=normal&{keys}", inputs)
    found, limit = (
        probe(width, f"dist=lognormal&{keys}", inputs),
        float(np.finfo(normals.dtype).max),
    )
    exact = [mp.exp(float(z)) for z in normals]
    assert 0 in found and np.inf in found
    assert all(np.isinf(v) == (want > limit) for v, want in zip(found, exact, strict=True))
    pairs = [(v, want) for v, want in zip(found, exact, strict=True) if want < limit]
    report(f"float{width} exp", [abs(float(v) - want) / ulp(width, want) / 2 for v, want in pairs])


@pytest.mark.slow
@pytest.mark.parametrize("width", WIDTHS)
def test_truncated_normal(width):
    shares = []
    for window in WINDOWS:
        a, b = (float(np.dtype(f"float{width}").type(end)) for end in window)
        inputs = words(width, SAMPLES // 4, str(window))
        found = probe(width, f"dist=truncated_normal&low={a!r}&high={b!r}", inputs)
        below, mass = mp.ncdf(a), mp.ncdf(b) - mp.ncdf(a)
        for x, z in zip(inputs, map(float, found), strict=True):
            # The error is tiny, so one step of Newton's method measures it.
            error = (mp.ncdf(z) - below - (mp.mpf(x) + 0.5) / 2**width * mass) / mp.npdf(z)
            bound = (1e-5 if width == 32 else 1e-12) * min(b - a, max(1, abs(z))) + 8 * ulp(
                width, z
            )
            shares.append(abs(error) / bound)
    report(f"float{width} truncated_normal", shares)
