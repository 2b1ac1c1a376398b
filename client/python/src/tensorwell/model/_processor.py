"""Default configs for the processors of a model that takes images, video or audio.

Many processors cannot be imported without torchvision. Their files hold only what the model's
config decides, and the class adds its defaults as it is loaded.
"""

import inspect
import json
from collections.abc import Mapping
from typing import Any, TypeVar

import transformers
from transformers import PreTrainedConfig
from transformers.models.auto.feature_extraction_auto import FEATURE_EXTRACTOR_MAPPING_NAMES
from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES
from transformers.models.auto.processing_auto import PROCESSOR_MAPPING_NAMES
from transformers.models.auto.video_processing_auto import VIDEO_PROCESSOR_MAPPING_NAMES

from ._messages import cause, note
from ._model import Json
from ._source import json_file

# A processor's setting, and the keys under which a model's config may state it.
PIXEL_KEYS = {
    "patch_size": ("patch_size",),
    "temporal_patch_size": ("temporal_patch_size",),
    "merge_size": ("spatial_merge_size",),
    "image_grid_pinpoints": ("image_grid_pinpoints",),
}
AUDIO_KEYS = {
    "feature_size": ("num_mel_bins", "input_feat_per_channel"),
    "num_mel_bins": ("num_mel_bins",),
    "sampling_rate": ("sampling_rate",),
}
PROMPT_KEYS = {
    "patch_size": ("patch_size",),
    "spatial_merge_size": ("spatial_merge_size",),
    "image_seq_length": ("mm_tokens_per_image", "vision_soft_tokens_per_image", "image_seq_length"),
    "num_query_tokens": ("num_query_tokens",),
    "vision_feature_select_strategy": ("vision_feature_select_strategy",),
}
WHISPER_POSITIONS_PER_SECOND = 50
Entry = TypeVar("Entry")


def tower(config: Json, *keys: str) -> Json:
    """The config's values, over those of the first nested config among `keys`."""
    nested: Json = next((config[key] for key in keys if isinstance(config.get(key), dict)), {})
    return {key: value for key, value in [*nested.items(), *config.items()] if value is not None}


def stated(config: Json, table: Mapping[str, tuple[str, ...]]) -> Json:
    return {name: config[key] for name in table for key in reversed(table[name]) if key in config}


def class_entry(table: Mapping[str, Entry], model_type: str) -> Entry | None:
    """A model type's entry in a table of classes, or that of a type with the same processor."""
    processor = PROCESSOR_MAPPING_NAMES.get(model_type)
    kin = [other for other, name in PROCESSOR_MAPPING_NAMES.items() if name == processor]
    return next((table[one] for one in (model_type, *kin) if one in table), None)


def importable(name: str | None) -> type[Any] | None:
    """A class of transformers, or None if it needs a package that is not installed."""
    try:
        found = getattr(transformers, name or "", None)
    except ImportError:
        return None
    return None if getattr(found, "is_dummy", False) else found


def fitted_sizes(vision: Json, defaults: Json) -> Json:
    """The settings that give an image the size of the vision tower, if that has a fixed one."""
    size = vision.get("image_size")
    # A processor that merges patches takes images of any shape, and its `size` counts pixels.
    merges = "merge_size" in defaults if defaults else "spatial_merge_size" in vision
    if not size or merges:
        return {}
    height, width = size if isinstance(size, list | tuple) else (size, size)
    if not defaults:
        return dict.fromkeys(("size", "crop_size"), {"height": height, "width": width})
    edges = {"height": height, "width": width, "shortest_edge": height, "longest_edge": height}
    sizes = {}
    for key in ("size", "crop_size", "max_image_size"):
        if isinstance(defaults.get(key), dict):
            sizes[key] = {edge: edges.get(edge, old) for edge, old in defaults[key].items()}
    return sizes


