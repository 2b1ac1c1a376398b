"""PyTorch's tensors as results and as destinations."""

import subprocess
import sys

import pytest
from exporters import environment, run_python
from harness import PROGRAMS, TIMEOUT

import tensorwell
from tensorwell._tables import DTYPES

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow  # importing PyTorch is


def bytes_of(tensor):
    values = tensor.detach().resolve_conj().resolve_neg()
    if values.itemsize == 1:  # PyTorch 2.9 cannot copy float4
        values = values.view(torch.uint8)
    return values.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


def expected(shape, **spec):
    return tensorwell.tensor(shape, **spec).tobytes()


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_is_made_filled_and_downloaded(daemon, name):
    dtype = getattr(torch, name, None) or pytest.skip(f"this PyTorch has no {name}")
    wanted = daemon.get({"shape": (3, 5), "dtype": name, "seed": 4}).content
    made = tensorwell.torch.tensor(torch.Size([3, 5]), dtype=dtype, seed=4)
    assert (made.shape, made.dtype, made.device.type) == ((3, 5), dtype, "cpu")
    assert bytes_of(made) == wanted
    assert bytes_of(tensorwell.fill(torch.empty(5, 3, dtype=dtype).T, seed=4)) == wanted
    out = torch.empty(3, 5, dtype=dtype)
    with tensorwell.Client(daemon.url) as client:
        assert client.tensor((3, 5), dtype=dtype, seed=4, out=out) is out
    assert bytes_of(out) == wanted


@pytest.mark.parametrize("keys", [{}, {"dist": "normal"}, {"triangle": "lower"}])
@pytest.mark.parametrize("shape", [(1, 5000, 1204), (3, 1100, 1000), (2, 300, 1001)])
def test_a_large_transposed_tensor_gets_the_same_values(shape, keys):
    """The first is filled in several chunks, by several threads."""
    wanted = torch.from_numpy(tensorwell.tensor(shape, seed=4, **keys))
    out = torch.empty(shape[0], shape[2], shape[1]).mT
    assert torch.equal(tensorwell.fill(out, seed=4, **keys), wanted)
    tensorwell.verify(out, seed=4, **keys)
    out[0, 1, 0] += 1
    out[0, 0, 2] += 1  # first by rows, though not in memory
    with pytest.raises(AssertionError, match=r"2 elements .*\[0, 0, 2\]"):
        tensorwell.verify(out, seed=4, **keys)


def test_a_new_tensor_is_on_pytorchs_default_device():
    with torch.device("meta"):
        made = tensorwell.torch.tensor((2, 3), dtype="int8")
        assert (made.device.type, made.shape, made.dtype) == ("meta", (2, 3), torch.int8)
        assert bytes_of(tensorwell.torch.tensor(3, device="cpu")) == expected(3)
    torch.set_default_device("meta")
    try:
        assert tensorwell.torch.tensor(3).is_meta
    finally:
        torch.set_default_device(None)


def test_a_new_tensor_follows_its_spec():
    made = tensorwell.torch.tensor("/v1/tensor?shape=2,3,4&order=F", seed=torch.tensor(9))
    assert made.stride() == (1, 2, 6)
    assert bytes_of(made) == expected((2, 3, 4), seed=9)
    assert tensorwell.torch.tensor((), order="F", device="cpu").shape == ()
    assert tensorwell.torch.tensor((0, 2), dist="randint", high=5).dtype == torch.int64


def test_a_device_is_pytorchs():
    for device in None, "cpu":
        made = tensorwell.torch.tensor("/v1/tensor?shape=3&device=cuda:7", device=device)
        assert bytes_of(made) == expected(3)
    for device in "auto", "mps", 1.5:
        with pytest.raises(tensorwell.SpecError, match="device: must be"):
            tensorwell.torch.tensor(3, device=device)
    for device in "cuda:99", 99:
        with pytest.raises(tensorwell.UnavailableError, match="PyTorch finds no GPU cuda:99"):
            tensorwell.torch.tensor(3, device=device)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.Parameter(torch.zeros(3, 4)),
        lambda: torch.zeros(3, 4, requires_grad=True) * 2,
        lambda: torch.zeros(2, 3, 4, 5).to(memory_format=torch.channels_last),
        lambda: torch.zeros(9, 9)[2::3, 1:],
        lambda: torch.zeros(4).expand(1, 4),
        lambda: torch.zeros(3, dtype=torch.complex64).imag,
        lambda: torch.zeros(3, dtype=torch.complex64).conj(),
        lambda: torch.zeros(3, dtype=torch.complex64).conj().imag,
        lambda: torch.zeros(()),
        lambda: torch.zeros(3, 0),
        lambda: torch.zeros(3).as_subclass(type("Subclass", (torch.Tensor,), {})),
    ],
)
def test_a_tensor_is_filled_as_by_an_in_place_operation(make):
    out = make()
    strides, version, history = out.stride(), out._version, out.grad_fn
    assert tensorwell.fill(out, dist="normal", seed=1) is out
    assert bytes_of(out) == expected(out.shape, dtype=out.dtype, dist="normal", seed=1)
    assert (out.stride(), out._version, out.grad_fn) == (strides, version + 1, history)


