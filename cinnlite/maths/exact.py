"""The operations with one right answer, as NumPy gives it. Operands share a dtype."""

from __future__ import annotations

import math

from cinnlite.ir.dtype import BOOL, FLOAT32, INT32, UINT8, UINT32, DType
from cinnlite.ir.expr import Const, Expr, const, constant_value, from_parts, op, parts, select
from cinnlite.maths import floats, narrowing


def isnan(x: Expr) -> Expr:
    return x.ne(x) if x.dtype.is_float else const(False, BOOL)


def isinf(x: Expr) -> Expr:
    return floats.magnitude(x).eq(math.inf) if x.dtype.is_float else const(False, BOOL)


def isfinite(x: Expr) -> Expr:
    return floats.magnitude(x) < math.inf if x.dtype.is_float else const(True, BOOL)


def absolute(x: Expr) -> Expr:
    if x.dtype.is_float:
        return floats.magnitude(x)
    return select(x < 0, -x, x) if x.dtype.kind == "i" else x


def maximum(a: Expr, b: Expr) -> Expr:
    return a | b if a.dtype.is_bool else select(isnan(a), a, op("greater", a, b))


def minimum(a: Expr, b: Expr) -> Expr:
    return a & b if a.dtype.is_bool else select(isnan(a), a, op("lesser", a, b))


def less(a: Expr, b: Expr) -> Expr:
    return ~a & b if a.dtype.is_bool else a < b


def less_equal(a: Expr, b: Expr) -> Expr:
    return ~a | b if a.dtype.is_bool else a <= b


def equal(a: Expr, b: Expr) -> Expr:
    return ~(a ^ b) if a.dtype.is_bool else a.eq(b)


def convert(x: Expr, dtype: DType) -> Expr:
    """`astype`. A float saturates in 32 and 64 bits, and goes through int32 to narrower types."""
    if x.dtype == dtype:
        return x
    if x.dtype.is_complex or dtype.is_complex:
        real, imag = parts(x) if x.dtype.is_complex else (x, const(0, dtype.part))
        if dtype.is_complex:
            return from_parts(convert(real, dtype.part), convert(imag, dtype.part))
        return real.ne(0) | imag.ne(0) if dtype.is_bool else convert(real, dtype)
    if x.dtype.is_narrow:
        return convert(
            const(x.value, FLOAT32) if isinstance(x, Const) else narrowing.widen(x), dtype
        )
    if dtype.is_narrow:
        if isinstance(x, Const) and (x.dtype.is_float or abs(x.value) < 2**53):
            return const(x.value, dtype)
        return narrowing.narrow(narrowing.sticky_float32(x), dtype)
    if dtype.is_bool and not x.dtype.is_bool:
        return const(x.value != 0, BOOL) if isinstance(x, Const) else x.ne(0)
    if x.dtype.is_float and dtype.is_float and isinstance(x, Const):
        return const(x.value, dtype)
    if not (x.dtype.is_float and dtype.is_integer):
        return x.cast(dtype)
    if dtype.bits < 32:
        return convert(x, INT32).cast(dtype)
    low, high = dtype.limits
    above = x >= float(high + 1)
    clamped = op("greater", select(x < float(high + 1), x, 0), x.like(low))  # NaN becomes 0
    return select(above, high, clamped.cast(dtype))


def computable(x: Expr) -> Expr:
    """A narrow float as float32, and any other value as it is."""
    return convert(x, FLOAT32) if x.dtype.is_narrow else x


def reinterpreted(x: Expr, dtype: DType) -> Expr:
    """A bool is the byte 0 or 1, and any byte but 0 is true."""
    if x.dtype == dtype:
        return x
    if x.dtype.is_complex:  # the real part comes first in memory, and so is the low half
        low, high = (part.bitcast("u").cast(DType("u", 64)) for part in parts(x))
        return (high << 32 | low).bitcast(dtype.kind)
    bits = x.cast(UINT8) if x.dtype.is_bool else x.bitcast("u")
    if dtype.is_complex:
        return from_parts(*(half.cast(UINT32).bitcast("f") for half in (bits, bits >> 32)))
    return bits.ne(0) if dtype.is_bool else bits.bitcast(dtype.kind)


def left_shift(a: Expr, count: Expr) -> Expr:
    bits = a.dtype.bits
    if (known := constant_value(count)) is not None:
        return a << count if 0 <= known < bits else a.like(0)
    return select(count.bitcast("u") < bits, a << (count & bits - 1), 0)


def right_shift(a: Expr, count: Expr) -> Expr:
    bits = a.dtype.bits
    overshot = a >> bits - 1 if a.dtype.kind == "i" else a.like(0)
    if (known := constant_value(count)) is not None:
        return a >> count if 0 <= known < bits else overshot
    return select(count.bitcast("u") < bits, a >> (count & bits - 1), overshot)


def logical_right_shift(a: Expr, count: Expr) -> Expr:
    return right_shift(a.bitcast("u"), count.bitcast("u")).bitcast(a.dtype.kind)


def count_ones(x: Expr) -> Expr:
    """Sums of neighbouring fields, each twice as wide as the last."""
    bits = x.bitcast("u")
    each_byte = (1 << x.dtype.bits) // 255
    bits = bits - (bits >> 1 & 0x55 * each_byte)
    bits = (bits & 0x33 * each_byte) + (bits >> 2 & 0x33 * each_byte)
    bits = bits + (bits >> 4) & 0x0F * each_byte
    for step in range(3, x.dtype.bits.bit_length() - 1):
        bits = bits + (bits >> (1 << step))
    return (bits & 0x7F).bitcast(x.dtype.kind)


def count_leading_zeros(x: Expr) -> Expr:
    bits = x.bitcast("u")
    for step in range(x.dtype.bits.bit_length() - 1):
        bits = bits | bits >> (1 << step)
    return count_ones(~bits).bitcast(x.dtype.kind)


def round_away(x: Expr) -> Expr:
    """To nearest, with ties away from zero. What is added is just under a half."""
    return op("trunc", x + floats.copysign(x.like(0.5 - float(floats.info(x).epsneg) / 2), x))


def repeated_product(x: Expr, count: int) -> Expr:
    """`x ** count` by squaring."""
    if count < 2:
        return x if count else x.like(1)
    half = repeated_product(x * x, count // 2)
    return half * x if count % 2 else half


def integer_power(base: Expr, exponent: Expr) -> Expr:
    if (known := constant_value(exponent)) is not None:
        return repeated_product(base, known)
    result = op("power", base.bitcast("u"), exponent.bitcast("u")).bitcast(base.dtype.kind)
    if base.dtype.kind == "i":
        return select((exponent < 0) & base.ne(1) & base.ne(-1), 0, result)
    return result
