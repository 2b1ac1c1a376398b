"""A tokenizer for a model that has none: a token for each byte, and made-up words for the rest."""

import itertools
import json
import re
import string
from collections.abc import Iterator

from ._messages import Refusal, note
from ._model import Json
from ._names import TEXT_CONFIGS
from ._source import json_file

MAX_VOCABULARY = 1 << 24
# The nested configs that lead to the one with the vocabulary.
TOWARD_TEXT = (
    "thinker_config",
    "vlm_config",
    "decoder",
    "generator",
    *TEXT_CONFIGS,
    "decoder_config",
)
TOKEN_KEY = re.compile(r"([a-z][a-z_]*)_token_(?:id|index)")
MEDIA = ("image", "video", "audio")
# A token's role is the start of its key in a config: "eos" for eos_token_id.
TEXT_ROLES = ("eos", "bos", "pad", "unk")
# Processors of images ask the tokenizer for these roles, even where the config has no ids.
IMAGE_ROLES = (
    *("boi", "eoi", "image_start", "image_end", "start_image", "end_image"),
    *("image_break", "img_line_break", "fake_image", "video"),
)
SPELLINGS = {
    "eos": "</s>",
    "bos": "<s>",
    "boi": "<start_of_image>",
    "eoi": "<end_of_image>",
    "fake_image": "<|image|>",
}
QWEN_SPELLINGS = {
    "image": "<|image_pad|>",
    "video": "<|video_pad|>",
    "vision_start": "<|vision_start|>",
    "vision_end": "<|vision_end|>",
}
# The processors of these model types ignore the tokenizer's name for the image token.
IMAGE_SPELLINGS = {"mistral3": "[IMG]", "mistral_large4": "[IMG]", "llama4": "<|patch|>"}
CHAT_TEMPLATE = string.Template("""\
{% for message in messages %}
    {{- message['role'] + ': ' -}}
    {% if message['content'] is string %}
        {{- message['content'] -}}
    {% elif message['content'] %}
        {% for part in message['content'] %}
            {% if 'image' in part['type'] %}
                {{- '$image' -}}
            {% elif 'video' in part['type'] %}
                {{- '$video' -}}
            {% elif 'audio' in part['type'] %}
                {{- '$audio' -}}
            {% else %}
                {{- part['text'] -}}
            {% endif %}
        {% endfor %}
    {% endif %}
    {{- '\\n' -}}
{% endfor %}
{% if add_generation_prompt %}assistant:{% endif %}""")


def text_levels(config: Json) -> list[Json]:
    """The config, and those nested in it down to the text model's."""
    for key in TOWARD_TEXT:
        if isinstance(config.get(key), dict):
            return [config, *text_levels(config[key])]
    return [config]


def vocabulary_size(config: Json) -> int:
    """The number of tokens of the text model, or 0 if there is none."""
    for level in reversed(text_levels(config)):
        size = (
            level.get("vocab_size") or level.get("padded_vocab_size") or level.get("tgt_vocab_size")
        )
        if isinstance(size, int) and size > 0:
            if size > MAX_VOCABULARY:
                raise Refusal(
                    f"the config's vocab_size is {size}, and the limit is {MAX_VOCABULARY}"
                )
            return size
    return 0


def stated_ids(config: Json) -> dict[str, int]:
    """The config's ids by role. A list gives roles such as "eos", "eos_1" and "eos_2"."""
    ids: dict[str, int] = {}
    for level in text_levels(config):
        for key, value in level.items():
            if found := TOKEN_KEY.fullmatch(key):
                for index, id in enumerate(value if isinstance(value, list | tuple) else [value]):
                    if isinstance(id, int):
                        ids.setdefault(f"{found[1]}_{index}" if index else found[1], id)
    return ids


def special_ids(config: Json, size: int) -> dict[str, int]:
    """Ids by role: the config's, so that the model recognises them, or else free ones."""
    stated = stated_ids(config)
    ids = {role: id for role, id in stated.items() if 0 <= id < size}
    media = [role for role in MEDIA if role in stated]
    if outside := [role for role in media if role not in ids]:
        note(
            f"the config's token for {' and '.join(outside)} is not among its {size} tokens, "
            "so no prompt can hold that input"
        )
    for role in ("unk", "bos", "eos", *media, *(IMAGE_ROLES if "image" in media else ())):
        free = (id for id in range(size) if id not in ids.values())
        ids.setdefault(role, next(free, 0))
    ids.setdefault("pad", ids["eos"])
    if "image" in ids:
        ids.setdefault("context_image", ids["image"])  # InternVL's name for it
    return ids


