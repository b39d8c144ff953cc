"""Polls: where the loops of a linked program let their caller interrupt them.

    for i in range(n):          for strip in range(ceildiv(n, 4096)):
        s = f(s, x[i])    ->        poll(work=65536)
                                    for i in that strip: s = f(s, x[i])

A poll counts work, and asks the caller only once `PERIOD` operations have added up. So an estimate
may be far too high, at little cost. No poll is inside a step.
"""

from __future__ import annotations

import math
from dataclasses import replace

from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import Expr, index_value
from cinnlite.ir.graph import Reduce
from cinnlite.ir.index import ENDLESS, LoopIndex, Poly, Var, greatest, minimum, poly, product, total
from cinnlite.ir.program import Program
from cinnlite.ir.stmt import (
    PERIOD,
    Body,
    For,
    Function,
    Let,
    Poll,
    Run,
    Stmt,
    bodies,
    map_bodies,
    own_nodes,
    statements,
)
from cinnlite.ir.walk import find, substitute
from cinnlite.schedules.auto.cost import operations

#: Work up to this has no poll of its own. It counts towards the trip of the loop around it.
LIGHT = 2**16
LEAST_STRIP = 16  # trips


def with_polls(program: Program, linked: Function) -> Function:
    if program.lowered or program.is_one_step:
        return linked
    return replace(linked, body=_Poller(program).outermost(linked.body))


class _Poller:
    def __init__(self, program: Program) -> None:
        self._definitions = program.definitions

    def outermost(self, body: Body) -> Body:
        """A nest that is known to end within a period stays as it is."""

        def polled(stmt: Stmt) -> Stmt:
            if not isinstance(stmt, For):
                return map_bodies(stmt, self.outermost)
            return stmt if self._most(stmt) <= PERIOD else self._loop(stmt)

        return tuple(map(polled, body))

    def _loop(self, loop: For) -> For:
        """It polls on each trip or, if it is innermost and its trips are light, on each strip."""
        body, work = self._inner(loop.body), 1 + self._light(loop.body)
        trips, has_polls = LIGHT // work, any(isinstance(x, Poll) for x in statements(body))
        if has_polls or trips < LEAST_STRIP or loop.stop is ENDLESS:
            return replace(loop, body=(Poll(poly(work)), *body))
        strip, trip = Var("strip"), Var("trip")
        start = poly(strip) * trips
        counter = Let(loop.var, index_value(start + trip))
        inner = For(trip, minimum(loop.stop - start, trips), (counter, *body))
        return For(strip, loop.stop.ceildiv(trips), (Poll(poly(LIGHT)), inner))

    def _inner(self, body: Body) -> Body:
        """Each loop and each step that is not light gets a poll of its own."""
        found: list[Stmt] = []
        for stmt in body:
            if self._most(stmt) <= LIGHT:
                found.append(stmt)
            elif isinstance(stmt, Run):
                found += [Poll(self._of_step(stmt)), stmt]
            elif isinstance(stmt, For):
                found.append(self._loop(stmt))
            else:
                found.append(map_bodies(stmt, self._inner))
        return tuple(found)

    def _light(self, body: Body) -> int:
        """The work that `_inner` gives no poll."""
        work = 0
        for stmt in body:
            if (most := self._most(stmt)) <= LIGHT:
                work += int(most)
            elif not isinstance(stmt, For | Run):
                work += 1 + sum(map(self._light, bodies(stmt)))
        return work

    def _most(self, stmt: Stmt) -> float:
        """A bound on its operations, which is infinite if none is known."""
        if isinstance(stmt, Run):
            return _bound(self._of_step(stmt))
        inside = sum(self._most(x) for body in bodies(stmt) for x in body)
        if not isinstance(stmt, For):
            return len(find(Expr, own_nodes(stmt))) + inside
        return _bound(stmt.var.trips if isinstance(stmt.var, LoopIndex) else stmt.stop) * (1 + inside)

    def _of_step(self, run: Run) -> Poly:
        definition = self._definitions[run.step]
        work = substitute(_work(definition), dict(zip(definition.sizes, run.sizes, strict=True)))
        return work if work.args else poly(min(work.offset, PERIOD + 1))


def _work(definition: Definition) -> Poly:
    """About how many operations it takes, in terms of its sizes."""
    return total(
        product([*stage.shape, *(x.extent for r in find(Reduce, stage.body) for x in r.axes)])
        * (1 + operations(stage.body))
        for stage in definition.stages
        if not stage.is_input
    )


def _bound(count: Poly) -> float:
    most = None if find(Expr, [count]) else greatest(count).constant
    return math.inf if most is None else max(most, 1)
