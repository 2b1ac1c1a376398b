"""Other systems' generators: parts equal the whole, and cuRAND's seams."""

import ctypes
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checkpoints import need_generator
from harness import BUILD, STANDIN_DAEMON, TIMEOUT, Daemon

CURAND = {"xorwow": 101, "mrg32k3a": 121, "mtgp32": 141, "philox": 161, "sobol32": 201}
CALLS = {
    ("bits", "uint32"): "",
    ("poisson", "uint32"): "Poisson",
    ("uniform", "float32"): "Uniform",
    ("uniform", "float64"): "UniformDouble",
    ("normal", "float32"): "Normal",
    ("normal", "float64"): "NormalDouble",
    ("lognormal", "float32"): "LogNormal",
    ("lognormal", "float64"): "LogNormalDouble",
}
SEAMS = [4096, 8192, 3 * 8192, 262144, 2 * 262144]
LENGTH = 2 * 262144 + 9001


@pytest.fixture(scope="module")
def library(daemon):
    need_generator(daemon, "curand-xorwow")
    with open(f"/proc/{daemon.process.pid}/maps") as maps:
        return ctypes.CDLL(next(line.split()[-1] for line in maps if "libcurand" in line))


def one_call(library, name, dist, dtype, keys):
    """The library's own answer, from a new generator in a single call."""
    generator, out = ctypes.c_void_p(), np.empty(LENGTH + 1, dtype)
    real = ctypes.c_float if dtype == "float32" else ctypes.c_double
    assert library.curandCreateGeneratorHost(ctypes.byref(generator), CURAND[name]) == 0
    if "seed" in keys:
        assert library.curandSetGeneratorOrdering(generator, 103) == 0
        seed = ctypes.c_uint64(keys["seed"])
        assert library.curandSetPseudoRandomGeneratorSeed(generator, seed) == 0
    arguments = [real(keys[key]) for key in ("mean", "stddev", "rate") if key in keys]
    function = getattr(library, f"curandGenerate{CALLS[dist, dtype]}")
    pointer = ctypes.c_void_p(out.ctypes.data)
    assert function(generator, pointer, ctypes.c_size_t(out.size), *arguments) == 0
    library.curandDestroyGenerator(generator)
    return out[:LENGTH]


def check_parts(daemon, spec, whole, rng, seams):
    for seam in seams:
        start, stop = seam - rng.randint(1, 9), seam + rng.randint(1, 9000)
        for begin in (start, seam + 1):
            part = daemon.get({**spec, "slice": f"{begin}:{stop}"})
            assert part.body == whole[begin:stop].tobytes(), (begin, stop)
    first = seams[-1] * whole.itemsize + rng.randint(1, 7)
    ranged = daemon.get(spec, {"Range": f"bytes={first}-"})
    assert (ranged.status, ranged.body) == (206, whole.tobytes()[first:])


@pytest.mark.slow
@pytest.mark.parametrize(("dist", "dtype"), CALLS)
@pytest.mark.parametrize("name", CURAND)
def test_curand_in_parts_is_the_library_in_one_call(daemon, library, name, dist, dtype):
    rng = random.Random(name + dist + dtype)
    keys = {} if name == "sobol32" else {"seed": rng.getrandbits(64)}
    if "normal" in dist:
        keys |= {"mean": 0.25, "stddev": 0.5}
    if dist == "poisson":
        keys["rate"] = rng.choice([3.5, 90, 5000])
    spec = {"generator": f"curand-{name}", "shape": LENGTH, "dist": dist, "dtype": dtype, **keys}
    whole = one_call(library, name, dist, dtype, keys)
    assert daemon.get(spec).body == whole.tobytes()
    check_parts(daemon, spec, whole, rng, [rng.choice(SEAMS[:3]), *SEAMS[3:]])


