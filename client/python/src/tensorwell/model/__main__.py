"""The command: its arguments, and the steps from a source to a recipe."""

import argparse
import importlib.metadata
import importlib.util
import logging
import os
import re
import signal
import sys
import warnings
from fractions import Fraction
from pathlib import Path

from . import _config, _output, _schemes, _source
from ._messages import PROGRAM, Refusal, note

OLDEST_TRANSFORMERS = (5, 19)
INSTALL = "pip install 'tensorwell[model]'"
SIZE = re.compile(r"(\d[\d_]*(?:\.\d*)?(?:e\+?\d\d?)?|\.\d+)\s*(?:([kmgtp])(i?))?(b?)", re.I)


def size(text: str) -> int:
    """Bytes, with the units of `tensorwell checkpoint`: G and GiB are 2^30, and GB is 10^9."""
    if found := SIZE.fullmatch(text.strip().lower()):
        number, letter, has_i, has_b = found.groups()
        count = Fraction(number.replace("_", ""))
        if letter:
            base = 1000 if has_b and not has_i else 1024
            count = Fraction(round(count * base ** ("kmgtp".index(letter) + 1)))
        if count.denominator == 1 and 1 <= count < 2**63:
            return int(count)
    raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 4096, 512MiB, 1.5GiB or 5GB")


def bounded_integer(text: str, low: int, high: int) -> int:
    try:
        number = int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        number = None
    if number is None or not low <= number <= high:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
    return number


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=f"python -m {PROGRAM}",
        description="Writes the recipe of a dummy model: its manifest, config and tokenizer.",
        epilog="If SOURCE is a folder or a Hub name with safetensors files, the recipe has the "
        "tensors of their headers, and no weights are read. To go by the config alone, give the "
        "path of config.json.",
    )
    parser.add_argument("source", metavar="SOURCE", help="a config.json, a folder or a Hub name")
    parser.add_argument(
        "-o", "--output", metavar="RECIPE", required=True, help="the folder to write or replace"
    )
    parser.add_argument(
        "--quant",
        type=lambda text: text.strip().lower(),
        choices=_schemes.KINDS,
        help="how to store the linear layers' weights; none is plain (as SOURCE does)",
    )
    parser.add_argument(
        "--layers",
        metavar="N",
        type=lambda text: bounded_integer(text, 1, _config.MAX_LAYERS),
        help="keep the first N layers (all)",
    )
    parser.add_argument(
        "--seed",
        metavar="S",
        type=lambda text: bounded_integer(text, -(2**63), 2**64 - 1),
        default=0,
        help="of the weights (0)",
    )
    parser.add_argument(
        "--shard-size", metavar="N", type=size, help="the most data in one file (5GB)"
    )
    parser.add_argument(
        "--keep-code", action="store_true", help="copy SOURCE's Python files, which are not run"
    )
    parser.add_argument(
        "--force", action="store_true", help="also replace RECIPE's files that you wrote or edited"
    )
    return parser.parse_args(words)


def check_frameworks() -> None:
    for package in ("transformers", "torch"):
        if not importlib.util.find_spec(package):
            raise Refusal(f"{package} is not installed: {INSTALL}")
    version = importlib.metadata.version("transformers")
    if tuple(map(int, version.split(".")[:2])) < OLDEST_TRANSFORMERS:
        oldest = "{}.{}".format(*OLDEST_TRANSFORMERS)
        raise Refusal(f"this needs transformers {oldest} or later, not {version}: {INSTALL}")


def check_endpoint(name: str, target: Path) -> None:
    """With HF_ENDPOINT left at a daemon, a model's name leads to its own dummy."""
    if not os.environ.get("HF_ENDPOINT", "").rstrip("/").endswith("/v1/hub"):
        return
    if target.match(name.removeprefix("tensorwell/")) and target.exists():
        raise Refusal(
            f"HF_ENDPOINT is a Tensorwell daemon, so {name} would be this very recipe; "
            "unset it to read the published model"
        )
    if not name.startswith("tensorwell/"):
        note(f"HF_ENDPOINT is a Tensorwell daemon, so {name} is read from there")


def make_recipe(arguments: argparse.Namespace) -> None:
    # Importing the frameworks takes seconds, so whatever can be refused without them comes first.
    local = _source.local_path(arguments.source)
    target = _output.check_target(arguments.output, local)
    if not local:
        check_endpoint(arguments.source, target)
        check_frameworks()
    source = _source.read(arguments.source, local, arguments.keep_code)
    _config.check_size(source.config, arguments.layers)
    check_frameworks()

    # Otherwise some architectures fetch and import kernels from the Hub as they are built.
    os.environ["USE_HUB_KERNELS"] = "0"
    logging.disable(logging.WARNING)  # the frameworks' advice is about running a model
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from . import _recipe

        files, summary = _recipe.make(
            source, arguments.quant, arguments.layers, arguments.seed, arguments.shard_size
        )
    _output.write(target, files, arguments.force)
    note(f"wrote {arguments.output}: {summary}")


def main(words: list[str]) -> int:
    arguments = parse_arguments(words)
    # As an exception, so that a recipe which is half written is removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        make_recipe(arguments)
    except (Refusal, OSError) as error:
        note(str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
