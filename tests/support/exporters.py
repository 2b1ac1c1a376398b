"""DLPack exporters that say what a test tells them to, and a way to run a test's own program."""

import ctypes
import importlib.util
import os
import subprocess
import sys
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64

from harness import PROGRAMS, PYTHON_PACKAGE, ROOT, TIMEOUT

CPU, CUDA, PINNED, ROCM, MANAGED = 1, 2, 3, 10, 13
READ_ONLY, COPIED = 1, 2

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    ]


class Legacy(ctypes.Structure):
    _fields_ = [("tensor", Tensor), ("context_and_deleter", ctypes.c_void_p * 2)]


class Versioned(ctypes.Structure):
    _fields_ = [
        ("version", c_uint32 * 2),
        ("context_and_deleter", ctypes.c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", Tensor),
    ]


class Exporter:
    """Exports the memory of a NumPy array of floats as if it were on `device`."""

    def __init__(self, array, device=(CPU, 0), flags=0, major=1, **fields):
        self.array, self.device, self.streams = array, device, []
        self.tensor = Tensor(
            data=array.ctypes.data,
            device=device,
            ndim=array.ndim,
            code=2,
            bits=8 * array.itemsize,
            lanes=1,
            shape=(c_int64 * array.ndim)(*array.shape),
            strides=(c_int64 * array.ndim)(*(step // array.itemsize for step in array.strides)),
        )
        for name, value in fields.items():
            setattr(self.tensor, name, value)
        self.versioned = Versioned(version=(major, 0), flags=flags, tensor=self.tensor)

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert max_version[0] == 1 and copy is False
        self.streams.append(stream)
        return new_capsule(ctypes.addressof(self.versioned), b"dltensor_versioned", None)


class LegacyExporter(Exporter):
    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        self.legacy = Legacy(tensor=self.tensor)
        return new_capsule(ctypes.addressof(self.legacy), b"dltensor", None)


class UnsignedExporter(Exporter):
    """Divides its strides by the item size as unsigned numbers, as CuPy 14.2 does."""

    def __init__(self, array, **options):
        strides = (step % 2**64 // array.itemsize for step in array.strides)
        super().__init__(array, strides=(c_int64 * array.ndim)(*strides), **options)


def standin_module():
    """Through which a test plays the framework, in the stand-in's build of the package."""
    found = importlib.util.spec_from_file_location(
        "standin", importlib.util.find_spec("tensorwell._engine").origin
    )
    standin = importlib.util.module_from_spec(found)
    found.loader.exec_module(standin)
    return standin


def environment(package=PYTHON_PACKAGE, base=os.environ, **variables):
    """For a new interpreter. It starts sooner with cached bytecode and no threads for BLAS."""
    path = f"{package}:{ROOT / 'tests/support'}:{PROGRAMS}"
    quick_start = {"PYTHONDONTWRITEBYTECODE": "", "OPENBLAS_NUM_THREADS": "1"}
    return {**base, "PYTHONPATH": path, **quick_start, **variables}


def run_python(*arguments, package=PYTHON_PACKAGE, **variables):
    """What a new interpreter prints. It must succeed, and say nothing on standard error."""
    done = subprocess.run(
        [sys.executable, *arguments],
        env=environment(package, **variables),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout
