"""Raising a loop to whole-array stages, which the scheduler can vectorize, tile and thread.

Each stage of the body gets a leading axis for the trips. That is right if no trip touches what
another writes, but for what is carried element by element, which is a reduction (`folding.py`).

    for i in range(n):                       t[i, j] = exp(x[i, j])
        t = np.exp(x[i])             ->      y[i, j] = t[i, j] / sum(t[i, k])
        y[i] = t / t.sum()
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cinnlite.ir.control import Control
from cinnlite.ir.expr import TRUE, Expr
from cinnlite.ir.graph import Read, Requirement, ScanOrScatter, Stage, producers, reduction_of
from cinnlite.ir.index import (
    ONE,
    ZERO,
    Axis,
    LoopIndex,
    Poly,
    counters,
    greatest,
    likely,
    poly,
    product,
    total,
    twins,
)
from cinnlite.ir.node import Node
from cinnlite.ir.update import Entry, Exit, Recurrence, Update, at, needs, origin, updated, viewed
from cinnlite.ir.walk import find, rewrite, substitute, substitute_all
from cinnlite.programs.dependences import cross_trips
from cinnlite.programs.folding import Accumulator, folded
from cinnlite.programs.graph import extents_of, volume

#: No stage that may be stored grows past this many elements, or the largest array in the loop.
MAX_STORED = 2**24
MAX_WINDOW = 16  # trips


class Carry(NamedTuple):
    """The body reads `entry`, which is `initial` on the first trip, and then the last `final`."""

    entry: Entry
    initial: Stage
    final: Stage
    is_pinned: bool  # whether it must stay in the memory that it has

    @property
    def is_in_place(self) -> bool:
        return origin(self.final) is self.entry


def raised(
    loop: Recurrence,
    body: Sequence[Stage],
    carries: Sequence[Carry],
    new: dict[Stage, Stage],
    requires: Mapping[Requirement, Requirement],
) -> list[Stage] | None:
    """The value of each carry after the loop, or None if the trips must run in order.

    `new` has the stages that have moved before the loop, and `requires` what holds for all trips.
    """
    counter = loop.counter
    if _is_window(counter, body) or not all(_is_regular(stage, counter) for stage in body):
        return None
    versions = {carry.entry: _versions(carry) for carry in carries}
    maps = [c for c in carries if any(counter in u.offset.free for u in versions[c.entry])]
    folds = [carry for carry in carries if carry not in maps]
    recurrent: dict[Stage, None] = dict.fromkeys(carry.entry for carry in folds)
    for stage in body:
        if not recurrent.keys().isdisjoint(needs(stage)):
            recurrent[stage] = None
    batch = [stage for stage in body if stage not in recurrent]
    written = {s for carry in maps for s in (carry.entry, *versions[carry.entry])}
    changing = {stage.old for stage in batch if isinstance(stage, Update)}
    reads = list(_reads(body, [carry.final for carry in folds]))
    if (
        any(carry.final in recurrent for carry in maps)
        or any(not changing.isdisjoint(needs(stage)) for stage in recurrent)
        or any(carry.final in changing | written for carry in folds)
        or not all(_is_independent(c.entry, versions[c.entry], reads, counter) for c in maps)
        or not _fits(batch, written, carries, counter)
    ):
        return None
    batcher = _Batcher(counter, new | {c.entry: c.initial for c in carries}, requires)
    for stage in batch:
        batcher.add(stage, is_whole=stage in written)
    trip = Axis(counter.name, counter.trips)
    accumulators = [Accumulator(c.entry, c.initial, c.final) for c in folds]
    needed = batcher.requirements([r for stage in recurrent for r in stage.requires])
    # The gradient of a fold in order stores every state, where that of a loop keeps checkpoints.
    states = likely(total(product(c.entry.shape) for c in folds) * counter.trips, MAX_STORED)
    in_order = not loop.is_differentiated or states <= MAX_STORED
    sums = folded(accumulators, recurrent, trip, lambda e: batcher.at(trip, e), needed, in_order)
    if sums is None:
        return None
    results = dict(zip(folds, sums, strict=True))
    for carry in maps:
        last = batcher.new[carry.final]
        results[carry] = last if carry.is_pinned else _covering(last)
    return [results[carry] for carry in carries]


def _is_window(counter: LoopIndex, body: Sequence[Stage]) -> bool:
    """Whether it has a few trips of scalars, and the loop around it decides how many.

    That loop could not be raised, and would do better to give each of its own trips a lane.
    """
    is_few = (greatest(counter.trips).constant or MAX_WINDOW + 1) <= MAX_WINDOW
    return is_few and bool(counters(counter.trips)) and not any(x.axes for x in body if x.body)


def _is_regular(stage: Stage, counter: LoopIndex) -> bool:
    """Whether it has one shape on all trips, is no loop's, and cannot fail."""
    return not (
        isinstance(stage, Entry | Exit | Control)
        or any(counter in extent.free for extent in extents_of(stage))
        or producers([requirement.condition for requirement in stage.requires])
        or (isinstance(stage, Update) and stage.offset.slope(counter) is None)
        or (isinstance(stage, Update) and reduction_of(stage.value.body))
    )


