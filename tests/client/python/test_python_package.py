"""The Python package as pip builds and installs it: offline, isolated and outside the checkout.

Two of these compile the engine. tests/optional/test_builds.py has the other ways to compile it.
"""

import os
import re
import shutil
import tarfile
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
import tomllib
from harness import PYTHON_PACKAGE, ROOT
from installed import run
from machines import (
    Machine,
    assert_engine_works,
    assert_programs_work,
    assert_remote_client_alone,
    assert_self_contained,
    copy_of_checkout,
)
from packaging.requirements import Requirement
from sharing import ShareDaemon

pytestmark = pytest.mark.slow

PACKAGE = ROOT / "client" / "python"
BUILD_TOOLS = "cmake", "ninja"  # without these, pip spends seconds on installing its own
UNOPTIMISED = "--config-settings=cmake.build-type=Debug"  # which compiles sooner


@pytest.fixture(scope="module")
def sharer():
    with ShareDaemon() as running:
        yield running


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("sdist"))
    hook = "import sys, backend; backend.build_sdist(sys.argv[1])"
    machine.python("-B", "-c", hook, machine.folder, cwd=PACKAGE)
    (archive,) = machine.folder.glob("tensorwell-*.tar.gz")
    return archive


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    """Built from the sdist, with gcc. `engine=cpu` never calls the nvcc that fails."""
    machine = Machine(tmp_path_factory.mktemp("wheel"), "gcc", *BUILD_TOOLS, CUDACXX="/bin/false")
    settings = "--config-settings=engine=cpu", UNOPTIMISED
    machine.python("-m", "pip", "wheel", "--no-deps", *settings, sdist)
    (built,) = machine.folder.glob("tensorwell-*.whl")
    return built


def test_sdist_holds_the_engine_and_no_more(sdist):
    with tarfile.open(sdist) as archive:
        names = [name.partition("/")[2] for name in archive.getnames()]
    parts = "client/engine", "client/python/native", "cmake", "kernels", "proto/spec"
    folders = tuple(f"engine/{part}/" for part in parts)
    assert "engine/kernels/cuda/kernels.cu" in names
    assert all(name.startswith(folders) for name in names if name.startswith("engine/"))
    assert not [name for name in names if name.endswith((".pyc", "dlpack/dlpack.h"))]


