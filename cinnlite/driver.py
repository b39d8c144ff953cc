"""The way from a program to a loaded library, which a `Kernel` calls.

    program -> schedules -> loop IR -> link -> C -> library -> call

Each level is made only when it is needed, and imports what makes it. The key of a library is the
program's, so a warm start loads no scheduler and no printer.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cinnlite.ir.program import Program
from cinnlite.runtime import libraries
from cinnlite.runtime.threads import get_num_threads
from cinnlite.target import Target

if TYPE_CHECKING:
    from cinnlite.codegen.printer import Printer
    from cinnlite.ir.stmt import Function
    from cinnlite.schedules.language.state import State


#: A program of so many shows a bar on a terminal as it builds, and is compiled in parallel.
MANY_STEPS = 4


@dataclass(eq=False, repr=False)
class Compilation:
    program: Program
    name: str
    target: Target
    fast_math: bool = False
    #: The schedules that were written or tuned, by the number of their definition.
    chosen: Mapping[int, State] = field(default_factory=dict)
    is_modest: bool = False  # whether its sizes are likely to be small

    @cached_property
    def schedules(self) -> list[State]:
        """One for each definition."""
        if len(self.chosen) < len(self.program.definitions):
            from cinnlite.schedules.analysis.typical import Typical
            from cinnlite.schedules.auto import schedule_automatically
        return [
            self.chosen.get(n)
            or schedule_automatically(
                definition, self.target, None, Typical.of(definition, self.is_modest)
            )
            for n, definition in enumerate(self.program.definitions)
        ]

    @cached_property
    def steps(self) -> list[Function]:
        """The loop IR of each definition."""
        return [*map(self._lowered, self.schedules)]

    def _lowered(self, state: State) -> Function:
        from cinnlite.schedules.lower import lower

        return lower(state, self.target, self.fast_math)

    @cached_property
    def function(self) -> Function:
        """The loop IR of the whole."""
        from cinnlite.schedules.link import link

        return link(self.program, self.steps, self.target)

    def printer(self) -> Printer:
        """Of the C that is exported, which has no polls."""
        from cinnlite.codegen.printer import Printer

        return Printer(self.function, self.name, self.target)

    @cached_property
    def source(self) -> str:
        return self._units(1)[0]

    def _units(self, most: int) -> list[str]:
        from cinnlite.codegen.printer import Printer
        from cinnlite.codegen.source import library_units
        from cinnlite.schedules.polls import with_polls

        polled = with_polls(self.program, self.function)
        return library_units(Printer(polled, self.name, self.target, is_loaded=True), most)

    def library(self) -> Any:
        """From the cache, or else compiled. A target that cannot run here gets None."""
        if not self.target.runs_here:
            self.printer()  # so that a faulty definition or schedule is still refused now
            return None

        def units() -> list[str]:
            if len(self.program.definitions) < MANY_STEPS or "steps" in vars(self):
                return [self.source]
            from cinnlite.progress import building

            count, steps = len(self.program.definitions), []
            bar = stack.enter_context(building(self.name, count + 1))
            for state in self.schedules:
                steps.append(self._lowered(state))
                bar.set_postfix_str("compiling" * (len(steps) == count), refresh=False)
                bar.update()
            self.steps = steps
            return self._units(get_num_threads())

        with ExitStack() as stack:
            return libraries.of_program(self.program, self.key, self.target, units)

    @cached_property
    def key(self) -> object:
        """All that the C depends on."""
        if self.program.lowered:
            return self.source
        primitives = sorted((n, state.primitives) for n, state in self.chosen.items())
        options = self.target, self.fast_math, self.is_modest
        return self.program.fingerprint, primitives, self.name, *options
