"""`tensorwell get`, in its own process and with --server."""

import contextlib
import io
import itertools
import json
import os
import pty
import re
import resource
import select
import shlex
import signal
import stat
import subprocess
import tempfile

import installed
import numpy as np
import pytest
from harness import BUILD, TENSORWELL, TIMEOUT, Daemon
from proxy import CuttingProxy, Fault
from sharing import eventually

SPEC = "shape=300,500", "dist=normal", "seed=9"
QUERY = "&".join(SPEC)
ENDLESS = "shape=1e11", "dist=truncated_normal", "dtype=f64"


def tensorwell(*arguments, program=TENSORWELL, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([program, *arguments], timeout=TIMEOUT, check=False, **options)


def output_of(*arguments, **options):
    done = tensorwell(*arguments, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def assert_fails(done, code, words):
    assert done.returncode == code and not done.stdout, done
    assert re.fullmatch(rf"tensorwell: .*{re.escape(words)}.*\n", done.stderr.decode()), done.stderr


@contextlib.contextmanager
def started(*arguments, **options):
    with subprocess.Popen([TENSORWELL, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(params=["local", "server"])
def get(request, daemon):
    """The start of the command line."""
    return ["get", *(["--server", daemon.url] if request.param == "server" else [])]


class Terminal(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self._screen, self.fd = pty.openpty()
        self.callback(os.close, self._screen)
        self.callback(os.close, self.fd)
        self.text = ""

    def read(self, wait=0):
        """All that has been shown."""
        while select.select([self._screen], [], [], wait)[0]:
            self.text += os.read(self._screen, 1 << 16).decode()
            wait = 0
        return self.text

    def finish(self, process):
        """A terminal passes output on with a delay, so a last mark tells when it has all come."""
        while process.poll() is None:
            self.read(0.01)
        os.write(self.fd, b"\0")
        eventually(lambda: self.read().endswith("\0"), True)
        assert process.returncode == 0, self.text
        return self.text[:-1].replace("\r\n", "\n")


def on_terminal(*arguments):
    with Terminal() as terminal, started(*arguments, stdout=terminal.fd, stderr=terminal.fd) as it:
        return terminal.finish(it)


def test_pipe_gets_the_http_bytes(daemon, get):
    expected = daemon.get(QUERY).content
    assert output_of(*get, *SPEC) == output_of(*get, *SPEC, "-o", "-") == expected
    part = output_of(*get, *SPEC, "slice=-7:,::3", "order=F", "format=npy")
    assert np.array_equal(np.load(io.BytesIO(part)), daemon.get(QUERY).array()[-7:, ::3])


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("x.npy", "npy"),
        ("x.NPY", "npy"),
        ("x.safetensors", "safetensors"),
        ("x.json", "json"),
        ("x.pb", "protobuf"),
        ("x.bin", "raw"),
        ("x.npy.part", "raw"),
        ("npy", "raw"),
    ],
)
def test_extension_picks_the_format(daemon, get, tmp_path, name, format):
    assert output_of(*get, "shape=3,4", "name=a b&c", "-o", name, cwd=tmp_path) == b""
    expected = daemon.get({"shape": (3, 4), "name": "a b&c", "format": format}).content
    assert (tmp_path / name).read_bytes() == expected
    assert os.listdir(tmp_path) == [name]


def test_format_key_outranks_the_extension(daemon, tmp_path):
    output_of("get", "-o", tmp_path / "x.npy", *SPEC, "format=raw")
    assert (tmp_path / "x.npy").read_bytes() == daemon.get(QUERY).body


@pytest.mark.parametrize("keys", ["generator=jax", "stream=1"])
def test_another_format_for_the_url_of_a_labelled_file(get, keys):
    url = f"/v1/tensor?shape=4&{keys}&name=q&format=safetensors"
    assert output_of(*get, url, "format=raw") == output_of("get", "shape=4", keys)


def test_random_seed_is_printed(daemon, get):
    done = tensorwell(*get, "shape=64", "seed=random")
    seed = re.fullmatch(rb"tensorwell: seed=(\d+)\n", done.stderr)[1].decode()
    assert (
        daemon.get("shape=64").content != done.stdout == daemon.get(f"shape=64&seed={seed}").content
    )


def test_gpu_gives_the_same_bytes(daemon, standin):
    expected, program = daemon.get(QUERY).content, BUILD / "tests" / "tensorwell-standin"
    assert output_of("get", *SPEC, "--device", "cuda:1", program=program) == expected
    assert output_of("get", *SPEC, "device=cuda:1", "--server", standin.url) == expected
    assert_fails(tensorwell("get", *SPEC, "device=cuda:2", "--server", standin.url), 1, "no cuda:2")


@pytest.mark.parametrize(
    "line", ["get shape=6e8 -o /dev/null", "bench shape=1e5", "verify /dev/null shape=6e8"]
)
def test_no_gpu_is_touched_unless_asked_for(tmp_path, line):
    def touches_gpu(*arguments, **variables):
        (asked := tmp_path / "asked").write_text("0 0")  # the stand-in's first call removes it
        env = os.environ | {"STANDIN_FAULT_FILE": str(asked)} | variables
        tensorwell(*arguments, program=BUILD / "tests" / "tensorwell-standin", env=env)
        return not asked.exists()

    assert not touches_gpu(*line.split())
    small = line.replace("6e8", "4").split()
    assert touches_gpu(*small, TENSORWELL_DEVICE="cuda")
    assert not touches_gpu(*small, "--device=auto", TENSORWELL_DEVICE="cuda")


def test_the_engines_variables_count(daemon):
    def threads(*flags):
        with started("get", *ENDLESS, *flags, stdout=subprocess.PIPE, env=env) as process:
            process.stdout.read(64 << 20)
            return len(os.listdir(f"/proc/{process.pid}/task"))

    env = os.environ | {"TENSORWELL_THREADS": "5", "TENSORWELL_CPU_ISA": "scalar"}
    assert threads() == threads("--threads=5") > threads("--threads=1")
    assert b"(scalar)" in output_of("bench", "shape=1e5", env=env)
    assert output_of("get", *SPEC, "--server", daemon.url, env=env) == daemon.get(QUERY).body
    for command in ("get", "checkpoint", "write", "verify"):
        done = tensorwell(command, env=env | {"TENSORWELL_THREADS": "many"})
        assert_fails(done, 2, "TENSORWELL_THREADS")


@pytest.mark.parametrize("control", ["\033", "\x9b", "\r", "\n"])
def test_users_text_stays_text(tmp_path, control):
    name = f"a{control}[31m"
    (tmp_path / "m.json").write_text(json.dumps({"tensors": {name: {"shape": "bad"}}}))
    (tmp_path / "w.json").write_text(json.dumps({"rules": [{"match": name}], "tensors": {}}))
    for arguments in (
        [name],
        ["ls", name],
        ["ls", "m.json"],
        ["ls", "w.json"],
        ["get", f"--{name}"],
        ["verify", name, "shape=1"],
        ["get", "shape=1", "-o", f"{name}/x"],
    ):
        lines = tensorwell(*arguments, cwd=tmp_path).stderr.decode()
        assert "a?[31m" in lines and lines.replace("\n", "").isprintable(), arguments


def test_help_has_examples_that_work(daemon, tmp_path):
    overview, text = output_of("--help").decode(), output_of("get", "--help").decode()
    assert "get" in overview and "Examples:" in overview
    info = daemon.request("GET", "/v1/info").json()
    for word in (*info["dtypes"], *info["generators"]["philox"]["distributions"], "--server"):
        assert word in text
    examples = re.findall(r"^  tensorwell (get [^|\n]*)", text, re.M)
    assert len(examples) >= 3
    for example in examples:
        example = example.replace("http://127.0.0.1:7470", daemon.url).replace("=1e9", "=1e3")
        output_of(*shlex.split(example), cwd=tmp_path)


def test_no_command_is_misuse():
    done = tensorwell()
    assert (done.returncode, done.stdout) == (2, b"") and done.stderr.startswith(b"Usage:")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fetch shape=4", "'fetch' is not a command"),
        ("get", "shape"),
        ("get shape", "write shape=VALUE"),
        ("get shape=4 colour=red", "colour: is not a key"),
        ("get shape=4 dist=normal low=1", "low"),
        ("get shape=4 --colour", "--colour"),
        ("get shape=4 -o", "-o"),
        ("get shape=4 --threads many", "many"),
        ("get shape=4 --token-file token", "needs --server"),
        ("get shape=4 --server unix:none --threads 1", "do not go with --server"),
        ("get shape=4 --server ftp://127.0.0.1", "is not an http://"),
        ("get shape=2e6 -o x.json", "json"),
    ],
)
def test_misuse_exits_with_2(tmp_path, line, words):
    assert_fails(tensorwell(*line.split(), cwd=tmp_path), 2, words)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("get shape=4 -o missing/x", "cannot write missing/x: No such file"),
        ("get shape=4 -o .", "Is a directory"),
        ("get shape=4 -o x device=cuda:99", "cuda"),
        ("get shape=4 -o x --server unix:none", "cannot reach unix:none"),
    ],
)
def test_failure_exits_with_1(tmp_path, line, words):
    done = tensorwell(*line.split(), cwd=tmp_path)
    done.stderr = done.stderr.replace(b"CUDA", b"cuda")
    assert_fails(done, 1, words)
    assert os.listdir(tmp_path) == []


