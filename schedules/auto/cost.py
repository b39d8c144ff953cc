"""Rough costs, in vector instructions: of a body, and of running its lanes along each axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from itertools import pairwise

from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import Call, CheckedIndex, Expr, Index, NonNegative, Op, Temp
from cinnlite.ir.graph import Read, ScanOrScatter, reduction_of
from cinnlite.ir.index import ONE, Axis, IndexOp, dense_strides, poly, product, total
from cinnlite.ir.node import Node
from cinnlite.ir.walk import find, substitute, substitute_all, usual_nodes
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto.cycles import best_cover
from cinnlite.schedules.language.inlining import expand
from cinnlite.schedules.language.plan import Plan
from cinnlite.schedules.language.state import State
from cinnlite.schedules.passes.access import MAX_INTERLEAVE
from cinnlite.schedules.passes.cse import CACHE_LINE
from cinnlite.schedules.passes.index_splitting import SHORT_RUN
from cinnlite.schedules.passes.lanes import operands
from cinnlite.target import Target

_UNUSUAL = {"div": 4, "sqrt": 4, **dict.fromkeys(["bitcast", "complex", "real", "imag"], 0)}
#: A stride for an index that is not linear.
SCATTERED = 2**40
#: What a vector costs to load through a transposed square.
TRANSPOSED = 4
#: And from a copy in another layout: just over a dense load, so that a tie needs no copy.
TURNED = 1.05
#: An operand whose elements are each read this many times is worth a copy in another layout.
OFTEN = 32
#: The longest reduction, or group of short inner axes, that is written out.
SHORT = 16


def is_short(axes: Sequence[Axis]) -> bool:
    return 0 < (product(axis.extent for axis in axes).constant or 0) <= SHORT


def operations(body: Sequence[Node]) -> int:
    return sum(map(cost, usual_nodes(body)))


def cost(node: Node) -> int:
    if isinstance(node, Call):
        return _measure(node)[0]
    if not isinstance(node, Op):
        return 0
    return 12 if node.name == "div" and node.dtype.is_integer else _UNUSUAL.get(node.name, 1)


def longest_chain(body: Sequence[Node]) -> int:
    """How many of its operations must run one after another."""
    chain: dict[Node, int] = {}
    for node in usual_nodes(body):
        own = _measure(node)[1] if isinstance(node, Call) else cost(node)
        chain[node] = own + max((chain.get(arg, 0) for arg in node.args), default=0)
    return max(chain.values(), default=0)


def _measure(call: Call) -> tuple[int, int]:
    """The operations of a maths function, and its longest chain."""
    return _of_function(call.function, tuple(operand.dtype for operand in call.operands))


@cache
def _of_function(function: Callable[..., Expr], dtypes: tuple[DType, ...]) -> tuple[int, int]:
    body = [function(*(Temp(dtype, "x") for dtype in dtypes))]
    return operations(body), longest_chain(body)


class Accesses:
    """How a stage, with what is inlined into it, moves through memory over a region of `shape`."""

    def __init__(
        self, state: State, plan: Plan, shape: Sequence[int], typical: Typical, target: Target
    ) -> None:
        self.body, self._typical, self.target = expand(plan, state.plans), typical, target
        reduce = reduction_of(self.body)
        self._may_reorder = reduce is None or reduce.reducer.commutative
        self.data, self.folded = plan.stage.axes, reduce.axes if reduce else ()
        self.extents: Mapping[Axis, int] = {
            **dict(zip(self.data, shape, strict=True)),
            **{axis: max(1, typical(axis.extent)) for axis in self.folded},
        }
        self.depth = math.prod(self.extents[axis] for axis in self.folded)  # items in each result
        inner = reduce.items if reduce else self.body
        if reduce and not self._may_reorder and not isinstance(reduce, ScanOrScatter):
            given = dict(zip(reduce.reducer.item, inner, strict=True))
            inner += substitute_all(reduce.reducer.combined, given)  # which may be most of the work
        self.reads, self.operations = find(Read, inner), operations(inner) + bool(reduce)
        self.write = plan.stage.read(self.data)
        self._points = typical.volume(axis.extent for axis in plan.roots)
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
        stride = 0
        for index, extent in zip(read.indices, read.stage.shape, strict=True):
            if (slope := index.slope(axis)) is None:
                return self._usual_step(read, axis, self.short_run(axis, steps) or SHORT_RUN + 1)
            stride = stride * max(1, self._typical(extent)) + self._typical(slope)
        return stride

    def _usual_step(self, read: Read, axis: Axis, run: int) -> int:
        """The stride of a read through a reshape or a repeat, if it holds for a `run`."""
        if any(axis in checked.free for checked in find(CheckedIndex, read.indices)):
            return SCATTERED
        strides = dense_strides([poly(max(1, self._typical(n))) for n in read.stage.shape])
        offset = total(i * n for i, n in zip(read.indices, strides, strict=True))
        places = [Typical({**self._typical, axis: n})(offset) for n in range(run)]
        step, *others = {b - a for a, b in pairwise(places)}
        return SCATTERED if others else step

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
        size = self._typical.volume(read.stage.shape)
        return (
            [index.slope(lanes) for index in read.indices if lanes in index.free] == [ONE]
            and size * read.dtype.bytes <= self.target.caches.l2
            and size * OFTEN <= self._points
        )

    def is_across(self, read: Read) -> bool:
        """Whether each step of the reduction takes `read` to another cache line."""
        return abs(self.stride(read, self.folded[-1])) * read.dtype.bytes >= CACHE_LINE

    @cached_property
    def axis(self) -> Axis | None:
        """The axis that is cheapest to vectorize, the innermost among equals."""
        axes = [*self.folded * self._may_reorder, *self.data]
        return min((a for a in reversed(axes) if self.extents[a] > 1), key=self._cost, default=None)

    @cached_property
    def partner(self) -> Axis | None:
        """If the stage is a contraction, the axis that runs down the rows of its tiles."""
        return self._partner(self.axis) if self.axis and self.axis in self.data else None

    def _partner(self, lanes: Axis) -> Axis | None:
        """The axis that reuses what the lanes read, as they reuse its reads."""
        varying = [read.free for read in self.reads if not read.free.isdisjoint(self.folded)]
        partners = [
            axis
            for axis in self.data
            if self.extents[axis] > 1
            and any(lanes in free and axis not in free for free in varying)
            and any(axis in free and lanes not in free for free in varying)
        ]
        return partners[-1] if partners and self.depth >= 8 else None

    def _cost(self, axis: Axis) -> float:
        phases, channel = self.phases(axis), self.channel(axis)

        def moving(read: Read) -> float:
            stride = self.stride(read, axis, phases)
            return 1 if abs(stride) <= 1 else 2 if 0 < stride <= MAX_INTERLEAVE else self.lanes

        def loading(read: Read) -> float:
            sharers = self.extents[channel] if channel and channel not in read.free else 1
            return (TURNED if self.is_worth_turning(read, axis) else moving(read)) / sharers

        extent = self.extents[axis] // phases
        steps = -(-extent // self.lanes)
        if axis in self.data and (rows := self._partner(axis)):
            # A tile's loads hide behind its products, but for packing them once.
            packing = sum(2 * min(moving(r), TRANSPOSED) for r in self.reads if axis in r.free)
            step = self.operations - 1 + packing / self.extents[rows]
            cover = best_cover(self.extents[rows], steps, self.operations, self.target.registers)
            step += min(cover.slowness - 1, 1)
            step += 0.2 * sum(axis not in r.free and self.is_across(r) for r in self.reads)
            return (step + 3 * moving(self.write) / self.depth) * steps / extent
        step = self.operations + sum(map(loading, self.reads))
        if extent < self.lanes:  # and few processors can mask narrow lanes
            step += sum(extent if r.dtype.bytes < 4 else 1 for r in self.reads if axis in r.free)
        if axis in self.folded:
            return (step * steps / extent) + 2 * math.log2(self.lanes) / self.depth
        return (step + 1.1 * moving(self.write) / self.depth) * steps / extent
