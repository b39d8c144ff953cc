"""Arithmetic, comparisons, activations and casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import ml_dtypes
import numpy as np

from cinnlite import pe
from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import dtype_of, emitted, is_known, number

POINTWISE, WIDE = Trait.POINTWISE, Trait.POINTWISE | Trait.WIDE
_UFUNCS = """
    Abs:abs Acos:arccos Acosh:arccosh Add:add And:logical_and Asin:arcsin Asinh:arcsinh Atan:arctan
    Atanh:arctanh BitwiseAnd:bitwise_and BitwiseNot:invert BitwiseOr:bitwise_or Ceil:ceil Cos:cos
    BitwiseXor:bitwise_xor Cosh:cosh Equal:equal Exp:exp Expm1:expm1 Floor:floor Greater:greater
    GreaterOrEqual:greater_equal IsNaN:isnan Less:less LessOrEqual:less_equal Log:log Log1p:log1p
    Mul:multiply Neg:negative Not:logical_not Or:logical_or Round:rint Sign:sign Sin:sin Sinh:sinh
    Sqrt:sqrt Sub:subtract Tan:tan Tanh:tanh Xor:logical_xor
"""
_FORMULAS: dict[str, Callable[..., Any]] = {
    "Celu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
    "Elu": lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x),
    "HardSigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "Max": lambda *xs: reduce(np.maximum, xs),
    "Mean": lambda *xs: reduce(np.add, xs) / len(xs),
    "Min": lambda *xs: reduce(np.minimum, xs),
    "PRelu": lambda x, slope: np.where(x < 0, slope * x, x),
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: np.maximum(x, 0),
    "Selu": lambda x, alpha, gamma: gamma * np.where(x > 0, x, alpha * np.expm1(x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Sum": lambda *xs: reduce(np.add, xs),
    "ThresholdedRelu": lambda x, alpha: np.where(x > alpha, x, 0),
}
for _name, _ufunc in (pair.split(":") for pair in _UFUNCS.split()):
    operator(_name, WIDE)(partial(np.ufunc.__call__, getattr(np, _ufunc)))
for _name, _formula in _FORMULAS.items():
    operator(_name, WIDE)(_formula)


@operator("Sigmoid", WIDE)
def sigmoid(x: Any) -> Any:
    return np.exp(-np.logaddexp(0, -x)) if is_known(x) else emitted(pe.sigmoid, x)


@operator("Erf", WIDE)
def erf(x: Any) -> Any:
    y = np.vectorize(math.erf, [float])(x) if is_known(x) else emitted(pe.erf, x)
    return y.astype(x.dtype)


@operator("Where", POINTWISE)
def where(condition: Any, x: Any, y: Any) -> Any:
    return np.where(condition, x, y)


@operator("Div", WIDE)
def divide(a: Any, b: Any) -> Any:
    """Integers go towards zero."""
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


@operator("Mod", WIDE)
def modulo(a: Any, b: Any, fmod: int) -> Any:
    return np.fmod(a, b) if fmod else np.remainder(a, b)


@operator("Pow", WIDE)
def power(x: Any, y: Any) -> Any:
    if x.dtype.kind == "f":
        is_one = is_known(y) and y.size == 1 and y.ndim <= x.ndim
        return x ** (float(number(y)) if is_one else y.astype(x.dtype))
    if y.dtype.kind == "f":
        return (x.astype(float) ** y).astype(x.dtype)
    whole = x ** np.where(y < 0, y & 1, y).astype(x.dtype)
    return np.where((y < 0) & (abs(x) != 1), 0, whole)


@operator("BitShift", POINTWISE)
def shift(x: Any, y: Any, direction: str) -> Any:
    return {"LEFT": np.left_shift, "RIGHT": np.right_shift}[direction](x, y)


@operator("Clip", WIDE)
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@operator("IsInf", WIDE)
def is_infinite(x: Any, detect_negative: int, detect_positive: int) -> Any:
    return ((x == -np.inf) & bool(detect_negative)) | ((x == np.inf) & bool(detect_positive))


@operator("Identity", POINTWISE)
def identity(x: Any) -> Any:
    return x


@operator("Dropout")
def dropout(x: Any, ratio: Any = 0.5, training_mode: Any = None, seed: int = 0) -> Any:
    if training_mode is not None and number(training_mode) and (ratio is None or number(ratio)):
        raise ValueError("dropping values at random is not supported")
    return x, np.ones_like(x, bool)


@operator("Cast", POINTWISE)
def cast(x: Any, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    return converted(x, dtype_of(to), saturate)


@operator("CastLike")
def cast_like(x: Any, like: Any, saturate: int = 1, round_mode: str = "up") -> Any:
    return converted(x, like.dtype, saturate)


def converted(x: Any, dtype: np.dtype[Any], saturate: int) -> Any:
    if dtype.kind == "O" or "e8m0" in dtype.name:
        raise TypeError(f"a cast to {'strings' if dtype.kind == 'O' else dtype} is not supported")
    if saturate and "float8" in dtype.name:
        most = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
        x = np.clip(x if x.dtype == float else x.astype(np.float32), -most, most)
    return x if x.dtype == dtype else x.astype(dtype)


@operator("BitCast", POINTWISE)
def bit_cast(x: Any, to: int) -> Any:
    return x.view(dtype_of(to)) if is_known(x) else emitted(pe.reinterpret, x, dtype_of(to))
