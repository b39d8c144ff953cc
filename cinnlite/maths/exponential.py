"""exp, and the functions made from it."""

from __future__ import annotations

import math

import numpy as np

from cinnlite.ir.expr import Expr, muladd, op
from cinnlite.maths.coefficients import EXP_TAIL, LN2
from cinnlite.maths.exact import absolute, copysign


def exp(x: Expr) -> Expr:
    info = np.finfo(x.dtype.numpy)
    # Beyond these the result is 0 or infinity already. A NaN passes through both.
    lowest = math.floor((info.minexp - info.nmant - 1) * math.log(2))
    highest = math.ceil(info.maxexp * math.log(2))
    n, r = _reduce(op("lesser", x.like(highest), op("greater", x.like(lowest), x)))
    # 2**n in two factors, each a normal number, so that the last product alone rounds.
    half = n >> 1
    series = muladd(muladd(_tail(r), r, 1), r, 1)
    return series * _power_of_two(half) * _power_of_two(n - half)


def tanh(x: Expr) -> Expr:
    """`-e / (e + 2)` for `e = exp(-2|x|) - 1`, which loses nothing near zero."""
    saturated = math.ceil((np.finfo(x.dtype.numpy).nmant + 4) * math.log(2) / 2)
    magnitude = op("lesser", x.like(saturated), absolute(x))
    n, r = _reduce(magnitude * -2)
    scale = _power_of_two(n)
    e = muladd(muladd(_tail(r), r * r, r), scale, scale - 1)
    return copysign(e / (e + 2), x)


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """`n` and `r` with `x = n * ln(2) + r` and `|r| <= ln(2) / 2`.

    Only the low bits of `n` count: those that a shift moves into an exponent field.
    """
    magic = 1.5 * 2.0 ** np.finfo(x.dtype.numpy).nmant  # adding it rounds to an integer
    shifted = muladd(x, 1 / math.log(2), magic)
    n = shifted - magic
    high, low = LN2[x.dtype.bits]
    return shifted.bitcast("u"), muladd(n, -low, muladd(n, -high, x))


def _tail(r: Expr) -> Expr:
    """`(exp(r) - 1 - r) / r**2`."""
    *lower, top = EXP_TAIL[r.dtype.bits]
    value = r.like(top)
    for coefficient in reversed(lower):
        value = muladd(value, r, coefficient)
    return value


def _power_of_two(n: Expr) -> Expr:
    info = np.finfo(n.dtype.with_kind("f").numpy)
    return (n + (info.maxexp - 1) << info.nmant).bitcast("f")
