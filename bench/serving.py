"""HTTP on loopback, beside nginx sending ready files from memory, as a Markdown table."""

from __future__ import annotations

import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from options import benchmark_parser
from results import check, print_row
from servers import serve, tool
from timing import medians

LARGE, SMALL = 1 << 28, 1 << 10  # float32 elements: 1 GiB and 4 KiB
CONFIGURATION = """daemon off; worker_processes auto; pid {folder}/pid; events {{}}
http {{ access_log off; sendfile on; keepalive_requests 10000000;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{ listen 127.0.0.1:{port}; root {folder}; }} }}"""


@contextmanager
def nginx(build: Path, counts: tuple[int, ...] = (LARGE, SMALL)) -> Iterator[str]:
    """Serves tensors as files named after their lengths."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        Path(folder).chmod(0o755)
        for count in counts:
            get = [tool(build), "get", f"shape={count}", "-o", f"{folder}/{count}"]
            subprocess.run(get, check=True)
        Path(folder, "conf").write_text(CONFIGURATION.format(folder=folder, port=port))
        program = shutil.which("nginx") or "/usr/sbin/nginx"
        with subprocess.Popen([program, "-e", "stderr", "-c", f"{folder}/conf"]) as process:
            try:
                while not Path(folder, "pid").exists() and process.poll() is None:
                    time.sleep(0.01)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()


def stream(url: str) -> float:
    command = ["curl", "-sSf", "--noproxy", "*", "-o", "/dev/null", "-w", "%{speed_download}", url]
    return float(subprocess.check_output(command)) / 1e9


def requests(url: str, *options: str) -> float:
    report = subprocess.check_output(["wrk", "-t1", "-c32", "-d2s", *options, url], text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    return float(re.findall(r"Requests/sec: +(\S+)", report)[0]) / 1e3


def main() -> None:
    arguments = benchmark_parser(__doc__, rounds=5).parse_args()
    rows: list[tuple[str, Callable[[str], float], int, str, float]] = [
        ("one stream of uniform, GB/s", stream, LARGE, "uniform", 1.0),
        ("one stream of normal, GB/s", stream, LARGE, "normal", 0.9),
        ("4 KiB under `wrk -c32`, thousands a second", requests, SMALL, "uniform", 0.8),
    ]
    print("| | Tensorwell | nginx | ratio |\n|---|--:|--:|--:|")
    with serve(arguments.build) as server, nginx(arguments.build) as files:
        for label, measure, count, dist, target in rows:
            urls = f"{server.url}/v1/tensor?shape={count}&dist={dist}", f"{files}/{count}"
            ours, theirs = medians(arguments.rounds, *(partial(measure, url) for url in urls))
            print_row(label, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")
            check(f"{label}, over nginx", ours / theirs, "at least", target)


if __name__ == "__main__":
    main()
