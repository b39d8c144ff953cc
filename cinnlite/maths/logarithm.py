"""log, and the functions made from it."""

from __future__ import annotations

import math

import numpy as np

from cinnlite.ir.expr import Expr, muladd, op, select
from cinnlite.maths.coefficients import INVERSE_LN2, INVERSE_LN10, LN2, LOG10_2, LOG_TAIL
from cinnlite.maths.floats import (
    Constants,
    Pair,
    as_float,
    at_least,
    bias,
    exact_product,
    exact_sum,
    flipped,
    info,
    is_outside,
    leading_bits,
    magnitude,
    ordered_sum,
    polynomial,
    rarely,
    residual,
    sign_bit,
    unless_tiny,
)


def log(x: Expr) -> Expr:
    return _completed("log", x, _natural(x))


def log2(x: Expr) -> Expr:
    k, (head, tail) = _in_base(x, INVERSE_LN2)
    total, lost = ordered_sum(k, head)
    return _completed("log2", x, total + (lost + tail))


def log10(x: Expr) -> Expr:
    k, (head, tail) = _in_base(x, INVERSE_LN10)
    high, low = LOG10_2[x.dtype.bits]
    total, lost = ordered_sum(k * high, head)
    return _completed("log10", x, total + muladd(k, low, lost + tail))


def log1p(x: Expr) -> Expr:
    total = x + 1
    value = unless_tiny(x, _natural(total, (x - (total - 1)) / total))
    return rarely(is_special(total), _at_special(total), value)


def asinh(x: Expr) -> Expr:
    a = magnitude(x)
    value = unless_tiny(x, flipped(_log_with_root(a, 1), sign_bit(x)))
    return rarely(_is_huge(a), op("asinh", x), value)


def acosh(x: Expr) -> Expr:
    return rarely(_is_huge(x), op("acosh", x), _log_with_root(at_least(x, 0), -1))


def atanh(x: Expr) -> Expr:
    """Half of `log(1 + t)` for `t = 2a / (1 - a)`, with what each rounding loses."""
    a = magnitude(x)
    below, below_lost = ordered_sum(x.like(1), -a)
    t = (a + a) / below
    total = t + 1
    rest = muladd(-t, below_lost, residual(-t, below, a + a))
    value = _natural(total, muladd(t - (total - 1), below, rest) / (a + 1)) * 0.5
    value = select(a < math.sqrt(info(x).eps) / 2, a, value)
    return flipped(rarely(a >= 1, select(a > 1, math.nan, a * math.inf), value), sign_bit(x))


def split(x: Expr) -> Pair:
    """`k` and `m` with a normal `x = 2**k * m`, and `m` from `sqrt(1/2)` to `sqrt(2)`."""
    one, start = map(int, np.array([1, 0.5**0.5], info(x).dtype).view(f"u{x.dtype.bytes}"))
    moved, width = x.bitcast("u") + (one - start), info(x).nmant
    m = ((moved & (1 << width) - 1) + start).bitcast("f")
    return as_float(moved >> width, less=bias(x)), m


def is_special(x: Expr) -> Expr:
    """Whether it is anything but a positive normal number."""
    return is_outside(x, float(info(x).tiny))


def _parts(x: Expr) -> tuple[Expr, Expr, Expr, Expr]:
    """`log(x)` is `k * ln(2) + f + s * t`, where `f` is exact and `s * t` small beside it."""
    k, m = split(x)
    f = m - 1
    s = f / (m + 1)  # log(m) is 2 * atanh(s), and 2 * s is f - s * f
    return k, f, s, muladd(s * s, polynomial(s * s, LOG_TAIL), -f)


def _natural(x: Expr, correction: Expr | None = None) -> Expr:
    """`log(x) + correction`, for a normal `x`."""
    k, f, s, t = _parts(x)
    high, low = LN2[x.dtype.bits]
    small = k * low if correction is None else muladd(k, low, correction)
    return muladd(k, high, f + muladd(s, t, small))


def _in_base(x: Expr, factor: Constants) -> tuple[Expr, Pair]:
    """`k`, and `log(m) * factor` as an exact product and the rest."""
    k, f, s, t = _parts(x)
    (high, low), head = factor[x.dtype.bits], leading_bits(f, info(x).nmant // 2)
    return k, (head * high, muladd(muladd(s, t, f - head), high + low, head * low))


def _log_with_root(a: Expr, sign: int) -> Expr:
    """`log(a + sqrt(a * a + sign))`, with its argument in twice the precision."""
    square, square_lost = exact_product(a, a)
    near, lost = exact_sum(square, a.like(sign))
    whole, lost = ordered_sum(near, lost + square_lost)
    root = op("sqrt", whole)
    total, total_lost = exact_sum(a, root)
    twice = at_least(root + root, float(info(a).eps))
    rest = muladd(twice, total_lost, residual(-root, root, whole) + lost)
    return _natural(total, rest / (twice * total))


def _completed(name: str, x: Expr, value: Expr) -> Expr:
    subnormal = (x > 0) & (x < float(info(x).tiny))
    return rarely(is_special(x), rarely(subnormal, op(name, x), _at_special(x)), value)


def _at_special(x: Expr) -> Expr:
    """Of a negative number, infinity or NaN, the logarithm is the square root."""
    return select(x.eq(0), -math.inf, op("sqrt", x))


def _is_huge(x: Expr) -> Expr:
    return x > 2.0 ** (info(x).maxexp // 2 - 2)
