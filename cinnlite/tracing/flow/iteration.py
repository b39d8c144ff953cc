"""The trips of one `for`: all as Python makes them, or some peeled and one for all the rest."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from cinnlite.errors import BoundsError, Error, TraceError, also
from cinnlite.ir.expr import Expr
from cinnlite.ir.graph import Stage, producers
from cinnlite.ir.index import ENDLESS, LoopIndex, Poly, counters, maximum, poly
from cinnlite.ir.update import depends_on
from cinnlite.ir.walk import postorder
from cinnlite.lang.tensor import Tensor
from cinnlite.programs.loops import UnprovedError, close
from cinnlite.programs.raising import Carry
from cinnlite.tracing.flow.branches import Decided, Left, ending, truth
from cinnlite.tracing.flow.carrying import Carrier, Start
from cinnlite.tracing.flow.items import Items, as_int, items_of
from cinnlite.tracing.flow.scopes import Scope
from cinnlite.tracing.flow.variables import Closure, Variables
from cinnlite.tracing.resizing import FixedSizes
from cinnlite.tracing.sites import OpenLoop
from cinnlite.tracing.state.numbers import computed
from cinnlite.tracing.state.refusal import noted, refuse
from cinnlite.tracing.state.values import has_contents
from cinnlite.tracing.trace import MAX_OPERATIONS, Input, current, refuse_length

#: Fewer trips than these are always unrolled. More than the most are never tried in Python first.
LEAST_TRIPS, MOST_TRIPS = 4, 4096
#: With no writes, a loop is unrolled, and so fused, up to so many operations for so many trips.
_SHORT = {7: 1000, 64: 200}
#: A loop with no array work runs in Python, up to this many trips of it and of those inside it.
MAX_PYTHON_TRIPS = 50_000
#: A `while` that data may end is unrolled for at most this many trips.
MOST_GUARDED = 64
#: Up to this many trips, ints of the counter alone stay Python's own. No float holds their growth.
MOST_EXACT = 1500

FOREIGN = "it calls library code that must run before the kernel, on every trip"


def iterate(iterable: Any, name: str, may_leave: bool, read: Closure, kept: Closure) -> Any:
    """What a `for` runs over. The closures hold the variables that it reads and that outlast it."""
    if not (items := items_of(iterable)):
        return iterable
    return _For(read, kept, name, may_leave).trips(items)


def repeat(test: Closure, end: Scope, read: Closure, kept: Closure) -> Iterator[None]:
    """What a `while` runs over. A test that fails jumps to the `end`."""
    return _While(read, kept, "_", may_leave=True).trips(test, end)


class _Loop:
    def __init__(self, read: Closure, kept: Closure, name: str, may_leave: bool) -> None:
        self._trace, self._read, self._kept, self._may_leave = current(), read, kept, may_leave
        self._site = self._trace.loops.site(read, name)
        if self._trace.assumptions.unrolls_all:
            self._site.why_unrolled = "its arrays are to be taken in chunks"

    def _start(self, counter: LoopIndex) -> Start:
        """What there is before any trip."""
        self._trace.stop_counting()
        self._is_sure = counter.last.is_nonnegative and not self._may_leave
        is_all = self._is_sure or counter.trips is ENDLESS
        self._variables = Variables(self._trace, [self._read, *[self._kept] * (not is_all)])
        try:
            containers = self._variables.snapshot().containers
        except TraceError as error:
            self._site.unroll(str(error).partition(": ")[2].partition(". ")[0])
        return Start(
            {*map(id, containers.values())},
            self._trace.loops.tick(),
            Variables(self._trace, [self._kept]),
        )

    def _rolled(
        self, counter: LoopIndex, start: Start, trip: Callable[[Poly], Iterable[Any]]
    ) -> Iterator[Any]:
        """The trips that stand for all that are not peeled."""
        trace, site = self._trace, self._site
        carrier = Carrier(site, counter, self._variables, start, self._is_sure)
        is_conditional = self._may_leave or bool(trace.loops.guarded_since)
        loop = trace.loops.begin(site, counter, self._may_leave)
        shown, checkpoint = len(trace.shown), next(reversed(trace.checkpoints), None)
        carrier.enter(loop)
        for n in range(site.period):
            yield from trip(poly(counter) * site.period + site.first + n)
        trace.loops.check()
        if any(x._class is not np.ndarray for x in trace.shown[shown:]):
            site.unroll("it turns a number into text")
        carrier.leave()
        self._close(loop, is_conditional)
        carrier.finish()
        if trace.checkpoints and trace.checkpoints[-1] is not checkpoint:
            trace.may_fail()

    def _refuse(self) -> NoReturn:
        """It can neither be traced once nor unrolled."""
        if isinstance(error := self._site.error, Error):
            raise noted(also(error, TraceError))
        refuse(
            f"the trips of this loop are not known until the kernel runs, and it cannot be traced "
            f"once, as {self._site.why_unrolled}. Give its variables one type and shape: "
            "to drop elements, keep a mask of them. "
            "If the trips are an axis, leave it out of dynamic=.",
            self._site.line,
        )

    def _close(self, loop: OpenLoop, is_conditional: bool) -> None:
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
        if self._needs_exact_ints(loop, {loop.entries[memory]: now[memory] for memory in written}):
            site.unroll("it computes an int that could pass 64 bits")
        try:
            close_loop(loop, is_conditional)
        except UnprovedError as error:
            (requirement,) = error.args
            why = f"this may be so on some trip: {requirement.message}"
            if requirement.error is not BoundsError or site.checks_indices:
                site.unroll(why)
            site.checks_indices = True
            site.learn(why)

    def _needs_exact_ints(self, loop: OpenLoop, finals: dict[Stage, Stage]) -> bool:
        """Whether unrolling is cheap, and leaves to Python an int such as a factorial."""

        def sources(stage: Stage) -> list[Stage]:
            return [*depends_on(stage), *filter(None, [finals.get(stage)])]

        def inputs(value: Expr) -> list[Input]:
            stages = postorder(producers([value]), sources)
            return [self._trace.inputs[x] for x in stages if x in self._trace.inputs]

        given = list(map(inputs, loop.large_ints))
        is_data = (any(x.memory or not x.labels for x in each) for each in given)
        self._trace.resizer.may_overflow |= not all(is_data)
        counts = [
            1 if trips is ENDLESS and not each.site.is_open_ended else trips.constant
            for each in self._trace.loops.open
            for trips in [each.recurrence.counter.trips]
        ]
        is_cheap = math.prod(math.inf if n is None else n for n in counts) <= MOST_EXACT
        is_hopeful, could_be_exact = self._trace.assumptions.is_hopeful, is_cheap and not all(given)
        self._trace.resizer.has_risked |= could_be_exact and is_hopeful
        return could_be_exact and not is_hopeful


class _While(_Loop):
    """Its test stands before it, and then at the end of each trip."""

    def trips(self, test: Closure, end: Scope) -> Iterator[None]:
        loops, site, self._test, self._end = self._trace.loops, self._site, test, end
        loops.check()
        loops.sites.append(site)
        try:
            yield from self._once() if site.is_long and not site.why_unrolled else self._unrolled()
        finally:
            loops.sites.remove(site)
        end.has_run_out = True

    def _unrolled(self) -> Iterator[None]:
        trace, site = self._trace, self._site
        operations, writes, since = trace.operations, trace.loops.writes, trace.loops.guarded_since
        draws = trace.draws
        for done in itertools.count():
            asked = len(trace.asked)
            value, may_not_run = truth(self._test()), trace.loops.guarded_since > since
            if value is False:
                return
            is_open = value is not True or may_not_run
            if done and trace.asked[asked:] and not site.why_unrolled:  # of a changing number
                trace.resizer.note(trace.asked[-1])
                is_open |= trace.resizer.may_resize
            is_heavy = trace.operations - operations > _SHORT[64] or trace.loops.writes > writes + 8
            is_open |= trace.draws > draws and not site.why_unrolled
            if not site.why_unrolled and (is_open or (is_heavy and done >= LEAST_TRIPS)):
                site.is_long, site.is_open_ended = True, is_open
                site.learn("")
            if is_open and done > (MOST_GUARDED if value is True else LEAST_TRIPS * 2):
                trace.blame([value])
                self._refuse()
            self._goes_on(value)
            yield None

    def _once(self) -> Iterator[None]:
        asked, resizer = len(self._trace.asked), self._trace.resizer
        if not self._goes_on(self._test()):
            return
        for number in self._trace.asked[asked:][: resizer.may_resize]:
            resizer.note(number)
            resizer.is_used = True
        loops, start = self._trace.loops, self._start(counter := LoopIndex("trip", 512, ENDLESS))
        for _ in range(self._site.first):
            yield None
            if not self._goes_on(self._test()):
                return
        jumps, tests = loops.jumps, list[bool]()

        def trip(position: Poly) -> Iterator[None]:
            yield None
            tests.append(self._goes_on(self._test()))

        yield from self._rolled(counter, start, trip)
        if not all(tests) or jumps == loops.jumps:
            self._site.unroll("nothing ends it" if all(tests) else "it never makes a second trip")
        raise Left

    def _goes_on(self, test: Any) -> bool:
        ends = ending(test, self._read)
        if isinstance(ends, Decided):
            return ends.runs
        with ends:
            self._end.jump()
        with ends:
            pass
        return True


class _For(_Loop):
    def trips(self, items: Items) -> Iterator[Any]:
        trace, site, count, self._items = self._trace, self._site, items.length.constant, items
        trace.loops.check()
        is_long = count is None or count > MOST_TRIPS or site.is_long
        is_long &= count is None or count >= LEAST_TRIPS * site.period + site.first + site.last
        trace.loops.sites.append(site)
        try:
            if is_long and not site.why_unrolled:
                yield from self._once()
            else:
                yield from self._unrolled()
        finally:
            trace.loops.sites.remove(site)

    def _unrolled(self) -> Iterator[Any]:
        """Each trip shows more of what the whole loop comes to."""
        trace, site, length = self._trace, self._site, self._items.length
        if trace.resizer.has(length):
            raise FixedSizes
        if length.args and (counters(length) or trace.assumptions.is_standalone):
            trace.blame([as_int(length)])
            self._refuse()
        count = self._known(length)
        items = map(self._items.at, map(poly, range(count))) if length.args else self._items.plain()
        operations, writes, trips = trace.operations, trace.loops.writes, trace.loops.trips
        foreign_calls, draws = trace.foreign_calls, trace.draws
        for done, item in enumerate(items, 1):
            yield item
            trace.loops.trips += 1
            made = trace.operations - operations
            if trace.foreign_calls > foreign_calls and not site.why_unrolled:
                site.why_unrolled = FOREIGN
            if count >= LEAST_TRIPS and not site.why_unrolled and not site.is_long:
                most = next((most for n, most in _SHORT.items() if count <= n), 0)
                is_slow = (trace.loops.trips - trips) * count > MAX_PYTHON_TRIPS * done
                is_slow |= trace.draws > draws
                if trace.loops.writes > writes or made * count > most * done or is_slow:
                    site.is_long = True
                    site.learn("")
            is_typical = done > 1 and made > MAX_OPERATIONS // 100 and not self._may_leave
            if is_typical and made * count > 2 * MAX_OPERATIONS * done:
                refuse_length()

    def _once(self) -> Iterator[Any]:
        site, items = self._site, self._items
        middle = self._middle()
        is_own = not (items.is_shifted or site.first or site.period > 1)  # the user's own variable
        name = site.name if is_own else f"{site.name}_trip"
        counter = LoopIndex.over(name if site.name.strip("_") else "trip", maximum(middle, 0))
        start = self._start(counter)
        yield from (items.at(poly(n)) for n in range(site.first))
        yield from self._rolled(counter, start, lambda position: [items.at(position)])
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
        answer = computed(question, self._trace.resizer.in_script(value), *others)
        return operator.index(answer)


def close_loop(loop: OpenLoop, is_conditional: bool = False) -> None:
    """Give each memory that its body has used the value after the last trip."""
    trace, now = current(), {memory: memory.tensor._stage for memory in loop.entries}
    carries = [
        Carry(entry, entry.initial, now[memory], memory.is_pinned)
        for memory, entry in loop.entries.items()
        if now[memory] is not entry
    ]
    entries = [carry.entry for carry in carries]
    after: dict[Stage, Stage] = {e: e.initial for e in loop.entries.values()}
    unchanged = {entry: initial for entry, initial in after.items() if entry not in entries}
    loop.recurrence.is_differentiated = bool(trace.differentiating)
    results = close(loop.recurrence, loop.begin, carries, unchanged, _holds, is_conditional)
    after |= dict(zip(entries, results, strict=True))
    trace.loops.end()
    for memory, entry in loop.entries.items():
        memory.leave_loop(Tensor(after[entry]))
        trace.loops.left_by[after[entry]] = loop.site


def _holds(condition: Expr) -> bool:
    from cinnlite.schedules.analysis.facts import Facts

    return Facts().excludes(~condition)
