"""Other generators, each as a function that makes COUNT values on one core and is timed."""

from __future__ import annotations

import ctypes
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from timing import Task, Trial, instruction_sets, seconds

COUNT = 1 << 24
MEMORY = np.ones(COUNT, np.float64)  # warm, and shared by all that can fill in place
ADDRESS = ctypes.c_void_p(MEMORY.ctypes.data)
MKL_GENERATORS = {"MKL Philox": 16 << 20, "MKL ARS5": 15 << 20, "MKL SFMT": 13 << 20}

PHILOX = {"MKL Philox", "NumPy Philox", "cuRAND host Philox", "TensorFlow"}
# These can start anywhere in their stream without making what comes before: MKL by
# vslSkipAheadStream (milliseconds for SFMT), cuRAND and TensorFlow by an offset or a counter, and
# NumPy by `advance`, though not to a given normal, exponential or bounded integer. Julia's Xoshiro
# only jumps by multiples of 2^128, and jax.random takes no position.
SEEKING = PHILOX | {"MKL ARS5", "MKL SFMT"}


@dataclass(frozen=True)
class Peer:
    name: str
    work: str  # a row of fill.WORK
    fill_seconds: Trial


def timed(name: str, work: str, run: Task) -> Peer:
    return Peer(name, work, partial(seconds, run))


def checked(function: Callable[..., int], *arguments: object) -> Callable[[], None]:
    def run() -> None:
        if status := function(*arguments):
            raise RuntimeError(f"{function} gave status {status}")

    return run


def require_tuned_mkl(maps: str) -> None:
    """MKL's generic code is several times slower, and would flatter us. `maps` is our process's."""
    loaded = set(re.findall(r"libmkl_vml_(\w+)", maps))
    if "avx2" in instruction_sets() and not any(name.startswith("avx") for name in loaded):
        sys.exit(
            f"MKL runs its generic code ({', '.join(loaded)}): see bench/programs/mkl_vendor.c"
        )


def mkl(build: Path) -> Iterator[Peer]:
    os.environ["MKL_THREADING_LAYER"] = "sequential"
    ctypes.CDLL(str(build / "bench" / "libmkl_vendor.so"), ctypes.RTLD_GLOBAL)
    vsl = ctypes.CDLL(str(next(Path(sys.prefix, "lib").glob("libmkl_rt.so*"))))
    single, double = ctypes.c_float, ctypes.c_double
    # Work, function, method, parameters. A normal has two methods, and the faster counts.
    calls: list[tuple[str, Callable[..., int], int, Sequence[object]]] = [
        ("bits", vsl.viRngUniformBits32, 0, []),
        ("uniform", vsl.vsRngUniform, 0, [single(0), single(1)]),
        ("normal", vsl.vsRngGaussian, 1, [single(0), single(1)]),
        ("normal", vsl.vsRngGaussian, 2, [single(0), single(1)]),
        ("float64 uniform", vsl.vdRngUniform, 0, [double(0), double(1)]),
        ("float64 normal", vsl.vdRngGaussian, 1, [double(0), double(1)]),
        ("float64 normal", vsl.vdRngGaussian, 2, [double(0), double(1)]),
        ("int32 uniform", vsl.viRngUniform, 0, [0, 32000]),
        ("exponential", vsl.vsRngExponential, 0, [single(0), single(1)]),
        ("lognormal", vsl.vsRngLognormal, 1, [single(0), single(1), single(0), single(1)]),
        ("bernoulli", vsl.viRngBernoulli, 0, [double(0.5)]),
    ]
    for name, kind in MKL_GENERATORS.items():
        stream = ctypes.c_void_p()
        checked(vsl.vslNewStream, ctypes.byref(stream), kind, 1)()
        for work, function, method, rest in calls:
            yield timed(name, work, checked(function, method, stream, COUNT, ADDRESS, *rest))
    require_tuned_mkl(Path("/proc/self/maps").read_text())


