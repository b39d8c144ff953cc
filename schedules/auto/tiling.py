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
from cinnlite.schedules.auto.contractions import tile_contraction
from cinnlite.schedules.auto.cost import SHORT, Accesses, is_short, longest_chain
from cinnlite.schedules.auto.loops import Loops
from cinnlite.schedules.auto.memory import (
    prefetch_beyond_runs,
    prefetch_columns,
    prefetch_short_rows,
)
from cinnlite.schedules.auto.partials import cut_long_reduction
from cinnlite.schedules.auto.tasks import arrange, arrange_blocks
from cinnlite.schedules.language.plan import LoopHandle
from cinnlite.schedules.passes.access import MAX_INTERLEAVE
from cinnlite.schedules.passes.index_splitting import SHORT_RUN

MAX_CODE = 320  # operations in all the interleaved vectors
#: Fractions of a body that are one chain. A body of many independent operations keeps a core busy
#: with few vectors, and more would spill its values. A serial one needs many to hide its latency.
INDEPENDENT, SERIAL = 0.6, 0.7
#: How many rows are unrolled and jammed, where one alone would leave the core idle.
JAMMED_ROWS = 4
LONG_CHAIN = 12  # operations, one after another
MAX_SQUARE = 16
MAX_PERIOD = 16384


def tile(loops: Loops) -> None:
    cut_long_reduction(loops)
    _turn_operands(loops)
    accesses, axis = loops.accesses, loops.accesses.axis
    if axis is not None and not accesses.folded:
        axis = _start_of_run(accesses, axis)
    outer = [loops.of[a] for a in accesses.data if a is not axis]
    folded = [loops.of[a] for a in accesses.folded if a is not axis]
    if axis is None:
        arrange_blocks(loops, outer, None, folded)
    elif axis in accesses.folded:
        _along_reduction(loops, axis, outer, folded)
    elif accesses.partner is not None:
        tile_contraction(loops, accesses.partner, axis)
    else:
        _across_data(loops, axis, outer, folded)


def write_out(loops: Loops) -> None:
    """A brief fold, whose lanes are its reader's."""
    _turn_operands(loops)
    for axis in loops.accesses.folded:
        loops.s.unroll(loops.of[axis])


def _turn_operands(loops: Loops) -> None:
    """Copy what is read again and again with gaps, so that the lanes go along its last axis."""
    accesses, lanes = loops.accesses, loops.accesses.axis
    if lanes is None or accesses.partner is not None:  # a contraction packs panels
        return
    turned = {r.stage: r for r in accesses.reads if accesses.is_worth_turning(r, lanes)}
    for source, read in turned.items():
        layout = sorted(range(len(read.indices)), key=lambda d: lanes in read.indices[d].free)
        copy = loops.s.cache_read(Tensor(source), layout)
        loops.adopt(copy, loops.pipeline.typical.volume(source.shape))
    if turned:
        loops.look(lanes)


def _along_reduction(
    loops: Loops, axis: Axis, outer: list[LoopHandle], folded: list[LoopHandle]
) -> None:
    """Channels, or a few rows that share an operand, are unrolled and jammed."""
    accesses, lanes, channels = loops.accesses, loops.of[axis], list[LoopHandle]()
    if channel := accesses.channel(axis):
        outer.remove(loops.of[channel])
        channels = [loops.of[channel]]
    elif outer and loops.extent[outer[-1]] >= SHORT and accesses.operations <= 4:
        shared = [read for read in accesses.reads if accesses.data[-1] not in read.free]
        is_lone = all(read.stage.is_input or read in shared for read in accesses.reads)
        if is_lone and any(axis in read.free for read in shared):
            outer[-1], *channels = loops.split(outer[-1], JAMMED_ROWS)
    arrange_blocks(loops, outer, None, [*folded, lanes, *channels])
    loops.s.vectorize(lanes, min(_vectors(loops, lanes), 2 if channels else 16))
    for loop in channels:
        loops.s.unroll(loop)