def test_token_over_tls_and_unix_socket(daemon, tmp_path):
    cert, key = installed.certificate()
    token = tmp_path / "token"
    token.write_text("0123456789abcdef\n")
    expected, env = daemon.get(QUERY).content, os.environ | {"SSL_CERT_FILE": str(cert)}
    with Daemon("--token-file", token, "--tls-cert", cert, "--tls-key", key) as secure:
        get = "get", *SPEC, "--server", secure.url
        assert output_of(*get, "--token-file", token, env=env) == expected
        assert output_of(*get, env=env | {"TENSORWELL_TOKEN": token.read_text()}) == expected
        assert_fails(tensorwell(*get, env=env), 1, "token")
    with tempfile.TemporaryDirectory() as folder, Daemon(listen=f"unix:{folder}/http") as local:
        assert output_of("get", *SPEC, "--server", local.url) == expected


def test_cut_stream_is_resumed_or_leaves_the_old_file(daemon, tmp_path):
    path, expected = tmp_path / "x.npy", daemon.get(f"{QUERY}&format=npy").content
    with CuttingProxy(daemon, [Fault(cut=5), Fault(cut=100_001)]) as proxy:
        output_of("get", *SPEC, "--server", proxy.url, "-o", path)
    assert (len(proxy.requests), path.read_bytes()) == (3, expected)
    faults = itertools.chain([Fault(cut=1000)], itertools.repeat(Fault(cut=0)))
    with CuttingProxy(daemon, faults) as proxy:
        done = tensorwell("get", "shape=1000", "--server", proxy.url, "-o", path)
    assert_fails(done, 1, "cut at byte 1000")
    assert (os.listdir(tmp_path), path.read_bytes()) == (["x.npy"], expected)


