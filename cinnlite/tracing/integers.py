"""Python's ints under a trace. They never wrap: the script computes those that might."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cinnlite.ir.dtype import DType
from cinnlite.ir.index import Poly, counters, evaluate
from cinnlite.lang.convert import polynomial
from cinnlite.lang.tensor import Scalar
from cinnlite.tracing.operands import is_fixed
from cinnlite.tracing.registry import EMITTERS
from cinnlite.tracing.state.numbers import Number, computed
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import current

_GROWING = {np.add: "add", np.subtract: "sub", np.multiply: "mul", np.power: "pow"}
_GROWING |= {np.left_shift: "lshift", np.right_shift: "rshift"}
_DIVIDING = np.divide, np.floor_divide, np.remainder, np.divmod


def room_in(dtypes: Sequence[DType]) -> tuple[int, int]:
    """The ints that become each of `dtypes` from an int64 just as they do from Python."""
    limits = [t.limits if t.is_integer else (-(2**53), 2**53) for t in dtypes if not t.is_bool]
    lows, highs = zip((-(2**63), 2**63 - 1), *limits, strict=True)
    return int(max(lows)), int(min(highs))


def in_python(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    """An operator on Python's ints, if only Python can be trusted with it. Else NotImplemented."""
    polys = [None if type(x) is Number else polynomial(x) for x in operands]
    is_int = [p is not None or x.__class__ is int for x, p in zip(operands, polys, strict=True)]
    if not all(is_int):
        return NotImplemented
    if ufunc in _DIVIDING and (polys[1] is None or not (polys[1] - 1).is_nonnegative):
        computed(operator.floordiv, 1, _number(operands[1], polys[1], always=True))
    if ufunc not in _GROWING:
        return NotImplemented
    is_linear = ufunc in (np.add, np.subtract) or (
        ufunc is np.multiply and int in map(type, operands)
    )
    if (
        None not in polys
        and (is_linear or is_fixed(operands))
        and (ufunc is not np.power or (polys[1] and polys[1].constant) is not None)
    ):
        is_fraction = ufunc is np.power and operands[1] < 0
        if is_fraction or polynomial(EMITTERS[ufunc](*operands)) is not None:
            return NotImplemented
    return computed(getattr(operator, _GROWING[ufunc]), *map(_number, operands, polys))


def _number(value: Any, size: Poly | None, always: bool = False) -> Any:
    """An int as the script has it."""
    if size is None or not (always or isinstance(value, Scalar)):
        return value
    if counters(size) or not is_fixed(value):
        refuse("this arithmetic on Python's ints could pass 64 bits, or divide by zero.")
    return in_script(size)


def in_script(size: Poly) -> Number:
    """A polynomial of dynamic lengths, as the script computes it."""
    trace, sizes = current(), list(size.free)
    code = trace.script.call(partial(_evaluated, size, sizes), *(trace.sizes[s][0] for s in sizes))
    return Number(trace, trace.size_of(size), trace.script.let(code), frozenset(["a length"]))


def _evaluated(size: Poly, variables: Sequence[Any], *values: int) -> int:
    return evaluate(size, dict(zip(variables, values, strict=True)))
