"""The Python package as pip builds and installs it: offline, isolated and outside the checkout."""

import os
import shutil
import site
import subprocess
import tarfile
import venv
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from harness import ROOT
from installed import run
from packaging.requirements import Requirement
from sharing import ShareDaemon

pytestmark = pytest.mark.slow

WHEELS = ROOT / ".venv" / "wheels"  # scripts/deps downloads what a build needs into it
BUILD_TIMEOUT = 900
NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
CPU = "--config-settings=engine=cpu"
SPEC = "shape=3,4&dtype=bf16&seed=1"
REMOTE_USER = """
import sys, numpy, tensorwell
array = tensorwell.Client(sys.argv[1]).tensor((3, 4), dtype="bf16", seed=1)
with tensorwell.share((3, 4), socket=sys.argv[2], dtype="bf16", seed=1) as buffer:
    assert numpy.array_equal(buffer, array)
print(array.tobytes().hex())
"""
LOCAL_USER = """
import sys, tensorwell
try:
    print(tensorwell.tensor((3, 4), dtype="bf16", seed=1, device=sys.argv[1]).tobytes().hex())
except tensorwell.UnavailableError as error:
    print("UnavailableError:", error)
"""


class Machine:
    """A new Python environment, whose PATH has binutils, git and the programs named. It borrows pip
    and NumPy from this one, which pip hides from a build."""

    def __init__(self, folder, *programs, **variables):
        self.folder = folder
        venv.create(folder / "venv", symlinks=True)
        self.packages = next((folder / "venv").glob("lib/*/site-packages"))
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        self.bin = folder / "bin"
        self.bin.mkdir()
        for name in ("ar", "as", "git", "ld", "ranlib", "strip", "uname", *programs):
            (self.bin / name).symlink_to(shutil.which(name))
        self.env = {
            "HOME": str(folder),
            "PATH": str(self.bin),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_FIND_LINKS": str(WHEELS),
            "PIP_NO_CACHE_DIR": "1",
            "PIP_NO_INDEX": "1",
        } | variables

    def attempt(self, *arguments, cwd=None):
        return subprocess.run(
            [self.folder / "venv" / "bin" / "python", *arguments],
            env=self.env,
            cwd=cwd or self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=BUILD_TIMEOUT,
        )

    def python(self, *arguments, cwd=None):
        done = self.attempt(*arguments, cwd=cwd)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def install(self, *arguments):
        return self.python("-m", "pip", "install", "--verbose", *arguments)

    def tag(self):
        (path,) = self.packages.glob("tensorwell-*.dist-info/WHEEL")
        return message_from_bytes(path.read_bytes())["Tag"]

    def extension(self):
        return self.packages / "tensorwell" / "_engine.abi3.so"


@pytest.fixture(scope="module")
def sharer():
    with ShareDaemon() as running:
        yield running


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of its own, with the working tree's files."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("client", "cmake", "kernels", "proto"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    git = "git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for step in (["init"], ["add", "."], ["commit", "-m", "Add the sources"]):
        run(*git, *step, env={"GIT_CONFIG_GLOBAL": os.devnull})
    return folder


@pytest.fixture(scope="module")
def package(checkout):
    return checkout / "client" / "python"


@pytest.fixture(scope="module")
def sdist(package, tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("sdist"))
    hook = "import sys, backend; backend.build_sdist(sys.argv[1])"
    machine.python("-c", hook, machine.folder, cwd=package)
    (archive,) = machine.folder.glob("tensorwell-*.tar.gz")
    return archive


@pytest.fixture(scope="module")
def wheel(sdist, tmp_path_factory):
    """Built from the sdist, with gcc."""
    machine = Machine(tmp_path_factory.mktemp("wheel"), "gcc")
    machine.python("-m", "pip", "wheel", "--no-deps", CPU, sdist)
    (built,) = machine.folder.glob("tensorwell-*.whl")
    return built


def assert_remote_client_works(machine, sharer):
    output = machine.python("-c", REMOTE_USER, sharer.url, sharer.socket)
    assert bytes.fromhex(output) == sharer.get(SPEC).content


def assert_engine_works(machine, sharer):
    assert machine.tag().startswith("cp310-abi3-linux_")
    assert machine.python("-c", LOCAL_USER, "cpu").strip() == sharer.get(SPEC).content.hex()
    assert_remote_client_works(machine, sharer)


def assert_remote_client_alone(machine, sharer):
    assert machine.tag() == "py3-none-any"
    output = machine.python("-c", LOCAL_USER, "cpu")
    assert output.startswith("UnavailableError:")
    assert "compiler" in output
    assert_remote_client_works(machine, sharer)


def assert_self_contained(extension):
    """It needs only glibc's libraries, and exports one symbol."""
    dynamic = run("objdump", "-p", extension).splitlines()
    needed = {line.split()[1].split(".")[0] for line in dynamic if "NEEDED" in line}
    needed = {name for name in needed if not name.startswith("ld-linux")}
    assert {"libc"} <= needed <= {"libc", "libdl", "libm", "libpthread", "librt"}
    assert not [line for line in dynamic if "PATH" in line]
    exports = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", extension)
    assert exports.split() == ["PyInit__engine"]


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


def test_git_url_with_clang_and_an_nvcc_that_fails(checkout, sharer, tmp_path):
    machine = Machine(tmp_path, "clang", CUDACXX="/bin/false")
    output = machine.install(f"git+{checkout.as_uri()}#subdirectory=client/python")
    assert "going on without engine=cuda" in output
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


def test_editable(package, sharer, tmp_path):
    machine = Machine(tmp_path, "gcc")
    machine.install(CPU, "--config-settings=cmake.build-type=Debug", "--editable", package)
    assert_engine_works(machine, sharer)
    source = machine.python("-c", "import tensorwell; print(tensorwell.__file__)")
    assert source.startswith(str(package))


def test_no_compiler(sdist, sharer, tmp_path):
    machine = Machine(tmp_path)
    assert "going on without engine=cpu" in machine.install(sdist)
    assert_remote_client_alone(machine, sharer)


def test_compiler_that_fails(package, sharer, tmp_path):
    machine = Machine(tmp_path, "gcc", CC="/bin/false")
    machine.install(package)
    assert_remote_client_alone(machine, sharer)


def test_no_python_headers(package, sharer, tmp_path):
    """CMake is told of an empty folder, and so finds no Python.h."""
    (tmp_path / "include").mkdir()
    machine = Machine(tmp_path, "gcc", CMAKE_ARGS=f"-DPython_INCLUDE_DIR={tmp_path}/include")
    assert "Could NOT find Python" in machine.install(package)
    assert_remote_client_alone(machine, sharer)


@pytest.mark.parametrize(
    ("engine", "complaint"),
    [("cpu", "CMAKE_C_COMPILER"), ("gpu", "engine=gpu is not one of cuda, cpu, none")],
)
def test_an_engine_named_never_falls_back(package, engine, complaint, tmp_path):
    setting = f"--config-settings=engine={engine}"
    done = Machine(tmp_path).attempt("-m", "pip", "install", setting, package)
    assert done.returncode != 0
    assert complaint in done.stdout
