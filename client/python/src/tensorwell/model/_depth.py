"""Stacks of layers, by their tensors' names: their depths, and what a cut keeps and loses."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection

from . import _names, _schemes
from ._messages import Refusal
from ._model import Header, Json, Tensors, stored_headers
from ._names import place


def ordinary_depths(names: Collection[str]) -> dict[str, int]:
    """The depth of each stack, without the layers for multi-token prediction at its end."""
    depths = _names.depths(names)
    for at in filter(None, map(place, names)):
        if at.stack in depths and at.rest.startswith("eh_proj."):
            depths[at.stack] = min(depths[at.stack], at.number)
    return depths


def has_mtp(names: Collection[str]) -> bool:
    return any(".eh_proj." in name or _names.MTP.search(name) for name in names)


def first_layers(names: Collection[str], layers: int) -> list[str]:
    return [name for name in names if not (at := place(name)) or at.number < layers]


def first_lost(whole: Collection[str], cut: Collection[str]) -> tuple[str, int] | None:
    """Of the kinds of tensor that the cut lacks, the last to appear, and the depth that has it."""
    depths = ordinary_depths(cut)
    kept = {
        _names.kind(name)
        for name in cut
        if (at := place(name)) and at.number < depths.get(at.stack, at.number + 1)
    }
    lost: dict[str, tuple[int, str]] = {}
    whole_depths = ordinary_depths(whole)
    for name in whole:
        at, kind = place(name), _names.kind(name)
        if at and at.number < whole_depths.get(at.stack, 0) and kind not in kept:
            lost[kind] = min(lost.get(kind, (at.number, at.rest)), (at.number, at.rest))
    if not lost:
        return None
    number, rest = max(lost.values())
    return rest, number + 1


def renumber_exempt(config: Json, stacks: dict[str, int], layers: int) -> None:
    """Edits the list of modules that stay plain, as `cut` moves and repeats their layers."""
    if not (settings := _schemes.find(config)):
        return
    key, modules = _schemes.exempt_list(settings)
    if modules:
        names = (new for one in modules for new in new_names(f"{one}.weight", stacks, layers))
        settings[key] = [name.removesuffix(".weight") for name in names]


def new_names(name: str, stacks: dict[str, int], layers: int) -> list[str]:
    at = place(name)
    if not at or at.stack not in stacks:
        return [name]
    depth = stacks[at.stack]
    if at.number >= depth:  # multi-token prediction follows the last layer
        numbers = [at.number - depth + layers]
    else:
        numbers = list(range(at.number, layers, depth))
    return [f"{at.stack}.{number}.{at.rest}" for number in numbers]


def stacks_of(tensors: Tensors, depths: Collection[int]) -> dict[str, int]:
    """The stacks that have one of these depths."""
    stacks = {stack: depth for stack, depth in ordinary_depths(tensors).items() if depth in depths}
    if not stacks:
        raise Refusal("--layers: the headers have no stack of layers whose depth the config states")
    return stacks


def are_alike(tensors: Tensors, stack: str, depth: int) -> bool:
    """Whether all the layers of a stack store the same tensors."""
    layers: list[dict[str, Header]] = [{} for _ in range(depth)]
    for name, header in stored_headers(tensors).items():
        if (at := place(name)) and at.stack == stack and at.number < depth:
            layers[at.number][at.rest] = header
    return all(layer == layers[0] for layer in layers)


def cut(tensors: Tensors, stacks: dict[str, int], layers: int) -> Tensors:
    """The first layers of each stack. A deeper model repeats them."""
    for stack, depth in stacks.items():
        if layers > depth and not are_alike(tensors, stack, depth):
            raise Refusal(
                f"--layers {layers}: the {depth} published layers differ, so they are not "
                "repeated. To go by the config alone, give the path of config.json"
            )
    return {
        new: dataclasses.replace(tensor)
        for name, tensor in tensors.items()
        for new in new_names(name, stacks, layers)
    }


def check_layers(
    loaded: dict[str, str], stored: Collection[str], wanted: Collection[str], spare: int
) -> None:
    """Refuses headers with other layers than the config has, as after an edit of the config.

    `loaded` maps stored names to wanted ones. A stack may have `spare` layers more.
    """
    stored_depths, wanted_depths = ordinary_depths(stored), _names.depths(wanted)
    counterparts = defaultdict(set)
    for name, target in loaded.items():
        if (at := place(name)) and (to := place(target)) and at.stack in stored_depths:
            counterparts[at.stack].add(to.stack)
    for stack, others in counterparts.items():
        depth = wanted_depths.get(others.pop()) if len(others) == 1 else None
        if depth and not depth <= stored_depths[stack] <= depth + spare:
            raise Refusal(
                f"{stack} has {depth} layers by the config, and {stored_depths[stack]} stored"
            )
