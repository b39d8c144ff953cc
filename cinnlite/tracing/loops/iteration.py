"""The trips of one `for`: all as Python makes them, or some peeled and one for all the rest."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from cinnlite.errors import LIBRARY_FRAME, user_line
from cinnlite.ir.expr import Expr
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import LoopIndex, Poly, counters, maximum, poly
from cinnlite.ir.update import Recurrence
from cinnlite.lang.tensor import Tensor
from cinnlite.programs.loops import UnprovedError, close
from cinnlite.programs.raising import Carry
from cinnlite.tracing import integers
from cinnlite.tracing.loops.carrying import Carrier, Start
from cinnlite.tracing.loops.items import Items, items_of
from cinnlite.tracing.loops.variables import OpaqueError, Variables, title
from cinnlite.tracing.sites import OpenLoop, Site
from cinnlite.tracing.state.numbers import computed
from cinnlite.tracing.state.values import has_contents
from cinnlite.tracing.trace import MAX_OPERATIONS, Trace, refuse_length

#: Fewer trips than these are always unrolled. More than the most are never tried in Python first.
LEAST_TRIPS, MOST_TRIPS = 4, 4096
#: With no writes, a loop is unrolled, and so fused, up to so many operations for so many trips.
_SHORT = {7: 1000, 64: 200}
#: A loop with no array work runs in Python, up to this many trips of it and of those inside it.
MAX_PYTHON_TRIPS = 50_000

Closure = Callable[[], Any]


def iterate(
    trace: Trace, iterable: Any, name: str, may_leave: bool, read: Closure, kept: Closure
) -> Any:
    """What a `for` runs over. The closures hold the variables that it reads, and that outlast it."""
    if not (items := items_of(iterable)):
        return iterable
    key = read.__code__, *_callers()
    site = trace.sites[-1].inner.setdefault(key, Site(user_line(), name))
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
        trace.check_loops()
        is_long = count is None or count > MOST_TRIPS or site.is_long
        is_long &= count is None or count >= LEAST_TRIPS * site.period + site.first + site.last
        trace.sites.append(site)
        try:
            if is_long and not site.why_unrolled:
                yield from self._rolled(read, kept)
            else:
                yield from self._unrolled(may_leave)
        finally:
            trace.sites.remove(site)

    def _unrolled(self, may_leave: bool) -> Iterator[Any]:
        """Each trip shows more of what the whole loop comes to."""
        trace, site, length = self._trace, self._site, self._items.length
        if (count := length.constant) is None:
            trace.refuse_count(length, site)
        operations, writes, trips = trace.operations, trace.writes, trace.trips
        foreign_calls = trace.foreign_calls
        for done, item in enumerate(self._items.plain(), 1):
            yield item
            trace.trips += 1
            made = trace.operations - operations
            if trace.foreign_calls > foreign_calls and not site.why_unrolled:
                site.why_unrolled = "it calls something that must be called on every trip"
            if count >= LEAST_TRIPS and not site.why_unrolled and not site.is_long:
                most = next((most for n, most in _SHORT.items() if count <= n), 0)
                is_slow = (trace.trips - trips) * count > MAX_PYTHON_TRIPS * done
                if trace.writes > writes or made * count > most * done or is_slow:
                    site.is_long = True
                    site.learn("")
            is_typical = done > 1 and made > MAX_OPERATIONS // 100 and not may_leave
            if is_typical and made * count > 2 * MAX_OPERATIONS * done:
                refuse_length()

    def _rolled(self, read: Closure, kept: Closure) -> Iterator[Any]:
        trace, site, items = self._trace, self._site, self._items
        middle = self._middle()
        counter = LoopIndex.over(site.name, maximum(middle, 0))
        variables = Variables(trace, [read] if counter.last.is_nonnegative else [read, kept])
        try:
            containers = {id(x) for x in variables.snapshot().containers.values()}
            start = Start(containers, trace.memories)
            yield from (items.at(poly(n)) for n in range(site.first))
            carrier = Carrier(site, counter, variables, start)
            loop = trace.open_loop(site, Recurrence(counter, site.line))
            shown, checkpoints = len(trace.shown), trace.checkpoints[-1:]
            carrier.enter(loop)
            for n in range(site.period):
                yield items.at(poly(counter) * site.period + site.first + n)
            trace.check_loops(loop)
            if any(not x._value.ndim for x in trace.shown[shown:]):
                site.unroll("it turns a number into text")
            carrier.leave()
        except OpaqueError as error:
            site.unroll(f"cl.jit cannot see how {title(error.args[0])} changes")
        self._close(loop)
        carrier.finish()
        if any(map(operator.is_not, checkpoints or [None], trace.checkpoints[-1:])):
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
        answer = computed(question, integers.as_number(value), *others)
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
        trace.close_loop()
        for memory, entry in loop.entries.items():
            memory.leave_loop(Tensor(after[entry]))
            trace.left_by[after[entry]] = site


def _holds(condition: Expr) -> bool:
    from cinnlite.schedules.analysis.facts import Facts

    return Facts().excludes(~condition)
