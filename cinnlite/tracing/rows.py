"""Rows: the table of NumPy's functions that are served, and how a row takes its operands.

A row is a function from tensors to tensors, with the parameters of NumPy's that it serves.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cinnlite import pe
from cinnlite.lang.compute import as_tensor, define, new_axes, required
from cinnlite.lang.convert import as_expr, polynomial
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.trace import current, refuse

F = TypeVar("F", bound=Callable[..., Any])

#: The classes of array that mean no more than their elements.
PLAIN_ARRAYS = (np.ndarray, np.memmap)


class Gives(Enum):
    """What NumPy's result is, which decides what a write to it means."""

    NEW = auto()  # a new array, or a scalar if it has no axes
    ARRAY = auto()  # a new array, even with no axes
    VIEW = auto()  # perhaps the memory of an operand


class Row(NamedTuple):
    function: Callable[..., Any]
    signature: inspect.Signature
    gives: Gives


FUNCTIONS: dict[Callable[..., Any], Row] = {}


def row(function: Callable[..., Any], gives: Gives = Gives.NEW) -> Row:
    return Row(function, inspect.signature(function), gives)


def serves(names: str, gives: Gives = Gives.NEW) -> Callable[[F], F]:
    """Make a function the row of each of `names` that this version of NumPy has."""

    def register(function: F) -> F:
        for name in names.split():
            found: Any = np
            for part in name.split("."):
                found = getattr(found, part, None)
            if found:
                FUNCTIONS[found] = row(function, gives)
        return function

    return register


def array(value: Any) -> Tensor:
    """`np.asarray(value)`."""
    if isinstance(value, Tensor | Scalar):
        return as_tensor(value)
    if isinstance(value, list | tuple) and holds_tensors(value):
        return pe.concatenate([array(item)[None] for item in value], 0)
    if hasattr(value, "__array_ufunc__") and type(value) not in PLAIN_ARRAYS:
        refuse_subclass(value)
    return current().capture(np.asarray(value))


def operand(value: Any) -> Any:
    """`array(value)`, but a Python number stays weak."""
    if isinstance(value, Scalar | np.generic | int | float | complex):
        return value
    return array(value)


def refuse_subclass(value: Any) -> None:
    if hasattr(value, "__dask_graph__"):
        refuse("cl.jit does not take a Dask collection. Use cinnlite.dask.apply(f, ...).")
    plain = "its .filled(...)" if hasattr(value, "mask") else "np.asarray of it"
    refuse(
        f"the class {type(value).__name__} has a meaning of its own, which cl.jit would lose. "
        f"Pass {plain} instead."
    )


def cast(value: Any, dtype: Any) -> Tensor:
    """`np.asarray(value, dtype)`. A dtype of None leaves it as it is."""
    if dtype is not None and isinstance(value, int | float | complex):
        value = np.asarray(value, dtype)  # so that an int which does not fit is an error
    x = array(value)
    return x if dtype is None or x.dtype == dtype else as_tensor(pe.cast(x, dtype))


def is_inexact(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "biu"


def widened(x: Tensor) -> Tensor:
    """`x` in the dtype for the steps of a formula: float32, if it is a narrower float."""
    return cast(x, np.float32) if is_inexact(x.dtype) and x.dtype.itemsize < 4 else x


def size(x: Tensor, axis: Any = None) -> Any:
    return math.prod(x.shape[d] for d in axes_of(x, axis))


def axes_of(x: Tensor, axis: Any) -> tuple[int, ...]:
    """The axes that `axis` names: one, several, or None for all."""
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def replaced(items: Sequence[Any], at: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:at], *new, *items[at + 1 :])


def along(x: Tensor, axis: int, item: Any) -> Tensor:
    """`x` indexed by `item` along one axis."""
    return as_tensor(x[replaced([slice(None)] * x.ndim, axis, item)])


def requiring(x: Tensor, condition: Any, message: str) -> Tensor:
    """`x`, given that a condition on sizes holds. One on dynamic axes is checked at the call."""
    if not (requires := required(as_expr(condition), message)):
        return x
    axes = new_axes(x._stage.shape)
    return define("checked", None, axes, Scalar(x._stage.read(axes)), requires)


def is_fixed(value: Any) -> bool:
    """Whether it depends on sizes at most, and not on data."""
    if isinstance(value, list | tuple):
        return all(map(is_fixed, value))
    if isinstance(value, Scalar):
        return polynomial(value) is not None
    return not isinstance(value, Tensor)


def holds_tensors(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(holds_tensors, value))
    return isinstance(value, Tensor | Scalar)
