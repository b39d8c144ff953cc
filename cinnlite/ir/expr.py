"""Typed expressions, shared by the graph and the loop IR.

The operators here make primitives of one dtype, with no promotion; `cinnlite.lang` has NumPy's
rules. Every primitive is total, so evaluating one that is not needed does no harm.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from cinnlite.ir.dtype import BOOL, INT64, DType
from cinnlite.ir.index import MAX_ELEMENTS, Poly, minimum
from cinnlite.ir.narrow import FORMATS
from cinnlite.ir.node import Node

#: Functions of the C library. They take a lane at a time, so they serve only rare inputs.
C_LIBRARY = {
    **dict.fromkeys(["sin", "cos", "tan", "log", "log2", "log10", "asinh", "acosh"], 1),
    **dict.fromkeys(["erfc", "tgamma", "lgamma"], 1),
    **dict.fromkeys(["fmod", "pow", "atan2", "hypot"], 2),
}
#: Whether the true sum, difference or product of two int64s is no int64.
OVERFLOWS = "add_overflows", "sub_overflows", "mul_overflows"
#: The primitives that give a bool for two numbers.
TESTS = "lt", "le", "eq", "ne", *OVERFLOWS
#: The primitives that a back end must know, with their number of operands (None: any).
PRIMITIVES = {
    **dict.fromkeys(["add", "sub", "mul"], 2),  # integers wrap
    "mul_halves": 2,  # of uint64: the whole product of their low halves
    "power": 2,  # of unsigned integers
    "div": 2,  # integers: toward zero, and never by 0 or -1
    "div_shared": 2,  # the same of floats, sooner where the divisor seldom changes. It needs fma.
    "neg": 1,
    "muladd": 3,  # a * b + c, rounded once where the target has fma
    "accumulate": 3,  # the same, where c is a running sum that the result replaces
    "residual": 3,  # the same, where the two nearly cancel: the product is exact on every target
    "lesser": 2,  # a if a < b else b
    "greater": 2,  # a if a > b else b
    **dict.fromkeys(TESTS, 2),
    **dict.fromkeys(["and", "or", "xor"], 2),
    "not": 1,
    **dict.fromkeys(["shl", "shr"], 2),  # by less than the width
    "select": 3,
    "rarely": 3,  # a select that seldom takes its first side, and finds it only if a lane does
    "cast": 1,  # as in C; a float must be in the integer's range
    "bitcast": 1,
    **dict.fromkeys(["sqrt", "floor", "ceil", "trunc", "rint"], 1),
    **C_LIBRARY,
    **dict.fromkeys(["from_half", "to_half"], 1),  # between float32 and the bits of a float16
    "broadcast": 1,  # a scalar in every lane
    "pack": None,  # a vector from its lanes
    "lane": 2,  # one lane of a vector, by its number
    "any": 1,  # whether any lane of a mask is set
    "prefix": 1,  # the mask of the lanes below a count
}

#: The primitives whose first operand is a condition.
CHOICES = ("select", "rarely")


class Expr(Node):
    dtype: DType

    def like(self, other: Expr | float) -> Expr:
        """`other` as an operand beside this expression."""
        return other if isinstance(other, Expr) else const(other, self.dtype)

    def _with(self, name: str, other: Expr | float) -> Expr:
        return op(name, self, self.like(other))

    def __add__(self, other: Expr | float) -> Expr:
        return self._with("add", other)

    def __sub__(self, other: Expr | float) -> Expr:
        return self._with("sub", other)

    def __mul__(self, other: Expr | float) -> Expr:
        return self._with("mul", other)

    def __truediv__(self, other: Expr | float) -> Expr:
        return self._with("div", other)

    def __and__(self, other: Expr | int) -> Expr:
        return self._with("and", other)

    def __or__(self, other: Expr | int) -> Expr:
        return self._with("or", other)

    def __xor__(self, other: Expr | int) -> Expr:
        return self._with("xor", other)

    def __lshift__(self, other: Expr | int) -> Expr:
        return self._with("shl", other)

    def __rshift__(self, other: Expr | int) -> Expr:
        return self._with("shr", other)

    def __lt__(self, other: Expr | float) -> Expr:
        return self._with("lt", other)

    def __le__(self, other: Expr | float) -> Expr:
        return self._with("le", other)

    def __gt__(self, other: Expr | float) -> Expr:
        return self.like(other) < self

    def __ge__(self, other: Expr | float) -> Expr:
        return self.like(other) <= self

    def eq(self, other: Expr | float) -> Expr:
        return self._with("eq", other)

    def ne(self, other: Expr | float) -> Expr:
        return self._with("ne", other)

    def __neg__(self) -> Expr:
        return op("neg", self)

    def __invert__(self) -> Expr:
        return op("not", self)

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no truth value")

    def cast(self, dtype: DType) -> Expr:
        return op("cast", self, dtype=dtype)

    def bitcast(self, kind: str) -> Expr:
        return op("bitcast", self, dtype=self.dtype.with_kind(kind))


class Const(Expr):
    """A scalar, kept as its bytes so that 0.0 and -0.0 stay distinct."""

    data: bytes

    @property
    def value(self) -> Any:
        if self.dtype.is_narrow:
            return FORMATS[self.dtype.kind].value(constant_value(self.bitcast("u")))
        return np.frombuffer(self.data, self.dtype.numpy)[0].item()


class Temp(Expr):
    """A value with a name: bound by a Let, or a parameter."""

    interned = False
    name: str


class Named(Temp):
    """A value of one of the user's variables."""


