"""libtensorwell as it is installed, driven by programs/probe.c."""

import itertools
import re
import shutil
import subprocess
import tempfile

import installed
import pytest
from harness import PROGRAMS, ROOT, TIMEOUT, Daemon
from installed import library_folder, prefix, run, standin_driver
from proxy import CuttingProxy, Fault
from sharing import ShareDaemon, eventually

from clients import (
    ARGUMENT,
    BUSY,
    CANCELLED,
    CONNECTION,
    DENIED,
    OK,
    SPEC,
    UNAVAILABLE,
    command,
    last,
    probe,
    result,
    succeed,
)

QUERY, SIZE = "shape=500,500&dist=normal&seed=5", 1_000_000


@pytest.fixture(scope="module", params=["cpu", "cuda:1"])
def server(request):
    with ShareDaemon(device=request.param) as running:
        yield running


@pytest.fixture(scope="module")
def gpus():
    with ShareDaemon(device="cuda") as running:
        yield running


def test_installed_tree_is_whole_and_of_one_version(daemon):
    version = daemon.request("GET", "/v1/info").json()["version"]
    assert installed.pkg_config("--modversion") == [version]
    assert last(f"open {daemon.url}").version == version
    for program in ("tensorwell", "tensorwelld"):
        assert run(prefix() / "bin" / program, "--version").split() == [program, version]
    assert list(prefix().rglob("tensorwell.proto"))


def test_library_exports_just_what_its_header_declares():
    library = library_folder() / "libtensorwell.so"
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    header = (prefix() / "include" / "tensorwell.h").read_text()
    assert set(exported) == set(re.findall(r"\b(tw_\w+)\(", header))
    dynamic = run("readelf", "-d", library)
    assert re.search(r"SONAME.*\[libtensorwell\.so\.1\]", dynamic)
    assert not re.search(r"NEEDED.*libcu(da|rand)", dynamic)


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_header_stands_alone(tmp_path, language, standard):
    source = tmp_path / "user.c"
    source.write_text("#include <tensorwell.h>\ntw_info info = TW_INFO_INIT;\n")
    flags = [*installed.WARNINGS[1:], f"-std={standard}", *installed.pkg_config("--cflags")]
    run(installed.compiler()[0], "-fsyntax-only", *flags, "-x", language, source)


def test_find_package(daemon, tmp_path):
    source, build = shutil.copytree(PROGRAMS, tmp_path / "source"), tmp_path / "build"
    env = {"CC": " ".join(installed.compiler())}
    run("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix()}", env=env)
    run("cmake", "--build", build)
    data, _ = succeed(f"open {daemon.url}", f"fetch {QUERY} {SIZE}", program=build / "probe")
    assert data == daemon.get(QUERY).body


@pytest.mark.parametrize(
    ("query", "shape", "dtype"),
    [
        ("shape=", [], "float32"),
        ("shape=5,0", [5, 0], "float32"),
        ("shape=9,8,7&slice=1:4,2&dtype=bf16&order=F", [3, 7], "bfloat16"),
        ("shape=3&format=safetensors&name=é#1", [3], "float32"),
    ],
)
@pytest.mark.parametrize("call", ["fetch {} 4096", "stream {} 0 end", "describe {}"])
def test_data_and_description(daemon, query, shape, dtype, call):
    expected = daemon.get(f"{query}&seed=-1".replace("é#", "%C3%A9%23")).content
    data, info = succeed(f"open {daemon.url}/", call.format(f"{query}&seed=-1"))
    assert data == (b"" if call.startswith("describe") else expected)
    assert (info.shape, info.dtype, info.bytes) == (shape, dtype, len(expected))
    assert (info.device, info.seed, info.column_major) == ("cpu", 2**64 - 1, "order=F" in query)


def test_ranges_on_one_connection(daemon):
    whole = daemon.get(QUERY).content
    parts = [(0, 1), (3, 70001), (SIZE - 1, 1), (17, "end"), (5, 0), (SIZE, 0), (0, SIZE)]
    with CuttingProxy(daemon) as proxy:
        data, _ = succeed(f"open {proxy.url}", *(f"stream {QUERY} {at} {n}" for at, n in parts))
    assert data == b"".join(whole[at : None if n == "end" else at + n] for at, n in parts)
    assert proxy.connections == 1


def test_random_seed_is_reported(daemon):
    data, info = succeed(f"open {daemon.url}", "fetch shape=64&seed=random 256")
    assert (
        daemon.get("shape=64").content != data == daemon.get(f"shape=64&seed={info.seed}").content
    )


def test_info_of_an_older_header(daemon):
    assert succeed(f"open {daemon.url}", "describe-short shape=3,4")[1].shape == [3, 4]


