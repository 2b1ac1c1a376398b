"""A daemon with a share socket, and what it holds."""

import os
import re
import tempfile
import time
from pathlib import Path

from harness import STANDIN_DAEMON, TENSORWELLD, TIMEOUT, Daemon


def eventually(observe, expected):
    """For what follows a disconnect, which has no reply to wait for."""
    deadline = time.monotonic() + TIMEOUT
    pause = 0.001
    while (seen := observe()) != expected:
        assert time.monotonic() < deadline, f"{seen} never became {expected}"
        time.sleep(pause)
        pause = min(1.3 * pause, 0.02)


def descriptors(pid="self"):
    return len(os.listdir(f"/proc/{pid}/fd"))


def memfd_mappings(pid="self"):
    return Path(f"/proc/{pid}/maps").read_text().count("/memfd:")


class ShareDaemon(Daemon):
    """`device` is "cpu", or "cuda" for the stand-in's two GPUs."""

    def __init__(self, *flags, device="cpu", socket=None, **options):
        self._folder = tempfile.TemporaryDirectory()  # pytest's paths are too long for a socket
        self.socket = socket or f"{self._folder.name}/share"
        self.on_gpu = device != "cpu"
        program = STANDIN_DAEMON if self.on_gpu else TENSORWELLD
        flags = "--share-socket", self.socket, "--device", device, *flags
        super().__init__(*flags, program=program, **options)

    def __exit__(self, *exception):
        with self._folder:
            super().__exit__(*exception)

    def shared_bytes(self):
        devices = self.request("GET", "/v1/info").json()["devices"]
        return sum(device["shared_bytes"] for device in devices)

    def status(self, name):
        """A number in /proc/PID/status."""
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"^{name}:\s*(\d+)", text, re.M)[1])

    def holdings(self):
        pid = self.process.pid
        return {
            "descriptors": descriptors(pid),
            "mappings": memfd_mappings(pid),
            "shared memory": self.status("RssShmem"),
            "threads": self.status("Threads"),
        }
