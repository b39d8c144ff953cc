"""Elementwise functions, and making arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.ir.expr import from_parts
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.numpy_ops.ufuncs import apply
from cinnlite.pe.broadcast import elementwise
from cinnlite.tracing.compaction import nonzero
from cinnlite.tracing.operands import array, cast, is_inexact, operand, result_type
from cinnlite.tracing.registry import Gives, decline, implements
from cinnlite.tracing.repeating import FEW, repeated


@implements("where", Gives.ARRAY)
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None and array(condition).ndim:
        return tuple(nonzero(cast(condition, bool)))
    if x is None or y is None:
        decline()
    return array(pe.where(*map(operand, (condition, x, y))))


@implements("select", Gives.ARRAY)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    choices = [operand(choice) for choice in (*choicelist, default)]
    dtype = result_type(*choices)
    result = cast(choices.pop(), dtype)
    for condition, choice in reversed(list(zip(map(array, condlist), choices, strict=True))):
        if condition.dtype != bool:
            raise TypeError(f"a condition must be of bools, not of {condition.dtype}")
        result = where(condition, cast(choice, dtype), result)
    return result


@implements("clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high, least, most = (x if x is None else operand(x) for x in (a_min, a_max, min, max))
    return pe.clip(array(a), low, high, min=least, max=most)


# Before NumPy 2.4, rounding ints gives the same array.
@implements(
    "round around", Gives.NEW if np.lib.NumpyVersion(np.__version__) >= "2.4.0" else Gives.VIEW
)
def round_(a: Any, decimals: int = 0) -> Any:
    x = array(a)
    if x.dtype.kind == "c":
        return by_parts(lambda part: round_(part, decimals), x)
    if x.dtype.kind in "iu" and decimals >= 0:
        return x
    if not decimals:
        return apply(np.rint, x)
    if x.dtype.kind == "b":
        raise TypeError("bools have no decimals")
    scale = float(f"1e{abs(decimals):d}")
    rounded = pe.round(x * scale) / scale if decimals > 0 else pe.round(x / scale) * scale
    return cast(rounded, x.dtype)


@implements("fix")
def fix(x: Any) -> Any:
    return apply(np.trunc, x)


@implements("astype", Gives.ARRAY)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, casting: Any = "unsafe") -> Tensor:
    if not np.can_cast(array(x).dtype, dtype, casting):
        raise TypeError(f"{array(x).dtype} does not go to {np.dtype(dtype)} by {casting!r} casting")
    return cast(x, np.dtype(dtype))


@implements("copy", Gives.ARRAY)
def copy(a: Any) -> Tensor:
    return array(a)


@implements("real", Gives.VIEW)
def real(val: Any) -> Any:
    return pe.real(val) if val.dtype.kind == "c" else val


@implements("imag", Gives.VIEW)
def imag(val: Any) -> Any:
    return pe.imag(val) if val.dtype.kind == "c" else zeros_like(val)


def conjugate(x: Tensor) -> Any:
    return pe.conj(x) if x.dtype.kind == "c" else x


def by_parts(function: Callable[[Any], Any], x: Tensor) -> Tensor:
    """`function` of a real `x`, or of each part of a complex one."""
    if x.dtype.kind != "c":
        return array(function(x))
    parts = [function(pe.real(x)), function(pe.imag(x))]
    return array(
        elementwise("complex", lambda a, b: Scalar(from_parts(as_expr(a), as_expr(b))), parts, None)
    )


@implements("angle")
def angle(z: Any, deg: bool = False) -> Any:
    radians = apply(np.arctan2, imag(z) if z.dtype.kind == "c" else 0, array(real(z)))
    return radians * (180 / np.pi) if deg else radians


@implements("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    def scalar(x: Any, y: Any, relative: Any, absolute: Any) -> Any:
        return pe.isclose(x, y, -1, relative, absolute, equal_nan)

    return array(elementwise("isclose", scalar, list(map(operand, (a, b, rtol, atol))), None))


@implements("allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return pe.reduce_all(isclose(a, b, rtol, atol, equal_nan))


@implements("isposinf")
def isposinf(x: Any) -> Any:
    return apply(np.isinf, x) & ~apply(np.signbit, x)


@implements("isneginf")
def isneginf(x: Any) -> Any:
    return apply(np.isinf, x) & apply(np.signbit, x)


@implements("nan_to_num")
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = array(x)
    if not is_inexact(x.dtype):
        return x
    if x.dtype.kind == "c":
        return by_parts(partial(nan_to_num, nan=nan, posinf=posinf, neginf=neginf), x)
    most, result = np.finfo(x.dtype).max, x
    for mask, value, default in [
        (x != x, nan, 0),
        (x == np.inf, posinf, most),
        (x == -np.inf, neginf, -most),
    ]:
        result = where(mask, cast(default if value is None else value, x.dtype), result)
    return result


@implements("sinc")
def sinc(x: Any) -> Any:
    y = np.pi * array(x)
    return pe.where(y == 0, 1, pe.sin(y) / y)


@implements("polyval")
def polyval(p: Any, x: Any) -> Any:
    coefficients, x = array(p), array(x)
    if isinstance(count := coefficients.shape[0], int) and not count:
        return zeros_like(x)
    first = array(zeros_like(x) * x + coefficients[0])
    return repeated(first, count - 1, lambda y, n: y * x + coefficients[n + 1])


@implements("full_like", Gives.ARRAY)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    a = array(a)
    value = cast(fill_value, a.dtype if dtype is None else dtype)
    return pe.full(a.shape if shape is None else shape, value)


@implements("zeros_like empty_like", Gives.ARRAY)
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return full_like(a, 0, dtype, shape=shape)


@implements("ones_like", Gives.ARRAY)
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return full_like(a, 1, dtype, shape=shape)


implements("result_type")(lambda *arrays_and_dtypes: result_type(*arrays_and_dtypes))


@implements("iscomplexobj")
def iscomplexobj(x: Any) -> bool:
    return array(x).dtype.kind == "c"


@implements("vander")
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = cast(x, np.promote_types(array(x).dtype, int))
    count = x.shape[0] if N is None and x.ndim else N
    if x.ndim != 1 or type(count) is not int or not 0 < count <= FEW:
        decline()
    powers = list(accumulate([x] * (count - 1), pe.multiply, initial=ones_like(x)))
    return pe.concatenate([y[:, None] for y in (powers if increasing else powers[::-1])], 1)
