"""Files of folders streamed over HTTP, beside a plain tensor of their values, as a Markdown table.

Each is about 1 GB, read by curl on loopback. The rates are medians, and so is the ratio, which is
taken within each round.
"""

from __future__ import annotations

import json
import statistics
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from options import benchmark_parser
from results import check, print_row
from servers import serve
from serving import stream
from timing import in_turns

BYTES = 10**9
LABEL = {"shape": [], "dist": "randint", "high": 1000}
PIXELS = f"shape={BYTES}&dtype=uint8"
WEIGHTS = f"shape={BYTES // 2}&dtype=bfloat16&dist=normal&stddev=0.02"


@dataclass(frozen=True)
class Case:
    label: str
    manifest: dict[str, object]
    path: str
    plain: str  # the query of the tensor that it is compared with
    target: float | None = None


def dataset(format: str, sample_bytes: int, **fields: object) -> dict[str, object]:
    """A thousand files. `sample_bytes` is about what a sample takes in one."""
    per_file = BYTES // sample_bytes
    settings = {"samples": 1000 * per_file, "per_file": per_file, "format": format}
    return {"dataset": settings, "tensors": fields}


def images(format: str, side: int) -> dict[str, object]:
    image = {"shape": [side, side, 3], "dtype": "uint8"}
    headers = 2048 if format == "tar" else 0
    return dataset(format, 3 * side * side + headers, image=image, label=LABEL)


CHECKPOINT: dict[str, object] = {
    "shard_size": BYTES,
    "defaults": {"dtype": "bfloat16", "dist": "normal", "stddev": 0.02},
    "tensors": {
        f"layer.{layer:02}.{name}": {"shape": shape}
        for layer in range(48)
        for name, shape in [("norm", [2048]), ("q", [2048, 2048]), ("up", [8192, 2048])]
    },
}
SCALARS: dict[str, object] = {name: {"shape": [], "dtype": "float64"} for name in "abcd"}
DOUBLES = f"shape={BYTES // 8}&dtype=float64"
TOKENS = {"shape": [2048], "dtype": "uint16"}
PHOTO = {"shape": [375, 500, 3], "encode": "jpeg"}
RAGGED_PHOTO = PHOTO | {"shape": [500, 500, 3], "min_length": 250}
TEXT = {"shape": [8192], "dtype": "int32", "dist": "randint", "high": 128_000, "min_length": 1}
SHORT_TEXT = TEXT | {"shape": [512]}
WORDS = f"shape={BYTES // 4}&dtype=int32&dist=randint&high=128000"


def uneven_cases(name: str, target: float | None) -> list[Case]:
    format = name.lower()
    path = f"999.{format}"
    photos = dataset(format, 117_000, image=PHOTO, label=LABEL)
    ragged = dataset(format, 117_000, image=RAGGED_PHOTO, label=LABEL)
    text, short_text = dataset(format, 17_000, ids=TEXT), dataset(format, 1_500, ids=SHORT_TEXT)
    return [
        Case(f"{name}, 375 x 500 JPEGs and labels", photos, path, PIXELS, target),
        Case(f"{name}, JPEGs of 250 to 500 rows and labels", ragged, path, PIXELS, target),
        Case(f"{name}, 1 to 8,192 tokens", text, path, WORDS, target),
        Case(f"{name}, 1 to 512 tokens", short_text, path, WORDS, target),
    ]


CASES = [
    Case("a checkpoint's shard", CHECKPOINT, "model-00001-of-00003.safetensors", WEIGHTS, 0.9),
    Case("tar, 224 x 224 images and labels", images("tar", 224), "999.tar", PIXELS, 0.9),
    Case(
        "Parquet, 224 x 224 images and labels", images("parquet", 224), "999.parquet", PIXELS, 0.9
    ),
    Case(
        "safetensors, 224 x 224 images and labels",
        images("safetensors", 224),
        "999.safetensors",
        PIXELS,
        0.9,
    ),
    Case("tar, 32 x 32 images and labels", images("tar", 32), "999.tar", PIXELS),
    Case("tar, four float64 scalars", dataset("tar", 4096, **SCALARS), "999.tar", DOUBLES),
    Case(
        "Parquet, four float64 scalars", dataset("parquet", 32, **SCALARS), "999.parquet", DOUBLES
    ),
    Case(
        "Parquet, lists of 2,048 uint16",
        dataset("parquet", 8192, tokens=TOKENS),
        "999.parquet",
        f"shape={BYTES // 2}&dtype=uint16",
    ),
    *uneven_cases("tar", target=0.8),
    *uneven_cases("Parquet", target=None),
]


def measure(case: Case, file: str, plain: str, rounds: int) -> None:
    rates = in_turns(rounds, partial(stream, file), partial(stream, plain))
    ours, theirs = map(statistics.median, rates)
    ratio = statistics.median(a / b for a, b in zip(*rates, strict=True))
    print_row(case.label, f"{ours:.2f}", f"{theirs:.2f}", f"{ratio:.2f}")
    if case.target:
        check(f"{case.label}, over a plain tensor", ratio, "at least", case.target)


def main() -> None:
    arguments = benchmark_parser(__doc__, rounds=7).parse_args()
    print("| file | GB/s | plain tensor, GB/s | ratio |\n|---|--:|--:|--:|")
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(arguments.build, f"--manifests={folder}") as server,
    ):
        for number, case in enumerate(CASES):
            Path(folder, f"case{number}.json").write_text(json.dumps(case.manifest))
            file = f"{server.url}/v1/s3/case{number}/{case.path}"
            plain = f"{server.url}/v1/tensor?{case.plain}"
            measure(case, file, plain, arguments.rounds)


if __name__ == "__main__":
    main()
