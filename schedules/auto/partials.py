"""Long reductions fold in blocks: for a sum's accuracy, or if threads have no other work."""

from __future__ import annotations

import math

from cinnlite.ir.dtype import FLOAT64
from cinnlite.ir.index import greatest, product
from cinnlite.schedules.auto.cost import Accesses
from cinnlite.schedules.auto.loops import Loops
from cinnlite.schedules.auto.pipeline import FEW_TASKS, MANY_TASKS, WORTH_THREADS

#: How many floats an accumulator adds in a row before its sum is set aside, which bounds the error.
SUM_RUN = 64
CONTRACTION_RUN = 2048


def cut_long_reduction(loops: Loops) -> None:
    reduce, accesses, pipeline = loops.plan.reduce, loops.accesses, loops.pipeline
    if reduce is None or not reduce.reducer.commutative or loops.stage in pipeline.blocked:
        return
    if _skips_between_rows(accesses):
        _set_blocks_aside(loops, accesses.extents[accesses.folded[-1]])  # a result for each row
        accesses = loops.accesses
    run = SUM_RUN
    if accesses.axis in accesses.folded:
        run *= 4 * accesses.lanes
    elif accesses.partner is not None:
        run = _contraction_run(accesses)
    depth = product(greatest(k.extent) for k in accesses.folded).constant
    tasks = math.prod(
        n // loops.choices.block + 1 if a is accesses.axis else n
        for a, n in zip(accesses.data, loops.shape, strict=True)
    )
    if reduce.reducer.is_float_sum and (depth is None or depth > run):
        if accesses.partner and not _has_small_result(accesses, run):
            pipeline.blocks.setdefault(loops.stage, pipeline.own_blocks(accesses))
            pipeline.merges.add(loops.stage)
        _set_blocks_aside(loops, run)
        # float32 blocks are merged in float64. Those of float64 need one more level.
        depth = greatest(loops.accesses.folded[0].extent).constant
        is_long = loops.stage not in pipeline.merges and (depth is None or depth > SUM_RUN)
        if is_long and reduce.reducer.state[0].dtype == FLOAT64:
            _set_blocks_aside(loops, 4 * SUM_RUN)
    elif (
        loops.is_root
        and tasks < FEW_TASKS
        and pipeline.work[loops.stage] > WORTH_THREADS
        and accesses.depth >= FEW_TASKS * run
    ):
        _set_blocks_aside(loops, run * max(1, min(4, accesses.depth // MANY_TASKS // run)))


def _skips_between_rows(accesses: Accesses) -> bool:
    """Whether it folds short rows from all over a large array, with other results' in between."""
    if len(accesses.folded) < 2 or accesses.axis is not accesses.folded[-1]:
        return False
    (*_, rows, lanes), stride, target = accesses.folded, accesses.stride, accesses.target
    vectors = (lanes.extent.constant or 0) // accesses.lanes
    return 4 <= vectors < SUM_RUN and any(
        stride(read, lanes) == 1 < stride(read, axis) < stride(read, rows)
        for read in accesses.reads
        if stride(read, rows) * accesses.extents[rows] * read.dtype.bytes > target.caches.l3 // 2
        for axis in accesses.data
        if accesses.extents[axis] > 1
    )


def _contraction_run(accesses: Accesses) -> int:
    """Where the result is small, blocks of both operands that stay in L2."""
    sides = _sides(accesses)
    fits = accesses.target.caches.l2 // 2 // (sum(sides) * accesses.write.dtype.bytes)
    run = min(1 << fits.bit_length() >> 1, CONTRACTION_RUN)
    return run if accesses.depth > CONTRACTION_RUN and run >= 2 * min(sides) else CONTRACTION_RUN


def _has_small_result(accesses: Accesses, run: int) -> bool:
    """Whether a contraction's partial results, all at once, are small beside its operands."""
    rows, columns = _sides(accesses)
    return accesses.depth > run and 4 * rows * columns <= run * (rows + columns)


def _sides(accesses: Accesses) -> tuple[int, int]:
    """A contraction's rows and columns. An axis that only one operand has counts with its own."""
    operands = [read.free for read in accesses.reads if not read.free.isdisjoint(accesses.folded)]
    rows, columns = (
        math.prod(
            accesses.extents[axis]
            for axis in accesses.data
            if axis is own or all((axis in free) == (own in free) for free in operands)
        )
        for own in (accesses.partner, accesses.axis)
    )
    return rows, columns


def _set_blocks_aside(loops: Loops, run: int) -> None:
    """rfactor the reduction into blocks of `run` items at most."""
    accesses, s = loops.accesses, loops.s
    axes = sorted(accesses.folded, key=lambda a: a is accesses.axis)
    if tuple(axes) != accesses.folded:
        s.reorder(*(loops.of[a] for a in axes))
    while len(axes) > 1 and (extent := axes[-1].extent.constant) and extent <= run:
        run //= extent
        axes.pop()
    outer = [loops.of[a] for a in axes]
    if run > 1:
        outer[-1] = s.split(outer[-1], run)[0]
    blocks = outer[0]
    for loop in outer[1:]:
        blocks = s.fuse(blocks, loop)
    loops.pipeline.blocked.add(loops.adopt(s.rfactor(blocks), loops.pipeline.work[loops.stage]))
    loops.look()
