"""The one table of which primitives have a vector form, by dtype and target.

A primitive that no row covers is an instruction, or a few, on every target. Where a target has none
of a row's features, lowering puts the row's sequence of other primitives in its place. If the row
has none, it does that one operation a lane at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from cinnlite.ir.expr import C_LIBRARY, OVERFLOWS, Expr, Op, constant_value
from cinnlite.maths import sequences
from cinnlite.target import Target


class Fallback(NamedTuple):
    """Operations that some targets have no vector form of, and what takes their place there."""

    primitives: str
    operand: str  # the dtypes of the last operand
    features: str  # each of which brings a vector form
    sequence: Callable[[Op], Expr] | None = None
    result: str = ""  # of a cast
    unless: Callable[[Expr], bool] = lambda operand: False  # the last operand makes it easy
    only_on_arm: bool = False


def _is_constant(operand: Expr) -> bool:
    return constant_value(operand) is not None


def _is_uniform(operand: Expr) -> bool:
    return isinstance(operand, Op) and operand.name == "broadcast"


def _has_lanes(least: int) -> Callable[[Expr], bool]:
    return lambda operand: operand.dtype.lanes >= least


def _has_64_bits(operand: Expr) -> bool:
    return operand.dtype.bits * operand.dtype.lanes >= 64


#: Scalar C has all the other primitives.
_NOT_IN_C = ("muladd", "accumulate", "residual", "from_half", "to_half")
#: Compilers take these a lane at a time, if a vector is shorter than Arm's shortest register.
_BY_LANES = "mul shl shr lt le eq ne lesser greater"
_FLOATS = "float32 float64"
_8, _16, _32, _64 = (f"int{bits} uint{bits}" for bits in (8, 16, 32, 64))

TABLE = [
    Fallback("muladd accumulate", _FLOATS, "fma neon", sequences.unfused),
    Fallback("residual", _FLOATS, "fma neon", sequences.residual),
    Fallback("floor ceil trunc rint", _FLOATS, "avx2 neon", sequences.rounded),
    Fallback("from_half", "uint16", "f16c neon", sequences.from_half),
    Fallback("from_half", "uint16", "neon", sequences.from_half, unless=_has_lanes(8)),
    Fallback("from_half", "uint16", "", sequences.from_half, unless=_has_lanes(4)),
    Fallback("to_half", "float32", "f16c neon", sequences.to_half),
    Fallback("to_half", "float32", "neon", sequences.to_half, unless=_has_lanes(8)),
    Fallback("to_half", "float32", "", sequences.to_half, unless=_has_lanes(4)),
    Fallback(" ".join(C_LIBRARY), _FLOATS, ""),
    Fallback(" ".join(OVERFLOWS), _64, "", sequences.overflows),
    Fallback("div", _64, "avx2"),
    Fallback("div", _64, "", sequences.divided_by_constant, unless=lambda b: not _is_constant(b)),
    Fallback("div", _64, "", sequences.divided_by_uniform, unless=lambda b: not _is_uniform(b)),
    Fallback("div", f"{_8} {_64}", ""),
    Fallback("div", f"{_16} {_32}", "", unless=_is_constant),  # that is a product and shifts
    Fallback("div", _16, "", unless=_has_lanes(8), only_on_arm=True),
    Fallback(
        _BY_LANES, f"{_8} {_16}", "", sequences.roomier, unless=_has_64_bits, only_on_arm=True
    ),
    Fallback("mul", _8, "neon", sequences.roomier, unless=_has_lanes(16)),
    Fallback("mul power", _64, "", only_on_arm=True),
    Fallback("shl shr", _8, "neon", sequences.shifted, unless=_is_constant),
    Fallback("shl shr", _16, "avx512bw neon", sequences.shifted, unless=_is_uniform),
    Fallback("shl shr", _32, "avx2 neon", sequences.shifted, unless=_is_uniform),
    Fallback("shl shr", _64, "avx2 neon", unless=_is_uniform),
    Fallback("lt le eq ne lesser greater", _64, "avx2 neon", sequences.compared),
    Fallback("cast", _64, "avx512dq neon", sequences.float64_from_int64, result="float64"),
    Fallback("cast", _64, "avx512dq", result="float32"),
    Fallback("cast", _FLOATS, "avx512dq neon", result=_64),
]


def lack(node: Op, target: Target) -> Fallback | None:
    """The row by which `target` has no form of `node`."""
    operand = node.operands[-1]
    for row in TABLE:
        if (
            node.name in row.primitives.split()
            and set(row.features.split()).isdisjoint(target.features)
            and (target.is_arm or not row.only_on_arm)
            and (operand.dtype.lanes > 1 or node.name in _NOT_IN_C)
            and str(operand.dtype.scalar) in row.operand.split()
            and (not row.result or str(node.dtype.scalar) in row.result.split())
            and not row.unless(operand)
        ):
            return row
    return None