def spell(ids: dict[str, int], model_type: str) -> dict[str, str]:
    """Tokens by role. Roles that share an id share a token."""
    spellings = SPELLINGS | {"image": IMAGE_SPELLINGS.get(model_type, "<image>")}
    if "vision_start" in ids:
        spellings |= QWEN_SPELLINGS
    by_id: dict[int, str] = {}
    return {
        role: by_id.setdefault(ids[role], spellings.get(role, f"<{role}>"))
        for role in (*TEXT_ROLES, *MEDIA, *sorted(ids))
        if role in ids
    }


def placeholder(config: Json, tokens: dict[str, str], medium: str) -> str:
    """What stands for one image, video or sound in a prompt. The processor expands it."""
    stated = stated_ids(config)
    if medium not in stated:
        return ""
    if medium == "image" and "mm_tokens_per_image" in config:
        return tokens["boi"]  # Gemma 3's processor looks for the opening mark alone
    if medium == "image" and config.get("model_type") == "llama4":
        return tokens["fake_image"]  # its image token stands for one patch
    for stem in (medium, "audio" if medium == "audio" else "vision"):
        if f"{stem}_start" in stated:
            return tokens.get(f"{stem}_start", "") + tokens[medium] + tokens.get(f"{stem}_end", "")
    return tokens[medium]


def byte_characters() -> list[str]:
    """The character that stands for each byte in a byte-level BPE."""
    stand_ins = map(chr, itertools.count(256))
    characters = map(chr, range(256))
    return [one if one.isprintable() and one != " " else next(stand_ins) for one in characters]


def plain_tokens() -> Iterator[str]:
    """The bytes, ASCII text first, and then tokens that each add one byte to an earlier token.

    Random ids must decode to a text of as many tokens. A stray byte decodes to U+FFFD, so that is
    one token. A word is a space and letters, which no GPT-2-like pre-tokenizer splits.
    """
    characters = byte_characters()
    yield from characters[32:128] + characters[:32] + characters[128:]
    replacement = "".join(characters[byte] for byte in "\ufffd".encode())
    yield from (replacement[:2], replacement)
    for length in itertools.count(1):
        for letters in itertools.product(string.ascii_lowercase, repeat=length):
            yield characters[ord(" ")] + "".join(letters)


def tokenizer_json(size: int, special: dict[int, str], unknown: str) -> Json:
    plain = plain_tokens()
    vocabulary = {special.get(id) or next(plain): id for id in range(size)}
    merges = [
        f"{token[:-1]} {token[-1]}"
        for token, id in vocabulary.items()
        if len(token) > 1 and id not in special
    ]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    byte_level = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": True,
    }
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": id, "content": special[id], "special": True, **flags} for id in sorted(special)
        ],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "unk_token": unknown, "vocab": vocabulary, "merges": merges},
    }


def appender(token: str, id: int) -> Json:
    """A post-processor that ends each text with a special token."""
    first, second = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    end = {"SpecialToken": {"id": token, "type_id": 0}}
    return {
        "type": "TemplateProcessing",
        "single": [first, end],
        "pair": [first, end, second, end],
        "special_tokens": {token: {"id": token, "ids": [id], "tokens": [token]}},
    }


def synthetic(config: Json) -> dict[str, bytes]:
    """The files of a tokenizer with exactly the model's number of tokens, if it has any."""
    size = vocabulary_size(config)
    if not size:
        return {}
    ids = special_ids(config, size)
    tokens = spell(ids, str(config.get("model_type")))
    tokenizer = tokenizer_json(size, {ids[role]: tokens[role] for role in ids}, tokens["unk"])
    if "logit_scale_init_value" in config:  # CLIP and its kin read a text's embedding at its eos
        tokenizer["post_processor"] = appender(tokens["eos"], ids["eos"])
    compact = json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":"))
    files = {"tokenizer.json": compact.encode() + b"\n"}

    settings: Json = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        **{f"{role}_token": token for role, token in tokens.items()},
        "model_input_names": ["input_ids", "attention_mask"],
    }
    template = CHAT_TEMPLATE.substitute({one: placeholder(config, tokens, one) for one in MEDIA})
    if tokens.keys().isdisjoint(MEDIA):
        settings["chat_template"] = template
    else:  # a processor does not look for its template in the tokenizer's config
        files["chat_template.jinja"] = template.encode()
    return files | {"tokenizer_config.json": json_file(settings)}
