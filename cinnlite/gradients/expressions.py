"""Pulling cotangents back through one expression, to what it reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from cinnlite.errors import TraceError
from cinnlite.gradients.rules import PRODUCTS, RULES, STEPS, absorbing, call, mutually_absorbing
from cinnlite.ir.dtype import FLOAT32, DType
from cinnlite.ir.expr import (
    CHOICES,
    TRUE,
    Call,
    Const,
    Expr,
    Op,
    Temp,
    const,
    constant_value,
    from_parts,
    parts,
    select,
)
from cinnlite.ir.graph import Part, Read, Stage
from cinnlite.ir.guards import guards
from cinnlite.ir.node import Node
from cinnlite.ir.update import needs
from cinnlite.ir.walk import find, nodes, postorder, substitute
from cinnlite.maths import exact


class Zeros(IntEnum):
    """Why a cotangent may be zero where the value is not even a number."""

    NONE = 0
    UNREAD = 1  # it may be that no read reaches it, or that a write has replaced it
    MASKED = 2  # a slice, an index or a test of data passes some over


class Cotangent(NamedTuple):
    value: Expr
    zeros: Zeros = Zeros.NONE


class NoRuleError(Exception):
    """It holds the name of the operation."""


def no_rule(line: str, what: Any) -> TraceError:
    return TraceError(
        f"{line}: {what} has no rule for its gradient. Write it with other operations, or keep it "
        "off the way from the argument to the result."
    )


def behind_bits(node: Expr) -> list[Read]:
    """If it is stored integers as the bits of a float, the floats whose bits those come from."""

    def sources(stage: Stage) -> list[Stage]:
        return [x for x in needs(stage) if x.dtypes[0].kind in "iu"]

    bits = node.args[0] if _name(node) == "bitcast" and node.dtype.is_inexact else None
    if not isinstance(bits, Read) or bits.dtype.is_inexact:
        return []
    casts = (x for s in postorder([bits.stage], sources) for x in s.body if _name(x) == "bitcast")
    return [read for read in find(Read, [*casts]) if read.dtype.is_inexact]


def cotangent_type(dtype: DType) -> DType:
    return FLOAT32 if dtype.is_narrow else dtype


def leaves_of(roots: Sequence[Expr]) -> list[Expr]:
    """The reads and variables that `roots` move with, as far as a derivative shows."""

    def operands(node: Expr) -> Sequence[Expr]:
        return (
            node.reduce.items + getattr(node.reduce, "start", ())
            if isinstance(node, Part)
            else _operands(node)
        )

    found = postorder(_inexact(roots), lambda node: _inexact(operands(node)))
    return [node for node in found if isinstance(node, Read | Temp)]


def pulled_back(
    seeds: Sequence[tuple[Expr, Cotangent]],
    varies: Callable[[Expr], bool],
    stored: Mapping[Any, Expr] | None = None,
    is_contraction: bool = False,
) -> dict[Expr, Cotangent]:
    """The cotangent of each read, variable or reduction that `varies`, from those of some roots.

    A slope reads what is `stored` in place of finding it again.
    """
    roots = [root for root, _ in seeds]
    guard, order = guards(roots, False), postorder(_inexact(roots), _operands)
    moving: set[Expr] = set()
    for node in order:
        is_leaf = isinstance(node, Read | Temp | Part)
        if varies(node) if is_leaf else not moving.isdisjoint(_operands(node)):
            moving.add(node)
    found: dict[Expr, Cotangent] = {}

    def add(node: Expr, new: Cotangent) -> None:
        if node in moving and constant_value(new.value) != 0:
            old = found.get(node)
            found[node] = (
                Cotangent(old.value + new.value, max(old.zeros, new.zeros)) if old else new
            )

    for root, seed in seeds:
        add(root, seed)
    for node in reversed(order):
        if node in found and not isinstance(node, Read | Temp | Part):
            for operand, (value, zeros) in _step(
                node, found.pop(node), stored or {}, is_contraction
            ):
                is_guarded = guard.get(node, TRUE) is not TRUE and _choice(node) is None
                add(operand, Cotangent(_masked(guard[node], value) if is_guarded else value, zeros))
    return found


def _step(
    node: Expr, own: Cotangent, stored: Mapping[Any, Expr], is_contraction: bool
) -> Iterator[tuple[Expr, Cotangent]]:
    g, name, operands = own.value, _name(node), _operands(node)
    if (choice := _choice(node)) is not None:
        test, first, second = choice
        is_nan_test = first.dtype.is_float and test is exact.isnan(first)  # as in a maximum
        why = Zeros.NONE if is_nan_test else Zeros.MASKED if find(Read, [test]) else Zeros.UNREAD
        for side, taken in (first, test), (second, ~test):
            yield side, Cotangent(_masked(taken, g), max(own.zeros, why))
    elif name == "complex":
        yield from (
            (x, own._replace(value=part)) for x, part in zip(operands, parts(g), strict=True)
        )
    elif name in ("real", "imag"):
        yield (
            operands[0],
            own._replace(value=from_parts(*[g, g.like(0)][:: 1 if name == "real" else -1])),
        )
    elif name == "cast" or _converted(node) is not None:
        yield operands[0], own._replace(value=g.cast(cotangent_type(operands[0].dtype)))
    elif name == "bitcast" and (signed := _signed(node.args[0])) is not None:
        keeps = ~(signed < 0) if node is exact.absolute(signed) else node.eq(signed)
        yield signed, own._replace(value=select(keeps, g, -g))
    elif name == "mul" and operands[0] is operands[-1] and not isinstance(g, Const):
        yield operands[0], own._replace(value=call(mutually_absorbing, g, operands[0]) * 2)
    elif (rule := RULES.get(name)) is not None:
        is_careful = rule.is_singular or name in PRODUCTS or (own.zeros and not is_contraction)
        for operand, slope in zip(operands, rule.slopes(node, *operands), strict=True):
            slope = substitute(slope, stored) if isinstance(slope, Expr) and stored else slope
            yield operand, own._replace(value=_times(g, slope, bool(is_careful)))
    else:
        raise NoRuleError(getattr(name, "__name__", name))


def _times(g: Expr, slope: Expr | float, is_careful: bool) -> Expr:
    known = constant_value(slope := g.like(slope))
    if known in (1, -1):
        return g if known == 1 else -g
    if known == 0:  # which absorbs an infinite cotangent, as where a root's operand is clipped
        return slope
    if isinstance(slope, Op) and slope.name == "select":
        test, *sides = slope.operands
        return select(test, *(_times(g, side, is_careful) for side in sides))
    if isinstance(g, Const):
        return slope if g.value == 1 else g * slope if known is None else g.like(g.value * known)
    return call(absorbing, g, slope) if is_careful and known is None else g * slope


def _masked(test: Expr, g: Expr) -> Expr:
    return select(test, g, const(0, g.dtype))


def _name(node: Expr) -> Any:
    return node.name if isinstance(node, Op) else node.function if isinstance(node, Call) else None


def _inexact(values: Sequence[Any]) -> list[Expr]:
    return [x for x in values if x.dtype.is_inexact]


def _operands(node: Expr) -> list[Expr]:
    """What it moves with. An operation that is made of a float's bits is known by its form."""
    if not isinstance(node, Op | Call) or _name(node) in STEPS:
        return []
    if (choice := _choice(node)) is not None:
        return list(choice[1:])
    if (source := _converted(node)) is not None:
        return [source]
    if _name(node) not in ("bitcast", "from_half"):
        return _inexact(node.operands)
    signed = _signed(node.operands[0])
    return (
        [signed]
        if signed is not None
        else _inexact([*find(Read, [node]), *find(Temp, [node]), *behind_bits(node)])
    )


