"""What the README shows is what happens, and the manual's links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import ROOT


def test_the_first_example(daemon, tmp_path):
    example = re.search(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    steps = [step.partition("\n") for step in example.split("$ ")[1:]]
    assert len(steps) == 3
    for command, _, shown in steps:
        command = command.replace("http://127.0.0.1:7470", daemon.url)
        assert (
            subprocess.check_output(command, shell=True, cwd=tmp_path, env=env, text=True) == shown
        )


def test_links():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_daemon_suggests_the_first_request(daemon):
    command = re.search(r"\$ (curl .*)", (ROOT / "README.md").read_text())[1]
    assert command.replace("http://127.0.0.1:7470", daemon.url) in daemon.log()
