"""The way from a definition to a loaded library. Each step is taken only when it is needed."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from cinnlite import cache, mkl
from cinnlite.codegen.loader import load
from cinnlite.codegen.printer import Printer
from cinnlite.codegen.source import library_source, pool_library_source
from cinnlite.codegen.toolchain import Compiler
from cinnlite.errors import CompileError
from cinnlite.ir.definition import Definition
from cinnlite.ir.stmt import Function
from cinnlite.schedules.auto import schedule_automatically
from cinnlite.schedules.lower import lower
from cinnlite.schedules.state import State
from cinnlite.target import TARGETS, Target, cpu_features

_process: dict[str, Any] = {}  # holds the one thread pool


class Compilation:
    def __init__(
        self,
        definition: Definition,
        by_hand: State | None,
        name: str,
        target: Target,
        fast_math: bool = False,
    ) -> None:
        self.definition, self._by_hand, self.name, self.target = definition, by_hand, name, target
        self.fast_math = fast_math

    @cached_property
    def state(self) -> State:
        return self._by_hand or schedule_automatically(self.definition, self.target)

    @cached_property
    def function(self) -> Function:
        return lower(self.state, self.target, self.fast_math)

    def printer(self) -> Printer:
        return Printer(self.function, self.name, self.target)

    @cached_property
    def source(self) -> str:
        return library_source(self.printer())

    def load(self) -> tuple[Any, Any]:
        """The library and the thread pool. A target that cannot run here gets C, and neither."""
        if not self.target.runs_here:
            self.printer()  # so that a faulty definition or schedule is still refused now
            return None, None
        compiler, plain = Compiler.find(), TARGETS["portable"]
        steps = self._by_hand and self._by_hand.steps
        key = self.definition.fingerprint, steps, self.name, self.target, sorted(cpu_features())
        linked = [str(mkl.load())] if mkl.is_used(self.definition) else []
        library = cache.fetch(
            (key, self.fast_math, linked, compiler.identity(self.target)),
            lambda: compiler.compile(self.source, self.target, *linked),
        )
        if "pool" not in _process:
            pool = cache.fetch(
                compiler.identity(plain), lambda: compiler.compile(pool_library_source(), plain)
            )
            _process.setdefault("pool", load(pool, forever=True).cinnlite_get_pool())
        return load(library), _process["pool"]

    def cannot_run(self) -> CompileError:
        lacking = ", ".join(f for f in self.target.features if f not in cpu_features())
        return CompileError(
            f"{self.name} was built for {self.target.name}, and this processor lacks {lacking}. "
            'Export it, or build it with target="host".'
        )
