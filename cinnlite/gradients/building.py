"""Adding the loops and branches of a backward pass to the trace."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from cinnlite.ir import control
from cinnlite.ir.expr import Expr
from cinnlite.ir.graph import Read, Stage, next_serial
from cinnlite.ir.index import LoopIndex, Poly, poly
from cinnlite.ir.update import Update, updated
from cinnlite.tracing.checks import emit, named
from cinnlite.tracing.flow.iteration import close_loop
from cinnlite.tracing.sites import Region, Site
from cinnlite.tracing.trace import current


@dataclass(eq=False)
class Frame:
    """The whole backward pass, the body of one of its loops, or an arm."""

    serial: int = field(default_factory=next_serial)
    born: int = field(default_factory=lambda: current().loops.tick())
    #: What has been made in it, and holds until it ends.
    known: dict[Any, Any] = field(default_factory=dict)
    #: The adjoints that have changed in it.
    changed: dict[Any, None] = field(default_factory=dict)


class Frames(list[Frame]):
    """Those that are open. No adjoint has unwritten changes where one begins or ends."""

    def recalled(self, key: Any) -> Any:
        return next((frame.known[key] for frame in reversed(self) if key in frame.known), None)

    @contextmanager
    def loop(self, name: str, trips: Poly, line: str) -> Iterator[Poly]:
        self._settle(only_memory=True)
        site, counter = Site(line, may_unroll=False), LoopIndex.over(name, trips)
        opened = current().loops.begin(site, counter, False)
        with self._frame():
            yield poly(counter)
        close_loop(opened)

    @contextmanager
    def branch(self, test: Expr) -> Iterator[None]:
        loops = current().loops
        self._settle(only_memory=True)
        emit(control.Branch, named(test, "has_run"))
        loops.regions.append(Region(loops.tick(), test))
        with self._frame():
            yield
        loops.regions.pop()
        emit(control.Otherwise)
        emit(control.Join)

    @contextmanager
    def _frame(self) -> Iterator[None]:
        self.append(Frame())
        yield
        self._settle(only_memory=False)
        self.pop()

    def _settle(self, only_memory: bool) -> None:
        for adjoint in list(self[-1].changed):
            if adjoint.is_of_memory or not only_memory:
                adjoint.flush()


def written(target: Read, offset: Poly, value: Stage) -> Update:
    """An update that is sure to be in bounds, as it mirrors one that was."""
    return replace(updated(target, offset, value, value.line, ()), requires=())
