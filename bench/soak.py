"""Soaks a daemon of its own on loopback, checks every byte, and prints a Markdown table.

python bench/soak.py [--build build/default] [--seconds 300] [--clients 256] [--device cpu]

Beside those clients, more read cuRAND streams than the daemon has generators for.

The exit status is 3 if a target is missed.
"""

import asyncio
import json
import multiprocessing
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from options import benchmark_parser
from results import EXIT_MISSED, check, print_row
from servers import ROOT, Daemon, serve, tool
from supervisor import Supervisor, supervise

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
REPLY_TIMEOUT = 120
SETTLE_TIMEOUT = 15
WATCHDOG_SECONDS = 10  # stricter than the unit
EXTRA_CURAND_CLIENTS = 4  # beyond max_curand_generators
PEAK_BYTES = 256 * MIB
TRIM_SECONDS = 3  # an idle daemon hands memory back every 2
# What glibc keeps for reuse after a burst: the stacks of ended threads, and its arenas' tops.
RESIDUE_BYTES = 8 * MIB

SMALL = [f"shape=1024&dist=normal&seed={seed}" for seed in range(16)] + [
    "shape=3,5&dtype=int16&format=npy",
    "shape=100&dist=exponential&format=json",
    "shape=1e6,1e6&slice=-30:,::50000&dtype=f64",
]
LARGE = [
    "shape=4096,2048&dist=normal&seed=1",
    "shape=3001,1999&dtype=bf16&dist=truncated_normal&format=safetensors",
    "shape=1500,1001&dtype=int64&low=-5&high=1000000&order=F&format=npy",
    "shape=3000001&dtype=uint8&dist=bits&name=keys",
]
JSON = [
    "shape=200,500&dist=normal&format=json",
    "shape=30000&dtype=f64&dist=lognormal&format=json",
    "shape=300000&dtype=int32&low=-1000&high=1000&format=json",
]
# Each is more than a socket holds, so that a slow reader keeps its generator.
CURAND = [
    f"shape=3000000&generator=curand-{name}&dist=normal&seed=3&device=cpu"
    for name in ("xorwow", "philox", "mrg32k3a", "mtgp32")
]
MANIFESTS = {
    "tiny": (ROOT / "examples" / "llama-tiny.json").read_bytes(),
    "many": json.dumps(
        {
            "defaults": {"dtype": "bf16", "dist": "normal", "stddev": 0.02},
            "rules": [{"match": "*7.weight", "dist": "constant", "value": 1}],
            "tensors": {f"layers.{k}.weight": {"shape": [k % 7 + 1, 64]} for k in range(5000)},
        }
    ).encode(),
}

FIELDS = {
    "image": {"shape": [32, 32, 3], "dtype": "uint8"},
    "label": {"shape": [], "dtype": "int64"},
}
FOLDERS = {
    "sharded": json.loads(MANIFESTS["tiny"]) | {"shard_size": 2_000_000},
    **{
        kind: {"dataset": {"samples": 1000, "per_file": 400, "format": kind}, "tensors": FIELDS}
        for kind in ("tar", "parquet", "safetensors", "npy", "raw")
    },
}
BILLION = {"dataset": {"samples": 10**9, "per_file": 1, "format": "tar"}, "tensors": FIELDS}
# The CLI cannot make these, so the expected bytes come from a fresh daemon on one thread.
LISTINGS = [
    "/v1/s3",
    "/v1/s3/sharded?list-type=2&encoding-type=url",
    "/v1/s3/billion?list-type=2&delimiter=/&prefix=123/&max-keys=100",
    "/v1/s3/billion?marker=999/999/899.tar",
    "/v1/hub/api/models/tensorwell/sharded",
    "/v1/hub/api/models/tensorwell/sharded/tree/main",
]
SCALAR_ENGINE = "--device", "cpu", "--cpu-isa", "scalar", "--threads", "1"