@pytest.mark.parametrize("dtype", ["float32", "complex64", "complex128"])
def test_curand_on_a_stream(daemon, standin, library, dtype):
    spec = {"generator": "curand-philox", "shape": LENGTH, "dtype": dtype, "dist": "normal"}
    reply = standin.get(spec)
    assert "&device=cuda:0&" in reply.headers["Content-Location"]
    assert reply.headers["ETag"] != daemon.get(spec).headers["ETag"]
    assert standin.get(spec).headers["Tensor-Device"] == "cuda:0"  # no taking turns
    whole = daemon.tensor(**spec)
    assert reply.body == whole.tobytes()
    check_parts(standin, spec, whole, random.Random(dtype), SEAMS[2:])


def test_mtgp32_normals_have_more_digits_on_a_device(daemon, standin, library):
    spec = {"generator": "curand-mtgp32", "shape": 9001, "dtype": "float64", "dist": "normal"}
    host, device = daemon.tensor(**spec), standin.tensor(**spec)
    assert np.all(host == host.astype("float32")) and np.all(device != device.astype("float32"))
    np.testing.assert_allclose(device, host, 0, 4.21e-7)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("part", [":", "3:", "262144:"])
def test_shared_buffers_take_other_generators(daemon, library, tmp_path, device, part):
    names = ["curand-xorwow", "curand-mtgp32", "jax"]
    queries = [f"shape={LENGTH}&dist=normal&generator={name}&slice={part}" for name in names]
    share, driver = tmp_path / "share", {"LD_LIBRARY_PATH": BUILD / "tests" / "driver"}
    with Daemon("--device", device, "--share-socket", share, program=STANDIN_DAEMON):
        out = subprocess.check_output(
            [BUILD / "tests" / "shared_buffer", share, *queries], env=driver
        )
    assert out == b"".join(daemon.get(query).body for query in queries)


def test_curand_complex_is_pairs_and_seed_bytes_is_its_first_eight(daemon, library):
    spec = {"generator": "curand-xorwow", "dist": "normal"}
    pairs = daemon.tensor(
        **spec, shape=33, dtype="complex128", seed_bytes="07" + "00" * 7 + "ff" * 12
    )
    assert pairs.tobytes() == daemon.tensor(**spec, shape=66, dtype="float64", seed=7).tobytes()


def test_more_curand_readers_than_generators(daemon, library):
    limit = daemon.request("GET", "/v1/info").json()["limits"]["max_curand_generators"]
    targets = [
        f"/v1/tensor?shape=1500001&generator=curand-{name}&seed={seed}"
        for name in ("xorwow", "mtgp32")
        for seed in (1, 2)
    ]
    wanted = {target: daemon.request("GET", target).content for target in targets}
    targets *= limit // len(targets) + 1
    connections = [daemon.connect() for _ in targets]
    for connection, target in zip(connections, targets, strict=True):
        connection.request("GET", target)
    replies = [connection.getresponse() for connection in connections]  # all open, none finished
    with ThreadPoolExecutor(len(replies)) as pool:
        for target, body in zip(
            targets, pool.map(lambda reply: reply.read(), replies), strict=True
        ):
            assert body == wanted[target]


def test_mtgp32_cannot_start_late(daemon, library):
    spec = {"generator": "curand-mtgp32", "shape": 2**27}
    assert daemon.get({**spec, "slice": f"{2**26}:"}).json()["field"] == "slice"
    assert daemon.get(spec, {"Range": f"bytes={2**28}-"}).status == 400


def test_without_the_library_it_says_what_to_install():
    with Daemon(env={"TENSORWELL_CURAND": "/nonexistent/libcurand.so"}) as daemon:
        reply = daemon.get("shape=4&generator=curand-philox")
        assert reply.status == 501
        assert "install" in reply.json()["detail"]
        assert daemon.get("shape=4").status == 200