def test_wheel_installs_without_a_compiler(wheel, sharer, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = message_from_bytes(archive.read(next(n for n in names if "METADATA" in n)))
    assert "tensorwell/py.typed" in names
    assert all(name.startswith("tensorwell") for name in names)
    needs = map(Requirement, metadata.get_all("Requires-Dist"))
    assert [(need.name, str(need.marker or "always")) for need in needs] == [
        ("numpy", "always"),
        ("ml_dtypes", "always"),
        ("torch", 'extra == "model"'),
        ("transformers", 'extra == "model"'),
        ("pillow", 'extra == "model"'),
    ]
    assert metadata["Requires-Python"] == ">=3.10"

    machine = Machine(tmp_path)
    machine.install(wheel)
    assert_engine_works(machine, sharer)
    assert_self_contained(machine.extension())


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_extension_loads_in_each_python(wheel, version, tmp_path):
    """Alone, since NumPy is installed for one Python only. Loading resolves every symbol."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob(f"versions/*/bin/python{version}")]
    found += Path("/usr/bin").glob(f"python{version}")
    if not found:
        pytest.skip(f"no Python {version}")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    (tmp_path / "tensorwell" / "__init__.py").write_text("")
    code = "import tensorwell._engine as engine; print(engine.__file__)"
    assert run(found[0], "-c", code, cwd=tmp_path).endswith("_engine.abi3.so\n")


def test_the_builds_own_extension_is_self_contained():
    """With nvcc, it holds CUDA's runtime and C++'s."""
    assert_self_contained(PYTHON_PACKAGE / "tensorwell" / "_engine.abi3.so")


def test_the_client_alone_needs_no_compiler(sdist, sharer, tmp_path):
    machine = Machine(tmp_path)
    machine.install("--no-build-isolation", "--config-settings=engine=none", sdist)
    assert_remote_client_alone(machine, sharer)


def build_wheel(machine, source, before="", **settings):
    """Calls the backend as pip does. Starting pip would take longer."""
    hook = (
        f"import backend, types\n{before}\nbackend.build_wheel({str(machine.folder)!r}, {settings})"
    )
    machine.env["PYTHONPATH"] = str(PACKAGE)
    return machine.attempt("-B", "-c", hook, cwd=source)


def failure_of(machine, source, before="", **settings):
    done = build_wheel(machine, source, before, **settings)
    assert done.returncode != 0 and not list(machine.folder.glob("*.whl")), done.stdout
    return " ".join(done.stdout.split())


@pytest.mark.parametrize("source", [PACKAGE, ROOT], ids=["engine", "everything"])
@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"CC": "/bin/false"}, "is not able to compile"),
        ({"CUDACXX": "/bin/false"}, "architectures.cmake"),
    ],
    ids=["cc", "nvcc"],
)
def test_a_failed_build_is_an_error(source, variables, complaint, tmp_path):
    output = failure_of(Machine(tmp_path, "gcc", *BUILD_TOOLS, **variables), source)
    assert complaint in output
    assert "engine=cpu" in output and "engine=none" in output


def test_no_python_headers(tmp_path):
    """CMake is told of an empty folder, and so finds no Python.h."""
    (tmp_path / "include").mkdir()
    no_headers = f"-DPython_INCLUDE_DIR={tmp_path}/include"
    machine = Machine(tmp_path, "gcc", *BUILD_TOOLS, CMAKE_ARGS=no_headers)
    output = failure_of(machine, PACKAGE, engine="cpu")
    assert "Could NOT find Python" in output and "python3-dev" in output


def test_an_unknown_engine(tmp_path):
    output = failure_of(Machine(tmp_path), PACKAGE, engine="gpu")
    assert "engine=gpu is not one of auto, cuda, cpu, none" in output


def test_only_another_system_gets_the_client_unasked(tmp_path):
    machine = Machine(tmp_path)
    musl = "backend._supported = lambda: False"
    macos = f"{musl}; backend.platform = types.SimpleNamespace(system=lambda: 'Darwin')"
    for source, system in (ROOT, musl), (PACKAGE, musl), (ROOT, macos):
        assert "need 64-bit Linux" in failure_of(machine, source, system)
    assert build_wheel(machine, PACKAGE, macos).returncode == 0
    assert len(list(tmp_path.glob("tensorwell-*-py3-none-any.whl"))) == 1


def test_missing_libraries_are_named_as_packages(tmp_path):
    """pkg-config knows only the folder that it is given, where jansson is."""
    shutil.copy(
        Path(run("pkg-config", "--variable=pcfiledir", "jansson").strip(), "jansson.pc"), tmp_path
    )
    machine = Machine(tmp_path, "gcc", "pkg-config", *BUILD_TOOLS, PKG_CONFIG_LIBDIR=str(tmp_path))
    machine.env["CMAKE_ARGS"] = "-DPKG_CONFIG_USE_CMAKE_PREFIX_PATH=OFF"
    output = failure_of(machine, ROOT, engine="cpu")
    named = re.search(r"sudo apt install (.*) The engine alone", output)[1].split()
    libraries = "fuse3", "gnutls28", "curl4-openssl", "microhttpd", "protobuf-c", "systemd"
    assert named == [f"lib{name}-dev" for name in libraries]


def test_both_installs_describe_one_package():
    whole, alone = (tomllib.loads((at / "pyproject.toml").read_text()) for at in (ROOT, PACKAGE))
    assert whole["project"] == alone["project"] | {"readme": "client/python/README.md"}


def test_a_git_url_gives_everything(sharer, tmp_path):
    machine = Machine(tmp_path, "gcc", *BUILD_TOOLS)
    url = f"git+{copy_of_checkout(tmp_path / 'checkout').as_uri()}"
    machine.install("--config-settings=engine=cpu", UNOPTIMISED, url)
    assert_engine_works(machine, sharer)
    assert_programs_work(machine, sharer)
