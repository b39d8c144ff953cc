"""NumPy's and SciPy's elementwise ufuncs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.errors import DTypeError
from cinnlite.lang.convert import as_number
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops import special
from cinnlite.numpy_ops.loops import in_its_loop
from cinnlite.pe.promotion import type_of
from cinnlite.tracing.operands import array, cast, is_inexact, operand, result_type, widened
from cinnlite.tracing.registry import EMITTERS, FORMULAS, UFUNC_METHODS, Implementation, formula_of

#: The ufuncs that an emitter of the same name serves.
_SAME = """
    add subtract multiply divide floor_divide remainder fmod pow atan2 hypot copysign
    maximum minimum left_shift right_shift bitwise_and bitwise_or bitwise_xor invert
    logical_and logical_or logical_xor logical_not
    less less_equal greater greater_equal equal not_equal
    negative abs sign signbit floor ceil trunc isnan isinf isfinite conj
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
"""

EMITTERS |= {getattr(np, name): getattr(pe, name) for name in _SAME.split()}


def _log_of_sum(x: Any, y: Any, log_base: float, power: Callable[[Any], Any]) -> Any:
    rest = pe.log1p(power(-abs(x - y))) / log_base
    return pe.where(x == y, x + math.log(2) / log_base, pe.maximum(x, y) + rest)


def _reciprocal(x: Any) -> Any:
    return 1 / x if is_inexact(x.dtype) else pe.trunc_divide(1, x)


def _modf(x: Any) -> tuple[Any, Any]:
    return pe.copysign(pe.where(pe.isinf(x), 0, x - pe.trunc(x)), x), pe.trunc(x)


def _half_turn(x: Any) -> tuple[Any, Any]:
    return x.dtype.type(np.pi), x.dtype.type(180)


#: The ufuncs that are a line over the emitters. Each gets its operands in the dtypes of its loop.
_FORMULAS: dict[np.ufunc, Callable[..., Any]] = {
    np.positive: pe.identity,
    np.fabs: pe.abs,
    np.rint: pe.round,
    np.square: lambda x: x * x,
    np.reciprocal: _reciprocal,
    np.float_power: pe.pow,
    np.divmod: divmod,
    np.modf: _modf,
    np.fmax: lambda x, y: pe.where((x >= y) | (y != y), x, y),
    np.fmin: lambda x, y: pe.where((x <= y) | (y != y), x, y),
    np.heaviside: lambda x, y: pe.where(x == 0, y, pe.maximum(pe.sign(x), 0)),
    np.bitwise_count: lambda x: pe.popc(abs(x)),
    np.logaddexp: lambda x, y: _log_of_sum(x, y, 1.0, pe.exp),
    np.logaddexp2: lambda x, y: _log_of_sum(x, y, math.log(2), pe.exp2),
    **dict.fromkeys([np.deg2rad, np.radians], lambda x: x * np.divide(*_half_turn(x))),
    **dict.fromkeys([np.rad2deg, np.degrees], lambda x: x * np.divide(*_half_turn(x)[::-1])),
}

FORMULAS.update([*_FORMULAS.items(), *special.FORMULAS.items()])

#: The formulas that hold for complex numbers too.
_ON_COMPLEX = np.positive, np.square, np.reciprocal
#: The formulas that a reduction can fold by.
IN_SCALARS = np.logaddexp, np.logaddexp2


def apply(ufunc: np.ufunc, *values: Any) -> Any:
    """`ufunc(*values)`."""
    operands = list(map(operand, values))
    is_complex = any(result_type(x).kind == "c" for x in operands)
    formula = None if is_complex and ufunc not in _ON_COMPLEX else formula_of(ufunc)
    if ufunc in EMITTERS:
        try:
            return array(EMITTERS[ufunc](*operands))
        except DTypeError:
            if not is_complex:
                raise
    dtypes = _loop(ufunc, operands)
    if formula:
        result = formula(*(widened(cast(x, t)) for x, t in zip(operands, dtypes, strict=False)))
    else:
        result = in_its_loop(ufunc, operands, dtypes)
        result = result[0] if ufunc.nout == 1 else result
    if ufunc.nout == 1:
        return cast(result, dtypes[-1])
    return tuple(map(cast, result, dtypes[ufunc.nin :]))


def call(ufunc: np.ufunc, *operands: Any, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if dtype is None and casting == "same_kind":
        return apply(ufunc, *operands)
    dtypes = _loop(ufunc, list(map(operand, operands)), dtype, casting=casting)
    return apply(ufunc, *map(cast, operands, dtypes))


def outer(ufunc: np.ufunc, a: Any, b: Any, *, dtype: Any = None) -> Any:
    x, y = array(a), array(b)
    return call(ufunc, x[(..., *[None] * y.ndim)], y, dtype=dtype)


def _loop(ufunc: np.ufunc, operands: list[Any], dtype: Any = None, **casting: Any) -> list[Any]:
    """The dtypes of the operands and results of the loop that NumPy would run."""
    types = [x.dtype if isinstance(x, Tensor) else type_of(as_number(x)) for x in operands]
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    results = [None] * ufunc.nout
    return list(ufunc.resolve_dtypes((*types, *results), signature=signature, **casting))


UFUNC_METHODS |= {"__call__": Implementation.of(call), "outer": Implementation.of(outer)}
