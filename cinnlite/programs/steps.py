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

from cinnlite.ir.graph import Stage
from cinnlite.ir.update import Entry, Exit, Recurrence, Update
from cinnlite.programs.graph import Graph
from cinnlite.programs.overlap import to_set_aside

_END = math.inf


class Task(NamedTuple):
    """A step to be. It computes `outputs`, or writes its one output into the `update`'s window."""

    outputs: tuple[Stage, ...]
    update: Update | None = None


class Nest(NamedTuple):
    loop: Recurrence
    body: list[Task | Nest]


def plan(graph: Graph, results: Sequence[Stage], cuts: Sequence[int]) -> list[Task | Nest]:
    """`cuts` has the serials before which all that was made earlier is computed."""
    deadlines, overwrites = _deadlines(graph, cuts)
    stored = _stored(graph, results, deadlines, overwrites, ())
    if aside := {s for update in graph.updates for s in to_set_aside(graph, update, stored)}:
        aside |= graph.free.intersection(stored)  # which the search took to be out of the way
        stored = _stored(graph, results, deadlines, overwrites, aside)
    outputs: defaultdict[float, list[Stage]] = defaultdict(list)
    for stage, time in reversed(stored.items()):
        outputs[time].append(stage)
    events: dict[float, Task | Nest | None] = {t: Task(tuple(s)) for t, s in outputs.items()}
    events |= {_time(update): Task((update.value,), update) for update in graph.updates}
    for loop in graph.loops:
        begin, end = _times(loop)
        events |= {begin: Nest(loop, []), end: None}
    bodies: list[list[Task | Nest]] = [[]]
    for time in sorted(events):
        if (event := events[time]) is None:
            bodies.pop()
        else:
            bodies[-1].append(event)
            bodies += [event.body] if isinstance(event, Nest) else []
    return bodies[0]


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
    for stage in graph.stages:
        late = (s for s in graph.needs[stage] if s in taken and _time(taken[s]) < 2 * stage.serial)
        assert not (stage.body and any(late)), f"{stage.line}: it reads what has been taken over"
        threats = {t for source in graph.needs[stage] for t in ends[source] if t > 2 * stage.serial}
        is_free = stage in graph.free and stage not in taken
        ends[stage] = threats if is_free else {_time(taken[stage])} if stage in taken else set()
        limits = [] if is_free else [2 * at for at in _next(cuts, stage.serial)]
        if not graph.checks.isdisjoint(graph.needs[stage]):  # a bad index stops later writes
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
    loops = list(map(_times, graph.loops))
    for stage in reversed(graph.stages):
        times = wanted.pop(stage, set())
        if isinstance(stage, Update | Entry | Exit):
            times = {_time(stage)}
        elif stage.body:
            time = min(deadlines[stage], *times)
            around = (begin for begin, end in loops if 2 * stage.serial < begin < time <= end)
            time = next(around, time)
            if stage in kept or max(times) > (deadlines[stage] if stage in graph.free else time):
                stored[stage] = time if time == _END else time - time % 2
                times = {stored[stage]}
        for source in graph.needs[stage]:
            wanted[source] |= times
    return stored
