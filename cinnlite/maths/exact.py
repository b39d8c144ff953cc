"""The operations with one right answer, as NumPy gives it. Operands share a dtype."""

from __future__ import annotations

from cinnlite.ir.dtype import BOOL, INT32, DType
from cinnlite.ir.expr import Const, Expr, const, constant_value, op, select


def isnan(x: Expr) -> Expr:
    return x.ne(x) if x.dtype.is_float else const(False, BOOL)


def absolute(x: Expr) -> Expr:
    if x.dtype.is_float:
        return (x.bitcast("u") & _sign_bit(x) - 1).bitcast("f")
    return select(x < 0, -x, x) if x.dtype.kind == "i" else x


def copysign(magnitude: Expr, sign: Expr) -> Expr:
    return (absolute(magnitude).bitcast("u") | sign.bitcast("u") & _sign_bit(sign)).bitcast("f")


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


def floor_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Python's `divmod`, with no faults: an integer over 0 gives 0, and overflow wraps."""
    if a.dtype.is_float:
        return _float_divmod(a, b)
    signed, known = a.dtype.kind == "i", constant_value(b)
    if known is not None and known > 0 and known & known - 1 == 0:
        return a >> known.bit_length() - 1, a & known - 1
    zero = b.eq(0) if known is None else const(known == 0, BOOL)
    minus_one = b.eq(-1) if known is None and signed else const(known == -1, BOOL)
    divisor = select(zero | minus_one, 1, b)
    quotient = a / divisor
    rest = a - quotient * divisor
    if signed:
        round_down = rest < 0 if known is not None and known > 0 else rest.ne(0) & (rest ^ b < 0)
        quotient = select(minus_one, -a, select(round_down, quotient - 1, quotient))
        rest = select(round_down, rest + b, rest)
    return select(zero, 0, quotient), rest


def power(base: Expr, exponent: Expr) -> Expr:
    known = constant_value(exponent)
    if base.dtype.is_float:
        exact = {2: base * base, 0.5: op("sqrt", base), -1: base.like(1) / base}
        return exact[known] if known in exact else op("pow", base, exponent)
    result, square = base.like(1), base
    for bit in range(base.dtype.bits if known is None else known.bit_length()):
        if known is None:
            result = select((exponent >> bit & 1).ne(0), result * square, result)
        elif known >> bit & 1:
            result = square if isinstance(result, Const) and result.value == 1 else result * square
        square = square * square
    if known is None and base.dtype.kind == "i":
        return select((exponent < 0) & base.ne(1) & base.ne(-1), 0, result)
    return result


def _float_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    rest = op("fmod", a, b)  # exact, with the sign of a
    round_down = rest.ne(0) & ((b < 0) ^ (rest < 0))
    nearly_whole = (a - rest) / b
    nearly_whole = select(round_down, nearly_whole - 1, nearly_whole)
    whole = op("floor", nearly_whole)
    whole = select(nearly_whole - whole > 0.5, whole + 1, whole)
    quotient = select(nearly_whole.eq(0), copysign(a.like(0), a / b), whole)
    rest = select(rest.eq(0), copysign(a.like(0), b), select(round_down, rest + b, rest))
    return select(b.eq(0), a / b, quotient), rest


def _sign_bit(x: Expr) -> int:
    return 1 << x.dtype.bits - 1