@pytest.mark.parametrize("dist", ["uniform", "normal"])
@pytest.mark.parametrize(
    "keys",
    [
        {"generator": "tensorflow", "stream": 3},
        {"generator": "tensorflow-stateless", "dtype": "bf16"},
        {"generator": "torch-cuda", "gpu": "t4"},
        {"generator": "jax", "dtype": "float64"},
    ],
)
def test_parts_of_the_frameworks(daemon, standin, keys, dist):
    spec = {**keys, "shape": LENGTH, "dist": dist, "seed": 5}
    whole = daemon.tensor(**spec)
    check_parts(daemon, spec, whole, random.Random(dist), SEAMS)
    check_parts(standin, spec, whole, random.Random(dist), SEAMS[-1:])


def test_torch_continues_from_its_offset(daemon):
    """Triton's vector-add tutorial prints rand(98432) + rand(98432) after manual_seed(0)."""
    spec = {"generator": "torch-cuda", "shape": 98432, "gpu": "a100"}
    total = daemon.tensor(**spec) + daemon.tensor(**spec, philox_offset=4)
    np.testing.assert_allclose(total[:3], [1.3713, 1.3076, 0.4940], atol=6e-5)


def test_torch_follows_its_grid(daemon):
    """Thread t's block b is Philox's block b of stream t."""
    spec = {
        "generator": "torch-cuda",
        "shape": 5000,
        "sm_count": 1,
        "threads_per_sm": 512,
        "seed": 9,
    }
    narrow = daemon.tensor(**spec, dtype="int32", low=-7, high=1000)
    wide = daemon.tensor(**spec, dtype="int64", high=2**40)
    half = daemon.tensor(**spec, dtype="bfloat16")
    for index in range(0, 5000, 97):
        turn, thread = divmod(index, 512)
        words = daemon.tensor(shape=24, dtype="uint32", dist="bits", seed=9, stream=thread).tolist()
        assert narrow[index] == words[turn] % 1007 - 7
        assert wide[index] == (words[2 * turn] << 32 | words[2 * turn + 1]) % 2**40
        value = (np.float32(words[turn]) * np.float32(2**-32) + np.float32(2**-33)).astype(
            half.dtype
        )
        assert half[index] == (0 if value == 1 else value)


def test_a_name_is_a_stream_only_where_there_are_streams(daemon):
    for generator in "jax", "torch-cuda", "curand-sobol32":
        assert daemon.get({"generator": generator, "shape": 9, "name": "w"}).status == 400
    spec = {"generator": "tensorflow", "shape": 9}
    assert daemon.get(spec).content != daemon.get({**spec, "name": "w"}).content


REQUIRED = {
    "binomial": "trials=3",
    "gamma": "alpha=2",
    "beta": "alpha=2&beta=3",
    "student_t": "df=5",
    "categorical": "weights=1,2",
    "zipf": "high=5",
    "linspace": "start=1&stop=2",
    "list": "values=1",
}


def head_statuses(daemon, targets):
    """On one connection, since there are thousands."""
    address = ("127.0.0.1", daemon.port)
    with socket.create_connection(address, TIMEOUT) as peer, peer.makefile("rb") as replies:
        for target in targets:
            peer.sendall(f"HEAD {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
            yield int(replies.readline().split()[1])
            while replies.readline().strip():
                pass


def test_info_lists_exactly_what_is_accepted(daemon):
    info = daemon.request("GET", "/v1/info").json()
    dists = {dist for about in info["generators"].values() for dist in about["distributions"]}
    cases = {}
    for generator, about in info["generators"].items():
        for dist in dists:
            listed = about["distributions"].get(dist, {"dtypes": [], "parameters": []})
            for dtype in info["dtypes"]:
                keys = REQUIRED.get(dist, "")
                if dist == "uniform" and "high" in listed["parameters"]:
                    keys = "high=1"
                target = (
                    f"/v1/tensor?shape=2,1&generator={generator}&dist={dist}&dtype={dtype}&{keys}"
                )
                cases[target] = dtype in listed["dtypes"]
    for target, status in zip(cases, head_statuses(daemon, cases), strict=True):
        assert (status != 400) == cases[target], target
