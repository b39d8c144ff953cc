"""exp, and the functions made from it."""

from __future__ import annotations

import math

from cinnlite.ir.expr import Expr, muladd, op, select
from cinnlite.maths.coefficients import ERF_FAR, ERF_NEAR, EXP2_TAIL, EXP_TAIL, LN2
from cinnlite.maths.floats import (
    at_least,
    at_most,
    copysign,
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
)

_LN2 = math.log(2)


def exp(x: Expr) -> Expr:
    n, r, _, _ = _reduce(_clamped(x, _LN2))
    return _scaled(_series(r), n)


def exp_of_pair(x: Expr, rest: Expr) -> Expr:
    """`exp(x + rest)`, so near to the truth that an exact result comes out exact."""
    n, _, high, low = _reduce(_clamped(x, _LN2))
    rest = low + at_most(at_least(rest, -0.01), 0.01)  # it is that large only past a limit
    r, (head, lost) = high + rest, ordered_sum(x.like(1), high)
    return _scaled(head + muladd(r * r, polynomial(r, EXP_TAIL), rest + lost), n)


def exp2(x: Expr) -> Expr:
    x = _clamped(x, 1)
    whole, n = nearest(x)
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
    """`-e / (e + 2)` for `e = exp(-2|x|) - 1`, which loses nothing near zero."""
    saturated = math.ceil((info(x).nmant + 4) * _LN2 / 2)
    n, r, _, _ = _reduce(at_most(magnitude(x), saturated) * -2)
    scale = power_of_two(n)
    e = muladd(muladd(polynomial(r, EXP_TAIL), r * r, r), scale, scale - 1)
    return copysign(e / (e + 2), x)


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


def _reduce(x: Expr) -> tuple[Expr, Expr, Expr, Expr]:
    """`n` and `r` with `x = n * ln(2) + r` and `|r| <= ln(2) / 2`, then `r` in two parts."""
    whole, n = nearest(x, 1 / _LN2)
    high, low = LN2[x.dtype.bits]
    exact = muladd(whole, -high, x)
    return n, muladd(whole, -low, exact), exact, whole * -low


def _series(r: Expr) -> Expr:
    return muladd(muladd(polynomial(r, EXP_TAIL), r, 1), r, 1)


def _scaled(x: Expr, n: Expr) -> Expr:
    """`x * 2 ** n` in two factors, each a normal number, so that the last product alone rounds."""
    half = n >> 1
    return x * power_of_two(half) * power_of_two(n - half)
