"""`tensorwell.tensor` and `tensorwell.fill` with NumPy and DLPack, against the daemon's bytes."""

import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int64
from fractions import Fraction

import exporters
import ml_dtypes
import numpy as np
import pytest
from checkpoints import assert_same
from exporters import Exporter, LegacyExporter, UnsignedExporter, run_python
from harness import PROGRAMS, ROOT, numpy_dtype

import tensorwell
from tensorwell._tables import DTYPES

JUNK = 0xA5


@pytest.fixture(scope="module")
def client(daemon):
    with tensorwell.Client(daemon.url) as opened:
        yield opened


@pytest.mark.parametrize(
    ("shape", "spec"),
    [
        ((3, 4), {}),
        (7, {"distribution": "randn", "MU": 0.1, "sigma": 1e-3, "seed": -1, "unset": None}),
        ("2x3", {"dist": "randint", "low": -(2**63), "high": 2**63, "seed": 2**64 - 1}),
        ([5], {"dtype": np.uint64, "low": 2.0**63, "high": 2.0**64, "stream": 2.0**60}),
        (np.array([2, 2]), {"dtype": np.dtype("f8"), "low": np.float32(0.1), "seed": np.int8(3)}),
        ((4,), {"dtype": ml_dtypes.bfloat16, "high": Fraction(1, 3), "seed": True}),
        ((), {"dist": "constant", "value": -0.0}),
        ((2,), {"dist": "constant", "value": float("nan")}),
        ((2,), {"dist": "constant", "value": 5e-324, "dtype": "double"}),
        ((0, 3), {"name": "größe = a&b"}),
        ((6, 5, 4), {"slice": np.s_[1::2, ..., -1], "seed_bytes": bytes(range(20))}),
        ((3, 5), {"order": "F", "format": "raw", "device": "cpu"}),
        (None, {"dist": "range", "stop": 10, "slice": slice(2, 5)}),
        ((3000,), {"generator": "torch-cuda", "gpu": "a100", "dist": "normal", "seed": 7}),
        ("/v1/tensor?shape=3,4&dist=normal&stddev=2&format=npy", {"seed": 5}),
        ("http://host/v1/tensor?shape=3&dist=normal&stddev=2", {"dist": "uniform", "high": 0.3}),
    ],
)
def test_a_tensor_is_the_clients(client, shape, spec):
    made, expected = tensorwell.tensor(shape, **spec), client.tensor(shape, **spec)
    assert_same(made, expected)
    assert made.strides == expected.strides
    assert made.flags.writeable and made.flags.owndata


@pytest.mark.parametrize(
    "spec",
    [
        {"sed": 1},
        {"scale": 2},
        {"std": 1, "sigma": 1, "dist": "normal"},
        {"SHAPE": 2},
        {"seed": 1.5},
        {"seed": 2**64},
        {"seed": [1]},
        {"low": 1j},
        {"high": float("inf")},
        {"name": 5},
        {"name": "a\0b"},
        {"dist": 3},
        {"dtype": "float"},
        {"dtype": np.dtype(">f4")},
        {"slice": 1.0},
        {"seed_bytes": 12},
        {"format": "npy"},
    ],
)
def test_an_error_is_the_clients(client, spec):
    out = np.zeros(3, np.float32)
    errors = []
    for call in client.tensor, tensorwell.tensor, lambda *a, **k: tensorwell.fill(out, *a, **k):
        with pytest.raises(tensorwell.SpecError) as caught:
            call(3, **spec)
        errors.append((caught.value.field, caught.value.message))
    assert errors[0] == errors[1] == errors[2]
    assert not out.any()


def test_a_shape_may_be_an_iterator(client):
    assert_same(tensorwell.tensor(reversed((2, 3))), client.tensor(reversed((2, 3))))


def test_an_error_may_cut_what_it_quotes_in_mid_character():
    with pytest.raises(tensorwell.SpecError, match="dist: 'é+-\ufffd' is unknown"):
        tensorwell.tensor(3, dist="é" * 29 + "-é")


