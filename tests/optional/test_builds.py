"""The ways to build the engine that each compile it again, and so take too long for CI."""

import platform
import re
import shutil
import subprocess

import pytest
from harness import ROOT, TIMEOUT
from installed import build_users_project, configure_engine_alone, run
from machines import (
    BUILD_TIMEOUT,
    Machine,
    assert_engine_works,
    assert_programs_work,
    assert_self_contained,
    copy_of_checkout,
)
from sharing import ShareDaemon

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
CPU = "--config-settings=engine=cpu"
GLIBC_AND_ZLIB = "c", "dl", "m", "pthread", "resolv", "rt", "z"


@pytest.fixture(scope="module")
def sharer():
    with ShareDaemon() as running:
        yield running


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return copy_of_checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def package(checkout):
    return checkout / "client" / "python"


def test_git_url_of_the_engine_with_clang(checkout, sharer, tmp_path):
    machine = Machine(tmp_path, "clang")
    machine.install(CPU, f"git+{checkout.as_uri()}#subdirectory=client/python")
    assert_engine_works(machine, sharer)
    assert_self_contained(machine.extension())


@pytest.mark.skipif(not NVCC, reason="no nvcc")
def test_checkout_with_nvcc(package, checkout, sharer, tmp_path):
    machine = Machine(tmp_path, "gcc", "g++", "rm", CUDACXX=NVCC, CUDAARCHS="90-real")
    output = machine.install(package)
    assert "CUDA for 90-real," in output
    assert ".nv_fatbin" in run("objdump", "-h", machine.extension()), output
    assert_engine_works(machine, sharer)
    assert_self_contained(machine.extension())
    assert run("git", "-C", checkout, "status", "--short", ":!*.pyc") == ""


@pytest.mark.skipif(not shutil.which("micromamba"), reason="no micromamba")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the wheel is for x86-64")
def test_the_manylinux_wheel(sharer, tmp_path):
    subprocess.run([ROOT / "scripts/wheel"], check=True, timeout=BUILD_TIMEOUT)
    (wheel,) = ROOT.glob("build/tensorwell-*.whl")
    machine = Machine(tmp_path)
    machine.install(wheel)
    assert_engine_works(machine, sharer, "manylinux_2_28")
    assert_programs_work(machine, sharer)
    assert ".nv_fatbin" in run("objdump", "-h", machine.extension())
    assert_self_contained(machine.extension())

    # Neither program loads more than glibc and zlib from this host, or looks into this checkout.
    for program in tmp_path.glob("venv/bin/tensorwell*"):
        from_host = re.findall(r"([\w+]+)\.so\S* => /(?:usr/)?lib", run("ldd", program))
        assert set(from_host) <= {f"lib{name}" for name in GLIBC_AND_ZLIB}
    for library in (tmp_path / "venv/libexec/tensorwell").iterdir():
        assert b"build/conda" not in library.read_bytes(), library

    for option in "--prefix", "--target":
        machine.install("--no-deps", "--ignore-installed", option, tmp_path / option, wheel)
        assert run(tmp_path / option / "bin/tensorwelld", "--version").startswith("tensorwelld")


def test_editable(package, sharer, tmp_path):
    machine = Machine(tmp_path, "gcc")
    machine.install(CPU, "--config-settings=cmake.build-type=Debug", "--editable", package)
    assert_engine_works(machine, sharer)
    source = machine.python("-c", "import tensorwell; print(tensorwell.__file__)")
    assert source.startswith(str(package))


def test_the_engine_builds_without_the_daemons_libraries(sharer, tmp_path):
    build, alone = tmp_path / "build", tmp_path / "prefix"
    configure_engine_alone(build)
    subprocess.run(["ninja", "-C", build], check=True, timeout=BUILD_TIMEOUT)
    run("cmake", "--install", build, "--prefix", alone)

    headers = run("ninja", "-C", build, "-t", "deps")
    assert "stdio.h" in headers
    assert not re.findall(
        r"/(?:jansson|xxhash|protobuf|gnutls|curl|microhttpd|systemd)\S*", headers
    )
    assert [path.name for path in (alone / "include").iterdir()] == ["tensorwell_engine.h"]

    program = build_users_project(tmp_path / "user", alone, "cc")
    for spec in ("shape=300,501&dist=normal&seed=5", "shape=99&seed_bytes=" + "5a" * 40):
        assert subprocess.check_output([program, spec], timeout=TIMEOUT) == sharer.get(spec).content
