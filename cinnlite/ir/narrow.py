"""The floats of 8 and 16 bits: what each code means, and which code a number rounds to."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Format:
    """A sign, a biased exponent and a mantissa, with subnormals. A tie rounds to even."""

    name: str
    bits: int
    mantissa: int
    overflow: int  # the code after the greatest finite one: infinity, or else NaN
    nan: int

    @property
    def bias(self) -> int:
        return (1 << self.bits - self.mantissa - 2) - 1

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        home = np if self.name == "float16" else import_module("ml_dtypes")
        dtype: np.dtype[Any] = np.dtype(getattr(home, self.name))
        return dtype

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        """The value of each positive code, as if the one for overflow were finite."""
        exponent, fraction = np.divmod(np.arange(self.overflow + 1), 2**self.mantissa)
        significand = (exponent > 0) + fraction / 2**self.mantissa
        return np.asarray(np.ldexp(significand, np.maximum(exponent, 1) - self.bias))

    def value(self, code: int) -> float:
        size = code % self.sign
        if self.nan in (code, size) or size >= len(self.sizes):
            return np.nan
        magnitude = np.inf if size == self.overflow else float(self.sizes[size])
        return -magnitude if code & self.sign else magnitude

    def codes(self, values: Any) -> NDArray[Any]:
        """`values`, as float64, rounded once."""
        values, order = np.asarray(values, "float64"), np.argsort(self.sizes)
        middles = (self.sizes[order[1:]] + self.sizes[order[:-1]]) / 2
        down, up = (order[np.searchsorted(middles, abs(values), side)] for side in _SIDES)
        signed = self._signed(self._untied(down, up), np.signbit(values))
        return np.where(np.isnan(values), self.nan, signed).astype(f"u{self.bits // 8}")

    def _untied(self, down: Any, up: Any) -> Any:
        return np.where(down % 2, up, down)

    def _signed(self, codes: Any, negative: Any) -> Any:
        return codes + self.sign * negative


class Tapered(Format):
    """hifloat8: a prefix tells how many bits are exponent. It has one zero, and ties go outward."""

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """Without `en-dtypes`, a record of one byte that bears the name."""
        known = find_spec("en_dtypes") and import_module("en_dtypes").hifloat8
        return np.dtype(known or [(self.name, "uint8")])

    @cached_property
    def sizes(self) -> NDArray[np.float64]:
        sizes = [0.0] + [2.0 ** (code - 23) for code in range(1, 8)]
        for digits, mantissa in enumerate([3, 3, 3, 2, 1]):  # of the exponent, by rising prefix
            half = 2**digits // 2
            exponents = [sign * n for sign in (1, -1) for n in range(half, 2 * half)] or [0]
            sizes += [2.0**e * (1 + m / 2**mantissa) for e in exponents for m in range(2**mantissa)]
        return np.array(sizes)

    def _untied(self, down: Any, up: Any) -> Any:
        return up

    def _signed(self, codes: Any, negative: Any) -> Any:
        return codes + self.sign * (negative & (codes > 0))


_SIDES: Any = ("left", "right")

FORMATS = {
    format.name: format
    for format in (
        Format("float16", 16, 10, overflow=0x7C00, nan=0x7E00),
        Format("bfloat16", 16, 7, overflow=0x7F80, nan=0x7FC0),
        Format("float8_e4m3fn", 8, 3, overflow=0x7F, nan=0x7F),
        Format("float8_e5m2", 8, 2, overflow=0x7C, nan=0x7E),
        Tapered("hifloat8", 8, 3, overflow=0x6F, nan=0x80),
    )
}
