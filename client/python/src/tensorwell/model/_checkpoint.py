"""Finds a model's tensors: in the published headers if there are any, or else in transformers."""

import contextlib
import copy
import math
from collections import Counter
from dataclasses import dataclass

import transformers

from . import _classes, _config, _depth, _layers, _misspelt, _names, _packing, _schemes
from ._messages import Refusal, note
from ._model import WIDE_FLOATS, Header, Json, Tensors
from ._reference import Reference, refusing
from ._source import Source

DEPTHS_TO_TRY = 20  # in search of one to suggest


@dataclass
class Checkpoint:
    config: Json
    dtype: str
    tensors: Tensors
    reference: Reference | None  # None if transformers lacks the class
    depth: int  # of the whole model, however few of its layers are kept


def try_depth(whole: Reference, layers: int, must_run: bool) -> Reference:
    config = copy.deepcopy(whole.config)
    with refusing("cut"):
        _layers.resize(config, whole.parsed, layers)
    reference = Reference(whole.model_class, config, whole.dtype)
    if lost := _depth.first_lost(whole.shapes, reference.shapes):
        raise Refusal(f"it leaves out every layer with {lost[0]}")
    if must_run:
        reference.try_running()
    return reference


def at_depth(whole: Reference, layers: int, must_run: bool = True) -> Reference:
    """The model at another depth. A refusal names the least greater depth that works."""
    try:
        return try_depth(whole, layers, must_run)
    except Refusal as refusal:
        reason = f"--layers {layers}: {refusal}"
    depths = _names.depths(whole.shapes)
    lost = _depth.first_lost(whole.shapes, _depth.first_layers(whole.shapes, layers))
    start = lost[1] if lost else layers + 1
    for other in range(start, max(depths.values(), default=0) + 1)[:DEPTHS_TO_TRY]:
        with contextlib.suppress(Refusal):
            try_depth(whole, other, must_run)
            reason += f"; the least depth that works is --layers {other}"
            break
    else:
        whole.try_running()  # the fault may not be the depth's
    raise Refusal(reason)


def depth_of(names: list[str], layers: int | None) -> int:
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
        reference = at_depth(whole, layers)
    else:
        reference.try_running()
    depth = depth_of(list(whole.shapes), layers)
    return Checkpoint(reference.config, dtype, reference.saved(), reference, depth)


def main_dtype(headers: dict[str, Header], config: Json) -> str:
    """The dtype of most of the plain weights."""
    sizes: Counter[str] = Counter()
    for name, header in headers.items():
        if header.dtype in WIDE_FLOATS and "scale" not in name:
            sizes[header.dtype] += math.prod(header.shape)
    return sizes.most_common(1)[0][0] if sizes else _config.default_dtype(config, "bfloat16")


def check_agreement(reference: Reference, tensors: Tensors) -> None:
    loaded = {name: target.name for name, target in reference.targets(tensors).items()}
    spare = _config.mtp_layers(reference.config)
    try:
        _depth.check_layers(loaded, tensors, reference.shapes, spare)
        reference.check_sizes(tensors)
    except Refusal as refusal:
        raise Refusal(
            f"the config does not fit the headers: {refusal}. "
            "To go by the config alone, give the path of config.json"
        ) from None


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
        check_agreement(reference, tensors)
    except Refusal as refusal:
        if has_class and not isinstance(refusal.__cause__, ImportError):
            raise
        note(f"{refusal}; so the tensors' names choose their values")
        return None
    if missing := reference.missing(tensors):
        note(f"the headers lack {len(missing)} of the class's tensors, such as {min(missing)}")
    return reference


def cut_with_class(whole: Checkpoint, reference: Reference, layers: int) -> Checkpoint:
    try:
        reference.try_running()
        must_run = True
    except Refusal:  # a published model runs elsewhere, so the trial says nothing about its depth
        must_run = False
    small = at_depth(reference, layers, must_run)
    before, after = _names.depths(reference.shapes), _names.depths(small.shapes)
    depths = {depth for stack, depth in before.items() if after.get(stack) == layers}
    stacks = _depth.stacks_of(whole.tensors, depths)
    tensors = _depth.cut(whole.tensors, stacks, layers)
    for name, target in small.targets(tensors).items():  # such as an embedding for each layer
        tensor = tensors[name]
        if tensor.shape == reference.shapes.get(target.name) and not tensor.packing:
            tensor.shape = small.shapes.get(target.name, tensor.shape)

    never_stored = set(map(_names.kind, reference.missing(whole.tensors)))
    if lacking := [
        name for name in small.missing(tensors) if _names.kind(name) not in never_stored
    ]:
        raise Refusal(f"--layers {layers} needs {min(lacking)}, which the headers' layers lack")
    check_agreement(small, tensors)
    if settings := _schemes.find(small.config):
        _depth.renumber_exempt(settings, stacks, layers)
    return Checkpoint(small.config, whole.dtype, tensors, small, whole.depth)


def resize_unknown(config: Json, depths: set[int], layers: int) -> None:
    """Edits the config of a class that transformers lacks, whose stacks have these depths."""
    spare = _config.mtp_layers(config)
    for level in _names.levels(config):
        counts = [key for key in level if _config.DEPTH.fullmatch(key) and level[key] in depths]
        if counts:
            old = level[counts[0]]
            level.update(
                {key: _layers.resized(key, level[key], old, layers, spare) for key in level}
            )
            level.update(dict.fromkeys(counts, layers))


def cut_without_class(whole: Checkpoint, layers: int) -> Checkpoint:
    levels = _names.levels(whole.config)
    stated = {depth for level in levels for depth in _config.counts(level, _config.DEPTH)}
    stacks = _depth.stacks_of(whole.tensors, stated)
    tensors = _depth.cut(whole.tensors, stacks, layers)
    if lost := _depth.first_lost(whole.tensors, tensors):
        raise Refusal(
            f"--layers {layers}: it leaves out every layer with {lost[0]}; "
            f"the least depth that works is --layers {lost[1]}"
        )
    resize_unknown(whole.config, set(stacks.values()), layers)
    if settings := _schemes.find(whole.config):
        _depth.renumber_exempt(settings, stacks, layers)
    return Checkpoint(whole.config, whole.dtype, tensors, None, whole.depth)


def from_headers(source: Source, layers: int | None) -> Checkpoint:
    dtype = main_dtype(source.headers, source.config)
    tensors = _packing.unpack(source.headers, _schemes.find(source.config), dtype)
    reference = adviser(source, tensors, dtype)
    config = reference.config if reference else source.config
    whole = Checkpoint(config, dtype, tensors, reference, depth_of(list(tensors), layers))
    if not layers:
        return whole
    if reference:
        return cut_with_class(whole, reference, layers)
    return cut_without_class(whole, layers)
