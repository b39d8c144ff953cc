"""Polls: where the loops of a linked program, and of its long steps, can be interrupted.

    for i in range(n):          if n < 2000000:
        s = f(s, x[i])    ->        for i in range(n): s = f(s, x[i])
                                    poll(work=16 * n)
                                else:
                                    for strip in range(ceildiv(n, 4096)):
                                        poll(work=65536)
                                        for i in that strip: s = f(s, x[i])

A poll counts work, and asks the caller only once `PERIOD` operations have added up. So an estimate
may be far too high, at little cost.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from cinnlite.ir import program as p
from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import Expr, index_value
from cinnlite.ir.index import (
    ENDLESS,
    MAX_ELEMENTS,
    LoopIndex,
    Poly,
    Size,
    Var,
    evaluate,
    greatest,
    maximum,
    minimum,
    poly,
    total,
)
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    PERIOD,
    WATCH,
    Block,
    Body,
    Extern,
    For,
    Function,
    Goto,
    If,
    Launch,
    Let,
    Outlined,
    Poll,
    Run,
    Stmt,
    all_nodes,
    bodies,
    map_bodies,
    own_nodes,
    statements,
    transform,
)
from cinnlite.ir.walk import find, substitute
from cinnlite.schedules.auto.cost import operations
from cinnlite.schedules.scalar.flow import with_new_targets

#: Work up to this has no poll of its own. It counts towards the trip of the loop around it.
LIGHT = 2**16
#: Work up to this may run between two polls.
SHORT = 4 * PERIOD
#: A step with more work than this has polls inside.
LONG = 2**30
LEAST_STRIP = 16  # trips
#: A `while` with no more work than this in a trip makes two trips for each poll.
TIGHT = 48


def with_polls(program: p.Program, linked: Function) -> Function:
    if program.lowered:
        return linked
    poller = _Poller(program)
    long = {step.definition for step in p.steps(program.body) if poller.is_long(step)}
    if program.is_one_step:
        return poller.step(linked) if long else linked
    steps = tuple(poller.step(f) if n in long else f for n, f in enumerate(linked.steps))
    return replace(linked, body=poller.polled(linked.body, SHORT), steps=steps)


class _Poller:
    def __init__(self, program: p.Program) -> None:
        self._program, self._works = program, list(map(_work, program.definitions))

    def is_long(self, step: p.Step) -> bool:
        """An int that the caller passes may be anything. An array's length is as estimated."""
        work, ints = greatest(self._of_step(step)), self._program.interface.arguments
        sizes: dict[Node, int] = {
            x: MAX_ELEMENTS if x in ints else x.estimate or 1 for x in find(Size, [work])
        }
        return evaluate(work, sizes) > LONG

    def step(self, function: Function) -> Function:
        return replace(function, body=self.polled(function.body, SHORT))

    def polled(self, body: Body, spared: int = LIGHT) -> Body:
        """A statement whose work is known to be at most `spared` stays as it is."""
        return tuple(new for stmt in body for new in self._statement(stmt, spared))

    def _statement(self, stmt: Stmt, spared: int) -> Iterator[Stmt]:
        match stmt:
            case _ if self._most(stmt) <= spared:
                yield stmt
            case For(is_whole=True):
                yield replace(stmt, body=(Poll(poly(PERIOD)), *stmt.body))
            case For():
                yield from self._loop(stmt)
            case Run() | Extern():
                work = self._of_step(stmt)
                yield from (Poll(work if work.args else minimum(work, PERIOD)), stmt)
            case Outlined():  # whose registers are all taken
                yield from (Poll(poly(int(min(self._most(stmt), PERIOD // 16)))), stmt)
            case Launch(_, loop, captures):  # a poll ends only its task, so another follows
                yield replace(stmt, loop=self._each_trip(loop), captures=(*captures, WATCH))
                yield Poll(poly(PERIOD))
            case _:
                yield map_bodies(stmt, lambda body: self.polled(body, spared))

    def _loop(self, loop: For) -> Body:
        """An innermost loop of light trips keeps its body. Any other polls on each trip."""
        work = 1 + self._light(loop.body)
        is_plain = work <= LIGHT // LEAST_STRIP and all(self._most(x) <= LIGHT for x in loop.body)
        if is_plain and self._most(loop) <= SHORT:
            return _counted(loop, work)
        if loop.stop is ENDLESS and is_plain and work <= TIGHT and loop.var not in _free(loop.body):
            loop = replace(loop, body=loop.body + with_new_targets(loop.body))
        if not is_plain or loop.stop is ENDLESS:
            return (self._each_trip(loop),)
        if loop.stop.constant is not None:
            return (_in_strips(loop, work),)
        is_short = index_value(loop.stop) < SHORT // work
        return (If(is_short, _counted(loop, work), (_in_strips(loop, work),)),)

    def _each_trip(self, loop: For) -> For:
        return replace(loop, body=(Poll(poly(1 + self._light(loop.body))), *self.polled(loop.body)))

    def _light(self, body: Body) -> int:
        """The work that gets no poll of its own."""
        work = 0
        for stmt in body:
            if (most := self._most(stmt)) <= LIGHT:
                work += int(most)
            elif not isinstance(stmt, For):
                work += 1 + sum(map(self._light, bodies(stmt)))
        return work

    def _most(self, stmt: Stmt) -> float:
        """A bound on its operations, which is infinite if none is known."""
        if isinstance(stmt, Run | Extern):
            return _bound(self._of_step(stmt))
        inside = sum(self._most(x) for body in bodies(stmt) for x in body)
        if not isinstance(stmt, For):
            return len(find(Expr, own_nodes(stmt))) + inside
        trips = stmt.var.trips if isinstance(stmt.var, LoopIndex) else stmt.stop
        return min(_bound(trips), stmt.most or math.inf) * (1 + inside)

    def _of_step(self, call: Run | Extern | p.Step) -> Poly:
        if isinstance(call, Extern):
            return call.work
        number = call.step if isinstance(call, Run) else call.definition
        sizes = zip(self._program.definitions[number].sizes, call.sizes, strict=True)
        return substitute(self._works[number], dict(sizes))


def _free(body: Body) -> set[Node]:
    return {var for node in all_nodes(body) for var in node.free}


def _counted(loop: For, work: int) -> Body:
    """Its work is counted when it ends, whichever way."""
    inside = {x.target for x in statements(loop.body) if isinstance(x, Block)}

    def rule(stmt: Stmt) -> Body:
        leaves = isinstance(stmt, Goto) and stmt.target not in inside
        return (Poll((poly(loop.var) + 1) * work), stmt) if leaves else (stmt,)

    return replace(loop, body=transform(loop.body, rule)), Poll(maximum(loop.stop, 0) * work)


def _in_strips(loop: For, work: int) -> For:
    strip, trip, trips = Var("strip"), Var("trip"), LIGHT // work
    start = poly(strip) * trips
    body = Let(loop.var, index_value(start + trip)), *with_new_targets(loop.body)
    inner = For(trip, minimum(loop.stop - start, trips), body)
    return For(strip, loop.stop.ceildiv(trips), (Poll(poly(LIGHT)), inner))


def _work(definition: Definition) -> Poly:
    """About how many operations it takes, in terms of its sizes."""
    return total(stage.points * (1 + operations(stage.body)) for stage in definition.stages)


def _bound(count: Poly) -> float:
    most = None if find(Expr, [count]) else greatest(count).constant
    return math.inf if most is None else max(most, 1)
