"""vLLM's model classes load what `python -m tensorwell.model` makes, leaving no parameter unset.

The command and vLLM each run in one child process, since both are slow to import. They do not share
it, because vLLM adds its own config classes to transformers.
"""

import contextlib
import json
import multiprocessing
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest
from checkpoints import cli
from dummy_hub import command
from harness import ROOT
from published import headers_of, publish, with_predictor
from small_models import MODELS, write_source

VLLM = ROOT / "build" / "vllm"
pytestmark = pytest.mark.skipif(not VLLM.exists(), reason="needs `scripts/deps overlays`")

METHODS = {
    "none": None,
    "fp8": "fp8",
    "fp8-ue8m0": "fp8",
    "fp8-channel": "compressed-tensors",
    "w4a16": "compressed-tensors",
    "nvfp4": "compressed-tensors",
    "mxfp4": "mxfp4",
}
# Each case that the command must refuse, and words of its reason.
REFUSALS = {(name, "mxfp4"): "gpt-oss" for name in MODELS if name != "gpt_oss"}
REFUSALS |= {("gpt_oss", kind): "groups of 128" for kind in ("fp8", "fp8-ue8m0")}
REFUSALS |= {
    (name, kind): "try --quant fp8"
    for name in ("llama4", "deepseek_v4")
    for kind, method in METHODS.items()
    if method == "compressed-tensors"
}
PREDICTOR_KEYS = ("num_nextn_predict_layers", "mtp_num_hidden_layers")


def start_vllm(scratch):
    sys.path.insert(0, str(VLLM))
    os.environ.update(
        VLLM_TARGET_DEVICE="cpu",
        CUDA_VISIBLE_DEVICES="",  # or else vLLM disowns a Triton with no GPU, and will not start
        VLLM_NO_USAGE_STATS="1",
        VLLM_HOST_IP="127.0.0.1",
        GLOO_SOCKET_IFNAME="lo",
        VLLM_CACHE_ROOT=str(scratch),
        VLLM_LOGGING_LEVEL="ERROR",
        OMP_NUM_THREADS="1",
    )
    import vllm_load

    vllm_load.start(scratch)


def unloaded(folder, predictor):
    import vllm_load

    try:
        return vllm_load.unloaded(folder, predictor)
    except Exception as error:  # which may not survive pickling
        raise RuntimeError(repr(error)) from error


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("USE_HUB_KERNELS", "0")
        yield multiprocessing.get_context("spawn")


@pytest.fixture(scope="module")
def run(offline):
    """Runs the command, and returns its status and messages."""
    with ProcessPoolExecutor(1, offline) as pool:
        yield lambda *words: pool.submit(command, *words).result()


@pytest.fixture(scope="module")
def load(offline, tmp_path_factory):
    """Loads a folder in vLLM, and returns the names of the parameters that are left unset."""
    with ProcessPoolExecutor(1, offline) as pool:
        pool.submit(start_vllm, tmp_path_factory.mktemp("vllm")).result()
        yield lambda folder, predictor=False: pool.submit(unloaded, folder, predictor).result()


@pytest.fixture
def write(run, tmp_path):
    """Writes one of the small models, and returns its folder."""
    recipe, folder = tmp_path / "recipe", tmp_path / "model"

    def write(name, *flags):
        status, messages = run(write_source(name, tmp_path / "source"), "-o", recipe, *flags)
        assert status == 0, messages
        cli("write", recipe, "-o", folder)
        return folder

    yield write
    shutil.rmtree(folder, ignore_errors=True)  # together they would take a gigabyte


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, kind) for name in MODELS for kind in METHODS if (name, kind) not in REFUSALS],
)
def test_vllm_loads_every_parameter(write, load, name, kind):
    folder = write(name, "--quant", kind)
    config = json.loads((folder / "config.json").read_text())
    assert config["architectures"] == MODELS[name]["architectures"]
    assert config.get("quantization_config", {}).get("quant_method") == METHODS[kind]
    assert load(folder) == []
    assert not any(config.get("text_config", config).get(key) for key in PREDICTOR_KEYS)


