"""The file that holds an exported kernel's constant inputs."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

#: A file starts with this, its version and its stamp. Each array is at a multiple of `ALIGNMENT`.
MAGIC, VERSION, ALIGNMENT = b"cinnlite weights", 1, 64
#: Where the stamp ends, and the kernel's name begins.
HEAD = 36


class Weights(NamedTuple):
    data: bytearray
    #: The byte at which each array starts, by the number of its parameter.
    places: dict[int, int]

    @classmethod
    def of(cls, arrays: Mapping[int, Any], code: str, signature: str) -> Weights:
        """The stamp is a digest of their shapes, and of the `code` that reads them."""
        shapes = [(number, x.shape, x.dtype.name) for number, x in arrays.items()]
        stamp = hashlib.sha256(ascii((code, signature, shapes)).encode()).hexdigest()[:16]
        data, places = bytearray(MAGIC + struct.pack("<I", VERSION)), {}
        data += (stamp + signature).encode()
        for number, x in arrays.items():
            data += bytes(-len(data) % ALIGNMENT)
            places[number] = len(data)
            data += x.astype(x.dtype.newbyteorder("<"), copy=False).tobytes()
        data += bytes(-len(data) % ALIGNMENT)
        return cls(data, places)

    @property
    def head(self) -> str:
        """Its first bytes, as a string of C."""
        return f'"{self.data[:HEAD].decode()}"'.translate({n: f"\\{n:03o}" for n in range(32)})
