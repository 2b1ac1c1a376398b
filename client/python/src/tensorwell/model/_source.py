"""Reads SOURCE: the config, the headers, and the files that go into the recipe as they are."""

import codecs
import json
import posixpath
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from . import _headers
from ._folders import Folder, Repository, read_json, read_object
from ._messages import Refusal, note
from ._model import Header, Json

HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
SUBFOLDER = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)

# A tokenizer has at least one of these.
VOCABULARIES = ("tokenizer.json", "tekken.json", "vocab.json", "vocab.txt", "*.model", "*.tiktoken")
TOKENIZER_FILES = (
    *VOCABULARIES,
    "tokenizer_config.json",
    "tokenizer.model.v*",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "normalizer.json",
    "*.spm",
    "*_vocab.json",
    "bpe.codes",
)
OTHER_FILES = ("*config.json", "config_*.json", "*.jinja", "chat_template.json", "modules.json")
# Early quantisers name their scheme only by a file of settings.
SCHEME_FILES = {
    "hf_quant_config.json": "modelopt",
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
}
LEFT_OUT = ("config.json", "adapter_config.json", *SCHEME_FILES)
# These tokenizers work on bytes or characters, and have no file of words.
BARE_TOKENIZERS = ("ByT5Tokenizer", "CanineTokenizer", "PerceiverTokenizer")


@dataclass
class Source:
    config: Json
    files: dict[str, bytes] = field(default_factory=dict)
    has_tokenizer: bool = False
    has_code: bool = False  # its config names classes of its own
    headers: dict[str, Header] = field(default_factory=dict)  # none for a bare config
    metadata: Json = field(default_factory=dict)
    # The weights in subfolders, such as a sentence embedder's last projection, by file.
    modules: dict[str, dict[str, Header]] = field(default_factory=dict)


def json_file(content: Json) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"


def local_path(source: str) -> Path | None:
    """The file or folder, or None if `source` is a name on the Hub."""
    path = Path(source).expanduser()
    if source and path.exists():
        return path
    if source.lower().endswith(".json") or not HUB_NAME.fullmatch(source):
        raise Refusal(f"{source!r} is no file or folder, nor a Hub name such as owner/model")
    return None


def is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(posixpath.basename(name), pattern) for pattern in patterns)


def content(path: Path, name: str, keeps_code: bool) -> bytes:
    """A file's bytes. A config loses its `auto_map` if the code is left behind."""
    if name.endswith("_config.json") and not keeps_code:
        settings = read_json(path)
        if isinstance(settings, dict) and settings.pop("auto_map", None):
            return json_file(settings)
    if name.endswith((".json", ".jinja")):  # transformers does not expect an editor's BOM
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    return path.read_bytes()


def has_tokenizer(folder: Folder | Repository, names: list[str], keeps_code: bool) -> bool:
    if "tokenizer.json" in names:
        return True
    if "tokenizer_config.json" in names:
        settings = read_object(folder.path("tokenizer_config.json"))
        if settings.get("auto_map") and not keeps_code:
            note("the source's tokenizer needs --keep-code, so the recipe has a synthetic one")
            return False
        if settings.get("tokenizer_class") in BARE_TOKENIZERS:
            return True
    return any(is_among(name, VOCABULARIES) for name in names)


def subfolders(folder: Folder | Repository) -> list[str]:
    """Those of chat templates, and of the modules that sentence-transformers adds to a model."""
    paths = ["additional_chat_templates"]
    if "modules.json" in folder.files():
        modules = read_json(folder.path("modules.json"))
        if not isinstance(modules, list) or not all(isinstance(one, dict) for one in modules):
            raise Refusal("modules.json is not a list of modules")
        paths += [str(module["path"]) for module in modules if module.get("path")]
    for path in paths:
        if not SUBFOLDER.fullmatch(path):
            raise Refusal(f"modules.json names {path!r}, which is no plain subfolder")
    return paths


def module_headers(folder: Folder | Repository, path: str) -> dict[str, Header]:
    """The weights of a subfolder. Without safetensors, a Dense module's config tells them."""
    inside = folder.files(path)
    if files := folder.usable([name for name in inside if name == f"{path}/model.safetensors"]):
        return _headers.read(files, folder.header)[0]
    config = (
        read_object(folder.path(f"{path}/config.json")) if f"{path}/config.json" in inside else {}
    )
    rows, columns = config.get("out_features"), config.get("in_features")
    if not isinstance(rows, int) or not isinstance(columns, int):
        return {}
    headers = {"linear.weight": Header((rows, columns), "float32")}
    if config.get("bias", True):
        headers["linear.bias"] = Header((rows,), "float32")
    return headers


def read_small_files(source: Source, folder: Folder | Repository, keeps_code: bool) -> None:
    wanted = TOKENIZER_FILES + OTHER_FILES + (("*.py",) if keeps_code else ())
    names = [name for name in folder.files() if is_among(name, wanted)]
    names = folder.usable([name for name in names if name not in LEFT_OUT])
    source.has_tokenizer = has_tokenizer(folder, names, keeps_code)
    if not source.has_tokenizer:
        names = [name for name in names if not is_among(name, TOKENIZER_FILES)]

    for path in subfolders(folder):
        inside = folder.files(path)
        names += [name for name in inside if is_among(name, wanted)]
        if headers := module_headers(folder, path):
            source.modules[f"{path}/model.safetensors"] = headers
    source.files = {name: content(folder.path(name), name, keeps_code) for name in names}


def read_headers(source: Source, folder: Folder | Repository) -> None:
    names = folder.files()
    index = read_object(folder.path(_headers.INDEX)) if _headers.INDEX in names else {}
    weights = folder.usable([name for name in names if name.endswith(".safetensors")])
    files = _headers.checkpoint_files(weights, index)
    source.headers, source.metadata = _headers.read(files, folder.header)


def read_config(path: Path, keeps_code: bool) -> Source:
    config = read_object(path)
    source = Source(config, has_code="auto_map" in config)
    if not keeps_code:
        config.pop("auto_map", None)
    config.pop("transformers_weights", None)  # it names a file of the source
    return source


def read_folder(folder: Folder | Repository, name: str, keeps_code: bool) -> Source:
    names = folder.files()
    if "config.json" not in names:
        raise Refusal(f"{name} has no config.json")
    source = read_config(folder.path("config.json"), keeps_code)
    read_small_files(source, folder, keeps_code)
    for file, method in SCHEME_FILES.items():
        if file in names:
            source.config.setdefault("quantization_config", {"quant_method": method})
    return source


def read(name: str, local: Path | None, keeps_code: bool = False) -> Source:
    """A config's file is bare. A folder or a Hub name has headers, if it has safetensors files."""
    if not local or local.is_dir():
        folder = Folder(local) if local else Repository(name)
        source = read_folder(folder, name, keeps_code)
        read_headers(source, folder)
    elif local.name == "config.json":
        source = read_folder(Folder(local.parent), name, keeps_code)
    else:  # a config under another name is not in a model's folder, so its neighbours are unrelated
        source = read_config(local, keeps_code)
    if not (
        source.headers or source.config.get("model_type") or source.config.get("architectures")
    ):
        raise Refusal(f'{name} is not a model\'s config: it has no "model_type" or "architectures"')
    return source
