"""What is known of a checkpoint's tensors. Nothing here needs a framework."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._tables import DTYPES

Json = dict[str, Any]
Shape = tuple[int, ...]
WIDE_FLOATS = ("float32", "bfloat16", "float16", "float64")


class Header(NamedTuple):
    """A tensor as a safetensors file declares it."""

    shape: Shape
    dtype: str

    def bytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype].size


@dataclass(frozen=True)
class Packing:
    """The tensors that stand for a quantised weight, by what follows the weight's stem."""

    quant: str  # the key of a spec
    block: tuple[int, int] | None  # None where one scale serves the whole weight
    is_ceil: bool  # its scales are powers of two
    parts: dict[str, Header]  # the codes, the scales, and then any others


class Rows(NamedTuple):
    """Where a weight lies in a larger one: all of a layer's experts, or several joined weights."""

    source: str
    shape: Shape
    start: int
    expert: int | None = None


@dataclass
class Tensor:
    """A tensor of the plain model, and how the checkpoint stores it."""

    shape: Shape
    dtype: str
    values: Json = field(default_factory=dict)  # keys of a spec; none for a normal weight
    packing: Packing | None = None
    is_transposed: bool = False  # its last two axes are [K, N], and its source's [N, K]
    rows: Rows | None = None


Tensors = dict[str, Tensor]


@dataclass
class Modules:
    """What transformers says of quantising a model. Modules go by their names in memory."""

    owners: dict[str, str] = field(default_factory=dict)  # of a checkpoint's tensors
    replaced: list[str] = field(default_factory=list)  # by a quantising loader, unless exempt
    quantisable: set[str] = field(default_factory=set)
    unpackable: set[str] = field(default_factory=set)  # these need a tensor named `weight`
    converted: list[str] = field(default_factory=list)  # weights that it joins or permutes
    splits_weights: bool = False  # it makes several layers of one stored weight
    splits_experts: bool = False  # transformers takes a matrix for each expert


def stem(name: str) -> str:
    """What the names of a quantised weight's parts start with."""
    return name.removesuffix("weight")


def transposed(shape: Shape) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2])


def scales_shape(shape: Shape, block: tuple[int, int]) -> Shape:
    return (*shape[:-2], math.ceil(shape[-2] / block[0]), math.ceil(shape[-1] / block[1]))


def stored_headers(tensors: Tensors) -> dict[str, Header]:
    headers: dict[str, Header] = {}
    for name, tensor in tensors.items():
        if tensor.packing:
            headers |= {stem(name) + end: part for end, part in tensor.packing.parts.items()}
        else:
            headers[name] = Header(tensor.shape, tensor.dtype)
    return headers
