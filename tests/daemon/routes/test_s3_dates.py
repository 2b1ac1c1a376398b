"""An object's date is when its manifest or file last changed, so tools that sync see each edit."""

import json
import os
import shutil
import subprocess
import time
from datetime import datetime
from email.utils import parsedate_to_datetime

import pytest
from buckets import CHECKPOINT, document, endpoint, isolated  # noqa: F401
from harness import TIMEOUT, Daemon

pytestmark = [pytest.mark.slow, pytest.mark.spread]

FILE = "/v1/s3/m/model.safetensors"


def put(path, seed):
    """With an old mtime, as `cp -p` leaves."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(CHECKPOINT | {"defaults": {"seed": seed}}))
    os.utime(path, (1e9, 1e9))
    return path


def point(link, target):
    link.with_name("..new").symlink_to(target)
    link.with_name("..new").replace(link)


def date_of(daemon, path=FILE):
    headers = daemon.request("HEAD", path).headers
    date = parsedate_to_datetime(headers["Last-Modified"])
    assert date <= parsedate_to_datetime(headers["Date"])
    return date.timestamp()


def test_every_route_gives_the_time_of_the_change(tmp_path):
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        changed = put(tmp_path / "m.json", 1).stat().st_ctime
        date = date_of(daemon)
        assert changed <= date <= changed + 1
        texts = [
            document(daemon.request("GET", "/v1/s3")).findtext(".//CreationDate"),
            document(daemon.request("GET", "/v1/s3/m")).findtext(".//LastModified"),
            daemon.request("GET", "/v1/hub/api/models/tensorwell/m/commits/main").json()[0]["date"],
        ]
        for text in texts:
            assert datetime.strptime(text, "%Y-%m-%dT%H:%M:%S.000%z").timestamp() == date
        time.sleep(1)
        with Daemon("--device", "cpu", "--manifests", tmp_path) as replica:
            assert date_of(replica) == date


def test_an_edit_as_a_second_begins_is_not_dated_before_it(tmp_path):
    """Since Linux 6.13, a file that was just examined gets a ctime ahead of time()."""
    manifest = put(tmp_path / "m.json", 0)
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        for seed in range(1, 4):
            put(manifest, seed)
            second = int(time.time()) + 1
            while (changed := manifest.stat().st_ctime) < second:
                manifest.touch()
            assert date_of(daemon) >= changed


def test_an_edit_leaves_the_dates_of_other_files(tmp_path):
    # lone.json is first: a root that changed after m's files would let m's new entry redate them.
    for name in "lone.json", "m/manifest.json", "m/config.json", "m/other":
        put(tmp_path / name, 1)
    paths = FILE, "/v1/s3/m/other", "/v1/s3/lone/model.safetensors"
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        before = [date_of(daemon, path) for path in paths]
        put(tmp_path / "m" / ".new", 2).replace(tmp_path / "m" / "config.json")
        assert date_of(daemon, "/v1/s3/m/config.json") > max(before)
        assert [date_of(daemon, path) for path in paths] == before


def replace_folder(root):
    (root / "m").rename(root / "gone")
    (root / "older").rename(root / "m")


SWAPS = {
    "write": lambda root: put(root / "m/manifest.json", 2),
    "mv": lambda root: (root / "older/manifest.json").replace(root / "m/manifest.json"),
    "link": lambda root: point(root / "m/manifest.json", "../older/manifest.json"),
    "link on the way": lambda root: point(root / "m/..data", "../older"),
    "folder": replace_folder,
    "root": lambda root: point(root, "other"),
}


@pytest.mark.parametrize("swap", SWAPS)
def test_an_older_file_in_its_place_is_a_change(tmp_path, swap):
    root = tmp_path / "served"
    put(tmp_path / "other/m/manifest.json", 2)
    put(tmp_path / "first/older/manifest.json", 2)
    put(tmp_path / "first/m/..1/manifest.json", 1)
    point(root, "first")
    point(root / "m/..data", "..1")
    point(root / "m/manifest.json", "..data/manifest.json")
    with Daemon("--device", "cpu", "--manifests", root) as daemon:
        before, date = daemon.request("GET", FILE), date_of(daemon)
        SWAPS[swap](root)
        since = before.headers["Last-Modified"]
        after = daemon.request("GET", FILE, headers={"If-Modified-Since": since})
        assert after.content != before.content and date_of(daemon) > date
        assert daemon.request("GET", FILE, headers={"If-Unmodified-Since": since}).status == 412
        resumed = daemon.request("GET", FILE, headers={"If-Range": since, "Range": "bytes=9-"})
        assert (resumed.status, resumed.body) == (200, after.body)


def test_each_edit_is_dated_after_the_last_reply(tmp_path):
    """s5cmd compares the date with the mtime of its last download."""
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        last_reply = 0
        for seed in range(3):
            put(tmp_path / "m.json", seed)
            assert date_of(daemon) > last_reply
            download = tmp_path / f"download{seed}"
            download.write_bytes(daemon.request("GET", FILE).content)
            last_reply = download.stat().st_mtime


def test_saving_the_same_bytes_again_costs_no_wait(tmp_path):
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        dates = [put(tmp_path / "m.json", 1) and date_of(daemon) for _ in range(20)]
        assert len(set(dates)) < 10
        put(tmp_path / "m.json", 2)
        assert date_of(daemon) > dates[-1]


def test_undoing_an_edit_is_a_change(tmp_path):
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        put(tmp_path / "m.json", 1)
        date_of(daemon)
        put(tmp_path / "m.json", 2)
        time.sleep(1.1)
        edited = date_of(daemon)
        put(tmp_path / "m.json", 1)
        assert date_of(daemon) > edited


SYNCS = {
    "aws": ["s3", "sync", "--exact-timestamps", "s3://m"],
    "s5cmd": ["sync", "s3://m/*"],
}


@pytest.mark.parametrize("tool", SYNCS)
def test_a_sync_copies_after_each_edit_and_only_then(tmp_path, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    manifest, copy = tmp_path / "m.json", tmp_path / "copy"
    with Daemon("--device", "cpu", "--manifests", tmp_path) as daemon:
        options = "--endpoint-url", endpoint(daemon), "--no-sign-request"
        command = [tool, *options, *SYNCS[tool], f"{copy}/"]
        for seed in range(3):
            put(manifest, seed)
            assert subprocess.check_output(command, timeout=TIMEOUT)
            want = daemon.request("POST", "/v1/checkpoint", manifest.read_text()).content
            assert (copy / "model.safetensors").read_bytes() == want
        assert not subprocess.check_output(command, timeout=TIMEOUT)
