"""The lines that the page gives for a folder of --manifests, and for Python without a daemon."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from buckets import dataset, write_recipe
from checkpoints import contents, write_json
from harness import PYTHON_PACKAGE, ROOT, TENSORWELL, TIMEOUT, Daemon, query
from installed import run
from mounts import is_mounted, need_fuse
from selenium.webdriver.common.keys import Keys

pytestmark = pytest.mark.slow

TOKEN = "a/secret+token='1'"
ODD = "-<b>a'b\"c\\d $HOME `id` !x %41+é:"
CHECKPOINT = {"tensors": {"a": {"shape": [30, 40]}}}
ROWS = {"id": {"shape": [], "dist": "range", "dtype": "int64", "start": 7}}
PEERS = ROOT / ".venv-peers/bin"


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    root = tmp_path_factory.mktemp("manifests")
    shutil.copytree(ROOT / "examples/dummy-dense", root / "dense")
    write_recipe(root / "encoder", CHECKPOINT, {"config.json": b'{"model_type": "bert"}'})
    write_recipe(root / "garbled", CHECKPOINT, {"config.json": b"{"})
    write_recipe(root / ODD, CHECKPOINT, {"notes.txt": b"odd"})
    write_recipe(root / "plain", CHECKPOINT, {"unused.txt": b"plain.json comes first"})
    write_json(root / "plain.json", CHECKPOINT)
    write_json(root / "a--b.json", CHECKPOINT)
    write_recipe(root / "rows", dataset(25, 10, "parquet", **ROWS), {"0.txt": b"sorts first"})
    write_json(root / "billion.json", dataset(10**9, 1, "tar", **ROWS))
    write_json(root / "arrays.json", dataset(25, 10, "npy"))
    write_json(root / "broken.json", {"tensors": {"a": {"shape": -1}}})
    return root


@pytest.fixture(scope="module", params=["open", "guarded"])
def served(request, manifests):
    flags = []
    if request.param == "guarded":
        (manifests / ".token").write_text(TOKEN)
        flags = ["--token-file", manifests / ".token"]
    with Daemon("--device", "cpu", "--manifests", manifests, *flags) as running:
        yield running


def lines_for(page, server, name):
    """The text of each tab, by its label."""
    page.open(f"{server.url}/#folders/{quote(name)}/")
    if page.find("#token").is_displayed():
        page.type("#token", TOKEN + Keys.ENTER)
    lines = {}
    for label in page.texts("#folder-languages label"):
        page.click(f"#folder-languages [value='{label}']")
        lines[label] = page.text("#folder-snippet")
    assert not any("secret" in text for text in lines.values())
    assert page.texts("#folders-view b") == []
    return lines


def environment(home, python=Path(sys.executable).parent):
    """Nothing of the user's own, and no Hub but the one that the lines name."""
    return {
        "HOME": home,
        "TMPDIR": home,
        "PATH": f"{python}:{TENSORWELL.parent}:{os.environ['PATH']}",
        "TOKEN": TOKEN,
        "HF_ENDPOINT": "http://127.0.0.1:1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def follow(lines, env):
    options = {"cwd": env["HOME"], "capture_output": True, "text": True, "timeout": 3 * TIMEOUT}
    done = subprocess.run(["sh", "-ec", lines], env=env, **options)
    assert done.returncode == 0, lines + done.stderr
    return done.stdout.strip()


def written(manifest, tmp_path):
    run(TENSORWELL, "write", manifest, "-o", tmp_path / "written")
    return contents(tmp_path / "written")


def test_the_name_is_in_sight_and_python_needs_no_daemon(page, tmp_path):
    spec = {"shape": "6,8", "dist": "poisson", "lambda": "3.5", "seed": 2**64 - 1}
    with Daemon("--device", "cpu") as daemon:
        page.open(f"{daemon.url}/#tensor?{query(spec)}&format=npy")
        assert page.texts("details[open] #key-name") == []
        page.type("#key-name", ODD)
        code = page.snippet("Python, no daemon")
        expected = daemon.get(spec | {"name": ODD}).content
    env = {"PYTHONPATH": str(PYTHON_PACKAGE)}
    run(sys.executable, "-c", code + "\nx.tofile('x.bin')", env=env, cwd=tmp_path)
    assert (tmp_path / "x.bin").read_bytes() == expected


@pytest.mark.parametrize(
    ("name", "hub"),
    [
        ("dense", ["transformers"]),
        ("garbled", ["huggingface_hub"]),
        ("rows", ["datasets"]),
        ("a--b", []),
        (ODD, []),
    ],
)
def test_a_folder_gets_the_lines_that_apply(page, served, name, hub):
    assert list(lines_for(page, served, name)) == [*hub, "S3", "Mount"]


def test_only_a_causal_model_is_loaded_as_one(page, served):
    assert ".AutoModelForCausalLM." in lines_for(page, served, "dense")["transformers"]
    assert ".AutoModel." in lines_for(page, served, "encoder")["transformers"]


def test_the_lines_follow_the_address_and_keep_their_tab(page, served):
    lines = lines_for(page, served, "billion")
    page.follow("007/")
    assert page.text("#folder-snippet") == lines["Mount"]
    assert "--manifests" in page.text("#folder-snippet-note")
    page.go("#folders/plain/")
    assert "./plain.json" in page.text("#folder-snippet")
    for place in "broken/", "absent/", "":
        page.go(f"#folders/{place}")
        assert not page.find("#folder-code").is_displayed()


def test_the_hubs_client_fetches_a_checkpoint_and_a_datasets_file(
    page, served, manifests, tmp_path
):
    env = environment(tmp_path)
    snapshot = follow(lines_for(page, served, "plain")["huggingface_hub"], env)
    assert contents(Path(snapshot)) == written(manifests / "plain.json", tmp_path)
    file = Path(follow(lines_for(page, served, "arrays")["huggingface_hub"], env))
    assert file.read_bytes() == written(manifests / "arrays.json", tmp_path)["000.x.npy"]


def test_the_users_token_for_the_real_hub_is_not_sent(page, served, tmp_path):
    lines = lines_for(page, served, "plain")["huggingface_hub"]
    env = environment(tmp_path) | {"HF_TOKEN": "hf_real"}
    assert follow(lines + "\necho $HF_TOKEN", env).split()[-1] in ("none", TOKEN)
    if "{TOKEN" in lines:  # an empty HF_TOKEN would give way to the one of `hf auth login`
        with pytest.raises(AssertionError, match="TOKEN: parameter"):
            follow(lines, env | {"TOKEN": ""})


def test_transformers_loads_a_model(page, served, tmp_path):
    if not PEERS.exists():
        pytest.skip("needs transformers: run scripts/deps peers")
    lines = lines_for(page, served, "dense")["transformers"]
    assert "ForCausalLM(" in follow(lines, environment(tmp_path, PEERS))


@pytest.mark.parametrize(("name", "row"), [("rows", "{'id': 7}"), ("billion", "'id.npy': 7")])
def test_datasets_reads_a_row(page, served, tmp_path, name, row):
    lines = lines_for(page, served, name)["datasets"]
    assert "HF_UPDATE_DOWNLOAD_COUNTS=0" in lines and "USE_PARQUET_EXPORT = False" in lines
    packages = sorted(ROOT.glob("build/hub-clients/datasets*"))
    if not packages:
        pytest.skip("needs datasets, which scripts/test-optional installs")
    assert row in follow(lines, environment(tmp_path) | {"PYTHONPATH": packages[-1]})


@pytest.mark.skipif(not shutil.which("rclone"), reason="rclone is not installed")
def test_rclone_copies_a_checkpoint_or_a_datasets_first_file(page, served, manifests, tmp_path):
    follow(lines_for(page, served, ODD)["S3"], environment(tmp_path))
    assert contents(tmp_path / ODD) == written(manifests / ODD, tmp_path)
    follow(lines_for(page, served, "billion")["S3"], environment(tmp_path))
    assert list(contents(tmp_path / "billion")) == ["000.tar"]


@pytest.mark.parametrize(("name", "manifest"), [("plain", "plain.json"), (ODD, ODD)])
def test_mounting_a_manifest_or_a_recipe(page, served, manifests, tmp_path, name, manifest):
    need_fuse()
    command = ["env", "--default-signal", "sh", "-c", lines_for(page, served, name)["Mount"]]
    options = {"env": environment(tmp_path), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=manifests, start_new_session=True, **options) as shell:
        try:
            line = shell.stdout.readline()
            (folder,) = tmp_path.iterdir()
            assert line.startswith(f"mounted on {folder}")
            assert contents(folder) == written(manifests / manifest, tmp_path)
        finally:
            os.killpg(shell.pid, signal.SIGINT)  # as Ctrl-C does
            shell.communicate(timeout=TIMEOUT)
    assert not is_mounted(folder)
