"""Python's ints under a trace. They never wrap.

Those of lengths and counters are polynomials while that is safe. The script computes what depends
on no data, exactly. The kernel computes the rest in 64 bits, and tests what could pass them.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from cinnlite.errors import DivisionError, DomainError, RangeError, TraceError
from cinnlite.ir.dtype import FLOAT64, DType
from cinnlite.ir.expr import FALSE, Expr, constant_value, op, select
from cinnlite.ir.index import MODEST, SMALL_STEP, counters
from cinnlite.lang.convert import as_expr, polynomial
from cinnlite.lang.tensor import Scalar
from cinnlite.maths.floats import magnitude
from cinnlite.tracing.checks import ANY, Test, bound_of, checked
from cinnlite.tracing.operands import is_fixed
from cinnlite.tracing.registry import EMITTERS
from cinnlite.tracing.state.numbers import Number, computed
from cinnlite.tracing.trace import current

_GROWING = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.power: "pow"}
_GROWING |= {np.left_shift: "lshift", np.right_shift: "rshift"}
_DIVIDING = np.divide, np.floor_divide, np.remainder, np.divmod


def room_in(dtypes: Sequence[DType]) -> tuple[int, int]:
    """The ints that become each of `dtypes` from an int64 just as they do from Python."""
    limits = [t.limits if t.is_integer else (-(2**53), 2**53) for t in dtypes if not t.is_bool]
    lows, highs = zip((-(2**63), 2**63 - 1), *limits, strict=True)
    return int(max(lows)), int(min(highs))


def is_exact(ufunc: np.ufunc, operands: Sequence[Any]) -> bool:
    """Whether an operator on ints is safe on their polynomials."""
    if any(type(x) is Number or not is_fixed(x) for x in operands):
        return False
    polys = [p for p in map(polynomial, operands) if p]
    if ufunc in _DIVIDING:
        return (polys[1] - 1).is_nonnegative
    if ufunc not in _GROWING:
        return True
    if ufunc is np.power and polys[1].constant is None:
        return False
    is_fraction = ufunc is np.power and operands[1] < 0
    return is_fraction or polynomial(EMITTERS[ufunc](*operands)) is not None


def is_known_early(operands: Sequence[Any]) -> bool:
    scalars = [x for x in operands if isinstance(x, Scalar)]
    return is_fixed(scalars) and not counters(*map(as_expr, scalars))


def in_python(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    """An operator in the script, if only Python can be trusted with it. Else NotImplemented."""

    def number(value: Any) -> Any:
        size = None if type(value) is Number else polynomial(value)
        return current().resizer.in_script(size) if size else value

    if ufunc in _DIVIDING:
        computed(operator.floordiv, 1, number(operands[1]))
    if ufunc not in _GROWING:
        return NotImplemented
    given = (number(x) if isinstance(x, Scalar) else x for x in operands)
    return computed(getattr(operator, _GROWING[ufunc]), *given)


def in_kernel(ufunc: np.ufunc, operands: Sequence[Expr]) -> Expr | None:
    """An operator on int64s, with the tests that make it Python's. None if it needs none."""
    return _OPERATORS[ufunc](*operands) if ufunc in _OPERATORS else None


def _wrapping(ufunc: np.ufunc, *operands: Expr) -> Expr:
    return as_expr(EMITTERS[ufunc](*map(Scalar, operands)))


def _within(value: Expr, bound: int, overflows: Callable[[], Expr], *tests: Test) -> Expr:
    is_wrong = overflows() if bound >= ANY else FALSE
    overflow = Test(is_wrong, RangeError, "a Python int passes 64 bits")
    for loop in current().loops.open[-1:] * (is_wrong is not FALSE):
        loop.large_ints.append(value)
    return checked(value, *tests, overflow, bound=bound, is_total=True)


def _sum_bound(a: Expr, b: Expr) -> int:
    small, large = sorted(map(bound_of, (a, b)))
    return large if large == MODEST and small <= SMALL_STEP else small + large


def _add(a: Expr, b: Expr) -> Expr:
    return _within(a + b, _sum_bound(a, b), lambda: op("add_overflows", a, b))


def _subtract(a: Expr, b: Expr) -> Expr:
    return _within(a - b, _sum_bound(a, b), lambda: op("sub_overflows", a, b))


