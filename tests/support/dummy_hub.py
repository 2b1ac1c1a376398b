"""Makes dummy models, and loads them with transformers from the daemon's Hub routes.

The Hub's client reads its endpoint when it is imported, so the frameworks run in one child process.
The functions that take `name` first, and `command`, are called there.
"""

import contextlib
import io
import json
import multiprocessing
import os
import shutil
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from harness import ROOT, Daemon


def command(*words):
    """The command's status and messages. It skips the seconds that a new process takes to start."""
    from tensorwell.model.__main__ import main

    with contextlib.redirect_stderr(io.StringIO()) as messages:
        return main([str(word) for word in words]), messages.getvalue()


def load(name):
    import transformers

    settings = transformers.AutoConfig.from_pretrained(f"tensorwell/{name}")
    options = {}
    if getattr(settings, "quantization_config", {}).get("quant_method") == "mxfp4":
        options["quantization_config"] = transformers.Mxfp4Config(dequantize=True)
    usual = (
        transformers.AutoModelForImageTextToText
    )  # for a name that transformers spells otherwise
    model, report = getattr(transformers, settings.architectures[0], usual).from_pretrained(
        f"tensorwell/{name}", output_loading_info=True, **options
    )
    assert not any(report.values()), report  # a missing weight would be initialised in silence
    return model


def logits(name, experts_divisor=1):
    import torch

    model = load(name)
    for key, weight in model.named_parameters():
        if ".experts." in key:
            weight.data /= experts_divisor
    if model.main_input_name == "pixel_values":
        inputs = {"pixel_values": torch.linspace(-1, 1, 3 * 32 * 32).reshape(1, 3, 32, 32)}
    else:
        inputs = {"input_ids": torch.arange(3, 67).reshape(2, 32)}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    with torch.no_grad():
        return model(**inputs).logits.float().numpy()


def weights(name):
    state = load(name).state_dict()
    return {key: tensor.float().numpy() for key, tensor in state.items()}


def header(name):
    import huggingface_hub

    files = huggingface_hub.get_safetensors_metadata(f"tensorwell/{name}").files_metadata.values()
    return {key: (one.dtype, one.shape) for file in files for key, one in file.tensors.items()}


class Hub:
    """A folder of recipes, the daemon that serves it, and a process whose Hub that is."""

    def __init__(self, folder, pool):
        self.folder = folder
        self.pool = pool

    def call(self, function, *arguments):
        return self.pool.submit(function, *arguments).result()

    def attempt(self, name, settings, *flags):
        source = self.folder.parent / f"{name}.json"
        source.write_text(json.dumps(settings))
        return self.call(command, source, "-o", self.folder / name, *flags)

    def make(self, name, settings, *flags):
        status, messages = self.attempt(name, settings, *flags)
        assert status == 0, messages
        return messages

    def read(self, name, file):
        return json.loads((self.folder / name / file).read_text())


@contextlib.contextmanager
def serving(home):
    folder = home / "recipes"
    for name in ("dummy-dense", "dummy-moe"):
        shutil.copytree(ROOT / "examples" / name, folder / name)
    with (
        Daemon("--device", "cpu", "--manifests", folder) as daemon,
        pytest.MonkeyPatch.context() as patch,
    ):
        for key in [key for key in os.environ if key.startswith("HF_")]:
            patch.delenv(key)
        patch.setenv("HF_ENDPOINT", f"{daemon.url}/v1/hub")
        patch.setenv("HF_HOME", str(home / "cache"))
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        patch.setenv("USE_HUB_KERNELS", "0")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            yield Hub(folder, pool)


def relative_error(values, reference):
    return np.linalg.norm(values - reference) / np.linalg.norm(reference)
