"""What scripts/bench publishes, from made-up rates: losses are shown, and under their machines."""

import re

import benchmarks
import pytest
from harness import ROOT

excerpts, fill, one_core, pages, peers, report, results = map(
    benchmarks.load, ["excerpts", "fill", "one_core", "pages", "peers", "report", "results"]
)
UNIFORM = {"Julia Xoshiro": 8.0, "MKL ARS5": 4.1, "MKL SFMT": 3.0, "MKL Philox": 1.0}
STREAM = """\
| | Tensorwell | nginx | ratio |
|---|--:|--:|--:|
| one stream of uniform, GB/s | 2.00 | 3.00 | 0.67 |
| one stream of normal, GB/s | 2.50 | 3.00 | 0.83 |
| 4 KiB under `wrk -c32`, thousands a second | 9.00 | 3.00 | 3.00 |
"""
TWO_SETS = """\
| fill | set | ns | ratio |
|---|---|--:|--:|
| plain | wide | 1 |  |
| common | wide | 2 | 10.5 |
| rare | wide | 3 | 11.0 |
| common | narrow | 4 | 10.0 |
| rare | narrow | 5 | 9.5 |
"""


@pytest.fixture(autouse=True)
def copied_pages(tmp_path, monkeypatch):
    (tmp_path / "docs").mkdir()
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        (tmp_path / page.relative_to(ROOT)).write_text(page.read_text())
    monkeypatch.setattr(pages, "ROOT", tmp_path)


@pytest.fixture
def fill_table(capsys):
    rates = {(who, work): 4.0 for who in (fill.OURS, fill.PROCESS) for work in fill.WORK}
    rates |= {(who, "uniform"): rate for who, rate in UNIFORM.items()}
    rates |= {("MKL ARS5", "normal"): 1.0, ("PyTorch", "bfloat16 normal"): 0.25}
    rates["memset", "memset"] = 9.0
    fill.print_rates(rates, {*UNIFORM, "PyTorch"})
    return capsys.readouterr().out


def publish(section, table, machine, verdicts=()):
    checks = [results.Check("a target", 1, "at least 1", met) for met in verdicts]
    outcome = report.Outcome(section, table=table, checks=checks)
    report.publish(outcome, machine)
    assert not outcome.failure
    return pages.read("headline")


def test_the_headline_names_the_fastest_peer_and_shows_a_loss(fill_table):
    assert re.findall(r"^\| b?float.*", publish("fill", fill_table, "a Zen"), re.M) == [
        "| float32 uniform | 4.00 | 8.00 Julia Xoshiro | 0.50 | 4.10 MKL ARS5 | 0.98 |",
        "| float32 normal | 4.00 | 1.00 MKL ARS5 | 4.0 | 1.00 MKL ARS5 | 4.0 |",
        "| bfloat16 normal | 4.00 | 0.25 PyTorch | 16.0 |  |  |",
    ]
    assert results.read_table(pages.read("fill"))["uniform"]["ratio"] == "0.50"
    assert results.read_table(fill_table)["uniform"]["fastest Philox"] == "1.00 MKL Philox"


def test_each_headline_figure_stands_with_its_machine(fill_table):
    publish("fill", fill_table, "a Zen")
    caption, _, stream = publish("serving", STREAM, "a Xeon").strip().split("\n\n")
    assert caption.endswith("on a Zen:")
    assert re.fullmatch(r".* 2\.00 GB/s, and nginx .* 3\.00 GB/s,\non a Xeon\.", stream)
    assert publish("serving", STREAM, "a Zen").strip().endswith("on the same machine.")


def test_an_excerpt_has_the_first_row_of_each_name_and_the_worst_row():
    assert excerpts.Excerpt(["common"], without=("ns",), ratio="ratio").of(TWO_SETS) == (
        "| fill | set | ratio |\n|---|---|--:|\n| common | wide | 10.5 |\n| rare | narrow | 9.5 |"
    )


def test_a_renamed_row_fails_its_section_and_leaves_the_page():
    before = pages.read("serving")
    outcome = report.Outcome("serving", table=STREAM.replace("4 KiB", "8 KiB"))
    report.publish(outcome, "a Zen")
    assert "4 KiB" in outcome.failure and pages.read("serving") == before


@pytest.mark.parametrize("section", report.SECTIONS)
def test_the_manual_has_a_block_for_each_published_section_and_no_other(section):
    if section in excerpts.EXCERPTS:
        shown = pages.read(section).strip()
        assert excerpts.EXCERPTS[section].of(shown) == shown
    elif section in excerpts.WHOLE:
        publish(section, f"A caption.\n\n{TWO_SETS}", "a Zen")
        assert pages.read(section) == f"\nA caption.\n\n{TWO_SETS}\n"
    else:
        with pytest.raises(LookupError):
            pages.read(section)


@pytest.mark.parametrize("section", sorted(one_core.TABLES.keys() & excerpts.EXCERPTS.keys()))
def test_excerpts_name_columns_that_are_printed(section):
    excerpt, columns = excerpts.EXCERPTS[section], one_core.TABLES[section].columns
    assert {excerpt.ratio, *excerpt.without} <= set(re.split(r":?\|", f"{columns}|"))


def test_targets_are_counted_by_machine_even_for_a_table_that_is_not_shown():
    pages.write("machine", "| measured on | targets met | benchmarks |\n|---|--:|---|")
    publish("cold", TWO_SETS, "a Xeon", [False])
    publish("s3", TWO_SETS, "a Zen", [True, False])
    publish("sweep", TWO_SETS, "any machine")
    publish("cold", TWO_SETS, "a Zen", [True, True, False])
    assert results.read_rows(pages.read("machine"))[2:] == [
        ["a Zen", "3/5", "`cold` 2/3, `s3` 1/2"],
        ["any machine", "0/0", "`sweep`"],
    ]


def test_the_terminal_gets_every_row(monkeypatch, capsys):
    monkeypatch.setitem(report.SECTIONS, "serving", ["echo", STREAM])
    monkeypatch.setattr("sys.argv", ["bench", "serving"])
    assert report.main() == 0
    assert STREAM in capsys.readouterr().out
    assert "stream of normal" not in pages.read("serving")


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
