"""Measures the clients against their peers, in turns, and prints a Markdown table.

python bench/clients.py [--build build/default] [--rounds 7] [--dist normal]
"""

import ctypes
import json
import math
import subprocess
import sys
import tempfile
import timeit
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from options import benchmark_parser
from results import compare, print_comparison_heading
from servers import ROOT, serve
from timing import Task, fill_rates, medians, seconds

sys.path.insert(0, str(ROOT / "client" / "python" / "src"))

import tensorwell  # noqa: E402

LARGE, SMALL = 1 << 28, 1 << 10  # float32 elements: 1 GiB and 4 KiB
SMALL_REPEATS = 1000


@dataclass
class Setup:
    build: Path
    rounds: int
    dist: tensorwell.Dist
    url: str
    socket: str
    manifests: Path

    def query(self, count: int) -> str:
        return f"shape={count}&dist={self.dist}"

    def median_seconds(self, *tasks: Task, repeats: int = 1) -> list[float]:
        trials = [partial(seconds, task, repeats) for task in tasks]
        return medians(self.rounds, *trials, warm_up=True)


def compare_rates(
    name: str, our_seconds: float, peer: str, peer_seconds: float, target: float = 0.8
) -> None:
    ours, theirs = (4 * LARGE / each / 1e9 for each in (our_seconds, peer_seconds))
    compare(name, ours, peer, theirs, "{:.2f} GB/s", "at least", target)


def compare_latencies(name: str, our_seconds: float, peer: str, peer_seconds: float) -> None:
    compare(name, our_seconds * 1e6, peer, peer_seconds * 1e6, "{:.0f} µs", "at most", 2)


def refill(setup: Setup) -> None:
    """`tensorwell bench` gives its best fill of the same memory, so this takes the best too."""
    keys = setup.query(LARGE).split("&")
    own, peer = [], []
    with tensorwell.share(LARGE, socket=setup.socket, dist=setup.dist) as buffer:
        for _ in range(setup.rounds):
            own += timeit.repeat(buffer.refill, number=1, repeat=4)
            peer.append(4 * LARGE / 1e9 / fill_rates(setup.build, *keys)[0])
    compare_rates("Refill 1 GiB", min(own), "`tensorwell bench`", min(peer))


def dense_shapes() -> dict[str, list[int]]:
    """A Llama of 16 layers, whose matrices have 1 GiB."""
    shapes = {"embed_tokens": [32768, 1024], "lm_head": [32768, 1024]}
    for layer in range(16):
        attention = {f"self_attn.{each}_proj": [1024, 1024] for each in "qkvo"}
        mlp = {f"mlp.{each}_proj": [2730, 1024] for each in ("gate", "up", "down")}
        norms = {"input_layernorm": [1024], "post_attention_layernorm": [1024]}
        shapes |= {f"layers.{layer}.{k}": shape for k, shape in (attention | mlp | norms).items()}
    return shapes


def expert_shapes() -> dict[str, list[int]]:
    """1 GiB in tensors of 64 KiB; a real expert's matrices have megabytes."""
    return {f"layers.{k // 256}.mlp.experts.{k % 256}.up_proj": [128, 128] for k in range(16384)}


def share_model(setup: Setup, label: str, shapes: dict[str, list[int]]) -> None:
    """Each side gets new memory, and is timed until it is mapped. After the round that warms up,
    the daemon has the manifest resolved."""
    tensors = {f"model.{name}.weight": {"shape": shape} for name, shape in shapes.items()}
    manifest = {"defaults": {"dist": setup.dist}, "tensors": tensors}
    (setup.manifests / "model.json").write_text(json.dumps(manifest))
    count = sum(math.prod(shape) for shape in shapes.values())
    own, peer = setup.median_seconds(
        lambda: tensorwell.share_checkpoint("model", socket=setup.socket),
        lambda: tensorwell.share(count, socket=setup.socket, dist=setup.dist),
    )
    name = f"`share_checkpoint`, 1 GiB in {len(shapes):,} tensors: {label}"
    compare_rates(name, own * LARGE / count, "`share` of one tensor", peer * LARGE / count, 0.9)