class Index(Expr):
    """An index as an int64 value."""

    poly: Poly

    @property
    def args(self) -> tuple[Poly]:
        return (self.poly,)

    def rebuild(self, args: Sequence[Poly]) -> Expr:
        return index_value(args[0])


class NonNegative(Expr):
    """The condition `poly >= 0`. Conditions on indices are made of these, so proofs see them."""

    poly: Poly

    @property
    def args(self) -> tuple[Poly]:
        return (self.poly,)

    def rebuild(self, args: Sequence[Poly]) -> Expr:
        return nonnegative(args[0])


class CheckedIndex(Expr):
    """An index that comes from data, as an atom of a polynomial.

    A negative `value` counts from the end. One that is out of range gives 0, so that no data can
    lead a read astray: a check of its own reports it, before any result is written.
    """

    value: Expr
    extent: Poly

    @property
    def args(self) -> tuple[Expr, Poly]:
        return (self.value, self.extent)

    def rebuild(self, args: Sequence[Any]) -> Expr:
        return CheckedIndex(INT64, *args)

    @property
    def is_out_of_range(self) -> Expr:
        value, (low, high) = self.value, self.value.dtype.limits
        if (count := self.extent.constant) is not None:
            below = value < -count if low < -count else FALSE
            return below | (value >= count if high >= count else FALSE)
        # In the value's own width, so that vectors have as many lanes as they can.
        last = index_value(minimum(self.extent - 1, min(int(high), MAX_ELEMENTS))).cast(value.dtype)
        if low < 0:
            return (value ^ value >> value.dtype.bits - 1) > last
        return (value > last) | nonnegative(-self.extent)


class Op(Expr):
    """One of `PRIMITIVES`. Build it with `op`."""

    name: str
    operands: tuple[Expr, ...]

    @property
    def args(self) -> tuple[Expr, ...]:
        return self.operands

    def rebuild(self, args: Sequence[Expr]) -> Expr:
        return op(self.name, *args, dtype=self.dtype)


class LaneByLane(Op):
    """A primitive of which the target has no vector form."""

    def rebuild(self, args: Sequence[Expr]) -> Expr:
        return LaneByLane(self.dtype, self.name, tuple(args))


class Call(Expr):
    """A maths function. Lowering replaces it with `function(*operands)`."""

    function: Callable[..., Expr]
    operands: tuple[Expr, ...]

    @property
    def args(self) -> tuple[Expr, ...]:
        return self.operands

    def rebuild(self, args: Sequence[Expr]) -> Expr:
        return Call(self.dtype, self.function, tuple(args))


class Routine(Call):
    """A maths function that MKL computes, by its name there, such as `vsExp`."""

    name: str

    def rebuild(self, args: Sequence[Expr]) -> Expr:
        return Routine(self.dtype, self.function, tuple(args), self.name)


class Ramp(Expr):
    """The vector `base + stride * lane`."""

    base: Poly
    stride: Poly

    @property
    def args(self) -> tuple[Poly, Poly]:
        return (self.base, self.stride)

    def rebuild(self, args: Sequence[Poly]) -> Expr:
        return Ramp(self.dtype, *args)


class Shuffle(Expr):
    """The lanes at `indices` of two vectors laid end to end."""

    left: Expr
    right: Expr
    indices: tuple[int, ...]

    @property
    def args(self) -> tuple[Expr, Expr]:
        return (self.left, self.right)

    def rebuild(self, args: Sequence[Expr]) -> Expr:
        return shuffle(args[0], args[1], self.indices)


def const(value: complex, dtype: DType) -> Expr:
    """A constant. Integers wrap and floats round, as in a cast."""
    if dtype.is_complex:
        return from_parts(const(value.real, dtype.part), const(value.imag, dtype.part))
    if dtype.is_narrow:
        data = FORMATS[dtype.kind].codes(value)
    elif dtype.is_integer:
        data = np.array(int(value.real) % (1 << dtype.bits), dtype.with_kind("u").numpy)
    else:
        with np.errstate(over="ignore"):
            data = np.array(value, dtype.numpy)
    scalar = Const(dtype.scalar, data.tobytes())
    return scalar if dtype.lanes == 1 else broadcast(scalar, dtype)


def constant_value(expr: Expr) -> Any:
    """The value of a constant or of a broadcast constant, else None."""
    if isinstance(expr, Op) and expr.name == "broadcast":
        expr = expr.operands[0]
    return expr.value if isinstance(expr, Const) else None


