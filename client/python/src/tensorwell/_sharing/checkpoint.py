"""All the tensors of a checkpoint, in one buffer that the daemon shares with this process."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from .._errors import bad_key
from .exporter import Exporter, Placement
from .memory import Memory
from .owner import Owner, acquire
from .wire import Reply, Row, pack_checkpoint_request, unpack_row, unpack_table


class CheckpointTensor(Exporter):
    """One tensor of a `Checkpoint`, with the views of a `Buffer`. It is row-major."""

    def __init__(self, checkpoint: Checkpoint, row: Row) -> None:
        self._checkpoint, self._row = checkpoint, row

    def _placement(self) -> Placement:
        return Placement(self._checkpoint, self._row.layout, self._row.offset)

    @property
    def nbytes(self) -> int:
        return self._row.nbytes

    @property
    def device(self) -> str:
        return self._checkpoint.device

    def __repr__(self) -> str:
        return f"<tensorwell.CheckpointTensor {self.dtype} {list(self.shape)} on {self.device}>"


class Checkpoint(Owner, Mapping[str, CheckpointTensor]):
    """A checkpoint's tensors by name, made by `share_checkpoint`.

    Their views are writable, and no other process sees a write. The memory lasts as a `Buffer`'s
    does: until the checkpoint is closed or collected, and the last view of any tensor has died.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__  # a Mapping would compare its values

    def __init__(self, memory: Memory, rows: dict[str, bytes]) -> None:
        super().__init__(memory)
        self._rows = rows

    @property
    def nbytes(self) -> int:
        """Of all the tensors, each padded to a multiple of 256."""
        return self._lease.nbytes

    def __getitem__(self, name: str) -> CheckpointTensor:
        return CheckpointTensor(self, unpack_row(self._rows[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        state = ", closed" if self.closed else ""
        return f"<tensorwell.Checkpoint of {len(self)} tensors on {self.device}{state}>"


def _open_checkpoint(memory: Memory, reply: Reply) -> Checkpoint:
    rows = unpack_table(memory.lease.read_table(reply))
    memory.lease.open(reply, copy_on_write=True)
    return Checkpoint(memory, rows)


def share_checkpoint(
    name: str,
    *,
    socket: str | os.PathLike[str],
    device: object = None,
    token: str | None = None,
) -> Checkpoint:
    """Has the daemon whose --share-socket is `socket` put a whole checkpoint in one buffer.

    `name` is NAME or OWNER/NAME in its --manifests, as on its Hub. `device` is as for `share`.
    `token` is the daemon's bearer token, if it has one. On the CPU all clients map one copy, and on
    a GPU each gets its own.
    """
    if not isinstance(name, str):
        raise bad_key("name", f"must be a str that names a checkpoint of --manifests, not {name!r}")
    if not isinstance(token, (str, type(None))):
        raise bad_key("token", f"must be a str, not {type(token).__name__}")
    word = "" if device is None else str(device).strip().lower()
    request = pack_checkpoint_request(name, word, token or "")
    return acquire(socket, request, word, _open_checkpoint, own_connection=True)
