"""float8_e4m3fnuz, float8_e5m2fnuz and float8_e8m0fnu, against ml_dtypes' casts."""

import numpy as np
import pytest
from harness import numpy_dtype

FNUZ = ["float8_e4m3fnuz", "float8_e5m2fnuz"]
E8M0 = "float8_e8m0fnu"
DTYPES = [*FNUZ, E8M0]


def values_of(dtype):
    """Every finite value, ascending."""
    every = np.arange(256, dtype=np.uint8).view(numpy_dtype(dtype)).astype(np.float64)
    return np.sort(every[np.isfinite(every)])


def saturated(values, dtype):
    every = values_of(dtype)
    return np.clip(values, every[0], every[-1]).astype(np.float32).astype(numpy_dtype(dtype))


def around_ties(dtype):
    """Each value of the dtype and each midpoint, with the float32 on either side of it."""
    every = values_of(dtype)
    points = np.concatenate([every, (every[:-1] + every[1:]) / 2]).astype(np.float32)
    near = np.concatenate([np.nextafter(points, -np.inf), points, np.nextafter(points, np.inf)])
    return near[np.abs(near) <= every[-1]]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "spec",
    [
        "dist=normal",
        "dist=normal&stddev=1e-4",
        "dist=normal&stddev=1e5",
        "dist=normal&stddev=1e-38",
        "dist=normal&stddev=9&int_scale=1",
        "dist=lognormal&stddev=40",
        "dist=exponential&rate=0.01",
        "dist=gamma&alpha=0.05",
        "dist=beta&alpha=0.1&beta=0.1",
        "dist=student_t&df=3",
        "dist=bernoulli",
        "dist=bernoulli&p=1",
        "dist=range&start=-200&step=0.015625",
        "dist=linear&offset=-3&delta_row=0.5&delta_column=-0.125",
        "dist=identity",
    ],
)
def test_a_tensor_is_the_float32_one_rounded(back_ends, dtype, spec):
    spec += "&shape=101,203&seed=5"
    expected = saturated(back_ends["scalar"].get(spec).array(), dtype).tobytes()
    for name, daemon in back_ends.items():
        assert daemon.get(f"{spec}&dtype={dtype}").content == expected, name


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_planner_and_the_store_round_ties_alike(daemon, dtype):
    values = np.sort(around_ties(dtype))
    smallest = values[np.argsort(np.abs(values))[:16]]
    for value in np.concatenate([smallest, values[::37], values[-6:]]).tolist():
        expected = saturated([value], dtype).tobytes()
        assert (
            daemon.tensor(shape=1, dtype=dtype, dist="constant", value=value).tobytes() == expected
        )
        assert daemon.tensor(shape=1, dtype=dtype, dist="range", start=value).tobytes() == expected


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES)
def test_pytorch_rounds_as_ml_dtypes_does(dtype):
    torch = pytest.importorskip("torch")
    values = around_ties(dtype)
    if dtype == E8M0:  # PyTorch rounds up all that lies between the two least powers
        values = values[values >= 1.5 * 2.0**-127]
    theirs = torch.from_numpy(values).to(getattr(torch, dtype)).view(torch.uint8)
    assert theirs.numpy().tobytes() == saturated(values, dtype).tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dist", ["uniform", "truncated_normal"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (0.3, 2), (-2, 0.25)])
def test_bounded_values_stay_inside(daemon, dtype, dist, low, high):
    spec = {"shape": 20000, "dist": dist, "low": low, "high": high}
    every = values_of(dtype)
    inside = every[(every >= low) & (every < high if dist == "uniform" else every <= high)]
    expected = saturated(np.clip(daemon.tensor(**spec), inside[0], inside[-1]), dtype)
    assert daemon.tensor(**spec, dtype=dtype).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("dtype", "spec", "code"),
    [
        *[(dtype, "dist=constant&value=nan", 0x80) for dtype in FNUZ],
        *[(dtype, "dist=constant&value=-0.0", 0) for dtype in FNUZ],
        *[(dtype, "dist=constant&value=-1e-30", 0) for dtype in FNUZ],
        *[(dtype, "low=-1e-30&high=-1e-30", 0) for dtype in FNUZ],
        (E8M0, "dist=constant&value=nan", 0xFF),
        (E8M0, "dist=constant", 0),
        (E8M0, "dist=constant&value=-3", 0),
        (E8M0, "dist=constant&value=3", 129),
        (E8M0, "dist=constant&value=6", 130),
        (E8M0, "low=-2&high=-1", 0),
        (E8M0, "low=0&high=1e-40", 0),
    ],
)
def test_zeros_nan_and_the_least_power_of_two(daemon, dtype, spec, code):
    assert daemon.get(f"shape=9&dtype={dtype}&{spec}").content == bytes([code] * 9)


@pytest.mark.parametrize("dtype", DTYPES)
def test_json_decodes_every_code(daemon, dtype):
    spec = {"shape": 4000, "dist": "bits", "dtype": dtype}
    raw = daemon.tensor(**spec)
    assert len(set(raw.tobytes())) == 256
    listed = np.array(daemon.get(spec | {"format": "json"}).json()["data"], np.float64)
    np.testing.assert_array_equal(listed.astype(np.float32), raw.astype(np.float32))
