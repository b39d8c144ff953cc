"""When each stage is computed, and which are stored for a later step.

Updates run in the order of the trace, each in a step of its own. Any other stage is computed as
late as it can be, which fuses it with its readers, but before what it reads is overwritten.
Steps go by times: an update has an odd one, and what must be ready for it has the even one before.
A loop's entries and exits have odd times too. A stage is computed in no loop but its own.
"""

from __future__ import annotations

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cinnlite.ir.control import (
    Branch,
    Control,
    Evaluation,
    Join,
    Jump,
    Landing,
    Otherwise,
    Result,
    Target,
)
from cinnlite.ir.graph import Stage
from cinnlite.ir.update import Entry, Exit, Recurrence, Update
from cinnlite.programs.graph import Graph, is_on_sizes
from cinnlite.programs.overlap import to_set_aside

_END = math.inf


class Task(NamedTuple):
    """A step to be. It computes `outputs`, or writes its one output into the `update`'s window."""

    outputs: tuple[Stage, ...]
    update: Update | None = None


class Nest(NamedTuple):
    """A loop, a branch, or the scope that jumps leave."""

    head: Recurrence | Branch | Landing
    bodies: list[Plan]


Plan = list["Task | Nest | Control"]


def plan(graph: Graph, results: Sequence[Stage], cuts: Sequence[int]) -> Plan:
    """`cuts` has the serials before which all that was made earlier is computed."""
    deadlines, overwrites = _deadlines(graph, sorted([*cuts, *_serials(graph)]))
    stored = _stored(graph, results, deadlines, overwrites, ())
    if aside := {s for update in graph.updates for s in to_set_aside(graph, update, stored)}:
        aside |= graph.free.intersection(stored)  # which the search took to be out of the way
        stored = _stored(graph, results, deadlines, overwrites, aside)
    outputs: defaultdict[float, list[Stage]] = defaultdict(list)
    for stage, time in reversed(stored.items()):
        outputs[time].append(stage)
    events: dict[float, Task | Control | Recurrence] = {t: Task((*s,)) for t, s in outputs.items()}
    events |= {_time(update): Task((update.value,), update) for update in graph.updates}
    events |= {_time(control): control for control in graph.controls}
    events |= {time: loop for loop in graph.loops for time in _times(loop)}
    return _nested([events[time] for time in sorted(events)])


def _nested(events: Sequence[Task | Control | Recurrence]) -> Plan:
    """A loop is among the `events` where it begins and where it ends."""
    around = [Nest(None, [[]])]  # type: ignore[arg-type]
    for event in events:
        body = around[-1].bodies[-1]
        if isinstance(event, Join) or event is around[-1].head:
            around.pop()
        elif isinstance(event, Otherwise):
            around[-1].bodies.append([])
        elif isinstance(event, Branch | Recurrence):
            around.append(Nest(event, [[]]))
            body.append(around[-1])
        elif isinstance(event, Landing):
            first = next(n for n, item in enumerate(body) if _jumps_to(event.target, item))
            body[first:] = [Nest(event, [body[first:]])]
        elif not isinstance(event, Evaluation):
            body.append(event)
    return around[0].bodies[0]


def _jumps_to(target: Target, item: Task | Nest | Control) -> bool:
    if isinstance(item, Nest):
        return any(_jumps_to(target, inner) for body in item.bodies for inner in body)
    return isinstance(item, Jump) and item.target is target


def _serials(graph: Graph) -> list[int]:
    return [control.serial for control in graph.controls if control.is_barrier]


def _times(loop: Recurrence) -> tuple[int, int]:
    first, last = loop.span
    return 2 * first + 1, 2 * last + 1


def _time(stage: Stage) -> int:
    """When an update, an entry or an exit takes over the memory of another stage."""
    if isinstance(stage, Entry | Exit):
        return _times(stage.loop)[0] if isinstance(stage, Entry) else _times(stage.entry.loop)[1]
    return 2 * stage.serial + 1


def _deadlines(graph: Graph, cuts: Sequence[int]) -> tuple[dict[Stage, float], set[Stage]]:
    """The last time at which each stage can be computed, and the stages that others take over."""
    taken: dict[Stage, Stage] = {update.old: update for update in graph.updates}
    taken |= {x.final: x for x in graph.exits} | {x.entry.initial: x.entry for x in graph.exits}
    ends: dict[Stage, set[int]] = {}  # for each stage, the times that end what it shows
    deadlines: dict[Stage, float] = {}
    visible = [_time(update) for update in graph.updates if graph.origins[update].is_input]
    visible = sorted([*visible, *(_time(x) for x in graph.controls if not x.is_barrier)])
    for stage in graph.stages:
        late = (s for s in graph.needs[stage] if s in taken and _time(taken[s]) < 2 * stage.serial)
        assert not (stage.body and any(late)), f"{stage.line}: it reads what has been taken over"
        threats = {t for source in graph.needs[stage] for t in ends[source] if t > 2 * stage.serial}
        is_free = stage in graph.free and stage not in taken
        ends[stage] = threats if is_free else {_time(taken[stage])} if stage in taken else set()
        limits = [] if is_free else [2 * at for at in _next(cuts, stage.serial)]
        may_fail = not is_free and not all(map(is_on_sizes, stage.requires))
        if may_fail or not graph.checks.isdisjoint(graph.needs[stage]):  # it stops later writes
            limits += _next(visible, 2 * stage.serial)
        deadlines[stage] = min([*threats, *limits], default=_END)
    return deadlines, set(taken)


def _next(ordered: Sequence[int], after: int) -> Sequence[int]:
    return ordered[(at := bisect(ordered, after)) : at + 1]


def _stored(
    graph: Graph,
    results: Sequence[Stage],
    deadlines: dict[Stage, float],
    taken: Collection[Stage],
    aside: Collection[Stage],
) -> dict[Stage, float]:
    """The computed stages that outlive their step, each with its time. The last comes first."""
    wanted: defaultdict[Stage, set[float]] = defaultdict(set, {s: {_END} for s in results})
    stored, kept = dict[Stage, float](), {*results, *taken, *aside}
    kept |= {control.value for control in graph.controls if control.value}
    kept |= {stage for extern in graph.externs for stage in extern.inputs}
    loops, controls = list(map(_times, graph.loops)), _serials(graph)
    for stage in reversed(graph.stages):
        times = wanted.pop(stage, set())
        if isinstance(stage, Update | Entry | Exit | Control | Result):
            times = {_time(stage)}
        elif stage.body:
            time = min(deadlines[stage], *times, *(2 * at for at in _next(controls, stage.serial)))
            around = (begin for begin, end in loops if 2 * stage.serial < begin < time <= end)
            time = next(around, time)
            if stage in kept or max(times) > (deadlines[stage] if stage in graph.free else time):
                stored[stage] = time if time == _END else time - time % 2
                times = {stored[stage]}
        for source in graph.needs[stage]:
            wanted[source] |= times
    return stored
