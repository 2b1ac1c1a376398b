"""`verify` reads past the page cache."""

import mmap

import pytest
from checkpoints import cli, write_json
from folder_jobs import loop_mount


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def disk(out):
    with loop_mount(out) as image:
        yield image


@pytest.mark.parametrize("is_mapped", [False, True])
@pytest.mark.parametrize("target", ["", "model.safetensors"])
def test_verify_reads_the_storage(out, disk, target, is_mapped):
    path = write_json(out.parent / "m.json", {"tensors": {"w": {"shape": [2_500_001]}}})
    cli("write", path, "-o", out)
    verify = "verify", out / target, "--manifest", path
    with (
        open(out / "model.safetensors", "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=1) as mapping,
    ):
        right = mapping[:]
        if not is_mapped:
            mapping.close()
        cli(*verify)
        assert file.read() == right
        with disk.open("r+b") as image:
            image.seek(image.read().index(right[9 << 20 :][:64]))
            image.write(bytes([right[9 << 20] ^ 1]))
        assert (out / "model.safetensors").read_bytes() == right, "the cache hides the damage"
        assert str(9 << 20).encode() in cli(*verify, status=1).stdout
