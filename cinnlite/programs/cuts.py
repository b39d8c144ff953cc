"""Where to cut a long graph into steps, so that the time to build it grows no faster than it does.

A cut goes where the least is alive. In repeated code, such as layers or an unrolled loop, that is
the same place each time, so the steps are alike and share their C.
"""

from __future__ import annotations

from itertools import accumulate

from cinnlite.ir.graph import Stage
from cinnlite.programs.graph import Graph, volume

#: A graph is long from this many stages of work. Each step then has from the least to the most.
LONG, LEAST, MOST = 120, 16, 120


def cuts(graph: Graph) -> list[int]:
    """The serial of the first stage after each cut."""
    work = [n for n, stage in enumerate(graph.stages) if stage.body and stage not in graph.free]
    if len(work) < LONG:
        return []
    live, found, at = _live_elements(graph), [], 0
    while len(work) - at >= 2 * LEAST:
        ahead = range(at + LEAST, min(at + MOST, len(work)))
        at = min(ahead, key=lambda n: live[work[n]])
        found.append(graph.stages[work[at]].serial)
    return found


def _live_elements(graph: Graph) -> list[int]:
    """For each stage, the size of what is computed before it and needed from it on."""
    place = {stage: n for n, stage in enumerate(graph.stages)}
    last, changes = dict[Stage, int](), [0] * (len(place) + 1)
    for stage in reversed(graph.stages):
        until = last.get(stage, place[stage])
        for source in graph.needs[stage]:
            last[source] = max(last.get(source, 0), until if stage in graph.free else place[stage])
        if not stage.is_input and stage not in graph.free:
            changes[place[stage] + 1] += (size := volume(stage))
            changes[until + 1] -= size
    return list(accumulate(changes))
