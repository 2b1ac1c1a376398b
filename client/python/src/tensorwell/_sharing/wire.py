"""BufferRequest and BufferReply of tensorwell.proto, which need only two of the wire types."""

from collections.abc import Iterator
from typing import NamedTuple

from .._layout import Layout

SHARE, REFILL, RELEASE = 1, 2, 3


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


def _varint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def pack_request(
    operation: int, buffer: int, query: str, client_gpus: bytes = b"", ask_for_gpus: bool = False
) -> bytes:
    text = query.encode()
    message = b"\x08%c\x10%b\x22%b%b" % (operation, _varint(buffer), _varint(len(text)), text)
    if client_gpus:
        message += b"\x2a%b%b" % (_varint(len(client_gpus)), client_gpus)
    if ask_for_gpus:
        message += b"\x30\x01"
    return message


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
    )
