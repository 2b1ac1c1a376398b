"""What `verify` says of wrong values: extents, sizes, tolerances and JSON."""

import io
import json
import os

import ml_dtypes
import numpy as np
import pytest
from checkpoints import cli, with_header


def tensor(*keys):
    return np.load(io.BytesIO(cli("get", *keys, "format=npy").stdout))


def strict_json(text):
    return json.loads(text.decode(), parse_constant=pytest.fail)


@pytest.fixture
def check(tmp_path):
    def run(array, *given, status=1):
        np.save(tmp_path / "x.npy", array)
        return strict_json(
            cli("verify", tmp_path / "x.npy", *given, "--json", status=status).stdout
        )

    return run


@pytest.mark.parametrize("order", "CF")
def test_a_tile_and_a_nan(check, tmp_path, order):
    want = tensor("shape=300,400", "dist=normal")
    got = want.copy(order)
    got.view(np.uint32)[64:96, 128:192] += 1
    got[250, 3] = np.nan
    (finding,) = check(got, "dist=normal")["findings"]
    assert sorted(
        (extent["coordinates"], extent["differing"]) for extent in finding["extents"]
    ) == [
        ([[64, 96], [128, 192]], 2048),
        ([[250, 251], [3, 4]], 1),
    ]
    error = np.abs(got.astype(float) - want)
    assert finding["largest"] == {
        "coordinates": finding["largest"]["coordinates"],
        "absolute": np.nanmax(error),
        "relative": np.nanmax(error / np.abs(want)),
        "ulps": 1,
    }
    assert error[tuple(finding["largest"]["coordinates"])] == np.nanmax(error)
    assert finding["non_finite"] == {"expected": 0, "found": 1}

    text = cli("verify", tmp_path / "x.npy", "dist=normal", status=1).stdout.decode()
    first, last = (
        np.ravel_multi_index(at, got.shape, order=order) for at in [(64, 128), (95, 191)]
    )
    assert (
        f"  extent [64:96, 128:192], bytes {128 + 4 * first}:{132 + 4 * last}, with 2048 " in text
    )
    assert ", 1 in units of the last place\n  non-finite values: 0 expected, 1 found\n" in text
    assert check(got, "dist=normal", "--rtol", "2e-7")["differing"] == 1


@pytest.mark.parametrize("seed", range(12))
def test_extents_are_few_and_hold_every_difference(check, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, [5000, 300, 40][seed % 3], seed % 3 + 1)
    wrong = rng.random(shape) < rng.choice([0.002, 0.05, 0.6])
    wrong.flat[-1] = True
    (finding,) = check(wrong.astype(np.uint8), "dist=constant")["findings"]
    covered = np.zeros(shape, int)
    for extent in finding["extents"]:
        box = tuple(slice(*bounds) for bounds in extent["coordinates"])
        covered[box] += 1
        assert extent["differing"] == wrong[box].sum()
    assert len(finding["extents"]) <= 16 and covered.max() == 1 and covered[wrong].all()


def test_non_finite_values_are_counted_in_the_equal_start_too(check):
    got = np.full(3_000_000, np.inf, np.float32)
    got[-2:] = 0
    (finding,) = check(got, "dist=constant", "value=inf")["findings"]
    assert finding["non_finite"] == {"expected": 3_000_000, "found": 2_999_998}
    assert finding["largest"] is None


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "complex64", "int16", "uint8"])
def test_tolerances_follow_numpy(check, dtype):
    keys = ["shape=5000", f"dtype={dtype}"]
    want, got = (tensor(*keys, f"seed={seed}") for seed in (0, 1))
    if dtype == "bfloat16":
        want, got = want.view(ml_dtypes.bfloat16), got.view(ml_dtypes.bfloat16)
    wide = [array.astype(complex) for array in (got, want)]
    for atol, rtol in [(0.25, 0), (0, 0.5), (0.125, 0.25)]:
        document = check(got, *keys, "--atol", atol, "--rtol", rtol)
        assert document["differing"] == np.sum(~np.isclose(*wide, atol=atol, rtol=rtol))
        assert document["differing"] + document["tolerated"] == np.sum(want != got)
    assert check(got, *keys, "--atol", "1e6", status=0)["result"] == "within_tolerance"


@pytest.mark.parametrize(
    ("value", "found", "status"),
    [("0", -0.0, 0), ("nan", -np.nan, 0), ("nan", 1, 1), ("1", np.nan, 1), ("inf", -np.inf, 1),
     ("inf", 1e38, 1), ("1", np.inf, 1)],
)  # fmt: skip
def test_special_values_under_a_tolerance(check, value, found, status):
    keys = "dist=constant", f"value={value}"
    check(np.float32([found]), *keys, status=1)
    check(np.float32([found]), *keys, "--atol", "1e300", "--rtol", "1", status=status)


def test_large_numbers_are_exact(check):
    got = np.int64([2**63 - 1])
    (finding,) = check(got, "dist=constant", f"value={-(2**63)}")["findings"]
    assert (finding["first"]["found"], finding["largest"]["absolute"]) == (2**63 - 1, 2**64 - 1)
    check(got, "dist=constant", f"value={2**63 - 2}", "--atol", "0.5", status=1)
    (finding,) = check(np.float64([1.7e308]), "dist=constant", "value=-1.7e308")["findings"]
    assert finding["largest"]["absolute"] == "inf"


def test_complex_values_whose_modulus_overflows(check):
    keys = ["dist=uniform", "low=1.5e308", "high=1.7e308"]
    assert check(np.zeros(2, np.complex128), *keys, "--rtol=1e-9")["result"] == "different"
    near = tensor("shape=2", "dtype=complex128", *keys) * (1 - 1e-12)
    assert check(near, *keys, "--rtol=1e-9", status=0)["result"] == "within_tolerance"


def test_names_and_paths_stay_text(tmp_path):
    name, path = 'é"\\\n\0😀', tmp_path / os.fsdecode(b"\xc3\xa9\xff.safetensors")
    entry = {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}
    path.write_bytes(with_header({name: entry}, b"x"))
    document = strict_json(cli("verify", path, "dist=constant", "--json", status=1).stdout)
    assert document["findings"][0]["tensor"] == name
    assert document["findings"][0]["file"].endswith("é\ufffd.safetensors")


def test_an_overlong_nul_in_a_path_is_two_bad_bytes(tmp_path):
    path, shown = tmp_path / os.fsdecode(b"a\xc0\x80b"), "a\ufffd\ufffdb"
    arguments = "verify", path, "shape=1", "--json"
    assert shown in strict_json(cli(*arguments, status=2).stdout)["error"]
    path.write_bytes(b"")
    (finding,) = strict_json(cli(*arguments, status=1).stdout)["findings"]
    assert finding["file"].endswith(shown) and shown in finding["message"]


@pytest.mark.parametrize(
    "given", [[], ["absent"], ["-", "--nonsense"], ["-", "--atol", "-1"], ["-", "--rtol", "nan"]]
)
def test_what_cannot_be_checked_has_its_document(given):
    done = cli("verify", *given, "--json", status=2)
    document = strict_json(done.stdout)
    assert document["result"] == "not_checked" and document["error"].encode() in done.stderr


def test_a_container_read_as_raw_gets_a_hint(tmp_path):
    cli("get", "shape=4", "format=npy", "-o", path := tmp_path / "x.bin")
    assert b"give format=npy" in cli("verify", path, "shape=4", status=1).stdout
    np.savez(archive := tmp_path / "x.npz", np.load(path))
    assert b"zip archive" in cli("verify", archive, "shape=4", status=1).stdout
