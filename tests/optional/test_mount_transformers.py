"""transformers loads a model from `tensorwell mount`."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from checkpoints import cli
from harness import ROOT
from mounts import Mount

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")

# It saves the logits, and prints the process's mappings while the model is alive.
LOAD = """
import sys, numpy, torch, transformers
model, report = transformers.AutoModelForCausalLM.from_pretrained(
    sys.argv[1], output_loading_info=True
)
assert not any(report.values()), report
tokens = transformers.AutoTokenizer.from_pretrained(sys.argv[1])("Hello", return_tensors="pt")
with torch.no_grad():
    numpy.save(sys.argv[2], model(tokens.input_ids).logits.float().numpy())
print(open("/proc/self/maps").read())
"""


def load(folder):
    """The logits, and whether a weight file was mapped."""
    saved = folder.with_suffix(".npy")
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    maps = subprocess.check_output([sys.executable, "-c", LOAD, folder, saved], env=env, text=True)
    return np.load(saved), f"{folder}/model-" in maps


@pytest.mark.parametrize("name", ["dummy-dense", "dummy-moe"])
def test_the_logits_equal_those_of_a_written_copy(tmp_path, name):
    with Mount(ROOT / "examples" / name, tmp_path / "mounted") as mount:
        logits, is_mapped = load(mount.folder)
    cli("write", ROOT / "examples" / name, "-o", tmp_path / "written")
    assert is_mapped and logits.std() > 0
    assert np.array_equal(logits, load(tmp_path / "written")[0])