def op(name: str, *operands: Expr, dtype: DType | None = None) -> Expr:
    """A primitive, folded only where no value, NaN and -0.0 included, could tell."""
    first, last = operands[0], operands[-1]
    if dtype is None:
        dtype = last.dtype.mask if name in TESTS else last.dtype
    if name in ("cast", "bitcast") and first.dtype == dtype:
        return first
    if last.dtype.is_complex or (name == "select" and dtype.is_narrow):
        return _on_storage(name, operands)
    assert name == "bitcast" or not (dtype.is_narrow or first.dtype.is_narrow), "widen it first"
    if (
        name == "cast" and isinstance(first, Op) and _is_cut_from(first, dtype)
    ):  # a trip through fewer bits is a mask
        return first.operands[0] & (1 << first.dtype.bits) - 1
    if name == "cast" and isinstance(first, Const) and not first.dtype.is_float:
        return const(np.array(first.value, first.dtype.numpy).astype(dtype.numpy).item(), dtype)
    if name in ("bitcast", "neg") and isinstance(first, Op) and first.name == name:
        return op(name, *first.operands, dtype=dtype) if name == "bitcast" else first.operands[0]
    if name == "bitcast" and isinstance(first, Const) and not dtype.is_float:  # C spells few NaNs
        return Const(dtype, first.data)
    if name in CHOICES:
        taken = constant_value(first)
        if taken is not None or operands[1] is last:
            return operands[1] if taken else last
    if name == "not" and dtype.is_bool:
        if isinstance(first, NonNegative):
            return nonnegative(-1 - first.poly)
        if isinstance(first, Op) and first.name == "not":
            return first.operands[0]
        if (value := constant_value(first)) is not None:
            return const(not value, dtype)
    if name in ("and", "or") and dtype.is_bool:
        for known, other in ((first, last), (last, first)):
            if (value := constant_value(known)) is not None:
                return other if value == (name == "and") else known
        if first is last:
            return first
    return Op(dtype, name, operands)


def _is_cut_from(value: Op, dtype: DType) -> bool:
    is_cast = value.name == "cast" and value.operands[0].dtype == dtype
    return is_cast and value.dtype.kind == dtype.kind == "u" and value.dtype.bits < dtype.bits


def _on_storage(name: str, operands: Sequence[Expr]) -> Expr:
    """A primitive of narrow or complex values. Once their reads are loads, none of them is left."""
    condition, values = operands[: name == "select"], operands[name == "select" :]
    if (dtype := values[0].dtype).is_narrow:
        return op(name, *condition, *(v.bitcast("u") for v in values)).bitcast(dtype.kind)
    if name in ("real", "imag"):
        return parts(values[0])[name == "imag"]
    assert name in ("add", "sub", "neg", "select")
    return from_parts(
        *(op(name, *condition, *each) for each in zip(*map(parts, values), strict=True))
    )


def parts(z: Expr) -> tuple[Expr, Expr]:
    """The real and the imaginary part of a complex value."""
    if isinstance(z, Op) and z.name == "complex":
        return z.operands[0], z.operands[1]
    return Op(z.dtype.part, "real", (z,)), Op(z.dtype.part, "imag", (z,))


def from_parts(real: Expr, imag: Expr) -> Expr:
    return Op(DType("c", 2 * real.dtype.bits), "complex", (real, imag))


def select(condition: Expr, then: Expr | float, otherwise: Expr | float) -> Expr:
    typed = then if isinstance(then, Expr) else otherwise
    assert isinstance(typed, Expr)
    return op("select", condition, typed.like(then), typed.like(otherwise))


def muladd(a: Expr, b: Expr | float, c: Expr | float) -> Expr:
    return op("muladd", a, a.like(b), a.like(c))


def broadcast(scalar: Expr, dtype: DType) -> Expr:
    return Op(dtype, "broadcast", (scalar,))


def lane(vector: Expr, number: int) -> Expr:
    return op("lane", vector, const(number, INT64), dtype=vector.dtype.scalar)


def shuffle(left: Expr, right: Expr, indices: Sequence[int]) -> Expr:
    return Shuffle(left.dtype, left, right, tuple(indices))


def index_value(p: Poly) -> Expr:
    return Index(INT64, p) if p.constant is None else const(p.constant, INT64)


def nonnegative(p: Poly) -> Expr:
    if p.is_nonnegative:
        return TRUE
    return FALSE if (-1 - p).is_nonnegative else NonNegative(BOOL, p)


def equal(a: Poly, b: Poly) -> Expr:
    return nonnegative(a - b) & nonnegative(b - a)


def within(index: Poly, extent: Poly) -> Expr:
    return nonnegative(index) & nonnegative(extent - 1 - index)


def conjunction(conditions: Sequence[Expr]) -> Expr:
    return reduce(Expr.__and__, conditions, TRUE)


TRUE = const(True, BOOL)
FALSE = const(False, BOOL)
