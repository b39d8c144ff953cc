"""The backward pass of a region: its blocks, loops and stages, from the last to the first."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any

from cinnlite import pe
from cinnlite.gradients.adjoints import Adjoint
from cinnlite.gradients.building import Frame, Frames, written
from cinnlite.gradients.expressions import Cotangent, Zeros, behind_bits, cotangent_type, no_rule
from cinnlite.gradients.regions import Block, Loop, Region
from cinnlite.gradients.renaming import Renaming
from cinnlite.gradients.replaying import Replay, is_order
from cinnlite.gradients.shares import Share, stage_of
from cinnlite.gradients.stages import Pullback, at_its_axes
from cinnlite.gradients.tape import Tape, is_cheap
from cinnlite.ir.control import Blank, Extern, Result
from cinnlite.ir.expr import Expr, const, index_value, op
from cinnlite.ir.graph import Read, Requirement, Stage, next_serial, open_axes, producers
from cinnlite.ir.index import (
    ONE,
    UNBOUNDED,
    ZERO,
    LoopIndex,
    Poly,
    dense_strides,
    likely,
    maximum,
    minimum,
    poly,
    product,
    total,
    unclamped,
)
from cinnlite.ir.update import Entry, Exit, Update, copy_of, viewed
from cinnlite.ir.walk import substitute_all
from cinnlite.lang.compute import as_tensor, new_axes
from cinnlite.lang.convert import as_expr, weak
from cinnlite.lang.tensor import Tensor
from cinnlite.programs.graph import is_on_sizes
from cinnlite.tracing.measuring import measured
from cinnlite.tracing.memory import Memory
from cinnlite.tracing.trace import current

#: A loop whose tape would take more bytes keeps checkpoints, and runs again from each in turn.
BUDGET = 2**28


class Reversal:
    """`outer` has the adjoints that some stages share with a region around this one."""

    def __init__(
        self,
        region: Region,
        active: set[Stage],
        frames: Frames,
        outer: Mapping[tuple[Stage, int], Adjoint] | None = None,
        rooms: Mapping[LoopIndex, Poly] | None = None,
    ) -> None:
        self._region, self._active, self._frames = region, active, frames
        self._adjoints, self._rooms = dict(outer or {}), rooms or {}
        self._tape = Tape(region, frames, self._rooms)
        self._homes: dict[Loop | None, Frame] = {None: frames[-1]}
        self._origins: dict[Stage, Stage] = {}
        self._results: dict[Extern, list[Result]] = {}
        for stage in region.stages:
            if isinstance(stage, Update):
                self._origins[stage] = self._origins.get(stage.old, stage.old)
            elif isinstance(stage, Entry) and (after := stage.loop.exits[stage]).is_in_place:
                self._origins[stage] = self._origins[after] = self._origins.get(
                    stage.initial, stage.initial
                )
            elif isinstance(stage, Result):
                self._results.setdefault(stage.extern, []).append(stage)

    @cached_property
    def requirements(self) -> tuple[Requirement, ...]:
        """What the forward pass requires of sizes. The backward pass relies on that too."""
        every = (r for stage in self._region.stages for r in stage.requires)
        return tuple(dict.fromkeys(filter(is_on_sizes, every)))

    def adjoint(self, stage: Stage, part: int = 0) -> Adjoint:
        first = self._origins.get(stage, stage)
        if (first, part) not in self._adjoints:
            around, sizes = self._region.block_of(first).around, Renaming(self._tape.size)
            is_of_memory = first in self._region.taken or isinstance(first, Exit)
            room = [self._region.room(n, only_from_data=True) for n in first.shape]
            self._adjoints[first, part] = Adjoint(
                first,
                cotangent_type(first.dtypes[part]),
                partial(_renamed, self._tape, first.shape),
                sizes.all(room),
                self._frames,
                self._homes[around[-1] if around else None],
                is_of_memory,
            )
        return self._adjoints[first, part]

    def run(self, blocks: Sequence[Block]) -> None:
        for block in reversed(blocks):
            if any(map(self._has_work, block.items)):
                with (
                    self._frames.branch(self._tape.has_run(block))
                    if block.is_guarded
                    else nullcontext()
                ):
                    for item in filter(self._has_work, reversed(block.items)):
                        self._undo(item)

    def _has_work(self, item: Stage | Loop) -> bool:
        stages: Sequence[Stage] = item.exits if isinstance(item, Loop) else [item]
        stages = self._results.get(item, []) if isinstance(item, Extern) else stages
        keys = (
            (self._origins.get(x, x), n)
            for x in stages
            if x in self._active
            for n in range(len(x.dtypes))
        )
        return not isinstance(item, Result | Blank) and any(self._adjoints.get(key) for key in keys)

    def _undo(self, item: Stage | Loop) -> None:
        if isinstance(item, Loop):
            self._loop(item)
        elif isinstance(item, Update):
            renamed = Renaming(self._tape.size)
            axes, indices = renamed.all(item.value.axes), renamed.all(item.target.indices)
            window = Share(const(0, cotangent_type(item.dtypes[0])), axes, indices, item.line)
            taken = self.adjoint(item).take_window(window, renamed(item.offset))
            self._give(item.value, *taken)
        elif isinstance(item, Extern):
            self._routine(item)
        elif any(read.stage in self._active for x in item.body for read in behind_bits(x)):
            raise no_rule(item.line, "a float that is made from bits")
        elif item.body and self._has_sources(item):
            self._stage(item)

    def _has_sources(self, stage: Stage) -> bool:
        return any(source in self._active for source in producers(stage.body))

    def _give(self, stage: Stage, cotangent: Stage, zeros: Zeros) -> None:
        if stage in self._active:
            self.adjoint(stage).add(Share.of(cotangent, zeros))

    def _stage(self, stage: Stage) -> None:
        own, sources = self._tape.recalled(stage)
        if (view := viewed(own)) is not None and self._pass_through(stage, own, *sources[view]):
            return
        cotangents = {}
        for part in range(len(stage.dtypes)):
            if adjoint := self._adjoints.get((stage, part)):
                whole, zeros = adjoint.take()
                cotangents[part] = Cotangent(at_its_axes(whole, own), zeros)

        def result(part: int) -> Expr:
            return self._tape.element(stage, part, [*map(poly, own.axes)], self._tape.after(stage))

        def varies(leaf: Expr) -> bool:
            return isinstance(leaf, Read) and sources[leaf][0].stage in self._active

        for read, share in Pullback(own, result, varies).shares(cotangents):
            old, indices = sources[read]
            self.adjoint(old.stage, old.part).add(share._replace(indices=(*indices,)))

    def _pass_through(self, view: Stage, own: Stage, old: Read, indices: Sequence[Poly]) -> bool:
        """A slice or a transpose needs no sum of its own: its shares go on at other indices."""
        used = [axis for index in indices for axis in open_axes(index)]
        slopes = (index.slope(axis) for index in indices for axis in open_axes(index))
        is_affine = all(slope is not None and slope.constant for slope in slopes)
        if not is_affine or not len(used) == len({*used}) == sum(n is not ONE for n in own.shape):
            return False
        for share in (shares := self.adjoint(view).take_shares()):
            there = substitute_all(indices, dict(zip(own.axes, share.indices, strict=True)))
            self.adjoint(old.stage, old.part).add(share._replace(indices=there))
        return bool(shares)

    def _routine(self, call: Extern) -> None:
        if (rule := call.routine.adjoint) is None:
            raise no_rule(call.line, call.routine.title)
        tape, by_output = self._tape, {x.output: x for x in self._results[call]}
        results = [by_output[y] for y in call.outputs]
        inputs = [Tensor(tape.whole(x, tape.after(call))) for x in call.inputs]
        outputs = [Tensor(tape.whole(y, tape.after(y))) for y in results]
        given = [Tensor(self.adjoint(y).take()[0]) if self.adjoint(y) else None for y in results]
        for x, cotangent in zip(call.inputs, rule(inputs, outputs, given), strict=False):
            if cotangent is not None:
                self._give(x, as_tensor(pe.cast(cotangent, x.dtypes[0].numpy))._stage, Zeros.UNREAD)

    def _loop(self, loop: Loop) -> None:
        exits = [x for x in loop.exits if x in self._active or x.entry in self._active]
        for x in exits:
            self.adjoint(x).flush()
            self.adjoint(x).hold()
        trips = self._tape.trips(loop)
        if self._is_replayed(loop):
            self._in_segments(loop, trips, exits)
        else:
            self._trips(loop, trips, [x for x in exits if not x.is_in_place])
        for x in exits:
            if not x.is_in_place and self.adjoint(x) is not self._adjoints.get(
                (x.entry.initial, 0)
            ):
                self._give(x.entry.initial, *self.adjoint(x).take())

    def _trips(self, loop: Loop, trips: Poly, copied: Sequence[Exit]) -> None:
        """Between two trips, the adjoint of an exit is that of what the loop carries."""
        with self._frames.loop(f"{loop.counter.name}_back", trips, loop.recurrence.line) as done:
            self._tape.counters[loop.counter] = unclamped(trips) - 1 - done
            self._homes[loop] = self._frames[-1]
            for x in copied:
                self._give(x.final, *self.adjoint(x).take())
            self.run(loop.blocks)
            for x in copied:
                self.adjoint(x).add(Share.of(*self.adjoint(x.entry).take()))

    def _is_replayed(self, loop: Loop) -> bool:
        """A tape that might be too long is safe only inside a loop that knows its length."""
        size = self._tape.room(loop) * self._bytes(loop)
        if loop.counter in self._rooms:
            return False
        return likely(size, 1) > BUDGET or (size.constant is None and not loop.block.around)

    def _bytes(self, loop: Loop) -> Poly:
        """At most, what a trip leaves on the tape."""
        sizes = []
        for item in (item for block in loop.blocks for item in block.items):
            if isinstance(item, Loop):
                sizes += (
                    [] if self._is_replayed(item) else [self._tape.room(item) * self._bytes(item)]
                )
            elif isinstance(item, Result | Update) or not is_cheap(item):
                sizes.append(self._size_of(item.value if isinstance(item, Update) else item))
        return total(
            [*sizes, *(self._size_of(x) for x in loop.exits if not x.is_in_place), poly(8)]
        )

    def _size_of(self, stage: Stage) -> Poly:
        return product(map(self._region.room, stage.shape)) * stage.dtypes[0].bytes

    def _in_segments(self, loop: Loop, trips: Poly, exits: Sequence[Exit]) -> None:
        """One pass keeps the state where each segment starts. Then each runs again, last first."""
        tape, line, each = self._tape, loop.recurrence.line, self._segment(loop, trips)
        states = {
            x.entry: tape.whole(x.entry.initial, tape.before(loop))
            for x in loop.exits
            if not is_order(x)
        }
        if each is trips:
            self._again(loop, ZERO, trips, states, exits, trips)
            return
        last = maximum(trips - 1, 0) // each
        last = (
            last
            if last.constant is not None
            else measured(index_value(last), poly(UNBOUNDED), "segments")
        )
        now = {entry: Memory(Tensor(state)) for entry, state in states.items()}
        checkpoints = {
            entry: Memory(
                Tensor(Blank("checkpoints", new_axes([last + 1, *x.shape]), x.dtypes, (), line))
            )
            for entry, x in states.items()
        }

        def keep(number: Poly) -> None:
            for entry, memory in checkpoints.items():
                value, old = copy_of(now[entry].tensor._stage, line), memory.tensor._stage
                indices = [number, *map(poly, value.axes)]
                offset = total(map(Poly.__mul__, indices, dense_strides(old.shape)))
                memory.tensor = Tensor(written(old.read(indices), offset, value))

        def span(number: Poly) -> tuple[Poly, Poly]:
            first = number * each
            if each.constant is None:
                start = op("mul", index_value(number), index_value(each))
                first = measured(start, maximum(trips, 1), "first")
            return first, maximum(minimum(each, trips - first), 0)

        with self._frames.loop("segment", last, line) as number:
            keep(number)
            starts: dict[Stage, Stage] = {
                entry: copy_of(memory.tensor._stage, line) for entry, memory in now.items()
            }
            replay = Replay(loop, *span(number), starts, tape, self._active)
            for entry, memory in now.items():
                memory.tensor = Tensor(copy_of(replay.new[entry.loop.exits[entry]], line))
        keep(last)
        with self._frames.loop("segment_back", last + 1, line) as done:
            for entry, x in states.items():
                axes = new_axes(x.shape)
                states[entry] = stage_of(
                    x.name, line, axes, checkpoints[entry].tensor._stage.read([last - done, *axes])
                )
            self._again(loop, *span(last - done), states, exits, each)

    def _segment(self, loop: Loop, trips: Poly) -> Poly:
        """How many trips it has: all, if their tape is within the budget, or else their root."""
        size = Renaming(self._tape.size)(self._bytes(loop))
        if (trips * size).constant is not None:
            return trips if (trips * size).offset <= BUDGET else poly(math.isqrt(trips.offset) + 1)
        count: Any = pe.cast(weak(trips), float)
        fits = count * pe.cast(weak(size), float) <= BUDGET
        return (
            measured(
                as_expr(pe.cast(pe.where(fits, count, pe.sqrt(count)), int)),
                poly(UNBOUNDED),
                "segment",
            )
            + 1
        )

    def _again(
        self,
        loop: Loop,
        first: Poly,
        trips: Poly,
        states: Mapping[Any, Stage],
        exits: Sequence[Exit],
        room: Poly,
    ) -> None:
        begin = next_serial()
        starts: dict[Stage, Stage] = {
            entry: copy_of(state, state.line) for entry, state in states.items()
        }
        replay = Replay(loop, first, trips, starts, self._tape, self._active)
        outer = {
            (new, 0): self.adjoint(*key)
            for key, new in replay.outside.items()
            if key[0] in self._active
        }
        outer |= {(starts[x.entry], 0): self.adjoint(x) for x in exits}
        outer |= {(replay.new[x], 0): self.adjoint(x) for x in exits}
        order = current().order
        ends = [replay.new[x] for x in loop.exits]
        region = Region(begin, [*ends, *([order.tensor._stage] if order else [])])
        active = region.active(
            {stage for stage, _ in outer} - {*ends}, [replay.new[x] for x in exits]
        )
        inner = Reversal(region, active, self._frames, outer, {replay.counter: room})
        (again,) = (item for b in region.blocks for item in b.items if isinstance(item, Loop))
        inner._loop(again)


def _renamed(tape: Tape, shape: Sequence[Poly]) -> tuple[Poly, ...]:
    return Renaming(tape.size).all(shape)
