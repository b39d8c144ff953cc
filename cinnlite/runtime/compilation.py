"""The way from a definition to a loaded library. Each step is taken only when it is needed.

The scheduler and the printer are imported where they are used, so a warm start loads neither.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cinnlite import mkl
from cinnlite.codegen.loader import load
from cinnlite.codegen.toolchain import Compiler
from cinnlite.errors import CompileError, ScheduleError
from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import DType
from cinnlite.runtime import cache
from cinnlite.target import TARGETS, Target, cpu_features

if TYPE_CHECKING:
    from cinnlite.codegen.printer import Printer
    from cinnlite.ir.program import Program
    from cinnlite.ir.stmt import Function
    from cinnlite.schedules.language.state import State

_process: dict[str, Any] = {}  # holds the one runtime library


class Translation(ABC):
    """The way on from the loop IR, which a front end supplies."""

    def __init__(self, name: str, target: Target) -> None:
        self.name, self.target = name, target

    @cached_property
    @abstractmethod
    def function(self) -> Function: ...

    @abstractmethod
    def dtypes(self) -> list[DType]:
        """The dtype of each parameter, of which the loop IR knows only the storage."""

    def key(self) -> object:
        """What the C depends on, beside the name and the target."""
        return self.source

    def linked(self) -> list[str]:
        """The paths of the libraries that the C calls."""
        return []

    def printer(self) -> Printer:
        from cinnlite.codegen.printer import Printer

        return Printer(self.function, self.name, self.target)

    @cached_property
    def source(self) -> str:
        from cinnlite.codegen.source import library_source

        return library_source(self.printer())

    def load(self) -> Any:
        """The library. A target that cannot run here gets C, and None."""
        if not self.target.runs_here:
            self.printer()  # so that a faulty definition or schedule is still refused now
            return None
        compiler, linked = Compiler.find(), self.linked()
        key = self.key(), self.name, self.target, sorted(cpu_features()), linked
        return load(
            cache.fetch(
                (key, compiler.identity(self.target)),
                lambda: compiler.compile(self.source, self.target, *linked),
            )
        )

    def cannot_run(self) -> CompileError:
        lacking = ", ".join(f for f in self.target.features if f not in cpu_features())
        return CompileError(
            f"{self.name} was built for {self.target.name}, and this processor lacks {lacking}. "
            'Export it, or build it with target="host".'
        )


class Compilation(Translation):
    def __init__(
        self,
        definition: Definition,
        by_hand: State | None,
        name: str,
        target: Target,
        fast_math: bool = False,
    ) -> None:
        super().__init__(name, target)
        self.definition, self._by_hand, self.fast_math = definition, by_hand, fast_math

    def of(self, definition: Definition, by_hand: State | None = None) -> Compilation:
        """Another definition or schedule, with the same name and options."""
        return Compilation(definition, by_hand, self.name, self.target, self.fast_math)

    def on(self, target: Target) -> Compilation:
        return Compilation(self.definition, self._by_hand, self.name, target, self.fast_math)

    @cached_property
    def state(self) -> State:
        if self._by_hand:
            return self._by_hand
        from cinnlite.schedules.auto import schedule_automatically

        return schedule_automatically(self.definition, self.target)

    @cached_property
    def function(self) -> Function:
        from cinnlite.schedules.lower import lower

        return lower(self.state, self.target, self.fast_math)

    def dtypes(self) -> list[DType]:
        return [stage.dtypes[0] for stage in self.definition.inputs + self.definition.outputs]

    def key(self) -> object:
        return self.definition.fingerprint, self._by_hand and self._by_hand.steps, self.fast_math

    def linked(self) -> list[str]:
        return [str(mkl.load())] if mkl.is_used(self.definition) else []


class ProgramCompilation(Compilation):
    """Each segment is scheduled by itself. The definition only says how the whole is called."""

    def __init__(self, program: Program, name: str, target: Target, fast_math: bool) -> None:
        super().__init__(program.interface, None, name, target, fast_math)
        self.program = program
        self.segments = list(map(self.of, program.definitions))

    def on(self, target: Target) -> Compilation:
        return ProgramCompilation(self.program, self.name, target, self.fast_math)

    @cached_property
    def state(self) -> State:
        raise self.has_no_schedule()

    def has_no_schedule(self) -> ScheduleError:
        return ScheduleError(
            f"{self.name} has writes or a long loop, so it runs in steps with a schedule each. "
            "See its explain(), or jit one step as a function that returns its result."
        )

    @cached_property
    def function(self) -> Function:
        from cinnlite.schedules.link import link

        return link(self.program, [segment.function for segment in self.segments])

    def key(self) -> object:
        return self.program.fingerprint, self.fast_math

    def linked(self) -> list[str]:
        return sorted({path for segment in self.segments for path in segment.linked()})


def runtime() -> Any:
    """The library that all kernels share: the thread pool, and the replay of calls."""

    def compiled() -> bytes:
        from cinnlite.codegen.source import runtime_source

        return compiler.compile(runtime_source(), plain)

    if "runtime" not in _process:
        compiler, plain = Compiler.find(), TARGETS["portable"]
        library = cache.fetch((sorted(cpu_features()), compiler.identity(plain)), compiled)
        _process.setdefault("runtime", load(library, forever=True))
    return _process["runtime"]
