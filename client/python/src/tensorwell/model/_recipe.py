"""The steps from a source to the files of a recipe."""

import json
import math
import posixpath

import safetensors.torch

from .. import torch as tensorwell_torch
from . import (
    _checkpoint,
    _config,
    _depth,
    _guesses,
    _joins,
    _manifest,
    _names,
    _packing,
    _processor,
    _publishers,
    _quantise,
    _routing,
    _schemes,
    _tokenizer,
)
from ._checkpoint import Checkpoint
from ._messages import Refusal, note
from ._model import Header, Json, Modules, Shape, Tensor, stored_headers
from ._source import Source, json_file

MAX_MODULE_BYTES = 1 << 30


def find_checkpoint(source: Source, quant: str | None, layers: int | None) -> Checkpoint:
    """The source's tensors. Headers in a scheme that cannot be read give way to the config."""
    headers = source.headers
    if settings := _schemes.find(source.config):
        try:
            _schemes.check(settings, bool(headers))
        except Refusal as scheme:
            if not quant:
                raise Refusal(
                    f"the source is quantised with {scheme}, which this command cannot make; "
                    "give --quant none for the plain model, or another --quant"
                ) from None
            if headers:
                note(f"the headers are in {scheme}, so the tensors come from the config")
            headers = {}
    if not headers:
        return _checkpoint.from_config(source.config, "bfloat16" if settings else "float32", layers)

    is_packed = any(_packing.parts_of(name, headers) for name in headers)
    if not quant and is_packed != bool(settings):
        raise Refusal(
            f"the config says {_schemes.name_of(settings) if settings else 'no quantisation'}, "
            "but the headers do not agree; give --quant none, or another --quant"
        )
    return _checkpoint.from_headers(source, layers)


def role(name: str, tensor: Tensor) -> tuple[str, Shape]:
    """What a tensor has in common with those that should get the same values."""
    is_norm = _names.NORM.search(name)
    return "norm" if is_norm else ".".join(name.split(".")[-2:]), tensor.shape


def choose_values(checkpoint: Checkpoint, complete: Json) -> None:
    tensors = checkpoint.tensors
    advice = checkpoint.reference.advise(tensors) if checkpoint.reference else {}
    # A layer that transformers does not load, as for MTP, takes after the others.
    by_role = {
        role(name, tensors[name]): keys for name, keys in advice.items() if "source" not in keys
    }
    for name, tensor in tensors.items():
        keys = _guesses.expert_table(name, tensor, complete)
        if keys is None:
            keys = advice.get(name, by_role.get(role(name, tensor)))
        tensor.values = _guesses.guess(name, tensor) if keys is None else keys
    _publishers.mark_transposed(tensors, str(complete.get("model_type")))
    if checkpoint.reference:
        _joins.share_source(tensors, checkpoint.reference.joins(tensors))
    elif _names.setting(complete, "tie_word_embeddings"):
        _guesses.tie_head(tensors)


def quantise(checkpoint: Checkpoint, settings: Json, is_published: bool) -> None:
    config, reference, tensors = checkpoint.config, checkpoint.reference, checkpoint.tensors
    model_type = str(config.get("model_type"))
    if reference and _schemes.is_packed(settings) and not is_published:
        _joins.join(tensors, reference.joins(tensors), model_type)
    modules = reference.modules(tensors) if reference else Modules()
    if fault := _quantise.loading_fault(settings, model_type, modules):
        if not is_published:
            raise Refusal(fault)
        note(fault)
    config["quantization_config"] = _quantise.apply(
        settings, config, tensors, modules, checkpoint.dtype
    )
    if "nvfp4" in str(settings.get("format")) and checkpoint.dtype != "bfloat16":
        _config.set_dtype(config, "bfloat16")
        if reference:
            reference.try_running("bfloat16")
        note("the config now asks to be loaded as bfloat16, into which transformers unpacks nvfp4")


def requantise(checkpoint: Checkpoint, quant: str) -> None:
    """Puts the scheme of `--quant` in place of the source's."""
    _schemes.forget(checkpoint.config)
    _quantise.make_plain(checkpoint.tensors)
    if settings := _schemes.KINDS[quant]:
        if checkpoint.config.get("model_type") == "deepseek_v4":
            checkpoint.config["expert_dtype"] = "fp8"
        quantise(checkpoint, settings, is_published=False)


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


def cut_alignment_heads(generation_config: bytes, layers: int) -> bytes:
    """Whisper's timestamps use pairs of a layer and a head. Those of lost layers take the last."""
    settings = json.loads(generation_config)
    if heads := settings.get("alignment_heads"):
        settings["alignment_heads"] = [[min(layer, layers - 1), head] for layer, head in heads]
    return json_file(settings)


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
    checkpoint = find_checkpoint(source, quant, layers)
    if source.has_code and not checkpoint.reference and "auto_map" not in checkpoint.config:
        note("the source's code is left out; for a loader that needs it, give --keep-code")
    config, tensors = checkpoint.config, checkpoint.tensors
    complete = checkpoint.reference.parsed.to_dict() if checkpoint.reference else config
    stddev = _config.stddev(complete)
    choose_values(checkpoint, complete)
    _routing.balance(tensors, complete, stddev, checkpoint.depth)
    if not _depth.has_mtp(tensors):
        _config.drop_mtp(config, complete)

    if quant:
        requantise(checkpoint, quant)
    elif not source.headers and (settings := _schemes.find(config)):
        quantise(checkpoint, settings, is_published=True)

    defaults = {
        "dtype": checkpoint.dtype,
        "dist": "normal",
        "stddev": stddev,
        "seed": seed if abs(seed) < 2**53 else str(seed),  # JSON's readers round larger numbers
    }
    files = small_files(source, checkpoint, complete)
    if layers and b'"alignment_heads"' in files.get("generation_config.json", b""):
        files["generation_config.json"] = cut_alignment_heads(
            files["generation_config.json"], layers
        )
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
