"""The programs and the clients on NVIDIA's own libcuda, on a host that has no GPU.

No kernel runs. scripts/test-cuda installs the drivers, builds with CUDA 12.9, and runs this.
"""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, TIMEOUT
from installed import has_real_driver
from sharing import ShareDaemon

from clients import in_process

CUDA_OF_DRIVER = {575: "12.9", 595: "13.2"}
CUDA_12_BUILD = ROOT / "build" / "default-cuda-12"
LOADERS = [
    "kernels/cuda/driver.c",
    "client/lib/libcuda.h",
    "client/python/src/tensorwell/_sharing/cuda.py",
    "examples/shared_buffer.c",
]
NO_DEVICE = "cuInit failed: no CUDA-capable device is detected (CUDA error 100)"
PR_CAPBSET_DROP, CAP_MKNOD = 24, 27

each_driver = pytest.mark.parametrize("driver", CUDA_OF_DRIVER)
no_gpu = pytest.mark.skipif(has_real_driver(), reason="this host has a driver of its own")


@pytest.fixture(scope="module", autouse=True)
def no_device_file_is_made():
    """As root, libcuda would make /dev/nvidiactl, and the host would then seem to have a GPU."""
    ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, ctypes.c_ulong(CAP_MKNOD))  # from child processes
    before = set(Path("/dev").glob("nvidia*"))
    yield
    assert set(Path("/dev").glob("nvidia*")) == before


def under(driver):
    folder = ROOT / f"build/conda/driver-{driver}/cuda-compat"
    assert (folder / "libcuda.so.1").exists(), "scripts/test-cuda installs it"
    return os.environ | {"LD_LIBRARY_PATH": str(folder)}


def run(*command, env):
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT)


def refusal(build, env):
    """Why the program cannot use a GPU. Left to choose, it must use the CPU."""
    get = build / "bin/tensorwell", "get", "shape=2", "dist=range", "dtype=int8", "format=json"
    assert "[0,1]" in run(*get, env=env).stdout
    done = run(*get, "device=cuda", env=env)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


@pytest.fixture
def cuda_13():
    """The version of the toolkit that made the usual build."""
    packing = (BUILD / "CPackConfig.cmake").read_text()
    found = re.search(r'CPACK_TENSORWELL_CUDA "(13\.\d+)', packing)
    if not found:
        pytest.skip("this host's nvcc is not CUDA 13's")
    return found[1]


@pytest.fixture(scope="module")
def gpus():
    with ShareDaemon(device="cuda") as daemon:
        yield daemon


@each_driver
@pytest.mark.parametrize("source", LOADERS)
def test_every_function_that_is_loaded_exists(driver, source):
    names = set(re.findall(r"\bcu[A-Z]\w+", (ROOT / source).read_text()))
    assert "cuDeviceGet" in names
    code = """if True:
        import ctypes, sys
        driver = ctypes.CDLL("libcuda.so.1")
        print(*(name for name in sys.argv[1:] if not hasattr(driver, name)))"""
    missing = run(sys.executable, "-c", code, *names, "cuNoSuchFunction", env=under(driver))
    assert missing.stdout == "cuNoSuchFunction\n", missing.stderr


@no_gpu
def test_without_a_driver():
    said = refusal(CUDA_12_BUILD, os.environ)
    assert "no NVIDIA driver (libcuda.so.1); this build needs driver 525 (CUDA 12.0)" in said


@no_gpu
@each_driver
def test_cuda_12_accepts_each_driver(driver):
    said = refusal(CUDA_12_BUILD, under(driver))
    assert f"the NVIDIA driver, for CUDA {CUDA_OF_DRIVER[driver]}, finds no GPU" in said


@no_gpu
def test_cuda_13_accepts_the_new_driver(cuda_13):
    assert "the NVIDIA driver, for CUDA 13.2, finds no GPU" in refusal(BUILD, under(595))


@no_gpu
def test_cuda_13_names_the_old_driver_and_the_one_that_it_needs(cuda_13, gpus):
    words = f"it is for CUDA 12.9, and this build, made with CUDA {cuda_13}, needs driver 580"
    assert words in refusal(BUILD, under(575))
    code = "print(error_of(lambda: tensorwell.tensor(4, device='cuda')))"
    said = in_process(gpus, code, under(575))
    assert said.startswith("UnavailableError") and words in said


@no_gpu
@each_driver
def test_the_c_client_reports_the_drivers_error(driver, gpus):
    done = run(BUILD / "tests/shared_buffer", gpus.socket, "shape=4", env=under(driver))
    assert done.returncode == 1 and NO_DEVICE in done.stderr


@no_gpu
@each_driver
def test_the_python_client_reports_the_drivers_error(driver, gpus):
    said = in_process(gpus, "print(error_of(lambda: share(4)), held())", under(driver))
    assert said == f"UnavailableError: {NO_DEVICE} 0\n"
