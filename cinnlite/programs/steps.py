"""When each stage is computed, and which are stored for a later step.

Updates run in the order of the trace, each in a step of its own. Any other stage is computed as
late as it can be, which fuses it with its readers, but before what it reads is overwritten.
Steps go by times: an update has an odd one, and what must be ready for it has the even one before.
"""

from __future__ import annotations

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cinnlite.ir.graph import Stage
from cinnlite.ir.update import Update
from cinnlite.programs.graph import Graph
from cinnlite.programs.loops import Span
from cinnlite.programs.overlap import to_set_aside

_END = math.inf


class Step(NamedTuple):
    """It computes `outputs`, or with an `update` writes its one output into that one's window."""

    outputs: tuple[Stage, ...]
    update: Update | None = None


def plan(graph: Graph, results: Sequence[Stage], spans: Sequence[Span]) -> list[Step]:
    deadlines, overwrites = _deadlines(graph, spans)
    stored = _stored(graph, results, deadlines, overwrites, ())
    if aside := {s for update in graph.updates for s in to_set_aside(graph, update, stored)}:
        aside |= graph.free.intersection(stored)  # which the search took to be out of the way
        stored = _stored(graph, results, deadlines, overwrites, aside)
    outputs: defaultdict[float, list[Stage]] = defaultdict(list)
    for stage, time in reversed(stored.items()):
        outputs[time].append(stage)
    steps = {time: Step(tuple(stages)) for time, stages in outputs.items()}
    steps |= {_time(update): Step((update.value,), update) for update in graph.updates}
    return [steps[time] for time in sorted(steps)]


def _time(update: Update) -> int:
    return 2 * update.serial + 1


def _deadlines(graph: Graph, spans: Sequence[Span]) -> tuple[dict[Stage, float], set[Stage]]:
    """The last time at which each stage can be computed, and the stages that updates take over."""
    taken = {update.old: update for update in graph.updates}
    ends: dict[Stage, set[Update]] = {}  # for each stage, the updates that end what it shows
    deadlines: dict[Stage, float] = {}
    visible = [_time(update) for update in graph.updates if graph.origins[update].is_input]
    pending, around = sorted(spans, reverse=True), list[Span]()
    for stage in graph.stages:
        late = (s for s in graph.needs[stage] if s in taken and taken[s].serial < stage.serial)
        assert not any(late), f"{stage.line}: {stage.name} reads what an update has taken over"
        threats = {update for source in graph.needs[stage] for update in ends[source]}
        threats = {update for update in threats if update.serial > stage.serial}
        is_free = stage in graph.free and stage not in taken
        ends[stage] = threats if is_free else {taken[stage]} if stage in taken else set()
        while pending and pending[-1].first <= stage.serial:
            around.append(pending.pop())
        around = [span for span in around if span.end > stage.serial]
        cuts = [] if is_free else [2 * span.end for span in around]
        if not graph.checks.isdisjoint(graph.needs[stage]):  # a bad index stops later writes
            cuts += visible[bisect(visible, 2 * stage.serial) :][:1]
        deadlines[stage] = min([*map(_time, threats), *cuts], default=_END)
    return deadlines, set(taken)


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
    for stage in reversed(graph.stages):
        times = wanted.pop(stage, set())
        if isinstance(stage, Update):
            times = {_time(stage)}
        elif stage.body:
            time = min(deadlines[stage], *times)
            if stage in kept or max(times) > (deadlines[stage] if stage in graph.free else time):
                stored[stage] = time if time == _END else time - time % 2
                times = {stored[stage]}
        for source in graph.needs[stage]:
            wanted[source] |= times
    return stored
