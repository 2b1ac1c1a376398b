"""Refuses a size under a key that transformers ignores, which would leave the default in force."""

import dataclasses
import difflib

from transformers import PreTrainedConfig

from ._messages import Refusal
from ._model import Json
from ._names import TEXT_CONFIGS

# What architectures call one size. Where a class has several of a row, the first is meant.
SYNONYMS = (
    "num_hidden_layers num_layers n_layer n_layers",
    "hidden_size d_model n_embd n_embed dim hidden_dim",
    "intermediate_size ffn_dim ffn_hidden_size d_ff n_inner",
    "num_attention_heads num_heads n_head n_heads",
    "num_key_value_heads num_kv_heads n_kv_heads",
    "num_local_experts num_experts n_routed_experts moe_num_experts n_experts",
    "num_experts_per_tok num_experts_per_token experts_per_token moe_topk moe_top_k moe_k",
    "vocab_size n_vocab",
)
# The least ratio, by difflib, of a typo. `vocab_szie` has it to `vocab_size`.
TYPO_LIKENESS = 0.9


def keys_read(parsed: PreTrainedConfig) -> set[str]:
    return {field.name for field in dataclasses.fields(parsed)} | set(parsed.attribute_map)


def key_meant(key: str, parsed: PreTrainedConfig) -> str | None:
    known = keys_read(parsed)
    for row in map(str.split, SYNONYMS):
        if key in row:
            return next((name for name in row if name in known), None)
    # A key with a word more, such as `moe_intermediate_size`, is another size. An id is no size.
    near = [name for name in known if abs(len(name) - len(key)) <= 2 and "token_i" not in name]
    return next(iter(difflib.get_close_matches(key, near, 1, TYPO_LIKENESS)), None)


def check_keys(unread: Json, written: Json, parsed: PreTrainedConfig, prefix: str) -> None:
    """Refuses a size of `unread` that `parsed` takes under another key, which `written` lacks."""
    given = {parsed.attribute_map.get(key, key) for key in written}
    for key, value in unread.items():
        meant = key_meant(key, parsed)
        meant = parsed.attribute_map.get(meant, meant)
        if not meant or meant in given:
            continue
        if (used := getattr(parsed, meant, None)) != value:
            raise Refusal(
                f"transformers ignores the config's {key} of {value}, and would use {used}: "
                f"set {prefix}{meant} instead"
            )


def unread_sizes(written: Json, parsed: PreTrainedConfig) -> Json:
    # transformers keeps an unknown key as a plain attribute, but not one that the class converts.
    unknown = vars(parsed).keys() - keys_read(parsed)
    return {key: value for key, value in written.items() if key in unknown and type(value) is int}


def check(written: Json, parsed: PreTrainedConfig) -> None:
    """`written` is the content of config.json, and `parsed` is transformers' reading of it.

    Published configs have many keys that are ignored, but they also have the keys that are read.
    So a key is refused only if the right one is absent.
    """
    unread = unread_sizes(written, parsed)
    check_keys(unread, written, parsed, "")
    for key in TEXT_CONFIGS:
        text = getattr(parsed, key, None)
        if isinstance(text, PreTrainedConfig):
            settings = written.get(key) or {}
            # A size at the top was meant for the text model too.
            check_keys(unread | unread_sizes(settings, text), settings, text, f"{key}.")
