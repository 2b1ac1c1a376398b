"""`tensorwell mount`."""

import errno
import json
import mmap
import os
import random
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from checkpoints import cli, contents, need_generator, need_mounts, write_json
from folder_jobs import FIELDS, MIB, SHARDED, Job, blobs, dataset, make_recipe, overwrite
from harness import TENSORWELL, TIMEOUT
from mounts import Mount, is_mounted, need_fuse

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
WEIGHTS = {
    "plain": {"shape": [3 * MIB + 1], "dtype": "bfloat16", "dist": "normal"},
    "quantised": {"shape": [1024, 3000], "dist": "normal", "quant": "fp8", "block": "128x128"},
    "sequence": {"shape": [MIB], "dist": "normal", "generator": "torch-cpu", "seed": 1},
}


@pytest.fixture
def place(tmp_path):
    (tmp_path / "mounted").mkdir()
    return tmp_path / "mounted"


@pytest.fixture
def public():
    """A folder that other users can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A manifest, and the bytes of its one file."""
    job = Job(tmp_path_factory.mktemp("model"), {"tensors": WEIGHTS})
    job.write()
    return job.manifest, (job.out / "model.safetensors").read_bytes()


def large_recipe(root):
    """Its large file is read from the disk when it is asked for."""
    recipe = make_recipe(root)
    write_json(recipe / "manifest.json", SHARDED | {"include": ["a", "a/b/c", "a.b"]})
    for name in "a/x", "a/b/c/deep", "a/b.txt", "a.b/y", "a0", "line\nbreak":
        (recipe / name).parent.mkdir(parents=True, exist_ok=True)
        (recipe / name).write_text(name)
    (recipe / "large").write_bytes(random.Random(0).randbytes(MIB + 7))
    return recipe


def test_a_recipe_has_the_files_that_write_makes(tmp_path, place):
    cli("write", recipe := large_recipe(tmp_path), "-o", tmp_path / "out")
    with Mount(recipe, place) as mount:
        assert mount.line == f"mounted on {place}\n"
        files = contents(place)
        assert files == contents(tmp_path / "out") and "a/b/c/deep" in files
        for absent in "manifest.json", "a/b/c/dee", "a/b/x", "model", "z" * 255:
            assert not (place / absent).exists()


@pytest.mark.parametrize("format", ["tar", "parquet", "safetensors", "npy", "raw"])
def test_a_dataset_has_the_files_that_write_makes(tmp_path, place, format):
    (data := Job(tmp_path, dataset(9000, 8000, format, FIELDS))).write()
    with Mount(data.manifest, place):
        assert contents(place) == contents(data.out)


def test_threads_read_one_descriptor_in_any_order(model, place):
    manifest, want = model
    draw = random.Random(0)
    ranges = [(draw.randrange(len(want)), draw.randrange(1, 300_000)) for _ in range(100)]
    ranges += [(len(want) - 1, 9), (len(want), 9), (len(want) + MIB, 9)]
    with Mount(manifest, place), open(place / "model.safetensors", "rb") as file:

        def is_right(offset, length):
            return os.pread(file.fileno(), length, offset) == want[offset : offset + length]

        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(is_right, *zip(*ranges, strict=True)))


def test_direct_reads_of_many_files_in_turns(tmp_path, place):
    """There are more of them than stay open."""
    (data := Job(tmp_path, blobs(200, 3 * 4096))).write()
    want = contents(data.out)
    with Mount(data.manifest, place), mmap.mmap(-1, 4096) as page:
        for offset in 0, 4096, 8192:
            for name, content in want.items():
                fd = os.open(place / name, os.O_RDONLY | os.O_DIRECT)
                assert os.preadv(fd, [page], offset) == 4096
                os.close(fd)
                assert page[:] == content[offset : offset + 4096]


def test_a_paused_stream_goes_on_where_it_stopped(tmp_path, place):
    (data := Job(tmp_path, blobs(2, 12 * MIB))).write()
    with Mount(data.manifest, place, "--threads=4"), open(place / "000.x.bin", "rb") as file:
        start = file.read(6 * MIB)
        time.sleep(0.15)  # from now on, another file's read takes its look-ahead
        other = (place / "001.x.bin").read_bytes()
        assert {"000.x.bin": start + file.read(), "001.x.bin": other} == contents(data.out)


