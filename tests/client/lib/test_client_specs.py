"""What the C and Python clients make of a URL as the spec, and of the daemon's warnings."""

import functools
import warnings

import numpy as np
import pytest
from proxy import CuttingProxy
from sharing import ShareDaemon, descriptors, memfd_mappings

import tensorwell
from clients import SPEC, last, succeed

QUERY = "shape=6,4&dist=normal&stddev=3&seed=7&name=a/b"


@pytest.fixture(scope="module")
def server():
    with ShareDaemon() as running:
        yield running


@pytest.fixture
def client(server):
    with tensorwell.Client(server.url) as opened:
        yield opened


@pytest.fixture(scope="module")
def elsewhere(server):
    """The host of a whole URL, which must not be contacted."""
    with CuttingProxy(server, prefix="/behind/a/path") as decoy:
        yield decoy.url
    assert decoy.connections == 0


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("format", ["raw", "npy", "safetensors", "json", "protobuf"])
def test_every_call_takes_a_canonical_url(server, client, elsewhere, format, whole):
    url = server.canonical_url(f"{QUERY}&format={format}")
    raw, formatted = server.get(QUERY).content, server.request("GET", url).content
    if whole:
        url = f"{elsewhere}{url}#fragment"
    steps = f"open {server.url}", f"describe {url}", f"fetch {url} 4096", f"stream {url} 3 5"
    assert succeed(*steps)[0] == formatted + formatted[3:8]
    steps = f"connect {server.socket}", f"share {url}", "dump", "refill shape=24", f"refill {url}"
    assert succeed(*steps, "dump")[0] == raw * 2

    assert client.tensor(url).tobytes() == raw
    assert client.fetch(url).url == server.canonical_url(QUERY)
    chunk = client.zarr_url(url, chunks=(6, 4)).removeprefix(server.url) + "/c/0/0"
    assert server.request("GET", chunk).content == raw
    with tensorwell.share(url, socket=server.socket) as buffer:
        assert buffer.numpy().tobytes() == raw
        buffer.refill(seed=8)
        assert buffer.url == server.canonical_url(QUERY.replace("seed=7", "seed=8"))


@pytest.mark.parametrize("keys", ["generator=jax", "generator=torch-cpu", "stream=3", "seed=3"])
def test_a_safetensors_url_keeps_its_name_only_to_choose_the_stream(server, client, keys):
    query = f"shape=4&{keys}&name=w&format=safetensors"
    raw = server.get(query).content[-16:]
    for url in server.canonical_url(query), f"/v1/tensor?{query}":
        assert succeed(f"connect {server.socket}", f"share {url}", "dump")[0] == raw
        assert client.tensor(url).tobytes() == tensorwell.tensor(url).tobytes() == raw


def test_a_keyword_does_not_outrank_a_urls_name(server, client):
    url = "/v1/tensor?shape=4&name=a"
    for make in client.tensor, tensorwell.tensor:
        with pytest.raises(tensorwell.SpecError, match="^stream: .*name=None"):
            make(url, stream=2)
        assert make(url, stream=2, name=None).tobytes() == server.get("shape=4&stream=2").content
        with pytest.raises(tensorwell.SpecError, match="^seed_bytes: is in the URL"):
            make(f"/v1/tensor?shape=4&seed_bytes={'00' * 16}", name="a")


TORCH = "shape=8&generator=torch-cuda"


@pytest.mark.parametrize(
    ("first", "keywords", "query"),
    [
        (QUERY, {"slice": np.s_[2:]}, f"{QUERY}&slice=2:"),
        (QUERY, {"sigma": 5}, QUERY.replace("=3", "=5")),
        (QUERY, {"stddev": None}, QUERY.replace("&stddev=3", "")),
        (QUERY, {"name": "c"}, QUERY.replace("a/b", "c")),
        (QUERY, {"dist": "uniform"}, "shape=6,4&seed=7&name=a/b"),
        ("shape=4&seed=1", {"seed_bytes": bytes(16)}, "shape=4"),
        ("dist=range&stop=7&order=F&dtype=int8", {}, "dist=range&stop=7&order=F&dtype=int8"),
        ("shape=&dist=constant&value=1e30", {}, "shape=&dist=constant&value=1e30"),
        (f"{TORCH}&gpu=h100", {"gpu": "a100"}, f"{TORCH}&gpu=a100"),
    ],
)
def test_keywords_change_a_url(server, client, first, keywords, query):
    assert client.fetch(server.canonical_url(first), **keywords).url == server.canonical_url(query)


@pytest.mark.parametrize("url", ["/v1/info", "/v1/tensor", "/v1/zarr?shape=4", "/?/v1/tensor?"])
def test_url_of_something_else(server, client, url):
    with pytest.raises(tensorwell.SpecError, match="a URL must have /v1/tensor"):
        client.tensor(url)
    for steps in (
        (f"open {server.url}", f"describe {url}"),
        (f"connect {server.socket}", f"share {url}"),
    ):
        failed = last(*steps)
        assert failed.status == SPEC and "a URL must have /v1/tensor" in failed.message


ODD = {"shape": 64, "dtype": "int32", "dist": "normal", "stddev": 0.02}


def test_python_warns_once_at_the_callers_line(server, client):
    expected = server.get(ODD).headers.get_all("Tensor-Warning")
    share = functools.partial(tensorwell.share, socket=server.socket)
    with share(64) as buffer:
        for call in (client.tensor, client.fetch, share, buffer.refill):
            with pytest.warns(tensorwell.SpecWarning) as caught:
                call(**ODD)
            assert [str(each.message) for each in caught] == expected
            assert {each.filename for each in caught} == {__file__}


def test_warnings_that_are_errors_leak_nothing(server, client):
    with tensorwell.share(64, socket=server.socket) as buffer, warnings.catch_warnings():
        warnings.simplefilter("error")
        before = server.shared_bytes(), descriptors(), memfd_mappings()
        with pytest.raises(tensorwell.SpecWarning) as from_share:
            tensorwell.share(**ODD, socket=server.socket)
        with pytest.raises(tensorwell.SpecWarning) as from_tensor:
            client.tensor(**ODD)
        with pytest.raises(tensorwell.SpecWarning):
            buffer.refill(**ODD)
        assert (server.shared_bytes(), descriptors(), memfd_mappings()) == before
        assert str(from_share.value) == str(from_tensor.value)  # their tracebacks are still alive
        assert buffer.url == server.canonical_url(ODD)


def test_c_prints_no_warning(server):
    query = server.canonical_url(ODD)
    steps = f"open {server.url}", f"fetch {query} 256", f"connect {server.socket}", f"share {query}"
    assert succeed(*steps)[0] == server.get(ODD).content  # any other line would fail to parse
