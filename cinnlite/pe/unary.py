"""The emitters of one operand that have one right answer."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cinnlite.ir import index
from cinnlite.ir.expr import Expr, op, parts, select
from cinnlite.lang.convert import as_choice
from cinnlite.lang.tensor import Value
from cinnlite.maths import complexes, exact, floats
from cinnlite.pe.rows import Unary, unary

__all__ = [
    "abs",
    "bitwise_not",
    "ceil",
    "clz",
    "conj",
    "floor",
    "identity",
    "imag",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "logical_not",
    "negative",
    "popc",
    "real",
    "round",
    "sign",
    "signbit",
    "trunc",
]

_KEEPS_ALL = np.absolute  # the rule of a ufunc that leaves every operand as it is


def _of_parts(test: Callable[[Expr], Expr], join: Callable[..., Expr]) -> Callable[[Expr], Expr]:
    return lambda z: join(*map(test, parts(z)))


@unary(_KEEPS_ALL, lambda i: i, on_complex=lambda z: z, moves_bits=True)
def identity(x: Expr) -> Expr:
    """`+x`."""
    return x


@unary(np.negative, lambda i: -i, on_complex=operator.neg)
def negative(x: Expr) -> Expr:
    """`-x`."""
    return -x


@unary(np.absolute, lambda i: index.maximum(i, -i), on_complex=complexes.absolute, mkl="Abs")
def abs(x: Expr) -> Expr:
    """The magnitude. That of the least signed integer wraps to itself."""
    return exact.absolute(x)


@unary(_KEEPS_ALL, on_complex=complexes.real, moves_bits=True)
def real(x: Expr) -> Expr:
    """The real part."""
    return x


@unary(_KEEPS_ALL, on_complex=complexes.imag, moves_bits=True)
def imag(x: Expr) -> Expr:
    """The imaginary part."""
    return x.like(0)


@unary(np.conjugate, on_complex=complexes.conjugate, moves_bits=True)
def conj(x: Expr) -> Expr:
    """With the imaginary part negated."""
    return x


@unary(np.invert)
def bitwise_not(x: Expr) -> Expr:
    """`~x`."""
    return ~x


@unary(np.invert)
def invert(x: Expr) -> Expr:
    """`~x`, as `bitwise_not`."""
    return ~x


@unary(np.logical_not)
def logical_not(x: Expr) -> Expr:
    """Whether `x` is 0."""
    return ~x


@unary(np.sign)
def sign(x: Expr) -> Expr:
    """-1, 0 or 1, or NaN for a NaN."""
    positive = select(x > 0, 1, x + 0 if x.dtype.is_float else x)  # -0.0 + 0 is 0.0
    return positive if x.dtype.kind == "u" else select(x < 0, -1, positive)


@unary(np.signbit)
def signbit(x: Expr) -> Expr:
    """Whether the sign bit is set, as it is in -0.0."""
    return floats.is_negative(x)


@unary(np.isnan, on_complex=_of_parts(exact.isnan, operator.or_))
def isnan(x: Expr) -> Expr:
    """Whether `x` is NaN."""
    return exact.isnan(x)


@unary(np.isinf, on_complex=_of_parts(exact.isinf, operator.or_))
def isinf(x: Expr) -> Expr:
    """Whether `x` is infinite."""
    return exact.isinf(x)


@unary(np.isfinite, on_complex=_of_parts(exact.isfinite, operator.and_))
def isfinite(x: Expr) -> Expr:
    """Whether `x` is neither infinite nor NaN."""
    return exact.isfinite(x)


@unary(_KEEPS_ALL, mkl="Floor")
def floor(x: Expr) -> Expr:
    """Rounded down."""
    return op("floor", x) if x.dtype.is_float else x


@unary(_KEEPS_ALL, mkl="Ceil")
def ceil(x: Expr) -> Expr:
    """Rounded up."""
    return op("ceil", x) if x.dtype.is_float else x


@unary(_KEEPS_ALL, mkl="Trunc")
def trunc(x: Expr) -> Expr:
    """Rounded toward zero."""
    return op("trunc", x) if x.dtype.is_float else x


def _rounding(rule: Callable[[Expr], Expr], mkl: str) -> Unary:
    def round(x: Expr) -> Expr:
        return rule(x) if x.dtype.is_float else x

    return unary(_KEEPS_ALL, mkl=mkl)(round)


_TIES = {
    "away": _rounding(exact.round_away, "Round"),
    "even": _rounding(partial(op, "rint"), "Rint"),
}


def round(
    x: Value, *, ties: str = "even", library: str | None = None, name: str | None = None
) -> Any:
    """Rounded to nearest. A tie goes to the even side, or with `ties="away"` away from zero."""
    return _TIES[as_choice(ties, list(_TIES), "round", "ties")](x, library=library, name=name)


@unary(np.invert, kinds="iu")
def clz(x: Expr) -> Expr:
    """The number of zeros before the first set bit, in the width of the dtype."""
    return exact.count_leading_zeros(x)


@unary(np.invert, kinds="iu")
def popc(x: Expr) -> Expr:
    """The number of set bits, in two's complement."""
    return exact.count_ones(x)
