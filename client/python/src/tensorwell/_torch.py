"""PyTorch tensors as destinations. Imported only once the caller has imported PyTorch."""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from numpy.typing import NDArray
from torch._subclasses import FakeTensor
from torch.autograd.graph import increment_version
from torch.utils.dlpack import to_dlpack

from . import _shards
from ._errors import SpecError, SpecWarning, UnavailableError, bad_key
from ._layout import Layout, Order, dtype_in
from ._native import engine, rereadable, spec_of
from ._tables import DTYPES

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

DTENSOR_MODULE = "torch.distributed." + ("tensor" if torch.__version__ >= "2.5" else "_tensor")
_REFUSALS = (SpecError, SpecWarning, UnavailableError)  # these come before the first write
_NO_MEMORY = "has no memory of its own, as inside vmap"
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch  # where torch.export records
_NAMES = {getattr(torch, name): name for name in DTYPES if hasattr(torch, name)}
_NARROW_FLOATS = {dtype for dtype in _NAMES if dtype.is_floating_point and dtype.itemsize == 1}
_SAME_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}


def is_traced() -> bool:
    """Whether PyTorch is recording, faking or transforming this thread's operations. A write to a
    tensor's memory would then go unseen. PyTorch has no public call for this."""
    if torch.compiler.is_dynamo_compiling():  # Dynamo breaks its graph at such a write
        return False
    return (
        torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
        or (torch._C._len_torch_dispatch_stack() > 0 and _has_tracing_mode())
    )


def _has_tracing_mode() -> bool:
    """Other modes, such as a counter of FLOPs, record nothing."""
    keys = torch._C._TorchDispatchModeKey
    return any(map(torch._C._get_dispatch_mode, (keys.PROXY, keys.FAKE, keys.FUNCTIONAL)))


def is_dtensor(kind: type[torch.Tensor]) -> bool:
    dtensor = getattr(sys.modules.get(DTENSOR_MODULE), "DTensor", None)
    return dtensor is not None and issubclass(kind, dtensor)


def check_traced(out: torch.Tensor) -> None:
    if is_dtensor(type(out)):
        raise bad_key("out", "is a DTensor, which cannot be filled in a graph")
    if torch._C._functorch.is_batchedtensor(out):
        raise bad_key("out", _NO_MEMORY)
    _check_device(out)


def _check_device(out: torch.Tensor) -> None:
    if not (out.is_cpu or out.is_cuda):
        advice = "; give it memory first, as Module.to_empty does" if out.is_meta else ""
        raise bad_key("out", f"is on {out.device}, and must be on the CPU or a CUDA GPU{advice}")


def is_plain(out: torch.Tensor) -> bool:
    """Whether its values are simply what its memory holds, so that `export` takes it."""
    is_wrapper = type(out).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return not (is_wrapper or out.is_conj() or out.is_neg())


def check_kind(kind: type[torch.Tensor]) -> None:
    if issubclass(kind, (torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer)):
        raise bad_key("out", "is a lazy module's, and has no shape until the module has run")
    if issubclass(kind, FakeTensor):
        raise bad_key("out", "is a FakeTensor, which has no values")


def check_elements(out: torch.Tensor) -> None:
    if out.layout is not torch.strided or out.is_nested:
        layout = "nested" if out.is_nested else out.layout
        raise bad_key("out", f"must be a dense tensor, not {layout}")
    if out.dtype not in _NAMES:
        raise bad_key("out", f"its dtype, {out.dtype}, is not one of {', '.join(DTYPES)}")


def _check_memory(out: torch.Tensor) -> None:
    try:
        stored = out.untyped_storage().nbytes()
    except RuntimeError as cause:
        raise bad_key("out", _NO_MEMORY) from cause
    if stored < _bytes_reached(out):
        reason = "its storage was freed, as FSDP does, or shrunk"
        raise bad_key("out", f"has elements, but no memory for them: {reason}")


def _bytes_reached(out: torch.Tensor) -> int:
    """From the start of its storage to the end of its last element."""
    span = out.numel()
    if span == 0:
        return 0
    if not out.is_contiguous():
        axes = zip(out.shape, out.stride(), strict=True)
        span = 1 + sum((extent - 1) * stride for extent, stride in axes)
    return int((out.storage_offset() + span) * out.element_size())


