"""The nginx of examples/cluster, in front of daemons."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

from harness import ROOT, TIMEOUT, Daemon

NGINX = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")


class Nginx:
    """The example's configuration, with only its three ports changed."""

    connect, request, get, tensor = Daemon.connect, Daemon.request, Daemon.get, Daemon.tensor

    def __init__(self, folder, *replica_ports):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        ports = dict(zip(["7470", "7471", "7472"], [self.port, *replica_ports], strict=True))
        text = (ROOT / "examples" / "cluster" / "nginx.conf").read_text()
        config = folder / "nginx.conf"
        config.write_text(re.sub(r"\b747\d\b", lambda port: str(ports[port[0]]), text))
        self.process = subprocess.Popen([NGINX, "-p", folder, "-c", config])
        deadline = time.monotonic() + TIMEOUT
        while not (folder / "nginx.pid").exists():  # written once it listens
            assert self.process.poll() is None and time.monotonic() < deadline
            time.sleep(0.005)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        self.process.wait(TIMEOUT)


@contextmanager
def replicas(folder, *flags):
    with (
        Daemon("--device", "cpu", "--log-requests", *flags) as first,
        Daemon("--device", "cpu", "--log-requests", "--cpu-isa", "scalar", *flags) as second,
        Nginx(folder, first.port, second.port) as nginx,
    ):
        yield nginx, first, second
