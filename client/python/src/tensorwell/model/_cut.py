"""`--layers`: a model of another depth that still runs, or a refusal that names one."""

import contextlib
import copy

from . import _config, _depth, _layers, _names
from ._messages import Refusal
from ._model import Json, Tensors
from ._reference import Reference, refusing

DEPTHS_TO_TRY = 20  # in search of one to suggest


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


def with_class(whole: Tensors, reference: Reference, layers: int) -> tuple[Tensors, Reference]:
    try:
        reference.try_running()
        must_run = True
    except Refusal:  # a published model runs elsewhere, so the trial says nothing about its depth
        must_run = False
    small = at_depth(reference, layers, must_run)
    before, after = _names.depths(reference.shapes), _names.depths(small.shapes)
    depths = {depth for stack, depth in before.items() if after.get(stack) == layers}
    stacks = _depth.stacks_of(whole, depths)
    tensors = _depth.cut(whole, stacks, layers)
    for name, target in small.targets(tensors).items():  # such as an embedding for each layer
        tensor = tensors[name]
        if tensor.shape == reference.shapes.get(target.name) and not tensor.packing:
            tensor.shape = small.shapes.get(target.name, tensor.shape)

    never_stored = set(map(_names.kind, reference.missing(whole)))
    if lacking := [
        name for name in small.missing(tensors) if _names.kind(name) not in never_stored
    ]:
        raise Refusal(f"--layers {layers} needs {min(lacking)}, which the headers' layers lack")
    small.check_fit(tensors)
    _depth.renumber_exempt(small.config, stacks, layers)
    return tensors, small


def without_class(whole: Tensors, config: Json, layers: int) -> Tensors:
    """The tensors that are kept. The config is edited to match."""
    levels = _names.levels(config)
    stated = {depth for level in levels for depth in _config.counts(level, _config.DEPTH)}
    stacks = _depth.stacks_of(whole, stated)
    tensors = _depth.cut(whole, stacks, layers)
    if lost := _depth.first_lost(whole, tensors):
        raise Refusal(
            f"--layers {layers}: it leaves out every layer with {lost[0]}; "
            f"the least depth that works is --layers {lost[1]}"
        )
    _layers.resize_unknown(config, set(stacks.values()), layers)
    _depth.renumber_exempt(config, stacks, layers)
    return tensors
