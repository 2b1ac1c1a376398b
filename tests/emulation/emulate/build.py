"""The CMake build, and what nvcc made in it."""

from __future__ import annotations

import os
import subprocess
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from emulate.errors import Failure

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("TENSORWELL_BUILD", "build/default")
OUTPUT = BUILD / "tests" / "emulation"
TOOLS = Path(sysconfig.get_path("purelib")) / "nvidia" / "cu13" / "bin"


def run(
    command: Sequence[str | Path], settings: Mapping[str, str] | None = None, given: bytes = b""
) -> bytes:
    """What the command prints. If it fails, so does the check."""
    environment = {**os.environ, **(settings or {})}
    done = subprocess.run(command, input=given, capture_output=True, env=environment)
    if done.returncode != 0:
        said = done.stderr or done.stdout
        text = said.decode(errors="replace")[-4000:].strip()
        raise Failure(f"{Path(command[0]).name} failed with status {done.returncode}:\n{text}")
    return done.stdout


def make(*targets: str) -> None:
    run(["cmake", "--build", BUILD, "--target", *targets])


def objects_of(target: str) -> list[Path]:
    return [Path(path) for path in (OUTPUT / f"{target}.objects").read_text().split(";")]


def dump(objects: list[Path], *options: str) -> str:
    search = {"PATH": f"{TOOLS}:{os.environ['PATH']}"}  # it runs nvdisasm
    return "".join(run([TOOLS / "cuobjdump", *options, path], search).decode() for path in objects)


def ptx_of(target: str, architecture: int = 90) -> str:
    return dump(objects_of(target), "--dump-ptx", f"--gpu-architecture=sm_{architecture}")
