"""Shapes as values. In a kernel for many sizes they are arrays of objects: ints and stand-ins.

Arithmetic on them stays arithmetic on sizes, so that it can make other shapes.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from cinnlite.onnx.values import dtype_of, is_known, own_array


def is_sizes(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype == object


def sizes(items: Sequence[Any], shape: Any = -1) -> Any:
    """Of int64, if all are known."""
    if all(map(is_known, items)):
        return np.array(items, np.int64).reshape(shape)
    found = np.empty(len(items), object)
    for n, item in enumerate(items):
        found[n] = item
    return found.reshape(shape)


def as_data(value: Any) -> Any:
    """What an operator that computes with it is given."""
    if not is_sizes(value):
        return value
    return np.stack([own_array(n).astype(np.int64) for n in value.flat]).reshape(value.shape)


def _moved(function: Callable[..., Any], arrays: Sequence[Any], count: int) -> Any:
    """Of an operator that only moves the elements of its first `count` operands."""
    items, numbers = list[Any](), []
    for x in arrays[:count]:
        numbers.append(np.arange(len(items), len(items) + x.size).reshape(x.shape))
        items += x.ravel().tolist()
    found = np.asarray(function(*numbers, *arrays[count:]))
    return sizes([items[n] for n in found.flat], found.shape)


def _fixed_quotient(a: Any, b: Any) -> int:
    return math.trunc(Fraction(int(a), int(b)))


#: What these operators do to each element.
ON_SIZES: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: a // b if a >= 0 and b > 0 else _fixed_quotient(a, b),
    "Equal": operator.eq,
    "Where": lambda test, a, b: a if test else b,
}


#: These only move elements: those of so many of their operands.
MOVES = dict.fromkeys(["Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"], 1) | {
    "Concat": 99
}
#: These take sizes as they are, from that operand on.
TAKE_SIZES = {
    "ConstantOfShape": 0,
    "Range": 0,
    "Expand": 1,
    "Reshape": 1,
    "Resize": 3,
    "Slice": 1,
    "Tile": 1,
}


def on_sizes(name: str, function: Any, arrays: Sequence[Any], keywords: Any) -> Any:
    """What an operator gives if that is sizes again, or else None."""
    if not all(type(x) is np.ndarray and x.dtype.kind in "Obi" for x in arrays):
        return None
    if name in MOVES and not any(map(is_sizes, arrays[MOVES[name] :])):
        return _moved(partial(function, **keywords), arrays, MOVES[name])
    if name not in ON_SIZES:
        return arrays[0] if name == "Cast" and dtype_of(keywords["to"]) == np.int64 else None
    each = zip(*(x.ravel().tolist() for x in np.broadcast_arrays(*arrays)), strict=True)
    items = [ON_SIZES[name](*own) for own in each]
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    if name == "Equal":
        return np.array([*map(bool, items)], bool).reshape(shape)
    return sizes(items, shape)
