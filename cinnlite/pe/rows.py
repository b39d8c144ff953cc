"""Rows: a scalar definition and a type rule, from which an emitter follows.

The type rule is the NumPy ufunc whose promotion the operation shares. The definition gets its
operands already converted.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import update_wrapper, wraps
from typing import Any, Protocol, TypeVar

import numpy as np

from cinnlite.errors import DTypeError, user_line
from cinnlite.ir.dtype import BOOL, FLOAT64, INT64, DType
from cinnlite.ir.expr import Call, Const, Expr, Index, Op, Routine, const, index_value, select
from cinnlite.ir.graph import open_axes
from cinnlite.ir.index import MAX_INDEX, Poly, evaluate, magnitude
from cinnlite.ir.walk import postorder
from cinnlite.lang.convert import (
    Number,
    as_choice,
    as_dtype,
    as_expr,
    literal,
    must_fit,
    polynomial,
)
from cinnlite.lang.tensor import Scalar, Value
from cinnlite.maths import exact
from cinnlite.mkl import require
from cinnlite.pe.broadcast import elementwise

F = TypeVar("F", bound=Callable[..., Any])


class Unary(Protocol):
    def __call__(self, x: Value, *, library: str | None = None, name: str | None = None) -> Any: ...


class Binary(Protocol):
    def __call__(self, x: Value, y: Value, *, axis: int = -1, name: str | None = None) -> Any: ...


def unary(
    rule: np.ufunc,
    on_indices: Callable[[Poly], Poly] | None = None,
    mkl: str | None = None,
    kinds: str = "biuf",
) -> Callable[[Callable[[Expr], Expr]], Unary]:
    """`mkl` ends the name of MKL's routine. `kinds` narrows what the rule takes."""

    def row(definition: Callable[[Expr], Expr]) -> Unary:
        what = definition.__name__

        @wraps(definition)
        def by_mkl(x: Expr) -> Expr:
            if mkl is None or not x.dtype.is_float:
                return definition(x)
            return Routine(x.dtype, definition, (x,), f"v{'s' if x.dtype.bits == 32 else 'd'}{mkl}")

        def emitter(x: Value, *, library: str | None = None, name: str | None = None) -> Any:
            if library is not None:
                as_choice(library, ["mkl"], what, "library")
                require(f"{user_line()}: {what}")
            scalar = _scalar(by_mkl if library else definition, rule, on_indices, kinds)
            return elementwise(what, scalar, [x], name)

        return named_after(emitter, definition)

    return row


def binary(
    rule: np.ufunc, on_indices: Callable[[Poly, Poly], Poly | None] | None = None
) -> Callable[[Callable[[Expr, Expr], Expr]], Binary]:
    """`on_indices` is the operation on polynomials, which keeps indices open to proofs."""
    return lambda definition: _binary_emitter(definition, _scalar(definition, rule, on_indices))


def comparison(
    on_indices: Callable[[Poly, Poly], Expr],
) -> Callable[[Callable[[Expr, Expr], Expr]], Binary]:
    """Integers compare by their true values, whatever their dtypes."""

    def row(definition: Callable[[Expr, Expr], Expr]) -> Binary:
        def scalar(x: Number, y: Number) -> Scalar:
            p, q = polynomial(x), polynomial(y)
            if p is not None and q is not None and _is_tame(p - q):
                return Scalar(on_indices(p, q))
            if all(np.dtype(type_of(n)).kind in "biu" for n in (x, y)):
                return Scalar(_compare_integers(definition, x, y))
            return Scalar(definition(*_promoted(definition.__name__, np.add, [x, y])))

        return _binary_emitter(definition, scalar)

    return row


def type_of(number: Number) -> Any:
    """What NumPy's promotion sees: a dtype or, for a weak value, `int` or `float`."""
    if not isinstance(number, Scalar):
        return int if isinstance(number, int) else float
    return (float if number.dtype.kind == "f" else int) if number._weak else number.dtype


def is_weak(number: Number) -> bool:
    return not isinstance(number, Scalar) or number._weak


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


