"""The inner loops of one stage: which takes the lanes, and which are unrolled and jammed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from cinnlite.ir.expr import Index
from cinnlite.ir.index import Axis, IndexOp
from cinnlite.ir.node import Node
from cinnlite.ir.walk import find, rewrite
from cinnlite.lang.tensor import Tensor
from cinnlite.schedules.auto.accesses import SHORT, Accesses, is_short
from cinnlite.schedules.auto.candidates import MAX_CODE
from cinnlite.schedules.auto.contractions import tile_contraction
from cinnlite.schedules.auto.loops import Loops
from cinnlite.schedules.auto.model import Tile
from cinnlite.schedules.auto.partials import cut_long_reduction
from cinnlite.schedules.auto.tasks import arrange, arrange_blocks
from cinnlite.schedules.language.plan import LoopHandle
from cinnlite.schedules.passes.access import MAX_INTERLEAVE
from cinnlite.schedules.passes.index_splitting import SHORT_RUN

MAX_SQUARE = 16
MAX_PERIOD = 16384
PANELS_AT_ONCE = 4


def tile(loops: Loops) -> None:
    cut_long_reduction(loops)
    _turn_operands(loops)
    accesses, best = loops.accesses, loops.candidates.tile
    if best is not None and not accesses.folded and not accesses.stacked:
        axis = _start_of_run(accesses, best.lanes)
        best = best if axis is best.lanes else Tile(axis)
    outer = [loops.of[a] for a in accesses.data if not best or a is not best.lanes]
    folded = [loops.of[a] for a in accesses.folded if not best or a is not best.lanes]
    if best is None:
        arrange_blocks(loops, outer, None, folded)
    elif best.lanes in accesses.folded:
        _along_reduction(loops, best, outer, folded)
    elif loops.candidates.partner:
        tile_contraction(loops)
    elif accesses.panel(best.lanes):
        _across_panels(loops, best, outer, folded)
    elif (stacked := accesses.stacked) and best.lanes is accesses.data[-1]:
        outer.remove(loops.of[stacked])
        loops.s.vectorize(
            loops.of[best.lanes], 1 + (accesses.extents[best.lanes] == 2 * accesses.lanes)
        )
        arrange_blocks(loops, outer, loops.of[best.lanes], [loops.of[stacked]])
        loops.s.unroll(loops.of[stacked])
    else:
        _across_data(loops, best, outer, folded)


def write_out(loops: Loops) -> None:
    """A brief fold, whose lanes are its reader's."""
    _turn_operands(loops)
    for axis in loops.accesses.folded:
        loops.s.unroll(loops.of[axis])


def _turn_operands(loops: Loops) -> None:
    """Copy what is read again and again with gaps, so that the lanes go along its last axis."""
    accesses, lanes = loops.accesses, loops.candidates.lanes
    if lanes is None or loops.candidates.partner:  # a contraction packs panels
        return
    turned = {r.stage: r for r in accesses.reads if accesses.is_worth_turning(r, lanes)}
    for source, read in turned.items():
        layout = sorted(range(len(read.indices)), key=lambda d: lanes in read.indices[d].free)
        copy = loops.s.cache_read(Tensor(source), layout)
        loops.adopt(copy, loops.pipeline.typical.volume(source.shape))
    if turned:
        loops.look(lanes)


def _along_reduction(
    loops: Loops, best: Tile, outer: list[LoopHandle], folded: list[LoopHandle]
) -> None:
    lanes, jammed = loops.of[best.lanes], _jammed(loops, best, outer)
    loops.s.vectorize(lanes, best.vectors)
    arrange_blocks(loops, outer, None, [*folded, lanes, *jammed])


def _jammed(loops: Loops, best: Tile, outer: list[LoopHandle]) -> list[LoopHandle]:
    """The loop over the rows of the tile, if it has several. It is taken out of `outer`."""
    if best.rows is None:
        return []
    at = outer.index(row := loops.of[best.rows])
    *tiles, row = (
        [row] if best.height == best.rows.extent.constant else loops.split(row, best.height)
    )
    outer[at : at + 1] = tiles
    loops.s.unroll(row)
    return [row]


def _across_panels(
    loops: Loops, best: Tile, outer: list[LoopHandle], folded: list[LoopHandle]
) -> None:
    """One row by packed weights. A few panels at once hide the latency of their sums."""
    panels, lanes = loops.split(loops.of[best.lanes], best.vectors * loops.accesses.lanes)
    groups, panel = loops.split(panels, PANELS_AT_ONCE)
    arrange(loops, [*outer, groups], [*folded, panel, lanes])
    loops.s.unroll(panel)
    loops.s.vectorize(lanes, best.vectors)


