"""The stored digests, on every back end, with every compiler, and in every format.

A line of tests/pinned/*.txt is never changed or removed: users' saved specs rely on those bytes.
"""

import hashlib
import itertools
import platform
import subprocess
import sys
from urllib.parse import parse_qsl

import installed
import pytest
from back_ends import NATIVE_ISAS
from exporters import environment
from harness import ROOT, STANDIN_DAEMON, STANDIN_PYTHON_PACKAGE, TENSORWELL, Daemon

PINNED = ROOT / "tests" / "pinned"
X86 = platform.machine() == "x86_64"
CROSS = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
CROSS += ["-DCMAKE_C_COMPILER_TARGET=aarch64-linux-gnu"]


def pinned(name):
    return [line.split() for line in (PINNED / name).read_text().splitlines()]


def pinned_specs():
    return [dict(parse_qsl(query)) for _, query in pinned("tensors.txt")]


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


def check_targets(daemon):
    targets = pinned("files.txt") + [[d, f"/v1/tensor?{q}"] for d, q in pinned("tensors.txt")]
    for digest, target in targets:
        assert hashlib.sha256(daemon.request("GET", target).content).hexdigest() == digest, target


@pytest.mark.parametrize("isa", NATIVE_ISAS)
def test_the_daemon(isa):
    with Daemon("--device", "cpu", "--cpu-isa", isa, "--manifests", PINNED) as daemon:
        check_targets(daemon)


def test_the_daemon_on_the_stand_in_gpu():
    with Daemon("--device", "cuda", "--manifests", PINNED, program=STANDIN_DAEMON) as daemon:
        check_targets(daemon)


def test_etags():
    """Caches, resumed downloads and the records of written folders all hold these."""
    with Daemon("--device", "cpu", "--manifests", PINNED) as daemon:
        for etag, target in pinned("etags.txt"):
            assert daemon.request("HEAD", target).headers["ETag"] == etag, target


@pytest.mark.parametrize("isa", NATIVE_ISAS)
def test_the_engine_library(isa):
    program = installed.build(PINNED / "emit_library.c", "tensorwell-engine")
    check_tensors(program, env=environment(TENSORWELL_CPU_ISA=isa))


def test_the_python_engine():
    check_tensors(sys.executable, PINNED / "emit.py", "cpu", env=environment())


def test_the_python_engine_on_the_stand_in_gpu():
    env = environment(STANDIN_PYTHON_PACKAGE, STANDIN_STAYS_OPEN="1")
    check_tensors(sys.executable, PINNED / "emit.py", "cuda", env=env)


def test_the_command_line():
    for digest, target in pinned("files.txt"):
        if target.startswith("/v1/tensor?"):
            pairs = parse_qsl(target.split("?")[1], keep_blank_values=True)
            out = subprocess.check_output([TENSORWELL, "get", *map("=".join, pairs)])
            assert hashlib.sha256(out).hexdigest() == digest, target


@pytest.mark.parametrize("name", ["shards", "inherited", "narrow-tar", "narrow-safetensors"])
def test_a_written_folder(name, tmp_path):
    subprocess.run([TENSORWELL, "write", PINNED / f"{name}.json", "-o", tmp_path], check=True)
    prefix = f"/v1/s3/{name}/"
    files = [line for line in pinned("files.txt") if line[1].startswith(prefix)]
    assert files
    for digest, target in files:
        written = (tmp_path / target.removeprefix(prefix)).read_bytes()
        assert hashlib.sha256(written).hexdigest() == digest, target


@pytest.mark.slow
@pytest.mark.spread
@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_other_compilers(compiler, level):
    emit = build_emit("native", compiler, level)
    for isa in NATIVE_ISAS:
        check_tensors(emit, isa)


@pytest.mark.slow
@pytest.mark.spread
@pytest.mark.skipif(not X86, reason="this is aarch64 already")
@pytest.mark.parametrize("level", ["-O0", "-O3"])
@pytest.mark.parametrize("compiler", ["aarch64-linux-gnu-gcc", "clang"])
def test_aarch64_under_qemu(compiler, level):
    emit = build_emit("aarch64", compiler, level, *CROSS)
    for isa in ("scalar", "neon"):
        check_tensors("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", emit, isa)


@pytest.mark.slow
@pytest.mark.spread
@pytest.mark.skipif("avx2" not in NATIVE_ISAS, reason="the emulation needs AVX2")
def test_avx512_through_simde_on_a_processor_without_it():
    emit = build_emit("simde", "gcc", "-O1", "-DEMULATE_AVX512=ON")
    check_tensors("qemu-x86_64", "-cpu", "Haswell", emit, "avx512")


def test_every_kind_is_pinned(daemon):
    specs = pinned_specs()
    have = {(spec.get("generator", "philox"), spec["dist"], spec["dtype"]) for spec in specs}
    info = daemon.request("GET", "/v1/info").json()
    for generator, about in info["generators"].items():
        for dist, support in about["distributions"].items():
            for dtype in support["dtypes"]:
                assert generator.startswith("curand-") or (generator, dist, dtype) in have
    for name in info["formats"]:
        assert any(f"format={name}" in target for _, target in pinned("files.txt"))


def test_every_quantised_part_is_pinned():
    have = {(spec.get("quant"), spec.get("part"), spec["dtype"]) for spec in pinned_specs()}
    sources = ["float32", "bfloat16", "float16"]
    swizzled = ["mxfp4", "mxfp8", "nvfp4"]
    quants, parts = [*swizzled, "fp8", "int8", "int4"], ["values", "scales", "dequantized"]
    assert have >= set(itertools.product(quants, parts, sources))
    assert have >= set(itertools.product(swizzled, ["swizzled_scales"], sources))