def _choice(node: Any) -> Sequence[Expr] | None:
    """The test and the two sides, if it is a choice."""
    if node.dtype.is_narrow and _name(node) == "bitcast" and _name(node.args[0]) == "select":
        test, *sides = node.args[0].args
        if all(isinstance(x, Const) or _name(x) in ("bitcast", "select") for x in sides):
            return [test, *(x.bitcast(node.dtype.kind) for x in sides)]
    return node.args if _name(node) in CHOICES and _converted(node) is None else None


def _converted(node: Expr) -> Expr | None:
    """The float that it is a conversion of, to a narrow float or from one."""
    if not isinstance(node, Op) or not (node.dtype.is_narrow or node.dtype == FLOAT32):
        return None
    if not node.dtype.is_narrow and node.name not in ("bitcast", "from_half", "select"):
        return None
    below: list[Any] = nodes(node.args)
    if not node.dtype.is_narrow:
        below = [x for x in below if isinstance(x, Expr) and x.dtype.is_narrow]
    floats = (x for x in reversed(below) if isinstance(x, Expr) and x.dtype.is_inexact)
    return next(
        (x for x in floats if not x.dtype.is_complex and exact.convert(x, node.dtype) is node), None
    )


def _signed(bits: Node) -> Expr | None:
    """The float whose bits these are, but for its sign."""
    while isinstance(bits, Op) and bits.name in ("and", "xor"):
        sign, mask = 1 << bits.dtype.bits - 1, bits.operands[1]
        if isinstance(mask, Op) and mask.name == "and" and bits.name == "xor":  # another's sign
            mask = mask.operands[1]
        if constant_value(mask) not in ([sign - 1] if bits.name == "and" else [0, sign]):
            return None
        bits = bits.operands[0]
    if isinstance(bits, Const) or (isinstance(bits, Op) and _is_widened(bits)):
        return bits.bitcast("f")
    if isinstance(bits, Op) and bits.name == "bitcast" and bits.operands[0].dtype.is_float:
        return bits.operands[0]
    return None


def _is_widened(bits: Expr) -> bool:
    return bits.dtype.bits == 32 and _converted(bits.bitcast("f")) is not None