def _versions(carry: Carry) -> list[Update]:
    """The updates that a trip makes to it, the last first."""
    found, stage = [], carry.final
    while isinstance(stage, Update):
        found.append(stage)
        stage = stage.old
    return found if stage is carry.entry else []


def _reads(body: Sequence[Stage], finals: Sequence[Stage]) -> Iterator[Read]:
    """What the body reads, seen through its views."""
    views = {stage for stage in body if viewed(stage) is not None}
    wholes = [*finals, *(stage.value for stage in body if isinstance(stage, Update))]
    found = find(Read, [expr for stage in body if stage not in views for expr in stage.body])
    for read in (*found, *(stage.read(stage.axes) for stage in wholes)):
        while read.stage in views:
            read = at(read.stage, read.indices)
        yield read


def _is_independent(
    entry: Stage, updates: Sequence[Update], reads: Sequence[Read], counter: LoopIndex
) -> bool:
    writes = [update.target.indices for update in updates]
    accesses = writes + [r.indices for r in reads if r.stage is entry or r.stage in updates]
    return not any(cross_trips(write, other, counter) for write in writes for other in accesses)


def _fits(
    batch: Sequence[Stage], written: set[Stage], carries: Sequence[Carry], counter: LoopIndex
) -> bool:
    """Whether the stages that cannot be fused into one reader stay of a modest size."""
    readers = Counter(source for stage in batch for source in needs(stage))
    readers.update(carry.final for carry in carries)
    most = max([MAX_STORED, *map(volume, (*readers, *(carry.entry for carry in carries)))])
    sinks = sum(isinstance(stage, Update) for stage in batch)
    sinks += sum(carry.final not in written for carry in carries)
    stored = (
        stage
        for stage in batch
        if stage not in written and viewed(stage) is None
        if stage.is_input or reduction_of(stage.body) or (sinks > 1 and readers[stage] > 1)
    )
    return all(volume(stage) * 2 * (counter.estimate or 0) <= most for stage in stored)


class _Batcher:
    """Makes each stage again for all trips at once."""

    def __init__(
        self,
        counter: LoopIndex,
        new: dict[Stage, Stage],
        requires: Mapping[Requirement, Requirement],
    ) -> None:
        self._counter, self.new, self._requires = counter, new, requires
        self._batched: set[Stage] = set()

    def add(self, stage: Stage, is_whole: bool) -> None:
        """What `is_whole` is one array that all the trips write to, and gets no new axis."""
        requires = self.requirements(stage.requires)
        if isinstance(stage, Update):
            value = self._stage(stage.value, stage.value.read(stage.value.axes))
            trip = value.axes[0]
            (target,) = self.at(trip, [stage.target])
            offset = substitute(stage.offset, {self._counter: poly(trip)})
            offset += ZERO if is_whole else product(stage.shape) * trip
            assert isinstance(target, Read)
            self.new[stage] = updated(target, offset, value, stage.line, requires)
        else:
            self.new[stage] = replace(self._stage(stage, *stage.body), requires=requires)
        if not is_whole:
            self._batched.add(stage)

    def requirements(self, given: Sequence[Requirement]) -> tuple[Requirement, ...]:
        for_all = (self._requires.get(requirement, requirement) for requirement in given)
        return tuple(r for r in for_all if r.condition is not TRUE)

    def at(self, trip: Axis, exprs: Sequence[Expr]) -> tuple[Expr, ...]:
        """Expressions of the body, on the trip that `trip` stands at."""

        def rule(node: Node) -> Node:
            if node is self._counter:
                return trip
            if isinstance(node, ScanOrScatter):
                parts = node.reducer, node.items, node.axes, node.where, node.start
                return type(node)(*parts, tuple(d + 1 for d in node.along), node.places)
            if not isinstance(node, Read) or node.stage not in self.new:
                return node
            leading = [trip] * (node.stage in self._batched)
            return self.new[node.stage].read([*leading, *node.indices], node.part)

        return rewrite(exprs, rule)

    def _stage(self, like: Stage, *body: Expr) -> Stage:
        trip = Axis(self._counter.name, self._counter.trips)
        return like.like((trip, *like.axes), self.at(trip, body))


def _covering(stage: Stage) -> Stage:
    """The value of an update that replaces every element, and else the update."""
    assert isinstance(stage, Update)
    axes, places = twins(stage.axes), dict[Node | None, Poly]()
    for index, axis in zip(stage.target.indices, axes, strict=True):
        if isinstance(index.atom, Axis) and index.atom.extent is axis.extent:
            places[index.atom] = poly(axis)
        elif axis.extent is not ONE:
            return stage
    if len(places) < sum(axis.extent is not ONE for axis in axes):
        return stage
    return replace(
        stage.like(axes, substitute_all(stage.value.body, places)), requires=stage.requires
    )
