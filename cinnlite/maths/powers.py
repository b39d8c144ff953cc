"""Powers and roots of floats."""

from __future__ import annotations

import math

from cinnlite.ir.dtype import FLOAT32, FLOAT64
from cinnlite.ir.expr import Call, Expr, constant_value, muladd, op, select
from cinnlite.maths import exact, logarithm
from cinnlite.maths.coefficients import CBRT_GUESS, LN2, POW_TAIL, TWO_THIRDS
from cinnlite.maths.exponential import exp_of_pair
from cinnlite.maths.floats import (
    Pair,
    as_float,
    at_least,
    at_most,
    bias,
    exact_product,
    flipped,
    horner,
    info,
    is_outside,
    leading_bits,
    magnitude,
    nearest,
    ordered_sum,
    polynomial,
    power_of_two,
    rarely,
    residual,
    sign_bit,
)

#: The greatest power that is made by products: a whole one, and one that has a half.
MAX_MULTIPLIED, MAX_WITH_ROOT = 64, 4.5


def rsqrt(x: Expr) -> Expr:
    return x.like(1) / op("sqrt", x)


def cbrt(x: Expr) -> Expr:
    """A guess so short that its cube is exact, times the series of `(1 + t) ** (1/3)`."""
    a, width = magnitude(x), info(x).nmant
    is_small = a < float(info(x).tiny)
    bits = (a * select(is_small, x.like(2.0 ** (3 * width)), 1)).bitcast("u")
    _, n = nearest(as_float(bits >> width, less=bias(x)), 1 / 3)
    m = (bits - (n + n + n << width)).bitcast("f")  # from 1/2 to 4
    guess = leading_bits(polynomial(m, CBRT_GUESS), (width + 1) // 3)
    cube = guess * guess * guess
    t = (m - cube) / cube
    root = muladd(guess * t, horner(t, [1 / 3, -1 / 9, 5 / 81, -10 / 243]), guess)
    root = root * power_of_two(n) * select(is_small, x.like(2.0**-width), 1)
    least = float(info(x).smallest_subnormal)
    return select(is_outside(a, least), x, flipped(root, sign_bit(x)))


def hypot(x: Expr, y: Expr) -> Expr:
    total = muladd(x, x, y * y)
    out_of_range = is_outside(total, float(info(x).tiny / info(x).eps)) & (x.ne(0) | y.ne(0))
    return rarely(out_of_range, op("hypot", x, y), op("sqrt", total))


def power(x: Expr, y: Expr) -> Expr:
    """`x ** y`, by products where a constant `y` lets those hold the bound."""
    known = constant_value(y)
    short = {1: x, 2: x * x, 3: x * x * x, 0.5: op("sqrt", x), -1: x.like(1) / x, 0: x.like(1)}
    if known in short:
        return short[known]
    if x.dtype == FLOAT32 and known in range(-MAX_MULTIPLIED, MAX_MULTIPLIED + 1):
        whole = exact.repeated_product(x.cast(FLOAT64), abs(int(known)))
        return (whole if known > 0 else whole.like(1) / whole).cast(FLOAT32)
    return Call(x.dtype, general_power, (x, y))


def general_power(x: Expr, y: Expr) -> Expr:
    """`exp(y * log|x|)`, with the product in twice the precision, and then the sign."""
    known = constant_value(y) or math.inf
    if abs(known) <= {0: MAX_MULTIPLIED, 0.5: MAX_WITH_ROOT}.get(known % 1, 0):
        return _by_products(x, known)
    a, limit = magnitude(x), 2.0 ** (info(x).nmant + 14)  # past it, only 1 has a finite power
    bounded = at_most(at_least(y, -limit), limit)
    log, log_lost = _long_log(a)
    product, lost = exact_product(log, bounded)
    size = select(a.eq(1), 1, exp_of_pair(product, muladd(bounded, log_lost, lost)))
    of_zero = select(y > 0, 0, select(y < 0, math.inf, y + 1))
    size = rarely(logarithm.is_special(a), rarely(a.ne(0), op("pow", a, y), of_zero), size)
    is_whole = op("floor", y).eq(y)
    is_odd = is_whole & op("floor", y * 0.5).ne(y * 0.5)
    signed = flipped(size, select(is_odd, sign_bit(x), 0))
    return select(~is_whole & (x < 0) & (x > -math.inf), math.nan, signed)


def _by_products(x: Expr, y: float) -> Expr:
    """A whole power, perhaps times a square root, in twice the precision."""
    a, (whole, half) = magnitude(x), divmod(abs(y), 1)
    power: tuple[Expr, Expr | None] | None = None
    for bit in f"{int(whole):b}".lstrip("0"):
        power = _long_product(power, power) if power else None
        if bit == "1":
            power = _long_product(power, (x, None)) if power else (x, None)
    if half:
        root = op("sqrt", x)
        long_root = root, residual(-root, root, x) / (root + root)
        power = _long_product(power, long_root) if power else long_root
    assert power
    size, lost = power[0], x.like(0) if power[1] is None else power[1]
    if y < 0:
        inverse = x.like(1) / size
        size, lost = inverse, muladd(-inverse, lost, residual(-inverse, size, x.like(1))) * inverse
    # Beyond these, what a product loses could underflow, or a part of it overflow.
    most = 2.0 ** ((bias(x) - info(x).nmant - 10) // max(abs(y), 1))
    is_extreme = (a > most) | ((a < 1 / most) & a.ne(0))
    usual = select(a.eq(0), magnitude(size) if half else size, size + lost)
    return rarely(is_extreme, op("pow", x, x.like(y)), usual)


def _long_product(a: tuple[Expr, Expr | None], b: tuple[Expr, Expr | None]) -> Pair:
    """Each is a float and what that has lost, if anything."""
    product, lost = exact_product(a[0], b[0])
    for other, own in (b[0], a[1]), (a[0], b[1]):
        lost = lost if own is None else muladd(own, other, lost)
    return product, lost


def _long_log(x: Expr) -> Pair:
    """`k * ln(2) + 2 * s + 2/3 * s**3 + ...`, with the first three terms in twice the precision."""
    k, m = logarithm.split(x)
    f, below = m - 1, m + 1
    inverse = x.like(1) / below
    s = f * inverse
    s_lost = muladd(-s, m - (below - 1), residual(-s, below, f)) * inverse
    square, square_lost = exact_product(s, s)
    cube, cube_lost = exact_product(square, s)
    (high, low), (thirds, thirds_lost) = LN2[x.dtype.bits], TWO_THIRDS[x.dtype.bits]
    term, rest = exact_product(cube, thirds)
    rest = muladd(muladd(square_lost, s, cube_lost), thirds, muladd(k, low, rest))
    rest = muladd(s_lost + s_lost, muladd(square, square, square) + 1, rest)
    total, lost = ordered_sum(k * high, s + s)
    total, also_lost = ordered_sum(total, term)
    tail = muladd(square, polynomial(square, POW_TAIL), thirds_lost)
    return ordered_sum(total, muladd(cube, tail, rest + (lost + also_lost)))
