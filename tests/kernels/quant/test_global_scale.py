"""What `global_scale=auto` chooses, how well that suits the values, and when 1 is refused."""

import math
import re
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
import reference_quant

NVFP4 = "shape=256,512&quant=nvfp4"
GREATEST_VALUE = 448 * 6

# The scale of each is worked out from docs/definitions.md.
FITTING = [
    ("dist=uniform", 2**11),
    ("dist=uniform&low=-3e30&high=1", 2**-90),
    ("dist=normal&stddev=0.003", 2**16),
    ("dist=normal&stddev=0.02&dtype=bfloat16", 2**14),
    ("dist=normal&mean=-1e6&stddev=5", 2**-9),
    ("dist=normal&stddev=1e-30", 2**108),
    ("dist=normal&stddev=4e4&dtype=float16", 2**-5),
    ("dist=normal&stddev=3&int_scale=0", 2**7),
    ("dist=normal&stddev=1e-4&sparsity=0.9&triangle=lower&specials=0,-0", 2**21),
    ("dist=truncated_normal&stddev=1e-3", 2**20),
    ("dist=truncated_normal&stddev=1e9&low=-1e-4&high=1e-5", 2**24),
    ("dist=truncated_normal&low=9", 2**7),
    ("dist=lognormal", 2),
    ("dist=lognormal&mean=-30&stddev=2", 2**38),
    ("dist=exponential&rate=1e5", 2**23),
    ("dist=student_t&df=2.001", 2**4),
    ("dist=student_t&df=5&stddev=0.02", 2**9),
    ("dist=student_t&df=1e300&mean=-3", 2**8),
    ("dist=gamma&alpha=0.2&rate=1e4", 2**19),
    ("dist=gamma&alpha=1", 2**6),
    ("dist=gamma&alpha=1e9", 2**-19),
    ("dist=beta&alpha=0.5&beta=0.5", 2**11),
    ("dist=beta&alpha=2&beta=1e9", 2**36),
    ("dist=beta&alpha=1e308&beta=1e308", 2**12),
    ("dist=bernoulli&p=0.01", 2**11),
    ("dist=poisson&dtype=float32&rate=0.01", 2**6),
    ("dist=poisson&dtype=float32&rate=1e6", 2**-9),
    ("dist=binomial&dtype=float32&trials=5", 2**9),
    ("dist=binomial&dtype=float32&trials=1e7&p=1e-7", 2**6),
    ("dist=permutation&dtype=float32", 4),
    ("dist=permutation&dtype=float32&low=-1e6&high=0", 2**-9),
    ("dist=categorical&dtype=float16&weights=9,1,1,1", 2**9),
    ("dist=zipf&dtype=float32&high=1e7", 2**-12),
    ("dist=zipf&dtype=float32&high=1e7&exponent=3", 2**-2),
    ("dist=range&start=5&step=-1", 2**-6),
    ("dist=linear&offset=1&delta_row=-100&delta_column=40", 2**-4),
    ("dist=linspace&start=1e-6&stop=-2e-6", 2**30),
    ("dist=identity", 2**11),
    ("dist=constant&value=-2688", 1),
    ("dist=constant&value=2689", 0.5),
    ("dist=list&values=1e-9,-7e-9,0", 2**38),
]


def scale_in(url):
    return float(dict(parse_qsl(urlsplit(url).query))["global_scale"])


def chosen(daemon, keys):
    return scale_in(daemon.canonical_url(f"{NVFP4}&global_scale=auto&{keys}"))


def block_maxima(source):
    return np.abs(source.astype(np.float64)).reshape(-1, 16).max(axis=1)


@pytest.mark.parametrize("keys, scale", FITTING)
def test_no_block_clips_or_vanishes(daemon, keys, scale):
    reply = daemon.get(f"{NVFP4}&{keys}&global_scale=auto&part=dequantized")
    assert scale_in(reply.headers["Content-Location"]) == scale
    assert "global_scale" not in reply.headers.get("Tensor-Warning", "")
    source = daemon.get(f"shape=256,512&{keys}").array()
    expected = reference_quant.parts(source, "nvfp4", global_scale=scale)["dequantized"]
    assert reply.content == expected.tobytes()
    maxima = block_maxima(source)
    assert maxima.max() * scale <= GREATEST_VALUE
    assert np.array_equal(block_maxima(expected) > 0, maxima > 0)
    errors = expected.astype(np.float64) - source.astype(np.float64)
    assert np.linalg.norm(errors) < 0.12 * np.linalg.norm(source.astype(np.float64))


def test_every_distribution_is_tried(daemon):
    offered = daemon.request("GET", "/v1/info").json()["generators"]["philox"]["distributions"]
    assert {dict(parse_qsl(keys))["dist"] for keys, _ in FITTING} == set(offered) - {"bits"}


@pytest.mark.parametrize(
    "keys", ["dist=lognormal&stddev=4", "dist=zipf&dtype=float32&high=16e6&exponent=1.8"]
)
def test_a_tail_that_no_scale_spans_costs_few_blocks(daemon, keys):
    maxima = block_maxima(daemon.get(f"shape=256,512&{keys}").array()) * chosen(daemon, keys)
    assert 0 < np.mean((maxima > GREATEST_VALUE) | (maxima <= 6 * 2**-10)) < 0.01


