"""exp, and the functions made from it."""

from __future__ import annotations

import math

from cinnlite.ir.expr import Expr, muladd, op, select
from cinnlite.maths.coefficients import ERF_FAR, ERF_NEAR, EXP2_TAIL, EXP_TAIL, LN2
from cinnlite.maths.floats import (
    at_least,
    at_most,
    bias,
    flipped,
    horner,
    info,
    magnitude,
    nearest,
    ordered_sum,
    polynomial,
    power_of_two,
    sign_bit,
    unless_tiny,
    with_exponent,
)

_LN2 = math.log(2)
#: The tail of `(1 - exp(-2 * s)) / 2`.
_TANH_TAIL = {
    bits: [c * (-2) ** (n + 1) for n, c in enumerate(tail)] for bits, tail in EXP_TAIL.items()
}


def exp(x: Expr) -> Expr:
    n, r, _, _ = _reduce(_clamped(x, _LN2), 2 * bias(x))
    return _scaled(_series(r), n)


def exp_of_pair(x: Expr, rest: Expr) -> Expr:
    """`exp(x + rest)`, so near to the truth that an exact result comes out exact."""
    n, _, high, low = _reduce(_clamped(x, _LN2), 2 * bias(x))
    rest = low + at_most(at_least(rest, -0.01), 0.01)  # it is that large only past a limit
    r, (head, lost) = high + rest, ordered_sum(x.like(1), high)
    return _scaled(head + muladd(r * r, polynomial(r, EXP_TAIL), rest + lost), n)


def exp2(x: Expr) -> Expr:
    x = _clamped(x, 1)
    whole, n = nearest(x, plus=2 * bias(x))
    r = x - whole
    return _scaled(muladd(polynomial(r, EXP2_TAIL), r, 1), n)


def expm1(x: Expr) -> Expr:
    """Half of it is found first, so that `2 ** n` never overflows."""
    limits = -(info(x).nmant + 4) * _LN2, (info(x).maxexp + 0.25) * _LN2
    n, r, high, low = _reduce(at_most(at_least(x, limits[0]), limits[1]))
    scale = power_of_two(n, -1)
    tail = muladd(r * r, polynomial(r, EXP_TAIL), low)
    half = muladd(scale, tail, muladd(scale, high, scale - 0.5))
    return unless_tiny(x, half + half)


def sinh(x: Expr) -> Expr:
    return unless_tiny(x, flipped(_hyperbolic(magnitude(x), odd=True), sign_bit(x)))


def cosh(x: Expr) -> Expr:
    return _hyperbolic(magnitude(x), odd=False)


def tanh(x: Expr) -> Expr:
    """`h / (1 - h)` for `h = (1 - exp(-2|x|)) / 2`, which loses nothing near zero."""
    a = at_most(magnitude(x), math.ceil((info(x).nmant + 4) * _LN2 / 2))
    (whole, field), (high, low) = nearest(a, -2 / _LN2, bias(x)), LN2[x.dtype.bits]
    s, scale = muladd(whole, low / 2, muladd(whole, high / 2, a)), with_exponent(field)
    h = muladd(muladd(polynomial(s, _TANH_TAIL), s * s, s), scale, muladd(scale, -0.5, 0.5))
    size = h / (h.like(1) - h)
    if x.dtype.bits == 64:  # which would be 3 steps off, once in a million
        size = muladd(h, size, h)
    return flipped(size, sign_bit(x))


def sigmoid(x: Expr) -> Expr:
    """From `exp(-|x|)`, which cannot overflow."""
    e = exp(-magnitude(x))
    below, lost = ordered_sum(x.like(1), e)
    ratio = select(x < 0, e, 1) / below
    return muladd(-ratio, lost, ratio)


def erf(x: Expr) -> Expr:
    """An odd polynomial below 1, and above it 1 less the `exp` of another."""
    a = at_most(magnitude(x), {32: 4, 64: 6}[x.dtype.bits])
    near = muladd(a, polynomial(a * a, ERF_NEAR), a)
    n, r, _, _ = _reduce(polynomial(a - 1, ERF_FAR))
    far = muladd(-_series(r), power_of_two(n), 1)
    return flipped(select(a >= 1, far, near), sign_bit(x))


def _hyperbolic(a: Expr, odd: bool) -> Expr:
    """By the sum formula, from `n * ln(2)` and `r`. A quarter is found, which cannot overflow."""
    n, r, high, low = _reduce(at_most(a, (info(a).maxexp + 1.25) * _LN2))
    up = power_of_two(n, -3)
    inverse = a.like(2.0**-6).bitcast("u") + a.like(1).bitcast("u")  # exponents add, as logarithms
    down = (inverse - op("lesser", up, a.like(2.0**60)).bitcast("u")).bitcast("f")
    same, other = (up - down, up + down) if odd else (up + down, up - down)
    square, tail = r * r, EXP_TAIL[a.dtype.bits]
    cosh_tail = square * horner(square, tail[::2])
    sinh_tail = muladd(square * r, horner(square, tail[1::2]), low)
    return (muladd(other, high, same) + muladd(same, cosh_tail, other * sinh_tail)) * 4


def _clamped(x: Expr, unit: float) -> Expr:
    """Beyond these limits, `2 ** (x / unit)` is 0 or infinity already."""
    lowest = math.floor((info(x).minexp - info(x).nmant - 2) * unit)
    return at_most(at_least(x, lowest), math.ceil((info(x).maxexp + 0.25) * unit))


def _reduce(x: Expr, plus: int = 0) -> tuple[Expr, Expr, Expr, Expr]:
    """`n + plus` and `r`, where `x = n * ln(2) + r` and `|r| <= ln(2) / 2`; then `r` in parts."""
    whole, n = nearest(x, 1 / _LN2, plus)
    high, low = LN2[x.dtype.bits]
    exact = muladd(whole, -high, x)
    return n, muladd(whole, -low, exact), exact, whole * -low


def _series(r: Expr) -> Expr:
    return muladd(muladd(polynomial(r, EXP_TAIL), r, 1), r, 1)


def _scaled(x: Expr, fields: Expr) -> Expr:
    """`x` times two normal powers of two, whose exponent fields add up to `fields`.

    The last product alone rounds.
    """
    half = fields >> 1
    return x * with_exponent(half) * with_exponent(fields - half)
