"""Finds a config's class in transformers."""

from typing import Any

import transformers
from transformers import PreTrainedModel
from transformers.models.auto import modeling_auto

from ._messages import Refusal, note
from ._model import Json

INSTALLED = f"transformers {transformers.__version__}"
TABLES = (
    "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES",
    "MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES",
    "MODEL_FOR_MASKED_LM_MAPPING_NAMES",
    "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES",
    "MODEL_FOR_CAUSAL_LM_MAPPING_NAMES",
    "MODEL_MAPPING_NAMES",
)


def usual_names(config: Json) -> list[str]:
    """The classes of the config's model type, the one with the usual head first."""
    tables = [name for name in TABLES if not (config.get("is_decoder") and "MASKED" in name)]
    found = (getattr(modeling_auto, table).get(str(config.get("model_type"))) for table in tables)
    return [names if isinstance(names, str) else names[0] for names in found if names]


def current_name(name: str, config: Json) -> str:
    """Early files have LLaMAForCausalLM and T5WithLMHeadModel, which loaders no longer know."""
    if name.endswith("WithLMHeadModel") and not hasattr(transformers, name):
        return next(iter(usual_names(config)), name)
    return name.replace("LLaMAFor", "LlamaFor")


def own_spelling(name: str, config: Json) -> str:
    """transformers' name for a published class: in other letter case, or the type's same head."""
    if hasattr(transformers, name):
        return name
    alike = [known for known in dir(transformers) if known.lower() == name.lower()]
    if "For" in name:
        head = name[name.rindex("For") :]
        alike += [usual for usual in usual_names(config) if usual.endswith(head)]
    return next(iter(alike), name)


def find(config: Json) -> type[PreTrainedModel]:
    """The model's class. The config is edited to name a class, and a type that transformers has."""
    named = config.get("architectures") or usual_names(config)
    if not named and "model_type" not in config:
        raise Refusal("the config names no class of transformers")
    if not named:
        raise Refusal(f"{INSTALLED} has no model of type {config.get('model_type')!r}")
    published = current_name(str(named[0] if isinstance(named, list) else named), config)
    name = own_spelling(published, config)

    found: Any = getattr(transformers, name, None)
    if getattr(found, "is_dummy", False):
        found()  # it raises an error that names the missing package
    if not isinstance(found, type) or not issubclass(found, PreTrainedModel):
        raise Refusal(f"{INSTALLED} has no model class {name!r}")
    if name.replace("_", "").lower() != published.replace("_", "").lower():
        note(f"{INSTALLED} has no {published}, so it is taken to be a {name}")
    if published not in (config.get("architectures") or ())[:1]:
        config["architectures"] = [published]
    if str(config.get("model_type")) not in transformers.CONFIG_MAPPING:
        config["model_type"] = getattr(transformers, name).config_class.model_type
        note(f"the recipe's model_type is {config['model_type']}, that of {name}")
    return found