@pytest.mark.parametrize(
    ("step", "status", "field", "words"),
    [
        ("fetch shape=4&dist=normal&low=1 16", SPEC, "low", "normal"),
        ("describe shape=4&dtype=float", SPEC, "dtype", "different types"),
        ("fetch shape=4&device=cuda 16", UNAVAILABLE, "device", "CUDA"),
        ("fetch shape=4 15", ARGUMENT, "", "16 bytes, the buffer 15"),
        ("stream shape=4 8 9", ARGUMENT, "", "past the tensor's 16 bytes"),
        (f"stream shape=4 8 {2**64 - 2}", ARGUMENT, "", "overflows"),
        ("describe-unset shape=4", ARGUMENT, "", "TW_INFO_INIT"),
        ("cancel shape=1e11", CANCELLED, "", "callback"),
    ],
)
def test_failure_says_why_and_the_client_goes_on(daemon, step, status, field, words):
    data, (_, failed, _) = probe(f"open {daemon.url}", step, "fetch shape=4 16")
    assert (failed.status, failed.field) == (status, field) and words in failed.message
    assert data == daemon.get("shape=4").body


def test_null_handles_and_bad_addresses(tmp_path):
    for step in ("fetch shape=4 16", "share shape=4", "refill shape=4", "dump", "open ftp://x"):
        assert last(step).status == ARGUMENT
    assert last("connect /" + "x" * 200).status == ARGUMENT
    with tempfile.TemporaryDirectory() as folder:
        for steps in ([f"open unix:{folder}/no", "describe shape=4"], [f"connect {folder}/no"]):
            failed = last(*steps)
            assert failed.status == CONNECTION and f"{folder}/no" in failed.message


def test_token_over_tls(daemon, tmp_path):
    cert, key = installed.certificate()
    (tmp_path / "token").write_text("0123456789abcdef\n")
    flags = "--token-file", tmp_path / "token", "--tls-cert", cert, "--tls-key", key
    with Daemon("--device", "cpu", *flags) as secure:
        fetch = f"fetch {QUERY} {SIZE}"
        assert "certificate" in last(f"open {secure.url}", fetch).message
        steps = fetch, "token fedcba9876543210", fetch, "token 0123456789abcdef", fetch
        data, results = probe(f"open {secure.url}", f"trust {cert}", *steps)
    assert [each.status for each in results[2::2]] == [DENIED, DENIED, OK]
    assert data == daemon.get(QUERY).body


def test_parent_and_child_share_at_once_over_one_connection():
    with ShareDaemon(device="cpu") as daemon:
        run(installed.build(PROGRAMS / "forked_shares.c"), daemon.socket)


def test_unix_socket(daemon):
    with tempfile.TemporaryDirectory() as folder, Daemon(listen=f"unix:{folder}/http") as local:
        assert succeed(f"open {local.url}", f"fetch {QUERY} {SIZE}")[0] == daemon.get(QUERY).body


def through(daemon, faults, *steps):
    with CuttingProxy(daemon, faults) as proxy:
        data, results = probe(f"open {proxy.url}", *steps)
    return proxy, data, results[-1]


def test_cut_stream_resumes_where_it_stopped(daemon):
    reply = daemon.get(QUERY)
    faults = [Fault(cut=1001), Fault(cut=0), Fault(status=503), Fault(cut=SIZE - 1002)]
    proxy, data, outcome = through(daemon, faults, f"fetch {QUERY} {SIZE}")
    assert (outcome.status, data) == (OK, reply.body)
    starts = [1001, 1001, 1001, SIZE - 1]
    assert proxy.ranges() == [None, *(f"bytes={start}-{SIZE - 1}" for start in starts)]
    for _, target, headers in proxy.requests[1:]:
        assert target == reply.headers["Content-Location"]
        assert headers["If-Range"] == reply.headers["ETag"]


@pytest.mark.parametrize(
    "faults",
    [
        [Fault(cut=0)],
        [Fault(cut=50_001)] * 15,
        [Fault(cut=1001), Fault(ignore_range=True)],
        [Fault(cut=0, stall=True)],
    ],
    ids=["before the first byte", "again and again", "range ignored", "stalled"],
)
def test_callback_gets_each_byte_once(daemon, faults):
    _, data, outcome = through(daemon, faults, "timeout 1", f"stream {QUERY} 7 900000")
    assert (outcome.status, outcome.message) == (OK, "")
    assert data == daemon.get(QUERY).body[7:900_007]


def test_random_seed_is_not_drawn_again_on_resuming(daemon):
    _, data, info = through(daemon, [Fault(cut=99)], "fetch shape=1000&seed=random 4000")
    assert data == daemon.get(f"shape=1000&seed={info.seed}").body