def image_settings(vision: Json, names: dict[str, str | None]) -> Json:
    settings = stated(vision, PIXEL_KEYS)
    defaults = {}
    if pil_class := importable(names.get("pil")):
        defaults = json.loads(pil_class().to_json_string())
        known = {*defaults, *pil_class.valid_kwargs.__annotations__}
        settings = {key: value for key, value in settings.items() if key in known}
    if count := vision.get("text_config", {}).get("num_image_tokens"):  # PaliGemma's
        settings["image_seq_length"] = count
    name = names.get("torchvision") or names["pil"]
    return defaults | settings | fitted_sizes(vision, defaults) | {"image_processor_type": name}


def video_settings(vision: Json, processor: str) -> Json:
    settings = stated(vision, PIXEL_KEYS) | fitted_sizes(vision, {})
    # Without torchvision the table of video processors has no names. A file that names no class
    # gets its model type's as it is loaded.
    name = processor.removesuffix("Processor") + "VideoProcessor"
    if name in dir(transformers):
        settings["video_processor_type"] = name
    return settings


def audio_settings(audio: Json, name: str) -> Json:
    settings = stated(audio, AUDIO_KEYS)
    if name == "WhisperFeatureExtractor" and (positions := audio.get("max_source_positions")):
        settings["chunk_length"], rest = divmod(positions, WHISPER_POSITIONS_PER_SECOND)
        if rest:
            raise ValueError(f"max_source_positions is {positions}, not a multiple of 50")
    if extractor := importable(name):
        settings = json.loads(extractor(**taken_by(extractor, settings)).to_json_string())
    return settings | {"feature_extractor_type": name}


def taken_by(processor_class: type, settings: Json) -> Json:
    parameters = inspect.signature(processor_class).parameters
    return {key: value for key, value in settings.items() if key in parameters}


def prompt_settings(vision: Json, name: str) -> Json:
    """The settings from which a processor counts the tokens of an image."""
    settings = stated(vision, PROMPT_KEYS)
    if vision.get("vision_config", {}).get("model_type") == "clip_vision_model":
        settings["num_additional_image_tokens"] = 1  # the class token
    size, patch = vision.get("image_size"), vision.get("patch_size")
    if isinstance(size, int) and isinstance(patch, int):
        settings["num_image_tokens"] = (size // patch) ** 2
        if "scale_factor" in vision:
            settings["image_seq_len"] = settings["num_image_tokens"] // vision["scale_factor"] ** 2
    if processor_class := importable(name):
        settings = taken_by(processor_class, settings)
    return settings | {"processor_class": name}


def default_settings(config: Json, model_type: str) -> dict[str, Json]:
    """The content of each file."""
    vision = tower(config, "vision_config")
    processor = PROCESSOR_MAPPING_NAMES.get(model_type) or ""
    prompt = prompt_settings(vision, processor) if processor else {}
    files = {}
    if names := class_entry(IMAGE_PROCESSOR_MAPPING_NAMES, model_type):
        files["preprocessor_config.json"] = image_settings(vision, names)
    if class_entry(VIDEO_PROCESSOR_MAPPING_NAMES, model_type):
        files["video_preprocessor_config.json"] = video_settings(vision, processor)
    if name := class_entry(FEATURE_EXTRACTOR_MAPPING_NAMES, model_type):
        audio = audio_settings(tower(config, "audio_config", "encoder_config"), name)
        if "preprocessor_config.json" in files:
            prompt["feature_extractor"] = audio
        else:
            files["preprocessor_config.json"] = audio
    if files and prompt:
        files["processor_config.json"] = prompt
    return files


def default_files(parsed: PreTrainedConfig) -> dict[str, bytes]:
    """The processors' files for a source that has none. A model of text alone gets none."""
    config = parsed.to_dict()
    try:
        files = default_settings(config, parsed.model_type)
    except Exception as error:  # a processor meets an unusual config with errors of every type
        note(f"the recipe has no processor: {cause(error)}")
        return {}
    if not files and any(config.get(key) for key in ("vision_config", "audio_config")):
        note(f"the recipe has no processor: transformers has no default for {parsed.model_type}")
    return {name: json_file(settings) for name, settings in files.items()}
