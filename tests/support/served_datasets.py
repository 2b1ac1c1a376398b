"""Manifests of datasets, a daemon that serves them, and each format's real reader."""

import hashlib
import io
import json
import subprocess
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors
from checkpoints import with_name
from harness import TENSORWELL, Daemon, numpy_dtype

FORMATS = ["tar", "parquet", "safetensors", "npy", "raw"]
PARQUET_DTYPES = [
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
]


def manifest(format, samples, per_file, tensors, **others):
    settings = {"samples": samples, "per_file": per_file, "format": format}
    return {"dataset": settings, "tensors": tensors, **others}


# S3 holds back a manifest until the second of its last edit is over. So tests declare theirs while
# they are collected, and write_declared writes all at once.
_declared = []


def declare(document):
    _declared.append(document)
    return document


def datasets(make, cases):
    """Runs a test with the fixture `served` for make(case), or for make(*case) with a tuple."""
    rows = [case if isinstance(case, tuple) else (case,) for case in cases]
    params = [pytest.param(declare(make(*row)), id="-".join(map(str, row))) for row in rows]
    return pytest.mark.parametrize("served", params, indirect=True)


def dataset(document):
    return datasets(lambda _: document, [document["dataset"]["format"]])


def write_manifest(folder, document):
    """Equal manifests share a file, which is written once."""
    text = document if isinstance(document, str) else json.dumps(document)
    path = folder / f"set-{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
    if not path.exists():
        path.write_text(text)
    return path


def write_declared(folder):
    for document in _declared:
        write_manifest(folder, document)


def serving(folder, *flags, **options):
    running = Daemon("--manifests", folder, *flags, **options)
    running.manifests = folder
    return running


def ls(document):
    command = [TENSORWELL, "ls", "-"]
    text = document if isinstance(document, str) else json.dumps(document)
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


class Served:
    """A manifest in the --manifests folder of a running daemon."""

    def __init__(self, daemon, document):
        self.daemon, self.document = daemon, document
        self.path = write_manifest(daemon.manifests, document)
        self.name = self.path.stem

    @property
    def format(self):
        return self.document["dataset"]["format"]

    @property
    def tensors(self):
        return self.document["tensors"]

    def url(self, path):
        return f"{self.daemon.url}/v1/s3/{self.name}/{path}"

    def get(self, path, method="GET", headers=None):
        return self.daemon.request(method, f"/v1/s3/{self.name}/{path}", headers=headers)

    def read(self, path, start, length):
        return self.get(path, headers={"Range": f"bytes={start}-{start + length - 1}"}).content

    def head(self, path):
        reply = self.get(path, "HEAD")
        assert reply.status == 200, self.get(path, headers={"Range": "bytes=0-0"}).body
        return reply.headers

    def size(self, path):
        return int(self.head(path)["Content-Length"])

    def expected(self, field, start, stop, keys=None):
        """Samples of a field, from the single tensor that has its name."""
        keys = keys or self.document.get("defaults", {}) | self.tensors[field]
        shape = [int(self.document["dataset"]["samples"]), *keys["shape"]]
        return self.daemon.tensor(
            **with_name(keys, field) | {"shape": shape}, slice=f"{start}:{stop}"
        )

    def paths(self, run):
        """The files of one run of samples, in a dataset of at most 1,000 runs."""
        format = self.format
        if format in ("npy", "raw"):
            extension = "npy" if format == "npy" else "bin"
            return [f"{run:03}.{field}.{extension}" for field in sorted(self.tensors)]
        return [f"{run:03}.{format}"]

    def fields(self, run):
        """The bytes of each field's samples in one run, as the format's reader finds them."""
        format = self.format
        files = {path: self.get(path).content for path in self.paths(run)}
        if format == "raw":
            return {path.split(".")[1]: data for path, data in files.items()}
        if format == "npy":
            return {path.split(".")[1]: load_npy(data).tobytes() for path, data in files.items()}
        (data,) = files.values()
        if format == "safetensors":
            return {name: bytes(entry["data"]) for name, entry in safetensors.deserialize(data)}
        if format == "parquet":
            table = pq.read_table(pa.BufferReader(data))
            return {name: flat(table[name]).tobytes() for name in table.column_names}
        parts = {}
        for name, array in tar_members(data):
            parts.setdefault(name.split(".")[1], []).append(array.tobytes())
        return {field: b"".join(samples) for field, samples in parts.items()}

    def check_every_field(self):
        samples, per_file = (self.document["dataset"][key] for key in ("samples", "per_file"))
        for run, start in enumerate(range(0, samples, per_file)):
            found = self.fields(run)
            assert sorted(found) == sorted(self.tensors)
            for field, data in found.items():
                same = data == self.expected(field, start, start + per_file).tobytes()
                assert same, (run, field)

    def check_every_start(self, path):
        whole, connection = self.get(path).content, self.daemon.connect()
        for start in range(len(whole)):
            stop = start + 1 + start % 7
            headers = {"Range": f"bytes={start}-{stop - 1}"}
            connection.request("GET", f"/v1/s3/{self.name}/{path}", headers=headers)
            assert connection.getresponse().read() == whole[start:stop], start
        connection.close()


class RemoteFile(io.RawIOBase):
    """A file of any size, read by ranges. It counts the bytes that it fetches."""

    def __init__(self, served, path):
        self.served, self.path = served, path
        self.length, self.position, self.fetched = served.size(path), 0, 0

    def readable(self):
        return True

    def seekable(self):
        return True

    def seek(self, offset, whence=io.SEEK_SET):
        self.position = offset + (0, self.position, self.length)[whence]
        return self.position

    def readinto(self, out):
        count = min(len(out), self.length - self.position)
        if count > 0:
            out[:count] = self.served.read(self.path, self.position, count)
        self.position += count
        self.fetched += count
        return count


def load_npy(data):
    return np.load(io.BytesIO(data))


def tar_members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return [(member.name, load_npy(archive.extractfile(member).read())) for member in archive]


def flat(column):
    """An Arrow column of scalars or of lists, as all its values."""
    column = column.combine_chunks()
    if pa.types.is_list(column.type):
        column = column.flatten()
    return column.to_numpy(zero_copy_only=False)


def field_of(dtype, shape):
    """Keys that reach all of a dtype's range, or much of it."""
    is_integer = numpy_dtype(dtype).kind in "iu" and not dtype.startswith("float")
    return {"shape": shape, "dtype": dtype, "dist": "bits" if is_integer else "uniform"}
