"""`checkpoint` names its files, and replaces the old checkpoint as a whole or not at all."""

import os
import re
import resource
import shutil
import signal
import subprocess

import pytest
from checkpoints import cli, contents, names, write_json
from harness import TENSORWELL, TIMEOUT
from sharing import eventually

GET = ["get", "shape=4"]
INDEX = "model.safetensors.index.json"
LAYOUTS = {
    "single": [],
    "one": ["--shard-size", "1MB"],
    "two": ["--shard-size", "8kB"],
    "four": ["--shard-size", "4kB"],
}


def manifest(folder, seed, last=1000):
    tensors = {name: {"shape": 1000} for name in "abc"} | {"d": {"shape": last}}
    return write_json(folder / f"{seed}.json", {"defaults": {"seed": seed}, "tensors": tensors})


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("old", LAYOUTS)
@pytest.mark.parametrize("new", LAYOUTS)
def test_a_checkpoint_replaces_the_old_one_and_nothing_else(tmp_path, out, old, new):
    cli("checkpoint", manifest(tmp_path, 1), "-o", out / "model.safetensors", *LAYOUTS[old])
    before = contents(out)
    others = dict.fromkeys(
        [
            "config.json",
            "model.bin",
            "Model.safetensors",
            "model.fp16.safetensors",
            "model2-00001-of-00002.safetensors",
            "my-model-00001-of-00002.safetensors",
            "model-v2-00001-of-00002.safetensors",
            "model-1-of-2.safetensors",
            "model-00009-of-00002.safetensors",
            "model-00001-of-00002.safetensors.bak",
            f"{INDEX}.old",
        ],
        b"other",
    )
    for name, data in others.items():
        (out / name).write_bytes(data)
    (out / "model-00001-of-00007.safetensors").mkdir()
    (fresh := tmp_path / "fresh").mkdir()
    cli("checkpoint", manifest(tmp_path, 2), "-o", fresh, *LAYOUTS[new])
    done = cli("checkpoint", manifest(tmp_path, 2), "-o", out / "model.safetensors", *LAYOUTS[new])
    assert contents(out) == contents(fresh) | others
    assert (out / "model-00001-of-00007.safetensors").is_dir()
    named = re.findall(r"tensorwell: removed \S+/(\S+),", done.stderr.decode())
    assert sorted(named) == sorted(before.keys() - contents(fresh).keys())


@pytest.mark.parametrize("old", LAYOUTS)
@pytest.mark.parametrize("new", LAYOUTS)
def test_a_failure_in_the_last_shard_leaves_the_old_checkpoint(tmp_path, out, old, new):
    cli("checkpoint", manifest(tmp_path, 1), "-o", out, *LAYOUTS[old])
    before = contents(out)
    done = subprocess.run(
        [TENSORWELL, "checkpoint", manifest(tmp_path, 2, last=100_000), "-o", out, *LAYOUTS[new]],
        capture_output=True,
        timeout=TIMEOUT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert (done.returncode, b"File too large" in done.stderr) == (1, True)
    assert contents(out) == before


def test_a_signal_leaves_the_old_checkpoint(tmp_path, out):
    cli("checkpoint", manifest(tmp_path, 1), "-o", out, *LAYOUTS["four"])
    before = contents(out)
    slow = write_json(
        tmp_path / "slow.json",
        {
            "tensors": {name: {"shape": 1000} for name in "abc"}
            | {"d": {"shape": 2e8, "dist": "beta", "alpha": 2, "beta": 3}}
        },
    )
    command = [TENSORWELL, "checkpoint", slow, "-o", out, *LAYOUTS["four"], "--threads=1"]
    with subprocess.Popen(command) as process:
        try:
            eventually(lambda: len(list(out.glob(".tensorwell-*"))), 4)
        finally:
            process.terminate()
        assert process.wait(TIMEOUT) == -signal.SIGTERM
    assert contents(out) == before


def test_outdated_links_go_but_not_what_they_lead_to(tmp_path, out):
    (blob := tmp_path / "blob").write_text("weights")
    (out / INDEX).symlink_to(blob)
    (out / "model.safetensors").symlink_to("model-00001-of-00001.safetensors")
    path = manifest(tmp_path, 1)
    cli("checkpoint", path, "-o", out, "--force")
    assert (blob.read_text(), names(out)) == ("weights", ["model.safetensors"])
    assert (out / "model.safetensors").read_bytes() == cli("checkpoint", path).stdout


@pytest.mark.parametrize("end", ["", "/", "/."])
def test_a_folder_stands_for_model_in_it(tmp_path, out, end):
    cli("checkpoint", manifest(tmp_path, 1), "-o", f"{out}{end}")
    assert names(out) == ["model.safetensors"]
    cli("checkpoint", manifest(tmp_path, 1), "-o", f"{out}{end}", *LAYOUTS["one"])
    assert names(out) == ["model-00001-of-00001.safetensors", INDEX]


def test_shards_may_be_named_by_their_index(tmp_path, out):
    cli("checkpoint", manifest(tmp_path, 1), "-o", out)
    done = cli("checkpoint", manifest(tmp_path, 2), "-o", out / INDEX, *LAYOUTS["one"])
    assert names(out) == ["model-00001-of-00001.safetensors", INDEX]
    assert b"warning" not in done.stderr


@pytest.mark.parametrize("layout", ["single", "one"])
@pytest.mark.parametrize("name", ["x.gguf", "pytorch_model.bin"])
def test_a_checkpoint_with_a_misleading_extension(tmp_path, out, layout, name):
    command = "checkpoint", manifest(tmp_path, 1), "-o", out / name, *LAYOUTS[layout]
    assert b"give --format=safetensors " in cli(*command, status=2).stderr
    assert not contents(out)
    assert not cli(*command, "--format=safetensors").stderr
    assert cli(*command[:2]).stdout in contents(out).values()


def test_shards_do_not_go_to_a_descriptor(tmp_path):
    (link := tmp_path / "link").symlink_to("/proc/self/fd/1")
    done = cli("checkpoint", manifest(tmp_path, 1), "-o", link, *LAYOUTS["two"], status=2)
    assert b"shards cannot go to" in done.stderr


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_the_order_of_syncs_renames_and_removals(tmp_path, out):
    def calls(*arguments):
        trace = ["strace", "-o", tmp_path / "trace", "-e", "trace=/^(fsync|rename|unlink)"]
        env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # it cannot run while traced
        subprocess.run([*trace, TENSORWELL, *arguments], check=True, timeout=TIMEOUT, env=env)
        return " ".join(
            re.findall("^fsync|^rename|^unlink", (tmp_path / "trace").read_text(), re.M)
        )

    assert calls(*GET, "-o", out / "model.safetensors") == "fsync rename fsync"
    sharded = "checkpoint", manifest(tmp_path, 1), "-o", out, *LAYOUTS["two"]
    sharded += ("--threads=1",)
    # The record and three files; the old file; the shards; the index.
    naming = "rename rename fsync rename fsync"
    assert calls(*sharded) == f"fsync fsync fsync fsync unlink fsync {naming}"
    # The same bytes cannot make a mixture, so only the old record is removed.
    assert calls(*sharded) == f"fsync fsync fsync fsync {naming} unlink"
    reseeded = "checkpoint", manifest(tmp_path, 2), *sharded[2:]
    assert calls(*reseeded) == f"fsync fsync fsync fsync unlink unlink unlink fsync {naming} unlink"
