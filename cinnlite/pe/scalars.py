"""The emitters of a tensor and a scalar. The scalar and the result take the tensor's dtype."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from cinnlite.errors import DTypeError, ShapeError, user_line
from cinnlite.lang.convert import Number, as_expr
from cinnlite.lang.tensor import Scalar, Tensor, Value
from cinnlite.pe.binary import maximum, minimum
from cinnlite.pe.broadcast import elementwise
from cinnlite.pe.choice import select
from cinnlite.pe.promotion import converted, type_of
from cinnlite.pe.rows import named_after

__all__ = ["adds", "leaky_relu", "maxs", "mins", "muls", "shift_left", "shift_right"]


class WithScalar(Protocol):
    def __call__(self, x: Value, scalar: Value, *, name: str | None = None) -> Any: ...


def _row(kinds: str, takes: str) -> Callable[[Callable[[Scalar, Scalar], Any]], WithScalar]:
    def row(definition: Callable[[Scalar, Scalar], Any]) -> WithScalar:
        what = definition.__name__

        def element(x: Number, scalar: Number) -> Any:
            value = as_expr(x)
            if type_of(Scalar(value)).kind not in kinds:
                raise DTypeError(f"{user_line()}: {what} got {value.dtype}. It takes {takes}.")
            if np.dtype(type_of(scalar)).kind == "c" and not value.dtype.is_complex:
                raise DTypeError(f"{user_line()}: {what} got a complex scalar for {value.dtype}.")
            scalar = Scalar(as_expr(scalar)) if isinstance(scalar, float | complex) else scalar
            return definition(Scalar(value), Scalar(converted(scalar, value.dtype)))

        def emitter(x: Value, scalar: Value, *, name: str | None = None) -> Any:
            if isinstance(scalar, Tensor) and scalar.ndim:
                raise ShapeError(
                    f"{user_line()}: {what} got {scalar!r} as its scalar. "
                    "It takes a number, an expression, or a tensor with no axes."
                )
            return elementwise(what, element, [x, scalar], name)

        return named_after(emitter, definition)

    return row


_any = _row("biufc", "any dtype")
_real = _row("biuf", "bools, integers and floats")
_integer = _row("iu", "integers")


@_any
def adds(x: Scalar, scalar: Scalar) -> Any:
    """`x + scalar`."""
    return x + scalar


@_any
def muls(x: Scalar, scalar: Scalar) -> Any:
    """`x * scalar`."""
    return x * scalar


@_real
def maxs(x: Scalar, scalar: Scalar) -> Any:
    """`maximum(x, scalar)`."""
    return maximum(x, scalar)


@_real
def mins(x: Scalar, scalar: Scalar) -> Any:
    """`minimum(x, scalar)`."""
    return minimum(x, scalar)


@_real
def leaky_relu(x: Scalar, scalar: Scalar) -> Any:
    """`x` where `x >= 0`, else `scalar * x`."""
    return select(x >= 0, x, scalar * x)


@_integer
def shift_left(x: Scalar, scalar: Scalar) -> Any:
    """`x << scalar`."""
    return x << scalar


@_integer
def shift_right(x: Scalar, scalar: Scalar) -> Any:
    """`x >> scalar`, which keeps the sign."""
    return x >> scalar
