"""The part of each benchmark's table that the manual shows. The terminal gets all of it."""

from __future__ import annotations

from dataclasses import dataclass

from results import format_row, read_rows


@dataclass(frozen=True)
class Excerpt:
    """Rows go by their first cell. Of several with one name, the first is meant, which has the
    widest instruction set. The row with the lowest `ratio` is shown too, named or not."""

    rows: list[str]
    without: tuple[str, ...] = ()  # columns
    ratio: str = ""  # a column in which lower is worse

    def of(self, table: str) -> str:
        names, rule, *rows = read_rows(table)
        subjects = [row[0] for row in rows]
        if missing := [name for name in self.rows if name not in subjects]:
            raise LookupError(f"the table has no rows {missing}")
        shown = {subjects.index(name) for name in self.rows}
        if self.ratio:
            ratios = [row[names.index(self.ratio)] for row in rows]
            shown.add(ratios.index(min(filter(None, ratios), key=float)))
        columns = [at for at, name in enumerate(names) if name not in self.without]
        lines = [names, rule, *(rows[at] for at in sorted(shown))]
        heading, rule_line, *body = (format_row(*(line[at] for at in columns)) for line in lines)
        return "\n".join([heading, rule_line.replace(" ", ""), *body])


SPEEDUP = "times as fast"
EXCERPTS = {
    "fill": Excerpt(
        ["uniform", "normal", "bfloat16 normal", "float64 uniform", "int32 uniform", "exponential"],
        without=("whole process", "fastest Philox"),
        ratio="ratio",
    ),
    "python": Excerpt(
        ["4 Mi normals", "4 Mi bfloat16 normals"], without=("PyTorch, µs",), ratio=SPEEDUP
    ),
    "mode": Excerpt(
        ["`torch.randn(2048, 2048, out=large)`", "`x + x`"], without=("without, µs",), ratio=SPEEDUP
    ),
    "laws": Excerpt(["`poisson` rate=4", "`gamma` alpha=2"], without=("NumPy, ns",), ratio=SPEEDUP),
    "choices": Excerpt(
        ["permutation of 2^24", "Zipf, exponent 1.1"], without=("NumPy, ns",), ratio=SPEEDUP
    ),
    "overlays": Excerpt(["`dist=normal sparsity=2:4`"], without=("plain, GB/s",), ratio="ratio"),
    "quant": Excerpt(
        ["`mxfp4` of bfloat16", "`fp8` of bfloat16"], without=("peer, ms",), ratio=SPEEDUP
    ),
    "serving": Excerpt(
        ["one stream of uniform, GB/s", "4 KiB under `wrk -c32`, thousands a second"], ratio="ratio"
    ),
    "models": Excerpt(["bfloat16", "`fp8` of float32, 128x128"], ratio="over bfloat16"),
    "datasets": Excerpt(
        ["a checkpoint's shard", "tar, 375 x 500 JPEGs and labels"],
        without=("plain tensor, GB/s",),
        ratio="ratio",
    ),
    "clients": Excerpt(
        ["Refill 1 GiB", "`Client.tensor`, 1 GiB with `out=`"],
        without=("its figure",),
        ratio="ratio",
    ),
    "cluster": Excerpt(
        ["1 GiB in 4 MiB chunks", "`verify` of 1 GiB in tmpfs"], without=("its figure",)
    ),
    "folders": Excerpt(
        ["8 shards of 128 MiB", "50,000 files of 4 KiB"],
        without=("seconds", "its GB/s"),
        ratio="ratio",
    ),
    "mount": Excerpt(["CPU to read a model"], without=("its figure",)),
    "soak": Excerpt(["Bytes checked", "Wrong or failed replies", "Peak resident memory"]),
    "instructions": Excerpt(
        ["float32 uniform", "float32 normal", "bfloat16 normal"], without=("over plain", "launches")
    ),
}
WHOLE = {"gpu", "sweep"}  # published as they are printed