def _multiply(a: Expr, b: Expr) -> Expr:
    return _within(a * b, bound_of(a) * bound_of(b), lambda: op("mul_overflows", a, b))


def _is_far(wrapped: Expr, estimate: Expr) -> Expr:
    """A wrapped result is a multiple of 2**64 from the true one, and a float is near that."""
    return magnitude(wrapped.cast(FLOAT64) - estimate) > 2.0**62


def _by_zero(divisor: Expr) -> Test:
    is_wrong = FALSE if constant_value(divisor) else divisor.eq(0)
    return Test(is_wrong, DivisionError, "a Python int is divided by zero")


def _floor_divide(a: Expr, b: Expr) -> Expr:
    k, quotient = constant_value(b), _wrapping(np.floor_divide, a, b)
    bound = bound_of(a) // k + 1 if k and k > 1 else bound_of(a)
    return _within(quotient, bound, lambda: a.eq(-ANY) & b.eq(-1), _by_zero(b))


def _power(a: Expr, b: Expr) -> Expr:
    if (k := constant_value(b)) is not None and k < 0:
        return checked(_wrapping(np.power, a.cast(FLOAT64), b.cast(FLOAT64)), _by_zero(a))
    if k is not None and k <= 8:
        return reduce(_multiply, [a] * k, a.like(1))
    power = _wrapping(np.power, a, op("greater", b, b.like(0)))
    estimate = _wrapping(np.power, a.cast(FLOAT64), b.cast(FLOAT64))
    message = "an int to a negative power is a float. Convert the base with float()"
    return _within(power, ANY, lambda: _is_far(power, estimate), Test(b < 0, TraceError, message))


def _count(b: Expr) -> Test:
    return Test(FALSE if (constant_value(b) or -1) > 0 else b < 0, DomainError, "a negative shift")


def _left_shift(a: Expr, b: Expr) -> Expr:
    shifted, bound = _wrapping(np.left_shift, a, b), bound_of(a) << min(bound_of(b), 64)
    return _within(shifted, bound, lambda: _wrapping(np.right_shift, shifted, b).ne(a), _count(b))


def _bitwise(ufunc: np.ufunc, a: Expr, b: Expr) -> Expr:
    masks = [k for x in (a, b) if (k := constant_value(x)) is not None and k >= 0]
    widest = 1 << max(bound_of(a), bound_of(b)).bit_length()
    bound = min(masks) if masks and ufunc is np.bitwise_and else widest
    return checked(_wrapping(ufunc, a, b), bound=bound)


def _signed(ufunc: np.ufunc, a: Expr) -> Expr:
    return _within(_wrapping(ufunc, a), bound_of(a), lambda: a.eq(-ANY))


_OPERATORS: dict[np.ufunc, Callable[..., Expr]] = {
    np.add: _add,
    np.subtract: _subtract,
    np.multiply: _multiply,
    np.floor_divide: _floor_divide,
    np.remainder: lambda a, b: checked(
        _wrapping(np.remainder, a, b), _by_zero(b), bound=min(bound_of(b), ANY - 1)
    ),
    np.divide: lambda a, b: checked(_wrapping(np.divide, a, b), _by_zero(b)),
    np.power: _power,
    np.left_shift: _left_shift,
    np.right_shift: lambda a, b: checked(
        _wrapping(np.right_shift, a, b), _count(b), bound=bound_of(a)
    ),
    np.invert: lambda a: checked(~a, bound=bound_of(a) + 1),
    np.positive: lambda a: a,
    **{u: partial(_signed, u) for u in (np.negative, np.absolute)},
    **{u: partial(_bitwise, u) for u in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)},
}


def from_number(value: Expr) -> Expr:
    """`int(value)`, of a bool, an integer or a real float."""
    if value.dtype.is_inexact:
        x = as_expr(Scalar(value).astype(np.float64))
        fits = (magnitude(x) < 2.0**63) | x.eq(-(2.0**63))
        return checked(
            select(fits, x, 0.0).cast(DType("i", 64)),
            Test(~fits & x.ne(x), DomainError, "a NaN cannot become an int"),
            Test(~fits, RangeError, "a float is too large for an int of 64 bits"),
        )
    whole = value.cast(DType("i", 64))
    return _within(whole, 1 if value.dtype.is_bool else bound_of(value), lambda: _is_huge(value))


def _is_huge(value: Expr) -> Expr:
    return value > ANY - 1 if value.dtype.kind == "u" else FALSE
