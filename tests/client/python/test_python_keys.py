"""What type checkers and `help` know of the keys."""

import inspect
import re
import subprocess
import sys
import typing

import pytest
from harness import BUILD, PYTHON_PACKAGE, ROOT, TIMEOUT

import tensorwell
from tensorwell import Buffer, Client
from tensorwell._tables import KEY_ALIASES, KEY_HELP

# Each call, with the keys that it does not offer. None offers `format`.
CALLS = {
    tensorwell.tensor: set(),
    tensorwell.fill: {"order"},
    tensorwell.verify: {"order"},
    tensorwell.url: set(),
    tensorwell.share: set(),
    Buffer.refill: set(),
    Client.tensor: set(),
    Client.fetch: set(),
    Client.zarr_url: {"order"},
}

PROGRAM = """\
from pathlib import Path

import ml_dtypes
import numpy as np

import tensorwell
from tensorwell import Client, fill, tensor

keys: tensorwell.Keys = {"dist": "normal", "std": 2}
dist: tensorwell.Dist = "randint"
out = fill(np.empty(4), device="cpu", **keys)
tensor((3, 4), order="F", **keys)
tensor("3x4", dist=dist, min=np.int8(1), max="1e3", seed="random", stream=np.array(7), name=None)
tensor(np.array([3, 4]), distribution="randn", dtype=ml_dtypes.bfloat16, sigma=np.float32(2))
tensor(out.shape, dtype=out.dtype, slice=np.s_[1:], generator="torch-cpu")
tensor([3, 4], dtype=out.dtype.name, slice=np.s_[..., 0], seed_bytes=bytes(16))
tensor(4, dist="categorical", probs=np.ones(3), dtype=np.int32, distinct=False)
tensor(1e1, dist="list", values=[1, 2.5], specials=["nan", -0.0], sparsity=0.5)
tensor((4, 4), quant="int8", block=(1, 4), part="scales", scale_dtype=np.float32, triangle="none")
tensor(tensorwell.url(4, dist="poisson", lam=3), seed=1)

def remote(client: Client, buffer: tensorwell.Buffer) -> None:
    client.tensor(4, out=out, **keys)
    client.fetch(4, **keys)
    client.fetch(buffer.shape, dtype=buffer.dtype)
    client.zarr_url(4, chunks=(2,), **keys)
    tensorwell.share(4, socket=Path("s"), device=buffer.gpu_uuid, **keys)
    tensorwell.torch.tensor(4, device=0, order="F", **keys)
    buffer.refill(shape=(2, 2), **keys)

def mistakes(client: Client, buffer: tensorwell.Buffer) -> None:
    misspelt: tensorwell.Keys = {"sead": 1}  # wrong
    tensor(4, dist="nromal")  # wrong
    tensor(4, sead=1)  # wrong
    tensor(4, seed=[1])  # wrong
    tensor(4, dtype=32)  # wrong
    tensor(4, name=1)  # wrong
    tensor(4, slice=1.5)  # wrong
    tensor(4, generator="troch-cpu")  # wrong
    tensor(4, quant="mxfp5")  # wrong
    tensor(4, format="npy")  # wrong
    tensor([None])  # wrong
    fill(out, order="F")  # wrong
    tensorwell.url(4, sead=1)  # wrong
    tensorwell.share(4, socket="s", sead=1)  # wrong
    tensorwell.torch.tensor(4, sead=1)  # wrong
    buffer.refill(sead=1)  # wrong
    client.tensor(4, sead=1)  # wrong
    client.tensor(4, out=out, dist="nromal")  # wrong
    client.fetch(4, sead=1)  # wrong
    client.zarr_url(4, order="F")  # wrong
"""


def test_mypy_rejects_the_wrong_calls_and_no_other():
    command = [sys.executable, "-m", "mypy", "--cache-dir", BUILD / "mypy", "-c", PROGRAM]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=TIMEOUT)
    rejected = set(re.findall(r"^<string>:(\d+): error", done.stdout, re.MULTILINE))
    wrong = {str(n) for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert rejected == wrong, done.stdout + done.stderr


def test_the_right_calls_run_even_without_docstrings():
    command = [sys.executable, "-B", "-OO", "-c", PROGRAM]
    subprocess.run(command, cwd=PYTHON_PACKAGE, check=True, timeout=TIMEOUT)


def assert_lists_its_keys(call, left_out):
    listed = re.findall(r"^    ([\w, ]+): (.*)$", inspect.getdoc(call), re.MULTILINE)
    helps = {name: text for names, text in listed for name in names.split(", ")}
    names = {*KEY_HELP, *KEY_ALIASES} - {"format", *left_out}
    assert helps == {name: KEY_HELP[KEY_ALIASES.get(name, name)] for name in names}

    hints = typing.get_type_hints(call)
    if sys.version_info >= (3, 11):
        (keys,) = typing.get_args(hints[inspect.getfullargspec(call).varkw])
        assert {"shape", "lambda", *typing.get_type_hints(keys)} == names


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.__qualname__)
def test_a_call_lists_its_keys(call):
    assert_lists_its_keys(call, CALLS[call])


@pytest.mark.slow
def test_the_pytorch_call_lists_its_keys():
    pytest.importorskip("torch")
    assert_lists_its_keys(tensorwell.torch.tensor, {"device"})
