"""What the manual shows is what happens, and its links lead somewhere."""

import json
import os
import re
import subprocess
import sys

import manual
import pytest
from harness import PYTHON_PACKAGE, ROOT, Daemon

SLOW = r"import (torch|boto3|dask|xarray)|huggingface_hub|pkg-config|tw_\w+_open"
README = (ROOT / "README.md").read_text()


def block_of(page, piece):
    (found,) = (block for block in manual.blocks((ROOT / page).read_text()) if piece in block.text)
    return found.text


def cases():
    for section in manual.all_sections():
        # tests/optional/test_docs_models.py has the rest. What follows a new recipe needs it.
        made = [at for at, step in enumerate(section.steps) if "tensorwell.model" in step.text]
        section.steps = section.steps[: min(made, default=None)]
        if section.steps:
            marks = [pytest.mark.slow] if section.mentions(SLOW) else []
            yield pytest.param(section, id=section.name, marks=[pytest.mark.spread, *marks])


@pytest.mark.parametrize("section", list(cases()))
def test_examples(section, tmp_path):
    if section.mentions("import torch"):
        pytest.importorskip("torch")
    manual.follow(section, tmp_path, skip="transformers|import jax")


@pytest.mark.parametrize(
    ("blocks", "complaint"),
    [
        ("```console\n$ echo 1\n2\n```", "printed:\n *1"),
        ("```console\n$ false\n```", "false"),
        ("```sh\ncurl http://127.0.0.1:7470/v1/tensor?shape=x\n```", "400"),
        ("```sh\ntensorwell get shape=9 dtype=uint8 dist=normal -o x\n```", "warning"),
        ("```python\nimport os\nprint(1)\n```", "printed:\n *1"),
        ("```python\nimport os\n```\n\n```python\nos.no\n```", "AttributeError"),
        ('```json\n{"tensors": {"x": {}}}\n```', "shape"),
        ("```toml\na = 1\n```", "nothing tests"),
        ("    indented", "nothing tests"),
    ],
)
def test_a_wrong_or_untested_example_is_noticed(blocks, complaint, tmp_path):
    (section,) = manual.sections("new.md", f"# Title\n\n{blocks}\n")
    with pytest.raises(AssertionError, match=complaint):
        manual.follow(section, tmp_path)


@pytest.mark.parametrize("page", manual.PAGES, ids=manual.name_of)
def test_no_block_is_overlooked(page):
    assert not re.findall(r"^[ >]*(?:```|~~~).*", manual.prose(page.read_text()), re.M)


def test_each_excuse_is_still_needed():
    for page, piece, _ in manual.UNRUN_BLOCKS:
        assert block_of(page, piece)
    code = "".join(block.text for page in manual.PAGES for block in manual.blocks(page.read_text()))
    for command in manual.UNRUN_COMMANDS:
        assert re.search(rf"^(\$ )?{re.escape(command)}", code, re.M), command


def test_the_packages_that_pip_needs():
    listed = block_of("docs/install.md", "apt install build").replace("\\", "").split()[3:]
    needed = re.search(r'\[build\]="(.*?)"', (ROOT / "scripts/deps").read_text(), re.S)[1].split()
    fetched_by_pip, for_the_examples = {"cmake", "ninja-build"}, {"curl"}
    assert set(needed) - set(listed) == fetched_by_pip | for_the_examples


def test_the_line_of_the_request_log():
    shown = json.loads(block_of("docs/daemon.md", '"method":"GET"'))
    with Daemon("--device", "cpu", "--log-requests") as daemon:
        assert daemon.request("GET", shown["target"], headers={"Range": shown["range"]}).content
        daemon.process.terminate()
        assert daemon.process.wait() == 0
        logged = json.loads(re.search(r"\{.*\}", daemon.log())[0])
    varying = {name: shown[name] for name in ("time", "peer", "seconds")}
    assert logged | varying == shown and list(logged) == list(shown)


def test_the_example_of_a_test(daemon, standin):
    names = {}
    exec(block_of("CONTRIBUTING.md", "def test_a_gpu_gives"), names)
    names["test_a_gpu_gives_the_same_bytes"](daemon, standin)


@pytest.mark.slow
def test_the_script_of_another_origin(daemon):
    from browser import start_chromium

    script = block_of("docs/daemon.md", "await fetch")
    with Daemon("--device", "cpu", "--allow-origin", "*") as opened, start_chromium() as chromium:
        chromium.get(f"{daemon.url}/healthz")
        script = script.replace(manual.ADDRESS, opened.url)
        values = chromium.execute_script(f"return (async () => {{{script} return [...values]}})()")
    assert values == daemon.tensor(shape=12, dist="normal").tolist()


@pytest.mark.slow
def test_the_share_of_randn_that_the_instruction_set_changes(tmp_path):
    torch = pytest.importorskip("torch")
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("needs AVX2")
    draw = "import torch; torch.manual_seed(0); torch.save(torch.randn(4096, 1024), 'plain.pt')"
    env = os.environ | {"ATEN_CPU_CAPABILITY": "default"}
    subprocess.run([sys.executable, "-c", draw], cwd=tmp_path, env=env, check=True)
    here = torch.randn(4096, 1024, generator=torch.Generator().manual_seed(0))
    share = f"{(here != torch.load(tmp_path / 'plain.pt')).double().mean():.0%} of"
    assert share in README and share in (ROOT / "docs/tensors.md").read_text()


@pytest.mark.slow
def test_the_engines_first_example_gives_pytorchs_numbers():
    pytest.importorskip("torch")
    example = block_of("docs/python.md", "same = ")
    example += "torch.manual_seed(0)\nassert torch.equal(same, torch.rand(3, 4))\n"
    env = os.environ | {"PYTHONPATH": os.fspath(PYTHON_PACKAGE)}
    subprocess.run([sys.executable, "-W", "error", "-c", example], env=env, check=True)


@pytest.mark.parametrize("page", manual.PAGES, ids=manual.name_of)
def test_links(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", manual.prose(page.read_text()))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in manual.anchors(target.read_text()), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([\w-]+\.md)\)", README.split("\n## Manual\n")[1])
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_the_daemon_suggests_the_first_request(daemon):
    command = re.search(r"\$ (curl .*)", README)[1]
    assert command.replace(manual.ADDRESS, daemon.url) in daemon.log()
