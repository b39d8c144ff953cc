"""Rows: a scalar definition and a type rule, from which an emitter follows.

The type rule is the NumPy ufunc whose promotion the operation shares. The definition gets real
operands, already converted: narrow floats come as float32, and its result is rounded to them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any, Protocol, TypeVar

import numpy as np

from cinnlite import mkl
from cinnlite.errors import user_line
from cinnlite.ir.dtype import FLOAT64, INT64
from cinnlite.ir.expr import Expr, Routine, const, index_value, select
from cinnlite.ir.graph import open_axes
from cinnlite.ir.index import MAX_INDEX, Poly, evaluate, magnitude
from cinnlite.lang.convert import Number, as_choice, as_dtype, as_expr, polynomial
from cinnlite.lang.tensor import Scalar, Value
from cinnlite.maths import exact
from cinnlite.pe.broadcast import elementwise
from cinnlite.pe.promotion import is_weak, promoted, type_of

F = TypeVar("F", bound=Callable[..., Any])


class Unary(Protocol):
    def __call__(self, x: Value, *, library: str | None = None, name: str | None = None) -> Any: ...


class Binary(Protocol):
    def __call__(self, x: Value, y: Value, *, axis: int = -1, name: str | None = None) -> Any: ...


@dataclass(frozen=True)
class Row:
    definition: Callable[..., Expr]
    rule: np.ufunc
    #: The operation on polynomials, which keeps indices open to proofs.
    on_indices: Callable[..., Any] | None = None
    on_complex: Callable[..., Expr] | None = None
    mkl: str | None = None  # how the name of MKL's routine ends
    kinds: str = "biuf"  # of the real dtypes that it takes, if the rule takes more
    moves_bits: bool = False  # whether the definition gets narrow floats as they are

    def apply(self, *numbers: Number, by_mkl: bool = False) -> Scalar:
        polys, weak = [polynomial(number) for number in numbers], all(map(is_weak, numbers))
        if (
            self.on_indices
            and None not in polys
            and all(type_of(n) in (int, "int64") for n in numbers)
        ):
            index = self.on_indices(*polys)
            if index is not None and _is_tame(index):
                return Scalar(index_value(index), weak)
        return Scalar(self.on_values(*numbers, by_mkl=by_mkl), weak)

    def on_values(self, *numbers: Number, by_mkl: bool = False) -> Expr:
        kinds = self.kinds + "c" * (self.on_complex is not None)
        operands = promoted(self.definition.__name__, self.rule, numbers, kinds)
        dtype = operands[0].dtype
        if self.on_complex and dtype.is_complex:
            return self.on_complex(*operands)
        if dtype.is_narrow and not self.moves_bits:
            result = self.definition(*map(exact.computable, operands))
            return exact.convert(result, dtype) if result.dtype.is_float else result
        if by_mkl and self.mkl and dtype.is_float:
            routine = f"v{'s' if dtype.bits == 32 else 'd'}{self.mkl}"
            return Routine(dtype, self.definition, tuple(operands), routine)
        return self.definition(*operands)


#: The rows of the emitters of one operand, by name.
ROWS: dict[str, Row] = {}


def unary(*columns: Any, **others: Any) -> Callable[[Callable[[Expr], Expr]], Unary]:
    """Takes the columns of a `Row` after its definition."""

    def decorate(definition: Callable[[Expr], Expr]) -> Unary:
        row, what = Row(definition, *columns, **others), definition.__name__
        ROWS[what] = row

        def emitter(x: Value, *, library: str | None = None, name: str | None = None) -> Any:
            if library is not None:
                as_choice(library, ["mkl"], what, "library")
                mkl.require(f"{user_line()}: {what}")
            return elementwise(what, partial(row.apply, by_mkl=library is not None), [x], name)

        return named_after(emitter, definition)

    return decorate


def binary(*columns: Any, **others: Any) -> Callable[[Callable[[Expr, Expr], Expr]], Binary]:
    """Takes the columns of a `Row` after its definition."""
    return lambda definition: _binary_emitter(definition, Row(definition, *columns, **others).apply)


def comparison(
    on_indices: Callable[[Poly, Poly], Expr], on_complex: Callable[..., Expr] | None = None
) -> Callable[[Callable[[Expr, Expr], Expr]], Binary]:
    """Integers compare by their true values, whatever their dtypes."""

    def decorate(definition: Callable[[Expr, Expr], Expr]) -> Binary:
        row = Row(definition, np.add, on_complex=on_complex)

        def scalar(x: Number, y: Number) -> Scalar:
            p, q = polynomial(x), polynomial(y)
            if p is not None and q is not None and _is_tame(p - q):
                return Scalar(on_indices(p, q))
            if all(np.dtype(type_of(n)).kind in "biu" for n in (x, y)):
                return Scalar(_compare_integers(definition, x, y))
            return Scalar(row.on_values(x, y))

        return _binary_emitter(definition, scalar)

    return decorate


def _compare_integers(compare: Callable[[Expr, Expr], Expr], x: Any, y: Any) -> Expr:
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
