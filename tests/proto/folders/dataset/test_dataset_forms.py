"""Fields with "encode" and "min_length", read by real readers and held to their definitions."""

import io
import json
import random
import re
import subprocess
import tarfile
from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from checkpoints import need_generator
from harness import ROOT, TENSORWELL
from PIL import Image
from references.reference_samples import Jpeg, lengths
from served_datasets import (
    PARQUET_DTYPES,
    RemoteFile,
    Served,
    dataset,
    datasets,
    declare,
    field_of,
    load_npy,
    ls,
    manifest,
)
from wire import metric

BOTH = ["tar", "parquet"]


def ragged(dtype, shape, least, **keys):
    return field_of(dtype, shape) | {"min_length": least, **keys}


def jpeg(height, width, **keys):
    return {"shape": [height, width, 3], "encode": "jpeg", **keys}


MIXED = {
    "audio": ragged("int16", [20_000], 100),
    "flags": ragged("bool", [9001], 0),
    "frames": ragged("uint8", [9, 31, 3], 0),
    "label": field_of("int64", []),
    "photo": jpeg(70, 90),
    "short": ragged("float32", [3], 0),
    "tall": jpeg(600, 200, min_length=1, seed=9),
    "torch": {"shape": [700], "min_length": 3, "generator": "torch-cpu", "seed": 5},
    "whole": field_of("uint16", [5]),
}


def expected_samples(served, field, first, count):
    """Each as a JPEG's bytes or as an array."""
    keys = served.document.get("defaults", {}) | served.tensors[field]
    shape, seed = keys["shape"], keys.get("seed", 0)
    own = shape[:1] * count
    if "min_length" in keys:
        own = lengths(keys.pop("min_length"), shape[0], seed, first, count)
    if "encode" in keys:
        image = Jpeg(*shape[:2], keys.get("bytes"))
        keys = {"shape": [image.scan_bytes], "dtype": "uint8", "dist": "bits", "seed": seed}
        rows = served.expected(field, first, first + count, keys)
        return [image.file(*pair) for pair in zip(rows, own, strict=True)]
    rows = served.expected(field, first, first + count, keys)
    return [row[:n] for row, n in zip(rows, own, strict=True)] if shape else list(rows)


def read_tar(data, first):
    found = {}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in archive:
            number, field, extension = member.name.split(".")
            own = archive.extractfile(member).read()
            samples = found.setdefault(field, [])
            assert int(number) == first + len(samples)
            samples.append({"jpg": bytes, "npy": load_npy}[extension](own))
    return found


def as_parquet_row(sample):
    if isinstance(sample, bytes):
        return {"bytes": sample, "path": None}
    return sample.ravel().tolist() if sample.ndim else sample.item()


def check_files(served, tmp_path):
    samples, per_file = (served.document["dataset"][key] for key in ("samples", "per_file"))
    sizes = set()
    for run, first in enumerate(range(0, samples, per_file)):
        count = min(per_file, samples - first)
        (path,) = served.paths(run)
        data = served.get(path).content
        sizes.add((count, len(data)))
        wanted = {name: expected_samples(served, name, first, count) for name in served.tensors}
        if served.format == "tar":
            found = read_tar(data, first)
            assert found.keys() == wanted.keys()
            for name in wanted:
                pairs = zip(found[name], wanted[name], strict=True)
                same = all(a == b if type(b) is bytes else np.array_equal(a, b) for a, b in pairs)
                assert same, (path, name)
            continue
        (tmp_path / path).write_bytes(data)
        table = pq.read_table(tmp_path / path)
        table.validate(full=True)
        rows = duckdb.read_parquet(str(tmp_path / path)).fetchall()
        assert table.column_names == sorted(wanted)
        for k, name in enumerate(table.column_names):
            values = [as_parquet_row(sample) for sample in wanted[name]]
            same = table[name].to_pylist() == values and [row[k] for row in rows] == values
            assert same, (path, name)
    assert len(sizes) == len(dict(sizes)), "files with as many samples have one size"


# Values


@datasets(lambda format: manifest(format, 41, 20, MIXED, defaults={"seed": 3}), BOTH)
def test_samples_follow_their_definitions(served, tmp_path):
    check_files(served, tmp_path)


def every_dtype(format, least, shape):
    fields = {f"c_{dtype}": ragged(dtype, shape, least) for dtype in PARQUET_DTYPES}
    return manifest(format, 60, 31, fields)


