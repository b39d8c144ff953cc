"""A stage that is being scheduled: its loops, with the extent that each typically has."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from cinnlite.ir.graph import Stage
from cinnlite.ir.index import Axis
from cinnlite.lang.tensor import Tensor
from cinnlite.schedules.auto.pipeline import Pipeline
from cinnlite.schedules.language.plan import LoopHandle
from cinnlite.schedules.language.primitives import StageSchedule


class Loops:
    def __init__(self, pipeline: Pipeline, stage: Stage, shape: Sequence[int]) -> None:
        """`shape` is that of the region which the stage computes at a time."""
        self.pipeline, self.stage, self.shape = pipeline, stage, shape
        self.choices, self.s = pipeline.choices, StageSchedule(pipeline.state, stage)
        self.is_root = pipeline.state.plans[stage].computed_at is None
        #: The stages that scheduling this one has added, producers first.
        self.added: list[Stage] = []
        self.look()

    def look(self, lanes: Axis | None = None) -> None:
        """Take the stage as it now stands, with a loop for each axis. `lanes` keeps its choice."""
        self.plan = self.pipeline.state.plans[self.stage]
        self.candidates = self.pipeline.candidates(self.stage, self.shape, self.is_root, lanes)
        self.accesses = self.candidates.accesses
        self.of = dict(self.plan.roots)
        self.extent = {loop: self.accesses.extents[axis] for axis, loop in self.of.items()}

    def count(self, loops: Iterable[LoopHandle]) -> int:
        return math.prod(self.extent[loop] for loop in loops)

    @property
    def work_per_point(self) -> float:
        """Operations for each element, its producers' counted."""
        return self.pipeline.work[self.stage] / math.prod(self.pipeline.whole(self.stage))

    def split(self, loop: LoopHandle, factor: int) -> tuple[LoopHandle, LoopHandle]:
        outer, inner = self.s.split(loop, factor)
        self.extent[outer] = -(-self.extent[loop] // factor)
        self.extent[inner] = min(factor, self.extent[loop])
        return outer, inner

    def in_runs(self, axes: Sequence[Axis], run: int) -> tuple[list[LoopHandle], list[LoopHandle]]:
        """The loops of `axes`, cut into those over runs of `run` steps at most and those within."""
        outer, inner = [self.of[axis] for axis in axes], list[LoopHandle]()
        while outer[1:] and (extent := axes[len(outer) - 1].extent.constant) and extent <= run:
            run //= extent
            inner.insert(0, outer.pop())
        if run > 1:
            outer[-1], first = self.split(outer[-1], run)
            inner.insert(0, first)
        return outer, inner

    def fuse(self, outer: LoopHandle, inner: LoopHandle) -> LoopHandle:
        fused = self.s.fuse(outer, inner)
        self.extent[fused] = self.count([outer, inner])
        return fused

    def adopt(self, tensor: Tensor, work: float) -> Stage:
        stage = tensor._stage
        self.pipeline.work[stage], self.pipeline.halos[stage] = work, set()
        self.added.append(stage)
        return stage
