"""The elementwise emitters whose types follow no ufunc."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite.ir import expr
from cinnlite.ir.dtype import BOOL
from cinnlite.lang.convert import Number, as_dtype, as_expr
from cinnlite.lang.tensor import Scalar, Value
from cinnlite.maths import exact
from cinnlite.pe.broadcast import elementwise
from cinnlite.pe.rows import converted, is_weak, type_of

__all__ = ["cast", "where"]


def cast(x: Value, dtype: Any, *, name: str | None = None) -> Any:
    """`x` as another dtype. A float goes to an integer toward zero, and NaN gives 0."""
    target = as_dtype(dtype)
    return elementwise("cast", lambda n: Scalar(exact.convert(as_expr(n), target)), [x], name)


def where(condition: Value, x: Value, y: Value, *, name: str | None = None) -> Any:
    """`x` where `condition` is true, else `y`."""
    return elementwise("where", lambda *n: Scalar(_choose(*n)._expr), [condition, x, y], name)


def select(condition: Value, x: Value, y: Value) -> Any:
    """`x` if `condition` is true, else `y`. Only the side that is taken is read.

    As in Python's conditional expression, a choice between weak numbers is weak.
    """
    return elementwise("select", _choose, [condition, x, y], None)


def _choose(condition: Number, x: Number, y: Number) -> Scalar:
    dtype = as_dtype(np.result_type(*(type_of(n)() if is_weak(n) else type_of(n) for n in (x, y))))
    chosen = expr.select(
        exact.convert(as_expr(condition), BOOL), converted(x, dtype), converted(y, dtype)
    )
    return Scalar(chosen, weak=is_weak(x) and is_weak(y))
