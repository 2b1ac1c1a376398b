"""The check that new files fit on their disk."""

import os
import re
import resource
import subprocess

import pytest
from checkpoints import need_mounts, write_json
from folder_jobs import MIB, Job, blobs, dataset, in_mount
from harness import TENSORWELL, TIMEOUT, Daemon


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("manifest", [blobs(1, 2**50), blobs(10**9, 2**24)])
def test_a_job_that_cannot_fit_is_refused(tmp_path, manifest):
    data = Job(tmp_path, manifest)
    assert "not enough space" in data.write(status=1)
    assert not data.out.exists()


def test_a_small_disk(tmp_path):
    need_mounts()
    data = Job(tmp_path, blobs(10, MIB))
    data.out.mkdir()
    script = """
        mount -t tmpfs -o size=7500k none out
        $0 write m.json -o out; echo refused $? $(ls -A out)
        $0 write m.json -o out --overcommit --threads 2; echo filled $? $(ls -A out | grep -- -)
        $0 verify out --manifest m.json | grep -v 'is missing'
        mount -o remount,size=10500k out
        $0 write m.json -o out --node 0/2 --resume && $0 write m.json -o out --resume
        $0 verify out --manifest m.json
        rm out/* out/.tensorwell.*; mount -o remount,nr_inodes=5 out
        $0 write m.json -o out
    """
    command = ["unshare", "-rm", "sh", "-c", script, TENSORWELL]
    done = subprocess.run(command, cwd=data.out.parent, capture_output=True, text=True)
    assert done.stdout == f"refused 1\nfilled 1\nequal: 10 files, {10 * MIB} bytes\n", done.stderr
    assert re.fullmatch(".*enough space.*\n.*No space left.*\n.*inodes.*\n", done.stderr)


@pytest.fixture(scope="module")
def generous_daemon():
    with Daemon("--device", "cpu", "--max-response-bytes", "1PB") as daemon:
        yield daemon


@pytest.mark.parametrize("way", ["get", "server", "redirected", "checkpoint", "shards"])
def test_what_cannot_fit_is_refused_at_once(out, generous_daemon, way):
    huge = write_json(out.parent / "m.json", {"tensors": {"w": {"shape": [2.5e13]}}})
    get = ["get", "shape=2.5e13"]
    command = {
        "get": [*get, "-o", out / "x"],
        "server": [*get, "-o", out / "x", "--server", generous_daemon.url],
        "redirected": get,
        "checkpoint": ["checkpoint", huge, "-o", out],
        "shards": ["checkpoint", huge, "-o", out, "--shard-size=1GB"],
    }[way]
    for flags, cause in (([], "it needs 100 TB, .* --overcommit"), (["--overcommit"], "too large")):
        with open(out.parent / "stdout", "w") as stdout:
            done = subprocess.run(
                [TENSORWELL, *command, *flags],
                stdout=stdout,
                stderr=subprocess.PIPE,
                text=True,
                timeout=TIMEOUT,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
            )
        assert done.returncode == 1 and re.search(cause, done.stderr), done.stderr
        assert not os.listdir(out)


def test_a_dataset_takes_the_space_of_the_one_that_it_replaces(out):
    for seed in (1, 2):
        large = dataset(10, fields={f"x{seed}": {"shape": [1 << 21], "seed": seed}})
        write_json(out.parent / f"{seed}.json", large)
    script = """
        for m in 1 2; do $0 write $m.json -o out --threads=4; done
        $0 verify out --manifest 2.json
    """
    done = in_mount(out.parent, "-t tmpfs -o size=82m", script)
    assert done.stdout.startswith("equal: 10 files"), done.stderr
