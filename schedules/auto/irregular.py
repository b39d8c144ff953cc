"""The loops of scatters, of scans, and of reductions over ranges that vary.

Their steps must run in order, unlike a plain reduction's, so lanes and threads go to the other
axes.
"""

from __future__ import annotations

from collections.abc import Sequence

from cinnlite.ir.expr import CheckedIndex, NonNegative
from cinnlite.ir.graph import Read, Reduce, Scan, Stage, reduction_of
from cinnlite.ir.index import ONE, Axis, IndexOp, product
from cinnlite.ir.walk import find
from cinnlite.lang.tensor import Tensor
from cinnlite.schedules.auto.cost import operations
from cinnlite.schedules.auto.loops import Loops
from cinnlite.schedules.auto.partials import SUM_RUN
from cinnlite.schedules.auto.pipeline import FEW_TASKS, Pipeline
from cinnlite.schedules.auto.placing import choose_place
from cinnlite.schedules.auto.tasks import arrange
from cinnlite.schedules.auto.tiling import MAX_SQUARE, tile
from cinnlite.schedules.language.inlining import expand
from cinnlite.schedules.language.plan import LoopHandle
from cinnlite.schedules.language.primitives import StageSchedule
from cinnlite.schedules.placement.regions import Placement

#: The bytes of a row that one task goes through: enough to stream, and few enough to stay in L1.
LEAST_RUN, LONGEST_RUN = 1024, 8192
#: A scatter in any order has a copy of its result for each block of this many steps, or more.
BLOCK_STEPS = 2**16
STEPS_PER_ELEMENT = 32
#: What takes more operations than these is computed in vectors, for a batch of scalar steps.
FEW_OPERATIONS, BATCH = 3, 1024
TILE_VECTORS = 8
#: How many rows are unrolled and jammed, where they are too few for the lanes.
JAMMED_ROWS = 4


def serves(stage: Stage, pipeline: Pipeline) -> bool:
    plan, is_given = pipeline.state.plans[stage], stage in pipeline.state.definition.names
    is_ranged = plan.reduce is not None and bool(plan.reduce.where)
    if is_ranged and not plan.filled and not find(CheckedIndex, plan.body):
        is_ranged = not pipeline.candidates(stage).partner  # as in a triangular product
    return bool(plan.filled) or (is_given and (is_ranged or _is_ragged(stage)))


def schedule(stage: Stage, pipeline: Pipeline, placement: Placement) -> list[Stage]:
    """Schedule and place `stage`. Return the stages that this adds and leaves to be scheduled."""
    plan, done, left = pipeline.state.plans[stage], list[Stage](), list[Stage]()
    if plan.filled:
        done = _ScanOrScatter(pipeline, stage, pipeline.whole(stage)).run()
    elif plan.reduce is not None and plan.reduce.where:
        done = _Range(pipeline, stage, _place(stage, pipeline, placement)).run()
    else:
        tile(loops := Loops(pipeline, stage, _place(stage, pipeline, placement)))
        left = loops.added
    for each in (stage, *done):
        placement.place(pipeline.state.plans[each])
    return left


def _is_ragged(stage: Stage) -> bool:
    """Whether it was taken out of a range from data, and has every step that any row might."""
    reduce = reduction_of(stage.body)
    return reduce is not None and bool(find(CheckedIndex, find(NonNegative, reduce.items)))


def _place(stage: Stage, pipeline: Pipeline, placement: Placement) -> list[int]:
    """A ragged stage is computed at each step that a row does take."""
    levels = placement.shared_levels(stage) if stage in placement.uses and _is_ragged(stage) else ()
    depths = [n for n, level in enumerate(levels, 1) if find(CheckedIndex, [level.stop])]
    if not depths:
        return choose_place(placement, stage, pipeline)
    outer = levels[: depths[-1]]
    StageSchedule(pipeline.state, stage).compute_at(outer[-1].owner, outer[-1].loop)
    return [max(1, pipeline.typical(span.extent)) for span in placement.region(stage, outer)]


class _Fold(Loops):
    def __init__(self, pipeline: Pipeline, stage: Stage, shape: Sequence[int]) -> None:
        super().__init__(pipeline, stage, shape)
        assert self.plan.reduce is not None
        self.reduce: Reduce = self.plan.reduce
        self.data = [loop for loop in self.plan.loops if not loop.reduces]
        self.steps = [loop for loop in self.plan.loops if loop.reduces]
        widest = max(value.dtype.part.bits for value in self.reduce.items + self.reduce.parts)
        self.lanes = pipeline.target.vector_bytes * 8 // widest
        #: The innermost axis of the result that has some length.
        self.last = next((a for a in stage.axes[::-1] if self.accesses.extents[a] > 1), None)

    def _widen(self, loop: LoopHandle, axis: Axis) -> None:
        if (axis.extent.constant or self.lanes) < min(self.lanes, 4):
            self.s.unroll(loop)
        else:
            self.s.vectorize(loop)


