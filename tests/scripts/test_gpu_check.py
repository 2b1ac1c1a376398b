"""scripts/gpu-check itself, rehearsed on the stand-in for CUDA."""

import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from urllib.parse import parse_qsl

import benchmarks
import pytest
from harness import BUILD, ROOT
from sharing import eventually

import tensorwell

sys.path.append(str(ROOT / "scripts" / "gpu_check"))

import check  # noqa: E402
import host  # noqa: E402
from steps import Step, run_together  # noqa: E402

MATRICES = {matrix.label: matrix for matrix in benchmarks.load("gpu_matrices").matrices(256)}


def gpu_check(*arguments, **env):
    env = os.environ | {"PYTHON": sys.executable, "TENSORWELL_BUILD": BUILD} | env
    command = [ROOT / "scripts" / "gpu-check", *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def rehearse(*arguments, **env):
    return gpu_check("--rehearse", "--time-limit=1200", *arguments, **env)


def verdicts(done):
    found = re.findall(r"^(passed|FAILED|skipped): (.*?) \(", done.stderr, re.M)
    return {title: verdict for verdict, title in found}


@pytest.mark.slow
def test_a_rehearsal_runs_every_step_and_prints_one_table():
    done = rehearse()
    assert done.returncode == 0, done.stderr
    two_users = "passed"
    if os.geteuid() != 0 or "needs CAP_SYS_PTRACE" in done.stderr:
        two_users = "skipped"
    assert verdicts(done) == {
        "The driver": "passed",
        "Every kind, against the CPU": "passed",
        "compute-sanitizer memcheck": "skipped",
        "compute-sanitizer initcheck": "skipped",
        "Pinned digests, HTTP, cuRAND and PyTorch": "passed",
        "Fills in the caller's process": "passed",
        "PyTorch's random calls under the mode": "skipped",
        "CUDA IPC": "passed",
        "CUDA IPC between two users": two_users,
        "A shared checkpoint": "passed",
        "Speeds": "passed",
    }
    caption, table = done.stdout.split("\n\n")
    assert caption.startswith("**A rehearsal, whose figures mean nothing.** Stand-in GPU")
    header, _, *rows = [line.strip("|").split("|") for line in table.splitlines()]
    cells = {row[0].strip(): dict(zip(header, row, strict=True)) for row in rows}
    for label, peer in [
        ("float8_e4m3fn normal", "`cudaMemset`"),
        ("bfloat16 normal, a column shard", "`cudaMemset`"),
        *((f"bfloat16 normal, {label}", "`cudaMemset`") for label in MATRICES),
        ("IPC refill, float32 normal", "`cudaMemset`"),
        ("HTTP from the GPU, float32 normal", "HTTP from the CPU"),
        ("HTTP under `auto`, float32 normal", "HTTP from the CPU"),
    ]:
        assert re.fullmatch(r" \d+\.\d\d ", cells[label][f" of {peer} "])


def test_a_peer_that_is_missing_is_stated_and_left_blank():
    done = rehearse("--rates", TENSORWELL_CURAND="/nonexistent/libcurand.so.10")
    assert verdicts(done) == {"The driver": "passed", "Speeds": "passed"}, done.stderr
    assert "SKIPPED cuRAND" in done.stderr
    assert re.search(r"^\| float32 normal \| \S+ \| \S+ \|  \|", done.stdout, re.M)


def gpu_rates(*fills):
    command = [Path(BUILD, "bench/gpu_rates-standin"), "1KiB", *fills]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_rate_counts_both_parts_and_no_padding():
    labels = "`mxfp8`", "`nvfp4`", "padded rows", "an unaligned shard", "an unaligned address"
    done = gpu_rates("memset", *(MATRICES[label].fill() for label in labels))
    counted = [int(line.split()[0]) for line in done.stdout.splitlines()]
    assert counted == [1024, 65536 + 2048, 32768 + 4096, 131072, 131072, 131072], done.stderr


@pytest.mark.parametrize(
    ("fill", "complaint"),
    [
        ("shape=4,4@0,16", "one stride for each axis"),
        ("shape=4,4@0,16,4,4", "one stride for each axis"),
        ("shape=4,4@0,4,4", "overlap"),
        ("shape=4 shape=4 shape=4", "at most 2"),
        ("memcpy", "no fill 'memcpy'"),
    ],
)
def test_a_fill_that_cannot_be_timed(fill, complaint):
    done = gpu_rates(fill)
    assert (done.returncode, done.stdout) == (1, "") and complaint in done.stderr


@pytest.fixture(scope="module")
def gpu_torch():
    pytest.importorskip("torch")
    return benchmarks.load("gpu_torch")


@pytest.mark.slow
@pytest.mark.parametrize("label", [label for label, matrix in MATRICES.items() if matrix.quant])
def test_pytorchs_quantisers_give_our_bytes(gpu_torch, label):
    torch, matrix = gpu_torch.torch, MATRICES[label]
    source = torch.empty(matrix.side, matrix.side, dtype=torch.bfloat16)
    tensorwell.fill(source, dist="normal")
    theirs = gpu_torch.quantiser(matrix.quant, "cpu")(source)
    for part, query in zip(theirs, matrix.queries(), strict=True):
        ours = tensorwell.tensor(**dict(parse_qsl(query)))
        assert part.view(torch.uint8).numpy().tobytes() == ours.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("label", MATRICES)
def test_pytorch_writes_as_many_bytes_as_we_do(gpu_torch, label):
    matrix = MATRICES[label]
    written = sum(tensor.nbytes for tensor in gpu_torch.matrix_fill(matrix, "cpu")())
    assert written == int(gpu_rates(matrix.fill()).stdout.split()[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "strides", "offset", "zeros"),
    [
        ("`sparsity=0.5`", (256, 1), 0, 0.5),
        ("`triangle=lower`", (256, 1), 0, 0.5),
        ("padded rows", (320, 1), 0, 0),
        ("a transposed destination", (1, 256), 0, 0),
        ("`order=F`", (1, 256), 0, 0),
        ("an unaligned shard", (256, 1), 0, 0),
        ("an unaligned address", (256, 1), 1, 0),
    ],
)
def test_pytorch_fills_the_same_kind_of_matrix(gpu_torch, label, strides, offset, zeros):
    gpu_torch.torch.manual_seed(0)
    (x,) = gpu_torch.matrix_fill(MATRICES[label], "cpu")()
    assert (x.stride(), x.storage_offset()) == (strides, offset)
    assert (x == 0).double().mean().item() == pytest.approx(zeros, abs=0.01)
    assert x[x != 0].double().std().item() == pytest.approx(1, abs=0.02)
    assert x.equal(x.tril()) == (label == "`triangle=lower`")


@pytest.mark.slow
def test_each_drawn_row_has_pytorch_beside_it(gpu_torch, monkeypatch):
    table = benchmarks.load("gpu_table")
    monkeypatch.setattr(gpu_torch.torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(gpu_torch.torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(gpu_torch, "rate", lambda make: gpu_torch.best_rate(make("cpu")))
    _, rates = table.torch_rates(1024, 128)
    ours = defaultdict(float)
    rows = table.matrix_rows(128, ours, rates)
    assert [row.peers["PyTorch"] > 0 for row in rows] == [True] * len(MATRICES)
    alone = [kind.dist for kind in table.FILLED if "PyTorch" not in table.peers(kind, ours, rates)]
    assert alone == ["bits", "range"]


@pytest.mark.parametrize(("code", "cause"), [(35, "needs driver 580"), (802, "error 802")])
def test_a_driver_that_is_old_or_not_ready_is_a_failure(tmp_path, code, cause):
    (tmp_path / "fault").write_text(f"1 {code}")
    done = rehearse(STANDIN_FAULT_FILE=tmp_path / "fault")
    assert (done.returncode, done.stdout, verdicts(done)) == (1, "", {"The driver": "FAILED"})
    assert cause in done.stderr


@pytest.mark.skipif(host.has_gpu(Path("/")), reason="this host has a GPU")
def test_without_a_gpu_it_is_a_skip():
    done = gpu_check()
    assert (done.returncode, done.stdout) == (77, "")
    assert "no NVIDIA GPU" in done.stderr


def test_arguments():
    assert "--emulated" in gpu_check("--help").stdout
    assert gpu_check("--rehears").returncode == 2


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("vendor", "kind", "is_gpu"),
    [("0x10de", "0x030200", True), ("0x10de", "0x040300", False), ("0x1002", "0x030000", False)],
)
def test_a_card_without_its_driver_is_still_a_gpu(tmp_path, vendor, kind, is_gpu):
    write(tmp_path / "sys/bus/pci/devices/0000:17:00.0/vendor", f"{vendor}\n")
    write(tmp_path / "sys/bus/pci/devices/0000:17:00.0/class", f"{kind}\n")
    assert host.has_gpu(tmp_path) == is_gpu
    write(tmp_path / "dev/nvidiactl")
    assert host.has_gpu(tmp_path)


@pytest.mark.parametrize("folder", ["site/nvidia/cu13/lib", "site/nvidia/curand/lib", "conda/lib"])
def test_it_finds_pips_and_condas_curand(tmp_path, folder):
    places = [tmp_path / "site"], [tmp_path / "conda"]
    assert host.find_curand(*places) is None
    library = write(tmp_path / folder / "libcurand.so.10")
    assert host.find_curand(*places) == library


def test_a_bundle_from_other_sources_is_stale(tmp_path):
    bundle = tmp_path / "bundle"
    assert not check.is_current(bundle)
    subprocess.run([ROOT / "scripts/gpu-bundle", "--standin", bundle], check=True)
    assert check.is_current(bundle)
    digests = bundle / "sources.sha256"
    digests.write_text(re.sub(r"\w+(?=  kernels/cuda/kernels.cu)", "0" * 64, digests.read_text()))
    assert not check.is_current(bundle)


def test_the_deadline_ends_a_step_and_its_children(tmp_path):
    child = tmp_path / "child"
    hangs = Step("hangs", ["sh", "-c", f"sleep 1000 & echo $! >{child}; wait"])

    def steps():
        yield hangs
        eventually(lambda: child.exists() and child.read_text().endswith("\n"), True)

    (outcome,) = run_together(steps(), deadline=time.monotonic())
    assert outcome.verdict == "FAILED" and "out of time" in outcome.note
    its_folder = Path(f"/proc/{int(child.read_text())}/cwd")  # gone from a zombie too
    eventually(its_folder.exists, False)


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ('shift 4; exec "$@"', "passed"),
        ("echo '========= Invalid __global__ write'; exit 1", "FAILED"),
        ("echo '========= Error: Device not supported.'; exit 1", "skipped"),
    ],
)
def test_the_sanitizers_verdict(tmp_path, monkeypatch, script, verdict):
    write(tmp_path / "compute-sanitizer", f"#!/bin/sh\n{script}\n").chmod(0o755)
    write(tmp_path / "libexec/test_kernels", '#!/bin/sh\n[ "$1" = --small ]\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    step = check.sanitizer_step("memcheck", tmp_path, rehearsal=False)
    assert [outcome.verdict for outcome in run_together([step], float("inf"))] == [verdict]


@pytest.mark.skipif(host.has_gpu(Path("/")), reason="this host has a GPU")
def test_gpu_tests_without_a_gpu_are_a_skip_and_not_a_pass(tmp_path):
    step = check.pytest_step("IPC", "test_ipc.py", tmp_path)
    (outcome,) = run_together([step], float("inf"))
    assert outcome.verdict == "skipped" and "no GPU" in outcome.output
