"""Sizes that come from data: positions, the ends of slices, and counts."""

from __future__ import annotations

from cinnlite.errors import BoundsError, DomainError, OutOfMemoryError
from cinnlite.ir.control import Binding
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import Expr, index_value, op, select
from cinnlite.ir.index import UNBOUNDED, Measured, Poly, poly
from cinnlite.ir.text import show
from cinnlite.tracing.checks import Test, checked, emit, named
from cinnlite.tracing.trace import current


def measured(value: Expr, limit: Poly, name: str) -> Poly:
    """An int64 that is in `range(limit)`, as a size."""
    variable = Measured.below(name, limit)
    emit(Binding, named(value, name), variable=variable)
    return poly(variable)


def position(index: Expr, length: Poly) -> Poly:
    """An index from data, tested once and counted from the start."""
    at, size = index.cast(INT64), index_value(length)
    is_wrong = at.bitcast("u") >= size.bitcast("u")  # the one test of the usual case
    if index.dtype.kind == "i":
        is_wrong &= (at < index_value(-length)) | (at >= size)
        at = op("rarely", at < 0, at + size, at)
    message = f"an index is outside an axis of length {show(length)}"
    return measured(checked(at, Test(is_wrong, BoundsError, message)), length, "at")


def extent(length: Expr, among: int) -> Poly:
    """The length of a new array's axis, `among` so many from data.

    One value gives one size, until a path or a loop ends.
    """
    trace, value, limit = current(), as_int64(length), min(UNBOUNDED, 2 ** (48 // among))
    key = length, limit, trace.loops.epoch, *trace.loops.open
    if key not in trace.extents:
        message = f"an axis whose length data decides has fewer than {limit:,} elements here"
        tests = (
            Test(value < 0, DomainError, "negative dimensions are not allowed"),
            Test(value >= limit, OutOfMemoryError, message),
        )
        trace.extents[key] = measured(checked(value, *tests), poly(limit), "length")
    return trace.extents[key]


def clipped(bound: Expr, length: Poly, is_reversed: bool) -> Poly:
    """A slice's bound from data, counted from the start and cut to the axis as Python does."""
    at, size = as_int64(bound), index_value(length)
    at = select(at < 0, at + size, at)
    at = op("greater", op("lesser", at, size - int(is_reversed)) + int(is_reversed), at.like(0))
    return measured(at, length + 1, "end") - int(is_reversed)


def as_int64(value: Expr) -> Expr:
    """An integer, or the greatest int64 for one that is greater."""
    if value.dtype.kind == "u" and value.dtype.bits == 64:
        value = op("lesser", value, value.like(2**63 - 1))
    return value.cast(INT64)
