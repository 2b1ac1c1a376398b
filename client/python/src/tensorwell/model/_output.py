"""Puts a recipe in its place, whole or not at all."""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

from ._folders import read_object
from ._messages import Refusal, note

RECORD = ".tensorwell.model"  # the digests of the files that the command wrote


def is_model_recipe(folder: Path) -> bool:
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    has_tensors = isinstance(manifest, dict) and "tensors" in manifest
    return has_tensors and (folder / "config.json").is_file()


def check_target(output: str, source: Path | None) -> Path:
    """The folder that `-o` names, if a recipe may take its place."""
    if not output:
        raise Refusal("-o must not be empty")
    target = Path(os.path.realpath(Path(output).expanduser()))
    if not target.exists():
        return target
    if not target.is_dir():
        raise Refusal(f"{output} is a file, and a recipe is a folder")
    config = source / "config.json" if source and source.is_dir() else source
    if config and target in (config.parent.resolve(), config.resolve().parent):
        raise Refusal(f"{output} holds SOURCE; give -o another folder")
    if any(target.iterdir()) and not is_model_recipe(target):
        raise Refusal(f"{output} is neither empty nor a model's recipe, so it is not replaced")
    if Path.cwd().is_relative_to(target):
        raise Refusal(f"{output} would be replaced, so run this from a folder outside it")
    return target


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def files_to_drop(old: Path, files: dict[str, bytes], force: bool) -> set[Path]:
    """The old files that go: the command's own, unedited, and any that new ones replace."""
    record = read_object(old / RECORD) if (old / RECORD).is_file() else {}
    dropped, theirs = {old / RECORD}, []
    for name in sorted(record.keys() | files.keys()):
        path = old / name
        found = digest(path.read_bytes()) if path.is_file() else ""
        if found == record.get(name):
            dropped.add(path)
        elif name in files and os.path.lexists(path):
            dropped.add(path)
            if found != digest(files[name]):
                theirs.append(name)
    if theirs and not force:
        raise Refusal(
            f"{old} has files that this command did not write, or that were edited since: "
            f"{', '.join(theirs)}; --force replaces them"
        )
    return dropped


def keep_additions(old: Path, new: Path, dropped: set[Path]) -> None:
    """Links the old recipe's other files into the new one."""
    shutil.copytree(
        old,
        new,
        symlinks=True,
        ignore=lambda folder, names: [name for name in names if Path(folder, name) in dropped],
        copy_function=os.link,
    )
    for folder in {new / path.parent.relative_to(old) for path in dropped} - {new}:
        with contextlib.suppress(OSError):  # it has the user's files too
            folder.rmdir()


def swap(new: Path, target: Path, aside: Path) -> None:
    """Replaces `target`. A folder that has files cannot be renamed over, so it moves first."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        target.rename(aside)
        new.rename(target)
    finally:
        if not target.exists():
            aside.rename(target)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def write(target: Path, files: dict[str, bytes], force: bool = False) -> None:
    record = json.dumps({name: digest(content) for name, content in files.items()}).encode()
    target.parent.mkdir(parents=True, exist_ok=True)
    # Hidden, so that a daemon which serves the parent does not list it.
    with tempfile.TemporaryDirectory(prefix=".tensorwell-", dir=target.parent) as scratch:
        new = Path(scratch, "new")
        replaces = target.exists()
        if replaces:
            keep_additions(target, new, files_to_drop(target, files, force))
        for name, content in (files | {RECORD: record}).items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            with (new / name).open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if replaces:
            swap(new, target, Path(scratch, "old"))
        else:
            new.rename(target)
    if target.with_name(f"{target.name}.json").is_file():
        note(f"a daemon that serves {target.parent} takes {target.name}.json, not this recipe")
