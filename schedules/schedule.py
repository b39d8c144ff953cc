"""The schedule that users hold. Its methods import the scheduler, so `import cinnlite` need not."""

from __future__ import annotations

import os
from collections.abc import Sequence
from textwrap import indent
from typing import TYPE_CHECKING, Any

from cinnlite.errors import ArgumentError, ScheduleError, user_line
from cinnlite.ir.program import Program
from cinnlite.lang.compute import as_program
from cinnlite.lang.tensor import Tensor

if TYPE_CHECKING:
    from cinnlite.schedules.language.primitives import StageSchedule
    from cinnlite.schedules.language.state import State


class StepSchedule:
    """How to run one step. It is a part of its `Schedule`, so an edit changes that."""

    def __init__(self, state: State) -> None:
        self._state = state

    def __getitem__(self, tensor: Tensor | str | StageSchedule) -> StageSchedule:
        """The loops of a computed tensor, given itself or its name."""
        from cinnlite.schedules.language.handle import find_stage
        from cinnlite.schedules.language.primitives import StageSchedule

        stage = find_stage(self._state, tensor)
        if stage.is_input:
            raise ScheduleError(
                f"{user_line()}: {self._state.names[stage]!r} is an input, so it has no loops. "
                "Schedule a stage that reads it, or a copy from that stage's cache_read."
            )
        return StageSchedule(self._state, stage)

    @property
    def stages(self) -> tuple[StageSchedule, ...]:
        """Every computed stage, each after those that it reads."""
        return tuple(self[plan.name] for plan in self._state.in_order())

    def __str__(self) -> str:
        """The loop nest."""
        from cinnlite.schedules.language import stored
        from cinnlite.schedules.report.nests import Nest

        try:
            return "\n".join(row.text for row in Nest(self._state).rows())
        except ScheduleError as error:
            calls = "\n".join(stored.calls(self._state, "s"))
            return f"# This schedule cannot be built as it stands: {error}\n{calls}\n"

    def __repr__(self) -> str:
        return f"<schedule of a step of {len(self._state.plans)} stages>"


class Schedule:
    """How to run a definition, or the steps of a kernel.

    It starts plain: each stage is a serial loop nest of its own.
    """

    def __init__(self, inputs: Any, outputs: Any = None) -> None:
        from cinnlite.schedules.language.state import State

        if hasattr(inputs, "_program") != (outputs is None):
            raise ArgumentError(
                f"{user_line()}: a schedule is of inputs and outputs, or of a kernel alone."
            )
        self._program: Program = inputs._program if outputs is None else as_program(inputs, outputs)
        self._states = list(map(State, self._program.definitions))

    @classmethod
    def _of(cls, program: Program, states: Sequence[State]) -> Schedule:
        schedule = object.__new__(cls)
        schedule._program, schedule._states = program, [state.copy() for state in states]
        return schedule

    @property
    def steps(self) -> tuple[StepSchedule, ...]:
        """The schedule of each step, by its number in `explain()`. A definition is one step."""
        return tuple(map(StepSchedule, self._states))

    def __getitem__(self, tensor: Tensor | str | StageSchedule) -> StageSchedule:
        """The loops of a computed tensor, given itself or its name, if there is one step."""
        if len(self._states) != 1:
            raise ScheduleError(
                f"{user_line()}: this schedule has {len(self._states)} steps, each with stages of "
                f"its own. Take one from its .steps first, as in s.steps[0][{tensor!r}]."
            )
        return self.steps[0][tensor]

    @property
    def stages(self) -> tuple[StageSchedule, ...]:
        """Every computed stage of every step, each after those that it reads."""
        return tuple(stage for step in self.steps for stage in step.stages)

    def __str__(self) -> str:
        """The loop nest of each step."""
        if self._program.is_one_step:
            return str(self.steps[0])
        return "\n".join(f"step {n}:\n{indent(str(s), '  ')}" for n, s in enumerate(self.steps))

    def __repr__(self) -> str:
        stages = sum(len(state.plans) for state in self._states)
        steps = f", in {len(self._states)} steps" * (len(self._states) > 1)
        return f"<schedule of {stages} stages{steps}>"

    def _repr_html_(self) -> str:
        from cinnlite import notebook

        return notebook.card(repr(self), {"Loops": str(self), "Primitives": self.as_python()})

    def __copy__(self) -> Schedule:
        return Schedule._of(self._program, self._states)

    def __getstate__(self) -> bytes:
        from cinnlite import pickling

        return pickling.dumps(vars(self))

    def __setstate__(self, data: bytes) -> None:
        from cinnlite import pickling

        vars(self).update(pickling.loads(data))

    def as_python(self) -> str:
        """Source that rebuilds this schedule as `s`, given `cl` and what it is a schedule of."""
        from cinnlite.schedules.language import stored

        return stored.as_python(self._program, self._states)

    def to_json(self) -> str:
        from cinnlite.schedules.language import stored

        return stored.to_json(self._states)

    @classmethod
    def from_json(cls, text: str | bytes, inputs: Any, outputs: Any = None) -> Schedule:
        """The schedule that `to_json` gave, on the same definition or kernel made anew."""
        from cinnlite.schedules.language import stored

        schedule = cls(inputs, outputs)
        stored.replay_json(text, schedule._states)
        return schedule

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json()` to a file, whole or not at all."""
        from cinnlite.schedules.language import stored

        stored.write(path, self.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str], inputs: Any, outputs: Any = None) -> Schedule:
        """The schedule that `save` wrote, on the same definition or kernel made anew."""
        from cinnlite.schedules.language import stored

        return cls.from_json(stored.read(path), inputs, outputs)
