"""Which dtypes operands meet in, and how they get there. Python's numbers are weak."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cinnlite.errors import DTypeError, user_line
from cinnlite.ir.dtype import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT64, DType
from cinnlite.ir.expr import Call, Const, Expr, Index, Op
from cinnlite.ir.graph import open_axes
from cinnlite.ir.walk import postorder
from cinnlite.lang.convert import Number, as_dtype, as_expr, literal, must_fit
from cinnlite.lang.tensor import Scalar
from cinnlite.maths import exact

_WEAK = {"i": int, "u": int, "f": float, "c": complex}
_WORDS = {"b": "bools", "i": "integers", "f": "floats", "c": "complex numbers"}


def is_weak(number: Number) -> bool:
    return not isinstance(number, Scalar) or number._weak


def type_of(number: Number) -> Any:
    """What NumPy's promotion sees: a dtype or a weak type. float16 stands for any narrow float."""
    if not isinstance(number, Scalar):
        return next(kind for kind in _WEAK.values() if isinstance(number, kind))
    dtype = number._expr.dtype
    return _WEAK[dtype.kind] if number._weak else (FLOAT16 if dtype.is_narrow else dtype).numpy


def common_dtype(numbers: Sequence[Number]) -> DType:
    """As `np.result_type`."""
    types = (type_of(n)() if is_weak(n) else type_of(n) for n in numbers)
    return _in_earnest(np.result_type(*types), numbers)


def promoted(what: str, rule: np.ufunc, numbers: Sequence[Number], kinds: str) -> list[Expr]:
    """`numbers` in the dtypes that `rule` computes in, which must be of `kinds`."""
    if rule.__name__.startswith("logical"):
        values = (as_expr(n if isinstance(n, Scalar) else bool(n)) for n in numbers)
        return [exact.convert(value, BOOL) for value in values]
    try:
        *dtypes, _ = rule.resolve_dtypes((*map(type_of, numbers), None))
    except TypeError:
        dtypes = []
    if not dtypes or dtypes[0].kind not in kinds:
        raise _refusal(what, rule, numbers, kinds)
    return [converted(n, _in_earnest(t, numbers)) for n, t in zip(numbers, dtypes, strict=True)]


def converted(number: Number, dtype: DType) -> Expr:
    if not isinstance(number, Scalar):
        return literal(number, dtype)
    if number._weak and isinstance(number._expr, Const):
        return literal(number._expr.value, dtype)
    value = exact.convert(number._expr, dtype)
    if number._weak and dtype.is_integer and dtype != INT64:
        for choice in postorder([number._expr], _choices):
            if isinstance(choice, Const):
                literal(choice.value, dtype)  # raises if it does not fit
        if isinstance(number._expr, Index) and not open_axes(value):
            return Call(dtype, must_fit, (value,))
    return value


def _choices(value: Expr) -> Sequence[Expr]:
    return value.operands[1:] if isinstance(value, Op) and value.name == "select" else ()


def _in_earnest(result: np.dtype[Any], numbers: Sequence[Number]) -> DType:
    """The narrow float that float16 stood for. Two meet in one that holds both."""
    narrow = {n._expr.dtype for n in numbers if isinstance(n, Scalar) and n._expr.dtype.is_narrow}
    if result != FLOAT16.numpy or not narrow:
        return as_dtype(result)
    if BFLOAT16 in narrow:
        narrow = {dtype for dtype in narrow if not dtype.kind.startswith("float8")}
    return narrow.pop() if len(narrow) == 1 else FLOAT32


def _refusal(what: str, rule: np.ufunc, numbers: Sequence[Number], kinds: str) -> DTypeError:
    got = " and ".join(
        type_of(n).__name__ if is_weak(n) else str(as_expr(n).dtype) for n in numbers
    )
    taken = {np.dtype(loop[0]).kind for loop in rule.types}.intersection(kinds)
    hint = "Convert with .astype."
    if got.startswith("bool") and "f" in taken and "complex" not in got:
        taken, hint = taken - {"b"}, f"{hint} On bools, use ^ or ~."
    elif "complex" in got:
        hint = "Take pe.real, pe.imag or pe.abs first."
    takes = " and ".join(word for kind, word in _WORDS.items() if kind in taken)
    takes = (
        "real numbers" if taken == {"f"} else takes + " with a common dtype" * (len(numbers) > 1)
    )
    return DTypeError(f"{user_line()}: {what} does not take {got}. It takes {takes}. {hint}")
