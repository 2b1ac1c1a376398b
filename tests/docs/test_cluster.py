"""examples/cluster: real nginx over two daemons, and Dask behind it."""

import json
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import distributed
import pytest
import zarr
from checkpoints import LLAMA, assert_same
from harness import ROOT, TIMEOUT
from nginx import NGINX, Nginx, replicas
from specs import assert_problem

EXAMPLES = ROOT / "examples" / "cluster"
SPEC = {"shape": [2000, 1900], "dist": "normal", "seed": 42}
ARRAY = "/v1/zarr/shape=2000x1900,chunks=256x256,dist=normal,seed=42/tensor"
CHUNKS = 64

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


def chunks_served(replica):
    return replica.log().count("/tensor/c/")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as running:
        yield running


def check_job(cluster, nginx, folder, want):
    """Runs the example, and checks what it prints and copies."""
    flags = "--scheduler", cluster.scheduler_address, "--copy", folder / "copy.zarr"
    command = [sys.executable, EXAMPLES / "dask_job.py", nginx.url + ARRAY, *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stderr
    assert_same(zarr.open_array(folder / "copy.zarr", mode="r")[...], want)
    mean, deviation = want.mean(dtype="float64"), want.std(dtype="float64")
    assert (
        done.stdout
        == f"{want.size} elements, mean {mean:.6f}, standard deviation {deviation:.6f}\n"
    )


@pytest.mark.slow
def test_dask_reads_from_both_replicas(cluster, daemon, tmp_path):
    with replicas(tmp_path) as (nginx, first, second):
        check_job(cluster, nginx, tmp_path, daemon.tensor(**SPEC))
        assert chunks_served(first) > 0 and chunks_served(second) > 0


class Killer(distributed.SchedulerPlugin):
    """Runs inside the scheduler, which can hand out no further task meanwhile."""

    name = "killer"

    def __init__(self, victim, survivor):
        self.victim, self.survivor, self.served = victim, survivor, None

    def transition(self, *details, **more):
        if self.served is None and chunks_served(self.victim) >= 4:
            self.victim.kill()
            self.served = chunks_served(self.victim) + chunks_served(self.survivor)


@pytest.mark.slow
def test_a_replica_is_killed_during_the_job(cluster, daemon, tmp_path):
    with replicas(tmp_path) as (nginx, victim, survivor):
        cluster.scheduler.add_plugin(killer := Killer(victim, survivor))
        try:
            check_job(cluster, nginx, tmp_path, daemon.tensor(**SPEC))
        finally:
            cluster.scheduler.remove_plugin(killer.name)
        assert killer.served is not None and killer.served < CHUNKS


@contextmanager
def dying_replica(daemon):
    """Relays a daemon until halfway through its first chunk, or until it has taken a POST."""
    died = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            died.set()

        def do_GET(self):
            if died.is_set():
                return
            reply = daemon.request("GET", self.path)
            self.send_response_only(reply.status)
            self.send_header("Content-Length", len(reply.body))
            self.end_headers()
            if "/tensor/c/" in self.path:
                died.set()
                reply.body = reply.body[: len(reply.body) // 2]
            self.wfile.write(reply.body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port, died
        finally:
            server.shutdown()


@pytest.mark.slow
def test_the_job_repeats_a_chunk_that_was_cut_short(cluster, daemon, tmp_path):
    with dying_replica(daemon) as (port, died), Nginx(tmp_path, port, daemon.port) as nginx:
        check_job(cluster, nginx, tmp_path, daemon.tensor(**SPEC))
        assert died.is_set()


def test_a_post_that_a_replica_took_with_it_goes_to_the_next(daemon, tmp_path):
    with dying_replica(daemon) as (port, died), Nginx(tmp_path, port, daemon.port) as nginx:
        for _ in range(2):
            assert (
                nginx.request("POST", "/v1/tensor", "shape=9").content
                == daemon.get("shape=9").content
            )
        assert died.is_set()


def test_every_route_survives_a_dead_replica(daemon, tmp_path):
    manifest = LLAMA.read_bytes()
    want = daemon.request("POST", "/v1/checkpoint", manifest).content
    named = "/v1/checkpoints/llama-tiny/model.safetensors"
    with replicas(tmp_path, "--manifests", LLAMA.parent) as (nginx, victim, _):
        etags = {nginx.request("HEAD", named).headers["ETag"] for _ in range(4)}
        assert len(etags) == 1 and named in victim.log()
        victim.kill()
        for _ in range(2):
            padded = manifest.ljust(32 << 20)
            assert nginx.request("POST", "/v1/checkpoint", padded).content == want
        part = nginx.request("GET", named, None, {"Range": "bytes=-9999", "If-Range": etags.pop()})
        assert (part.status, part.body) == (206, want[-9999:])
        assert_same(nginx.tensor(**SPEC), daemon.tensor(**SPEC))


def test_with_no_replica_a_chunk_is_an_error_and_not_fill_values(tmp_path):
    with replicas(tmp_path) as (nginx, first, second):
        array = zarr.open_array(nginx.url + ARRAY, mode="r")
        first.kill()
        second.kill()
        with pytest.raises(aiohttp.ClientResponseError, match="502"):
            array[0, 0]


def test_a_reply_streams_and_a_cut_one_is_seen_as_cut(tmp_path):
    with replicas(tmp_path) as (nginx, first, second), closing(nginx.connect()) as connection:
        connection.request("GET", "/v1/tensor?shape=1e12")
        response = connection.getresponse()
        assert response.read(4000) == first.get("shape=1000").body
        first.kill()
        second.kill()
        assert 0 < sum(map(len, iter(lambda: response.read(1 << 20), b""))) < 1 << 30
        assert response.length > 0


def test_busy_replicas_stay_in_service_for_zarr(daemon, tmp_path):
    with replicas(tmp_path, "--max-connections", 1) as (nginx, *both), ExitStack() as held:
        for replica in both:
            connection = held.enter_context(closing(replica.connect()))
            connection.request("GET", "/v1/tensor?shape=1e11")
            assert held.enter_context(connection.getresponse()).status == 200
        for _ in range(10):
            reply = nginx.request("POST", "/v1/tensor", json.dumps(SPEC))
            assert_problem(reply, 503)
            assert reply.headers["Retry-After"]
        assert_same(zarr.open_array(nginx.url + ARRAY, mode="r")[...], daemon.tensor(**SPEC))


def test_nginx_passes_on_escapes_and_the_reason_phrase(daemon, tmp_path):
    with replicas(tmp_path) as (nginx, *_):
        reply = nginx.request("GET", "/v1/zarr/shape=4%2Cname=a%2541+b/tensor/c/0")
        assert reply.content == daemon.get({"shape": 4, "name": "a%41+b"}).content
        with pytest.raises(aiohttp.ClientResponseError, match="dist: "):
            zarr.open_array(f"{nginx.url}/v1/zarr/shape=3,dist=nonsense/tensor", mode="r")
