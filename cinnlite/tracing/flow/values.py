"""A number that comes by several paths, or from trip to trip, has one class on all of them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cinnlite.errors import Error, TraceError
from cinnlite.ir.expr import FALSE, TRUE, Expr, const, select
from cinnlite.ir.graph import Stage
from cinnlite.lang.convert import as_dtype, as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.checks import Test, bound_of, checked
from cinnlite.tracing.constants import ConstantArray
from cinnlite.tracing.memory import View
from cinnlite.tracing.operands import array
from cinnlite.tracing.state.numbers import Number
from cinnlite.tracing.state.proxy import StandIn, class_of
from cinnlite.tracing.state.values import ABSENT, is_number
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced, as_data, number_of

PYTHONS = {bool: "b", int: "i", float: "f", complex: "c"}


class Sample(NamedTuple):
    """What there is to know of a number, or of an array, whose `view` it has."""

    kind: type
    constant: Any = ABSENT
    bound: int = 0  # of an integer
    may_be_unset: bool = False
    view: Any = None
    tensor: Tensor | None = None


def is_data(value: Any) -> bool:
    if type(value) is ConstantArray:
        try:
            return bool(as_dtype(value._array.dtype))
        except Error:
            return False
    if type(value) is int:
        return -(2**63) <= value < 2**63
    return type(value) in (Traced, Number, bool, np.bool_) or is_number(value)


def is_stale(value: Any) -> bool:
    """Whether it is of the body of a loop that has closed."""
    return type(value) is Traced and value._loop is not None and value._loop.is_closed


def sample_of(value: Any) -> Sample:
    kind = class_of(value)
    if kind is np.ndarray:
        return Sample(kind, view=value._writable()._held, tensor=tensor_of(value))
    if not issubclass(type(value), StandIn):
        return Sample(kind, value, abs(int(value)) if issubclass(kind, int | np.integer) else 0)
    number = expr_of(value)
    bound = bound_of(number) if number.dtype.is_integer else int(number.dtype.is_bool)
    return Sample(kind, ABSENT, bound, is_set(value) is not TRUE)


def tensor_of(value: Any) -> Tensor:
    return array(value._writable()._value)


def is_set(value: Any) -> Expr:
    flag = value._is_set if type(value) is Traced else None
    return FALSE if value is ABSENT else TRUE if flag is None else flag


def common_kind(samples: Sequence[Sample]) -> type | None:
    """The class that the operations would give, but wide enough to change no value."""
    kinds = {sample.kind for sample in samples}
    if len(kinds) == 1 or np.ndarray in kinds:
        return kinds.pop() if len(kinds) == 1 else None
    if kinds <= PYTHONS.keys():
        return max(kinds, key=list(PYTHONS).index)
    weak = [x.constant for x in samples if x.kind in PYTHONS and x.constant is not ABSENT]
    strong = [x.kind for x in samples if x.kind not in PYTHONS or x.constant is ABSENT]
    try:
        dtype = np.result_type(*strong, *weak)
        for value in weak:
            if not fits(value, dtype.type):
                own = np.min_scalar_type(value) if type(value) is int else type(value)
                dtype = np.result_type(dtype, own)
    except TypeError:
        return None
    is_integer = all(np.dtype(kind).kind in "biu" for kind in kinds)
    return None if is_integer and dtype.kind == "f" else dtype.type


def fits(value: Any, kind: type) -> bool:
    """Whether a constant has the same value in that class."""
    try:
        with warnings.catch_warnings(action="error"):
            new: Any = np.array(value).astype(kind).item()
    except (OverflowError, Warning, TypeError, ValueError):
        return False
    return bool(new == value or (new != new and value != value))


def converted(value: Any, kind: type) -> Expr:
    """A number in the dtype of `kind`. One that is not set is a zero."""
    dtype = as_dtype(np.result_type(kind))
    if value is ABSENT:
        return const(0, dtype)
    number = expr_of(value)
    new = as_expr(Scalar(number).astype(dtype.numpy))
    if not number.dtype.is_integer or not dtype.is_inexact or bound_of(number) <= 2**53:
        return new
    message = "an int shares a variable with a float, and is too large for one. Use float() of it"
    is_large = (number > 2**53) | (number < -(2**53) if number.dtype.kind == "i" else FALSE)
    return checked(new, Test(is_large, TraceError, message))


def number(value: Expr, kind: type, bound: int, flag: Expr = TRUE) -> Any:
    """What a variable holds for `value`. It is set only if `flag` is true."""
    value = checked(value, bound=bound if value.dtype.is_integer and bound else None)
    if kind in PYTHONS:
        made = number_of(value)
    else:
        stage: Stage = value.stage  # type: ignore[attr-defined]
        made = Traced(Tensor(stage), kind)
    current().loops.unsets += flag is not TRUE
    made._is_set = None if flag is TRUE else checked(flag)
    return made


def chosen(test: Expr, first: Any, second: Any) -> Any:
    """`first if test else second` of numbers, with no branch. None if they have no one class."""
    samples = [sample_of(first), sample_of(second)]
    if (kind := common_kind(samples)) is None or kind is np.ndarray:
        return None
    value = select(test, converted(first, kind), converted(second, kind))
    flag = select(test, is_set(first), is_set(second))
    return number(value, kind, max(sample.bound for sample in samples), flag)


def is_whole(view: Any) -> bool:
    is_plain = isinstance(view, View) and view.is_whole and view.is_writable
    return is_plain and not view.memory.refusal and not view.memory.sources


def is_dense(view: Any) -> bool:
    """Whether it is sure to lie as a copy of it does, so that the same reshapes are views."""
    return view is None or (isinstance(view, View) and view.is_whole and view.memory.is_c_order)


def expr_of(value: Any) -> Expr:
    value = as_data(value)
    if type(value) is not Traced:
        return as_expr(value)
    assert value._trace is current()
    return as_expr(value._value)
