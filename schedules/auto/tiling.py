"""The loops of one stage: which takes the lanes, which are tiled, and which go to threads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

from cinnlite.ir.dtype import FLOAT64
from cinnlite.ir.expr import Index
from cinnlite.ir.graph import Read, Stage
from cinnlite.ir.index import MAX_ELEMENTS, Axis, IndexOp, Size, poly, product, unclamped
from cinnlite.ir.node import Node
from cinnlite.ir.walk import find, rewrite
from cinnlite.lang.tensor import Tensor
from cinnlite.schedules.auto.pipeline import Pipeline
from cinnlite.schedules.auto.placing import FEW_TASKS, WORTH_THREADS
from cinnlite.schedules.auto.registers import tile_shape
from cinnlite.schedules.passes.access import MAX_INTERLEAVE
from cinnlite.schedules.passes.pieces import SHORT_RUN
from cinnlite.schedules.plan import Loop
from cinnlite.schedules.primitives import StageSchedule

#: How many floats an accumulator adds in a row before its sum is set aside, which bounds the error.
SUM_RUN = 64
CONTRACTION_RUN = 2048
#: The longest reduction, or group of short inner axes, that is written out.
SHORT = 16
MAX_CODE = 320  # operations in the vectors that go side by side
MANY_TASKS = 64
TASK_WORK = 2**16
MAX_PERIOD = 16384


class Tiler:
    def __init__(self, pipeline: Pipeline, stage: Stage, shape: Sequence[int]) -> None:
        self.pipeline, self.stage, self.shape = pipeline, stage, shape
        self.state, self.typical, self.choices = pipeline.state, pipeline.typical, pipeline.choices
        self.s = StageSchedule(self.state, stage)
        self.is_root = self.state.plans[stage].computed_at is None
        self.added: list[Stage] = []
        self._look()

    def _look(self) -> None:
        self.plan = self.state.plans[self.stage]
        self.accesses = self.pipeline.accesses(self.stage, self.shape)
        self.may_reorder = self.plan.reduce is None or self.plan.reduce.reducer.commutative
        self.axis = self.accesses.best_axis(self.may_reorder)
        if self.plan.reduce is None and self.axis is not None:
            self.axis = self._start_of_run(self.axis)
        self.loop = dict(self.plan.roots)
        self.extent = {loop: self.accesses.extents[axis] for axis, loop in self.loop.items()}

    def run(self) -> list[Stage]:
        """Schedule the loops, and return the stages that this adds, producers first."""
        if self.plan.reduce is not None and self.may_reorder:
            self._cut_long_reduction()
        accesses, axis = self.accesses, self.axis
        outer = [self.loop[a] for a in accesses.data if a is not axis]
        folded = [self.loop[a] for a in accesses.folded if a is not axis]
        if axis is None:
            self._share_out(outer, None, folded)
        elif axis in accesses.folded:
            self._share_out(outer, None, [*folded, self.loop[axis]])
            self.s.vectorize(self.loop[axis], self._vectors(self.loop[axis]))
        elif (partner := accesses.tile_partner(axis)) is not None:
            self._contraction(partner, axis, folded)
        else:
            self._across_data(axis, outer, folded)
        return self.added

    def _cut_long_reduction(self) -> None:
        """Fold blocks apart: for a sum's accuracy, or if threads have no other work."""
        assert self.plan.reduce is not None
        reducer, accesses, axis = self.plan.reduce.reducer, self.accesses, self.axis
        run = SUM_RUN
        if axis in accesses.folded:
            run *= 4 * accesses.lanes
        elif axis is not None and accesses.tile_partner(axis) is not None:
            run = CONTRACTION_RUN
        depth = product(k.extent for k in accesses.folded).constant
        if (
            reducer.is_float_sum
            and (depth is None or depth > run)
            and self.stage not in self.pipeline.blocked
        ):
            self._set_blocks_aside(run)
            # float32 blocks are merged in float64. Those of float64 need one more level.
            depth = self.accesses.folded[0].extent.constant
            if reducer.state[0].dtype == FLOAT64 and (depth is None or depth > SUM_RUN):
                self._set_blocks_aside(4 * SUM_RUN)
        elif (
            self.is_root
            and self.pipeline.work[self.stage] > WORTH_THREADS
            and accesses.depth >= FEW_TASKS * run
        ):
            tasks = math.prod(
                n // self.choices.block + 1 if a is axis else n
                for a, n in accesses.extents.items()
                if a in accesses.data
            )
            if tasks < FEW_TASKS and self.stage not in self.pipeline.blocked:
                self._set_blocks_aside(
                    max(run, min(4 * run, accesses.depth // MANY_TASKS // run * run))
                )

    def _set_blocks_aside(self, run: int) -> None:
        """rfactor the reduction into blocks of `run` items at most."""
        axes = sorted(self.accesses.folded, key=lambda a: a is self.axis)
        if tuple(axes) != self.accesses.folded:
            self.s.reorder(*(self.loop[a] for a in axes))
        while len(axes) > 1 and (extent := axes[-1].extent.constant) and extent <= run:
            run //= extent
            axes.pop()
        loops = [self.loop[a] for a in axes]
        if run > 1:
            loops[-1] = self.s.split(loops[-1], run)[0]
        blocks = loops[0]
        for loop in loops[1:]:
            blocks = self.s.fuse(blocks, loop)
        partial = self._adopt(self.s.rfactor(blocks), self.pipeline.work[self.stage])
        self.pipeline.blocked.add(partial)
        self._look()

    def _across_data(self, axis: Axis, outer: list[Loop], folded: list[Loop]) -> None:
        accesses, lanes = self.accesses, self.loop[axis]
        after = accesses.data[accesses.data.index(axis) + 1 :]
        short = [self.loop[a] for a in after] if _is_short(after) else []
        outer = [loop for loop in outer if loop not in short]
        if short and self._is_one_run([axis, *after]):
            for loop in short:
                lanes = self._fuse(lanes, loop)
            short = []
        around, inside = list[Loop](), folded + short
        vectors = self._vectors(lanes) if math.prod(self.extent[loop] for loop in short) == 1 else 1
        if (period := self._period(axis)) > 1:
            period *= self.extent[lanes] // accesses.extents[axis]
        if 1 < period <= SHORT_RUN and not inside and period * accesses.operations <= MAX_CODE:
            turn = period // math.gcd(period, accesses.lanes)
            vectors = turn * max(1, vectors // turn)  # each lane's remainder is then a constant
            period = turn * accesses.lanes
        unrolled = short + folded * (
            _is_short(accesses.folded) and accesses.depth * accesses.operations <= 4 * SHORT
        )
        if (
            accesses.depth > SHORT
            and self.extent[lanes] > vectors * accesses.lanes
            and self._streams_rows()
        ):
            rows, streams = self._split(folded[-1], self.choices.streams)
            around, inside = [*folded[:-1], rows], [streams, *short]
        elif not folded and not short and (across := self._transposed_axis(axis, outer)):
            outer.remove(self.loop[across])
            height = self.choices.transpose_rows * accesses.lanes
            rows, tile_rows = self._split(self.loop[across], height)
            columns, lanes = self._split(lanes, self.choices.transpose_columns)
            tiles, square = self.s.split(tile_rows, accesses.lanes)
            self._share_out([*outer, rows, columns], None, [tiles, lanes, square])
            self.s.vectorize(lanes, 1)
            self.s.unroll(square)
            return
        self.s.vectorize(lanes, vectors)
        self._share_out(outer, lanes, inside, around, period=period)
        for loop in unrolled:
            if self.extent[loop] > 1:
                self.s.unroll(loop)

    def _contraction(self, rows: Axis, lanes: Axis, folded: list[Loop]) -> None:
        """A tile of results in registers. Operands that are read many times are packed."""
        accesses, s = self.accesses, self.s
        across = -(-accesses.extents[lanes] // accesses.lanes)
        height, vectors = tile_shape(
            accesses.extents[rows], across, self.pipeline.target, self.choices.tile_vectors
        )
        width, down, within = vectors * accesses.lanes, self.loop[rows], list[Loop]()
        outer = [self.loop[a] for a in accesses.data if a not in (rows, lanes)]
        jo, ji = self._split(self.loop[lanes], width)
        if down is self._block_rows():
            blocks, down = self._split(down, self.choices.block_rows)
            outer, within = [*outer, blocks], [jo]
        else:
            outer.append(jo)
        io, ii = self._split(down, height)
        if (
            math.prod(self.extent[loop] for loop in outer) < FEW_TASKS
            and self.extent[io] >= 4 * FEW_TASKS
        ):
            blocks, io = self._split(io, 16)
            outer.append(blocks)
        if accesses.operations <= 4 and self.extent[folded[-1]] >= 64:
            folded[-1:] = self._split(folded[-1], 4)
            s.unroll(folded[-1])
        elif accesses.operations <= 4 and accesses.folded[-1].extent.constant in (2, 3, 4):
            s.unroll(folded[-1])
        self._share_out(outer, None, [*within, io, *folded, ii, ji], strips=False)
        s.unroll(ii)
        s.vectorize(ji, vectors)
        if self.choices.packs_columns and self.extent[io] > 2:
            self._pack(lanes, width, reused_along=rows)
        if (
            self.choices.packs_rows
            and self.is_root
            and not within
            and self.extent[jo] >= 4 * FEW_TASKS
        ):
            self._pack(rows, height, reused_along=lanes)

    def _pack(self, axis: Axis, width: int, reused_along: Axis) -> None:
        """Copy the operands that `axis` indexes into panels, each as wide as a tile."""
        reads = find(Read, self.plan.body)
        if any({axis, reused_along} <= read.free for read in reads):  # the operands are inside it
            reads = self.accesses.reads
        for read in reads:
            along = [d for d, index in enumerate(read.indices) if axis in index.free]
            if (
                [read.indices[d] for d in along] == [poly(axis)]
                and reused_along not in read.free
                and not read.free.isdisjoint(self.accesses.folded)
                and sum(other.stage is read.stage for other in reads) == 1
            ):
                others = [d for d in range(len(read.indices)) if d not in along]
                panels = self.s.cache_read(Tensor(read.stage), [*along, *others, (along[0], width)])
                self._adopt(panels, self.typical.volume(read.stage.shape))

    def _share_out(
        self,
        outer: list[Loop],
        lanes: Loop | None,
        inside: Sequence[Loop],
        around: Sequence[Loop] = (),
        strips: bool = True,
        period: int = 1,
    ) -> None:
        """Order the loops as `outer, around, lanes, inside`, in tasks if the stage is a root."""
        within: list[Loop] = []
        if self.is_root:
            longest = 2 * self.choices.block
            if strips and (rows := self._block_rows()) and rows in outer:
                outer, within = self._in_strips(outer, rows, self.choices.block_rows)
                longest = MAX_ELEMENTS
            elif strips and (rows := self._stencil_rows(outer)) is not None:
                height = max(8, min(self.choices.strip_rows, self.extent[rows] // 16))
                outer, within = self._in_strips(outer, rows, height)
                longest = 2 * self.choices.strip_columns
            if lanes and (block := self._block(outer, lanes, bool(around), longest)):
                blocks, lanes = self._split(lanes, -(-block // period) * period)
                outer = [*outer, blocks]
        order = (*outer, *within, *around, *([lanes] if lanes else []), *inside)
        if order != self.s.loops:
            self.s.reorder(*order)
        if self.is_root and outer and self._may_need_threads():
            tasks, rest = outer[0], outer[1:]
            while rest and (
                self.extent[tasks] < MANY_TASKS // 2 or (len(rest) > 1 and tasks in self._guessed())
            ):
                tasks = self._fuse(tasks, rest.pop(0))
            self.s.parallel(tasks)

    def _in_strips(
        self, outer: list[Loop], rows: Loop, height: int
    ) -> tuple[list[Loop], list[Loop]]:
        """The loops over the strips, and those within one."""
        at, (strip, row) = outer.index(rows), self._split(rows, height)
        return [*outer[:at], strip], [row, *outer[at + 1 :]]

    def _block_rows(self) -> Loop | None:
        """The loop down the rows of a contraction before this stage, if it has enough blocks."""
        if not self.is_root or (axis := self.pipeline.rows[self.stage]) is None:
            return None
        rows = math.prod(self.shape[: self.stage.axes.index(axis) + 1])
        return self.loop[axis] if rows >= FEW_TASKS * self.choices.block_rows else None

    def _block(self, outer: Sequence[Loop], lanes: Loop, streams: bool, longest: int) -> int | None:
        """The length to cut rows to, if they are too few for threads or too long for the cache."""
        few = (
            math.prod(self.extent[loop] for loop in outer) < 2 * FEW_TASKS
            and longest < MAX_ELEMENTS
        )
        per_point = self.pipeline.work[self.stage] / math.prod(self.shape)
        block = longest // 2
        while (
            few
            and not streams
            and block * per_point > TASK_WORK
            and block > 2 * self.accesses.lanes
        ):
            block //= 2
        return block if self.extent[lanes] > (block if few else longest) else None

    def _vectors(self, lanes: Loop) -> int:
        """Enough vectors side by side to hide a chain's latency, and no more code than that."""
        accesses = self.accesses
        wanted = self.choices.vectors or (4 if accesses.folded or accesses.operations > 12 else 2)
        wanted = min(wanted, max(1, MAX_CODE // (accesses.operations + len(accesses.reads) + 1)))
        return min(wanted, -(-self.extent[lanes] // accesses.lanes))

    def _stencil_rows(self, outer: Sequence[Loop]) -> Loop | None:
        """The outermost loop along which a stencil reads a stored stage."""
        halos = [
            unclamped(n)
            for source in self.plan.sources
            for n in self.pipeline.halos.get(source, ())
        ]
        for axis, loop in self.loop.items():
            margins = [(n - unclamped(axis.extent)).constant for n in halos]
            if (
                loop in outer
                and self.extent[loop] >= 16
                and any(m is not None and abs(m) <= self.extent[loop] // 2 for m in margins)
            ):
                return loop
        return None

    def _transposed_axis(self, lanes: Axis, outer: Sequence[Loop]) -> Axis | None:
        """An axis along which memory is dense where it is far apart along the lanes."""
        accesses = self.accesses
        far = [
            r
            for r in (*accesses.reads, accesses.write)
            if abs(accesses.stride(r, lanes)) > MAX_INTERLEAVE
        ]
        dense = (
            a
            for a in accesses.data
            if self.loop[a] in outer
            and accesses.extents[a] >= accesses.lanes
            and any(accesses.stride(r, a) == 1 for r in far)
        )
        return next(dense, None) if accesses.lanes <= 16 and accesses.operations <= 40 else None

    def _start_of_run(self, axis: Axis) -> Axis:
        """Where `axis` is in short rows that lie end to end, the axis that runs across them."""
        data = self.accesses.data
        for d in reversed(range(data.index(axis))):
            if _is_short(data[d + 1 :]) and self._is_one_run(data[d:]):
                axis = data[d] if self.accesses.extents[data[d]] > 1 else axis
        return axis

    def _is_one_run(self, axes: Sequence[Axis]) -> bool:
        """Whether `axes` together run through every array as one axis would, piece by piece."""
        accesses, reads = self.accesses, rewrite(self.accesses.reads, _within_a_period)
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

    def _period(self, axis: Axis) -> int:
        """After how many steps along `axis` its remainders by constants all come round, if soon."""
        ops = [op for op in find(IndexOp, self.accesses.body) if op.name in ("floordiv", "mod")]
        period = math.lcm(*(op.operands[1].constant or 1 for op in ops if axis in op.free))
        return period if period <= MAX_PERIOD else 1

    def _streams_rows(self) -> bool:
        """Whether the reduction goes down rows that lie far apart, and not along a window."""
        accesses = self.accesses
        return any(
            abs(accesses.stride(read, accesses.folded[-1])) > 4 * accesses.lanes
            for read in accesses.reads
        )

    def _may_need_threads(self) -> bool:
        return (
            self.pipeline.work[self.stage] > WORTH_THREADS / 2
            or any(a.extent.free for a in self.loop)
            or bool(self.state.definition.sizes)
        )

    def _guessed(self) -> list[Loop]:
        """The loops whose extents nothing tells: any of them may well be 1."""
        return [
            loop
            for axis, loop in self.loop.items()
            if any(s.estimate is None for s in find(Size, [axis.extent]))
        ]

    def _split(self, loop: Loop, factor: int) -> tuple[Loop, Loop]:
        outer, inner = self.s.split(loop, factor)
        self.extent[outer], self.extent[inner] = (
            -(-self.extent[loop] // factor),
            min(factor, self.extent[loop]),
        )
        return outer, inner

    def _fuse(self, outer: Loop, inner: Loop) -> Loop:
        fused = self.s.fuse(outer, inner)
        self.extent[fused] = self.extent[outer] * self.extent[inner]
        return fused

    def _adopt(self, tensor: Tensor, work: float) -> Stage:
        stage = tensor._stage
        self.pipeline.work[stage], self.pipeline.halos[stage] = work, set()
        self.added.append(stage)
        return stage


def _is_short(axes: Sequence[Axis]) -> bool:
    return 0 < (product(axis.extent for axis in axes).constant or 0) <= SHORT


def _within_a_period(node: Node) -> Node:
    """A remainder as it goes between the points where it wraps, if those are far apart."""
    if isinstance(node, IndexOp) and node.name == "mod":
        a, b = node.operands
        return a if b.constant is None or b.constant > SHORT_RUN else node
    return node