@pytest.mark.parametrize(
    "keys, scale",
    [
        ("dist=constant", 1),
        ("dist=normal&stddev=0", 1),
        ("dist=linear", 1),
        ("dist=constant&value=1e-45", 2**127),
        ("dist=lognormal&mean=-1e30", 1),
        ("dist=lognormal&stddev=1e30", 2**-117),
        ("dist=normal&stddev=3e38&dtype=bfloat16", 2**-117),
    ],
)
def test_the_ends_of_the_range_give_a_scale_that_can_be_asked_for(daemon, keys, scale):
    reply = daemon.get(f"{NVFP4}&{keys}&global_scale=auto")
    url = reply.headers["Content-Location"]
    assert scale_in(url) == scale
    assert daemon.request("GET", url).content == reply.content


@pytest.mark.parametrize(
    "keys", ["seed=9", "part=scales", "slice=3,:4", "sparsity=2:4", "specials=max,-max,subnormal"]
)
def test_only_the_distribution_matters(daemon, keys):
    assert chosen(daemon, f"dist=normal&{keys}") == 2 ** math.floor(math.log2(GREATEST_VALUE / 7))


def test_auto_and_its_number_are_one_tensor(daemon):
    auto, number = (daemon.get(f"{NVFP4}&global_scale={scale}") for scale in ("AUTO", 2048))
    assert auto.content == number.content
    for header in "ETag", "Content-Location":
        assert auto.headers[header] == number.headers[header]


def test_an_empty_ramp_has_a_scale(daemon):
    url = daemon.canonical_url("shape=0,16&dist=range&start=2&quant=nvfp4&global_scale=auto")
    assert scale_in(url) == 1024


# Each is tried with values of x on both sides of the limit.
NEAR_THE_LIMIT = [
    ("dist=normal&stddev={x}", [0.001, 0.003, 0.0045, 0.006, 0.02, 700, 850, 1500]),
    ("dist=normal&mean={x}&stddev=100&dtype=bfloat16", [-2500, 2200, 2450]),
    ("dist=normal&stddev={x}&sparsity=0.9", [0.02, 0.2, 2, 800, 1300]),
    ("dist=normal&stddev={x}&sparsity=2:4", [0.006, 0.02]),
    ("dist=normal&stddev={x}&int_scale=8", [0.0001, 0.005, 0.02]),
    ("dist=normal&stddev={x}&int_scale=2", [0.001, 0.1]),
    ("dist=uniform&low=-{x}&high={x}", [0.006, 0.007, 0.01, 2688, 2700]),
    ("dist=truncated_normal&stddev={x}", [0.003, 0.01, 1340, 1400]),
    ("dist=truncated_normal&stddev={x}&low=2000", [210, 600]),
    ("dist=lognormal&stddev={x}", [2, 2.7, 4]),
    ("dist=lognormal&mean={x}", [-7, -6.2, -5]),
    ("dist=exponential&rate={x}", [0.002, 0.004, 150, 300]),
    ("dist=student_t&df=3&stddev={x}", [0.006, 0.02, 200, 500]),
    ("dist=student_t&df=1e300&stddev={x}", [0.004, 0.006]),
    ("dist=gamma&alpha={x}", [0.002, 0.04, 0.2, 2400, 2560]),
    ("dist=gamma&alpha=30&rate={x}", [0.015, 0.025, 5000, 6500]),
    ("dist=beta&alpha=2&beta={x}", [300, 600, 1e12]),
    ("dist=poisson&dtype=float32&rate={x}", [0.01, 2450, 2560]),
    ("dist=binomial&dtype=float32&trials={x}", [5, 5000, 5200]),
    ("dist=zipf&dtype=float32&high=1e6&exponent={x}", [1, 1.7, 2.2]),
    ("dist=permutation&dtype=float32&high={x}", [2689, 2700]),
    ("dist=categorical&dtype=float32&weights={x},1", [1, 1000]),
    ("dist=bernoulli&p={x}", [0.001]),
    ("dist=range&step={x}", [1e-8, 1e-7, 0.001, 0.01]),
    ("dist=linspace&start=-{x}&stop={x}", [0.1, 1, 2700, 3000]),
    ("dist=linear&delta_column={x}&delta_row=1e-6", [0.0001, 1, 6]),
    ("dist=constant&value={x}", [0, 0.005, 0.006, 2688, -2689]),
    ("dist=list&values={x}" + ",0" * 40, [0.001, 1, 3000]),
    ("dist=identity&seed={x}", [0]),
]


@pytest.mark.parametrize("keys, values", NEAR_THE_LIMIT)
def test_without_a_scale_it_is_refused_if_over_1_percent_of_blocks_are_lost(daemon, keys, values):
    for x in values:
        source = f"shape=1024,512&{keys.format(x=x)}"
        maxima = block_maxima(daemon.get(source).array())
        lost = 100 * np.mean((maxima > GREATEST_VALUE) | ((maxima > 0) & (maxima <= 6 * 2**-10)))
        reply = daemon.get(f"{source}&quant=nvfp4&slice=0")
        assert reply.status == (400 if lost > 1 else 200), (x, lost)
        if lost > 1:
            estimate = float(re.search(r"about ([\d.]+)%", reply.json()["detail"])[1])
            assert estimate == pytest.approx(lost, rel=0.1, abs=0.3), x
            fitted = daemon.get(f"{source}&quant=nvfp4&slice=0&global_scale=auto")
            assert f"{scale_in(fitted.headers['Content-Location']):.9g} here" in reply.body.decode()


def test_the_estimate_is_tried_on_every_distribution():
    def named(rows):
        return {dict(parse_qsl(keys))["dist"] for keys, _ in rows}

    assert named(NEAR_THE_LIMIT) == named(FITTING)
