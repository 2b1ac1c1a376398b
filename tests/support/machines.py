"""New Python environments, in which pip builds and installs the package offline."""

import os
import shutil
import site
import subprocess
import venv
from email import message_from_bytes

from harness import ROOT, Daemon
from installed import run

WHEELS = ROOT / ".venv" / "wheels"  # scripts/deps downloads what a build needs into it
BUILD_TIMEOUT = 900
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


def copy_of_checkout(folder):
    """A repository of its own, with the working tree's files."""
    listing = run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard")
    for name in listing.splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = "git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for step in (["init"], ["add", "."], ["commit", "-m", "Add the sources"]):
        run(*git, *step, env={"GIT_CONFIG_GLOBAL": os.devnull})
    return folder


def assert_programs_work(machine, sharer):
    prefix = machine.folder / "venv"
    expected = sharer.get(SPEC).content
    with Daemon("--device", "cpu", program=prefix / "bin/tensorwelld") as daemon:
        assert daemon.get(SPEC).content == expected
        for where in [], ["--server", daemon.url]:
            command = [prefix / "bin/tensorwell", "get", SPEC, *where, "-o", "-"]
            assert subprocess.check_output(command, env=machine.env) == expected
    assert [page.name for page in sorted(prefix.glob("share/man/*/*"))] == [
        "tensorwell.1",
        "tensorwelld.8",
    ]


def assert_remote_client_works(machine, sharer):
    output = machine.python("-c", REMOTE_USER, sharer.url, sharer.socket)
    assert bytes.fromhex(output) == sharer.get(SPEC).content


def assert_engine_works(machine, sharer, platform="linux"):
    assert machine.tag().startswith(f"cp310-abi3-{platform}_")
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
