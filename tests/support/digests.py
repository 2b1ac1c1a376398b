"""The digests of tests/pinned, and the engine built by other compilers to compare with them."""

import hashlib
import platform
import subprocess

import pytest
from back_ends import NATIVE_ISAS
from harness import ROOT

PINNED = ROOT / "tests" / "pinned"
X86 = platform.machine() == "x86_64"
CROSS = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
CROSS += ["-DCMAKE_C_COMPILER_TARGET=aarch64-linux-gnu"]


def pinned(name):
    return [line.split() for line in (PINNED / name).read_text().splitlines()]


def check_tensors(*command, env=None):
    digests, queries = zip(*pinned("tensors.txt"), strict=True)
    out = memoryview(subprocess.check_output(command, input="\n".join(queries).encode(), env=env))
    for digest, query in zip(digests, queries, strict=True):
        length = int.from_bytes(out[:8], "little")
        assert hashlib.sha256(out[8 : 8 + length]).hexdigest() == digest, (command[-1], query)
        out = out[8 + length :]


def build_emit(machine, compiler, level, *options):
    """Each combination keeps a build folder of its own, so that the next run is incremental."""
    folder = ROOT / "build" / "pinned" / f"{machine}-{compiler}{level}"
    configure = ["cmake", "-S", PINNED, "-B", folder, "-G", "Ninja", "-DTENSORWELL_WERROR=ON"]
    flags = [f"-DCMAKE_C_COMPILER={compiler}", f"-DCMAKE_C_FLAGS={level}"]
    subprocess.run([*configure, *flags, *options], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    return folder / "emit"


def check_native(compiler, level):
    emit = build_emit("native", compiler, level)
    for isa in NATIVE_ISAS:
        check_tensors(emit, isa)


def check_aarch64(compiler, level):
    if not X86:
        pytest.skip("this is aarch64 already")
    emit = build_emit("aarch64", compiler, level, *CROSS)
    for isa in ("scalar", "neon"):
        check_tensors("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", emit, isa)