@pytest.mark.parametrize("shape", [-1, (2, -1), (2**63,), (2**64, 0), (1,) * 33, (2, 1.5), [None]])
def test_a_bad_shape_is_refused_as_by_the_client(client, shape):
    messages = set()
    for call in client.tensor, tensorwell.tensor:
        with pytest.raises(tensorwell.SpecError) as caught:
            call(shape)
        messages.add(caught.value.message)
    assert len(messages) == 1


def test_a_string_that_is_not_unicode_is_refused():
    with pytest.raises(tensorwell.SpecError, match="name: must be UTF-8"):
        tensorwell.tensor(3, name="\udc80")


def test_a_gpu_that_is_not_there_is_unavailable():
    with pytest.raises(tensorwell.UnavailableError):
        tensorwell.tensor(3, device="cuda:31")


def test_a_random_seed_is_drawn_each_time():
    assert (tensorwell.tensor(8, seed="random") != tensorwell.tensor(8, seed="random")).any()


def test_a_warning_is_the_clients_and_comes_before_the_fill(client):
    spec = {"dist": "constant", "value": 1e-20, "dtype": "float16"}
    out = np.ones(3, np.float16)
    with pytest.warns(tensorwell.SpecWarning) as caught:
        client.tensor(3, **spec)
        tensorwell.tensor(3, **spec)
        tensorwell.fill(out.copy(), **spec)
    assert [(str(w.message), w.filename) for w in caught] == [
        (str(caught[0].message), __file__)
    ] * 3
    with warnings.catch_warnings(), pytest.raises(tensorwell.SpecWarning):
        warnings.simplefilter("error")
        tensorwell.fill(out, **spec)
    assert out.all()


def random_view(draw, dtype, memory):
    """Any order of the axes, with gaps, either direction, and any alignment."""
    shape = [draw.choice([0, 1, 1, 2, 3, 3, 7, 7, 18]) for _ in range(draw.randrange(4))]
    strides, step, offset = [0] * len(shape), dtype.itemsize, draw.randrange(16)
    for axis in draw.sample(range(len(shape)), len(shape)):
        step += draw.choice([0, 0, 1, dtype.itemsize])
        strides[axis] = draw.choice([step, step, -step])
        if strides[axis] < 0:
            offset += step * max(shape[axis] - 1, 0)
        step *= max(shape[axis], 1)
    return np.ndarray(shape, dtype, memory, offset, strides)


@pytest.mark.parametrize("name", [name for name in DTYPES if DTYPES[name].lanes == 1])
def test_a_fill_writes_its_elements_and_nothing_else(client, name):
    for seed in range(25):
        memory, expected = np.full((2, 1 << 18), JUNK, np.uint8)
        out, twin = (
            random_view(random.Random(seed), numpy_dtype(name), m) for m in (memory, expected)
        )
        twin[...] = client.tensor(out.shape, dtype=name, seed=seed)
        assert tensorwell.fill(out, seed=seed) is out
        assert memory.tobytes() == expected.tobytes()


@pytest.mark.parametrize("spec", [{}, {"generator": "torch-cpu", "dist": "normal"}])
def test_a_fill_of_several_pieces_is_whole(client, spec):
    out = np.zeros((2101, 4202), np.float32)
    expected = client.tensor((2101, 2101), seed=1, **spec)
    assert_same(tensorwell.tensor((2101, 2101), seed=1, **spec), expected)
    assert_same(tensorwell.fill(out[:, ::2], seed=1, **spec), expected)
    assert not out[:, 1::2].any()


@pytest.mark.parametrize(
    "spec",
    [
        {"dist": "normal"},
        {"dist": "range"},
        {"dist": "identity"},
        {"shape": (2, 39, 14), "slice": "1,:,::2"},
        {"generator": "torch-cuda", "gpu": "a100"},
        {"generator": "torch-cpu"},
    ],
)
def test_a_column_major_array_gets_the_same_values(client, spec):
    out = tensorwell.fill(np.empty((39, 7), np.float32, order="F"), **spec)
    assert_same(out, client.tensor(**{"shape": (39, 7), **spec}))


@pytest.mark.parametrize("part", [None, "1::2,3:"])
@pytest.mark.parametrize("shape", [(301, 67), (3, 5, 1001)])
def test_a_new_column_major_array_of_a_sequence(client, shape, part):
    spec = {"generator": "torch-cpu", "dist": "normal", "order": "F", "slice": part}
    found = tensorwell.tensor(shape, **spec)
    assert found.flags.f_contiguous
    assert_same(found, client.tensor(shape, **spec))


