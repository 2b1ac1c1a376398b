"""Every kind of request at once. scripts/test also runs this under ThreadSanitizer, whose findings
make the daemon's exit status nonzero."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from checkpoints import has_generator
from harness import STANDIN_DAEMON, TENSORWELLD, Daemon

import tensorwell

CLIENTS, TURNS = 12, 14
MANIFEST = {"tensors": {f"t{k}": {"shape": [90_000]} for k in range(3)}}
REFUSED = "/v1/tensor?shape=3&dtype=nonsense"
CURAND = "/v1/tensor?shape=70000&generator=curand-sobol32"
TARGETS = [
    "/v1/tensor?shape=1000&dist=normal&format=json",
    "/v1/tensor?shape=700001&dist=bits&format=npy",
    "/v1/tensor?shape=300,300&order=F&generator=jax",
    "/v1/zarr/shape=900x900,chunks=512x512/tensor/c/1/1",
    "/v1/checkpoints/a/model.safetensors",
    "/v1/checkpoints/b/model.safetensors",
    REFUSED,
    CURAND,
]


def expected_status(daemon, target):
    if target == REFUSED:
        return 400
    if target == CURAND and not has_generator(daemon, "curand-sobol32"):
        return 501
    return 200


@pytest.mark.parametrize(("program", "device"), [(TENSORWELLD, "cpu"), (STANDIN_DAEMON, "auto")])
def test_everything_at_once(tmp_path, program, device):
    (tmp_path / "a.json").write_text(json.dumps(MANIFEST))
    (tmp_path / "b.json").write_text(json.dumps({**MANIFEST, "defaults": {"seed": 1}}))
    share = str(tmp_path / "share")
    flags = ["--device", device, "--threads", 3, "--manifests", tmp_path, "--share-socket", share]

    def client(number):
        rng = random.Random(number)
        for _ in range(TURNS):
            target, action = rng.choice(TARGETS), rng.randrange(7)
            if action == 0:
                connection = daemon.connect()
                connection.request("GET", "/v1/tensor?shape=1e12&dist=bits")
                response = connection.getresponse()
                assert (response.status, len(response.read(300_000))) == (200, 300_000)
                connection.close()
            elif action == 1:
                with tensorwell.share(1_100_000, socket=share, device="cpu", dist="bits") as buffer:
                    buffer.refill(seed=1)
                    assert buffer.numpy().tobytes() == shared
            elif action == 3:
                name = rng.choice("ab")
                with tensorwell.share_checkpoint(name, socket=share, device="cpu") as tensors:
                    data = b"".join(each.numpy().tobytes() for each in tensors.values())
                file = wanted[f"/v1/checkpoints/{name}/model.safetensors"].content
                assert data == file[-3 * 360_000 :]
            elif action == 2:
                assert daemon.request("GET", rng.choice(["/metrics", "/v1/info"])).status == 200
            else:
                reply = daemon.request("GET", target)
                assert (reply.status, reply.body) == (wanted[target].status, wanted[target].body)

    with Daemon(*flags, "--log-requests", program=program) as daemon:
        wanted = {target: daemon.request("GET", target) for target in TARGETS}
        for target, reply in wanted.items():
            assert reply.status == expected_status(daemon, target), (target, reply.body[:300])
        shared = daemon.get("shape=1100000&dist=bits&seed=1&device=cpu").content
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(client, range(CLIENTS)))
