"""The loops of scatters, of scans, and of reductions over ranges that vary.

None of them may share its steps out as a plain reduction does, so lanes and threads go to the
axes that the steps leave alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from cinnlite.ir.graph import Scatter, Stage, Sweep
from cinnlite.ir.index import Axis, product
from cinnlite.schedules.auto.pipeline import Pipeline
from cinnlite.schedules.plan import Loop
from cinnlite.schedules.primitives import StageSchedule
from cinnlite.schedules.regions import Placement

TASKS = 8
#: The bytes of a row that one task goes through: enough to stream, and few enough to stay in L1.
LEAST_RUN, LONGEST_RUN = 1024, 8192
#: A scatter in any order has a copy of its result for each block of this many steps, or more.
BLOCK_STEPS = 2**16
STEPS_PER_ELEMENT = 32


def serves(stage: Stage, pipeline: Pipeline) -> bool:
    return isinstance(pipeline.state.plans[stage].reduce, Sweep)


def schedule(stage: Stage, pipeline: Pipeline, placement: Placement) -> None:
    """Arrange the loops of `stage`, and place it with any stages that this adds."""
    added = _Scheduler(pipeline, stage, pipeline.whole(stage)).run()
    for each in (stage, *added):
        placement.place(pipeline.state.plans[each])


class _Scheduler:
    def __init__(self, pipeline: Pipeline, stage: Stage, shape: Sequence[int]) -> None:
        self.pipeline, self.stage, self.plan = pipeline, stage, pipeline.state.plans[stage]
        self.s, self.accesses = (
            StageSchedule(pipeline.state, stage),
            pipeline.accesses(stage, shape),
        )
        self.loop, self.lanes = self.plan.roots, self.accesses.lanes
        self.extent = {loop: self.accesses.extents[axis] for axis, loop in self.loop.items()}
        self.data = [loop for loop in self.plan.loops if not loop.reduces]
        self.steps = [loop for loop in self.plan.loops if loop.reduces]

    def run(self) -> list[Stage]:
        """Schedule the loops, and return the stages that this adds, readers first."""
        reduce = self.plan.reduce
        assert reduce is not None
        if isinstance(reduce, Scatter) and reduce.reducer.commutative and (block := self._block()):
            return self._in_copies(block)
        if (axis := self._last_axis()) and axis in self.loop:
            self._along_rows(axis)
        else:
            self._share_out(self.data, self.steps)
        return []

    def _last_axis(self) -> Axis | None:
        return next((a for a in self.stage.axes[::-1] if self.accesses.extents[a] > 1), None)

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
        if (axis.extent.constant or self.lanes) < min(self.lanes, 4):
            self.s.unroll(run)
        else:
            self.s.vectorize(run)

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
        copies = _Scheduler(self.pipeline, partial, self.pipeline.whole(partial))
        return [partial, *copies.run()]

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
