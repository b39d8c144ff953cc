"""The maths functions of one operand."""

from __future__ import annotations

import numpy as np

from cinnlite.ir.expr import Call, Expr, op
from cinnlite.maths import complexes, exponential, logarithm, powers, trigonometry
from cinnlite.pe.rows import unary

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cbrt",
    "cos",
    "cosh",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "rsqrt",
    "sigmoid",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
]


@unary(np.sqrt, mkl="Sqrt")
def sqrt(x: Expr) -> Expr:
    """The square root, correctly rounded."""
    return op("sqrt", x)


@unary(np.exp, mkl="Exp", on_complex=complexes.exp)
def exp(x: Expr) -> Expr:
    """e to the power `x`."""
    return Call(x.dtype, exponential.exp, (x,))


@unary(np.exp2, mkl="Exp2")
def exp2(x: Expr) -> Expr:
    """2 to the power `x`."""
    return Call(x.dtype, exponential.exp2, (x,))


@unary(np.expm1, mkl="Expm1")
def expm1(x: Expr) -> Expr:
    """`exp(x) - 1`, accurate near 0."""
    return Call(x.dtype, exponential.expm1, (x,))


@unary(np.log, mkl="Ln")
def log(x: Expr) -> Expr:
    """The natural logarithm."""
    return Call(x.dtype, logarithm.log, (x,))


@unary(np.log2, mkl="Log2")
def log2(x: Expr) -> Expr:
    """The logarithm to base 2."""
    return Call(x.dtype, logarithm.log2, (x,))


@unary(np.log10, mkl="Log10")
def log10(x: Expr) -> Expr:
    """The logarithm to base 10."""
    return Call(x.dtype, logarithm.log10, (x,))


@unary(np.log1p, mkl="Log1p")
def log1p(x: Expr) -> Expr:
    """`log(1 + x)`, accurate near 0."""
    return Call(x.dtype, logarithm.log1p, (x,))


@unary(np.sqrt, mkl="InvSqrt")
def rsqrt(x: Expr) -> Expr:
    """`1 / sqrt(x)`."""
    return Call(x.dtype, powers.rsqrt, (x,))


@unary(np.cbrt, mkl="Cbrt")
def cbrt(x: Expr) -> Expr:
    """The cube root."""
    return Call(x.dtype, powers.cbrt, (x,))


@unary(np.sin, mkl="Sin")
def sin(x: Expr) -> Expr:
    """The sine of radians."""
    return Call(x.dtype, trigonometry.sin, (x,))


@unary(np.cos, mkl="Cos")
def cos(x: Expr) -> Expr:
    """The cosine of radians."""
    return Call(x.dtype, trigonometry.cos, (x,))


@unary(np.tan, mkl="Tan")
def tan(x: Expr) -> Expr:
    """The tangent of radians."""
    return Call(x.dtype, trigonometry.tan, (x,))


@unary(np.arcsin, mkl="Asin")
def asin(x: Expr) -> Expr:
    """The inverse sine."""
    return Call(x.dtype, trigonometry.asin, (x,))


@unary(np.arccos, mkl="Acos")
def acos(x: Expr) -> Expr:
    """The inverse cosine."""
    return Call(x.dtype, trigonometry.acos, (x,))


@unary(np.arctan, mkl="Atan")
def atan(x: Expr) -> Expr:
    """The inverse tangent."""
    return Call(x.dtype, trigonometry.atan, (x,))


@unary(np.sinh, mkl="Sinh")
def sinh(x: Expr) -> Expr:
    """The hyperbolic sine."""
    return Call(x.dtype, exponential.sinh, (x,))


@unary(np.cosh, mkl="Cosh")
def cosh(x: Expr) -> Expr:
    """The hyperbolic cosine."""
    return Call(x.dtype, exponential.cosh, (x,))


@unary(np.tanh, mkl="Tanh")
def tanh(x: Expr) -> Expr:
    """The hyperbolic tangent."""
    return Call(x.dtype, exponential.tanh, (x,))


@unary(np.arcsinh, mkl="Asinh")
def asinh(x: Expr) -> Expr:
    """The inverse hyperbolic sine."""
    return Call(x.dtype, logarithm.asinh, (x,))


@unary(np.arccosh, mkl="Acosh")
def acosh(x: Expr) -> Expr:
    """The inverse hyperbolic cosine."""
    return Call(x.dtype, logarithm.acosh, (x,))


@unary(np.arctanh, mkl="Atanh")
def atanh(x: Expr) -> Expr:
    """The inverse hyperbolic tangent."""
    return Call(x.dtype, logarithm.atanh, (x,))


@unary(np.tanh, mkl="Erf")
def erf(x: Expr) -> Expr:
    """The error function."""
    return Call(x.dtype, exponential.erf, (x,))


@unary(np.tanh)
def sigmoid(x: Expr) -> Expr:
    """`1 / (1 + exp(-x))`."""
    return Call(x.dtype, exponential.sigmoid, (x,))
