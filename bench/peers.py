"""Other generators, each as a function that makes COUNT values on one core."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

COUNT = 1 << 24
MEMORY = np.ones(COUNT, np.float64)  # warm, and shared by all that can fill in place
ADDRESS = ctypes.c_void_p(MEMORY.ctypes.data)
MKL_PHILOX, MKL_SFMT = 16 << 20, 13 << 20


@dataclass(frozen=True)
class Peer:
    name: str
    work: str  # a row of fill.WORK
    run: Callable[[], object]
    is_philox: bool = False


def checked(function: Callable[..., int], *arguments: object) -> Callable[[], None]:
    def run() -> None:
        if status := function(*arguments):
            raise RuntimeError(f"{function} gave status {status}")

    return run


def mkl() -> Iterator[Peer]:
    os.environ["MKL_THREADING_LAYER"] = "sequential"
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
    for name, kind in [("MKL Philox", MKL_PHILOX), ("MKL SFMT", MKL_SFMT)]:
        stream = ctypes.c_void_p()
        checked(vsl.vslNewStream, ctypes.byref(stream), kind, 1)()
        for work, function, method, rest in calls:
            run = checked(function, method, stream, COUNT, ADDRESS, *rest)
            yield Peer(name, work, run, kind == MKL_PHILOX)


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
        yield from (Peer(name, work, run, "Philox" in name) for work, run in calls.items())
    yield Peer("memset", "memset", partial(ctypes.memset, ADDRESS, 1, 4 * COUNT))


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
    yield Peer("cuRAND host Philox", "uniform", uniform, True)
    yield Peer("cuRAND host Philox", "normal", normal, True)


def pytorch() -> Iterator[Peer]:
    import torch

    torch.set_num_threads(1)
    memory = torch.from_numpy(MEMORY)
    yield Peer("PyTorch", "uniform", memory.view(torch.float32)[:COUNT].uniform_)
    yield Peer("PyTorch", "normal", memory.view(torch.float32)[:COUNT].normal_)
    yield Peer("PyTorch", "bfloat16 normal", memory.view(torch.bfloat16)[:COUNT].normal_)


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
        yield Peer("TensorFlow", work, run, True)


def jax() -> Iterator[Peer]:
    import jax

    def run(compiled: Callable[[object], Any]) -> None:
        compiled(jax.random.key(1)).block_until_ready()

    for work in ("uniform", "normal"):
        yield Peer(
            "JAX", work, partial(run, jax.jit(partial(getattr(jax.random, work), shape=[COUNT])))
        )


def all_peers() -> list[Peer]:
    return [*mkl(), *numpy(), *curand(), *pytorch(), *tensorflow(), *jax()]
