"""From what users type to the IR: dtypes, numbers, indices, extents and names."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, DTypeError, ShapeError, user_line
from cinnlite.ir.dtype import DTYPES, FLOAT64, INT64, DType
from cinnlite.ir.expr import CheckedIndex, Const, Expr, Index, const, index_value
from cinnlite.ir.graph import Read, Reduce
from cinnlite.ir.index import MAX_ELEMENTS, Axis, Poly, maximum, poly
from cinnlite.ir.sizes import from_sympy, is_sympy
from cinnlite.ir.walk import nodes
from cinnlite.lang.tensor import Scalar, Tensor

MAX_RANK = 32

#: A scalar operand. Python's numbers stay as they are until they meet a dtype.
Number = Scalar | int | float | complex

_BY_NAME = {str(dtype): dtype for dtype in DTYPES}


def as_dtype(value: Any) -> DType:
    name = value.strip().lower() if isinstance(value, str) else None
    try:
        return _BY_NAME[name] if name in _BY_NAME else _of_numpy(np.dtype(value))
    except (TypeError, ValueError, KeyError, SyntaxError):
        raise DTypeError(
            f"{user_line()}: {value!r} is not a dtype that cinnlite has. "
            f"Choose from {', '.join(_BY_NAME)}."
        ) from None


@cache
def _of_numpy(dtype: np.dtype[Any]) -> DType:
    found = _BY_NAME[dtype.names[0] if dtype.names else dtype.name]
    if dtype.names and dtype != found.numpy:
        raise KeyError(dtype)
    return found


def as_name(name: Any, default: str) -> str:
    if name is not None and not isinstance(name, str):
        raise ArgumentError(f"{user_line()}: a name must be a str, not {reprlib.repr(name)}.")
    return name or default


def as_choice(value: Any, choices: Sequence[str], who: str, what: str) -> str:
    word = value.strip().lower() if isinstance(value, str) else None
    if word is None or word not in choices:
        raise ArgumentError(
            f"{user_line()}: {who} got {what}={reprlib.repr(value)}. "
            f"It takes {' or '.join(map(repr, choices))}."
        )
    return word


def as_number(value: Any) -> Number:
    """A scalar operand. A tensor will do if it has no axes."""
    if isinstance(value, Scalar):
        return value
    if isinstance(value, Tensor):
        if value.ndim:
            raise ShapeError(
                f"{user_line()}: one value is needed here, not {value!r}. Inside cl.compute, give "
                "it an index for each axis. To reduce it use pe.reduce_sum or its kin, to "
                "choose by a mask pe.where, and to index by it pe.take(x, ids, axis)."
            )
        return Scalar(value._stage.read(()))
    if isinstance(value, bool | np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        array = np.asarray(value)
        dtype = as_dtype(array.dtype)
        if dtype.is_narrow:
            return Scalar(Const(dtype, array.astype(dtype.numpy).tobytes()))
        return Scalar(const(array.item(), dtype))
    if isinstance(value, int | float | complex):
        return value
    if is_sympy(value):
        return float(value) if value.is_number and not value.is_integer else weak(from_sympy(value))
    arrays = " An array goes through a cl.placeholder, and a body gives one value."
    raise DTypeError(
        f"{user_line()}: expected a tensor, an expression or a number, "
        f"not {reprlib.repr(value)}.{arrays * isinstance(value, np.ndarray | list | tuple)}"
    )


def as_expr(value: Any) -> Expr:
    """A scalar in the dtype that NumPy gives it when it stands alone."""
    number = as_number(value)
    if isinstance(number, Scalar):
        return number._expr
    if not isinstance(number, int):
        return const(number, FLOAT64 if isinstance(number, float) else DType("c", 128))
    return literal(number, INT64 if number < 2**63 else INT64.with_kind("u"))


def literal(number: complex, dtype: DType) -> Expr:
    """A Python number as a constant of `dtype`, which must hold it."""
    low, high = (-(2**1023), 2**1023) if dtype.is_inexact else dtype.limits
    if isinstance(number, int) and not low <= number <= high:
        raise DTypeError(
            f"{user_line()}: the Python integer {number if abs(number) < 10**30 else 'given'} "
            f"does not fit in {dtype}. "
            "Cast the other operand to a wider dtype first, with .astype."
        )
    return const(float(number) if isinstance(number, int) and dtype.is_inexact else number, dtype)


def weak(index: Poly) -> Scalar:
    return Scalar(index_value(index), weak=True)


def must_fit(size: Expr) -> Expr:
    """Marks a size that has been cast down. As for Python's ints, one too large is an error."""
    return size


