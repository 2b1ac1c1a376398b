"""Tab completion of both programs, typed into a real bash and a real zsh on a terminal."""

import contextlib
import os
import re
import select
import shutil
import subprocess

import installed
import pytest
from harness import TENSORWELL, TENSORWELLD, TIMEOUT
from installed import run

# Ctrl-T prints the line as it stands, between two marks, and clears it.
SHELLS = {
    "bash": (
        ["bash", "--norc", "--noprofile", "-i"],
        r"""bind -x '"\C-t": printf "\36%s\37" "$READLINE_LINE"; READLINE_LINE='""",
    ),
    "zsh": (
        ["zsh", "-f", "-i"],
        r"""show() { printf '\36%s\37' $BUFFER; BUFFER= }; zle -N show; bindkey -e '^T' show""",
    ),
}
LEFT = "\x02"


class Shell:
    def __init__(self, terminal):
        self.terminal = terminal

    def read_marked(self):
        """All that the terminal showed before the marks, and the text between them."""
        shown = b""
        while b"\x1f" not in shown:
            assert select.select([self.terminal], [], [], TIMEOUT)[0], shown
            shown += os.read(self.terminal, 65536)
        return re.match("(.*)\x1e(.*)\x1f", shown.decode(), re.S).groups()

    def type(self, keys):
        os.write(self.terminal, f"{keys}\x14".encode())
        return self.read_marked()


@contextlib.contextmanager
def start(name, setup, home):
    command, binding = SHELLS[name]
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    env = {"PATH": f"{TENSORWELL.parent}:{os.environ['PATH']}", "HOME": str(home)}
    env |= {"TERM": "xterm", "LC_ALL": "C.UTF-8", "INPUTRC": os.devnull}
    ours, theirs = os.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    # A line editor needs the terminal to be its session's own.
    with subprocess.Popen(["setsid", "--ctty", *command], cwd=home, env=env, **streams) as process:
        try:
            shell = Shell(ours)
            # Keys that come before the editor is ready must not be taken by the terminal itself.
            os.write(ours, f"stty -icanon; {binding}; {setup}; printf '\\36%s\\37' $?\n".encode())
            assert shell.read_marked()[1] == "0"
            yield shell
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    for name in "my models", "out dir":
        (folder / name).mkdir()
    for name in "my models/a b.json", "out file.npy", "well.sock", "model-1.safetensors":
        (folder / name).touch()
    (folder / "bin").symlink_to(TENSORWELL.parent)
    return folder


@pytest.fixture(scope="module", params=SHELLS)
def shell(request, home):
    with start(request.param, f"source <(tensorwell completion {request.param})", home) as running:
        yield running


# A tab is the Tab key, and what it should add follows it, as far as a bar or the end.
@pytest.mark.parametrize(
    "case",
    [
        "tensorwell ver\tify ",
        "tensorwell --v\tersion ",
        "tensorwell completion z\tsh ",
        "tensorwell get sha\tpe=",
        "tensorwell get shape=3,4 dty\tpe=|bf\tloat16 |dist=logn\tormal |--ou\ttput ",
        "tensorwell get generator=torch-cp\tu |quant=nv\tfp4 |device=cp\tu ",
        "tensorwell get distribution=poi\tsson ",
        "tensorwell get specials=nan,sub\tnormal ",
        "tensorwell get sparsity=\t2:4 ",
        "tensorwell get sparsity=2:\t4 ",
        "tensorwell get slice=0:4,::2 name='a b' name=é\\ b ord\ter=",
        "tensorwell get seed=\t",
        "tensorwell get unheard=\t",
        "tensorwell get we\tights=",
        "tensorwell get mod\t",
        "tensorwell unheard \t",
        "tensorwell get --cpu-isa sc\talar |--cpu-isa=ne\ton |--device cpu,cu\tda ",
        "tensorwell get --threads \t",
        "tensorwell get --force sha\tpe=",
        "tensorwell get -o out\\ f\tile.npy |sha\tpe=",
        "tensorwell get --output=out\\ f\tile.npy ",
        "tensorwell get --server unix:we\tll.sock ",
        "tensorwell get shape=4 > out\\ f\tile.npy ",
        "tensorwell verify we\tll.sock |we\tights=",
        "tensorwell verify --json --like well.sock we\tll.sock |mod\tel-1.safetensors ",
        "tensorwell checkpoint --format \tsafetensors ",
        "tensorwell ls my\t\\ models/|\ta\\ b.json ",
        "tensorwell ls 'my models/a\t b.json' ",
        "tensorwell ls ~/we\tll.sock ",
        'tensorwell mount "my models" ou\tt\\ dir/',
        "tensorwell write m.json -o ou\tt\\ dir/",
        "tensorwelld --mani\tfests |ou\tt\\ dir/",
        "tensorwelld --manifests=ou\tt\\ dir/",
        "tensorwelld --listen 127.0.0.1:7470 --share-socket we\tll.sock |--he\tlp ",
        "tensorwelld --listen unix:we\tll.sock ",
        "true; TENSORWELL_THREADS=2 tensorwell get sha\tpe=",
        "~/bin/tensorwelld --log\t-requests ",
    ],
)
def test_what_a_tab_adds(shell, case):
    keys = re.sub(r"\t[^|]*\|?", "\t", case)
    assert shell.type(keys)[1] == re.sub(r"[\t|]", "", case)


