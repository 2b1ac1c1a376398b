"""Follows the manual's examples as a reader would. CONTRIBUTING.md says how to write one."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import installed
from harness import BUILD, PYTHON_PACKAGE, ROOT, TIMEOUT, Daemon
from mounts import Mount

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "client/python/README.md",
    *sorted(ROOT.glob("docs/*.md")),
]
ADDRESS, SOCKET = "http://127.0.0.1:7470", "/tmp/tensorwell.sock"
S3_ADDRESS = "127.0.0.1:9000"

# Blocks that are not followed here: the page, a piece of the block's text, and why.
UNRUN_BLOCKS = [
    ("docs/daemon.md", "nginx -p", "takes fixed ports; test_cluster.py runs it on free ones"),
    ("docs/command-line.md", "#SBATCH", "needs Slurm; test_nodes.py runs it with a mock srun"),
    ("docs/install.md", "scripts/package", "needs root; test_package.py builds the package"),
    (
        "docs/install.md",
        "apt install build",
        "needs root; test_docs.py compares it with scripts/deps",
    ),
    ("docs/install.md", "docker build", "needs a container engine and a registry"),
    ("docs/install.md", "[Service]", "needs systemd; test_systemd.py plays its part"),
    ("docs/daemon.md", '"method":"GET"', "has a time in it; test_docs.py compares the rest"),
    ("docs/daemon.md", "await fetch", "needs a browser; test_docs.py gives it to chromium"),
    ("CONTRIBUTING.md", "def test_a_gpu_gives", "needs fixtures; test_docs.py calls it with them"),
]
# Commands that are passed over, by how they begin, and why.
UNRUN_COMMANDS = {
    "pip install ": "needs the internet; test_python_package.py installs from local wheels",
    "cmake ": "takes minutes; tests/optional/test_builds.py builds the engine alone",
    "mc ": "comes from conda-forge; test_s3_minio.py runs these lines",
    "scripts/gpu-check": "needs a GPU or nvcc; scripts/test rehearses it and runs the emulation",
    "scripts/run": "is the daemon that the examples run beside",
    "scripts/test": "runs these tests",
    "scripts/lint": "runs beside these tests",
    ".venv/bin/pytest ": "runs these tests",
    "TENSORWELL_BUILD=": "runs these tests",
    "ctest ": "runs beside these tests",
}

# A fenced block, or one that is only indented, which has no language.
BLOCK = re.compile(r"^( *)```(\w*)\n((?s:.*?))^\1```\n|(?<=\n\n)((?: {4}.*\n)+)", re.M)
# What PyTorch logs about other packages that are installed beside it.
TORCH_LOG = re.compile(r"^W\d{4} [\d:. ]+ torch/.*\n", re.M)
C_FRAGMENT = """#include <stdio.h>
#include <tensorwell.h>
#include <tensorwell_engine.h>
int main(void) {{
{}}}
"""


@dataclass
class Block:
    line: int
    section: str
    lead: str  # the paragraph before it
    language: str
    text: str


@dataclass
class Step:
    line: int
    kind: str  # a method of Reader
    text: str
    shown: str | None = ""  # its output, or None if the page leaves that out
    file: str = ""


@dataclass
class Section:
    """What stands under one `##` heading. Its examples share a folder and a daemon."""

    name: str
    steps: list[Step] = field(default_factory=list)

    def mentions(self, pattern):
        return any(re.search(pattern, step.text) for step in self.steps)


def name_of(page):
    return str(page.relative_to(ROOT))


def prose(text):
    return BLOCK.sub("", text)


def anchors(text):
    """Those that GitHub gives the headings."""
    found = []
    for heading in re.findall(r"^#+ (.*)", prose(text), re.M):
        found.append(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-"))
    repeats = [found[:at].count(anchor) for at, anchor in enumerate(found)]
    return [f"{anchor}-{n}" if n else anchor for anchor, n in zip(found, repeats, strict=True)]


def blocks(text):
    for found in BLOCK.finditer(text):
        before = text[: found.start()]
        headings = re.findall(r"^##? (.*)", prose(before), re.M)
        lead = before.rstrip().rpartition("\n\n")[2]
        body = textwrap.dedent(found[3] or found[4] or "")
        yield Block(before.count("\n") + 1, headings[-1], lead, found[2] or "", body)


def _commands(block):
    text = block.text.replace("\\\n", " ")
    if block.language == "sh":
        return [Step(block.line, "shell", line, None) for line in text.splitlines()]
    parts = re.split(r"^\$ ", text, flags=re.M)[1:]
    return [Step(block.line, "shell", *part.split("\n", 1)) for part in parts]


def _add(steps, block):
    after_python = steps and steps[-1].kind == "python"
    if saved := re.search(r"[Ss]ave this as `(\S+)`", block.lead):
        steps.append(Step(block.line, "save", block.text, file=saved[1]))
    elif block.language == "sh" or (block.language == "console" and block.text.startswith("$ ")):
        steps += _commands(block)
    elif block.language == "python" and after_python and not re.match("import |from ", block.text):
        steps[-1].text += block.text
    elif block.language in ("python", "c", "json"):
        steps.append(Step(block.line, block.language, block.text))
    elif block.language == "output" and after_python:
        steps[-1].shown += block.text
    elif block.language != "text":
        steps.append(Step(block.line, "untested", block.text))


def sections(page, text):
    found = {}
    for block in blocks(text):
        if not any(page == where and piece in block.text for where, piece, _ in UNRUN_BLOCKS):
            _add(found.setdefault(block.section, []), block)
    for heading, steps in found.items():
        kept = [step for step in steps if not step.text.startswith(tuple(UNRUN_COMMANDS))]
        if kept:
            yield Section(f"{page}: {heading}", kept)


def all_sections():
    return [section for page in PAGES for section in sections(name_of(page), page.read_text())]


class Reader(contextlib.ExitStack):
    """Someone in a folder like the checkout, who has started `scripts/run` and installed the rest.

    The methods that take a step return what it printed."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.status = folder, 0
        # A socket's path must be short.
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))
        (folder / "examples").symlink_to(ROOT / "examples")
        (folder / ".venv").symlink_to(sys.prefix)
        (folder / "build").mkdir()
        for preset in "release", "quick":
            (folder / "build" / preset).symlink_to(BUILD)
        # No setting or credential of the user's can take a client off this machine.
        self.env = {
            "PATH": f"{BUILD / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(PYTHON_PACKAGE),
            "HOME": str(self.scratch),
            "AWS_EC2_METADATA_DISABLED": "true",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "PYTEST_PLUGINS": "tensorwell_pytest",  # as installing the package arranges
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        self.socket = self.scratch / "share"
        self.start_daemon("--manifests", "examples", "--share-socket", self.socket)

    def start_daemon(self, *flags):
        with contextlib.chdir(self.folder):
            daemon = self.enter_context(Daemon("--device", "cpu", *flags))
        self.url = daemon.url
        self.s3_address = f"127.0.0.1:{daemon.s3.port if '--s3-listen' in flags else 0}"
        self.env["HF_ENDPOINT"] = f"{self.url}/v1/hub"

    def local(self, text):
        text = text.replace(S3_ADDRESS, self.s3_address)
        return text.replace(ADDRESS, self.url).replace(SOCKET, str(self.socket))

    def run(self, *command, stdin=""):
        done = subprocess.run(
            command,
            input=stdin.encode(),
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=TIMEOUT,
        )
        self.status = done.returncode
        return TORCH_LOG.sub("", done.stdout.decode(errors="replace")).replace(self.url, ADDRESS)

    def use_libraries(self):
        self.env["PKG_CONFIG_PATH"] = str(installed.library_folder() / "pkgconfig")
        self.env["LD_LIBRARY_PATH"] = str(installed.library_folder())

    def untested(self, step):
        raise AssertionError(f"nothing tests this block, at line {step.line}:\n{step.text}")

    def save(self, step):
        (self.folder / step.file).write_text(self.local(step.text))
        return ""

    def shell(self, step):
        if step.text.startswith("tensorwelld "):
            return self.serve(step.text.strip().removesuffix("&"))
        if step.text.startswith("tensorwell mount "):
            return self.mount(step.text.strip().removesuffix("&"))
        if "pkg-config" in step.text:
            self.use_libraries()
        # Where the page shows no reply, an HTTP error must not pass for one.
        flags = "--silent --show-error" + ("" if step.shown else " --fail")
        script = [
            "set -o pipefail",
            f'curl() {{ command curl {flags} "$@"; }}',
            f"trap 'env -0 >{self.scratch}/env' EXIT",
            f"(exit {self.status})",
            self.local(step.text),
        ]
        output = self.run("bash", "-c", "\n".join(script))
        variables = (self.scratch / "env").read_text().split("\0")[:-1]
        self.env = dict(variable.split("=", 1) for variable in variables)
        return output

    def serve(self, command):
        """A daemon that the page starts takes the place of the last, at a new address."""
        if SOCKET in command:
            self.socket = self.socket.with_name(self.socket.name + "+")
        self.start_daemon(*shlex.split(self.local(command), comments=True)[1:])
        return ""

    def mount(self, command):
        return self.enter_context(Mount(*shlex.split(command)[2:], cwd=self.folder)).line

    def python(self, step):
        return self.run(sys.executable, "-c", self.local(step.text))

    def c(self, step):
        """Statements, which become the body of a program."""
        self.use_libraries()
        flags = installed.pkg_config("--cflags", "--libs")
        flags += installed.pkg_config("--libs", package="tensorwell-engine")
        (self.folder / "fragment.c").write_text(C_FRAGMENT.format(self.local(step.text)))
        command = [*installed.compiler(), *installed.WARNINGS, "fragment.c", *flags]
        installed.run(*command, cwd=self.folder)
        return self.run("./a.out")

    def json(self, step):
        """A manifest. Its first file is written, since that also warns of doubtful tensors."""
        share = "0/1000000" if '"dataset"' in step.text else "0/1"
        output = self.run("tensorwell", "write", "-", "-o", "out", "--node", share, stdin=step.text)
        return output if self.status or "warning" in output else ""


def follow(section, folder, skip=None):
    """Runs each step, but for those that match `skip`, and compares what it prints."""
    steps = [step for step in section.steps if not (skip and re.search(skip, step.text))]
    with Reader(folder) as reader:
        for step, after in zip(steps, [*steps[1:], None], strict=True):
            output = getattr(reader, step.kind)(step)
            report = f"{section.name}, line {step.line}:\n{step.text}\nprinted:\n{output}"
            assert reader.status == 0 or (after and after.text == "echo $?"), report
            if step.shown is None:
                assert "warning" not in output, report
            else:
                assert output == step.shown, report
