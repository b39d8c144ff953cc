"""Python's own functions, of numbers that are traced. Each gives NotImplemented for any others."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.ir.expr import from_parts, op, select
from cinnlite.ir.index import maximum, minimum
from cinnlite.lang.convert import as_expr
from cinnlite.maths.floats import magnitude
from cinnlite.tracing import prelude
from cinnlite.tracing.flow.branches import truth
from cinnlite.tracing.flow.items import as_int, as_poly
from cinnlite.tracing.flow.lists import Rows
from cinnlite.tracing.flow.stacks import Stack
from cinnlite.tracing.flow.values import chosen, is_data
from cinnlite.tracing.integers import from_number
from cinnlite.tracing.memory import unchanging
from cinnlite.tracing.operands import cast, result_type
from cinnlite.tracing.registry import METHODS, PYTHONS
from cinnlite.tracing.repeating import FEW
from cinnlite.tracing.state.numbers import Number, settled
from cinnlite.tracing.state.proxy import class_of
from cinnlite.tracing.state.values import is_number
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced, as_data, as_number, number_of, value_of

_MATH = """
    sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    fabs atan2 copysign pow fmod cbrt exp2 degrees radians isnan isinf isfinite
"""
_COMPLEX = "exp", "isnan", "isinf", "isfinite"


def _are_traced(operands: Sequence[Any], kinds: str = "biuf") -> bool:
    """Whether they are numbers of those kinds, and some are known only to the kernel."""
    is_numbers = all(is_data(x) and (class_of(x) is not np.ndarray or not x.ndim) for x in operands)
    dtypes = (x.dtype if class_of(x) is np.ndarray else np.dtype(class_of(x)) for x in operands)
    is_traced = Traced in map(type, operands)
    return (
        is_traced
        and is_numbers
        and all(dtype.kind in kinds or dtype.kind == "V" for dtype in dtypes)
    )


def _as(kind: type, value: Any) -> Any:
    value = as_data(value)
    if type(value) is not Traced:
        return kind(value)
    return number_of(as_expr(pe.cast(value_of(value), kind)))


def _math(ufunc: np.ufunc, kind: type, *operands: Any) -> Any:
    if len(operands) != ufunc.nin or not _are_traced(operands, "biuf" + "c" * (kind is complex)):
        return NotImplemented
    result = ufunc(*(_as(kind, x) for x in operands))
    return as_number(result, bool if result.dtype == bool else kind)


def _log(*operands: Any) -> Any:
    if not 0 < len(operands) <= 2 or not _are_traced(operands):
        return NotImplemented
    first, *base = (_math(np.log, float, x) if type(x) is Traced else math.log(x) for x in operands)
    return first / base[0] if base else first


def _integer(rounding: np.ufunc | None, *operands: Any) -> Any:
    """`int`, `round`, `math.floor` and their kin."""
    if len(operands) != 1 or not _are_traced(operands):
        return NotImplemented
    if class_of(value := operands[0]) is int:
        return value
    is_float = np.dtype(value._value.dtype).kind not in "biu"
    whole = rounding(value) if rounding and is_float else value
    return number_of(from_number(as_expr(value_of(whole))))


def _round(*operands: Any) -> Any:
    if (
        len(operands) == 2
        and type(operands[0]) is Traced
        and issubclass(class_of(operands[0]), np.generic)
    ):
        return np.round(*operands)
    if len(operands) == 2 and _are_traced(operands[:1]) and type(settled(operands[1])) is int:
        return _to_digits(operands[0], settled(operands[1]))
    return _integer(np.rint, *operands)


def _to_digits(value: Any, digits: int) -> Any:
    """Python rounds the exact value, so what a product has lost decides a seeming tie."""
    if class_of(value) is int and digits >= 0:
        return value
    if class_of(value) is not float or not 0 <= digits <= 22:
        return NotImplemented
    x, scale = as_expr(value_of(value)), 10.0**digits
    scaled = x * scale
    whole, lost = op("rint", scaled), op("residual", x, x.like(scale), -scaled)
    is_tie = magnitude(scaled - whole).eq(0.5) & lost.ne(0)
    whole = select(is_tie, select(lost > 0, op("ceil", scaled), op("floor", scaled)), whole)
    return number_of(select(magnitude(scaled) < 2.0**53, whole / scale, x))


def _complex(*operands: Any) -> Any:
    if len(operands) == 1 and _are_traced(operands, "biufc"):
        return _as(complex, operands[0])
    if len(operands) != 2 or not _are_traced(operands):
        return NotImplemented
    parts = (
        as_expr(value_of(x) if type(x) is Traced else x) for x in map(partial(_as, float), operands)
    )
    return number_of(from_parts(*parts))


def _scalar(kind: type, *operands: Any) -> Any:
    """A call of one of NumPy's classes of scalar."""
    if len(operands) != 1 or type(value := operands[0]) is not Traced:
        return NotImplemented
    if issubclass(kind, np.integer) and class_of(value) in (int, float):
        fit = cast(value_of(_integer(None, value)), kind)
        return Traced(unchanging(fit), kind)
    return value.__array_function__(np.astype, (), (value, kind), {})[()]