@datasets(every_dtype, [("parquet", 0, [1]), ("parquet", 1, [130]), ("parquet", 0, [7, 3])])
def test_every_dtype(served, tmp_path):
    check_files(served, tmp_path)


SEVERAL_WINDOWS = {"a": ragged("int8", [40], 0), "b": ragged("int32", [1500], 1), "c": jpeg(9, 9)}


@datasets(lambda format: manifest(format, 2051, 2050, SEVERAL_WINDOWS), BOTH)
def test_a_file_of_several_windows_and_pages(served, tmp_path):
    check_files(served, tmp_path)


@datasets(
    lambda format: manifest(
        format, 9, 5, {"x": {"shape": [900], "min_length": 0, "generator": "curand-xorwow"}}
    ),
    BOTH,
)
def test_a_field_from_curand(daemon, served, tmp_path):
    need_generator(daemon, "curand-xorwow")
    check_files(served, tmp_path)


def row_groups(sample_bytes):
    fields = {"a": ragged("int32", [9], 0), "b": ragged("uint8", [sample_bytes], 1)}
    return manifest("parquet", 10**7, 10**7 // 2, fields | {"c": field_of("int64", [])})


@datasets(row_groups, [20_000, 700_000])
def test_row_groups_longer_and_shorter_than_a_window(served):
    file = pq.ParquetFile(RemoteFile(served, "001.parquet"))
    rows, last = file.metadata.row_group(0).num_rows, file.num_row_groups - 1
    assert rows == {20_000: 4096, 700_000: 512}[served.tensors["b"]["shape"][0]]
    for group in 3, last:
        first = group * rows
        start, stop = first // 1024 * 1024, min(-(-(first + rows) // 1024) * 1024, 10**7 // 2)
        table = file.read_row_group(group, columns=["a", "c"])
        for name in table.column_names:
            wanted = expected_samples(served, name, 10**7 // 2 + start, stop - start)
            wanted = wanted[first - start :][:rows]
            assert table[name].to_pylist() == [as_parquet_row(sample) for sample in wanted]


TEXT = {
    "ids": ragged("int32", [100], 1),
    "mask": ragged("bool", [100], 1),
    "wider": ragged("int32", [101], 1),
    "other": ragged("int32", [100], 1, seed=2),
}


@dataset(manifest("tar", 2000, 1000, TEXT, defaults={"seed": 1}))
def test_lengths_are_even_and_shuffled_and_like_fields_share_them(served):
    files = [read_tar(served.get(f"00{run}.tar").content, 1000 * run) for run in (0, 1)]
    one, two = ({name: [len(row) for row in rows] for name, rows in f.items()} for f in files)
    assert Counter(one["ids"]) == Counter(two["ids"]) == dict.fromkeys(range(1, 101), 10)
    assert one["ids"] == one["mask"]
    for other in one["other"], one["wider"], two["ids"], range(1000), np.roll(one["ids"], 1):
        assert abs(np.corrcoef(one["ids"], other)[0, 1]) < 0.1


SIZES = {
    "least": jpeg(375, 500, bytes=13_994),
    "small": jpeg(375, 500, bytes=30_000),
    "usual": jpeg(375, 500),
    "paired": jpeg(375, 500, bytes=152_234),
    "full_chroma": jpeg(375, 500, bytes=152_235),
    "singles": jpeg(224, 224, bytes=110_000),
    "most": jpeg(224, 224, bytes=150_698),
    "dot": jpeg(1, 1),
    "line": jpeg(1, 65_500),
}


@dataset(manifest("tar", 2, 2, SIZES))
def test_pillow_decodes_a_jpeg_of_about_each_size(served, tmp_path):
    check_files(served, tmp_path)
    for name, files in read_tar(served.get("000.tar").content, 0).items():
        keys = SIZES[name]
        assert len(files[0]) == pytest.approx(keys.get("bytes", len(files[1])), rel=0.03)
        images = [Image.open(io.BytesIO(file)) for file in files]
        assert not any(image.info.get("progressive") for image in images)
        one, two = map(np.asarray, images)
        assert list(one.shape) == keys["shape"] and not np.array_equal(one, two)
        # A decoder that lost its place would leave the last rows grey.
        assert name == "dot" or 4 < one[-8:].std() < 90, name


@dataset(manifest("tar", 2, 2, {"x": jpeg(20, 20)}))
def test_a_jpeg_inherits_only_its_seed(daemon, served):
    wanted = served.get("000.tar").content
    assert Served(daemon, INHERITING).get("000.tar").content == wanted
    assert Served(daemon, RESEEDED).get("000.tar").content != wanted


WEIGHTS = {"dtype": "bfloat16", "dist": "normal", "stddev": 2, "generator": "jax", "sparsity": 0.5}
INHERITING = declare(manifest("tar", 2, 2, {"x": jpeg(20, 20)}, defaults=WEIGHTS))
RESEEDED = declare(manifest("tar", 2, 2, {"x": jpeg(20, 20)}, defaults={"seed": 1}))


@dataset(manifest("parquet", 2, 2, {"a": jpeg(8, 8), "b": field_of("int8", []), "c": jpeg(8, 8)}))
def test_parquet_marks_its_images_for_datasets(served):
    schema = pq.read_schema(pa.BufferReader(served.get("000.parquet").content))
    assert schema.field("a") == pa.field("a", pa.struct({"bytes": "binary", "path": "string"}))
    features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
    assert features == {"a": {"_type": "Image"}, "c": {"_type": "Image"}}


# Ranges


@datasets(lambda format: manifest(format, 41, 20, MIXED, defaults={"seed": 3}), BOTH)
def test_any_range_and_a_gpu_give_the_same_bytes(served, standin):
    choose, (path,) = random.Random(1), served.paths(1)
    whole = served.get(path).content
    on_gpu = Served(standin, served.document)
    for k in range(200):
        start = choose.randrange(len(whole)) if k > 1 else 0
        length = 1 + choose.randrange(2 ** choose.randrange(22)) if k > 1 else len(whole)
        same = (served, on_gpu)[k % 2].read(path, start, length) == whole[start:][:length]
        assert same, (start, length)


TINY = {"a": ragged("bool", [5], 0), "b": ragged("uint16", [3], 0), "c": jpeg(1, 1, bytes=190)}


@dataset(manifest("parquet", 3, 3, TINY))
def test_a_range_may_begin_at_every_byte(served):
    served.check_every_start("000.parquet")


LARGE = {"image": jpeg(500, 500, min_length=250), "ids": ragged("int32", [512], 1)}


@datasets(lambda format: manifest(format, 10**12, 10**10, LARGE), BOTH)
def test_a_range_costs_its_size_in_a_file_of_terabytes(daemon, served):
    (path,) = served.paths(99)
    size, before = served.size(path), metric(daemon, "generated_bytes_total")
    starts = [0, size // 3, size // 2, size - 4096]
    assert [len(served.read(path, start, 4096)) for start in starts] == [4096] * 4
    assert 0 < metric(daemon, "generated_bytes_total") - before <= 4 * 4096


@datasets(lambda format: manifest(format, 41, 20, MIXED, defaults={"seed": 3}), BOTH)
def test_write_and_verify(served, tmp_path):
    subprocess.run([TENSORWELL, "write", served.path, "-o", tmp_path], check=True)
    (path,) = served.paths(1)
    data = bytearray((tmp_path / path).read_bytes())
    assert data == served.get(path).content
    verify = [TENSORWELL, "verify", tmp_path, "--manifest", served.path]
    subprocess.run(verify, check=True)

    image, frames = (expected_samples(served, name, 20, 20)[7] for name in ("tall", "frames"))
    data[data.index(image) + 180] ^= 1
    data[data.index(frames.tobytes()) + 4] ^= 1
    (tmp_path / path).write_bytes(data)
    done = subprocess.run(verify, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert re.search(r"tall: .* coordinates \[27, 12\]", done.stdout)
    assert re.search(r"frames: .* coordinates \[27, 0, 1, 1\]", done.stdout)


# Manifests


def edited(**keys):
    return declare(manifest("tar", 4, 2, {"x": {"shape": [32, 16, 3], "dtype": "uint8"} | keys}))


EDITS = [
    edited(),
    edited(min_length=1),
    edited(min_length=2),
    edited(encode="jpeg"),
    edited(encode="jpeg", shape=[16, 32, 3]),
    edited(encode="jpeg", shape=[31, 16, 3]),
    edited(encode="jpeg", bytes=400),
    edited(encode="jpeg", min_length=1),
    edited(dist="constant", value=1, min_length=1),
    edited(dist="constant", value=1, min_length=1, seed=1),
]
SPELLINGS = [
    (edited(min_length=1, seed=1, stream=0), edited(min_length=1, seed_bytes="01" + "00" * 15)),
    (edited(), edited(min_length=32, encode=None)),
    (edited(encode="jpeg", bytes=400), edited(**{" Encode": "JPG ", "BYTES": "0.4 kB"})),
    (edited(min_length=10), edited(min_length="1e1")),
]


def test_each_edit_has_its_own_etag_and_no_spelling_does(daemon):
    def etag(document):
        return Served(daemon, document).head("000.tar")["ETag"]

    assert len(set(map(etag, EDITS))) == len(EDITS)
    assert all(etag(one) == etag(other) for one, other in SPELLINGS)


def with_field(keys, format="tar", per_file=2):
    return manifest(format, 4, per_file, {"x": keys})


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (with_field(jpeg(8, 8), "npy"), "encode: needs the format tar or parquet"),
        (with_field(ragged("int8", [4], 1), "safetensors"), "min_length: needs the format"),
        (with_field(jpeg(8, 8, encode="png")), 'must be "jpeg"'),
        (with_field(jpeg(8, 8, encode=True)), 'must be "jpeg"'),
        (with_field(jpeg(8, 8, shape=[3, 8, 8])), "[height, width, 3]"),
        (with_field({"encode": "jpeg"}), "[height, width, 3]"),
        (with_field(jpeg(0, 8)), "from 1 to 65500"),
        (with_field(jpeg(8, 65_501)), "from 1 to 65500"),
        (with_field(jpeg(65_500, 65_500)), "to 1073741824"),
        (with_field(jpeg(8, 8, dtype="float32")), "must be uint8"),
        (with_field(jpeg(8, 8, dist="normal")), "dist: would do nothing"),
        (with_field(jpeg(224, 224, bytes=150_699)), "from 3698 to 150698"),
        (with_field(jpeg(224, 224, bytes=3697)), "from 3698 to 150698"),
        (with_field(jpeg(8, 8, bytes=0)), "bytes:"),
        (with_field(jpeg(8, 8, min_length=0)), "from 1 to 8"),
        (with_field({"shape": [4], "bytes": 9}), 'only for a field with "encode"'),
        (with_field(ragged("int8", [4], 5)), "from 0 to 4"),
        (with_field(ragged("int8", [4], -1)), "from 0 to 4"),
        (with_field(ragged("int8", [4], 1.5)), "min_length:"),
        (with_field(ragged("int8", [], 0)), "needs a shape with an axis"),
        (with_field(ragged("int8", [4, 0], 1)), "with elements"),
        (with_field(ragged("int8", [4], 1), per_file=1), "per_file of 1"),
        (with_field(ragged("bool", [2**29 + 1], 1), "parquet"), "at most 536870912 bytes"),
        (with_field({"shape": [4], "encoding": "jpeg"}), "did you mean encode?"),
        (with_field({"shape": [4]}, "parqet"), "did you mean parquet?"),
        (with_field({"shape": [4], "minlength": 1}), "did you mean min_length?"),
        (manifest("tar", 4, 2, {f"f{k}": ragged("int8", [4], 1) for k in range(65)}), "at most 64"),
        (manifest("parquet", 2**61, 2**61, {"x": ragged("int8", [2], 0)}), "under 2^62 bytes"),
        (with_field({"shape": [4]}) | {"defaults": {"min_length": 1}}, "a tensor's own keys"),
        ({"tensors": {"x": jpeg(8, 8)}}, "for the fields of a dataset"),
    ],
)
def test_refusals(document, words):
    done = ls(document)
    assert done.returncode != 0 and words in done.stderr, done.stderr


@pytest.mark.slow
@dataset(json.loads((ROOT / "examples" / "photos.json").read_text()))
def test_webdataset_decodes_the_example_in_a_data_loader(served):
    torch = pytest.importorskip("torch")
    webdataset = pytest.importorskip("webdataset")
    samples = webdataset.WebDataset(served.url("999/999.tar"), shardshuffle=False).decode("rgb8")
    loader = torch.utils.data.DataLoader(samples.to_tuple("image.jpg"), batch_size=None)
    shapes = [tuple(image.shape) for (image,), _ in zip(loader, range(20), strict=False)]
    assert shapes == [(n, 500, 3) for n in lengths(250, 500, 1, 10**9 - 1000, 1000)[:20]]
