"""The arguments that list several things: axes, extents or tensors."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, ShapeError, user_line
from cinnlite.lang.convert import as_axis
from cinnlite.lang.tensor import Operand

Axes = int | Sequence[int]


def is_several(value: Any) -> bool:
    return not isinstance(value, Operand | str) and np.iterable(value)


def listed(value: Any) -> list[Any]:
    """The items of `value`. One that has none stands for itself."""
    return list(value) if is_several(value) else [value]


def as_axes(axes: Any, rank: int, what: str) -> list[int]:
    """The numbers of distinct axes."""
    numbers = [as_axis(axis, rank, what) for axis in listed(axes)]
    if len(set(numbers)) < len(numbers):
        raise ShapeError(f"{user_line()}: {what} got axis {axes}. It takes each axis once.")
    return numbers


def as_operands(operands: Any, what: str) -> list[Any]:
    """A list of one operand or more."""
    if not is_several(operands) or not (items := list(operands)):
        raise ArgumentError(
            f"{user_line()}: {what} got {reprlib.repr(operands)}. "
            "It takes a list of one tensor or more."
        )
    return items
