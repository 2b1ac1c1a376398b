"""transformers runs a model whose weights are the shared buffer. Run by scripts/test-optional."""

import pytest
from checkpoints import cli
from harness import ROOT
from sharing import ShareDaemon

import tensorwell

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def assign(config, weights):
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.load_state_dict(weights, assign=True)
    return model


def from_state_dict(config, weights):
    return transformers.LlamaForCausalLM.from_pretrained(None, config=config, state_dict=weights)


@pytest.mark.parametrize("load", [assign, from_state_dict])
def test_logits_equal_those_from_the_written_files(tmp_path, load):
    cli("write", ROOT / "examples/dummy-dense", "-o", tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, local_files_only=True)
    with (
        ShareDaemon("--manifests", ROOT / "examples") as daemon,
        tensorwell.share_checkpoint("dummy-dense", socket=daemon.socket) as tensors,
    ):
        weights = {name: torch.from_dlpack(tensor) for name, tensor in tensors.items()}
        config = transformers.AutoConfig.from_pretrained(tmp_path, local_files_only=True)
        shared = load(config, weights)
        addresses = {name: tensor.numpy().ctypes.data for name, tensor in tensors.items()}
    assert {name: weight.data_ptr() for name, weight in shared.named_parameters()} == addresses

    tokens = torch.arange(32).reshape(2, 16)
    with torch.no_grad():
        logits = shared(tokens).logits
        assert logits.isfinite().all() and logits.std() > 0.1
        assert torch.equal(logits, loaded(tokens).logits)


def test_a_mixture_of_experts(tmp_path):
    cli("write", ROOT / "examples/dummy-moe", "-o", tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, local_files_only=True)
    with (
        ShareDaemon("--manifests", ROOT / "examples") as daemon,
        tensorwell.share_checkpoint("dummy-moe", socket=daemon.socket, device="cpu") as tensors,
    ):
        weights = {name: torch.from_dlpack(tensor) for name, tensor in tensors.items()}
        shared = type(loaded).from_pretrained(None, config=loaded.config, state_dict=weights)
    tokens = torch.arange(32).reshape(2, 16)
    assert torch.equal(shared(tokens).logits, loaded(tokens).logits)
