"""`verify` and `--like` agree with NumPy and safetensors on the headers that writers emit."""

import functools
import io
import json
import random
import struct
import subprocess
import warnings

import numpy as np
import pytest
import safetensors
from checkpoints import cli, with_header
from harness import TENSORWELL, TIMEOUT


def outcome(path, *given):
    command = [TENSORWELL, "verify", path, "--json", "--threads", "1", *given]
    return json.loads(subprocess.run(command, capture_output=True, timeout=TIMEOUT).stdout)


def is_damaged(document):
    return any(finding["kind"] in ("header", "length") for finding in document["findings"])


def npy(text, version=1):
    text = text.encode("latin-1" if version < 3 else "utf-8")
    length = struct.pack("<H" if version == 1 else "<I", len(text))
    return b"\x93NUMPY" + bytes([version, 0]) + length + text


@functools.cache
def generated(*keys):
    return cli("get", *keys, "--threads", 1).stdout


def assert_agrees_with_numpy(path, header):
    """If NumPy loads the header, the right values, stored as it says, must be equal."""
    file = io.BytesIO(header + bytes(4096))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            array = np.load(file)
    except Exception:
        path.write_bytes(header)
        kinds = [finding["kind"] for finding in outcome(path)["findings"]]
        assert kinds == ["header"], header
        return False
    kind, size = array.dtype.kind, array.dtype.itemsize
    is_ours = kind in "biufc" and size <= (16 if kind == "c" else 8) and array.ndim <= 32
    if not is_ours:
        path.write_bytes(header + array.tobytes())
        assert not is_damaged(outcome(path)), header
        return True
    keys = [f"shape={','.join(map(str, array.shape))}", f"dtype={array.dtype.name}"]
    right = np.load(io.BytesIO(generated(*keys, "format=npy"))).astype(array.dtype)
    path.write_bytes(header + right.tobytes("F" if np.isfortran(array) else "C"))
    assert outcome(path, *keys)["result"] == "equal", header
    return True


def dictionary(descr="'<f4'", order="False", shape="(2, 3)"):
    return f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n"


@pytest.mark.slow
def test_every_kind_and_size(tmp_path):
    codes = [kind + size for kind in "biufc" for size in ("1", "2", "3", "4", "8", "16", "32")]
    codes.remove("f1")  # which has its own test
    words = [order + code for code in [*codes, "U3", "S2", "V4", "M8[ns]", "F4"] for order in "<>"]
    words += ["f4", "=f4", "|f4", "|u1", "|b1", "m8[3s]", "float32", "bool", "f4 ", "|O", ""]
    for word in words:
        assert_agrees_with_numpy(tmp_path / "x.npy", npy(dictionary(repr(word))))


@pytest.mark.parametrize(
    ("descr", "keys", "words"),
    [
        ("'<f1'", ["dtype=float32"], "found float8_e5m2 [2, 3]"),
        ("'bfloat16'", ["dtype=float32"], "found bfloat16 [2, 3]"),
        ("[('a', '<f4')]", ["dtype=float32"], "found record [2, 3]"),
        ("'<d'", [], "descr is '<d', not a kind and size such as '<f4'"),
    ],
)
def test_the_report_names_an_unusual_type(tmp_path, descr, keys, words):
    (path := tmp_path / "x.npy").write_bytes(npy(dictionary(descr)) + bytes(48))
    assert words in cli("verify", path, *keys, status=1).stdout.decode()


DESCRS = [
    "'<f4'",
    '">f8"',
    "u'>c8'",
    "'<i2'",
    "'>u2'",
    "[('a]\\'', '<f4'), ('b', [('c', 'u1', (2,))])]",
]
BAD_DESCRS = ["b'<f4'", "f4", "'<f4", "4", "None", "('<f4', (2,))", "'<f4\\0'", "[('a',", "'!f4'"]
SHAPES = ["(2, 3)", "(2,3,)", "( 6 , )", "()", "(0, 4)", "(10,\n3)", f"({'1,' * 64})"]
BAD_SHAPES = [
    *["(6)", "[2, 3]", "6", "(2 3)", "(2,,3)", "(,)", "(2.0, 3)", "(-2, -3)", "(02,)", "(2l,)"],
    *["('2',)", "(1e1,)", "(2x3)", "(1_,)", f"({'1,' * 65})", f"(0, {2**63})", f"({2**64 + 1},)"],
]