# The kinds of request, each a method of Client, and how often it is chosen.
WEIGHTS = {
    "small": 60,
    "ranged": 20,
    "abandoned": 10,
    "large": 5,
    "slow-drip": 5,
    "json": 2,
    "abandoned-json": 1,
    "posted-manifest": 2,
    "named-manifest": 1,
    "ranged-manifest": 5,
    "abandoned-manifest": 1,
    "listing": 3,
    "folder-file": 3,
    "ranged-file": 8,
    "abandoned-file": 2,
}
CURAND_WEIGHTS = {"curand": 2, "seeking-curand": 1, "abandoned-curand": 1}


def request(subject: str, *headers: str) -> bytes:
    """A GET of a spec, of a manifest by its name, or of a path."""
    if subject.startswith("/"):
        target = subject
    elif subject in MANIFESTS:
        target = f"/v1/checkpoints/{subject}/model.safetensors"
    else:
        target = f"/v1/tensor?{subject}"
    return "\r\n".join([f"GET {target} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def post(name: str) -> bytes:
    body = MANIFESTS[name]
    headers = "Host: localhost", "Content-Type: application/json", f"Content-Length: {len(body)}"
    return "\r\n".join(["POST /v1/checkpoint HTTP/1.1", *headers, "", ""]).encode() + body


def reference(build: Path, subject: str) -> bytes:
    """From the tool's own process, on one thread and without vector instructions."""
    if subject in MANIFESTS:
        return subprocess.check_output(
            [tool(build), "checkpoint", "-", *SCALAR_ENGINE], input=MANIFESTS[subject]
        )
    return subprocess.check_output([tool(build), "get", *subject.split("&"), *SCALAR_ENGINE])


def fetch(daemon: Daemon, target: str) -> bytes:
    with closing(daemon.connect(REPLY_TIMEOUT)) as connection:
        connection.request("GET", target)
        reply = connection.getresponse()
        if reply.status != 200:
            sys.exit(f"{target}: {reply.read()!r}")
        return reply.read()


def folder_references(build: Path, manifests: Path) -> dict[str, bytes]:
    """LISTINGS, and each file of FOLDERS as the tool writes it, by the paths that serve it."""
    with serve(build, "--manifests", str(manifests), *SCALAR_ENGINE) as daemon:
        expected = {target: fetch(daemon, target) for target in LISTINGS}
    for name, manifest in FOLDERS.items():
        with tempfile.TemporaryDirectory() as copy:
            write = [tool(build), "write", str(manifests / f"{name}.json")]
            subprocess.run([*write, "-o", copy, *SCALAR_ENGINE], check=True, capture_output=True)
            for file in sorted(Path(copy).glob("[!.]*")):
                expected[f"/v1/s3/{name}/{file.name}"] = content = file.read_bytes()
                if "dataset" not in manifest:
                    expected[f"/v1/hub/tensorwell/{name}/resolve/main/{file.name}"] = content
    return expected


def limits_of(daemon: Daemon) -> dict[str, int]:
    return dict(json.loads(fetch(daemon, "/v1/info"))["limits"])


class WrongReplyError(Exception):
    pass


@dataclass
class Tally:
    done: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)
    checked_bytes: int = 0


class Client:
    """One seeded sequence of requests, on a connection that it mostly keeps."""

    def __init__(
        self,
        port: int,
        seed: int,
        weights: dict[str, int],
        expected: dict[str, bytes],
        tally: Tally,
    ) -> None:
        self.weights = weights
        self.port, self.expected, self.tally = port, expected, tally
        self.rng = random.Random(seed)
        self.files = [path for path in expected if path.startswith("/") and path not in LISTINGS]

    async def run(self, deadline: float) -> None:
        while time.monotonic() < deadline:
            self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.port)
            try:
                while await self.step() and time.monotonic() < deadline:
                    pass
            except (WrongReplyError, OSError, EOFError, asyncio.TimeoutError) as failure:
                self.tally.failures[repr(failure)] += 1
            finally:
                self.writer.transport.abort()

    async def step(self) -> bool:
        """Whether the connection goes on."""
        (kind,) = self.rng.choices(list(self.weights), list(self.weights.values()))
        await asyncio.wait_for(getattr(self, kind.replace("-", "_"))(), REPLY_TIMEOUT)
        self.tally.done[kind] += 1
        return not kind.startswith("abandoned") and self.rng.random() < 0.9

    async def small(self) -> None:
        await self.download(self.rng.choice(SMALL))

    async def large(self) -> None:
        await self.download(self.rng.choice(LARGE))

    async def ranged(self) -> None:
        await self.part(self.rng.choice(LARGE))

    async def slow_drip(self) -> None:
        await self.part(self.rng.choice(LARGE), pause=0.1)

    async def abandoned(self) -> None:
        await self.leave(self.rng.choice(LARGE))

    async def json(self) -> None:
        await self.download(self.rng.choice(JSON))

    async def abandoned_json(self) -> None:
        await self.leave(self.rng.choice(JSON))

    async def posted_manifest(self) -> None:
        name = self.rng.choice(list(MANIFESTS))
        await self.download(name, post(name))

    async def named_manifest(self) -> None:
        await self.download(self.rng.choice(list(MANIFESTS)))

    async def ranged_manifest(self) -> None:
        await self.part(self.rng.choice(list(MANIFESTS)))

    async def abandoned_manifest(self) -> None:
        name = self.rng.choice(list(MANIFESTS))
        await self.leave(name, self.rng.choice([post(name), request(name)]))

    async def listing(self) -> None:
        await self.download(self.rng.choice(LISTINGS))

    async def folder_file(self) -> None:
        await self.download(self.rng.choice(self.files))

    async def ranged_file(self) -> None:
        await self.part(self.rng.choice(self.files))

    async def abandoned_file(self) -> None:
        await self.leave(self.rng.choice(self.files + LISTINGS))

    async def curand(self) -> None:
        await self.download(self.rng.choice(CURAND), pause=0.02)

    async def seeking_curand(self) -> None:
        await self.part(self.rng.choice(CURAND))

    async def abandoned_curand(self) -> None:
        await self.leave(self.rng.choice(CURAND))

    async def download(self, spec: str, message: bytes | None = None, pause: float = 0) -> None:
        self.writer.write(message or request(spec))
        await self.check(200, spec, 0, len(self.expected[spec]), pause=pause)

    async def part(self, spec: str, pause: float = 0) -> None:
        first = self.rng.randrange(len(self.expected[spec]))
        length = min(int(2 ** self.rng.uniform(0, 21)), len(self.expected[spec]) - first)
        message = request(spec, f"Range: bytes={first}-{first + length - 1}")
        step = len(message) // 8 if pause else len(message)
        for at in range(0, len(message), step):
            self.writer.write(message[at : at + step])
            await asyncio.sleep(pause)
        await self.check(206, spec, first, length, pause=pause)

    async def leave(self, spec: str, message: bytes | None = None) -> None:
        """Leaves within the request, just after it, or within the reply."""
        message, when = message or request(spec), self.rng.randrange(4)
        self.writer.write(message[: self.rng.randrange(len(message))] if when == 0 else message)
        if when > 1:
            size = len(self.expected[spec])
            await self.check(200, spec, 0, size, self.rng.randrange(min(size, 2 * MIB)))

    async def check(
        self,
        status: int,
        spec: str,
        first: int,
        length: int,
        stop: int | None = None,
        pause: float = 0,
    ) -> None:
        head = await self.reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 %d " % status) or b"Length: %d\r\n" % length not in head:
            raise WrongReplyError(f"{spec}: {head.splitlines()[0]!r}, or its length")
        at, end = first, first + (length if stop is None else stop)
        while at < end:
            part = await self.reader.read(min(end - at, MIB))
            if not part or not self.expected[spec].startswith(part, at):
                raise WrongReplyError(f"{spec}: {'wrong bytes' if part else 'cut short'} at {at}")
            at += len(part)
            self.tally.checked_bytes += len(part)
            if pause:
                await asyncio.sleep(pause)


