"""A handle on one stage: it finds what users name, refuses the rest, and records primitives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from cinnlite.errors import ScheduleError, user_line
from cinnlite.ir.graph import Stage
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.schedules.language.plan import LoopHandle, Plan
from cinnlite.schedules.language.state import PrimitiveCall, State

LoopLike = LoopHandle | str
TensorLike = Tensor | str


def find_stage(state: State, key: Any) -> Stage:
    """The stage of a tensor, or the one of that name."""
    stage = None
    if isinstance(key, str):  # an unnamed output also answers to its tensor's name
        alike = (output for output in state.definition.outputs if output.name == key)
        stage = state.by_name.get(key) or next(alike, None)
    if isinstance(key, Scalar) and key._tensor is not None:
        key = key._tensor
    if isinstance(key, Tensor | StageHandle):
        stage = key._stage
    if stage is None or stage not in state.names:
        raise ScheduleError(
            f"{user_line()}: this schedule has no tensor {key!r}. "
            f"It has {abridged(list(state.by_name))}."
        )
    return stage


class StageHandle:
    def __init__(self, state: State, stage: Stage) -> None:
        self._state, self._stage = state, stage

    @property
    def name(self) -> str:
        return self._plan.name

    @property
    def loops(self) -> tuple[LoopHandle, ...]:
        """Its loops, outermost first."""
        return self._plan.loops

    def __repr__(self) -> str:
        return f"<stage {self.name!r}: loops {self._loop_names}>"

    @property
    def _plan(self) -> Plan:
        return self._state.plans[self._stage]

    @property
    def _is_output(self) -> bool:
        return self._stage in self._state.definition.roots

    @property
    def _loop_names(self) -> list[str]:
        return [loop.name for loop in self.loops]

    @property
    def _source_names(self) -> str:
        return abridged([self._state.names[source] for source in self._plan.sources])

    def _change(self, **changes: Any) -> None:
        self._state.update(replace(self._plan, **changes))

    def _record(self, primitive: str, *arguments: Any) -> None:
        names = (
            a.name
            if isinstance(a, LoopHandle)
            else self._state.names[a]
            if isinstance(a, Stage)
            else a
            for a in arguments
        )
        self._state.primitives.append(PrimitiveCall(primitive, self.name, tuple(names)))

    def _enclosing_loops(self) -> list[LoopHandle]:
        loops, at = list[LoopHandle](), self._plan.computed_at
        while at is not None and (host := self._state.owner(at)) is not None and at not in loops:
            loops += host.loops[: host.loops.index(at) + 1]
            at = host.computed_at
        return loops

    def _path(self, loop: LoopHandle) -> str:
        """How another stage's loop is named."""
        owner = self._state.owner(loop)
        return f"{owner.name if owner else ''}.{loop.name}"

    def _refuse(self, primitive: str, loop: LoopHandle | None, reason: str) -> NoReturn:
        subject = f"loop {loop.name!r} of {self.name!r}" if loop else repr(self.name)
        raise ScheduleError(f"{user_line()}: {primitive} cannot take {subject}: {reason}.")

    def _loop(self, primitive: str, key: Any) -> LoopHandle:
        for loop in self.loops:
            if loop is key or (isinstance(key, str) and loop.name == key):
                return loop
        if not isinstance(key, LoopHandle):
            reason = f"{key!r} is not one of its loops"
        elif (owner := self._state.owner(key)) is None:
            reason = f"the loop {key.name!r} is of another schedule, or an earlier step replaced it"
        elif owner.stage is self._stage:
            reason = f"the handle on {key.name!r} is stale, as that loop has been split or fused"
        else:
            reason = f"the loop {key.name!r} belongs to {owner.name!r}"
        self._refuse(primitive, None, f"{reason}. Choose from {self._loop_names}")

    def _count(
        self, primitive: str, loop: LoopHandle | None, what: str, value: Any, most: int
    ) -> int:
        if (
            isinstance(value, bool)
            or not isinstance(value, int | np.integer)
            or not 1 <= value <= most
        ):
            self._refuse(primitive, loop, f"{what} must be an int from 1 to {most}, not {value!r}")
        return int(value)


def abridged(names: Sequence[str]) -> str:
    return str(names) if len(names) <= 20 else f"{names[:20]} and {len(names) - 20} more"