def npy_header(rng, descr=None, order=None, shape=None):
    """With the keys in any order, and any quotes, spacing and version."""
    values = [
        ("descr", descr or rng.choice(DESCRS)),
        ("fortran_order", order or rng.choice(["False", "True"])),
        ("shape", shape or rng.choice(SHAPES)),
    ]
    rng.shuffle(values)
    quote, space = rng.choice("'\""), rng.choice(["", " ", "\t", "\n  ", "\r\n"])
    members = [f"{quote}{key}{quote}{space}:{space}{value}" for key, value in values]
    text = "{" + f",{space}".join(members) + rng.choice(["}", ",}", ", }"])
    before, after = rng.choice(["", " ", "\t", "\n"]), rng.choice(["", "\n", " " * 37 + "\n"])
    return npy(before + text + after, rng.randint(1, 3))


@pytest.mark.slow
def test_variants_of_an_npy_header(tmp_path):
    rng = random.Random("npy")
    headers = [npy_header(rng, descr, shape=shape) for descr in DESCRS for shape in SHAPES]
    headers += [npy(dictionary(shape="(3L, 4L)"), version) for version in (1, 2)]
    for header in headers:
        assert assert_agrees_with_numpy(tmp_path / "x.npy", header), header


@pytest.mark.slow
def test_faults_in_an_npy_header(tmp_path):
    rng, good = random.Random("npy"), dictionary().rstrip()
    headers = [npy_header(rng, descr, shape="(2, 3)") for descr in BAD_DESCRS]
    headers += [npy_header(rng, order=order) for order in ("0", "true", "'False'", "Falsey")]
    headers += [npy_header(rng, shape=shape) for shape in BAD_SHAPES]
    headers += [npy(good[:-3] + end) for end in (",,}", "", "}}", ", 'x': 1}")]
    headers += [npy(before + good) for before in "x\0"] + [npy(good + after) for after in "\0,;"]
    headers += [npy(good.replace("'descr': '<f4'", key)) for key in ("'shape': (1,)", "'x': 1")]
    headers += [npy(good).replace(b"\1\0", b"\1\1", 1)]
    for header in headers:
        assert not assert_agrees_with_numpy(tmp_path / "x.npy", header), header


def test_a_large_big_endian_file(tmp_path):
    keys, path = ["shape=1500,1000", "dtype=complex64", "dist=normal"], tmp_path / "x.npy"
    array = np.load(io.BytesIO(cli("get", *keys, "format=npy").stdout)).astype(">c8")
    np.save(path, array)
    assert cli("verify", path, *keys).stdout == b"equal: 1500000 elements\n"
    array[1400, 7] = 1 + 2j
    np.save(path, array)
    first = outcome(path, *keys)["findings"][0]["first"]
    assert (first["coordinates"], first["found"]) == ([1400, 7], [1, 2])


W = '"dtype":"U8","shape":[2,2],"data_offsets":[0,4]'
VALUES = [
    *["1", "-0", "1.5e+3", "1e308", "1e-999", "null", "true", '"\\u0000"', '"\\ud83d\\ude00"'],
    *['{"a":1,"b":[{}]}', "[" * 125 + "]" * 125, '"\x7fé\\/"'],
]
BAD_VALUES = [
    *["1e999", "9" * 400, "NaN", "01", "1.", "+1", '"\\ud800"', '"\\udc00"', '"\t"', '"\\x"'],
    *["[1,]", "{1:2}", "'a'", "True"],
]
METADATA = ["null", "{}", '{"a":"\\u0000","\\u0000":""}', '{"a":"1","a":"2"}']
BAD_METADATA = ['{"a":1}', '{"a":null}', '{"a":{}}', "[]", '"a"', 'null,"__metadata__":null']


def other(dtype, shape, begin, end):
    return f'"z":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[{begin},{end}]}}'


