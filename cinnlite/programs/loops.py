"""Where to cut a long Python loop, so that its trips are compiled once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from cinnlite.ir.graph import Stage
from cinnlite.ir.rolling import Item, Loop, rolled
from cinnlite.programs.graph import Graph, volume

#: A loop is long from this many trips, if they come to this many stages.
LONG_TRIPS, LONG_STAGES = 8, 200
#: Short trips stay together, and are fused, up to this many stages.
FUSED_STAGES = 24


class Span(NamedTuple):
    """Stages from the serial `first` on must be computed before that of `end`."""

    first: int
    end: int


def spans(graph: Graph) -> list[Span]:
    if len(graph.stages) < LONG_STAGES:
        return []
    work = [s for s in graph.stages if not s.is_input and s not in graph.free]
    items = rolled([Item((s.name, s.line, s.shape), ()) for s in work], len(work))
    place = {stage: n for n, stage in enumerate(graph.stages)}
    found, live = [], list[int]()
    for start, period, trips in _loops([item.kind for item in items], 0):
        weight = place[work[start + period]] - place[work[start]]  # views count too
        if trips >= LONG_TRIPS and trips * weight >= LONG_STAGES:
            live = live or _live_elements(graph, place)
            # A trip starts where the least is carried over from the last.
            phase = min(range(period), key=lambda n: live[place[work[start + period + n]]])
            step = period * max(1, FUSED_STAGES // weight)
            ends = work[start + phase : start + period * trips : step]
            firsts = [work[start], *ends]
            found += [Span(a.serial, b.serial) for a, b in zip(firsts, ends, strict=False)]
    return found


def _loops(kinds: Sequence[Hashable], start: int) -> Iterator[tuple[int, int, int]]:
    """The first item, the period and the trips of each loop, inner ones too."""
    for kind in kinds:
        if isinstance(kind, Loop):
            period, body = _length(kind) // kind.trips, [inner for inner, _ in kind.body]
            yield start, period, kind.trips
            for trip in range(kind.trips):
                yield from _loops(body, start + trip * period)
        start += _length(kind)


def _length(kind: Hashable) -> int:
    return kind.trips * sum(_length(k) for k, _ in kind.body) if isinstance(kind, Loop) else 1


def _live_elements(graph: Graph, place: dict[Stage, int]) -> list[int]:
    """For each stage, the size of what is computed before it and needed from it on."""
    last, changes = dict[Stage, int](), [0] * (len(place) + 1)
    for stage in reversed(graph.stages):
        until = last.get(stage, place[stage])
        for source in graph.needs[stage]:
            last[source] = max(last.get(source, 0), until if stage in graph.free else place[stage])
        if not stage.is_input and stage not in graph.free:
            changes[place[stage] + 1] += (size := volume(stage))
            changes[until + 1] -= size
    return list(accumulate(changes))
