"""Expressions as C."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from cinnlite.codegen.helpers import Helpers, libm
from cinnlite.codegen.interleave import Element
from cinnlite.codegen.names import Names
from cinnlite.ir.dtype import BOOL, DType
from cinnlite.ir.expr import (
    C_LIBRARY,
    OVERFLOWS,
    TRUE,
    CheckedIndex,
    Const,
    Expr,
    Index,
    LaneByLane,
    NonNegative,
    Op,
    Ramp,
    Shuffle,
    constant_value,
    op,
    select,
)
from cinnlite.ir.index import ONE, ZERO, IndexOp, Poly
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import Load
from cinnlite.ir.text import sides, sum_text

# How tightly C binds. Operators below SUM always get brackets, as compilers' warnings ask.
LOOSE, COMPARISON, SUM, PRODUCT, PREFIX, ATOM = range(6)

_INFIX = {
    "add": ("+", SUM),
    "sub": ("-", SUM),
    "mul": ("*", PRODUCT),
    "div": ("/", PRODUCT),
    "lt": ("<", COMPARISON),
    "le": ("<=", COMPARISON),
    "eq": ("==", COMPARISON),
    "ne": ("!=", COMPARISON),
    "and": ("&", LOOSE),
    "or": ("|", LOOSE),
    "xor": ("^", LOOSE),
    "shl": ("<<", LOOSE),
    "shr": (">>", LOOSE),
}


class Code(NamedTuple):
    text: str
    binding: int = ATOM

    def at_least(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class _Verbatim(Expr):
    text: str


class Expressions:
    def __init__(self, helpers: Helpers, names: Names) -> None:
        self.helpers, self.names = helpers, names

    def text(self, node: Node) -> str:
        return self.code(node).text

    def code(self, node: Node) -> Code:
        match node:
            case Const():
                return _constant(node)
            case Poly():
                if node.atom is not None:
                    return self.code(node.atom)
                text = sum_text(node, lambda atom: self.code(atom).at_least(PREFIX))
                return Code(text, ATOM if text.isdigit() else SUM)
            case IndexOp():
                return self._index_op(node)
            case Index():
                return self.code(node.poly)
            case NonNegative():
                lesser, relation, greater = sides(node.poly)
                return Code(
                    f"{self.code(lesser).at_least(SUM)} {relation} "
                    f"{self.code(greater).at_least(SUM)}",
                    COMPARISON,
                )
            case CheckedIndex():
                return self._call(
                    self.helpers.index("checked_index"), node.value.cast(node.dtype), node.extent
                )
            case Ramp():
                return self._call(self.helpers("ramp", node.dtype), node.base, node.stride)
            case Shuffle():
                macro, mask = self.helpers.macro("SHUFFLE"), self.helpers.type(node.dtype.mask)
                operands = [mask, *map(self.text, node.args), *map(str, node.indices)]
                return Code(f"{macro}({', '.join(operands)})")
            case Load():
                return self._load(node)
            case LaneByLane():
                return self._call(self._lane_by_lane(node), *node.operands)
            case Op():
                return self._op(node)
            case Element():
                return Code(f"{self.names[node.array]}[{self.names[node.var]}]")
            case _Verbatim():
                return Code(node.text)
        return Code(self.names[node])

    def address(self, load: Load, may_stray: bool = False) -> str:
        name, offset = self.names[load.buffer], self.text(load.offset)
        if load.offset is ZERO:
            return f"&{name}" if load.buffer.size is None else name
        return (
            f"{self.helpers.macro('NEAR')}({name}, {offset})" if may_stray else f"&{name}[{offset}]"
        )

    def store(self, target: Load, value: Expr) -> str:
        if target.buffer.role == "least":
            lower = self.helpers.macro("cinnlite_lower")
            text = f"{lower}({self.address(target)}, {self.text(value)});"
        elif target.buffer.size is None or target.dtype.lanes == 1:
            text = f"{self._element(target)} = {self.text(value)};"
        else:
            is_whole = target.stride is ONE and target.predicate.dtype.lanes == 1
            verb = "stream" if target.buffer.streamed and is_whole else "store"
            text = f"{self._vector_access(verb, target, self.text(value))};"
        return f"if ({self.text(target.predicate)}) {text}" if _has_scalar_guard(target) else text

    def _load(self, load: Load) -> Code:
        if load.buffer.role == "least":
            return Code(f"__atomic_load_n({self.address(load)}, __ATOMIC_RELAXED)")
        is_element = load.buffer.size is None or load.dtype.lanes == 1
        text = self._element(load) if is_element else self._vector_access("load", load)
        if not _has_scalar_guard(load):
            return Code(text)
        zero = "0" if load.dtype.lanes == 1 else f"({self.helpers.type(load.dtype)}){{0}}"
        return Code(f"{self.code(load.predicate).at_least(COMPARISON)} ? {text} : {zero}", LOOSE)

    def _element(self, load: Load) -> str:
        name = self.names[load.buffer]
        return name if load.buffer.size is None else f"{name}[{self.text(load.offset)}]"

    def _vector_access(self, verb: str, load: Load, *value: str) -> str:
        operation, operands = verb, [self.address(load, may_stray=load.predicate.dtype.lanes > 1)]
        if load.stride is not ONE:
            operation += "_strided"
            operands.append(self.text(load.stride))
        count = load.first_lanes if verb == "store" and load.stride is ONE else None
        if count and "avx512bw" not in self.helpers.target.features:  # other masks store slowly
            operation += "_first"
            operands.append(str(count))
        elif load.predicate.dtype.lanes > 1:
            operation += "_masked"
            operands.append(self.text(load.predicate))
        return f"{self.helpers(operation, load.dtype)}({', '.join([*operands, *value])})"

    def _call(self, function: str, *operands: Node) -> Code:
        return Code(f"{function}({', '.join(map(self.text, operands))})")

    def _index_op(self, node: IndexOp) -> Code:
        *others, last = node.operands
        if node.name in ("min", "max"):
            text = self.text(last)
            for operand in reversed(others):
                text = f"{self.helpers.index('i' + node.name)}({self.text(operand)}, {text})"
            return Code(text)
        if node.name == "mod" and _wraps_once(others[0], last):
            return self._call(self.helpers.index("wrap"), *node.operands)
        if last.constant and others[0].is_nonnegative:
            sign = "%" if node.name == "mod" else "/"
            return Code(f"{self.code(others[0]).at_least(PREFIX)} {sign} {last.constant}", PRODUCT)
        return self._call(
            self.helpers.index("floormod" if node.name == "mod" else "floordiv"), *node.operands
        )

    def _op(self, node: Op) -> Code:
        name, dtype, operands, helpers = node.name, node.dtype, node.operands, self.helpers
        first, is_vector = operands[0], dtype.lanes > 1
        if name in C_LIBRARY:
            return self._call(libm(name, dtype), *operands)
        if name in ("add", "sub", "mul", "shl") and _may_overflow(dtype):
            return self._call(helpers(name, dtype), *operands)
        if name in _INFIX:
            return self._infix(node)
        match name:
            case "neg":
                return (
                    Code(f"-{self.code(first).at_least(ATOM)}", PREFIX)
                    if dtype.is_float
                    else self.code(first.like(0) - first)
                )
            case "not":
                text = ("!" if dtype == TRUE.dtype else "~") + self.code(first).at_least(ATOM)
                return Code(
                    f"({helpers.type(dtype)}){text}"
                    if dtype.is_integer and dtype.bits < 32
                    else text,
                    PREFIX,
                )
            case "muladd" | "accumulate" | "residual" if not is_vector:
                return self._call(libm("fma", dtype), *operands)
            case "residual":
                return self._call(helpers("muladd", dtype), *operands)
            case "sqrt" | "floor" | "ceil" | "trunc" | "rint" if not is_vector:
                return self._call(libm(name, dtype), *operands)
            case "rarely":
                then, usual = operands[1:]
                if first.dtype.lanes > 1:
                    first, then = op("any", first, dtype=BOOL), select(*operands)
                sides = (self.code(side).at_least(COMPARISON) for side in (then, usual))
                test = f"{helpers.macro('RARELY')}({self.text(first)})"
                return Code("{} ? {} : {}".format(test, *sides), LOOSE)
            case "select" if first.dtype.lanes == 1:
                return Code(
                    "{} ? {} : {}".format(*(self.code(e).at_least(COMPARISON) for e in operands)),
                    LOOSE,
                )
            case "cast" if is_vector and (
                dtype.bits != first.dtype.bits or dtype.is_float or first.dtype.is_float
            ):
                return self._call(helpers.convert(first.dtype, dtype), first)
            case "bitcast" if (signed := _without_sign(node)) is not None:
                return self._call(libm("fabs", dtype), signed)
            case "bitcast" if not is_vector and (dtype.is_float or first.dtype.is_float):
                return self._call(helpers.bitcast(first.dtype, dtype), first)
            case "cast" | "bitcast":
                return Code(f"({helpers.type(dtype)}){self.code(first).at_least(PREFIX)}", PREFIX)
            case "broadcast":
                return Code(f"{helpers('splat', dtype)}({self._as_lane(first)})")
            case "pack":
                return Code(
                    f"({helpers.type(dtype)}){{{', '.join(map(self._as_lane, operands))}}}", PREFIX
                )
            case "lane":
                return Code(f"{self.code(first).at_least(ATOM)}[{constant_value(operands[1])}]")
            case _ if name in ("any", "to_half", *OVERFLOWS):
                return self._call(helpers(name, first.dtype), *operands)
        return self._call(helpers(name, dtype), *operands)

    def _lane_by_lane(self, node: Op) -> str:
        """A helper that does the scalar form of `node` to each lane."""
        names = "abc"[: len(node.operands)]
        source = node.operands[-1].dtype
        lanes = tuple(_Verbatim(source.scalar, f"{name}[l]") for name in names)
        value = self._as_lane(Op(node.dtype.scalar, node.name, lanes))
        return self.helpers.each_lane(node.name, source, node.dtype, names, value)

    def _infix(self, node: Op) -> Code:
        sign, binding = _INFIX[node.name]
        left, right = node.operands
        if node.dtype == TRUE.dtype and node.name in ("and", "or"):
            chained = isinstance(left, Op) and left.name == node.name
            return Code(
                f"{self.code(left).at_least(LOOSE if chained else COMPARISON)} {sign * 2} "
                f"{self.code(right).at_least(COMPARISON)}",
                LOOSE,
            )
        if not left.dtype.is_bool:  # C itself spreads a constant over a vector
            if constant_value(right) is not None:
                right = right.operands[0] if isinstance(right, Op) else right
            elif constant_value(left) is not None and node.name not in ("shl", "shr"):
                left = left.operands[0] if isinstance(left, Op) else left
        least = binding if binding >= SUM else SUM if binding == COMPARISON else PREFIX
        return Code(
            f"{self.code(left).at_least(least)} {sign} "
            f"{self.code(right).at_least(least + (binding >= SUM))}",
            binding,
        )

    def _as_lane(self, value: Expr) -> str:
        return (
            f"{self.code(value).at_least(COMPARISON)} ? -1 : 0"
            if value.dtype.is_bool
            else self.text(value)
        )


def _wraps_once(index: Poly, length: Poly) -> bool:
    """Whether it is within one length of the range, as the neighbour on a ring is."""
    is_cheap = length.constant and not length.offset & length.offset - 1
    return (
        not is_cheap and (index + length).is_nonnegative and (2 * length - 1 - index).is_nonnegative
    )


def _without_sign(node: Op) -> Expr | None:
    """The float whose sign bit this clears, if it is a scalar and does no more."""
    match node.operands[0]:
        case Op(name="and", operands=(Op(name="bitcast", operands=(x,)), Const(value=mask))):
            is_magnitude = x.dtype.is_float and mask == 2 ** (x.dtype.bits - 1) - 1
            return x if is_magnitude and x.dtype == node.dtype else None
    return None


def _has_scalar_guard(load: Load) -> bool:
    return load.predicate is not TRUE and load.predicate.dtype.lanes == 1


def _may_overflow(dtype: DType) -> bool:
    """Whether C's own arithmetic on it is signed, or has a wider result."""
    return dtype.kind == "i" or (dtype.kind == "u" and dtype.lanes == 1 and dtype.bits < 32)


def _constant(node: Const) -> Code:
    value, dtype = node.value, node.dtype
    if dtype.is_float:
        size, negative = abs(value), math.copysign(1, value) < 0
        if math.isfinite(value):  # the shortest digits that read back as the same bits
            text = f"{np.float32(size)!s}f" if dtype.bits == 32 else repr(size)
        else:
            text = f"{libm('inf', dtype)}()" if math.isinf(value) else f'{libm("nan", dtype)}("")'
        return Code(f"-{text}", PREFIX) if negative else Code(text)
    if dtype.kind == "i" and value == dtype.limits[0]:
        return Code(f"INT{dtype.bits}_MIN")
    unsigned = dtype.kind == "u"
    text = hex(value) if unsigned and value >= 2**15 - 1 else str(int(value))  # most are masks
    if dtype.bits == 64:
        text = f"{'U' * unsigned}INT64_C({text})"
    return Code(text + "u" * (unsigned and dtype.bits == 32), PREFIX if value < 0 else ATOM)