@pytest.mark.parametrize("channels", [1, 3, 15, 16, 17, 70])
def test_few_or_many_channels_may_be_last(client, channels):
    for out in np.empty((2, 5, 7, channels), "f4"), np.empty((1, 35, channels), "f4"):
        view = np.moveaxis(out, -1, 1)
        for destination in view, view[0]:
            destination[...] = 0
            assert_same(
                tensorwell.fill(destination, seed=3), client.tensor(destination.shape, seed=3)
            )


def test_a_slice_or_a_url_may_say_what_goes_in(client):
    fetched = client.fetch((6, 4), dist="normal", seed="random")
    assert_same(tensorwell.fill(np.empty((6, 4), "f4"), fetched.url), fetched.array)
    assert_same(tensorwell.fill(np.empty(4, "f4"), shape=fetched.url, slice=2), fetched.array[2])
    part = tensorwell.fill(
        np.empty((3, 4), "f4"), shape=(6, 4), slice="::2", dist="normal", seed=fetched.seed
    )
    assert_same(part, fetched.array[::2])


def test_stop_may_stand_for_the_shape(client):
    for spec in {"stop": 4}, {"stop": 10, "slice": "6:"}:
        made = tensorwell.fill(np.empty(4, "f4"), dist="range", **spec)
        assert_same(made, client.tensor(dist="range", **spec))
    made = tensorwell.fill(np.empty((2, 3), "f4"), dist="range", stop=6)
    assert_same(made, client.tensor((2, 3), dist="range"))


def read_only(array):
    array.flags.writeable = False
    return array


def strided(array, shape, strides):
    return np.lib.stride_tricks.as_strided(array, shape, strides)


@pytest.mark.parametrize(
    ("make", "spec", "message"),
    [
        (read_only, {}, "out: is read-only"),
        (lambda a: strided(a, (3, 4), (0, 4)), {}, "out: .*overlap"),
        (lambda a: strided(a, (3, 4), (8, 4)), {}, "out: .*overlap"),
        (lambda a: a.view(">f4"), {}, "out: is big-endian"),
        (lambda a: a.view("S4"), {}, r"out: its dtype, \|S4, is not one of bool, "),
        (lambda a: a.view(ml_dtypes.float8_e3m4), {}, "out: its dtype, float8_e3m4"),
        (lambda a: a, {"shape": (4, 3)}, r"out: has shape \(3, 4\), but the spec gives \(4, 3\)"),
        (lambda a: a, {"slice": 0}, r"out: has shape \(3, 4\), but the spec gives \(4\)"),
        (lambda a: a, {"dtype": "int32"}, "out: has dtype float32, but the spec gives int32"),
        (lambda a: a, {"dist": "randint"}, "dtype: randint makes integers"),
        (lambda a: a, {"order": "C"}, "order: is not for fill"),
        (lambda a: a, {"shape": "/v1/tensor?shape=3,4&order=F"}, "order: is not for fill"),
        (lambda a: a.tolist(), {}, "out: must be a NumPy array, .* not list"),
        (lambda a: Exporter(a, flags=exporters.READ_ONLY), {}, "out: is read-only"),
        (lambda a: Exporter(a, flags=exporters.COPIED), {}, "out: is exported as a copy"),
        (lambda a: Exporter(a, major=2), {}, "out: is exported by DLPack 2"),
        (lambda a: Exporter(a, device=(exporters.ROCM, 0)), {}, "out: .* DLPack type 10"),
        (lambda a: Exporter(a, lanes=2), {}, "out: its dtype .* lanes 2"),
        (lambda a: Exporter(a, data=None), {}, "out: has elements, but no memory"),
        (lambda a: Exporter(a, strides=(c_int64 * 2)(2**62 + 4, 1)), {}, r"out: .*under 2\^63"),
        (lambda a: Exporter(a, strides=(c_int64 * 2)(2**61, 1)), {}, "out: .*beyond any memory"),
        (lambda a: Exporter(a, ndim=33), {}, "out: has 33 axes"),
        (lambda a: type("A", (Exporter,), {"__module__": "jaxlib._jax"})(a), {}, "read-only"),
    ],
)
def test_a_bad_destination_is_refused_and_untouched(make, spec, message):
    array = np.zeros((3, 4), np.float32)
    with pytest.raises(tensorwell.SpecError, match=message):
        tensorwell.fill(make(array), **spec)
    assert not array.any()