class _ScanOrScatter(_Fold):
    def run(self) -> list[Stage]:
        """Schedule the loops, and return the stages that this adds, readers first."""
        if self.reduce.reducer.commutative and (block := self._block()):
            return self._in_copies(block)
        rows = [loop for loop in self.data if self.extent[loop] > 1]
        if self.last and self.last in self.of:
            self._along_rows(self.last)
        elif isinstance(self.reduce, Scan) and rows:
            self._across_rows(rows[-1])
        else:
            arrange(self, self.data, self.steps)
            return self._in_batches()
        return []

    def _along_rows(self, axis: Axis) -> None:
        """Each step goes along a run of a row."""
        run, size = self.of[axis], self.stage.dtypes[0].bytes
        outer = [loop for loop in self.data if loop is not run]
        wanted = -(-FEW_TASKS // self.count(outer))
        length = min(max(self.extent[run] * size // wanted, LEAST_RUN), LONGEST_RUN) // size
        if axis.extent.constant is None or self.extent[run] > length:
            blocks, run = self.split(run, -(-length // (2 * self.lanes)) * 2 * self.lanes)
            outer.append(blocks)
        arrange(self, outer, [*self.steps, run])
        self._widen(run, axis)

    def _across_rows(self, rows: LoopHandle) -> None:
        """Each row has a lane, and square tiles are transposed on their way in and out."""
        outer = [loop for loop in self.data if loop is not rows]
        is_square = self.lanes <= min(self.extent[rows], MAX_SQUARE)
        groups, rows = self.split(rows, self.lanes if is_square else JAMMED_ROWS)
        if not is_square:
            arrange(self, [*outer, groups], [*self.steps, rows])
            self.s.unroll(rows)
            return
        tiles, steps = self.split(self.steps[0], self.lanes)
        arrange(self, [*outer, groups], [tiles, rows, steps])
        self.s.vectorize(rows)
        self.s.unroll(steps)

    def _in_batches(self) -> list[Stage]:
        """The steps go one at a time, so what they need is computed before them, in vectors."""
        reads, step = find(Read, self.plan.body), self.reduce.axes[-1]
        costly = {
            read.stage: d
            for read in reads
            for d, index in enumerate(read.indices)
            if index.slope(step) is ONE
            and sum(other.stage is read.stage for other in reads) == 1
            and self._is_costly(read.stage)
        }
        if not costly or self.extent[self.steps[-1]] < 2 * self.lanes:
            return []
        batches, _ = self.split(self.steps[-1], BATCH)
        copies = [self.s.cache_read(Tensor(source))._stage for source in costly]
        for stage, d in zip(copies, costly.values(), strict=True):
            copy = StageSchedule(self.pipeline.state, stage)
            copy.compute_at(self.s.name, batches)
            copy.vectorize(copy.loops[d])
        return copies

    def _is_costly(self, source: Stage) -> bool:
        plans = self.pipeline.state.plans
        if source.is_input or not plans[source].inlined:
            return not source.is_input
        body = expand(plans[source], plans)
        return operations(body) > FEW_OPERATIONS or bool(find(IndexOp, body))

    def _block(self) -> int:
        """How many steps each copy of the result takes, or 0 if copies are not worth it."""
        size = product(self.stage.shape[d] for d in self.plan.filled).constant
        if size is None or self.count(self.data) >= FEW_TASKS * LEAST_RUN:
            return 0
        block = max(BLOCK_STEPS, STEPS_PER_ELEMENT * size)
        return block if self.accesses.depth >= 2 * block else 0

    def _in_copies(self, block: int) -> list[Stage]:
        """Threads fill copies of the result, which are then added up."""
        blocks, *inner = self.steps
        while inner and self.count(inner) > block:
            blocks = self.fuse(blocks, inner.pop(0))
        blocks, _ = self.split(blocks, block // self.count(inner))
        partial = self.adopt(self.s.rfactor(blocks), self.pipeline.work[self.stage])
        *others, last = (loop for loop in self.s.loops if loop is not blocks)
        self.s.reorder(*others, blocks, last)
        self.s.vectorize(last)
        return [
            partial,
            *_ScanOrScatter(self.pipeline, partial, self.pipeline.whole(partial)).run(),
        ]


class _Range(_Fold):
    def run(self) -> list[Stage]:
        """Schedule the loops, and return the stages that this adds, readers first."""
        last, ends = self.last, (limit.free for limit in self.reduce.where)
        if last is None or max(self._strides(last)) > 1 or any(last in free for free in ends):
            is_dense = 1 in self._strides(self.reduce.axes[-1])
            is_dense &= not any(_is_ragged(read.stage) for read in self.accesses.reads)
            return self._fold(self.data, None, is_dense and self.reduce.reducer.commutative)
        vectors = min(TILE_VECTORS, -(-self.accesses.extents[last] // self.lanes))
        tiles, run = self.split(self.of[last], vectors * self.lanes)
        self._widen(run, last)
        rows = [loop for loop in self.data if loop is not self.of[last]]
        # Ranges of indices overlap, so the rows reuse a panel. Those from data seldom do.
        outer = (
            [*rows, tiles]
            if find(CheckedIndex, self.reduce.where)
            else [*rows[:-1], tiles, *rows[-1:]]
        )
        return self._fold(outer, run, False)

    def _fold(
        self, outer: Sequence[LoopHandle], run: LoopHandle | None, has_lanes: bool
    ) -> list[Stage]:
        """The lanes go along `run`, a row of results, or else along the range if it `has_lanes`."""
        blocks, row = self.steps[0], [run] if run else []
        if has_lanes:
            self.s.vectorize(self.steps[-1], 2)
        if not self.reduce.reducer.is_float_sum or self.accesses.depth <= 2 * SUM_RUN:
            arrange(self, outer, [*self.steps, *row])
            return []
        if len(self.steps) == 1:
            blocks, _ = self.split(blocks, 2 * SUM_RUN * (self.lanes if has_lanes else 1))
        partial = StageSchedule(self.pipeline.state, self.s.rfactor(blocks)._stage)
        arrange(self, outer, [blocks, *row])
        partial.compute_at(self.s.name, blocks)
        if run and self.last:
            own = partial.loops[1 + self.stage.axes.index(self.last)]
            partial.reorder(*(loop for loop in partial.loops if loop is not own), own)
            partial.vectorize(own, TILE_VECTORS)
        return [partial._stage]

    def _strides(self, axis: Axis) -> list[int]:
        return [0, *(abs(self.accesses.stride(read, axis)) for read in self.accesses.reads)]
