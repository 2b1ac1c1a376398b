"""The command's help and its man page name all that it takes. test_package.py compares the options
and keys of the two; here the lists come from the daemon and from the command's own refusals."""

import functools
import json
import re
import subprocess

import pytest
from harness import ROOT, TENSORWELL, TIMEOUT
from installed import run

MAN = (ROOT / "docs/man/tensorwell.1").read_text().replace("\\-", "-")
FIELD = {"x": {"shape": []}}


@functools.cache
def help_of(*command):
    return run(TENSORWELL, *command, "--help")


def listed(text, title):
    return text.split(f"\n{title}\n")[1].split("\n\n")[0]


def table(text, title):
    return dict(line.split(maxsplit=1) for line in listed(text, title).splitlines())


def words(text):
    return set(re.findall(r"[-$]?\w[\w-]*", text))


def choices(*arguments, manifest=None):
    """The list that a refusal ends in."""
    options = {"capture_output": True, "text": True, "timeout": TIMEOUT}
    done = subprocess.run([TENSORWELL, *arguments], input=json.dumps(manifest), **options)
    assert done.returncode == 2
    found = re.search(r"[\w-]+(, [\w-]+)*(,| or| and) \$?[\w-]+$", done.stderr.strip())
    return words(found[0]) - {"or", "and"}


@pytest.mark.parametrize("command", ["get", "verify", "bench"])
def test_every_distribution_dtype_and_generator(daemon, command):
    info = daemon.request("GET", "/v1/info").json()
    dists = {dist for one in info["generators"].values() for dist in one["distributions"]}
    text = help_of(command)
    assert words(listed(text, "Distributions:")) == dists
    assert words(listed(text, "Types:")) == set(info["dtypes"])
    assert words(listed(text, "Generators:")) == set(info["generators"])


@pytest.mark.parametrize("key", ["format", "quant", "part", "triangle", "specials"])
def test_every_word_that_a_key_takes(key):
    meaning = table(help_of("get"), "Keys, with their defaults:")[key]
    assert choices("get", "shape=4,4", f"{key}=unheard") <= words(meaning)


@pytest.mark.parametrize("command", ["checkpoint", "ls", "write", "mount", "verify"])
def test_every_member_of_a_manifest(command):
    members = table(help_of(command), "Members of a manifest:")
    assert choices("ls", "-", manifest={"unheard": 1}) <= members.keys()
    assert choices("ls", "-", manifest={"dataset": {"unheard": 1}, "tensors": FIELD}) <= set(
        members
    )
    dataset = {"samples": 1, "per_file": 1, "format": "unheard"}
    assert choices("ls", "-", manifest={"dataset": dataset, "tensors": FIELD}) <= words(
        members["format"]
    )
    on_page = re.findall(r"^\.B (\S+)\n(.*)", MAN.split(".SS Members\n")[1].split(".SH")[0], re.M)
    assert dict(on_page) == members


def test_the_manual_names_every_key_distribution_and_generator():
    text = help_of("get")
    pages = "tensors", "quantisation", "generators"
    manual = "".join((ROOT / "docs" / f"{page}.md").read_text() for page in pages)
    names = words(listed(text, "Distributions:") + listed(text, "Generators:"))
    names |= table(text, "Keys, with their defaults:").keys()
    assert {name for name in names if not re.search(rf"`{name}[`=]", manual)} == set()


def test_the_overview_names_every_command_and_its_own_options():
    commands = table(help_of(), "Commands:")
    assert set(re.findall(r"^\.B tensorwell (\w+)$", MAN, re.M)) == commands.keys()
    for option in "--help", "--version":
        assert option in help_of() and option in MAN and run(TENSORWELL, option)
