"""The one table of which primitives have a vector form, by dtype and target.

A primitive that no row covers is an instruction, or a few, on every target. Where a target lacks a
row's feature, lowering puts the row's sequence of other primitives in its place. If the row has
none, it does that one operation a lane at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from cinnlite.ir.expr import C_LIBRARY, Expr, Op, constant_value
from cinnlite.maths import sequences
from cinnlite.target import Target


class Row(NamedTuple):
    primitives: str
    operand: str  # the dtypes of the last operand
    feature: str | None  # that brings a vector form; None if no processor has one
    sequence: Callable[[Op], Expr] | None = None
    result: str = ""  # of a cast
    unless: Callable[[Expr], bool] = lambda operand: False  # the last operand makes it easy


def _is_constant(operand: Expr) -> bool:
    return constant_value(operand) is not None


def _is_uniform(operand: Expr) -> bool:
    return isinstance(operand, Op) and operand.name == "broadcast"


def _fills_a_register(operand: Expr) -> bool:
    return operand.dtype.lanes >= 8


#: Scalar C has all the other primitives.
_NOT_IN_C = ("muladd", "accumulate", "residual", "from_half", "to_half")
_FLOATS = "float32 float64"
_8, _16, _32, _64 = (f"int{bits} uint{bits}" for bits in (8, 16, 32, 64))

TABLE = [
    Row("muladd accumulate", _FLOATS, "fma", sequences.unfused),
    Row("residual", _FLOATS, "fma", sequences.residual),
    Row("floor ceil trunc rint", _FLOATS, "avx2", sequences.rounded),
    Row("from_half", "uint16", "f16c", sequences.from_half),
    Row("from_half", "uint16", None, sequences.from_half, unless=_fills_a_register),
    Row("to_half", "float32", "f16c", sequences.to_half),
    Row("to_half", "float32", None, sequences.to_half, unless=_fills_a_register),
    Row(" ".join(C_LIBRARY), _FLOATS, None),
    Row("mul", _8, None, sequences.in_16_bits, unless=lambda b: b.dtype.lanes >= 16),
    Row("div", _64, "avx2"),
    Row("div", _64, None, sequences.divided_by_constant, unless=lambda b: not _is_constant(b)),
    Row("div", f"{_8} {_64}", None),
    Row("div", f"{_16} {_32}", None, unless=_is_constant),  # that is a product and shifts
    Row("shl shr", _8, None, sequences.shifted, unless=_is_constant),
    Row("shl shr", _16, "avx512bw", sequences.shifted, unless=_is_uniform),
    Row("shl shr", _32, "avx2", sequences.shifted, unless=_is_uniform),
    Row("shl shr", _64, "avx2", unless=_is_uniform),
    Row("lt le eq ne lesser greater", _64, "avx2", sequences.compared),
    Row("cast", _64, "avx512dq", sequences.float64_from_int64, result="float64"),
    Row("cast", _64, "avx512dq", result="float32"),
    Row("cast", _FLOATS, "avx512dq", result=_64),
]


def lack(node: Op, target: Target) -> Row | None:
    """The row by which `target` has no form of `node`."""
    operand = node.operands[-1]
    for row in TABLE:
        if (
            row.feature not in target.features
            and node.name in row.primitives.split()
            and (operand.dtype.lanes > 1 or node.name in _NOT_IN_C)
            and str(operand.dtype.scalar) in row.operand.split()
            and (not row.result or str(node.dtype.scalar) in row.result.split())
            and not row.unless(operand)
        ):
            return row
    return None
