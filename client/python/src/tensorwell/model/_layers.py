"""`--layers`: changes a config's depth, and whatever in it is given for each layer."""

import itertools
import re
from typing import Any

from transformers import PreTrainedConfig

from ._config import DEPTH, mtp_layers
from ._messages import Refusal
from ._model import Json
from ._names import TEXT_CONFIGS, levels

# Where a config has an encoder and a decoder, each has a count of its own.
COUNTS = (
    "num_hidden_layers",
    "num_layers",
    "encoder_layers",
    "decoder_layers",
    "num_encoder_layers",
    "num_decoder_layers",
)
NAMES_LAYERS = re.compile("layer|block|pattern|ratios")
NAMES_INDICES = re.compile(r"(layer|block).*_(ids?|idxs?|indices|indexes)$|_layers$")
NOT_PER_LAYER = re.compile("token|architectures|label|^mtp_")
SHORT_LIST = 4  # up to this length, a list may be as long as the model is deep by chance


def is_list_of_indices(key: str, value: list[Any]) -> bool:
    if key == "no_rope_layers":  # despite its name, a flag for each layer
        return False
    are_numbers = all(type(item) is int for item in value)
    return bool(NAMES_INDICES.search(key)) and are_numbers and len(set(value)) == len(value)


def is_per_layer(key: str, value: list[Any], depth: int) -> bool:
    if len(value) != depth or NOT_PER_LAYER.search(key):
        return False
    return depth > SHORT_LIST or bool(NAMES_LAYERS.search(key))


def resized(key: str, value: object, old: int, new: int, spare: int = 0) -> object:
    """A setting of a model with `old` layers, for one with `new`. A deeper model repeats them.

    A list may end with `spare` entries, for the layers of multi-token prediction.
    """
    if key == "num_kv_shared_layers" and isinstance(value, int) and value:
        return max(0, value - (old - new))  # these are the last layers
    if key == "num_blocks" and value == old:  # a second count of the layers
        return new
    if key == "num_layers_per_stack":  # if it is null, num_hidden_layers gives each stack's depth
        return None
    if key == "per_layer_config" and isinstance(value, dict):
        return {index: layer for index, layer in value.items() if int(index) < new}
    if key == "attention_types" and isinstance(value, list):
        # GPT-Neo's: pairs of a pattern and its repeats.
        kinds = [kind for pattern, repeats in value for kind in pattern * repeats]
        return [[resized("layer_types", kinds, len(kinds), new), 1]]
    if isinstance(value, str) and key.endswith("pattern") and len(value) == old:
        return "".join(itertools.islice(itertools.cycle(value), new))
    if isinstance(value, list | tuple):
        items = list(value)
        if is_list_of_indices(key, items):
            kept = [index for index in items if index < new]
            return value if kept == items else kept
        if len(items) in (old, old + spare) and is_per_layer(key, items[:old], old):
            return [*itertools.islice(itertools.cycle(items[:old]), new), *items[old:]]
    return value


def resize_written(written: Json, counts: list[str], layers: int, spare: int = 0) -> None:
    """Resizes one config by what its file says alone. `counts` are the keys of its depth."""
    old = written[counts[0]]
    written.update({key: resized(key, value, old, layers, spare) for key, value in written.items()})
    written.update(dict.fromkeys(counts, layers))


def resize_own(written: Json, parsed: PreTrainedConfig, layers: int) -> bool:
    """Resizes one config, not those nested in it. False if it has no count of layers."""
    complete = parsed.to_dict()  # with the defaults, which the file may leave out
    spellings = {parsed.attribute_map.get(key, key) for key in COUNTS} | set(COUNTS)
    counts = [key for key in sorted(spellings) if type(complete.get(key)) is int]
    old = getattr(parsed, "num_hidden_layers", None)
    if type(old) is not int:
        old = complete[counts[0]] if counts else None
    # Stages of several widths have no first N layers.
    if old is None or "depths" in complete:
        return False

    changes = {}
    for key, value in (complete | written).items():
        if (changed := resized(key, value, old, layers, mtp_layers(complete))) != value:
            changes[key] = changed
    if not counts and not changes and old != layers:  # else a list of layers gives the count
        return False
    # For a deeper model, a class that works out a list from counts must do so again.
    written.update(
        {key: changes[key] for key in changes if layers <= old or key in written or not counts}
    )
    if "stage_names" in complete and old != layers:  # a backbone's outputs: now its last layer
        for key in ("stage_names", "out_features", "out_indices"):
            written.pop(key, None)
    written.update({key: layers for key in sorted(spellings) if key in counts or key in written})
    return True


def resize_nested(written: Json, parsed: PreTrainedConfig, layers: int) -> bool:
    nested = [key for key in parsed.sub_configs if getattr(parsed, key, None) is not None]
    text = [key for key in nested if key in TEXT_CONFIGS]
    if not text and resize_own(written, parsed, layers):
        return True
    found = False
    for key in text or nested:
        inner = getattr(parsed, key)
        settings = written.get(key) or inner.to_diff_dict()
        if resize_nested(settings, inner, layers):
            written[key] = settings
            found = True
    # Older files have the text model's settings at the top, and older readers look there.
    if found and "num_hidden_layers" in written:
        resize_written(written, ["num_hidden_layers"], layers)
    return found


def resize(written: Json, parsed: PreTrainedConfig, layers: int) -> None:
    """Edits `written`, the content of config.json, of which `parsed` is transformers' reading."""
    if not resize_nested(written, parsed, layers):
        raise Refusal(f"--layers: a {parsed.model_type} config has no single count of layers")


def resize_unknown(config: Json, depths: set[int], layers: int) -> None:
    """Edits the config of a class that transformers lacks, whose stacks have these depths."""
    for level in levels(config):
        if counts := [key for key in level if DEPTH.fullmatch(key) and level[key] in depths]:
            resize_written(level, counts, layers, mtp_layers(config))
