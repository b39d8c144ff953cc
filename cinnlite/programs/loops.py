"""Closing a loop whose body has been traced once.

What is the same on every trip moves before the loop. The rest becomes whole-array stages if it can
(`raising.py`), and else is made again between the entries and the exits of a `Recurrence`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TypeGuard

from cinnlite.errors import BoundsError
from cinnlite.ir.control import Control, Result
from cinnlite.ir.expr import FALSE, TRUE, Expr, NonNegative, nonnegative
from cinnlite.ir.graph import Requirement, Stage, producers
from cinnlite.ir.guards import with_each_test
from cinnlite.ir.index import ZERO, LoopIndex, Measured, counters, lower, unclamped
from cinnlite.ir.update import (
    Entry,
    Exit,
    Recurrence,
    Update,
    copy_of,
    depends_on,
    needs,
    origin,
    updated,
)
from cinnlite.ir.walk import postorder
from cinnlite.programs.graph import counters_of, remade
from cinnlite.programs.raising import Carry, raised


class UnprovedError(Exception):
    """A requirement that may fail on some trip."""


def close(
    loop: Recurrence,
    begin: int,
    carries: Sequence[Carry],
    unchanged: Mapping[Stage, Stage],
    holds: Callable[[Expr], bool],
    is_conditional: bool = False,
) -> list[Stage]:
    """The value of each carry after the loop, whose stages have serials from `begin` on.

    `unchanged` has the initial value of each entry that no trip changes. A loop that
    `is_conditional` may not make all its trips, so what they require is not required of the call.
    """
    body = _body([carry.final for carry in carries], begin)
    variant, new = _variant(loop.counter, body, carries), dict(unchanged)
    for stage in body:
        if stage not in variant and not new.keys().isdisjoint(needs(stage)):
            new[stage] = remade(stage, new)
    body = [stage for stage in body if stage in variant]
    requires, is_checked = dict[Requirement, Requirement](), False
    for r in _own_requirements(body):
        always = _on_every_trip(r, loop.counter, holds)
        is_late = is_conditional or any(
            isinstance(x, Measured) for x in r.condition.free | loop.counter.trips.free
        )
        if always.condition is TRUE or not (is_late or always is r):
            requires[r] = always
        elif is_late and r.error is not BoundsError:
            is_checked = True  # by its step, on each trip
        else:
            raise UnprovedError(r)
    results = None if is_checked else raised(loop, body, carries, dict(new), requires)
    needed = tuple(r for r in requires.values() if r.condition is not TRUE)
    return results or _in_order(loop, body, carries, new, needed)


def _body(finals: Sequence[Stage], begin: int) -> list[Stage]:
    def inside(stages: Sequence[Stage]) -> Iterator[Stage]:
        for stage in stages:
            is_closed = isinstance(stage, Entry) and bool(stage.loop.exits)
            is_computed = (
                stage.body or isinstance(stage, Update | Exit | Control | Result) or is_closed
            )
            yield from [stage] * bool(stage.serial >= begin and is_computed)

    reached = postorder(inside(finals), lambda stage: inside(depends_on(stage)))
    return sorted(reached, key=attrgetter("serial"))


def _variant(counter: LoopIndex, body: Sequence[Stage], carries: Sequence[Carry]) -> set[Stage]:
    """The stages that differ from trip to trip, are written to, or could fail."""
    found: set[Stage] = {carry.entry for carry in carries}
    found |= {s.old if isinstance(s, Update) else s.initial for s in body if _takes_over(s)}
    found |= {origin(s.final) for s in body if isinstance(s, Exit)}  # each inner trip makes its own
    found.intersection_update([*body, *(carry.entry for carry in carries)])
    may_be_empty = not counter.last.is_nonnegative or any(isinstance(x, Control) for x in body)
    for stage in body:
        conditions = [requirement.condition for requirement in stage.requires]
        if (
            stage.is_input
            or not found.isdisjoint(needs(stage))
            or any(other.serial >= counter.serial for other in counters_of(stage))
            or producers(conditions)
            or (may_be_empty and counters(*conditions))
        ):
            found.add(stage)
    return found


def _takes_over(stage: Stage) -> TypeGuard[Update | Entry]:
    return isinstance(stage, Update | Entry)


def _own_requirements(body: Sequence[Stage]) -> Iterator[Requirement]:
    """Those on counters. An inner loop has put its own, for all its trips, on its exits."""
    resume = 0
    for stage in body:
        resume = max(resume, stage.loop.span[1]) if isinstance(stage, Entry) else resume
        for requirement in stage.requires if stage.serial >= resume else ():
            if counters(requirement.condition):
                yield requirement


def _on_every_trip(
    requirement: Requirement, counter: LoopIndex, holds: Callable[[Expr], bool]
) -> Requirement:
    """A requirement without the counter that implies this one, or else this one."""

    def at_worst(test: Expr) -> Expr:
        if counter not in test.free:
            return test
        trips = [(counter, unclamped(counter.trips))]
        least = lower(test.poly, trips) if isinstance(test, NonNegative) else None
        return FALSE if least is None else nonnegative(least)

    condition = with_each_test(requirement.condition, at_worst)
    if condition is not TRUE and holds(requirement.condition):
        condition = TRUE
    if condition is FALSE:
        return requirement
    return requirement._replace(condition=condition | nonnegative(-unclamped(counter.trips)))


def _in_order(
    traced: Recurrence,
    body: Sequence[Stage],
    carries: Sequence[Carry],
    new: dict[Stage, Stage],
    requires: tuple[Requirement, ...],
) -> list[Stage]:
    """One that is not written in place starts as a copy, and each trip leaves it in a new stage."""
    loop, line = Recurrence(traced.counter, traced.line), traced.line
    starts = [c.initial if c.is_in_place else _copy(c.initial, line) for c in carries]
    entries = [
        replace(carry.entry, loop=loop, initial=start)
        for carry, start in zip(carries, starts, strict=True)
    ]
    new |= {carry.entry: entry for carry, entry in zip(carries, entries, strict=True)}
    inner: dict[Recurrence, Recurrence] = {}
    for stage in body:
        made = remade(stage, new)
        if isinstance(made, Entry):
            own = inner.setdefault(made.loop, replace(made.loop, exits={}))
            made = replace(made, loop=own)
        elif isinstance(made, Exit):
            made.entry.loop.exits[made.entry] = made
        new[stage] = made
    free = {*(x for x in entries if x.axes), *(new[stage] for stage in body if stage.body)}
    free -= {entry for entry, carry in zip(entries, carries, strict=True) if carry.is_in_place}
    finals = []
    for carry in carries:
        final = new.get(carry.final, carry.final)
        if not (carry.is_in_place or final.axes):
            final = _copy(final, line)
        elif carry.is_in_place or (origin(final) in free and len(final.dtypes) == 1):
            free.discard(origin(final))
        else:
            final = _copy(final, line)
        finals.append(final)
    for n, (entry, carry) in enumerate(zip(entries, carries, strict=True)):
        if not (carry.is_in_place or entry.axes):  # a scalar stays in one variable
            last = next((x for s in reversed(body) if origin(x := new[s]) is entry), entry)
            finals[n] = replace(
                updated(last.read(()), ZERO, finals[n], line, ()), label=entry.label
            )
    for entry, final in zip(entries, finals, strict=True):
        parts = entry.name, entry.axes, entry.dtypes, (), line, False, requires
        loop.exits[entry] = Exit(*parts, label=entry.label, entry=entry, final=final)
    return list(loop.exits.values())


def _copy(stage: Stage, line: str) -> Stage:
    return replace(copy_of(stage, line), label=stage.label)