def _across_data(
    loops: Loops, best: Tile, outer: list[LoopHandle], folded: list[LoopHandle]
) -> None:
    accesses, axis, lanes = loops.accesses, best.lanes, loops.of[best.lanes]
    after = accesses.data[accesses.data.index(axis) + 1 :]
    short = [loops.of[a] for a in after] if is_short(after) else []
    outer = [loop for loop in outer if loop not in short]
    if short and _is_one_run(accesses, [axis, *after]):
        for loop in short:
            lanes = loops.fuse(lanes, loop)
        short = []
    if not short and lanes is loops.of[axis] and _unmerge(loops, axis, outer):
        return
    if not folded and not short and (across := _transposed_axis(loops, axis, outer)):
        _in_squares(loops, outer, across, lanes)
        return
    if not folded and loops.extent[lanes] <= 4 * accesses.lanes:
        outer.sort(key=lambda loop: _continues(loops, loop, axis))
    vectors = best.vectors if loops.count(short) == 1 else 1
    if lanes is not loops.of[axis]:
        vectors = loops.candidates.vectors(accesses.data[-1], loops.extent[lanes])
    if (period := _period(accesses, axis)) > 1:
        period *= loops.extent[lanes] // accesses.extents[axis]
    if 1 < period <= SHORT_RUN and not folded + short and period * accesses.operations <= MAX_CODE:
        turn = period // math.gcd(period, accesses.lanes)
        vectors = turn * max(1, vectors // turn)  # each lane's remainder is then a constant
        period = turn * accesses.lanes
    period = vectors * accesses.lanes if period == 1 and folded else period
    around, inside = list[LoopHandle](), folded + short
    is_long = accesses.depth > SHORT and loops.extent[lanes] > vectors * accesses.lanes
    if is_long and _goes_down_rows(accesses):
        rows, at_once = loops.split(folded[-1], loops.choices.rows_at_once)
        around, inside = [*folded[:-1], rows], [at_once, *short]
    elif not inside:
        inside = _jammed(loops, best, outer)
    loops.s.vectorize(lanes, vectors)
    arrange_blocks(loops, outer, lanes, inside, around, period)
    for loop in short + folded * accesses.is_brief:
        if loops.extent[loop] > 1:
            loops.s.unroll(loop)


def _unmerge(loops: Loops, axis: Axis, outer: list[LoopHandle]) -> bool:
    """Where `axis` interleaves a few rows or joins short ones, give those their loops again."""
    lanes, phases, inside = loops.of[axis], loops.accesses.phases(axis), list[LoopHandle]()
    run = loops.accesses.short_run(axis, phases)
    if phases > 1:
        lanes, *inside = loops.split(lanes, phases)
        loops.s.unroll(*inside)
    if run:
        rows, lanes = loops.split(lanes, run)
        outer = [*outer, rows]
    if inside or run:
        loops.s.vectorize(lanes, 1 if inside else loops.candidates.vectors(axis, run))
        arrange_blocks(loops, outer, lanes, inside)
    return bool(inside or run)


def _in_squares(
    loops: Loops, outer: list[LoopHandle], across: LoopHandle, lanes: LoopHandle
) -> None:
    """Squares of as many vectors as lanes, which `access` transposes in registers."""
    side, choices = min(loops.accesses.lanes, MAX_SQUARE), loops.choices
    rows, tile_rows = loops.split(across, choices.transpose_rows * side)
    columns, lanes = loops.split(lanes, choices.transpose_columns)
    tiles, square = loops.split(tile_rows, side)
    along = loops.split(lanes, side) if side < loops.accesses.lanes else (lanes,)
    others = [loop for loop in outer if loop is not across]
    arrange(loops, [*others, rows, columns], [tiles, *along, square])
    loops.s.vectorize(along[-1], 1)
    loops.s.unroll(square)


def _continues(loops: Loops, loop: LoopHandle, lanes: Axis) -> bool:
    """Whether each iteration of `loop` reads on from where the last one's lanes ended."""
    accesses, (axis,) = loops.accesses, (a for a, own in loops.of.items() if own is loop)
    return any(accesses.stride(read, axis) == accesses.extents[lanes] for read in accesses.reads)


def _transposed_axis(loops: Loops, lanes: Axis, outer: Sequence[LoopHandle]) -> LoopHandle | None:
    """A loop along which memory is dense where it is far apart along the lanes."""
    accesses = loops.accesses
    every = (*accesses.reads, accesses.write)
    far = [r for r in every if abs(accesses.stride(r, lanes)) > MAX_INTERLEAVE]
    dense = (
        loops.of[a]
        for a in accesses.data
        if loops.of[a] in outer
        and accesses.extents[a] >= min(accesses.lanes, MAX_SQUARE)
        and any(accesses.stride(r, a) == 1 for r in far)
    )
    return next(dense, None) if accesses.operations <= 40 else None


def _start_of_run(accesses: Accesses, axis: Axis) -> Axis:
    """Where `axis` is in short rows that lie end to end, the axis that runs across them."""
    data = accesses.data
    for d in reversed(range(data.index(axis))):
        if is_short(data[d + 1 :]) and _is_one_run(accesses, data[d:]):
            axis = data[d] if accesses.extents[data[d]] > 1 else axis
    return axis


def _is_one_run(accesses: Accesses, axes: Sequence[Axis]) -> bool:
    """Whether `axes` run through every array as one axis would, until a remainder wraps."""
    reads = rewrite(accesses.reads, _within_a_period)
    return (
        accesses.counted.isdisjoint(axes[1:])
        and not any(axes[0] in value.free for value in find(Index, accesses.body))
        and all(
            accesses.stride(read, a) == accesses.stride(read, b) * accesses.extents[b]
            for read in reads
            for a, b in pairwise(axes)
        )
        and all(accesses.extents[a] == a.extent.constant for a in axes[1:])
    )


def _period(accesses: Accesses, axis: Axis) -> int:
    """After how many steps along `axis` its remainders by constants all come round, if soon."""
    ops = [op for op in find(IndexOp, accesses.body) if op.name in ("floordiv", "mod")]
    period = math.lcm(*(op.operands[1].constant or 1 for op in ops if axis in op.free))
    return period if period <= MAX_PERIOD else 1


def _goes_down_rows(accesses: Accesses) -> bool:
    """Whether the reduction goes down rows that lie far apart, and not along a window."""
    return any(
        4 * accesses.lanes < abs(accesses.stride(read, accesses.folded[-1]))
        for read in accesses.reads
    )


def _within_a_period(node: Node) -> Node:
    """A remainder as it goes between the points where it wraps, if those are far apart."""
    if isinstance(node, IndexOp) and node.name == "mod":
        a, b = node.operands
        return a if b.constant is None or b.constant > SHORT_RUN else node
    return node