def test_deepseek_v4_keeps_its_two_schemes(run, load, tmp_path):
    scheme = {"quant_method": "fp8", "activation_scheme": "dynamic", "scale_fmt": "ue8m0"}
    own = {"quantization_config": scheme | {"weight_block_size": [128, 128]}, "expert_dtype": "fp4"}
    (tmp_path / "v4.json").write_text(json.dumps(MODELS["deepseek_v4"] | own))
    assert run(tmp_path / "v4.json", "-o", tmp_path / "recipe")[0] == 0
    cli("write", tmp_path / "recipe", "-o", tmp_path / "model")
    headers = headers_of(tmp_path / "recipe")
    assert headers["layers.0.ffn.experts.0.w1.weight"] == ("I8", [128, 128])
    assert headers["layers.0.attn.wq_a.scale"] == ("F8_E8M0", [1, 2])
    assert load(tmp_path / "model") == []


@pytest.mark.parametrize("kind", ["none", "fp8", "w4a16"])
def test_a_published_predictor_follows_the_last_layer(run, load, tmp_path, kind):
    source = write_source("deepseek_v3", tmp_path / "source")
    assert run(source, "-o", tmp_path / "deep", "--layers", 4)[0] == 0
    headers = with_predictor(headers_of(tmp_path / "deep"), 4)
    config = MODELS["deepseek_v3"] | {"num_hidden_layers": 4}
    published = publish(tmp_path / "published", config, headers)
    assert run(published, "-o", tmp_path / "recipe", "--layers", 2, "--quant", kind)[0] == 0
    cli("write", tmp_path / "recipe", "-o", tmp_path / "model")
    assert load(tmp_path / "model") == load(tmp_path / "model", predictor=True) == []


@pytest.mark.parametrize(("name", "kind"), REFUSALS)
def test_the_command_refuses(run, tmp_path, name, kind):
    source = write_source(name, tmp_path / "source")
    status, messages = run(source, "-o", tmp_path / "recipe", "--quant", kind)
    assert status == 1 and REFUSALS[name, kind] in messages


@contextlib.contextmanager
def tensors_of(folder):
    """The folder's tensors, which are saved again afterwards."""
    from safetensors.torch import load, save

    file = folder / "model.safetensors"
    tensors = load(file.read_bytes())
    yield tensors
    file.write_bytes(save(tensors))


@pytest.mark.parametrize(
    ("kind", "tensor", "parameter"),
    [
        (None, "input_layernorm.weight", "input_layernorm.weight"),
        (None, "self_attn.k_proj.weight", "qkv_proj.weight"),
        (None, "mlp.experts.2.up_proj.weight", "w13_weight"),
        ("fp8", "self_attn.o_proj.weight_scale_inv", "o_proj.weight_scale_inv"),
        ("fp8", "mlp.experts.2.down_proj.weight_scale_inv", "w2_weight_scale_inv"),
        ("w4a16", "self_attn.v_proj.weight_scale", "qkv_proj.weight_scale"),
        ("w4a16", "mlp.experts.2.up_proj.weight_packed", "w13_weight_packed"),
        ("nvfp4", "mlp.experts.2.up_proj.weight_global_scale", "w13_weight_global_scale"),
    ],
)
def test_the_check_reports_a_missing_tensor(write, load, kind, tensor, parameter):
    folder = write("qwen3_moe", *(["--quant", kind] if kind else []))
    with tensors_of(folder) as tensors:
        del tensors[f"model.layers.1.{tensor}"]
    (name,) = load(folder)
    assert name.startswith("model.layers.1.") and name.endswith(parameter)


def test_the_check_reports_a_wrong_shape(write, load):
    folder = write("qwen3_moe")
    with tensors_of(folder) as tensors:
        tensors["model.norm.weight"] = tensors["model.norm.weight"][:100]
    with pytest.raises(RuntimeError, match=r"100.*256"):
        load(folder)


def test_the_check_reports_a_missing_predictor(write, load):
    folder = write("deepseek_v3")
    with tensors_of(folder) as tensors:
        for name in [name for name in tensors if name.startswith("model.layers.2.")]:
            del tensors[name]
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_nextn_predict_layers": 1}))
    assert load(folder) == []
    assert "model.layers.2.eh_proj.weight" in load(folder, predictor=True)