MEMBERS = [
    *[f'"__metadata__":{value}' for value in METADATA + BAD_METADATA],
    *[other("I8", f'[0],"x":{value}', 4, 4) for value in VALUES + BAD_VALUES],
    *[other("F32", shape, 4, 4) for shape in ([0] * 40, [0, 2**63 - 1], [0, 2**64], [2**62, 4, 0])],
    *[other("F32", shape, 4, 4) for shape in ("[0.0]", "[-1, 0]", "[0,]", "0", "[1]", '["0"]')],
    *[
        other(dtype, [0], 4, 4)
        for dtype in ("F4", "F6_E2M3", "F8_E8M0", "F8_E5M2FNUZ", "C128", "u8")
    ],
    *[other("U8", [0], *place) for place in ((0, 0), (2, 2), (5, 5), (4, 3), (4, "4,4"))],
    other("U8", [4], 0, 4),
    other("U8", [0], 4, 4).replace('"z"', '"a\\u0000b"'),
    other("U8\\u0000", [0], 4, 4),
    other("U8", [0], 4, 4).replace("dtype", "\\u0064type"),
    other("U8", [0], 4, 4).replace('"shape"', '"shape":[0],"shape"'),
    *['"z":["U8",[0],[4,4],1]', '"z":null', '"z":{}', ""],
]


def assert_agrees_with_safetensors(path, text, extra=b""):
    data = generated("shape=2,2", "dtype=uint8", "name=w", "format=raw")
    file = with_header(text, data + extra)
    path.write_bytes(file)
    document = outcome(path, "name=w")
    try:
        safetensors.deserialize(file)
    except safetensors.SafetensorError:
        assert is_damaged(document), text
        return False
    assert document["result"] == "equal", text
    return True


@pytest.mark.slow
def test_members_of_a_safetensors_header(tmp_path):
    for member in MEMBERS:
        assert_agrees_with_safetensors(
            tmp_path / "x.safetensors", f'{{{member},"w":{{{W}}}}}'.encode()
        )
    for dtype, count, size in [("F4", 2, 1), ("F4", 3, 2), ("F6_E3M2", 4, 3), ("F8_E8M0", 2, 1)]:
        text = f'{{{other(dtype, [count], 4, 4 + size)},"w":{{{W}}}}}'
        assert_agrees_with_safetensors(tmp_path / "x.safetensors", text.encode(), bytes(size))


@pytest.mark.slow
def test_variants_of_a_safetensors_header(tmp_path):
    rng, loads = random.Random("safetensors"), 0
    pieces = [b" ", b"\n", b"\t", b"\r", b"\f", b"\0", b"\xef\xbb\xbf", b"\xff", b",", b"\\", b"0"]
    for _ in range(300):
        text = f'{{"__metadata__":{rng.choice(METADATA)},"w":{{"x":{rng.choice(VALUES)},{W}}}}}'
        text = text.encode()
        at = rng.choice([0, len(text), *rng.sample(range(len(text)), 4)])
        text = text[:at] + rng.choice(pieces) + text[at + (rng.random() < 0.1) :]
        loads += assert_agrees_with_safetensors(tmp_path / "x.safetensors", text)
    assert 40 < loads < 260


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"__metadata__":{"a":"\\u0000"},"w":{"x":[1e30],FIELDS}}', None),
        (' {"__metadata__":null,"w":{FIELDS}}', None),
        ('\ufeff{"w":{FIELDS}}', "damaged"),
        ('{"__metadata__":{"a":1},"w":{FIELDS}}', "damaged"),
        ('{"w":{FIELDS},"v":{FIELDS}}', "overlap"),
        ('{"w":{FIELDS},"w":{FIELDS}}', "given twice"),
        ('{"w\\u0000":{FIELDS}}', "NUL"),
    ],
)
def test_like_reads_headers_in_the_same_way(tmp_path, text, words):
    path = tmp_path / "x.safetensors"
    path.write_bytes(with_header(text.replace("FIELDS", W).encode(), bytes(4)))
    rules = b'{"rules": [{"match": "*"}]}'
    done = cli("checkpoint", "-", "--like", path, input=rules, status=2 if words else 0)
    if words:
        assert words.encode() in done.stderr
    else:
        assert dict(safetensors.deserialize(done.stdout))["w"]["shape"] == [2, 2]


@pytest.mark.slow
def test_a_header_of_half_a_million_tensors(tmp_path):
    entry = '"{0}":{{"dtype":"U8","shape":[1],"data_offsets":[{0},{1}]}}'
    entries = (entry.format(k, k + 1) for k in range(500_000))
    path = tmp_path / "x.safetensors"
    path.write_bytes(with_header(("{" + ",".join(entries) + "}").encode(), bytes(500_000)))
    assert cli("verify", path, "name=499999", "dist=constant").stdout == b"equal: 1 elements\n"