def test_file_keeps_its_mode_and_its_links(daemon, tmp_path):
    path, link = tmp_path / "x", tmp_path / "link"
    output_of("get", "shape=4", "-o", path, umask=0o027)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path.chmod(0o604)
    link.symlink_to("x")
    output_of("get", *SPEC, "-o", link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o604
    assert path.read_bytes() == daemon.get(QUERY).body


def test_full_disk(get):
    with open("/dev/full", "wb") as full:
        assert_fails(tensorwell(*get, *SPEC, stdout=full), 1, "standard output: No space left")
        assert_fails(tensorwell(*get, *SPEC, "-o", "/dev/fd/1", stdout=full), 1, "No space left")


def test_write_that_fails_halfway_leaves_the_old_file(get, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    (tmp_path / "x").write_text("old")
    done = tensorwell(*get, *SPEC, "-o", "x", "--force", cwd=tmp_path, preexec_fn=limit_files)
    assert_fails(done, 1, "cannot write x: File too large")
    assert (os.listdir(tmp_path), (tmp_path / "x").read_text()) == (["x"], "old")


def test_closed_pipe_ends_quietly(daemon, get):
    with started(*get, *ENDLESS, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(800) == daemon.get("&".join(ENDLESS) + "&slice=:100").body
        process.stdout.close()
        assert (process.wait(TIMEOUT), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_signal_in_mid_write_leaves_the_old_file(daemon, tmp_path, number):
    def written():
        return sum(path.stat().st_size for path in tmp_path.iterdir())

    def undo_nohup():
        for each in (signal.SIGINT, signal.SIGHUP):
            signal.signal(each, signal.SIG_DFL)

    (tmp_path / "x").write_text("old")
    with CuttingProxy(daemon, [Fault(cut=1000, stall=True)]) as proxy:
        arguments = "get", *SPEC, "--server", proxy.url, "-o", tmp_path / "x", "--force"
        with started(*arguments, preexec_fn=undo_nohup) as process:
            eventually(written, 1003)
            process.send_signal(number)
            assert process.wait(TIMEOUT) == -number
    assert (tmp_path / "x").read_text() == "old"
    assert number == signal.SIGKILL or os.listdir(tmp_path) == ["x"]


def test_preview_shows_corners_statistics_and_a_histogram(daemon, get):
    values = daemon.get(QUERY).array().astype(np.float64)
    title, *lines = on_terminal(*get, *SPEC, "order=F").splitlines()
    assert title.startswith("float32 normal [300, 500], 600000 bytes")
    assert lines[3].split() == ["..."]
    corners = [line.replace("...", "").split() for line in lines[:3] + lines[4:7]]
    edges = [0, 1, 2, -3, -2, -1]
    np.testing.assert_allclose(np.array(corners, float), values[np.ix_(edges, edges)], rtol=1e-4)
    assert lines[7].split()[::2] == ["min", "max", "mean", "stddev"]
    expected = values.min(), values.max(), values.mean(), values.std()
    np.testing.assert_allclose(np.array(lines[7].split()[1::2], float), expected, rtol=1e-5)
    assert [int(line.split()[-1]) for line in lines[8:]] == list(np.histogram(values, 10)[0])


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("shape=1e9,1e9 dtype=bf16", "in a sample of"),
        ("shape= dist=constant value=7 dtype=int8", "min 7  max 7  mean 7  stddev 0"),
        ("shape=5,0", "[5, 0], 0 bytes"),
        ("shape=2 dist=constant value=nan", "2 values are not finite"),
        (f"shape=1 dist=constant dtype=uint64 value={2**64 - 1}", str(2**64 - 1)),
        ("shape=2 dist=range start=3 dtype=complex64", "+0j"),
        ("shape=1 dist=list values=-1.5,6 dtype=e2m1_x2", "min -1.5  max 6"),
        ("shape=1 dist=list values=-6,6 dtype=e2m1_x2", "           0 |"),
        ("shape=1e6,1048576 quant=int8 part=scales", "float32 uniform [1000000, 1]"),
        ("shape=2 dist=range format=json", '"data"'),
    ],
)
def test_preview_of_unusual_tensors(get, spec, words):
    assert words in on_terminal(*get, *spec.split())


def test_long_write_shows_progress_and_then_clears_it():
    arguments = "get", "shape=2e8", "dist=constant"
    with (
        Terminal() as terminal,
        started(*arguments, stdout=subprocess.PIPE, stderr=terminal.fd) as process,
    ):
        while "left" not in terminal.read(0.02):  # a slow reader makes it long
            assert process.stdout.read(1 << 18)
        process.stdout.close()
        text = terminal.finish(process)
    assert re.match(r"\r\[[# ]{30}\] +\d+% of 800 MB, [\d.]+ GB/s, \d+ s left", text)
    assert text.endswith("\r\033[K")


@pytest.mark.parametrize(
    ("program", "device"), [(TENSORWELL, "cpu"), (BUILD / "tests" / "tensorwell-standin", "cuda:1")]
)
def test_bench_gives_both_rates_and_names_the_device(program, device):
    command = [program, "bench", "shape=1e5", "dtype=float64", "dist=bits", f"device={device}"]
    words = subprocess.check_output(command, text=True).split()
    assert float(words[0]) == pytest.approx(8 * float(words[2]), abs=0.05)
    assert words[5] == device
    assert subprocess.run([program, "bench", "shape=0"], check=False).returncode == 2
