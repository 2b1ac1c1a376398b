"""The steps from a source to the files of a recipe."""

import math
import posixpath

import safetensors.torch

from .. import torch as tensorwell_torch
from . import (
    _checkpoint,
    _config,
    _depth,
    _guesses,
    _manifest,
    _names,
    _processor,
    _publishers,
    _quantise,
    _routing,
    _schemes,
    _tokenizer,
)
from ._checkpoint import Checkpoint
from ._messages import Refusal, cause, note
from ._model import Header, Json, Modules, Tensor, stored_headers
from ._source import Source, json_file

MAX_MODULE_BYTES = 1 << 30


def source_scheme(source: Source, quant: str | None) -> Json:
    """The source's own `quantization_config`. Headers in an unknown scheme are set aside."""
    settings = _schemes.find(source.config)
    if not settings:
        return {}
    try:
        _schemes.check(settings, bool(source.headers))
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        name = f"{_schemes.name_of(settings)}, with settings that make no sense ({cause(error)})"
    except Refusal as refusal:
        name = str(refusal)
    else:
        return settings
    if not quant:
        raise Refusal(
            f"the source is quantised with {name}, which this command cannot make; "
            "give --quant none for the plain model, or another --quant"
        )
    if source.headers:
        note(f"the headers are in {name}, so the tensors come from the config")
    source.headers = {}
    return {}


def ending(name: str) -> str:
    return ".".join(name.split(".")[-2:])


def choose_values(checkpoint: Checkpoint, complete: Json) -> None:
    tensors = checkpoint.tensors
    advice = checkpoint.reference.advise(tensors) if checkpoint.reference else {}
    # A layer that transformers does not load, as for MTP, has norms like those of the others.
    by_ending = {
        (ending(name), tensors[name].shape): keys
        for name, keys in advice.items()
        if "source" not in keys
    }
    for name, tensor in tensors.items():
        keys = _guesses.expert_table(name, tensor, complete)
        if keys is None:
            keys = advice.get(name, by_ending.get((ending(name), tensor.shape)))
        tensor.values = _guesses.guess(name, tensor) if keys is None else keys
    _publishers.mark_transposed(tensors, str(complete.get("model_type")))
    if not checkpoint.reference and _names.setting(complete, "tie_word_embeddings"):
        _guesses.tie_head(tensors)


def quantise(checkpoint: Checkpoint, settings: Json) -> None:
    reference, tensors = checkpoint.reference, checkpoint.tensors
    modules = reference.modules(tensors) if reference else Modules()
    written = _quantise.apply(settings, checkpoint.config, tensors, modules, checkpoint.dtype)
    checkpoint.config["quantization_config"] = written
    if "nvfp4" in str(written.get("format")) and checkpoint.dtype != "bfloat16":
        _config.set_dtype(checkpoint.config, "bfloat16")
        if reference:
            reference.try_running("bfloat16")
        note("the config now asks to be loaded as bfloat16, into which transformers unpacks nvfp4")


def module_file(path: str, headers: dict[str, Header], defaults: Json) -> bytes:
    """The weights of a subfolder. A manifest has one checkpoint, so the recipe stores these."""
    if sum(header.bytes() for header in headers.values()) > MAX_MODULE_BYTES:
        raise Refusal(f"{path} is over {MAX_MODULE_BYTES >> 30} GiB, the limit for a subfolder")
    tensors = {}
    for name, (shape, dtype) in headers.items():
        values = _guesses.guess(name, Tensor(shape, dtype)) or defaults
        keys: Json = values | {"dtype": dtype, "name": f"{path}/{name}"}
        tensors[name] = tensorwell_torch.tensor(shape, **keys)
    return safetensors.torch.save(tensors, {"format": "pt"})


def small_files(source: Source, checkpoint: Checkpoint, complete: Json) -> dict[str, bytes]:
    files = dict(source.files)
    if not source.has_tokenizer:
        files = _tokenizer.synthetic(complete) | files
    if checkpoint.reference and not any(name.endswith("processor_config.json") for name in files):
        files = _processor.default_files(checkpoint.reference.parsed) | files
    return files


def make(
    source: Source, quant: str | None, layers: int | None, seed: int, shard_size: int | None
) -> tuple[dict[str, bytes], str]:
    """The recipe's files, and a line that describes its model."""
    was_quantised = bool(_schemes.find(source.config))
    own_scheme = source_scheme(source, quant)
    if source.headers:
        checkpoint = _checkpoint.from_headers(source, layers)
    else:
        if was_quantised:
            _config.default_dtype(source.config, "bfloat16")
        checkpoint = _checkpoint.from_config(source.config, layers)

    config, tensors = checkpoint.config, checkpoint.tensors
    complete = checkpoint.reference.parsed.to_dict() if checkpoint.reference else config
    stddev = _config.stddev(complete)
    choose_values(checkpoint, complete)
    _routing.balance(tensors, complete, stddev, checkpoint.depth)
    if not _depth.has_mtp(tensors):
        _config.drop_mtp(config, complete)

    if quant:
        _schemes.forget(config)
        if quant.startswith("fp8") and config.get("model_type") == "deepseek_v4":
            config["expert_dtype"] = "fp8"
        _quantise.make_plain(tensors)
        if _schemes.KINDS[quant]:
            quantise(checkpoint, _schemes.KINDS[quant])
    elif own_scheme and not source.headers:
        quantise(checkpoint, own_scheme)
    elif own_scheme and not any(tensor.packing for tensor in tensors.values()):
        raise Refusal(
            f"the config says {_schemes.name_of(own_scheme)}, but the headers have no weight in a "
            "known form of it; give --quant none, or another --quant"
        )

    defaults = {
        "dtype": checkpoint.dtype,
        "dist": "normal",
        "stddev": stddev,
        "seed": seed if abs(seed) < 2**53 else str(seed),  # JSON's readers round larger numbers
    }
    files = small_files(source, checkpoint, complete)
    files |= {path: module_file(path, one, defaults) for path, one in source.modules.items()}
    sections = {
        "include": sorted(set(map(posixpath.dirname, files)) - {""}),
        "metadata": source.metadata if source.metadata != {"format": "pt"} and not quant else {},
    }
    files["config.json"] = json_file(config)
    files["manifest.json"] = _manifest.text(tensors, defaults, shard_size, sections)

    count = sum(math.prod(tensor.shape) for tensor in tensors.values())
    name = (config.get("architectures") or ["a model"])[0]
    return files, f"{name}, {count:,} parameters in {len(stored_headers(tensors)):,} tensors"
