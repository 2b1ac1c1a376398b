"""The Hub routes under `datasets`, and under the oldest huggingface_hub that the manual names."""

import os
import subprocess
import sys

import pytest
from checkpoints import write_json
from harness import ROOT, Daemon

MODEL = {"include": ["1_Pooling"], "shard_size": 16, "tensors": dict.fromkeys("ab", {"shape": 4})}
FIELDS = {"id": {"shape": [], "dist": "range", "dtype": "int64"}, "x": {"shape": [4]}}
PHOTOS = {
    "image": {"shape": [40, 60, 3], "encode": "jpeg"},
    "ids": {"shape": [10], "dist": "randint", "high": 99, "min_length": 1},
}

OLD_HUB = """
import os, huggingface_hub as hub
for model in "owner/model", "plain":
    assert hub.list_repo_refs(model).branches[0].target_commit == hub.model_info(model).sha
    assert len(hub.get_safetensors_metadata(model).weight_map) == 2
    assert os.path.exists(hub.snapshot_download(model) + "/1_Pooling/config.json")
    assert hub.HfFileSystem().glob(model + "/**/config.json") == [model + "/1_Pooling/config.json"]
assert hub.whoami()["name"] == "tensorwell"
assert len(os.listdir(hub.snapshot_download("owner/rows", repo_type="dataset"))) == 3
"""
DATASETS = """
import datasets
datasets.config.USE_PARQUET_EXPORT = False
for streaming in False, True:
    rows = datasets.load_dataset("owner/rows", split="train", streaming=streaming)
    assert [row["id"] for row in rows] == list(range(25))
rows = datasets.load_dataset("tensorwell/nested", split="train", streaming=True)
assert rows.num_shards == 1001 and [row["id"] for row in rows.take(15)] == list(range(15))

for format, image, text in ("parquet", "image", "ids"), ("tar", "image.jpg", "ids.npy"):
    for streaming in False, True:
        rows = list(datasets.load_dataset(f"owner/{format}", split="train", streaming=streaming))
        assert [(row[image].format, row[image].size) for row in rows] == [("JPEG", (60, 40))] * 20
        assert len({row[image].tobytes() for row in rows}) == 20
        assert sorted(len(row[text]) for row in rows) == sorted([*range(1, 11)] * 2)
"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    root = tmp_path_factory.mktemp("manifests")
    for recipe in root / "owner/model", root / "plain":
        (recipe / "1_Pooling").mkdir(parents=True)
        (recipe / "1_Pooling/config.json").write_text("{}")
        write_json(recipe / "manifest.json", MODEL)
    for name, samples in ("owner/rows", 25), ("nested", 10_010):
        dataset = {"samples": samples, "per_file": 10, "format": "parquet"}
        write_json(root / f"{name}.json", {"dataset": dataset, "tensors": FIELDS})
    for format in "parquet", "tar":
        dataset = {"samples": 20, "per_file": 10, "format": format}
        write_json(root / f"owner/{format}.json", {"dataset": dataset, "tensors": PHOTOS})
    with Daemon("--device", "cpu", "--manifests", root) as running:
        yield running


@pytest.mark.parametrize(
    ("package", "code"),
    [("huggingface_hub==0.23.0", OLD_HUB), ("datasets[vision]==5.2.0", DATASETS)],
    ids=["old-hub", "datasets"],
)
def test_client(daemon, tmp_path, package, code):
    packages = ROOT / "build" / "hub-clients" / package  # kept between runs
    if not packages.exists():
        install = ["-m", "pip", "install", "-q", "--target", packages, package]
        subprocess.run([sys.executable, *install], check=True)
    env = os.environ | {
        "PYTHONPATH": packages,
        "HF_HOME": tmp_path,
        "HF_ENDPOINT": f"{daemon.url}/v1/hub",
        "HF_TOKEN": "none",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    }
    # -S leaves out the environment's own packages.
    subprocess.run([sys.executable, "-S", "-c", code], cwd=tmp_path, env=env, check=True)