def export(out: torch.Tensor) -> tuple[object, int | None]:
    """The engine's `destination` and `stream`, for a plain tensor."""
    check_elements(out)
    _check_memory(out)
    if out.is_cpu:
        stream = None
    else:
        _check_device(out)
        stream = torch.cuda.current_stream(out.device).cuda_stream
    if out.dtype in _NARROW_FLOATS:  # which DLPack lacks before PyTorch 2.10
        place = out.data_ptr(), _NAMES[out.dtype], tuple(out.shape), out.stride()
        return (place if out.is_cpu else (*place, out.get_device())), stream
    try:
        # Unlike __dlpack__, this takes parameters, and tensors on any GPU.
        return to_dlpack(out), stream
    except (BufferError, RuntimeError) as cause:
        raise bad_key("out", f"cannot be exported by DLPack: {cause}") from cause


@contextmanager
def changing(*tensors: torch.Tensor) -> Iterator[None]:
    """Tells autograd of a write, so that a backward pass refuses the values it saved before."""
    try:
        yield
    except _REFUSALS:
        tensors = ()
        raise
    finally:
        for tensor in tensors:
            increment_version(tensor)


def empty(
    extents: Sequence[int], dtype: torch.dtype, order: Order, device: torch.device
) -> torch.Tensor:
    if order == "F":
        axes = tuple(reversed(range(len(extents))))
        return torch.empty_permuted(extents, axes, dtype=dtype, device=device)
    return torch.empty(extents, dtype=dtype, device=device)


def new_tensor(spec: Mapping[str, object], device: torch.device) -> torch.Tensor:
    extents, name, order = engine.describe(spec)
    out = empty(extents, dtype_in("torch", name), order, device)
    if not out.is_meta:
        engine.fill_new(spec, *export(out))
    return out


def tensor(shape: object, keywords: dict[str, object], device: torch.device) -> torch.Tensor:
    return new_tensor(spec_of(shape, keywords), device)


def fill(out: torch.Tensor, shape: object, keywords: dict[str, object]) -> None:
    kind: type = type(out)
    _filler_for(kind)(out, keywords if shape is None else spec_of(shape, keywords))


@functools.lru_cache(maxsize=64)
def _filler_for(kind: type[torch.Tensor]) -> Callable[[Any, Mapping[str, object]], None]:
    if is_dtensor(kind):
        return _fill_dtensor
    check_kind(kind)
    return _fill_tensor


@contextmanager
def _plain_memory(out: torch.Tensor) -> Iterator[torch.Tensor]:
    """`out` if it is plain. Otherwise a plain tensor like it, which is copied to it afterwards."""
    if is_plain(out):
        yield out.detach()
    else:
        check_elements(out)
        values = torch.empty(out.shape, dtype=out.dtype, device=out.device)
        yield values
        with torch.no_grad():
            out.copy_(values)


def _fill_tensor(out: torch.Tensor, spec: Mapping[str, object]) -> None:
    if not is_plain(out):
        with _plain_memory(out) as values:
            engine.fill(spec, *export(values))
        return
    destination, stream = export(out)
    # `changing`, written out: the context manager would add a quarter to a small fill's time.
    try:
        engine.fill(spec, destination, stream)
    except _REFUSALS:
        raise
    except BaseException:
        increment_version(out)
        raise
    increment_version(out)


def _fill_dtensor(out: "DTensor", spec: Mapping[str, object]) -> None:
    whole, spec = tuple(out.shape), rereadable(spec)
    boxes = _shards.local_boxes(out)
    with torch.no_grad():
        local = out.to_local()
    with changing(out, local), _plain_memory(local) as values:
        for index, corner in boxes:
            engine.fill_box(spec, *export(values[index]), whole, corner)


def as_numpy(out: torch.Tensor) -> tuple[NDArray[Any], str]:
    """The same memory, and its dtype's name. PyTorch's own conversion lacks the narrow floats."""
    if is_traced():
        raise bad_key("out", "is being traced, and a graph cannot download; use tensorwell.fill")
    check_kind(type(out))
    if not is_plain(out):
        raise bad_key("out", "is a wrapper or a conjugated view; a download needs plain memory")
    check_elements(out)
    _check_memory(out)
    if not out.is_cpu:
        raise bad_key("out", f"is on {out.device}, but a download goes to the CPU")
    name = _NAMES[out.dtype]
    dtype = Layout((), name, "C").numpy_dtype()
    array: NDArray[Any] = out.detach().view(_SAME_SIZE[dtype.itemsize]).numpy()
    return array.view(dtype), name
