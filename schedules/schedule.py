"""The schedule that users hold. Its methods import the scheduler, so `import cinnlite` need not."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from cinnlite.errors import ScheduleError, user_line
from cinnlite.lang.compute import as_definition
from cinnlite.lang.tensor import Tensor

if TYPE_CHECKING:
    from cinnlite.schedules.language.primitives import StageSchedule
    from cinnlite.schedules.language.state import State


class Schedule:
    """How to run a definition. It starts plain: each stage is a serial loop nest of its own."""

    def __init__(self, inputs: Any, outputs: Any) -> None:
        from cinnlite.schedules.language.state import State

        self._state = State(as_definition(inputs, outputs))
        self._several = isinstance(outputs, list | tuple)

    @classmethod
    def _of(cls, state: State, several: bool) -> Schedule:
        schedule = object.__new__(cls)
        schedule._state, schedule._several = state, several
        return schedule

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
        from cinnlite.schedules import report

        try:
            return report.loop_nest(self._state)
        except ScheduleError as error:
            return f"# This schedule cannot be built as it stands: {error}\n{self.as_python()}"

    def __repr__(self) -> str:
        return f"<schedule of {len(self._state.plans)} stages, in {len(self._state.steps)} steps>"

    def _repr_html_(self) -> str:
        from cinnlite import notebook

        return notebook.card(repr(self), {"Loops": str(self), "Steps": self.as_python()})

    def __copy__(self) -> Schedule:
        return Schedule._of(self._state.copy(), self._several)

    def __getstate__(self) -> bytes:
        from cinnlite import pickling

        return pickling.dumps(vars(self))

    def __setstate__(self, data: bytes) -> None:
        from cinnlite import pickling

        vars(self).update(pickling.loads(data))

    def as_python(self) -> str:
        """Source that rebuilds this schedule as `s`, given `cl`, the inputs and the outputs."""
        from cinnlite.schedules.language import stored

        return stored.as_python(self._state, self._several)

    def to_json(self) -> str:
        from cinnlite.schedules.language import stored

        return stored.to_json(self._state)

    @classmethod
    def from_json(cls, text: str | bytes, inputs: Any, outputs: Any) -> Schedule:
        """The schedule that `to_json` gave, on the same definition made anew."""
        from cinnlite.schedules.language import stored

        schedule = cls(inputs, outputs)
        stored.replay_json(text, schedule._state)
        return schedule

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json()` to a file, whole or not at all."""
        from cinnlite.schedules.language import stored

        stored.write(path, self.to_json())

    @classmethod
    def load(cls, path: str | os.PathLike[str], inputs: Any, outputs: Any) -> Schedule:
        """The schedule that `save` wrote, on the same definition made anew."""
        from cinnlite.schedules.language import stored

        return cls.from_json(stored.read(path), inputs, outputs)
