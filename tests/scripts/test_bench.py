"""What scripts/bench publishes, from made-up rates: losses are shown, and under their machines."""

import re

import benchmarks
import pytest
from harness import ROOT

fill, pages, peers, report, results = map(
    benchmarks.load, ["fill", "pages", "peers", "report", "results"]
)
UNIFORM = {"Julia Xoshiro": 8.0, "MKL ARS5": 4.1, "MKL SFMT": 3.0, "MKL Philox": 1.0}
STREAM = "| | Tensorwell | nginx |\n|---|--:|--:|\n| one stream of uniform, GB/s | 2.00 | 3.00 |"


@pytest.fixture
def fill_table(tmp_path, monkeypatch, capsys):
    """The pages are copies."""
    (tmp_path / "docs").mkdir()
    for page in "README.md", "docs/speed.md":
        (tmp_path / page).write_text((ROOT / page).read_text())
    monkeypatch.setattr(pages, "ROOT", tmp_path)
    rates = {(who, work): 4.0 for who in (fill.OURS, fill.PROCESS) for work in fill.WORK}
    rates |= {(who, "uniform"): rate for who, rate in UNIFORM.items()}
    rates |= {("MKL ARS5", "normal"): 1.0, ("PyTorch", "bfloat16 normal"): 0.25}
    rates["memset", "memset"] = 9.0
    fill.print_rates(rates, {*UNIFORM, "PyTorch"})
    return capsys.readouterr().out


def publish(section, table, machine):
    outcome = report.Outcome(section, table=table)
    report.publish(outcome, machine)
    assert not outcome.failure
    return pages.read("headline")


def test_the_headline_names_the_fastest_peer_and_shows_a_loss(fill_table):
    assert re.findall(r"^\| b?float.*", publish("fill", fill_table, "a Zen"), re.M) == [
        "| float32 uniform | 4.00 | 8.00 Julia Xoshiro | 0.50 | 4.10 MKL ARS5 | 0.98 |",
        "| float32 normal | 4.00 | 1.00 MKL ARS5 | 4.0 | 1.00 MKL ARS5 | 4.0 |",
        "| bfloat16 normal | 4.00 | 0.25 PyTorch | 16.0 |  |  |",
    ]
    assert results.read_table(pages.read("fill"))["uniform"]["fastest Philox"] == "1.00 MKL Philox"


def test_each_headline_figure_stands_with_its_machine(fill_table):
    publish("fill", fill_table, "a Zen")
    caption, _, stream = publish("serving", STREAM, "a Xeon").strip().split("\n\n")
    assert caption.endswith("on a Zen:")
    assert re.fullmatch(r".* 2\.00 GB/s, and nginx .* 3\.00 GB/s,\non a Xeon\.", stream)
    assert publish("serving", STREAM, "a Zen").strip().endswith("on the same machine.")


def test_mkls_generic_code_is_refused(monkeypatch):
    monkeypatch.setattr(peers, "instruction_sets", lambda: ["avx2"])
    peers.require_tuned_mkl("/lib/libmkl_vml_avx2.so.3")
    with pytest.raises(SystemExit, match=r"generic code \(def\)"):
        peers.require_tuned_mkl("/lib/libmkl_avx2.so.3\n/lib/libmkl_vml_def.so.3")


def test_a_peer_is_credited_with_its_best_fill(monkeypatch):
    clock, times = iter([0, 0.2, 0.4, 0.6]), iter([4.0, 1.0, 2.0])
    monkeypatch.setattr(fill, "monotonic", clock.__next__)
    assert fill.peer_rate(peers.Peer("slow to warm", "bits", times.__next__)) == peers.COUNT / 1e9


def test_julia_times_its_own_fills_and_its_end_is_an_error(tmp_path):
    program = tmp_path / "julia"
    program.write_text("#!/bin/sh\necho 'bits,float64 normal'\nread w\necho ${#w}\nread w\n")
    program.chmod(0o755)
    with peers.julia(str(program)) as (bits, normal):
        assert (normal.work, normal.fill_seconds()) == ("float64 normal", len("float64 normal"))
        with pytest.raises(SystemExit, match="no answer"):
            bits.fill_seconds()


def test_julias_fills_are_rows_of_the_table():
    works = re.findall(r'"(.+)" =>', (ROOT / "bench/programs/xoshiro.jl").read_text())
    assert {"uniform", "normal"} <= set(works) <= set(fill.WITH_PEERS)
