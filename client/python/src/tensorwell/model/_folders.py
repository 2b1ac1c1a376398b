"""A model's files, on a disk or on the Hub."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from . import _headers
from ._messages import Refusal, cause, note
from ._model import Json

MAX_JSON_BYTES = 256 << 20
LFS_POINTER = b"version https://git-lfs."


def read_json(path: Path) -> object:
    with path.open("rb") as file:
        text = file.read(MAX_JSON_BYTES + 1)
    if len(text) > MAX_JSON_BYTES:
        raise Refusal(f"{path} is over {MAX_JSON_BYTES >> 20} MiB, so it is not a config")
    try:
        return json.loads(text)  # from bytes, it takes a BOM and UTF-16 too
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is not JSON: {cause(error)}") from None


def read_object(path: Path) -> Json:
    content = read_json(path)
    if not isinstance(content, dict):
        raise Refusal(f"{path} is not a JSON object")
    return content


def is_pointer(path: Path) -> bool:
    """Whether a file is only the stand-in that a clone without Git LFS has."""
    with path.open("rb") as file:
        return file.read(len(LFS_POINTER)) == LFS_POINTER


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def files(self, subfolder: str = "") -> list[str]:
        """The paths of the files in the folder itself, or in one subfolder."""
        paths = sorted(path for path in (self.root / subfolder).glob("[!.]*") if path.is_file())
        return [str(path.relative_to(self.root)) for path in paths]

    def usable(self, names: list[str]) -> list[str]:
        pointers = [name for name in names if is_pointer(self.root / name)]
        if pointers:
            note(f"{self.root / pointers[0]} is only a Git LFS pointer, so it is left out")
        return [name for name in names if name not in pointers]

    def path(self, name: str) -> Path:
        return self.root / name

    def header(self, name: str) -> Json:
        return _headers.read_file(self.root / name)


class Repository:
    """One commit of a model on the Hub. Only what `path` is asked for is downloaded."""

    def __init__(self, name: str) -> None:
        import huggingface_hub

        self.name = name
        self.hub = huggingface_hub.HfApi()
        with self.asking(f"{name} is no file or folder, and the Hub did not give it"):
            record = self.hub.model_info(name)
        self.commit = record.sha
        self.names = sorted(file.rfilename for file in record.siblings or ())

    @contextlib.contextmanager
    def asking(self, complaint: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the client's own errors and those of its HTTP library
            raise Refusal(f"{complaint}: {cause(error)}") from None

    def files(self, subfolder: str = "") -> list[str]:
        return [name for name in self.names if name.rpartition("/")[0] == subfolder]

    def usable(self, names: list[str]) -> list[str]:
        return names

    def path(self, name: str) -> Path:
        with self.asking(f"the Hub did not give {name} of {self.name}"):
            return Path(str(self.hub.hf_hub_download(self.name, name, revision=self.commit)))

    def header(self, name: str) -> Json:
        with self.asking(f"the Hub did not give the header of {name} of {self.name}"):
            file = self.hub.parse_safetensors_file_metadata(self.name, name, revision=self.commit)
        tensors: Json = {key: vars(tensor) for key, tensor in file.tensors.items()}
        return tensors | {"__metadata__": file.metadata}
