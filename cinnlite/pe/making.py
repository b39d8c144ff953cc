"""The emitters that make a tensor from numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cinnlite.errors import DTypeError, ShapeError, user_line
from cinnlite.ir.expr import Const, nonnegative
from cinnlite.ir.index import MAX_ELEMENTS, maximum, poly
from cinnlite.lang.compute import as_tensor, define, new_axes, required
from cinnlite.lang.convert import Number, as_dtype, as_number, as_shape, as_size, weak
from cinnlite.lang.tensor import Scalar, Tensor, Value
from cinnlite.pe.choice import cast, select
from cinnlite.pe.promotion import converted, type_of
from cinnlite.pe.repeating import spread

__all__ = ["arange", "full", "full_like"]


def full(shape: Any, value: Value, dtype: Any = None, *, name: str | None = None) -> Tensor:
    """A tensor that is `value` everywhere. With no `dtype` it has the value's."""
    if isinstance(value, Tensor):
        filler = value if dtype is None else cast(value, dtype)
        return spread("full", name, filler, as_shape(shape))
    element = value if dtype is None else stored_as(value, dtype)
    return define("full", name, new_axes(as_shape(shape)), element)


def full_like(x: Tensor, value: Value, dtype: Any = None, *, name: str | None = None) -> Tensor:
    """A tensor that is `value` everywhere, with the shape of `x` and by default its dtype."""
    x = as_tensor(x)
    return full(x.shape, value, x.dtype if dtype is None else dtype, name=name)


def stored_as(value: Any, dtype: Any) -> Scalar:
    """`value` as an element of `dtype`. An int must fit, and any other number is cast."""
    number, target = as_number(value), as_dtype(dtype)
    if type_of(number) is int and not target.is_bool:
        return Scalar(converted(number, target))
    element: Scalar = cast(number, dtype)
    return element


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, name: str | None = None
) -> Tensor:
    """The values from `start` up to `stop`, or from 0 up to `start`. Ints may be symbolic."""
    given = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = numbers = [_plain(as_number(value)) for value in given]
    if any(np.dtype(type_of(number)).kind == "c" for number in numbers):
        raise DTypeError(f"{user_line()}: arange got a complex number. It takes real ones.")
    integers = all(np.dtype(type_of(number)).kind in "biu" for number in numbers)
    dtype = as_dtype(("int64" if integers else "float64") if dtype is None else dtype).numpy
    if dtype.kind == "b":
        raise DTypeError(f"{user_line()}: arange got the dtype bool. It takes one of numbers.")
    zero_step = f"arange got a step of {step!r}. It takes one other than 0"
    if any(isinstance(number, Scalar) for number in numbers):
        if not integers:
            raise DTypeError(
                f"{user_line()}: arange got {start!r}, {stop!r} and {step!r}. It takes numbers, "
                "or ints and sizes. Make a range of ints, and scale that."
            )
        span, stride = as_size(stop) - as_size(start), as_size(step)
        if (-stride).is_nonnegative:
            span, stride = -span, -stride
        requires = required(nonnegative(stride - 1), zero_step)
        length = maximum((span + stride - 1) // stride, 0)
    elif step == 0:
        raise ShapeError(f"{user_line()}: {zero_step}.")
    else:
        requires, length = [], poly(_count(start, stop, step))
    (axis,) = new_axes([length])
    i, first = weak(poly(axis)), stored_as(start, dtype)
    if integers and dtype.kind in "iu" and dtype != "uint64":
        return define("arange", name, [axis], cast(start + i * step, dtype), requires)
    # NumPy stores the first two values, and steps by their difference.
    second = cast(start + step, dtype)
    wide = dtype if dtype.itemsize > 2 or dtype.kind in "iu" else np.dtype("float32")
    a, b = cast(first, wide), cast(second, wide)
    value = cast(a + cast(i, wide) * (b - a), dtype)
    if dtype.kind not in "iu" and not (integers and isinstance(start, int) and start == 0):
        value = select(i < 2, select(i < 1, first, second), value)
    return define("arange", name, [axis], value, requires)


def _plain(number: Number) -> Any:
    """Python's number for a constant."""
    if isinstance(number, Scalar) and isinstance(number._expr, Const):
        return number._expr.value
    return number


def _count(start: float, stop: float, step: float) -> int:
    steps = -((start - stop) // step) if isinstance(stop - start + step, int) else None
    steps = (stop - start) / step if steps is None else steps
    if not -math.inf < steps <= MAX_ELEMENTS:
        raise ShapeError(
            f"{user_line()}: arange got {start}, {stop} and {step}. "
            "It takes finite numbers that give at most 2**48 values."
        )
    return max(math.ceil(steps), 0)