def test_a_wrapper_subclass_is_filled_through_its_own_copy():
    from torch.testing._internal.two_tensor import TwoTensor

    out = torch.nn.Parameter(TwoTensor(torch.zeros(3, 4), torch.zeros(3, 4)))
    assert tensorwell.fill(out, seed=1) is out
    assert bytes_of(out.a) == bytes_of(out.b) == expected((3, 4), seed=1)
    assert out.grad_fn is None


def test_a_tensor_is_filled_in_inference_mode():
    with torch.inference_mode():
        assert bytes_of(tensorwell.fill(torch.empty(3))) == expected(3)


def test_a_lazy_clone_is_filled_alone():
    original = torch.zeros(3)
    assert bytes_of(tensorwell.fill(original._lazy_clone())) == expected(3)
    assert not original.any()


def test_autograd_notices_a_write_but_not_a_refusal(daemon):
    with tensorwell.Client(daemon.url) as client:
        for write in tensorwell.fill, lambda out, **spec: client.tensor(3, out=out, **spec):
            weight = torch.nn.Parameter(torch.ones(3))
            loss = (weight * weight).sum()
            with pytest.raises(tensorwell.SpecError):
                write(weight, sed=1)
            loss.backward(retain_graph=True)
            write(weight, seed=1)
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                loss.backward()


def freed():
    view = torch.zeros(8)[4:]
    view.untyped_storage().resize_(0)
    return view


def shrunk(index):
    """Its storage lacks only the last element."""
    view = torch.zeros(9)[index]
    view.untyped_storage().resize_(8 * 4)
    return view


def fake():
    with torch._subclasses.FakeTensorMode():
        return torch.zeros(3)


@pytest.mark.filterwarnings("ignore::UserWarning")  # about PyTorch's prototypes
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.zeros(3).expand(2, 3), "overlap"),
        (lambda: torch.zeros(8).unfold(0, 4, 2), "overlap"),
        (lambda: torch.empty(3, device="meta"), "is on meta.*to_empty"),
        (lambda: torch.eye(3).to_sparse(), "not torch.sparse_coo"),
        (lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), "not nested"),
        (lambda: torch.empty(3, dtype=torch.complex32), "its dtype, torch.complex32"),
        (lambda: torch.nn.LazyLinear(3).weight, "lazy module"),
        (freed, "no memory"),
        (lambda: shrunk(slice(4, None)), "no memory"),
        (lambda: shrunk(slice(2, None, 3)), "no memory"),
        (fake, "is a FakeTensor"),
    ],
)
def test_a_tensor_that_cannot_hold_the_values_is_refused(make, message):
    with pytest.raises(tensorwell.SpecError, match=f"out: .*{message}"):
        tensorwell.fill(make())


def test_a_tensor_inside_vmap_is_refused():
    with pytest.raises(tensorwell.SpecError, match="out: has no memory of its own"):
        torch.vmap(tensorwell.fill)(torch.zeros(2, 3))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.zeros(3, 2).T, "C-contiguous float32 array of shape"),
        (lambda: torch.zeros(2, 3, dtype=torch.int32), "C-contiguous float32 array of shape"),
        (lambda: torch.zeros(2, 3, device="meta"), "a download goes to the CPU"),
        (freed, "no memory"),
    ],
)
def test_a_download_refuses_a_tensor_that_does_not_fit(daemon, make, message):
    with tensorwell.Client(daemon.url) as client, pytest.raises(ValueError, match=message):
        client.tensor((2, 3), out=make())


def test_the_submodule_is_loaded_at_its_first_use_and_without_the_compiler():
    program = """
import sys, tensorwell
print("torch" in sys.modules, type(tensorwell.torch.tensor(3)), hasattr(tensorwell, "jax"))
tensorwell.fill(tensorwell.torch.tensor(3))
print("torch._dynamo" in sys.modules)
"""
    assert run_python("-c", program) == "False <class 'torch.Tensor'> False\nFalse\n"


def test_each_rank_of_a_dtensor_gets_its_own_shard(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, PROGRAMS / "dtensor_ranks.py", tmp_path, "2", "4"],
        env=environment(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1"),
        text=True,
        timeout=4 * TIMEOUT,
    )
    assert printed.count("passed") == 2 + 4
