"""Running some trips of a loop again, from a state that was kept."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cinnlite.errors import TraceError
from cinnlite.gradients.regions import Loop
from cinnlite.gradients.renaming import Renaming
from cinnlite.gradients.tape import Tape
from cinnlite.ir import control
from cinnlite.ir.control import Blank, Control, Extern, Result, Target
from cinnlite.ir.expr import Expr
from cinnlite.ir.graph import Read, Stage
from cinnlite.ir.index import LoopIndex, Poly, poly
from cinnlite.ir.routine import Batch
from cinnlite.ir.update import Entry, Exit, Recurrence, Update, needs
from cinnlite.ir.walk import substitute_all
from cinnlite.lang.tensor import Tensor
from cinnlite.programs.graph import counters_of
from cinnlite.tracing.checks import emit
from cinnlite.tracing.trace import current


def is_order(stage: Stage) -> bool:
    """Whether it stands for the order of the control flow, and for no value."""
    return stage.name == "order"


class Replay:
    """A copy of `loop`, for `trips` trips from `first` on. It has no effects, and cannot fail.

    `starts` has a stage for each of its entries to take over. A call back that is not `active`, and
    a draw, are not made again: the tape has what they gave.
    """

    def __init__(
        self,
        loop: Loop,
        first: Poly,
        trips: Poly,
        starts: Mapping[Stage, Stage],
        tape: Tape,
        active: set[Stage],
    ) -> None:
        self._loop, self._tape, self._active = loop, tape, active
        self.counter = LoopIndex.over(loop.counter.name, trips)
        self._sizes: dict[LoopIndex, Poly] = {loop.counter: first + self.counter}
        self._loops = {loop.recurrence: Recurrence(self.counter, loop.recurrence.line)}
        self._targets = {
            x.target: Target(x.target.name) for x in loop.stages if isinstance(x, control.Landing)
        }
        self._end = Target("done")
        own = {*loop.stages, *loop.exits}
        sources = (
            x for stage in loop.stages for x in needs(stage) if x not in own and not is_order(x)
        )
        initials = {x.entry.initial for x in loop.exits}
        #: What stands for each stage from outside, and then for each of its own.
        self.new: dict[Any, Any] = {}
        for source in dict.fromkeys(x for x in sources if x not in initials):
            if isinstance(source, Blank):
                self.new[source] = self._blank(source)
            else:
                for part in range(len(source.dtypes)):
                    self.new[source, part] = tape.whole(source, tape.before(loop), part)
        self.outside = {key: x for key, x in self.new.items() if type(key) is tuple}
        for stage in (*loop.stages, *loop.exits):
            for size in counters_of(stage):
                if size not in self._sizes and not self._is_inner(size):
                    self._sizes[size] = tape.size(size)
        order = current().order
        for x in loop.exits:
            self.new[x.entry.initial] = (
                order.tensor._stage if order and is_order(x) else starts[x.entry]
            )
        for stage in (*loop.stages, *loop.exits):
            self.new[stage] = self._again(stage)
        for x in filter(is_order, loop.exits):
            assert order
            order.tensor = Tensor(self.new[x])
        if loop.may_leave:
            emit(control.Landing, target=self._end)

    def _is_inner(self, size: LoopIndex) -> bool:
        return any(
            size is (x.variable if isinstance(x, control.Binding) else x.loop.counter)
            for x in self._loop.stages
            if isinstance(x, control.Binding | Entry)
        )

    def _size(self, size: LoopIndex) -> Poly:
        if size not in self._sizes:
            is_inner, limit = self._is_inner(size), Renaming(self._size)
            self._sizes[size] = (
                poly(type(size)(size.name, size.estimate, limit(size.trips)))
                if is_inner
                else self._tape.size(size)
            )
        return self._sizes[size]

    def _read(self, read: Read, indices: Sequence[Poly]) -> Expr:
        stage: Stage = self.new.get((read.stage, read.part)) or self.new[read.stage]
        return stage.read(indices, read.part * (read.stage in self.new))

    def _stage(self, stage: Stage) -> Any:
        return self.new.get((stage, 0)) or self.new[stage]

    def _blank(self, stage: Stage) -> Any:
        return replace(stage, axes=Renaming(self._size).all(stage.axes))

    def _again(self, stage: Stage) -> Any:
        renamed = Renaming(self._size, self._read)
        if stage.body:
            return renamed.stage(stage)
        if isinstance(stage, Control):
            return self._control(stage, renamed)
        own: dict[str, Any] = {"axes": renamed.all(stage.axes), "requires": ()}
        if isinstance(stage, Update):
            value = self._stage(stage.value)
            places = dict(zip(renamed.all(stage.value.axes), value.axes, strict=True))
            target, offset = substitute_all(renamed.all([stage.target, stage.offset]), places)
            return replace(stage, **own, value=value, target=target, offset=offset)
        if isinstance(stage, Entry):
            if stage.loop not in self._loops:
                counter: Any = self._size(stage.loop.counter).atom
                self._loops[stage.loop] = Recurrence(counter, stage.loop.line)
            return replace(
                stage, **own, loop=self._loops[stage.loop], initial=self._stage(stage.initial)
            )
        if isinstance(stage, Exit):
            entry = self.new[stage.entry]
            entry.loop.exits[entry] = replace(
                stage, **own, entry=entry, final=self._stage(stage.final)
            )
            return entry.loop.exits[entry]
        if isinstance(stage, Result) and self._is_repeated(stage.extern):
            call = self.new[stage.extern]
            return replace(
                stage,
                **own,
                extern=call,
                output=call.outputs[stage.extern.outputs.index(stage.output)],
            )
        if isinstance(stage, Result):
            kept = self._tape.keep(
                stage, stage.read(stage.axes), stage.axes, self._tape.after(stage)
            )
            element = kept.stage.read([*(self._size(x.counter) for x in kept.loops), *own["axes"]])
            return stage.like(own["axes"], [element])
        return replace(stage, **own)

    def _control(self, stage: Control, renamed: Renaming) -> Any:
        old = self._stage(stage.old)
        if isinstance(stage, control.Evaluation | control.Failure):
            return old
        own: dict[str, Any] = {"old": old, "value": stage.value and self._stage(stage.value)}
        if isinstance(stage, control.Jump | control.Landing):
            own["target"] = self._targets.get(stage.target, self._end)
        elif isinstance(stage, control.Binding):
            own["variable"] = self._size(stage.variable).atom
        elif isinstance(stage, Extern):
            if not self._is_repeated(stage):
                return old
            routine, sizes = stage.routine, renamed.all(stage.sizes)
            if routine.callback and sizes != stage.sizes:
                raise TraceError(
                    f"{stage.line}: the gradient of this loop would call {routine.title} again, "
                    "for shapes that differ from trip to trip. Keep them the same."
                )
            if batch := routine.batch:
                polys = renamed(batch.items), renamed.all(batch.spans), renamed.all(batch.steps)
                routine = replace(routine, batch=Batch(*polys, renamed(batch.scratch)))
            own |= {"routine": routine, "sizes": sizes, "offsets": renamed.all(stage.offsets)}
            own |= {
                "inputs": (*map(self._stage, stage.inputs),),
                "outputs": (*map(self._blank, stage.outputs),),
            }
        return replace(stage, **own)

    def _is_repeated(self, call: Extern) -> bool:
        is_active = any(isinstance(x, Result) and x.extern is call for x in self._active)
        return not call.routine.draws and (is_active or not call.routine.callback)