def _across_data(
    loops: Loops, axis: Axis, outer: list[LoopHandle], folded: list[LoopHandle]
) -> None:
    accesses, lanes = loops.accesses, loops.of[axis]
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
        prefetch_columns(loops, axis, _in_squares(loops, outer, across, lanes))
        return
    if not folded and loops.extent[lanes] <= 4 * accesses.lanes:
        outer.sort(key=lambda loop: _continues(loops, loop, axis))
    vectors = _vectors(loops, lanes) if loops.count(short) == 1 else 1
    if (period := _period(accesses, axis)) > 1:
        period *= loops.extent[lanes] // accesses.extents[axis]
    if 1 < period <= SHORT_RUN and not folded + short and period * accesses.operations <= MAX_CODE:
        turn = period // math.gcd(period, accesses.lanes)
        vectors = turn * max(1, vectors // turn)  # each lane's remainder is then a constant
        period = turn * accesses.lanes
    is_merge = loops.stage in loops.pipeline.merges
    around, inside = list[LoopHandle](), folded + short
    is_long = accesses.depth > SHORT and loops.extent[lanes] > vectors * accesses.lanes
    if is_long and not is_merge and _goes_down_rows(accesses):
        rows, at_once = loops.split(folded[-1], loops.choices.rows_at_once)
        around, inside = [*folded[:-1], rows], [at_once, *short]
        prefetch_short_rows(loops, rows)
    elif outer and not inside and (height := _rows_to_jam(loops, outer[-1], lanes)) > 1:
        outer[-1], row = loops.split(outer[-1], height)
        inside = [row]
        loops.s.unroll(row)
    loops.s.vectorize(lanes, vectors)
    arrange_blocks(loops, outer, lanes, inside, around, period)
    for loop in short + folded * (accesses.is_brief and not is_merge):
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
        prefetch_beyond_runs(loops, lanes, phases * loops.extent[rows])
    if inside or run:
        loops.s.vectorize(lanes, 1 if inside else _vectors(loops, lanes))
        arrange_blocks(loops, outer, lanes, inside)
    return bool(inside or run)


def _in_squares(
    loops: Loops, outer: list[LoopHandle], across: LoopHandle, lanes: LoopHandle
) -> LoopHandle:
    """Squares of as many vectors as lanes, which `access` transposes in registers.

    The result is the loop that goes from square to square across the lanes.
    """
    side, choices = min(loops.accesses.lanes, MAX_SQUARE), loops.choices
    rows, tile_rows = loops.split(across, choices.transpose_rows * side)
    columns, lanes = loops.split(lanes, choices.transpose_columns)
    tiles, square = loops.split(tile_rows, side)
    along = loops.split(lanes, side) if side < loops.accesses.lanes else (lanes,)
    others = [loop for loop in outer if loop is not across]
    arrange(loops, [*others, rows, columns], [tiles, *along, square])
    loops.s.vectorize(along[-1], 1)
    loops.s.unroll(square)
    return tiles


def _continues(loops: Loops, loop: LoopHandle, lanes: Axis) -> bool:
    """Whether each iteration of `loop` reads on from where the last one's lanes ended."""
    accesses, (axis,) = loops.accesses, (a for a, own in loops.of.items() if own is loop)
    return any(accesses.stride(read, axis) == accesses.extents[lanes] for read in accesses.reads)


def _vectors(loops: Loops, lanes: LoopHandle) -> int:
    """Enough interleaved vectors to hide a chain's latency, and no more code than that."""
    accesses = loops.accesses
    steps = accesses.operations + len(accesses.reads)
    serial = longest_chain(accesses.body) / max(steps, 1)
    if not accesses.folded and accesses.operations <= 4:
        wanted = 2
    elif accesses.folded or accesses.operations <= 3 * len(accesses.reads):  # mostly loads
        wanted = 4
    elif serial < SERIAL:
        wanted = 2 if serial < INDEPENDENT else 3
    else:
        wanted = 6 if loops.extent[lanes] >= 6 * 32 * accesses.lanes else 4
    wanted = loops.choices.vectors or wanted
    wanted = min(wanted, max(1, MAX_CODE // (steps + 1)))
    return min(wanted, -(-loops.extent[lanes] // accesses.lanes))


def _rows_to_jam(loops: Loops, rows: LoopHandle, lanes: LoopHandle) -> int:
    """Where a row is too short to hide the latency of a long chain, several are interleaved."""
    accesses = loops.accesses
    count = max(1, JAMMED_ROWS // -(-loops.extent[lanes] // accesses.lanes))
    is_long = longest_chain(accesses.body) >= LONG_CHAIN and count * accesses.operations <= MAX_CODE
    return count if is_long and loops.extent[rows] >= SHORT else 1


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
        abs(accesses.stride(read, accesses.folded[-1])) > 4 * accesses.lanes
        for read in accesses.reads
    )


def _within_a_period(node: Node) -> Node:
    """A remainder as it goes between the points where it wraps, if those are far apart."""
    if isinstance(node, IndexOp) and node.name == "mod":
        a, b = node.operands
        return a if b.constant is None or b.constant > SHORT_RUN else node
    return node
