"""`tensorwell verify`."""

import io
import json
import os
import random
import re
import struct
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from checkpoints import (
    LLAMA,
    arguments,
    cli,
    each_generator,
    need_generator,
    peak_memory,
    split_header,
    with_header,
    write_json,
)
from harness import TENSORWELL, TIMEOUT, Daemon
from reference import DTYPES
from specs import random_slice, random_spec

SPEC = {"shape": [30, 40], "dist": "normal", "seed": 42}
KEYS = ["dist=normal", "seed=42"]
FORMATS = ["raw", "npy", "safetensors"]
UP, DOWN = "model.layers.0.mlp.up_proj.weight", "model.layers.1.mlp.down_proj.weight"


@pytest.fixture
def verify(tmp_path):
    """Checks bytes as a file and from a pipe, which must agree. Gives what it prints."""

    def check(data, *given, status, suffix="bin"):
        path = tmp_path / f"x.{suffix}"
        path.write_bytes(data)
        done = cli("verify", path, *given, status=status)
        told = [f"format={suffix}"] if suffix in FORMATS and "--manifest" not in given else []
        # Python would fill the pipe 4 KiB at a time.
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            piped = cli("verify", "-", *given, *told, stdin=cat.stdout, status=status)
        for run in (done, piped):  # a random spec may draw a warning; test_warnings.py has those
            run.stderr = re.sub(rb"(?m)^tensorwell: warning: .*\n", b"", run.stderr)
        assert not (done.stdout if status == 2 else done.stderr)
        text = (done.stdout + done.stderr).decode().replace(str(path), "FILE")
        assert (piped.stdout + piped.stderr).decode().replace("standard input", "FILE") == text
        return text

    return check


@pytest.fixture(scope="module")
def llama():
    return cli("checkpoint", LLAMA).stdout


def flipped(data, *offsets):
    data = bytearray(data)
    for offset in offsets:
        data[offset] ^= 1
    return bytes(data)


