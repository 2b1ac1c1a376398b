"""`tensorwell.verify` on the CPU. See also standin_fills.py and dtensor_ranks.py."""

import numpy as np
import pytest
from exporters import COPIED, READ_ONLY, Exporter, LegacyExporter, run_python

import tensorwell
from tensorwell import verify
from tensorwell._tables import DTYPES

SPEC = {"dist": "normal", "seed": 3}
# Of a block of shape (40, 90, 100), whose float32 values take several spans.
VIEWS = {
    "whole": lambda block: block,
    "columns": lambda block: block[:, :, 8:70],
    "reversed": lambda block: block[::-1, 1:, ::-3],
    "column-major": lambda block: block.T,
    "permuted": lambda block: block.transpose(0, 2, 1),
    "unaligned": lambda block: block.reshape(-1).view(np.uint8)[1:-3].view(np.float32),
}


def complaint(array, *shape, **spec):
    with pytest.raises(AssertionError) as caught:
        verify(array, *shape, **spec)
    return str(caught.value)


def numpys_complaint(actual, expected):
    wrong = np.argwhere(actual != expected).tolist()
    first = tuple(wrong[0])
    values = f"it is {actual[first]!s}, and should be {expected[first]!s}"
    return f"{len(wrong)} elements are wrong, and the first is at {wrong[0]}: {values}"


@pytest.mark.parametrize("view", VIEWS)
def test_any_strides_and_the_first_in_row_major_order(view):
    array = tensorwell.fill(VIEWS[view](np.zeros((40, 90, 100), np.float32)), **SPEC)
    expected = array.copy()
    assert verify(array, **SPEC) is None
    array[array > 3.3] = 0
    before = array.copy()
    assert complaint(array, **SPEC) == numpys_complaint(array, expected)
    assert np.array_equal(array, before)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_bit_of_each_byte_of_each_dtype(dtype):
    array = tensorwell.tensor((3, 5), dtype=dtype)
    verify(array, dtype=dtype)
    raw = array.view(np.uint8).reshape(3, 5, -1)
    for byte in range(array.itemsize):
        raw[2, 1, byte] ^= 1
        assert complaint(array, dtype=dtype).startswith("1 element is wrong at [2, 1]: it is")
        raw[2, 1, byte] ^= 1
    raw ^= 1
    assert complaint(array, dtype=dtype).startswith("15 elements are wrong")


def test_bytes_are_compared():
    nans = tensorwell.tensor(4, dtype="float16", specials="nan", special_rate=1)
    verify(nans, specials="nan", special_rate=1)
    nans.view(np.uint16)[3] = 0x7E01
    message = complaint(nans, specials="nan", special_rate=1)
    assert message == "1 element is wrong at [3]: it is nan (0x7e01), and should be nan (0x7e00)"
    message = complaint(np.array(-0.0), dist="constant", value=0)
    assert message == "1 element is wrong at []: it is -0.0, and should be 0.0"
    verify(np.empty((0, 3)))


@pytest.mark.parametrize(
    "spec",
    [
        {"shape": (9, 64), "slice": np.s_[2::3, 5:], **SPEC},
        {"shape": (9, 64), "quant": "mxfp4", **SPEC},
        {"shape": (9, 64), "quant": "nvfp4", "part": "scales", **SPEC},
        {"shape": (70, 64), "generator": "torch-cpu", **SPEC},
    ],
    ids=["slice", "values", "scales", "sequence"],
)
def test_parts_and_urls(spec):
    array = tensorwell.tensor(**spec)
    verify(array, **spec)
    verify(np.asfortranarray(array), tensorwell.url(**spec))
    other = tensorwell.tensor(**spec | {"seed": 4})
    assert complaint(array, tensorwell.url(**spec), seed=4) == numpys_complaint(array, other)


