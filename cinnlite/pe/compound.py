"""The elementwise emitters that are made of others."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, DTypeError, user_line
from cinnlite.lang.convert import as_dtype
from cinnlite.lang.tensor import Scalar, Value
from cinnlite.pe import binary, unary
from cinnlite.pe.broadcast import elementwise
from cinnlite.pe.listing import as_operands
from cinnlite.pe.promotion import common_dtype, converted, is_weak, type_of

__all__ = ["clip", "elementwise_sum", "isclose"]


def elementwise_sum(operands: Sequence[Value], *, name: str | None = None) -> Any:
    """The sum of `operands`, from left to right, with broadcasting."""
    items = as_operands(operands, "elementwise_sum")
    return elementwise("elementwise_sum", lambda *n: reduce(binary.add, n), items, name)


def isclose(
    x: Value,
    y: Value,
    axis: int = -1,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    *,
    name: str | None = None,
) -> Any:
    """Whether `abs(x - y) <= atol + rtol * abs(y)`. An infinity is close only to itself."""

    def scalar(a: Any, b: Any) -> Any:
        if np.dtype(type_of(b)).kind in "biu":
            b = binary.multiply(b, 1.0)
        size = unary.abs(b)
        close = (unary.abs(binary.subtract(a, b)) <= atol + rtol * size) & unary.isfinite(size)
        close |= binary.equal(a, b)
        return close | binary.not_equal(a, a) & binary.not_equal(b, b) if equal_nan else close

    return elementwise("isclose", scalar, [x, y], name, axis)


def clip(
    x: Value,
    a_min: Value | None = None,
    a_max: Value | None = None,
    *,
    min: Value | None = None,
    max: Value | None = None,
    name: str | None = None,
) -> Any:
    """`x` kept between two bounds, either of which may be None. NaN wins, then the upper bound."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ArgumentError(
            f"{user_line()}: clip got a bound twice. It takes a_min and a_max, or min and max."
        )
    sides = {binary.maximum: min if a_min is None else a_min}
    sides[binary.minimum] = max if a_max is None else a_max
    bounds = {limit: bound for limit, bound in sides.items() if bound is not None}

    def scalar(*numbers: Any) -> Any:
        value = numbers[0]
        if common_dtype(numbers).is_complex:
            raise DTypeError(f"{user_line()}: clip got complex values. It takes real ones.")
        if not all(map(is_weak, numbers)):
            value = Scalar(converted(value, common_dtype(numbers)))
        for limit, bound in zip(bounds, numbers[1:], strict=True):
            if isinstance(bound, int | float) and not is_weak(value):
                low, high = as_dtype(value.dtype).limits
                if bound <= low if limit is binary.maximum else bound >= high:
                    continue  # it bounds nothing, and need not fit
            value = limit(value, bound)
        return value

    return elementwise("clip", scalar, [x, *bounds.values()], name)
