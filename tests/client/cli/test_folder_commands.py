"""`ls`, `write` and `verify DIR`."""

import json
import os
import pty
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import pairwise

import numpy as np
import pytest
from checkpoints import cli, contents, names, need_mounts, peak_memory, write_json
from harness import BUILD, ROOT, TENSORWELL, TIMEOUT

MIB = 1 << 20
FIELDS = {
    "image": {"shape": [20, 30], "dtype": "uint8", "dist": "bits"},
    "label": {"shape": [], "dist": "randint", "high": 1000},
}
SHARDED = {"shard_size": 4000, "tensors": {name: {"shape": [1000]} for name in "abcdefghi"}}
DOCS = (ROOT / "docs" / "folders.md").read_text()


def dataset(samples, per_file=1, format="raw", fields=None):
    return {
        "dataset": {"samples": samples, "per_file": per_file, "format": format},
        "tensors": fields or {"x": {"shape": [64], "dtype": "uint8", "dist": "bits"}},
    }


def blobs(count, size, **keys):
    """Files of `size` bytes."""
    return dataset(count, fields={"x": {"shape": [size // 4], "dist": "normal", **keys}})


def overwrite(path, offset, change):
    with open(path, "r+b") as file:
        old = os.pread(file.fileno(), len(change), offset)
        os.pwrite(file.fileno(), bytes(a ^ b for a, b in zip(old, change, strict=True)), offset)


class Job:
    def __init__(self, folder, manifest):
        self.manifest = write_json(folder / "m.json", manifest)
        self.out = folder / "out"

    def ls(self, *flags):
        lines = cli("ls", self.manifest, *flags).stdout.decode().splitlines()
        return {path: int(size) for size, path in (line.split("\t") for line in lines)}

    def write(self, *flags, status=0):
        done = cli("write", self.manifest, "-o", self.out, *flags, status=status)
        assert not done.stdout and bool(done.stderr) == bool(status)
        return done.stderr.decode()

    def verify(self, *flags, status=0):
        done = cli("verify", self.out, "--manifest", self.manifest, *flags, status=status)
        return done.stdout.decode()

    def findings(self, *flags, status=1):
        return json.loads(self.verify("--json", *flags, status=status))["findings"]

    def faults(self, *flags, status=1):
        return [(found["file"], found["kind"]) for found in self.findings(*flags, status=status)]

    def temporaries(self):
        return sorted(self.out.glob(".tensorwell-*"))

    @contextmanager
    def writing(self, *flags, **options):
        """A `write` that is stopped in the middle of a file."""
        before = set(self.temporaries())
        command = [TENSORWELL, "write", self.manifest, "-o", self.out, *flags]
        with subprocess.Popen(command, **options) as process:
            try:
                while True:
                    process.send_signal(signal.SIGSTOP)
                    state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                    assert state.si_code == os.CLD_STOPPED, "it ended too soon"
                    if set(self.temporaries()) - before:
                        break
                    process.send_signal(signal.SIGCONT)
                    time.sleep(0.001)
                yield process
            finally:
                process.kill()


@pytest.fixture
def job(tmp_path):
    return lambda manifest: Job(tmp_path, manifest)


@pytest.fixture
def slow_job(job):
    """Eight files that take a while, though they are small."""
    return job(blobs(8, 2 * MIB, dist="beta", alpha=2, beta=3))


@pytest.fixture
def recipe(tmp_path):
    (folder := tmp_path / "recipe").mkdir()
    write_json(folder / "manifest.json", SHARDED)
    for name in ("config.json", "tokenizer.json", "n" * 255, "empty"):
        (folder / name).write_text(name * (name != "empty"))
    return folder


def test_a_checkpoint_is_what_the_checkpoint_command_writes(job, tmp_path):
    model = job(SHARDED)
    model.write()
    (other := tmp_path / "other").mkdir()
    cli("checkpoint", model.manifest, "--shard-size", 4000, "-o", other)
    files = contents(model.out)
    assert files == contents(other) and len(files) == 10
    assert list(model.ls().items()) == sorted((path, len(data)) for path, data in files.items())
    assert model.verify() == f"equal: 10 files, {sum(map(len, files.values()))} bytes\n"


@pytest.mark.parametrize("format", ["tar", "parquet", "safetensors", "npy", "raw"])
def test_each_format_on_any_number_of_threads(job, format):
    data = job(dataset(25_000, 12_000, format, FIELDS))
    data.write("--threads", 1)
    alone = contents(data.out)
    assert {path: len(file) for path, file in alone.items()} == data.ls()
    data.write("--threads", 7)
    assert contents(data.out) == alone
    assert data.verify("--threads", 5).startswith("equal")


@pytest.mark.parametrize("generator", ["philox", "torch-cpu", "jax"])
def test_threads_share_one_file(job, generator):
    data = job(blobs(1, 24 * MIB + 20, generator=generator))
    data.write("--threads", 6)
    spec = f"shape=1,{6 * MIB + 5}", "dist=normal", f"generator={generator}"
    spec += ("name=x",) if generator == "philox" else ()
    assert contents(data.out) == {"000.x.bin": cli("get", *spec).stdout}


def test_few_descriptors_are_enough(job):
    data = job(dataset(100))
    subprocess.run(
        [TENSORWELL, "write", data.manifest, "-o", data.out, "--threads", "4"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
        check=True,
    )
    data.verify()


def test_many_files_in_folders(job):
    data = job(dataset(2500))
    data.write("--threads", 4)
    files = contents(data.out)
    whole = cli("get", "shape=2500,64", "dtype=uint8", "dist=bits", "name=x").stdout
    assert b"".join(files[path] for path in sorted(files)) == whole
    assert data.verify() == "equal: 2500 files, 160000 bytes\n"


def test_the_stand_in_gpu_writes_the_same(job):
    data = job(blobs(2, 6 * MIB))
    command = [BUILD / "tests" / "tensorwell-standin", "write", data.manifest, "-o", data.out]
    subprocess.run([*command, "--device=cuda", "--threads=4"], check=True, timeout=TIMEOUT)
    data.verify("--device=cpu")


def test_a_recipe(recipe, tmp_path):
    cli("write", recipe, "-o", out := tmp_path / "new" / "deep")
    own = contents(recipe)
    del own["manifest.json"]
    assert contents(out).items() > own.items() and len(contents(out)) == 14
    cli("verify", out, "--manifest", recipe)
    cli("verify", out / "model.safetensors.index.json", "--manifest", recipe)
    overwrite(out / "config.json", 3, b"\1")
    assert cli("verify", out, "--manifest", recipe, status=1).stdout.startswith(b"config.json: ")


def test_a_recipe_is_not_written_into(recipe, tmp_path):
    before = contents(recipe)
    (alias := tmp_path / "alias").symlink_to(recipe)
    for out in (recipe, alias, f"{recipe}/.", f"{recipe}/new/.."):
        assert b"the recipe itself" in cli("write", recipe, "-o", out, status=2).stderr
    assert contents(recipe) == before
    cli("write", recipe, "-o", recipe / "inside")
    cli("verify", recipe / "inside", "--manifest", recipe)


def test_a_manifest_on_standard_input(job):
    model = job(SHARDED)
    text = model.manifest.read_bytes()
    cli("write", "-", "-o", model.out, input=text)
    cli("verify", model.out, "--manifest", "-", input=text)
    assert cli("ls", "-", input=text).stdout == cli("ls", model.manifest).stdout


def test_ls_of_a_billion_files_ends_with_its_reader(job):
    command = [TENSORWELL, "ls", job(dataset(1e9)).manifest]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"64\t000/000/000.x.bin\n"
        process.stdout.read(100_000)
        early = peak_memory(process)
        process.stdout.read(5_000_000)
        assert peak_memory(process) - early < MIB
        process.stdout.close()
        assert (process.wait(TIMEOUT), process.stderr.read()) == (0, b"")
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, timeout=TIMEOUT)
    assert done.returncode == 1 and b"No space left" in done.stderr


@pytest.mark.parametrize("nodes", [1, 2, 3, 7, 10, 13])
@pytest.mark.parametrize(
    "manifest", [SHARDED, dataset(95, 10, "tar"), dataset(9, 1, "npy", FIELDS)]
)
def test_the_shares_cover_the_folder(job, manifest, nodes):
    data = job(manifest)
    shares = [list(data.ls("--node", f"{k}/{nodes}")) for k in range(nodes)]
    files = list(data.ls())
    assert [path for share in shares for path in share] == files
    assert all(shares) or nodes > len(files)
    if "dataset" in manifest:
        assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_a_models_shares_are_fair_in_bytes(recipe):
    for k in range(3):
        assert cli("ls", recipe, "--node", f"{k}/3").stdout.count(b"-of-") == 3


def test_the_last_share_of_a_trillion_files(job):
    data = job(dataset(1e12))
    node = "--node", f"{10**11 - 1}/1e11"
    data.write(*node)
    assert sorted(contents(data.out)) == [f"999/999/999/99{k}.x.bin" for k in range(10)]
    assert data.verify(*node) == "equal: 10 files, 640 bytes\n"


def test_nodes_verify_their_own_shares(job):
    data = job(dataset(2100))
    data.write("--node", "1/3")
    assert sorted(contents(data.out)) == list(data.ls("--node", " 1 / 3 "))
    data.verify("--node", "1/3")
    assert data.faults("--node", "0/3") == [(f"000/{k:03}.x.bin", "missing") for k in range(700)]
    data.write("--node", "0/3")
    data.write("--node", "2/3")
    data.verify()
    overwrite(data.out / "000/000.x.bin", 0, b"\1")
    for stray in ("stray", "002/stray"):
        (data.out / stray).touch()
    assert data.faults("--node", "1/3") == [("stray", "extra")]
    assert data.faults("--node", "2/3") == [("002/stray", "extra"), ("stray", "extra")]


def test_a_node_with_no_files(job):
    data = job(dataset(2))
    data.write("--node", "4/5")
    assert data.verify("--node", "4/5") == "equal: 0 files, 0 bytes\n"


def test_a_killed_write_is_finished_by_resume(slow_job):
    for _ in range(2):
        with slow_job.writing("--resume", "--threads", "2"):
            pass
        assert slow_job.temporaries()
        assert {kind for _, kind in slow_job.faults()} == {"missing"}
    slow_job.write("--resume")
    assert sorted(contents(slow_job.out)) == list(slow_job.ls())
    slow_job.verify()


def test_a_node_leaves_another_nodes_temporary_files(slow_job):
    with slow_job.writing("--node", "0/2") as first:
        theirs = slow_job.temporaries()
        slow_job.write("--node", "1/2", "--resume")
        assert slow_job.temporaries() == theirs
        first.send_signal(signal.SIGCONT)
        assert first.wait(TIMEOUT) == 0
    slow_job.verify()


def test_two_runs_of_one_share_make_no_partial_file(slow_job):
    with slow_job.writing(stderr=subprocess.PIPE) as first, slow_job.writing():
        first.send_signal(signal.SIGCONT)
        assert first.wait(TIMEOUT) == 1 and b"another run" in first.stderr.read()
    assert {kind for _, kind in slow_job.faults()} == {"missing"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_temporary_files(slow_job, number):
    with slow_job.writing(preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        assert process.wait(TIMEOUT) == -number
    assert not slow_job.temporaries()
    assert {kind for _, kind in slow_job.faults()} == {"missing"}


def test_resume_reads_no_data(job):
    data = job(dataset(4))
    data.write()
    files = [data.out / path for path in data.ls()]
    written = files[0].stat()
    overwrite(files[0], 5, b"\1")
    os.utime(files[0], ns=(written.st_atime_ns, written.st_mtime_ns))  # as a failing disk would
    os.truncate(files[1], 5)
    files[2].unlink()
    data.write("--resume")
    assert data.faults() == [("000.x.bin", "damaged")]
    data.write()
    data.verify()


def test_leftovers_are_told_from_other_hidden_files(recipe, tmp_path):
    (out := tmp_path / "out").mkdir()
    head = ".tensorwell-0123456789abcdef-"
    others = {".tensorwell-Ab12Cd", head + "config", head + "other.bin", head, ".config.json"}
    for name in (*others, head + "config.json", (head + "n" * 255)[:255]):
        (out / name).touch()
    cli("write", recipe, "-o", out, "--resume")
    assert {name for name in names(out) if name.startswith(".")} == others


def test_other_files_survive(job, tmp_path):
    data = job(dataset(3))
    data.out.mkdir()
    for path in (blob := tmp_path / "blob", notes := data.out / "notes", data.out / "001.x.bin"):
        path.write_text("mine")
        path.chmod(0o600)
    (data.out / "000.x.bin").symlink_to(blob)
    data.write("--force")
    assert blob.read_text() == notes.read_text() == "mine"
    assert (data.out / "001.x.bin").stat().st_mode & 0o777 == 0o600
    assert data.faults() == [("notes", "extra")]
    (data.out / "002.x.bin").unlink()
    (data.out / "002.x.bin").mkdir()
    assert "002.x.bin: it is there, and is not a file" in data.write(status=1)
    assert not data.temporaries()


def test_a_failed_write_keeps_the_old_file(job):
    data = job(blobs(1, 8 * MIB))
    data.out.mkdir()
    (data.out / "000.x.bin").write_text("old")
    done = subprocess.run(
        [TENSORWELL, "write", data.manifest, "-o", data.out, "--threads", "3", "--force"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (7 * MIB, 7 * MIB)),
        capture_output=True,
    )
    assert done.returncode == 1 and b"000.x.bin: File too large" in done.stderr
    assert contents(data.out) == {"000.x.bin": b"old"}


@pytest.mark.parametrize("manifest", [blobs(1, 2**50), blobs(10**9, 2**24)])
def test_a_job_that_cannot_fit_is_refused(job, manifest):
    data = job(manifest)
    assert "not enough space" in data.write(status=1)
    assert not data.out.exists()


def test_a_small_disk(job):
    need_mounts()
    data = job(blobs(10, MIB))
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


def test_every_fault_in_one_run(job):
    data = job(dataset(120, 10, "tar", FIELDS))
    data.write()
    file = [data.out / path for path in data.ls()]
    size = file[0].stat().st_size
    file[0].unlink()
    one, two = file[1].read_bytes(), file[2].read_bytes()
    file[1].write_bytes(two)
    file[2].write_bytes(one)
    os.truncate(file[3], 700)
    overwrite(file[3], 650, b"\4")
    overwrite(file[4], size - 1, b"\x80")
    os.truncate(file[5], size + 1)
    file[6].rename(data.out / "renamed")
    file[7].unlink()
    os.mkfifo(file[7])
    for stray in ("a/b/stray\n", ".hidden", "a/.hidden", ".git/config"):
        (data.out / stray).parent.mkdir(parents=True, exist_ok=True)
        (data.out / stray).write_text("x")
    findings = data.findings()
    assert [(found["file"], found["kind"], found.get("holds")) for found in findings] == [
        ("000.tar", "missing", None),
        ("001.tar", "damaged", "002.tar"),
        ("002.tar", "damaged", "001.tar"),
        ("003.tar", "length", None),
        ("003.tar", "damaged", None),
        ("004.tar", "damaged", None),
        ("005.tar", "length", None),
        ("006.tar", "missing", None),
        ("007.tar", "missing", None),
        ("a/b/stray\n", "extra", None),
        ("renamed", "extra", "006.tar"),
    ]
    assert (findings[3]["expected_size"], findings[3]["found_size"]) == (size, 700)
    assert findings[5]["extents"] == [{"bytes": [size - 1, size], "differing": 1}]
    text = data.verify(status=1)
    assert text == data.verify("--threads", 9, status=1)
    assert re.search(r"^001.tar: .* it holds the bytes of 002.tar$", text, re.M)
    assert "\n  extent: bytes 650:651, with 1 of its 1 wrong\n" in text
    assert "\na/b/stray?: the file is extra" in text


def test_shards_of_other_sizes_are_swapped(job):
    model = job({"shard_size": 1, "tensors": {"a": {"shape": [9000]}, "b": {"shape": [5]}}})
    model.write()
    one, two, _ = model.ls()
    for source, target in ((one, "t"), (two, one), ("t", two)):
        (model.out / source).rename(model.out / target)
    assert [(found["file"], found["kind"], found["holds"]) for found in model.findings()] == [
        (one, "length", two),
        (two, "length", one),
    ]


def test_a_missing_shard_and_three_misplaced_ones(job):
    model = job(SHARDED)
    model.write()
    *shards, index = model.ls()
    (model.out / shards[8]).unlink()
    for target, source in pairwise(["t", *shards[:3], "t"]):
        (model.out / source).rename(model.out / target)
    assert [(found["file"], found.get("holds")) for found in model.findings()] == [
        (shards[0], shards[1]),
        (shards[1], shards[2]),
        (shards[2], shards[0]),
        (shards[8], None),
    ]
    done = cli("verify", model.out / index, "--manifest", model.manifest, "--json", status=1)
    assert [(found["kind"], found["tensor"]) for found in json.loads(done.stdout)["findings"]] == [
        ("missing_shard", None),
        ("missing", "i"),
        *(("misplaced", name) for name in "abc"),
    ]


def test_a_file_that_only_begins_like_another_does_not_hold_its_bytes(job):
    data = job(blobs(2, MIB))
    data.write()
    shutil.copy(data.out / "001.x.bin", data.out / "000.x.bin")
    assert data.findings()[0]["holds"] == "001.x.bin"
    overwrite(data.out / "000.x.bin", MIB - 1, b"\1")
    assert "holds" not in data.findings()[0]


@pytest.mark.parametrize("places", [1, 5, 16, 300])
def test_extents_cover_the_damage_on_any_number_of_threads(job, places):
    size, rng = 16 * MIB + 4, random.Random(places)
    data = job(blobs(1, size))
    data.write()
    right = np.fromfile(path := data.out / "000.x.bin", np.uint8)
    overwrite(path, 8 * MIB - 3000, rng.randbytes(6000))
    for _ in range(places - 1):
        overwrite(path, rng.randrange(size - 9), rng.randbytes(rng.randrange(1, 9)))
    wrong = np.flatnonzero(np.fromfile(path, np.uint8) != right)
    [found] = data.findings("--threads", 1)
    assert found["differing"] == len(wrong)
    assert len(found["extents"]) == places or places > 16 >= len(found["extents"])
    for extent in found["extents"]:
        start, end = extent["bytes"]
        inside = wrong[(wrong >= start) & (wrong < end)]
        assert (inside[0], inside[-1], len(inside)) == (start, end - 1, extent["differing"])
    for threads in (2, 8):
        assert data.findings("--threads", threads) == [found]


def test_files_with_one_long_header_are_told_apart(job):
    data = job(dataset(9, 1, "safetensors", {f"field_{k}": {"shape": [2]} for k in range(99)}))
    data.write()
    shutil.copy(data.out / "008.safetensors", data.out / "001.safetensors")
    assert [found["holds"] for found in data.findings()] == ["008.safetensors"]


@pytest.mark.parametrize(("generator", "far"), [("philox", "040.x.bin"), ("torch-cpu", None)])
def test_an_original_is_sought_only_nearby_if_each_try_costs_a_seek(job, generator, far):
    data = job(blobs(41, 64, generator=generator))
    data.write()
    shutil.copy(data.out / "040.x.bin", data.out / "000.x.bin")
    shutil.copy(data.out / "027.x.bin", data.out / "020.x.bin")
    assert [found.get("holds") for found in data.findings()] == [far, "027.x.bin"]


def test_a_huge_dataset_that_is_absent(job):
    data = job(dataset(1e9))
    data.out.mkdir()
    assert data.verify(status=1) == (
        "000/000/000.x.bin: 1000000000 files are missing, from this one to 999/999/999.x.bin\n"
    )
    data.write("--node", "500000000/1000000000")
    assert [(found["file"], found["files"], found["last"]) for found in data.findings()] == [
        ("000/000/000.x.bin", 500_000_000, "499/999/999.x.bin"),
        ("500/000/001.x.bin", 499_999_999, "999/999/999.x.bin"),
    ]


def test_a_folder_of_the_dataset_is_a_file_or_a_link(job, tmp_path):
    data = job(dataset(1002))
    data.write()
    (data.out / "001").rename(tmp_path / "elsewhere")
    (data.out / "001").symlink_to(tmp_path / "elsewhere")
    data.verify()
    (tmp_path / "elsewhere" / "000.x.bin").unlink()
    assert "001 is a link to a folder; --follow-links" in data.write("--force", status=2)
    assert names(tmp_path / "elsewhere") == ["001.x.bin"]
    data.write("--follow-links")
    assert names(tmp_path / "elsewhere") == ["000.x.bin", "001.x.bin"]
    data.verify()
    (data.out / "001").unlink()
    (data.out / "001").touch()
    missing = [(f"001/00{k}.x.bin", "missing") for k in range(2)]
    assert data.faults() == [*missing, ("001", "extra")]
    assert "Not a directory" in data.write("--resume", status=1)


def test_an_unreadable_file_does_not_hide_the_rest(job):
    data = job(dataset(3))
    data.write("--node", "1/3")
    (data.out / "000.x.bin").symlink_to("000.x.bin")
    document = json.loads(data.verify("--json", status=2))
    assert document["result"] == "not_checked"
    assert [found["kind"] for found in document["findings"]] == ["unreadable", "missing"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ls", "one MANIFEST"),
        ("ls absent.json", "absent.json"),
        ("ls out", "manifest.json"),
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
def test_misuse(job, line, words):
    (data := job(dataset(3))).out.mkdir()
    command = [TENSORWELL, *line.split()]
    done = subprocess.run(command, cwd=data.out.parent, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and words in done.stderr
    assert not contents(data.out)


def test_a_progress_bar_on_a_terminal(slow_job):
    screen, terminal = pty.openpty()
    with slow_job.writing(stderr=terminal) as process:
        os.close(terminal)
        time.sleep(0.5)  # only a run that has lasted a while shows a bar
        process.send_signal(signal.SIGCONT)
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as file:
            while more := file.read(4096):
                shown += more
    assert re.search(rb"\r\[#* *\] +\d+% of ", shown) and shown.endswith(b"\r\033[K")


def example(language, word):
    return next(
        text for text in re.findall(rf"```{language}\n(.*?)```", DOCS, re.S) if word in text
    )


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
    script = example("sh", "srun").replace("/data/", "data/")
    done = subprocess.run(["bash", "-c", script], **in_cluster(tmp_path), capture_output=True)
    assert done.stdout.count(b"equal: 25 files") == 4
    cli("verify", tmp_path / "data/images", "--manifest", tmp_path / "images.json")


@pytest.mark.slow
def test_the_dask_example(tmp_path):
    import distributed

    script = example("python", "distributed").replace("/data/", f"{tmp_path}/data/")
    options = in_cluster(tmp_path)
    with distributed.LocalCluster(
        n_workers=2, host="127.0.0.1", protocol="tcp", dashboard_address=None, env=options["env"]
    ) as cluster:
        command = [sys.executable, "-c", script, cluster.scheduler_address]
        done = subprocess.run(command, **options, stdout=subprocess.PIPE)
    assert done.stdout == b"100 files are equal\n"
    cli("verify", tmp_path / "data/images", "--manifest", tmp_path / "images.json")
