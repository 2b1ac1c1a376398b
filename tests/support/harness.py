"""Starts the real programs for the tests, and talks to them."""

import copy
import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "support" / "programs"
BUILD = Path(os.environ.get("TENSORWELL_BUILD", ROOT / "build" / "default"))
TENSORWELL = BUILD / "bin" / "tensorwell"
TENSORWELLD = BUILD / "bin" / "tensorwelld"
# The same daemon, linked to the stand-in CUDA runtime, which offers two GPUs.
STANDIN_DAEMON = BUILD / "tests" / "tensorwelld-standin"
# Folders for PYTHONPATH: the package with its extension, and the same on the stand-in.
PYTHON_PACKAGE = BUILD / "python"
STANDIN_PYTHON_PACKAGE = BUILD / "python-standin"
TIMEOUT = 120


def numpy_dtype(name):
    if name == "float4_e2m1fn_x2":
        return np.dtype("uint8")
    return np.dtype(getattr(ml_dtypes, name, name))


def query(spec):
    """A spec as a query string. A list or tuple is joined with commas."""
    return urlencode(
        {
            key: ",".join(map(str, value)) if isinstance(value, list | tuple) else value
            for key, value in spec.items()
        }
    )


@dataclass
class Reply:
    status: int
    reason: str
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def content(self):
        """The body of a success. Compare these: the bodies of two errors can be equal too."""
        assert self.status in (200, 206), (self.status, self.body[:300])
        return self.body

    @property
    def shape(self):
        return tuple(int(extent) for extent in self.headers["Tensor-Shape"].split(",") if extent)

    def json(self):
        return json.loads(self.body)

    def array(self):
        """A raw, row-major reply as an array."""
        assert self.status == 200, self.body
        dtype = numpy_dtype(self.headers["Tensor-Dtype"])
        return np.frombuffer(self.body, dtype).reshape(self.shape)


class Daemon:
    """A daemon on a free loopback port. Leaving the `with` block checks that it exits cleanly."""

    s3_path = "/v1/s3"

    def __init__(self, *flags, program=TENSORWELLD, env=None, listen="127.0.0.1:0"):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 (closed on exit)
        self.process = subprocess.Popen(
            [program, "--listen", listen, *map(str, flags)],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env={**os.environ, **(env or {})},
        )
        deadline = time.monotonic() + TIMEOUT
        while not (found := re.search(r"listening on (\S+)\n", self.log())):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log()
            time.sleep(0.005)
        self.url = found[1]
        self.port = None if self.url.startswith("unix:") else int(self.url.rsplit(":", 1)[1])

    @property
    def s3(self):
        """The same daemon, as a client of its --s3-listen sees it."""
        other = copy.copy(self)
        other.url = re.search(r"serving S3 at (\S+)\n", self.log())[1]
        other.port = int(other.url.rsplit(":", 1)[1])
        other.s3_path = ""
        return other

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self._log:
            if self.process.returncode is None:  # else the test has seen to its end
                self.process.send_signal(signal.SIGTERM)
                try:
                    assert self.process.wait(TIMEOUT) == 0, self.log()
                finally:
                    self.process.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)

    def request(self, method, target, body=None, headers=None):
        connection = self.connect()
        try:
            connection.request(method, target, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.reason, response.headers, response.read())
        finally:
            connection.close()

    def get(self, spec, headers=None):
        """GET /v1/tensor for a dict or a query string."""
        text = spec if isinstance(spec, str) else query(spec)
        return self.request("GET", f"/v1/tensor?{text}", headers=headers)

    def tensor(self, **spec):
        return self.get(spec).array()

    def canonical_url(self, spec):
        """Of a spec that must be accepted."""
        reply = self.get(spec)
        assert reply.status == 200, reply.body
        return reply.headers["Content-Location"]
