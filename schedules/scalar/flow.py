"""What the passes ask of control flow and of variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cinnlite.ir.control import Target
from cinnlite.ir.index import ZERO, unclamped
from cinnlite.ir.stmt import (
    Allocate,
    Block,
    Body,
    Buffer,
    Extern,
    Fail,
    For,
    Goto,
    Hand,
    If,
    Load,
    Run,
    Stmt,
    Store,
    statements,
    transform,
)


def falls_through(body: Body) -> bool:
    """Whether the statement after it may be the next to run."""
    last = body[-1] if body else None
    if isinstance(last, If):
        return falls_through(last.body) or falls_through(last.otherwise)
    return not isinstance(last, Goto | Fail)


def exits(body: Body) -> set[Target]:
    """The targets outside it that it jumps to."""
    inside = list(statements(body))
    own = {x.target for x in inside if isinstance(x, Block)}
    return {x.target for x in inside if isinstance(x, Goto)} - own


def allocated(body: Body) -> set[Buffer]:
    return {stmt.buffer for stmt in statements(body) if isinstance(stmt, Allocate)}


def targets_of(stmt: Stmt) -> list[Load]:
    """What it may write to itself. Any argument of a step counts."""
    if isinstance(stmt, Hand):
        return [stmt.address]
    if isinstance(stmt, Extern):
        return [x for x in (*stmt.outputs, stmt.status) if x is not None]
    if isinstance(stmt, Run):
        return [x for x in (*stmt.arguments, stmt.status) if x is not None]
    return [t for write in stmt.writes for t in write.targets] if isinstance(stmt, Store) else []


def written(body: Body) -> set[Buffer]:
    return {target.buffer for stmt in statements(body) for target in targets_of(stmt)}


def is_variable(value: object) -> bool:
    """Whether it is a load of one."""
    return isinstance(value, Load) and value.buffer.size is None


def are_apart(a: Load, b: Load, loops: Sequence[For]) -> bool:
    """Whether they are sure to be two elements, given that each of `loops` has a trip."""
    gap, slacks = a.offset - b.offset, [ZERO, *(unclamped(loop.stop) - 1 for loop in loops)]
    is_scalar = a.dtype.lanes == b.dtype.lanes == 1
    return is_scalar and any(
        (x - 1 - slack).is_nonnegative for x in (gap, -gap) for slack in slacks
    )


def with_new_targets(body: Body) -> Body:
    """A copy that may stand beside it."""
    new = {x.target: replace(x.target) for x in statements(body) if isinstance(x, Block)}

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Block | Goto) and stmt.target in new:
            return (replace(stmt, target=new[stmt.target]),)
        return (stmt,)

    return transform(body, rule)
