"""Taking fields out of a protobuf message as it is read, so that it is never in memory whole."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import BinaryIO

_VARINT, _COUNTED, _FIXED = 0, 2, {1: 8, 5: 4}  # the wire types, and the bytes of the last


def without(file: BinaryIO, path: Sequence[int], take: Callable[[BinaryIO, int], None]) -> bytes:
    """The message in `file`, but for the fields that those numbers lead to.

    `take` reads each of those, and is given its length.
    """
    end = file.seek(0, os.SEEK_END)
    file.seek(0)
    return _rest(file, end, path, take)


def _rest(
    file: BinaryIO, end: int, path: Sequence[int], take: Callable[[BinaryIO, int], None]
) -> bytes:
    kept = bytearray()
    while (start := file.tell()) < end:
        number, kind = divmod(tag := _varint(file), 8)
        if kind not in (_VARINT, _COUNTED, *_FIXED):
            raise ValueError("it is not a protobuf message")
        length = _FIXED.get(kind) or _varint(file) * (kind == _COUNTED)
        if (stop := file.tell() + length) > end:
            raise ValueError("it is cut short, or is not a protobuf message")
        if number != path[0] or kind != _COUNTED:
            kept += file.read(stop - file.seek(start))
        elif path[1:]:
            inner = _rest(file, stop, path[1:], take)
            kept += _encoded(tag) + _encoded(len(inner)) + inner
        else:
            take(file, length)
    return bytes(kept)


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1) or b"\x80"
        value |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return value
    raise ValueError("it is cut short, or is not a protobuf message")


def _encoded(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encoded(value >> 7)
