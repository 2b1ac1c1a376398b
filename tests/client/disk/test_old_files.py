"""The one rule of `get`, `checkpoint` and `write` for the files that are there already."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from checkpoints import cli, contents, file_paths, names, records, write_json
from folder_jobs import in_mount, loop_mount
from harness import ROOT, TENSORWELL, TIMEOUT

INDEX = "model.safetensors.index.json"
SINGLE = "model.safetensors"
GET = ["get", "shape=1000"]


def model(seed, shard_size=0):
    tensors = {name: {"shape": [1000]} for name in "abcd"}
    return {"defaults": {"seed": seed}, "shard_size": shard_size, "tensors": tensors}


def dataset(seed, samples=4, format="raw", field="x"):
    layout = {"samples": samples, "per_file": 1, "format": format}
    return {"dataset": layout, "defaults": {"seed": seed}, "tensors": {field: {"shape": [16]}}}


MANIFESTS = {
    "single": lambda seed: model(seed),
    "two": lambda seed: model(seed, 8000),
    "four": lambda seed: model(seed, 4000),
    "flat": lambda seed: dataset(seed),
    "fewer": lambda seed: dataset(seed, 2),
    "nested": lambda seed: dataset(seed, 1002),
    "tars": lambda seed: dataset(seed, format="tar"),
}


class Place:
    """A folder to write in, and the manifests and expected files for it."""

    written = {}  # shared by all tests

    def __init__(self, root):
        self.root, self.out = root, root / "out"
        self.out.mkdir()

    def manifest(self, kind, seed):
        return write_json(self.root / f"{kind}{seed}.json", MANIFESTS[kind](seed))

    def run(self, command, kind, seed, *flags, status=0):
        done = cli(command, self.manifest(kind, seed), "-o", self.out, *flags, status=status)
        return done.stderr.decode()

    def expected(self, kind, seed):
        """What `write` puts in an empty folder."""
        if (kind, seed) not in self.written:
            cli("write", self.manifest(kind, seed), "-o", fresh := self.root / f"{kind}{seed}")
            self.written[kind, seed] = contents(fresh)
        return dict(self.written[kind, seed])

    def fill(self, files):
        """As another program would, or a release that kept no record."""
        for path, data in files.items():
            (file := self.out / path).parent.mkdir(exist_ok=True)
            file.write_bytes(data)
        return files

    def states(self):
        stats = {path: os.stat(f"{self.out}/{path}") for path in file_paths(self.out)}
        return {path: (stat.st_ino, stat.st_mtime_ns) for path, stat in stats.items()}


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)


@pytest.fixture
def recipe(tmp_path):
    (folder := tmp_path / "recipe").mkdir()
    write_json(folder / "manifest.json", model(1, 8000))
    (folder / "config.json").write_text("{}")
    return folder


def skip_without_attributes(folder):
    try:
        os.setxattr(folder, "user.probe", b"")
    except OSError:
        pytest.skip("no extended attributes here")


# Inputs


@pytest.mark.parametrize("shards", ["0", "4kB", "8kB"])
@pytest.mark.parametrize(("old", "like"), [("single", SINGLE), ("two", INDEX)])
def test_the_model_that_is_imitated_stays(place, old, like, shards):
    place.run("write", old, 1)
    before = contents(place.out)
    rules = write_json(place.root / "rules.json", {"defaults": {"seed": 2}})
    (alias := place.root / "alias").symlink_to(place.out)
    for out in (place.out, alias, alias / SINGLE):
        command = "checkpoint", rules, "--like", place.out / like, "-o", out
        assert b"is an input" in cli(*command, "--shard-size", shards, "--force", status=2).stderr
    assert contents(place.out) == before


@pytest.mark.parametrize("alias", [None, os.link, os.symlink])
def test_an_input_stays_under_any_name(place, alias):
    place.run("write", "single", 1)
    out = real = place.out / SINGLE
    before = real.read_bytes()
    if alias:
        alias(real, out := place.root / "other.safetensors")
    assert b"is an input" in cli("checkpoint", real, "-o", out, "--force", status=2).stderr
    with real.open() as file:
        rules = write_json(place.root / "rules.json", {})
        command = "checkpoint", rules, "--like", "-", "-o", out, "--force"
        assert b"is an input" in cli(*command, stdin=file, status=2).stderr
    with real.open("a") as file:
        assert subprocess.run([TENSORWELL, "checkpoint", real], stdout=file).returncode == 2
    assert real.read_bytes() == before


def test_manifests_recipes_and_tokens_are_inputs(place, recipe, daemon):
    manifest = write_json(place.out / INDEX, model(1, 8000))
    token = place.root / "token"
    token.write_text("secret")
    before = contents(place.root)
    for command in (
        ("write", manifest, "-o", place.out),
        ("checkpoint", manifest, "-o", manifest, "--shard-size=0", "--format=safetensors"),
        (
            "checkpoint",
            recipe,
            "-o",
            recipe / "config.json",
            "--shard-size=0",
            "--format=safetensors",
        ),
        (*GET, "--server", daemon.url, "--token-file", token, "-o", token),
    ):
        assert b"is an input" in cli(*command, "--force", status=2).stderr
    assert b"the recipe itself" in cli("checkpoint", recipe, "-o", recipe, status=2).stderr
    assert contents(place.root) == before


def test_a_recipe_may_link_to_the_folders_own_config(place, recipe):
    (recipe / "config.json").rename(place.out / "config.json")
    (recipe / "config.json").symlink_to(place.out / "config.json")
    before = place.states()
    cli("write", recipe, "-o", place.out, "--force")
    assert place.states().items() > before.items()
    cli("verify", place.out, "--manifest", recipe)


# Other people's files


@pytest.mark.parametrize("command", ["write", "checkpoint"])
@pytest.mark.parametrize("old", ["single", "two", "four"])
@pytest.mark.parametrize("new", ["single", "two"])
def test_a_real_model_needs_force(place, command, old, new):
    others = {"README.md": b"mine", "adapter.safetensors": b"mine too"}
    real = place.fill(place.expected(old, 1) | others)
    assert "--force" in place.run(command, new, 2, status=2)
    assert contents(place.out) == real and not records(place.out)
    place.run(command, new, 2, "--force")
    assert contents(place.out) == place.expected(new, 2) | others
    place.run(command, old, 3)
    assert contents(place.out) == place.expected(old, 3) | others


def test_a_real_config_stops_the_write_before_any_file(place):
    real = place.fill({"tokenizer_config.json": b"{}"})
    done = cli("write", ROOT / "examples" / "dummy-dense", "-o", place.out, status=2)
    assert b"tokenizer_config.json was edited, or not written by Tensorwell" in done.stderr
    assert contents(place.out) == real


@pytest.mark.parametrize("new", ["flat", "fewer", "nested"])
def test_a_real_dataset_needs_force(place, new):
    real = place.fill({"003.x.bin": b"real", "003.y.bin": b"other", "004/notes": b"other"})
    assert "003.x.bin" in place.run("write", new, 1, "--resume", status=2)
    assert contents(place.out) == real
    place.run("write", new, 1, "--force")
    del real["003.x.bin"]
    assert contents(place.out) == place.expected(new, 1) | real


@pytest.mark.parametrize("server", [False, True])
def test_get_replaces_only_its_own_files(place, daemon, server):
    get = [*GET, "--server", daemon.url] if server else GET
    path = place.out / "x.bin"
    path.write_bytes(real := bytes(4000))
    assert b"--force replaces it" in cli(*get, "-o", path, status=2).stderr
    assert contents(place.out) == {"x.bin": real}
    cli(*get, "-o", path, "--force")
    cli(*get, "seed=2", "-o", path)
    assert contents(place.out) == {"x.bin": cli(*GET, "seed=2").stdout}
    with path.open("r+b") as file:
        file.write(b"edit")
    cli(*get, "seed=3", "-o", path, status=2)
    assert path.read_bytes().startswith(b"edit")


def test_get_beside_shards(place):
    real = place.fill(place.expected("two", 1))
    assert b"--force removes it" in cli(*GET, "-o", place.out / SINGLE, status=2).stderr
    assert contents(place.out) == real
    cli(*GET, "-o", place.out / SINGLE, "--force")
    assert names(place.out) == [SINGLE]


def test_files_from_get_do_not_outdate_each_other(place):
    made = ["000.x.bin", "001.x.bin", "a.safetensors", "m-00001-of-00002.safetensors"]
    made += ["m-00002-of-00002.safetensors"]
    for name in made:
        cli(*GET, "-o", place.out / name)
    for kind in ("tars", "two"):
        place.run("write", kind, 1)
    assert set(names(place.out)) == {*made, *place.expected("two", 1)}


@pytest.mark.parametrize("length", [0, 100])
def test_an_empty_file_or_a_cut_copy_holds_nothing_to_lose(place, length):
    right = place.expected("single", 1)
    place.fill({SINGLE: right[SINGLE][:length]})
    place.run("checkpoint", "single", 1)
    assert contents(place.out) == right


@pytest.mark.parametrize("kind", ["single", "four", "nested"])
@pytest.mark.parametrize("flags", [[], ["--resume"], ["--resume", "--force"]])
def test_right_files_without_a_record_are_kept(place, kind, flags):
    right = place.fill(place.expected(kind, 1))
    if len(right) > 1:
        (place.out / min(right)).unlink()
    before = place.states()
    place.run("write", kind, 1, *flags)
    assert contents(place.out) == right and place.states().items() >= before.items()
    assert "--force" in place.run("write", kind, 2, "--resume", status=2)


def test_a_difference_in_the_last_byte_counts(place):
    path = write_json(place.root / "m.json", {"tensors": {"w": {"shape": [3_000_000]}}})
    tuned = bytearray(cli("checkpoint", path).stdout)
    tuned[-1] ^= 1
    place.fill({SINGLE: tuned})
    cli("write", path, "-o", place.out, "--resume", status=2)
    assert contents(place.out) == {SINGLE: tuned}


def test_an_edited_or_renamed_file_is_the_users(place, recipe):
    cli("write", recipe, "-o", place.out)
    (place.out / "config.json").write_text("[]")
    assert b"config.json was edited" in cli("write", recipe, "-o", place.out, status=2).stderr
    shutil.copy2(place.out / INDEX, place.out / "index.backup")
    kept = {name: (place.out / name).read_bytes() for name in ("config.json", "index.backup")}
    place.run("write", "single", 2)
    assert contents(place.out) == place.expected("single", 2) | kept


def test_a_moved_or_copied_folder_is_still_ours(place):
    cli("write", place.manifest("four", 1), "-o", first := place.root / "first")
    shutil.copytree(first, place.out, dirs_exist_ok=True)
    subprocess.run(["chmod", "-R", "go-r", place.out], check=True)
    place.run("write", "four", 2)
    assert contents(place.out) == place.expected("four", 2)
    assert {(place.out / name).stat().st_mode & 0o777 for name in names(place.out)} == {0o600}


def test_a_private_recipe_gives_private_copies(place, recipe):
    for path in recipe.iterdir():
        path.chmod(0o600)
    cli("write", recipe, "-o", place.out)
    assert (place.out / "config.json").stat().st_mode & 0o777 == 0o600


# Links


@pytest.mark.parametrize("command", ["write", "checkpoint"])
@pytest.mark.parametrize(("kind", "name"), [("single", SINGLE), ("two", INDEX), ("two", SINGLE)])
def test_a_link_in_the_folder_is_not_followed(place, command, kind, name):
    (blob := place.root / "blob").write_text("real")
    (place.out / name).symlink_to(blob)
    assert "is a link" in place.run(command, kind, 1, status=2)
    place.run(command, kind, 1, "--force")
    assert blob.read_text() == "real" and contents(place.out) == place.expected(kind, 1)


def test_a_link_that_is_named_is_followed(place):
    (blob := place.root / "blob").write_text("real")
    (link := place.out / SINGLE).symlink_to(blob)
    command = "checkpoint", place.manifest("single", 1), "-o", link
    cli(*command, status=2)
    cli(*command, "--force")
    assert link.is_symlink() and blob.read_bytes() == place.expected("single", 1)[SINGLE]


# Stale files


@pytest.mark.parametrize("old", MANIFESTS)
@pytest.mark.parametrize("new", MANIFESTS)
def test_nothing_of_another_manifest_remains(place, old, new):
    place.run("write", old, 1)
    notes = place.fill({"notes": b"mine"})
    place.run("write", new, 2, "--resume")
    expected = place.expected(new, 2) | notes
    assert contents(place.out) == expected and len(records(place.out)) == 1
    assert names(place.out) == sorted({path.split("/")[0] for path in expected})


def test_write_replaces_a_checkpoint_and_a_checkpoint_only_its_stem(place, recipe):
    cli("checkpoint", place.manifest("single", 1), "-o", place.out / "draft.safetensors")
    assert b"removed " in cli("write", recipe, "-o", place.out).stderr
    cli("verify", place.out, "--manifest", recipe)
    place.run("checkpoint", "single", 2)
    cli("checkpoint", place.manifest("two", 1), "-o", place.out / "draft.safetensors")
    assert {SINGLE, "config.json", "draft.safetensors.index.json"} < set(names(place.out))
    place.run("write", "flat", 1)
    assert contents(place.out) == place.expected("flat", 1)


def test_many_removals_take_few_lines(place):
    place.run("write", "nested", 1)
    lines = place.run("write", "flat", 1).splitlines()
    assert (len(lines), lines[-1]) == (21, "tensorwell: removed 982 more outdated files")


@pytest.mark.parametrize("kind", ["four", "flat", "nested"])
@pytest.mark.parametrize("first", [[], ["--node=0/2"], ["--node=1/2"]])
def test_no_node_leaves_a_mixture(place, kind, first):
    place.run("write", kind, 1, *first)
    place.run("write", kind, 2, "--resume", "--node=1/2")
    expected = place.expected(kind, 2)
    assert contents(place.out).items() < expected.items()
    half = place.states()
    place.run("write", kind, 2, "--resume")
    assert contents(place.out) == expected and place.states().items() > half.items()


@pytest.mark.parametrize("kind", ["four", "nested"])
def test_no_node_leaves_a_mixture_with_files_that_have_no_record(place, kind):
    real = place.fill(place.expected(kind, 1))
    (place.out / min(real)).unlink()
    del real[min(real)]
    for node in ("0/2000", "1/2"):
        place.run("write", kind, 2, f"--node={node}", "--resume", status=2)
    assert contents(place.out) == real
    place.run("write", kind, 2, "--node=0/2", "--force")
    assert contents(place.out).items() < place.expected(kind, 2).items()


def test_a_refusal_says_what_force_would_remove(place):
    place.fill(dict.fromkeys(["000.x.bin", "500.x.bin", "123/456.x.bin", "500.y.bin"], b"real"))
    assert "--force replaces it, and also removes 2 more" in place.run("write", "flat", 1, status=2)


def test_a_dataset_grows_without_its_records(place):
    place.run("write", "fewer", 1)
    before = place.states()
    records(place.out)[0].unlink()
    place.run("write", "flat", 1, "--resume")
    assert contents(place.out) == place.expected("flat", 1)
    assert place.states().items() > before.items()


def test_stale_files_behind_followed_links(place):
    (disk := place.root / "disk").mkdir()
    (place.out / "001").symlink_to(disk)
    place.run("write", "nested", 1, "--follow-links")
    assert len(names(disk)) == 2
    place.run("write", "flat", 1, "--follow-links")
    assert not names(disk)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_small_get_does_not_list_a_large_folder(place):
    skip_without_attributes(place.out)
    for k in range(5000):
        (place.out / f"{k}.npy").touch()
    if place.out.stat().st_size < 70_000:
        pytest.skip("a directory's size does not tell its entries here")
    trace = ["strace", "-o", place.root / "trace", "-e", "trace=getdents64", TENSORWELL, *GET]
    env = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # it cannot run while traced
    for seed in (1, 2):
        subprocess.run([*trace, f"seed={seed}", "-o", place.out / "x.npy"], check=True, env=env)
        assert "getdents" not in (place.root / "trace").read_text()


def test_nodes_replace_a_folder_at_once(place):
    rng = random.Random(1)
    for seed in range(12):
        kind, nodes = rng.choice(["four", "nested", "nested", "two"]), rng.randrange(2, 7)
        command = [TENSORWELL, "write", place.manifest(kind, seed), "-o", place.out, "--resume"]
        running = [subprocess.Popen([*command, f"--node={k}/{nodes}"]) for k in range(nodes)]
        assert [process.wait(TIMEOUT) for process in running] == [0] * nodes
        assert contents(place.out) == place.expected(kind, seed)


def test_records_do_not_pile_up(place):
    for node in (0, 1) * 3:
        place.run("write", "flat", 1, f"--node={node}/2")
        place.run("write", "flat", 1, f"--node={node}/2", "--resume")
    assert len(records(place.out)) == 2


@pytest.mark.parametrize("damage", [b"", b"\0\xff\n-1\n" * 9])
def test_a_damaged_record_loses_nothing(place, damage):
    place.run("write", "two", 1)
    before = contents(place.out)
    records(place.out)[0].write_bytes(damage)
    (place.out / ".tensorwell.zz").touch()
    place.run("write", "two", 2, status=2)
    place.run("write", "two", 1)
    assert contents(place.out) == before


def slow_model(path, seed):
    keys = {"shape": [1 << 20], "dist": "beta", "alpha": 2, "beta": 3, "seed": seed}
    return write_json(path, {"shard_size": 1, "tensors": {f"w{k}": keys for k in range(12)}})


def test_a_killed_write_leaves_no_mixture(place):
    cli("write", slow_model(place.root / "1.json", 1), "-o", place.out)
    first = place.out / min(names(place.out))
    old = first.stat().st_mtime_ns
    command = ["write", slow_model(place.root / "2.json", 2), "-o", place.out, "--threads=1"]
    with subprocess.Popen([TENSORWELL, *command]) as process:
        while old in {entry.stat().st_mtime_ns for entry in [first] if os.path.lexists(entry)}:
            time.sleep(0.001)
        while not first.exists():
            time.sleep(0.001)
        process.kill()
    report = cli("verify", place.out, "--manifest", place.root / "2.json", status=1).stdout
    assert b"missing" in report and b"damaged" not in report
    place.run("write", "flat", 1)
    assert contents(place.out) == place.expected("flat", 1)


def test_a_killed_get_is_cleaned_up_by_the_next(place):
    slow = [TENSORWELL, "get", "shape=2e8", "dist=beta", "alpha=2", "beta=3", "--threads=1"]
    with subprocess.Popen([*slow, "-o", path := place.out / "x.bin"]) as process:
        while not any(file.stat().st_size for file in place.out.iterdir()):
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        cli(*GET, "-o", path)
        assert len(names(place.out)) == 2  # the first may yet finish
        process.kill()
    cli(*GET, "seed=1", "-o", path)
    assert names(place.out) == ["x.bin"]


def test_several_gets_of_one_file_at_once(place):
    command = [TENSORWELL, "get", "shape=1e5", "-o", place.out / "x.bin"]
    running = [subprocess.Popen(command) for _ in range(16)]
    assert [process.wait(TIMEOUT) for process in running] == [0] * 16
    assert contents(place.out) == {"x.bin": cli(*command[1:3]).stdout}


# File systems


def test_get_leaves_no_record_where_a_file_can_carry_it(place):
    skip_without_attributes(place.out)
    cli(*GET, "-o", place.out / "x.npy")
    place.run("checkpoint", "single", 1)
    assert sorted(os.listdir(place.out)) == [SINGLE, "x.npy"]


def test_without_extended_attributes(place):
    place.manifest("single", 1)
    script = """
        for seed in 1 2 3; do for k in 0 1; do $0 get shape=4 seed=$seed -o out/00$k.bin; done; done
        $0 checkpoint single1.json -o out/a.safetensors
        $0 checkpoint single1.json -o out/b.safetensors
        $0 get shape=4 -o out/a.safetensors
        ls -A out | grep -c tensorwell
        echo edit >> out/000.bin
        $0 get shape=4 -o out/000.bin || echo refused
    """
    done = in_mount(place.root, "-t ramfs", script)
    assert done.stdout == "4\nrefused\n", done.stderr


def test_times_in_whole_seconds(place):
    with loop_mount(place.out):
        for seed in range(4):
            place.run("write", "four", seed, "--resume")
            assert contents(place.out) == place.expected("four", seed)
        (place.out / INDEX).write_text("edited")
        place.run("write", "four", 9, status=2)
