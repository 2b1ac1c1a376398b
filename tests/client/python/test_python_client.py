"""The Python client over HTTP. test_python_share.py has its shared buffers."""

import itertools
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import installed
import ml_dtypes
import numpy as np
import pytest
from checkpoints import assert_same
from harness import BUILD, ROOT, TIMEOUT, Daemon, numpy_dtype
from proxy import CuttingProxy, Fault

import tensorwell
from tensorwell import _tables

SIZE = 3_000_000
SPEC = {"shape": (750, 1000), "dist": "normal", "seed": 5}


@pytest.fixture
def client(daemon):
    with tensorwell.Client(daemon.url) as opened:
        yield opened


def test_the_generated_tables_are_current():
    command = [sys.executable, ROOT / "scripts" / "python_tables.py", "--check", "--build", BUILD]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stderr


def test_client_knows_the_daemons_dtypes_and_keys(client):
    info = client.info()
    assert (info["version"], info["dtypes"]) == (tensorwell.__version__, list(_tables.DTYPES))
    dists = info["generators"]["philox"]["distributions"]
    taken = {key for dist in dists.values() for key in dist["parameters"]}
    assert taken == _tables.PARAMETERS["distribution"]


def test_aliases_are_the_daemons(daemon):
    for alias, key in _tables.KEY_ALIASES.items():
        assert daemon.get(f"{alias}=?").json()["field"] == key
    for alias, dist in _tables.DIST_ALIASES.items():
        assert f"&dist={dist}&" in daemon.get(f"shape=1,1&dist={alias}").headers["Content-Location"]


@pytest.mark.parametrize("name", _tables.DTYPES)
def test_every_dtype_by_name_and_by_type(daemon, client, name):
    expected, dtype = daemon.tensor(shape=(5, 7), dtype=name, seed=1), numpy_dtype(name)
    # NumPy has no type for pairs of float4.
    for spelling in (name, dtype, dtype.type) if dtype.name == name else (name,):
        array = client.tensor((5, 7), dtype=spelling, seed=1)
        assert_same(array, expected)
        assert array.flags.owndata and array.flags.writeable and array.flags.c_contiguous
    array = client.tensor((5, 7), dtype=name, seed=1, order="F")
    assert_same(array, expected)
    assert array.flags.f_contiguous


