"""A schedule for people to read: its loop nest, and what became of each stage."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from textwrap import indent

from cinnlite.ir.definition import fresh_name
from cinnlite.ir.expr import C_LIBRARY, Expr, LaneByLane, Op, conjunction, nonnegative
from cinnlite.ir.graph import Read, reduction_of
from cinnlite.ir.index import ZERO, Poly, Var
from cinnlite.ir.node import Node
from cinnlite.ir.stmt import (
    THREADS,
    Body,
    For,
    Function,
    Invoke,
    Load,
    Produce,
    Run,
    bodies,
    own_nodes,
)
from cinnlite.ir.text import show, show_all
from cinnlite.ir.walk import find, nodes, substitute, substitute_all
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto.cost import cost
from cinnlite.schedules.language.plan import LoopHandle
from cinnlite.schedules.language.state import State
from cinnlite.schedules.passes.access import is_strided
from cinnlite.schedules.passes.layout import Layout
from cinnlite.schedules.placement.regions import Placement, Site

MAX_LISTED = 8


def loop_nest(state: State) -> str:
    return "\n".join(_Nest(Placement.of(state)).stages_in(None, {}))


class _Nest:
    def __init__(self, placement: Placement) -> None:
        self.placement, self.names = placement, placement.state.names

    def stages_in(self, loop: LoopHandle | None, renamed: Mapping[Var, Var]) -> Iterator[str]:
        """`renamed` has the loops around, under names that tell them apart."""
        stored, computed = self.placement.stored_in[loop], self.placement.computed_in[loop]
        yield from (self._allocation(site) for site in stored if site not in computed)
        for site in computed:
            if site in stored:
                yield self._allocation(site)
            yield from self._loops(site, 0, renamed)

    def _allocation(self, site: Site) -> str:
        window = f"  # slides along axis {site.window.axis}" if site.window else ""
        return f"allocate {site.plan.name}[{show_all(Layout.of_site(site).shape)}]{window}"

    def _loops(self, site: Site, depth: int, renamed: Mapping[Var, Var]) -> Iterator[str]:
        if depth == len(site.levels):
            yield from self._statement(site, renamed)
            return
        level = site.levels[depth]
        name, (kind, vectors) = level.loop.name, level.mark
        while any(var.name == name for var in renamed.values()):
            name += "'"
        renamed = {**renamed, level.loop._var: Var(name)}
        mark = "" if kind == "serial" else f"{kind}{f' x{vectors}' * ((vectors or 1) > 1)} "
        yield f"{mark}for {name} in range({show(substitute(level.stop, renamed))}):"
        if level.guards:
            guard = conjunction([nonnegative(p) for p in level.guards])
            yield f"  if {show(substitute(guard, renamed))}:"
        inside = (*self.stages_in(level.loop, renamed), *self._loops(site, depth + 1, renamed))
        yield from ("  " * (1 + bool(level.guards)) + line for line in inside)

    def _statement(self, site: Site, renamed: Mapping[Var, Var]) -> Iterator[str]:
        def element(name: str, indices: Sequence[Poly]) -> str:
            facts = site.levels[-1].facts if site.levels else site.facts
            return f"{name}[{show_all(substitute_all(facts.simplify_all(indices), renamed))}]"

        yield from [f"stream {site.plan.name}"] * site.plan.streams
        for source, loop, distance in site.plan.prefetches:
            yield (
                f"prefetch {self.names[source]}, "
                f"{distance} ahead in {renamed.get(loop._var, loop).name}"
            )
        reduce, reads = reduction_of(site.body), find(Read, site.body)
        fold = (
            "" if reduce is None else "+" if reduce.reducer.name == "sum" else reduce.reducer.name
        )
        value = ", ".join(
            element(self.names[read.stage], read.indices) for read in reads[:MAX_LISTED]
        )
        value += f" and {len(reads) - MAX_LISTED} more" * (len(reads) > MAX_LISTED)
        is_copy = list(reduce.items if reduce else site.body) == reads
        yield f"{element(site.plan.name, site.point)} {fold}= {value if is_copy else f'f({value})'}"


def paths(state: State, function: Function) -> dict[str, str]:
    code = _code_by_stage(function.body)
    return {plan.name: _path(code[plan.name]) for plan in state.in_order() if not plan.inlined}


def _path(code: Sequence[Node | Invoke]) -> str:
    """A stage counts as scalar if what goes a lane at a time is most of its work."""
    if any(isinstance(node, Invoke) for node in code):
        return "mkl"
    vectors = [node for node in code if isinstance(node, Expr) and node.dtype.lanes > 1]
    lone = [node for node in vectors if isinstance(node, LaneByLane) and node.name not in C_LIBRARY]
    by_lanes, whole = sum(cost(n) * n.dtype.lanes for n in lone), sum(map(cost, vectors))
    return "vector" if vectors and by_lanes <= whole - sum(map(cost, lone)) else "scalar"


def explain(state: State, function: Function) -> str:
    placement, code, path = (
        Placement.of(state),
        _code_by_stage(function.body),
        paths(state, function),
    )
    lines, notes = [], []
    for plan in state.in_order():
        site = placement.sites.get(plan.stage)
        if site is None:
            lines.append(f"  {plan.name}: {'inlined' if plan.inlined else 'never read'}")
            continue
        is_output = plan.stage in state.definition.outputs
        where = "an output" if is_output else "stored whole"
        if site.outer:
            where = f"computed at loop {site.outer[-1].loop.name} of {site.outer[-1].owner}"
        window = ", in a sliding window" * (site.window is not None)
        lines.append(f"  {plan.name}: {where}{window}, {path[plan.name]}")
        notes += [f"  {plan.name}: {note}" for note in _scalar_notes(site, code[plan.name])]
    scratch = f"{show(function.scratch)} bytes"
    if function.scratch.free:
        typical = Typical({**Typical.of(state.definition), THREADS: 1})
        scratch += (
            f" ({typical(function.scratch)} on one "
            f"thread{', at the estimated sizes' * (function.scratch.free != {THREADS})})"
        )
    sections = [
        "\n".join(_Nest(placement).stages_in(None, {})),
        "\n".join(["Stages:", *lines]),
        f"Scratch memory: {scratch}",
        "\n".join(["What stays scalar:", *(notes or ["  nothing"])]),
    ]
    return "\n\n".join(sections)


def program_paths(segments: Sequence[tuple[State, Function]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for segment in segments:
        for name, path in paths(*segment).items():
            found[fresh_name(name, found)] = path
    return found


def explain_program(function: Function, segments: Sequence[tuple[State, Function]]) -> str:
    """The calls in order, and then each segment."""

    def calls(body: Body) -> Iterator[str]:
        for stmt in body:
            if isinstance(stmt, For):
                yield f"for {stmt.var.name} in range({show(stmt.stop)}):"
                yield from (f"  {line}" for line in calls(stmt.body))
            elif isinstance(stmt, Run):
                sides: dict[str, list[str]] = {"in": [], "out": []}
                parameters = function.segments[stmt.segment].parameters
                for parameter, load in zip(parameters, stmt.arguments, strict=False):
                    start = f" + {show(load.offset)}" * (load.offset is not ZERO)
                    sides[parameter.buffer.role].append(load.buffer.name + start)
                sides["in"][:0] = map(show, stmt.sizes[len(function.sizes) :])
                written, read = (", ".join(sides[role]) for role in ("out", "in"))
                yield f"{written} = segment{stmt.segment + 1}({read})"

    scratch = f"Scratch memory in all: {show(function.scratch)} bytes"
    sections = ["\n".join(calls(function.body)), scratch]
    for number, (state, own) in enumerate(segments, 1):
        line = state.definition.outputs[-1].line
        sections.append(f"segment{number}, at {line}:\n{indent(explain(state, own), '  ')}")
    return "\n\n".join(sections)


def _scalar_notes(site: Site, code: Sequence[Node | Invoke]) -> Iterator[str]:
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


def _code_by_stage(body: Body) -> dict[str, list[Node | Invoke]]:
    code: dict[str, list[Node | Invoke]] = defaultdict(list)

    def collect(body: Body, stage: str) -> None:
        for stmt in body:
            code[stage] += [stmt] if isinstance(stmt, Invoke) else nodes(own_nodes(stmt))
            for inner in bodies(stmt):
                collect(inner, stmt.name if isinstance(stmt, Produce) else stage)

    collect(body, "")
    return code
