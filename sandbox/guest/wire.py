"""Frames: two magic bytes, two lengths, a JSON header with a `type`, and a raw body. The host uses it too."""

from __future__ import annotations

import json
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Header = dict[str, Any]
    Frame = tuple[Header, bytes]

MAGIC = b"\xf5K"  # never valid UTF-8, so stray text is not taken for a frame
PREFIX = struct.Struct("!2sII")
MAX_HEADER = 256 * 1024
CHUNK = 64 * 1024


class Garbled(Exception):
    """The bytes are not a frame."""


class Oversized(Garbled):
    """A frame's body is over the reader's limit."""


def pack(header: Header, body: bytes = b"") -> bytes:
    text = json.dumps(header).encode()
    return PREFIX.pack(MAGIC, len(text), len(body)) + text + body


def unpack(buffer: bytearray, max_body: int = 2**32) -> Frame | None:
    """Take the first frame off the buffer, if all of it is there."""
    if not MAGIC.startswith(buffer[:2]):
        raise Garbled
    if len(buffer) < PREFIX.size:
        return None
    _, header_size, body_size = PREFIX.unpack_from(buffer)
    if header_size > MAX_HEADER:
        raise Garbled
    if body_size > max_body:
        raise Oversized
    start = PREFIX.size + header_size
    if len(buffer) < start + body_size:
        return None
    try:
        header = json.loads(buffer[PREFIX.size : start])
    except (ValueError, RecursionError):
        raise Garbled from None
    if not isinstance(header, dict) or not isinstance(header.get("type"), str):
        raise Garbled
    body = bytes(buffer[start : start + body_size])
    del buffer[: start + body_size]
    return header, body


def write(descriptor: int, header: Header, body: bytes = b"") -> None:
    left = memoryview(pack(header, body))
    while left:
        left = left[os.write(descriptor, left) :]


class Reader:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.buffer = bytearray()

    def next(self) -> Frame:
        while (frame := unpack(self.buffer)) is None:
            data = os.read(self.descriptor, CHUNK)
            if not data:
                raise EOFError
            self.buffer += data
        return frame
