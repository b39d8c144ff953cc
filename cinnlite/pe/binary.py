"""The emitters of two operands.

With `axis=-1` shapes align on the right, as in NumPy. With another `axis`, the operand of lower
rank starts at that axis of the other.
"""

from __future__ import annotations

import operator

import numpy as np

from cinnlite.errors import DTypeError, user_line
from cinnlite.ir import expr, index
from cinnlite.ir.expr import Call, Expr, constant_value, nonnegative
from cinnlite.maths import complexes, division, exact, floats, powers, trigonometry
from cinnlite.pe.rows import binary, comparison

__all__ = [
    "add",
    "atan2",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "copysign",
    "divide",
    "equal",
    "floor_divide",
    "fmod",
    "greater",
    "greater_equal",
    "hypot",
    "left_shift",
    "less",
    "less_equal",
    "logical_and",
    "logical_or",
    "logical_right_shift",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "not_equal",
    "pow",
    "remainder",
    "right_shift",
    "subtract",
    "trunc_divide",
]


@binary(np.add, operator.add, on_complex=operator.add)
def add(x: Expr, y: Expr) -> Expr:
    """`x + y`."""
    return x | y if x.dtype.is_bool else x + y


@binary(np.subtract, operator.sub, on_complex=operator.sub)
def subtract(x: Expr, y: Expr) -> Expr:
    """`x - y`."""
    return x - y


@binary(np.multiply, operator.mul, on_complex=complexes.multiply)
def multiply(x: Expr, y: Expr) -> Expr:
    """`x * y`."""
    return x & y if x.dtype.is_bool else x * y


@binary(np.divide, on_complex=complexes.divide)
def divide(x: Expr, y: Expr) -> Expr:
    """`x / y`, a float even for integers."""
    return x / y


@binary(np.floor_divide, operator.floordiv)
def floor_divide(x: Expr, y: Expr) -> Expr:
    """`x // y`. An integer divided by 0 gives 0."""
    return division.downward(x, y)[0]


@binary(np.mod, operator.mod)
def mod(x: Expr, y: Expr) -> Expr:
    """`x % y`, with the sign of `y`. An integer modulo 0 gives 0."""
    return division.downward(x, y)[1]


@binary(np.floor_divide)
def trunc_divide(x: Expr, y: Expr) -> Expr:
    """`x / y`, rounded toward zero. An integer divided by 0 gives 0."""
    return division.toward_zero(x, y)[0]


@binary(np.fmod)
def fmod(x: Expr, y: Expr) -> Expr:
    """The remainder with the sign of `x`. An integer modulo 0 gives 0."""
    return division.toward_zero(x, y)[1]


@binary(np.arctan2)
def atan2(x: Expr, y: Expr) -> Expr:
    """The angle whose tangent is `x / y`, from -pi to pi by the signs of the two."""
    return Call(x.dtype, trigonometry.atan2, (x, y))


@binary(np.hypot)
def hypot(x: Expr, y: Expr) -> Expr:
    """`sqrt(x * x + y * y)`, with no needless overflow."""
    return Call(x.dtype, powers.hypot, (x, y))


@binary(np.copysign)
def copysign(x: Expr, y: Expr) -> Expr:
    """The magnitude of `x` with the sign of `y`."""
    return floats.copysign(x, y)


@binary(
    np.power,
    lambda i, n: index.product([i] * n.offset) if n.constant in range(5) else None,
    on_complex=complexes.power,
)
def pow(x: Expr, y: Expr) -> Expr:
    """`x ** y`. Integer powers are exact and wrap."""
    if x.dtype.is_integer and (constant_value(y) or 0) < 0:
        raise DTypeError(
            f"{user_line()}: pow cannot raise {x.dtype} to the negative power {constant_value(y)}. "
            "Convert it to a float first, with .astype."
        )
    return powers.power(x, y) if x.dtype.is_float else exact.integer_power(x, y)


@binary(np.maximum, index.maximum)
def maximum(x: Expr, y: Expr) -> Expr:
    """The greater of the two, or NaN if either is."""
    return exact.maximum(x, y)


@binary(np.minimum, index.minimum)
def minimum(x: Expr, y: Expr) -> Expr:
    """The lesser of the two, or NaN if either is."""
    return exact.minimum(x, y)


@binary(np.bitwise_and)
def bitwise_and(x: Expr, y: Expr) -> Expr:
    """`x & y`."""
    return x & y


@binary(np.bitwise_or)
def bitwise_or(x: Expr, y: Expr) -> Expr:
    """`x | y`."""
    return x | y


@binary(np.bitwise_xor)
def bitwise_xor(x: Expr, y: Expr) -> Expr:
    """`x ^ y`."""
    return x ^ y


@binary(np.left_shift)
def left_shift(x: Expr, y: Expr) -> Expr:
    """`x << y`. A count outside the width gives 0."""
    return exact.left_shift(x, y)


@binary(np.right_shift)
def right_shift(x: Expr, y: Expr) -> Expr:
    """`x >> y`. A count outside the width gives 0, or -1 for a negative `x`."""
    return exact.right_shift(x, y)


@binary(np.right_shift)
def logical_right_shift(x: Expr, y: Expr) -> Expr:
    """`x >> y` on the bits of `x`, filling with zeros. A count outside the width gives 0."""
    return exact.logical_right_shift(x, y)


@binary(np.logical_and)
def logical_and(x: Expr, y: Expr) -> Expr:
    """Whether both are other than 0."""
    return x & y


@binary(np.logical_or)
def logical_or(x: Expr, y: Expr) -> Expr:
    """Whether either is other than 0."""
    return x | y


@binary(np.logical_xor)
def logical_xor(x: Expr, y: Expr) -> Expr:
    """Whether just one is other than 0."""
    return x ^ y


@comparison(lambda i, j: nonnegative(j - i - 1))
def less(x: Expr, y: Expr) -> Expr:
    """`x < y`."""
    return exact.less(x, y)


@comparison(lambda i, j: nonnegative(j - i))
def less_equal(x: Expr, y: Expr) -> Expr:
    """`x <= y`."""
    return exact.less_equal(x, y)


@comparison(lambda i, j: nonnegative(i - j - 1))
def greater(x: Expr, y: Expr) -> Expr:
    """`x > y`."""
    return exact.less(y, x)


@comparison(lambda i, j: nonnegative(i - j))
def greater_equal(x: Expr, y: Expr) -> Expr:
    """`x >= y`."""
    return exact.less_equal(y, x)


@comparison(expr.equal, on_complex=complexes.equal)
def equal(x: Expr, y: Expr) -> Expr:
    """`x == y`."""
    return exact.equal(x, y)


@comparison(lambda i, j: ~expr.equal(i, j), on_complex=lambda z, w: ~complexes.equal(z, w))
def not_equal(x: Expr, y: Expr) -> Expr:
    """`x != y`."""
    return ~exact.equal(x, y)


remainder = mod
