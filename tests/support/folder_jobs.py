"""What the tests of `ls`, `write` and `verify DIR` share."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest
from checkpoints import cli, need_mounts, write_json
from harness import TENSORWELL, TIMEOUT

MIB = 1 << 20
FIELDS = {
    "image": {"shape": [20, 30], "dtype": "uint8", "dist": "bits"},
    "label": {"shape": [], "dist": "randint", "high": 1000},
}
SHARDED = {"shard_size": 4000, "tensors": {name: {"shape": [1000]} for name in "abcdefghi"}}


def dataset(samples, per_file=1, format="raw", fields=None):
    return {
        "dataset": {"samples": samples, "per_file": per_file, "format": format},
        "tensors": fields or {"x": {"shape": [64], "dtype": "uint8", "dist": "bits"}},
    }


def blobs(count, size, **keys):
    """Files of `size` bytes."""
    return dataset(count, fields={"x": {"shape": [size // 4], "dist": "normal", **keys}})


def slow_files():
    """Eight files that take a while, though they are small."""
    return blobs(8, 2 * MIB, dist="beta", alpha=2, beta=3)


def make_recipe(root):
    (folder := root / "recipe").mkdir()
    write_json(folder / "manifest.json", SHARDED)
    for name in ("config.json", "tokenizer.json", "n" * 255, "empty"):
        (folder / name).write_text(name * (name != "empty"))
    return folder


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


def in_mount(folder, mount, script):
    need_mounts()
    command = ["unshare", "-rm", "sh", "-ec", f"mount {mount} none out\n{script}", TENSORWELL]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT)


@contextmanager
def loop_mount(folder):
    """Mounts an ext4 that keeps whole seconds, as Lustre does, on `folder`. Gives its image."""
    image = folder.with_name("image")
    steps = [
        ["truncate", "-s", "64M", image],
        ["mkfs.ext4", "-q", "-I", "128", "-b", "4096", image],
        ["mount", "-o", "loop", image, folder],
    ]
    if not shutil.which("mkfs.ext4") or any(
        subprocess.run(step, capture_output=True).returncode for step in steps
    ):
        pytest.skip("cannot mount a loop device")
    try:
        yield image
    finally:
        subprocess.run(["umount", folder], check=True)
