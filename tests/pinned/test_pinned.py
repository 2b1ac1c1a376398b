"""The stored digests, on every back end and in every format.

A line of tests/pinned/*.txt is never changed or removed: users' saved specs rely on those bytes.
"""

import hashlib
import itertools
import subprocess
import sys
from urllib.parse import parse_qsl

import installed
import pytest
from back_ends import NATIVE_ISAS
from digests import PINNED, check_tensors, pinned
from exporters import environment
from harness import STANDIN_DAEMON, STANDIN_PYTHON_PACKAGE, TENSORWELL, Daemon


def pinned_specs():
    return [dict(parse_qsl(query)) for _, query in pinned("tensors.txt")]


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


def test_hub_commits():
    """A deployment may name one as its `revision`."""
    with Daemon("--device", "cpu", "--manifests", PINNED) as daemon:
        for commit, target in pinned("commits.txt"):
            assert daemon.request("GET", target).json()["sha"] == commit, target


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


WRITTEN = ["shards", "inherited", "narrow-tar", "narrow-safetensors", "transposed-kinds"]
WRITTEN += ["forms-seeds-tar", "forms-seeds-parquet"]


@pytest.mark.parametrize("name", WRITTEN)
def test_a_written_folder(name, tmp_path):
    subprocess.run([TENSORWELL, "write", PINNED / f"{name}.json", "-o", tmp_path], check=True)
    prefix = f"/v1/s3/{name}/"
    files = [line for line in pinned("files.txt") if line[1].startswith(prefix)]
    assert files
    for digest, target in files:
        written = (tmp_path / target.removeprefix(prefix)).read_bytes()
        assert hashlib.sha256(written).hexdigest() == digest, target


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
