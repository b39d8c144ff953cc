"""Conversions between float32 and the narrow floats, on codes that are held in 32 bits."""

from __future__ import annotations

import math

from cinnlite.ir.dtype import FLOAT32, FLOAT64, UINT32, DType
from cinnlite.ir.expr import Expr, op, select
from cinnlite.ir.narrow import FORMATS, Format, Tapered
from cinnlite.maths.floats import flipped, magnitude

_MANTISSA, _BIAS = 23, 127
_EXPONENT = 0xFF << _MANTISSA


def widen(x: Expr) -> Expr:
    """A narrow float as float32, exactly."""
    format, code = FORMATS[x.dtype.kind], x.bitcast("u")
    if format.name == "float16":
        return op("from_half", code, dtype=FLOAT32)
    if format.bias == _BIAS:
        return (code.cast(UINT32) << 16).bitcast("f")
    return (_decode_tapered if isinstance(format, Tapered) else decode)(code.cast(UINT32), format)


def narrow(x: Expr, dtype: DType) -> Expr:
    """A float32, rounded."""
    format = FORMATS[dtype.kind]
    if format.name == "float16":
        return op("to_half", x, dtype=dtype.storage).bitcast(dtype.kind)
    if format.bias == _BIAS:
        code = select(x.ne(x), format.nan, _shifted_to_even(x.bitcast("u"), 16))
    else:
        code = (_encode_tapered if isinstance(format, Tapered) else encode)(x, format)
    return code.cast(dtype.storage).bitcast(dtype.kind)


def sticky_float32(x: Expr) -> Expr:
    """A float32 that narrows as `x` would: where it is not exact, it is the odd neighbour."""
    if x.dtype.bits <= 16 or x.dtype == FLOAT32:
        return x.cast(FLOAT32)
    if x.dtype.is_integer and x.dtype.bits == 64:  # what float64 would lose, in one bit
        odd = x & ~0x7FF | select((x & 0x7FF).eq(0), 0, x.like(0x800))
        x = select(magnitude(x.cast(FLOAT64)) < 2.0**53, x, odd)
    bits, spare = x.cast(FLOAT64).bitcast("u"), (1 << 40) - 1  # 13 bits stay: 2 more than any has
    odd = (bits | (bits & spare) + spare) & ~spare
    return odd.bitcast("f").cast(FLOAT32)


def decode(code: Expr, format: Format) -> Expr:
    size, least = (code & format.sign - 1).bitcast("i"), 2.0 ** (1 - format.bias)
    bits = (size.bitcast("u") << _MANTISSA - format.mantissa) + (_BIAS - format.bias << _MANTISSA)
    normal = bits.bitcast("f")
    value = select(size < 1 << format.mantissa, normal + normal - least, normal)
    special = (bits | _EXPONENT).bitcast("f")
    return flipped(select(size < format.overflow, value, special), _sign_of(code, format))


def encode(x: Expr, format: Format) -> Expr:
    """Added to a power of two so large that its last bit is a step of the format, `x` rounds."""
    size = op("lesser", magnitude(x), x.like(float(format.sizes[-1])))  # a NaN overflows
    least, dropped = x.like(2.0 ** (1 - format.bias)), _MANTISSA - format.mantissa
    exponent = op("greater", size, least).bitcast("u") & _EXPONENT
    magic = exponent + (dropped << _MANTISSA)
    steps = (size + magic.bitcast("f")).bitcast("u") - magic
    code = steps + (exponent - least.bitcast("u") >> dropped)
    if format.nan != format.overflow:
        code = select(x.ne(x), format.nan, code)
    return code | _sign_code(x, format)


def _decode_tapered(code: Expr, format: Format) -> Expr:
    """After the prefix and the exponent's sign, the bits are `|exponent|` and a mantissa."""
    size = (code & format.sign - 1).bitcast("i")
    long = size & 0xF | 0x10
    short = select(size < 0x10, size & 7, size & 7 | 8)
    fields = select(
        size < 0x20, short, select(size < 0x40, long, select(size < 0x60, long << 1, long << 2))
    )
    is_small = select(size < 0x20, size >> 1 & size & 8, size & 0x10).ne(0)
    fields = select(is_small, fields - ((fields & ~7) << 1), fields)
    bits = (select(size < 8, size - 23 << 3, fields) << _MANTISSA - 3) + (_BIAS << _MANTISSA)
    value = select(size.eq(0), 0, select(size.eq(format.overflow), math.inf, bits.bitcast("f")))
    return select(code.eq(format.nan), math.nan, flipped(value, _sign_of(code, format)))


def _encode_tapered(x: Expr, format: Format) -> Expr:
    size = op("lesser", magnitude(x), x.like(float(format.sizes[format.overflow])))
    bits = op("greater", size, x.like(2.0**-22)).bitcast("i") - (_BIAS << _MANTISSA)
    far = _distance(bits)
    half = select(far < 8, select(far < 4, far.like(1), 2), select(far < 16, far.like(4), 8))
    half = half << _MANTISSA - 4
    bits = bits + half & -(half + half)
    far, fraction = _distance(bits), bits >> _MANTISSA - 3 & 7
    fields = far << 3 | fraction
    long = select(
        far < 4, fields + 0x10, select(far < 8, (fields >> 1) + 0x30, (fields >> 2) + 0x50)
    )
    code = select(far < 2, fields + 8 + (bits >> 31 & 8), long + (bits >> 31 & 0x10))
    code = select(far < 16, code, far.like(23) - far).bitcast("u") | _sign_code(x, format)
    return select(x.ne(x), format.nan, select(size < 2.0**-23, 0, code))


def _distance(unbiased: Expr) -> Expr:
    """The magnitude of the exponent."""
    exponent = unbiased >> _MANTISSA
    return op("greater", exponent, -exponent)


def _shifted_to_even(bits: Expr, count: int) -> Expr:
    return bits + (bits >> count & 1) + ((1 << count - 1) - 1) >> count


def _sign_of(code: Expr, format: Format) -> Expr:
    return (code & format.sign) << 32 - format.bits


def _sign_code(x: Expr, format: Format) -> Expr:
    return x.bitcast("u") >> 32 - format.bits & format.sign