def load(
    daemon: Daemon, expected: dict[str, bytes], mixes: list[dict[str, int]], seconds: float
) -> Tally:
    """With one client for each of the `mixes` of requests."""
    tally, deadline = Tally(), time.monotonic() + seconds
    clients = [Client(daemon.port, seed, mix, expected, tally) for seed, mix in enumerate(mixes)]

    async def run_all() -> None:
        await asyncio.gather(*(client.run(deadline) for client in clients))

    asyncio.run(run_all())
    return tally


def mib(size: float) -> str:
    return f"{size / MIB:.1f} MiB"


def soak(daemon: Daemon, expected: dict[str, bytes], clients: int, seconds: float) -> bool:
    """Like the other measures, it prints its rows and returns whether it met its targets."""
    threads, descriptors, _ = daemon.holdings()
    limits = limits_of(daemon)
    curand_clients = limits["max_curand_generators"] + EXTRA_CURAND_CLIENTS
    stated = limits["max_upload_bytes"] + limits["max_working_bytes"]
    # The CPU's buffers are a fixed pool, sized by its threads, and resident once they are used.
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(download, [daemon.port] * 8, [64 * MIB] * 8))
    for spec in CURAND:  # the library stays loaded
        download_query(daemon.port, spec, len(expected[spec]))
    time.sleep(TRIM_SECONDS)
    memory = daemon.holdings()[2]
    tally = load(daemon, expected, [WEIGHTS] * clients + [CURAND_WEIGHTS] * curand_clients, seconds)
    deadline = time.monotonic() + SETTLE_TIMEOUT
    while True:
        time.sleep(TRIM_SECONDS)
        after = daemon.holdings()
        settled = after[:2] == (threads, descriptors) and after[2] <= memory + RESIDUE_BYTES
        if settled or time.monotonic() > deadline:
            break
    for failure, count in tally.failures.most_common(10):
        print(f"{count} x {failure}", file=sys.stderr)
    peak, failed = daemon.status("VmHWM"), tally.failures.total()
    kinds = ", ".join(f"{tally.done[kind]:,} {kind}" for kind in WEIGHTS | CURAND_WEIGHTS)
    print_row(
        f"Requests from {clients} clients and {curand_clients} of cuRAND in {seconds:g} s", kinds
    )
    print_row("Bytes checked", f"{tally.checked_bytes / GIB:.1f} GiB")
    print_row("Wrong or failed replies", str(failed))
    print_row("Peak resident memory", mib(peak))
    print_row(
        "The same, as a share of `max_upload_bytes` and `max_working_bytes`",
        f"{peak / stated:.0%} of {stated // MIB} MiB",
    )
    print_row("Threads, before and after", f"{threads}, {after[0]}")
    print_row("Descriptors, before and after", f"{descriptors}, {after[1]}")
    print_row(
        "Resident memory without files, after 8 streams and after the soak",
        f"{mib(memory)}, {mib(after[2])}",
    )
    met = [
        check("wrong or failed replies", failed, "at most", 0),
        check("peak resident MiB", peak / MIB, "under", PEAK_BYTES / MIB),
        check("peak resident memory, over the stated limits", peak / stated, "under", 1),
        check("change in threads", abs(after[0] - threads), "at most", 0),
        check("change in descriptors", abs(after[1] - descriptors), "at most", 0),
        check("MiB kept afterwards", (after[2] - memory) / MIB, "at most", RESIDUE_BYTES / MIB),
    ]
    return all(met)


