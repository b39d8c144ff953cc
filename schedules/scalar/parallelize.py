"""Parallelization: threads and lanes for the loops of a program whose trips are independent.

Such a loop has a jump, a test or an inner `while`, or it would have become whole-array stages.
The outermost gets the threads, and the innermost that gains by them gets the lanes.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from cinnlite.ir.expr import Expr, LaneByLane, Op
from cinnlite.ir.index import ENDLESS, ONE, Measured, Var, greatest, likely, maximum, poly
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Body,
    Extern,
    Fail,
    For,
    Function,
    If,
    Launch,
    Load,
    Run,
    Stmt,
    bodies,
    map_bodies,
    own_nodes,
    statements,
    transform,
)
from cinnlite.ir.walk import usual_nodes
from cinnlite.schedules.passes.outline import FEW_TRIPS
from cinnlite.schedules.scalar import lanes
from cinnlite.schedules.scalar.dependence import DependenceError, reductions_in
from cinnlite.schedules.scalar.flow import exits, targets_of
from cinnlite.schedules.scalar.reductions import Reduction
from cinnlite.schedules.scalar.speculation import speculated
from cinnlite.schedules.scalar.trips import in_blocks, self_contained, together
from cinnlite.target import Target

#: The operations that pay for a task, and for the C of lanes.
LEAST_FOR_THREADS, LEAST_FOR_LANES = 100_000, 5000
#: Lanes must leave no more than this share of the work.
MOST_LEFT = 0.7
#: From this many on, the trips of a loop make better tasks than the parts of its steps.
MANY_TRIPS = 64
#: A reduction has this many parts at most, whatever the number of threads.
MAX_BLOCKS = 512
#: What a trip of a loop that data ends costs beside its operations: it waits for the trip before,
#: and in lanes also for the slowest of its fellows.
_WAITING, _DIVERGENCE = 2, 1.5
_SELDOM = 0.1  # of the trips, that may be all that reach a loop which the others skip
_LONG_AXIS = 1024


class Parallelizer:
    def __init__(
        self, steps: Sequence[Function], nonnegative: Collection[Node], target: Target
    ) -> None:
        self._steps, self._nonnegative, self._target = steps, nonnegative, target
        self.notes: dict[Var, str] = {}
        self._tied: set[Var] = set()  # the counters of the loops with dependences

    def body(self, body: Body, runs: int = 1, is_threaded: bool = False) -> Body:
        """It `runs` about so many times."""
        made: list[Stmt] = []
        for stmt in body:
            if isinstance(stmt, For) and stmt.is_whole:
                made += transform((stmt,), _in_order) if is_threaded else (stmt,)
            elif isinstance(stmt, For):
                made += self._loop(stmt, runs, is_threaded)
            else:
                made.append(map_bodies(stmt, lambda x: self.body(x, runs, is_threaded)))
        return tuple(made)

    def _loop(self, loop: For, runs: int, is_threaded: bool) -> Body:
        inner, own = runs * max(_trips(loop), 2), self_contained(loop, self._steps)
        try:
            reductions = reductions_in(own, self._steps, self._nonnegative)
        except DependenceError as error:
            self.notes[loop.var] = f"in order, as {error}"
            self._tied.add(loop.var)
            return (replace(loop, body=self.body(loop.body, inner, is_threaded)),)
        gets_threads = not is_threaded and self._pays(loop, runs > 1)
        loop = own if gets_threads else loop
        loop = replace(loop, body=self.body(loop.body, inner, is_threaded or gets_threads))
        vectors = self._in_lanes_if_better(loop, reductions, runs)
        ways = ["threads"] * gets_threads + ["lanes"] * bool(vectors)
        folds = ", ".join(x.variable.name for x in reductions)
        idle = "a loop around it has the threads" if is_threaded else "they are few or short"
        self.notes[loop.var] = (
            f"in {' and '.join(ways)}{f', reducing {folds}' * bool(folds)}"
            if ways
            else f"in order, as {idle}"
        )
        for stmt in statements(loop.body if vectors else ()):
            self.notes |= {stmt.var: "in lanes, under a mask"} if isinstance(stmt, For) else {}
        return (
            self._in_threads(loop, reductions, bool(vectors))
            if gets_threads
            else vectors or (loop,)
        )

    def speculate(self, body: Body) -> Body:
        """For the innermost loops that are left, once their checks have been hoisted."""

        def rule(stmt: Stmt) -> Body:
            if isinstance(stmt, For) and stmt.var in self._tied:
                return (self._speculated(stmt),)
            return (stmt,)

        return transform(body, rule)

    def _speculated(self, loop: For) -> For:
        width = lanes.width(self._target)
        if loop.stop is ENDLESS or (loop.stop.constant or math.inf) < width:
            return loop
        in_lanes = partial(lanes.in_lanes, target=self._target)
        groups = speculated(loop, width, in_lanes) if lanes.can_have_lanes(loop) else None
        if not groups or self._cost(bodies(groups.body[0])[0]) > width * self._cost(loop.body):
            return loop
        self.notes[loop.var] = "in lanes, but for those that a test finds to meet"
        return groups

    def _pays(self, loop: For, is_nested: bool) -> bool:
        """A loop of unknown length is left to the pool, unless it starts again and again."""
        steps = (self._steps[x.step] for x in statements(loop.body) if isinstance(x, Run))
        has_own = any(isinstance(x, Launch) for step in steps for x in statements(step.body))
        if has_own and _trips(loop) < MANY_TRIPS:
            return False
        if loop.stop.constant is None and not is_nested:
            return True
        return _trips(loop) > 1 and self._cost((loop,)) >= LEAST_FOR_THREADS

    def _in_lanes_if_better(
        self, loop: For, reductions: Sequence[Reduction], runs: int
    ) -> Body | None:
        plain = _trips(loop) * self._cost(loop.body, _WAITING, _SELDOM)
        if plain * runs < LEAST_FOR_LANES or not lanes.can_have_lanes(loop):
            return None
        (groups,) = made = self._in_lanes(loop, reductions)
        if sum(1 for _ in statements(made)) > lanes.MAX_WIDENED:
            return None
        count = -(-_trips(loop) // lanes.width(self._target))
        each = self._cost(bodies(groups)[0], _DIVERGENCE)
        return made if count * each < MOST_LEFT * plain else None

    def _in_lanes(self, loop: For, reductions: Sequence[Reduction]) -> Body:
        width = lanes.width(self._target)

        def group(trips: For) -> Body:
            return together(trips, reductions, width, lambda x: lanes.in_lanes(x, self._target))

        return (in_blocks(loop, poly(width), f"{loop.var.name}_group", group),)

    def _in_threads(self, loop: For, reductions: Sequence[Reduction], has_lanes: bool) -> Body:
        if reductions or has_lanes:
            unit = lanes.width(self._target) if has_lanes else 1
            size = maximum(loop.stop.ceildiv(MAX_BLOCKS * unit), 1) * unit

            def block(trips: For) -> Body:
                return self._in_lanes(trips, reductions) if has_lanes else (trips,)

            loop = in_blocks(loop, size, f"{loop.var.name}_block", block)
        return together(replace(loop, kind="parallel"), reductions, MAX_BLOCKS, lambda x: (x,))

    def _cost(
        self, body: Body, if_open: float = 1, if_guarded: float = 1, is_guarded: bool = False
    ) -> float:
        """About how many operations it takes.

        `if_open` weighs the loops that data ends, and `if_guarded` the others that it may skip.
        """
        cost = 0.0
        for stmt in body:
            is_inside = not isinstance(stmt, For) and (is_guarded or isinstance(stmt, If))
            arms = (x for x in bodies(stmt) if not _is_cold(x))
            inside = [self._cost(x, if_open, if_guarded, is_inside) for x in arms]
            cost += sum(map(_weight, usual_nodes(own_nodes(stmt)))) + _store_weight(stmt)
            if isinstance(stmt, For):
                weight = if_guarded if is_guarded and stmt.stop is not ENDLESS else 1
                cost += _trips(stmt) * sum(inside) * weight * (if_open if exits(stmt.body) else 1)
            elif isinstance(stmt, Extern):
                cost += likely(stmt.work, 8)
            elif isinstance(stmt, Run):
                cost += self._cost(self._steps[stmt.step].body)
            else:
                is_choice = isinstance(stmt, If) and not _is_of_lanes(stmt)
                cost += sum(inside) / (2 if is_choice else 1)
            is_guarded |= bool(exits((stmt,)))
        return cost


def _in_order(stmt: Stmt) -> Body:
    return (replace(stmt, kind="serial") if isinstance(stmt, For) else stmt,)


def _trips(loop: For) -> int:
    """A guess."""
    if loop.stop is ENDLESS or any(isinstance(x, Expr) for x in usual_nodes([loop.stop])):
        return FEW_TRIPS
    count = loop.most or likely(loop.stop, _LONG_AXIS)
    if any(isinstance(x, Measured) for x in loop.stop.free):
        return min(greatest(loop.stop).constant or FEW_TRIPS, FEW_TRIPS)
    return max(0, min(count, FEW_TRIPS) if exits(loop.body) else count)


def _is_cold(body: Body) -> bool:
    """Whether it fails, or notes a failure."""
    is_note = any(x.buffer.role == "least" for stmt in body for x in targets_of(stmt))
    return is_note or any(isinstance(stmt, Fail) for stmt in body)


def _is_of_lanes(branch: If) -> bool:
    """Some lane takes nearly every arm."""
    return any(x.dtype.lanes > 1 for s in branch.body for x in own_nodes(s) if isinstance(x, Expr))


def _weight(node: Node) -> int:
    if isinstance(node, Op) and node.name == "pack":
        return 2 * node.dtype.lanes
    if isinstance(node, LaneByLane):
        return 3 * node.dtype.lanes
    if not isinstance(node, Op) or node.name == "broadcast":
        return int(isinstance(node, Load) and node.buffer.size is not None)
    is_hard = node.name == "mul" and node.dtype.is_integer and node.dtype.lanes > 1
    return 4 if is_hard or node.name in ("div", "sqrt") else 1


def _store_weight(stmt: Stmt) -> int:
    """One under a mask takes about as long as its lanes do alone."""
    masked = (x for x in targets_of(stmt) if x.predicate.dtype.lanes > 1)
    return sum(x.dtype.lanes * (2 if x.stride is ONE else 4) for x in masked)
