"""If-conversion: the body of a loop, in a form in which several trips can keep in step.

    while v > 1:                 while True:
        v = v / 2        ->          active &= v > 1
    y[i] = v                         if not any(active): break
                                     v = v / 2 if active else v
                                 active = those that were; y[i] = v, where active

A test that differs among the trips only switches some of them off. One that is off computes what
it likes, but changes no variable that it will read again, and touches no memory.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from cinnlite.ir.control import Target
from cinnlite.ir.dtype import BOOL
from cinnlite.ir.expr import FALSE, TRUE, Expr, Op, Temp, nonnegative, op, select
from cinnlite.ir.index import ENDLESS, Var
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Allocate,
    Block,
    Body,
    Buffer,
    For,
    Goto,
    If,
    Let,
    Load,
    Stmt,
    Store,
    Write,
    all_nodes,
    assign,
    own_nodes,
    statements,
    substitute_in,
)
from cinnlite.ir.walk import find, nodes
from cinnlite.schedules.scalar.flow import allocated, exits, falls_through

LONG_ARM = 12  # statements, from which an arm is skipped when no trip takes it


class Varying:
    """What may differ among the trips of a loop over `var`, whose values are numbered."""

    def __init__(self, body: Body, var: Var) -> None:
        self._known: set[Any] = {var, *allocated(body)}
        for stmt in statements(body):
            if isinstance(stmt, Let) and stmt.value in self:
                self._known.add(stmt.name)

    def __contains__(self, root: Node) -> bool:
        if isinstance(root, Op) and root.name == "any":
            return False
        is_own = (
            x.buffer.size is None and x.buffer if isinstance(x, Load) else x for x in nodes([root])
        )
        return not self._known.isdisjoint(is_own)


def masked(loop: For, width: int) -> Body:
    """Its body, for so many trips. Those past its stop are off from the start."""
    masker = _Masker(Varying(loop.body, loop.var))
    is_on = TRUE if loop.stop.constant == width else nonnegative(loop.stop - 1 - loop.var)
    return (
        Allocate(masker.active.buffer),
        assign(masker.active, is_on),
        *masker.body(loop.body, True),
    )


class _Masker:
    def __init__(self, varying: Varying) -> None:
        self._varying, self.active = varying, Buffer("active", BOOL, None).at()
        self._any = op("any", self.active)
        self._waiting: dict[Target, Load] = {}  # those that have jumped to each

    def body(self, body: Body, has_one: bool, own: frozenset[Buffer] = frozenset()) -> Body:
        """It `has_one` if some trip is sure to be on. `own` has the variables of this block."""
        made: list[Stmt] = []
        for n, stmt in enumerate(body):
            if not has_one and (isinstance(stmt, For) or _touches_memory(own_nodes(stmt))):
                return *made, If(self._any, self.body(body[n:], True, own))
            own |= {stmt.buffer} if isinstance(stmt, Allocate) else set()
            made += self._statement(stmt, has_one, own)
            has_one &= not exits((stmt,))
        return tuple(made)

    def _statement(self, stmt: Stmt, has_one: bool, own: frozenset[Buffer]) -> Body:
        active = self.active
        match stmt:
            case Let(name, Load() as load) if load.offset in self._varying:
                return (Let(name, load.where(active)),)
            case Store((Write((target,), (value,)),)) if target.buffer.size is not None:
                return (assign(target.where(active), value),)
            case Store((Write((target,), (value,)),)) if target.buffer not in own:
                return (assign(target, select(active, value, target)),)
            case Goto(target):
                waiting = [self._waiting[target]] if target in self._waiting else []
                return *(assign(x, x | active) for x in waiting), assign(active, FALSE)
            case Block():
                return self._block(stmt, has_one)
            case For():
                return self._loop(stmt)
            case If(test, body, otherwise) if test not in self._varying:
                return (If(test, self.body(body, has_one), self.body(otherwise, has_one)),)
            case If():
                return self._branch(stmt)
        return (stmt,)

    def _block(self, block: Block, has_one: bool) -> Body:
        active = self.active
        if not exits((block,)):
            before = Temp(BOOL, "active")
            return Let(before, active), *self.body(block.body, has_one), assign(active, before)
        waiting = self._waiting[block.target] = Buffer("waiting", BOOL, None).at()
        inside = self.body(block.body, has_one)
        return (
            Allocate(waiting.buffer),
            assign(waiting, FALSE),
            *inside,
            assign(active, active | waiting),
        )

    def _loop(self, loop: For) -> Body:
        end = Target("done")
        if loop.stop in self._varying:
            trip = Var(loop.var.name)  # which goes on for as long as any trip's loop does
            test = If(nonnegative(-loop.stop + trip), (Goto(end),))
            endless = For(trip, ENDLESS, (test, *substitute_in(loop.body, {loop.var: trip})))
            return self._block(Block(end, (endless,)), True)
        body = self.body(loop.body, True)
        if not exits(loop.body):
            return (replace(loop, body=body),)
        return (Block(end, (replace(loop, body=(*body, If(~self._any, (Goto(end),)))),)),)

    def _branch(self, stmt: If) -> Body:
        active, before, test = self.active, Temp(BOOL, "active"), stmt.condition
        made: list[Stmt] = [Let(before, active)]
        after: Expr = FALSE
        for arm, taken in (stmt.body, test), (stmt.otherwise, ~test):
            is_long = len(list(statements(arm))) >= LONG_ARM or _touches_memory(all_nodes(arm))
            made.append(assign(active, before & taken))
            made += [If(self._any, self.body(arm, True))] if is_long else self.body(arm, False)
            if falls_through(arm):
                made.append(Let(left := Temp(BOOL, "active"), active))
                after |= left
        return *made, assign(active, after if exits((stmt,)) else before)


def _touches_memory(roots: list[Node]) -> bool:
    return any(load.buffer.size is not None for load in find(Load, roots))