def saved(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


def npy_with(text, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode() + data


@pytest.mark.slow
def test_one_flipped_bit_in_a_gibibyte(daemon, tmp_path):
    spec, path = {"shape": [16384, 16384], "seed": 3}, tmp_path / "large.bin"
    index = 16001 * 16384 + 12345
    try:
        cli("get", *arguments(spec), "-o", path)
        assert cli("verify", path, *arguments(spec)).stdout == b"equal: 268435456 elements\n"
        with open(path, "r+b") as file:
            old = os.pread(file.fileno(), 4, 4 * index)
            os.pwrite(file.fileno(), new := flipped(old, 0), 4 * index)
        lines = cli("verify", path, *arguments(spec), status=1).stdout.decode().splitlines()
    finally:
        path.unlink(missing_ok=True)
    assert old == daemon.get(spec | {"slice": "16001,12345"}).body
    assert lines[0] == (
        f"first difference at element {index}, coordinates [16001, 12345], byte offset {4 * index}"
    )
    for line, label, element in zip(lines[1:3], ["expected", "found"], [old, new], strict=True):
        word, value, bits = line.split()
        assert (word, np.float32(value).tobytes()) == (label, element)
        assert bits == f"(0x{element[::-1].hex()})"
    assert lines[3:] == ["1 of 268435456 elements differ"]


def test_a_pipe_streams_in_bounded_memory():
    keys = ["shape=1073741824", "dtype=uint8", "dist=constant", "--threads", "2"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([TENSORWELL, "verify", "-", *keys], **pipes) as process:
        process.stdin.write(block := bytes(1 << 20))
        before = peak_memory(process)
        for _ in range(1023):
            process.stdin.write(block)
        assert peak_memory(process) - before < 64 << 20
        assert process.communicate(timeout=TIMEOUT)[0] == b"equal: 1073741824 elements\n"


@pytest.mark.slow
@pytest.mark.parametrize("format", FORMATS)
def test_random_specs_with_random_damage(daemon, verify, format):
    rng = random.Random(f"verify {format}")
    for _ in range(25):
        spec = random_spec(rng)
        if rng.random() < 0.3:
            spec["slice"] = random_slice(rng, spec["shape"])[0]
        want = daemon.tensor(**spec)
        if want.size == 0 or (format, spec["dtype"]) == ("safetensors", "complex128"):
            continue
        order = "C" if format == "safetensors" else rng.choice("CF")
        file = daemon.get(spec | {"format": format, "order": order}).content
        keys = arguments(spec | {"order": order} if format == "raw" else spec)
        assert verify(file, *keys, suffix=format, status=0) == f"equal: {want.size} elements\n"

        indices = sorted(rng.sample(range(want.size), rng.randint(1, min(5, want.size))))
        offsets = [len(file) - want.nbytes + index * want.itemsize for index in indices]
        bad = flipped(file, *(offset + rng.randrange(want.itemsize) for offset in offsets))
        text = verify(bad, *keys, suffix=format, status=1)
        place = [int(k) for k in np.unravel_index(indices[0], want.shape, order)]
        assert f"element {indices[0]}, coordinates {place}, byte offset {offsets[0]}\n" in text
        assert re.search(rf"(^|: ){len(indices)} of {want.size} elements differ$", text, re.M)
        elements = [data[offsets[0] :][: want.itemsize] for data in (file, bad)]
        assert re.findall(r"\(0x(\w+)\)", text) == [element[::-1].hex() for element in elements]


def test_differences_are_counted_across_blocks(daemon, verify):
    spec = {"shape": [1_000_000], "dtype": "int16", "seed": 1}
    differing = np.sum(daemon.tensor(**spec) != daemon.tensor(**spec | {"seed": 2}))
    text = verify(daemon.get(spec | {"seed": 2}).content, *arguments(spec), status=1)
    assert text.endswith(f"\n{differing} of 1000000 elements differ\n")
    assert text.count("first difference") == 1


@pytest.mark.slow
@pytest.mark.parametrize(("format", "threads"), [("raw", 1), ("raw", 5), ("npy", 3)])
def test_threads_that_divide_a_large_file_miss_nothing(daemon, verify, format, threads):
    step, spec = 8 << 20, {"shape": [4_500_001], "dtype": "uint64", "seed": 1}
    file, keys = (
        daemon.get(spec | {"format": format}).body,
        [*arguments(spec), "--threads", threads],
    )
    start, last = len(file) - 8 * 4_500_001, 8 * 4_500_001 - 1
    assert verify(file, *keys, suffix=format, status=0) == "equal: 4500001 elements\n"
    for places in ([0], [step - 1], [step], [last], [3 * step - 1, 3 * step, 4 * step]):
        text = verify(flipped(file, *(start + at for at in places)), *keys, suffix=format, status=1)
        index = places[0] // 8
        assert f"element {index}, coordinates [{index}], byte offset {start + 8 * index}\n" in text
        assert text.endswith(f"\n{len(places)} of 4500001 elements differ\n")
    for kept in (2 * step, last):
        text = verify(file[: start + kept], *keys, suffix=format, status=1)
        assert f"at element {kept // 8} of 4500001; {last + 1 - kept} bytes are missing" in text
    assert f"has {len(file) + 1} bytes" in verify(file + b"x", *keys, suffix=format, status=1)


def test_standard_input_that_is_the_middle_of_a_file(daemon, tmp_path):
    path, spec = tmp_path / "x", {"shape": 5_000_000}
    path.write_bytes(b"skipped" + flipped(daemon.get(spec).body, 19_000_000))
    with open(path, "rb", buffering=0) as file:
        file.seek(7)
        text = cli("verify", "-", *arguments(spec), stdin=file, status=1).stdout
    assert b"byte offset 19000000\n" in text and b"\n1 of 5000000 " in text


def test_bits_are_compared_and_not_values(verify):
    keys = "shape=2", "dist=constant"
    verify(struct.pack("<2I", 0x7FC00000, 0x7FC00000), *keys, "value=nan", status=0)
    assert "(0x80000000)" in verify(struct.pack("<2f", 0.0, -0.0), *keys, status=1)


@pytest.fixture(scope="module")
def auto_daemon():
    """It chooses the same device as the command."""
    with Daemon() as daemon:
        yield daemon


@each_generator
def test_other_generators(auto_daemon, verify, keys):
    need_generator(auto_daemon, keys["generator"])
    file = auto_daemon.get({"shape": [231, 301], "format": "npy", **keys}).content
    verify(file, *arguments(keys), suffix="npy", status=0)
    text = verify(flipped(file, -1), *arguments(keys), suffix="npy", status=1)
    assert "coordinates [230, 300]" in text


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("shape", [[], [0], [3, 0]], ids=str)
def test_scalars_and_empty_tensors(daemon, verify, format, shape):
    file, keys = daemon.get({"shape": shape, "format": format}).content, arguments({"shape": shape})
    assert verify(file, *keys, suffix=format, status=0) == f"equal: {int(not shape)} elements\n"
    assert "too long" in verify(file + b"x", *keys, suffix=format, status=1)


@pytest.mark.parametrize("format", FORMATS)
def test_a_wrong_length_is_a_difference(daemon, verify, format):
    file, keys = daemon.get(SPEC | {"format": format}).content, arguments(SPEC)
    for missing, element in [(1, 1199), (4, 1199), (402, 1099), (4800, 0)]:
        assert verify(file[:-missing], *keys, suffix=format, status=1) == (
            f"FILE is too short: it ends after {len(file) - missing} bytes, at element {element} "
            f"of 1200; {missing} bytes are missing\n"
        ).replace("FILE", "tensor: FILE" if format == "safetensors" else "FILE")
    for extra in (1, 100_000):
        assert verify(file + bytes(extra), *keys, suffix=format, status=1) == (
            f"FILE is too long: it has {len(file) + extra} bytes, not {len(file)}\n"
        )
    text = verify(flipped(file, -100)[:-8], *keys, suffix=format, status=1)
    assert "too short" in text and "1 of 1198 elements differ" in text


def test_endless_input():
    with open("/dev/zero", "rb") as zeros:
        done = cli("verify", "-", "shape=4", "dist=constant", stdin=zeros, status=1)
    assert b"too long: it has at least" in done.stdout


@pytest.mark.parametrize("format", ["npy", "safetensors"])
def test_a_file_supplies_its_format_shape_and_dtype(daemon, verify, format):
    spec = SPEC | {"dtype": "float16", "format": format}
    file = daemon.get(spec).content
    assert verify(file, *KEYS, suffix="unknown", status=0) == "equal: 1200 elements\n"
    text = verify(file, *KEYS, "shape=40,30", suffix=format, status=1)
    assert text.endswith("expected float16 [40, 30], found float16 [30, 40]\n")
    text = verify(file, *KEYS, "dtype=bf16", suffix=format, status=1)
    assert text.endswith("expected bfloat16 [30, 40], found float16 [30, 40]\n")
    part = daemon.get(spec | {"slice": "3:9,::2"}).content
    verify(part, *KEYS, "shape=30,40", "slice=3:9,::2", suffix=format, status=0)
    assert "shape: " in verify(part, *KEYS, "slice=3:9,::2", suffix=format, status=2)


def test_stop_must_agree_with_the_file(verify):
    file = saved(np.arange(12))
    verify(file, "dist=range", "stop=12", suffix="npy", status=0)
    verify(saved(np.arange(12).reshape(3, 4)), "dist=range", "stop=12", suffix="npy", status=0)
    assert "expected int64 [13]" in verify(file, "dist=range", "stop=13", suffix="npy", status=1)


def test_raw_bytes_that_look_like_a_header(verify):
    data, keys = struct.pack("<4q", *[0x227B] * 4), ["shape=4", "dtype=int64", "dist=constant"]
    verify(data, *keys, "value=0x227b", suffix="raw", status=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_files_that_numpy_wrote(daemon, verify, dtype):
    array = daemon.tensor(shape=[3, 5], dtype=dtype)
    keys = [f"dtype={dtype}"] if dtype == "float8_e4m3fn" else []
    verify(saved(array), *keys, suffix="npy", status=0)
    verify(saved(np.asfortranarray(array), version=(2, 0)), *keys, suffix="npy", status=0)
    verify(saved(array, version=(3, 0)), *keys, suffix="npy", status=0)


def test_types_that_the_file_does_not_tell(daemon, verify):
    file = daemon.get("shape=4&dtype=e5m2&format=npy").content
    assert "give dtype=" in verify(file, suffix="npy", status=2)
    verify(file, "dtype=e5m2", suffix="npy", status=0)
    swapped = saved(daemon.tensor(shape=4).astype(">f4"))
    assert verify(swapped, suffix="npy", status=0) == "equal: 4 elements\n"
    assert "found <U1 [1]" in verify(saved(np.array(["a"])), "dtype=int32", suffix="npy", status=1)


GOOD = "{'descr': '<f4', 'fortran_order': False, 'shape': (1,), }"
ENTRY = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
DAMAGED = {
    "npy empty": b"",
    "npy magic": flipped(npy_with(GOOD), 2),
    "npy version": npy_with(GOOD).replace(b"\x01", b"\x09", 1),
    "npy cut": npy_with(GOOD)[:30],
    "npy no length": npy_with("", GOOD.encode()),
    "npy huge length": b"\x93NUMPY\x02\x00\xff\xff\xff\xff" + GOOD.encode(),
    "npy key": npy_with(GOOD.replace("shape", "shapf")),
    "npy lost key": npy_with(GOOD.replace("'fortran_order': False, ", "")),
    "npy order": npy_with(GOOD.replace("False", "Falsd")),
    "npy extent": npy_with(GOOD.replace("(1,)", "(-1,)")),
    "npy bracket": npy_with(GOOD.replace(")", "")),
    "npy too many elements": npy_with(GOOD.replace("1,", "4294967296, 4294967296")),
    "safetensors empty": b"",
    "safetensors cut": with_header({"w": ENTRY})[:30],
    "safetensors huge length": b"\xff" * 8 + b"{}  ",
    "safetensors json": with_header(b'{"w": {"dtype"; "F32"}}'),
    "safetensors list": with_header([ENTRY]),
    "safetensors repeated field": with_header(
        b'{"w": {"shape": [1], %s}' % json.dumps(ENTRY).encode()[1:]
    ),
    "safetensors lost key": with_header({"w": {"dtype": "F32", "shape": [1]}}),
    "safetensors shape": with_header({"w": ENTRY | {"shape": [2]}}),
    "safetensors overflow": with_header({"w": ENTRY | {"shape": [2**62 + 1]}}),
    "safetensors gap": with_header({"w": ENTRY | {"data_offsets": [4, 8]}}),
    "safetensors overlap": with_header({"v": ENTRY, "w": ENTRY}),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_a_damaged_header(verify, case):
    format = case.split()[0]
    text = verify(DAMAGED[case], suffix=format, status=1)
    assert f"the {format} header is damaged: " in text and text.count("\n") == 1


def test_a_files_text_cannot_drive_the_terminal(verify):
    text = verify(with_header({"\x1b[2J": ENTRY}, b"1234"), suffix="safetensors", status=1)
    assert "\x1b" not in text and "?[2J: first difference" in text


def test_a_file_does_not_supply_the_name(daemon, verify):
    file = safetensors.numpy.save({"w": daemon.tensor(**SPEC, name="w")})
    verify(file, *KEYS, "name=w", suffix="safetensors", status=0)
    assert "give name=" in verify(file, *KEYS, suffix="safetensors", status=1)
    unnamed = safetensors.numpy.save({"w": daemon.tensor(**SPEC)})
    verify(unnamed, *KEYS, suffix="safetensors", status=0)
    assert "name=" not in verify(flipped(unnamed, -1), *KEYS, suffix="safetensors", status=1)


def test_one_tensor_of_many(verify, llama):
    def check(file, *keys, status):
        weights = "dist=normal", "stddev=0.02", "seed=1"
        return verify(file, *weights, *keys, suffix="safetensors", status=status)

    assert check(flipped(llama, -1), f"name={UP}", status=0) == "equal: 176128 elements\n"
    assert check(llama, "name=absent", status=1) == "absent: is not in the file\n"
    assert "name one, or give --manifest" in check(llama, status=2)
    assert check(llama[:-1], f"name={UP}", status=1).startswith("FILE is too short")
    assert check(llama[:9999], f"name={UP}", status=1).startswith(f"{UP}: FILE is too short")


def test_other_tensors_are_passed_over_without_being_read(daemon, tmp_path):
    skipped, path = 1 << 40, tmp_path / "sparse.safetensors"
    header = {
        "hole": {"dtype": "U8", "shape": [skipped], "data_offsets": [0, skipped]},
        "w": ENTRY | {"data_offsets": [skipped, skipped + 4]},
    }
    try:
        with open(path, "wb") as file:
            file.write(with_header(header))
            file.seek(skipped, os.SEEK_CUR)
            file.write(daemon.get("shape=1&name=w").body)
        assert cli("verify", path, "name=w").stdout == b"equal: 1 elements\n"
    finally:
        path.unlink()


def test_a_manifest(verify, llama):
    header, start = split_header(llama)
    elements = (len(llama) - start) // 2
    assert verify(llama, "--manifest", LLAMA, status=0) == f"equal: {elements} elements\n"

    up, down = (start + header[name]["data_offsets"][0] for name in (UP, DOWN))
    text = verify(flipped(llama, up + 2 * 261, up + 9000, down + 1), "--manifest", LLAMA, status=1)
    assert [line for line in text.splitlines() if not line.startswith(" ")] == [
        f"{UP}: first difference at element 261, coordinates [1, 5], byte offset {up + 522}",
        f"{UP}: 2 of 176128 elements differ",
        f"{DOWN}: first difference at element 0, coordinates [0, 0], byte offset {down}",
        f"{DOWN}: 1 of 176128 elements differ",
    ]

    for cut in (up, up + 11):
        text = verify(llama[:cut], "--manifest", LLAMA, status=1)
        assert text.startswith(f"{UP}: FILE is too short: it ends after {cut} bytes")
        assert text.count("\n") == 1
    assert "too long" in verify(llama + b"\0", "--manifest", LLAMA, status=1)
    assert "header is damaged" in verify(flipped(llama, 8), "--manifest", LLAMA, status=1)


def test_a_manifest_and_a_file_from_another_writer(daemon, verify, tmp_path):
    specs = {"a": {"shape": [3], "dtype": "int32"}, "b": {"shape": [2, 2]}, "c": {"shape": [0]}}
    manifest = "--manifest", write_json(tmp_path / "manifest.json", {"tensors": specs})
    arrays = {name: daemon.tensor(**spec, name=name) for name, spec in specs.items()}
    file = safetensors.numpy.save(arrays, {"note": "any"})
    assert split_header(file)[0]["b"]["data_offsets"][0] == 0  # not the order that we write
    verify(file, *manifest, status=0)

    other = safetensors.numpy.save({"b": arrays["b"].ravel(), "c": arrays["c"], "d": arrays["a"]})
    assert sorted(verify(other, *manifest, status=1).splitlines()) == [
        "a: is in the manifest, but not in the file",
        "b: expected float32 [2, 2], found float32 [4]",
        "d: is in the file, but not in the manifest",
    ]


@pytest.mark.parametrize("tensors", [{}, {"tensors": None}, {"TENSORS": None}], ids=str)
def test_a_manifest_without_tensors_takes_the_files(verify, llama, tmp_path, tensors):
    whole = json.loads(LLAMA.read_text())
    rules = {"defaults": whole["defaults"], "rules": whole["rules"]} | tensors
    manifest = "--manifest", write_json(tmp_path / "rules.json", rules)
    verify(llama, *manifest, status=0)
    assert "1 of 256 elements differ" in verify(flipped(llama, -1), *manifest, status=1)


def test_a_manifest_as_windows_saves_it(llama, tmp_path):
    text = LLAMA.read_bytes().replace(b"\n", b"\r\n").replace(b'"tensors"', b'"Tensors"')
    (path := tmp_path / "model.safetensors").write_bytes(llama)
    cli("verify", path, "--manifest", "-", input=b"\xef\xbb\xbf" + text)


def test_shards(tmp_path):
    cli("checkpoint", LLAMA, "--shard-size", "3MiB", "-o", tmp_path / "model.safetensors")
    shards = list(tmp_path.glob("*.safetensors"))
    assert len(shards) > 1
    for shard in shards:
        cli("verify", shard, "--manifest", LLAMA, "--shard")
        assert b"not in the file" in cli("verify", shard, "--manifest", LLAMA, status=1).stdout
        shard.write_bytes(flipped(shard.read_bytes(), -1))
        assert b"differ" in cli("verify", shard, "--manifest", LLAMA, "--shard", status=1).stdout


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([], "needs a FILE"),
        (["-"], "shape: "),
        (["-", "shape=4", "colour=red"], "colour: "),
        (["-", "shape=4", "seed=random"], "seed: "),
        (["-", "shape=4", "format=json"], "format: "),
        (["-", "shape=4", "device=cuda", "--device", "cpu"], "device: "),
        (["-", "shape=4", "--shard"], "--shard needs --manifest"),
        (["-", "--manifest", LLAMA, "seed=1"], "takes the place of keys"),
        (["-", "--manifest", "-"], "cannot both be standard input"),
        (["-", "--manifest", LLAMA.with_name("absent.json"), "--shard"], "cannot read"),
        ([LLAMA.with_name("absent.bin"), "shape=4"], "cannot read"),
        ([LLAMA.parent, "shape=4"], "cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_checked_exits_with_2(given, words):
    data = with_header({"w": ENTRY}, bytes(4)) if "--manifest" in given else bytes(16)
    done = cli("verify", *given, input=data, status=2)
    assert done.stdout == b"" and words in done.stderr.decode()


@pytest.mark.parametrize("style", [[], ["--json"]])
def test_a_report_that_cannot_be_written_is_a_failure(daemon, tmp_path, style):
    path = tmp_path / "x.npy"
    path.write_bytes(daemon.get(SPEC | {"format": "npy"}).content)
    with open("/dev/full", "wb") as full:
        command = [TENSORWELL, "verify", path, *KEYS, *style]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, timeout=TIMEOUT)
    assert done.returncode == 2
    assert b"No space left" in done.stderr