def _scalar(
    definition: Callable[..., Expr],
    rule: np.ufunc,
    on_indices: Callable[..., Poly | None] | None,
    kinds: str = "biuf",
) -> Callable[..., Scalar]:
    def scalar(*numbers: Number) -> Scalar:
        polys = [polynomial(number) for number in numbers]
        if on_indices and None not in polys and all(type_of(n) in (int, "int64") for n in numbers):
            index = on_indices(*polys)
            if index is not None and _is_tame(index):
                return Scalar(index_value(index), weak=all(map(is_weak, numbers)))
        operands = _promoted(definition.__name__, rule, numbers, kinds)
        return Scalar(definition(*operands), weak=all(map(is_weak, numbers)))

    return scalar


def _promoted(
    what: str, rule: np.ufunc, numbers: Sequence[Number], kinds: str = "biuf"
) -> list[Expr]:
    if rule.__name__.startswith("logical"):
        return [
            exact.convert(as_expr(n if isinstance(n, Scalar) else bool(n)), BOOL) for n in numbers
        ]
    types = [type_of(number) for number in numbers]
    got = " and ".join(getattr(t, "__name__", str(t)) for t in types)
    try:
        *dtypes, _ = rule.resolve_dtypes((*types, None))
        if dtypes[0].kind not in kinds:
            raise TypeError
    except TypeError:
        kinds = "".join({np.dtype(loop[0]).kind for loop in rule.types}.intersection(kinds))
        words = {"b": "bools", "i": "integers", "f": "floats"}
        takes = " and ".join(word for kind, word in words.items() if kind in kinds)
        hint = " On bools, use ^ or ~." if got.startswith("bool") and "f" in kinds else ""
        raise DTypeError(
            f"{user_line()}: {what} does not take {got}. "
            f"It takes {takes.removeprefix('bools and ') if hint else takes} "
            f"with a common dtype: convert with .astype.{hint}"
        ) from None
    if np.dtype("float16") in dtypes:
        raise DTypeError(
            f"{user_line()}: {what} of {got} is float16 in NumPy, which cinnlite does not have. "
            'Convert first, with .astype("float32").'
        )
    return [converted(n, as_dtype(dtype)) for n, dtype in zip(numbers, dtypes, strict=True)]


def _compare_integers(compare: Callable[[Expr, Expr], Expr], x: Number, y: Number) -> Expr:
    below, above = (compare(const(a, FLOAT64), const(1 - a, FLOAT64)) for a in (0, 1))
    if not isinstance(x, Scalar):
        if isinstance(y, Scalar):
            return _compare_integers(lambda b, a: compare(a, b), y, x)
        return compare(const((x > y) - (x < y), INT64), const(0, INT64))
    a = x._expr
    if not isinstance(y, Scalar):
        low, high = a.dtype.limits
        return above if y < low else below if y > high else compare(a, const(y, a.dtype))
    b = as_expr(y)
    common = as_dtype(np.promote_types(x.dtype, y.dtype))
    if not common.is_float:
        return compare(a.cast(common), b.cast(common))
    unsigned = INT64.with_kind("u")  # one is uint64, and the other has a sign
    by_magnitude = compare(a.cast(unsigned), b.cast(unsigned))
    return (
        select(a < 0, below, by_magnitude)
        if a.dtype.kind == "i"
        else select(b < 0, above, by_magnitude)
    )


def _is_tame(index: Poly) -> bool:
    """Whether it stays short, and fits 64 bits at modest sizes. Others become wrapping values."""
    return (
        index.weight <= 64
        and evaluate(magnitude(index), defaultdict(lambda: 4096)) < MAX_INDEX
        and all(
            abs(coefficient) <= 2**24 and sum(bool(open_axes(atom)) for atom in monomial) <= 1
            for monomial, coefficient in index.terms
            if monomial
        )
    )


def _binary_emitter(definition: Callable[..., Expr], scalar: Callable[..., Scalar]) -> Binary:
    def emitter(x: Value, y: Value, *, axis: int = -1, name: str | None = None) -> Any:
        return elementwise(definition.__name__, scalar, [x, y], name, axis)

    return named_after(emitter, definition)


def named_after(emitter: F, definition: Callable[..., Expr]) -> F:
    update_wrapper(emitter, definition, ("__module__", "__name__", "__qualname__", "__doc__"))
    del vars(emitter)["__wrapped__"]  # the emitter's own signature is the one to show
    return emitter