@pytest.mark.parametrize(
    ("later", "words"),
    [
        (Fault(cut=0), f"cut at byte 1001 of {SIZE}"),
        (Fault(headers={"ETag": '"x"'}), "other bytes"),
    ],
)
def test_stream_that_cannot_be_resumed_is_an_error(daemon, later, words):
    faults = itertools.chain([Fault(cut=1001)], itertools.repeat(later))
    _, data, outcome = through(daemon, faults, f"stream {QUERY} 0 end")
    assert outcome.status == CONNECTION and words in outcome.message
    assert data == daemon.get(QUERY).body[:1001]


def test_error_page_of_a_proxy(daemon):
    _, _, outcome = through(daemon, [Fault(status=502)], "fetch shape=4 16")
    assert (outcome.status, outcome.message) == (BUSY, "the server answered HTTP 502")


def test_shared_buffer_outlives_the_handle_of_its_connection(server):
    other = "shape=250,500&dtype=f64&order=F&seed=6"
    steps = f"share {QUERY}", "disconnect", "dump", f"refill {other}", "dump", "release"
    data, info = succeed(f"connect {server.socket}", *steps, env=standin_driver())
    assert data == server.get(QUERY).content + server.get(other).content
    assert (info.shape, info.dtype, info.seed, info.column_major) == ([250, 500], "float64", 6, 1)
    # The stand-in driver numbers the GPUs backwards.
    assert (info.device, info.gpu) == (("cuda:1", 0) if server.on_gpu else ("cpu", -1))
    assert server.shared_bytes() == 0


def test_refused_requests_leave_the_buffer(server):
    steps = "share shape=0", "dump", "release", "share shape=1e18", "share shape=4"
    steps += "refill shape=5", "refill shape=4" + "&" * 70_000, "dump"
    data, results = probe(f"connect {server.socket}", *steps, env=standin_driver())
    assert [each.status for each in results[1:]] == [OK, OK, OK, SPEC, OK, SPEC, SPEC, OK]
    assert "--max-shared-bytes" in results[4].message and results[6].field == "shape"
    assert data == server.get("shape=4").body


def test_gpu_is_idle_before_refill_and_closed_before_release(gpus, tmp_path):
    steps = "share shape=4", "dump", "refill shape=4", "release"
    succeed(f"connect {gpus.socket}", *steps, env=standin_driver(SPY_LOG=tmp_path / "log"))
    events = ["ask", "share", "synchronize", "refill", "synchronize", "close", "release"]
    assert (tmp_path / "log").read_text().split() == events


def test_gpu_that_this_process_cannot_see(gpus):
    env = standin_driver(STANDIN_HIDE_GPUS=1)
    failed = last(f"connect {gpus.socket}", "share shape=4", "dump", env=env)
    assert failed.status == UNAVAILABLE and "CUDA_VISIBLE_DEVICES" in failed.message
    eventually(gpus.shared_bytes, 0)


@pytest.mark.skipif(installed.has_real_driver(), reason="this host has NVIDIA's driver")
def test_cuda_is_needed_only_to_map_a_gpu_buffer(gpus):
    steps = "share shape=4&device=cpu", "dump", "release", "share shape=4", "dump"
    data, results = probe(f"connect {gpus.socket}", *steps)
    assert [each.status for each in results] == [OK] * 5 + [UNAVAILABLE]
    assert "libcuda.so.1" in results[-1].message and data == gpus.get("shape=4").body


def test_connection_over_the_limit_is_busy():
    with ShareDaemon("--max-connections", 1) as daemon:
        steps = f"connect {daemon.socket}", "share shape=4", "wait"
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command(steps), **pipes) as first:
            assert [result(first.stderr.readline()).status for _ in range(2)] == [OK, OK]
            outcomes = [last(*steps[:2]) for _ in range(50)]  # the refusal races the request
            first.communicate()
    assert {(each.status, "--max-connections" in each.message) for each in outcomes} == {
        (BUSY, True)
    }


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_daemon_that_dies_is_an_error(device):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with ShareDaemon(device=device) as daemon:
        expected = daemon.get("shape=4").content
        steps = f"connect {daemon.socket}", "share shape=4", "dump", "wait", "refill shape=4"
        arguments = command([*steps, "dump", "release"])
        with subprocess.Popen(arguments, env=standin_driver(), bufsize=0, **pipes) as client:
            assert [result(client.stderr.readline()).status for _ in range(3)] == [OK] * 3
            daemon.kill()
            data, lines = client.communicate(timeout=TIMEOUT)
    _, refill, _, release = map(result, lines.splitlines())
    for failed in (refill, release):
        assert failed.status == CONNECTION and "closed the share socket" in failed.message
    assert (client.returncode, data) == (0, expected * 2)


def test_the_in_process_example_reports_a_short_write():
    program = installed.build(ROOT / "examples" / "in_process.c", "tensorwell-engine")
    with open("/dev/full", "wb") as full:
        done = subprocess.run([program, "shape=4"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"standard output" in done.stderr
