"""--device, GPUs by UUID, and a driver that is not ready, on the stand-in's two GPUs."""

import os
import subprocess

import pytest
from harness import BUILD, STANDIN_DAEMON, TIMEOUT, Daemon

UUIDS = [f"GPU-{b * 4}-{b * 2}-{b * 2}-{b * 2}-{b * 6}" for b in ("a0", "a1")]
ABSENT = UUIDS[0].replace("a0", "07")


def refusal(*flags, **variables):
    command = [STANDIN_DAEMON, "--listen", "127.0.0.1:0", *flags]
    env = {**os.environ, **variables}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("listed", "gpus", "streams_from"),
    [
        ("auto", ["cuda:0", "cuda:1"], "cpu"),
        ("cpu,cuda", ["cuda:0", "cuda:1"], "cpu"),
        ("cuda:1", ["cuda:1"], "cuda:1"),
        ("cuda:1,0", ["cuda:1", "cuda:0"], "cuda:1"),
        (" CPU, cuda:1, ", ["cuda:1"], "cpu"),
        (f"{UUIDS[1].upper()},cuda:1", ["cuda:1"], "cuda:1"),
        (f"cpu,cuda:{UUIDS[0]}", ["cuda:0"], "cpu"),
        ("cpu", [], "cpu"),
    ],
)
def test_the_list_says_which_gpus_are_used(daemon, listed, gpus, streams_from):
    with Daemon(program=STANDIN_DAEMON, env={"TENSORWELL_DEVICE": listed}) as server:
        devices = server.request("GET", "/v1/info").json()["devices"]
        assert [device["name"] for device in devices] == ["cpu", *gpus]
        reply = server.get("shape=1e6")
        assert reply.headers["Tensor-Device"] == streams_from
        assert reply.content == daemon.get("shape=1e6").content
        for name in {"cuda:0", "cuda:1"} - set(gpus):
            assert server.get(f"shape=4&device={name}").status == 501


@pytest.mark.parametrize(
    ("listed", "status", "words"),
    [
        ("cuda:0,cuda:2", 1, "cannot use cuda:2: the last GPU here is cuda:1"),
        (f"cpu,{ABSENT}", 1, f"cannot use {ABSENT}: no GPU here has that UUID"),
        ("cuda:0,tpu", 2, "'tpu' is not auto, cpu, cuda"),
        ("GPU-a0a0a0a0", 2, "whole UUID"),
        ("0,1", 2, "cuda:N"),
        ("auto,cuda:0", 2, "auto stands alone"),
        ("cuda,cuda:0", 2, "every GPU"),
        (",", 2, "names no device"),
        ("cuda:" + ",".join(["0"] * 33), 2, "more than 32"),
    ],
)
def test_a_list_that_cannot_be_met_is_refused(listed, status, words):
    code, log = refusal("--device", listed)
    assert code == status and words in log


def test_a_spec_names_a_gpu_by_the_uuid_that_info_gives(standin):
    gpus = standin.request("GET", "/v1/info").json()["devices"][1:]
    assert [gpu["uuid"] for gpu in gpus] == UUIDS
    for gpu in gpus * 2:
        assert standin.get(f"shape=4&device={gpu['uuid']}").headers["Tensor-Device"] == gpu["name"]
    reply = standin.get(f"shape=4&device={ABSENT}")
    assert reply.status == 501 and f"there is no {ABSENT} here" in reply.json()["detail"]

    command = [BUILD / "bin" / "tensorwell", "get", "shape=4", "--server", standin.url]
    assert subprocess.check_output([*command, f"device={UUIDS[1]}"]) == standin.get("shape=4").body
    assert subprocess.run([*command, f"device={ABSENT}"], capture_output=True).returncode == 1


@pytest.mark.parametrize(
    ("version", "fault", "words"),
    [
        (0, "0 0", "no NVIDIA driver (libcuda.so.1); this build needs driver 580 (CUDA 13.0) or"),
        (
            12040,
            "0 0",
            "it is for CUDA 12.4, and this build, made with CUDA 13.2, needs driver 580",
        ),
        (13010, "1 100", "the NVIDIA driver, for CUDA 13.1, finds no GPU"),
        (13020, "9 209", "this build has no code for an sm_86 GPU"),
        (13020, "9 98", "this build has no code for an sm_86 GPU"),
        (13000, "9 222", "is for CUDA 13.0, and this build needs one for CUDA 13.2 or later on an"),
    ],
)
def test_a_refusal_names_what_was_found_and_what_is_needed(tmp_path, version, fault, words):
    env = {"STANDIN_DRIVER_VERSION": str(version), "STANDIN_FAULT_FILE": str(tmp_path / "fault")}
    (tmp_path / "fault").write_text(fault)
    code, log = refusal("--device", "cuda:0", **env)
    assert code == 1 and words in log

    (tmp_path / "fault").write_text(fault)
    with Daemon("--device", "auto", program=STANDIN_DAEMON, env=env) as server:
        assert server.get("shape=4").status == 200
        assert server.get("shape=4&device=cuda:0").status == 501
        assert words in server.log()


def test_a_driver_that_is_not_ready_stops_the_start(tmp_path):
    fault = tmp_path / "fault"
    fault.write_text("1 802 always")
    code, log = refusal(STANDIN_FAULT_FILE=str(fault))
    assert code == 1 and "not ready" in log and "CUDA error 802" in log and "--device" in log
    assert "listening" not in log

    fault.write_text("1 802 always")
    with Daemon("--device", "cpu", program=STANDIN_DAEMON, env={"STANDIN_FAULT_FILE": str(fault)}):
        assert fault.exists()  # CUDA was never called


@pytest.mark.parametrize("fault", ["1 999 always", "2 999 always", "2 220", "3 709"])
def test_a_gpu_that_keeps_failing_ends_the_daemon(tmp_path, fault):
    env = {"STANDIN_FAULT_FILE": str(tmp_path / "fault")}
    with Daemon("--device", "cpu,cuda:1", program=STANDIN_DAEMON, env=env) as server:
        (tmp_path / "fault").write_text(fault)
        assert server.get("shape=4&device=cuda").status == 503
        assert server.process.wait(TIMEOUT) == 1
        assert "cuda:1 has failed" in server.log()


def test_a_reply_names_the_gpu_that_auto_chose_for_it(daemon):
    costly = "shape=2e6&dist=poisson&rate=1000&dtype=int32&format=npy"
    with Daemon(program=STANDIN_DAEMON) as server:
        reply = server.get(costly)
        assert reply.headers["Tensor-Device"] == "cuda:0"
        assert reply.content == daemon.get(costly).content
        assert server.get(f"{costly}&slice=:10").headers["Tensor-Device"] == "cpu"
