"""Primitives in terms of others, for the targets that have no instruction for them."""

from __future__ import annotations

from typing import Any

from cinnlite.ir.expr import Expr, Op, broadcast, constant_value, op, select
from cinnlite.ir.narrow import FORMATS
from cinnlite.maths import narrowing
from cinnlite.maths.floats import Pair, copysign, info, leading_bits, magnitude


def unfused(node: Op) -> Expr:
    a, b, c = node.operands
    return a * b + c


def residual(node: Op) -> Expr:
    """Dekker's product: halves of floats multiply exactly."""
    a, b, c = node.operands
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return (a * b + c) + ((a1 * b1 - a * b) + a1 * b2 + a2 * b1 + a2 * b2)


def rounded(node: Op) -> Expr:
    (x,) = node.operands
    a, magic = magnitude(x), 2.0 ** info(x).nmant  # from it on, every float is whole
    size = select(a < magic, a + magic - magic, a)
    if node.name == "rint":
        return copysign(size, x)
    if node.name == "trunc":
        return copysign(select(size > a, size - 1, size), x)
    whole = copysign(size, x)
    if node.name == "floor":
        return select(whole > x, whole - 1, whole)
    return copysign(select(whole < x, whole + 1, whole), x)


def shifted(node: Op) -> Expr:
    """A shift by a constant for each bit of the count."""
    x, count = node.operands
    for bit in range(x.dtype.bits.bit_length() - 1):
        x = select((count & 1 << bit).eq(0), x, op(node.name, x, x.like(1 << bit)))
    return x


def compared(node: Op) -> Expr:
    """The answer is the borrow out of a subtraction, spread over its lane."""
    bias = 2**63 * (node.operands[0].dtype.kind == "i")
    a, b = (x.bitcast("u") ^ bias if bias else x.bitcast("u") for x in node.operands)
    if node.name in ("eq", "ne"):
        top = a - b | b - a
    else:
        a, b = (b, a) if node.name in ("le", "greater") else (a, b)
        top = ~a & b | ~(a ^ b) & a - b
    mask = (-(top >> 63)).bitcast("b")
    if node.name in ("lesser", "greater"):
        return select(mask, *node.operands)
    return ~mask if node.name in ("eq", "le") else mask


def overflows(node: Op) -> Expr:
    """A wrapped product is a multiple of 2**64 from the true one, and a float is near that."""
    a, b = node.operands
    if node.name != "mul_overflows":
        signs = (a ^ a + b) & (b ^ a + b) if node.name == "add_overflows" else (a ^ b) & (a ^ a - b)
        return signs < 0
    for x, factor in (a, b), (b, a):
        if (k := constant_value(factor) or 0) > 0:
            return (x > (2**63 - 1) // k) | (x < -(2**63 // k))
    x, y, wrapped = (_as_float(value) for value in (a, b, a * b))
    return magnitude(wrapped - x * y) > 2.0**62


def _as_float(value: Expr) -> Expr:
    return value.cast(value.dtype.with_kind("f"))


def roomier(node: Op) -> Expr:
    """In lanes of 16 bits, or in wider ones where that makes a vector of 64."""
    narrow = node.operands[0].dtype
    wide = narrow._replace(bits=max(16, 64 // narrow.lanes))
    return op(node.name, *(operand.cast(wide) for operand in node.operands)).cast(node.dtype)


def divided_by_constant(node: Op) -> Expr:
    """Granlund and Montgomery's way: the high half of a product with the scaled inverse."""
    a, divisor = node.operands[0], int(constant_value(node.operands[1]))
    if abs(divisor) == 1:
        return a * divisor
    (size, sign), digits = _size_and_sign(a), (abs(divisor) - 1).bit_length()
    factor = 2**64 * (2**digits - abs(divisor)) // abs(divisor) + 1
    high = _high_product(size, size.like(factor % 2**32), size.like(factor >> 32))
    quotient = _signed((high + (size - high >> 1) >> digits - 1).bitcast(a.dtype.kind), sign)
    return quotient if divisor > 0 else -quotient


def divided_by_uniform(node: Op) -> Expr:
    """With `m = (2**64 - 1) // d`, the high half of `a * m` is the quotient or one too small.

    All lanes have one `d`, so `m` takes one division, which the C compiler moves out of the loop.
    """
    (size, sign), (d, its_sign) = map(_size_and_sign, (node.operands[0], node.operands[1].args[0]))
    m = d.like(2**64 - 1) / d
    low, high, divisor = (broadcast(x, size.dtype) for x in (m, m >> 32, d))
    quotient = _high_product(size, low, high)
    quotient = select(size - quotient * divisor < divisor, quotient, quotient + 1)
    if sign is not None and its_sign is not None:
        sign ^= broadcast(its_sign, sign.dtype)
    return _signed(quotient.bitcast(node.dtype.kind), sign)


def _size_and_sign(a: Any) -> tuple[Expr, Expr | None]:
    """Its magnitude as an unsigned integer and, if it has a sign, -1 or 0."""
    sign = select(a < 0, a.like(-1), 0) if a.dtype.kind == "i" else None
    return _signed(a, sign).bitcast("u"), sign


def _signed(a: Expr, sign: Expr | None) -> Expr:
    return a if sign is None else (a ^ sign) - sign


def float64_from_int64(node: Op) -> Expr:
    """Each half becomes the mantissa of a float, and only their sum rounds."""
    bits, bias = node.operands[0].bitcast("u"), 2**31 * (node.operands[0].dtype.kind == "i")
    like = bits.bitcast("f").like
    high = (bits >> 32 ^ like(2.0**84 + bias * 2.0**32).bitcast("u")).bitcast("f")
    low = (bits & 2**32 - 1 | like(2.0**52).bitcast("u")).bitcast("f")
    return high - (2.0**84 + bias * 2.0**32 + 2.0**52) + low


def from_half(node: Op) -> Expr:
    return narrowing.decode(node.operands[0].cast(node.dtype.with_kind("u")), FORMATS["float16"])


def to_half(node: Op) -> Expr:
    return narrowing.encode(node.operands[0], FORMATS["float16"]).cast(node.dtype)


def _high_product(x: Expr, *halves: Expr) -> Expr:
    """With the factor whose low and high `halves` are given."""
    (low, cross), (other, high) = ([op("mul_halves", a, b) for b in halves] for a in (x, x >> 32))
    middle = other + (low >> 32)
    return high + (middle >> 32) + (cross + (middle & 2**32 - 1) >> 32)


def _halves(x: Expr) -> Pair:
    count = (info(x).nmant + 1) // 2
    high = leading_bits((x.bitcast("u") + (1 << info(x).nmant - count)).bitcast("f"), count)
    return high, x - high
