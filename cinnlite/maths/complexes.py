"""The operations on complex numbers, part by part."""

from __future__ import annotations

import math

from cinnlite.errors import DTypeError, user_line
from cinnlite.ir.expr import Call, Expr, constant_value, from_parts, op, parts, select
from cinnlite.maths import exponential, powers, trigonometry
from cinnlite.maths.floats import info, magnitude, rarely


def real(z: Expr) -> Expr:
    return parts(z)[0]


def imag(z: Expr) -> Expr:
    return parts(z)[1]


def conjugate(z: Expr) -> Expr:
    return from_parts(real(z), -imag(z))


def absolute(z: Expr) -> Expr:
    return Call(z.dtype.part, powers.hypot, parts(z))


def equal(z: Expr, w: Expr) -> Expr:
    return real(z).eq(real(w)) & imag(z).eq(imag(w))


def multiply(z: Expr, w: Expr) -> Expr:
    (a, b), (c, d) = parts(z), parts(w)
    return from_parts(*(Call(a.dtype, dot, terms) for terms in ((a, c, -b, d), (a, d, b, c))))


def power(z: Expr, exponent: Expr) -> Expr:
    if tuple(map(constant_value, parts(exponent))) != (2, 0):
        raise DTypeError(
            f"{user_line()}: pow got {z.dtype}, for which it takes only the constant exponent 2. "
            "Multiply, or go through pe.exp."
        )
    return multiply(z, z)


def divide(z: Expr, w: Expr) -> Expr:
    """Smith's rule, on operands that are first moved away from the ends of the range."""
    (a, b, top_scale), (c, d, scale) = _moderate(z), _moderate(w)
    is_wide, is_zero = magnitude(c) >= magnitude(d), c.eq(0) & d.eq(0)
    major, minor = select(is_wide, c, d), select(is_wide, d, c)
    ratio = minor / major
    below = select(is_zero, 0, major + minor * ratio)
    above = (
        select(is_zero, a, select(is_wide, a + b * ratio, a * ratio + b)),
        select(is_zero, b, select(is_wide, b - a * ratio, b * ratio - a)),
    )
    return from_parts(*(part / below * (scale / top_scale) for part in above))


def exp(z: Expr) -> Expr:
    """Where `exp` of the real part would overflow, it is taken in two equal factors."""
    a, b = parts(z)
    is_large = a > (info(a).maxexp - 1) * math.log(2)
    size = Call(a.dtype, exponential.exp, (select(is_large, a * 0.5, a),))
    angle = select(a.eq(-math.inf) & ~(magnitude(b) < math.inf), 0, b)
    cosine, sine = (Call(a.dtype, f, (angle,)) for f in (trigonometry.cos, trigonometry.sin))
    x, y = (size * part * select(is_large, size, 1) for part in (cosine, sine))
    return from_parts(select(a.eq(math.inf) & x.ne(x), a, x), select(b.eq(0), b, y))


def dot(a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
    """`a * b + c * d`, again at half the size if a product alone may have overflowed."""
    total = a * b + c * d
    return rarely(magnitude(total).eq(math.inf), (a * 0.5 * b + c * 0.5 * d) * 2, total)


def _moderate(z: Expr) -> tuple[Expr, Expr, Expr]:
    """The parts of `z` times a power of two, and that power."""
    (a, b), facts = parts(z), info(real(z))
    size, eps = op("greater", magnitude(a), magnitude(b)), float(facts.eps)
    scale = select(size < float(facts.tiny) / eps, a.like(eps**-2), 1)
    scale = select(size > float(facts.max) / 4, 0.25, scale)
    return a * scale, b * scale, scale
