"""transformers loads the example manifest as a model. Run by scripts/test-optional."""

import json
import shutil

import pytest
from checkpoints import LLAMA, LLAMA_CONFIG, cli

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


@pytest.mark.parametrize("flags", [[], ["--shard-size", "2MiB"]], ids=["whole", "shards"])
def test_the_example_gives_finite_logits(tmp_path, flags):
    shutil.copy(LLAMA_CONFIG, tmp_path)
    cli("checkpoint", LLAMA, "-o", tmp_path / "model.safetensors", *flags)
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, local_files_only=True, output_loading_info=True
    )
    assert not any(report.values()), report  # a missing weight would be initialised in silence

    weights = model.state_dict()
    assert weights.keys() == json.loads(LLAMA.read_text())["tensors"].keys()
    keys = "shape=4096,256", "dtype=bf16", "dist=normal", "stddev=0.02", "seed=1"
    head = weights["lm_head.weight"].to(torch.bfloat16).view(torch.int16).numpy()
    assert head.tobytes() == cli("get", *keys, "name=lm_head.weight").stdout

    with torch.no_grad():
        logits = model(torch.arange(32).reshape(2, 16)).logits.float()
    assert logits.shape == (2, 16, 4096) and logits.isfinite().all()
    assert 0.25 < logits.std() < 0.4  # 0.02 sqrt(256), after the last norm
