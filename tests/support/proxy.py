"""A loopback proxy that damages a daemon's replies in planned ways."""

import contextlib
import http.server
import threading
from dataclasses import dataclass, field

from harness import TIMEOUT


@dataclass
class Fault:
    cut: int | None = None  # close after this many bytes of the body
    stall: bool = False  # there, fall silent instead
    pause_s: float = 0  # before each 16 KiB of the first MiB
    status: int | None = None  # answer with this, as a proxy would, and do not ask the daemon
    ignore_range: bool = False
    headers: dict = field(default_factory=dict)  # replaced in the reply


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        self.server.connections += 1
        with contextlib.suppress(ConnectionError):
            super().handle()

    def forward(self):
        proxy = self.server
        fault = next(proxy.faults, Fault())
        proxy.requests.append((self.command, self.path, self.headers))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        if fault.status:
            self.send_error(fault.status)
            return
        dropped = ("Range", "If-Range") if fault.ignore_range else ()
        headers = {name: value for name, value in self.headers.items() if name not in dropped}
        target = self.path.removeprefix(proxy.prefix)
        reply = proxy.daemon.request(self.command, target, body, headers)
        self.send_response_only(reply.status)
        for name, value in (dict(reply.headers) | fault.headers).items():
            self.send_header(name, value)
        self.end_headers()
        sent = reply.body[: fault.cut]
        slow_bytes = 1 << 20 if fault.pause_s else 0
        for start in range(0, slow_bytes, 1 << 14):
            proxy.stopping.wait(fault.pause_s)
            self.wfile.write(sent[start : start + (1 << 14)])
        self.wfile.write(sent[slow_bytes:])
        if fault.stall:
            proxy.stopping.wait(TIMEOUT)
        self.close_connection |= fault.cut is not None

    do_GET = do_HEAD = do_POST = forward


class CuttingProxy(http.server.ThreadingHTTPServer):
    """The Nth request meets the Nth fault, and any later one passes."""

    request_queue_size = 64

    def __init__(self, daemon, faults=(), prefix=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.daemon, self.faults, self.prefix = daemon, iter(faults), prefix
        self.url = f"http://127.0.0.1:{self.server_port}{prefix}"
        self.requests, self.connections = [], 0
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,)).start()

    def __exit__(self, *exception):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def ranges(self):
        return [headers["Range"] for _, _, headers in self.requests]
