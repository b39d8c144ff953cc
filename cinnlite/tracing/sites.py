"""What the attempts at a trace have learnt of each `for`, and the loops that are open in one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NoReturn

from cinnlite.ir.graph import Stage, next_serial
from cinnlite.ir.index import LoopIndex
from cinnlite.ir.update import Entry, Recurrence
from cinnlite.programs.graph import counters_of
from cinnlite.tracing.state.refusal import Restart

#: The ways in which a loop's variables may settle, each tried in turn: first trips, and period.
_WAYS = [(0, 1), (1, 1), (0, 2), (2, 1), (1, 2)]
MAX_LAST, MAX_LESSONS = 2, 24


@dataclass(eq=False)
class Site:
    """A `for` in the user's source, by one way of reaching it. Each lesson restarts the trace."""

    line: str = ""
    name: str = ""  # of its variable
    inner: dict[Hashable, Site] = field(default_factory=dict)
    is_long: bool = False
    why_unrolled: str = ""
    #: How many trips are peeled from each end, and how many are traced as one.
    first: int = 0
    last: int = 0
    period: int = 1
    #: How each variable that changes is carried, by its path.
    carried: dict[Any, Any] = field(default_factory=dict)
    _lessons: int = 0
    _tried: set[tuple[int, int]] = field(default_factory=set)

    def give_up(self, why: str) -> None:
        """The loops inside it may fare better with a counter that is a constant."""
        self.why_unrolled = why
        self.inner.clear()

    def unroll(self, why: str) -> NoReturn:
        self.give_up(why)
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
    #: The entry of each memory that the body has used.
    entries: dict[Any, Entry] = field(default_factory=dict)
    #: By id, each older array of constants that the body has used, with a copy of its values.
    constants: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    #: The entries of variables that were Python's numbers.
    numbers: set[Stage] = field(default_factory=set)
    #: By id, the path of each container that the body can reach.
    paths: dict[int, Any] = field(default_factory=dict)
    is_closed: bool = False

    def enter(self, memory: Any, initial: Stage) -> Entry:
        parts = initial.name, initial.axes, initial.dtypes, (), initial.line
        entry = self.entries[memory] = Entry(
            *parts, label=initial.label, loop=self.recurrence, initial=initial
        )
        return entry


class Nesting:
    """Where a trace is among the user's loops. `root` has all that is known of them."""

    def __init__(self, root: Site) -> None:
        #: Each `for` that is running, and those of them whose body is symbolic. Outermost first.
        self.sites, self.open = [root], list[OpenLoop]()
        self.tick = count(1).__next__
        self.writes = self.trips = 0  # how many of each the trace has made
        #: The loop after which each stage stands for an array.
        self.left_by: dict[Stage, Site] = {}
        self._suspects: list[Site] = []

    def around(self, born: float) -> list[OpenLoop]:
        """The open loops in which something of that time was made."""
        return [loop for loop in self.open if loop.number <= born]

    def begin(self, site: Site, counter: LoopIndex) -> OpenLoop:
        loop = OpenLoop(site, Recurrence(counter, site.line), self.tick(), next_serial())
        self.open.append(loop)
        return loop

    def end(self) -> None:
        self.open.pop().is_closed = True
        self.writes += 1

    def check(self) -> None:
        for loop in self.open:
            if loop.site not in self.sites:
                loop.site.unroll("it ends early")

    def blame(self, stages: Sequence[Stage], is_constant: bool) -> None:
        """Note the loops that a value would be known without. It needs `stages`."""
        found = {counter for stage in stages for counter in counters_of(stage)}
        for loop in self.open:
            if loop.recurrence.counter in found or not loop.numbers.isdisjoint(stages):
                self._suspects.append(loop.site)
        if is_constant:
            self._suspects += [self.left_by[stage] for stage in stages if stage in self.left_by]

    def give_up(self, error: BaseException, any_loop: bool) -> bool:
        """Unroll the loop that is to blame for `error`, or else with `any_loop` the innermost."""
        sites = self._suspects or [loop.site for loop in self.open if any_loop]
        for site in sites[-1:]:
            cause = str(error).partition(". ")[0].rstrip(".")  # without its way out
            site.give_up(f"its body needs {site.name!r} or another variable in Python ({cause})")
        return bool(sites)
