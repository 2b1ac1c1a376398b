"""Usage errors of the folder commands, sizes, and the extensions that `-o` may have."""

import os
import subprocess

import pytest
from checkpoints import cli, contents
from folder_jobs import Job, dataset
from harness import TENSORWELL, Daemon


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("wirte m.json -o out", "'wirte' is not a command; did you mean write?"),
        ("--verison", "did you mean --version?"),
        ("umount out", "use fusermount3 -u DIR"),
        ("frobnicate", "use one of get, verify, "),
        ("write m.json -o out --resmue", "--resmue is not an option; did you mean --resume?"),
        ("write m.json --ouptut=out", "--ouptut is not an option; did you mean --output?"),
        ("write m.json -o out --frobnicate", "--frobnicate is not an option; see --help"),
        ("write m.json -o out --force=yes", "--force takes no value"),
        ("mount m.json out --allow_other", "did you mean --allow-other?"),
        ("ls", "one MANIFEST"),
        ("ls absent.json", "absent.json"),
        ("ls out", "manifest.json"),
        ("mount m.json", "a MANIFEST and a DIR"),
        ("write m.json", "-o"),
        ("write m.json -o -", "-o"),
        ("write m.json -o m.json", "needs a folder"),
        ("write m.json out", "one MANIFEST"),
        *((f"write m.json -o out --node={node}", "is not K/N") for node in ("/", "1", "-1/2")),
        *((f"ls m.json --node={node}", "is not K/N") for node in ("0/0", "0/2/3", "0.5/2", "")),
        ("write m.json -o out --node 4/4", "the last of 4 is 3"),
        ("verify out", "needs --manifest"),
        ("verify absent --manifest m.json", "cannot read absent"),
        ("verify out out --manifest m.json", "given alone"),
        ("verify out seed=1 --manifest m.json", "place of keys"),
        ("verify out --manifest m.json --atol 0", "do not apply to a folder"),
        ("verify out --manifest m.json --shard", "--shard does not apply"),
        ("verify out --manifest m.json --like x", "--like does not apply"),
        ("verify m.json --manifest m.json --node 0/1", "--node needs a folder"),
        ("verify m.json --manifest m.json", "dataset"),
    ],
)
def test_misuse(tmp_path, line, words):
    (data := Job(tmp_path, dataset(3))).out.mkdir()
    command = [TENSORWELL, *line.split()]
    done = subprocess.run(command, cwd=data.out.parent, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr
    assert not contents(data.out)


@pytest.mark.parametrize(
    ("size", "count"),
    [
        ("5GB", 5 * 10**9),
        ("500 MB", 500 * 10**6),
        ("1.1kb", 1100),
        ("1.5GiB", 3 << 29),
        ("5Gi", 5 << 30),
        ("5G", 5 << 30),
        ("4096B", 4096),
        ("0xFFB", 0xFFB),
    ],
)
def test_sizes(size, count):
    with Daemon("--device", "cpu", "--max-response-bytes", size) as daemon:
        reply = daemon.get("shape=1e12")
    assert f"--max-response-bytes of {count};" in reply.body.decode()


@pytest.mark.parametrize(
    "size", ["1.5", "0.5B", "-1GB", "-0.5G", "GB", "5iB", "5GBB", "nanG", "infG", "2e10GB", "1e-9K"]
)
def test_what_is_no_size(size):
    done = cli("checkpoint", "-", f"--shard-size={size}", status=2)
    assert b"is not a size" in done.stderr


@pytest.mark.parametrize(
    ("name", "format"),
    [("x.npy", "raw"), ("x.safetensors", "npy"), ("x.txt", "json"), ("x", "npy")]
    + [(name, None) for name in ("x.bin", "x.f32", "x.")],
)
def test_names_that_need_no_word(out, name, format):
    spec = ["shape=4", *([f"format={format}"] if format else [])]
    assert not cli("get", *spec, "-o", out / name).stderr
    assert contents(out) == {name: cli("get", *spec).stdout}


@pytest.mark.parametrize(
    "name", ["x.pt", "x.npz", "x.parquet", "x.CSV", "x.npy.gz", "x.txt", "x.safetensor"]
)
def test_the_extension_of_another_format_needs_format(out, name):
    option = "-o", out / name
    for spec in ("shape=4", "/v1/tensor?shape=4&format=raw"):
        assert b"give format=raw " in cli("get", spec, *option, status=2).stderr
        assert not os.listdir(out)
    for spec in (["shape=4", "format=raw"], ["shape=4&format=raw"]):
        assert not cli("get", *spec, *option).stderr
        assert contents(out) == {name: cli("get", "shape=4").stdout}
