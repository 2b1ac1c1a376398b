"""Reads SOURCE: the config, and the files that go into the recipe as they are."""

import codecs
import json
import re
from dataclasses import dataclass
from pathlib import Path

from ._messages import Refusal, cause, note
from ._model import Json

MAX_CONFIG_BYTES = 64 << 20
MAX_LAYERS = 10_000
MAX_EXPERTS = 600_000  # in all layers; at three matrices each, about what a manifest holds
LAYER_COUNT = re.compile(r"n_layer|(\w+_)?layers|depth")
EXPERT_COUNT = re.compile(r"\w+_experts")
LFS_POINTER = b"version https://git-lfs."
HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)

# A tokenizer has at least one of these.
VOCABULARIES = (
    "tokenizer.json",
    "tokenizer.model",
    "tekken.json",
    "vocab.json",
    "vocab.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.model",
    "sentencepiece.bpe.model",
)
TOKENIZER_FILES = (
    *VOCABULARIES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "normalizer.json",
    "source.spm",
    "target.spm",
    "target_vocab.json",
    "entity_vocab.json",
    "bpe.codes",
)
OTHER_FILES = (
    "chat_template.jinja",
    "chat_template.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
)
# Every name that the command may write.
RECIPE_FILES = ("manifest.json", "config.json", *TOKENIZER_FILES, *OTHER_FILES)
# These tokenizers work on bytes or characters, and have no file of words.
BARE_TOKENIZERS = ("ByT5Tokenizer", "CanineTokenizer", "PerceiverTokenizer")


@dataclass
class Source:
    config: Json
    files: dict[str, bytes]
    has_tokenizer: bool


def json_file(content: Json) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"


def local_path(source: str) -> Path | None:
    """The config's file, or None if `source` is a name on the Hub."""
    path = Path(source).expanduser()
    if source and path.is_dir():
        if not (path / "config.json").exists():
            raise Refusal(f"{source} has no config.json")
        return path / "config.json"
    if source and path.exists():
        return path
    if source.lower().endswith(".json") or not HUB_NAME.fullmatch(source):
        raise Refusal(f"{source!r} is no file or folder, nor a Hub name such as owner/model")
    return None


def read_object(path: Path) -> Json:
    with path.open("rb") as file:
        text = file.read(MAX_CONFIG_BYTES + 1)
    if len(text) > MAX_CONFIG_BYTES:
        raise Refusal(f"{path} is over {MAX_CONFIG_BYTES >> 20} MiB, so it is not a config")
    try:
        content = json.loads(text)  # from bytes, it takes a BOM and UTF-16 too
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is not JSON: {cause(error)}") from None
    if not isinstance(content, dict):
        raise Refusal(f"{path} is not a JSON object")
    return content


def without_code(path: Path) -> bytes:
    """A file's bytes. A config loses its `auto_map`, whose code is left behind."""
    if path.name.endswith("_config.json"):
        content = read_object(path)
        if content.pop("auto_map", None):
            return json_file(content)
    if path.suffix in (".json", ".jinja"):  # transformers does not expect an editor's BOM
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    return path.read_bytes()


def has_content(path: Path) -> bool:
    """False if a file is absent, or only the stand-in that a clone without Git LFS has."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        is_pointer = file.read(len(LFS_POINTER)) == LFS_POINTER
    if is_pointer:
        note(f"{path} is only a Git LFS pointer, so it is left out")
    return not is_pointer


def has_tokenizer(folder: Path, present: set[str]) -> bool:
    if "tokenizer.json" in present:
        return True
    if "tokenizer_config.json" in present:
        settings = read_object(folder / "tokenizer_config.json")
        if settings.get("auto_map"):
            note("the source's tokenizer needs code of its own, so the recipe has a synthetic one")
            return False
        if settings.get("tokenizer_class") in BARE_TOKENIZERS:
            return True
    return not present.isdisjoint(VOCABULARIES)


def check_size(config: Json, layers: int | None) -> None:
    """Refuses a model that would take hours to build. `layers` is the depth asked for, if any."""
    counts = {key: value for key, value in config.items() if isinstance(value, int)}
    depth = max((counts[key] for key in counts if LAYER_COUNT.fullmatch(key)), default=1)
    experts = max((counts[key] for key in counts if EXPERT_COUNT.fullmatch(key)), default=0)
    if depth > MAX_LAYERS:
        raise Refusal(f"the config has {depth:,} layers, and the limit is {MAX_LAYERS:,}")
    if (total := (layers or depth) * experts) > MAX_EXPERTS:
        raise Refusal(f"the model has {total:,} experts in all, and the limit is {MAX_EXPERTS:,}")
    for value in config.values():
        if isinstance(value, dict):
            check_size(value, layers)


def read_local(path: Path, layers: int | None = None) -> Source:
    config = read_object(path)
    if not config.get("model_type") and not config.get("architectures"):
        raise Refusal(f'{path} is not a model\'s config: it has no "model_type" or "architectures"')
    check_size(config, layers)
    config.pop("auto_map", None)
    config.pop("transformers_weights", None)  # it names a file of the source

    # A config under another name is not in a model's folder, so the files beside it are unrelated.
    if path.name != "config.json":
        return Source(config, files={}, has_tokenizer=False)
    folder = path.parent
    present = {name for name in TOKENIZER_FILES + OTHER_FILES if has_content(folder / name)}
    found = has_tokenizer(folder, present)
    names = TOKENIZER_FILES + OTHER_FILES if found else OTHER_FILES
    files = {name: without_code(folder / name) for name in names if name in present}
    return Source(config, files, has_tokenizer=found)


def download(name: str, layers: int | None) -> Source:
    """Fetches the small files of a model on the Hub: no weights, and no code."""
    import huggingface_hub

    wanted = ["config.json", *TOKENIZER_FILES, *OTHER_FILES]
    try:
        folder = Path(str(huggingface_hub.snapshot_download(name, allow_patterns=wanted)))
    except Exception as error:  # the client's own errors and those of its HTTP library
        raise Refusal(
            f"{name} is no file or folder, and the Hub did not give it: {cause(error)}"
        ) from None
    if not (folder / "config.json").is_file():
        raise Refusal(f"{name} on the Hub has no config.json")
    return read_local(folder / "config.json", layers)