def test_read_only_arrays(tmp_path):
    array = tensorwell.tensor((3, 4), **SPEC)
    np.save(tmp_path / "saved.npy", array)
    verify(np.load(tmp_path / "saved.npy", mmap_mode="r"), **SPEC)
    for exporter in Exporter(array, flags=READ_ONLY | COPIED), LegacyExporter(array):
        verify(exporter, **SPEC)
        assert complaint(exporter).startswith("12 elements are wrong")
    rows = np.broadcast_to(array[0], (3, 4))
    assert complaint(rows, **SPEC) == numpys_complaint(rows, array)


@pytest.mark.parametrize(
    ("array", "spec", "message"),
    [
        (np.zeros(3), {"seed": "random"}, "seed: cannot be random in verify"),
        (np.zeros(3), {"dist": "normal", "stddev": -1}, "stddev: "),
        (np.zeros(3), {"shape": 4}, r"array: has shape \(3\), but the spec gives \(4\)"),
        (np.zeros(3), {"dtype": "f32"}, "array: has dtype float64"),
        (np.zeros(3, ">f4"), {}, "array: is big-endian"),
        ([0.0], {}, "array: must be a NumPy array"),
    ],
)
def test_bad_input_is_no_assertion_error(array, spec, message):
    with pytest.raises(tensorwell.SpecError, match=message) as caught:
        verify(array, **spec)
    assert caught.value.field == message.partition(":")[0]


def test_a_huge_array_takes_little_memory_and_ctrl_c_stops_it():
    program = """
import signal, numpy, tensorwell
def peak_kib():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
signal.signal(signal.SIGALRM, signal.default_int_handler)
before = peak_kib()
tensorwell.verify(numpy.broadcast_to(2.0, 1 << 24), dist="constant", value=2)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    tensorwell.verify(numpy.broadcast_to(2.0, 1 << 50))
except KeyboardInterrupt:
    print(peak_kib() - before)
"""
    assert int(run_python("-c", program, TENSORWELL_THREADS="2")) < 8 << 10


@pytest.mark.slow  # importing PyTorch is
class TestTorch:
    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    def test_autograd_sees_nothing(self, torch):
        weight = torch.nn.Parameter(torch.empty(5, 3, dtype=torch.bfloat16).T)
        loss = tensorwell.fill(weight, **SPEC).square().sum()
        verify(weight, **SPEC)
        assert complaint(weight).startswith("15 elements are wrong")
        loss.backward()  # it refuses a saved tensor whose version has changed
        verify(torch.ones(1).expand(4, 5), dist="constant", value=1)

    @pytest.mark.parametrize("shape", [(3, 4), (700, 500), (2, 300_000)])
    def test_values_that_are_not_plain_memory_are_read_in_pieces(self, torch, shape):
        from torch.testing._internal.two_tensor import TwoTensor

        expected = tensorwell.tensor(shape, dtype="complex64", **SPEC)
        actual = expected.copy()
        for is_wrong in False, True:
            if is_wrong:
                actual[1, -2:] = actual[-1, -1] = 0
            plain = torch.from_numpy(actual)
            for tensor in plain.conj_physical().conj(), TwoTensor(plain, plain):
                if is_wrong:
                    assert complaint(tensor, **SPEC) == numpys_complaint(actual, expected)
                else:
                    verify(tensor, **SPEC)

    def test_tensors_without_values_are_refused(self, torch):
        class Opaque(torch.Tensor):
            @classmethod
            def __torch_dispatch__(cls, *arguments, **keywords):
                raise AssertionError("unsupported")

        with torch._subclasses.FakeTensorMode():
            fake = torch.zeros(3)
        opaque = torch.Tensor._make_wrapper_subclass(Opaque, (3,))
        for tensor in fake, opaque, torch.zeros(3, device="meta"), torch.zeros(3).to_sparse():
            with pytest.raises(tensorwell.SpecError, match="array: "):
                verify(tensor)
        with pytest.raises(tensorwell.SpecError, match="array: is being traced"):
            torch.func.vmap(verify)(torch.zeros(2, 3))
