"""Long reductions fold in blocks: for a sum's accuracy, or if threads have no other work."""

from __future__ import annotations

import math

from cinnlite.ir.dtype import FLOAT32, FLOAT64
from cinnlite.ir.index import greatest, product
from cinnlite.schedules.auto.candidates import LONGEST_SUM, MANY_TASKS, Candidates
from cinnlite.schedules.auto.loops import Loops
from cinnlite.schedules.auto.pipeline import FEW_TASKS, WORTH_THREADS

#: How many floats an accumulator adds in a row before its sum is set aside, which bounds the error.
SUM_RUN = 64
#: The same for the steps of a contraction, which has subtotals.
CONTRACTION_RUN = 2**20


def cut_long_reduction(loops: Loops) -> None:
    reduce, pipeline = loops.plan.reduce, loops.pipeline
    if reduce is None or not reduce.reducer.commutative or loops.stage in pipeline.blocked:
        return
    if _skips_between_rows(loops.candidates):
        _set_blocks_aside(loops, loops.accesses.extents[reduce.axes[-1]])  # a result for each row
    candidates, accesses = loops.candidates, loops.accesses
    run = SUM_RUN * (4 * accesses.lanes if candidates.lanes in accesses.folded else 1)
    depth = product(greatest(k.extent) for k in accesses.folded).constant
    tasks = math.prod(
        n // loops.choices.block + 1 if a is candidates.lanes else n
        for a, n in zip(accesses.data, loops.shape, strict=True)
    )
    if candidates.partner:
        if (parts := candidates.parts) > 1:
            _set_blocks_aside(loops, min(-(-accesses.depth // parts), CONTRACTION_RUN))
        elif accesses.write.dtype == FLOAT32 and (depth is None or depth > CONTRACTION_RUN):
            pipeline.blocks.setdefault(loops.stage, pipeline.own_blocks(candidates))
            _set_blocks_aside(loops, LONGEST_SUM, CONTRACTION_RUN // LONGEST_SUM)
    elif (
        candidates.lanes and accesses.panel(candidates.lanes) and accesses.depth <= 2 * LONGEST_SUM
    ):
        pass  # as one row of a contraction
    elif reduce.reducer.is_float_sum and (depth is None or depth > run):
        _set_blocks_aside(loops, run)
        # float32 blocks are merged in float64. Those of float64 need one more level.
        depth = greatest(loops.accesses.folded[0].extent).constant
        if (depth is None or depth > SUM_RUN) and reduce.reducer.state[0].dtype == FLOAT64:
            _set_blocks_aside(loops, 4 * SUM_RUN)
    elif reduce.reducer.is_settled is not None and accesses.depth >= 2 * run:
        _set_blocks_aside(loops, run)  # of which the later ones may be skipped
    elif (
        loops.is_root
        and tasks < MANY_TASKS
        and pipeline.work[loops.stage] > WORTH_THREADS
        and accesses.depth >= FEW_TASKS * run
    ):
        _set_blocks_aside(loops, run * max(1, min(4, accesses.depth // MANY_TASKS // run)))


def _skips_between_rows(candidates: Candidates) -> bool:
    """Whether it folds short rows from all over a large array, with other results' in between."""
    accesses = candidates.accesses
    if len(accesses.folded) < 2 or candidates.lanes is not accesses.folded[-1]:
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


def _set_blocks_aside(loops: Loops, run: int, runs: int = 1) -> None:
    """rfactor the reduction into blocks of so many `runs`, each of `run` items at most."""
    accesses, s = loops.accesses, loops.s
    axes = sorted(accesses.folded, key=lambda a: a is loops.candidates.lanes)
    if tuple(axes) != accesses.folded:
        s.reorder(*(loops.of[a] for a in axes))
    outer, _ = loops.in_runs(axes, run)
    blocks = outer[0]
    for loop in outer[1:]:
        blocks = s.fuse(blocks, loop)
    blocks = s.split(blocks, runs)[0] if runs > 1 else blocks
    partial = loops.adopt(s.rfactor(blocks), loops.pipeline.work[loops.stage])
    loops.pipeline.blocked[partial] = loops.stage
    loops.look()