def _extremum(is_max: bool, *operands: Any) -> Any:
    """The first of equal values wins, and nothing beats a NaN that comes first."""
    if len(operands) == 1 and type(items := operands[0]) in (Rows, Stack):
        if (kind := items._kind()) in (None, np.ndarray):
            return NotImplemented
        return as_number(_extremum(is_max, items._stacked()), kind)
    if len(operands) == 1 and type(operands[0]) in (list, tuple):
        operands = tuple(operands[0])
    elif len(operands) == 1 and type(x := operands[0]) is Traced and x._value.ndim == 1:
        rest = np.where(x == x, x, x[0]) if x.dtype.kind == "f" else x
        return (
            rest[np.argmax(rest) if is_max else np.argmin(rest)]
            if x.dtype.kind == "f"
            else (np.max if is_max else np.min)(x)
        )
    if len(operands) < 2 or not _are_traced(operands) or np.ndarray in map(class_of, operands):
        return NotImplemented
    if all(class_of(x) is int for x in operands):  # as the ends of a slice are
        polys = [p for p in map(as_poly, operands) if p and abs(p.offset) < 2**48]
        if len(polys) == len(operands):
            return as_int((maximum if is_max else minimum)(*polys))
    best = operands[0]
    for other in operands[1:]:
        is_better = truth(other > best if is_max else other < best)
        if type(is_better) is bool:
            best = other if is_better else best
        elif (best := chosen(as_expr(value_of(is_better)), other, best)) is None:
            return NotImplemented
    return best


def _sum(*operands: Any) -> Any:
    """Of a list that a loop has made, or of a long array."""
    given: Any = *operands, 0, 0
    items, start = given[:2]
    if len(operands) > 2 or not (type(start) in (Traced, Number) or is_number(start)):
        return NotImplemented
    if type(items) in (Rows, Stack) and items._kind() in (int, bool):  # which must not wrap
        return current().followed(prelude.total)(items, start)
    if type(items) in (Rows, Stack) and (kind := items._kind()) is not None:
        items = items._stacked()
    elif type(items) is Traced and class_of(items) is np.ndarray and items.ndim:
        kind = np.ndarray
        if type(count := items.shape[0]) is int and count <= FEW:
            return NotImplemented
    else:
        return NotImplemented
    dtype = result_type(value_of(start) if type(start) is Traced else settled(start), items.dtype)
    return start + as_number(np.sum(items, 0, dtype), kind or np.ndarray)


@dataclass(frozen=True)
class _InPrelude:
    """A function that the trace follows, for operands of these kinds and of that number."""

    function: Callable[..., Any]
    kinds: str
    count: int | None = None
    takes_keywords: bool = True

    def __call__(self, *operands: Any, **keywords: Any) -> Any:
        is_met = _are_traced([*operands, *keywords.values()], self.kinds)
        if not is_met or self.count not in (None, len(operands)):
            return NotImplemented
        return current().followed(self.function)(*operands, **keywords)


