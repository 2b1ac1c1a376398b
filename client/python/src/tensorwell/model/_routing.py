"""Keeps the experts of a random model evenly busy.

Attention averages over tokens, so each layer adds much the same vector to all of them. Once that
outweighs the embedding, a router sends every token to the same few experts.
"""

import math
import re

from . import _names
from ._model import Json, Tensors

MARGIN = 2  # the embedding's deviation, over that of the sum of all layers' outputs
NORMED_OUTPUT = 3.0  # over 1, since a norm also enlarges what all tokens have in common
MIXTURE = re.compile(r"expert|moe")
OUTPUT_NORM = re.compile(r"post_(feedforward|mlp|moe|self_attn)_\w*norm")
BFLOAT16_STEP = 2**-8  # just above -1


def outside_layers(tensors: Tensors) -> list[str]:
    """The text model's tensors that are in no layer."""
    others = (_names.LAYER, _names.TOWER, _names.MTP)
    return [name for name in tensors if not any(other.search(name) for other in others)]


def embedding_multiplier(config: Json, width: int) -> float:
    """What the model multiplies its embedding by."""
    stated = _names.setting(config, "embedding_multiplier", "scale_emb")
    if isinstance(stated, int | float):
        return stated
    is_scaled = "gemma" in str(config.get("model_type")) or _names.setting(
        config, "scale_embedding"
    )
    return math.sqrt(width) if is_scaled else 1


def unsettle_head(tensors: Tensors, names: list[str], width: int, ratio: float) -> None:
    """Gives the last norm small weights of either sign, for a head that is the embedding.

    The logits then have their usual spread, and a token's own does not dwarf the rest.
    """
    norms = [name for name in names if tensors[name].shape == (width,) and _names.NORM.search(name)]
    for name in [name for name in norms if not re.search("emb|encoder", name)] or norms:
        norm = tensors[name]
        if norm.values.get("value") == 0:  # it multiplies by 1 + weight
            norm.values = {"mean": -1, "stddev": max(ratio, BFLOAT16_STEP)}
        else:
            norm.values = {"stddev": ratio}


def balance(tensors: Tensors, config: Json, stddev: float, depth: int) -> None:
    """Enlarges the embedding of a mixture of experts."""
    if not any(map(MIXTURE.search, tensors)):
        return
    names = outside_layers(tensors)
    matrices = [name for name in names if len(tensors[name].shape) == 2]
    own = [name for name in matrices if "source" not in tensors[name].values]
    tables = [name for name in own if _names.EMBEDDING.search(name) or _names.HEAD.search(name)]
    inputs = [name for name in tables if _names.EMBEDDING.search(name)] or tables
    if not inputs:
        return
    name = max(inputs, key=lambda name: tensors[name].shape[0])
    embedding = tensors[name]
    width = embedding.shape[1]

    # A layer's output is its normed input through two matrices, or has a norm of its own.
    if any(map(OUTPUT_NORM.search, tensors)):
        output = NORMED_OUTPUT
    else:
        output = stddev**2 * width * math.sqrt(2)
    wanted = MARGIN * math.sqrt(depth) * output / embedding_multiplier(config, width)
    if wanted <= stddev:
        return
    wanted = float(f"{wanted:.2g}")
    for tied in matrices:
        if tied == name or tensors[tied].values.get("source") == name:
            tensors[tied].values = tensors[tied].values | {"stddev": wanted}
    if sum(tensors[other].shape == embedding.shape for other in own) == 1:
        unsettle_head(tensors, names, width, float(f"{stddev / wanted:.2g}"))
