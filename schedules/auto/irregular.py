"""The loops of scatters, of scans, and of reductions over ranges that vary.

None of them may share its steps out as a plain reduction does, so lanes and threads go to the
axes that the steps leave alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from cinnlite.ir.graph import Read, Scan, Stage, Sweep
from cinnlite.ir.index import Axis, product
from cinnlite.ir.walk import find
from cinnlite.lang.tensor import Tensor
from cinnlite.schedules.auto.cost import operations
from cinnlite.schedules.auto.pipeline import Pipeline
from cinnlite.schedules.auto.placing import choose_place
from cinnlite.schedules.inlining import expand
from cinnlite.schedules.plan import Loop
from cinnlite.schedules.primitives import StageSchedule
from cinnlite.schedules.regions import Placement

TASKS = 8
#: The bytes of a row that one task goes through: enough to stream, and few enough to stay in L1.
LEAST_RUN, LONGEST_RUN = 1024, 8192
#: A scatter in any order has a copy of its result for each block of this many steps, or more.
BLOCK_STEPS = 2**16
STEPS_PER_ELEMENT = 32
#: The most lanes in a tile that is transposed. Without tiles, this many rows go side by side.
MAX_SQUARE, SIDE_BY_SIDE = 16, 4
#: What takes more operations than these is computed in vectors, for a batch of scalar steps.
FEW_OPERATIONS, BATCH = 3, 512
TILE_VECTORS = 4
#: How many floats an accumulator adds in a row before its sum is set aside.
SUM_RUN = 128


def serves(stage: Stage, pipeline: Pipeline) -> bool:
    reduce = pipeline.state.plans[stage].reduce
    is_ranged = (
        reduce is not None and bool(reduce.where) and stage in pipeline.state.definition.names
    )
    return is_ranged or isinstance(reduce, Sweep)


def schedule(stage: Stage, pipeline: Pipeline, placement: Placement) -> None:
    """Arrange the loops of `stage`, and place it with any stages that this adds."""
    if pipeline.state.plans[stage].swept:
        added = _Sweep(pipeline, stage, pipeline.whole(stage)).run()
    else:
        added = _Range(pipeline, stage, choose_place(placement, stage, pipeline)).run()
    for each in (stage, *added):
        placement.place(pipeline.state.plans[each])


class _Loops:
    def __init__(self, pipeline: Pipeline, stage: Stage, shape: Sequence[int]) -> None:
        self.pipeline, self.stage, self.plan = pipeline, stage, pipeline.state.plans[stage]
        self.s, self.accesses = (
            StageSchedule(pipeline.state, stage),
            pipeline.accesses(stage, shape),
        )
        assert self.plan.reduce is not None
        self.reduce = self.plan.reduce
        self.loop, self.lanes = self.plan.roots, self.accesses.lanes
        self.extent = {loop: self.accesses.extents[axis] for axis, loop in self.loop.items()}
        self.data = [loop for loop in self.plan.loops if not loop.reduces]
        self.steps = [loop for loop in self.plan.loops if loop.reduces]

    def _last_axis(self) -> Axis | None:
        return next((a for a in self.stage.axes[::-1] if self.accesses.extents[a] > 1), None)

    def _widen(self, loop: Loop, axis: Axis, vectors: int | None = None) -> None:
        if (axis.extent.constant or self.lanes) < min(self.lanes, 4):
            self.s.unroll(loop)
        else:
            self.s.vectorize(loop, vectors)

    def _share_out(self, outer: Sequence[Loop], inner: Sequence[Loop]) -> None:
        """Put the loops in this order, and give the `outer` ones to threads."""
        if (*outer, *inner) != self.s.loops:
            self.s.reorder(*outer, *inner)
        if outer and self.plan.computed_at is None:
            tasks, *rest = outer
            while rest and (self.extent[tasks] < 4 * TASKS or self.pipeline.state.definition.sizes):
                tasks = self._fuse(tasks, rest.pop(0))
            self.s.parallel(tasks)

    def _split(self, loop: Loop, factor: int) -> tuple[Loop, Loop]:
        outer, inner = self.s.split(loop, factor)
        self.extent[outer] = -(-self.extent[loop] // factor)
        self.extent[inner] = min(factor, self.extent[loop])
        return outer, inner

    def _fuse(self, outer: Loop, inner: Loop) -> Loop:
        fused = self.s.fuse(outer, inner)
        self.extent[fused] = self.extent[outer] * self.extent[inner]
        return fused


class _Sweep(_Loops):
    def run(self) -> list[Stage]:
        """Schedule the loops, and return the stages that this adds, readers first."""
        if self.reduce.reducer.commutative and (block := self._block()):
            return self._in_copies(block)
        rows = [loop for loop in self.data if self.extent[loop] > 1]
        if (axis := self._last_axis()) and axis in self.loop:
            self._along_rows(axis)
        elif isinstance(self.reduce, Scan) and rows:
            self._across_rows(rows[-1])
        else:
            self._share_out(self.data, self.steps)
            return self._in_batches()
        return []

    def _across_rows(self, rows: Loop) -> None:
        """Each row has a lane, and square tiles are transposed on their way in and out."""
        outer = [loop for loop in self.data if loop is not rows]
        is_square = self.lanes <= min(self.extent[rows], MAX_SQUARE)
        groups, rows = self._split(rows, self.lanes if is_square else SIDE_BY_SIDE)
        if not is_square:
            self._share_out([*outer, groups], [*self.steps, rows])
            self.s.unroll(rows)
            return
        tiles, steps = self._split(self.steps[0], self.lanes)
        self._share_out([*outer, groups], [tiles, rows, steps])
        self.s.vectorize(rows)
        self.s.unroll(steps)

    def _in_batches(self) -> list[Stage]:
        """The steps go one at a time, so what they need is computed before them, in vectors."""
        state, last = self.pipeline.state, self.reduce.axes[-1]
        costly = [
            read.stage
            for read in find(Read, self.plan.body)
            if last in read.free and self._is_costly(read.stage)
        ]
        if not costly or self.extent[self.steps[-1]] < 2 * self.lanes:
            return []
        batches, _ = self._split(self.steps[-1], BATCH)
        copies = [self.s.cache_read(Tensor(source))._stage for source in dict.fromkeys(costly)]
        for copy in (StageSchedule(state, stage) for stage in copies):
            copy.compute_at(self.s.name, batches)
            copy.vectorize(copy.loops[-1])
        return copies

    def _is_costly(self, source: Stage) -> bool:
        if source.is_input:
            return False
        plans = self.pipeline.state.plans
        return (
            not plans[source].inlined or operations(expand(plans[source], plans)) > FEW_OPERATIONS
        )

    def _along_rows(self, axis: Axis) -> None:
        """Each step goes along a run of a row."""
        run, size = self.loop[axis], self.stage.dtypes[0].bytes
        outer = [loop for loop in self.data if loop is not run]
        wanted = -(-TASKS // math.prod(self.extent[loop] for loop in outer))
        length = min(max(self.extent[run] * size // wanted, LEAST_RUN), LONGEST_RUN) // size
        if axis.extent.constant is None or self.extent[run] > length:
            blocks, run = self._split(run, -(-length // (2 * self.lanes)) * 2 * self.lanes)
            outer.append(blocks)
        self._share_out(outer, [*self.steps, run])
        self._widen(run, axis)

    def _block(self) -> int:
        """How many steps each copy of the result takes, or 0 if copies are not worth it."""
        size = product(self.stage.shape[d] for d in self.plan.swept).constant
        if size is None or math.prod(self.extent[loop] for loop in self.data) >= TASKS * LEAST_RUN:
            return 0
        block = max(BLOCK_STEPS, STEPS_PER_ELEMENT * size)
        return block if self.accesses.depth >= 2 * block else 0

    def _in_copies(self, block: int) -> list[Stage]:
        """Threads fill copies of the result, which are then added up."""
        blocks, *inner = self.steps
        while inner and math.prod(self.extent[loop] for loop in inner) > block:
            blocks = self._fuse(blocks, inner.pop(0))
        blocks, _ = self._split(blocks, block // math.prod(self.extent[loop] for loop in inner))
        partial = self.s.rfactor(blocks)._stage
        *others, last = (loop for loop in self.s.loops if loop is not blocks)
        self.s.reorder(*others, blocks, last)
        self.s.vectorize(last)
        copies = _Sweep(self.pipeline, partial, self.pipeline.whole(partial))
        return [partial, *copies.run()]


class _Range(_Loops):
    def run(self) -> list[Stage]:
        """Schedule the loops, and return the stages that this adds, readers first."""
        across = self._last_axis()
        ends = (limit.free for limit in self.reduce.where)
        if across is None or not self._is_dense(across) or any(across in free for free in ends):
            is_free = self.reduce.reducer.commutative and self._is_dense(self.reduce.axes[-1])
            return self._fold(self.data, None, is_free)
        vectors = min(TILE_VECTORS, -(-self.accesses.extents[across] // self.lanes))
        tiles, run = self._split(self.loop[across], vectors * self.lanes)
        self._widen(run, across)
        return self._fold(
            [*(x for x in self.data if x is not self.loop[across]), tiles], run, False
        )

    def _fold(self, outer: Sequence[Loop], run: Loop | None, has_lanes: bool) -> list[Stage]:
        """The lanes go along `run`, a row of results, or else along the range if it `has_lanes`."""
        steps, row = self.steps, [run] if run else []
        if has_lanes:
            self.s.vectorize(steps[-1], 2)
        if not self.reduce.reducer.is_float_sum or self.accesses.depth <= SUM_RUN:
            self._share_out(outer, [*steps, *row])
            return []
        blocks = steps[0]
        if len(steps) == 1:
            blocks, _ = self._split(blocks, SUM_RUN * (self.lanes if has_lanes else 1))
        partial = StageSchedule(self.pipeline.state, self.s.rfactor(blocks)._stage)
        self._share_out(outer, [blocks, *row])
        partial.compute_at(self.s.name, blocks)
        if run and (across := self._last_axis()):
            own = partial.loops[1 + self.stage.axes.index(across)]
            partial.reorder(*(loop for loop in partial.loops if loop is not own), own)
            partial.vectorize(own, TILE_VECTORS)
        return [partial._stage]

    def _is_dense(self, axis: Axis) -> bool:
        return all(abs(self.accesses.stride(read, axis)) <= 1 for read in self.accesses.reads)