@contextmanager
def julia(program: str) -> Iterator[list[Peer]]:
    """One process, which compiles its fills first and then times each that we ask for."""
    script = Path(__file__).parent / "programs" / "xoshiro.jl"
    command = [program, "--startup-file=no", "--threads=1", str(script), str(COUNT)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:

        def answer() -> str:
            assert process.stdout
            return str(process.stdout.readline()).strip() or sys.exit(f"{program} gave no answer")

        def fill_seconds(work: str) -> float:
            print(work, file=process.stdin, flush=True)
            return float(answer())

        works = answer().split(",")
        yield [Peer("Julia Xoshiro", work, partial(fill_seconds, work)) for work in works]


def numpy() -> Iterator[Peer]:
    single: dict[str, Any] = {"dtype": np.float32, "out": MEMORY.view(np.float32)[:COUNT]}
    for bits in (np.random.Philox(1), np.random.SFC64(1)):
        rng, name = np.random.Generator(bits), f"NumPy {type(bits).__name__}"
        calls: dict[str, Callable[[], object]] = {
            "uniform": partial(rng.random, **single),
            "normal": partial(rng.standard_normal, **single),
            "exponential": partial(rng.standard_exponential, **single),
            "float64 uniform": partial(rng.random, out=MEMORY),
            "float64 normal": partial(rng.standard_normal, out=MEMORY),
            "int32 uniform": partial(rng.integers, 32000, size=COUNT, dtype=np.int32),
            "int64 uniform": partial(rng.integers, 32000, size=COUNT),
        }
        yield from (timed(name, work, run) for work, run in calls.items())
    yield timed("memset", "memset", partial(ctypes.memset, ADDRESS, 1, 4 * COUNT))


def curand() -> Iterator[Peer]:
    try:
        library = ctypes.CDLL(os.environ.get("TENSORWELL_CURAND", "libcurand.so.10"))
    except OSError as error:
        print(f"leaving cuRAND out: {error}", file=sys.stderr)
        return
    generator, size = ctypes.c_void_p(), ctypes.c_size_t(COUNT)
    checked(library.curandCreateGeneratorHost, ctypes.byref(generator), 161)()
    moments = ctypes.c_float(0), ctypes.c_float(1)
    uniform = checked(library.curandGenerateUniform, generator, ADDRESS, size)
    normal = checked(library.curandGenerateNormal, generator, ADDRESS, size, *moments)
    yield timed("cuRAND host Philox", "uniform", uniform)
    yield timed("cuRAND host Philox", "normal", normal)


def pytorch() -> Iterator[Peer]:
    import torch

    torch.set_num_threads(1)
    memory = torch.from_numpy(MEMORY)
    yield timed("PyTorch", "uniform", memory.view(torch.float32)[:COUNT].uniform_)
    yield timed("PyTorch", "normal", memory.view(torch.float32)[:COUNT].normal_)
    yield timed("PyTorch", "float16 normal", memory.view(torch.float16)[:COUNT].normal_)
    yield timed("PyTorch", "bfloat16 normal", memory.view(torch.bfloat16)[:COUNT].normal_)


def tensorflow() -> Iterator[Peer]:
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    operations = {
        "uniform": tf.raw_ops.RandomUniform,
        "normal": tf.raw_ops.RandomStandardNormal,
        "truncated_normal": tf.raw_ops.TruncatedNormal,
    }
    for work, operation in operations.items():
        run = partial(operation, shape=[COUNT], dtype=tf.float32, seed=1, seed2=2)
        yield timed("TensorFlow", work, run)


def jax() -> Iterator[Peer]:
    import jax

    def run(compiled: Callable[[object], Any]) -> None:
        compiled(jax.random.key(1)).block_until_ready()

    for work in ("uniform", "normal"):
        yield timed(
            "JAX", work, partial(run, jax.jit(partial(getattr(jax.random, work), shape=[COUNT])))
        )


@contextmanager
def all_peers(build: Path, julia_program: str) -> Iterator[list[Peer]]:
    with julia(julia_program) as xoshiro:
        yield [*mkl(build), *xoshiro, *numpy(), *curand(), *pytorch(), *tensorflow(), *jax()]
