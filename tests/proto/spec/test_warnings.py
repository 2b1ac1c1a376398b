"""What is legal but probably a mistake: specs, file names and variables."""

import os
import random
import re
import socket
import subprocess
from collections import Counter

import pytest
from checkpoints import cli
from harness import TENSORWELL, TENSORWELLD, TIMEOUT, Daemon
from messages import BufferReply, BufferRequest
from sharing import ShareDaemon

DOUBTFUL = {
    "dtype=int32 dist=normal stddev=0.02": "stddev: all or nearly all values round to 0 in int32",
    "low=-1 high=1 int_scale=0": "int_scale: all or nearly all values become 0",
    "dist=normal stddev=0.02 int_scale=2": "int_scale:",
    "dtype=f16 dist=normal stddev=1e-9": "stddev:",
    "dtype=f16 dist=normal stddev=1e-9 generator=tensorflow mean=1": "stddev:",
    "dtype=bf16 dist=truncated_normal mean=100 stddev=0.01": "round to 100 in bfloat16",
    "dtype=f16 low=1000 high=1000.5": "high:",
    "dtype=int64 dist=exponential rate=100": "rate:",
    "dtype=e4m3 dist=lognormal mean=-20": "round to 0",
    "dtype=f16 dist=lognormal mean=1000": "outside float16, and become 65504",
    "dtype=f16 dist=normal mean=-1e5 generator=torch-cpu": "outside float16, and become -inf",
    "dtype=int8 dist=normal stddev=1000": "outside int8",
    "dtype=uint8 dist=normal": "use a signed dtype",
    "dist=randint high=1": "high: it is excluded, so every value is 0",
    "dist=bernoulli p=1e-12": "p:",
    "dtype=f16 dist=constant value=1e-10": "value:",
    "dtype=bf16 dist=range start=1e6": "step:",
    "dist=range start=16777200": "dtype: values of this range may repeat in float32",
    "dtype=f16 dist=linear offset=1 delta_row=1e-6": "delta_row:",
}
INTENDED = [
    "",
    "dtype=bool",
    "dtype=uint8",
    "dtype=f16 dist=bits",
    "dtype=int32 dist=normal",
    "dtype=int8 dist=normal stddev=64",
    "dtype=uint8 dist=normal mean=128 stddev=64",
    "dtype=uint8 dist=exponential",
    "dtype=e4m3 dist=normal stddev=0.02",
    "dtype=bf16 dist=normal mean=1 stddev=0.02",
    "dtype=f64 low=-1e308 high=1.7e308",
    "dtype=f16 low=-65504 high=65504",
    "dist=truncated_normal low=5",
    "dist=normal stddev=0 mean=1",
    "dist=normal stddev=1e-30",
    "low=2 high=2",
    "low=-2 high=2 int_scale=0",
    "dist=randint high=2",
    "dist=bernoulli p=0",
    "dist=bernoulli p=1",
    "dist=bernoulli p=1e-6",
    "dist=constant value=0.1 dtype=bf16",
    "dist=constant value=nan",
    "dist=constant value=-inf",
    "dist=range step=0",
    "dist=range dtype=bf16",
    "dist=range start=16777200 dtype=f32",
    "dist=range start=16777216 step=-1",
    "dist=linear offset=3",
]


def query(spec):
    return "&".join(["shape=8,8", *spec.split()])


@pytest.mark.parametrize("spec", DOUBTFUL)
def test_a_doubtful_spec_gets_one_warning(daemon, spec):
    reply = daemon.get(query(spec))
    [warning] = reply.headers.get_all("Tensor-Warning")
    assert DOUBTFUL[spec] in warning and "; " in warning and warning.isascii()
    for flags in ([], ["--server", daemon.url]):
        done = cli("get", query(spec), *flags)
        assert (done.stdout, done.stderr.decode()) == (
            reply.content,
            f"tensorwell: warning: {warning}\n",
        )


def test_a_long_range_is_fine_where_its_dtype_is_no_choice(daemon, tmp_path):
    assert (
        daemon.get("shape=1e7,128&dist=range&slice=0&quant=int8").headers["Tensor-Warning"] is None
    )
    keys = "dist=range", "start=16777200"
    assert b"may repeat" in cli("get", "shape=64", *keys, "-o", tmp_path / "x.npy").stderr
    assert cli("verify", tmp_path / "x.npy", *keys).stderr == b""