@pytest.mark.parametrize("kind", [Exporter, LegacyExporter])
@pytest.mark.parametrize("device", [exporters.CPU, exporters.PINNED])
def test_any_exporter_is_filled(kind, device):
    array = np.zeros((4, 6), np.float32)
    out = kind(array[::-1, ::2], device=(device, 0))
    assert tensorwell.fill(out, seed=2) is out
    assert_same(out.array, tensorwell.tensor((4, 3), seed=2))
    assert not array[:, 1::2].any()
    assert out.streams == [None]

    tensorwell.fill(kind(array[:3], strides=None, byte_offset=24), seed=3)
    assert_same(array[1:], tensorwell.tensor((3, 6), seed=3))


@pytest.mark.parametrize(
    ("dtype", "code"), [("uint8", 1), ("float16", 2), ("float32", 2), ("complex128", 5)]
)
def test_negative_strides_that_were_divided_as_unsigned(dtype, code):
    array = np.zeros((4, 5, 6), dtype)
    out = tensorwell.fill(UnsignedExporter(array[::-1, :, ::-2], code=code), seed=2)
    assert_same(out.array, tensorwell.tensor((4, 5, 3), dtype=dtype, seed=2))
    assert not array[:, :, ::2].any()


def test_an_exporters_capsule_is_released_however_the_fill_ends():
    class Wrapper:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    array = np.zeros(5, np.int16)
    out = Wrapper(array)
    references = sys.getrefcount(array)
    tensorwell.fill(out, seed=1)
    with pytest.raises(tensorwell.SpecError):
        tensorwell.fill(out, sed=1)
    assert sys.getrefcount(array) == references
    assert_same(array, tensorwell.tensor(5, dtype="int16", seed=1))


def test_threads_do_not_disturb_each_other():
    def make(seed):
        return tensorwell.tensor(50_000 * (seed % 9), dist="normal", seed=seed).tobytes()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(make, range(36))) == list(map(make, range(36)))


def test_a_forked_child_makes_the_same_tensor():
    program = """
import os, warnings, tensorwell
warnings.simplefilter("ignore", DeprecationWarning)  # about forking beside threads
before = tensorwell.tensor(1 << 22, seed=1)
if os.fork() == 0:
    os._exit(int((tensorwell.tensor(1 << 22, seed=1) != before).any()))
print(os.wait()[1])
"""
    assert run_python("-c", program, TENSORWELL_THREADS="3") == "0\n"


def test_another_thread_runs_during_a_fill_and_ctrl_c_stops_it():
    assert run_python(PROGRAMS / "endless_fill.py") == "interrupted\n"


def test_128_kib_of_stack_are_enough():
    assert 32 < int(run_python(PROGRAMS / "deepest_stack.py", TENSORWELL_THREADS="1")) < 128


def test_the_bytes_do_not_depend_on_the_float_modes():
    assert run_python(PROGRAMS / "float_modes.py") == "the same\n"


def test_importing_the_package_imports_no_framework():
    program = """
import sys, numpy, tensorwell
tensorwell.fill(tensorwell.tensor(3))
print(sorted({"torch", "jax", "cupy", "tensorflow", "ml_dtypes"} & set(sys.modules)))
"""
    assert run_python("-c", program) == "[]\n"


def test_without_the_extension_the_calls_say_what_is_missing(daemon):
    program = f"""
import tensorwell
array = tensorwell.Client({daemon.url!r}).tensor(3)
for call, argument in (tensorwell.tensor, 3), (tensorwell.fill, array):
    try:
        call(argument)
    except tensorwell.UnavailableError as error:
        print(error)
"""
    lines = run_python("-B", "-c", program, package=ROOT / "client/python/src").splitlines()
    assert len(lines) == 2
    assert all("lacks its compiled engine" in line and "C compiler" in line for line in lines)
