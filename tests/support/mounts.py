"""Runs `tensorwell mount`."""

import functools
import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import TENSORWELL, TIMEOUT


@functools.cache
def can_mount():
    """Asks fusermount3 alone, so that a fault of ours cannot turn into a skip."""
    if not shutil.which("fusermount3"):
        return False
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory() as folder:
        options = {"env": os.environ | {"_FUSE_COMMFD": "0"}, "stdin": theirs}
        done = subprocess.run(["fusermount3", folder], capture_output=True, **options)
        ours.close()  # and with it the device, or the unmount could wait for an answer
        if done.returncode == 0:
            subprocess.run(["fusermount3", "-u", folder], check=True)
    return done.returncode == 0


def need_fuse():
    if not can_mount():
        pytest.skip("cannot mount a FUSE file system")


def is_mounted(folder):
    """Also if the mount is dead."""
    return f" {folder} " in Path("/proc/self/mountinfo").read_text()


class Mount:
    """Leaving the block checks for a clean exit, with nothing on standard error but `errors`."""

    def __init__(self, manifest, folder, *flags, cwd=".", stdin=None):
        need_fuse()
        self.folder = Path(cwd).resolve() / folder
        self.folder.mkdir(exist_ok=True)
        self.status, self.errors = 0, ""  # the expected status, and a pattern
        # A signal that the tests were started to ignore would stay ignored.
        command = ["env", "--default-signal", TENSORWELL, "mount", manifest, folder, *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(command, cwd=cwd, stdin=stdin, text=True, **pipes)
        self.line = self.process.stdout.readline()
        assert self.line, self.process.communicate(timeout=TIMEOUT)[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            errors = self.process.communicate(timeout=TIMEOUT)[1]
        finally:
            self.process.kill()
        assert self.process.returncode == self.status and re.fullmatch(self.errors, errors), errors
        assert not is_mounted(self.folder)
