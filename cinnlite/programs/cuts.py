"""Where to cut a long graph into steps, so that the time to build it grows no faster than it does.

A cut goes where the least is alive. In repeated code, such as layers or an unrolled loop, that is
the same place each time, so the steps are alike and share their C.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate, groupby

from cinnlite.ir.graph import Stage
from cinnlite.programs.graph import Graph, volume

#: A graph is long from this many stages of work. Each step then has from the least to the most.
LONG, LEAST, MOST = 120, 16, 120


def cuts(graph: Graph, given: Sequence[int]) -> list[int]:
    """The serial of the first stage after each cut. Those that are `given` are among them."""
    work = [n for n, stage in enumerate(graph.stages) if stage.body and stage not in graph.free]
    found, live = [*given], cache(partial(_live_elements, graph))
    for _, group in groupby(work, lambda n: bisect(given, graph.stages[n].serial)):
        own, at = [*group], 0
        while len(own) >= LONG and len(own) - at >= 2 * LEAST:
            ahead = range(at + LEAST, min(at + MOST, len(own)))
            at = min((live()[own[n]], n) for n in ahead)[1]
            found.append(graph.stages[own[at]].serial)
    return sorted(found)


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
