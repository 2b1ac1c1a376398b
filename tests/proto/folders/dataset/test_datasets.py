"""Datasets in every format, read by real readers and held to the single tensor's bytes."""

import io
import json
import random
import struct
import subprocess
import tarfile
from xml.etree import ElementTree

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from checkpoints import cli, names, need_generator
from harness import ROOT, STANDIN_DAEMON, TENSORWELL
from served_datasets import (
    FORMATS,
    PARQUET_DTYPES,
    RemoteFile,
    Served,
    dataset,
    datasets,
    declare,
    field_of,
    flat,
    load_npy,
    ls,
    manifest,
    serving,
    tar_members,
)
from wire import metric

IMAGES = {
    "image": {"shape": [17, 13, 3], "dtype": "uint8"},
    "label": {"shape": [], "dist": "randint", "high": 1000},
}
# A field for each way in which Parquet stores one, with long and short runs in every format.
MIXED = {
    "big": field_of("uint8", [300_007]),
    "empty": field_of("float32", [3, 0]),
    "flag": field_of("bool", []),
    "mask": field_of("bool", [70_001]),
    "short": field_of("int16", [40_003]),
    "small": field_of("float64", [3]),
    "tiny": field_of("int8", []),
}


def listing(document):
    done = ls(document)
    assert done.returncode == 0, done.stderr
    return [(line.split("\t")[1], int(line.split("\t")[0])) for line in done.stdout.splitlines()]


# Values


@datasets(lambda format: manifest(format, 12, 5, MIXED, defaults={"seed": 3}), FORMATS)
def test_samples_are_those_of_the_single_tensor(served):
    served.check_every_field()


EVERY_KIND = {
    "beta": {"shape": [5], "dist": "beta", "alpha": 2, "beta": 3},
    "distinct": {"shape": [6], "dist": "zipf", "high": 50, "distinct": "true"},
    "eye": {"shape": [4, 4], "dist": "identity"},
    "index": {"shape": [], "dist": "range", "dtype": "int64"},
    "jax": {"shape": [3], "generator": "jax", "dist": "normal", "seed": 2},
    "lower": {"shape": [3, 3], "triangle": "lower"},
    "order": {"shape": [], "dist": "permutation"},
    "pairs": {"shape": [8], "sparsity": "2:4", "specials": "inf", "special_rate": 0.2},
    "ramp": {"shape": [2], "dist": "linspace", "start": 0, "stop": 1},
    "rows": {"shape": [9], "dist": "permutation", "dtype": "int16"},
    "storage": {"shape": [999], "dist": "bits", "dtype": "uint8", "compress": 3, "dedup": 2},
    "tensorflow": {"shape": [7], "generator": "tensorflow", "dist": "truncated_normal"},
    "torch_cpu": {"shape": [21], "generator": "torch-cpu", "dist": "normal", "seed": 5},
    "torch_cuda": {"shape": [5], "generator": "torch-cuda", "gpu": "h100", "seed": 5},
}


@datasets(lambda format: manifest(format, 23, 9, EVERY_KIND), FORMATS)
def test_every_kind_of_field(served):
    served.check_every_field()


FROM_CURAND = {
    "a": {"shape": [5], "generator": "curand-philox", "dist": "normal", "seed": 1},
    "b": {"shape": [], "generator": "curand-xorwow", "seed": 2},
}
SIXTEEN_FROM_CURAND = {
    f"f{k}": {"shape": [5000], "generator": "curand-philox", "seed": k} for k in range(16)
}


@datasets(lambda format: manifest(format, 7, 3, FROM_CURAND), FORMATS)
def test_fields_from_curand(daemon, served):
    need_generator(daemon, "curand-philox")
    served.check_every_field()


@pytest.mark.slow
@dataset(manifest("tar", 200, 50, SIXTEEN_FROM_CURAND))
def test_writes_threads_do_not_wait_for_each_others_curand_generators(daemon, served, tmp_path):
    """If they did, this would take many minutes."""
    need_generator(daemon, "curand-philox")
    cli("write", served.path, "-o", tmp_path, "--threads=4", "--device=cpu")
    assert (tmp_path / "003.tar").read_bytes() == served.get("003.tar").content