def share_models(setup: Setup) -> None:
    share_model(setup, "a Llama", dense_shapes())
    share_model(setup, "small experts", expert_shapes())


def small_share_in_c(setup: Setup) -> None:
    """A share is timed to the end: mapped, read and released."""
    library = ctypes.CDLL(str(setup.build / "lib" / "libtensorwell.so"))
    client, connection, buffer, data = (ctypes.c_void_p() for _ in range(4))
    query, out = setup.query(SMALL).encode(), ctypes.create_string_buffer(4 * SMALL)

    def check(status: int) -> None:
        if status != 0:
            library.tw_error_message.restype = ctypes.c_char_p
            sys.exit(library.tw_error_message().decode())

    def share() -> None:
        check(library.tw_share(connection, query, ctypes.byref(buffer), None))
        check(library.tw_map(buffer, ctypes.byref(data), None))
        ctypes.memmove(out, data, len(out))
        check(library.tw_release(buffer))

    def fetch() -> None:
        check(library.tw_fetch(client, query, out, ctypes.c_size_t(len(out)), None))

    check(library.tw_client_open(setup.url.encode(), ctypes.byref(client)))
    check(library.tw_connect(setup.socket.encode(), ctypes.byref(connection)))
    own, peer = setup.median_seconds(share, fetch, repeats=SMALL_REPEATS)
    library.tw_disconnect(connection)
    library.tw_client_close(client)
    compare_latencies("Share, read and release 4 KiB, in C", own, "`tw_fetch`", peer)


def small_share_in_python(setup: Setup) -> None:
    def share() -> None:
        with tensorwell.share(SMALL, socket=setup.socket, dist=setup.dist) as buffer:
            buffer.numpy().copy()

    with tensorwell.Client(setup.url) as client:
        own, peer = setup.median_seconds(
            share, lambda: client.tensor(SMALL, dist=setup.dist), repeats=SMALL_REPEATS
        )
    compare_latencies("Share, read and release 4 KiB, in Python", own, "`Client.tensor`", peer)


def download(setup: Setup) -> None:
    """A new array needs new pages: slow, in a virtual machine that hands its free ones back
    to the host. So curl runs twice: keeping nothing, and keeping the bytes in new pages too."""
    url, out = f"{setup.url}/v1/tensor?{setup.query(LARGE)}", np.empty(LARGE, np.float32)
    curl = "curl", "-q", "-fsS", "--noproxy", "*", url

    def curl_to_memory() -> object:
        file = tempfile.TemporaryFile(dir="/dev/shm")  # noqa: SIM115 (freed after the timing)
        subprocess.run(curl, stdout=file, check=True)
        return file

    with tensorwell.Client(setup.url) as client:
        reused, discarded, fresh, kept = setup.median_seconds(
            lambda: client.tensor(LARGE, dist=setup.dist, out=out),
            lambda: subprocess.run(curl, stdout=subprocess.DEVNULL, check=True),
            lambda: client.tensor(LARGE, dist=setup.dist),
            curl_to_memory,
        )
    compare_rates("`Client.tensor`, 1 GiB with `out=`", reused, "`curl > /dev/null`", discarded)
    compare_rates(
        "`Client.tensor`, 1 GiB into a new array", fresh, "curl into a new tmpfs file", kept
    )
    compare_rates("`Client.tensor`, 1 GiB into a new array", fresh, "`curl > /dev/null`", discarded)


def main() -> None:
    options = benchmark_parser(__doc__, rounds=7, dist="normal").parse_args()
    print_comparison_heading(f"float32 {options.dist}")
    budget = f"--max-shared-bytes={5 * LARGE}"
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(
            options.build, f"--share-socket={folder}/share", f"--manifests={folder}", budget
        ) as daemon,
    ):
        url, socket = daemon.url, f"{folder}/share"
        setup = Setup(options.build, options.rounds, options.dist, url, socket, Path(folder))
        for measure in (refill, share_models, small_share_in_c, small_share_in_python, download):
            measure(setup)


if __name__ == "__main__":
    main()
