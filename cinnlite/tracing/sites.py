"""What the attempts at a trace have learnt of each loop and branch, and those open in one."""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NoReturn

from cinnlite.errors import LIBRARY_FRAME, user_line
from cinnlite.ir.expr import Expr, conjunction
from cinnlite.ir.graph import Stage, next_serial
from cinnlite.ir.index import LoopIndex, Measured, counters
from cinnlite.ir.node import Node
from cinnlite.ir.update import Entry, Recurrence
from cinnlite.programs.graph import counters_of
from cinnlite.tracing.state.refusal import Restart, refuse
from cinnlite.tracing.state.values import has_contents

#: The ways in which a loop's variables may settle, each tried in turn: first trips, and period.
_WAYS = [(0, 1), (1, 1), (0, 2), (2, 1), (1, 2)]
MAX_LAST, MAX_LESSONS = 2, 24


@dataclass(eq=False)
class Site:
    """A statement of the user's, by one way of reaching it. Each lesson restarts the trace."""

    line: str = ""
    name: str = ""  # of its variable
    inner: dict[Hashable, Site] = field(default_factory=dict)
    is_long: bool = False
    is_open_ended: bool = False  # a `while` that data may end
    why_unrolled: str = ""
    #: How many trips are peeled from each end, and how many are traced as one.
    first: int = 0
    last: int = 0
    period: int = 1
    #: How each variable that changes is carried, by its path.
    carried: dict[Any, Any] = field(default_factory=dict)
    #: Whether an index that may be out of range is tested on each trip.
    checks_indices: bool = False
    #: Whether an int has been seen to change unevenly, and whether Python needs its value even so.
    has_uneven_int: bool = False
    needs_ints: bool = False
    error: BaseException | None = None  # for which it is unrolled
    #: Of a branch or a scope: how the variables merge on each visit, and what any path stores to.
    merged: dict[int, dict[Any, Any]] = field(default_factory=dict)
    stored: set[tuple[str, Any]] = field(default_factory=set)
    may_mask: bool = True
    may_unroll: bool = True  # as it may not if it is the compiler's own, and new in each attempt
    _lessons: int = 0
    _tried: set[tuple[int, int]] = field(default_factory=set)

    def give_up(self, why: str) -> None:
        """The loops inside it may fare better with a counter that is a constant."""
        self.why_unrolled = why
        self.inner.clear()

    def unroll(self, why: str) -> NoReturn:
        self.give_up(why)
        raise Restart

    def restart(self) -> NoReturn:
        raise Restart

    def learn(self, why: str) -> NoReturn:
        self._lessons += 1
        if self._lessons > MAX_LESSONS:
            self.unroll(why)
        raise Restart

    def peel_last(self, why: str) -> NoReturn:
        self.last += 1
        if self.last > MAX_LAST:
            self.unroll(why)
        raise Restart

    def settle(self, why: str, period: int = 0) -> NoReturn:
        """A trip does not leave the variables as it found them. Try another way."""
        self._tried.add((self.first, self.period))
        ways = [(self.first, period)] if period else []
        ways += [(first, max(times, self.period * (self.period > 2))) for first, times in _WAYS]
        for way in ways:
            if way not in self._tried:
                self.first, self.period = way
                self.carried.clear()
                self.learn(why)
        self.unroll(why)


@dataclass(eq=False)
class OpenLoop:
    """An array from before the loop is an opaque `Entry` in its body, from its first use on."""

    site: Site
    recurrence: Recurrence
    number: int  # the trace's clock when it opened
    begin: int  # the serial of its first stage
    may_leave: bool  # whether a jump may end it
    #: The entry of each memory that the body has used.
    entries: dict[Any, Entry] = field(default_factory=dict)
    #: By id, each older array of constants that the body has used, with a copy of its values.
    constants: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    #: The entries of variables that were Python's numbers.
    numbers: set[Stage] = field(default_factory=set)
    #: Those of Python's ints in the body that could pass 64 bits.
    large_ints: list[Expr] = field(default_factory=list)
    #: By id, the path of each container that the body can reach.
    paths: dict[int, Any] = field(default_factory=dict)
    is_closed: bool = False

    def enter(self, memory: Any, initial: Stage) -> Entry:
        parts = initial.name, initial.axes, initial.dtypes, (), initial.line
        entry = self.entries[memory] = Entry(
            *parts, label=initial.label, loop=self.recurrence, initial=initial
        )
        return entry


@dataclass(eq=False)
class Region:
    """An arm of a branch, or a scope that a jump may leave."""

    since: int  # the time from which what is traced may not run, or 0
    test: Expr | None = None  # under which an arm runs
    masked: Site | None = None  # the branch, if it is


