"""Whether each stage became vector code, and what stayed scalar and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cinnlite.ir.definition import fresh_name
from cinnlite.ir.expr import C_LIBRARY, Expr, LaneByLane, Op
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    Body,
    Function,
    Invoke,
    Load,
    Produce,
    bodies,
    own_nodes,
)
from cinnlite.ir.text import show
from cinnlite.ir.walk import nodes
from cinnlite.schedules.auto.cost import cost
from cinnlite.schedules.language.state import State
from cinnlite.schedules.passes.access import is_strided
from cinnlite.schedules.placement.regions import Site


def of_program(states: Sequence[State], steps: Sequence[Function]) -> dict[str, str]:
    """By the names of the stages, with a number after one that an earlier step has too."""
    found: dict[str, str] = {}
    for state, function in zip(states, steps, strict=True):
        for name, path in of_step(state, function).items():
            found[fresh_name(name, found)] = path
    return found


def of_step(state: State, function: Function) -> dict[str, str]:
    code = code_by_stage(function.body)
    return {plan.name: _path(code[plan.name]) for plan in state.in_order() if not plan.inlined}


def _path(code: Sequence[Node | Invoke]) -> str:
    """A stage counts as scalar if what goes a lane at a time is most of its work."""
    if any(isinstance(node, Invoke) for node in code):
        return "mkl"
    vectors = [node for node in code if isinstance(node, Expr) and node.dtype.lanes > 1]
    lone = [node for node in vectors if isinstance(node, LaneByLane) and node.name not in C_LIBRARY]
    by_lanes, whole = sum(cost(n) * n.dtype.lanes for n in lone), sum(map(cost, vectors))
    return "vector" if vectors and by_lanes <= whole - sum(map(cost, lone)) else "scalar"


def scalar_notes(site: Site, code: Sequence[Node | Invoke]) -> Iterator[str]:
    marked = [level for level in site.outer + site.levels if level.mark.kind == "vector"]
    if not any(
        isinstance(node, Invoke) or (isinstance(node, Expr) and node.dtype.lanes > 1)
        for node in code
    ):
        if all(
            level.stop.constant is not None and level.stop.constant <= 1 for level in site.levels
        ):
            yield "all of it, as it is one value each time that it is computed"
        elif marked:
            yield (
                f"all of it, as loop {marked[0].loop.name} is too short, "
                "or holds a loop with no bound"
            )
        elif site.plan.reduce and not site.plan.reduce.reducer.commutative:
            yield "all of it, as no loop is vectorized and its reducer folds in order"
        else:
            yield "all of it, as no loop is vectorized"
    for kind, outside in (("vector", ("vector",)), ("parallel", ("vector", "parallel"))):
        levels = site.outer + site.levels
        for depth, level in enumerate(levels[len(site.outer) :], len(site.outer)):
            around = [other for other in levels[:depth] if other.mark.kind in outside]
            if level.mark.kind == kind and around:
                yield (
                    f"loop {level.loop.name} is serial, "
                    f"as it is inside the {around[0].mark.kind} loop {around[0].loop.name}"
                )
    reasons: dict[str, None] = {}
    for node in code:
        if isinstance(node, Load) and is_strided(node):
            where = " at the edges" * (node.predicate.dtype.lanes > 1)
            reasons[
                f"{node.buffer.name} moves a lane at a time{where}, "
                f"as its stride is {show(node.stride)}"
            ] = None
        elif isinstance(node, Op) and node.name == "pack":
            reasons[
                "some lanes are found one by one, as an index comes from data or is not linear"
            ] = None
        elif isinstance(node, LaneByLane):
            reasons[
                f"{node.name} of {node.operands[-1].dtype.scalar} goes a lane at a time, "
                + (
                    "for rare inputs alone"
                    if node.name in C_LIBRARY
                    else "as the target has no vector form of it"
                )
            ] = None
    yield from reasons


def code_by_stage(body: Body) -> dict[str, list[Node | Invoke]]:
    code: dict[str, list[Node | Invoke]] = defaultdict(list)

    def collect(body: Body, stage: str) -> None:
        for stmt in body:
            code[stage] += [stmt] if isinstance(stmt, Invoke) else nodes(own_nodes(stmt))
            for inner in bodies(stmt):
                collect(inner, stmt.name if isinstance(stmt, Produce) else stage)

    collect(body, "")
    return code
