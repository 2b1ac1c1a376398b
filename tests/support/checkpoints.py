"""What the tests of Zarr, checkpoints and `verify` share."""

import json
import os
import struct
import subprocess

import numpy as np
import pytest
import safetensors
from harness import ROOT, TENSORWELL, TIMEOUT

LLAMA = ROOT / "examples" / "llama-tiny.json"
LLAMA_CONFIG = ROOT / "examples" / "llama-tiny" / "config.json"

STORED_NAMES = {
    "bool": "BOOL",
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "complex64": "C64",
}
MIXED = {
    "defaults": {"seed": 5},
    "tensors": {
        "b": {"shape": [3], "dtype": "int8"},
        "a.10": {"shape": [2, 3], "dist": "normal"},
        "a.9": {"shape": [], "dtype": "complex64"},
        "empty": {"shape": [0, 4]},
        "Z": {"shape": [5], "dtype": "bfloat16"},
        "a.2": {"shape": [1], "dtype": "uint32"},
        "é": {"shape": [0], "dtype": "bool"},
    },
}
OTHER_GENERATORS = [
    {"generator": "tensorflow", "dist": "truncated_normal", "seed": 3, "stream": 4},
    {"generator": "tensorflow", "dtype": "int32", "low": -5, "high": 900, "seed": 3},
    {"generator": "tensorflow-stateless", "dist": "normal", "dtype": "float64", "seed": 3},
    {"generator": "torch-cuda", "dist": "normal", "gpu": "a100", "seed": 3},
    {
        "generator": "torch-cuda",
        "sm_count": 2,
        "threads_per_sm": 1024,
        "philox_offset": 8,
        "seed": 0,
    },
    {"generator": "torch-cpu", "dist": "normal", "seed": 3},
    {"generator": "torch-cpu", "dtype": "int64", "high": 2**40, "seed": 3},
    {"generator": "jax", "dist": "normal", "seed": 3},
    {"generator": "curand-xorwow", "dist": "normal", "seed": 3},
    {"generator": "curand-philox", "dist": "lognormal", "dtype": "float64", "seed": 3},
    {"generator": "curand-mrg32k3a", "dist": "poisson", "dtype": "uint32", "rate": 4, "seed": 3},
    {"generator": "curand-mtgp32", "dtype": "complex64", "seed": 3},
    {"generator": "curand-sobol32"},
]
each_generator = pytest.mark.parametrize("keys", OTHER_GENERATORS, ids=lambda k: k["generator"])


def has_generator(daemon, name):
    return daemon.get({"shape": 1, "generator": name}).status != 501


def need_generator(daemon, name):
    if not has_generator(daemon, name):
        pytest.skip("cuRAND is not installed")


def need_mounts():
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode != 0:
        pytest.skip("no user namespaces, in which to mount a file system")


def cli(*arguments, status=0, input=None, stdin=None):
    """Runs `tensorwell`, and checks its exit status."""
    done = subprocess.run(
        [TENSORWELL, *map(str, arguments)],
        input=input,
        stdin=subprocess.DEVNULL if input is None and stdin is None else stdin,
        capture_output=True,
        timeout=TIMEOUT,
    )
    assert done.returncode == status, (done.stdout[:500], done.stderr)
    return done


def arguments(spec):
    return [
        f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
        for key, value in spec.items()
    ]


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def records(folder):
    return sorted(folder.glob(".tensorwell.*"))


def names(folder):
    """The entries of `folder`, except the writer's records."""
    return sorted(path.name for path in set(folder.iterdir()) - set(records(folder)))


def file_paths(folder, prefix=""):
    """The relative path of every file below `folder`, except the writer's records."""
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            yield from file_paths(entry.path, f"{prefix}{entry.name}/")
        elif os.path.isfile(entry) and not (prefix + entry.name).startswith(".tensorwell."):
            yield prefix + entry.name


def contents(folder):
    """The bytes of each of `file_paths`. pathlib is too slow for thousands of files."""
    files = {}
    for path in file_paths(folder) if os.path.isdir(folder) else ():
        with open(f"{folder}/{path}", "rb", buffering=0) as file:
            files[path] = file.read()
    return files


def split_header(file):
    """A safetensors file's tensors, and where their data starts."""
    start = 8 + struct.unpack("<Q", file[:8])[0]
    header = json.loads(file[8:start])
    header.pop("__metadata__", None)
    return header, start


def with_header(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def peak_memory(process):
    """In bytes, of a process that still runs."""
    with open(f"/proc/{process.pid}/status") as status:
        return 1024 * next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def assert_same(got, want):
    """Bit for bit, so a NaN from a missing chunk cannot pass."""
    got = np.asarray(got)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert got.tobytes() == want.tobytes()


def post(daemon, manifest, headers=None):
    body = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
    return daemon.request("POST", "/v1/checkpoint", body, headers)


def named(daemon, name, headers=None, method="GET"):
    return daemon.request(method, f"/v1/checkpoints/{name}/model.safetensors", headers=headers)


def build(daemon, manifest):
    reply = post(daemon, manifest)
    assert reply.status == 200, reply.body
    return reply.body


def with_name(spec, name):
    """The single request for a manifest's tensor. It has the name if that chooses the stream."""
    has_stream = spec.get("generator", "philox").startswith(("philox", "tensorflow"))
    is_used = has_stream and not spec.keys() & {"stream", "seed_bytes"}
    return spec | {"name": name} if is_used else spec


def assert_holds(daemon, file, specs):
    """The library reads from the file exactly these tensors, each equal to its single request."""
    loaded = dict(safetensors.deserialize(file))
    assert loaded.keys() == specs.keys()
    for name, spec in specs.items():
        want, got = daemon.tensor(**with_name(spec, name)), loaded[name]
        assert (got["dtype"], got["shape"]) == (STORED_NAMES[want.dtype.name], list(want.shape))
        assert bytes(got["data"]) == want.tobytes(), (name, spec)