@pytest.mark.slow
def test_a_generator_that_cannot_seek_is_read_past_its_limit(daemon, tmp_path, place):
    need_generator(daemon, "curand-mtgp32")
    keys = {"shape": [2**26 + MIB], "generator": "curand-mtgp32", "seed": 1}
    manifest = write_json(
        tmp_path / "m.json",
        {"tensors": {"x": keys, "y": {"shape": [MIB], "generator": "curand-philox", "seed": 2}}},
    )
    with Mount(manifest, place, "--device=cpu"), open(place / "model.safetensors", "rb") as file:
        while file.tell() <= 4 * 2**26:
            file.read(MIB)
        with open(file.name, "rb") as other:  # another reader must not take the generator
            for k in range(1, 21):
                place_in_y = 4 * keys["shape"][0] + 4 * MIB - k * 200_000
                assert len(os.pread(other.fileno(), 100, place_in_y)) == 100
        file.read()
        assert file.tell() > 4 * keys["shape"][0]


def test_shared_and_private_mappings(model, place):
    manifest, want = model
    with Mount(manifest, place), open(place / "model.safetensors", "rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as private:
            private[MIB : MIB + 4] = b"mine"
            assert private[:] == want[:MIB] + b"mine" + want[MIB + 4 :]
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as shared:
            assert shared[:] == want


def test_what_was_read_comes_from_the_kernels_cache(model, place):
    manifest, want = model
    with Mount(manifest, place) as mount:

        def bytes_sent():
            assert (place / "model.safetensors").read_bytes() == want
            counts = Path(f"/proc/{mount.process.pid}/io").read_text()
            return int(counts.split("wchar:")[1].split()[0])

        assert len(want) < bytes_sent() <= bytes_sent() < 2 * len(want)


def test_nothing_can_be_changed(model, place):
    path = place / "model.safetensors"
    with Mount(model[0], place):
        for change in path.unlink, path.touch, (place / "new").mkdir, lambda: open(path, "r+b"):  # noqa: SIM115
            with pytest.raises(OSError, match="Read-only"):
                change()


def test_a_billion_files(tmp_path, place):
    data = Job(tmp_path, dataset(10**9))
    groups = [f"{k:03}" for k in range(1000)]
    with Mount(data.manifest, place):
        assert os.listdir(place) == os.listdir(place / "999") == groups
        assert os.listdir(place / "999/999") == [f"{group}.x.bin" for group in groups]
        spec = f"shape={10**9},64", "dtype=uint8", "dist=bits", "name=x", "slice=-1"
        assert (place / "999/999/999.x.bin").read_bytes() == cli("get", *spec).stdout
        totals = os.statvfs(place)
        assert (totals.f_files, totals.f_blocks * totals.f_frsize) == (10**9, 64 * 10**9)
        assert totals.f_bavail == 0 and totals.f_flag & os.ST_RDONLY


def test_inodes_and_dates_are_the_same_at_each_mount_until_an_edit(tmp_path, place):
    recipe = large_recipe(tmp_path)

    def look():
        with Mount(recipe, place):
            found = {path: path.stat() for path in [place, *place.rglob("*")]}
            for entry in os.scandir(place / "a"):
                assert entry.inode() == found[Path(entry)].st_ino
        return {path: (one.st_ino, one.st_mtime_ns) for path, one in found.items()}

    first = look()
    assert look() == first and len({inode for inode, _ in first.values()}) == len(first)
    assert max(date for _, date in first.values()) <= time.time_ns()
    write_json(recipe / "manifest.json", json.loads((recipe / "manifest.json").read_text()))
    assert all(date > first[path][1] for path, (_, date) in look().items())


def test_a_manifest_from_standard_input(model, place):
    manifest, want = model
    with open(manifest) as text, Mount("-", place, stdin=text):
        assert contents(place) == {"model.safetensors": want}


def test_a_failed_read_is_eio_and_is_explained(tmp_path, place):
    with Mount(recipe := large_recipe(tmp_path), place) as mount:
        overwrite(recipe / "large", 5, b"\xff")
        with pytest.raises(OSError) as raised:
            (place / "large").read_bytes()
        assert raised.value.errno == errno.EIO
        assert (place / "a/x").read_text() == "a/x"
        mount.errors = f"(tensorwell: cannot read {place}/large: large has changed .*\n)+"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_unmounts_in_the_middle_of_a_read(tmp_path, place, number):
    has_begun = threading.Event()

    def read():
        with open(place / "000.x.bin", "rb") as file:
            while file.read(MIB):
                has_begun.set()

    with ThreadPoolExecutor(1) as pool, Mount(Job(tmp_path, blobs(1, 2**40)).manifest, place) as it:
        reading = pool.submit(read)
        assert has_begun.wait(TIMEOUT)
        it.process.send_signal(number)
        assert isinstance(reading.exception(TIMEOUT), OSError)
        assert it.process.wait(TIMEOUT) == 0


def test_an_unmount_ends_the_command(model, place):
    with Mount(model[0], place) as mount:
        subprocess.run(["fusermount3", "-u", place], check=True)
        assert mount.process.wait(TIMEOUT) == 0


def test_even_sigkill_leaves_no_dead_mount(model, place):
    with Mount(model[0], place) as mount:
        assert os.listdir(place)
        mount.process.kill()
        mount.status = -signal.SIGKILL
        deadline = time.monotonic() + TIMEOUT
        while is_mounted(place) and time.monotonic() < deadline:
            time.sleep(0.01)


def test_a_script_waits_for_the_line(model, place):
    need_fuse()
    script = 'read -r < <("$0" mount "$1" "$2") && ls "$2" && fusermount3 -u "$2"'
    for manifest, outcome in (model[0], (0, "model.safetensors\n")), ("absent.json", (1, "")):
        command = ["bash", "-c", script, TENSORWELL, manifest, place]
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
        assert (done.returncode, done.stdout) == outcome


@needs_root
@pytest.mark.parametrize("flags", [[], ["--allow-other"]])
def test_other_users_read_only_if_allowed(model, public, flags):
    with Mount(model[0], public / "mounted", *flags) as mount:
        command = ["cat", mount.folder / "model.safetensors"]
        done = subprocess.run(command, capture_output=True, **NOBODY)
    assert done.stdout == (model[1] if flags else b"")


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        ("absent", "make it with mkdir"),
        ("recipe/large", "not a folder"),
        *((folder, "would hide its files") for folder in ("recipe", "recipe/a/b", ".")),
    ],
)
def test_a_folder_that_will_not_do(tmp_path, folder, words):
    done = cli("mount", large_recipe(tmp_path), tmp_path / folder, status=2)
    assert words in done.stderr.decode() and not done.stdout


