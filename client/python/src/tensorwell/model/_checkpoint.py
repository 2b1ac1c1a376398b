"""Finds a model's tensors: in the published headers if there are any, or else in transformers."""

import copy
import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import transformers

from . import _classes, _config, _cut, _depth, _misspelt, _packing, _schemes
from ._messages import Refusal, note
from ._model import WIDE_FLOATS, Header, Json, Tensors
from ._reference import Reference, refusing
from ._source import Source


@dataclass
class Checkpoint:
    config: Json
    dtype: str
    tensors: Tensors
    reference: Reference | None  # None if transformers lacks the class
    depth: int  # of the whole model, however few of its layers are kept


def depth_of(names: Collection[str], layers: int | None) -> int:
    return max([layers or 1, *_depth.ordinary_depths(names).values()])


def from_config(config: Json, default_dtype: str, layers: int | None) -> Checkpoint:
    with refusing("build"):
        try:
            model_class = _classes.find(config)
        except Refusal as refusal:
            raise Refusal(
                f"{refusal}, and remote code is never run; "
                "only safetensors headers, plain or in a known scheme, can do without the class"
            ) from None
    dtype = _config.default_dtype(config, default_dtype)
    whole = reference = Reference(model_class, config, dtype)
    _misspelt.check(config, whole.parsed)
    if layers:
        reference = _cut.at_depth(whole, layers)
    else:
        reference.try_running()
    depth = depth_of(whole.shapes, layers)
    return Checkpoint(reference.config, dtype, reference.saved(), reference, depth)


def main_dtype(headers: dict[str, Header], config: Json) -> str:
    """The dtype of most of the plain weights."""
    sizes: Counter[str] = Counter()
    for name, header in headers.items():
        if header.dtype in WIDE_FLOATS and "scale" not in name:
            sizes[header.dtype] += math.prod(header.shape)
    return sizes.most_common(1)[0][0] if sizes else _config.default_dtype(config, "bfloat16")


def adviser(source: Source, tensors: Tensors, dtype: str) -> Reference | None:
    """transformers' model of a published checkpoint, if it has one."""
    config = copy.deepcopy(source.config)
    has_class = False
    try:
        with refusing("build"):
            model_class = _classes.find(config)
        # A model with code of its own may only share a name with one of transformers.
        has_class = not source.has_code and hasattr(transformers, config["architectures"][0])
        reference = Reference(model_class, config, dtype)
        if len(reference.targets(tensors)) < len(tensors) / 3:  # as with a draft model's headers
            has_class = False
            raise Refusal(f"{model_class.__name__} has few of the headers' tensors")
        reference.check_fit(tensors)
    except Refusal as refusal:
        if has_class and not isinstance(refusal.__cause__, ImportError):
            raise
        note(f"{refusal}; so the tensors' names choose their values")
        return None
    if missing := reference.missing(tensors):
        note(f"the headers lack {len(missing)} of the class's tensors, such as {min(missing)}")
    return reference


def from_headers(source: Source, layers: int | None) -> Checkpoint:
    dtype = main_dtype(source.headers, source.config)
    tensors = _packing.unpack(source.headers, _schemes.find(source.config), dtype)
    reference = adviser(source, tensors, dtype)
    depth = depth_of(tensors, layers)
    if layers and reference:
        tensors, reference = _cut.with_class(tensors, reference, layers)
    elif layers:
        tensors = _cut.without_class(tensors, source.config, layers)
    config = reference.config if reference else source.config
    return Checkpoint(config, dtype, tensors, reference, depth)
