"""`--node K/N`: how a folder is divided, and the manual's jobs for clusters."""

import os
import re
import signal
import subprocess
import sys

import pytest
from checkpoints import cli, contents, write_json
from folder_jobs import FIELDS, SHARDED, Job, dataset, make_recipe, overwrite, slow_files
from harness import ROOT, TENSORWELL, TIMEOUT

DOCS = (ROOT / "docs" / "command-line.md").read_text()
DASK_JOB = ROOT / "examples" / "cluster" / "dask_write.py"


@pytest.mark.parametrize("nodes", [1, 2, 3, 7, 10, 13])
@pytest.mark.parametrize(
    "manifest", [SHARDED, dataset(95, 10, "tar"), dataset(9, 1, "npy", FIELDS)]
)
def test_the_nodes_ranges_cover_the_folder(tmp_path, manifest, nodes):
    data = Job(tmp_path, manifest)
    ranges = [list(data.ls("--node", f"{k}/{nodes}")) for k in range(nodes)]
    files = list(data.ls())
    assert [path for paths in ranges for path in paths] == files
    assert all(ranges) or nodes > len(files)
    if "dataset" in manifest:
        assert max(map(len, ranges)) - min(map(len, ranges)) <= 1


def test_a_models_ranges_are_fair_in_bytes(tmp_path):
    recipe = make_recipe(tmp_path)
    for k in range(3):
        assert cli("ls", recipe, "--node", f"{k}/3").stdout.count(b"-of-") == 3


def test_the_last_range_of_a_trillion_files(tmp_path):
    data = Job(tmp_path, dataset(1e12))
    node = "--node", f"{10**11 - 1}/1e11"
    data.write(*node)
    assert sorted(contents(data.out)) == [f"999/999/999/99{k}.x.bin" for k in range(10)]
    assert data.verify(*node) == "equal: 10 files, 640 bytes\n"


def test_nodes_verify_their_own_files(tmp_path):
    data = Job(tmp_path, dataset(2100))
    data.write("--node", "1/3")
    assert sorted(contents(data.out)) == list(data.ls("--node", " 1 / 3 "))
    data.verify("--node", "1/3")
    assert data.faults("--node", "0/3") == [(f"000/{k:03}.x.bin", "missing") for k in range(700)]
    data.write("--node", "0/3")
    data.write("--node", "2/3")
    data.verify()
    overwrite(data.out / "000/000.x.bin", 0, b"\1")
    for extra in ("extra", "002/extra"):
        (data.out / extra).touch()
    assert data.faults("--node", "1/3") == [("extra", "extra")]
    assert data.faults("--node", "2/3") == [("002/extra", "extra"), ("extra", "extra")]


def test_a_node_with_no_files(tmp_path):
    data = Job(tmp_path, dataset(2))
    data.write("--node", "4/5")
    assert data.verify("--node", "4/5") == "equal: 0 files, 0 bytes\n"


def test_a_node_leaves_another_nodes_temporary_files(tmp_path):
    slow_job = Job(tmp_path, slow_files())
    with slow_job.writing("--node", "0/2") as first:
        theirs = slow_job.temporaries()
        slow_job.write("--node", "1/2", "--resume")
        assert slow_job.temporaries() == theirs
        first.send_signal(signal.SIGCONT)
        assert first.wait(TIMEOUT) == 0
    slow_job.verify()


def test_two_runs_of_one_range_make_no_partial_file(tmp_path):
    slow_job = Job(tmp_path, slow_files())
    with slow_job.writing(stderr=subprocess.PIPE) as first, slow_job.writing():
        first.send_signal(signal.SIGCONT)
        assert first.wait(TIMEOUT) == 1 and b"another run" in first.stderr.read()
    assert {kind for _, kind in slow_job.faults()} == {"missing"}


def in_cluster(folder):
    """Options for a command of the manual, whose paths are made relative."""
    write_json(folder / "images.json", dataset(100, 1, "tar", FIELDS))
    path = f"{folder}:{TENSORWELL.parent}:{os.environ['PATH']}"
    return {"cwd": folder, "env": os.environ | {"PATH": path}, "timeout": TIMEOUT, "check": True}


def test_the_slurm_example(tmp_path):
    (srun := tmp_path / "srun").write_text(
        '#!/bin/sh\nseq 0 3 | SLURM_NTASKS=4 xargs -P 4 -I @ env SLURM_PROCID=@ "$@"\n'
    )
    srun.chmod(0o755)
    (script,) = (text for text in re.findall(r"```sh\n(.*?)```", DOCS, re.S) if "srun" in text)
    script = script.replace("/data/", "data/")
    done = subprocess.run(["bash", "-c", script], **in_cluster(tmp_path), capture_output=True)
    assert done.stdout.count(b"equal: 25 files") == 4
    cli("verify", tmp_path / "data/images", "--manifest", tmp_path / "images.json")


@pytest.mark.slow
def test_the_dask_example(tmp_path):
    import distributed

    job = [sys.executable, DASK_JOB, "images.json", tmp_path / "data/images"]
    options = in_cluster(tmp_path)
    with distributed.LocalCluster(
        n_workers=2, host="127.0.0.1", protocol="tcp", dashboard_address=None, env=options["env"]
    ) as cluster:
        command = [*job, "--scheduler", cluster.scheduler_address]
        done = subprocess.run(command, **options, stdout=subprocess.PIPE)
    assert done.stdout == b"100 files are equal\n"
    cli("verify", tmp_path / "data/images", "--manifest", tmp_path / "images.json")