def test_what_cannot_be_read_is_refused_before_the_mount(tmp_path, place):
    done = cli("mount", Job(tmp_path, blobs(2, 4, device="cuda:15")).manifest, place, status=1)
    assert b"cuda" in done.stderr.lower() and not done.stdout
    done = cli("mount", Job(tmp_path, blobs(10**17, 4)).manifest, place, status=2)
    assert b"per_file: a mount can have at most" in done.stderr


@needs_root
def test_a_device_that_the_user_may_not_open(model, public):
    if not os.path.exists("/dev/fuse") or os.stat("/dev/fuse").st_mode & 0o002:
        pytest.skip("/dev/fuse is absent, or open to all")
    (public / "mounted").mkdir()
    command = [shutil.copy(TENSORWELL, public), "mount", "-", public / "mounted"]
    done = subprocess.run(command, input=model[0].read_bytes(), capture_output=True, **NOBODY)
    assert done.returncode == 1 and b"Permission denied; ask an administrator" in done.stderr


@pytest.mark.parametrize(
    ("hiding", "words"),
    [
        ("mount -t tmpfs none /dev", "modprobe fuse"),
        ('mount --bind /dev/null "$(command -v fusermount3)"', "install the package fuse3"),
    ],
)
def test_a_machine_without_fuse(model, place, hiding, words):
    need_fuse()
    need_mounts()
    script = f'{hiding} && exec "$0" mount "$1" "$2"'
    command = ["unshare", "-rm", "sh", "-c", script, TENSORWELL, model[0], place]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stdout) == (1, "") and words in done.stderr
