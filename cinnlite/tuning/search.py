"""The search: change one of the scheduler's `Choices` at a time, and keep what is faster.

A search resumes by taking the same walk again. Recorded trials answer at once, so it soon stands
where the last one ended.
"""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from typing import Any, NamedTuple

from tqdm import tqdm

from cinnlite.errors import CompileError, Error, OutOfMemoryError, ScheduleError
from cinnlite.runtime.arguments import Sizes
from cinnlite.runtime.compilation import Compilation
from cinnlite.runtime.kernel import Kernel
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto import schedule_automatically
from cinnlite.schedules.auto.choices import Choices
from cinnlite.schedules.language.state import State
from cinnlite.tuning.records import Records, digest
from cinnlite.tuning.timing import check_agreement, race

#: The share of the budget that one race may take, and that is kept for the last.
RACE_SHARE = 0.05


class Candidate(NamedTuple):
    state: State
    kernel: Kernel
    cost: float  # its time, as a multiple of the default's


class Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # the monitor's thread would outlive the bar, and make a later fork warn


def search(
    default: Compilation, arguments: tuple[Any, ...], sizes: Sizes, records: Records, seconds: float
) -> None:
    """Leave in `records` the fastest schedule that `seconds` suffice to find."""
    start, typical = time.perf_counter(), Typical(sizes.values)
    layout = "{l_bar}{bar}| {n:.0f}/{total:g} s{postfix}"
    with (
        Bar(desc=f"tuning {default.name}", total=seconds, bar_format=layout) as bar,
        records.turn(seconds) as is_ours,
    ):

        def show(status: str) -> None:
            bar.n = min(time.perf_counter() - start, seconds)
            bar.set_postfix_str(status)

        if not is_ours:
            return show("another process is tuning it")
        contest = Contest(default, arguments, records, seconds * RACE_SHARE)
        for _ in descend(lambda choices: contest.cost_of_choices(choices, typical)):
            show(contest.status())
            if time.perf_counter() - start > seconds * (1 - RACE_SHARE):
                break
        contest.confirm()
        show(contest.status())


def descend(cost: Callable[[Choices], float]) -> Iterator[None]:
    """Coordinate search, until no one change lowers the cost. It yields before each evaluation."""
    yield
    best, least, has_moved = Choices(), cost(Choices()), True
    while has_moved:
        has_moved = False
        for field in fields(Choices):
            for option in field.metadata["options"]:
                yield
                choices = replace(best, **{field.name: option})
                if (new := cost(choices)) < least:
                    best, least, has_moved = choices, new, True


class Contest:
    """The best schedule so far, which each new one must agree with and then race."""

    def __init__(
        self, default: Compilation, arguments: tuple[Any, ...], records: Records, seconds: float
    ) -> None:
        self.compilation, self.arguments, self.records = default, arguments, records
        self.seconds, self.tried = seconds, 0  # for a race, and new schedules
        recorded, self.trials = records.read()
        self.best = self.default = Candidate(default.state, Kernel(default, several=True), 1.0)
        self.expected = self.default.kernel(*arguments)
        self.trials[digest(default.state.steps)] = 1.0
        if recorded and (cost := self.cost_of(recorded)) < self.best.cost:
            self.best = Candidate(recorded, self.build(recorded), cost)

    def cost_of_choices(self, choices: Choices, typical: Typical) -> float:
        if (name := digest(repr(choices))) not in self.trials:
            c = self.compilation
            state = schedule_automatically(c.definition, c.target, choices, typical)
            self.trials[name] = self.cost_of(state)
            self.records.write(self.best.state, self.trials)
        return self.trials[name]

    def cost_of(self, state: State) -> float:
        if (name := digest(state.steps)) not in self.trials:
            self.tried += 1
            self.trials[name] = self.challenge(state)
        return self.trials[name]

    def challenge(self, state: State) -> float:
        """Its cost. It takes the lead if it is right, and faster."""
        try:
            kernel = self.build(state)
            results = kernel(*self.arguments)
        except (ScheduleError, CompileError, OutOfMemoryError):
            return math.inf
        try:
            check_agreement(results, self.expected, "the default")
        except Error:
            warnings.warn(
                f"cl.tune passes over a schedule of {self.compilation.name} whose results differ "
                "from the default's. They are very sensitive to rounding, or cinnlite has a bug.",
                RuntimeWarning,
                stacklevel=1,
            )
            return math.inf
        cost = self.best.cost * race(kernel, self.best.kernel, self.arguments, self.seconds)
        if cost < self.best.cost:
            self.best = Candidate(state, kernel, cost)
        return cost

    def confirm(self) -> None:
        """The best must beat the default afresh. If not, each seeming gain is to be tried again."""
        if self.best is not self.default:
            cost = race(self.best.kernel, self.default.kernel, self.arguments, self.seconds)
            if cost < 1:
                self.best = self.best._replace(cost=cost)
            else:
                self.best = self.default
                self.trials = {name: old for name, old in self.trials.items() if old >= 1}
        self.records.write(self.best.state, self.trials)

    def build(self, state: State) -> Kernel:
        return Kernel(self.compilation.of(self.compilation.definition, state), several=True)

    def status(self) -> str:
        return f"{self.tried} tried, {1 / self.best.cost:.2f}x the default's speed"
