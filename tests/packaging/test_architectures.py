"""Which GPU architectures a build compiles for, and which of those builds can be packed."""

import os
import re
import shutil
import subprocess

import pytest
from harness import ROOT, TIMEOUT

CUDA_13 = "75 80 86 87 88 89 90 100 110 103 120 121"  # in nvcc's own order
CUDA_12 = "50 52 60 61 70 75 80 86 87 89 90"
CUDA_12_9 = f"{CUDA_12} 100 101 103 120 121"
JETSONS = {87, 110}


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def choose(folder, function, known):
    """Calls a function of architectures.cmake, with nothing on the PATH but `folder`."""
    nvcc = program(folder / "nvcc", f"printf 'sm_%s\\n' {known}")
    script = folder / "choose.cmake"
    script.write_text(
        f"""cmake_minimum_required(VERSION 3.22)
        include("{ROOT}/cmake/architectures.cmake")
        {function}(chosen)
        message("${{chosen}}")"""
    )
    command = [shutil.which("cmake"), f"-DCMAKE_CUDA_COMPILER={nvcc}", "-P", script]
    done = subprocess.run(
        command, env={"PATH": folder}, capture_output=True, text=True, timeout=TIMEOUT, check=True
    )
    return done.stderr.strip()


@pytest.mark.parametrize(
    ("known", "capabilities", "chosen"),
    [
        (CUDA_13, "9.0 9.0 9.0", "90-real"),
        (CUDA_13, "8.6 10.3", "86-real;103-real"),
        (CUDA_13, "10.7", "103"),
        (CUDA_13, "13.0", "121"),
        (CUDA_12, "12.0", "90"),
        (CUDA_13, "6.1 8.9", "89-real"),
        (CUDA_12, "7.0", "75"),
        (CUDA_13, "[N/A]", "75"),
    ],
)
def test_the_hosts_gpus(tmp_path, known, capabilities, chosen):
    program(tmp_path / "nvidia-smi", f"set -f; printf '%s\\n' {capabilities}")
    assert choose(tmp_path, "host_architectures", known) == chosen


@pytest.mark.slow
@pytest.mark.parametrize(
    "smi",
    [None, "echo 'NVML library version: 580.9'; exit 18", "exec /bin/sleep 1000"],
    ids=["absent", "failing", "hanging"],
)
def test_without_an_answer_it_is_the_oldest_with_its_ptx(tmp_path, smi):
    if smi:
        program(tmp_path / "nvidia-smi", smi)
    assert choose(tmp_path, "host_architectures", CUDA_13) == "75"


def code_for(gpu, chosen):
    """What a driver takes: the nearest machine code of the GPU's family, else the nearest PTX."""
    machine = [int(each.split("-")[0]) for each in chosen if not each.endswith("-virtual")]
    ptx = [int(each.split("-")[0]) for each in chosen if not each.endswith("-real")]
    oldest = gpu if gpu in JETSONS else gpu // 10 * 10
    if fitting := [number for number in machine if oldest <= number <= gpu]:
        return f"sm_{max(fitting)}"
    return f"compute_{max(number for number in ptx if number <= gpu)}"


@pytest.mark.parametrize("known", [CUDA_12_9, CUDA_13], ids=["12.9", "13"])
def test_all_has_code_for_every_gpu(tmp_path, known):
    chosen = choose(tmp_path, "all_architectures", known).split(";")
    expected = {
        75: "sm_75",
        80: "sm_80",
        86: "sm_80",
        87: "compute_80",
        89: "sm_89",
        90: "sm_90",
        100: "sm_100",
        103: "sm_100",
        110: "compute_90",
        120: "sm_120",
        121: "sm_120",
        130: "compute_90",
    }
    assert {gpu: code_for(gpu, chosen) for gpu in expected} == expected


def test_all_leaves_out_what_nvcc_does_not_know(tmp_path):
    assert choose(tmp_path, "all_architectures", CUDA_12) == "75-real;80;89-real;90"


@pytest.mark.slow
@pytest.mark.spread
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_one_build_folder_follows_each_configuration(tmp_path):
    build = tmp_path / "build"
    program(tmp_path / "nvidia-smi", "echo 8.6")
    base = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDAARCHS": ""}

    def machine_code(*options, **env):
        configure = ["cmake", "-S", ROOT, "-B", build, *options]
        subprocess.run(configure, env=base | env, check=True)
        commands = subprocess.check_output(["ninja", "-C", build, "-t", "commands"], text=True)
        return set(re.findall(r"\bsm_(\d+)", commands))

    release = "--preset=release"
    as_scripts_run = re.search(r"--preset release (\S+)", (ROOT / "scripts/run").read_text())[1]
    assert machine_code(release, as_scripts_run, CUDAARCHS="80;89") == {"80", "89"}
    assert machine_code() == {"80", "89"}  # as when the build configures itself again
    assert machine_code(release, as_scripts_run) == {"86"}

    pack = ["cpack", "--config", build / "CPackConfig.cmake"]
    refused = subprocess.run(pack, capture_output=True, text=True, timeout=TIMEOUT)
    assert refused.returncode != 0 and "this host's GPUs alone" in refused.stderr
    assert not list(build.glob("*.deb"))

    assert machine_code(release) >= {"75", "80", "89", "90"}
    assert machine_code(release, CUDAARCHS="90") == {"90"}
    assert machine_code(release, as_scripts_run, "-DCMAKE_CUDA_ARCHITECTURES=80") == {"80"}