def watchdog(supervisor: Supervisor) -> bool:
    gap = supervisor.longest_gap_s()
    name = f"Longest gap between watchdog pings, with a timeout of {supervisor.timeout_s:g} s"
    print_row(name, f"{gap:.1f} s, in {len(supervisor.pings)} pings")
    return check("longest gap between watchdog pings, s", gap, "under", supervisor.timeout_s)


def download(port: int, size: int) -> None:
    download_query(port, f"shape={size // 4}&dist=normal", size)


def download_query(port: int, spec: str, size: int) -> None:
    """Has the kernel discard the bytes, so that the daemon is the limit."""
    with socket.create_connection(("127.0.0.1", port), REPLY_TIMEOUT) as client:
        client.sendall(request(spec, "Connection: close"))
        scratch, received = bytearray(MIB), 0
        while count := client.recv_into(scratch, MIB, socket.MSG_TRUNC):
            received += count
    if not size < received < size + KIB:
        sys.exit(f"a stream of {size} bytes ended after {received}")


def latency(daemon: Daemon, expected: dict[str, bytes], seconds: float) -> bool:
    streams = [
        multiprocessing.Process(target=download, args=(daemon.port, 1024 * GIB), daemon=True)
        for _ in range(8)
    ]
    for stream in streams:
        stream.start()
    time.sleep(1)
    times: list[float] = []
    deadline = time.monotonic() + seconds
    while (start := time.monotonic()) < deadline or len(times) < 100:
        body = fetch(daemon, f"/v1/tensor?{SMALL[0]}")
        times.append((time.monotonic() - start) * 1000)
        if body != expected[SMALL[0]] or not all(stream.is_alive() for stream in streams):
            sys.exit("a small reply was wrong, or a large stream ended")
        time.sleep(0.01)
    for stream in streams:
        stream.terminate()
        stream.join()
    median, slow = statistics.median(times), statistics.quantiles(times, n=100)[-1]
    print_row(
        "4 KiB on a new connection beside 8 large streams: median, 99th percentile",
        f"{median:.2f} ms, {slow:.2f} ms",
    )
    return check("4 KiB beside 8 large streams, median ms", median, "under", 25)


