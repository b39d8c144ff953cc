"""The search: change one of the scheduler's `Choices` at a time, and keep what is faster.

A search resumes by taking the same walk again. Recorded trials answer at once, so it soon stands
where the last one ended. Steps are searched one by one, each for its share of the time.
"""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple

from cinnlite.driver import Compilation
from cinnlite.errors import CompileError, Error, OutOfMemoryError, ScheduleError
from cinnlite.progress import Bar
from cinnlite.runtime.arguments import Signature, Sizes
from cinnlite.runtime.kernel import Kernel
from cinnlite.runtime.profiling import Lap, lap, timed
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto import schedule_automatically
from cinnlite.schedules.auto.choices import Choices
from cinnlite.schedules.language.state import State
from cinnlite.schedules.lower import lower
from cinnlite.tuning.records import Records, digest
from cinnlite.tuning.timing import check_agreement, race

#: The share of the budget that one race may take, and that is kept for the last.
RACE_SHARE = 0.05
#: A step with less than this share of a call's time keeps its schedule.
LEAST_SHARE = 0.01


class Candidate(NamedTuple):
    state: State
    kernel: Kernel
    cost: float  # its time, as a multiple of the default's


def search(
    default: Compilation,
    arguments: tuple[Any, ...],
    sizes: Sizes,
    records: Sequence[Records],
    seconds: float,
) -> None:
    """Leave in the `records` of each step the fastest schedule that `seconds` suffice to find."""
    start, layout = time.perf_counter(), "{l_bar}{bar}| {n:.0f}/{total:g} s{postfix}"
    with (
        Bar(desc=f"tuning {default.name}", total=seconds, bar_format=layout) as bar,
        records[0].turn(seconds) as is_ours,
    ):

        def show(status: str) -> None:
            bar.n = min(time.perf_counter() - start, seconds)
            bar.set_postfix_str(status)

        if not is_ours:
            return show("another process is tuning it")
        track = Track(default, arguments)
        for own, state in zip(records, default.schedules, strict=True):
            if own.read().state is None:  # so that a later process needs no scheduler for any
                own.write(state, {})
        shares = track.shares()
        for step in sorted(shares, key=lambda step: -shares[step]):
            now, rest = time.perf_counter(), sum(shares.values())
            budget = (start + seconds - now) * shares.pop(step) / rest
            if budget <= 0:
                break
            contest = Contest(track, step, records[step], budget * RACE_SHARE)
            typical = Typical(Typical.of(default.program.definitions[step]) | sizes.values)
            for _ in descend(partial(contest.cost_of_choices, typical=typical)):
                show(contest.status())
                if time.perf_counter() - now > budget * (1 - RACE_SHARE):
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


class Track:
    """Where schedules race: the whole program on the example, with one step's schedule changed.

    So a step meets the data, the sizes and the caches that it will meet in use.
    """

    def __init__(self, default: Compilation, arguments: tuple[Any, ...]) -> None:
        chosen = dict(enumerate(default.schedules))
        self.compilation = replace(default, program=timed(default.program), chosen=chosen)
        self.arguments, self.kernel = arguments, Kernel(self.compilation)
        self._signature = Signature(default.name, self.compilation.program)
        self.expected = self.lap(self.kernel).outcome

    def lap(self, kernel: Kernel) -> Lap:
        return lap(kernel, self._signature, self.arguments)

    def build(self, step: int, state: State) -> Kernel:
        old = self.compilation
        new = replace(old, chosen={**old.chosen, step: state})
        if old.program.is_timed:
            own = lower(state, old.target, old.fast_math)
            new.steps = [own if n == step else other for n, other in enumerate(old.steps)]
        return Kernel(new)

    def shares(self) -> dict[int, float]:
        """Each step's part of a call's time, unless that is too little to matter."""
        if not self.compilation.program.is_timed:
            return {0: 1.0}
        one, steps = self.lap(self.kernel), range(len(self.compilation.schedules))
        shares = {n: self._seconds(n, one) / (one.seconds.sum() or 1) for n in steps}
        least = min(LEAST_SHARE, max(shares.values(), default=0))
        return {n: share for n, share in shares.items() if share and share >= least}

    def race(self, step: int, kernel: Kernel, rival: Kernel, seconds: float) -> float:
        def sample(f: Any, _: Any, seconds: float) -> list[float]:
            deadline, times = time.perf_counter() + seconds, list[float]()
            while not times or time.perf_counter() < deadline:
                times.append(max(self._seconds(step, self.lap(f)), 1e-9))
            return times

        if self.compilation.program.is_timed:
            return race(kernel, rival, self.arguments, seconds, sample)
        return race(kernel, rival, self.arguments, seconds)

    def _seconds(self, step: int, one: Lap) -> float:
        timers = self.compilation.program.timers
        return float(sum(one.seconds[n] for (its, _), n in timers.items() if its == step))


class Contest:
    """The best schedule of a step so far, which each new one must agree with and then race."""

    def __init__(self, track: Track, step: int, records: Records, seconds: float) -> None:
        self.track, self.step, self.records = track, step, records
        self.compilation = track.compilation
        self.seconds, self.tried = seconds, 0  # for a race, and new schedules
        recorded, self.trials = records.read()
        self.best = self.default = Candidate(self.compilation.schedules[step], track.kernel, 1.0)
        self.trials[digest(self.default.state.primitives)] = 1.0
        if recorded and (cost := self.cost_of(recorded)) < self.best.cost:
            self.best = Candidate(recorded, track.build(step, recorded), cost)

    def cost_of_choices(self, choices: Choices, typical: Typical) -> float:
        if (name := digest(repr(choices))) not in self.trials:
            definition, target = self.default.state.definition, self.compilation.target
            self.trials[name] = self.cost_of(
                schedule_automatically(definition, target, choices, typical)
            )
            self.records.write(self.best.state, self.trials)
        return self.trials[name]

    def cost_of(self, state: State) -> float:
        if (name := digest(state.primitives)) not in self.trials:
            self.tried += 1
            self.trials[name] = self.challenge(state)
        return self.trials[name]

    def challenge(self, state: State) -> float:
        """Its cost. It takes the lead if it is right, and faster."""
        try:
            kernel = self.track.build(self.step, state)
            results = self.track.lap(kernel).outcome
        except (ScheduleError, CompileError, OutOfMemoryError):
            return math.inf
        try:
            check_agreement(results, self.track.expected, "the default")
        except Error:
            warnings.warn(
                f"cl.tune passes over a schedule of {self.compilation.name} whose results differ "
                "from the default's. They are very sensitive to rounding, or cinnlite has a bug.",
                RuntimeWarning,
                stacklevel=1,
            )
            return math.inf
        cost = self.best.cost * self.track.race(self.step, kernel, self.best.kernel, self.seconds)
        if cost < self.best.cost:
            self.best = Candidate(state, kernel, cost)
        return cost

    def confirm(self) -> None:
        """The best must beat the default afresh. If not, each seeming gain is to be tried again."""
        if self.best is not self.default:
            cost = self.track.race(self.step, self.best.kernel, self.default.kernel, self.seconds)
            if cost < 1:
                self.best = self.best._replace(cost=cost)
            else:
                self.best = self.default
                self.trials = {name: old for name, old in self.trials.items() if old >= 1}
        self.records.write(self.best.state, self.trials)

    def status(self) -> str:
        step = f"step {self.step}: " * self.compilation.program.is_timed
        return f"{step}{self.tried} tried, {1 / self.best.cost:.2f}x the default's speed"
