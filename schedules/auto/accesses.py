"""How a stage moves through memory, and what it does on the way."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from cinnlite.ir.expr import CheckedIndex, Expr, Index, NonNegative, Op
from cinnlite.ir.graph import Read, ScanOrScatter, reduction_of
from cinnlite.ir.index import ONE, Axis, IndexOp, dense_strides, poly, product, total
from cinnlite.ir.node import Node
from cinnlite.ir.walk import find, substitute, substitute_all
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto.cost import longest_chain, operations
from cinnlite.schedules.language.inlining import expand
from cinnlite.schedules.language.plan import Plan
from cinnlite.schedules.language.state import State
from cinnlite.schedules.passes.access import MAX_INTERLEAVE
from cinnlite.schedules.passes.cse import CACHE_LINE
from cinnlite.schedules.passes.index_splitting import SHORT_RUN
from cinnlite.schedules.passes.lanes import operands
from cinnlite.target import Target

#: A stride for an index that is not linear.
SCATTERED = 2**40
#: An operand whose elements are each read this many times is worth a copy in another layout.
OFTEN = 32
#: The longest reduction, or group of short inner axes, that is written out.
SHORT = 16
PANEL = 2  # the vectors across one, where weights come packed


def is_short(axes: Sequence[Axis]) -> bool:
    return 0 < (product(axis.extent for axis in axes).constant or 0) <= SHORT


def panel_of(read: Read, axis: Axis) -> int:
    """The width of a tensor's panels, if `axis` runs across each of them in turn. Else 0."""
    width = read.indices and read.stage.shape[-1].constant
    own = [index for index in read.indices if axis in index.free]
    is_cut = width and read.indices[-1] is poly(axis) % width
    return width if width and is_cut and own[:-1] == [poly(axis) // width] else 0


class Accesses:
    """How a stage, with what is inlined into it, moves through memory over a region of `shape`."""

    def __init__(
        self, state: State, plan: Plan, shape: Sequence[int], typical: Typical, target: Target
    ) -> None:
        self.body, self.typical, self.target = expand(plan, state.plans), typical, target
        reduce = reduction_of(self.body)
        self.may_reorder = reduce is None or reduce.reducer.commutative
        self.data, self.folded = plan.stage.axes, reduce.axes if reduce else ()
        self.extents: Mapping[Axis, int] = {
            **dict(zip(self.data, shape, strict=True)),
            **{axis: max(1, typical(axis.extent)) for axis in self.folded},
        }
        self.depth = math.prod(self.extents[axis] for axis in self.folded)  # items in each result
        inner = reduce.items if reduce else self.body
        if reduce and not self.may_reorder and not isinstance(reduce, ScanOrScatter):
            given = dict(zip(reduce.reducer.item, inner, strict=True))
            inner += substitute_all(reduce.reducer.combined, given)  # which may be most of the work
        self.reads, self.operations = find(Read, inner), operations(inner) + bool(reduce)
        #: The values that each step finds, and how many it folds them into.
        self.step, self.results = inner, len(reduce.parts) if reduce else 0
        combined = (reduce.reducer.in_order or reduce.reducer.combined) if reduce else ()
        is_sum = reduce is not None and reduce.reducer.is_float_sum
        fused = sum(is_sum and isinstance(item, Op) and item.name == "mul" for item in inner)
        #: The operations that fold them, and those of which each must wait for the step before.
        self.folding = operations(combined) * self.may_reorder - fused
        self.carried = longest_chain(combined)
        self.single = {axis for axis, extent in self.extents.items() if extent == 1}
        self.uses = Counter(read.stage for read in self.reads)
        self.write = plan.stage.read(self.data)
        self.region_bytes = math.prod(shape) * self.write.dtype.bytes
        #: The size of each tensor that it reads or writes.
        self.bytes = {
            x.stage: typical.volume(x.stage.shape) * x.dtype.bytes
            for x in (*self.reads, self.write)
        }
        self._points = typical.volume(axis.extent for axis in plan.roots)
        self.visits = self._points / math.prod(self.extents[axis] for axis in plan.roots)
        divisions = (op for op in find(IndexOp, self.body) if op.name in ("floordiv", "mod"))
        self._divisions = list(map(poly, divisions))
        values = [
            e for e in find(Expr, [*inner, self.write]) if any(isinstance(v, Axis) for v in e.free)
        ]
        narrowed = {e.operands[0] for e in values if isinstance(e, Op) and not operands(e)}
        widths = (e.dtype.part.bits for e in values if e not in narrowed)
        self.lanes = target.vector_bytes * 8 // max(widths, default=32)
        #: The axes that conditions or values depend on, beyond their part in addresses.
        self.counted = {v for e in values if isinstance(e, Index | NonNegative) for v in e.free}

    def stride(self, read: Read, axis: Axis, steps: int = 1) -> int:
        """How many elements apart `read` lies when `axis` has taken `steps`."""
        if steps > 1:
            read = substitute(read, {axis: poly(axis) * steps})
        elif self._panel_width(read, axis):
            return 1
        stride = 0
        for index, extent in zip(read.indices, read.stage.shape, strict=True):
            if (slope := index.slope(axis)) is None:
                return self._usual_step(read, axis, self.short_run(axis, steps) or SHORT_RUN + 1)
            stride = stride * max(1, self.typical(extent)) + self.typical(slope)
        return stride

    def _usual_step(self, read: Read, axis: Axis, run: int) -> int:
        """The stride of a read through a reshape or a repeat, if it holds for a `run`."""
        if any(axis in checked.free for checked in find(CheckedIndex, read.indices)):
            return SCATTERED
        strides = dense_strides([poly(max(1, self.typical(n))) for n in read.stage.shape])
        offset = total(i * n for i, n in zip(read.indices, strides, strict=True))
        places = [Typical({**self.typical, axis: n})(offset) for n in range(run)]
        step, *others = {b - a for a, b in pairwise(places)}
        return SCATTERED if others else step

    def panel(self, lanes: Axis) -> int:
        """The vectors in a panel, if a sum reads a tensor that is packed in such along `lanes`."""
        return max([0, *(self._panel_width(read, lanes) for read in self.reads)]) // self.lanes

    def _panel_width(self, read: Read, axis: Axis) -> int:
        width = panel_of(read, axis) if self.folded and axis in self.data else 0
        return width * (width * read.dtype.bytes == PANEL * self.target.vector_bytes)

    @property
    def stacked(self) -> Axis | None:
        """A short axis that only chooses among formulas which share their reads.

        Unrolled and jammed, its steps load them once, and share what they compute.
        """
        moving = frozenset[Node]().union(*(read.free for read in self.reads))
        for axis in self.data[:-1] if not self.folded else ():
            if axis in self.counted and axis not in moving and is_short([axis]):
                tests = [
                    x
                    for x in find(Op, self.body)
                    if x.name == "select" and axis in x.operands[0].free
                ]
                arms = [[{*find(Read, [arm])} for arm in x.operands[1:]] for x in tests]
                if any(len(first & second) > 1 for first, second in arms):
                    return axis
        return None

    @property
    def is_brief(self) -> bool:
        """Whether it is a reduction that is best written out."""
        return is_short(self.folded) and self.depth * self.operations <= 4 * SHORT

    def phases(self, axis: Axis) -> int:
        """Into how many dense rows `axis` falls, if it interleaves a few, as `np.repeat` does."""
        divisors = self._divisors(axis, 1)
        for count in math.lcm(*divisors), math.gcd(*divisors):
            is_few = 1 < count <= MAX_INTERLEAVE and self.extents[axis] >= count * self.lanes
            if is_few and min(self._divisors(axis, count), default=self.lanes) >= self.lanes:
                return count
        return 1

    def short_run(self, axis: Axis, phases: int) -> int:
        """How many steps of a phase a reshape leaves dense, if too few to be cut out later."""
        run = math.gcd(*self._divisors(axis, phases))
        return run if self.lanes <= run <= SHORT_RUN else 0

    def _divisors(self, axis: Axis, steps: int) -> list[int]:
        """Those of `axis`, when it takes `steps` at a time. A 1 stands for an irregular one."""
        ops = find(IndexOp, substitute_all(self._divisions, {axis: poly(axis) * steps}))
        ops = [op for op in ops if op.name in ("floordiv", "mod") and axis in op.free]
        slopes = {op: op.operands[0].slope(axis) for op in ops}
        return [
            (op.operands[1].constant or 1) if slope is ONE and not self.folded else 1
            for op, slope in slopes.items()
            if slope is not None
        ]

    def channel(self, lanes: Axis) -> Axis | None:
        """A short axis to unroll and jam, as its steps share their loads."""
        for axis in reversed(self.data) if lanes in self.folded else ():
            if (count := axis.extent.constant) in range(2, MAX_INTERLEAVE + 1):
                strides = {(self.stride(r, lanes), self.stride(r, axis)) for r in self.reads}
                if strides & {(count, 1), (1, 0)}:
                    return axis
        return None

    def is_worth_turning(self, read: Read, lanes: Axis) -> bool:
        """Whether `read` has gaps along the lanes, and is read so often that a copy would pay."""
        if abs(self.stride(read, lanes)) <= 1 or find(CheckedIndex, read.indices):
            return False
        size = self.typical.volume(read.stage.shape)
        return (
            [index.slope(lanes) for index in read.indices if lanes in index.free] == [ONE]
            and size * read.dtype.bytes <= self.target.caches.l2
            and size * OFTEN <= self._points
        )

    def is_across(self, read: Read) -> bool:
        """Whether each step of the reduction takes `read` to another cache line."""
        return abs(self.stride(read, self.folded[-1])) * read.dtype.bytes >= CACHE_LINE

    def contracts(self, lanes: Axis, rows: Axis | None) -> bool:
        """Whether `rows` reuse what the `lanes` read, as those reuse the reads of the rows."""
        varying = [read.free for read in self.reads if not read.free.isdisjoint(self.folded)]
        return (
            rows is not None
            and lanes in self.data
            and self.extents[rows] > 1
            and self.depth >= 8
            and any(lanes in free and rows not in free for free in varying)
            and any(rows in free and lanes not in free for free in varying)
        )

    def is_whole(self, axis: Axis) -> bool:
        return self.extents[axis] >= self.typical(axis.extent)