def streaming_memory(build: Path) -> bool:
    peaks = []
    for size in GIB, 10 * GIB:
        with serve(build) as daemon:
            download(daemon.port, size)
            peaks.append(daemon.status("VmHWM"))
    print_row("Peak resident memory streaming 1 GiB, 10 GiB on the CPU", ", ".join(map(mib, peaks)))
    low, high = min(peaks) / MIB, max(peaks) / MIB
    met = [
        check("peak resident MiB, streaming 1 or 10 GiB", high, "under", 64),
        check("MiB between those two peaks", high - low, "under", 1),
    ]
    return all(met)


def main() -> int:
    parser = benchmark_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="of the soak itself")
    parser.add_argument("--clients", type=int, default=256)
    parser.add_argument("--device", default="cpu", help="the memory targets are for the CPU")
    args = parser.parse_args()

    subjects = *SMALL, *LARGE, *JSON, *CURAND, *MANIFESTS
    expected = {subject: reference(args.build, subject) for subject in subjects}
    # A client that has left counts until the daemon notices, so each may hold two connections.
    flags = "--device", args.device, "--max-connections", str(max(512, 2 * args.clients + 64))
    with (
        tempfile.TemporaryDirectory() as folder,
        supervise(Path(folder), WATCHDOG_SECONDS) as supervisor,
    ):
        for name, manifest in MANIFESTS.items():
            Path(folder, f"{name}.json").write_bytes(manifest)
        for name, members in (FOLDERS | {"billion": BILLION}).items():
            Path(folder, f"{name}.json").write_text(json.dumps(members))
        expected |= folder_references(args.build, Path(folder))
        with serve(args.build, *flags, "--manifests", folder, env=supervisor.environment) as daemon:
            print("| measure | result |\n|---|---|")
            met = [
                soak(daemon, expected, args.clients, args.seconds),
                latency(daemon, expected, min(10, args.seconds / 4)),
                watchdog(supervisor),
            ]
    met.append(streaming_memory(args.build))
    return 0 if all(met) else EXIT_MISSED


if __name__ == "__main__":
    sys.exit(main())
