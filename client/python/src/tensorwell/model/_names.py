"""What the names of tensors and of a config's keys say, by the habits of publishers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ._model import Json

TEXT_CONFIGS = ("text_config", "language_config", "llm_config")

LAYER = re.compile(r"((?:[^.]+\.)*?(?:\w*layers?|\w*blocks?|h))\.(\d+)\.(.+)")
TOWER = re.compile(r"vision|visual|audio|image|projector|connector|merger|patch_embed")
ROUTER = re.compile(r"(^|\.)(gate|router|\w*_router|shared_expert_gate)(\.|$)")
HEAD = re.compile(r"(^|[._])head(\.|$)|embed_out")
EMBEDDING = re.compile(r"(^|[._])(embed|embeddings?|wte|shared)(_tokens|_in)?\.weight$")
NORM = re.compile(r"(norm\w*|ln_f)\.weight$")
EXPERT = re.compile(r"(.*\.experts)\.\d+\.\w+\.weight")
# Multi-token prediction: modules of their own, or layers after the last that have an `eh_proj`.
MTP = re.compile(r"(^|[._])(mtp|nextn)([._]|$)")
NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


class Place(NamedTuple):
    """`model.layers.3.mlp.up_proj.weight` is in the stack `model.layers`, at number 3."""

    stack: str
    number: int
    rest: str


def place(name: str) -> Place | None:
    found = LAYER.fullmatch(name)
    return Place(found[1], int(found[2]), found[3]) if found else None


def module_of(name: str) -> str:
    return name.rpartition(".")[0]


def kind(name: str) -> str:
    """What a tensor's name has in common with its like in other layers and experts."""
    return NUMBER.sub("N", name)


def depths(names: Iterable[str]) -> dict[str, int]:
    """How many layers each stack has, leaving out towers and prediction modules."""
    found: dict[str, int] = defaultdict(int)
    for at in filter(None, map(place, names)):
        found[at.stack] = max(found[at.stack], at.number + 1)
    stacks = {stack: depth for stack, depth in found.items() if not MTP.search(stack)}
    return {stack: depth for stack, depth in stacks.items() if not TOWER.search(stack)} or stacks


def levels(config: Json) -> Iterator[Json]:
    """A config, and then that of its text model."""
    yield config
    for key in TEXT_CONFIGS:
        if isinstance(config.get(key), dict):
            yield config[key]


def setting(config: Json, *keys: str) -> object:
    """The first of these keys that a config or its text model sets."""
    return next((level[key] for level in levels(config) for key in keys if level.get(key)), None)
