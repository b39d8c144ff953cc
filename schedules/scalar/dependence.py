"""Dependence analysis: whether the trips of a loop may run in any order, and if not, why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from cinnlite.ir.expr import Expr
from cinnlite.ir.index import (
    ENDLESS,
    ONE,
    ZERO,
    Measured,
    Poly,
    Var,
    lower,
    poly,
    total,
    unclamped,
    upper,
)
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Body,
    Buffer,
    Extern,
    Fail,
    For,
    Function,
    Let,
    Load,
    Reserve,
    Run,
    Store,
    bodies,
    own_nodes,
    statements,
)
from cinnlite.ir.walk import find, nodes, substitute_all
from cinnlite.schedules.scalar.flow import allocated, exits, targets_of
from cinnlite.schedules.scalar.reductions import Reduction, reduction_of

Ranges = tuple[tuple[Var, Poly], ...]


class Access(NamedTuple):
    """The elements at `offset`, while each variable of `ranges` runs below its stop."""

    buffer: Buffer
    offset: Poly
    ranges: Ranges
    is_write: bool


class DependenceError(Exception):
    """What keeps the trips in order, in the user's words."""


def reductions_in(
    loop: For, steps: Sequence[Function], nonnegative: Collection[Node]
) -> list[Reduction]:
    """They must be all that ties its trips together. Else it raises `DependenceError`."""
    if loop.stop is ENDLESS:
        raise DependenceError("each trip decides whether there is another")
    if exits(loop.body):
        raise DependenceError("a trip may end it")
    own, inside = allocated(loop.body), list(statements(loop.body))
    for stmt in inside:
        if isinstance(stmt, Extern) and (stmt.routine.draws or not stmt.spans):
            raise DependenceError(f"it calls {stmt.routine.title}")
        if isinstance(stmt, Reserve):
            raise DependenceError(f"{_title(stmt.end.buffer)} grows")
    found = defaultdict[Buffer, list[Access]](list)
    for access in dict.fromkeys(_accesses(loop.body, ((loop.var, unclamped(loop.stop)),), steps)):
        found[access.buffer].append(access)
    changed = [x for x in found if x not in own and any(a.is_write for a in found[x])]
    reductions = []
    for buffer in changed:
        if buffer.size is not None and not _are_apart(found[buffer], loop.var):
            raise DependenceError(f"two trips may meet at an element of {_title(buffer)}")
        if buffer.size is None:
            if not (reduction := reduction_of(buffer, loop.body, nonnegative)):
                raise DependenceError(f"{_title(buffer)} goes from one trip to the next")
            reductions.append(reduction)
    for buffer in changed if any(isinstance(x, Fail) for x in inside) else ():
        if buffer.role == "inout":
            raise DependenceError(f"if a trip raises, no later one may write to {buffer.name}")
    return reductions


def _title(buffer: Buffer) -> str:
    is_users = buffer.is_named or buffer.role == "inout"
    return buffer.name if is_users else "a result" if buffer.role == "out" else "a temporary"


def _accesses(body: Body, ranges: Ranges, steps: Sequence[Function]) -> Iterator[Access]:
    for stmt in body:
        if isinstance(stmt, Run):
            yield from _of_step(stmt, steps[stmt.step], ranges)
            continue
        if isinstance(stmt, Extern):
            for load, span in zip(stmt.inputs + stmt.outputs, stmt.spans, strict=True):
                along = (*ranges, (at := Var("at"), span))
                yield Access(load.buffer, load.offset + at, along, load in stmt.outputs)
            continue
        targets = targets_of(stmt) if isinstance(stmt, Store) else []
        for load in find(Load, own_nodes(stmt)):
            lanes = ((lane := Var("lane"), poly(load.dtype.lanes)),)
            own = load.offset + load.stride * lane, ranges + lanes * (load.dtype.lanes > 1)
            yield Access(load.buffer, *own, load in targets)
        inner = ((stmt.var, unclamped(stmt.stop)),) if isinstance(stmt, For) else ()
        for block in bodies(stmt):
            yield from _accesses(block, ranges + inner, steps)
        if isinstance(stmt, Let) and isinstance(stmt.name, Measured):
            ranges += ((stmt.name, stmt.name.trips),)


def _of_step(run: Run, step: Function, ranges: Ranges) -> Iterator[Access]:
    sizes = dict(zip(step.sizes, run.sizes, strict=True))
    for parameter, start in zip(step.parameters, run.arguments, strict=False):
        shape, strides = (substitute_all(x, sizes) for x in (parameter.shape, parameter.strides))
        cells = poly(parameter.cells)
        axes = [(Var("axis"), unclamped(extent)) for extent in (*shape, cells)]
        moves = total(
            s * x for s, (x, _) in zip((*(s * cells for s in strides), ONE), axes, strict=True)
        )
        is_write = parameter.buffer.role != "in"
        yield Access(start.buffer, start.offset + moves, (*ranges, *axes), is_write)


def _are_apart(accesses: Sequence[Access], var: Var) -> bool:
    """Whether each trip keeps to a span of its own: of the whole or, as a column, of each row."""
    writes = [access for access in accesses if access.is_write]
    accesses = [a for a in accesses if a.is_write or not all(_never_meet(a, w) for w in writes)]
    inner = {x for access in accesses for x, _ in access.ranges[1:]}
    rows = {access.offset.slope(x) for access in accesses for x in inner} - {None, ZERO}
    if _has_own_span(accesses, var):
        return True
    for row in rows:
        assert row is not None
        columns = [a._replace(offset=a.offset.divided(row)[1]) for a in accesses]
        if _is_fixed([row], accesses) and _spans(columns, row) and _has_own_span(columns, var):
            return True
    return False


def _never_meet(a: Access, b: Access) -> bool:
    """Whether all of one lies before all of the other, whatever the trips."""
    for first, second in (a, b), (b, a):
        high, low = upper(first.offset, first.ranges), lower(second.offset, second.ranges)
        if high and low and _is_fixed([high, low], [a, b]) and (low - high - 1).is_nonnegative:
            return True
    return False


def _has_own_span(accesses: Sequence[Access], var: Var) -> bool:
    step, *others = {access.offset.slope(var) for access in accesses}
    if step is None or others or not _is_fixed([step], accesses):
        return False
    rest = [access._replace(offset=access.offset - step * var) for access in accesses]
    return _spans(rest, step if step.is_nonnegative else -step)


def _spans(accesses: Sequence[Access], length: Poly) -> bool:
    """Whether all of them lie within so many elements, on all trips."""
    ends = [{end(x.offset, x.ranges) for x in accesses} for end in (lower, upper)]
    lows, highs = ([end for end in side if end is not None] for side in ends)
    if None in ends[0] | ends[1] or not _is_fixed([*lows, *highs], accesses):
        return False
    return all((length - 1 - high + low).is_nonnegative for low in lows for high in highs)


def _is_fixed(polys: Sequence[Poly], accesses: Sequence[Access]) -> bool:
    """Whether they are sure to be the same on all trips."""
    moving = {x for access in accesses for x, _ in access.ranges}
    return not any(x in moving or isinstance(x, Expr | Measured) for x in nodes(polys))
