"""Quotients and remainders, with no faults: an integer over 0 gives 0, and overflow wraps.

A division of floats that must stay exact is inside a `Call`, where `fast_math` does not look.
"""

from __future__ import annotations

from cinnlite.ir.dtype import BOOL, FLOAT32, FLOAT64, INT16, INT32
from cinnlite.ir.expr import Call, Expr, const, constant_value, muladd, op, select
from cinnlite.maths.floats import copysign, info, magnitude, rarely, residual


def toward_zero(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """C's quotient and remainder."""
    if a.dtype.is_float:
        return Call(a.dtype, truncated_quotient, (a, b)), Call(a.dtype, fmod, (a, b))
    known = constant_value(b)
    zero = b.eq(0) if known is None else const(known == 0, BOOL)
    minus_one = b.eq(-1) if known is None and a.dtype.kind == "i" else const(known == -1, BOOL)
    divisor = select(zero | minus_one, 1, b)
    quotient = _quotient(a, divisor)
    return select(zero, 0, select(minus_one, -a, quotient)), a - quotient * divisor


def downward(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Python's `divmod`."""
    if a.dtype.is_float:
        return Call(a.dtype, floored_quotient, (a, b)), Call(a.dtype, floored_rest, (a, b))
    known = constant_value(b)
    if known is not None and known > 0 and known & known - 1 == 0:
        return a >> known.bit_length() - 1, a & known - 1
    if a.dtype == INT32 and 2**10 <= (known or 0) < 2**30:
        return _by_estimate(a, known)
    quotient, rest = toward_zero(a, b)
    if a.dtype.kind == "u":
        return quotient, rest
    round_down = rest < 0 if known is not None and known > 0 else rest.ne(0) & (rest ^ b < 0)
    return select(round_down, quotient - 1, quotient), select(round_down, rest + b, rest)


def fmod(a: Expr, b: Expr) -> Expr:
    """While the quotient is a whole number that a float holds, it is right or one too large."""
    x, y, limit = magnitude(a), magnitude(b), float(info(a).max) / 4
    quotient = op("floor", x / y)
    rest = residual(-quotient, y, x)
    rest = copysign(select(rest < 0, rest + y, rest), a)
    is_hard = (quotient >= 2.0 ** info(a).nmant) | (x + y > limit)
    return rarely(is_hard, op("fmod", a, b), rest)


def _by_estimate(a: Expr, divisor: int) -> tuple[Expr, Expr]:
    """A quotient below `2**21` is within 3/8 in float32, so the nearest is right or one over."""
    magic = const(1.5 * 2.0**23, FLOAT32)  # adding it rounds, and leaves the integer in the bits
    quotient = muladd(a.cast(FLOAT32), 1 / divisor, magic).bitcast("i") - magic.bitcast("i")
    rest = a - quotient * divisor
    return quotient + (rest >> 31), rest + (rest >> 31 & divisor)


def _quotient(a: Expr, b: Expr) -> Expr:
    is_known = constant_value(b) is not None
    if is_known and a.dtype.bits == 8:
        return (a.cast(INT16) / b.cast(INT16)).cast(a.dtype)
    if is_known or a.dtype.bits == 64:
        return a / b
    return Call(a.dtype, through_floats, (a, b))


def through_floats(a: Expr, b: Expr) -> Expr:
    """Processors divide vectors of floats, and one of twice the width gives the exact quotient."""
    wide = FLOAT64 if a.dtype.bits == 32 else FLOAT32
    quotient = a.cast(wide) / b.cast(wide)
    return quotient.cast(a.dtype if a.dtype.bits == 32 else INT32).cast(a.dtype)


def truncated_quotient(a: Expr, b: Expr) -> Expr:
    return op("trunc", a / b)


def floored_quotient(a: Expr, b: Expr) -> Expr:
    return _float_divmod(a, b)[0]


def floored_rest(a: Expr, b: Expr) -> Expr:
    return _float_divmod(a, b)[1]


def _float_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    rest = fmod(a, b)  # exact, with the sign of a
    round_down = rest.ne(0) & ((b < 0) ^ (rest < 0))
    nearly_whole = (a - rest) / b
    nearly_whole = select(round_down, nearly_whole - 1, nearly_whole)
    whole = op("floor", nearly_whole)
    whole = select(nearly_whole - whole > 0.5, whole + 1, whole)
    quotient = select(nearly_whole.eq(0), copysign(a.like(0), a / b), whole)
    rest = select(rest.eq(0), copysign(a.like(0), b), select(round_down, rest + b, rest))
    return select(b.eq(0), a / b, quotient), rest
