"""The emitters of one operand."""

from __future__ import annotations

import numpy as np

from cinnlite.ir import index
from cinnlite.ir.expr import Call, Expr, op
from cinnlite.maths import exact, exponential
from cinnlite.pe import scalars, tables
from cinnlite.pe.rows import unary
from cinnlite.pe.scalars import *  # noqa: F403
from cinnlite.pe.tables import *  # noqa: F403

__all__ = [
    *scalars.__all__,
    *tables.__all__,
    "abs",
    "bitwise_not",
    "exp",
    "identity",
    "invert",
    "negative",
    "sqrt",
    "tanh",
]


@unary(np.absolute, lambda i: i)  # the rule of a ufunc that keeps every dtype
def identity(x: Expr) -> Expr:
    """`+x`."""
    return x


@unary(np.negative, lambda i: -i)
def negative(x: Expr) -> Expr:
    """`-x`."""
    return -x


@unary(np.absolute, lambda i: index.maximum(i, -i))
def abs(x: Expr) -> Expr:
    """The magnitude. That of the least signed integer wraps to itself."""
    return exact.absolute(x)


@unary(np.invert)
def bitwise_not(x: Expr) -> Expr:
    """`~x`."""
    return ~x


@unary(np.sqrt)
def sqrt(x: Expr) -> Expr:
    """The square root, correctly rounded."""
    return op("sqrt", x)


@unary(np.exp)
def exp(x: Expr) -> Expr:
    """e to the power `x`."""
    return Call(x.dtype, exponential.exp, (x,))


@unary(np.tanh)
def tanh(x: Expr) -> Expr:
    """The hyperbolic tangent."""
    return Call(x.dtype, exponential.tanh, (x,))


invert = bitwise_not
