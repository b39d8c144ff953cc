"""Where `break`, `continue` and `return` go. One that data decides is a jump, and a path's end."""

from __future__ import annotations

from types import TracebackType
from typing import Any

from cinnlite.ir.control import Jump, Landing, Target
from cinnlite.tracing.checks import emit
from cinnlite.tracing.flow.branches import Left, end_path
from cinnlite.tracing.flow.merging import Merge
from cinnlite.tracing.flow.variables import Closure, Variables
from cinnlite.tracing.sites import Region
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import current


class Scope:
    """It is nothing until a jump leaves it. `kept` has the variables that matter after it."""

    def __init__(self, name: str, kept: Closure) -> None:
        self._trace, self._name, self._kept = current(), name, kept
        self._region, self._born = Region(0), self._trace.loops.tick()
        self._site = self._trace.loops.site(kept)
        self._merge: Merge | None = None
        self.result: Any = None
        self.has_run_out = False  # the `while` in it has, by a test that Python could make

    @property
    def is_done(self) -> bool:
        """Whether the `while` in it has ended by its test, so that the `else` is to run."""
        return self.has_run_out or self._merge is not None

    def __enter__(self) -> Scope:
        self._trace.loops.regions.append(self._region)
        return self

    def jump(self, is_guarded: bool = False, result: Any = None) -> Any:
        """`result`, if Python can make the jump itself. A guarded one is in a `try` or `with`."""
        regions = self._trace.loops.regions
        if not any(region.since for region in regions[regions.index(self._region) :]):
            return result
        if is_guarded:
            refuse(
                "data cannot decide a jump out of `try` or `with`. Set a flag, and test it after."
            )
        self._arrive(result)
        emit(Jump, target=self._target)
        self._region.since = self._trace.loops.tick()
        self._trace.loops.jumps += 1
        raise Left

    def __exit__(self, kind: Any, error: BaseException | None, at: TracebackType | None) -> bool:
        regions = self._trace.loops.regions
        goes_on = self._merge is not None and end_path(error, at)
        if goes_on and error is None:
            self._arrive(None)
        if self._region in regions:
            del regions[regions.index(self._region) :]
        if goes_on and self._merge:
            emit(Landing, target=self._target)
            self._merge.land()
            self.result = self._variables.result.cell_contents
        return goes_on

    def _arrive(self, result: Any) -> None:
        if not self._merge:
            self._trace.hold_back(self._site.stored)
            self._variables, self._target = Variables(self._trace, [self._kept]), Target(self._name)
            self._merge = Merge(self._site, self._variables, self._born)
        self._variables.result.cell_contents = result
        self._merge.arrive()