def polynomial(number: Number) -> Poly | None:
    """The polynomial that an integer is, if it is one."""
    if not isinstance(number, Scalar):
        return poly(number) if isinstance(number, int) else None
    expr = number._expr
    if isinstance(expr, Const) and expr.dtype.is_integer:
        return poly(expr.value)
    return expr.poly if isinstance(expr, Index) else None


def as_index(value: Any, extent: Poly | None = None) -> Poly:
    """With the `extent` of the axis that it indexes, it may come from data."""
    expr = as_expr(value)
    if not expr.dtype.is_integer:
        raise DTypeError(
            f"{user_line()}: an index or extent must be an integer, not {expr.dtype}. "
            "Divide with //, and choose by a condition with cl.select."
        )
    if isinstance(expr, Const | Index):
        return poly(expr.value) if isinstance(expr, Const) else expr.poly
    if any(isinstance(node, Read | Reduce) for node in nodes([expr])):
        if extent is not None:
            return poly(CheckedIndex(INT64, expr, extent))
        raise DTypeError(
            f"{user_line()}: an extent or a slice's bound cannot come from a tensor's data. "
            "Compute it from sizes made with cl.var."
        )
    return poly(expr.cast(INT64))


def as_size(value: Any) -> Poly:
    """An integer that depends on sizes alone."""
    size = None if value is None or isinstance(value, str) else as_index(value)
    if size is None or any(isinstance(node, Axis | Expr) for node in nodes([size])):
        raise ShapeError(
            f"{user_line()}: {value!r} cannot be an extent or a slice's bound. Make it from "
            "ints and cl.var with +, -, *, //, %, pe.minimum and pe.maximum."
        )
    return size


def as_extent(value: Any) -> Poly:
    """An extent. A symbolic one stops at zero, so that `n - 2` serves every `n`."""
    extent = as_size(value)
    if extent.constant is not None and not 0 <= extent.constant <= MAX_ELEMENTS:
        raise ShapeError(f"{user_line()}: an extent is from 0 to 2**48, not {extent.constant}.")
    return maximum(extent, 0)


def as_shape(shape: Any) -> tuple[Poly, ...]:
    several = not isinstance(shape, Scalar | Tensor | str) and np.iterable(shape)
    extents = tuple(map(as_extent, shape if several else [shape]))
    if len(extents) > MAX_RANK:
        raise ShapeError(
            f"{user_line()}: a tensor has at most {MAX_RANK} axes, not {len(extents)}."
        )
    if math.prod(extent.constant or 1 for extent in extents) > MAX_ELEMENTS:
        raise ShapeError(f"{user_line()}: a tensor has at most 2**48 elements; {shape} has more.")
    return extents


def as_axis(axis: Any, rank: int, who: str) -> int:
    """The number of an axis, counted from the end if negative."""
    if isinstance(axis, bool) or not isinstance(axis, int | np.integer) or not -rank <= axis < rank:
        choices = f"an int from {-rank} to {rank - 1}" if rank else "none"
        raise ShapeError(
            f"{user_line()}: {who} got axis {axis!r}; with {rank} axes it takes {choices}."
        )
    return int(axis) % rank
