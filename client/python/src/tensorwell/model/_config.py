"""Reads and edits the few keys of a config that do not need its class."""

import math
import re

from ._messages import Refusal, note
from ._model import WIDE_FLOATS, Json
from ._names import levels, setting

DEFAULT_STDDEV = 0.02
DTYPE_KEYS = ("dtype", "torch_dtype")
MAX_LAYERS = 10_000
MAX_EXPERTS = 600_000  # in all layers; at three matrices each, about what a manifest holds
LAYER_COUNT = re.compile(r"n_layer|(\w+_)?layers|depth")
DEPTH = re.compile(
    r"(n|num)_(hidden_|encoder_|decoder_|transformer_)?(layers?|blocks)|(en|de)coder_layers|depth"
)
EXPERT_COUNT = re.compile(r"\w+_experts")
MTP_COUNTS = (
    "num_nextn_predict_layers",
    "mtp_num_hidden_layers",
    "num_mtp_layers",
    "num_mtp_modules",
)


def counts(config: Json, keys: re.Pattern[str]) -> list[int]:
    return [value for key, value in config.items() if type(value) is int and keys.fullmatch(key)]


def check_size(config: Json, layers: int | None) -> None:
    """Refuses a model that would take hours to build. `layers` is the depth asked for, if any."""
    depth = max(counts(config, LAYER_COUNT), default=1)
    experts = max(counts(config, EXPERT_COUNT), default=0)
    if depth > MAX_LAYERS:
        raise Refusal(f"the config has {depth:,} layers, and the limit is {MAX_LAYERS:,}")
    if (total := (layers or depth) * experts) > MAX_EXPERTS:
        raise Refusal(f"the model has {total:,} experts in all, and the limit is {MAX_EXPERTS:,}")
    for value in config.values():
        if isinstance(value, dict):
            check_size(value, layers)


def set_dtype(config: Json, dtype: str) -> None:
    for key in [key for key in DTYPE_KEYS if key in config] or ["dtype"]:
        config[key] = dtype


def default_dtype(config: Json, default: str) -> str:
    """The model's dtype, which this writes at the top of the config if it was not there."""
    dtype = str(setting(config, *DTYPE_KEYS) or default).removeprefix("torch.")
    if dtype not in WIDE_FLOATS:
        raise Refusal(f"the config's dtype is {dtype}, not one of {', '.join(WIDE_FLOATS)}")
    set_dtype(config, dtype)
    return dtype


def stddev(config: Json) -> float:
    found = setting(config, "initializer_range", "init_std") or DEFAULT_STDDEV
    if not isinstance(found, int | float) or not 0 < found < math.inf:
        raise Refusal(f"the config's initializer_range is {found!r}, not a positive number")
    return found


def mtp_layers(config: Json) -> int:
    count = setting(config, *MTP_COUNTS)
    return count if isinstance(count, int) else 0


def drop_mtp(config: Json, complete: Json) -> None:
    """Says that there are no layers for multi-token prediction. `complete` has the defaults too."""
    if not mtp_layers(config) and not mtp_layers(complete):
        return
    keys = [(level, key) for level in levels(config) for key in MTP_COUNTS if level.get(key)]
    for level, key in keys:
        level[key] = 0
    if keys:
        note(f"{keys[0][1]} is now 0: only published headers tell what such layers hold")
    else:
        list(levels(config))[-1][MTP_COUNTS[0]] = 0