def _power(*operands: Any) -> Any:
    """Only Python's own ints have a modulus."""
    is_ints = all(class_of(x) is int for x in operands)
    return _InPrelude(prelude.power_modulo, "i", 3)(*operands) if is_ints else NotImplemented


def _hypot(*sides: Any) -> Any:
    is_pair = len(sides) == 2
    return (partial(_math, np.hypot, float) if is_pair else _InPrelude(prelude.hypot, "biuf"))(
        *sides
    )


def _of_c_library(name: str, value: Any) -> Any:
    return number_of(op(name, as_expr(value_of(_as(float, value)))))


def _whether(function: Callable[..., Any], *operands: Any) -> Any:
    """`any` or `all` of an array, or of a list that has data in it."""
    items = operands[0] if len(operands) == 1 else None
    has_data = type(items) in (list, tuple) and Traced in map(type, items or ())
    if not has_data and type(items) not in (Traced, Rows, Stack):
        return NotImplemented
    return current().followed(function)(items, lambda item: item)


def _one(function: Callable[[Any], Any], kinds: str = "biuf") -> Callable[..., Any]:
    return lambda *x: function(*x) if len(x) == 1 and _are_traced(x, kinds) else NotImplemented


PYTHONS |= {getattr(math, name): partial(_math, getattr(np, name), float) for name in _MATH.split()}
PYTHONS |= {getattr(cmath, name): partial(_math, getattr(np, name), complex) for name in _COMPLEX}
PYTHONS |= {
    kind: partial(_scalar, kind)
    for kind in set(np.sctypeDict.values())
    if issubclass(kind, np.number | np.bool_)
}
PYTHONS |= {
    math.log: _log,
    math.erf: _one(lambda x: number_of(as_expr(pe.erf(value_of(_as(float, x)))))),
    math.floor: partial(_integer, np.floor),
    math.ceil: partial(_integer, np.ceil),
    math.trunc: partial(_integer, None),
    cmath.phase: _one(lambda z: as_number(np.angle(z), float), "biufc"),
    math.hypot: _hypot,
    math.gamma: _one(partial(_of_c_library, "tgamma")),
    math.lgamma: _one(partial(_of_c_library, "lgamma")),
    math.erfc: _one(partial(_of_c_library, "erfc")),
    math.gcd: _InPrelude(prelude.gcd, "biu"),
    math.lcm: _InPrelude(prelude.lcm, "biu"),
    math.isqrt: _InPrelude(prelude.isqrt, "biu", 1),
    math.factorial: _InPrelude(prelude.factorial, "biu", 1),
    math.comb: _InPrelude(prelude.comb, "biu", 2),
    math.isclose: _InPrelude(prelude.isclose, "biuf", 2),
    math.modf: _InPrelude(prelude.modf, "biuf", 1),
    cmath.sqrt: _InPrelude(prelude.complex_sqrt, "biufc", 1),
    cmath.log: _InPrelude(prelude.complex_log, "biufc", 1),
    cmath.sin: _InPrelude(prelude.complex_sin, "biufc", 1),
    cmath.cos: _InPrelude(prelude.complex_cos, "biufc", 1),
    cmath.polar: _InPrelude(prelude.polar, "biufc", 1),
    cmath.rect: _InPrelude(prelude.rect, "biuf", 2),
    pow: _power,
    list: lambda *x: x[0].copy() if [*map(type, x)] == [Stack] else NotImplemented,
    any: partial(_whether, prelude.some),
    all: partial(_whether, prelude.every),
    bool: lambda *x: truth(*x) if len(x) == 1 else NotImplemented,
    int: partial(_integer, None),
    float: _one(partial(_as, float)),
    complex: _complex,
    round: _round,
    min: partial(_extremum, False),
    max: partial(_extremum, True),
    sum: _sum,
}
METHODS["item"] = lambda x: (
    as_number(x.reshape(())[()], type(x.dtype.type(0).item()))
    if x.dtype.kind not in "iu"
    else _integer(None, x.reshape(())[()])
)
