"""`verify DIR`."""

import json
import os
import random
import re
import shutil
from itertools import pairwise

import numpy as np
import pytest
from checkpoints import cli, names, split_header
from folder_jobs import FIELDS, MIB, SHARDED, Job, blobs, dataset, overwrite


def test_every_fault_in_one_run(tmp_path):
    data = Job(tmp_path, dataset(120, 10, "tar", FIELDS))
    data.write()
    file = [data.out / path for path in data.ls()]
    size = file[0].stat().st_size
    file[0].unlink()
    one, two = file[1].read_bytes(), file[2].read_bytes()
    file[1].write_bytes(two)
    file[2].write_bytes(one)
    os.truncate(file[3], 700)
    overwrite(file[3], 650, b"\4")
    overwrite(file[4], size - 1, b"\x80")
    os.truncate(file[5], size + 1)
    file[6].rename(data.out / "renamed")
    file[7].unlink()
    os.mkfifo(file[7])
    for extra in ("a/b/extra\n", ".hidden", "a/.hidden", ".git/config"):
        (data.out / extra).parent.mkdir(parents=True, exist_ok=True)
        (data.out / extra).write_text("x")
    findings = data.findings()
    assert [(found["file"], found["kind"], found.get("holds")) for found in findings] == [
        ("000.tar", "missing", None),
        ("001.tar", "damaged", "002.tar"),
        ("002.tar", "damaged", "001.tar"),
        ("003.tar", "length", None),
        ("003.tar", "damaged", None),
        ("004.tar", "damaged", None),
        ("005.tar", "length", None),
        ("006.tar", "missing", None),
        ("007.tar", "missing", None),
        ("a/b/extra\n", "extra", None),
        ("renamed", "extra", "006.tar"),
    ]
    assert (findings[3]["expected_size"], findings[3]["found_size"]) == (size, 700)
    assert findings[5]["extents"] == [{"bytes": [size - 1, size], "differing": 1, "first": None}]
    text = data.verify(status=1)
    assert text == data.verify("--threads", 9, status=1)
    assert re.search(r"^001.tar: .* it holds the bytes of 002.tar$", text, re.M)
    assert "\n  extent: bytes 650:651, with 1 of its 1 wrong\n" in text
    assert "\na/b/extra?: the file is extra" in text


def test_shards_of_other_sizes_are_swapped(tmp_path):
    model = Job(
        tmp_path, {"shard_size": 1, "tensors": {"a": {"shape": [9000]}, "b": {"shape": [5]}}}
    )
    model.write()
    one, two, _ = model.ls()
    for source, target in ((one, "t"), (two, one), ("t", two)):
        (model.out / source).rename(model.out / target)
    assert [(found["file"], found["kind"], found["holds"]) for found in model.findings()] == [
        (one, "length", two),
        (two, "length", one),
    ]


def test_a_missing_shard_and_three_misplaced_ones(tmp_path):
    model = Job(tmp_path, SHARDED)
    model.write()
    *shards, index = model.ls()
    (model.out / shards[8]).unlink()
    for target, source in pairwise(["t", *shards[:3], "t"]):
        (model.out / source).rename(model.out / target)
    assert [(found["file"], found.get("holds")) for found in model.findings()] == [
        (shards[0], shards[1]),
        (shards[1], shards[2]),
        (shards[2], shards[0]),
        (shards[8], None),
    ]
    done = cli("verify", model.out / index, "--manifest", model.manifest, "--json", status=1)
    assert [(found["kind"], found["tensor"]) for found in json.loads(done.stdout)["findings"]] == [
        ("missing_shard", None),
        ("missing", "i"),
        *(("misplaced", name) for name in "abc"),
    ]


def test_a_file_that_only_begins_like_another_does_not_hold_its_bytes(tmp_path):
    data = Job(tmp_path, blobs(2, MIB))
    data.write()
    shutil.copy(data.out / "001.x.bin", data.out / "000.x.bin")
    assert data.findings()[0]["holds"] == "001.x.bin"
    overwrite(data.out / "000.x.bin", MIB - 1, b"\1")
    assert "holds" not in data.findings()[0]


