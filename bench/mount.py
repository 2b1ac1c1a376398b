"""The CPU that reading a model from `tensorwell mount` costs, and its memory at 10^9 files.

python bench/mount.py [--build build/default] [--rounds 5] [--tmpfs /dev/shm]
"""

from __future__ import annotations

import json
import mmap
import os
import random
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from options import benchmark_parser
from results import compare, print_comparison_heading
from servers import serve, tool
from timing import medians

MODEL = {
    "shard_size": "512MiB",
    "defaults": {"dtype": "bfloat16", "dist": "normal"},
    "tensors": {f"layers.{k}.weight": {"shape": [4096, 4096]} for k in range(64)},
}
MODEL_BYTES = 64 * 4096 * 4096 * 2
VISITS = 100_000


@contextmanager
def mounted(place: Path, *command: str | Path, env: dict[str, str] | None = None) -> Iterator[int]:
    """Runs a command that mounts on the path after its arguments, and gives its process id."""
    with subprocess.Popen([*command, place], stdout=subprocess.DEVNULL, env=env) as process:
        try:
            while not place.is_mount():
                if process.poll() is not None:
                    raise SystemExit(f"{command[0]} could not mount")
                time.sleep(0.01)
            yield process.pid
        finally:
            process.terminate()


def read_model(folder: Path) -> None:
    buffer, total = bytearray(1 << 20), 0
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb", buffering=0) as file:
            while count := file.readinto(buffer):
                total += count
    if total < MODEL_BYTES:
        raise RuntimeError(f"{folder} gave only {total} bytes")


def cpu_seconds() -> float:
    """Of this process, and of the children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def cpu_per_gigabyte(way: Callable[[Path, Path, Path], None], *arguments: Path) -> float:
    # A virtual machine's host may take free pages back, and their next use then costs far more.
    mmap.mmap(-1, 2 * MODEL_BYTES, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()
    start = cpu_seconds()
    way(*arguments)
    return (cpu_seconds() - start) / (MODEL_BYTES * 1e-9)


def through_mount(build: Path, manifest: Path, place: Path) -> None:
    with mounted(place, tool(build), "mount", "--device=cpu", manifest):
        read_model(place)


def through_tmpfs(build: Path, manifest: Path, place: Path) -> None:
    """The files are removed, as an unmount also frees the pages that it had cached."""
    subprocess.check_call([tool(build), "write", "--device=cpu", manifest, "-o", place / "copy"])
    read_model(place / "copy")
    shutil.rmtree(place / "copy")


def through_rclone(build: Path, manifest: Path, place: Path) -> None:
    with serve(build, "--manifests", str(manifest.parent)) as server:
        # No setting or credential of the user's can take rclone off this machine.
        env = {
            "PATH": os.environ["PATH"],
            "AWS_EC2_METADATA_DISABLED": "true",
            "RCLONE_LOG_FILE": os.devnull,  # it reports an unmount as an error
            "RCLONE_S3_PROVIDER": "Other",
            "RCLONE_S3_ENDPOINT": f"{server.url}/v1/s3",
        }
        command = "rclone", "mount", "--config=/dev/null", "--read-only", f":s3:{manifest.stem}"
        with mounted(place, *command, env=env):
            read_model(place)


def peak_megabytes(build: Path, folder: Path, files: int) -> float:
    """Of a mount in which files are read at random, and every hundredth one's folder is listed."""
    manifest, place = folder / "dataset.json", folder / "place"
    layout = {"samples": files, "per_file": 1, "format": "raw"}
    manifest.write_text(json.dumps({"dataset": layout, "tensors": {"x": {"shape": [1024]}}}))
    with mounted(place, tool(build), "mount", "--device=cpu", manifest) as pid:
        for visit, number in enumerate(random.Random(0).choices(range(files), k=VISITS)):
            digits = f"{number:0{len(f'{files - 1:,}')},}"
            path = place / f"{digits.replace(',', '/')}.x.bin"
            path.read_bytes()
            if visit % 100 == 0:
                os.listdir(path.parent)
        status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024e-6


def main() -> None:
    parser = benchmark_parser(__doc__, rounds=5)
    parser.add_argument("--tmpfs", type=Path, default=Path("/dev/shm"), help="with 2.2 GB free")
    options = parser.parse_args()
    print_comparison_heading("`tensorwell mount`")
    with tempfile.TemporaryDirectory(dir=options.tmpfs) as name:
        folder = Path(name)
        manifest, place = folder / "manifests" / "model.json", folder / "place"
        manifest.parent.mkdir()
        manifest.write_text(json.dumps(MODEL))
        place.mkdir()
        ways = through_mount, through_tmpfs, through_rclone
        trials = [partial(cpu_per_gigabyte, way, options.build, manifest, place) for way in ways]
        ours, tmpfs, rclone = medians(options.rounds, *trials, warm_up=True)
        subject, form = "CPU to read a model", "{:.2f} s/GB"
        compare(subject, ours, "`write` to tmpfs, and reading that", tmpfs, form, "under", 1)
        compare(subject, ours, "`rclone mount` of the daemon", rclone, form, "at most", 1 / 3)
        many, few = (peak_megabytes(options.build, folder, files) for files in (10**9, 1000))
        compare("peak memory at 10^9 files", many, "1,000 files", few, "{:.1f} MB", "at most", 1.2)


if __name__ == "__main__":
    main()