def dtypes_that_parquet_lacks(format):
    dtypes = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"]
    dtypes += ["complex128", "float4_e2m1fn_x2"] if format != "safetensors" else []
    fields = {f"{dtype}_{len(s)}": field_of(dtype, s) for dtype in dtypes for s in ([], [3])}
    return manifest(format, 7, 4, fields)


@datasets(dtypes_that_parquet_lacks, ["tar", "safetensors", "npy", "raw"])
def test_dtypes_that_only_parquet_lacks(served):
    served.check_every_field()


@dataset(
    manifest(
        "raw",
        6,
        6,
        {"a": {"shape": [4]}, "b_id": {}, "c": {"shape": [4], "source": "a"}},
        defaults={"seed": 7, "dist": "normal", "stddev": 3},
        rules=[{"match": "*_id", "shape": [], "dist": "randint", "high": 9}],
    )
)
def test_defaults_rules_and_sources_apply(daemon, served):
    found, defaults = served.fields(0), served.document["defaults"]
    a = daemon.tensor(shape=[6, 4], name="a", **defaults).tobytes()
    b = daemon.tensor(shape=[6], name="b_id", seed=7, dist="randint", high=9).tobytes()
    assert found == {"a": a, "b_id": b, "c": a}


@datasets(lambda format: manifest(format, 40, 21, MIXED), FORMATS)
def test_any_range_is_that_of_the_whole(served):
    choose = random.Random(1)
    for path in served.paths(1):
        whole = served.get(path).content
        for _ in range(120 // len(served.paths(1)) if whole else 0):
            start = choose.choice([choose.randrange(len(whole)), max(0, len(whole) - 3000)])
            length = 1 + choose.randrange(2 ** choose.randrange(22))
            same = served.read(path, start, length) == whole[start : start + length]
            assert same, (path, start, length)


CODED = {"a": field_of("bool", [11]), "b": field_of("uint16", [3])}


@datasets(
    lambda format: manifest(format, 3, 1 if format == "tar" else 3, CODED),
    ["tar", "parquet", "safetensors"],
)
def test_a_range_may_begin_at_every_byte(served):
    served.check_every_start(served.paths(0)[0])


@datasets(lambda format: manifest(format, 9, 5, MIXED), FORMATS)
def test_write_gives_the_served_files_on_one_thread(served, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORWELL_THREADS", "1")
    subprocess.run([TENSORWELL, "write", served.path, "-o", tmp_path], check=True)
    paths = served.paths(0) + served.paths(1)
    assert names(tmp_path) == paths
    assert all((tmp_path / path).read_bytes() == served.get(path).content for path in paths)


@datasets(lambda format: manifest(format, 16, 9, MIXED), FORMATS)
def test_a_gpu_gives_the_same_files(served, standin):
    on_cpu, on_gpu = served, Served(standin, served.document)
    for path in on_cpu.paths(0):
        same = on_gpu.get(path).content == on_cpu.get(path).content
        assert same and on_gpu.head(path)["ETag"] == on_cpu.head(path)["ETag"]


MANY = {f"f{k}": field_of(["int8", "float32"][k % 2], [[], [2], [1]][k % 3]) for k in range(300)}


@datasets(lambda format: manifest(format, 3, 3, MANY), ["tar", "parquet"])
def test_many_fields(served):
    served.check_every_field()


# Costs


LARGE_IMAGES = {"image": field_of("uint8", [224, 224, 3]), "label": field_of("int64", [])}
SCALARS = {"x": field_of("int64", []), "y": field_of("bool", [])}


@datasets(lambda format: manifest(format, 10**12, 10**10, LARGE_IMAGES), FORMATS)
def test_a_range_costs_its_size_in_a_file_of_terabytes(daemon, served):
    path = served.paths(99)[0]
    size = served.size(path)
    assert size >= 150528 * 10**10
    before = metric(daemon, "generated_bytes_total")
    starts = [0, size // 3, size // 2, size - 4096]
    assert [len(served.read(path, start, 4096)) for start in starts] == [4096] * 4
    assert 0 < metric(daemon, "generated_bytes_total") - before <= 4 * 4096


@datasets(lambda format: manifest(format, 30, 30, MIXED), ["tar", "parquet"])
def test_a_whole_file_makes_each_value_once(daemon, served):
    wanted = sum(served.expected(field, 0, 30).nbytes for field in MIXED)
    before = metric(daemon, "generated_bytes_total")
    assert served.get(f"000.{served.format}").status == 200
    assert metric(daemon, "generated_bytes_total") - before == wanted


@datasets(lambda format: manifest(format, 5000, 5000, SCALARS), ["tar", "parquet"])
def test_scalars_do_not_cost_a_gpu_call_each(folder, served, tmp_path):
    path, fault = f"000.{served.format}", tmp_path / "fault"
    options = {"program": STANDIN_DAEMON, "env": {"STANDIN_FAULT_FILE": str(fault)}}
    with serving(folder, "--device=cuda", **options) as standin:
        fault.write_text("100 1 always")  # CUDA's calls fail from the hundredth on
        data = Served(standin, served.document).get(path).content
        assert not fault.exists()
    assert data == served.get(path).content


# Paths and identities


@pytest.mark.parametrize(
    ("runs", "first", "last"),
    [(1, "000", "000"), (1000, "000", "999"), (1001, "000/000", "001/000")],
)
def test_paths_are_padded_to_groups_of_three(runs, first, last):
    paths = [path for path, _ in listing(manifest("tar", 2 * runs - 1, 2, IMAGES))]
    assert (len(paths), paths[0], paths[-1]) == (runs, f"{first}.tar", f"{last}.tar")
    assert paths == sorted(set(paths))


PREFIXES = {name: {"shape": [2]} for name in ["ab", "a_", "a", "a0", "_", "0", "a_b"]}


@datasets(lambda format: manifest(format, 3, 2, PREFIXES), ["npy", "raw"])
def test_fields_whose_names_are_prefixes_are_listed_in_order(served):
    files = listing(served.document)
    assert [path for path, _ in files] == sorted(served.paths(0) + served.paths(1))
    assert all(len(served.get(path).content) == size for path, size in files)


@dataset(manifest("tar", 10**12, 1000, IMAGES))
def test_a_billion_files(served):
    members = tar_members(served.get("999/999/999.tar").content)
    assert members[-2][0] == "999999999999.image.npy"
    assert np.array_equal(members[-2][1], served.expected("image", 10**12 - 1, 10**12)[0])
    for path in ["999/999.tar", "1000/000/000.tar", "999/999/999.tar/", "999/999/99.tar"]:
        assert served.get(path).status == 404


def edited(format="safetensors", samples=4, per_file=2, fields=IMAGES, **others):
    return declare(manifest(format, samples, per_file, fields, **others))


EDITS = [
    *(edited(format) for format in FORMATS),
    edited(samples=3),
    edited(per_file=3),
    edited(defaults={"seed": 1}),
    edited(metadata={"a": "b"}),
    edited(fields={"image": IMAGES["image"], "tag": IMAGES["label"] | {"source": "label"}}),
]
UNEDITED, RESPELLED = edited(), edited(samples="4", fields=dict(reversed(IMAGES.items())))


def test_each_file_and_each_edit_has_its_own_etag(daemon):
    def etags(document):
        served = Served(daemon, document)
        return [served.head(path)["ETag"] for run in (0, 1) for path in served.paths(run)]

    found = [etag for edit in EDITS for etag in etags(edit)]
    assert len(set(found)) == len(found)
    assert etags(RESPELLED) == etags(UNEDITED)


# tar


@dataset(manifest("tar", 101, 60, IMAGES))
def test_tar_is_what_tarfile_would_write(daemon, served):
    wanted = io.BytesIO()
    with tarfile.open(fileobj=wanted, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        samples = zip(*(served.expected(field, 60, 101) for field in IMAGES), strict=True)
        for number, sample in enumerate(samples, 60):
            for field, array in zip(IMAGES, sample, strict=True):
                reply = daemon.get({"shape": array.shape, "dtype": array.dtype, "format": "npy"})
                data = reply.content[: -array.nbytes] + array.tobytes()
                member = tarfile.TarInfo(f"{number:03}.{field}.npy")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        length = wanted.tell() + 1024
    assert served.get("001.tar").content == wanted.getvalue()[:length]


@dataset(manifest("tar", 10**15, 3, {"x" * 64: field_of("int8", [5])}))
def test_gnu_tar_extracts_the_longest_names(served, tmp_path):
    (name,) = served.tensors
    data = served.get("333/333/333/333/332.tar").content
    done = subprocess.run(["tar", "-x"], input=data, cwd=tmp_path, capture_output=True, check=True)
    assert done.stderr == b""
    files = [tmp_path / name for name in names(tmp_path)]
    numbers = range(10**15 - 4, 10**15 - 1)
    assert [file.name for file in files] == [f"{number}.{name}.npy" for number in numbers]
    wanted = served.expected(name, numbers.start, numbers.stop)
    assert np.array_equal([np.load(file) for file in files], wanted)


@dataset(manifest("tar", 2, 2, {"x": field_of("uint8", [2**33 - 1 - 128])}))
def test_tar_holds_the_largest_member(served):
    with tarfile.open(fileobj=RemoteFile(served, "000.tar"), mode="r:") as archive:
        assert [member.size for member in archive] == [2**33 - 1] * 2


@dataset(
    manifest("tar", 10_000, 10_000, {"x": field_of("int64", []), "y": field_of("float64", [])})
)
def test_tar_of_scalars(served):
    blocks = np.frombuffer(served.get("000.tar").content[:-1024], np.uint8).reshape(-1, 2, 1024)
    for k, field in enumerate(served.tensors):
        assert blocks[:, k, 640:648].tobytes() == served.expected(field, 0, 10_000).tobytes()


@pytest.mark.slow
@dataset(manifest("tar", 50, 16, IMAGES))
def test_webdataset_feeds_a_data_loader(served):
    torch = pytest.importorskip("torch")
    webdataset = pytest.importorskip("webdataset")
    samples = webdataset.WebDataset(served.url("{000..003}.tar"), shardshuffle=False).decode()
    columns = samples.to_tuple("__key__", "image.npy", "label.npy")
    batches = list(torch.utils.data.DataLoader(columns, batch_size=8))
    keys, images, labels = ([batch[k] for batch in batches] for k in range(3))
    assert [key for batch in keys for key in batch] == [f"{k:02}" for k in range(50)]
    assert np.array_equal(torch.cat(images), served.expected("image", 0, 50))
    assert np.array_equal(torch.cat(labels), served.expected("label", 0, 50))


# Parquet


def every_dtype(shape):
    fields = {f"c_{dtype}": field_of(dtype, shape) for dtype in PARQUET_DTYPES}
    return manifest("parquet", 77, 40, fields)


@datasets(every_dtype, [[], [0], [1], [3, 5], [130]])
def test_pyarrow_and_duckdb_read_every_dtype(served, tmp_path):
    fields, shape = served.tensors, served.tensors["c_bool"]["shape"]
    file = tmp_path / "001.parquet"
    file.write_bytes(served.get(file.name).content)
    table, rows = pq.read_table(file), duckdb.read_parquet(str(file)).fetchall()
    table.validate(full=True)
    assert table.column_names == sorted(fields)
    for k, name in enumerate(table.column_names):
        wanted = served.expected(name, 40, 77)
        kind = table[name].type
        assert (kind.value_type if shape else kind) == pa.from_numpy_dtype(wanted.dtype)
        values = wanted.reshape(37, int(np.prod(shape))).tolist() if shape else wanted.tolist()
        assert table[name].to_pylist() == values
        assert [row[k] for row in rows] == values


NARROW = {
    "bytes": field_of("int8", [3]),
    "flag": field_of("bool", []),
    "flags": field_of("bool", [3]),
    "index": {"shape": [], "dist": "range", "dtype": "int64"},
    "short": field_of("int16", []),
}


@pytest.mark.slow
@dataset(manifest("parquet", 2**21 + 1001, 2**21 + 1001, NARROW))
def test_parquet_of_many_groups_and_pages(served, tmp_path):
    fields, rows = served.tensors, served.document["dataset"]["samples"]
    served.check_every_field()
    file = tmp_path / "000.parquet"
    file.write_bytes(served.get(file.name).content)
    assert pq.read_metadata(file).num_row_groups == 3
    sums = "count(*), sum(index * bytes[3]), sum(flag::int), sum(flags[2]::int), sum(short)"
    wanted = {field: served.expected(field, 0, rows).astype(np.int64) for field in fields}
    assert duckdb.read_parquet(str(file)).aggregate(sums).fetchall()[0] == (
        rows,
        wanted["index"] @ wanted["bytes"][:, 2],
        wanted["flag"].sum(),
        wanted["flags"][:, 1].sum(),
        wanted["short"].sum(),
    )


TERABYTE_ROWS = 445 * 16_000 + 7


@pytest.mark.slow
@dataset(manifest("parquet", 2 * TERABYTE_ROWS, TERABYTE_ROWS, LARGE_IMAGES))
def test_pyarrow_reads_the_last_group_of_a_terabyte(served):
    fields, rows = served.tensors, TERABYTE_ROWS
    remote = RemoteFile(served, "001.parquet")
    file = pq.ParquetFile(remote)
    assert (file.num_row_groups, file.metadata.num_rows) == (16_001, rows)
    last = file.read_row_group(16_000)
    for field in fields:
        assert np.array_equal(flat(last[field]), served.expected(field, -7, 2 * rows).ravel())
    assert remote.length > 10**12 and remote.fetched < 6 * 10**6


def scalar_columns(count):
    fields = {f"f{k}": field_of("int32", []) for k in range(count)}
    return manifest("parquet", 10**12, 10**12, fields)


@datasets(scalar_columns, [1, 1000])
def test_the_footer_is_bounded(served):
    fields = len(served.tensors)
    groups = {1: 2**14, 1000: 262}[fields]
    size = served.size("000.parquet")
    length, magic = struct.unpack("<I4s", served.read("000.parquet", size - 8, 8))
    assert magic == b"PAR1" and length < 100 * fields * groups
    metadata = pq.read_metadata(RemoteFile(served, "000.parquet"))
    last = metadata.row_group(groups - 1).column(fields - 1)
    assert metadata.num_row_groups == groups
    assert sum(metadata.row_group(k).num_rows for k in range(groups)) == 10**12
    assert last.data_page_offset + last.total_compressed_size == size - 8 - length


@dataset(
    manifest(
        "parquet", 3, 3, {"a": field_of("uint16", [600_001]), "b": field_of("bool", [1_100_001])}
    )
)
def test_a_sample_larger_than_a_page_is_one_page(served):
    served.check_every_field()


@datasets(
    lambda dtype, width: manifest("parquet", 5, 5, {"x": field_of(dtype, [width])}),
    [("uint8", 2**30), ("int16", 2**28), ("bool", 2**30)],
)
def test_parquet_holds_the_largest_sample(served):
    (width,) = served.tensors["x"]["shape"]
    metadata = pq.read_metadata(RemoteFile(served, "000.parquet"))
    assert [metadata.row_group(k).column(0).num_values for k in range(5)] == [width] * 5


# safetensors and npy


WITH_PAIRS = MIXED | {"pairs": field_of("float4_e2m1fn_x2", [3])}
METADATA = {"about": 'a "dataset"'}
ARRAYS = {name: keys | {"shape": [4, *keys["shape"]]} for name, keys in WITH_PAIRS.items()}
CHECKPOINT = declare({"tensors": ARRAYS, "metadata": METADATA})


@dataset(manifest("safetensors", 4, 4, WITH_PAIRS, metadata=METADATA))
def test_safetensors_is_the_checkpoint_of_its_arrays(daemon, served):
    checkpoint = Served(daemon, CHECKPOINT)
    data = served.get("000.safetensors").content
    assert data == checkpoint.get("model.safetensors").content
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    assert header["__metadata__"]["about"] == METADATA["about"]


@datasets(lambda format: manifest(format, 7, 5, IMAGES), ["safetensors", "npy"])
def test_the_last_file_has_its_own_shape(served):
    if served.format == "npy":
        arrays = {field: load_npy(served.get(f"001.{field}.npy").content) for field in IMAGES}
    else:
        arrays = safetensors.numpy.load(served.get("001.safetensors").content)
    shapes = {name: array.shape for name, array in arrays.items()}
    assert shapes == {"image": (2, 17, 13, 3), "label": (2,)}


# The manifest


@pytest.mark.parametrize(
    "settings",
    [
        {"samples": 2.5e3, "per_file": 1e3, "format": "tar"},
        {"samples": "2500", "per_file": " 1e3 ", "format": " TAR"},
        {"Samples": "2_500", " per_file": 1000.0, "FORMAT": "webdataset"},
    ],
)
def test_settings_as_people_type_them(settings):
    wanted = listing(manifest("tar", 2500, 1000, IMAGES))
    assert listing({"dataset": settings, "tensors": IMAGES | {"gone": None}}) == wanted


@pytest.mark.parametrize(
    ("real", "count"), [(1e16, 10**16), (1e18, 10**18), (1.234567e18, 1234567 * 10**12)]
)
def test_a_short_real_is_the_count_that_was_typed(real, count):
    document = manifest("raw", real, real, {"x": {"shape": [], "dtype": "uint8"}})
    assert listing(document) == [("000.x.bin", count)]


def test_a_field_may_have_the_name_that_safetensors_keeps():
    document = manifest("raw", 1, 1, {"__metadata__": {"shape": []}, "x": {"shape": []}})
    assert listing(document) == [("000.__metadata__.bin", 4), ("000.x.bin", 4)]


def one_field(format="tar", samples=10, per_file=5, **keys):
    return manifest(format, samples, per_file, {"x": {"shape": [4]} | keys})


EMPTY_FIELDS = {name: {"shape": [0]} for name in "abc"}
CURAND_FIELDS = {f"f{k}": {"shape": [], "generator": "curand-philox"} for k in range(17)}
REFUSALS = [
    ({"dataset": 3, "tensors": IMAGES}, "dataset: must be an object"),
    (one_field(samples=None), "samples: is required"),
    (one_field(per_file=None), "per_file: is required"),
    (one_field(format=None), "format: must be given, as one of tar, parquet"),
    (
        one_field(format="zip"),
        "format: 'zip' is unknown; use one of tar, parquet, safetensors, npy, raw",
    ),
    (one_field(samples=0), "samples: must be from 1"),
    (one_field(per_file=-1), "per_file: must be from 1"),
    (one_field(samples=2.5), "samples: must be a whole number"),
    (one_field(samples=True), "samples: must be a whole number"),
    (one_field(samples="many"), "samples: "),
    (one_field(samples=2.0**53 + 2), "send it as an integer or a string"),
    *((one_field(samples=count), "samples: must be from 1") for count in ("1e19", 1e19, -1e18)),
    (one_field() | {"dataset": {"sample": 1}}, "sample: is not a part"),
    (one_field() | {"shard_size": "1GB"}, "shard_size: is for checkpoints"),
    (one_field() | {"metadata": {"a": "b"}}, "metadata: is for safetensors"),
    (one_field() | {"tensors": {}}, "a dataset needs a field"),
    (one_field() | {"tensors": None}, "tensors: is required"),
    *(
        (one_field() | {"tensors": {name: {"shape": []}}}, "cannot name a field")
        for name in ["", "Image", "a.b", "a/b", "a b", "é", "x" * 65]
    ),
    (json.dumps(one_field()).replace('{"x"', '{"x": {"shape": []}, "x"'), "twice"),
    (one_field(shape=None), "field 'x': shape: is required, and is that of one sample"),
    (one_field(shape=[1] * 32), "at most 31 axes"),
    (one_field(slice="1:"), "field 'x': slice: a field takes none"),
    (one_field(shape=[32], quant="mxfp8"), "field 'x': quant: a field takes none"),
    (one_field() | {"defaults": {"quant": "int8"}}, "quant: a field takes none"),
    (one_field(triangle="lower"), "triangle: needs at least 2 axes in each sample"),
    (one_field(stored={"dtype": "int32"}), "stored: is for the tensors of a checkpoint"),
    (one_field(order="F"), "order: "),
    (one_field(seed="random"), "seed: cannot be random"),
    (one_field(shape=[], sparsity="2:4"), "as the tensor [10] of all samples: sparsity"),
    (one_field(samples=2**26, generator="curand-mtgp32"), "cannot seek"),
    (manifest("tar", 1, 1, CURAND_FIELDS), "at most 16 fields from curand-philox"),
    (one_field(shape=[2**33 - 128], dtype="uint8"), "must be under 8 GiB"),
    (manifest("safetensors", 1, 1, {"__metadata__": {"shape": []}}), "keeps __metadata__"),
    (one_field("safetensors", dtype="complex128"), "safetensors has no complex128"),
    *(
        (one_field("parquet", dtype=dtype), f"field 'x': dtype: Parquet has no {dtype}")
        for dtype in ["bfloat16", "float8_e4m3fn", "complex64", "float4_e2m1fn_x2"]
    ),
    (one_field("parquet", shape=[2**30 + 1], dtype="uint8"), "must fit a Parquet page"),
    (one_field("parquet", shape=[2**28 + 1], dtype="int16"), "must fit a Parquet page"),
    (one_field(samples=2**60), "must be under 2^63 bytes"),
    (one_field(samples=2**55), "samples: a dataset's files must be under 2^63 bytes"),
    (one_field("npy", 2**57, 1), "samples: a dataset's files must be under 2^63 bytes"),
    *((one_field(format, 2**58, 2**58), "must be under 2^62 bytes") for format in FORMATS),
    (manifest("parquet", 2**61, 2**61, EMPTY_FIELDS), "must be under 2^62 bytes"),
    (manifest("raw", 2**62, 1, EMPTY_FIELDS), "must have under 2^63 files"),
    (
        manifest("raw", 1, 1, {f"f{k}": {"shape": []} for k in range(10_001)}),
        "at most 10000 fields",
    ),
]


@pytest.mark.parametrize(("document", "message"), REFUSALS, ids=[row[1] for row in REFUSALS])
def test_refusals_name_their_cause(daemon, document, message):
    # Through the daemon, since a listing that was wrongly accepted might never end.
    reply = Served(daemon, document).get("absent")
    assert reply.status == 400
    assert message in ElementTree.fromstring(reply.body).findtext("Message")


@dataset(one_field(device="cuda"))
def test_a_missing_device_is_refused_before_any_byte(served):
    reply = served.get("000.tar")
    assert reply.status == 501 and b"no usable CUDA device" in reply.body


def test_samples_are_not_numbered_with_repeats():
    def numbered(samples, **keys):
        return ls(manifest("npy", samples, samples, {"id": {"shape": [], "dist": "range", **keys}}))

    refused = numbered(2**24 + 2)
    assert refused.returncode == 2
    assert "would repeat in float32" in refused.stderr and "float32 to keep" in refused.stderr
    for done in (
        numbered(2**24 + 1),
        *(numbered(10**9, dtype=name) for name in ("int64", "float32")),
    ):
        assert (done.returncode, done.stderr) == (0, "")


def test_probable_mistakes_are_warned_of():
    done = ls(one_field() | {"rules": [{"match": "y", "seed": 1}]})
    assert done.returncode == 0 and "matches no tensor" in done.stderr


@dataset(json.loads((ROOT / "examples" / "images.json").read_text()))
def test_the_example(served):
    with tarfile.open(fileobj=RemoteFile(served, "999/999.tar"), mode="r:") as archive:
        member = archive.next()
        image = load_npy(archive.extractfile(member).read())
    assert member.name == "999999000.image.npy"
    assert np.array_equal(image, served.expected("image", 999_999_000, 999_999_001)[0])