@pytest.mark.parametrize("places", [1, 5, 16, 300])
def test_extents_cover_the_damage_on_any_number_of_threads(tmp_path, places):
    size, rng = 16 * MIB + 4, random.Random(places)
    data = Job(tmp_path, blobs(1, size))
    data.write()
    right = np.fromfile(path := data.out / "000.x.bin", np.uint8)
    overwrite(path, 8 * MIB - 3000, rng.randbytes(6000))
    for _ in range(places - 1):
        overwrite(path, rng.randrange(size - 9), rng.randbytes(rng.randrange(1, 9)))
    wrong = np.flatnonzero(np.fromfile(path, np.uint8) != right)
    [found] = data.findings("--threads", 1)
    assert found["differing"] == len(wrong)
    assert len(found["extents"]) == places or places > 16 >= len(found["extents"])
    for extent in found["extents"]:
        start, end = extent["bytes"]
        inside = wrong[(wrong >= start) & (wrong < end)]
        assert (inside[0], inside[-1], len(inside)) == (start, end - 1, extent["differing"])
    for threads in (2, 8):
        assert data.findings("--threads", threads) == [found]


def test_files_with_one_long_header_are_told_apart(tmp_path):
    data = Job(
        tmp_path, dataset(9, 1, "safetensors", {f"field_{k}": {"shape": [2]} for k in range(99)})
    )
    data.write()
    shutil.copy(data.out / "008.safetensors", data.out / "001.safetensors")
    assert [found["holds"] for found in data.findings()] == ["008.safetensors"]


@pytest.mark.parametrize(("generator", "far"), [("philox", "040.x.bin"), ("torch-cpu", None)])
def test_an_original_is_sought_only_nearby_if_each_try_costs_a_seek(tmp_path, generator, far):
    data = Job(tmp_path, blobs(41, 64, generator=generator))
    data.write()
    shutil.copy(data.out / "040.x.bin", data.out / "000.x.bin")
    shutil.copy(data.out / "027.x.bin", data.out / "020.x.bin")
    assert [found.get("holds") for found in data.findings()] == [far, "027.x.bin"]


def test_a_huge_dataset_that_is_absent(tmp_path):
    data = Job(tmp_path, dataset(1e9))
    data.out.mkdir()
    assert data.verify(status=1) == (
        "000/000/000.x.bin: 1000000000 files are missing, from this one to 999/999/999.x.bin\n"
    )
    data.write("--node", "500000000/1000000000")
    assert [(found["file"], found["files"], found["last"]) for found in data.findings()] == [
        ("000/000/000.x.bin", 500_000_000, "499/999/999.x.bin"),
        ("500/000/001.x.bin", 499_999_999, "999/999/999.x.bin"),
    ]


def test_a_folder_of_the_dataset_is_a_file_or_a_link(tmp_path):
    data = Job(tmp_path, dataset(1002))
    data.write()
    (data.out / "001").rename(tmp_path / "elsewhere")
    (data.out / "001").symlink_to(tmp_path / "elsewhere")
    data.verify()
    (tmp_path / "elsewhere" / "000.x.bin").unlink()
    assert "001 is a link to a folder; --follow-links" in data.write("--force", status=2)
    assert names(tmp_path / "elsewhere") == ["001.x.bin"]
    data.write("--follow-links")
    assert names(tmp_path / "elsewhere") == ["000.x.bin", "001.x.bin"]
    data.verify()
    (data.out / "001").unlink()
    (data.out / "001").touch()
    missing = [(f"001/00{k}.x.bin", "missing") for k in range(2)]
    assert data.faults() == [*missing, ("001", "extra")]
    assert "Not a directory" in data.write("--resume", status=1)


