"""What the maths functions share: a float's fields, polynomials, and sums that lose nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cinnlite.ir.expr import Expr, muladd, op, select

#: Constants by the width of the float.
Constants = Mapping[int, Sequence[float]]
#: A value in twice the precision: its rounded part, and the rest.
Pair = tuple[Expr, Expr]


def info(x: Expr) -> np.finfo[Any]:
    """The facts of the float that is as wide as `x`."""
    return np.finfo(f"f{x.dtype.bytes}")


def magnitude(x: Expr) -> Expr:
    return (x.bitcast("u") & (1 << x.dtype.bits - 1) - 1).bitcast("f")


def sign_bit(x: Expr) -> Expr:
    return x.bitcast("u") & 1 << x.dtype.bits - 1


def is_negative(x: Expr) -> Expr:
    """Whether the sign bit is set."""
    return x.bitcast("i") < 0


def flipped(x: Expr, bit: Expr) -> Expr:
    """`x`, negated if `bit` is a sign bit that is set."""
    return (x.bitcast("u") ^ bit).bitcast("f")


def copysign(size: Expr, sign: Expr) -> Expr:
    return flipped(magnitude(size), sign_bit(sign))


def at_most(x: Expr, limit: float) -> Expr:
    """A NaN passes through."""
    return op("lesser", x.like(limit), x)


def at_least(x: Expr, limit: float) -> Expr:
    """A NaN passes through."""
    return op("greater", x.like(limit), x)


def is_outside(x: Expr, low: float) -> Expr:
    """Whether `x` is below the positive `low`, infinite or NaN, by one comparison of its bits."""
    start, stop = map(int, np.array([low, np.inf], info(x).dtype).view(f"u{x.dtype.bytes}"))
    least = 1 << x.dtype.bits - 1
    return (x.bitcast("u") + (least - start)).bitcast("i") > stop - start - least - 1


def nearest(x: Expr, factor: float = 1, plus: int = 0) -> Pair:
    """The integer nearest to a modest `x * factor`: as a float, and with `plus` in low bits."""
    magic = 1.5 * 2.0 ** info(x).nmant + plus  # adding it leaves no bit for a fraction
    shifted = x + magic if factor == 1 else muladd(x, factor, magic)
    return shifted - magic, shifted.bitcast("u")


def as_float(n: Expr, less: int = 0) -> Expr:
    """`n - less`, for an unsigned `n` that fits a float's mantissa."""
    magic = 2.0 ** info(n).nmant
    return (n | n.bitcast("f").like(magic).bitcast("u")).bitcast("f") - (magic + less)


def power_of_two(n: Expr, offset: int = 0) -> Expr:
    """`2 ** (n + offset)`, which must be normal. Only the low bits of `n` count."""
    return with_exponent(n + (bias(n) + offset))


def with_exponent(field: Expr) -> Expr:
    """The power of two that has the low bits of `field` as its exponent field."""
    return (field << info(field).nmant).bitcast("f")


def bias(x: Expr) -> int:
    return int(info(x).maxexp) - 1


def leading_bits(x: Expr, count: int) -> Expr:
    """`x` cut to `count` significant bits."""
    return (x.bitcast("u") & -1 << info(x).nmant + 1 - count).bitcast("f")


def polynomial(x: Expr, table: Constants) -> Expr:
    """The coefficients come lowest first. A long one runs as two interleaved chains."""
    coefficients = table[x.dtype.bits]
    if len(coefficients) < 8:
        return horner(x, coefficients)
    first, *rest = coefficients
    return muladd(muladd(horner(x * x, rest[1::2]), x, horner(x * x, rest[::2])), x, first)


def horner(x: Expr, coefficients: Sequence[float]) -> Expr:
    value = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = muladd(value, x, coefficient)
    return value


def residual(a: Expr, b: Expr | float, c: Expr) -> Expr:
    """`a * b + c` with an exact product, where the two nearly cancel."""
    return op("residual", a, a.like(b), c)


def exact_product(a: Expr, b: Expr | float) -> Pair:
    return a * b, residual(a, b, -(a * b))


def ordered_sum(large: Expr, small: Expr) -> Pair:
    """Exact if `large` is 0, or has the greater exponent."""
    total = large + small
    return total, (large - total) + small


def exact_sum(a: Expr, b: Expr) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def unless_tiny(x: Expr, value: Expr) -> Expr:
    """For a function that is `x` near zero: `x` itself, so that its sign and last bits survive."""
    return select(magnitude(x) < float(info(x).eps) / 8, x, value)


def rarely(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    return op("rarely", condition, then, otherwise)
