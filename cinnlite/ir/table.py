"""A constant tensor."""

from __future__ import annotations

from dataclasses import dataclass

from cinnlite.ir.graph import Stage


@dataclass(frozen=True, eq=False, repr=False)
class Table(Stage):
    """An input that the kernel carries with it: `data` is its elements, in C order."""

    data: bytes = b""

    @property
    def strided_axes(self) -> tuple[int, ...]:
        return ()
