"""The trips of one `for`: all as Python makes them, or some peeled and one for all the rest."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from cinnlite.errors import LIBRARY_FRAME, user_line
from cinnlite.ir.expr import Expr
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import LoopIndex, Poly, counters, maximum, poly
from cinnlite.ir.text import show
from cinnlite.lang.tensor import Tensor
from cinnlite.programs.loops import UnprovedError, close
from cinnlite.programs.raising import Carry
from cinnlite.tracing import integers
from cinnlite.tracing.loops.carrying import Carrier, Start
from cinnlite.tracing.loops.items import Items, as_int, items_of
from cinnlite.tracing.loops.variables import OpaqueError, Variables, title
from cinnlite.tracing.sites import OpenLoop, Site
from cinnlite.tracing.state.numbers import computed
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.values import has_contents
from cinnlite.tracing.trace import MAX_OPERATIONS, Trace, refuse_length

#: Fewer trips than these are always unrolled. More than the most are never tried in Python first.
LEAST_TRIPS, MOST_TRIPS = 4, 4096
#: With no writes, a loop is unrolled, and so fused, up to so many operations for so many trips.
_SHORT = {7: 1000, 64: 200}
#: A loop with no array work runs in Python, up to this many trips of it and of those inside it.
MAX_PYTHON_TRIPS = 50_000

FOREIGN = "it calls something, such as a random draw, that must be called on every trip"

Closure = Callable[[], Any]


def iterate(
    trace: Trace, iterable: Any, name: str, may_leave: bool, read: Closure, kept: Closure
) -> Any:
    """What a `for` runs over. The closures hold the variables that it reads and that outlast it."""
    if not (items := items_of(iterable)):
        return iterable
    key = read.__code__, *_callers()
    site = trace.loops.sites[-1].inner.setdefault(key, Site(user_line(), name))
    if trace.assumptions.unrolls_all:
        site.why_unrolled = "its arrays are to be taken in chunks"
    return _Loop(trace, site, items).trips(may_leave, read, kept)


def _callers() -> Iterator[tuple[Any, int]]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield from [(frame.f_code, frame.f_lineno)] * (LIBRARY_FRAME in frame.f_globals)
        frame = frame.f_back


class _Loop:
    def __init__(self, trace: Trace, site: Site, items: Items) -> None:
        self._trace, self._site, self._items = trace, site, items

    def trips(self, may_leave: bool, read: Closure, kept: Closure) -> Iterator[Any]:
        trace, site, count = self._trace, self._site, self._items.length.constant
        trace.loops.check()
        is_long = count is None or count > MOST_TRIPS or site.is_long
        is_long &= count is None or count >= LEAST_TRIPS * site.period + site.first + site.last
        trace.loops.sites.append(site)
        try:
            if is_long and not site.why_unrolled:
                yield from self._rolled(read, kept)
            else:
                yield from self._unrolled(may_leave)
        finally:
            trace.loops.sites.remove(site)

    def _unrolled(self, may_leave: bool) -> Iterator[Any]:
        """Each trip shows more of what the whole loop comes to."""
        trace, site, length = self._trace, self._site, self._items.length
        if (count := length.constant) is None:
            trace.blame([as_int(length)])
            refuse(
                f"this loop has {show(length)} trips, and cannot be traced once, as "
                f"{site.why_unrolled}. Leave the axis out of dynamic=."
            )
        operations, writes, trips = trace.operations, trace.loops.writes, trace.loops.trips
        foreign_calls = trace.foreign_calls
        for done, item in enumerate(self._items.plain(), 1):
            yield item
            trace.loops.trips += 1
            made = trace.operations - operations
            if trace.foreign_calls > foreign_calls and not site.why_unrolled:
                site.why_unrolled = FOREIGN
            if count >= LEAST_TRIPS and not site.why_unrolled and not site.is_long:
                most = next((most for n, most in _SHORT.items() if count <= n), 0)
                is_slow = (trace.loops.trips - trips) * count > MAX_PYTHON_TRIPS * done
                if trace.loops.writes > writes or made * count > most * done or is_slow:
                    site.is_long = True
                    site.learn("")
            is_typical = done > 1 and made > MAX_OPERATIONS // 100 and not may_leave
            if is_typical and made * count > 2 * MAX_OPERATIONS * done:
                refuse_length()

    def _rolled(self, read: Closure, kept: Closure) -> Iterator[Any]:
        trace, site, items = self._trace, self._site, self._items
        trace.stop_counting()
        middle = self._middle()
        is_own = not (items.is_shifted or site.first or site.period > 1)  # the user's own variable
        name = site.name if is_own else f"{site.name}_trip"
        counter = LoopIndex.over(name if site.name.strip("_") else "trip", maximum(middle, 0))
        variables = Variables(trace, [read] if counter.last.is_nonnegative else [read, kept])
        try:
            containers = {id(x) for x in variables.snapshot().containers.values()}
            start = Start(containers, trace.loops.tick())
            yield from (items.at(poly(n)) for n in range(site.first))
            carrier = Carrier(site, counter, variables, start)
            loop = trace.loops.begin(site, counter)
            shown, checkpoint = len(trace.shown), next(reversed(trace.checkpoints), None)
            carrier.enter(loop)
            for n in range(site.period):
                yield items.at(poly(counter) * site.period + site.first + n)
            trace.loops.check()
            if any(x._class is not np.ndarray for x in trace.shown[shown:]):
                site.unroll("it turns a number into text")
            carrier.leave()
        except OpaqueError as error:
            site.unroll(f"cl.jit cannot see how {title(error.args[0])} changes")
        self._close(loop)
        carrier.finish()
        if trace.checkpoints and trace.checkpoints[-1] is not checkpoint:
            trace.may_fail()
        done = middle * site.period + site.first
        yield from (items.at(done + n) for n in range(self._known(items.length - done)))

    def _middle(self) -> Poly:
        """How often the traced trips run. There must be enough for those that are peeled."""
        site, length = self._site, self._items.length
        rest = length - site.first - site.last
        if not rest.is_nonnegative and not self._ask(operator.ge, rest, 0):
            site.unroll("it has too few trips")
        return rest // site.period

    def _known(self, value: Poly) -> int:
        return self._ask(int, value) if value.constant is None else value.constant

    def _ask(self, question: Callable[..., Any], value: Poly, *others: Any) -> int:
        """The answer for the sizes of this call, under a guard."""
        if counters(value) or self._trace.assumptions.is_standalone:
            self._site.unroll("its first or last trip differs, and it may have none")
        answer = computed(question, integers.in_script(value), *others)
        return operator.index(answer)

    def _close(self, loop: OpenLoop) -> None:
        trace, site = self._trace, self._site
        now = {memory: memory.tensor._stage for memory in loop.entries}
        written = [memory for memory, entry in loop.entries.items() if now[memory] is not entry]
        for memory in loop.entries:
            memory.check()
        changed = {
            root._line
            for root, before in loop.constants.values()
            if (root._traced is not None and root._traced._held.memory in written)
            or not (before is None or has_contents(root._array, before))
        }
        if changed:
            trace.assumptions.written_constants |= changed
            site.learn("it writes to an array of constants")
        entries = [loop.entries[memory] for memory in written]
        carries = [
            Carry(entry, entry.initial, now[memory], memory.is_argument)
            for memory, entry in zip(written, entries, strict=True)
        ]
        after: dict[Stage, Stage] = {e: e.initial for e in loop.entries.values()}
        unchanged = {entry: initial for entry, initial in after.items() if entry not in entries}
        try:
            results = close(loop.recurrence, loop.begin, carries, unchanged, _holds)
        except UnprovedError as error:
            site.unroll(f"this may be so on some trip: {error}")
        after |= dict(zip(entries, results, strict=True))
        trace.loops.end()
        for memory, entry in loop.entries.items():
            memory.leave_loop(Tensor(after[entry]))
            trace.loops.left_by[after[entry]] = site


def _holds(condition: Expr) -> bool:
    from cinnlite.schedules.analysis.facts import Facts

    return Facts().excludes(~condition)
