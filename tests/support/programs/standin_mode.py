"""The mode on PyTorch's own CUDA tensors, whose memory is the stand-in's.

PyTorch cannot launch a kernel here, so `Kernels` runs its other operators on the CPU.
"""

import ctypes
import itertools
import types
import warnings

import pytest
import torch
from exporters import standin_module
from pinned_mode import check_pinned
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import tensorwell

GPU = torch.device("cuda:0")
standin = standin_module()
standin.set_device(0)
stream = standin.create_stream()
allocated = set()


def on_host(tensor):
    if tensor.is_cpu:
        return tensor
    memory = tensor.untyped_storage()
    return over(memory.data_ptr(), memory.nbytes(), "cpu", tensor)


def over(address, size, device, like):
    """A tensor over this memory, with the layout of `like`."""
    memory = torch._C._construct_storage_from_data_pointer(address, torch.device(device), size)
    layout = {"size": like.shape, "stride": like.stride(), "storage_offset": like.storage_offset()}
    if device == "cpu":
        return torch.empty(0, dtype=like.dtype).set_(memory, **layout)
    layout["dtype"] = like.dtype
    return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(layout, memory)


def on_gpu(tensor):
    address, size = tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes()
    if address not in allocated:
        address = ctypes.memmove(standin.allocate(max(size, 1)), address, size)
        allocated.add(address)
    return over(address, size, GPU, tensor)


class Kernels(TorchDispatchMode):
    def __torch_dispatch__(self, operator, kinds, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        inputs = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        to_gpu = any(each.is_cuda for each in inputs)
        if "device" in kwargs:
            to_gpu, kwargs["device"] = kwargs["device"].type == "cuda", "cpu"
        standin.run(stream)
        host_args, host_kwargs = tree_map_only(torch.Tensor, on_host, (args, kwargs))
        result = operator(*host_args, **host_kwargs)
        if operator._schema.is_mutable:
            return args[0]
        if operator is torch.ops.aten._to_copy.default and not to_gpu:
            return result.clone()
        return tree_map_only(torch.Tensor, on_gpu, result) if to_gpu else result


class Generator:
    device, seed, offset = GPU, 0, 0

    def manual_seed(self, seed):
        self.seed, self.offset = seed, 0

    def initial_seed(self):
        return self.seed

    def get_offset(self):
        return self.offset

    def set_offset(self, offset):
        assert offset % 4 == 0
        self.offset = offset


generator = Generator()
torch.cuda._lazy_init = lambda: None
torch.cuda.default_generators = (generator,)
torch.cuda.manual_seed_all = generator.manual_seed
torch.cuda.is_current_stream_capturing = lambda: False
torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=stream)
torch.Tensor.copy_ = lambda out, source: torch.ops.aten.copy_(out, source)  # without a device guard
warnings.filterwarnings("error", "tensorwell")


def a_gpus_own_seed_gives_the_cpus_values():
    for seed in 5, 2**64 - 1:
        torch.manual_seed(seed)
        expected = [torch.randn(9) for _ in range(3)]
        torch.manual_seed(0)
        generator.manual_seed(seed)
        for values in expected:
            assert torch.equal(torch.randn(9, device=GPU).cpu(), values)


def rewinding_only_the_gpus_generator_is_warned_of():
    torch.manual_seed(0)
    expected = [torch.randn(9) for _ in range(2)]
    torch.manual_seed(0)
    torch.randn(9, device=GPU)
    generator.manual_seed(0)
    with pytest.warns(UserWarning, match="rewinding only the GPU's repeats nothing"):
        assert torch.equal(torch.randn(9, device=GPU).cpu(), expected[1])


def the_kth_call_is_the_same_whichever_calls_are_on_the_gpu():
    torch.manual_seed(0)
    expected = [torch.randn(9) for _ in range(3)]
    for devices in itertools.product(["cpu", GPU], repeat=3):
        torch.manual_seed(0)
        assert torch.equal(torch.randn(9, device=devices[0]).cpu(), expected[0])
        state, offset = torch.get_rng_state(), generator.offset
        for rest in devices[1:], devices[:0:-1]:
            torch.set_rng_state(state)
            generator.set_offset(offset)
            for device, values in zip(rest, expected[1:], strict=True):
                assert torch.equal(torch.randn(9, device=device).cpu(), values), devices


def a_narrow_float_is_filled():
    out = tensorwell.fill(torch.empty(5, 7, dtype=torch.float8_e5m2, device=GPU).T, seed=1)
    expected = tensorwell.torch.tensor((7, 5), dtype="float8_e5m2", seed=1)
    assert torch.equal(out.cpu().float(), expected.float())


def a_captured_call_is_pytorchs():
    torch.cuda.is_current_stream_capturing = lambda: True
    with pytest.warns(UserWarning, match="leaves rand to PyTorch, since each replay"):
        torch.rand(3, device=GPU)


with Kernels():
    check_pinned(GPU)
    a_narrow_float_is_filled()
    with tensorwell.torch.mode():
        a_gpus_own_seed_gives_the_cpus_values()
        the_kth_call_is_the_same_whichever_calls_are_on_the_gpu()
        rewinding_only_the_gpus_generator_is_warned_of()
        a_captured_call_is_pytorchs()
print("passed")
