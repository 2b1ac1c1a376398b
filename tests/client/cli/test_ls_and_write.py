"""`tensorwell ls` and `tensorwell write`."""

import os
import pty
import re
import resource
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from checkpoints import cli, contents, names, peak_memory
from folder_jobs import (
    FIELDS,
    MIB,
    SHARDED,
    Job,
    blobs,
    dataset,
    make_recipe,
    overwrite,
    slow_files,
)
from harness import BUILD, TENSORWELL, TIMEOUT


def test_a_checkpoint_is_what_the_checkpoint_command_writes(tmp_path):
    model = Job(tmp_path, SHARDED)
    model.write()
    (other := tmp_path / "other").mkdir()
    cli("checkpoint", model.manifest, "--shard-size", 4000, "-o", other)
    files = contents(model.out)
    assert files == contents(other) and len(files) == 10
    assert list(model.ls().items()) == sorted((path, len(data)) for path, data in files.items())
    assert model.verify() == f"equal: 10 files, {sum(map(len, files.values()))} bytes\n"


@pytest.mark.parametrize("format", ["tar", "parquet", "safetensors", "npy", "raw"])
def test_each_format_on_any_number_of_threads(tmp_path, format):
    data = Job(tmp_path, dataset(25_000, 12_000, format, FIELDS))
    data.write("--threads", 1)
    alone = contents(data.out)
    assert {path: len(file) for path, file in alone.items()} == data.ls()
    data.write("--threads", 7)
    assert contents(data.out) == alone
    assert data.verify("--threads", 5).startswith("equal")


@pytest.mark.parametrize("generator", ["philox", "torch-cpu", "jax"])
def test_threads_divide_one_file(tmp_path, generator):
    data = Job(tmp_path, blobs(1, 24 * MIB + 20, generator=generator))
    data.write("--threads", 6)
    spec = f"shape=1,{6 * MIB + 5}", "dist=normal", f"generator={generator}"
    spec += ("name=x",) if generator == "philox" else ()
    assert contents(data.out) == {"000.x.bin": cli("get", *spec).stdout}


def test_few_descriptors_are_enough(tmp_path):
    data = Job(tmp_path, dataset(100))
    subprocess.run(
        [TENSORWELL, "write", data.manifest, "-o", data.out, "--threads", "4"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
        check=True,
    )
    data.verify()


def test_many_files_in_folders(tmp_path):
    data = Job(tmp_path, dataset(2500))
    data.write("--threads", 4)
    files = contents(data.out)
    whole = cli("get", "shape=2500,64", "dtype=uint8", "dist=bits", "name=x").stdout
    assert b"".join(files[path] for path in sorted(files)) == whole
    assert data.verify() == "equal: 2500 files, 160000 bytes\n"


def test_the_stand_in_gpu_writes_the_same(tmp_path):
    data = Job(tmp_path, blobs(2, 6 * MIB))
    command = [BUILD / "tests" / "tensorwell-standin", "write", data.manifest, "-o", data.out]
    subprocess.run([*command, "--device=cuda", "--threads=4"], check=True, timeout=TIMEOUT)
    data.verify("--device=cpu")


def test_a_recipe(tmp_path):
    recipe = make_recipe(tmp_path)
    cli("write", recipe, "-o", out := tmp_path / "new" / "deep")
    own = contents(recipe)
    del own["manifest.json"]
    assert contents(out).items() > own.items() and len(contents(out)) == 14
    cli("verify", out, "--manifest", recipe)
    cli("verify", out / "model.safetensors.index.json", "--manifest", recipe)
    overwrite(out / "config.json", 3, b"\1")
    assert cli("verify", out, "--manifest", recipe, status=1).stdout.startswith(b"config.json: ")


def test_a_recipe_is_not_written_into(tmp_path):
    recipe = make_recipe(tmp_path)
    before = contents(recipe)
    (alias := tmp_path / "alias").symlink_to(recipe)
    for out in (recipe, alias, f"{recipe}/.", f"{recipe}/new/.."):
        assert b"the recipe itself" in cli("write", recipe, "-o", out, status=2).stderr
    assert contents(recipe) == before
    cli("write", recipe, "-o", recipe / "inside")
    cli("verify", recipe / "inside", "--manifest", recipe)


def test_a_manifest_on_standard_input(tmp_path):
    model = Job(tmp_path, SHARDED)
    text = model.manifest.read_bytes()
    cli("write", "-", "-o", model.out, input=text)
    cli("verify", model.out, "--manifest", "-", input=text)
    assert cli("ls", "-", input=text).stdout == cli("ls", model.manifest).stdout


def test_ls_of_a_billion_files_ends_with_its_reader(tmp_path):
    command = [TENSORWELL, "ls", Job(tmp_path, dataset(1e9)).manifest]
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


def test_a_killed_write_is_finished_by_resume(tmp_path):
    slow_job = Job(tmp_path, slow_files())
    for _ in range(2):
        with slow_job.writing("--resume", "--threads", "2"):
            pass
        assert slow_job.temporaries()
        assert {kind for _, kind in slow_job.faults()} == {"missing"}
    slow_job.write("--resume")
    assert sorted(contents(slow_job.out)) == list(slow_job.ls())
    slow_job.verify()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_temporary_files(tmp_path, number):
    slow_job = Job(tmp_path, slow_files())
    with slow_job.writing(preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        assert process.wait(TIMEOUT) == -number
    assert not slow_job.temporaries()
    assert {kind for _, kind in slow_job.faults()} == {"missing"}


def test_resume_reads_no_data(tmp_path):
    data = Job(tmp_path, dataset(4))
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


def test_leftovers_are_told_from_other_hidden_files(tmp_path):
    recipe = make_recipe(tmp_path)
    (out := tmp_path / "out").mkdir()
    head = ".tensorwell-0123456789abcdef-"
    others = {".tensorwell-Ab12Cd", head + "config", head + "other.bin", head, ".config.json"}
    for name in (*others, head + "config.json", (head + "n" * 255)[:255]):
        (out / name).touch()
    cli("write", recipe, "-o", out, "--resume")
    assert {name for name in names(out) if name.startswith(".")} == others


def test_other_files_survive(tmp_path):
    data = Job(tmp_path, dataset(3))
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


def test_a_failed_write_keeps_the_old_file(tmp_path):
    data = Job(tmp_path, blobs(1, 8 * MIB))
    data.out.mkdir()
    (data.out / "000.x.bin").write_text("old")
    done = subprocess.run(
        [TENSORWELL, "write", data.manifest, "-o", data.out, "--threads", "3", "--force"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (7 * MIB, 7 * MIB)),
        capture_output=True,
    )
    assert done.returncode == 1 and b"000.x.bin: File too large" in done.stderr
    assert contents(data.out) == {"000.x.bin": b"old"}


def test_a_progress_bar_on_a_terminal(tmp_path):
    slow_job = Job(tmp_path, slow_files())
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
