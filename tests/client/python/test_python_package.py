"""The Python package as pip builds and installs it: offline, isolated and outside the checkout.

Only `wheel` compiles the engine. tests/optional/test_builds.py has the other ways to compile it.
"""

import os
import tarfile
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from harness import PYTHON_PACKAGE, ROOT
from installed import run
from machines import Machine, assert_engine_works, assert_remote_client_alone, assert_self_contained
from packaging.requirements import Requirement
from sharing import ShareDaemon

pytestmark = pytest.mark.slow

PACKAGE = ROOT / "client" / "python"
BUILD_TOOLS = "cmake", "ninja"  # without these, pip spends seconds on installing its own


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
    """Built from the sdist, with gcc and an nvcc that fails. Unoptimised, which is quicker."""
    machine = Machine(tmp_path_factory.mktemp("wheel"), "gcc", *BUILD_TOOLS, CUDACXX="/bin/false")
    unoptimised = "--config-settings=cmake.build-type=Debug"
    output = machine.python("-m", "pip", "wheel", "--verbose", "--no-deps", unoptimised, sdist)
    assert "going on without engine=cuda" in output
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


def test_no_compiler(sdist, sharer, tmp_path):
    machine = Machine(tmp_path, *BUILD_TOOLS)
    assert "going on without engine=cpu" in machine.install("--no-build-isolation", sdist)
    assert_remote_client_alone(machine, sharer)


def build_wheel(machine, **settings):
    """Calls the backend as pip does, and unpacks the wheel. Starting pip would take longer."""
    hook = f"import sys, backend; backend.build_wheel(sys.argv[1], {settings})"
    done = machine.attempt("-B", "-c", hook, machine.folder, cwd=PACKAGE)
    for built in machine.folder.glob("tensorwell-*.whl"):
        with zipfile.ZipFile(built) as archive:
            archive.extractall(machine.packages)
    return done


def test_compiler_that_fails(sharer, tmp_path):
    machine = Machine(tmp_path, "gcc", *BUILD_TOOLS, CC="/bin/false")
    assert "going on without engine=cpu" in build_wheel(machine).stdout
    assert_remote_client_alone(machine, sharer)


def test_no_python_headers(sharer, tmp_path):
    """CMake is told of an empty folder, and so finds no Python.h."""
    (tmp_path / "include").mkdir()
    no_headers = f"-DPython_INCLUDE_DIR={tmp_path}/include"
    machine = Machine(tmp_path, "gcc", *BUILD_TOOLS, CMAKE_ARGS=no_headers)
    assert "Could NOT find Python" in build_wheel(machine).stdout
    assert_remote_client_alone(machine, sharer)


@pytest.mark.parametrize(
    ("engine", "complaint"),
    [("cpu", "CMAKE_C_COMPILER"), ("gpu", "engine=gpu is not one of cuda, cpu, none")],
)
def test_an_engine_named_never_falls_back(engine, complaint, tmp_path):
    done = build_wheel(Machine(tmp_path, *BUILD_TOOLS), engine=engine)
    assert done.returncode != 0
    assert complaint in done.stdout
