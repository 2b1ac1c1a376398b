"""A shared checkpoint on a real GPU holds what a daemon on the CPU serves as its file."""

import json
import tempfile
from pathlib import Path

import pytest
from card import BIN, needs_gpu, serving, torch_or_skip
from varied_checkpoint import MANIFEST, tensors_in

import tensorwell
from programs import framework

pytestmark = needs_gpu


@pytest.fixture(scope="module")
def folder():
    with tempfile.TemporaryDirectory() as path:
        Path(path, "varied.json").write_text(json.dumps(MANIFEST))
        yield path


def serving_manifests(device, folder):
    return serving(device, f"{folder}/{device}", (BIN / "tensorwelld", "--manifests", folder))


@pytest.fixture(scope="module")
def expected(folder):
    with serving_manifests("cpu", folder) as daemon:
        return tensors_in(daemon.get("/v1/checkpoints/varied/model.safetensors"))


@pytest.fixture(scope="module")
def daemon(folder):
    with serving_manifests("cuda", folder) as running:
        yield running


def address_of(tensor):
    return tensor.__cuda_array_interface__["data"][0]


def test_one_allocation_has_the_tensors_with_zeros_between(daemon, expected):
    before = daemon.shared_bytes()
    tensorwell.share(2 << 20, socket=daemon.socket, dtype="uint8", dist="bits").close()
    with tensorwell.share_checkpoint("varied", socket=daemon.socket) as tensors:
        assert daemon.shared_bytes() == before + (2 << 20)
        first, padded = address_of(tensors[next(iter(expected))]), b""
        for name, (dtype, shape, data) in expected.items():
            assert (tensors[name].dtype, tensors[name].shape) == (dtype, shape)
            assert not data or address_of(tensors[name]) == first + len(padded)
            padded += data + bytes(-len(data) % 256)
        ordinal = int(tensors.device.removeprefix("cuda:"))
        assert first % 256 == 0
        assert framework.read(ordinal, first, 2 << 20) == padded.ljust(2 << 20, b"\0")
    assert daemon.shared_bytes() == before


def test_torch_by_dlpack_and_no_other_client_sees_its_write(daemon, expected):
    torch = torch_or_skip()
    with (
        tensorwell.share_checkpoint("varied", socket=daemon.socket) as written,
        tensorwell.share_checkpoint("varied", socket=daemon.socket) as tensors,
    ):
        torch.from_dlpack(written["large"]).zero_()
        assert not torch.from_dlpack(written["large"]).any()
        for name, (dtype, shape, data) in expected.items():
            if not hasattr(torch, dtype):  # an older PyTorch has no float4
                continue
            view = torch.from_dlpack(tensors[name])
            assert (view.is_cuda, view.dtype, view.shape) == (True, getattr(torch, dtype), shape)
            assert not data or view.reshape(-1).view(torch.uint8).cpu().numpy().tobytes() == data
