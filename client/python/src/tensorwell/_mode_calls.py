"""The keys that stand for each of PyTorch's random operators.

Saved seeds depend on these choices, so tests/pinned holds the values that they give.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad

from . import _spec
from ._errors import SpecError
from ._mode_sampler import Keywords, Sampler

Arguments = dict[str, Any]
"""A call's arguments, under their names in the operator's schema."""

_SIGNIFICANT_BITS = {torch.float16: 11, torch.bfloat16: 8, torch.float32: 24, torch.float64: 53}
_REAL = frozenset(_SIGNIFICANT_BITS)
_REAL_OR_COMPLEX = _REAL | {torch.complex64, torch.complex128}
_INTEGRAL = {torch.bool, torch.int8, torch.int16, torch.int32, torch.int64}
_INTEGRAL |= {torch.uint8, torch.uint16, torch.uint32, torch.uint64}
_WHOLE_OR_REAL = _REAL | _INTEGRAL
_OPTIONS = ("dtype", "layout", "device", "pin_memory", "memory_format")


class PassedOn(Exception):  # noqa: N818 (it is no error)
    """PyTorch must run this call: to draw what Tensorwell cannot, or to raise its own error."""


class DrawsNothing(PassedOn):
    """The same, for a call that has no values to draw."""


class Call:
    """One call of a random operator under a mode."""

    def __init__(self, sampler: Sampler, name: str, arguments: Arguments) -> None:
        self.sampler, self.name, self.arguments = sampler, name, arguments
        self._stream: int | None = None  # a call takes only one, however often it tries to fill

    def result(
        self,
        dtypes: frozenset[torch.dtype],
        size: Sequence[int] | None = None,
        new: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """The tensor that the call returns, not yet filled. Its dtype must be one of these.

        `size` stands for the argument of that name. `new` is the result unless the caller gave one.
        If it was computed from parameters, they get a gradient of zero, as they do in PyTorch."""
        arguments = self.arguments
        size = new.shape if new is not None else arguments.get("size", size)
        if self.name.endswith("_"):
            out = arguments["self"]
        elif "out" in arguments:
            out, shape = arguments["out"], arguments["self"].shape if size is None else tuple(size)
            if out.shape != shape:
                out.resize_(shape)
        elif new is not None:
            out = new.contiguous()
        else:
            options = {key: arguments[key] for key in _OPTIONS if key in arguments}
            if size is None:
                out = torch.empty_like(arguments["self"], **options)
            else:
                out = torch.empty(size, **options)
        self.check(out, dtypes)
        return out

    def check(self, out: torch.Tensor, dtypes: frozenset[torch.dtype]) -> None:
        if out.is_meta or isinstance(out, FakeTensor):
            raise DrawsNothing
        if not out.is_cpu:
            if not out.is_cuda:
                raise PassedOn(f"the device is {out.device}")
            if torch.cuda.is_current_stream_capturing():
                raise PassedOn("each replay of a CUDA graph must draw afresh")
        if out.dtype not in dtypes:
            raise PassedOn(f"the dtype is {out.dtype}")
        if out.is_nested or out.layout is not torch.strided:
            raise PassedOn("the tensor is not dense")
        generator = self.arguments.get("generator")
        if generator is not None and generator.device.type != out.device.type:
            raise PassedOn(f"the generator is on {generator.device}")

    def fill(self, out: torch.Tensor, keys: Keywords) -> torch.Tensor:
        is_recorded = out.requires_grad and torch.is_grad_enabled()
        if is_recorded or forward_ad._current_level >= 0:  # autograd must see the write
            return out.copy_(self.drawn_like(out, out.dtype, keys))
        return self._draw(out, keys)

    def drawn_like(self, like: torch.Tensor, dtype: torch.dtype, keys: Keywords) -> torch.Tensor:
        return self._draw(torch.empty_like(like, dtype=dtype), keys)

    def _draw(self, out: torch.Tensor, keys: Keywords) -> torch.Tensor:
        if self._stream is None:
            self._stream = self.sampler.streams.next(out, self.arguments.get("generator"))
        self.sampler.fill(out, keys, self._stream)
        return out


def _holds_here(condition: torch.Tensor | bool) -> bool:
    """Of this rank's part of a DTensor, since the whole would take communication."""
    return bool(torch.as_tensor(getattr(condition, "_local_tensor", condition)).all())


def _fill_normal(call: Call, out: torch.Tensor, keys: Mapping[str, Any]) -> torch.Tensor:
    """`keys` may name another distribution. In PyTorch, a complex normal's parts share `stddev`."""
    spec = {"dist": "normal", **keys}
    if out.is_complex() and _spec.dist_in(spec) == "normal":
        spec["stddev"] = float(spec.get("stddev", 1)) / math.sqrt(2)
    return call.fill(out, spec)


def _randn(call: Call) -> torch.Tensor:
    out, added = call.result(_REAL_OR_COMPLEX), call.sampler.randn
    try:
        if "quant" in added:  # whose dequantized values are float32
            return out.copy_(call.drawn_like(out, torch.float32, {"dist": "normal", **added}))
        return _fill_normal(call, out, added)
    except SpecError as refusal:  # as of specials in a complex dtype
        made = _fill_normal(call, out, {})
        message = f"makes a plain randn where its keys do not apply ({refusal})"
        call.sampler.warn_once("keys for randn", message)
        return made


