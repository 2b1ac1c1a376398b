"""What the command tells its user."""

import re
import sys

PROGRAM = "tensorwell.model"


class Refusal(Exception):
    """The recipe cannot be made. The message says why."""


def note(text: str) -> None:
    plain = re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)  # a config must not command the terminal
    print(f"{PROGRAM}: {plain}", file=sys.stderr)


def cause(error: Exception) -> str:
    """Another library's error, on one line."""
    return " ".join(str(error).split()) or type(error).__name__