@pytest.mark.parametrize(
    ("spec", "query"),
    [
        ({"shape": ()}, "shape="),
        ({"shape": (), "order": "F"}, "shape="),
        ({"shape": [5, 0, 1]}, "shape=5,0,1"),
        ({"shape": 1e3}, "shape=1000"),
        ({"shape": np.array(6)}, "shape=6"),
        ({"shape": np.array([2, 3])}, "shape=2,3"),
        ({"shape": "2x3", "dtype": float}, "shape=2,3&dtype=f64"),
        ({"shape": np.int8(4), "seed": np.uint64(2**64 - 1), "low": None}, "shape=4&seed=-1"),
        ({"shape": 4, "seed": 2.0**63}, f"shape=4&seed={2**63}"),
        ({"shape": 4, "high": 1e300, "dtype": "f64"}, "shape=4&high=1e300&dtype=f64"),
        ({"shape": 4, "low": np.float32(0.25)}, "shape=4&low=0.25"),
        ({"shape": 4, "high": ml_dtypes.bfloat16(2.5)}, "shape=4&high=2.5"),
        ({"shape": 4, "dist": "constant", "value": -0.0}, "shape=4&dist=constant&value=-0.0"),
        ({"shape": 4, "dist": "constant", "value": -np.inf}, "shape=4&dist=constant&value=-inf"),
        ({"shape": 4, "dist": "constant", "value": True}, "shape=4&dist=constant&value=1"),
        ({"shape": 4, "seed_bytes": b"\0\xff" * 8}, "shape=4&seed_bytes=" + "00ff" * 8),
        ({"shape": 4, "name": "é &=+%"}, "shape=4&name=%C3%A9%20%26%3D%2B%25"),
        ({"dist": "arange", "stop": 7, "dtype": int}, "shape=7&dist=range&dtype=int64"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_python_values(daemon, client, spec, query):
    assert_same(client.tensor(**spec), daemon.get(query).array())


def test_spec_too_long_for_a_url(daemon, client):
    seed = bytes(range(256)) * 100
    expected = daemon.request("POST", "/v1/tensor", f"shape=4&seed_bytes={seed.hex()}").array()
    assert_same(client.tensor(4, seed_bytes=seed), expected)


@pytest.mark.parametrize(
    "index",
    [
        (),
        2,
        ...,
        np.s_[1:],
        np.s_[..., -1],
        np.s_[::2, np.int64(3), -99:99:3],
        np.s_[4:2],
        (1, 2, 3),
    ],
    ids=str,
)
def test_slices_are_numpys(client, index):
    assert_same(client.tensor((5, 6, 7), slice=index), client.tensor((5, 6, 7))[index])


@pytest.mark.parametrize(
    ("spec", "field", "status"),
    [
        ({"colour": "red"}, "colour", 400),
        ({"dist": "normal", "std": -1}, "stddev", 400),
        ({"slice": np.s_[::-1]}, "slice", 400),
        ({"seed": 1.5}, "seed", 400),
        ({"dtype": np.longdouble}, "dtype", 400),
        ({"dtype": np.dtype(">f4")}, "dtype", None),
        ({"std": 1, "stddev": 1}, "stddev", None),
        ({"slice": [0, 1]}, "slice", None),
        ({"slice": np.s_[None, :]}, "slice", None),
        ({"slice": True}, "slice", None),
        ({"low": np.complex64(1j)}, "low", None),
        ({"name": b"a"}, "name", None),
        ({"seed_bytes": 16}, "seed_bytes", None),
        ({"format": "npy"}, "format", None),
    ],
    ids=str,
)
def test_bad_spec_names_its_key(client, spec, field, status):
    with pytest.raises(tensorwell.SpecError, match=f"^{field}: ") as caught:
        client.tensor((4, 4), **spec)
    assert (caught.value.field, caught.value.status) == (field, status)


def test_error_carries_the_daemons_message_also_when_pickled(daemon, client):
    with pytest.raises(tensorwell.UnavailableError) as caught:
        client.tensor(4, device="cuda")
    error, detail = (
        pickle.loads(pickle.dumps(caught.value)),
        daemon.get("shape=4&device=cuda").json(),
    )
    assert type(error) is tensorwell.UnavailableError
    assert (str(error), error.status, error.field) == (detail["detail"], 501, "device")


def test_random_seed_can_be_had(daemon, client):
    one, other = (client.fetch(64, seed="random") for _ in range(2))
    assert (one.seed != other.seed, one.device) == (True, "cpu")
    assert_same(client.tensor(64, seed=one.seed), one.array)
    assert_same(daemon.request("GET", one.url).array(), one.array)


def test_large_array_is_right_and_the_only_large_allocation(client):
    tracemalloc.start()
    try:
        array = client.tensor(10_000_001, dtype="int32", dist="range")
        assert tracemalloc.get_traced_memory()[1] < array.nbytes + (1 << 18)
    finally:
        tracemalloc.stop()
    assert np.array_equal(array, np.arange(10_000_001, dtype="int32"))


def test_out(client):
    rows = np.zeros((4, 6), np.float32)
    client.tensor((2, 6), out=rows[1:3])
    assert_same(rows, np.pad(client.tensor((2, 6)), ((1, 1), (0, 0))))
    before, frozen = rows.copy(), rows.view()
    frozen.flags.writeable = False
    for wrong in (rows.view("i4"), rows.reshape(6, 4), rows[::-1], np.asfortranarray(rows), frozen):
        with pytest.raises(tensorwell.SpecError, match=r"^out: .*float32 array of shape \(4, 6\)"):
            client.tensor((4, 6), out=wrong)
    assert_same(rows, before)
    assert client.tensor((4, 6), out=rows) is rows


def test_one_connection_serves_many_requests_behind_a_path(daemon):
    with CuttingProxy(daemon, prefix="/tw") as proxy, tensorwell.Client(proxy.url + "/") as client:
        for shape in (0, 5, 1 << 20, ()):
            client.tensor(shape)
            client.info()
            with pytest.raises(tensorwell.SpecError):
                client.tensor(-1)
    assert proxy.connections == 1
    assert all(target.startswith("/tw/v1/") for _, target, _ in proxy.requests)


def test_threads_share_a_client(daemon, client):
    with ThreadPoolExecutor(8) as threads:
        arrays = list(threads.map(lambda seed: client.tensor(20_000, seed=seed), range(200)))
    for seed, array in enumerate(arrays):
        assert_same(array, daemon.tensor(shape=20_000, seed=seed))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_has_connections_of_its_own(daemon):
    with CuttingProxy(daemon) as proxy, tensorwell.Client(proxy.url) as client:
        expected = client.tensor(4).tobytes()
        if (child := os.fork()) == 0:
            try:
                os._exit(int(client.tensor(4).tobytes() != expected))
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert client.tensor(4).tobytes() == expected
    assert proxy.connections == 2


def test_unix_socket_across_a_restart(daemon):
    with tempfile.TemporaryDirectory() as folder:
        client = tensorwell.Client(f"unix:{folder}/http")
        for _ in range(2):
            with Daemon("--device", "cpu", listen=f"unix:{folder}/http"):
                assert_same(client.tensor(**SPEC), daemon.tensor(**SPEC))
        with pytest.raises(tensorwell.TransportError, match=f"^cannot reach unix:{folder}/http"):
            client.info()


def test_token_over_tls(daemon, tmp_path):
    cert, key = installed.certificate()
    token = tmp_path / "token"
    token.write_text("0123456789abcdef\n")
    flags = "--token-file", token, "--tls-cert", cert, "--tls-key", key
    with Daemon("--device", "cpu", *flags) as secure:
        client = tensorwell.Client(secure.url, token=token.read_text(), ca_file=cert)
        assert "0123456789" not in repr(client)
        assert_same(pickle.loads(pickle.dumps(client)).tensor(**SPEC), daemon.tensor(**SPEC))
        with pytest.raises(tensorwell.DeniedError, match="token"):
            tensorwell.Client(secure.url, ca_file=cert).tensor(4)
        with pytest.raises(tensorwell.TransportError, match="certificate"):
            tensorwell.Client(secure.url).tensor(4)


def test_addresses_and_tokens_are_checked(daemon):
    assert tensorwell.Client(f"127.0.0.1:{daemon.port}").tensor(4).shape == (4,)
    for url in ("ftp://127.0.0.1", "http://", "http://127.0.0.1:port"):
        with pytest.raises(ValueError):
            tensorwell.Client(url)
    with pytest.raises(ValueError, match="line breaks"):
        tensorwell.Client(daemon.url, token="a\nb")


def test_cut_stream_resumes_where_it_stopped(daemon):
    reply = daemon.get(SPEC)
    faults = [Fault(cut=1001), Fault(cut=0), Fault(status=503), Fault(cut=SIZE - 1002)]
    with CuttingProxy(daemon, faults) as proxy:
        assert_same(tensorwell.Client(proxy.url).tensor(**SPEC), reply.array())
    assert proxy.ranges() == [None, *(f"bytes={at}-" for at in (1001, 1001, 1001, SIZE - 1))]
    for _, target, headers in proxy.requests[1:]:
        assert target == reply.headers["Content-Location"]
        assert headers["If-Range"] == reply.headers["ETag"]


@pytest.mark.parametrize(
    "faults",
    [
        [Fault(cut=0)],
        [Fault(cut=150_001)] * 15,
        [Fault(cut=1001), Fault(ignore_range=True, cut=5), Fault(ignore_range=True)],
        pytest.param([Fault(cut=1_500_001, stall=True)], marks=pytest.mark.slow),
    ],
    ids=["before the first byte", "again and again", "range ignored", "stalled"],
)
def test_other_cuts_do_not_draw_the_seed_again(daemon, faults):
    with CuttingProxy(daemon, faults) as proxy:
        timeout = 2 if faults[0].stall else None
        got = tensorwell.Client(proxy.url, timeout=timeout).fetch(SIZE // 4, seed="random")
    assert_same(got.array, daemon.tensor(shape=SIZE // 4, seed=got.seed))
    assert [method for method, _, _ in proxy.requests].count("POST") == 1


@pytest.mark.parametrize(
    ("later", "words"),
    [
        (Fault(cut=0), "it ended early"),
        (Fault(headers={"ETag": '"x"'}), "other bytes"),
        (Fault(headers={"Content-Range": "bytes 0-2998/4000"}), "wrong range"),
    ],
)
def test_stream_that_cannot_be_resumed_is_an_error(daemon, later, words):
    with (
        CuttingProxy(daemon, itertools.chain([Fault(cut=1001)], itertools.repeat(later))) as proxy,
        pytest.raises(tensorwell.TransportError, match=f"cut at byte 1001 of 4000: .*{words}"),
    ):
        tensorwell.Client(proxy.url).tensor(1000)


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        (Fault(status=502), tensorwell.BusyError, "HTTP 502 Bad Gateway"),
        (Fault(headers={"Tensor-Shape": "3"}), tensorwell.TransportError, "did not answer as"),
        (Fault(headers={"Tensor-Dtype": "x"}), tensorwell.TransportError, "did not answer as"),
    ],
)
def test_strange_reply_is_an_error_and_the_client_goes_on(daemon, fault, kind, words):
    with CuttingProxy(daemon, [fault]) as proxy, tensorwell.Client(proxy.url) as client:
        with pytest.raises(kind, match=words):
            client.tensor(4)
        assert_same(client.tensor(4), daemon.tensor(shape=4))


@pytest.mark.slow
def test_slow_but_steady_stream_is_not_silence(daemon, client):
    with CuttingProxy(daemon, itertools.repeat(Fault(pause_s=0.04))) as proxy:
        array = tensorwell.Client(proxy.url, timeout=1).tensor(5 << 18)
    assert array.tobytes() == client.tensor(5 << 18).tobytes()


def test_programs_default_socket_timeout_does_no_harm(daemon, client):
    with CuttingProxy(daemon, [Fault(pause_s=0.001)]) as proxy:
        socket.setdefaulttimeout(30)
        try:
            array = tensorwell.Client(proxy.url, timeout=None).tensor(5 << 18)
        finally:
            socket.setdefaulttimeout(None)
    assert array.tobytes() == client.tensor(5 << 18).tobytes()


def test_randint_again_keeps_the_bounds_of_its_url(client):
    url = client.fetch(5, dist="randint", high=9).url
    assert client.fetch(url, dist="randint").url == url


def test_decimal_seed_keeps_every_digit(client):
    assert client.fetch(1, seed=Decimal(2**63 + 1)).seed == 2**63 + 1


def test_text_that_is_not_unicode_names_its_key(client):
    with pytest.raises(tensorwell.SpecError, match=r"^name: .* is not valid Unicode"):
        client.tensor(1, name="\udc80")


def test_zarr_url(daemon, client):
    base = f"{daemon.url}/v1/zarr"
    url = client.zarr_url((40, 50), chunks=[8, 9], dtype=np.float64, std=1e22, name="w.0:k")
    assert url == f"{base}/shape=40x50,chunks=8x9,dtype=float64,stddev=1e+22,name=w.0:k/tensor"
    assert client.zarr_url("(3, 4)", group=True) == f"{base}/shape=3x4"
    assert client.zarr_url(()) == f"{base}/shape=/tensor"
    for name in ("a/b", "a,seed=1", "a::b", "a b", "é", "a%2F"):
        with pytest.raises(tensorwell.SpecError, match="^name: .*pass stream="):
            client.zarr_url(4, name=name)
    for key, value in {"slice": 1, "order": "F", "seed": "random", "low": "0,high=2"}.items():
        with pytest.raises(tensorwell.SpecError, match=f"^{key}: "):
            client.zarr_url(4, **{key: value})
    with pytest.raises(tensorwell.SpecError, match="thousands"):
        client.zarr_url("1,000")
    with pytest.raises(ValueError, match="unix:"):
        tensorwell.Client("unix:none").zarr_url(4)


def test_values_of_torch(client):
    torch = pytest.importorskip("torch")
    for name in _tables.DTYPES:
        spec = {"dtype": getattr(torch, name), "device": torch.device("cpu")}
        array = client.tensor(torch.Size([2, 3]), seed=torch.tensor(7), **spec)
        assert_same(array, client.tensor((2, 3), dtype=name, seed=7))