def test_verify_and_bench_warn_too():
    spec = "shape=4", "int_scale=0"
    made = cli("get", *spec)
    assert b"warning: int_scale" in made.stderr
    assert cli("verify", "-", *spec, input=made.stdout).stderr == made.stderr
    assert cli("bench", *spec, "--device", "cpu").stderr == made.stderr


@pytest.mark.parametrize("spec", INTENDED)
def test_an_intended_spec_gets_none(daemon, spec):
    reply = daemon.get(query(spec))
    assert (reply.status, reply.headers["Tensor-Warning"]) == (200, None)


def test_warnings_agree_with_the_values(daemon):
    choose, warned = random.Random(1), 0
    for _ in range(400):
        scale = 10 ** choose.uniform(-10, 6)
        centre = choose.choice([0, 1, -3.3, 100])
        spec = choose.choice(
            [
                {"dist": "normal", "mean": centre, "stddev": scale},
                {"dist": "lognormal", "mean": centre / 10, "stddev": min(scale, 3)},
                {"dist": "exponential", "rate": 1 / scale},
            ]
        )
        spec |= {"shape": 4000, "dtype": choose.choice(["int8", "uint16", "float16", "float32"])}
        spec |= {"int_scale": choose.choice([-1, -1, 0, 4])}
        reply = daemon.get(spec)
        commonest = max(Counter(reply.array().tolist()).values()) / 4000
        warning = reply.headers["Tensor-Warning"]
        if warning is None:
            assert commonest < 0.99, spec
        else:
            assert commonest > (0.22 if "quarter" in warning else 0.93), (spec, warning)
            warned += 1
    assert 50 < warned < 350


def test_the_share_socket_warns():
    with ShareDaemon() as daemon, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as peer:
        peer.settimeout(TIMEOUT)
        peer.connect(daemon.socket)
        for spec in ("shape=4&int_scale=0", "shape=4"):
            message = BufferRequest(operation=BufferRequest.SHARE, query=f"/v1/tensor?{spec}")
            peer.send(message.SerializeToString())
            reply = BufferReply.FromString(peer.recv(65536))
            assert reply.bytes == 16
            assert reply.warnings == daemon.get(spec).headers.get_all("Tensor-Warning", [])


def warnings_under(program, variables):
    env = os.environ | {f"TENSORWELL_{name}": value for name, value in variables.items()}
    done = subprocess.run(
        [program, "--version"], env=env, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == 0
    return done.stderr


@pytest.mark.parametrize("program", [TENSORWELL, TENSORWELLD])
@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("THREDS", "TENSORWELL_THREADS?"),
        ("listen", "TENSORWELL_LISTEN?"),
        ("TOKEN_FIL", "TENSORWELL_TOKEN_FILE?"),
        ("DEVICES", "TENSORWELL_DEVICE?"),
        ("MAX_SHARED_BYTE", "TENSORWELL_MAX_SHARED_BYTES?"),
        ("QUUX", "--help"),
    ],
)
def test_an_unknown_variable(program, name, hint):
    [line] = warnings_under(program, {name: "secret"}).splitlines()
    assert f"warning: TENSORWELL_{name} is unknown" in line and line.endswith(hint)
    assert "secret" not in line


def test_known_variables():
    text = subprocess.check_output([TENSORWELLD, "--help"], text=True, timeout=TIMEOUT)
    options = set(re.findall(r"^  --([a-z0-9-]+)", text, re.M)) - {"version"}
    names = [option.upper().replace("-", "_") for option in options]
    assert "LISTEN" in names
    names += ["CURAND", "BUILD", "BIN", "SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT_7470_TCP_ADDR"]
    others = {"PORT": "tcp://127.0.0.1:7470", "EMPTY": ""}
    assert warnings_under(TENSORWELL, dict.fromkeys(names, "1") | others) == ""


def test_the_daemon_serves_despite_an_unknown_variable():
    with Daemon("--device", "cpu", env={"TENSORWELL_PORT": "80"}) as daemon:
        assert daemon.get("shape=1").status == 200
        assert daemon.log().count("TENSORWELL_PORT is unknown") == 1
