"""What the attempts at a trace have learnt of each `for`, and the loop whose body is being traced."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from cinnlite.ir.graph import Stage
from cinnlite.ir.update import Entry, Recurrence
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
    number: int  # how many loops the trace has opened, with this one
    begin: int  # the serial of its first stage
    #: The entry of each memory that the body has used.
    entries: dict[Any, Entry] = field(default_factory=dict)
    #: By id, each older array of constants that the body has used, with a copy of its values.
    constants: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    #: The entries of variables that were Python's numbers.
    numbers: set[Stage] = field(default_factory=set)
    is_closed: bool = False

    def enter(self, memory: Any, initial: Stage) -> Entry:
        parts = initial.name, initial.axes, initial.dtypes, (), initial.line
        entry = self.entries[memory] = Entry(*parts, loop=self.recurrence, initial=initial)
        return entry
