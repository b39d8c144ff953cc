"""sin, cos and tan, and their inverses."""

from __future__ import annotations

import math

from cinnlite.ir.expr import Expr, muladd, op, select
from cinnlite.maths.coefficients import (
    ASIN_TAIL,
    ATAN_TAIL,
    COS_TAIL,
    HALF_PI,
    QUARTER_PI,
    SIN_TAIL,
)
from cinnlite.maths.floats import (
    Pair,
    at_least,
    copysign,
    exact_product,
    flipped,
    horner,
    info,
    is_negative,
    magnitude,
    nearest,
    ordered_sum,
    polynomial,
    rarely,
    residual,
    sign_bit,
)

#: The greatest angle that is reduced here, and the least part of it that the reduction may leave.
#: The C library takes the others, whose reduction needs many more digits of pi.
_REACH = {32: (2.0**17, 2.0**-24), 64: (2.0**40, 2.0**-50)}
#: Slopes up to this are taken as they are: its angle is just over 1/2, where floats are coarser.
ATAN_REACH = 0.55


class _Angle:
    """`|x|` as `n` right angles and `r + lost`, which is within an eighth of a turn."""

    def __init__(self, x: Expr) -> None:
        a, (high, low), (most, least) = magnitude(x), HALF_PI[x.dtype.bits], _REACH[x.dtype.bits]
        whole, self.n = nearest(a, 2 / math.pi)
        exact = residual(whole, -high, a)
        self.r = r = muladd(whole, -low, exact)
        self.lost = muladd(whole, -low, exact - r)
        self.is_hard = op("lesser", magnitude(r), x.like(most * least)) < a * least
        self.is_odd = is_negative(self.n << x.dtype.bits - 1)
        self.sin_tail = muladd(r * r * r, polynomial(r * r, SIN_TAIL), self.lost)

    def sine_and_cosine(self) -> Pair:
        """Those of `r`."""
        r, square = self.r, self.r * self.r
        cos_tail = horner(square, [-0.5, *COS_TAIL[r.dtype.bits]])
        return r + self.sin_tail, muladd(square, cos_tail, -r * self.lost) + 1


def sin(x: Expr) -> Expr:
    angle = _Angle(x)
    sine, cosine = angle.sine_and_cosine()
    sign = sign_bit(angle.n << x.dtype.bits - 2 ^ x.bitcast("u"))
    return rarely(angle.is_hard, op("sin", x), flipped(select(angle.is_odd, cosine, sine), sign))


def cos(x: Expr) -> Expr:
    angle = _Angle(x)
    sine, cosine = angle.sine_and_cosine()
    sign = sign_bit(angle.n + 1 << x.dtype.bits - 2)
    return rarely(angle.is_hard, op("cos", x), flipped(select(angle.is_odd, sine, cosine), sign))


def tan(x: Expr) -> Expr:
    """The sine over the cosine, or the reverse, with each in twice the precision."""
    angle = _Angle(x)
    r, (square, square_lost) = angle.r, exact_product(angle.r, angle.r)
    head, lost = ordered_sum(x.like(1), square * -0.5)
    lost = muladd(square_lost, -0.5, muladd(-r, angle.lost, lost))
    cosine = ordered_sum(head, muladd(square * square, polynomial(square, COS_TAIL), lost))
    sine = ordered_sum(r, muladd(square * -0.5, angle.lost, angle.sin_tail))
    top, top_lost = (select(angle.is_odd, c, s) for s, c in zip(sine, cosine, strict=True))
    below, below_lost = (select(angle.is_odd, s, c) for s, c in zip(sine, cosine, strict=True))
    inverse = x.like(1) / below
    ratio = top * inverse
    rest = residual(-ratio, below, top) + muladd(-ratio, below_lost, top_lost)
    sign = sign_bit(angle.n << x.dtype.bits - 1 ^ x.bitcast("u"))
    return rarely(angle.is_hard, op("tan", x), flipped(muladd(rest, inverse, ratio), sign))


def asin(x: Expr) -> Expr:
    """Past 1/2, a right angle less twice the arcsine of `sqrt((1 - |x|) / 2)`."""
    is_far, square, root = _halved(x)
    t, eighths = select(is_far, root * -2, magnitude(x)), select(is_far, x.like(2), 0)
    return flipped(_turned(eighths, t, square, polynomial(square, ASIN_TAIL)), sign_bit(x))


def acos(x: Expr) -> Expr:
    is_far, square, root = _halved(x)
    t = select(is_far, flipped(root + root, sign_bit(x)), -x)
    eighths = select(is_far, select(x < 0, x.like(4), 0), 2)
    return _turned(eighths, t, square, polynomial(square, ASIN_TAIL))


def atan(x: Expr) -> Expr:
    eighths, top, below = _rotated(magnitude(x), x.like(1))
    return flipped(_arctangent(eighths, top / below), sign_bit(x))


def atan2(y: Expr, x: Expr) -> Expr:
    eighths, top, below = _rotated(magnitude(y), magnitude(x))
    tiny, size = float(info(x).tiny), magnitude(y) + magnitude(x)
    t = flipped(top / at_least(below, tiny), sign_bit(x))
    angle = copysign(_arctangent(select(is_negative(x), x.like(4) - eighths, eighths), t), y)
    return rarely(size.eq(math.inf) | (size < 4 * tiny) & (size > 0), op("atan2", y, x), angle)


def _halved(x: Expr) -> tuple[Expr, Expr, Expr]:
    a = magnitude(x)
    half = muladd(a, -0.5, 0.5)
    return a > 0.5, select(a > 0.5, half, x * x), op("sqrt", half)


def _rotated(y: Expr, x: Expr) -> tuple[Expr, Expr, Expr]:
    """A point of the first quadrant, turned back by 0, 1 or 2 eighths of a turn."""
    is_flat, is_steep = y <= x * ATAN_REACH, x < y * ATAN_REACH
    top = select(is_steep, 0, y) - select(is_flat, 0, x)
    below = select(is_flat, 0, y) + select(is_steep, 0, x)
    return select(is_flat, 0, y.like(1)) + select(is_steep, y.like(1), 0), top, below


def _arctangent(eighths: Expr, t: Expr) -> Expr:
    return _turned(eighths, t, t * t, polynomial(t * t, ATAN_TAIL))


def _turned(eighths: Expr, t: Expr, square: Expr, tail: Expr) -> Expr:
    """`eighths * pi / 4 + t + t * square * tail`."""
    high, low = QUARTER_PI[t.dtype.bits]
    total, lost = ordered_sum(eighths * high, t)
    return total + muladd(t * square, tail, muladd(eighths, low, lost))
