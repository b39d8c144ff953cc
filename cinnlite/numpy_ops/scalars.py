"""Python's own functions, of numbers that are traced. Each gives NotImplemented for any others."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.ir.index import Poly, maximum, minimum
from cinnlite.lang.convert import as_expr
from cinnlite.tracing.loops.items import as_int, as_poly
from cinnlite.tracing.loops.lists import Rows
from cinnlite.tracing.operands import result_type
from cinnlite.tracing.registry import PYTHONS
from cinnlite.tracing.repeating import FEW
from cinnlite.tracing.state.numbers import Number, settled
from cinnlite.tracing.state.proxy import class_of
from cinnlite.tracing.state.values import is_number
from cinnlite.tracing.traced import Traced, as_data, as_number, number_of, value_of

_MATH = """
    sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    fabs atan2 hypot copysign pow
"""


def _math(ufunc: np.ufunc, *operands: Any) -> Any:
    is_real = all(issubclass(class_of(x), int | float | np.integer | np.floating) for x in operands)
    if len(operands) != ufunc.nin or not is_real or Traced not in map(type, operands):
        return NotImplemented
    floats = [
        number_of(as_expr(pe.cast(value_of(x), float))) if type(x) is Traced else float(x)
        for x in as_data(operands)
    ]
    return as_number(ufunc(*floats), float)


def _extremum(of: Callable[..., Poly], *operands: Any) -> Any:
    """Of ints that depend on sizes and counters, as the ends of a slice do."""
    is_ints = len(operands) > 1 and all(class_of(x) is int for x in operands)
    if not is_ints or Traced not in map(type, operands):
        return NotImplemented
    polys = [p for p in map(as_poly, settled(operands)) if p and abs(p.offset) < 2**48]
    return as_int(of(*polys)) if len(polys) == len(operands) else NotImplemented


def _sum(*operands: Any) -> Any:
    """Of a list that a loop has made, or of a long array."""
    items, start = (*operands, 0, 0)[:2]
    if len(operands) > 2 or not (type(start) in (Traced, Number) or is_number(start)):
        return NotImplemented
    if type(items) is Rows and (kind := items._kind()) not in (None, int, bool):
        items = items._stacked()
    elif type(items) is Traced and class_of(items) is np.ndarray and items.ndim:
        kind = np.ndarray
        if type(count := items.shape[0]) is int and count <= FEW:
            return NotImplemented
    else:
        return NotImplemented
    dtype = result_type(value_of(start) if type(start) is Traced else settled(start), items.dtype)
    return start + as_number(np.sum(items, 0, dtype), kind or np.ndarray)


PYTHONS |= {getattr(math, name): partial(_math, getattr(np, name)) for name in _MATH.split()}
PYTHONS |= {min: partial(_extremum, minimum), max: partial(_extremum, maximum), sum: _sum}