def _normal(call: Call) -> torch.Tensor:
    mean, stddev = call.arguments["mean"], call.arguments["std"]
    tensors = [each for each in (mean, stddev) if isinstance(each, torch.Tensor)]
    if not tensors:
        return _fill_normal(call, call.result(_REAL_OR_COMPLEX), {"mean": mean, "stddev": stddev})
    for tensor in tensors:
        call.check(tensor, _REAL)
    if not _holds_here(stddev >= 0):
        raise PassedOn("std is negative")
    out = call.result(_REAL, new=(mean + stddev).to(tensors[0].dtype))
    # Each step is rounded alone, in a type that every device computes in.
    noise = call.drawn_like(out, torch.promote_types(out.dtype, torch.float32), {"dist": "normal"})
    return out.copy_((noise * stddev + mean).detach())


def _uniform(call: Call) -> torch.Tensor:
    keys = {"low": call.arguments.get("from"), "high": call.arguments.get("to")}
    return call.fill(call.result(_REAL_OR_COMPLEX), keys)


def _exponential(call: Call) -> torch.Tensor:
    return call.fill(call.result(_REAL), {"dist": "exponential", "rate": call.arguments["lambd"]})


def _log_normal(call: Call) -> torch.Tensor:
    keys = {"dist": "lognormal", "mean": call.arguments["mean"], "stddev": call.arguments["std"]}
    return call.fill(call.result(_REAL), keys)


def _bernoulli(call: Call) -> torch.Tensor:
    like = call.arguments["self"]
    p = call.arguments.get("p", like)
    if isinstance(p, torch.Tensor):
        call.check(p, _REAL)
        if not _holds_here((p >= 0) & (p <= 1)):
            raise PassedOn("p is not from 0 to 1")
    out = call.result(_WHOLE_OR_REAL, new=None if call.name.endswith("_") else like.clone())
    if not isinstance(p, torch.Tensor):
        return call.fill(out, {"dist": "bernoulli", "p": p})
    noise = call.drawn_like(out, torch.promote_types(p.dtype, torch.float32), {})
    return out.copy_(noise < p.to(out.device))


def _rounded_down(number: int, significant_bits: int) -> int:
    dropped = max(number.bit_length() - significant_bits, 0)
    return number >> dropped << dropped


def _integers(call: Call) -> torch.Tensor:
    out, arguments = call.result(_WHOLE_OR_REAL), call.arguments
    low = arguments.get("low") or arguments.get("from") or 0
    high = arguments.get("high", arguments.get("to"))
    if out.dtype in _INTEGRAL:
        if high is None:
            high = 2 if out.dtype is torch.bool else torch.iinfo(out.dtype).max + 1
        return call.fill(out, {"dist": "randint", "low": low, "high": high})
    bits = _SIGNIFICANT_BITS[out.dtype]
    last = 2**bits if high is None else int(high) - 1
    if max(-low, last) > torch.finfo(out.dtype).max:
        raise PassedOn(f"a bound is outside {out.dtype}")
    # Rounding to the dtype must not carry a value past a bound.
    low, last = -_rounded_down(-low, bits), _rounded_down(last, bits)
    keys: Keywords = {"dist": "randint", "low": low, "high": last + 1}
    return out.copy_(call.drawn_like(out, torch.int64, keys))


def _randperm(call: Call) -> torch.Tensor:
    return call.fill(call.result(_WHOLE_OR_REAL, [call.arguments["n"]]), {"dist": "permutation"})


def _native_dropout(call: Call) -> tuple[torch.Tensor, torch.Tensor]:
    """What dropout becomes on a GPU. The mask and the scale are those of dropout on the CPU, which
    divides the output of `bernoulli_` by the chance to be kept."""
    source, kept = call.arguments["input"], 1 - call.arguments["p"]
    if call.arguments["train"] is False:
        raise DrawsNothing
    call.check(source, _REAL)
    mask = call.drawn_like(source, torch.bool, {"dist": "bernoulli", "p": kept})
    scale = float(torch.ones((), dtype=source.dtype, device="cpu") / kept) if kept else 0.0
    return source * mask * scale, mask


def _uncovered(call: Call) -> None:
    arguments = call.arguments
    dropout = arguments.get("dropout_p", arguments.get("dropout"))
    is_training = arguments.get("train", arguments.get("training", True))
    is_meta = any(getattr(value, "is_meta", False) for value in arguments.values())
    if dropout == 0 or not is_training or is_meta:
        raise DrawsNothing
    raise PassedOn("Tensorwell has no counterpart")


_NAMES: dict[Callable[[Call], object], str] = {
    _randn: "randn randn_like",
    _normal: "normal normal_ normal_functional",
    _uniform: "rand rand_like uniform uniform_",
    _exponential: "exponential exponential_",
    _log_normal: "log_normal log_normal_",
    _bernoulli: "bernoulli bernoulli_",
    _integers: "randint randint_like random random_",
    _randperm: "randperm",
    _native_dropout: "native_dropout",
    _uncovered: """multinomial poisson binomial cauchy_ geometric_ _standard_gamma _sample_dirichlet
        rrelu_with_noise rrelu_with_noise_ _fused_dropout _cudnn_rnn miopen_rnn _lstm_mps
        _scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention
        _scaled_dot_product_cudnn_attention _scaled_dot_product_fused_attention_overrideable
        _flash_attention_forward _efficient_attention_forward _cudnn_attention_forward""",
}
OPERATORS = {name: cover for cover, names in _NAMES.items() for name in names.split()}
