"""The programs that a benchmark runs against."""

from __future__ import annotations

import ctypes
import http.client
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "default"


def tool(build: Path) -> str:
    return str(build / "bin" / "tensorwell")


@dataclass(frozen=True)
class Daemon:
    pid: int
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def connect(self, timeout: float = 600) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)

    def status(self, name: str) -> int:
        """A figure from /proc, in bytes if it is a size."""
        text = Path(f"/proc/{self.pid}/status").read_text()
        number, *unit = text.split(f"\n{name}:")[1].splitlines()[0].split()
        return int(number) * (1024 if unit else 1)

    def cpu_seconds(self) -> float:
        """Of all its threads, in the kernel too."""
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value)

    def holdings(self) -> tuple[int, int, int]:
        """Threads, descriptors, and resident bytes other than the program's own files."""
        descriptors = len(os.listdir(f"/proc/{self.pid}/fd"))
        return self.status("Threads"), descriptors, self.status("RssAnon") + self.status("RssShmem")


@contextmanager
def serve(
    build: Path, *flags: str, device: str = "cpu", env: dict[str, str] | None = None
) -> Iterator[Daemon]:
    """On a free loopback port."""
    program = str(build / "bin" / "tensorwelld")
    command = [program, "--listen=127.0.0.1:0", f"--device={device}", *flags]
    environment = os.environ | (env or {})
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stderr=log, env=environment) as process,
    ):
        try:
            while not (found := re.search(r"listening on .*:(\d+)\n", Path(log.name).read_text())):
                if process.poll() is not None:
                    sys.exit(f"tensorwelld did not start: {Path(log.name).read_text()}")
                time.sleep(0.01)
            yield Daemon(process.pid, int(found[1]))
        finally:
            process.terminate()
        if process.wait() != 0:
            sys.exit(f"tensorwelld exited with {process.returncode}:\n{Path(log.name).read_text()}")