def test_words_after_the_cursor_stay(shell):
    _, line = shell.type(f"tensorwell get dtype=bf -o x{LEFT * 5}\t")
    assert line.split() == ["tensorwell", "get", "dtype=bfloat16", "-o", "x"]


def test_a_choice_is_listed(shell):
    shown, _ = shell.type("tensorwell get triangle=\t\t")
    assert "lower" in shown and "upper" in shown


def test_zsh_finds_the_installed_script(home):
    folder = installed.prefix() / "share/zsh/site-functions"
    with start("zsh", f"fpath+=({folder}); autoload -Uz compinit; compinit -u -D", home) as zsh:
        assert zsh.type("tensorwelld --mani\t")[1] == "tensorwelld --manifests "
        assert zsh.type("tensorwell get dtype=bf\t")[1] == "tensorwell get dtype=bfloat16 "


@pytest.mark.parametrize("program", ["tensorwell", "tensorwelld"])
def test_the_installed_script_for_bash_is_the_printed_one(program):
    script = installed.prefix() / "share/bash-completion/completions" / program
    assert script.read_text() == run(TENSORWELL, "completion", "bash")


@pytest.mark.parametrize("arguments", [[], ["fish"], ["bash", "zsh"]])
def test_it_needs_one_known_shell(arguments):
    command = [TENSORWELL, "completion", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stdout) == (2, "") and "bash or zsh" in done.stderr


def candidates(program, *words):
    return [line.split("\t")[0] for line in run(program, "--complete", *words).splitlines()[2:]]


def options_in_help(*command):
    options = run(*command, "--help").split("\nOptions:\n")[1].split("\n\n")[0]
    return sorted({"--help", *re.findall(r"^  (?:-\w, )?(--[\w-]+)", options, re.M)})


def test_it_offers_the_commands_and_options_of_the_help():
    commands = run(TENSORWELL, "--help").split("\nCommands:\n")[1].split("\n\n")[0]
    assert candidates(TENSORWELL, "") == re.findall(r"^  (\w+)", commands, re.M)
    for command in candidates(TENSORWELL, ""):
        assert sorted(candidates(TENSORWELL, command, "-")) == options_in_help(TENSORWELL, command)
    assert sorted(candidates(TENSORWELLD, "")) == options_in_help(TENSORWELLD)


def test_it_offers_the_keys_and_words_that_the_daemon_lists(daemon):
    keys = daemon.request("GET", "/v1/info").json()["keys"]
    assert candidates(TENSORWELL, "get", "") == [f"{key}=" for key in keys]
    others = {"device": ["auto", "cpu", "cuda"], "distinct": ["false", "true"]}
    for key, schema in keys.items():
        listed = schema.get("items", schema).get("enum") or schema.get("examples", [])
        assert candidates(TENSORWELL, "get", f"{key}=") == others.get(key, listed), key
