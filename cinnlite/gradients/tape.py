"""What the backward pass needs of the forward pass: each value is found again, or else kept.

The forward pass has been traced by then, so what keeps a value is *backdated* into it: a copy
before a write, or in a loop a write to a *tape*, which has a place for each trip. All that nothing
reads in the end falls out of the graph.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cinnlite.errors import TraceError
from cinnlite.gradients.building import Frames, written
from cinnlite.gradients.recomputing import at_hand, is_spread
from cinnlite.gradients.regions import Block, Loop, Region
from cinnlite.gradients.renaming import Renaming
from cinnlite.gradients.rules import PRODUCTS
from cinnlite.gradients.shares import stage_of
from cinnlite.ir.control import Blank
from cinnlite.ir.expr import TRUE, Call, Expr, const, index_value, select
from cinnlite.ir.graph import Read, Reduce, Stage, backdated, open_axes, producers
from cinnlite.ir.guards import guards
from cinnlite.ir.index import (
    UNBOUNDED,
    Axis,
    LoopIndex,
    Poly,
    dense_strides,
    likely,
    minimum,
    poly,
    product,
    total,
)
from cinnlite.ir.update import Entry, Exit
from cinnlite.ir.walk import find
from cinnlite.lang.compute import new_axes
from cinnlite.maths import complexes
from cinnlite.programs.graph import volume
from cinnlite.tracing.measuring import measured

#: A value is found again from at most so many stages, one after another.
MAX_DEPTH = 12
#: All of an array is kept, if a read takes this share of it.
MOST = 1 / 4


class Place(NamedTuple):
    """In the forward pass: just after a serial, or just before."""

    block: Block
    serial: int
    is_before: bool = False


class Kept(NamedTuple):
    """The values lie in `stage`, at the counters of `loops` and then at their own indices."""

    stage: Stage
    loops: tuple[Loop, ...] = ()


class Tape:
    def __init__(self, region: Region, frames: Frames, rooms: Mapping[LoopIndex, Poly]) -> None:
        """`rooms` has a bound on the trips of some loops."""
        self._region, self._frames, self._rooms = region, frames, rooms
        #: The value of each counter, on the trip that the backward pass is undoing.
        self.counters: dict[LoopIndex, Poly] = {}
        self._kept: dict[Any, Kept] = {}
        self._needs = self._plan()

    def size(self, variable: LoopIndex) -> Poly:
        binding = self._region.bindings.get(variable)  # type: ignore[call-overload]
        if binding is None or not self._region.block_of(binding).around:
            return self.counters.get(variable, poly(variable))
        if (known := self._frames.recalled(variable)) is None:
            kept = self.keep(
                variable, binding.value.read(()), (), self.after(binding), is_cleared=True
            )
            limit = Renaming(self.size)(variable.trips)
            known = self._frames[-1].known[variable] = measured(
                self.at(kept, ()), limit, variable.name
            )
        size: Poly = known
        return size

    def recalled(self, stage: Stage) -> tuple[Stage, dict[Expr, tuple[Read, Sequence[Poly]]]]:
        """The stage over what is at hand now, and for each read the first read and its indices."""
        sources: dict[Expr, tuple[Read, Sequence[Poly]]] = {}

        def read(old: Read, indices: Sequence[Poly]) -> Expr:
            new = self._part_of(old, stage, renaming)
            new = (
                self.element(old.stage, old.part, indices, self.after(stage))
                if new is None
                else new
            )
            sources[new] = old, indices
            return new

        renaming = Renaming(self.size, read)
        return renaming.stage(stage), sources

    def whole(self, stage: Stage, place: Place, part: int = 0) -> Stage:
        """Its values, as they were at `place`."""
        axes = new_axes(Renaming(self.size).all(stage.shape))
        element = self.element(stage, part, [*map(poly, axes)], place)
        return Stage(stage.name, axes, (element.dtype,), (element,), stage.line, label=stage.label)

    def element(self, stage: Stage, part: int, indices: Sequence[Poly], place: Place) -> Expr:
        block, own = self._region.block_of(stage), stage.read(stage.axes, part)
        if self._changes(stage):
            if deeper := place.block.around[len(block.around) :]:
                place = self.before(deeper[0])
            return self.at(self.keep((stage, part, place.block), own, stage.axes, place), indices)
        if not (block.around or is_spread(stage)):
            return stage.read(indices, part)
        if not (stage in self._needs or is_spread(stage)):
            return self.at(self.keep((stage, part), own, stage.axes, self.after(stage)), indices)
        if (again := self._frames.recalled(stage)) is None:
            again = self._frames[-1].known[stage] = at_hand(self.recalled(stage)[0])
        read: Expr = again.read(indices, part)
        return read

    def has_run(self, block: Block) -> Expr:
        return self.at(self.keep(block, TRUE, (), Place(block, block.start), is_cleared=True), ())

    def trips(self, loop: Loop) -> Poly:
        """How many it has begun."""
        most: Poly = Renaming(self.size)(loop.counter.trips)
        if not loop.may_leave:
            return most
        first, count = loop.blocks[0], index_value(poly(loop.counter) + 1)
        kept = self._write(count, (), Place(first, first.start), loop.block.around, is_cleared=True)
        return measured(self.at(kept, ()), minimum(most + 1, UNBOUNDED), "trips")

    def after(self, stage: Stage) -> Place:
        return Place(self._region.block_of(stage), stage.serial)

    def before(self, loop: Loop) -> Place:
        return Place(loop.block, loop.recurrence.span[0], is_before=True)

    def keep(
        self, key: Any, value: Expr, axes: Sequence[Axis], place: Place, is_cleared: bool = False
    ) -> Kept:
        """One that `is_cleared` has zeros wherever the forward pass has not been."""
        if key not in self._kept:
            if place.block.around or is_cleared:
                self._kept[key] = self._write(value, axes, place, place.block.around, is_cleared)
            else:
                self._kept[key] = Kept(
                    backdated(stage_of("kept", _line(value), axes, value), *place[1:])
                )
        return self._kept[key]

    def at(self, kept: Kept, indices: Sequence[Poly]) -> Expr:
        return kept.stage.read([*(self.counters[loop.counter] for loop in kept.loops), *indices])

    def room(self, loop: Loop) -> Poly:
        return self._rooms.get(loop.counter) or self._region.room(loop.counter.trips)

    def _write(
        self,
        value: Expr,
        axes: Sequence[Axis],
        place: Place,
        loops: Sequence[Loop],
        is_cleared: bool,
    ) -> Kept:
        around, line = (
            place.block.around,
            _line(value) or place.block.around[-1].recurrence.line if place.block.around else "",
        )
        shape = [*map(self.room, loops), *(self._region.room(axis.extent) for axis in axes)]
        if any((n.constant or 0) >= UNBOUNDED - 1 for n in shape[bool(loops) :]):
            raise TraceError(
                f"{line}: the gradient needs this from each trip of a loop, and nothing bounds how "
                "much that is. Give its length or its loop a limit, as with min() or range()."
            )
        shape = [minimum(n, UNBOUNDED) if n.constant else n for n in shape]
        zero = (const(0, value.dtype),) * is_cleared
        kind = Stage if is_cleared else Blank
        start = (
            self.before(around[0]) if around else Place(place.block, self._region.blocks[0].start)
        )
        last: Stage = backdated(
            kind("tape", new_axes(shape), (value.dtype,), zero, line), *start[1:]
        )
        parts, entries = (last.name, last.axes, last.dtypes, (), line), list[Entry]()
        for loop in around:
            last = backdated(
                Entry(*parts, loop=loop.recurrence, initial=last), loop.recurrence.span[0]
            )
            entries.append(last)
        source = backdated(stage_of("kept", line, axes, value), *place[1:])
        indices = [*(poly(loop.counter) for loop in loops), *map(poly, source.axes)]
        update = written(
            last.read(indices), total(map(Poly.__mul__, indices, dense_strides(shape))), source
        )
        backdated(update.value, *place[1:])
        last = backdated(update, *place[1:])
        for entry in reversed(entries):
            last = entry.loop.exits[entry] = backdated(
                Exit(*parts, entry=entry, final=last), entry.loop.span[1]
            )
        return Kept(last, (*loops,))

    def _part_of(self, read: Read, reader: Stage, renaming: Renaming) -> Expr | None:
        """Where it takes little of an array that changes, only that is kept."""
        if not self._changes(read.stage):
            return None
        guard, place = guards(reader.body)[read], self.after(reader)
        axes = sorted(open_axes(read) | open_axes(guard), key=lambda axis: axis.serial)
        deeper = place.block.around[len(self._region.block_of(read.stage).around) :]
        count = product([*(axis.extent for axis in axes), *(loop.counter.trips for loop in deeper)])
        if likely(count, 1024) >= MOST * volume(read.stage):
            return None
        kept = self.keep((read, reader), select(guard, read, 0), axes, place)
        return self.at(kept, [poly(renaming(axis)) for axis in axes])

    def _changes(self, stage: Stage) -> bool:
        """Whether its memory comes to hold something else."""
        is_in_a_loop = bool(self._region.block_of(stage).around)
        return stage in self._region.taken or (is_in_a_loop and stage.is_input)

    def _plan(self) -> dict[Stage, dict[Stage, int]]:
        """The stages of loops that are found again, as they are cheap and that takes no more tape.

        Each has how many elements it needs of those that are kept.
        """
        needs, depths = dict[Stage, dict[Stage, int]](), dict[Stage, int]()
        for stage in self._region.stages:
            around = self._region.block_of(stage).around
            if not around or self._changes(stage) or not is_cheap(stage):
                continue
            own, sources, size = dict[Stage, int](), producers(stage.body), volume(stage)
            for source in (x for x in sources if self._region.block_of(x).around == around):
                own |= needs.get(source, {source: min(volume(source), size)})
            depth = 1 + max((depths.get(source, 0) for source in sources), default=0)
            if sum(own.values()) <= size and depth <= MAX_DEPTH:
                needs[stage], depths[stage] = own, depth
        return needs


def is_cheap(stage: Stage) -> bool:
    calls = {call.function for call in find(Call, stage.body)}
    return calls <= {*PRODUCTS, complexes.dot} and not find(Reduce, stage.body)


def _line(value: Expr) -> str:
    return next((stage.line for stage in producers([value])), "")
