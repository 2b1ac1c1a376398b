"""The share socket's messages of tensorwell.proto, which need only two of the wire types."""

from collections.abc import Iterator
from typing import NamedTuple

from .._layout import Layout

SHARE, REFILL, RELEASE, SHARE_CHECKPOINT = 1, 2, 3, 4


class Problem(NamedTuple):
    status: int
    detail: str
    field: str


class Reply(NamedTuple):
    problem: Problem | None
    buffer: int
    layout: Layout
    nbytes: int
    cuda_ipc_handle: bytes
    gpu_uuid: bytes
    url: str
    device: str  # as the daemon numbers them
    needs_gpus: bool
    warnings: tuple[str, ...]
    table_offset: int
    table_bytes: int


class Row(NamedTuple):
    """A CheckpointTensor."""

    layout: Layout
    offset: int
    nbytes: int


def _varint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def _string(field: int, data: bytes) -> bytes:
    return b"%c%b%b" % (field << 3 | 2, _varint(len(data)), data) if data else b""


def pack_request(operation: int, buffer: int, query: str) -> bytes:
    return b"\x08%c\x10%b%b" % (operation, _varint(buffer), _string(4, query.encode()))


def pack_checkpoint_request(name: str, device: str, token: str) -> bytes:
    fields = _string(1, name.encode()) + _string(2, device.encode()) + _string(3, token.encode())
    return b"\x08%c\x3a%b%b" % (SHARE_CHECKPOINT, _varint(len(fields)), fields)


def pack_gpus(client_gpus: bytes = b"", ask_for_gpus: bool = False) -> bytes:
    """More fields, to follow a request for a new buffer."""
    return _string(5, client_gpus) + (b"\x30\x01" if ask_for_gpus else b"")


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] > 0x7F:
        value |= (data[at] & 0x7F) << shift
        shift += 7
        at += 1
    return value | data[at] << shift, at + 1


def _varints(data: bytes) -> Iterator[int]:
    at = 0
    while at < len(data):
        value, at = _read_varint(data, at)
        yield value


def _fields(data: bytes) -> tuple[dict[int, int], dict[int, bytes], dict[int, list[bytes]]]:
    """By field number: the varints, the strings, and each repeat of the strings."""
    numbers, strings, at = {}, {}, 0
    repeats: dict[int, list[bytes]] = {}
    while at < len(data):
        tag, at = _read_varint(data, at)
        field, wire_type = tag >> 3, tag & 7
        if wire_type == 0:
            numbers[field], at = _read_varint(data, at)
        elif wire_type == 2:
            length, start = _read_varint(data, at)
            at = start + length
            strings[field] = data[start:at]
            repeats.setdefault(field, []).append(strings[field])
        else:  # a fixed-width field of a later release
            at += {1: 8, 5: 4}[wire_type]
    if at > len(data):
        raise ValueError("the last field is cut short")
    return numbers, strings, repeats


def _problem(data: bytes) -> Problem:
    numbers, strings, _ = _fields(data)
    return Problem(numbers[1], strings[3].decode(), strings.get(4, b"").decode())


def unpack_reply(data: bytes) -> Reply:
    """Raises LookupError or ValueError if the data is no BufferReply."""
    numbers, strings, repeats = _fields(data)
    return Reply(
        problem=_problem(strings[1]) if 1 in strings else None,
        buffer=numbers.get(2, 0),
        layout=Layout(
            shape=tuple(_varints(strings.get(3, b""))),
            dtype=strings.get(4, b"").decode(),
            order="F" if strings.get(5) == b"F" else "C",
        ),
        nbytes=numbers.get(6, 0),
        cuda_ipc_handle=strings.get(8, b""),
        gpu_uuid=strings.get(9, b""),
        url=strings.get(10, b"").decode(),
        device=strings.get(7, b"").decode(),
        needs_gpus=bool(numbers.get(11)),
        warnings=tuple(text.decode(errors="replace") for text in repeats.get(12, [])),
        table_offset=numbers.get(13, 0),
        table_bytes=numbers.get(14, 0),
    )


def unpack_table(data: bytes) -> dict[str, bytes]:
    """A CheckpointTable's rows by name, for `unpack_row`. Each row starts with its name."""
    rows = {}
    for row in _fields(data)[2].get(1, []):
        name = b""
        if row[0] == 1 << 3 | 2:  # an empty name is left out
            length, start = _read_varint(row, 1)
            name = row[start : start + length]
        rows[name.decode()] = row
    return rows


def unpack_row(data: bytes) -> Row:
    numbers, strings, _ = _fields(data)
    layout = Layout(tuple(_varints(strings.get(3, b""))), strings[2].decode(), "C")
    return Row(layout, offset=numbers.get(4, 0), nbytes=numbers.get(5, 0))
