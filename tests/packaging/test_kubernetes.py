"""The Kubernetes example, with this test in the kubelet's part."""

import re

import pytest
import yaml
from harness import ROOT, Daemon

OBJECTS = {
    each["kind"]: each
    for each in yaml.safe_load_all((ROOT / "examples/cluster/kubernetes.yaml").read_text())
}
POD = OBJECTS["Deployment"]["spec"]["template"]["spec"]
(CONTAINER,) = POD["containers"]
TOKEN = {"Authorization": "Bearer secret"}
# What the example's comments have the user create.
CREATED = {
    "tensorwell": {"token": "secret"},
    "tensorwell-dummy-dense": {
        path.name: path.read_text() for path in (ROOT / "examples/dummy-dense").iterdir()
    },
}


def mount_volumes(root):
    """Each file is a link through `..data`, which the kubelet swaps at an update."""
    config_map = OBJECTS["ConfigMap"]
    contents = CREATED | {config_map["metadata"]["name"]: config_map["data"]}
    volumes = {volume["name"]: volume for volume in POD["volumes"]}
    for mount in CONTAINER["volumeMounts"]:
        volume, folder = volumes[mount["name"]], root / mount["mountPath"].lstrip("/")
        source = (
            volume["secret"]["secretName"] if "secret" in volume else volume["configMap"]["name"]
        )
        (folder / "..2030_01_31").mkdir(parents=True)
        (folder / "..data").symlink_to("..2030_01_31")
        for name, text in contents[source].items():
            (folder / "..data" / name).write_text(text)
            (folder / name).symlink_to(f"..data/{name}")


@pytest.fixture(scope="module")
def pod(tmp_path_factory):
    root = tmp_path_factory.mktemp("pod")
    mount_volumes(root)
    arguments = [f"{root}{each}" if each.startswith("/") else each for each in CONTAINER["args"]]
    service_links = {
        "TENSORWELL_SERVICE_HOST": "10.0.0.1",
        "TENSORWELL_SERVICE_PORT_HTTP": "7470",
        "TENSORWELL_PORT": "tcp://10.0.0.1:7470",
    }
    with Daemon("--device", "cpu", *arguments, env=service_links) as daemon:
        yield daemon
        assert "warning" not in daemon.log()


@pytest.mark.parametrize("probe", ["startupProbe", "readinessProbe", "livenessProbe"])
def test_probes_need_no_token(pod, probe):
    assert pod.request("GET", CONTAINER[probe]["httpGet"]["path"]).status == 200


@pytest.mark.parametrize(
    "target",
    ["/v1/s3/photos?max-keys=1", "/v1/hub/tensorwell/dummy-dense/resolve/main/config.json"],
)
def test_recipes_are_served_under_the_token(pod, target):
    assert pod.request("GET", target).status in (401, 403)
    assert pod.request("GET", target, headers=TOKEN | {"Host": "tensorwell:7470"}).status == 200


def test_replies_drain_within_the_grace_period(pod):
    drain = pod.request("GET", "/v1/info", headers=TOKEN).json()["limits"]["drain_timeout_seconds"]
    pause = int(CONTAINER["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pause + drain < POD["terminationGracePeriodSeconds"]


def test_the_image_listens_on_the_pods_port():
    port = re.search(r"TENSORWELL_LISTEN=0\.0\.0\.0:(\d+)", (ROOT / "Containerfile").read_text())[1]
    assert [each["containerPort"] for each in CONTAINER["ports"]] == [int(port)]
