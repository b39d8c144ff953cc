"""What must be set aside so that an update can be done where its tensor lies."""

from __future__ import annotations

import math
from collections.abc import Collection

from cinnlite.ir.expr import index_value
from cinnlite.ir.graph import Read, Stage, producers, reduction_of
from cinnlite.ir.index import Axis, Poly, total
from cinnlite.ir.update import Update, at, scatter_of
from cinnlite.ir.walk import find, postorder, substitute_all
from cinnlite.programs.graph import Graph, volume


def to_set_aside(graph: Graph, update: Update, stored: Collection[Stage]) -> list[Stage]:
    """The stages to compute before the update's step. Then it reads the window point for point.

    They are the operands that overlap it in any other way, as the row and the column do in
    `d[:] = d[:, k, None] + d[k]`, or else the new value if that is smaller.
    """
    value, size = update.value, volume(update.value)
    tainted = _readers_of_window(graph, update, stored)
    if (scatter := scatter_of(value)) is not None and value in tainted:
        operands = producers([*scatter.items, *map(index_value, scatter.places)])
        return [value] if update.old in operands else [s for s in operands if s in tainted]
    aside: dict[Stage, None] = {}
    pending = [value.read(value.axes)] if value in tainted else []
    seen = {read.stage: read for read in pending}
    while pending:
        stage, indices = (read := pending.pop()).stage, read.indices
        body = substitute_all(stage.body, dict(zip(stage.axes, indices, strict=True)))
        reads = find(Read, body)
        if (
            volume(stage) < size
            or reduction_of(body) is not None
            or any(r.stage is update.old and r is not update.target for r in reads)
        ):
            aside[stage] = None
            continue
        for read in (r for r in reads if r.stage in tainted):
            if read.stage not in seen:
                pending.append(seen.setdefault(read.stage, read))
            elif seen[read.stage] is not read:
                aside[read.stage] = None
    return [value] if sum(map(volume, aside)) > size else list(aside)


def _readers_of_window(graph: Graph, update: Update, stored: Collection[Stage]) -> set[Stage]:
    """The stages of the update's step that may depend on an element which it replaces."""

    def in_step(stage: Stage) -> list[Stage]:
        return [s for s in graph.needs[stage] if s.body and s not in stored]

    found: set[Stage] = set()
    shown: set[Stage] = set()  # the views of the older tensor
    for stage in postorder([] if update.value in stored else [update.value], in_step):
        if (read := graph.views.get(stage)) is not None:
            while read.stage in shown:
                read = at(read.stage, read.indices)
        if read is not None and read.stage is update.old:
            shown.add(stage)
            if not any(map(_are_apart, read.indices, update.target.indices)):
                found.add(stage)
        elif any(source is update.old or source in found for source in graph.needs[stage]):
            found.add(stage)
    return found


def _are_apart(a: Poly, b: Poly) -> bool:
    """Whether two indices are never equal, wherever their axes stand."""
    if (first := progression(a)) is None or (second := progression(b)) is None:
        return False
    gap, step = (first[0] - second[0]).constant, math.gcd(first[2], second[2])
    return (
        (second[0] - first[1] - 1).is_nonnegative
        or (first[0] - second[1] - 1).is_nonnegative
        or bool(gap and step and gap % step)
    )


def progression(index: Poly) -> tuple[Poly, Poly, int] | None:
    """The least value, the greatest and the step between values, if `index` is linear."""
    slopes = {}
    for axis in index.free:
        if isinstance(axis, Axis):
            if (slope := index.slope(axis)) is None or slope.constant is None:
                return None
            slopes[axis] = slope.constant
    start = Poly(tuple(term for term in index.terms if slopes.keys().isdisjoint(term[0])))
    down = total((axis.extent - 1) * slope for axis, slope in slopes.items() if slope < 0)
    up = total((axis.extent - 1) * slope for axis, slope in slopes.items() if slope > 0)
    return start + down, start + up, math.gcd(*slopes.values())
