"""The types of values."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cinnlite.ir.narrow import FORMATS


class DType(NamedTuple):
    """A scalar or vector type. A vector of bools is a mask: each lane has all its bits alike.

    Narrow floats and complex numbers occur in the graph alone: loops see their `storage`.
    """

    kind: str  # NumPy's letter (b, i, u, f or c), or the name of a narrow float
    bits: int
    lanes: int = 1

    @property
    def bytes(self) -> int:
        return self.bits // 8

    @property
    def is_float(self) -> bool:
        """Whether it is one that processors compute in."""
        return self.kind == "f"

    @property
    def is_narrow(self) -> bool:
        return self.kind in FORMATS

    @property
    def is_complex(self) -> bool:
        return self.kind == "c"

    @property
    def is_inexact(self) -> bool:
        return self.kind not in "biu"

    @property
    def is_bool(self) -> bool:
        return self.kind == "b"

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @property
    def scalar(self) -> DType:
        return self.with_lanes(1)

    @property
    def mask(self) -> DType:
        """What comparing two values of this type gives."""
        return self.with_kind("b").with_lanes(self.lanes)

    @property
    def storage(self) -> DType:
        """The type that holds such a value in memory."""
        return self.with_kind("u") if self == BOOL or self.is_narrow else self.part

    @property
    def part(self) -> DType:
        """The type of a real or an imaginary part."""
        return DType("f", self.bits // 2) if self.is_complex else self

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest value."""
        if self.is_inexact:
            return -np.inf, np.inf
        if self.kind == "i":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, 1 if self.is_bool else (1 << self.bits) - 1

    @property
    def numpy(self) -> np.dtype[Any]:
        if self.is_narrow:
            return FORMATS[self.kind].numpy
        return np.dtype(f"{self.kind}{self.scalar.bytes}")

    def with_lanes(self, lanes: int) -> DType:
        return BOOL if self.is_bool and lanes == 1 else self._replace(lanes=lanes)

    def with_kind(self, kind: str) -> DType:
        return self._replace(kind=kind)

    def __str__(self) -> str:
        return (self.kind if self.is_narrow else self.numpy.name) + (
            f"x{self.lanes}" if self.lanes > 1 else ""
        )


BOOL = DType("b", 8)
UINT8 = DType("u", 8)
INT16 = DType("i", 16)
INT32 = DType("i", 32)
UINT32 = DType("u", 32)
INT64 = DType("i", 64)
FLOAT16 = DType("float16", 16)
BFLOAT16 = DType("bfloat16", 16)
FLOAT32 = DType("f", 32)
FLOAT64 = DType("f", 64)

#: The types that a tensor may have.
DTYPES = (
    BOOL,
    *(DType(k, bits) for k in "iu" for bits in (8, 16, 32, 64)),
    FLOAT32,
    FLOAT64,
    *(DType(name, format.bits) for name, format in FORMATS.items()),
    DType("c", 64),
    DType("c", 128),
)