def way_to(closure: Any) -> Hashable:
    """The statement that `closure` was written for, and the calls by which it is reached now."""
    key, frame = [id(closure.__code__)], sys._getframe(1)
    while frame.f_back:
        key += [id(frame.f_code), frame.f_lineno] * (LIBRARY_FRAME in frame.f_globals)
        frame = frame.f_back
    return tuple(key)


class Nesting:
    """Where a trace is among the user's loops. `root` has all that is known of them."""

    def __init__(self, root: Site) -> None:
        #: Each `for` that is running, and those of them whose body is symbolic. Outermost first.
        self.sites, self.open = [root], list[OpenLoop]()
        self.tick = count(1).__next__
        #: How many of each the trace has made. The last are uses of variables that may be unset.
        self.writes = self.trips = self.jumps = self.unsets = 0
        #: The loop after which each stage stands for an array.
        self.left_by: dict[Stage, Site] = {}
        self.regions: list[Region] = []
        #: Those of the latest branches, each with the loops that were open.
        self.tests = deque[tuple[Expr, list[OpenLoop]]](maxlen=32)
        #: It changes where a stage of the trace so far may no longer have been computed.
        self.epoch = 0
        #: By id, the older constants that a path has used, with a copy of their values.
        self.constants: dict[int, tuple[Any, Any]] = {}
        self.written: dict[Any, None] = {}  # each memory that has been
        self.must_restart = False
        self._visits = Counter[Site]()
        self.suspects: list[Site] = []

    @property
    def guarded_since(self) -> int:
        """What is older than this may be written to on a path that is not taken. Or 0."""
        times = [loop.number for loop in self.open if loop.may_leave]
        return max([0, *times, *(region.since for region in self.regions)])

    @property
    def checks_indices(self) -> bool:
        return bool(self.guarded_since) or any(loop.site.checks_indices for loop in self.open)

    def site(self, closure: Any, name: str = "") -> Site:
        inner, own = self.sites[-1].inner, way_to(closure)
        return inner.get(own) or inner.setdefault(own, Site(user_line(), name))

    def visit(self, site: Site) -> dict[Any, Any]:
        self._visits[site] += 1
        return site.merged.setdefault(self._visits[site], {})

    def restart_later(self) -> None:
        """The rest of this attempt can teach more, but its graph is not to be used."""
        self.must_restart = True

    def mask(self, born: int) -> Expr:
        """Under which a write to something of that time is to take effect."""
        tests = (r.test for r in self.regions if r.masked and r.since > born)
        return conjunction([test for test in tests if test is not None])

    def unmask(self) -> None:
        """What is about to be traced must not run unless its arm is taken."""
        if sites := [region.masked for region in self.regions if region.masked]:
            for site in sites:
                site.may_mask = False
            raise Restart

    def knows(self, shape: Sequence[Node]) -> bool:
        """Whether a shape depends on no counter of a loop that has closed."""
        own = {loop.recurrence.counter for loop in self.open}
        return all(x in own or isinstance(x, Measured) for x in counters(*shape))

    def check_constants(self) -> None:
        for array, before in self.constants.values():
            if not has_contents(array, before):
                refuse("data cannot decide this change to an array. Assign to it: a[...] = b.")
        self.constants.clear()

    def around(self, born: float) -> list[OpenLoop]:
        """The open loops in which something of that time was made."""
        return [loop for loop in self.open if loop.number <= born]

    def begin(self, site: Site, counter: LoopIndex, may_leave: bool) -> OpenLoop:
        self.unmask()
        loop = OpenLoop(site, Recurrence(counter, site.line), self.tick(), next_serial(), may_leave)
        self.open.append(loop)
        return loop

    def end(self) -> None:
        self.open.pop().is_closed = True
        self.writes += 1

    def check(self) -> None:
        for loop in self.open:
            if loop.site not in self.sites:
                loop.site.unroll("it ends early")

    def blame(self, stages: Sequence[Stage], is_constant: bool, around: Sequence[OpenLoop]) -> None:
        """Note the loops that a value would be known without. It needs `stages`."""
        found = {counter for stage in stages for counter in counters_of(stage)}
        for loop in around:
            if loop.recurrence.counter in found or not loop.numbers.isdisjoint(stages):
                self.suspects.append(loop.site)
        if is_constant:
            self.suspects += [self.left_by[stage] for stage in stages if stage in self.left_by]

    def give_up(self, error: BaseException, any_loop: bool) -> bool:
        """Unroll the loop that is to blame for `error`, or else with `any_loop` the innermost."""
        sites = self.suspects or [loop.site for loop in self.open if any_loop]
        sites = [site for site in sites if site.may_unroll]
        for site in sites[-1:]:
            if site.has_uneven_int and not site.needs_ints:
                site.needs_ints = True
                site.carried.clear()
                break
            site.error = error
            cause = str(error).partition(". ")[0].rstrip(".")  # without its way out
            site.give_up(f"its body needs {site.name!r} or another variable in Python ({cause})")
        return bool(sites)
