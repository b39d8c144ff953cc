"""The elementwise emitters whose types follow no ufunc."""

from __future__ import annotations

from typing import Any

from cinnlite.errors import DTypeError, user_line
from cinnlite.ir import expr
from cinnlite.ir.dtype import BOOL
from cinnlite.lang.convert import Number, as_dtype, as_expr
from cinnlite.lang.tensor import Scalar, Value
from cinnlite.maths import exact
from cinnlite.pe.broadcast import elementwise
from cinnlite.pe.promotion import common_dtype, converted, is_weak

__all__ = ["cast", "reinterpret", "where"]


def cast(x: Value, dtype: Any, *, name: str | None = None) -> Any:
    """`x` as another dtype. A float goes to an integer toward zero, and NaN gives 0."""
    target = as_dtype(dtype)
    return elementwise("cast", lambda n: Scalar(exact.convert(as_expr(n), target)), [x], name)


def reinterpret(x: Value, dtype: Any, *, name: str | None = None) -> Any:
    """The bits of `x` as another dtype of the same width."""
    target = as_dtype(dtype)

    def scalar(number: Number) -> Scalar:
        value = as_expr(number)
        if value.dtype.bits != target.bits:
            raise DTypeError(
                f"{user_line()}: reinterpret got {value.dtype} and {target}. It takes a dtype of "
                f"the same width, {value.dtype.bits} bits: to keep the values, use pe.cast."
            )
        return Scalar(exact.reinterpreted(value, target))

    return elementwise("reinterpret", scalar, [x], name)


def where(condition: Value, x: Value, y: Value, *, name: str | None = None) -> Any:
    """`x` where `condition` is true, else `y`."""
    return elementwise("where", lambda *n: Scalar(_choose(*n)._expr), [condition, x, y], name)


def select(condition: Value, x: Value, y: Value) -> Any:
    """`x` if `condition` is true, else `y`. Only the side that is taken is read.

    As in Python's conditional expression, a choice between weak numbers is weak.
    """
    return elementwise("select", _choose, [condition, x, y], None)


def _choose(condition: Number, x: Number, y: Number) -> Scalar:
    dtype = common_dtype([x, y])
    chosen = expr.select(
        exact.convert(as_expr(condition), BOOL), converted(x, dtype), converted(y, dtype)
    )
    return Scalar(chosen, weak=is_weak(x) and is_weak(y))