def test_an_unreadable_file_does_not_hide_the_rest(tmp_path):
    data = Job(tmp_path, dataset(3))
    data.write("--node", "1/3")
    (data.out / "000.x.bin").symlink_to("000.x.bin")
    document = json.loads(data.verify("--json", status=2))
    assert document["result"] == "not_checked"
    assert [found["kind"] for found in document["findings"]] == ["unreadable", "missing"]


def first_wrong_elements(job):
    [found] = job.findings()
    return [extent["first"] for extent in found["extents"]]


def test_the_damaged_tensors_of_a_shard_are_named(tmp_path):
    model = Job(tmp_path, {"tensors": {"a": {"shape": [30, 40]}, "b\n": {"shape": [500]}}})
    model.write()
    header, start = split_header((path := model.out / "model.safetensors").read_bytes())
    a, b = (start + entry["data_offsets"][0] for entry in (header["a"], header["b\n"]))
    overwrite(path, 10, b"\1")
    overwrite(path, a + 4 * 85 + 3, b"\1" * 50)
    overwrite(path, b + 4 * 499, b"\1")
    assert first_wrong_elements(model) == [
        None,
        {"tensor": "a", "element": 85, "coordinates": [2, 5]},
        {"tensor": "b\n", "element": 499, "coordinates": [499]},
    ]
    assert model.verify(status=1).splitlines()[1:] == [
        "  extent: bytes 10:11, with 1 of its 1 wrong",
        f"  extent: bytes {a + 343}:{a + 393}, with 50 of its 50 wrong",
        "    a: first difference at element 85, coordinates [2, 5]",
        f"  extent: bytes {b + 1996}:{b + 1997}, with 1 of its 1 wrong",
        "    b?: first difference at element 499, coordinates [499]",
    ]


def test_an_extent_that_starts_in_a_header_names_a_wrong_element(tmp_path):
    model = Job(tmp_path, {"tensors": {"a": {"shape": [9]}}})
    model.write()
    _, start = split_header((path := model.out / "model.safetensors").read_bytes())
    overwrite(path, start - 1, b"\1" + bytes(8) + b"\1")
    assert first_wrong_elements(model) == [{"tensor": "a", "element": 2, "coordinates": [2]}]


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("format", ["tar", "parquet", "safetensors", "npy", "raw"])
def test_a_datasets_damaged_field_and_sample_are_named(tmp_path, format, dtype):
    data = Job(tmp_path, dataset(12, 4, format, {"image": FIELDS["image"] | {"dtype": dtype}}))
    data.write()
    keys = "shape=12,20,30", f"dtype={dtype}", "dist=bits", "name=image"
    row = cli("get", *keys, "slice=6,3").stdout
    path = data.out / list(data.ls())[1]
    if (format, dtype) == ("parquet", "uint16"):  # widened to four bytes
        row = np.frombuffer(row, dtype).astype("<u4").tobytes()
    overwrite(path, path.read_bytes().index(row), b"\1")
    assert first_wrong_elements(data) == [
        {"tensor": "image", "element": 6 * 600 + 90, "coordinates": [6, 3, 0]}
    ]


@pytest.mark.parametrize(("bit", "named"), [(5, [{"element": 21, "coordinates": [21]}]), (6, [])])
def test_a_packed_bool_is_named_and_its_padding_is_not(tmp_path, bit, named):
    data = Job(tmp_path, dataset(22, 22, "parquet", {"flag": {"shape": [], "dtype": "bool"}}))
    data.write()
    flags = np.frombuffer(cli("get", "shape=22", "dtype=bool", "name=flag").stdout, np.uint8)
    packed = np.packbits(flags, bitorder="little").tobytes()
    stored = bytearray((path := data.out / "000.parquet").read_bytes())
    stored[stored.index(packed) + 2] ^= 1 << bit
    path.write_bytes(stored)
    found = [first for first in first_wrong_elements(data) if first]
    assert found == [{"tensor": "flag"} | first for first in named]
