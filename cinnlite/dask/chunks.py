"""Where the chunks of a stage end, given those of what it reads.

This only decides how well a chunk lines up with its sources. Any answer gives the right result.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from cinnlite.ir.expr import Expr
from cinnlite.ir.graph import Read, Stage, filled_axes, reduction_of
from cinnlite.ir.index import ZERO, Axis, IndexOp, Poly, Var, evaluate, poly
from cinnlite.ir.walk import find, substitute

#: Where each chunk along an axis starts, and then where the last one stops.
Edges = tuple[int, ...]
Grid = tuple[Edges, ...]

_PLACE = Var("place")


def loops_of(stage: Stage) -> tuple[Axis, ...]:
    """Its own axes, then those that it reduces."""
    reduce = reduction_of(stage.body)
    return stage.axes + (reduce.axes if reduce else ())


def whole(axis: Axis) -> Edges:
    return 0, axis.extent.offset


def is_split(edges: Edges) -> bool:
    return len(edges) > 2


def wraps(index: Poly) -> bool:
    return any(op.name == "mod" for op in find(IndexOp, [index]))


def follow(stage: Stage, grids: Mapping[Stage, Grid]) -> Grid:
    """The edges along each loop of `stage`."""
    offers = defaultdict[Axis, list[Edges]](list)
    for read in find(Read, stage.body):
        for index, edges in zip(read.indices, grids[read.stage], strict=True):
            if is_split(edges) and index.free and not find(Expr, [index]) and not wraps(index):
                axis, motion = _leading(index)
                offers[axis].append(_crossings(motion, axis.extent.offset, edges))
    filled = [stage.axes[d] for d in filled_axes(stage.body)]
    return tuple(_merged(a, [] if a in filled else offers[a]) for a in loops_of(stage))


def _leading(index: Poly) -> tuple[Axis, Poly]:
    """The axis that moves `index` furthest, and `index` along that axis alone."""
    axes = find(Axis, [index])
    motions = {a: substitute(index, {**dict.fromkeys(axes, ZERO), a: poly(_PLACE)}) for a in axes}
    axis = max(axes, key=lambda a: abs(_travel(motions[a], a.extent.offset)))
    return axis, motions[axis]


def _travel(motion: Poly, length: int) -> int:
    return evaluate(motion, {_PLACE: length - 1}) - evaluate(motion, {_PLACE: 0})


@lru_cache(maxsize=256)
def _crossings(motion: Poly, length: int, edges: Edges) -> Edges:
    """The places at which `motion` crosses `edges`, in order."""
    rises = _travel(motion, length) >= 0

    def crossing(edge: int) -> int:
        return bisect_left(
            range(length), True, key=lambda at: (evaluate(motion, {_PLACE: at}) >= edge) == rises
        )

    return tuple(sorted(map(crossing, edges)))


def _merged(axis: Axis, offers: list[Edges]) -> Edges:
    """The finest offer. Others count only beyond it, as do the parts of a concatenation."""
    inner, covered = set[int](), list[range]()
    for first, *middle, last in sorted(offers, key=lambda edges: (-len(edges), -sum(edges))):
        inner.update(edge for edge in middle if not any(edge in span for span in covered))
        covered.append(range(first, last + 1))
    start, stop = whole(axis)
    return start, *sorted(inner - {start, stop}), stop
