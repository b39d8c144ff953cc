"""The loops of a contraction: a tile of results in registers, and packed operands.

for group of columns:              # whose packed operand stays in L2
    for tile of rows:              # whose operand stays in L1
        for tile of the group:
            for k: ...
"""

from __future__ import annotations

from cinnlite.ir.graph import Read
from cinnlite.ir.index import Axis, poly
from cinnlite.ir.walk import find
from cinnlite.lang.tensor import Tensor
from cinnlite.schedules.auto.loops import Loops
from cinnlite.schedules.auto.pipeline import FEW_TASKS
from cinnlite.schedules.auto.registers import column_group, tile_shape
from cinnlite.schedules.auto.tasks import arrange, task_shape
from cinnlite.schedules.language.plan import LoopHandle

#: An operand that this many tiles read is worth packing.
REUSED = 3


def tile_contraction(loops: Loops, rows: Axis, columns: Axis) -> None:
    accesses, s, choices = loops.accesses, loops.s, loops.choices
    is_part = accesses.extents[columns] < loops.pipeline.typical(columns.extent)
    height, vectors = tile_shape(accesses, choices, divides=is_part)
    width = vectors * accesses.lanes
    group, within = column_group(accesses, width), list[LoopHandle]()
    outer = [loops.of[a] for a in accesses.data if a not in (rows, columns)]
    folded = [loops.of[a] for a in accesses.folded]
    (io, ii), (jo, ji) = loops.split(loops.of[rows], height), loops.split(loops.of[columns], width)
    sizes = loops.count(outer), accesses.extents[rows], accesses.extents[columns]
    down, across = task_shape(loops, *sizes, (height, width), group) if loops.is_root else (0, 0)
    if down:
        tasks, io = loops.split(io, down // height)
        outer.append(tasks)
    if across or loops.extent[jo] * width > group:
        groups, jo = loops.split(jo, (across or group) // width)
        (outer if across else within).append(groups)
    packs = choices.packs_columns and accesses.extents[rows] > (REUSED - 1) * height
    packs |= any(abs(accesses.stride(read, columns)) > 1 for read in accesses.reads)
    if (
        not packs
        and loops.extent[jo] > 1
        and loops.extent[folded[-1]] > FEW_TASKS * choices.rows_at_once
    ):
        # Each row is read once, where it lies: go along a few at a time.
        steps, folded[-1] = loops.split(folded[-1], choices.rows_at_once)
        within, folded = [*within, *folded[:-1], steps], folded[-1:]
    _unroll_steps(loops, folded)
    arrange(loops, outer, [*within, io, jo, *folded, ii, ji])
    s.unroll(ii)
    s.vectorize(ji, vectors)

    if packs:
        _pack(loops, columns, width, reused_along=rows)
    is_transposed = any(
        columns not in read.free and accesses.is_across(read) for read in accesses.reads
    )
    is_large = accesses.depth * loops.pipeline.typical(rows.extent) * 8 > accesses.target.caches.l2
    is_reused = loops.pipeline.typical(columns.extent) > 2 * REUSED * width
    if (
        choices.packs_rows
        and (loops.is_root or accesses.extents[rows] % height == 0)
        and is_transposed
        and is_large
        and is_reused
    ):
        _pack(loops, rows, height, reused_along=columns)


def _unroll_steps(loops: Loops, folded: list[LoopHandle]) -> None:
    """Where a step is as short as its loop's own work, take a few in each iteration."""
    steps, count = loops.accesses.folded[-1].extent.constant, loops.choices.steps
    if loops.accesses.operations > 2 or steps is None:
        return
    if steps in (2, 3, 4):
        loops.s.unroll(folded[-1])
    elif count > 1 and steps % count == 0 and loops.extent[folded[-1]] >= 64:
        folded[-1:] = loops.split(folded[-1], count)
        loops.s.unroll(folded[-1])


def _pack(loops: Loops, axis: Axis, width: int, reused_along: Axis) -> None:
    """Copy the operands that `axis` indexes into panels, each as wide as a tile."""
    reads = find(Read, loops.plan.body)
    if any({axis, reused_along} <= read.free for read in reads):  # the operands are inside it
        reads = loops.accesses.reads
    for read in reads:
        along = [d for d, index in enumerate(read.indices) if axis in index.free]
        if (
            [read.indices[d] for d in along] == [poly(axis)]
            and reused_along not in read.free
            and not read.free.isdisjoint(loops.accesses.folded)
            and sum(other.stage is read.stage for other in reads) == 1
        ):
            others = [d for d in range(len(read.indices)) if d not in along]
            panels = loops.s.cache_read(Tensor(read.stage), [*along, *others, (along[0], width)])
            loops.adopt(panels, loops.pipeline.typical.volume(read.stage.shape))
